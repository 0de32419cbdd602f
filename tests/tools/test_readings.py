"""A near miss is taken where it has one reading, and refused where it has none or several."""

import enum
from typing import Literal

import pydantic
import pytest

from cascade_nb import Agent, Request, ScriptedModel, ToolCall, ToolConfig, ToolExecutor, tool
from cascade_nb.layers.typed import OutputType
from cascade_nb.testing import call
from cascade_nb.tools.readings import sole_reading

Mood = Literal["positive", "negative"]


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Review(pydantic.BaseModel):
    mood: Mood
    topics: list[Size] = []
    note: str = ""


ONE_READING = [
    (Mood, "Positive", "positive"),
    (Mood, " NEGATIVE ", "negative"),
    (Mood | None, "Positive", "positive"),
    (Literal["a", "A"], "A", "A"),
    (Literal[1, 2, 3], "2", 2),
    (Literal["1", "2"], 2, "2"),
    (Size, "Large", Size.LARGE),
    (list[int], "[1, 2]", [1, 2]),
    (list[Mood] | None, '["Positive"]', ["positive"]),
    (tuple[Mood, int], ["Positive", 1], ("positive", 1)),
    (dict[str, Mood], '{"a": "Negative"}', {"a": "negative"}),
    (list[str] | str, '["a"]', '["a"]'),
    (
        Review,
        {"mood": "Positive", "topics": '["SMALL"]', "note": "[1]"},
        Review(mood="positive", topics=[Size.SMALL], note="[1]"),
    ),
]
NO_SINGLE_READING = [
    (Mood, "pos"),
    (Mood, "not positive"),
    (Literal["us", "US"], "Us"),
    (Literal["us"] | Literal["US"] | int, "Us"),
    (list[str], "a, b"),
    (list[str], "a"),
    (list[float], "[NaN]"),
    (list[int], '{"a": 1}'),
    (list[int], "[" * 100_000),
]


def taking(kind):
    def f(x):
        return x

    f.__annotations__ = {"x": kind}
    return tool(f)


async def execute(made, **arguments):
    return await ToolExecutor([made]).execute(ToolCall("1", made.name, arguments))


@pytest.mark.parametrize(("kind", "sent", "meant"), ONE_READING)
async def test_one_reading_is_taken_in_arguments_and_answers(kind, sent, meant):
    assert (await execute(taking(kind), x=sent)).result == meant
    text = pydantic.TypeAdapter(object).dump_json(sent).decode()
    model = ScriptedModel([text if kind is Review else f'{{"value": {text}}}'])
    assert (await Agent(model=model).run("Go", output=kind)).output == meant
    assert len(model.requests) == 1


@pytest.mark.parametrize(("kind", "sent"), NO_SINGLE_READING, ids=lambda one: str(one)[:30])
async def test_anything_else_is_refused(kind, sent):
    assert (await execute(taking(kind), x=sent)).state == "invalid"
    assert OutputType(kind).read(pydantic.TypeAdapter(str).dump_json(sent).decode(), Request(()))[1]


@pytest.mark.parametrize(
    ("kind", "text", "meant"),
    [
        (Mood, "Positive", "positive"),
        (Mood, "**Negative**.", "negative"),
        (Size, "small", Size.SMALL),
        (bool, "No.", False),
        (Mood, "Not positive", None),
        (Mood, "positive or negative", None),
        (str | None, "I cannot say.", None),
        (Review, "positive", None),
    ],
)
def test_a_bare_word_as_the_answer(kind, text, meant):
    value, problem = OutputType(kind).read(text, Request(()))
    assert value == meant and bool(problem) == (meant is None)


async def test_a_schema_written_by_hand():
    properties = {
        "mood": {"enum": ["positive", "negative"]},
        "ids": {"type": "array", "items": {"type": "integer"}},
        "loud": {"type": "boolean"},
    }
    made = ToolConfig("f", "", properties, lambda mood, ids, loud: (mood, ids, loud))
    result = await execute(made, mood="Positive", ids='["1", 2]', loud="False")
    assert result.result == ("positive", [1, 2], False)


async def test_the_history_keeps_what_the_model_wrote():
    model = ScriptedModel([call("f", x="Positive"), "Done."])
    result = await Agent(model=model, tools=[taking(Mood)]).run("Go")
    assert result.messages[1].tool_calls[0].arguments == {"x": "Positive"}
    assert result.tool_results[0].arguments == {"x": "positive"}


def test_nested_unions_and_loops_end():
    branch = {"type": "array", "items": {"$ref": "#"}}
    value = "A"
    for _ in range(30):
        value = [value]
    assert "'a'" in str(sole_reading(value, {"anyOf": [branch, dict(branch), {"const": "a"}]}))
    assert sole_reading("A", {"$ref": "#"}) == "A"
