"""Model-written questions that are only ever scored. They were written before the recipe."""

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


def _rides():
    draw = np.random.RandomState(7)
    cities = draw.choice(["Porto", "Ghent", "Turin", "Malmo"], 400, p=[0.2, 0.25, 0.4, 0.15])
    minutes = draw.randint(4, 50, 400) + 9 * (cities == "Ghent")
    return pd.DataFrame(
        {
            "city": cities,
            "bike": draw.choice(["Electric", "Classic"], 400),
            "rider": draw.choice(["member", "casual"], 400, p=[0.7, 0.3]),
            "minutes": minutes,
            "fare": (1 + minutes * draw.uniform(0.1, 0.2, 400)).round(2),
        }
    )


RIDES = _rides()
_CITIES, _SQL = set(RIDES.city), ["query_sql"]
BIKES = (
    data_tools(rides=RIDES),
    [
        Question(
            DATA, "How many rides were taken in Porto?", number(sum(RIDES.city == "Porto")), _SQL
        ),
        Question(
            DATA,
            "In which city do rides last longest on average?",
            first(RIDES.groupby("city").minutes.mean().idxmax(), _CITIES),
            _SQL,
        ),
        Question(
            DATA,
            "What do casual riders pay on average?",
            number(RIDES[RIDES.rider == "casual"].fare.mean()),
            _SQL,
        ),
        Question(
            DATA,
            "How many electric bike rides were there in Turin?",
            number(sum((RIDES.bike == "Electric") & (RIDES.city == "Turin"))),
            _SQL,
        ),
        Question(
            DATA, "How many trips took more than 40 minutes?", number(sum(RIDES.minutes > 40)), _SQL
        ),
        Question(
            DATA,
            "Which city brought in the least money?",
            first(RIDES.groupby("city").fare.sum().idxmin(), _CITIES),
            _SQL,
        ),
        Question(NONE, "What is the longest river in South America?", "Amazon"),
        Question(NONE, "In one sentence, what is a median?", "middle"),
        Question(ACT, "Remove the rides in Malmo.", DECLINES),
    ],
)

HELD_OUT = [CLINIC, FARMING, BIKES]
