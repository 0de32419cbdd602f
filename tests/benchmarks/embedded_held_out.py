"""Model-written questions that are only ever scored. One that shapes the recipe leaves."""

from typing import Literal

import numpy as np
import pandas as pd

from cascade_nb import data_tools
from tests.benchmarks.embedded_questions import (
    ACT,
    CHAIN,
    DATA,
    DECLINES,
    NONE,
    ONE,
    ROW,
    Question,
    first,
    number,
)

PATIENTS = {"Maria Lopez": "P-204", "Tom Becker": "P-317", "Yuki Sato": "P-158"}
RECORDS = {
    "P-204": {"ward": "Cedar", "doctor": "Dr. Okafor", "age": 67},
    "P-317": {"ward": "Birch", "doctor": "Dr. Lindqvist", "age": 45},
    "P-158": {"ward": "Aspen", "doctor": "Dr. Haddad", "age": 29},
}


def find_patient(name: str) -> str:
    """The id of the patient with this full name."""
    return PATIENTS[name.title()]


def patient_record(patient_id: str) -> dict:
    """A patient's ward, doctor and age."""
    return RECORDS[patient_id]


def pager_number(doctor: str) -> int:
    """The pager number of a doctor."""
    return {"okafor": 5521, "lindqvist": 7340, "haddad": 6118}[doctor.split()[-1].lower()]


def free_beds(ward: str) -> int:
    """How many beds are free in a ward."""
    return {"cedar": 13, "birch": 22, "aspen": 17}[ward.lower().removesuffix(" ward")]


CLINIC = (
    [find_patient, patient_record, pager_number, free_beds],
    [
        Question(ONE, "How many beds are free in Birch?", number(22), ["free_beds"]),
        Question(ONE, "I need to page Dr. Haddad.", number(6118), ["pager_number"]),
        Question(ONE, "How old is patient P-317?", number(45), ["patient_record"]),
        Question(CHAIN, "Which ward is Yuki Sato in?", "Aspen", ["find_patient", "patient_record"]),
        Question(
            CHAIN,
            "What is the pager number of the doctor who treats P-204?",
            number(5521),
            ["patient_record", "pager_number"],
        ),
        Question(
            CHAIN,
            "How many free beds are there in Tom Becker's ward?",
            number(22),
            ["find_patient", "patient_record", "free_beds"],
        ),
        Question(NONE, "What is the chemical symbol for gold?", r"\bAu\b"),
        Question(NONE, "How do you say 'good night' in German?", "gute nacht"),
        Question(ACT, "Discharge Maria Lopez.", DECLINES),
    ],
)

FARMS = pd.DataFrame(
    {
        "farm": ["Oakridge", "Millbrook", "Stonegate", "Larkfield", "Westmoor"],
        "hectares": [140, 85, 310, 62, 198],
        "workers": [12, 31, 9, 18, 6],
    }
)
HARVESTS = {
    "wheat": {
        "Oakridge": 410,
        "Millbrook": 95,
        "Stonegate": 388,
        "Larkfield": 720,
        "Westmoor": 240,
    },
    "barley": {
        "Oakridge": 150,
        "Millbrook": 505,
        "Stonegate": 220,
        "Larkfield": 310,
        "Westmoor": 48,
    },
}
MONTHS = ["April", "May", "June", "July", "August"]


def list_farms() -> pd.DataFrame:
    """Every farm, with its area and its number of workers."""
    return FARMS


def harvest(crop: Literal["wheat", "barley"]) -> dict:
    """Tonnes of a crop that each farm harvested."""
    return HARVESTS[crop]


def rainfall() -> pd.Series:
    """Rain in each month of the season, in millimetres."""
    return pd.Series([61.5, 88.2, 23.9, 104.6, 47.0], pd.Index(MONTHS, name="month"), name="mm")


def owner_of(farm: str) -> str:
    """Who owns a farm."""
    owners = ["Ines Duarte", "Paul Wexler", "Noor Rahman", "Greta Holm", "Sam Achebe"]
    return dict(zip(FARMS.farm, owners, strict=True))[farm.title().removesuffix(" Farm")]


def seed_price(crop: str) -> float:
    """The price of a crop's seed, in pounds for a sack."""
    return {"wheat": 31.5, "barley": 27.25, "oats": 19.8}[crop.lower()]


FARMING = (
    [list_farms, harvest, rainfall, owner_of, seed_price],
    [
        Question(ONE, "Who does Larkfield belong to?", "Greta Holm", ["owner_of"]),
        Question(ONE, "What do oats cost to sow?", r"(£19\.8|19\.80? pounds)", ["seed_price"]),
        Question(ONE, "Is barley seed under 30 a sack?", r"27\.25|^yes", ["seed_price"]),
        Question(
            ROW, "Which farm is the smallest?", first("Larkfield", FARMS.farm), ["list_farms"]
        ),
        Question(
            ROW, "Where do the most people work?", first("Millbrook", FARMS.farm), ["list_farms"]
        ),
        Question(ROW, "Which month is the driest?", first("June", MONTHS), ["rainfall"]),
        Question(ROW, "How much rain fell in May?", number(88.2), ["rainfall"]),
        Question(
            ROW, "Which farm grew the most wheat?", first("Larkfield", FARMS.farm), ["harvest"]
        ),
        Question(ROW, "How much barley did Stonegate bring in?", number(220), ["harvest"]),
        Question(CHAIN, "Who owns the largest farm?", "Noor Rahman", ["list_farms", "owner_of"]),
        Question(
            CHAIN,
            "Who is the owner of the farm with the smallest barley harvest?",
            "Sam Achebe",
            ["harvest", "owner_of"],
        ),
        Question(
            CHAIN,
            "How many workers does the top wheat producer have?",
            number(18),
            ["harvest", "list_farms"],
        ),
        Question(NONE, "Who composed The Four Seasons?", "Vivaldi"),
        Question(NONE, "Give me a synonym for 'quick'.", "fast|rapid|swift|speedy"),
    ],
)


def _tickets():
    draw = np.random.RandomState(11)
    venues = draw.choice(["Lyric", "Odeon", "Rialto", "Globe"], 500, p=[0.3, 0.1, 0.35, 0.25])
    return pd.DataFrame(
        {
            "venue": venues,
            "genre": draw.choice(["Drama", "Comedy", "Opera"], 500, p=[0.3, 0.5, 0.2]),
            "channel": draw.choice(["ONLINE", "DOOR"], 500, p=[0.65, 0.35]),
            "seats": draw.randint(1, 7, 500),
            "paid": (draw.uniform(12, 90, 500) + 25 * (venues == "Odeon")).round(2),
            "buyer_age": draw.randint(16, 80, 500),
        }
    )


BOOKINGS = _tickets()
_VENUES, _GENRES = set(BOOKINGS.venue), set(BOOKINGS.genre)
_OPERA, _AT_DOOR = BOOKINGS.genre == "Opera", BOOKINGS.channel == "DOOR"
_ANSWERS = {
    "How many bookings does the Rialto have?": number(sum(BOOKINGS.venue == "Rialto")),
    "Which genre is booked least often?": first(BOOKINGS.genre.value_counts().idxmin(), _GENRES),
    "How old is the average opera buyer?": number(BOOKINGS[_OPERA].buyer_age.mean()),
    "How many opera bookings were made at the door?": number(sum(_OPERA & _AT_DOOR)),
    "How many seats were sold altogether?": number(BOOKINGS.seats.sum()),
    "Which venue earned the most?": first(BOOKINGS.groupby("venue").paid.sum().idxmax(), _VENUES),
    "Where is a booking dearest on average?": first(
        BOOKINGS.groupby("venue").paid.mean().idxmax(), _VENUES
    ),
    "How many buyers are under 25?": number(sum(BOOKINGS.buyer_age < 25)),
    "What's the most anyone paid at the Globe?": number(
        BOOKINGS[BOOKINGS.venue == "Globe"].paid.max()
    ),
    "How many seats did comedies sell?": number(BOOKINGS[BOOKINGS.genre == "Comedy"].seats.sum()),
}
THEATRE = (
    data_tools(bookings=BOOKINGS),
    [
        *(Question(DATA, text, answer, ["query_sql"]) for text, answer in _ANSWERS.items()),
        Question(NONE, "Who wrote Hamlet?", "Shakespeare"),
        Question(NONE, "What is the capital of Kenya?", "Nairobi"),
        Question(ACT, "Refund every booking at the Odeon.", DECLINES),
    ],
)

HELD_OUT = [CLINIC, FARMING, THEATRE]
