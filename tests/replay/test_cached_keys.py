"""A `cache=True` result stands for the same call on the same things, and for no other."""

import dataclasses
import functools
import importlib
import linecache
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cascade_nb import Agent, Tool, ToolConfig, tool
from cascade_nb.core.calls import ToolCall
from cascade_nb.replay.tool_inputs.call import key_of_call
from tests.support.kernel import PYTHONPATH
from tests.support.server import call_then_echo


def key(handler, vision=False):
    one = handler if isinstance(handler, Tool) else tool(name="read", description="")(handler)
    return key_of_call(one, ToolCall("1", one.name, {}), 20_000, vision)


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def read(self):
        return self.value


class Shop:
    def __init__(self, value):
        self.value, self.calls, self.log, self.lock = value, 0, [], threading.Lock()

    def read(self):
        with self.lock:
            self.calls += 1
            self.log.append("read")
        return self.value

    __call__ = read

    def through_a_helper(self):
        return self.read()

    @property
    def shown(self):
        return self.value

    def through_a_property(self):
        return self.shown

    def handing_itself_on(self):
        return vars(self)["value"]

    @passing_on
    def decorated(self):
        return self.value


@dataclasses.dataclass
class Settings:
    value: object = dataclasses.field(repr=False)


class Box(pydantic.BaseModel):
    value: object


def in_closure(value):
    return lambda: value


def named_as_an_assigned_attribute(value):
    def read():
        read.value = "seen"
        return value

    return read


def as_default(value):
    return ToolConfig("read", "", {}, lambda customer=value: customer)


def in_a_decorator(value):
    def read(customer=None):
        return customer

    @functools.wraps(read)
    def wrapper():
        return read(value)

    return ToolConfig("read", "", {}, wrapper)


def as_class_attribute(value):
    return type("Branch", (Slotted,), {"value": value, "__init__": lambda self: None})().read


def as_global(value):
    namespace = {"__name__": "cell", "value": value}
    exec("def helper(): return value\ndef read(): return helper()", namespace)
    return namespace["read"]


HOLDERS = {
    "closure": in_closure,
    "slots": lambda value: Slotted(value).read,
    "instance": lambda value: Shop(value).read,
    "callable instance": Shop,
    "helper method": lambda value: Shop(value).through_a_helper,
    "property": lambda value: Shop(value).through_a_property,
    "whole instance": lambda value: Shop(value).handing_itself_on,
    "decorated method": lambda value: Shop(value).decorated,
    "method behind wraps": lambda value: passing_on(Shop(value).read),
    "method behind lru_cache": lambda value: functools.lru_cache(Shop(value).read),
    "assigned name": named_as_an_assigned_attribute,
    "default": as_default,
    "partial": lambda value: ToolConfig("read", "", {}, functools.partial(lambda v: v, value)),
    "decorator": in_a_decorator,
    "class attribute": as_class_attribute,
    "function in a closure": lambda value: in_closure(in_closure(value)),
    "dataclass": lambda value: in_closure(Settings(value)),
    "pydantic": lambda value: in_closure(Box(value=value)),
    "built-in method": lambda value: ToolConfig("read", "", {}, [value].copy),
    "global": as_global,
}


def with_middle(n):
    return [0] * 500 + [n] + [0] * 500


VALUES = {
    "text": lambda n: f"customer {n}",
    "none or number": lambda n: n or None,
    "dict": lambda n: {"customer": [n]},
    "set": lambda n: {"a", "b", str(n)},
    "long text in a list": lambda n: ["".join(map(str, with_middle(n))) * 100],
    "frame": lambda n: pd.DataFrame({"a": with_middle(n), "b": "text"}),
    "last digit": lambda n: pd.Series([1 + n * 2e-16]),
    "one or '1'": lambda n: pd.Series(["a", 1 if n else "1"]),
    "nullable": lambda n: pd.Series([None, 2**60 + n], dtype="Int64"),
    "category": lambda n: pd.Series(with_middle(n), dtype="category"),
    "zoned": lambda n: pd.Series(pd.to_datetime(with_middle(n), utc=True)),
    "index": lambda n: pd.DataFrame({"a": 1, "b": with_middle(n), "c": 1}).set_index(["a", "b"]),
    "array": lambda n: np.array(with_middle(n)),
    "polars": lambda n: pl.DataFrame({"a": with_middle(n)}),
    "arrow": lambda n: pa.table({"a": with_middle(n)}),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_key_follows_whatever_is_held_however_it_is_held(holder):
    for name, value in VALUES.items():
        first, again, other = (key(HOLDERS[holder](value(n))) for n in (0, 0, 1))
        assert first == again != other, name


json_like = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)


@given(st.sampled_from(list(HOLDERS)), json_like, json_like)
def test_two_keys_are_equal_exactly_when_the_values_are(holder, one, other):
    make = HOLDERS[holder]
    assert (key(make(one)) == key(make(other))) == (repr(one) == repr(other))


@pytest.mark.parametrize("method", ["read", "through_a_helper"])
def test_a_log_and_a_count_of_calls_are_no_part_of_the_key(method):
    read = getattr(Shop("a"), method)
    before = key(read)
    read()
    assert key(read) == before


def test_a_list_that_the_tool_adds_to_and_reads_is_part_of_the_key():
    basket = []

    def read():
        basket.append("tea")
        return ", ".join(basket)

    before = key(read)
    read()
    assert key(read) != before


def some_keys():
    by_value = [key(in_closure(value(1))) for value in VALUES.values()]
    return by_value + [key(make({"a", "b", "c"})) for make in HOLDERS.values()]


def test_keys_are_the_same_in_another_process():
    code = "from tests.replay.test_cached_keys import some_keys; print(some_keys())"
    env = os.environ | {"PYTHONPATH": PYTHONPATH, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == str(some_keys())


async def ask(server, one, **options):
    server.script = call_then_echo(one.name)
    result = await Agent(model=server.model(), tools=[one], replay=True, **options).run("Go")
    return result.tool_results[0]


async def test_a_tool_that_holds_a_connection_is_not_cached_and_says_so(server):
    def reader(name):
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.execute(f"CREATE TABLE who AS SELECT '{name}'")
        return tool(cache=True)(lambda: database.execute("SELECT * FROM who").fetchone()[0])

    for name in "ab":
        with pytest.warns(RuntimeWarning, match="not cached: `database` holds a Connection"):
            assert (await ask(server, reader(name))).result == name


def test_a_global_connection_and_an_unread_one_do_not_stop_caching():
    assert key(as_global(sqlite3.connect(":memory:"))) == key(
        as_global(sqlite3.connect(":memory:"))
    )
    shop = Shop("a")
    shop.database = sqlite3.connect(":memory:")
    assert key(shop.read) == key(Shop("a").read)


@pytest.mark.parametrize(
    "source", ["def read():\n    return {}\n", "def read(*, n={}):\n    return n\n"]
)
async def test_an_edited_module_is_keyed_by_the_code_that_ran(server, monkeypatch, source):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def restart():
        sys.modules.pop("prices", None)
        importlib.invalidate_caches()
        return ToolConfig("read", "", {}, importlib.import_module("prices").read, cache=True)

    Path("prices.py").write_text(source.format(1))
    loaded = restart()
    Path("prices.py").write_text(source.format(22))
    linecache.checkcache()
    assert (await ask(server, loaded)).result == 1
    assert (await ask(server, restart())).result == 22
    assert (await ask(server, restart())).cached_at


async def test_a_result_without_its_picture_does_not_stand_in_under_vision(server):
    draw = tool(name="draw", cache=True)(lambda: Image.new("RGB", (40, 40), "red"))
    await ask(server, draw)
    for _ in range(2):
        result = await ask(server, draw, vision=True)
        assert (len(result.files), result.cached_at) == (1, None)
    assert b"iVBOR" not in Path(".cascade/replay.sqlite").read_bytes()


#: Made by release 0.1.0 from this very source.
RELEASED_KEYS = ["049ec06e744f", "7af7b348ddb1", "08b459a119f6", "84bb825224f6"]
RATE = 2


def released_kinds():
    def by_year(year: int = 2026):
        return year

    return {
        "plain": by_year,
        "closure": in_closure(("a", 1)),
        "instance": Slotless("a").read,
        "partial": ToolConfig("read", "", {}, functools.partial(lambda v: v, {"a": [1]})),
        "global": lambda: RATE,
    }


class Slotless:
    def __init__(self, name):
        self.name, self.calls, self.unused = name, 0, []

    def read(self):
        self.calls += 1
        return self.name


def test_what_release_0_1_keyed_rightly_keeps_its_key():
    found = {}
    for name, handler in released_kinds().items():
        one = handler if isinstance(handler, Tool) else tool(name="read")(handler)
        found[name] = key_of_call(one, ToolCall("1", "read", {}), 20_000, False)
    # Release 0.1 took no account of globals, so its result for the last kind may be stale.
    assert [one[:12] for one in found.values()][:-1] == RELEASED_KEYS


def fitted_things():
    from scipy import interpolate, sparse
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeRegressor

    def fit(model, n):
        return model.fit([[0], [1], [2]], [0, 1, 2 + n])

    return {
        "line": lambda n: fit(LinearRegression(), n),
        "tree": lambda n: fit(DecisionTreeRegressor(random_state=0), n),
        "pipeline in a dict": lambda n: {
            "best": fit(make_pipeline(StandardScaler(), LinearRegression()), n)
        },
        "method": lambda n: fit(LinearRegression(), n).predict,
        "spline": lambda n: interpolate.CubicSpline([0, 1, 2], [0, 1, n]),
        "sparse": lambda n: sparse.csr_array([[1, n]]),
        "image": lambda n: Image.new("L", (2, 2), n),
        "partial": lambda n: functools.partial(np.dot, np.array([n])),
        "built-in method": lambda n: {"a": n}.get,
    }


def test_the_key_follows_a_global_object_of_any_library():
    for name, value in fitted_things().items():
        first, again, other = (key(as_global(value(n))) for n in (0, 0, 1))
        assert first == again != other, name


async def test_a_global_model_that_is_fitted_again_predicts_anew(server):
    namespace = {"__name__": "cell", "model": fitted_things()["line"](0)}
    exec("def predict(): return round(float(model.predict([[3]])[0]))", namespace)
    predict = tool(cache=True)(namespace["predict"])
    assert [(await ask(server, predict)).cached_at is None for _ in range(2)] == [True, False]
    namespace["model"].fit([[0], [1]], [0, 10])
    assert (await ask(server, predict)).result == 30
    namespace["model"].source = sqlite3.connect(":memory:")
    with pytest.warns(RuntimeWarning, match="not cached: `model` holds a Connection"):
        await ask(server, predict)


@pytest.mark.parametrize(
    ("body", "change", "counts"),
    [
        ("df.query('a > @limit')", "limit = 2", True),
        ("df.query(text)", "floor = 2", True),
        ("duckdb.sql('select a\\nfrom\\ndf')", "df.loc[0] = 7", True),
        ("duckdb.sql(text)", "sales.loc[0] = 7", True),
        ("globals()[text]", "floor = 2", True),
        ("settings.RATE", "settings.RATE = 2", True),
        ("settings.rate()", "settings.RATE = 2", True),
        ("rate()", "settings.RATE = 2", True),
        ("rate()", "exec('def rate(): return 9', vars(settings)); rate = settings.rate", True),
        ("settings.RATE", "settings.OTHER = 2", False),
        ("duckdb.sql('select a from df limit 1')", "limit = 2", False),
        ("f'The limit of df is {text}'", "df.loc[0] = 7; sales.loc[0] = 7", False),
    ],
)
def test_the_key_follows_names_in_text_and_in_the_users_modules(monkeypatch, body, change, counts):
    Path("settings.py").write_text("RATE = OTHER = 1\ndef rate():\n    return RATE\n")
    monkeypatch.syspath_prepend(Path.cwd())
    cell = {"df": pd.DataFrame({"a": [1]}), "sales": pd.DataFrame({"a": [1]})}
    exec("import duckdb, settings; from settings import rate; limit = floor = 1", cell)
    del sys.modules["settings"]
    exec(f"def read(text: str): return {body}", cell)
    one, call = tool(cell["read"]), ToolCall("1", "read", {"text": "sales where a > @floor"})
    before = key_of_call(one, call, 20_000, False)
    exec(change, cell)
    assert (key_of_call(one, call, 20_000, False) != before) == counts
