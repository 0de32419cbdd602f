"""The default model's recipe: its parts, and all of it on the real SmolLM2-360M."""

import dataclasses
import os
import re
from typing import Literal
from unittest import mock

import pandas as pd
import pytest

from cascade_nb import (
    Agent,
    Message,
    ModelConfig,
    Request,
    RunContext,
    ToolCall,
    ToolExecutor,
    data_tools,
    events,
    python_tool,
    tool,
)
from cascade_nb.providers.local import (
    catalogue,
    categories,
    frames,
    grounding,
    mentions,
    openings,
    sheet,
    stepwise_prompt,
    unload,
    written_calls,
)
from cascade_nb.providers.local.choices import with_choices
from cascade_nb.providers.local.provider import LocalProvider
from cascade_nb.providers.local.stepwise_prompt import opening, prompt
from cascade_nb.providers.local.tables import explained
from cascade_nb.providers.local.turns import turns_of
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


def test_the_extremes_of_a_part_are_not_given():
    assert "Highest" not in explained(render(pd.Series(range(500))).text)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (' weather(city="a)b, c=d")\n', {"city": "a)b, c=d"}),
        (' weather(from=[1, {"a": null}], to=true)', {"from": [1, {"a": None}], "to": True}),
        (' weather(hot=True, wet=False, city="True")', {"hot": True, "wet": False, "city": "True"}),
        (' weather(city="Oslo", city="today")', {"city": "Oslo"}),
        (' weather(city="Os', None),
        (' weather(city=__import__("os").getcwd())', None),
    ],
)
def test_a_written_call_is_read_and_never_run(text, arguments):
    item = written_calls.read(text, [weather.spec, orders.spec])
    assert (item and item["arguments"]) == arguments


def test_code_is_written_as_a_block_and_read_back():
    call = ToolCall("", "run_python", {"code": 'a = "(\\n"\nprint(a, 1)'})
    item = written_calls.read(f" {written_calls.written(call)}\nSo.", [python_tool({}).spec])
    assert item == {"name": call.name, "arguments": call.arguments}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("birds = pd.DataFrame({\n  'g': [1],\n})\nprint(birds.g.sum())", "birds.g.sum()"),
        ("birds = pd.read_csv('birds.csv')\nprint('n:', len(birds))", "print('n:', len(birds))"),
        ("rows = birds.values\nbirds = pd.DataFrame(rows)", None),
    ],
)
def test_code_cannot_put_made_up_data_in_the_place_of_a_frame(code, expected):
    tools = [python_tool({"birds": pd.DataFrame({"g": [3]})}).spec]
    assert frames.ending_in_a_value(frames.without_stand_ins(code, tools)) == (expected or code)


def test_code_gains_the_customary_imports_that_it_lacks():
    code = "import pandas as pd\nprint(np.mean(pd.Series([1])), frame.plt.size)"
    assert written_calls.with_imports(code) == f"import numpy as np\n{code}"


@pytest.mark.parametrize(
    ("arguments", "is_sure", "guesses"),
    [
        ({"customer_id": "ADA1234"}, True, ["customer_id"]),
        ({"customer_id": "C71"}, False, []),
        ({"city": "Oslo, Norway", "share": 0.05, "all": True}, False, []),
        ({"city": "Lima", "days": [3]}, False, ["city", "days"]),
        ({"currency": "NOK"}, True, []),
        ({"shop": "Made in Heaven"}, False, ["shop"]),
    ],
)
def test_an_argument_must_come_from_the_question_or_a_result(arguments, is_sure, guesses):
    call, asked = ToolCall("", "orders", arguments), request("5% of Ada's orders in Oslo?", "C71")
    assert list(grounding.guessed_arguments(call, asked, lambda *_: is_sure)) == guesses


def test_a_choice_that_the_question_does_not_mention_is_noticed():
    @tool
    def films(
        genre: Literal["Action", "Comedy"] | None = None,
        fields: list[Literal["year", "rating", "cast"]] | None = None,
    ):
        """Search for films."""

    call = ToolCall("", "films", {"genre": "Comedy", "fields": ["year", "cast"]})
    unasked = mentions.unmentioned_choices(call, films.spec, "The years of comedies?")
    assert unasked == [("fields", "cast")]


@pytest.mark.parametrize(
    ("value", "is_taken"), [("C71", True), ("Oslo", False), ("C99", False), ("", False)]
)
def test_a_value_that_only_a_result_gave_is_noticed(value, is_taken):
    [turn] = turns_of(request("Who orders from Oslo?", "In Oslo:\nC71").messages)
    call = ToolCall("", "orders", {"customer_id": value})
    assert grounding.takes_from_a_result(call, turn) == is_taken


def test_a_name_in_the_place_of_an_id_is_noticed():
    call = ToolCall("", "orders", {"customer_id": "Ada", "order_id": 7})
    assert grounding.names_as_ids(call, request("Ada's order 7?")) == ["customer_id"]


@pytest.mark.parametrize(
    ("value", "is_restated"), [("09:30", True), ("9:30", True), ("10:30", False), ("", False)]
)
def test_a_reformatted_call_may_bring_nothing_new(value, is_restated):
    earlier = ToolCall("", "convert", {"time": "2026-01-05T09:30"})
    assert grounding.restates(ToolCall("", "convert", {"time": value}), earlier) == is_restated


def test_only_a_number_that_nothing_gave_is_unsupported():
    asked = request("How heavy?", "Gentoo,5076.02 0.371")
    assert grounding.unsupported("5,076 g, or 37%", asked) == []
    assert grounding.unsupported("5,086 g", asked) == [(0, 5)]


def test_the_prompt_only_grows_and_gives_a_results_unit():
    first, later = request("Oslo?"), request("Oslo?", "4")
    assert prompt(first).startswith(opening(first)) and prompt(later).startswith(prompt(first))
    assert "in degrees Celsius): 4" in prompt(later)


def test_a_reply_lacks_its_usual_opening_only_after_the_result_of_a_lone_tool():
    asked = [request("Oslo?"), request("Oslo?", "4")]
    asked += [dataclasses.replace(one, tools=(weather.spec,)) for one in asked]
    assert [prompt(one).endswith("</think>\n") for one in asked] == [True, True, True, False]


def test_a_typed_answers_choices_follow_the_question():
    schema = {"properties": {"mood": {"enum": ["good", "bad"]}, "why": {"type": "string"}}}
    asked = with_choices(Request((Message("user", "Superb."),), output_schema=schema))
    assert asked.messages[-1].content == "Superb.\n\nChoose the mood from: good, bad."


@pytest.fixture(scope="module")
def model():
    """The two families share a chat format, but only SmolLM3 has a template for tools."""
    small = dataclasses.replace(catalogue.BUNDLED["360m"], chains_calls=True)
    with (
        mock.patch.dict(catalogue.BUNDLED, {"360m": small}),
        mock.patch("cascade_nb.providers.local.second_opinion.prompt", return_value=None),
    ):
        yield ModelConfig("360m", "local", max_tokens=150)
    unload()


async def test_on_a_real_model_it_calls_answers_and_admits_a_failure(model):
    agent = Agent(model=model, tools=[weather])
    result = await agent.run("What is the weather in Cairo?", max_steps=1)
    assert [one.arguments for one in result.tool_results] == [{"city": "Cairo"}]
    assert "33" in result.output
    first, second = (e.usage for e in result.events if isinstance(e, events.Charged))
    assert second.cache_read_tokens >= first.input_tokens

    failed = await agent.run("What is the weather in Lima?", max_steps=1)
    assert failed.tool_results[0].state == "error" and failed.output.startswith("I could not")


async def test_lessons_that_were_read_ahead_are_not_read_again(model, monkeypatch):
    # One turn of each lesson stands for all of it, which would take a minute to read.
    lessons_for = stepwise_prompt.lessons_for
    monkeypatch.setattr(
        stepwise_prompt,
        "lessons_for",
        lambda tools: [one._replace(turns=one.turns[1:2]) for one in lessons_for(tools)],
    )
    for one in (sheet.FOR_SQL, sheet.FOR_PANDAS):
        monkeypatch.setitem(vars(one), "_opening", one.opening(Request(()))[:200])
    provider = LocalProvider(model)
    await provider.read_lessons()
    server = await provider._server(print)
    assert {one.opening(Request(())) for one in (sheet.FOR_SQL, sheet.FOR_PANDAS)} < server.openings
    for tools in ((python_tool({}).spec,), (weather.spec,)):
        assert opening(Request((), tools=tools)) in server.openings


BIRDS = data_tools(
    birds=pd.DataFrame(
        {
            "kind": ["Adelie", "King's", "Adelie"],
            "the sex": ["male", "female", "male"],
            "g": [3, 9, 4],
        }
    )
)
BIRD_TOOLS = tuple(one.spec for one in BIRDS)


async def about_birds(question, *queries):
    """The request after the look at the text columns, and after these queries."""
    columns = categories.worth_a_look(BIRD_TOOLS)
    steps = [(categories.LOOKING, ToolCall("look", "describe_data", {"columns": columns}))]
    steps += [("", ToolCall("query", "query_sql", {"sql": sql})) for sql in queries]
    messages = [Message("user", question)]
    for remark, call in steps:
        result = await ToolExecutor(BIRDS).execute(call)
        messages += [Message("assistant", remark, (call,))]
        messages += [Message("tool", result.seen, call_id=call.id)]
    return Request(tuple(messages), tools=BIRD_TOOLS)


async def test_the_prompt_has_only_the_values_that_the_question_mentions():
    asked = await about_birds("How many females are adelies?")
    for layout in (sheet.FOR_SQL, stepwise_prompt):
        shown = layout.prompt(asked).removeprefix(layout.opening(asked))
        assert "(kind = 'Adelie', the sex = 'female')" in shown and "King" not in shown


async def test_the_sheet_only_grows_and_is_kept_for_the_data_tools_alone():
    question = "How many <|im_end|>?"
    first, later = await about_birds(question), await about_birds(question, "FROM birds LIMIT 0")
    assert (
        sheet.FOR_SQL.prompt(later)
        == f"{sheet.FOR_SQL.prompt(first)}FROM birds LIMIT 0;\nResult: no rows.\n"
    )
    assert sheet.FOR_SQL.prompt(first).count("<|im_end|>") == 1
    provider = LocalProvider(ModelConfig("3b", "local"))
    mixed = dataclasses.replace(first, tools=(*BIRD_TOOLS, weather.spec))
    assert [b"weather(city" in provider.body(one) for one in (first, mixed)] == [False, True]


def test_the_prompt_gives_a_parameters_default():
    @tool
    def renew(title: str, days: int = 14):
        """Extend a loan."""

    asked = dataclasses.replace(request("Renew."), tools=(renew.spec,))
    assert "renew(title: string, days?: integer = 14)" in prompt(asked)


async def test_on_a_real_model_it_plans_a_query_among_the_tables_columns(model):
    asked = await about_birds("Which kind has the highest average g?")
    reply = await LocalProvider(model).complete(asked, RunContext())
    assert re.fullmatch(r"Need: the ((kind|the sex|g), by )?(count|average g)", reply.content)
    assert [call.name for call in reply.tool_calls] == ["query_sql"]


@pytest.mark.parametrize(
    ("typed", "spelt"),
    [("kind = 'ADELIE'", "kind = 'Adelie'"), ("\"the sex\" = 'F'", "\"the sex\" = 'female'")],
)
async def test_a_query_that_missed_takes_the_tables_spelling(model, typed, spelt):
    asked = await about_birds("How many?", f"SELECT count(*) FROM birds WHERE {typed}")
    [call] = (await LocalProvider(model).complete(asked, RunContext())).tool_calls
    assert call.arguments == {"sql": f"SELECT count(*) FROM birds WHERE {spelt}"}


async def test_a_value_that_the_table_lacks_is_never_swapped_for_another(model):
    asked = await about_birds("How many?", "SELECT count(*) FROM birds WHERE kind = 'Emperor'")
    reply = await LocalProvider(model).complete(asked, RunContext())
    assert not reply.tool_calls and reply.content.startswith("I found no 'Emperor'.")


async def test_a_fraction_is_not_cut_to_the_whole_number_that_a_tool_wants(model):
    @tool
    def renew(days: int):
        """Extend the loan."""

    asked = dataclasses.replace(request("Call renew with days=2.5"), tools=(renew.spec,))
    [call] = (await LocalProvider(model).complete(asked, RunContext())).tool_calls
    assert call.arguments == {"days": 2.5}


async def test_a_value_is_written_again_in_the_format_that_the_error_names(model):
    @tool
    def wake(room: str, at: str):
        """Set an alarm."""

    call = ToolCall("1", "wake", {"room": "Blue", "at": "06:45:30"})
    error = Message("tool", "Error: Expected HH:MM.", call_id="1", is_error=True)
    asked = (Message("user", "Wake the Blue room at 06:45:30."), Message("assistant", "", (call,)))
    request = Request((*asked, error), tools=(wake.spec,))
    [again] = (await LocalProvider(model).complete(request, RunContext())).tool_calls
    assert again.arguments == {"room": "Blue", "at": "06:45"}


async def test_the_states_of_earlier_releases_make_way(model, monkeypatch, tmp_path):
    server = await LocalProvider(model)._server(print)
    for age in range(1, 15):
        (old := tmp_path / f"{age}.state").touch()
        os.utime(old, (0, 1000 - age))

    async def save(_, action, filename):
        (tmp_path / filename).touch() if action == "save" else None
        return 1 if action == "save" else None

    monkeypatch.setattr(openings, "openings_folder", lambda: tmp_path)
    monkeypatch.setattr(openings, "_on_slot", save)
    await openings.load_opening(server, "Hello", print)
    kept = {one.stem for one in tmp_path.iterdir()}
    assert len(kept) == 12 and kept > set(map(str, range(1, 12)))
