"""Telling two instances of one `Model` class apart, so that they never share a stored reply.

An attribute counts as the user set it. What `complete` itself changes, such as a counter or a
lazily loaded pipeline, is bookkeeping, and must not cost a replay.
"""

import hashlib
import io
import pickle
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from cascade_nb.core.text import digest

#: These have their own place in the key, or change no reply.
_NOT_SETTINGS = re.compile(
    r"label|version|price|max_tokens|vision|retries|(.*_)?((api|access)_?key|token|secret|password)"
)
_states: dict[int, "InstanceState"] = {}


class InstanceState:
    """The digests of one model's attributes."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._last_seen: dict[str, int | float | str] = {}
        self._answering = 0
        self._is_read = False

    @staticmethod
    def of(model: object) -> "InstanceState":
        if id(model) not in _states:  # A dataclass may not be hashable.
            _states[id(model)] = InstanceState()
            weakref.finalize(model, _states.pop, id(model))
        return _states[id(model)]

    def digest(self, model: object) -> str:
        if not (self._answering and self._is_read):
            now = _marks(model)
            for name, value in _attributes(model).items():
                if self._last_seen.get(name) != now[name]:
                    self._digests[name] = _digest_of(value)
            self._last_seen, self._is_read = now, True
        return digest(sorted(self._digests.items()))

    @contextmanager
    def answering(self, model: object) -> Iterator[None]:
        self._answering += 1
        try:
            yield
        finally:
            self._answering -= 1
            self._last_seen = _marks(model) if self._is_read else {}


def _attributes(model: object) -> dict[str, Any]:
    state: Any = object.__getstate__(model)  # With slots, it is a pair of dicts.
    parts = state if isinstance(state, tuple) else [state]
    found = {name: value for part in parts for name, value in (part or {}).items()}
    return {name: value for name, value in found.items() if not _NOT_SETTINGS.fullmatch(name)}


def _marks(model: object) -> dict[str, int | float | str]:
    """Enough to see that an attribute was set anew, without reading a large value."""
    return {
        name: value if isinstance(value, int | float | str) else id(value)
        for name, value in _attributes(model).items()
    }


class _Hasher(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.hash.update(view := memoryview(data))
        return view.nbytes


class _SteadyPickler(pickle.Pickler):
    """It writes equal values alike in any process, and a function as its code."""

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, set | frozenset):
            return sorted(map(_digest_of, value))
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, cells]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        return None


def _digest_of(value: object) -> str:
    pickler = _SteadyPickler(hasher := _Hasher(), protocol=4)
    pickler.fast = True  # Otherwise the bytes depend on which equal values are one object.
    try:
        pickler.dump(value)
    except Exception:  # A client or a lock, say. Only `version` can tell those apart.
        return type(value).__qualname__
    return hasher.hash.hexdigest()
