import asyncio
import enum
import json
import re
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, ScriptedModel, WorkflowConfigurationError
from cascade_nb.blocks import as_text
from cascade_nb.display.blocks import as_html
from cascade_nb.operations.certify.certificate import CertifiedProgress
from cascade_nb.operations.certify.panel import panel
from tests.benchmarks.cascade_labels import invented, with_noise
from tests.support.kernel import Kernel
from tests.support.server import fail

Topic = Literal["topic 0", "topic 1", "topic 2", "topic 3", "<b>rare</b>"]
CASE = invented(900, np.random.default_rng(0))
FRAME = pd.DataFrame({"text": CASE.texts}, index=range(900, 0, -1))


def scripted(labels=CASE.labels, name="strong", price=(2, 10)):
    def answer(request):
        return json.dumps(labels[request.messages[0].content])

    return ScriptedModel(answer, name=name, price=price)


def serve(server, labels=CASE.labels):
    def answer(asked):
        label = labels[asked.prompt]
        return json.dumps({"value": label}) if label else fail(400, "Refused.")

    server.script = answer
    return server.model()


async def label(agent, frame=FRAME, **options):
    """The result, its certificate, and all events."""
    seen = []
    options = {"output": Topic, "agree": 0.95, "on_event": seen.append} | options
    result = await agent.map(frame, "{text}", **options)
    return result, result.attrs["cascade"]["certificate"], seen


def panel_text(event):
    return as_text(panel(event))


def panel_html(event):
    return as_html(panel(event))


def reports(seen):
    return [event for event in seen if isinstance(event, CertifiedProgress)]


def agreement(result, frame=FRAME, labels=CASE.labels):
    return np.mean(result.output.to_numpy() == frame.text.map(labels).to_numpy())


async def test_every_row_is_labelled_and_the_certificate_matches_the_bill(server):
    result, certificate, seen = await label(Agent(model=serve(server)))
    assert result.index.equals(FRAME.index) and set(result.status) == {"completed"}
    assert agreement(result) >= certificate["bound"] >= 0.95
    assert certificate["asked"] == len(server.asked) < 450
    assert certificate["sources"] == Counter(result.source)
    was_asked = FRAME.text.isin([asked.prompt for asked in server.asked])
    assert ((result.source == "classifier") == ~was_asked).all()
    assert certificate["cost"] == pytest.approx(float(server.bill)) == result.cost.sum()
    every_row = float(server.bill) / len(server.asked) * 900
    assert certificate["saved"] == pytest.approx(every_row - float(server.bill), rel=0.02)
    assert json.loads(json.dumps(certificate)) == certificate
    *under_way, done = map(panel_text, reports(seen))
    assert done.startswith("With 95% certainty, at least") and " saved" in done
    assert all(text.startswith("Not certified yet") and "saved" not in text for text in under_way)
    assert any("random rows checked" in text for text in under_way)


async def test_a_budget_ends_it_with_no_guesses_and_it_resumes_and_replays(server):
    model = serve(server)
    with pytest.warns(RuntimeWarning), cascade_nb.run(budget=0.05):
        cut, certificate, seen = await label(Agent(model=model, replay=True))
    assert certificate is None and server.bill <= 0.05 and len(server.asked) > 50
    assert set(cut.status) == {"completed", "budget"} and "classifier" not in set(cut.source)
    assert panel_text(reports(seen)[-1]).startswith("No certificate")
    assert reports(seen)[-1].so_far.asked == len(server.asked)

    agent = Agent(model=model, replay=True)
    whole, certificate, _ = await label(agent, concurrency=3)
    assert (
        len({asked.prompt for asked in server.asked}) == len(server.asked) == certificate["asked"]
    )
    again, replayed, _ = await label(agent)
    assert len(server.asked) == certificate["asked"] and again.equals(whole)
    assert replayed == certificate


@pytest.mark.parametrize("stage", ["learning", "auditing"])
async def test_a_stop_keeps_the_answers_and_gives_no_certificate(stage):
    model, partial = scripted(), []

    def stop(event):
        is_due = isinstance(event, CertifiedProgress) and event.stage == stage
        if is_due and event.so_far.asked and not task.cancelling():
            task.cancel()

    async def work():
        try:
            await label(Agent(model=model), on_event=stop)
        except asyncio.CancelledError as error:
            partial.append(error.partial)

    await (task := asyncio.create_task(work()))
    [result] = partial
    assert result.attrs["cascade"]["certificate"] is None
    assert Counter(result.status) == {
        "completed": len(model.requests),
        "stopped": 900 - len(model.requests),
    }


async def test_a_small_frame_is_asked_in_full_and_says_so():
    with pytest.warns(RuntimeWarning, match="about every row: with only 60 rows"):
        result, certificate, _ = await label(Agent(model=scripted()), FRAME[:60])
    assert set(result.source) == {"scripted/strong"}
    assert (certificate["asked"], certificate["bound"], certificate["saved"]) == (60, 1, 0)


async def test_with_no_signal_it_asks_every_row_and_says_so():
    labels = with_noise(CASE, 1, np.random.default_rng(0)).labels
    with pytest.warns(RuntimeWarning, match="nothing cheaper could be shown"):
        result, certificate, _ = await label(Agent(model=scripted(labels)), FRAME[:400])
    assert agreement(result, FRAME[:400], labels) == 1 and certificate["asked"] == 400


async def test_duplicates_are_asked_once_and_rows_with_no_label_keep_their_status(server):
    labels = CASE.labels | dict.fromkeys(CASE.texts[:900:60])
    frame = pd.DataFrame({"text": [*CASE.texts, None, *CASE.texts]})
    with pytest.warns(RuntimeWarning, match="did not complete"):
        result, certificate, _ = await label(Agent(model=serve(server, labels)), frame)
    assert len({asked.prompt for asked in server.asked}) == len(server.asked)
    assert result.status[900] == "skipped" and certificate["rows"] == 1800
    first, second = (part[["output", "source", "status"]] for part in (result[:900], result[901:]))
    assert first.equals(second.set_axis(first.index))
    assert certificate["failed"] == (result.status == "failed").sum() > 0
    assert result.source.isna().equals(result.status != "completed")
    assert certificate["copied"] == certificate["asked"] - certificate["failed"] / 2


async def test_a_rare_label_that_is_missed_is_named_and_stays_text():
    labels = CASE.labels | dict.fromkeys(CASE.texts[::50], "<b>rare</b>")
    with pytest.warns(RuntimeWarning, match="miss most rows of '<b>rare</b>' \\([^)]*\\)\\. "):
        _, certificate, seen = await label(Agent(model=scripted(labels)), agree=0.9)
    assert sum(one["rows"] for one in certificate["labels"]) == 900
    assert "&lt;b&gt;rare&lt;/b&gt; (mostly missed)" in panel_html(reports(seen)[-1])


async def test_a_cheaper_model_labels_what_the_classifier_cannot():
    labels = with_noise(CASE, 1, np.random.default_rng(0)).labels
    models = [scripted(labels, "cheap", (0.1, 0.4)), scripted(labels)]
    result, certificate, _ = await label(Agent(model=models))
    assert agreement(result, labels=labels) >= 0.95
    assert certificate["sources"]["scripted/cheap"] > 300 < 900 - len(models[1].requests)
    assert certificate["cost"] == pytest.approx(result.cost.sum()) and certificate["saved"] > 0


class Side(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Reading(pydantic.BaseModel):
    side: Side
    odd: bool | None


async def test_a_model_of_fields_from_polars():
    readings = {
        text: {"side": "low" if topic < "topic 2" else "high", "odd": topic[-1] in "13"}
        for text, topic in CASE.labels.items()
    }
    frame = pl.DataFrame({"text": CASE.texts})
    result = await Agent(model=scripted(readings)).map(frame, "{text}", output=Reading, agree=0.9)
    expected = [readings[text]["odd"] for text in CASE.texts]
    assert np.mean(result["odd"].to_numpy() == expected) >= 0.9
    assert (result["source"] == "classifier").sum() > 450


async def test_rows_that_differ_only_in_a_picture_are_not_duplicates():
    frame = pd.DataFrame({"text": [Image.new("L", (4, 4), shade) for shade in (0, 9, 0)]})
    model = ScriptedModel(["true"])
    with pytest.warns(RuntimeWarning, match="only 2 distinct prompts"):
        await label(Agent(model=model), frame, output=bool)
    assert len(model.requests) == 2


async def test_an_empty_frame():
    with pytest.warns(RuntimeWarning, match="nothing was asked"):
        result, _, seen = await label(Agent(model=scripted()), FRAME[:0])
    assert "source" in result.columns and panel_html(reports(seen)[-1])


class Explained(pydantic.BaseModel):
    good: bool
    why: str


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": None}, "needs output="),
        ({"output": int}, "It is int"),
        ({"output": list[Topic]}, "It is list"),
        ({"output": Explained}, "field 'why' is str"),
        ({"agree": 95}, "such as 0.95, not 95"),
        ({"agree": 0}, "above 0"),
        ({"agree": True}, "not True"),
        ({"agree": float("nan")}, "not nan"),
        ({"certainty": 1}, "under 1"),
        ({"repeats": 3}, "repeats="),
    ],
)
async def test_what_cannot_be_certified_is_refused_before_any_request(options, message):
    model = scripted()
    with pytest.raises(WorkflowConfigurationError, match=message):
        await label(Agent(model=model), **options)
    assert not model.requests


def test_the_magic_shows_the_certificate(server, tmp_path):
    serve(server)
    FRAME.to_csv(tmp_path / "rows.csv")
    with Kernel(tmp_path) as kernel:
        kernel.run("import pandas, typing\nrows = pandas.read_csv('rows.csv')")
        kernel.run("Topic = typing.Literal['topic 0', 'topic 1', 'topic 2', 'topic 3']")
        flags = f"{server.flags} --map rows --output Topic --agree 0.9 --certainty 0.99 --budget 1"
        cell = kernel.run(f"%%cascade {flags}\n{{text}}")
    for shown in (cell.html, cell.text):
        assert "With 99% certainty" in shown and f"{len(server.asked)} asked" in shown


async def test_the_certificate_names_the_model_whose_replies_were_replayed(server):
    old, new = Agent(model=serve(server), replay=True), server.model(name="new")
    await label(old)
    (earlier,), (provider,) = old.plan().providers, Agent(model=new).plan().providers
    provider.earlier_identities = [earlier.identity]
    result, certificate, _ = await label(old.replace(model=provider))
    assert certificate["model"] == earlier.label != provider.label
    assert set(result["source"]) == set(certificate["sources"]) == {earlier.label, "classifier"}


@pytest.mark.parametrize("broken", [20, 225])
async def test_rows_that_fail_in_the_template_count_against_the_bound(broken):
    frame = pd.DataFrame({"m": [{"k": text} for text in CASE.texts[:-broken]] + [{}] * broken})
    with pytest.warns(RuntimeWarning):
        result = await Agent(model=scripted()).map(frame, '{m["k"]}', Topic, agree=0.95)
    certificate = result.attrs["cascade"]["certificate"]
    right = np.mean(result.output.to_numpy() == [CASE.labels[text] for text in CASE.texts])
    assert (certificate["rows"], certificate["failed"]) == (900, broken)
    assert right >= certificate["bound"] >= min(0.95, 1 - broken / 900)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
async def test_failed_rows_are_asked_again_and_no_others(server):
    def script(asked):
        if asked.prompts[0] in refused or len(server.asked) in (3, 20, 60):
            refused.add(asked.prompts[0])
            return fail(400) if len(server.asked) != 20 else "junk"
        return json.dumps({"value": CASE.labels[asked.prompts[0]]})

    refused, server.script = set(), script
    agent = Agent(model=server.model(), replay=True)
    first, before, _ = await label(agent)
    asked = len(server.asked)
    assert before["failed"] == len(refused) == 3
    refused.clear()
    result, after, _ = await label(agent, retry_failed=True)
    assert len(server.asked) == asked + 3 and set(result.status) == {"completed"}
    assert after["failed"] == 0 and agreement(result) >= after["bound"] > before["bound"]
    assert after["cost"] == pytest.approx(float(server.bill)) == result.cost.sum()
    assert (await label(agent))[0].equals(result) and len(server.asked) == asked + 3


async def test_the_budget_that_it_advises_is_enough_and_a_sample_projects(server):
    agent = Agent(model=serve(server), replay=True)
    with pytest.warns(RuntimeWarning) as warned, cascade_nb.run(budget=0.02):
        await label(agent)
    with cascade_nb.run(budget=float(re.search(r"budget=([\d.]+)", str(warned[0].message))[1])):
        assert (await label(agent))[1]["bound"] >= 0.95
    with pytest.warns(RuntimeWarning):
        sample, _, _ = await label(agent, sample=20)
    assert sample.attrs["cascade"]["cost"]["projected"] == pytest.approx(
        900 * sample.cost.mean(), rel=0.1
    )
