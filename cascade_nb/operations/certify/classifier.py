"""The free tier: a linear SVM."""

import threading
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from cascade_nb.operations.certify.features import Features, Floats, Ints

#: One value for each field of the output.
Label = tuple[Hashable, ...]

#: The lead of a label that has no rival, and less that of a label never learnt.
CLEAR_LEAD = 3.0
# liblinear has one random generator for the process, so two fits at once would not repeat.
_FITTING = threading.Lock()


class Classifier:
    """Learns each field apart, and gives only whole labels that it was shown."""

    def __init__(self, features: Features, rows: Ints, codes: Ints, labels: Sequence[Label]):
        self._features = features
        self._codes, shown = np.unique(codes, return_inverse=True)
        examples = features.of(rows)
        self._columns = np.unique(examples.indices)
        examples = examples[:, self._columns]
        weights: list[Floats] = []
        offsets: list[Floats] = []
        # For each field, the column of scores that belongs to each label's value.
        self._places: list[Ints] = []
        for values in zip(*(labels[code] for code in self._codes), strict=True):
            numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
            places = np.array([numbers[value] for value in values])
            self._places.append(places + sum(map(len, offsets)))
            weight, offset = _fit(examples, places[shown])
            weights.append(weight)
            offsets.append(offset)
        self._weights = np.ascontiguousarray(np.vstack(weights).T)
        self._offsets = np.concatenate(offsets)

    def judge(self, rows: Ints, given: Ints | None = None) -> tuple[Ints, Floats, Floats]:
        """Each row's best label, its lead over the next, and the lead of the label `given`."""
        parts, done = [], 0
        for by_value in self._features.scores(rows, self._columns, self._weights):
            by_value += self._offsets
            scores = np.sum([by_value[:, places] for places in self._places], axis=0)
            each, best = np.arange(len(scores)), scores.argmax(axis=1)
            top = scores[each, best]
            scores[each, best] = top - CLEAR_LEAD
            lead = given_lead = top - scores.max(axis=1)
            if given is not None:
                codes = given[done : done + len(scores)]
                place = np.searchsorted(self._codes, codes).clip(max=len(self._codes) - 1)
                behind = np.where(place == best, lead, scores[each, place] - top)
                given_lead = np.where(self._codes[place] == codes, behind, -CLEAR_LEAD)
            parts.append((self._codes[best], lead, given_lead))
            done += len(scores)
        best, lead, given_lead = map(np.concatenate, zip(*parts, strict=True))
        # Rounded, so that a last digit that differs between machines seldom changes a choice.
        return best, lead.round(3), given_lead.round(3)


def _fit(examples: Any, values: Ints) -> tuple[Floats, Floats]:
    """A row of weights, and an offset, for each value."""
    if not values.any():
        return np.zeros((1, examples.shape[1])), np.zeros(1)
    with _FITTING, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(dual=True, tol=0.1, max_iter=50, random_state=0).fit(examples, values)
    if len(svm.classes_) == 2:
        return np.vstack([-svm.coef_, svm.coef_]), np.concatenate([-svm.intercept_, svm.intercept_])
    return svm.coef_, svm.intercept_
