"""Model-written analyses of several steps. No recipe was tuned on them."""

import numpy as np
import pandas as pd

# isort: split
from tests.benchmarks.embedded_steps import _analyses


def _make_orders(rows=540):
    random = np.random.default_rng(7753)
    items = random.integers(1, 8, rows)
    subtotal = items * random.lognormal(2.2, 0.35, rows)
    delivery_minutes = random.normal(28, 6, rows) + 1.5 * items
    delivery_minutes[random.choice(rows, 16, replace=False)] += random.uniform(40, 90, 16)
    orders = pd.DataFrame(
        {
            "order_date": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(0, 365, rows), "D"),
            "cuisine": random.choice(["Thai", "Italian", "Mexican", "Indian", "Greek"], rows),
            "payment": random.choice(["card", "cash", "voucher"], rows, p=[0.55, 0.3, 0.15]),
            "item_count": items,
            "subtotal": subtotal.round(2),
            "tip": (subtotal * random.uniform(0.03, 0.22, rows)).round(2),
            "delivery_minutes": delivery_minutes.round(1),
            "rating": (6 - delivery_minutes / 16 + random.normal(0, 0.8, rows)).round().clip(1, 5),
        }
    )
    orders.loc[random.choice(rows, 70, replace=False), "tip"] = np.nan
    orders.loc[random.choice(rows, 60, replace=False), "rating"] = np.nan
    return orders


def _make_cars(rows=410):
    random = np.random.default_rng(6038)
    age = random.integers(1, 16, rows)
    mileage = age * random.uniform(6000, 21000, rows)
    price = 32000 * np.exp(-0.07 * age - mileage / 400000) * random.lognormal(0, 0.22, rows)
    price[random.choice(rows, 9, replace=False)] *= 4
    cars = pd.DataFrame(
        {
            "brand": random.choice(["Toyota", "Honda", "Volvo", "Skoda", "Renault", "Mazda"], rows),
            "fuel": random.choice(["petrol", "diesel", "hybrid"], rows, p=[0.5, 0.3, 0.2]),
            "gearbox": random.choice(["manual", "automatic"], rows),
            "age_years": age,
            "mileage_km": mileage.round(),
            "horsepower": random.normal(135, 32, rows).clip(60).round(),
            "price": price.round().astype(int),
        }
    )
    cars.loc[random.choice(rows, 35, replace=False), "mileage_km"] = np.nan
    cars.loc[random.choice(rows, 48, replace=False), "horsepower"] = np.nan
    return cars


ORDERS = _make_orders()
CARS = _make_cars()


def _order_answers(orders):
    tip_percent = 100 * orders["tip"].fillna(0) / orders["subtotal"]
    tip_by_cuisine = tip_percent.groupby(orders["cuisine"]).mean()
    minutes = orders["delivery_minutes"]
    lower_quartile, upper_quartile = minutes.quantile([0.25, 0.75])
    slow = orders[minutes > upper_quartile + 1.5 * (upper_quartile - lower_quartile)]
    card = orders[orders["payment"] == "card"]
    monthly_card_sales = card.groupby(card["order_date"].dt.month)["subtotal"].sum()
    rated_in_an_hour = orders[minutes < 60].dropna(subset="rating")
    per_item = orders["subtotal"] / orders["item_count"]
    rated = orders.dropna(subset="rating")
    happy_percent = 100 * (rated["rating"] >= 4).groupby(rated["cuisine"]).mean()
    last_quarter = orders[orders["order_date"].dt.quarter == 4]
    return {
        "Treat missing tips as 0 and work out each order's tip as a percentage of its subtotal. "
        "Which cuisine has the highest mean tip percentage, and what is it?": [
            tip_by_cuisine.idxmax(),
            tip_by_cuisine.max(),
        ],
        "How many deliveries were unusually slow (above Q3 + 1.5*IQR), and what was the mean "
        "subtotal of those orders?": [len(slow), slow["subtotal"].mean()],
        "Sum the subtotals of card orders by month. What was the total in the best month?": [
            monthly_card_sales.max()
        ],
        "Using only rated orders delivered in under 60 minutes, what's the Pearson correlation "
        "between the number of items and the delivery time?": [
            rated_in_an_hour["item_count"].corr(rated_in_an_hour["delivery_minutes"])
        ],
        "median subtotal per item for Thai orders with at least 3 items": [
            per_item[(orders["cuisine"] == "Thai") & (orders["item_count"] >= 3)].median()
        ],
        "Ignoring unrated orders, which cuisine has the smallest share of ratings of 4 or "
        "higher? Give the share as a percentage too.": [
            happy_percent.idxmin(),
            happy_percent.min(),
        ],
        "I need the 90th percentile of delivery time for orders placed from October through "
        "December.": [last_quarter["delivery_minutes"].quantile(0.9)],
    }


def _car_answers(cars):
    price = cars["price"]
    typical = cars[((price - price.mean()) / price.std()).abs() <= 3]
    known_mileage = cars.dropna(subset="mileage_km")
    yearly_km = known_mileage["mileage_km"] / known_mileage["age_years"]
    heavily_used = known_mileage[yearly_km > 15000]
    newer_automatics = cars[(cars["gearbox"] == "automatic") & (cars["age_years"] <= 8)]
    brand_medians = newer_automatics.groupby("brand")["price"].median()
    filled_power = cars["horsepower"].fillna(cars.groupby("brand")["horsepower"].transform("mean"))
    diesel = known_mileage[known_mileage["fuel"] == "diesel"]
    complete = cars.dropna()
    power_spread = complete.groupby("fuel")["horsepower"].std()
    cheapest_per_brand = cars.sort_values("price").groupby("brand").head(5)
    return {
        "Drop the cars whose price has a z-score beyond 3 in either direction, then tell me the "
        "mean age of the remaining cars and their highest price.": [
            typical["age_years"].mean(),
            int(typical["price"].max()),
        ],
        "Of the cars with a known mileage, how many were driven more than 15,000 km per year of "
        "age, and what is their median price?": [len(heavily_used), heavily_used["price"].median()],
        "I'm after an automatic that's at most 8 years old. Which brand has the lowest median "
        "price for those, and what is that price?": [brand_medians.idxmin(), brand_medians.min()],
        "Impute missing horsepower with the brand's mean. After that, what is the average price "
        "per horsepower (each car's price divided by its horsepower)?": [
            (price / filled_power).mean()
        ],
        "For diesel cars with a recorded mileage, how strongly do age and mileage correlate "
        "(Pearson r)?": [diesel["age_years"].corr(diesel["mileage_km"])],
        "After dropping every row with any missing value, which fuel type has the largest sample "
        "standard deviation in horsepower, and how large is it?": [
            power_spread.idxmax(),
            power_spread.max(),
        ],
        "Take the 5 cheapest cars of each brand. What's the average age across all of them?": [
            cheapest_per_brand["age_years"].mean()
        ],
    }


ANALYSES = [
    _analyses(_order_answers(ORDERS), orders=ORDERS),
    _analyses(_car_answers(CARS), cars=CARS),
]
