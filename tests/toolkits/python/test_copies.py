"""Whatever the code does, the user's values are as before, and the kept code gives its numbers."""

import contextlib
import gc
import io
import pickle
import random
import sqlite3
import tempfile
import threading
import weakref

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from cascade_nb import Agent, ScriptedModel, events, python_tool
from cascade_nb.testing import call
from cascade_nb.toolkits.python import arrays, scratch
from cascade_nb.toolkits.python.variables import note_on_copies
from tests.toolkits.python.test_tool import run, seen

pytestmark = pytest.mark.filterwarnings("ignore:you are shuffling")
PRELUDE = """
import collections, dataclasses, functools, random, types
import numpy as np, pandas as pd, polars as pl, pydantic
from cascade_nb import tool

class Rows(list): pass
class Table(dict): pass
class Frame(pd.DataFrame): pass
class Grid(np.ndarray): pass
class Slotted:
    __slots__ = ("item",)
    def __init__(self, item): self.item = item
class Forgetful:
    def __init__(self, item): self.item = item
    def __getstate__(self): return {"item": self.item, "saved": True}
@dataclasses.dataclass(frozen=True)
class Frozen:
    item: object
class Box(pydantic.BaseModel):
    item: object
Pair = collections.namedtuple("Pair", "item other")

def in_cell(item):
    cells = np.empty(1, object)
    cells[0] = item
    return cells

def with_attrs(item):
    frame = pd.DataFrame({"a": [1]})
    frame.attrs["item"] = item
    return frame
"""
#: A value, statements that change it, and an expression that shows all of it.
LEAVES = [
    ("[3, 1, 2]", ["@.sort()", "@.append(len(@))", "@[0] *= 2"], "@"),
    ("[{'p': n} for n in range(1001)]", ["for r in @: r['p'] *= 2"], "sum(r['p'] for r in @)"),
    ("{1, 2}", ["@.add(len(@) + 5)"], "sorted(@)"),
    ("bytearray(b'ab')", ["@[0] += 1"], "@"),
    ("np.arange(6.0).reshape(2, 3).T", ["@[0] += 1", "np.negative(@, out=@)"], "@.tolist()"),
    ("np.arange(3).view(Grid)", ["@[1] += 5"], "(type(@).__name__, @.tolist())"),
    (
        "np.ma.array([1, 2], mask=[0, 1], fill_value=0)",
        ["@.mask[0] ^= True", "@.data[0] += 1"],
        "repr(@)",
    ),
    ("np.random.default_rng(0)", ["@.random()"], "@.bit_generator.state"),
    (
        "pd.DataFrame({'a': [1, 2, 100], 's': list('xyz')})",
        ["@['a'] *= 10", "@.loc[0, 'a'] += 1", "@.index.name = 'n'", "@.s.values[0] += '!'"],
        "@.to_csv()",
    ),
    (
        "Frame({'g': pd.Categorical(list('abcab')), 'n': pd.array([1, 2, 3, 4, 5], 'Int64')})",
        [
            "np.random.shuffle(@.g.values)",
            "@.n.values[0] += 1",
            "@['g'] = @.g.cat.reorder_categories(@.g.cat.categories[::-1])",
        ],
        "(type(@).__name__, @.to_csv(), list(@.g.cat.categories))",
    ),
    ("pd.Series([1.5, 2.0])", ["@.iloc[0] += 1", "@.name = 'renamed'"], "@.to_csv()"),
    ("pl.DataFrame({'a': [1, 2]})", ["@[0, 'a'] += 1", "@.extend(@.head(1))"], "@.rows()"),
]
#: What holds a value, and the way back to it.
HOLDERS = [
    ("[0, @]", "@[1]"),
    ("(@,)", "@[0]"),
    ("{'k': @}", "@['k']"),
    ("Rows([@])", "@[0]"),
    ("Table(k=@)", "@['k']"),
    ("collections.defaultdict(list, k=@)", "@['k']"),
    ("collections.deque([@])", "@[0]"),
    ("types.SimpleNamespace(item=@)", "@.item"),
    *((f"{kind}(item=@)", "@.item") for kind in ("Slotted", "Forgetful", "Frozen", "Box")),
    ("Pair(@, 0)", "@.item"),
    ("in_cell(@)", "@[0]"),
    ("pd.DataFrame({'c': in_cell(@), 'n': 1})", "@.c.iloc[0]"),
    ("pl.Series('c', [Slotted(@)], pl.Object).to_frame()", "@['c'][0].item"),
    ("(lambda item: lambda: item)(@)", "@()"),
    ("(lambda item=@: item)", "@()"),
    ("functools.partial(lambda item: item, @)", "@()"),
    ("{'k': @}.get", "@('k')"),
    ("type('Kind', (), {'item': @})", "@.item"),
]
#: The user's own code, which reaches the global `@`, and the way to call it.
ROUTES = [
    ("def #(): return @", "#()"),
    ("def _#(): return @\ndef #(): return _#()", "#()"),
    ("@@functools.lru_cache(0)\ndef #(): return @", "#()"),
    ("@@tool\ndef #(): return @", "#()"),
    ("class C#:\n  def get(self): return @\n# = C#()", "#.get()"),
    ("class C#:\n  @@property\n  def it(self): return @\nclass #(C#): pass", "#().it"),
    ("# = [@]", "#[0]"),
    ("# = @", "#"),
]


def put(template, value):
    return "@".join(part.replace("@", value) for part in template.split("@@"))


def generated(seed):
    """The user's cell, the model's calls, and an expression that shows every value."""
    rng, cell, places = random.Random(seed), [PRELUDE], []
    for number in range(3):
        value, changes, shown = rng.choice(LEAVES)
        path = "@"
        for holder, back in rng.choices(HOLDERS, k=rng.randrange(5)):
            value, path = put(holder, value), put(path, back)
        route, through = (part.replace("#", f"f{number}") for part in rng.choice(ROUTES))
        cell += [f"v{number} = {value}", put(route, f"v{number}")]
        places += [(put(path, root), changes, shown) for root in (f"v{number}", through)]
    users = f"({', '.join(put(shown, path) for path, _, shown in places)})"
    calls = ["np.random.seed(0)"]
    for number in range(5):
        lines = []
        for line in range(rng.randrange(1, 4)):
            path, changes, shown = rng.choice(places)
            change, name = put(rng.choice(changes), path), f"m{number}{line}"
            kind = rng.choice(["change", "change", "alias", "function", "show", "loop", "call"])
            if kind in ("alias", "function"):
                is_alias = kind == "alias"
                lines.append(f"{name} = {path}" if is_alias else f"def {name}(): return {path}")
                places.append((name if is_alias else f"{name}()", changes, shown))
            elif kind == "loop":
                lines.append(f"if True:\n  {change}\n  1 / 0")
            elif kind == "call":
                lines.append(f"def {name}():\n  {change}\n  raise KeyError\n{name}()")
            else:
                lines.append(change if kind == "change" else f"print({put(shown, path)})")
            if kind in ("loop", "call"):
                break
        calls.append("\n".join(lines))
    calls.append(f"print('END', {', '.join(put(shown, path) for path, _, shown in places)})")
    return "\n".join(cell), calls, users


def made_by(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace


def printed_by(code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        exec(code, namespace)
    return stream.getvalue()


@pytest.mark.parametrize("seed", range(40))
def test_the_users_values_stay_and_the_code_agrees_with_the_run(seed, monkeypatch):
    """A third of the seeds lend every frame, as if it were large. Some undo no short statement."""
    if seed % 3 == 0:
        monkeypatch.setattr(arrays, "LARGE_BYTES", 0)
    if seed % 5 == 0:
        monkeypatch.setattr(scratch, "MOST_BYTES_UNDONE", 0)
    cell, calls, users = generated(seed)
    namespace = made_by(cell)
    before, split = repr(eval(users, namespace)), 1 + seed % len(calls)
    first = run(namespace, *calls[: split - 1])
    result = run(namespace, *calls[split - 1 :], after=first)
    assert [one for one in result.events if isinstance(one, events.Notice)] == []
    assert repr(eval(users, namespace)) == before
    errors = [one.error for one in first.tool_results + result.tool_results if one.error]
    expected = ("ZeroDivisionError", "KeyError", *["read-only", "NameError"] * (seed % 3 == 0))
    assert [error for error in errors if not any(one in error for one in expected)] == []
    if not result.tool_results[-1].error:
        in_code = printed_by(result.code, made_by(cell))
        assert in_code[in_code.index("END") :].strip() == seen(result)[-1]


@pytest.mark.parametrize("leaf", LEAVES, ids=lambda leaf: leaf[0][:20])
def test_the_users_values_pickle_as_before_and_the_changed_copy_is_named(leaf):
    value, changes, _ = leaf
    namespace = made_by(f"{PRELUDE}\nheld = [[[[{value}]]]]\nread = {value}")
    before = cloudpickle.dumps(namespace["held"])
    for change in changes:
        result = run(namespace, f"repr(read)\n{put(change, 'held[0][0][0][0]')}")
        assert result.tool_results[0].error is None
        assert cloudpickle.dumps(namespace["held"]) == before
        assert "changed a copy of held. " in note_on_copies(result.variables)
        assert "read" not in result.variables


FRAME = "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2, 100]})\n"
TOTAL = "def total(): return int(df.a.sum())\n"


@pytest.mark.parametrize(
    ("cell", "calls", "last"),
    [
        (TOTAL, ["df = df[df.a < 50]", "print(total())"], "3"),
        ("", ["d = df", "d['a'] *= 10", "print(df.a.sum())"], "1030"),
        ("twin = df.copy(deep=False)", ["df.loc[0, 'a'] = 0; print(twin.a.sum())"], "103"),
        ("a = df.a.to_numpy(copy=True); v = a[1:]", ["v[0] = 0", "print(a.sum())"], "101"),
        ("df.note = 'kept'", ["print(df.note)"], "kept"),
        ("n = 1\ndef bump():\n  global n\n  n += 1", ["bump()", "bump()", "print(n)"], "3"),
        ("from random import random, seed", ["seed(1)", "print(round(random(), 2))"], "0.13"),
        ("", ["print([df * 2 for df in df.a][0])"], "2"),
        ("", ["del df", "print('df' in globals())"], "False"),
        (
            "def stream(): yield from range(5)\nrows = stream()",
            ["for n in rows:\n  df['a'] += 1\n  1 / (1 - n)", "print(df.a.sum(), sum(rows))"],
            "109 9",
        ),
    ],
)
def test_one_number(cell, calls, last):
    namespace = made_by(FRAME + cell)
    result = run(namespace, *calls)
    assert seen(result)[-1] == printed_by(result.code, made_by(FRAME + cell)).strip() == last
    assert namespace["df"].a.tolist() == [1, 2, 100] and namespace.get("n", 1) == 1


def test_a_function_that_is_offered_by_name_reads_the_copy_of_its_global():
    home = made_by(FRAME + TOTAL + "def wipe(): df['a'] = 0")
    offered = {"sales": home["df"], "total": home["total"], "wipe": home["wipe"]}
    assert seen(run(offered, "wipe()", "print(total(), sales.a.sum())"))[-1] == "0 0"
    other = offered | {"df": pd.DataFrame({"a": [7]})}
    assert seen(run(other, "print(total())", "wipe()"))[0] == "103"
    assert home["total"]() == 103


def test_a_copy_that_is_taken_is_of_the_users_own_class_and_reads_their_variables():
    namespace = made_by(f"{FRAME}class Shop:\n  def rows(self): return len(df)\nshop = Shop()")
    result = run(namespace, "shop.name = 'A'; df = df.head(1); Shop.rate = 2", "shop.rows()")
    taken = result.variables["shop"]
    assert (seen(result)[1], type(taken), taken.rows()) == ("1", namespace["Shop"], 3)
    assert not hasattr(namespace["Shop"], "rate") and not vars(namespace["shop"])


def test_a_follow_up_sees_what_the_user_changed_though_an_alias_was_kept():
    namespace = made_by(FRAME)
    first = run(namespace, "d = df")
    namespace["df"].loc[0, "a"] = 1000
    assert seen(run(namespace, "print(df.a.sum(), d.a.sum())", after=first)) == ["1102 103"]


def test_what_cannot_be_copied_is_shared_and_the_approval_names_it():
    # Importing Dask makes every exception class that exists by then copyable, so this one is new.
    class Unloadable(Exception):
        def __init__(self, one, two):
            super().__init__(one)

    namespace = made_by("class Shop: pass\nshop = Shop()\ndef count(): return con.total_changes")
    con, file, odd = sqlite3.connect(":memory:"), tempfile.NamedTemporaryFile(), Unloadable(1, 2)  # noqa: SIM115
    vars(namespace["shop"]).update(lock=threading.Lock(), rows=[1])
    namespace |= {"con": con, "file": file, "odd": odd, "unused": (n for n in [1])}
    codes = ["[unused for unused in [1]]", "count()", "shop.rows.append(2); file.name, odd", "con"]
    steps, notes = iter([*(call("run_python", code=code) for code in codes), "Done."]), []
    agent = Agent(
        model=ScriptedModel(lambda request: next(steps)),
        tools=[python_tool(namespace)],
        approve=lambda asked: notes.append(asked.note) or True,
    )
    result = agent.run_sync("Go")
    assert notes[:2] == ["", "Shared with the code, because no copy can be made: con (Connection)."]
    assert all(one in notes[2] for one in ("file (", "odd (Unloadable)", "the lock in shop"))
    assert "unused" not in notes[3] and result.tool_results[3].result is con
    gc.collect()
    assert namespace["shop"].rows == [1] and open(file.name).close() is None


@pytest.mark.skipif(pd.__version__ < "3", reason="Older pandas does not copy on write.")
def test_a_large_frame_shares_its_memory_until_either_side_writes(monkeypatch):
    monkeypatch.setattr(arrays, "LARGE_BYTES", 0)
    columns = {
        "a": [1.0, 2.0],
        "g": pd.Categorical(["x", "y"]),
        "t": pd.to_datetime([0, 1], utc=True),
    }
    df = pd.DataFrame(columns, index=[5, 3])
    df["o"] = pd.Series(["p", 1], [5, 3], object)
    before = pickle.dumps(df)
    attempts = [
        "a = df.a.values; a.setflags(write=True); a[0] = 9",
        "df.g.values[0] = 'y'",
        "df.t.array[0] = df.t.array[1]",
        "df.o.array[0] = 0",
        "df.index.array[0] = 0",
    ]
    result = run({"df": df}, *attempts, "df['new'] = 1")
    assert all("df.copy()" in one.error for one in result.tool_results[:3])
    assert pickle.dumps(df) == before
    taken = result.variables["df"]
    assert np.shares_memory(taken.a.values, df.a.values)
    del result
    gc.collect()
    df.loc[5, "a"] = 10
    taken.loc[3, ["a", "g"]] = [20, "x"]
    assert (df.a.tolist(), taken.a.tolist(), df.g.tolist()) == ([10, 2], [1, 20], ["x", "y"])


def test_what_the_codes_own_threads_print_is_seen():
    code = (
        "import threading, concurrent.futures as cf, multiprocessing.pool as mp\n"
        "t = threading.Thread(target=lambda: print('a')); t.start(); t.join()\n"
        "cf.ThreadPoolExecutor(1).submit(print, 'b').result()\n"
        "with mp.ThreadPool(1) as pool: pool.apply(print, ['c'])"
    )
    assert seen(run({}, code)) == ["a\nb\nc"]


def test_a_daemon_thread_does_not_keep_the_runs_variables():
    done = threading.Event()
    code = "threading.Thread(target=done.wait, daemon=True).start()\nbig = np.ones(3)"
    big = weakref.ref(run({"threading": threading, "done": done, "np": np}, code).variables["big"])
    run({}, "1")  # The background loop holds its last task.
    gc.collect()
    is_freed = big() is None
    done.set()
    assert is_freed


@pytest.mark.parametrize(
    ("cell", "code", "named"),
    [
        ("import enum\nclass E(enum.Enum): a = [1]", "E.a.value", "the E in E"),
        ("import enum\ne = enum.Enum('E', {'a': [1]}).a", "e.value", "e (E)"),
        ("import numpy as np\nf = np.frompyfunc(lambda x: x, 1, 1)", "f(1)", "f (ufunc)"),
        ("m = memoryview(bytearray(1))", "m[0] = 1", "m (memoryview)"),
    ],
)
def test_a_value_that_hides_a_part_of_the_users_is_named_as_shared(cell, code, named):
    assert named in python_tool(made_by(cell)).approval_note({"code": code})
