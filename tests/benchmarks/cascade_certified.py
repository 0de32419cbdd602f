"""`map(agree=)`'s method: `python -m tests.benchmarks.cascade_certified FOLDER [PART ...]`.

FOLDER has clinc-domains.csv and banking77.csv, as `text,label`. No model is asked: the data sets'
labels stand in for the last one. The parts are `rows`, `guarantee` and `growth`.
"""

import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import psutil
from BARGAIN import BARGAIN_A, Oracle, Proxy

from cascade_nb.operations.certify.classifier import Classifier
from cascade_nb.operations.certify.features import Features
from cascade_nb.operations.certify.method import LAST, Method
from tests.benchmarks.cascade_labels import (
    AGREE,
    CERTAINTY,
    HARD_CASES,
    Case,
    read,
    run,
    with_noise,
)
from tests.benchmarks.measure import exit_if_missed, judge

#: The method was tuned on other seeds.
FIRST_SEED = 10
#: The runs of our method on each data set, and of the slower baselines.
RUNS = {"clinc-domains": (5, 2), "banking77": (3, 1)}
TARGETS = {
    ("clinc-domains", 0): 0.10,
    ("clinc-domains", 0.05): 0.25,
    ("banking77", 0): 0.33,
    ("banking77", 0.05): 0.50,
}
TRAINING_SHARES = (0.1, 0.2, 0.4)
RUNS_OF_EACH, ROWS_OF_EACH = 25, 2000


class AtRandom(Method):
    """Learns from random rows. It keeps the audit, and the search for wrong labels after it."""

    def _learn(self, prompts, leads, risks, size):
        yield from self._ask(self._explore(size), "learning")


class Noted(Method):
    def _audit(self, prompts, guesses, plan):
        if not self.audits:
            self.learnt_from = self.first_row[self._asked]
        yield from super()._audit(prompts, guesses, plan)


def bargain(case, features, training, seed):
    """The share asked and the agreement, with our classifier trained on these rows as its proxy."""
    names, truth = np.unique([case.labels[text] for text in case.texts], return_inverse=True)
    rest = np.setdiff1d(np.arange(len(truth)), training)
    classifier = Classifier(features, training, truth[training], [(name,) for name in names])
    guesses, leads, _ = classifier.judge(rest)

    class Learnt(Proxy):
        def get_preds_and_scores(self, indexes, records):
            return guesses[indexes], leads[indexes]

    class Labels(Oracle):
        def oracle_func(self, record, guess):
            return truth[rest[record]] == guess, truth[rest[record]]

    # The training rows are right, so the rest may have all the wrong ones.
    target = 1 - (1 - AGREE) * len(truth) / len(rest)
    oracle = Labels(verbose=False, max_workers=1)
    cascade = BARGAIN_A(Learnt(), oracle, target, 1 - CERTAINTY, verbose=False, seed=seed)
    labels, is_asked = cascade.process(np.arange(len(rest)), return_oracle_usage=True)
    wrong = np.sum(np.array(labels) != truth[rest])
    return (len(training) + sum(is_asked)) / len(truth), 1 - wrong / len(truth)


def cell(results):
    shares, agreements = zip(*results, strict=True)
    return f"{fmean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%}); {fmean(agreements):.1%}"


def rows(folder):
    print("Share of rows asked (least to most); agreement reached")
    for name, (runs, baseline_runs) in RUNS.items():
        clean = read(folder / f"{name}.csv")
        features, size = Features(clean.texts), len(clean.texts)
        for noise in (0, 0.05):
            results = {}
            for seed in range(FIRST_SEED, FIRST_SEED + runs):
                random = np.random.default_rng([seed, 1])
                case = with_noise(clean, noise, random)
                ours = run(case, seed, kind=Noted)
                found = {"ours": (ours.asked[LAST] / size, ours.agreement)}
                if seed < FIRST_SEED + baseline_runs:
                    passive = run(case, seed, kind=AtRandom)
                    found["at random"] = passive.asked[LAST] / size, passive.agreement
                    for share in TRAINING_SHARES:
                        training = random.choice(size, int(share * size), replace=False)
                        found[f"BARGAIN, {share:.0%}"] = bargain(case, features, training, seed)
                found["BARGAIN, our rows"] = bargain(case, features, ours.method.learnt_from, seed)
                for key, result in found.items():
                    results.setdefault(key, []).append(result)
            print(f"{name}, {noise:.0%} of labels at random")
            for key, each in results.items():
                print(f"  {key:18} {cell(each)}", flush=True)
            shares = {key: fmean(share for share, _ in each) for key, each in results.items()}
            judge("share asked", ours_share := shares.pop("ours"), most=TARGETS[name, noise])
            judge("ours / the best baseline", ours_share / min(shares.values()), most=1)


def guarantee(folder):
    whole = read(folder / "clinc-domains.csv")
    print("| rows | runs | missed | lowest agreement | mean agreement | asked |")
    for number, (name, spoil) in enumerate(HARD_CASES.items()):
        runs = []
        for seed in range(100 * (number + 5), 100 * (number + 5) + RUNS_OF_EACH):
            random = np.random.default_rng([seed, 1])
            texts = random.choice(whole.texts, ROWS_OF_EACH, replace=False).tolist()
            done = run(spoil(Case(texts, {t: whole.labels[t] for t in texts}), random), seed)
            runs.append((done.agreement, done.asked[LAST] / ROWS_OF_EACH))
        agreements, asked = np.transpose(runs)
        print(
            f"| {name} | {len(runs)} | {np.sum(agreements < AGREE)} | {agreements.min():.1%} | "
            f"{agreements.mean():.1%} | {asked.mean():.0%} |",
            flush=True,
        )


def growth(folder):
    """Each further copy of the texts has two words of other texts added, so none is a duplicate."""
    case, random = read(folder / "clinc-domains.csv"), np.random.default_rng(0)
    words = " ".join(case.texts).split()
    for times in (1, 3, 10):
        labels = dict(case.labels)
        for text in case.texts * (times - 1):
            extra = " ".join(words[at] for at in random.integers(len(words), size=2))
            labels[f"{text} {extra}"] = case.labels[text]
        start = time.process_time()
        done = run(Case(list(labels), labels), seed=0)
        print(
            f"{len(labels):,} rows: {time.process_time() - start:.1f} s of CPU, "
            f"{psutil.Process().memory_info().rss / 1e6:.0f} MB held after, "
            f"{done.asked[LAST]:,} asked, {done.agreement:.1%} agree"
        )


if __name__ == "__main__":
    for part in sys.argv[2:] or ("rows", "guarantee", "growth"):
        {"rows": rows, "guarantee": guarantee, "growth": growth}[part](Path(sys.argv[1]))
    exit_if_missed()
