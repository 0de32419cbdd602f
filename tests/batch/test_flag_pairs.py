"""Every pair of the magic's flags: each flag has an effect, or the line is refused.

A flag has an effect if leaving it out changes the result, or what a run is given: its question,
models, tools, limits or store. That runs obey these is tested with each of them.
"""

import asyncio
import functools
import itertools
import json
from collections import Counter
from typing import Literal

import pandas as pd
import pydantic
import pytest
from IPython.core.interactiveshell import InteractiveShell

from cascade_nb import Agent, IncompleteError, Reply, ScriptedModel, Usage, events, tool
from cascade_nb.assembly import broadcast
from cascade_nb.core.context import current_context
from cascade_nb.exceptions import ProviderConfigurationError, WorkflowConfigurationError
from cascade_nb.models.wire.http import HttpProvider
from cascade_nb.notebook.magic.flags import FLAGS
from cascade_nb.notebook.magic.magics import CascadeMagics
from cascade_nb.notebook.magic.passes import Passes
from cascade_nb.notebook.magic.table_flags import TABLE_FLAGS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
#: A value other than the default for each flag that takes one. A new flag fails until it has one.
EXAMPLES = """
    model=rival api_base={url}/other api_key_name=OTHER_KEY price=2,10 max_tokens=77 temperature=1
    effort=low agent=helper system=Briefly tools=peek data=df docs=papers mode=legacy_eager budget=9
    max_iterations=3 max_steps=4 max_tool_calls=50 max_seconds=500 max_result_chars=5000 chat=talk
    cells=1 output=Closed out=got result=look=other map=df concurrency=1 sample=2 seed=1 repeats=2
    agree=0.9 certainty=0.8 truth=gold field=inner.two calls=wanted check=fine stubs=fakes
    after=earlier compare=usual,third prompts=other
"""
VALUES = dict(example.split("=", 1) for example in EXAMPLES.split())
#: The flags without which a flag has nothing to act on.
NEEDS = {flag.name: ["map"] for flag in TABLE_FLAGS if flag.name != "map"} | {
    "trust": ["python"],
    "seed": ["sample"],
    "flatten": ["map", "output"],
    "explode": ["map", "output"],
    "agree": ["map", "output"],
    "certainty": ["agree"],
    "embed": ["agree"],
    "field": ["truth", "output"],
    "stubs": ["check"],
    "after": ["check"],
    "compare": ["check"],
    "prompts": ["check"],
}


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


def peek() -> str:
    """Peek."""
    return "real"


def with_needs(*names):
    return frozenset(names).union(*(with_needs(*NEEDS.get(name, ())) for name in names))


def given_to_run(start):
    context = current_context()
    plan, store = context.plan, context.plan.store
    return repr(
        [
            (start.prompt, start.budget and round(start.budget), start.max_tool_calls),
            (bool(start.max_seconds), plan.max_iterations, plan.max_result_chars, plan.strict),
            [getattr(one, "config", one.label) for one in plan.providers],
            [
                (name, one.approval is not False and not context.stepping)
                for name, one in plan.tools.items()
            ],
            (
                plan.system,
                plan.eager,
                plan.vision,
                plan.stubs and list(plan.stubs),
                bool(plan.output),
            ),
            (store and bool(store.oldest_accepted), context.stepping),
        ]
    )


async def reply(self, request, context):
    for _ in range(3):  # Long enough for the next row to begin.
        await asyncio.sleep(0)
    if request.messages[-1].content.endswith("row 0"):
        return Reply("No.", finish="refusal", usage=Usage(9, 9))
    answer = {"gold": "a", "inner": {"two": "b"}, "tags": ["x", "y"]}
    return Reply(json.dumps(answer), usage=Usage(9, 9))


@pytest.fixture
def observe(monkeypatch, server, tmp_path, capsys):
    """What a line of flags does, or None if it is refused before any request."""
    heard, earlier = [], Agent(model=ScriptedModel(["Hello."])).run_sync("Hi")

    def hear(event):
        if isinstance(event, events.RunStarted):
            heard.append(given_to_run(event))
        elif isinstance(event, events.RunFinished):
            heard.append(None)

    monkeypatch.setattr(broadcast, "observers", [hear])
    monkeypatch.setattr(HttpProvider, "complete", reply)
    monkeypatch.setattr("cascade_nb.display.view.show", lambda outputs: None)
    monkeypatch.setattr("cascade_nb.operations.evaluate.exhibit.chart", lambda *trials: [])
    monkeypatch.setattr("builtins.input", lambda prompt="": "y")
    monkeypatch.setenv("OTHER_KEY", "sk-other-0123456789")
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "one.txt").write_text("One.")
    rows = {
        "t": ["row 0", "row 1", "row 2"],
        "gold": "a",
        "wanted": "none",
        "earlier": [earlier] * 3,
    }
    names = {
        name: server.model(name=name, price=(0, 0), api_key=None)
        for name in ("usual", "rival", "third")
    }
    names |= {"df": pd.DataFrame(rows), "t": "this", "url": server.url, "look": look, "peek": peek}
    names |= {
        "Closed": Closed,
        "Listed": Listed,
        "helper": Agent(model=names["third"], role="Aide", tools=[look]),
    }
    names |= {
        "fine": lambda row, result: len(result.messages) == 2,
        "fakes": {"look": "fake"},
        "other": "Other {t}",
    }
    shell = InteractiveShell(user_ns=names)
    shell.history_manager.input_hist_raw.append("x = 1")
    magics = CascadeMagics(shell, Passes(shell))
    magics.set_defaults({"model": "usual"})

    @functools.cache
    def observed(flags, output):
        values = VALUES | {"output": output}
        line = " ".join(
            f"{FLAGS[name].spelling} {values[name] if FLAGS[name].kind else ''}"
            for name in sorted(flags)
        )
        # `--retry-failed` acts on what an earlier run stored.
        for _ in range(1 + ("retry_failed" in flags)):
            heard.clear()
            magics.space.forget_runs()
            shell.user_ns.pop("got", None)
            capsys.readouterr()
            try:
                magics.cascade(line, "Ask {t}")
            except (WorkflowConfigurationError, ProviderConfigurationError):
                assert not heard
                return None
            except IncompleteError:
                assert "strict" in flags
        got = magics.space.last_outcome
        frame = getattr(got, "table", got)
        record = getattr(frame, "attrs", {}).get("cascade", {})
        return (
            Counter(heard),
            any(a and b for a, b in itertools.pairwise(heard)),  # Runs went side by side.
            frame.to_csv() if record else repr(got.output),
            [one.get("certificate") for one in [record, *record.get("trials", {}).values()]],
            (
                "got" in shell.user_ns,
                bool(capsys.readouterr().out),
                bool(magics.space.chats._turns),
            ),
        )

    return observed


def test_each_flag_of_each_pair_has_an_effect_or_is_refused(observe):
    accepted, idle = {}, []
    for pair in itertools.combinations_with_replacement(FLAGS, 2):
        for flags in {frozenset(pair), with_needs(*pair)}:
            output = "Listed" if "explode" in flags else "Closed"
            if (both := observe(flags, output)) is None:
                continue
            accepted |= dict.fromkeys(flags - accepted.keys(), (flags, output))
            # A batch has no tools unless it is given some, so there `--no-tools` holds already.
            tested = set(pair) - ({"no_tools"} if "map" in flags else set())
            idle += [(name, *flags) for name in tested if observe(flags - {name}, output) == both]
    assert idle == []
    assert accepted.keys() == FLAGS.keys() - {"result"}  # Only `%cascade fork` takes that one.
    # If the same line could differ from itself, every flag would seem to have an effect.
    assert all(observe.__wrapped__(*line) == observe(*line) for line in accepted.values())
