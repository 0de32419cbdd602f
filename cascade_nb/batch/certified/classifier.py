"""The free tier: a linear SVM on TF-IDF of words, pairs of words, and pieces of words."""

import re
import threading
import warnings
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]
#: One value for each field of the output.
Label = tuple[Hashable, ...]

#: The lead of a label that has no rival, and less that of a label never learnt.
CLEAR_LEAD = 3.0
_CHUNK = 4096
_WORD = re.compile(r"\w+|[^\w\s]")
# liblinear has one random generator for the process, so two fits at once would not repeat.
_FITTING = threading.Lock()


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold()) or [""]


def _words_and_pairs(text: str) -> list[str]:
    words = _words(text)
    return words + list(map(" ".join, pairwise(words)))


def _pieces(term: str) -> list[str]:
    if " " in term:
        return []
    word = f" {term} "
    return [word[at : at + size] for size in range(2, 6) for at in range(len(word) - size + 1)]


def _own_parts(texts: Sequence[str]) -> Iterator[str]:
    """Each text without the words that all of them open and close with: the template's."""
    opening = commonprefix(texts)
    closing = commonprefix([text[: -len(texts[0]) - 1 : -1] for text in texts])
    start, end = (len(re.sub(r"(?<!\w)\w+\Z", "", shared)) for shared in (opening, closing))
    return (text[start : len(text) - end] for text in texts)


def _chunks(rows: Ints) -> Iterator[Ints]:
    return (rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK))


class Features:
    """A text's pieces are its words times each word's pieces. That product is ten times the size
    of its factors, so it is only ever formed for a few rows."""

    def __init__(self, texts: Sequence[str]) -> None:
        counter = CountVectorizer(analyzer=_words_and_pairs, dtype=np.float32)
        counts = counter.fit_transform(_own_parts(texts))
        self._terms = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        terms = sorted(counter.vocabulary_)
        pieces = CountVectorizer(analyzer=_pieces, dtype=np.float32).fit_transform(terms)
        texts_with = pieces.sign().T @ np.bincount(counts.indices, minlength=len(terms))
        rarity = 1 + np.log((1 + len(texts)) / (1 + np.minimum(texts_with, len(texts))))
        self._pieces = pieces.multiply(rarity.astype(np.float32)).tocsr()
        words = counts.sign() @ sparse.diags(np.float32(1) * (pieces.getnnz(axis=1) > 0))
        lengths = [
            sparse.linalg.norm(words[rows] @ self._pieces, axis=1)
            for rows in _chunks(np.arange(len(texts)))
        ]
        self._words = (sparse.diags(1 / np.concatenate(lengths)) @ words).tocsr()

    def of(self, rows: Ints) -> Any:
        return sparse.hstack([self._terms[rows], self._words[rows] @ self._pieces], format="csr")

    def scores(self, rows: Ints, columns: Ints, weights: Floats) -> Iterator[Floats]:
        """`self.of(rows)[:, columns] @ weights`, a chunk of rows at a time."""
        term_count = self._terms.shape[1]
        split = np.searchsorted(columns, term_count)
        pieces = self._pieces[:, columns[split:] - term_count]
        words = np.flatnonzero(pieces.getnnz(axis=1))
        of_words = pieces[words] @ weights[split:]
        by_term, by_word = self._terms[:, columns[:split]], self._words[:, words]
        for chunk in _chunks(rows):
            yield by_term[chunk] @ weights[:split] + by_word[chunk] @ of_words


class Classifier:
    """Learns each field apart, and gives only whole labels that it was shown."""

    def __init__(self, features: Features, rows: Ints, codes: Ints, labels: Sequence[Label]):
        self._features = features
        self._codes, shown = np.unique(codes, return_inverse=True)
        examples = features.of(rows)
        self._columns = np.unique(examples.indices)
        examples = examples[:, self._columns]
        weights, offsets = [], []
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
