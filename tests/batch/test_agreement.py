"""For generated tables, failures, stops and budgets, all accounts of a job agree with the bill."""

import json
import random
import re
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
import pytest

import cascade_nb
from cascade_nb import Agent, evaluate_async, events
from cascade_nb.core.money import format_dollars
from cascade_nb.display.batch import BatchReport
from tests.batch.test_stopping import started
from tests.benchmarks.cascade_labels import invented
from tests.support.server import fail

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
Topic = Literal["topic 0", "topic 1", "topic 2", "topic 3"]
CASE = invented(260, np.random.default_rng(0))
WORDS = {"over the budget": "budget", "not run": "stopped"}


def table(chance, count):
    texts = chance.sample(CASE.texts, count)
    for n in chance.sample(range(1, count), count // 8):
        texts[n] = chance.choice([None, " ", texts[0]])
    return pd.DataFrame({"text": texts, "gold": [CASE.labels.get(t, "topic 0") for t in texts]})


def shown_in(report):
    """The statuses and the dollars in the last line of the view."""
    bundle = report.bundle(None, False)
    line = (bundle[0] if isinstance(bundle, list) else bundle)["text/plain"].splitlines()[-1]
    counts = re.findall(r"(\d+) ([a-z ]+)", re.split(" [|·] ", line)[0])
    return {WORDS.get(word, word): int(n) for n, word in counts}, re.search(r"\| (\$[\d.]+)", line)[
        1
    ]


def accounts(value):
    """The statuses in the frame, the records, and the dollars that the frame says it first cost."""
    if isinstance(value, pd.DataFrame):
        return Counter(value.status), [value.attrs["cascade"]], value.cost.sum()
    records = list(value.table.attrs["cascade"]["trials"].values())
    return Counter(value.runs.status), records, sum(one["cost"]["first_paid"] for one in records)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("operation", ["map", "agree", "evaluate"])
async def test_the_frame_the_view_the_record_and_the_bill_agree(server, operation, seed):
    chance = random.Random(f"{operation} {seed}")
    rows = table(chance, 260 if operation == "agree" else 24)
    bad = chance.sample(sorted(set(rows.text.dropna()) - {" "}), 4)
    answered, busy = Counter(), {chance.randrange(60) for _ in range(3)}

    def script(asked):
        text = asked.prompts[0]
        if len(server.asked) in busy:
            return fail(429)
        if text in bad:
            return fail(400) if bad.index(text) % 2 else "junk"
        answered[asked.model, text] += 1
        return json.dumps({"value": CASE.labels[text]})

    server.script = script
    agents = [Agent(model=server.model(name=name, max_tokens=40), replay=True) for name in "ab"]
    draws = chance.choice([None, 2]) if operation != "agree" else None

    def work(**options):
        if operation == "evaluate":
            return evaluate_async(rows, "{text}", "gold", agents, Topic, repeats=draws, **options)
        options |= {"agree": 0.8} if operation == "agree" else {"repeats": draws}
        return agents[0].map(rows, "{text}", Topic, **options)

    async def step(stop_after=None, budget=None, **options):
        report, heard, before = BatchReport(), Counter(), server.bill

        def on_event(event):
            report.add(event)
            if isinstance(event, events.RequestSent | events.Replayed):
                heard["replies"] += 1
                if heard["replies"] == stop_after:
                    task.cancel()

        with cascade_nb.run(budget=budget):
            task = started(work(on_event=on_event, concurrency=chance.choice([1, 8]), **options))
            value = await task
        billed, (statuses, records, first_cost) = float(server.bill - before), accounts(value)
        recorded = sum((Counter(one["counts"]["statuses"]) for one in records), Counter())
        assert shown_in(report) == (recorded, format_dollars(billed))
        if operation == "evaluate":  # A case with no text has no run, however far the job got.
            del recorded["skipped"]
            statuses, recorded = (
                {k: n for k, n in one.items() if k in ("completed", "failed")}
                for one in (statuses, recorded)
            )
        assert statuses == recorded
        assert sum(one["cost"]["paid"] for one in records) == pytest.approx(billed)
        assert sum(one["cost"]["first_paid"] for one in records) == pytest.approx(first_cost)
        assert billed <= first_cost + 1e-12 <= float(server.bill) + 2e-12
        return value, statuses.get("completed", 0), first_cost

    finished = 0
    for _ in range(4):
        stop_after, budget = chance.randint(1, 50), chance.uniform(0.002, 0.02)
        limits = chance.choice([(stop_after, None), (None, budget), (stop_after, budget)])
        value, completed, _ = await step(*limits)
        # A guessed label is no finished row, and a lower budget reaches fewer stored rows.
        assert limits[1] or completed >= finished or operation == "agree"
        finished = completed
    whole, _, first_cost = await step()
    assert first_cost == pytest.approx(float(server.bill))
    bad.clear()
    last, _, _ = await step(retry_failed=True)
    again, _, _ = await step()
    frames = [one if isinstance(one, pd.DataFrame) else one.answers for one in (last, again)]
    assert frames[0].equals(frames[1]) and set(accounts(last)[0]) <= {"completed", "skipped"}
    assert set(answered.values()) == {draws or 1}
    assert operation != "agree" or "classifier" in set(last.source)
