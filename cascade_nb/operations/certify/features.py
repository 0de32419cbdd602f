"""Texts as numbers: TF-IDF of words, pairs of words and pieces of words, and a vector of themes."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]

_CHUNK = 4096
_WORD = re.compile(r"\w+|[^\w\s]")
_THEMES, _THEME_SAMPLE, _THEME_WEIGHT = 100, 8000, 0.7
#: Embeddings know more than the themes of one table do, so they weigh more against the words.
_EMBEDDING_WEIGHT = 2.0
#: Wider embeddings are cut down to their main axes, which bounds the time of a fit.
_WIDEST_EMBEDDING = 384
_NEIGHBOURS, _ROWS_A_SEARCH = 10, 512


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


def _as_themes(vectors: NDArray[Any]) -> NDArray[np.float32]:
    """Each vector plus the mean of its nearest ones, through which unlabelled rows count too.

    They are centred and scaled, since models differ in their vectors' size and common direction.
    """
    step = math.ceil(len(vectors) / _THEME_SAMPLE)
    themes = np.array(vectors, dtype=np.float32)
    themes -= themes.mean(axis=0, dtype=np.float64)
    themes /= max(themes.max(), -themes.min()) or 1  # So that no square overflows.
    if themes.shape[1] > _WIDEST_EMBEDDING:
        _, _, axes = randomized_svd(themes[::step], _WIDEST_EMBEDDING, n_iter=2, random_state=0)
        themes = themes @ axes.T
    sample = themes[::step].copy()
    halves, count = np.square(sample).sum(axis=1) / 2, min(_NEIGHBOURS, len(sample))
    for start in range(0, len(themes), _ROWS_A_SEARCH):
        part = themes[start : start + _ROWS_A_SEARCH]
        nearest = np.argpartition(halves - part @ sample.T, count - 1, axis=1)[:, :count]
        part += sample[nearest].mean(axis=1)
    themes /= math.sqrt(np.einsum("ij,ij->i", themes, themes).mean()) or 1
    return themes.round(3)


class Features:
    """A text's pieces are its words times each word's pieces. That product is ten times the size
    of its factors, so it is only ever formed for a few rows."""

    def __init__(self, texts: Sequence[str], embeddings: NDArray[Any] | None = None) -> None:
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
        self._weight = _THEME_WEIGHT if embeddings is None else _EMBEDDING_WEIGHT
        #: Each text's embedding, or else its place among the main axes of all the texts' words.
        self.themes = np.zeros((len(texts), 0), dtype=np.float32)
        self.themes = self._find_themes() if embeddings is None else _as_themes(embeddings)

    def _find_themes(self) -> NDArray[np.float32]:
        rows = np.arange(len(self.themes))
        sample = self.of(rows[:: math.ceil(len(rows) / _THEME_SAMPLE)])
        columns = np.flatnonzero(sample.getnnz(axis=0) > 1)
        if not len(columns):
            return self.themes
        # Texts made from a template have axes of equal size, which each processor would turn its
        # own way. Uneven weights part them. Rounding then gives every machine the same numbers.
        weights = np.random.default_rng(0).uniform(0.95, 1.05, sample.shape[0])
        sample = sparse.diags(weights) @ sample[:, columns]
        _, sizes, axes = randomized_svd(
            sample, _THEMES, n_iter=2, power_iteration_normalizer="LU", random_state=0
        )
        places = self.scores(rows, columns, np.ascontiguousarray(axes[sizes > 1e-3].T))
        return np.vstack([normalize(chunk).round(3).astype(np.float32) for chunk in places])

    def of(self, rows: Ints) -> Any:
        pieces, themes = self._words[rows] @ self._pieces, self._weight * self.themes[rows]
        return sparse.hstack([self._terms[rows], pieces, sparse.csr_matrix(themes)], format="csr")

    def scores(self, rows: Ints, columns: Ints, weights: Floats) -> Iterator[Floats]:
        """`self.of(rows)[:, columns] @ weights`, a chunk of rows at a time."""
        starts = np.cumsum([self._terms.shape[1], self._pieces.shape[1]])
        splits = np.searchsorted(columns, starts)
        terms, pieces, themes = np.split(columns, splits)
        of_terms, of_pieces, of_themes = np.split(weights, splits)
        spelling = self._pieces[:, pieces - starts[0]]
        words = np.flatnonzero(spelling.getnnz(axis=1))
        of_words = spelling[words] @ of_pieces
        by_term, by_word = self._terms[:, terms], self._words[:, words]
        for chunk in _chunks(rows):
            by_theme = self._weight * self.themes[chunk][:, themes - starts[1]]
            yield by_term[chunk] @ of_terms + by_word[chunk] @ of_words + by_theme @ of_themes
