"""Every pair of the table flags, through the magic: each has an effect, or the line is refused."""

import asyncio
import functools
import itertools
import json
from typing import Literal

import pandas as pd
import pydantic
import pytest
from IPython.core.interactiveshell import InteractiveShell

from cascade_nb import Agent, Model, Reply, ScriptedModel, WorkflowConfigurationError, tool
from cascade_nb.notebook.magic.magics import CascadeMagics
from cascade_nb.notebook.magic.passes import Passes
from cascade_nb.notebook.magic.table_flags import TABLE_FLAGS
from cascade_nb.testing import call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
VALUES = {
    "concurrency": "1",
    "sample": "3",
    "seed": "1",
    "repeats": "2",
    "agree": "0.9",
    "certainty": "0.8",
    "truth": "gold",
    "field": "inner.two",
    "calls": "wanted",
    "check": "fine",
    "stubs": "fakes",
    "after": "earlier",
    "compare": "model,rival",
    "prompts": "other",
}
FLAGS = [flag.name for flag in TABLE_FLAGS if flag.name != "map"]


class Inner(pydantic.BaseModel):
    two: Literal["a", "b"]


class Closed(pydantic.BaseModel):
    gold: Literal["a", "b"]
    inner: Inner


class Listed(Closed):
    tags: list[str]


@tool
def look() -> str:
    """Look."""
    return "real"


def model_of(name, heard):
    class Recording(Model):
        label, version = name, "1"

        async def complete(self, request, context):
            heard.append(("sent", name, *(message.content for message in request.messages)))
            await asyncio.sleep(0.002)
            heard.append("answered")
            if request.messages[-1].content.endswith("row 0"):
                return Reply("No.", finish="refusal")
            if request.messages[-1].role == "user":
                return Reply(tool_calls=(call("look"),))
            return Reply(json.dumps({"gold": "a", "inner": {"two": "b"}, "tags": ["x", "y"]}))

    return Recording()


@pytest.fixture
def observe(monkeypatch):
    """What a line of flags sends and gives, or None if it is refused before any request."""
    monkeypatch.setattr("cascade_nb.display.view.show", lambda outputs: None)
    heard, earlier = [], Agent(model=ScriptedModel(["Hello."])).run_sync("Hi")
    rows = {
        "t": [f"row {n}" for n in range(5)],
        "gold": "a",
        "wanted": "look",
        "earlier": [earlier] * 5,
    }
    names = {"df": pd.DataFrame(rows), "look": look, "Closed": Closed, "Listed": Listed}
    names |= {name: model_of(name, heard) for name in ("model", "rival")}
    names |= {"fine": lambda row, result: True, "fakes": {"look": "fake"}, "other": "Other {t}"}
    shell = InteractiveShell(user_ns=names)
    magics = CascadeMagics(shell, Passes(shell))

    @functools.cache
    def observed(flags, output):
        line = f"--map df --model model --tools look --output {output} --out got --quiet "
        line += " ".join(f"--{name} {VALUES.get(name, '')}" for name in sorted(flags))
        heard.clear()
        try:
            # Without the store, `--retry-failed` has nothing to do, so it gets a second run.
            magics.cascade(f"{line} --fresh" * ("retry_failed" not in flags) or line, "Ask {t}")
        except WorkflowConfigurationError:
            assert not heard
            return None
        got = shell.user_ns["got"]
        frame = got if isinstance(got, pd.DataFrame) else got.table
        record = frame.attrs["cascade"]
        certificate = [
            one.get("certificate") for one in [record, *record.get("trials", {}).values()]
        ]
        sent = sorted(one for one in heard if one != "answered")
        at_once = any(a != "answered" != b for a, b in itertools.pairwise(heard))
        return frame.to_csv(), certificate, sent, at_once

    return observed


@pytest.mark.parametrize("base", [(), ("truth",), ("agree",)])
def test_each_flag_of_each_pair_has_an_effect_or_is_refused(observe, base):
    accepted, idle = set(), []
    for pair in itertools.combinations(sorted(set(FLAGS) - set(base)), 2):
        flags = frozenset({*base, *pair})
        output = "Listed" if "explode" in flags else "Closed"
        if (both := observe(flags, output)) is not None:
            accepted |= flags
            # Stored replies send nothing, so beside `--retry-failed` only the frame can differ.
            tested = ["retry_failed"] if "retry_failed" in pair else pair
            idle += [(name, *flags) for name in tested if observe(flags - {name}, output) == both]
    assert idle == []
    assert accepted >= {"sample", "seed", "concurrency", "retry_failed", *base}
    assert base or accepted == set(FLAGS)
