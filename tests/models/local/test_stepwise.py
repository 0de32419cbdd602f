"""The default model's recipe: its parts, and all of it on the real SmolLM2-360M."""

import dataclasses

import pandas as pd
import pytest

from cascade_nb import Agent, Message, ModelConfig, Request, ToolCall, events, python_tool, tool
from cascade_nb.models.local import catalogue, grounding, written_calls
from cascade_nb.models.local.choices import with_choices
from cascade_nb.models.local.stepwise_prompt import opening, prompt
from cascade_nb.models.local.tables import explained, respelt
from cascade_nb.providers.local import unload
from cascade_nb.values.render import render


@tool
def weather(city: str) -> str:
    """Current weather in a city, in degrees Celsius."""
    return {"Oslo": "4", "Cairo": "33"}[city]


@tool
def orders(customer_id: str) -> str:
    """A customer's orders."""


def request(question, *results):
    messages = [Message("user", question)]
    for number, text in enumerate(results):
        call = ToolCall(f"c{number}", "weather", {"city": "Oslo"})
        messages += [Message("assistant", "", (call,)), Message("tool", text, call_id=call.id)]
    return Request(tuple(messages), tools=(weather.spec, orders.spec))


@pytest.mark.parametrize(
    "table",
    [
        {"b": 5, "c": 9.5, "a": -1},
        pd.Series({"b": 5, "c": 9.5, "a": -1, "d": None}),
        [{"name": "b", "n": 5}, {"name": "c", "n": 9.5}, {"name": "a", "n": -1}],
    ],
)
def test_an_unsorted_table_has_its_extremes_spelt_out(table):
    assert explained(render(table).text).endswith(": c (9.5). Lowest: a (-1).")


@pytest.mark.parametrize(
    ("count", "listed", "again"),
    [
        (0, "'Oslo' (3), 'Electric' (2)", "WHERE city = 'Oslo' AND bike = 'Electric'"),
        (0, "'Oslo' (3), 'Electric' (2), 'ELECTRIC' (1)", None),
        (0, "'Oslo' (3), 'Electrics' (2)", None),
        (4, "'Oslo' (3), 'Electric' (2)", None),
    ],
)
def test_a_query_that_missed_by_case_alone_takes_the_tables_one_spelling(count, listed, again):
    query = ToolCall("", "query_sql", {"sql": "WHERE city = 'Oslo' AND bike = 'electric'"})
    assert (
        respelt(query, Message("tool", render(pd.DataFrame({"n": [count]})).text), listed) == again
    )


def test_the_extremes_of_a_part_are_not_given():
    assert "Highest" not in explained(render(pd.Series(range(500))).text)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (' weather(city="Oslo") and so on)', {"city": "Oslo"}),
        (' weather("a)b")', {"city": "a)b"}),
        (' orders(weather("Oslo"))', {"city": "Oslo"}),
        (" weather(the city)", None),
        (' weather(__import__("os").getcwd())', None),
    ],
)
def test_a_written_call_is_read_and_never_run(text, arguments):
    item = written_calls.read(text, [weather.spec, orders.spec])
    assert (item and item["arguments"]) == arguments


def test_code_is_written_as_a_block_and_read_back():
    call = ToolCall("", "run_python", {"code": 'a = "(\\n"\nprint(a)'})
    item = written_calls.read(f" {written_calls.written(call)}\nSo.", [python_tool({}).spec])
    assert item == {"name": call.name, "arguments": call.arguments}


@pytest.mark.parametrize(("value", "guess"), [("ADA1234", True), ("Ada", True), ("C71", False)])
def test_an_id_must_come_from_the_question_or_a_result(value, guess):
    call = ToolCall("", "orders", {"customer_id": value})
    assert bool(grounding.guessed_argument(call, request("Ada's orders?", "C71"), True)) == guess


def test_only_a_number_that_nothing_gave_is_unsupported():
    assert grounding.unsupported_number("5,076 g, or 37%", "Gentoo,5076.02 0.371") is None
    assert grounding.unsupported_number("5,086 g", "Gentoo,5076.02") == "5,086"


@pytest.mark.parametrize("tense", ["have been", "were", "are being", "will be"])
def test_an_act_that_no_tool_did_is_noticed(tense):
    claim = f"The rows {tense} deleted."
    assert grounding.claims_an_act(claim, request("Delete the rows.", "4"))
    assert not grounding.claims_an_act(claim, request("What happened to the rows?", "4"))


def test_the_prompt_only_grows_and_gives_a_results_unit():
    first, later = request("Oslo?"), request("Oslo?", "4")
    assert prompt(first).startswith(opening(first)) and prompt(later).startswith(prompt(first))
    assert "in degrees Celsius): 4" in prompt(later)


def test_a_typed_answers_choices_follow_the_question():
    schema = {"properties": {"mood": {"enum": ["good", "bad"]}, "why": {"type": "string"}}}
    asked = with_choices(Request((Message("user", "Superb."),), output_schema=schema))
    assert asked.messages[-1].content == "Superb.\n\nChoose the mood from: good, bad."


@pytest.fixture
def agent(monkeypatch):
    """The recipe needs only the chat format, which the two families share."""
    small = dataclasses.replace(catalogue.BUNDLED["360m"], chains_calls=True)
    monkeypatch.setitem(catalogue.BUNDLED, "360m", small)
    yield Agent(model=ModelConfig("360m", "local", max_tokens=150), tools=[weather])
    unload()


async def test_on_a_real_model_it_calls_answers_and_admits_a_failure(agent):
    result = await agent.run("What is the weather in Cairo?", max_steps=1)
    assert [one.arguments for one in result.tool_results] == [{"city": "Cairo"}]
    assert "33" in result.output
    first, second = (e.usage for e in result.events if isinstance(e, events.Charged))
    assert second.cache_read_tokens >= first.input_tokens

    failed = await agent.run("What is the weather in Lima?", max_steps=1)
    assert failed.tool_results[0].state == "error" and failed.output.startswith("I could not")
