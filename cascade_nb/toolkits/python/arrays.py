"""How arrays and frames are copied. A large frame shares its memory until it is written to."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

LARGE_BYTES = 32_000_000
_ATOMS = {str, bytes, int, float, bool, type(None)}


class _Lent:
    """The owner of a read-only array. It offers no buffer, so `setflags(write=True)` is refused."""

    def __init__(self, array: Any, pin: Any) -> None:
        interface = array.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], True)}
        #: While this frame shares the array, pandas copies it before a write from either side.
        self._held = array, pin


def read_only(array: Any, pin: Any) -> Any:
    return array if is_lent(array) else np.asarray(_Lent(array, pin)).view(array.dtype)


def is_lent(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, _Lent)


def has_mutable_cells(array: Any) -> bool:
    if not array.dtype.hasobject or array.dtype.kind == "T":
        return False
    if array.dtype.kind != "O":
        return True
    return not set(map(type, array.ravel("K"))) <= _ATOMS


def base_of(array: Any) -> Any:
    """The array that this one is a view of, unless that is too large to copy for its sake."""
    base = array.base
    if type(base) is np.ndarray and base.flags.forc and not base.dtype.hasobject:
        return base if array.size and base.nbytes <= max(LARGE_BYTES, 4 * array.nbytes) else None
    return None


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def view_of(base: Any, shape: Any, dtype: Any, offset: int, strides: Any, writeable: bool) -> Any:
    view = np.ndarray(shape, dtype, base, offset, strides)
    view.flags.writeable &= writeable
    return view


def size_of(frame: Any) -> int:
    return sum(block.values.nbytes for block in frame._mgr.blocks)


def can_be_lent(frame: Any) -> bool:
    pandas = sys.modules["pandas"]
    is_old = pandas.__version__.startswith(("1.", "2."))
    copies_on_write = not is_old or pandas.options.mode.copy_on_write is True
    return copies_on_write and size_of(frame) > LARGE_BYTES


def arrays_in(*holders: Any) -> Iterator[Any]:
    """The NumPy arrays that hold the data of these columns or indexes."""
    for holder in holders:
        if isinstance(holder, np.ndarray):
            yield holder
        elif hasattr(holder, "levels"):
            yield from holder.codes
        else:
            parts = (getattr(holder, name, None) for name in ("_ndarray", "_data", "_mask"))
            yield from arrays_in(*(part for part in parts if hasattr(part, "dtype")))


def fill_frame(frame: Any, parts: tuple[dict[str, Any], Any]) -> None:
    """Set the state of a copy, and tell pandas which frame it shares its memory with."""
    state, pin = parts
    frame.__setstate__(state)
    for own, shared in zip(frame._mgr.blocks, pin.blocks, strict=True) if pin is not None else ():
        own.refs = shared.refs
        own.refs.add_reference(own)
