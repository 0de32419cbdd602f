"""Model-written analyses of several steps. No recipe was tuned on them."""

import numpy as np
import pandas as pd

# isort: split
from tests.benchmarks.embedded_steps import _analyses


def _make_harvests(rows=470):
    random = np.random.default_rng(4186)
    area = random.uniform(2, 30, rows)
    rainfall = random.normal(520, 110, rows)
    fertilizer_rate = random.uniform(60, 220, rows)
    crop_yield = 1.2 + rainfall / 190 + fertilizer_rate / 80 + random.normal(0, 0.7, rows)
    soil_ph = random.normal(6.5, 0.45, rows)
    soil_ph[random.choice(rows, 14, replace=False)] += random.choice([-2.0, 2.0], 14)
    sown = pd.Timestamp("2022-03-01") + pd.to_timedelta(random.integers(0, 92, rows), "D")
    harvests = pd.DataFrame(
        {
            "crop": random.choice(["wheat", "barley", "maize", "oats", "sorghum"], rows),
            "soil": random.choice(["clay", "loam", "sand", "silt"], rows),
            "irrigated": random.random(rows) < 0.4,
            "sown_on": sown,
            "harvested_on": sown + pd.to_timedelta(random.integers(95, 165, rows), "D"),
            "area_ha": area.round(1),
            "rainfall_mm": rainfall.round(),
            "soil_ph": soil_ph.round(2),
            "fertilizer_kg": (area * fertilizer_rate).round(),
            "harvest_tonnes": (area * crop_yield).round(1),
        }
    )
    harvests.loc[random.choice(rows, 52, replace=False), "rainfall_mm"] = np.nan
    harvests.loc[random.choice(rows, 38, replace=False), "fertilizer_kg"] = np.nan
    return harvests


def _make_calls(rows=620):
    random = np.random.default_rng(9274)
    wait = random.gamma(2.5, 48, rows)
    talk = random.lognormal(5.7, 0.45, rows)
    calls = pd.DataFrame(
        {
            "started_at": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 182, rows), "D")
            + pd.to_timedelta(random.integers(8 * 60, 20 * 60, rows), "min"),
            "agent": random.choice(["Amara", "Bruno", "Chloe", "Dmitri", "Esther", "Farid"], rows),
            "topic": random.choice(["billing", "outage", "upgrade", "cancellation"], rows),
            "resolved": random.choice(["yes", "no"], rows, p=[0.72, 0.28]),
            "transfers": random.poisson(0.8, rows),
            "wait_seconds": wait.round().astype(int),
            "talk_seconds": talk.round().astype(int),
            "hold_seconds": (talk * random.uniform(0.05, 0.4, rows)).round(),
            "survey_score": (9 - wait / 60 + random.normal(0, 1.4, rows)).round().clip(1, 10),
        }
    )
    calls.loc[random.choice(rows, 85, replace=False), "hold_seconds"] = np.nan
    calls.loc[random.choice(rows, 130, replace=False), "survey_score"] = np.nan
    return calls


def _make_books_and_loans(book_rows=90, loan_rows=560):
    random = np.random.default_rng(3529)
    books = pd.DataFrame(
        {
            "book_id": np.arange(1001, 1001 + book_rows),
            "genre": random.choice(
                ["mystery", "fantasy", "biography", "history", "romance"], book_rows
            ),
            "pages": random.integers(120, 780, book_rows),
            "published_year": random.integers(1975, 2024, book_rows),
        }
    )
    loans = pd.DataFrame(
        {
            "loan_id": np.arange(1, 1 + loan_rows),
            "book_id": random.choice(books["book_id"], loan_rows),
            "branch": random.choice(["Central", "Harbour", "Hillside"], loan_rows),
            "borrowed_on": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(0, 365, loan_rows), "D"),
            "days_kept": random.gamma(4, 4.5, loan_rows).round().clip(1).astype(int),
        }
    )
    return books, loans


HARVESTS = _make_harvests()
CALLS = _make_calls()
BOOKS, LOANS = _make_books_and_loans()


def _harvest_answers(harvests):
    tonnes_per_hectare = harvests["harvest_tonnes"] / harvests["area_ha"]
    irrigated_yield = (
        tonnes_per_hectare[harvests["irrigated"]].groupby(harvests["crop"]).mean().dropna()
    )
    growing_days = (harvests["harvested_on"] - harvests["sown_on"]).dt.days
    sown_in_april = harvests["sown_on"].dt.month == 4
    soil_ph = harvests["soil_ph"]
    lower_quartile, upper_quartile = soil_ph.quantile([0.25, 0.75])
    fence_width = 1.5 * (upper_quartile - lower_quartile)
    unusual_ph = harvests[
        ~soil_ph.between(lower_quartile - fence_width, upper_quartile + fence_width)
    ]
    filled_rainfall = harvests["rainfall_mm"].fillna(harvests["rainfall_mm"].median())
    fertilized = harvests.dropna(subset="fertilizer_kg")
    fertilizer_rate = fertilized["fertilizer_kg"] / fertilized["area_ha"]
    september = harvests[harvests["harvested_on"].dt.month == 9]
    september_tonnes = september.groupby("soil")["harvest_tonnes"].sum()
    large_fields = harvests[harvests["area_ha"] > harvests["area_ha"].mean()]
    return {
        "Looking at irrigated fields only, calculate each field's yield in tonnes per hectare. "
        "Which crop has the best average yield, and what is that average?": [
            irrigated_yield.idxmax(),
            irrigated_yield.max(),
        ],
        "On average, how many days passed between sowing and harvest for barley sown in April?": [
            growing_days[sown_in_april & (harvests["crop"] == "barley")].mean()
        ],
        "Flag the fields whose soil pH lies more than 1.5 IQRs below the first quartile or above "
        "the third. Report the number of flagged fields and their combined area.": [
            len(unusual_ph),
            round(unusual_ph["area_ha"].sum(), 1),
        ],
        "Some rainfall readings are blank. Please replace them with the median of the whole "
        "column and then give me the mean rainfall of the fields on clay soil.": [
            filled_rainfall[harvests["soil"] == "clay"].mean()
        ],
        "For my thesis I need the Pearson correlation between fertilizer per hectare and tonnes "
        "harvested per hectare, leaving out fields with no fertilizer figure.": [
            fertilizer_rate.corr(tonnes_per_hectare)
        ],
        "which soil type produced the most tonnes in total from fields harvested in September, "
        "and how many tonnes was it?": [
            september_tonnes.idxmax(),
            round(september_tonnes.max(), 1),
        ],
        "Among the fields that are larger than the mean field area, what percentage are "
        "irrigated?": [100 * large_fields["irrigated"].mean()],
    }


def _call_answers(calls):
    handling_minutes = (calls["talk_seconds"] + calls["hold_seconds"].fillna(0)) / 60
    handling_by_agent = handling_minutes.groupby(calls["agent"]).mean()
    weekend = calls[calls["started_at"].dt.dayofweek >= 5]
    transferred = calls[calls["transfers"] >= 1]
    resolved_percent = 100 * (transferred["resolved"] == "yes").groupby(transferred["topic"]).mean()
    talk = calls["talk_seconds"]
    long_calls = calls[talk > talk.mean() + 2 * talk.std()]
    surveyed = calls.dropna(subset="survey_score")
    short_wait = surveyed["wait_seconds"] <= 120
    resolved_billing = calls[(calls["topic"] == "billing") & (calls["resolved"] == "yes")]
    known_hold = resolved_billing.dropna(subset="hold_seconds")
    unresolved = calls[calls["resolved"] == "no"]
    wait_by_month = unresolved.groupby(unresolved["started_at"].dt.month_name())["wait_seconds"]
    return {
        "We define handling time as talk time plus hold time, with a missing hold time counting "
        "as zero. Who has the longest average handling time, and what is it in minutes?": [
            handling_by_agent.idxmax(),
            handling_by_agent.max(),
        ],
        "How many outage calls came in on a Saturday or Sunday, and what was their median wait "
        "in seconds?": [
            int((weekend["topic"] == "outage").sum()),
            weekend.loc[weekend["topic"] == "outage", "wait_seconds"].median(),
        ],
        "For calls that were transferred at least once, find the percentage resolved per topic. "
        "Name the worst topic and its percentage.": [
            resolved_percent.idxmin(),
            resolved_percent.min(),
        ],
        "Count the calls with a talk time more than two standard deviations above the mean. "
        "What's the average wait_seconds for them?": [
            len(long_calls),
            long_calls["wait_seconds"].mean(),
        ],
        "Do people who wait longer score us lower? Skip calls without a survey score and give "
        "the mean score for waits of up to 120 seconds and the mean score for longer waits.": [
            surveyed.loc[short_wait, "survey_score"].mean(),
            surveyed.loc[~short_wait, "survey_score"].mean(),
        ],
        "pearson r of talk time vs hold time, resolved billing calls only (drop rows where hold "
        "time is missing)": [known_hold["talk_seconds"].corr(known_hold["hold_seconds"])],
        "In which month did unresolved calls have the highest mean wait? Give the month's name "
        "and that mean in seconds.": [wait_by_month.mean().idxmax(), wait_by_month.mean().max()],
    }


def _library_answers(books, loans):
    borrowed = loans.merge(books, on="book_id")
    central_days = borrowed[borrowed["branch"] == "Central"].groupby("genre")["days_kept"].mean()
    recent = borrowed[borrowed["published_year"] >= 2010]
    overdue = recent[recent["days_kept"] > 21]
    return {
        "At the Central branch, which genre is kept the longest per loan on average, and for how "
        "many days?": [central_days.idxmax(), central_days.max()],
        "A loan is overdue if the book was kept more than 21 days. How many overdue loans were of "
        "books published in 2010 or later, and what is the mean page count over those loans?": [
            len(overdue),
            overdue["pages"].mean(),
        ],
    }


ANALYSES = [
    _analyses(_harvest_answers(HARVESTS), harvests=HARVESTS),
    _analyses(_call_answers(CALLS), calls=CALLS),
    _analyses(_library_answers(BOOKS, LOANS), books=BOOKS, loans=LOANS),
]
