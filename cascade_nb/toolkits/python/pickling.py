"""The pickler behind a copy. Its pickles never leave the process, so they can point to objects."""

import copy
import enum
import functools
import io
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from cascade_nb.toolkits.python import arrays
from cascade_nb.toolkits.python.ownership import (
    Home,
    is_library,
    is_written_in_python,
    names_used_by,
)
from cascade_nb.tools.definition import Tool
from cascade_nb.values.libraries import is_instance

Recipe = Any
_CONSTANT = (types.ModuleType, types.CodeType, enum.Enum)
_ARROW = ("Array", "ChunkedArray", "Table", "RecordBatch")
#: The objects of these libraries only hold other values, so they are copied around what is shared.
_CONTAINERS = {"builtins", "collections", "functools", "itertools", "types", "numpy", "pandas"}
_CACHED = type(functools.cache(len))
LOCKS = (type(threading.Lock()), type(threading.RLock()))
_NO_ANNOTATIONS: dict[str, Any] = {}
_FUNCTION_PARTS = ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


def pointed_to(index: int) -> Any:
    """Stands in a pickle for an entry of `Pickler.table`. Entry 0 is the copy's namespace."""
    raise NotImplementedError


class Pointer:
    """Is pickled as `value` itself, or with no value as the namespace that the copy goes into."""

    def __init__(self, *value: Any) -> None:
        self.value = value


class Contents(NamedTuple):
    """A table entry that counts by what it holds, where any other counts by its identity."""

    value: Any


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """`spend` hears the size of each array before it is copied. Without it, none is."""

    def __init__(
        self, file: Any, home: Home, spend: Callable[[int], None] | None, is_careful: bool = False
    ) -> None:
        super().__init__(file, protocol=5)
        self._home, self._spend, self._is_careful = home, spend, is_careful
        self.table: list[Any] = [None]
        #: The objects that cannot be copied.
        self.shared: list[Any] = []
        #: The variables that the pickled functions read, and the user's classes that were met.
        self.reached: list[str | type] = []
        #: An object of a library was taken apart, which is wrong if a part of it is shared.
        self.opened_library_object = False
        #: pandas lets `.values` of such a column be written to, whoever shares it.
        self.lends_extension_arrays = True
        self._known_whole: dict[int, Any] = {}
        self._globals_apart: dict[int, dict[str, Any]] = {}
        #: For each array of a frame, the array and the manager that it is lent from, if it is.
        self._of_frames: dict[int, tuple[Any, Any]] = {}
        self._reducers: dict[type, Callable[[Any], Recipe]] = {}
        self._of_modules: dict[str, set[int]] = {}

    def dump(self, value: Any) -> None:
        try:
            super().dump(value)
        finally:  # They refer to this pickler, and a cycle would keep large copies alive.
            self._reducers.clear()

    def reducer_override(self, value: Any) -> Recipe:
        if value is pointed_to:
            return NotImplemented
        if (kind := type(value)) not in self._reducers:
            self._reducers[kind] = self._reducer_for(value)
        return self._reducers[kind](value)

    def _reducer_for(self, value: Any) -> Callable[[Any], Recipe]:
        kind = type(value)
        library = str(kind.__module__).partition(".")[0]
        if kind is Pointer:
            return lambda one: self._point(*one.value) if one.value else (pointed_to, (0,))
        if issubclass(kind, enum.Enum) and type(value.value).__hash__ is None:
            return self._share
        if kind is object or issubclass(kind, _CONSTANT) or is_instance(value, "pyarrow", *_ARROW):
            return self._point
        for kinds, reducer in (
            (type, self._class),
            (types.FunctionType, self._function),
            (types.CellType, _cell),
            (_CACHED, self._cached_function),
            (functools.cached_property, _cached_property),
            (Tool, lambda one: (_with_handler, (Pointer(one), one.handler))),
            (np.memmap | memoryview, self._share),
            (np.ufunc, self._ufunc),
            (np.ndarray, self._array),
            (io.StringIO | io.BytesIO, self._as_usual),
        ):
            if issubclass(kind, kinds):
                return reducer
        if is_instance(value, "pandas", "DataFrame", "Series"):
            return self._frame
        if is_instance(value, "pandas", "Index") and kind.__name__ == "Index":
            return _index
        if is_instance(value, "pandas.arrays", "ArrowExtensionArray"):
            return _arrow_column
        if is_instance(value, "polars", "DataFrame", "Series"):
            return self._polars
        if is_instance(value, "polars", "LazyFrame"):
            return self._point
        # The copy of an object with a finalizer would close or delete what the original uses.
        is_bound = hasattr(kind, "__del__") or is_instance(value, "matplotlib.artist", "Artist")
        if is_bound or library == "cascade_nb" and not issubclass(kind, dict):
            return self._share
        if base := self._plain_base(kind):
            return functools.partial(_instance, base)
        return self._as_usual if library in _CONTAINERS else self._library_object

    def _point(self, value: Any) -> Recipe:
        self.table.append(value)
        return pointed_to, (len(self.table) - 1,)

    def _share(self, value: Any) -> Recipe:
        self.shared.append(value)
        return self._point(value)

    def _as_usual(self, value: Any) -> Recipe:
        if self.is_state_of_module(value):
            return self._point(value)
        try:
            reduce = self.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(5)
        except Exception:
            return self._share(value)
        if isinstance(recipe, str):
            return self._point(value)
        has_cache = str(type(value).__module__).startswith(("pandas.", "statsmodels."))
        if has_cache and not self._spend and len(recipe) > 2 and type(state := recipe[2]) is dict:
            # What pandas or statsmodels works out when an object is read is no change to it.
            state = {name: part for name, part in state.items() if name != "_cache"}
            return *recipe[:2], state, *recipe[3:]
        return recipe

    def is_state_of_module(self, value: Any) -> bool:
        """Such as the generator behind `random.seed`, which must stay the one that it seeds."""
        name = str(type(value).__module__)
        if name not in self._of_modules:
            members = vars(sys.modules[name]).copy() if is_library(name) else {}
            members.pop("_", None)  # A console keeps its last value in `builtins`.
            self._of_modules[name] = set(map(id, members.values()))
        return id(value) in self._of_modules[name]

    def _library_object(self, value: Any) -> Recipe:
        """Half a copy of a client or a pool would be broken, so it is copied or shared whole."""
        self.opened_library_object = True
        if self._is_careful and id(value) not in self._known_whole:
            trial = Pickler(io.BytesIO(), self._home, None)
            trial.dump(value)
            if trial.shared:
                return self._share(value)
            self._known_whole |= trial.memo.copy()
        return self._as_usual(value)

    def _plain_base(self, kind: type) -> type | None:
        """The built-in base of a class that is the user's all the way up to it."""
        others = [
            one
            for one in kind.__mro__
            if (is_library(one.__module__) and not self._home.owns(one))
            or not is_written_in_python(one)
        ]
        is_plain = kind not in others and others[0] in (object, dict, list, set)
        return others[0] if is_plain and len(others) <= 2 else None

    def _class(self, kind: type) -> Recipe:
        self.reached += [one for one in kind.__mro__ if self._home.owns(one)]
        if issubclass(kind, enum.Enum) and self._home.owns(kind):
            self.shared += [one for one in kind if type(one.value).__hash__ is None]
        return self._point(kind)

    def _ufunc(self, ufunc: Any) -> Recipe:
        """One from `np.frompyfunc` hides a function, which reads the user's own variables."""
        return (self._share if ufunc.__name__.endswith("(vectorized)") else self._point)(ufunc)

    def _function(self, function: types.FunctionType) -> Recipe:
        space, code = function.__globals__, function.__code__
        place = self._home.place_of(space)
        # A library's decorator may hold a function of the user's.
        if not place and not (function.__closure__ and self._may_wrap_users(function)):
            return self._point(function)
        names = names_used_by(code, function.__doc__) if place else ()
        target: object = Pointer() if place else Pointer(space)
        read = {}
        if place == "apart":
            blank: dict[str, Any] = {
                name: space[name] for name in ("__name__", "__package__") if name in space
            }
            target = self._globals_apart.setdefault(id(space), blank)
            read = {name: space[name] for name in names if name in space}
        else:
            self.reached += names
        parts = {name: getattr(function, name) for name in _FUNCTION_PARTS}
        state = parts, vars(function), read, Pointer(_annotations(function))
        arguments = code, target, function.__name__, None, function.__closure__
        return types.FunctionType, arguments, state, None, None, _fill_function

    def _may_wrap_users(self, function: Any) -> bool:
        module = sys.modules.get(function.__module__)
        is_local = "<locals>" in function.__qualname__
        return is_local or module is None or self._home.place_of(vars(module)) is not None

    def _cached_function(self, cached: Any) -> Recipe:
        if not self._may_wrap_users(cached):
            return self._point(cached)
        return _cached_again, (cached.__wrapped__, cached.cache_parameters())

    def _array(self, array: Any) -> Recipe:
        if type(array) is not np.ndarray:
            if self.is_state_of_module(array):
                return self._point(array)
            plain, state = array.view(np.ndarray), getattr(array, "__dict__", None)
            return np.ndarray.view, (plain, type(array)), state, None, None, _fill_attributes
        is_of_frame = id(array) in self._of_frames
        pin = self._of_frames[id(array)][1] if is_of_frame else None
        if arrays.is_lent(array):
            return self._point(array)
        if arrays.has_mutable_cells(array):
            return NotImplemented
        if pin is not None:
            return self._point(arrays.read_only(array, pin))
        if not is_of_frame and (base := arrays.base_of(array)) is not None:
            offset = arrays.address(array) - arrays.address(base)
            layout = array.shape, array.dtype, offset, array.strides, array.flags.writeable
            return arrays.view_of, (base, *layout)
        if self._spend and not is_of_frame:
            self._spend(array.nbytes)
            array, writeable = array.copy("K"), array.flags.writeable
            array.flags.writeable = writeable
        return self._point(Contents(array))

    def _frame(self, frame: Any) -> Recipe:
        """Two frames may share arrays until one is written to, so each gets arrays of its own."""
        is_lent = arrays.can_be_lent(frame)
        if self._spend and not is_lent:
            self._spend(arrays.size_of(frame))
        manager = frame._mgr.copy(deep=bool(self._spend) and not is_lent)
        pin = manager if is_lent else None
        holders = [block.values for block in manager.blocks] + [frame.index] * is_lent
        if is_lent and not self.lends_extension_arrays:
            holders = [one for one in holders if one is frame.index or isinstance(one, np.ndarray)]
        self._of_frames |= {id(one): (one, pin) for one in arrays.arrays_in(*holders)}
        added = {
            name: value
            for name, value in vars(frame).items()
            if not (name.startswith("_") or hasattr(type(frame), name))
        }
        state = added | frame.__getstate__() | {"_mgr": manager}, Pointer(pin)
        return object.__new__, (type(frame),), state, None, None, arrays.fill_frame

    def _polars(self, table: Any) -> Recipe:
        polars, is_series = sys.modules["polars"], hasattr(table, "dtype")
        if is_series and table.dtype == polars.Object:
            return type(table), (table.name, table.to_list(), polars.Object)
        if not is_series and polars.Object in table.dtypes:
            return type(table), (table.get_columns(),)
        return self._point(Contents(table.clone()))


class PicklerOfMore(Pickler):
    """Points to the copies that exist already. Looking at every object makes it slower."""

    def __init__(self, copies: dict[int, tuple[Any, Any]], *arguments: Any) -> None:
        self._copies = copies
        self.found: dict[int, Any] = {}
        super().__init__(*arguments)

    def persistent_id(self, value: Any) -> int | None:
        if id(value) not in self._copies:
            return None
        self.found[id(value)] = self._copies[id(value)][1]
        return id(value)


def _index(index: Any) -> Recipe:
    """Its own pickle would copy an array that is lent."""
    return type(index)._simple_new, (index._data, index.name)


def _arrow_column(column: Any) -> Recipe:
    """Its own pickle would copy the Arrow data, which nothing can change."""
    state = vars(column) | {"_cache": {}}
    return object.__new__, (type(column),), state, None, None, _fill_attributes


def _instance(base: Any, value: Any) -> Recipe:
    """Its own way of pickling is passed over, since that may leave attributes out."""
    state: Any = object.__getstate__(value)
    slots = state[1] if isinstance(state, tuple) else {}
    # The real `__dict__`, since some dicts are their own, and a variable may hold another's.
    attributes = vars(value) if type(value).__dictoffset__ else None
    items = None if base is object else [*(base.items if base is dict else base.__iter__)(value)]
    parts = base, attributes, slots, items
    return base.__new__, (type(value),), parts, None, None, _fill_instance


def _fill_instance(value: Any, parts: tuple[Any, ...]) -> None:
    base, attributes, slots, items = parts
    _fill_attributes(value, attributes)
    for name, item in slots.items():
        object.__setattr__(value, name, item)
    if items:
        base.__init__(value, items)


def _fill_attributes(value: Any, attributes: dict[str, Any] | None) -> None:
    if attributes is not None:
        object.__setattr__(value, "__dict__", attributes)


def _cell(cell: types.CellType) -> Recipe:
    try:
        return types.CellType, (), [cell.cell_contents], None, None, _fill_cell
    except ValueError:  # It is not set yet.
        return types.CellType, ()


def _fill_cell(cell: types.CellType, contents: list[Any]) -> None:
    [cell.cell_contents] = contents


def _annotations(function: types.FunctionType) -> dict[str, Any]:
    try:
        return function.__annotations__
    except NameError:  # From Python 3.14, they are evaluated when they are read.
        return _NO_ANNOTATIONS


def _fill_function(function: Any, state: tuple[Any, ...]) -> None:
    parts, attributes, read, function.__annotations__ = state
    for name, value in parts.items():
        setattr(function, name, value)
    vars(function).update(attributes)
    function.__globals__.update(read)


def _cached_again(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _cached_property(cached: Any) -> Recipe:
    return type(cached), (cached.func,), {"attrname": cached.attrname}


def _with_handler(tool: Tool, handler: Any) -> Tool:
    twin = copy.copy(tool)
    twin.handler = handler
    return twin
