"""A certified table that is changed, replies that are stored already, and scoring what it gives."""

import json
import pickle
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pytest

import cascade_nb
from cascade_nb import Agent, Model, Replay, Reply, WorkflowConfigurationError, evaluate
from cascade_nb.operations.certify import memory
from cascade_nb.operations.certify.carrying import Snapshot
from cascade_nb.operations.certify.method import LAST
from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import store_at
from tests.benchmarks.cascade_labels import CHANGES, Case, invented, run, with_noise

Topic = Literal["topic 0", "topic 1", "topic 2", "topic 3"]
CASE = invented(700, np.random.default_rng(0))
FRAME = pd.DataFrame({"text": CASE.texts[:500]})
SAMPLE = Path(__file__).with_name("recording-1.jsonl")


class Labeller(Model):
    label, version = "labeller", "1"

    def __init__(self, labels=CASE.labels):
        # Attributes are part of the replay key, and this is one model whose answers can change.
        Labeller.labels, Labeller.sent = labels, []

    async def complete(self, request, context):
        self.sent.append(text := request.messages[0].content)
        return Reply(json.dumps(self.labels[text]))


async def label(frame, replay=True, labels=CASE.labels, **options):
    """The result, its certificate, and the texts that were sent."""
    model = Labeller(labels)
    result = await Agent(model=model, replay=replay).map(
        frame, "{text}", Topic, agree=0.9, **options
    )
    return result, result.attrs["cascade"]["certificate"], model.sent


def edited(frame, row, text):
    return frame.assign(text=frame.text.mask(frame.index == row, text))


async def test_an_edit_sends_that_row_alone_and_every_version_replays():
    first, before, _ = await label(FRAME)
    row = first.index[first.source == "classifier"][0]
    changed = edited(FRAME, row, CASE.texts[600])
    second, after, sent = await label(changed)
    assert sent == [CASE.texts[600]] and second.drop(row).equals(first.drop(row))
    assert (after["audits"], after["bound"]) == (before["audits"], before["bound"])
    assert (after["added"], after["dropped"], after["asked_for"]["updating"]) == (1, 1, 1)
    backwards, _, sent = await label(changed[::-1])
    assert not sent and backwards[::-1].equals(second)

    export_recording(store_at(Replay().path), Path("shared.jsonl"))
    for frame, result, certificate in ((FRAME, first, before), (changed, second, after)):
        again, same, _ = await label(frame, Replay("shared.jsonl", mode="only"))
        assert again.equals(result) and same == certificate


async def test_a_recording_of_format_1_carries_over():
    """It holds one run of `FRAME`."""
    result, certificate, sent = await label(FRAME[1:], Replay(SAMPLE, mode="only"))
    assert not sent and certificate["dropped"] == 1
    assert np.mean(result.output.to_numpy() == FRAME.text[1:].map(CASE.labels)) >= 0.9


async def test_related_tables_that_a_release_certified_apart_still_replay(monkeypatch):
    frames = FRAME, pd.DataFrame({"text": CASE.texts[20:530]})
    with monkeypatch.context() as patch:
        patch.setattr(memory, "_CERTIFIED", "unknown to this release")
        patch.setattr(memory, "closest", lambda *_: None)
        for frame in frames:
            await label(frame)
    assert [(await label(frame))[2] for frame in frames] == [[], []]


async def test_a_stored_reply_takes_the_place_of_a_guess():
    first, before, _ = await label(FRAME)
    guessed = FRAME[first.source == "classifier"][:30]
    odd = CASE.labels | dict.fromkeys(guessed.text[:3], "topic 0") | {guessed.text.iloc[3]: "junk"}
    with pytest.warns(RuntimeWarning):
        plain = await Agent(model=Labeller(odd), replay=True).map(guessed, "{text}", Topic)
    plain = plain[plain.status == "completed"]
    result, after, sent = await label(FRAME)
    assert not sent and after["asked_for"]["reusing"] == len(plain) == 29 and not after["failed"]
    assert result.output[plain.index].tolist() == plain.output.tolist()
    mended = np.sum(first.output[plain.index].to_numpy() != plain.output.to_numpy())
    assert mended and after["bound"] == pytest.approx(before["bound"] + mended / 500)
    assert (await label(FRAME))[1:] == (after, [])


async def test_an_audit_does_not_outlive_the_replies_that_it_rests_on():
    first, _, _ = await label(FRAME)
    swapped = {text: f"topic {3 - int(topic[-1])}" for text, topic in CASE.labels.items()}
    agent = Agent(model=Labeller(swapped), replay=Replay(mode="fresh"))
    await agent.map(FRAME[first.source != "classifier"], "{text}", Topic)
    result, certificate, _ = await label(FRAME, labels=swapped)
    assert np.mean(result.output.to_numpy() == FRAME.text.map(swapped)) >= certificate["bound"]


def test_the_bound_holds_after_any_change():
    """Some of the changes are made by one who knows which guesses are wrong."""
    held, carried = [], 0
    for seed in range(2):
        random = np.random.default_rng(seed)
        whole = with_noise(invented(1500, random), 0.04, random)
        first = run(Case(whole.texts[:1000], whole.labels), seed, 0.9)
        for change in CHANGES.values():
            case = whole._replace(texts=change(first, whole.texts[1000:]))
            after = run(case, seed, 0.9, earlier=Snapshot.of(first.method))
            bound = 1 - after.method.open_wrong / len(case.texts)
            held.append(after.agreement + 1e-9 >= bound >= 0.9 - 1e-9)
            carried += after.method.audits == first.method.audits
    assert all(held) and len(held) > carried >= len(held) / 2


def test_one_edit_of_5000_rows_and_many_new_ones():
    whole = invented(10_000, np.random.default_rng(1))
    first = run(whole._replace(texts=whole.texts[:5000]), 0)
    for texts, most in ((whole.texts[1:5001], 1), (whole.texts, first.asked[LAST])):
        after = run(whole._replace(texts=texts), 0, earlier=Snapshot.of(first.method))
        assert 0 < len(after.sent - first.sent) <= most and after.agreement >= 0.95
        unasked = set(first.given) & set(after.given) - after.sent
        assert all(after.given[text] == first.given[text] for text in unasked)


async def test_truth_scores_the_delivered_labels():
    gold = FRAME.text.map(CASE.labels)
    rows = FRAME.assign(gold=gold.where(FRAME.index % 5 > 0))
    model = Labeller(CASE.labels | dict.fromkeys(FRAME.text[1::40], "topic 0"))
    scores = await cascade_nb.evaluate_async(rows, "{text}", "gold", model, Topic, agree=0.9)
    paid = len(model.sent)
    result, certificate, sent = await label(FRAME)
    assert not sent and paid == certificate["asked"] < 300
    right = (result.output.to_numpy() == gold)[rows.gold.notna()]
    assert scores.table.accuracy[0] == pytest.approx(right.mean()) and right.mean() < 1
    assert scores.answers.iloc[:, -1].tolist() == result.output[rows.gold.notna()].tolist()
    assert list(scores.disagreements.index) == list(right.index[~right])
    assert scores.left_out == 100 and scores.trials[0].record["certificate"] == certificate
    assert "as delivered" in repr(pickle.loads(pickle.dumps(scores)))


def test_gold_rows_that_the_model_answered_before_flatter_the_score():
    rows = FRAME.assign(gold=FRAME.text.map(CASE.labels)[:50])
    evaluate(rows, "{text}", "gold", Labeller(), Topic)
    with pytest.warns(RuntimeWarning, match="of the gold rows got a stored reply"):
        evaluate(rows, "{text}", "gold", Labeller(), Topic, agree=0.9)
    with pytest.raises(WorkflowConfigurationError, match="cannot go with check"):
        evaluate(rows, "{text}", "gold", Labeller(), Topic, agree=0.9, check=lambda *_: True)


class Cheap(Labeller):
    label = "cheap"

    def __init__(self, labels):
        Cheap.labels, Cheap.sent = labels, []


async def test_a_cheaper_models_labels_carry_over():
    labels = with_noise(CASE, 1, np.random.default_rng(0)).labels
    results = []
    for frame in (FRAME, edited(FRAME, 0, CASE.texts[600])):
        agent = Agent(model=[Cheap(labels), Labeller(labels)], replay=True)
        results.append(await agent.map(frame, "{text}", Topic, agree=0.9))
    assert (Cheap.sent, Labeller.sent) == ([], [CASE.texts[600]])
    assert results[0][1:].equals(results[1][1:]) and sum(results[1].source == "cheap") > 100
