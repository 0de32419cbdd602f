"""Asking a tool's `approval=` about a call, and noticing when its "no" cannot be believed."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from cascade_nb.tools.definition import Tool

#: Names that say "all the arguments", so that a predicate may answer without looking at them.
_NAMES_FOR_ALL = ("_", "args", "arguments", "kwargs", "params", "parameters", "payload")


class Doubtful(Exception):
    """The predicate let a call pass, perhaps by mistake. The message goes on from "approval=…"."""


async def resolved(value: object) -> object:
    while inspect.isawaitable(value):
        value = await value
    return value


async def needs_approval(tool: Tool, sent: dict[str, Any]) -> bool:
    if isinstance(tool.approval, bool):
        return tool.approval
    arguments = tool.with_defaults(tool.validate(sent))
    known = [*dict.fromkeys([*tool.input_schema["properties"], *arguments])]
    predicate = tool.approval
    wanted = list(inspect.signature(predicate).parameters.values())
    if whole := _takes_all(wanted, known):
        watched = _Watched(arguments, known if tool.input_schema["properties"] else None)
        answer = await resolved(predicate(watched))
        misnamed = watched.mistake(whole)
    else:
        answer = await resolved(_call_by_name(predicate, wanted, arguments))
        misnamed = _left_at_default(wanted, known)
    if answer:
        return True
    if misnamed is not None:
        raise Doubtful(
            f"asks for {misnamed!r}, which is no parameter of the tool. "
            f"Its parameters are: {', '.join(known) or 'none'}."
        )
    if answer is None:
        raise Doubtful("returned None. Make it return True or False.")
    return False


def _takes_all(wanted: list[inspect.Parameter], known: Collection[str]) -> str | None:
    """The name under which the predicate takes one dict of all the arguments, if it does."""
    if not wanted or any(p.name in known or p.kind is p.VAR_KEYWORD for p in wanted):
        return None
    first, *others = wanted
    is_alone = not others or (
        first.default is first.empty and all(p.default is not p.empty for p in others)
    )
    return first.name if is_alone and first.kind is not first.KEYWORD_ONLY else None


def _call_by_name(
    predicate: Callable[..., object], wanted: list[inspect.Parameter], arguments: dict[str, Any]
) -> object:
    if any(p.kind is p.VAR_KEYWORD for p in wanted):
        return predicate(**arguments)
    return predicate(**{p.name: arguments[p.name] for p in wanted if p.name in arguments})


def _left_at_default(wanted: list[inspect.Parameter], known: list[str]) -> str | None:
    """A parameter that only ever gets its default, though it seems meant for an argument.

    `lambda dollars, limit=100` is sound, and `lambda table, env="dev"` is not, for `environment`.
    """
    import difflib

    unused = [name for name in known if name not in {p.name for p in wanted}]
    sees_none = unused == known and not any(p.kind is p.VAR_KEYWORD for p in wanted)
    for parameter in wanted:
        name = parameter.name
        if name not in known and parameter.default is not parameter.empty:
            is_near = any(name in one or one in name for one in unused)
            if sees_none or is_near or difflib.get_close_matches(name, unused):
                return name
    return None


class _Watched(dict[str, Any]):
    """All the arguments, for a predicate that may have meant to name one of them."""

    def __init__(self, arguments: dict[str, Any], known: Collection[str] | None) -> None:
        """`known` is None for a tool that takes any name."""
        super().__init__(arguments)
        self._known = known
        self._was_read = self._was_compared = False
        self._unknown: object = None

    def mistake(self, name: str) -> object:
        """The name that was taken for an argument's, if the dict was not used as one."""
        if self._was_compared or not (self._was_read or name in _NAMES_FOR_ALL):
            return name
        return self._unknown

    def _look_up(self, key: object) -> None:
        if self._known is None or key in self._known:
            self._was_read = True
        else:
            self._unknown = key

    def __getitem__(self, key: str) -> Any:
        self._look_up(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._look_up(key)
        return super().get(key, default)

    def __contains__(self, key: object) -> bool:
        if self._known is not None:  # Otherwise it may as well be a search for text.
            self._look_up(key)
        return super().__contains__(key)

    def items(self) -> Any:
        self._was_read = True
        return super().items()

    def values(self) -> Any:
        self._was_read = True
        return super().values()

    def __eq__(self, other: object) -> bool:
        self._was_read = True
        self._was_compared |= not isinstance(other, Mapping)
        return super().__eq__(other)
