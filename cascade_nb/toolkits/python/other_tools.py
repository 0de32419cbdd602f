"""The other tools of a run in which the model's Python has changed its copies.

In the run's code, every step works on the same variables. So in the run, no tool may answer from
a value of the user's that the Python has since changed.
"""

import asyncio
import gc
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.protocols import Executor
from cascade_nb.toolkits.python.ownership import Home, global_names, strings_of
from cascade_nb.tools.definition import Tool
from cascade_nb.values.variables import users_variables

_PYTHON = "run_python"
_IN_PANDAS_QUERY = re.compile(r"(?<!\w)@(\w+)")
_IN_SQL = re.compile(r"\b(?:from|join)\s+(\w+)", re.IGNORECASE)
_CONTAINERS = ("builtins", "collections", "functools", "types")
_SCALARS = (str, bytes, int, float, bool, type(None))


class InStepWithPython:
    """Keeps calls in the model's order around its Python, and refuses one on outdated values."""

    def __init__(self, inner: Executor, tools: Mapping[str, Tool]) -> None:
        self._inner, self._tools = inner, tools
        #: The end of each call that is under way, with the name of its tool.
        self._under_way: dict[asyncio.Event, str] = {}

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        earlier = [end for end, name in self._under_way.items() if _PYTHON in (name, call.name)]
        self._under_way[own_end := asyncio.Event()] = call.name
        try:
            for end in earlier:
                await end.wait()
            if refusal := _refusal(self._tools[call.name], context.variables):
                return ToolResult.failure(call, "error", refusal)
            return await self._inner.execute(call, context)
        finally:
            del self._under_way[own_end]
            own_end.set()


def _refusal(tool: Tool, variables: Any) -> str:
    scratch = getattr(variables, "scratch", None)
    if not scratch or hasattr(tool, "as_code"):  # Such a tool reads the run's variables itself.
        return ""
    home = scratch.home
    replaced = {
        name
        for name in variables.keys() & home.variables.keys()
        if _differ(variables[name], home.variables[name])
    }
    if not replaced:
        return ""
    reached = list(_reached(tool, home))
    outdated = replaced.intersection(name for name, _ in reached)
    outdated.update(scratch.changed_copies(value for _, value in reached))
    if not (names := ", ".join(sorted(outdated))):
        return ""
    # A tool that is called as a function would skip its approval.
    is_callable = tool.approval is False and not tool.is_async
    own = {id(tool), id(tool.handler)} if is_callable else set()
    holder = next((n for n, one in users_variables(home.namespace).items() if id(one) in own), None)
    remedy = f"Call {holder}(...) in run_python" if holder else "Use run_python"
    return (
        f"{tool.name} was not run, because it reads the user's own {names}, without the changes "
        f"that your Python made. {remedy} to work with those changes."
    )


def _differ(one: object, other: object) -> bool:
    is_plain = type(one) is type(other) and isinstance(one, _SCALARS)
    return one != other if is_plain else one is not other


def _reached(tool: Tool, home: Home) -> Iterator[tuple[str | None, object]]:
    """Each value that the tool holds or reads, with its name if it is read as a variable."""
    queue: list[tuple[str | None, Any]] = [(None, tool)]
    seen: set[int] = set()
    for name, value in queue:
        yield name, value
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if issubclass(kind, Tool):
            parts = [value.handler]
        elif kind is types.FunctionType:
            parts = [value.__closure__, value.__defaults__, value.__kwdefaults__]
            if place := home.place_of(space := value.__globals__):
                read = _variables_read(value.__code__) & space.keys()
                queue += [(one if place == "joined" else None, space[one]) for one in read]
        elif issubclass(kind, type):
            parts = [dict(vars(one)) for one in value.__mro__ if home.owns(one)]
        elif kind.__module__ in _CONTAINERS or home.owns(kind):
            is_outside = issubclass(kind, types.ModuleType | types.FrameType)
            parts = [] if is_outside else gc.get_referents(value)
        else:
            parts = []
        queue += [(None, part) for part in parts if type(part) not in _SCALARS]


def _variables_read(code: types.CodeType) -> set[str]:
    """With those that pandas and DuckDB find by name. Other words in a string are only text."""
    names = {name for name, _ in global_names(code)}
    for text in strings_of(code):
        names.update(_IN_PANDAS_QUERY.findall(text))
        names.update(_IN_SQL.findall(text) if "select" in text.lower() else ())
    return names
