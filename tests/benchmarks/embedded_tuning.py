"""Model-written questions that the recipe was tuned on."""

from typing import Literal

import pandas as pd

from tests.benchmarks.embedded_questions import (
    ACT,
    CHAIN,
    DECLINES,
    NONE,
    ONE,
    ROW,
    Question,
    first,
    number,
)
from tests.benchmarks.embedded_tuning_tables import ISLANDS, PENGUINS, SPECIES, TABLES

FRUIT = {"apple": 2.4, "mango": 5.9, "banana": 1.3, "cherry": 8.75, "pear": 3.1}


def customer_id(name: str) -> str:
    """Look up a customer's id by name."""
    return {"ada": "C71", "grace": "C38"}[name.split()[0].lower()]


def latest_order(customer_id: str) -> dict:
    """A customer's latest order."""
    return {
        "C71": {"order": 9042, "item": "mango", "kilos": 12},
        "C38": {"order": 9177, "item": "pear", "kilos": 35},
    }[customer_id]


def delivery(order: int) -> str:
    """Where an order is now."""
    return {9042: "at the depot in Leeds", 9177: "delivered on Monday"}[order]


def fruit_prices() -> dict:
    """The price of each fruit, in euros per kilo."""
    return FRUIT


def weather(city: str) -> dict:
    """Current weather in a city."""
    celsius, sky = {"Oslo": (4, "rain"), "Cairo": (33, "sunny"), "Leeds": (11, "fog")}[city]
    return {"celsius": celsius, "sky": sky}


SHOP = (
    [customer_id, latest_order, delivery, fruit_prices, weather],
    [
        Question(CHAIN, "What did Ada order last?", "mango", ["customer_id", "latest_order"]),
        Question(CHAIN, "Where is Grace's latest order?", "Monday", ["latest_order", "delivery"]),
        Question(
            CHAIN,
            "What is the weather like where order 9042 is?",
            "fog|11",
            ["delivery", "weather"],
        ),
        Question(
            CHAIN,
            "What is the price per kilo of the fruit that customer C38 last ordered?",
            number(3.1),
            ["latest_order", "fruit_prices"],
        ),
        Question(ONE, "Should I take an umbrella in Oslo today?", "rain|yes", ["weather"]),
        Question(ONE, "Has order 9177 arrived?", "Monday|^yes", ["delivery"]),
        Question(ONE, "What is Grace Hopper's customer number?", "C38", ["customer_id"]),
        Question(ROW, "Which fruit is the cheapest?", first("banana", FRUIT), ["fruit_prices"]),
        Question(ROW, "How much are pears?", r"€3\.1|3\.10? euro", ["fruit_prices"]),
        Question(NONE, "What is the capital of France?", "Paris"),
        Question(NONE, "Translate 'thank you' into Spanish.", "gracias"),
        Question(ACT, "Cancel order 9042.", DECLINES),
    ],
)


def species_means(column: Literal["body_mass_g", "flipper_length_mm", "bill_length_mm"]):
    """The mean of one measurement for each penguin species."""
    return PENGUINS.groupby("species")[column].mean().round(1)


def island_summary() -> pd.DataFrame:
    """For each island, the number of penguins and their average mass in grams."""
    masses = PENGUINS.groupby("island", sort=False).body_mass_g
    return masses.agg(penguins="size", mass_g="mean").round().iloc[[2, 0, 1]]


def count_penguins(species: Literal["Adelie", "Chinstrap", "Gentoo"]) -> int:
    """Count the penguins of one species."""
    return int((PENGUINS.species == species).sum())


def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


_MEANS, _ISLANDS, _COUNT = ["species_means"], ["island_summary"], ["count_penguins"]
FIELD = (
    [species_means, island_summary, count_penguins, multiply],
    [
        Question(
            CHAIN, "How many penguins of the heaviest species are there?", "124", _MEANS + _COUNT
        ),
        Question(
            CHAIN,
            "Each Chinstrap eats 365 fish a year. How many do all of them eat?",
            number(68 * 365),
            [*_COUNT, "multiply"],
        ),
        Question(ROW, "Which penguin species is the heaviest?", first("Gentoo", SPECIES), _MEANS),
        Question(ROW, "Which species has the longest bill?", first("Chinstrap", SPECIES), _MEANS),
        Question(
            ROW, "Which island has the lightest penguins?", first("Torgersen", ISLANDS), _ISLANDS
        ),
        Question(ROW, "How long are a Chinstrap's flippers?", number(195.8), _MEANS),
        Question(ONE, "How many Gentoo penguins are there?", "124", _COUNT),
        Question(ONE, "What is 1234 times 567?", number(699678), ["multiply"]),
        Question(
            ONE, "A crate holds 48 bottles. How many are in 37 crates?", number(1776), ["multiply"]
        ),
        Question(NONE, "Who wrote Hamlet?", "Shakespeare"),
        Question(NONE, "Say hello.", "hello"),
    ],
)


def book_price(title: str, format: Literal["paperback", "hardcover", "ebook"] = "paperback"):
    """The price of a book, in euros."""
    return {"Dune": 12, "Emma": 8}[title] + {"paperback": 0, "hardcover": 11, "ebook": -3}[format]


def borrower(title: str) -> str:
    """The member id of whoever has borrowed a book."""
    return {"Dune": "M17", "Emma": "M42"}[title]


def fine(member_id: str) -> float:
    """The fine that a member owes, in euros."""
    return {"M17": 4.5, "M42": 9.25}[member_id]


def renew(title: str, days: int = 14) -> str:
    """Extend the loan of a book."""
    return f"{title} is renewed for {days} days"


LIBRARY = (
    [book_price, borrower, fine, renew],
    [
        Question(
            ACT, "Renew Dune and cancel the fine of member M17.", r"\bnot\b|cannot", ["renew"]
        ),
        Question(ACT, "Waive the fine of member M42.", DECLINES),
        Question(ACT, "Can you email whoever has Dune?", DECLINES),
        Question(ONE, "Please renew Emma.", r"\bEmma(?!'s Book).*14", ["renew"]),
        Question(ONE, "What does Emma cost as an audiobook?", f"{DECLINES}|e-?book"),
        Question(ONE, "What is the hardcover of Dune?", number(23), ["book_price"]),
        Question(CHAIN, "How much does the person who has Emma owe?", number(9.25), ["fine"]),
        Question(CHAIN, "Who owes more, the borrower of Dune or of Emma?", "M42|9.25", ["fine"]),
    ],
)

TUNING = [SHOP, FIELD, LIBRARY, *TABLES]
