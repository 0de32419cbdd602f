"""Model-written analyses of several steps. No recipe was tuned on them."""

import numpy as np
import pandas as pd

from tests.benchmarks.embedded_questions import highest
from tests.benchmarks.embedded_steps import _analyses


def _days_after(start, days):
    return pd.Timestamp(start) + pd.to_timedelta(days, unit="D")


def _bookings(size=420):
    rng = np.random.default_rng(4107)
    room = rng.choice(["single", "double", "family", "suite"], size, p=[0.3, 0.4, 0.2, 0.1])
    usual_rate = pd.Series(room).map({"single": 72, "double": 108, "family": 151, "suite": 236})
    check_in = _days_after("2024-01-01", rng.integers(0, 366, size))
    lead_days = rng.gamma(1.6, 26, size).astype(int)
    return pd.DataFrame(
        {
            "booking_id": np.arange(5001, 5001 + size),
            "booked_on": check_in - pd.to_timedelta(lead_days, unit="D"),
            "check_in": check_in,
            "nights": rng.integers(1, 10, size),
            "room_type": room,
            "channel": rng.choice(["website", "agency", "phone"], size, p=[0.55, 0.3, 0.15]),
            "nightly_rate": (usual_rate * rng.lognormal(0, 0.2, size)).round(2),
            "cancelled": rng.random(size) < 0.08 + lead_days / 300,
        }
    )


def _cars(size=260):
    rng = np.random.default_rng(882)
    year = rng.integers(2010, 2024, size)
    fuel = rng.choice(["petrol", "diesel", "hybrid"], size, p=[0.5, 0.3, 0.2])
    yearly_km = pd.Series(fuel).map({"petrol": 10500, "diesel": 19000, "hybrid": 13500})
    mileage = ((2025 - year) * yearly_km * rng.lognormal(0, 0.35, size)).round()
    price = 31000 * 0.91 ** (2025 - year) * rng.lognormal(0, 0.22, size)
    return pd.DataFrame(
        {
            "car_id": np.arange(1001, 1001 + size),
            "make": rng.choice(["Toyota", "Skoda", "Renault", "Mazda", "Volvo"], size),
            "fuel": fuel,
            "model_year": year,
            "mileage_km": mileage.mask(rng.random(size) < 0.13),
            "price": price.round(-1).astype(int),
        }
    )


def _repairs(cars, size=480):
    rng = np.random.default_rng(6530)
    job = rng.choice(["brakes", "tyres", "clutch", "exhaust"], size, p=[0.35, 0.35, 0.1, 0.2])
    usual_hours = pd.Series(job).map({"brakes": 2.2, "tyres": 1.1, "clutch": 5.5, "exhaust": 1.8})
    hours = (usual_hours * rng.lognormal(0, 0.3, size)).round(1)
    parts_cost = (hours * 85 * rng.lognormal(0, 0.45, size)).round(2)
    return pd.DataFrame(
        {
            "repair_id": np.arange(7001, 7001 + size),
            "car_id": rng.choice(cars.car_id, size),
            "date": _days_after("2023-01-01", rng.integers(0, 731, size)),
            "job": job,
            "labour_hours": hours,
            "parts_cost": parts_cost.mask(rng.random(size) < 0.1),
        }
    )


def _about_bookings(bookings):
    stays = bookings[~bookings.cancelled]
    revenue = (stays.nights * stays.nightly_rate).groupby(stays.check_in.dt.month_name()).sum()
    booked_early = (bookings.check_in - bookings.booked_on).dt.days > 60
    cancelled_percent = bookings.cancelled.groupby(booked_early).mean() * 100
    single_rates = bookings.nightly_rate[bookings.room_type == "single"]
    far_from_mean = (single_rates - single_rates.mean()).abs() > 2 * single_rates.std()
    weekend = stays[stays.check_in.dt.day_name().isin(["Friday", "Saturday"])]
    agency = bookings[bookings.channel == "agency"]
    check_out = stays.check_in + pd.to_timedelta(stays.nights, unit="D")
    answers = {
        "Revenue is nights times the nightly rate. Leaving out cancelled bookings, which "
        "check-in month brought in the most revenue? Give the month's name and its total.": [
            highest(revenue),
            revenue.max(),
        ],
        "I suspect early bookers cancel more. What percentage of the bookings made more than 60 "
        "days before check-in were cancelled, and what percentage of all the others?": [
            cancelled_percent[True],
            cancelled_percent[False],
        ],
        "Take all bookings of single rooms and drop those whose nightly rate is more than 2 "
        "standard deviations from the single-room mean. How many bookings remain, and what is "
        "their mean rate?": [(~far_from_mean).sum(), single_rates[~far_from_mean].mean()],
        "median nightly rate for friday or saturday check-ins, not counting cancellations?": [
            weekend.nightly_rate.median()
        ],
        "Could you work out the average nightly rate of all agency bookings, cancelled or not, "
        "weighted by the number of nights? Two decimals, please.": [
            np.average(agency.nightly_rate, weights=agency.nights)
        ],
        "Guests check out on their check-in date plus the number of nights. Of the bookings that "
        "weren't cancelled, how many check out in a different month than they checked in?": [
            (check_out.dt.month != stays.check_in.dt.month).sum()
        ],
    }
    return _analyses(answers, bookings=bookings)


def _about_cars(cars):
    filled = cars.mileage_km.fillna(cars.groupby("fuel").mileage_km.transform("median"))
    known = cars.dropna(subset="mileage_km")
    yearly_km = (known.mileage_km / (2025 - known.model_year)).groupby(known.make).median()
    recent = cars[cars.model_year >= 2018]
    above_usual = cars.price > 1.2 * cars.groupby("model_year").price.transform("median")
    answers = {
        "Some mileages are missing. Fill each gap with the median mileage of the cars with the "
        "same fuel, then tell me how many cars have done more than 120000 km.": [
            (filled > 120000).sum()
        ],
        "Define a car's age as 2025 minus its model year. Excluding cars of unknown mileage, "
        "which make has the highest median km per year of age, and what is that median (to two "
        "decimals)?": [highest(yearly_km), yearly_km.max()],
        "For my stats class: using only cars from model year 2018 onwards, what's the Pearson "
        "correlation between model year and price, and how many cars is it based on?": [
            recent.model_year.corr(recent.price),
            len(recent),
        ],
        "I call a car overpriced if it costs over 20% more than the median price of its own model "
        "year. How many are overpriced, and what's their average price to two decimals?": [
            above_usual.sum(),
            cars.price[above_usual].mean(),
        ],
    }
    return _analyses(answers, cars=cars)


def _about_repairs(repairs):
    tyre_costs = repairs.parts_cost[repairs.job == "tyres"].dropna()
    lower, upper = tyre_costs.quantile([0.25, 0.75])
    outliers = tyre_costs[tyre_costs > upper + 1.5 * (upper - lower)]
    bills = repairs.labour_hours * 65 + repairs.parts_cost.fillna(0)
    brakes = repairs[repairs.job == "brakes"]
    brake_hours = brakes.groupby(brakes.date.dt.year).labour_hours.sum()
    gaps = repairs.sort_values("date").groupby("car_id").date.diff().dt.days
    answers = {
        "Among tyres jobs with a recorded parts cost, flag the high outliers (above Q3 + 1.5 * "
        "IQR of those jobs). Report the number flagged and their mean parts cost.": [
            len(outliers),
            outliers.mean(),
        ],
        "We bill 65 per labour hour plus parts, and a blank parts cost means no parts were used. "
        "What was the average bill in 2024?": [bills[repairs.date.dt.year == 2024].mean()],
        "total labour hours on brakes jobs, 2023 vs 2024 - need both totals pls": [
            brake_hours[2023],
            brake_hours[2024],
        ],
        "For cars that came back, look at the days between each repair and that same car's "
        "previous one. What is the mean of all these gaps, to two decimals?": [gaps.mean()],
    }
    return _analyses(answers, repairs=repairs)


def _about_both(cars, repairs):
    joined = repairs.merge(cars, on="car_id")
    older_hours = joined[joined.model_year < 2016].groupby("make").labour_hours.sum()
    diesels = cars[cars.fuel == "diesel"]
    repaired_ids = repairs.car_id[repairs.date.dt.year == 2024]
    unrepaired = diesels[~diesels.car_id.isin(repaired_ids)]
    answers = {
        "Looking at repairs on cars with a model year before 2016, which make took the most "
        "labour hours in total, and how many hours was that?": [
            highest(older_hours),
            older_hours.max(),
        ],
        "How many of our diesel cars had no repair at all during 2024? I'd also like the median "
        "price of those cars.": [len(unrepaired), unrepaired.price.median()],
    }
    return _analyses(answers, cars=cars, repairs=repairs)


_CARS = _cars()
_REPAIRS = _repairs(_CARS)
ANALYSES = [
    _about_bookings(_bookings()),
    _about_cars(_CARS),
    _about_repairs(_REPAIRS),
    _about_both(_CARS, _REPAIRS),
]
