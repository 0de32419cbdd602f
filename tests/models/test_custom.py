"""A user's own `Model` works wherever a model does."""

import threading
import time

import numpy as np
import pytest

import cascade_nb
from cascade_nb import Agent, Model, ProviderExecutionError, Reply, ToolCall, Usage, events
from cascade_nb.core.keys import key_of
from cascade_nb.models import custom


class Mine(Model):
    label, price, version = "mine", (2, 10), "1"

    def __init__(self, reply=lambda request: Reply("hello", usage=Usage(10, 2)), **settings):
        self.reply, self.requests = reply, []
        vars(self).update(settings)

    async def complete(self, request, context):
        self.requests.append(request)
        return self.reply(request)


async def test_it_is_priced_and_replays_only_under_the_same_version():
    async def ask(**settings):
        return await Agent(model=Mine(**settings), replay=True).run("Hi")

    first = await ask()
    assert (first.output, first.total_cost, first.model_used) == ("hello", 0.00004, "mine")
    again = [await ask(version=version) for version in ("1", "2", None, None)]
    assert [result.replayed for result in again] == [True, False, False, False]


async def test_a_budget_ends_its_loop_in_an_answer(ping):
    def greedy(request):
        usage = Usage(100, request.max_tokens)
        if request.may_call_tools:
            return Reply(tool_calls=[ToolCall("", "ping", {})], usage=usage)
        return Reply("What I have.", usage=usage)

    model = Mine(greedy)
    with cascade_nb.run(budget=0.05):
        result = await Agent(model=model, tools=[ping]).run("Go", max_steps=99)
    billed = sum(100 * 2 + request.max_tokens * 10 for request in model.requests) / 1e6
    assert (result.status, result.output) == ("budget", "What I have.")
    assert ping.runs and billed == pytest.approx(result.total_cost) and billed <= 0.05
    assert model.requests[-1].instructions.count("No more tools") == 1


async def test_a_cascade_passes_over_one_that_raises():
    result = await Agent(model=[Mine(lambda request: 1 / 0, label="cheap"), Mine()]).run("Hi")
    assert (result.model_used, result.cascaded) == ("mine", True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Mine(label=""), "label must be a name"),
        (Mine(price=2), "dollars per million"),
        (Mine(complete=lambda *_: None), "async def"),
        (Mine(lambda request: "hello"), "returned 'hello'. Return Reply"),
        (Mine(lambda request: Reply("x", usage=(1, 2))), "Return Reply"),
        (Mine(lambda request: Reply(tool_calls=[{"name": "f"}])), "a list of ToolCall"),
        (Mine(price=None), "no known price"),
        (Mine, "an instance of a Model"),
    ],
)
async def test_a_mistake_names_its_remedy(model, message):
    with pytest.raises(cascade_nb.ProviderConfigurationError, match=message), cascade_nb.run(1):
        await Agent(model=model).run("Hi")


async def test_a_failure_that_may_pass_is_tried_again():
    def flaky(request):
        if len(model.requests) == 1:
            raise ProviderExecutionError("Busy.", retryable=True)
        return Reply("hello")

    model = Mine(flaky)
    assert (await Agent(model=model).run("Hi")).output == "hello"


async def test_every_event_knows_its_run_its_time_and_its_row():
    heard = []
    result = await Agent(model=Mine()).run("Hi", on_event=heard.append)
    assert {(event.run_id, event.row) for event in heard} == {(result.run_id, None)}
    assert [event.time for event in heard] == sorted(event.time for event in heard)
    heard.clear()
    await Agent(model=Mine()).map([{"n": 5}, {"n": 6}], "{n}", on_event=heard.append)
    starts = [event for event in heard if isinstance(event, events.RunStarted)]
    assert [(event.row, event.prompt) for event in starts] == [(0, "5"), (1, "6")]
    assert all(event.run_id for event in heard)
    assert sorted(e.row for e in heard if isinstance(e, events.Charged)) == [0, 1]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"finish": "max_tokens"}, "truncated"),
        ({"finish": "never heard of"}, "truncated"),
        ({"finish": "SAFETY"}, "failed"),
        ({"finish": "end_turn", "tool_calls": None}, "completed"),
        ({"finish": None}, "completed"),
    ],
)
async def test_a_reply_has_its_plain_meaning(fields, status):
    result = await Agent(model=Mine(lambda request: Reply("hel", **fields))).run("Hi")
    assert result.status == status


class Styled(Model):
    label, version = "styled", "1"

    def __init__(self, style, api_key="first"):
        self._style, self.api_key, self.calls, self.lock = style, api_key, 0, threading.Lock()

    async def complete(self, request, context):
        self.calls += 1
        self.loaded = time.time()
        return Reply(str(self._style))


async def ask(model):
    return await Agent(model=model, replay=True).run("Hi")


async def test_instances_share_replies_only_if_they_are_alike():
    styles = ["a", "b", 1, 1.5, {"a"}, {"b"}, {"a": [1]}, np.zeros(3), np.ones(3), str.upper]
    styles += [lambda: 1, lambda: 2]
    for is_again in (False, True):
        for style in styles:
            result = await ask(Styled(style, api_key=f"rotated {is_again}"))
            assert (result.output, result.replayed) == (str(style), is_again)


async def test_what_a_model_notes_as_it_answers_costs_no_replay_but_a_new_setting_does():
    model = Styled("a")
    assert [(await ask(model)).replayed for _ in range(2)] == [False, True]
    model._style = "b"
    assert (await ask(model)).output == "b"


async def test_a_reply_stored_by_an_earlier_release_goes_to_one_instance_only(monkeypatch):
    monkeypatch.setattr(custom, "_heirs", {})
    released = custom.CustomProvider(Styled("a"))
    released.identity = released.identity_at_any_limit = key_of(
        "custom", "Styled", "styled", "1", 4096
    )
    await ask(released)
    assert [(await ask(Styled(style))).replayed for style in "ab"] == [True, False]
