"""The columns that an output type gives."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints


@dataclasses.dataclass(frozen=True, eq=False)
class OutputField:
    #: The names that lead to it. There are none if the output is the value itself.
    path: tuple[str, ...]
    kind: Any

    @property
    def name(self) -> str:
        return ".".join(self.path) or "output"

    def read(self, output: Any) -> Any:
        for name in self.path:
            output = output.get(name) if isinstance(output, dict) else getattr(output, name, None)
        return output.root if getattr(output, "__pydantic_root_model__", False) else output

    @property
    def choices(self) -> tuple[Any, ...]:
        """The values that it can take, if they are few enough to list."""
        return _choices(self.kind)


def output_fields(kind: Any, flatten: bool) -> list[OutputField]:
    """A pydantic model's fields. With `flatten`, those of whatever has fields, at any depth."""
    if flatten:
        return list(_leaves(kind, (), ()))
    members = _members(kind) if hasattr(kind, "model_fields") else {}
    return [OutputField((name,), one) for name, one in members.items()] or [OutputField((), kind)]


def item_type(kind: Any) -> Any:
    """The type of a list's items, or None if `kind` is not a list, a set or a tuple of one type."""
    kind = bare(kind)
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin not in (list, set, frozenset, Sequence, tuple) or parts[1:] not in ((), (...,)):
        return None
    return parts[0] if parts else Any


def _leaves(kind: Any, path: tuple[str, ...], outer: tuple[Any, ...]) -> Iterator[OutputField]:
    inner = bare(kind)
    if inner not in outer and (members := _members(inner)):
        for name, member in members.items():
            yield from _leaves(member, (*path, name), (*outer, inner))
    else:
        yield OutputField(path, kind)


def _members(kind: Any) -> Mapping[str, Any]:
    if fields := getattr(kind, "model_fields", None):
        return {} if set(fields) == {"root"} else {n: f.annotation for n, f in fields.items()}
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__")):
        return {}
    try:
        hints = get_type_hints(kind)
    except NameError:  # Its annotations name a class of some function's.
        hints = kind.__annotations__
    if dataclasses.is_dataclass(kind):
        return {field.name: hints.get(field.name) for field in dataclasses.fields(kind)}
    return hints


def bare(kind: Any) -> Any:
    """The type without `Annotated`, `| None`, a root model or an alias around it."""
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(parts) == 1):
        return bare(parts[0])
    if getattr(kind, "__pydantic_root_model__", False):
        return bare(kind.model_fields["root"].annotation)
    return bare(kind.__value__) if hasattr(kind, "__value__") else kind


def _choices(kind: Any) -> tuple[Any, ...]:
    kind = bare(kind)
    if get_origin(kind) is Literal:
        return get_args(kind)
    if get_origin(kind) in (Union, UnionType):
        each = [_choices(part) for part in get_args(kind) if part is not NoneType]
        return sum(each, ()) if all(each) else ()
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    return (True, False) if kind is bool else ()


def label_text(value: Any) -> str:
    return str(value.value if isinstance(value, Enum) else value)
