"""The namespace of a model's code. It borrows copies of the user's values, and keeps new ones."""

import ast
import math
import random
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cascade_nb.toolkits.python.ownership import Home, attributes_of, names_read, names_set
from cascade_nb.toolkits.python.pickling import LOCKS
from cascade_nb.toolkits.python.snapshot import (
    Copies,
    Fingerprint,
    Key,
    Snapshot,
    TooLarge,
    Unloadable,
    copy_of,
)
from cascade_nb.toolkits.python.variables import Variables
from cascade_nb.values.libraries import is_instance
from cascade_nb.values.variables import users_variables

#: A statement with no block is not undone if that would take a copy of more than this.
MOST_BYTES_UNDONE = 64_000_000
_OF_PYTHON = {"__builtins__", "__name__", "__doc__", "__annotations__", "__warningregistry__"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCALARS = (str, bytes, int, float, complex, type(None))


class Scratch:
    """A copy that a call leaves as it was is given back, so the next sees the user's own anew.

    A class is never copied, so that the instances which the user takes are of their own class.
    For the length of a call, its methods and data are replaced by copies instead.
    """

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {"__name__": "__main__"}
        #: The user's variables whose copies were changed.
        self.changed: set[str] = set()
        #: A description of each of the user's objects that the code got in place of a copy.
        self.shared: dict[str, None] = {}
        self.has_lent_a_frame = False
        self.home = Home({}, self.globals)
        self._borrowed: dict[Key, Fingerprint] = {}
        #: What every call must borrow, because a value that is kept reads it or is part of it.
        self._needed: set[Key] = set()
        self._deleted: set[str] = set()
        self._copies: Copies = {}
        self._originals: Fingerprint | None = None
        #: The attributes that the code sees on each class, and those that the user does.
        self._classes: dict[type, dict[str, Any]] = {}
        self._users_classes: dict[type, dict[str, Any]] = {}

    @classmethod
    def behind(cls, variables: dict[str, Any]) -> "Scratch":
        if (scratch := getattr(variables, "scratch", None)) is None:
            scratch = cls()
            scratch.globals.update(variables)
            if isinstance(variables, Variables):
                variables.scratch = scratch
        return scratch

    @property
    def has_unlisted_changes(self) -> bool:
        return bool(self._classes or self._deleted)

    def changed_copies(self, originals: Iterable[object]) -> dict[str, Any]:
        """For each changed variable that is or holds the copy of one of these, that copy."""
        copies = [self._copies[key][1] for key in map(id, originals) if key in self._copies]
        found: dict[str, Any] = {}
        for name in sorted(self.changed & self.globals.keys()) if copies else ():
            parts = self._alone(name).ids()
            found.update((name, copy) for copy in copies if id(copy) in parts)
        return found

    def would_share(self, tree: ast.Module, namespace: Mapping[str, Any]) -> list[str]:
        """The user's own objects that this code could reach, found by a trial copy."""
        home = self.home.for_scratch(self.globals, namespace)
        held = self._held() - self._borrowed.keys()
        snapshot, _, _ = copy_of(self._wanted(tree, home), home.variables, home, {}, leave_out=held)
        return list(self.shared | _described(snapshot, home))

    @contextmanager
    def borrowing(
        self, tree: ast.Module, namespace: Mapping[str, Any], variables: dict[str, Any]
    ) -> Iterator[None]:
        """Lend what the code needs, and afterwards put what it made or changed in `variables`."""
        try:
            self._put(dict(self._classes))
            self._borrow(tree, namespace)
            try:
                yield
            finally:
                self._give_back(tree)
        finally:
            for kind, attributes in self._users_classes.items():
                self._classes[kind] = attributes_of(kind)
                _set_attributes(kind, attributes)
            self._users_classes.clear()
            self._classes = {k: v for k, v in self._classes.items() if k not in self._borrowed}
            variables.clear()
            variables.update(self._kept())

    def _held(self) -> set[Key]:
        return {*self.globals, *self._deleted, *self._classes, *self._users_classes}

    def _kept(self) -> dict[str, Any]:
        hidden = _OF_PYTHON | self._borrowed.keys()
        return {name: value for name, value in self.globals.items() if name not in hidden}

    def _wanted(self, tree: ast.Module, home: Home) -> set[Key]:
        read: set[str] = set()
        bound: set[str] = set()
        for statement in tree.body:
            read |= names_read(statement) - bound
            if isinstance(statement, ast.Assign):
                bound |= names_set(*statement.targets)
        return self._needed | (read & users_variables(home.namespace).keys())

    def _borrow(self, tree: ast.Module, namespace: Mapping[str, Any]) -> None:
        self.home = home = self.home.for_scratch(self.globals, namespace)
        self._drop(list(self._borrowed))
        if not self._originals_are_unchanged():
            self._copies = {}  # The user has changed them since, so they are copied afresh.
        snapshot, values, copies = copy_of(
            self._wanted(tree, home),
            home.variables,
            home,
            self.globals,
            leave_out=self._held(),
            copies=self._copies,
        )
        self.shared |= _described(snapshot, home)
        self.has_lent_a_frame |= snapshot.lends_memory
        self._copies, self._originals = self._copies | copies, None
        # Until it has a fingerprint, a value must not pass for one that the code has made.
        self._borrowed = dict.fromkeys(values, Fingerprint(b"", [], []))
        self._put(values)
        self._borrowed = {key: self._alone(key).fingerprint() for key in values}

    def _give_back(self, tree: ast.Module) -> None:
        assigned = names_set(*(one for one in tree.body if not isinstance(one, _DEFINITIONS)))
        loops = (one for one in ast.walk(tree) if isinstance(one, ast.For))
        counters = names_set(*(loop.target for loop in loops))
        unchanged: dict[Key, Snapshot] = {}
        for key, before in list(self._borrowed.items()):
            now = self._alone(key)
            if isinstance(key, str) and key not in self.globals:
                self._deleted.add(key)
            elif not before.matches(now.fingerprint()):
                is_data = not isinstance(self.home.variables.get(key), _SCALARS)  # type: ignore[arg-type]
                self.changed |= {str(key)} - counters if is_data else set()
            elif key not in assigned:
                unchanged[key] = now
                continue
            del self._borrowed[key]
        keys: list[Key] = [*self._kept(), *(self._users_classes.keys() - unchanged.keys())]
        kept = Snapshot(keys, self.globals, self.home, restorable=False)
        in_use = kept.ids()
        self._copies = {key: pair for key, pair in self._copies.items() if id(pair[1]) in in_use}
        aliased = {id(copy) for _, copy in self._copies.values()}
        self._needed = {
            key
            for key, now in unchanged.items()
            if key in kept.values or (aliased and not aliased.isdisjoint(now.ids()))
        }
        self._drop(unchanged.keys() - self._needed)
        self._originals = self._fingerprint_of_originals(self._copies)

    def _alone(self, key: Key) -> Snapshot:
        """One value, without the variables that its functions read."""
        others = _AllBut(key)
        return Snapshot([key], self.globals, self.home, leave_out=others, restorable=False)

    def _originals_are_unchanged(self) -> bool:
        before = self._originals
        return not before or before.matches(self._fingerprint_of_originals(self._copies))

    def _fingerprint_of_originals(self, copies: Copies) -> Fingerprint:
        originals = {"": [original for original, _ in copies.values()]}
        return Snapshot(
            originals, originals, self.home, leave_out=_AllBut(""), restorable=False
        ).fingerprint()

    def _put(self, values: Mapping[Any, Any]) -> None:
        for key, value in values.items():
            if isinstance(key, str):
                self.globals[key] = value
            else:
                self._users_classes.setdefault(key, attributes_of(key))
                _set_attributes(key, value)

    def _drop(self, keys: Iterable[Key]) -> None:
        for key in keys:
            del self._borrowed[key]
            if isinstance(key, str):
                self.globals.pop(key, None)
            elif key in self._users_classes:
                _set_attributes(key, self._users_classes.pop(key))
                self._classes.pop(key, None)

    def checkpoint(self, statement: ast.stmt) -> Callable[[], bool | None]:
        """Returns what undoes the statement.

        That gives True if it did. If it cannot, it gives False where a value was changed, and None
        where that is not known.
        """
        bindings, reseed = dict(self.globals), _random_state()
        has_block = hasattr(statement, "body") and not isinstance(statement, _DEFINITIONS)
        names, most = names_read(statement), math.inf if has_block else MOST_BYTES_UNDONE
        try:
            before = Snapshot(names, bindings, self.home, most_bytes=most, is_for_undo=True)
        except TooLarge:
            return lambda: None

        def undo() -> bool | None:
            now = Snapshot(names, bindings, self.home, is_for_undo=True)
            is_same = before.fingerprint().matches(now.fingerprint())
            if any(map(_holds_state, (one for all_ in before.shared.values() for one in all_))):
                return None if is_same else False
            try:
                values = {} if is_same else self._restored(before, bindings)
            except Unloadable:
                return False
            self.globals.clear()
            self._put(bindings | values)
            reseed()
            return True

        return undo

    def _restored(self, before: Snapshot, bindings: dict[str, Any]) -> dict[Any, Any]:
        """With any other variable that holds a part of what is restored."""
        values, copies = before.restore(self.globals)
        others = self._held() | bindings.keys()
        others -= {*_OF_PYTHON, *values}
        more: dict[str, Any] = {"leave_out": values, "copies": copies}
        if Snapshot(others, bindings, self.home, restorable=False, **more).found:
            _, other_values, other_copies = copy_of(
                others, bindings, self.home, self.globals, **more
            )
            values, copies = values | other_values, copies | other_copies
        for key, (original, copy) in self._copies.items():
            self._copies[key] = original, copies.get(id(copy), (copy, copy))[1]
        return values

    def copy(self, variables: dict[str, Any]) -> "Scratch":
        twin, kept = Scratch(), ChainMap[Any, Any](variables, self._classes)
        _, values, copies = copy_of(kept, kept, self.home, twin.globals, leave_out=self._borrowed)
        for key, value in values.items():
            (twin.globals if isinstance(key, str) else twin._classes)[key] = value  # type: ignore[index]
        twin.home = self.home.for_scratch(twin.globals)
        if self._originals_are_unchanged():
            pairs = self._copies.items()
            twin._copies = {
                k: (old, copies[id(new)][1]) for k, (old, new) in pairs if id(new) in copies
            }
            twin._originals = self._fingerprint_of_originals(twin._copies)
        twin.changed, twin.shared = set(self.changed), dict(self.shared)
        twin.has_lent_a_frame = self.has_lent_a_frame
        twin._needed, twin._deleted = set(self._needed), set(self._deleted)
        return twin


def carried_over(variables: dict[str, Any]) -> Variables:
    """The variables for a follow-up, which must leave those of the earlier result alone."""
    scratch = Scratch.behind(variables).copy(variables)
    carried = Variables(scratch._kept())
    carried.scratch = scratch
    return carried


class _AllBut:
    def __init__(self, key: Key) -> None:
        self._key = key

    def __contains__(self, key: object) -> bool:
        return key != self._key


def _set_attributes(kind: type, attributes: dict[str, Any]) -> None:
    """By way of `type`, since a metaclass may refuse the change or act on it."""
    current = attributes_of(kind)
    for name in current.keys() - attributes.keys():
        type.__delattr__(kind, name)
    for name, value in attributes.items():
        if name not in current or current[name] is not value:
            type.__setattr__(kind, name, value)


def _described(snapshot: Snapshot, home: Home) -> dict[str, None]:
    names = {id(value): name for name, value in users_variables(home.namespace).items()}
    return {
        f"{names[id(one)]} ({type(one).__name__})"
        if id(one) in names
        else f"the {type(one).__name__} in {getattr(key, '__name__', key)}": None
        for key, shared in snapshot.shared.items()
        for one in shared
    }


def _holds_state(value: object) -> bool:
    """Whether a later number can depend on what a statement did to this shared object."""
    return not (isinstance(value, LOCKS) or is_instance(value, "matplotlib.artist", "Artist"))


def _random_state() -> Callable[[], None]:
    """Returns what puts the global generators back, so that a seeded run draws as its code does."""
    numpys = sys.modules.get("numpy.random")
    state, numpy_state = random.getstate(), numpys and numpys.get_state(legacy=False)

    def put_back() -> None:
        random.setstate(state)
        if numpys:
            numpys.set_state(numpy_state)

    return put_back
