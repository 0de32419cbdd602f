"""One way to copy any set of variables, and to tell whether they have changed since."""

import hashlib
import io
import math
import pickle
from collections.abc import Collection, Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cascade_nb.toolkits.python import arrays
from cascade_nb.toolkits.python.ownership import Home, attributes_of
from cascade_nb.toolkits.python.pickling import (
    Contents,
    Pickler,
    PicklerOfMore,
    Pointer,
    pointed_to,
)
from cascade_nb.values.libraries import is_instance

#: The name of a variable, or a class, which stands for its attributes.
Key = str | type
#: An original and its copy, by the `id` of the original.
Copies = dict[int, tuple[Any, Any]]
_NO_IDENTITY = (str, bytes, frozenset, tuple, Pointer)


class TooLarge(BaseException):
    """It passes through the `except Exception` of a value's own pickling code."""


class Unloadable(Exception):
    """The variable whose name is the argument was pickled, but cannot be unpickled."""


class Fingerprint(NamedTuple):
    digest: bytes
    #: Polars frames, which are quicker to compare than to hash.
    tables: list[Any]
    #: What counts by its identity or its address is held, so that neither is used again.
    held: list[Any]

    def matches(self, other: "Fingerprint") -> bool:
        pairs = zip(self.tables, other.tables, strict=True)
        return self.digest == other.digest and all(one.equals(two) for one, two in pairs)


class Snapshot:
    """Variables as they are now, with those that their functions read, and their classes.

    Args:
        keys: The variables to start from.
        variables: Where a name is looked up. One that is not there is left out.
        home: Says which functions and classes are the user's.
        leave_out: Variables and classes that are not taken, even if a function reads them.
        copies: Objects that were copied before. The copy points to them, so aliases stay aliases.
        whole: Variables that are shared as they are.
        restorable: False takes no copy of an array, which is enough for a fingerprint.
        most_bytes: `TooLarge` is raised beyond this.
        is_for_undo: The code is about to run on the variables themselves, and not on the copy.
    """

    def __init__(
        self,
        keys: Iterable[Key],
        variables: Mapping[Any, Any],
        home: Home,
        *,
        leave_out: Container[Key] = (),
        copies: Copies | None = None,
        whole: Collection[Key] = (),
        restorable: bool = True,
        most_bytes: float = math.inf,
        is_for_undo: bool = False,
    ) -> None:
        self._variables, self._leave_out, self._whole = variables, leave_out, set(whole)
        keys, is_careful = sorted(keys, key=str), False
        while True:
            self._stream = stream = _Stream(most_bytes)
            arguments = stream, home, stream.spend if restorable else None, is_careful
            self._pickler = PicklerOfMore(copies, *arguments) if copies else Pickler(*arguments)
            self._pickler.lends_extension_arrays = not is_for_undo
            if not self._dump(keys):
                continue
            if is_careful or not (self._pickler.shared and self._pickler.opened_library_object):
                break
            is_careful = True

    def _dump(self, keys: list[Key]) -> bool:
        """False if a variable could not be pickled, in which case the next try shares it."""
        pickler, done = self._pickler, 0
        self.values: dict[Key, Any] = {}
        #: The objects that cannot be copied, under the first variable that reaches each.
        self.shared: dict[Key, list[Any]] = {}
        pickler.reached += keys
        for key in pickler.reached:
            is_there = isinstance(key, type) or key in self._variables
            if key in self.values or key in self._leave_out or not is_there:
                continue
            value = self.values[key] = (
                self._variables[key] if key in self._variables else attributes_of(key)  # type: ignore[arg-type]
            )
            try:
                pickler.dump(Pointer(value) if key in self._whole else value)
            except Exception:  # It may be nested too deeply.
                if key in self._whole:
                    raise
                self._whole.add(key)
                return False
            is_of_module = hasattr(value, "__dict__") and pickler.is_state_of_module(value)
            is_whole = key in self._whole or (is_of_module and not callable(value))
            if shared := [value] if is_whole else pickler.shared[done:]:
                self.shared[key], done = shared, len(pickler.shared)
        return True

    def ids(self) -> Collection[int]:
        """The `id` of each object that was met."""
        return self._pickler.memo.copy().keys()  # type: ignore[no-any-return]

    @property
    def found(self) -> dict[int, Any]:
        """Those of `copies` that were met."""
        return getattr(self._pickler, "found", {})

    @property
    def lends_memory(self) -> bool:
        return any(map(arrays.is_lent, self._pickler.table))

    def restore(self, namespace: dict[str, Any]) -> tuple[dict[Key, Any], Copies]:
        """The copied variables, whose functions read `namespace`. This can be done once."""
        table = [one.value if type(one) is Contents else one for one in self._pickler.table]
        table[0] = namespace
        unpickler, values = _Unpickler(self._stream.getvalue(), table, self.found), {}
        for key in self.values:
            try:
                values[key] = unpickler.load()
            except Exception as error:
                raise Unloadable(key) from error
        loaded = unpickler.memo.copy()
        copies = {
            identity: (original, loaded[index])
            for identity, (index, original) in self._pickler.memo.copy().items()
            if type(original) not in _NO_IDENTITY and loaded[index] is not original
            if original is not pointed_to
        }
        return values, copies

    def fingerprint(self) -> Fingerprint:
        digest, tables, held = hashlib.sha1(self._stream.getbuffer(), usedforsecurity=False), [], []
        for entry in self._pickler.table:
            if type(entry) is not Contents:
                held.append(entry)
                digest.update(repr(_whereabouts(entry)).encode())
            elif isinstance(array := entry.value, np.ndarray):
                digest.update(repr((array.dtype, array.shape)).encode())
                digest.update(_bytes_of(array))
            else:
                tables.append(table := entry.value)
                layout = (table.name, table.dtype) if hasattr(table, "dtype") else table.schema
                digest.update(repr(layout).encode())
        return Fingerprint(digest.digest(), tables, held)


def copy_of(
    keys: Iterable[Key], variables: Mapping[Any, Any], home: Home, into: dict[str, Any], **more: Any
) -> tuple[Snapshot, dict[Key, Any], Copies]:
    """A snapshot, restored at once. A variable that cannot be unpickled is shared."""
    whole: list[Key] = []
    while True:
        snapshot = Snapshot(keys, variables, home, whole=whole, **more)
        try:
            return snapshot, *snapshot.restore(into)
        except Unloadable as error:
            if error.args[0] in whole:
                raise
            whole += error.args


def _whereabouts(entry: Any) -> object:
    """What tells that a value is the same one, where it cannot change or must not be read."""
    if isinstance(entry, np.ndarray):
        return arrays.address(entry), entry.shape, entry.strides, entry.dtype
    if is_instance(entry, "pyarrow", "ChunkedArray"):
        return [
            (chunk.offset, len(chunk), [one and one.address for one in chunk.buffers()])
            for chunk in entry.chunks
        ]
    return (
        None
        if is_instance(entry, "pandas.core.internals.managers", "BaseBlockManager")
        else id(entry)
    )


def _bytes_of(array: Any) -> Any:
    if array.dtype.hasobject:
        return pickle.dumps(array)
    return np.ascontiguousarray(array.T if array.flags.fnc else array).reshape(-1).view(np.uint8)


class _Stream(io.BytesIO):
    def __init__(self, most_bytes: float) -> None:
        self._left = most_bytes

    def write(self, data: Any) -> int:
        self.spend(size := super().write(data))
        return size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLarge


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, table: list[Any], found: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._table, self._found = table, found

    def find_class(self, module: str, name: str) -> Any:
        is_pointer = (module, name) == (pointed_to.__module__, pointed_to.__name__)
        return self._table.__getitem__ if is_pointer else super().find_class(module, name)

    def persistent_load(self, identity: int) -> Any:
        return self._found[identity]
