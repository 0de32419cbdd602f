"""A full-text index of one folder. It is kept in memory, and brought up to date at each use."""

import hashlib
import os
import re
import sqlite3
import threading
import time
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cascade_nb.toolkits.documents.folder import Found, files_under
from cascade_nb.toolkits.documents.pages import Page, read_bytes, read_pages, split_text
from cascade_nb.values.matching import UNSPACED

PASSAGE_CHARS = 700
_MOST_TIED = 200
# Some file systems keep times to two seconds, so a file this new can change and look the same.
_COARSE_CLOCK_NS = 2 * 10**9
# Korean joins its particles to a word, so it too is matched by characters and their pairs.
_BY_PAIRS = UNSPACED + "\uac00-\ud7a3"
_WORD = re.compile(f"([{_BY_PAIRS}]+)|[^\\W_{_BY_PAIRS}]+")
_GROUPED_DIGITS = re.compile(r"(?<![\d.,])\d{1,3}(?:[,.' ]\d{3})+(?!\d)")
# Unicode does not take these letters apart into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_BROKEN_WORD = re.compile(r"(\w{1,40})[-\u00ad][^\S\n]*\n\s*(\w+)")
_VOWEL_SIGNS = re.compile("[\u00ad\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f]")
_ARABIC_ARTICLE = re.compile(r"\b(?:[وفبك]?ال|لل)(?=\w\w)")


class Hit(NamedTuple):
    file: str
    page: int
    text: str


@dataclass
class _Document:
    pages: list[Page]
    rows: list[int]
    digest: str | None
    #: The file's size and times. It is None while they cannot be trusted to show a change.
    stamp: tuple[int, ...] | None = None


def words_of(text: str) -> list[str]:
    """The terms of a text. A script without spaces gives its characters and their pairs."""
    if not text.isascii():
        text = _VOWEL_SIGNS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", _ARABIC_ARTICLE.sub("", text.translate(_PLAIN_LETTERS)))
    # A hyphen at a line's end may or may not belong to the word, so both readings are kept.
    words = [first + last for first, last in _BROKEN_WORD.findall(text)] if "-" in text else []
    words += [re.sub(r"\D", "", number) for number in _GROUPED_DIGITS.findall(text)]
    for match in _WORD.finditer(text):
        run = match[1]
        words += [*run, *map(str.__add__, run, run[1:])] if run else [match[0]]
    return words


class Index:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._documents: dict[str, _Document] = {}
        self._passages: dict[int, Hit] = {}
        self._next_row = 1
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE passages USING fts5(words, tokenize=porter)")

    def search(self, words: list[str], most: int) -> tuple[list[Hit], dict[str, list[Page]]]:
        """The best passages with any of the words, and each file's pages that have an error."""
        with self._lock:
            files = sorted(files_under(self._root, confined=True))
            for name in self._documents.keys() - {file.name for file in files}:
                self._forget(name)
            pages = {file.name: self._current(file) for file in files}
            # BM25 gives no weight to a word that half the passages hold, and it is slow to score.
            telling = [word for word in words if 2 * self._count(word) < len(self._passages)]
            hits = self._best(telling, most)
            hits = hits if len(hits) == most else self._best(words, most)
        unread = {name: [page for page in each if page.error] for name, each in pages.items()}
        return hits, {name: each for name, each in unread.items() if each}

    def _count(self, word: str) -> int:
        query = "SELECT count(*) FROM passages WHERE passages MATCH ?"
        return int(self._db.execute(query, (_any_of([word]),)).fetchone()[0])

    def _best(self, words: list[str], most: int) -> list[Hit]:
        scores = self._db.execute(
            "SELECT bm25(passages), rowid FROM passages WHERE passages MATCH ? ORDER BY 1 LIMIT ?",
            (_any_of(words), _MOST_TIED),
        )
        # Ties go by name and not by row, so that a result is the same after a restart.
        ranked = sorted((score, self._passages[row]) for score, row in scores)
        return [hit for _, hit in ranked[:most]]

    def pages(self, file: Found) -> list[Page]:
        with self._lock:
            return self._current(file)

    def _current(self, file: Found) -> list[Page]:
        if file.error:
            self._forget(file.name)
            return [Page(None, None, file.error)]
        known, stamp, digest = self._documents.get(file.name), _stamp(file.path), None
        if known and stamp and known.stamp == stamp:
            return known.pages
        with suppress(OSError, ValueError):  # read_pages names the cause.
            digest = hashlib.sha256(read_bytes(Path(file.path))).hexdigest()
        if not (known and digest and known.digest == digest):
            known = self._add(file.name, read_pages(Path(file.path)), digest)
        known.stamp = stamp
        return known.pages

    def _add(self, name: str, pages: list[Page], digest: str | None) -> _Document:
        passages = (
            Hit(name, page.number, passage.strip())
            for page in pages
            if page.text and page.number
            for passage in split_text(page.text, PASSAGE_CHARS)
        )
        added = dict(enumerate(passages, self._next_row))
        self._forget(name)
        self._next_row += len(added)
        self._passages |= added
        with self._db:  # An interrupt rolls it back, and the file is read again next time.
            self._db.executemany(
                "INSERT INTO passages(rowid, words) VALUES (?, ?)",
                ((row, " ".join(words_of(hit.text))) for row, hit in added.items()),
            )
        self._documents[name] = _Document(pages, list(added), digest)
        return self._documents[name]

    def _forget(self, name: str) -> None:
        if known := self._documents.get(name):
            with self._db:
                self._db.executemany("DELETE FROM passages WHERE rowid = ?", zip(known.rows))
            for row in self._documents.pop(name).rows:
                del self._passages[row]


def _any_of(words: list[str]) -> str:
    """Inside double quotes, FTS5 takes no word for an operator, and a word holds no quote."""
    return " OR ".join(f'"{word}"' for word in words) or '""'


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        about = os.stat(path)
    except OSError:
        return None
    if abs(time.time_ns() - about.st_mtime_ns) < _COARSE_CLOCK_NS:
        return None
    return about.st_size, about.st_mtime_ns, about.st_ctime_ns, about.st_ino
