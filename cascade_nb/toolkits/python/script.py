"""`result.code`: the calls that succeeded, as Python that needs no model."""

import ast
import inspect
import keyword
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.history import describe_call
from cascade_nb.core.text import one_line
from cascade_nb.toolkits.python.definitions import Definitions, NoSource
from cascade_nb.toolkits.python.variables import CodeOfCall
from cascade_nb.tools.definition import Tool
from cascade_nb.values.render import figure_of

_DISPLAY = "from IPython.display import display"
_PYPLOT = "import matplotlib.pyplot as plt"
_SHOW_FIGURE = """def show_figure(drawing):
    png = io.BytesIO()
    drawing.figure.savefig(png, format="png", bbox_inches="tight")
    plt.close(drawing.figure)
    display(Image(png.getvalue()))"""
_WAIT_FOR = """def wait_for(coroutine):
    with ThreadPoolExecutor(1) as thread:  # A kernel's own event loop is already running.
        return thread.submit(asyncio.run, coroutine).result()"""

Turn = tuple[Mapping[str, Tool], Sequence[ev.Event]]


def write_script(turns: Sequence[Turn]) -> str:
    definitions = Definitions()
    steps = [step for tools, events in turns for step in _steps(tools, events, definitions)]
    return definitions.before(steps)


def _steps(
    tools: Mapping[str, Tool], events: Sequence[ev.Event], definitions: Definitions
) -> Iterator[str]:
    drew: set[str] = set()
    sources: dict[tuple[str, str], str] = {}
    for event in events:
        if isinstance(event, ev.ToolOutput) and "image/png" in event.data:
            drew.add(event.call_id)
        elif isinstance(event, CodeOfCall):
            sources[event.call_id, event.tool_name] = event.source
        elif isinstance(event, ev.CodePartlyRan):
            namespace = getattr(tools.get("run_python"), "namespace", {})
            definitions.cover(event.source, namespace)
            yield f"# The lines that ran before an error\n{event.source}"
        elif isinstance(event, ev.ToolFinished) and event.result.state == "ok":
            result = event.result
            source = sources.pop((result.call_id, result.tool_name), "")
            tool = tools[result.tool_name]
            yield _step(tool, result, source, result.call_id in drew, definitions)


def _step(tool: Tool, result: ToolResult, source: str, drew: bool, definitions: Definitions) -> str:
    try:
        if as_code := getattr(tool, "as_code", None):
            source = source or as_code(result.arguments)
            definitions.cover(source, getattr(tool, "namespace", {}))
        else:
            source = _call(tool, result, definitions)
    except NoSource:
        call = describe_call(ToolCall("", tool.name, result.arguments))
        gave = one_line(result.seen, 200)
        return f"# Not repeated here, as this tool has no Python source: {call}\n# It gave: {gave}"
    if figure_of(result.result) is not None:
        definitions.add("import io", "from IPython.display import Image", _DISPLAY, _PYPLOT)
        definitions.add(_SHOW_FIGURE)
        return _with_last_value_in("show_figure", source)
    if result.result is not None:
        definitions.add(_DISPLAY)
        source = _with_last_value_in("display", source)
    if drew and "plt.show()" not in source.splitlines()[-1]:
        definitions.add(_PYPLOT)
        source += "\nplt.show()"
    return source


def _call(tool: Tool, result: ToolResult, definitions: Definitions) -> str:
    bound: Any = tool.bind(tool.validate(result.arguments))
    function = definitions.name_of_handler(tool)
    given = [*map(definitions.literal, bound.args)]
    for name, value in bound.keywords.items():
        if name in result.arguments or _has_no_plain_default(tool, name):
            text = definitions.literal(value)
            given.append(f"{name}={text}" if _is_name(name) else f"**{{{name!r}: {text}}}")
    call = f"{function}({', '.join(given)})"
    if tool.is_async:
        definitions.add("import asyncio", "from concurrent.futures import ThreadPoolExecutor")
        definitions.add(_WAIT_FOR)
        return f"wait_for({call})"
    return f"list({call})" if isinstance(result.result, Iterator) else call


def _has_no_plain_default(tool: Tool, name: str) -> bool:
    """Called directly, a parameter whose default is pydantic's `Field(...)` would get that."""
    parameter = inspect.signature(tool.handler).parameters.get(name)
    return parameter is not None and type(parameter.default).__name__ == "FieldInfo"


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _with_last_value_in(function: str, source: str) -> str:
    last = ast.parse(source).body[-1]
    lines = source.encode().split(b"\n")
    start = sum(len(line) + 1 for line in lines[: last.lineno - 1]) + last.col_offset
    value = ast.get_source_segment(source, last)
    is_tuple = isinstance(getattr(last, "value", None), ast.Tuple)
    return f"{source.encode()[:start].decode()}{function}({f'({value})' if is_tuple else value})"
