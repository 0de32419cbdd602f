import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cascade_nb import Agent, ProviderConfigurationError, WorkflowConfigurationError
from cascade_nb.core.events import Progress
from cascade_nb.operations.certify import embedding
from tests.batch.certified.test_carrying import CASE, FRAME, Labeller, Topic, label

SAMPLE = Path(__file__).with_name("vectors-1.sql")
TEXTS = ["The parcel never came.", "My delivery is missing.", "Penguins eat krill."]


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """The texts that reach the real model. Their vectors are kept in a file of the test's own."""
    monkeypatch.setattr(embedding, "vectors_file", lambda: tmp_path / "vectors.sqlite")
    seen, batches = [], embedding.Encoder.batches

    def noted(self, texts):
        for batch, vectors in batches(self, texts):
            seen.extend(batch)
            yield batch, vectors

    monkeypatch.setattr(embedding.Encoder, "batches", noted)
    return seen


def embed(texts, warn=pytest.fail):
    return embedding.embed(texts, lambda *_: None, warn).astype(float)


def test_vectors_follow_meaning_and_any_text_has_one(embedded):
    vectors = embed([*TEXTS, "", "\ud800\0", "word " * 100_000, TEXTS[0]])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=0.01) and len(embedded) == 6
    assert vectors[0] @ vectors[1] > 0.3 + vectors[0] @ vectors[2]


def test_a_file_of_format_1_is_read_and_a_damaged_one_is_named(embedded):
    with closing(sqlite3.connect(embedding.vectors_file())) as db:
        db.executescript(SAMPLE.read_text())
    kept = embed(TEXTS[:1])
    assert not embedded
    embedding.vectors_file().write_text("Not a database. " * 100)
    warnings = []
    assert embed(TEXTS[:1], warnings.append)[0] @ kept[0] > 0.99
    assert len(warnings) == 1 and "vectors.sqlite" in warnings[0]


async def test_it_shows_progress_stops_and_embeds_each_row_once(embedded):
    model, shares, has_stopped = Labeller(), [], threading.Event()

    def hear(event):
        if isinstance(event, Progress):
            shares.append(event.fraction)
            if event.fraction and not has_stopped.is_set():
                has_stopped.set()
                task.cancel()

    options = {"agree": 0.9, "embed": True, "on_event": hear}
    task = asyncio.create_task(Agent(model=model).map(FRAME, "{text}", Topic, **options))
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(1)
    assert 0 < len(embedded) < 500 and not model.sent

    result, certificate, _ = await label(FRAME, False, embed=True, on_event=hear)
    assert np.mean(result.output.to_numpy() == FRAME.text.map(CASE.labels)) >= 0.9
    assert certificate["embeddings"] == embedding.REPOSITORY and shares[-1] == 1
    reworded = Labeller({f"Sort {text}.": topic for text, topic in CASE.labels.items()})
    await Agent(model=reworded).map(FRAME, "Sort {text}.", Topic, **options)
    assert sorted(embedded) == sorted(FRAME.text)


async def test_a_download_that_fails_costs_nothing(embedded, monkeypatch, tmp_path):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("cascade_nb.providers.local.download.Download.of", refuse)
    with pytest.raises(ProviderConfigurationError, match="needs the Hugging Face Hub"):
        await Agent(model=(model := Labeller())).map(FRAME, "{text}", Topic, agree=0.9, embed=True)
    assert not model.sent


@pytest.mark.parametrize(
    "form", [lambda one: one * 1e20, lambda one: pd.Series(list(np.tile(one + 5, 100)))]
)
async def test_given_vectors_follow_their_rows_through_skips_and_a_sample(form):
    random = np.random.default_rng(0)
    topics = random.integers(4, size=600)  # The texts tell nothing of these.
    frame = pd.DataFrame({"text": [None, *CASE.texts[1:600]]})
    labels = {text: f"topic {n}" for text, n in zip(frame.text, topics, strict=True)}
    vectors = np.eye(4)[topics] + random.normal(0, 0.05, (600, 4))
    vectors[0] = np.nan
    with pytest.warns(RuntimeWarning, match="Skipped"):
        result, _, sent = await label(frame, False, labels, embed=form(vectors), sample=500)
    assert len(sent) < 150
    assert np.mean(result.output.to_numpy() == frame.text[result.index].map(labels)) > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embed": True, "agree": None}, "needs agree"),
        ({"embed": np.ones((499, 8))}, r"each of the 500 rows.*\(499, 8\)"),
        ({"embed": np.ones(500)}, r"shape \(500,\)"),
        ({"embed": "all-MiniLM"}, "a str"),
        ({"embed": [[1], [1, 2]] * 250}, "no such array"),
        ({"embed": [[1.0]] * 499 + [[np.inf]]}, "row 499 has a NaN"),
    ],
)
async def test_bad_vectors_are_refused_before_any_request(options, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        await Agent(model=(model := Labeller())).map(
            FRAME, "{text}", Topic, **{"agree": 0.9} | options
        )
    assert not model.sent
