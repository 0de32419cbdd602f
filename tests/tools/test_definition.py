from __future__ import annotations

import enum
import functools
import sqlite3
from pathlib import Path
from typing import Annotated, Literal, Optional

import pandas as pd
import pydantic
import pytest

from cascade_nb import (
    Agent,
    Tool,
    ToolCall,
    ToolConfig,
    ToolConfigurationError,
    ToolExecutor,
    WorkflowConfigurationError,
    tool,
)


async def run(one, /, **arguments):
    executor = ToolExecutor([one])
    return await executor.execute(ToolCall("1", executor.tools[0].name, arguments))


async def test_postponed_annotations_give_real_instances():
    class Colour(enum.Enum):
        RED = "red"

    class Point(pydantic.BaseModel):
        x: int

    @tool
    def f(n: Optional[int], kind: Literal["a", "b"], path: Path, colour: Colour, point: Point):  # noqa: UP045
        return n, kind, path, colour, point

    result = await run(f, n=None, kind="a", path="/x", colour="red", point={"x": "1"})
    assert result.result == (None, "a", Path("/x"), Colour.RED, Point(x=1))
    assert "kind: Input should be 'a' or 'b'" in (await run(f, n=1, kind="c")).error


async def test_parameter_names_that_pydantic_reserves():
    @tool
    def f(model_config: int, schema: int, json: int, name: int, _x: int, p0: int):
        return model_config + schema + json + name + _x + p0

    names = ["model_config", "schema", "json", "name", "_x", "p0"]
    assert f.input_schema["required"] == names
    assert (await run(f, **dict.fromkeys(names, "1"))).result == 6


async def test_methods():
    class Counter:
        def __init__(self, start):
            self.start = start

        @tool
        def decorated(self, step: int):
            return self.start + step

        def plain(self, step: int):
            return self.start - step

    one, other = Counter(10), Counter(20)
    assert list(one.decorated.input_schema["properties"]) == ["step"]
    assert (await run(one.decorated, step=1)).result == 11
    assert (await run(other.plain, step=1)).result == 19
    assert other.decorated(2) == 22
    with pytest.raises(ToolConfigurationError, match="from an instance"):
        Agent(tools=[Counter.decorated])


async def test_loose_functions():
    connection = sqlite3.connect(":memory:")

    def loose(a, /, b=connection, *args, c=float("nan"), d={3, 1, 2}, **kwargs):  # noqa: B006
        return a, b, kwargs

    assert (await run(loose, a=1, extra=2)).result == (1, connection, {"extra": 2})
    assert tool(loose).input_schema["properties"] == {
        "a": {},
        "b": {},
        "c": {},
        "d": {"default": [1, 2, 3]},
    }
    assert (await run(functools.partial(loose, 5))).result[0] == 5
    assert (await run(lambda x: x * 2, x=2)).result == 4
    connection.close()


async def test_null_means_the_default_unless_the_type_allows_it():
    @tool
    def f(n: int = 5, m: int | None = 6, k: Annotated[int, pydantic.Field(gt=0)] = 1):
        return n, m

    assert (await run(f, n=None, m=None)).result == (5, None)
    assert "greater than 0" in (await run(f, k=0)).error
    assert "no parameter 'nn'; the parameters are: n, m, k" in (await run(f, nn=1)).error


@pytest.mark.parametrize(
    "docstring",
    [
        "Add one.\n\nArgs:\n    n: The number.",
        "Add one.\n\nParameters\n----------\nn : int\n    The number.",
        "Add one.\n\n:param n: The number.",
    ],
)
def test_docstring_styles(docstring):
    def f(n: int):
        return n + 1

    f.__doc__ = docstring
    made = tool(f)
    assert made.description == "Add one."
    assert made.parameters["properties"]["n"] == {"type": "integer", "description": "The number."}
    assert (made(1), made.__name__, made.handler) == (2, "f", f)


def test_a_frame_parameter_is_refused():
    def f(sales: pd.DataFrame): ...

    with pytest.raises(ToolConfigurationError, match="'sales'.*from the namespace"):
        tool(f)


def test_an_unknown_type_is_named():
    def f(x: Missing): ...  # noqa: F821

    with pytest.raises(ToolConfigurationError, match="'x'.*Missing"):
        tool(f)


@pytest.mark.parametrize("name", ["type", "properties", "required"])
async def test_shorthand_with_a_schema_keyword_as_a_name(name):
    made = ToolConfig("f", "", {name: {"type": "string"}}, lambda **given: given)
    assert made.input_schema["required"] == [name]
    assert (await run(made, **{name: "x"})).result == {name: "x"}


async def test_given_schemas_are_checked():
    shorthand = {"query": {"type": "string"}, "limit": {"type": "integer"}}
    search = ToolConfig("search", "", shorthand, lambda query, limit=3: (query, limit))
    assert (search.parameters, search.input_schema["required"]) == (shorthand, ["query"])
    assert (await run(search, query="x", limit=None)).result == ("x", 3)
    assert "query: 1 is not of type 'string'" in (await run(search, query=1)).error
    assert (await run(search, query="x", other=1)).state == "invalid"
    payload = Tool("p", "", {"type": "object"}, lambda payload: payload)
    assert (await run(payload, a=1)).result == payload.execute({"a": 1}) == {"a": 1}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tool("", "", {}, print),
        lambda: Tool("has space", "", {}, print),
        lambda: Tool("x" * 65, "", {}, print),
        lambda: Tool("f", "", {"type": "array"}, print),
        lambda: Tool("f", "", {"a": {"type": "text"}}, print),
        lambda: Tool("f", "", {"a": "string"}, print),
        lambda: Tool("f", "", {}, None),
        lambda: Tool("f", "", {}, print, timeout_seconds=0),
        lambda: ToolConfig("f", "", {}, "print"),
        lambda: tool(name=" ")(lambda: 1),
        lambda: tool(timeout=3),
        lambda: tool("name"),
        lambda: Agent(tools=["f"]),
    ],
)
def test_bad_definitions_fail_at_once(make):
    with pytest.raises(ToolConfigurationError):
        make()


async def test_names_that_providers_refuse():
    def größe():
        return 1

    def 天気(): ...

    def 気温(): ...

    names = [one.name for one in Agent(tools=[größe, 天気, 気温]).tools]
    assert all(name.isascii() for name in names) and names[0].startswith("grosse")
    assert (await run(größe)).result == 1


def test_two_tools_of_one_name():
    with pytest.raises(WorkflowConfigurationError, match="Two tools are named 'f'"):
        Agent(tools=[Tool("f", "", {}, print), Tool("f", "", {}, print)])


def test_an_async_generator_is_refused():
    async def rows():
        yield 1

    with pytest.raises(ToolConfigurationError, match="return a list"):
        tool(rows)
