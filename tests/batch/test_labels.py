"""What a batch gives for a paper: details, draws, retries, columns and the methods record."""

import enum
import io
import json
import re
from dataclasses import dataclass
from typing import Literal

import pandas as pd
import polars as pl
import pydantic
import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, File, Reply, ScriptedModel, WorkflowConfigurationError
from cascade_nb.batch import sweep
from tests.batch.test_map import ECHO, echo, numbers
from tests.support.server import KEY, Say, fail, in_turn

pytestmark = pytest.mark.filterwarnings("ignore:.*did not complete")


class Score(pydantic.BaseModel):
    value: int
    reason: str


class Party(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


class Position(pydantic.BaseModel):
    economic: Score | None
    party: Party
    confidence: float = 0.5


POSITION = '{"economic": {"value": 3, "reason": "tax"}, "party": "left"}'


class Refuses(cascade_nb.Model):
    label, version, asked = "refuses", "1", 0

    async def complete(self, request, context):
        self.asked += 1
        return Reply("I cannot help.", finish="refusal", served_as="refuses-2026-01")


async def test_any_column_name_and_a_format_are_filled():
    frame = pd.DataFrame({"stars": [5], "Review Text": ["ok"], "price ($)": [2.5], 2024: ["y"]})
    prompt = '{stars}: {Review Text} {price ($):.2f} {2024} {{Review Text}} {"stars": 1}'
    assert (await ECHO.map(frame, prompt)).output[0] == '5: ok 2.50 y {Review Text} {"stars": 1}'


@pytest.mark.parametrize("typed", ["review text", "Reveiw Text", " stars ", "Review  Text:.9"])
async def test_a_near_miss_of_a_column_is_refused(typed):
    with pytest.raises(WorkflowConfigurationError, match="Did you mean '(Review Text|stars)'"):
        await ECHO.map([{"stars": 5, "Review Text": "ok"}], f"{{stars}} {{{typed}}}")


async def test_blank_text_is_skipped_unless_other_text_is_there():
    rows = [{"n": 1.0, "title": title, "body": " \n\xa0"} for title in ("", "Hi")]
    result = await ECHO.map(rows, "{n:.0f} {title}{body}")
    assert list(result.status) == ["skipped", "completed"]
    assert result.error[0] == "The row's {title} is blank."


async def test_a_shared_value_that_would_be_cut_is_refused(server):
    agent, variables = Agent(model=server.model()), {"codebook": "rule " * 5000}
    with pytest.raises(WorkflowConfigurationError, match="only part of {codebook}"):
        await agent.map(numbers(3), "{codebook} {n}", variables=variables)
    assert server.asked == []
    await agent.replace(max_result_chars=25_000).map(
        numbers(1), "{codebook}{n}", variables=variables
    )
    assert server.asked[0].prompt == variables["codebook"] + "0"


def png(shade):
    Image.new("L", (4, 4), shade).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.mark.parametrize(
    "held",
    [File, bytes, lambda data: Image.open(io.BytesIO(data)), lambda d: {"bytes": d, "path": ""}],
)
async def test_each_row_sends_its_own_image_after_the_shared_one(held):
    model = ScriptedModel(lambda request: " ".join(f.digest for f in request.messages[0].files))
    rows = [{"photo": held(png(shade)), "caption": ""} for shade in (1, 2)]
    variables = {"key": File(png(9))}
    result = await Agent(model=model).map(rows, "{key} {photo} {caption}", variables=variables)
    (key, one), (same_key, other) = result.output.str.split()
    assert key == same_key == variables["key"].digest and len({key, one, other}) == 3


async def test_details_tell_what_was_sent_and_replay_with_a_plain_batch(server):
    def script(asked):
        logprob = -0.5 if asked.body.get("logprobs") else None
        return Say("7" if asked.prompts[0] != "Row 2" else "x", logprob=logprob)

    server.script = script
    agent = Agent(model=server.model(), replay=True)
    await agent.map(numbers(1), "Row {n}", int)
    result = await agent.map(numbers(3), "Row {n}", int, details=True)
    assert list(result.prompt) == ["Row 0", "Row 1", "Row 2"]
    assert list(zip(result.reply, result.status, strict=True))[1:] == [
        ("7", "completed"),
        ("x", "failed"),
    ]
    assert len(server.asked) == 1 + 1 + 3
    tokens = result.input_tokens * 2 + result.output_tokens * 10
    assert list(tokens[1:] / 1e6) == pytest.approx(list(result.cost[1:]))
    assert result.confidence.isna()[0] and 0 < result.confidence[1] < 1


async def test_details_go_on_where_the_server_refuses_log_probabilities(server):
    server.script = lambda asked: fail(400, "logprobs: no") if "logprobs" in asked.body else "ok"
    result = await Agent(model=server.model()).map(numbers(20), "{n}", concurrency=1, details=True)
    assert set(result.output) == {"ok"} and len(server.asked) == 21


async def test_draws_are_independent_and_each_replays(server):
    server.script = lambda asked: f"{asked.prompt}/{len(server.asked)}"
    agent = Agent(model=server.model(temperature=1), replay=True)
    rows = numbers(2).set_axis(["a", "b"])
    plain = await agent.map(rows, "{n}")
    first = await agent.map(rows, "{n}", repeats=3, concurrency=1)
    assert (list(first.index), list(first.draw)) == (list("aaabbb"), [0, 1, 2] * 2)
    assert first.output.nunique() == 6 == len(server.asked)
    assert list(first.output[first.draw == 0]) == list(plain.output)
    more = await agent.map(rows, "{n}", repeats=4)
    assert list(more.output[more.draw < 3]) == list(first.output) and len(server.asked) == 8


async def test_draws_at_temperature_0_get_a_warning(server):
    with pytest.warns(RuntimeWarning, match="At temperature 0"):
        await Agent(model=server.model(temperature=0)).map(numbers(1), "{n}", repeats=2)


async def test_identical_prompts_are_counted_and_paid_once(server):
    agent = Agent(model=server.model(temperature=1), replay=True)
    for replayed in (0, 2):
        with pytest.warns(RuntimeWarning, match="8 rows had the same prompt"):
            result = await agent.map([{"n": n % 2} for n in range(10)], "{n}")
        record = result.attrs["cascade"]
        assert (record["counts"]["shared"], record["counts"]["replayed"]) == (8, replayed)
        assert record["cost"]["first_paid"] == pytest.approx(float(server.bill))
    assert len(server.asked) == 2


async def test_retry_failed_asks_for_the_failed_rows_alone(server):
    server.script = lambda asked: "junk" if asked.prompts[0] in "13" else asked.prompt
    agent, rows = Agent(model=server.model(), replay=True), [{"n": n} for n in (0, 1, 2, 3, 3)]
    with pytest.warns(RuntimeWarning, match="3 of 5 rows did not complete.*retry_failed=True"):
        await agent.map(rows, "{n}", int)
    server.script, server.asked = echo, []
    assert (await agent.map(rows, "{n}", int)).output.isna().sum() == 3 and not server.asked
    for retry in (True, True, False):
        result = await agent.map(rows, "{n}", int, retry_failed=retry)
        assert list(result.output) == [0, 1, 2, 3, 3]
        assert sorted(asked.prompt for asked in server.asked) == ["1", "3"]
    with pytest.raises(WorkflowConfigurationError, match="not stored"):
        await agent.replace(replay=False).map(rows, "{n}", retry_failed=True)


@pytest.mark.parametrize("output", [None, int])
async def test_a_refusal_fails_once(output):
    agent = Agent(model=(model := Refuses()), replay=True)
    for retry, asked in ((False, 1), (False, 1), (True, 2)):
        result = await agent.map(numbers(1), "{n}", output, details=True, retry_failed=retry)
        assert (result.status[0], result.output[0], model.asked) == ("failed", None, asked)
    assert result.model[0] == "refuses-2026-01"


async def test_a_higher_max_tokens_pays_for_the_cut_row_alone(server):
    server.script = lambda asked: "word " * (100 if asked.prompt == "3" else 1)
    with pytest.warns(RuntimeWarning, match="a higher max_tokens"):
        cut = await Agent(model=server.model(max_tokens=50), replay=True).map(numbers(6), "{n}")
    assert list(cut.index[cut.status == "truncated"]) == [3]
    whole = await Agent(model=server.model(max_tokens=500), replay=True).map(numbers(6), "{n}")
    assert set(whole.status) == {"completed"}
    assert [asked.prompt for asked in server.asked[6:]] == ["3"]


async def test_flatten_gives_the_same_columns_whatever_the_answers():
    rows = [{"j": POSITION}, {"j": '{"economic": null, "party": "right"}'}, {"j": "junk"}]
    result = await ECHO.map(rows, "{j}", Position, flatten=True, details=True)
    fields = ["economic.value", "economic.reason", "party", "output_confidence"]
    assert list(result.columns[:4]) == fields
    assert result["economic.value"].tolist() == [3, pd.NA, pd.NA]
    failed = await ECHO.map(rows[2:], "{j}", Position, flatten=True, details=True)
    assert list(failed.columns) == list(result.columns)
    assert (await ECHO.map(rows[:1], "{j}", Position)).economic[0] == Score(value=3, reason="tax")


@dataclass
class Tree:
    counts: dict[str, int]
    child: "Tree | None" = None


async def test_flatten_takes_dataclasses_dicts_and_types_that_hold_themselves():
    rows = [{"j": '{"counts": {"a": 1}}'}, {"j": '{"counts": {"b": 2}, "child": {"counts": {}}}'}]
    result = await ECHO.map(rows, "{j}", Tree, flatten=True)
    assert list(result.columns[:3]) == ["counts.a", "counts.b", "child"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("number", [1234567890123456789, 10**30])
async def test_whole_numbers_stay_exact_beside_a_gap(frame, number):
    result = await ECHO.map(frame({"j": [str(number), None]}), "{j}", int)
    assert str(result["output"][0]) == str(number)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
async def test_half_an_emoji_costs_no_row(server, frame):
    server.script = lambda asked: "cut \ud83d" if asked.prompt == "1" else "fine"
    agent = Agent(model=server.model(), replay=True)
    for _ in range(2):
        result = await agent.map(frame({"n": [0, 1]}), "{n}", details=True)
        assert result["output"][0] == "fine" and re.fullmatch("cut .", result["output"][1])
    (result.to_parquet if frame is pd.DataFrame else result.write_parquet)("labels.parquet")


async def test_polars_gives_polars_with_the_same_prompts():
    frame = pl.DataFrame(
        {"x": pl.Series([0.1, None, float("nan")], dtype=pl.Float32), "tags": [["a"], [], []]}
    )
    result = await ECHO.map(frame.lazy(), "{x} {tags}")
    assert result["output"].to_list() == ['0.1 ["a"]', None, None]
    assert (await ECHO.map(frame.to_pandas(), "{x} {tags}")).output[0] == result["output"][0]
    typed = await ECHO.map(pl.DataFrame({"j": [POSITION] * 4}), "{j}", Position, sample=2)
    assert typed.select("row", "economic", "party").row(1) == (
        2,
        {"value": 3, "reason": "tax"},
        "left",
    )
    assert typed.attrs["cascade"]["counts"]["rows_in_table"] == 4


async def test_a_seed_makes_a_random_sample_that_a_larger_one_holds():
    async def sample(count, seed):
        return list((await ECHO.map(numbers(1000), "{n}", sample=count, seed=seed)).index)

    few = await sample(10, 1)
    assert few == sorted(set(few)) == await sample(10, 1) != await sample(10, 2)
    assert len(few) == 10 and set(few) < set(await sample(30, 1))


@pytest.mark.parametrize(
    "options",
    [{"seed": 1}, {"repeats": 0}, {"repeats": True}, {"details": "no"}, {"certainty": 0.9}],
)
async def test_bad_options_are_refused(options):
    with pytest.raises(WorkflowConfigurationError, match=next(iter(options))):
        await ECHO.map(numbers(1), "{n}", **options)


async def test_the_methods_record_is_json_that_survives_a_file_and_holds_no_secret(server):
    server.script = lambda asked: '"a"'
    extra = {"top_p": 0.9, "user": "secret-1"}
    url = server.url.replace("//", "//me:secret-2@") + "/secret-3/v1"
    model = server.model(base_url=url, temperature=0.2, extra_body=extra)
    agent = Agent(model=model, instructions="Code it.", replay=True)
    variables = {"codebook": "a is a", "unused": "secret-4"}
    first, again = [
        await agent.map(
            [{"t": "x"}, {"t": None}], "{codebook} {t}", Literal["a"], variables=variables
        )
        for _ in range(2)
    ]
    record = again.attrs["cascade"]
    assert json.loads(text := json.dumps(record, allow_nan=False)) == record
    assert "secret" not in text and KEY not in text
    assert record["template"] == "{codebook} {t}" and "a is a" not in text
    assert record["variables"]["codebook"]["characters"] == 6
    assert record["instructions"] == server.asked[0].system and record["schema"]["properties"]
    assert record["models"][0]["temperature"] == 0.2
    assert record["models"][0]["extra_body"]["top_p"] == 0.9
    assert record["counts"]["statuses"] == {"completed": 1, "skipped": 1}
    assert record["versions"]["cascade_nb"] == cascade_nb.__version__
    assert record["cost"]["paid"] == 0 < record["cost"]["first_paid"]
    dates = first.attrs["cascade"]["dates"]
    assert dates["started"] <= record["dates"]["first_reply"] <= dates["finished"]
    again.to_parquet("labels.parquet")
    assert pd.read_parquet("labels.parquet").attrs["cascade"] == record


async def test_an_outage_is_announced_while_it_lasts(server, monkeypatch, recwarn):
    monkeypatch.setattr(sweep, "SILENT_SECONDS", 0)
    replies, warned_by_then = in_turn(fail(503, retry_after=0.05), fail(503), "ok"), []

    def script(asked):
        warned_by_then.append(sum("is paused" in str(one.message) for one in recwarn))
        return replies(asked)

    server.script = script
    await Agent(model=server.model()).map(numbers(1), "{n}")
    assert warned_by_then == [0, 1, 1]
