"""The output types that a classifier can give: those with a fixed set of values."""

from collections.abc import Hashable, Iterator
from enum import Enum
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import WorkflowConfigurationError

_KINDS = "a Literal, an Enum, a bool, or a pydantic model of such fields"


class Field(NamedTuple):
    #: The attributes that lead to it. There are none if the output is the value itself.
    path: tuple[str, ...]
    values: tuple[Hashable, ...]

    def read(self, output: Any) -> Any:
        return reduce(getattr, self.path, output)

    def name_of(self, value: Any) -> str:
        text = str(value.value if isinstance(value, Enum) else value)
        return f"{'.'.join(self.path)}={text}" if self.path else text


def fields_of(kind: Any) -> list[Field]:
    if kind is None:
        raise WorkflowConfigurationError(
            f'agree= needs output= to be {_KINDS}, such as Literal["yes", "no"].'
        )
    return list(_fields(kind, (), ()))


def _fields(kind: Any, path: tuple[str, ...], outer: tuple[Any, ...]) -> Iterator[Field]:
    if (members := getattr(kind, "model_fields", None)) and kind not in outer:
        for name, member in members.items():
            yield from _fields(member.annotation, (*path, name), (*outer, kind))
    elif values := _values(kind):
        yield Field(path, values)
    else:
        name = kind.__name__ if type(kind) is type else one_line(str(kind), 60)
        where = f"Its field {'.'.join(path)!r}" if path else "It"
        raise WorkflowConfigurationError(
            f"agree= needs output= to be {_KINDS}, since a classifier gives most rows theirs. "
            f"{where} is {name}. Change that, or leave out agree=."
        )


def _values(kind: Any) -> tuple[Hashable, ...]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return parts
    if origin is Annotated:
        return _values(parts[0])
    if origin in (Union, UnionType):
        each = [(None,) if part is NoneType else _values(part) for part in parts]
        return sum(each, ()) if all(each) else ()
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    if hasattr(kind, "__value__"):  # Made by a `type` statement.
        return _values(kind.__value__)
    return (True, False) if kind is bool else ()
