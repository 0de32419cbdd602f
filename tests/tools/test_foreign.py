"""The real tools of other libraries, and objects whose methods are tools."""

from typing import Annotated

import chatlas
import pydantic
import pydantic_ai
import pytest
from langchain_core import tools as langchain

from cascade_nb import Agent, Tool, ToolCall, ToolConfigurationError, ToolExecutor, tool


class Box(pydantic.BaseModel):
    side: int


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def add_slowly(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def area(box: Box, times: int) -> int:
    """The area of a box."""
    return box.side**2 * times


async def run(given, **arguments):
    executor = ToolExecutor([given])
    return await executor.execute(ToolCall("1", executor.tools[0].name, arguments))


@pytest.mark.parametrize("function", [add, add_slowly])
@pytest.mark.parametrize("make", [langchain.tool, pydantic_ai.Tool, chatlas.Tool.from_func])
async def test_they_run_with_their_schemas(make, function):
    [ours] = Agent(tools=[make(function)]).tools
    assert (ours.name, ours.description) == (function.__name__, "Add two numbers.")
    assert ours.input_schema["properties"]["a"]["type"] == "integer"
    assert (await run(make(function), a=2, b=3)).result == 5
    assert (await run(make(function), a="two", b=3)).state == "invalid"


@pytest.mark.parametrize("make", [langchain.tool, pydantic_ai.Tool])
async def test_arguments_become_their_types(make):
    assert (await run(make(area), box={"side": 3}, times=2)).result == 18


async def test_their_other_forms():
    plain = langchain.Tool("shout", str.upper, "Shout.")
    assert (await run(plain, tool_input="hi")).result == "HI"
    assert (await run(pydantic_ai.FunctionToolset([add]), a=1)).result == 2
    assert (await run(pydantic_ai.Tool(add, requires_approval=True), a=1)).state == "denied"

    def wrapped() -> chatlas.ContentToolResult:
        """Fails politely."""
        return chatlas.ContentToolResult(value=None, error=ValueError("No."))

    assert (await run(chatlas.Tool.from_func(wrapped))).error == "ValueError: No."


def with_user(user: Annotated[str, langchain.InjectedToolArg]) -> str:
    """Needs LangChain."""


def with_context(context: pydantic_ai.RunContext[str]) -> str:
    """Needs pydantic-ai."""


class Shop:
    stock = 3

    @tool
    def count(self) -> int:
        return self.stock

    @property
    def untouched(self):
        raise AssertionError


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (langchain.tool(with_user), "injected 'user'.*Write a function"),
        (pydantic_ai.Tool(with_context), "RunContext.*Write a function"),
        (pydantic_ai.FunctionToolset([add]).approval_required(), "one by one"),
        (Shop, "is a class"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(ToolConfigurationError, match=message):
        Agent(tools=[given])


async def test_an_object_gives_its_methods():
    assert (await run(Shop())).result == 3


@pytest.mark.parametrize("target", ["#/$defs/Gone", "https://example.invalid/schema.json"])
def test_a_reference_to_nothing_is_refused_at_once(target):
    schema = {"type": "object", "properties": {"a": {"type": "array", "items": {"$ref": target}}}}
    with pytest.raises(ToolConfigurationError, match="points to nothing"):
        Tool("broken", "", schema, print)
