"""Model-written analyses of several steps. The recipe was tuned on them."""

import numpy as np
import pandas as pd

# isort: split
from tests.benchmarks.embedded_steps import _analyses


def _make_rentals(rows=480):
    random = np.random.default_rng(4107)
    distance = random.gamma(3, 2.2, rows) + 0.5
    minutes = distance * random.uniform(3, 6, rows) + random.uniform(1, 10, rows)
    minutes[random.choice(rows, 12, replace=False)] += random.uniform(150, 400, 12)
    rentals = pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 366, rows), "D"),
            "station": random.choice(["Harbour", "Museum", "Campus", "Stadium", "Library"], rows),
            "bike_type": random.choice(["classic", "electric", "cargo"], rows, p=[0.5, 0.35, 0.15]),
            "rider_type": random.choice(["member", "casual"], rows, p=[0.6, 0.4]),
            "distance_km": distance.round(2),
            "duration_min": minutes.round(1),
            "fare": (1.5 + minutes * random.uniform(0.12, 0.3, rows)).round(2),
            "rider_age": random.integers(17, 70, rows).astype(float),
        }
    )
    rentals.loc[random.choice(rows, 55, replace=False), "rider_age"] = np.nan
    rentals.loc[random.choice(rows, 40, replace=False), "fare"] = np.nan
    return rentals


def _make_students(rows=360):
    random = np.random.default_rng(2291)
    study_hours = random.gamma(4, 2.5, rows)
    midterm = (48 + 1.5 * study_hours + random.normal(0, 10, rows)).clip(5, 100)
    final = (12 + 0.65 * midterm + study_hours + random.normal(0, 9, rows)).clip(5, 100)
    students = pd.DataFrame(
        {
            "major": random.choice(["Biology", "History", "Economics", "Physics", "Nursing"], rows),
            "housing": random.choice(["dorm", "apartment", "family"], rows),
            "year": random.integers(1, 5, rows),
            "study_hours": study_hours.round(1),
            "absences": random.poisson(3.5, rows),
            "midterm_score": midterm.round(1),
            "final_score": final.round(1),
        }
    )
    students.loc[random.choice(rows, 42, replace=False), "study_hours"] = np.nan
    students.loc[random.choice(rows, 30, replace=False), "final_score"] = np.nan
    return students


RENTALS = _make_rentals()
STUDENTS = _make_students()


def _rental_answers(rentals):
    duration = rentals["duration_min"]
    lower_quartile, upper_quartile = duration.quantile([0.25, 0.75])
    margin = 1.5 * (upper_quartile - lower_quartile)
    typical = rentals[duration.between(lower_quartile - margin, upper_quartile + margin)]
    speed = rentals["distance_km"] / (duration / 60)
    members = rentals[rentals["rider_type"] == "member"]
    member_distance = members.groupby("station")["distance_km"].mean()
    median_fare = rentals.groupby("bike_type")["fare"].transform("median")
    weekend = rentals[rentals["date"].dt.dayofweek >= 5]
    second_half = rentals[rentals["date"] >= "2024-07-01"]
    distance_by_station = second_half.groupby("station")["distance_km"].sum()
    known_age = rentals.dropna(subset="rider_age")
    older_riders = known_age[known_age["rider_age"] >= 50]
    return {
        "Remove the rides whose duration is an outlier by the 1.5 IQR rule. What's the Pearson "
        "correlation between distance and duration in what is left?": [
            typical["distance_km"].corr(typical["duration_min"])
        ],
        "What is the median speed in km/h of rides on electric bikes?": [
            speed[rentals["bike_type"] == "electric"].median()
        ],
        "Looking at members only, which station has the longest average ride distance, and what "
        "is that average?": [member_distance.idxmax(), member_distance.max()],
        "Some fares are missing. Fill each with the median fare for its bike type and give me "
        "the total of all fares.": [rentals["fare"].fillna(median_fare).sum()],
        "what percent of weekend rides (Sat and Sun) were taken by casual riders?": [
            100 * (weekend["rider_type"] == "casual").mean()
        ],
        "From 1 July 2024 onwards, which station logged the fewest total kilometres, and how "
        "many?": [distance_by_station.idxmin(), distance_by_station.min()],
        "For riders known to be 50 or older, report the mean and the sample standard deviation "
        "of ride duration in minutes.": [
            older_riders["duration_min"].mean(),
            older_riders["duration_min"].std(),
        ],
    }


def _student_answers(students):
    gain = students["final_score"] - students["midterm_score"]
    gain_by_major = gain.groupby(students["major"]).mean()
    hours = students["study_hours"]
    unusual_hours = students[((hours - hours.mean()) / hours.std()).abs() > 2]
    course_grade = 0.4 * students["midterm_score"] + 0.6 * students["final_score"].fillna(0)
    dorm = students[students["housing"] == "dorm"].dropna(subset=["study_hours", "final_score"])
    missing_percent = 100 * hours.isna().groupby(students["major"]).mean()
    major_midterm = students.groupby("major")["midterm_score"].transform("mean")
    above_major = students[students["midterm_score"] > major_midterm]
    upper_years = students[students["year"] >= 3]
    housing_medians = upper_years.groupby("housing")["midterm_score"].median()
    return {
        "Which major improved the most on average from the midterm to the final, and by how "
        "many points? Leave out students with no final score.": [
            gain_by_major.idxmax(),
            gain_by_major.max(),
        ],
        "Flag students whose study hours are more than 2 standard deviations from the mean. How "
        "many are there, and what is their average midterm score?": [
            len(unusual_hours),
            unusual_hours["midterm_score"].mean(),
        ],
        "The course grade is 40% midterm and 60% final, and a missing final counts as zero. How "
        "many students get a course grade below 60?": [int((course_grade < 60).sum())],
        "Pearson correlation of study hours with final score for students living in a dorm, "
        "skipping rows where either is missing?": [dorm["study_hours"].corr(dorm["final_score"])],
        "I want to know where the study_hours data is least complete. Which major has the "
        "highest percentage of missing values, and what is the percentage?": [
            missing_percent.idxmax(),
            missing_percent.max(),
        ],
        "How many students beat their own major's average on the midterm while having at least "
        "4 absences?": [int((above_major["absences"] >= 4).sum())],
        "Among students in years 3 and 4, get the median midterm score for each housing type. "
        "How big is the gap between the highest and the lowest median?": [
            housing_medians.max() - housing_medians.min()
        ],
    }


ANALYSES = [
    _analyses(_rental_answers(RENTALS), rentals=RENTALS),
    _analyses(_student_answers(STUDENTS), students=STUDENTS),
]
