"""A user's own `Model` works wherever a model does."""

import pytest

import cascade_nb
from cascade_nb import Agent, Model, ProviderExecutionError, Reply, ToolCall, Usage, events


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
