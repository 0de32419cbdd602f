"""Whatever goes wrong in a predicate or a callback, the tool does not run unasked."""

import functools
import json
import re
import sys
import warnings
from typing import Literal

import numpy as np
import pytest

from cascade_nb import Agent, ScriptedModel, Tool, ToolConfig, tool
from cascade_nb.core.context import current_context, using
from cascade_nb.layers.approval import APPROVE_REST
from cascade_nb.testing import call

PROPERTIES = {"environment": {"type": "string"}, "table": {"type": "string"}}


def defined(form, approval, ran):
    def drop(environment: str, table: str = "t"):
        ran.append(environment)

    if form == "@tool":
        return tool(approval=approval)(drop)
    if form == "ToolConfig":
        return ToolConfig("drop", "", PROPERTIES, drop, approval=approval)
    schema = {"type": "object", "properties": PROPERTIES}
    return Tool("drop", "", schema, lambda given: drop(**given), approval=approval)


async def play(made, calls, approve):
    """The states of the calls, and the warnings."""
    agent = Agent(model=ScriptedModel([calls, "Done."]), tools=[made], approve=approve)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        result = await agent.run("Go")
    return [one.state for one in result.tool_results], " ".join(str(w.message) for w in warned)


async def is_prod(environment):
    return environment == "prod"


async def is_misnamed(env):
    return env == "prod"


async def forgets_to_await(environment):
    return is_prod(environment)


def forgets_to_return(environment):
    environment == "prod"  # noqa: B015


FORMS = ["@tool", "ToolConfig", "Tool"]
BROKEN = {
    "==": lambda env: env == "prod",
    "in a list": lambda env: env in ["prod", "live"],
    "in a set": lambda env: env in {"prod", "live"},
    "a substring": lambda env: "prod" in env,
    "as text": lambda env: str(env).startswith("prod"),
    "its length": lambda env: len(env) > 3,
    "its items": lambda env: any(letter == "p" for letter in env),
    "its identity": lambda force: force is True,
    "a method": lambda env: env.startswith("prod"),
    "an order": lambda env: env > "p",
    "a plural name": lambda args: args == "prod",
    "star": lambda *args: args[0] == "prod",
    "a default": lambda env="dev": env == "prod",
    "a default beside a real name": lambda table="t", env="dev": env == "prod",
    "a default beside the rest": lambda env=None, **_: env == "prod",
    "keyword only": lambda *, env="dev": env == "prod",
    "two names": lambda env, name: env == "prod",
    "a wrong key": lambda args: args.get("env") == "prod",
    "a wrong index": lambda args: args["env"] == "prod",
    "a ToolCall": lambda call: call.arguments["environment"] == "prod",
    "async": is_misnamed,
    "no return": forgets_to_return,
    "an exit": lambda environment: sys.exit(0),
    "an array": lambda environment: np.array([True, False]),
}
SOUND = {
    "by name": lambda environment: environment == "prod",
    "a constant": lambda environment, worst="prod": environment == worst,
    "an index": lambda a: a["environment"] == "prod",
    "get": lambda a: a.get("environment") == "prod",
    "values": lambda a: "prod" in a.values(),
    "as JSON": lambda a: "prod" in json.dumps(a),
    "all as text": lambda arguments: "prod" in str(arguments),
    "a dict and a constant": lambda a, worst="prod": a["environment"] == worst,
    "keywords": lambda **given: given["environment"] == "prod",
    "numpy": lambda environment: np.bool_(environment == "prod"),
    "a count": lambda environment: environment.count("prod"),
    "async": is_prod,
    "a coroutine": lambda environment: is_prod(environment),
    "a coroutine in a coroutine": forgets_to_await,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", BROKEN)
async def test_a_broken_predicate_runs_nothing_and_says_so(form, name):
    made = defined(form, BROKEN[name], ran := [])
    states, warned = await play(made, [call("drop", environment="prod")], lambda _: False)
    assert (states, ran) == (["denied"], []) and "'drop'" in warned


async def test_a_misnamed_parameter_is_a_question_that_names_the_right_ones():
    made = defined("@tool", BROKEN["=="], ran := [])
    _, warned = await play(made, [call("drop", environment="prod")], lambda _: True)
    assert ran == ["prod"] and re.search("'env'.* are: environment, table", warned)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SOUND)
async def test_a_sound_predicate_asks_only_when_it_should(form, name):
    made = defined(form, SOUND[name], ran := [])
    calls = [call("drop", environment="prod"), call("drop", environment="dev")]
    assert await play(made, calls, lambda _: False) == (["denied", "ok"], "")
    assert ran == ["dev"]


async def test_a_predicate_sees_the_default_that_the_handler_will_use():
    made = ToolConfig(
        "drop",
        "",
        PROPERTIES,
        lambda environment="prod", table="t": pytest.fail("It ran."),
        approval=lambda a: a.get("environment") == "prod",
    )
    assert await play(made, [call("drop")], lambda _: False) == (["denied"], "")


async def says(answer):
    return answer


async def says_no_unawaited(_):
    return says(False)


@pytest.mark.parametrize(
    "approve",
    [
        *(lambda _, a=answer: a for answer in (False, None, "n", "no", "", "False", -1, 0.2)),
        *(lambda _, a=answer: a for answer in ((False, "why"), {"ok": False}, print, KeyError())),
        lambda _: says(False),
        says_no_unawaited,
        lambda _: (yield False),
        lambda _: 1 / 0,
        lambda _: sys.exit(0),
        lambda: True,
    ],
)
async def test_only_a_clear_yes_approves(approve):
    made = defined("@tool", True, ran := [])
    assert (await play(made, [call("drop", environment="prod")], approve))[0] == ["denied"]
    assert ran == []


@pytest.mark.parametrize("answer", [True, 1, np.True_, "y", " Yes ", re.match("a", "a")])
async def test_a_clear_yes(answer):
    made = defined("@tool", True, [])
    assert await play(made, [call("drop", environment="prod")], lambda _: answer) == (["ok"], "")


async def test_an_approver_sees_the_arguments_as_they_will_be_read():
    @tool(approval=True)
    def drop(environment: Literal["prod", "dev"], shard: int):
        pytest.fail("It ran.")

    calls = [call("drop", environment="PROD", shard=1), call("drop", environment="dev", shard="7")]

    def approve(made):
        return made.arguments["environment"] != "prod" and made.arguments["shard"] != 7

    assert await play(drop, calls, approve) == (["denied", "denied"], "")


def logged(function):
    return functools.wraps(function, updated=())(lambda **given: function(**given))


@pytest.mark.parametrize(
    "wrap", [tool, tool(timeout_seconds=5), logged, lambda f: functools.partial(f, table="u")]
)
async def test_wrapping_a_tool_keeps_its_approval(wrap):
    made = wrap(defined("@tool", SOUND["by name"], ran := []))
    assert (await play(made, [call("drop", environment="prod")], lambda _: False))[0] == ["denied"]
    assert ran == []


async def test_the_rest_of_a_run_is_that_run_alone():
    asked = []

    def approve(made):
        asked.append(made.arguments["environment"])
        return APPROVE_REST if asked == ["a", "b"] else False

    script = [
        [call("drop", environment=name) for name in "abc"],
        call("drop", environment="d"),
        ".",
    ]
    made = defined("@tool", True, ran := [])
    agent = Agent(model=ScriptedModel(script), tools=[made], approve=approve)
    await agent.run("Go")
    assert (asked, ran) == (["a", "b"], ["b", "c", "d"])
    await agent.run("Go")
    assert (asked[2:], ran) == (["a", "b", "c", "d"], ["b", "c", "d"])


async def test_the_users_rest_does_not_overrule_the_callback():
    made = defined("@tool", True, ran := [])
    calls = [call("drop", environment=name) for name in ("dev", "prod")]
    with using(current_context()._replace(stepping=True, ask_user=lambda _: APPROVE_REST)):
        await play(made, calls, lambda made: made.arguments["environment"] == "dev")
    assert ran == ["dev"]


async def test_input_shows_code_on_its_own_lines(monkeypatch):
    questions = []
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "all")
    made = tool(name="run_python", approval=True)(lambda code: None)
    calls = [call("run_python", code='x = "\x1b[2J"\nprint(x)'), call("run_python", code="1")]
    assert await play(made, calls, None) == (["ok", "ok"], "")
    assert questions == [
        'run_python with code:\n    x = "\ufffd[2J"\n    print(x)\n'
        "Run it? Type all to approve the rest of this run. [y/N] "
    ]
