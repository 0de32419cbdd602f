"""A hash of the whole of a value, which is the same in another process."""

import copyreg
import dataclasses
import functools
import inspect
import sys
import threading
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from hashlib import sha256
from numbers import Number
from pathlib import PurePath
from re import Pattern
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from cascade_nb.replay.tool_inputs.code import code_of
from cascade_nb.replay.tool_inputs.state import is_users_own, variables_of
from cascade_nb.tools.definition import Tool
from cascade_nb.values.libraries import is_instance

MOST_OBJECTS = 1_000_000
_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_CONTAINERS = (list, tuple, dict, set, frozenset, deque, MappingProxyType)
_VALUES = (str, bytearray, array, Number, Enum, PurePath, UUID, Pattern, range, SimpleNamespace)
_TIMES = (date, time, timedelta, tzinfo)
_DATA_LIBRARIES = ("pandas", "numpy", "polars", "pyarrow")
#: The objects of these can be pickled, but they stand for the outside world, or hold no data.
_OUTSIDE = {"cascade_nb", "logging", "os", "requests", "urllib3", "tqdm", "typing", "matplotlib"}
_OF_MODELS = ("fit", "predict", "forward")
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.local)


class Unkeyable(Exception):
    """A value's content cannot be read, as that of a connection cannot."""


class _TooMany(Unkeyable):
    pass


class Hasher:
    """`home` is the namespace of the tool's module. A library's code counts by its name.

    With `data_only`, an object that holds something unreadable, as a client holds a socket, is
    taken for the outside world, as files and servers are, and is left out.
    """

    def __init__(self, home: dict[str, Any], data_only: bool) -> None:
        self._home, self._data_only = home, data_only
        # The values are kept, so that no id is used twice.
        self._known: dict[object, tuple[object, str]] = {}
        self._for_globals = self if data_only else Hasher(home, True)
        self._read_whole: dict[int, tuple[object, str | Exception | None]] = {}

    def counts(self, value: object) -> bool:
        return self._is_data(value) or self._whole(value) is not None

    def _whole(self, value: Any) -> str | Exception | None:
        """The hash of a library's object, such as a model, or why it must count and cannot."""
        if id(value) not in self._read_whole:
            outcome: str | Exception | None = None
            owner = getattr(value, "__self__", value) if inspect.isroutine(value) else value
            try:
                if _may_hold_data(value):
                    parts = [value.__name__, owner] if owner is not value else value
                    outcome = Hasher(self._home, False)(parts)
            except (_TooMany, RecursionError) as error:
                outcome = error
            except Unkeyable as error:
                outcome = error if any(hasattr(type(owner), name) for name in _OF_MODELS) else None
            self._read_whole[id(value)] = value, outcome
        return self._read_whole[id(value)][1]

    def _is_data(self, value: object) -> bool:
        if not self._data_only or type(value) in _ATOMS:
            return True
        if isinstance(value, Tool):
            return self._is_data(value.handler)
        if isinstance(value, functools.partial):
            return self._is_data(value.func)
        if callable(value) and (wrapped := inspect.getattr_static(value, "__wrapped__", None)):
            return self._is_data(wrapped)
        if isinstance(value, FunctionType | MethodType):
            return self.is_own(getattr(value, "__globals__", {}))
        if isinstance(value, type):
            return self._is_at_home(value)
        return (
            isinstance(value, _CONTAINERS + _VALUES + _TIMES)
            or self._is_at_home(type(value))
            or (type(value).__module__.partition(".")[0] in _DATA_LIBRARIES and not callable(value))
            or dataclasses.is_dataclass(value)
        )

    def __call__(self, value: Any) -> str:
        if type(value) in _ATOMS:
            return _hash(hex(value) if type(value) is int else repr(value))
        # Each look at a method makes a new object.
        is_method = isinstance(value, MethodType)
        identity = (id(value.__func__), id(value.__self__)) if is_method else id(value)
        if identity not in self._known:
            if len(self._known) > MOST_OBJECTS:
                raise _TooMany(f"more than {MOST_OBJECTS:,} objects")
            self._known[identity] = value, f"cycle to {len(self._known)}"
            if self._is_data(value):
                parts = self._parts(value)
            elif isinstance(whole := self._whole(value), Exception):
                raise whole
            else:
                parts = [whole] if whole else []
            self._known[identity] = value, _hash(" ".join([type(value).__name__, *parts]))
        return self._known[identity][1]

    def is_own(self, namespace: dict[str, Any]) -> bool:
        return namespace is self._home or is_users_own(namespace)

    def _is_at_home(self, kind: type) -> bool:
        namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        return kind.__module__ == self._home.get("__name__") or is_users_own(namespace)

    def _parts(self, value: Any) -> Iterable[str]:
        kind = type(value)
        if kind in (list, tuple):
            is_flat = set(map(type, value)) <= _ATOMS
            return [repr(value)] if is_flat else map(self, value)
        if kind in (dict, MappingProxyType):
            return [self(list(value)), self(list(value.values()))]
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, _LOCKS):
            return []
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, Tool):
            return [self(value.handler)]
        if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            return self._function(value.__func__, value.__self__)
        if isinstance(value, FunctionType):
            return self._function(value, None)
        if isinstance(value, type):
            return self._class(value)
        if callable(value) and (wrapped := inspect.getattr_static(value, "__wrapped__", None)):
            return [self(wrapped)]
        return self._table(value) or self._as_pickle_would(value)

    def _function(self, function: FunctionType, owner: object) -> list[str]:
        is_at_home = self.is_own(function.__globals__)
        parts = [function.__qualname__, code_of(function.__code__).text if is_at_home else ""]
        if not is_at_home:
            parts.append(function.__module__ or "")
        # A decorator's wrapper hands `self` on unseen.
        if owner is not None and (wrapped := getattr(function, "__wrapped__", None)):
            parts.append(self(MethodType(wrapped, owner)))
        for place, name, value in variables_of(function, owner):
            if place != "global":
                parts += [name, self(value)]
            elif is_at_home and self._for_globals.counts(value):
                parts += [name, self._for_globals(value)]
        return parts

    def _class(self, kind: type) -> list[str]:
        parts = [kind.__module__, kind.__qualname__]
        if self._is_at_home(kind):
            members = {
                name: getattr(member, "fget", None) or getattr(member, "__func__", member)
                for name, member in vars(kind).items()
                if not name.startswith("_") or isinstance(member, FunctionType)
            }
            parts += [self(kind.__bases__), self._for_globals(members)]
        return parts

    def _table(self, value: Any) -> list[str] | None:
        """Frames and arrays, whose pickles depend on how they happen to lie in memory."""
        if is_instance(value, "pandas", "DataFrame"):
            columns = [column.array for _, column in value.items()]
            return [self(value.index), self(value.columns), self(columns)]
        if is_instance(value, "pandas", "Series"):
            return [self(value.index), self(value.name), self(value.array)]
        if is_instance(value, "pandas", "Index"):
            levels = [value.get_level_values(n).array for n in range(value.nlevels)]
            return [self(list(value.names)), self(levels)]
        if is_instance(value, "pandas", "Categorical"):
            return [self(value.categories), self(value.codes), self(value.ordered)]
        if is_instance(value, "pandas.arrays", "DatetimeArray", "TimedeltaArray"):
            return [str(value.dtype), self(value.view("i8"))]
        if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
            is_numpy = type(value).__name__ == "NumpyExtensionArray"
            # Otherwise whole numbers with a gap would be rounded to floats.
            cells = value.to_numpy() if is_numpy else value.to_numpy(object, na_value=None)
            return [str(value.dtype), self(cells)]
        if is_instance(value, "numpy", "ndarray") and type(value).__name__ == "ndarray":
            # The padding between the fields of a record, as in a decision tree, is arbitrary.
            is_padded = "offsets" in str(value.dtype)
            cells = value.tolist() if value.dtype.hasobject or is_padded else None
            whole = self(cells) if cells is not None else sha256(value.tobytes()).hexdigest()
            return [str(value.dtype), str(value.shape), whole]
        return None

    def _as_pickle_would(self, value: Any) -> list[str]:
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            if self._data_only:
                return []
            raise Unkeyable(f"a {type(value).__name__}") from None
        if isinstance(recipe, str):  # A name, as for a built-in function.
            return [recipe]
        maker, *rest = recipe
        parts = [list(part) if isinstance(part, Iterator) else part for part in rest]
        return [self(type(value)), self(maker), self(parts)]


def _may_hold_data(value: Any) -> bool:
    """Modules, classes and functions do not, but a method may through its instance."""
    if isinstance(value, functools.partial):
        return True
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else value
    if owner is None or isinstance(owner, ModuleType | type) or type(owner) is object:
        return False
    module = str(type(owner).__module__)
    # What a library exports, such as `numpy.sqrt` or `random.random`, is part of its code.
    exported = getattr(sys.modules.get(module), "__dict__", {}).copy().values()
    is_code = any(one is value for one in exported) or hasattr(type(owner), "__get__")
    is_code |= type(owner).__name__ == "ufunc" or isinstance(owner, _LOCKS)
    return not is_code and module.partition(".")[0] not in _OUTSIDE


def _hash(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()
