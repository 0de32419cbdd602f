import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cascade_nb import Agent, ScriptedModel, WorkflowConfigurationError, estimate
from tests.benchmarks.estimates import MEANS, SHARES, mean_runs, share_runs

pytestmark = pytest.mark.filterwarnings("error")


def posts(seed=0, rows=4000, gold=300):
    """The model errs in one country, and hardly in the other."""
    random = np.random.default_rng(seed)
    country = random.choice(["NO", "SE"], rows, p=[0.9, 0.1])
    truth = np.where(random.random(rows) < np.where(country == "NO", 0.1, 0.3), "angry", "calm")
    is_wrong = random.random(rows) < np.where(country == "NO", 0.02, 0.3)
    mood = np.where(is_wrong, np.where(truth == "calm", "angry", "calm"), truth)
    frame = pd.DataFrame({"country": country, "mood": mood})
    return frame.assign(gold=pd.Series(truth).sample(gold, random_state=seed))


@pytest.mark.parametrize("name", [*SHARES, *MEANS])
def test_coverage_and_width(name):
    random = np.random.default_rng(7)
    if name in SHARES:
        covered, width, _ = share_runs(*SHARES[name], 3000, random)
    else:
        covered, width, baseline_covered = mean_runs(*MEANS[name], 1500, random, rows=1000)
    assert covered >= 0.93
    if name == "log-normal, useless":
        # Student's interval is too narrow to hold here, so the baseline is ours with no model.
        assert baseline_covered < 0.93
        width /= mean_runs(without_a_model, *MEANS[name][1:], 1500, random, rows=1000)[1]
    assert width <= (0.7 if name.endswith(("good", "perfect")) else 1.1)


def without_a_model(random, rows):
    return random.lognormal(0, 1, rows), np.zeros(rows)


@pytest.mark.filterwarnings("ignore")
def test_groups_with_their_own_errors_and_few_gold_rows():
    tables = [estimate(posts(n, 1500, 80), "mood", "gold", "country").table for n in range(100)]
    for country, share in (("NO", 0.1), ("SE", 0.3)):
        rows = pd.DataFrame([table.loc[country, "angry"] for table in tables])
        assert ((rows.low <= share) & (share <= rows.high)).mean() >= 0.93
    assert abs(rows.estimate.mean() - 0.3) < 0.05 < abs(rows.naive.mean() - 0.3)


@pytest.mark.parametrize("kind", ["share", "mean"])
def test_it_agrees_with_ppi_python_on_a_large_sample(kind, monkeypatch):
    monkeypatch.syspath_prepend(Path(sys.prefix, "ppi"))
    with warnings.catch_warnings(action="ignore"):
        ppi = __import__("ppi_py") if os.environ.get("CI") else pytest.importorskip("ppi_py")
    random, gold = np.random.default_rng(0), 5000
    truth = random.normal(3, 1, 40_000)
    model = truth + random.normal(0.4, 0.7, len(truth))
    truth, model = ((one > 4) * 1.0 if kind == "share" else one for one in (truth, model))
    rows = random.permutation(len(truth))
    frame = pd.DataFrame({"model": model}).assign(gold=pd.Series(truth[:gold])).iloc[rows]
    ours = estimate(frame, "model", "gold").table.iloc[0]
    low, high = np.ravel(ppi.ppi_mean_ci(truth[:gold], model[:gold], model[gold:], alpha=0.05))
    assert [ours.low, ours.high] == pytest.approx([low, high], abs=(high - low) * 0.03)


def test_gold_labels_as_people_type_them():
    clean = posts()
    forms = np.random.default_rng(0).choice(["{}", " {} ", "{}\u00a0", "\ufeff{}"], len(clean))
    typed = [
        form.format(label.upper() if n % 2 else label.title() if n % 3 else label)
        for n, (form, label) in enumerate(zip(forms, clean.gold.fillna(""), strict=True))
    ]
    wanted = estimate(clean, "mood", "gold").table
    assert list(wanted.index) == ["angry", "calm"]
    for messy in (clean.assign(gold=typed), pl.from_pandas(clean), clean.astype("category")):
        pd.testing.assert_frame_equal(estimate(messy, "mood", "gold").table, wanted)
    words = clean.gold.map({"angry": "Yes", "calm": "n"})
    booleans = estimate(clean.assign(mood=clean.mood == "angry", gold=words), "mood", "gold")
    assert booleans.table.loc[True].estimate == wanted.loc["angry"].estimate


def test_a_label_of_one_column_is_named():
    frame = posts()
    frame.loc[frame.gold.first_valid_index(), "gold"] = "angy"
    with pytest.warns(RuntimeWarning, match="Only 'gold' has 'angy'"):
        assert "'angy'" in repr(estimate(frame, "mood", "gold"))


def test_rows_with_no_model_label_stay_in_the_population():
    frame = posts(rows=20_000, gold=2000)
    frame.loc[frame.mood == "angry", "mood"] = None
    with pytest.warns(RuntimeWarning, match="Only 'gold' has 'angry'"):
        result = estimate(frame, "mood", "gold")
    angry = result.table.loc["angry"]
    assert (angry.naive, angry.rows) == (0, 20_000)
    assert angry.low < 0.12 < angry.high
    assert f"labelled {frame.mood.count():,} of 20,000 rows" in result.methods


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (lambda frame: frame.index < 2000, "their place in the table"),
        (lambda frame: frame.mood == "calm", "the model's label"),
        (lambda frame: frame.country == "NO", "'country'"),
    ],
)
def test_a_sample_that_is_not_random_is_doubted(chosen, cause):
    frame = posts()
    with pytest.warns(RuntimeWarning, match=cause):
        result = estimate(frame.assign(gold=frame.gold.where(chosen(frame))), "mood", "gold")
    assert "may not be random" in result.methods


def test_where_there_is_no_valid_interval_it_says_so():
    frame = posts()
    frame.loc[frame.country == "SE", "gold"] = None
    with pytest.warns(RuntimeWarning, match="No valid interval can be given for 'SE'"):
        table = estimate(frame, "mood", "gold", by="country").table
    assert table.loc["SE"].estimate.isna().all() and table.loc["NO"].low.notna().all()
    stars = pd.DataFrame({"stars": [1, 2, 3, 4] * 5, "gold": [1, None, None, "4 "] * 5})
    with pytest.warns(RuntimeWarning, match="at least 20 gold rows"):
        assert "none" in repr(estimate(stars.head(8), "stars", "gold"))


def test_following_its_advice_halves_the_width():
    few = estimate(posts(rows=50_000, gold=400), "mood", "gold")
    more = int(repr(few).split("About ")[1].split()[0].replace(",", ""))
    many = estimate(posts(rows=50_000, gold=400 + more), "mood", "gold")
    before, after = ((one.table.high - one.table.low).max() for one in (few, many))
    assert 0.4 < after / before < 0.6


def test_labels_stay_text_in_the_view():
    frame = posts().replace({"angry": "<script>$a_b_c$"})
    html = estimate(frame, "mood", "gold")._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in html and "<script>" not in html and "data:image/png" in html


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gold": " "}, "No row has a gold label"),
        ({"mood": lambda frame: [["a", "b"]] * len(frame)}, "several labels"),
        ({"mood": 1.5, "gold": "4,5"}, "holds '4,5'"),
        ({"mood": lambda frame: frame.index.astype(str) + "x"}, "limit is 1,000"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        estimate(posts().assign(**change), "mood", "gold")


def test_the_draws_of_a_row_are_not_counted_as_rows():
    clean = posts(rows=60, gold=30)
    agent = Agent(model=ScriptedModel(lambda request: request.messages[-1].content))
    drawn = agent.map_sync(clean, "{mood}", repeats=3, join=True, progress=False)
    for table in (drawn, drawn[1:], pl.from_pandas(drawn)):
        with pytest.raises(WorkflowConfigurationError, match="3 draws of each row"):
            estimate(table, "output", "gold")
    wanted = estimate(clean, "mood", "gold").table.to_numpy()
    assert (estimate(drawn[drawn.draw == 0], "output", "gold").table.to_numpy() == wanted).all()
    assert (estimate(drawn, "output", "gold", by="draw").table.loc[2].to_numpy() == wanted).all()
    matches = clean.assign(draw=(clean.index % 4 == 0) * 1)
    assert (estimate(matches, "mood", "gold").table.to_numpy() == wanted).all()


@pytest.mark.parametrize("filler", ["-", "nan", "N/A", "None"])
def test_a_filler_in_the_gold_column_is_a_blank(filler):
    clean = posts()
    with pytest.warns(RuntimeWarning, match="read as no gold label"):
        result = estimate(clean.fillna({"gold": filler}), "mood", "gold")
    pd.testing.assert_frame_equal(result.table, estimate(clean, "mood", "gold").table)
    labelled = posts(gold=4000).replace("calm", filler)
    assert filler in estimate(labelled, "mood", "gold").table.index


@pytest.mark.parametrize(
    ("given", "typed"),
    [
        (("1.1", "1.10"), ("1.1", " 1.10")),
        (("no", "yes"), (False, True)),
        (("No", "Yes"), (0, "y")),
        ((1.0, 0.0), ("yes", "No")),
        (pd.to_datetime(["2024-03-01", "2024-03-02"]), ("2024-03-01", "2024-03-02")),
    ],
)
def test_labels_of_other_kinds_give_the_same_figures(given, typed):
    clean = posts()
    mood, gold = (dict(zip(["angry", "calm"], one, strict=True)) for one in (given, typed))
    other = clean.assign(mood=clean.mood.map(mood), gold=clean.gold.map(gold))
    found, wanted = (estimate(one, "mood", "gold").table.iloc[0] for one in (other, clean))
    assert found.tolist() == pytest.approx(wanted.tolist())


def test_groups_from_the_index_a_tuple_or_dicts():
    clean = posts()
    wanted = estimate(clean, "mood", "gold", by="country").table
    for data in (clean.set_index("country"), clean.to_dict("records")):
        pd.testing.assert_frame_equal(estimate(data, "mood", "gold", by=("country",)).table, wanted)


def test_the_methods_name_the_classifier_of_a_certified_batch():
    frame = posts().assign(source="web")
    assert "classifier" not in estimate(frame, "mood", "gold").methods
    frame["run_source"] = ["classifier", "openai/gpt"] * 2000
    assert "model and a classifier trained" in estimate(frame, "mood", "gold").methods


def test_gold_rows_that_were_scored_before_a_certified_batch():
    """The model is right on the gold rows, and the classifier misses half of the rare label."""
    random = np.random.default_rng(0)
    truth = pd.Series(np.where(random.random(20_000) < 0.1, "angry", "calm"))
    gold = truth.sample(800, random_state=0).reindex(truth.index)
    is_guessed = gold.isna() & (random.random(20_000) < 0.9)
    mood = truth.mask(is_guessed & (random.random(20_000) < 0.5), "calm")
    source = np.where(is_guessed, "classifier", "openai/gpt")
    frame = pd.DataFrame({"mood": mood, "gold": gold, "source": source, "cost": ~is_guessed * 0.01})
    with pytest.warns(RuntimeWarning, match="use the gold rows alone"):
        result = estimate(frame, "mood", "gold")
    angry = result.table.loc["angry"]
    assert angry.estimate == pytest.approx((gold == "angry").sum() / 800)
    assert angry.naive < angry.low < 0.1 < angry.high
    assert "a random sample" in result.methods and "gold labels alone" in repr(result)
