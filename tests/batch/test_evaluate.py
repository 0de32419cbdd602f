import datetime
import enum
import json
import math
import pickle
import random
import threading
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import cascade_nb
from cascade_nb import ScriptedModel, WorkflowConfigurationError, evaluate, evaluate_async
from cascade_nb.operations.evaluate import scores
from tests.support.server import Say, fail

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LABELS = ("negative", "neutral", "positive")
Mood = Literal[LABELS]
ECHO = ScriptedModel(lambda request: request.messages[0].content)


def saying(answers, name, **options):
    """A model that gives row N, asked as "N", the Nth answer."""
    return ScriptedModel(
        lambda request: json.dumps(answers[int(request.messages[0].content.split()[-1])]),
        name=name,
        **options,
    )


def noisy(truth, share, chance):
    return [chance.choice([*LABELS, "junk"]) if chance.random() < share else one for one in truth]


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_scikit_learn_and_scipy(seed):
    chance = random.Random(seed)
    truth = chance.choices(LABELS, [1, 2, 5], k=80)
    answers = {"weak": noisy(truth, 0.6, chance), "strong": noisy(truth, 0.1, chance)}
    rows = pd.DataFrame({"n": range(80), "gold": truth})
    models = [saying(given, name) for name, given in answers.items()]
    result = evaluate(rows, "{n}", truth="gold", models=models, output=Mood)
    assert list(result.table.model) == ["scripted/weak", "scripted/strong"]
    right = {name: np.equal(given, truth) for name, given in answers.items()}
    for line, (name, given) in zip(result.table.itertuples(), answers.items(), strict=True):
        interval = binomtest(right[name].sum(), 80).proportion_ci()
        assert line.failed == given.count("junk")
        assert line[3:8] == pytest.approx(
            (
                metrics.accuracy_score(truth, given),
                *interval,
                metrics.cohen_kappa_score(truth, given),
                metrics.f1_score(truth, given, labels=LABELS, average="macro"),
            )
        )
        matrix = result.confusions[line.model][list(LABELS)]
        assert (matrix == metrics.confusion_matrix(truth, given, labels=LABELS)).all(axis=None)
    wins, losses = (right["strong"] > right["weak"]).sum(), (right["strong"] < right["weak"]).sum()
    assert result.differences[0][1].p_value == pytest.approx(
        3 * binomtest(wins, wins + losses).pvalue
    )
    assert list(result.disagreements.index) == list(rows.index[~(right["weak"] & right["strong"])])
    assert "scripted/strong beats scripted/weak by more than chance" in result.verdict
    assert result.baseline.scores.accuracy == truth.count("positive") / 80


@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.98])
def test_the_intervals_cover_the_truth_at_their_rate(rows, accuracy):
    draws = pd.Series(np.random.default_rng(0).binomial(rows, accuracy, 20_000)).value_counts()
    intervals = {right: scores.interval(right, rows) for right in draws.index}
    covered = sum(draws[k] for k, (low, high) in intervals.items() if low <= accuracy <= high)
    assert 0.945 <= covered / 20_000 <= (0.99 if rows == 200 else 0.999)


def test_the_best_of_equals_is_rarely_called_better():
    chance, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        best, *rest = sorted((chance.random((5, 100)) < 0.8).tolist(), key=sum, reverse=True)
        alarms += any(scores.compare(best, other, 5).is_real for other in rest)
    assert alarms <= 0.05 * 300


class Colour(enum.Enum):
    DARK_RED = "r"
    BLUE = "b"


@pytest.mark.parametrize(
    ("output", "answers", "typed"),
    [
        (Mood, ['"positive"', '"neutral"'], [" Positive\xa0", "\ufeffNEUTRAL"]),
        (Literal[1, 2], ["1", "2"], ["1", 2.0]),
        (Literal["1", "2"], ['"1"', '"2"'], [1, " 2.0"]),
        (int, ["10", "2"], ["10 ", 2.0]),
        (bool, ["true", "false", "true"], ["Yes", 0.0, np.True_]),
        (Colour, ['"r"', '"b"'], ["dark_red", "B"]),
        (Mood | None, ["null", '"neutral"'], ["none", "neutral"]),
        (Literal["a", "A"], ['"a"', '"A"'], ["a", "A"]),
        (
            datetime.date,
            ['"2024-03-01"', '"2024-03-02"'],
            [pd.Timestamp("2024-03-01"), "2024-03-02 "],
        ),
        (
            datetime.datetime,
            ['"2024-03-01T09:00Z"', '"2024-03-01T09:00"'],
            [pd.Timestamp("2024-03-01T10:00+01:00"), np.datetime64("2024-03-01T09:00")],
        ),
        (
            list[Mood],
            ['["neutral", "positive"]', "[]", '["neutral"]'],
            ["Positive, neutral", "none", np.array(["neutral"])],
        ),
        (set[str], ['["a, b", "c"]', '["c"]', '["c", "d"]'], ["c; a, b", "['c']", "D|c"]),
        (float, ["0.00009", "1e16", "0.00002"], [0.00009, 1e16, "2e-05"]),
        (None, [".5", "5", "3.0"], ["0.5", "5", "3"]),
        (None, ["**.25**", "25.", "3.10"], [0.25, 25, 3.1]),
        (str, ['"01067"', '"1067"'], ["01067", "1067"]),
        (None, ["3.10", "3.1."], ["3.10", "3.1"]),
        (None, [".NET", "net"], [".net", "net"]),
        (None, ["**Spam.**", "not  spam", "3"], ["spam", "Not Spam", 3.0]),
    ],
)
def test_gold_labels_as_people_type_them(output, answers, typed):
    rows = [{"says": says, "gold": gold} for says, gold in zip(answers, typed, strict=True)]
    wrong = {"says": answers[0], "gold": typed[1]}
    blanks = [{"says": "x", "gold": blank} for blank in (None, " ", math.nan)]
    result = evaluate([*rows, wrong, *blanks], "{says}", "gold", ECHO, output)
    assert (result.table.accuracy[0], result.left_out) == (len(rows) / (len(rows) + 1), 3)
    assert list(result.disagreements.index) == [len(rows)]
    assert "Left out for want of a gold label: 3" in repr(result)


class Two(pydantic.BaseModel):
    mood: Mood
    spam: bool


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"rows": [{"t": "x", "gold": "Postive"}]},
            r"'Postive' \(1 row\).*Did you mean 'positive'",
        ),
        ({"output": int}, "must answer a number"),
        ({"truth": "glod"}, "Did you mean 'gold'"),
        ({"rows": [{"t": "x", "gold": None}]}, "No row has a gold label"),
        ({"prompt": {"fine": "{t}", "leaks": "{t} {gold}"}}, "holds the right answer"),
        ({"prompt": "{row}"}, "holds the right answer"),
        ({"prompt": {"fine": "{t}", "typo": "{tt}"}}, "no column or variable"),
        ({"output": Two}, "Give field="),
        ({"output": dict[str, Mood]}, "is neither"),
        ({"rows": [{"t": "x", "gold": ["neutral"]}]}, "make output= a list"),
        ({"truth": None}, "nothing to score"),
        ({"models": []}, "is empty"),
    ],
)
def test_a_mistake_is_refused_before_any_request(server, changes, message):
    arguments = {"rows": [{"t": "x", "gold": "neutral"}], "prompt": "{t}", "truth": "gold"}
    with pytest.raises(WorkflowConfigurationError, match=message):
        evaluate(**arguments | {"models": server.model(), "output": Mood} | changes)
    assert server.asked == []


async def test_it_can_be_awaited_and_takes_polars_and_one_field_of_a_model():
    rows = pl.DataFrame({"says": ['{"mood": "neutral", "spam": true}'], "spam": ["no"]})
    by_name = await evaluate(rows, "{says}", "spam", ECHO, Two)
    rows = rows.with_columns(spam=pl.lit("neutral"))
    by_field = await evaluate_async(rows, "{says}", "spam", ECHO, Two, field="mood")
    assert (by_name.table.accuracy[0], by_field.table.accuracy[0]) == (0, 1)


def test_one_budget_covers_it_all_and_it_replays(server):
    server.script = lambda asked: fail(400) if asked.prompt == "b 3" else '"neutral"'
    server.prices = {"dear": (20, 10)}
    rows = [{"n": n, "gold": "neutral"} for n in range(10)]
    models = [server.model(name="cheap"), server.model(name="dear")]

    def run():
        return evaluate(rows, {"a": "a {n}", "b": "b {n}"}, "gold", models, Mood)

    with pytest.warns(RuntimeWarning, match="budget ran out"), cascade_nb.run(budget=0.06):
        part = run()
    assert server.bill <= 0.06 and part.table.unfinished.iloc[-1] > 0 == part.table.unfinished[0]
    assert list(part.table.accuracy.isna()) == list(part.table.unfinished > 0)
    assert "unfinished" in part._repr_mimebundle_()["text/html"]
    table, bill = run().table, server.bill
    assert list(table.prompt + table.model.str[11:]) == ["acheap", "adear", "bcheap", "bdear"]
    assert (list(table.accuracy), list(table.failed)) == ([1, 1, 0.9, 0.9], [0, 0, 1, 1])
    assert (table.cost_per_1000 * (10 - table.failed)).sum() / 1000 == pytest.approx(float(bill))
    again = run()
    assert again.table.equals(table) and server.bill == bill and "replayed]" in repr(again)


def test_its_display_keeps_labels_as_text():
    rows = [{"says": "<b>x</b>", "gold": gold} for gold in ("<b>x</b>", "<script>")]
    priced = ScriptedModel(lambda request: request.messages[0].content, price=(2, 10))
    rows += rows[:1]  # The sample has no interval, which the chart must do without.
    html = evaluate(rows, "{says}", "gold", {"$a$ <i>": priced}, sample=2)._repr_mimebundle_()[
        "text/html"
    ]
    assert "<script>" not in html and "<i>" not in html and "&lt;script&gt;" in html
    assert all(part in html for part in ("Confusion matrix", "data:image/png", "not a real model"))


async def test_replies_of_an_earlier_model_are_scored_under_its_name(server):
    rows = pd.DataFrame({"n": range(3), "gold": LABELS})
    server.script = lambda asked: json.dumps({"value": LABELS[int(asked.prompt)]})
    old, new = server.model(name="old"), server.model(name="new")
    await evaluate_async(rows, "{n}", "gold", old, Mood)
    earlier, provider = cascade_nb.Agent(model=[old, new]).plan().providers
    provider.earlier_identities = [earlier.identity]
    (trial,) = (await evaluate_async(rows, "{n}", "gold", provider, Mood)).trials
    assert trial.name == f"{provider.label} (replies of {earlier.label})"
    assert trial.scores.accuracy == 1


def test_a_list_of_labels_agrees_with_scikit_learn():
    chance = random.Random(0)
    truth, given = ([chance.sample(LABELS, chance.randrange(3)) for _ in range(40)] for _ in "ab")
    rows = pd.DataFrame({"n": range(40), "gold": truth})
    line = evaluate(rows, "{n}", "gold", saying(given, "m"), list[Mood]).table.iloc[0]
    pair = [[[label in one for label in LABELS] for one in lists] for lists in (truth, given)]
    assert line.accuracy == metrics.accuracy_score(*pair)
    assert [line[f"f1_{one}"] for one in LABELS] == pytest.approx(
        metrics.f1_score(*pair, average=None)
    )


def test_a_row_with_no_text_is_skipped_for_every_prompt_and_counted():
    rows = [{"a": "x", "b": "x", "gold": "x"}, {"a": "x", "b": None, "gold": "y"}]
    result = evaluate(rows, ["{a}", "{b}"], "gold", ECHO)
    assert (list(result.table.accuracy), result.skipped) == ([1, 1], 1)
    assert list(result.table.prompt) == ["prompt 1", "prompt 2"] and "Skipped for" in repr(result)


def test_an_answer_after_a_wrap_up_is_scored(ping):
    model = ScriptedModel([*[cascade_nb.testing.call("ping")] * 3, "yes"])
    agent = cascade_nb.Agent(model=model, tools=[ping])
    result = evaluate([{"n": 1, "gold": "yes"}], "{n}", "gold", agent, max_steps=1)
    assert (result.runs.status[0], result.table.accuracy[0]) == ("max_iterations", 1)


class Explained(pydantic.BaseModel):
    mood: Mood
    reason: str


def test_disagreements_keep_the_other_fields_show_and_can_be_pickled():
    rows = [{"says": '{"mood": "neutral", "reason": "It is flat."}', "gold": "positive"}]
    result = evaluate(rows, "{says}", "gold", {"m": ECHO}, Explained)
    assert list(result.disagreements["m.reason"]) == ["It is flat."]
    assert "Disagreements" in result._repr_mimebundle_()["text/html"]
    result = evaluate(rows, "{says}", "gold", ECHO, check=lambda row, result: True)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


class Locked(cascade_nb.Model):
    label, version = "mine", "1"

    def __init__(self):
        self.client = threading.Lock()

    async def complete(self, request, context):
        return cascade_nb.Reply("x")


def test_two_models_that_would_share_their_replies_are_refused():
    with pytest.raises(WorkflowConfigurationError, match="its own label or version"):
        evaluate([{"n": 1, "gold": "x"}], "{n}", "gold", [Locked(), Locked()])


def test_only_a_random_sample_gets_an_interval_or_a_test():
    rows = pd.DataFrame({"n": range(200), "gold": ["positive", "negative"] * 100})
    models = [saying([label] * 200, label) for label in ("positive", "negative")]
    spaced = evaluate(rows, "{n}", "gold", models, Mood, sample=20)
    assert list(spaced.answers.index) == list(range(0, 200, 10))  # As release 0.2 stored them.
    assert spaced.table[["accuracy_low", "accuracy_high"]].isna().all(axis=None)
    assert "% to " not in str(spaced) and "chance" not in str(spaced)
    assert "seed=0" in spaced.verdict
    drawn = evaluate(rows, "{n}", "gold", models, Mood, sample=20, seed=0).table
    assert (drawn.accuracy_low < 0.5).all() and (drawn.accuracy_high > 0.5).all()


def test_costs_are_not_drawn_if_there_are_none():
    rows = pd.DataFrame({"n": range(4), "gold": ["positive", "negative"] * 2})
    result = evaluate(rows, "{n}", "gold", saying(rows.gold, "a"), Mood)
    assert "data:image/png" not in result._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("gold", [[True, False], ["TRUE", "n"], [1.0, 0.0]])
@pytest.mark.parametrize("labels", [("yes", "no"), ("Yes", "No", "Unsure")])
def test_true_and_false_match_yes_and_no(gold, labels):
    rows = pd.DataFrame({"n": range(2), "gold": gold})
    result = evaluate(rows, "{n}", "gold", saying(labels, "a"), Literal[labels])
    assert list(result.table.accuracy) == [1]
    with pytest.raises(WorkflowConfigurationError, match="could never match"):
        evaluate(rows.assign(gold=[True, False]), "{n}", "gold", ECHO, Literal[0, 1, 2])


@pytest.mark.parametrize(("says", "gold"), [(".5", "5"), (".25", 25), ("01067", "1067")])
def test_another_number_is_a_wrong_answer(says, gold):
    assert evaluate([{"t": says, "gold": gold}], "{t}", "gold", ECHO).table.accuracy[0] == 0


@pytest.mark.parametrize("brace", ["{df.gold}", "{df}", "{labels}"])
def test_a_variable_may_not_show_the_gold_labels(brace):
    df = pd.DataFrame({"t": ["x", "y"], "gold": ["a", "b"]})
    with pytest.raises(WorkflowConfigurationError, match=r"right answer|whole column"):
        evaluate(df, "{t}" + brace, "gold", ECHO, variables={"df": df, "labels": df.gold})


def test_a_truncated_answer_fails_and_a_cut_value_is_marked(server):
    server.script = lambda asked: Say("good", cut_off=True)
    with pytest.warns(RuntimeWarning) as heard:
        result = evaluate([{"t": "x" * 30_000, "gold": "good"}], "{t}", "gold", server.model())
    assert (result.table.accuracy[0], result.table.failed[0]) == (0, 1)
    assert list(result.runs.cut) == [True]
    assert any("column cut of `runs`" in str(one.message) for one in heard)
