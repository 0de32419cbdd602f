import os
import subprocess
import sys

import numpy as np
import pytest

from cascade_nb.operations.certify import method as module
from cascade_nb.operations.certify.bounds import AUDIT_SHARES
from cascade_nb.operations.certify.classifier import Classifier
from cascade_nb.operations.certify.features import Features
from cascade_nb.operations.certify.method import LAST, OPEN, Method
from tests.benchmarks.cascade_labels import HARD_CASES, Case, invented, run, with_noise
from tests.support.kernel import ROOT


def case_of(size=1200, seed=0, spoil=lambda case, random: case):
    random = np.random.default_rng([seed, 1])
    return spoil(invented(size, random), random)


def test_hard_cases_miss_the_target_no_more_often_than_allowed():
    runs = [
        run(case_of(seed=seed, spoil=spoil), seed)
        for spoil in HARD_CASES.values()
        for seed in range(4)
    ]
    assert sum(one.agreement < 0.95 for one in runs) <= 0.05 * len(runs)
    assert sum(len(one.method.open) > 0 for one in runs) >= 0.8 * len(runs)


def test_where_only_the_bound_protects_the_target_it_does(monkeypatch):
    def misses():
        cases = (case_of(700, seed, lambda c, r: with_noise(c, 0.2, r)) for seed in range(30))
        return sum(run(case, seed, 0.9, 0.9).agreement < 0.9 for seed, case in enumerate(cases))

    assert misses() <= 3
    monkeypatch.setattr(module, "most_wrong", lambda rows, drawn, wrong, _: rows * wrong // drawn)
    assert misses() > 3


def test_an_audit_draws_only_rows_that_were_never_asked_and_each_has_its_own_chance():
    class Watched(Method):
        def _audit(self, prompts, guesses, plan):
            was_open = self.answers == OPEN
            yield from super()._audit(prompts, guesses, plan)
            audit = self.audits[-1]
            assert was_open[self.audited.drawn].all() and audit.drawn == plan.audit_size
            assert audit.population == self.copies[was_open].sum()

    spoil = HARD_CASES["5% of labels at random"]
    runs = [run(case_of(2000, seed, spoil), seed, kind=Watched) for seed in range(4)]
    audits = max((one.method.audits for one in runs), key=len)
    assert len(audits) > 1
    chances = [0.05 * share for share in AUDIT_SHARES]
    assert [audit.chance for audit in audits] == pytest.approx(chances[: len(audits)])


def test_an_audit_draws_rows_so_that_a_repeated_prompt_counts_as_often_as_it_comes():
    method = Method(["common"] * 900 + [f"rare {n}" for n in range(100)], 0.95, 0.95, 0)
    assert 80 <= np.sum(method._draw(100) == method.prompt_of[0]) < 100


def test_easy_rows_are_mostly_not_asked():
    done = run(case_of(4000), 0)
    assert done.asked[LAST] < 500 and done.agreement >= 0.95


@pytest.mark.parametrize("names", ["ab", "abcd"])
def test_with_no_signal_every_row_is_asked(names):
    done = run(case_of(spoil=lambda case, random: with_noise(case, 1, random, names)), 0)
    assert done.asked[LAST] == 1200 and done.agreement == 1


def test_failed_rows_count_against_the_target():
    done = run(case_of(spoil=lambda case, random: with_noise(case, 0.1, random, [None])), 0)
    assert not len(done.method.open)


def test_a_good_cheaper_model_is_used_and_a_bad_one_is_not():
    random = np.random.default_rng(0)
    case = with_noise(invented(2000, random), 1, random)
    bad, good = (with_noise(case, noise, random).labels for noise in (1, 0.01))
    done = run(case._replace(drafts=(bad, good)), 0)
    assert done.agreement >= 0.95 and done.asked[LAST] < 800
    assert done.asked[0] <= 150 and done.asked[1] > 1200


def test_the_seed_alone_decides_which_rows_are_asked():
    case = case_of()
    first, again, other = (run(case, seed).method for seed in (1, 1, 2))
    left = [sorted(method.first_row[method.open]) for method in (first, again, other)]
    assert left[0] == left[1] != left[2]


@pytest.mark.parametrize(
    "texts",
    [
        [" " * n for n in range(400)],
        ["a" * n for n in range(400)],
        ["😀" * (n % 20) + "!" * (n // 20) for n in range(400)],
        [f"这是第{n}条很好的评论" for n in range(400)],
    ],
    ids=["blank", "nested", "emoji", "chinese"],
)
def test_any_text_can_be_learnt_from(texts):
    done = run(Case(texts, dict.fromkeys(texts, "same")), 0)
    assert done.agreement == 1 and len(done.method.open)


def test_a_long_template_changes_nothing():
    case = case_of(300)
    rows = np.arange(300)
    wrapped = [f"Sort this into one topic.\n\n{text}\n\nBe brief." for text in case.texts]
    assert (Features(wrapped).of(rows) != Features(case.texts).of(rows)).nnz == 0


def test_fields_are_learnt_apart_and_only_seen_labels_are_given():
    labels = [("red", "big"), ("red", "small"), ("blue", "big")]
    texts = [" ".join(label) for label in labels] + ["so big, so blue", "blue small"]
    classifier = Classifier(Features(texts), np.arange(3), np.arange(3), labels)
    best, leads, given = classifier.judge(np.array([0, 3, 4]), given=np.array([0, 1, 7]))
    assert best[:2].tolist() == [0, 2] and best[2] in (1, 2)
    assert given[0] == leads[0] > 0 > given[1] > given[2]


def test_texts_from_a_template_get_the_same_themes_on_an_older_processor():
    code = """import zlib
from cascade_nb.operations.certify.features import Features
from notebooks.field_notes import load_notes
print(zlib.crc32(abs(Features(list(load_notes().text)).themes).tobytes()))"""
    here, older = (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=os.environ | processor)
        for processor in ({}, {"OPENBLAS_CORETYPE": "Nehalem"})
    )
    assert here == older
