"""Rows whose labels stand in for a model, and the certified cascade's method run against them."""

import csv
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from cascade_nb.operations.certify.carrying import Carried
from cascade_nb.operations.certify.method import LAST, Method

AGREE = CERTAINTY = 0.95


class Case(NamedTuple):
    texts: list
    #: What the last model says of each text. None is a request that fails.
    labels: dict
    #: The same for each cheaper model.
    drafts: tuple = ()
    #: Each text's embedding.
    vectors: dict | None = None


class Run(NamedTuple):
    method: Method
    #: Requests to each model.
    asked: Counter
    agreement: float
    case: Case
    #: The texts that the last model was asked about, and the label that each text ended with.
    sent: set
    given: dict


def read(path):
    """Where a text comes twice, its first label stands."""
    with open(path, encoding="utf-8", newline="") as file:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
    return Case([text for text, _ in rows], dict(reversed(rows)))


def invented(size, random, topics=4):
    """Each text has common words, and a few of its topic's, of which some are rare."""
    labels = {}
    while len(labels) < size:
        topic = random.integers(topics)
        words = [f"{'abcdefghij'[topic] * 2}{n}" for n in random.zipf(1.5, 2) % 300]
        words += [f"w{n}" for n in random.integers(200, size=4)]
        labels[" ".join(words)] = f"topic {topic}"
    return Case(list(labels), labels)


def with_noise(case, share, random, names=None):
    names = names or sorted(set(case.labels.values()))
    labels = {
        text: names[random.integers(len(names))] if random.random() < share else label
        for text, label in case.labels.items()
    }
    return case._replace(labels=labels)


def _repeated(case, random):
    """Half the rows are copies, and one text alone is about a tenth of the frame."""
    half = case.texts[: len(case.texts) // 2]
    copies = [half[n % len(half)] for n in random.zipf(1.2, len(half))]
    return with_noise(case, 0.03, random)._replace(texts=half + copies)


def _with_cheaper_model(case, random):
    noisy = with_noise(case, 0.2, random)
    return noisy._replace(drafts=(with_noise(noisy, 0.05, random).labels,))


HARD_CASES = {
    "as they are": lambda case, random: case,
    "5% of labels at random": lambda case, random: with_noise(case, 0.05, random),
    "no signal": lambda case, random: with_noise(case, 1, random),
    "no signal, 93% one label": lambda case, random: with_noise(
        case, 1, random, "a" * 93 + "b" * 7
    ),
    "sorted by label": lambda case, random: case._replace(
        texts=sorted(case.texts, key=case.labels.get)
    ),
    "duplicates": _repeated,
    "a rare label, at random": lambda case, random: with_noise(case, 0.02, random, ["rare"]),
    "1% of requests fail": lambda case, random: with_noise(case, 0.01, random, [None]),
    "a cheaper model": _with_cheaper_model,
}


def _guessed(done, is_right):
    texts = (text for text in done.case.texts if text not in done.sent)
    return [text for text in texts if (done.given[text] == done.case.labels[text]) == is_right]


def _without(done, texts):
    texts = set(texts)
    return [text for text in done.case.texts if text not in texts]


#: Each makes a new table from a finished run and some spare texts.
CHANGES = {
    "one row edited": lambda done, spare: [spare[0], *done.case.texts[1:]],
    "one row dropped": lambda done, spare: done.case.texts[1:],
    "1% added": lambda done, spare: done.case.texts + spare[: len(done.case.texts) // 100],
    "half as many added": lambda done, spare: done.case.texts + spare[: len(done.case.texts) // 2],
    "a tenth dropped": lambda done, spare: _without(done, done.case.texts[::10]),
    "a third of the right guesses dropped": lambda done, spare: _without(
        done, _guessed(done, True)[::3]
    ),
    "the asked rows dropped": lambda done, spare: _without(done, done.sent),
    "the wrong guesses repeated": lambda done, spare: done.case.texts + 9 * _guessed(done, False),
}


def run(case, seed, agree=AGREE, certainty=CERTAINTY, kind=Method, earlier=None):
    """`earlier` is the snapshot of a run to go on from."""

    def embedder(rows):
        return np.array([case.vectors[case.texts[row]] for row in rows])

    costs = [0.1] * len(case.drafts)
    kind = partial(Carried, earlier) if earlier else kind
    method = kind(case.texts, agree, certainty, seed, costs, 0, case.vectors and embedder)
    steps, answers, asked = method.steps(), None, Counter()
    while True:
        try:
            ask = steps.send(answers)
        except StopIteration:
            break
        model = case.labels if ask.tier == LAST else case.drafts[ask.tier]
        labels = [model[case.texts[row]] for row in ask.rows]
        answers = [None if label is None else (label,) for label in labels]
        asked[ask.tier] += len(ask.rows)
    codes = zip(case.texts, method.codes[method.prompt_of], strict=True)
    given = {text: method.labels[code][0] for text, code in codes if code >= 0}
    agrees = [text in given and given[text] == case.labels[text] for text in case.texts]
    sent = {method.prompts[prompt] for prompt in method.purposes}
    return Run(method, asked, float(np.mean(agrees)), case, sent, given)
