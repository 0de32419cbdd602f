from typing import Literal

import pydantic
import pytest

from cascade_nb import Agent, OutputValidationError, ScriptedModel
from cascade_nb.models.wire.strict import strict_schema
from cascade_nb.testing import call
from tests.support.server import calls, in_turn


class Label(pydantic.BaseModel):
    mood: Literal["good", "bad"]
    stars: int = pydantic.Field(3, ge=1, le=5)


async def test_each_protocol_is_asked_for_its_own_structured_output(server, api):
    server.script = in_turn('```json\n{"mood": "good"}\n```')
    result = await Agent(model=server.model(api)).run("Go", output=Label)
    assert result.output == Label(mood="good")
    form = server.asked[0].body
    for key in {
        "chat": ["response_format", "json_schema"],
        "responses": ["text", "format"],
        "messages": ["output_config", "format"],
    }[api]:
        form = form[key]
    assert (form["schema"]["required"], form["schema"]["additionalProperties"]) == (
        ["mood", "stars"],
        False,
    )
    assert '"maximum":5' in server.asked[0].system


async def test_invalid_output_goes_back_twice(server, api, ping):
    server.script = in_turn(
        calls("ping"), "good", '{"mood": "good", "stars": 9}', '{"mood": "bad"}', "no"
    )
    agent = Agent(model=server.model(api), tools=[ping])
    assert (await agent.run("Go", output=Label)).output == Label(mood="bad")
    assert "stars: Input should be less than or equal to 5" in server.asked[-1].prompt
    with pytest.raises(OutputValidationError, match="three tries") as caught:
        await agent.run("Go", output=Label)
    assert (len(server.asked), caught.value.partial.status) == (7, "failed")


async def test_after_a_wrap_up_invalid_output_is_none(ping):
    model = ScriptedModel([call("ping"), "Not JSON."])
    result = await Agent(model=model, tools=[ping]).run("Go", output=Label, max_steps=1)
    assert (result.output, result.content, result.status) == (None, "Not JSON.", "max_iterations")
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (int, '{"value": 0}', 0),
        (int, "7", 7),
        (bool, '{ "value": false}', False),
        (list[Label], '{"value": [{"mood": "bad"}]}', [Label(mood="bad")]),
        (dict[str, int], '{"value": {"a": 1}}', {"a": 1}),
        (Literal["yes", "no"], '"no"', "no"),
    ],
)
async def test_types_that_are_not_objects(kind, text, value):
    assert (await Agent(model=ScriptedModel([text])).run("Go", output=kind)).output == value


def test_an_open_mapping_is_not_forced_shut():
    class Counts(pydantic.BaseModel):
        words: dict[str, int]

    assert strict_schema(Counts.model_json_schema()) is None


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Label, 'Sure! Here it is: {"mood": "bad"}', Label(mood="bad")),
        (Label, 'Of course [as asked].\n```json\n{"mood": "bad"}\n```\nEnjoy!', Label(mood="bad")),
        (list[int], "Here you are:\n[1, 2]", [1, 2]),
        (int, 'Gladly. {"value": 3}', 3),
    ],
)
async def test_the_only_json_among_sentences_is_taken(kind, text, value):
    assert (await Agent(model=ScriptedModel([text])).run("Go", output=kind)).output == value


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Label, 'Either {"mood": "bad"} or {"mood": "good"}.'),
        (Label, 'Here: {"all": [{"mood": "bad"}'),
        (list[int], "Here: {'not': [1]}"),
        (list[int], "I cannot tell, see [1]."),
    ],
)
async def test_json_that_may_not_be_the_answer_is_not_taken(kind, text):
    with pytest.raises(OutputValidationError):
        await Agent(model=ScriptedModel([text] * 3)).run("Go", output=kind)
