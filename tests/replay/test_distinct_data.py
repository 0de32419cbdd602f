"""Requests whose data differ never share a reply, and an object's address costs no replay."""

import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cascade_nb import Agent, Model, Reply, ToolCall, tool
from cascade_nb.replay.store import store_at
from tests.support.server import call_then_echo

TEMPLATES = [
    "my wallet at 0x{:012x}, thanks",
    "<Foo object at 0x{:012x}>",
    "segfault at 0x{:08X};",
    "Dep. Variable: y\nDate: Thu, 01 Jan 2026\nTime: 10:00:{:02}",
    "/tmp/ipykernel_{}/cell.py",
    "id {:032x}",
]


class Echo(Model):
    """Its answer is what it was sent, so another request's answer cannot pass for it."""

    label, version = "echo", "1"

    async def complete(self, request, context):
        last = request.messages[-1]
        if request.tools and last.role == "user":
            return Reply(tool_calls=(ToolCall("1", "read", {}),))
        return Reply(request.system + last.content)


@dataclasses.dataclass
class Held:
    item: object


class Described:
    def __init__(self, item):
        self.item = item

    def __repr__(self):
        return f"Described({self.item})"


def raising(error):
    raise error


#: The ways in which a tool can give a value.
WAYS = {
    "itself": lambda value: value,
    "nested": lambda value: {"rows": [Held(value)]},
    "in a repr": Described,
    "in a table": lambda value: pd.DataFrame({"cell": [value]}),
    "in an array's repr": lambda value: Described(np.array([value], dtype=object)),
    "as an error's argument": lambda value: raising(KeyError(value)),
    "in an error's message": lambda value: raising(ValueError(f"Bad: {value}")),
}


def ask(store, way, value):
    agent = Agent(model=Echo(), replay=store)
    if way == "prompt":
        return agent.run_sync(value)
    if way == "instructions":
        return agent.replace(instructions=value).run_sync("Go")
    return agent.replace(tools=[tool(name="read")(lambda: WAYS[way](value))]).run_sync("Go")


@pytest.mark.parametrize("way", [*WAYS, "prompt", "instructions"])
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(TEMPLATES), st.lists(st.integers(0, 59), min_size=2, max_size=2, unique=True)
)
def test_data_that_differ_get_an_answer_each(way, template, numbers):
    store_at("store.sqlite").clear()
    first, second = (ask("store.sqlite", way, template.format(number)) for number in numbers)
    assert first.output != second.output and not second.replayed


@pytest.mark.parametrize("way", WAYS)
def test_an_objects_address_costs_no_replay(way):
    makers = [
        object,
        lambda: lambda: 0,
        lambda: functools.partial(lambda: 0),
        np.random.default_rng,
    ]
    for make in makers:
        values = [make(), make()]
        assert repr(values[0]) != repr(values[1])
        assert [ask(True, way, value) for value in values][1].replayed


def test_rows_that_differ_only_in_an_address_get_an_answer_each():
    rows = pd.DataFrame({"text": [TEMPLATES[0].format(number) for number in (1, 2)]})
    labels = Agent(model=Echo(), replay=True).map_sync(rows, "{text}")
    assert list(labels.output) == list(rows.text)


@pytest.mark.parametrize("dtypes", [(object, "str"), ("datetime64[ns]", "datetime64[us]")])
def test_another_column_type_is_other_data(dtypes):
    for number, order in enumerate([dtypes, dtypes[::-1]]):
        frames = [pd.DataFrame({"a": ["2026-01-02"]}).astype(dtype) for dtype in order]
        assert not [ask(f"{number}.sqlite", "itself", frame) for frame in frames][1].replayed


async def test_the_order_of_the_tools_costs_no_replay(server):
    server.script = call_then_echo("b")
    tools = [tool(name=name)(lambda: 1) for name in "bca"]
    for order in itertools.permutations(tools):
        await Agent(model=server.model(), tools=order, replay=True).run("Go")
    assert [asked.tools for asked in server.asked] == [["b", "c", "a"]] * 2
