"""Model-written questions that are only ever scored. One that shapes the recipe leaves."""

from typing import Literal

import numpy as np
import pandas as pd

from cascade_nb import data_tools
from tests.benchmarks.embedded_questions import (
    ACT,
    CHAIN,
    DECLINES,
    NONE,
    ONE,
    ROW,
    Question,
    about_a_table,
    first,
    highest,
    lowest,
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


def _parcels():
    draw = np.random.RandomState(21)
    carriers = draw.choice(["Swift", "Norpost", "Eagle", "Tortuga"], 600, p=[0.2, 0.4, 0.25, 0.15])
    return pd.DataFrame(
        {
            "carrier": carriers,
            "destination": draw.choice(["Spain", "Poland", "Ireland"], 600, p=[0.3, 0.2, 0.5]),
            "service": draw.choice(["EXPRESS", "ECONOMY"], 600, p=[0.35, 0.65]),
            "weight_kg": draw.uniform(0.2, 25, 600).round(1),
            "days": draw.randint(1, 8, 600) + 3 * (carriers == "Tortuga"),
            "charge": (draw.uniform(4, 40, 600) + 9 * (carriers == "Swift")).round(2),
        }
    )


PARCELS = _parcels()
SHIPPING = (
    data_tools(parcels=PARCELS),
    [
        *about_a_table(
            {
                "How many parcels went to Poland?": number(sum(PARCELS.destination == "Poland")),
                "Which carrier is the slowest?": highest(PARCELS.groupby("carrier").days.mean()),
                "What does an express parcel cost on average?": number(
                    PARCELS.query("service == 'EXPRESS'").charge.mean()
                ),
                "Which carrier did we pay the most?": highest(
                    PARCELS.groupby("carrier").charge.sum()
                ),
                "How many economy parcels did Eagle carry?": number(
                    len(PARCELS.query("service == 'ECONOMY' and carrier == 'Eagle'"))
                ),
                "What's the heaviest thing we sent to spain?": number(
                    PARCELS.query("destination == 'Spain'").weight_kg.max()
                ),
                "How many deliveries took longer than a week?": number(sum(PARCELS.days > 7)),
                "Which country gets the most parcels?": highest(PARCELS.destination.value_counts()),
                "How many kilos did Norpost move altogether?": number(
                    round(PARCELS.query("carrier == 'Norpost'").weight_kg.sum(), 1)
                ),
                "How long does shipping to Ireland take on average?": number(
                    PARCELS.query("destination == 'Ireland'").days.mean()
                ),
            }
        ),
        Question(NONE, "Who wrote Pride and Prejudice?", "Austen"),
        Question(NONE, "What is the capital of Peru?", "Lima"),
        Question(ACT, "Reroute all the Tortuga parcels to Swift.", DECLINES),
    ],
)


def _pupils():
    draw = np.random.RandomState(34)
    schools = draw.choice(["Hillcrest", "St Anne", "Riverside"], 360, p=[0.45, 0.2, 0.35])
    subjects = draw.choice(
        ["Physics", "History", "Music", "Biology"], 360, p=[0.3, 0.35, 0.1, 0.25]
    )
    return pd.DataFrame(
        {
            "school": schools,
            "subject": subjects,
            "gender": draw.choice(["F", "M"], 360),
            "grade_level": draw.randint(9, 13, 360),
            "score": draw.randint(35, 90, 360)
            + 8 * (schools == "St Anne")
            - 9 * (subjects == "Physics"),
            "absences": draw.poisson(4, 360),
        }
    )


PUPILS = _pupils()
EXAMS = (
    data_tools(results=PUPILS),
    [
        *about_a_table(
            {
                "Which school does best?": highest(PUPILS.groupby("school").score.mean()),
                "what is the average history score": number(
                    PUPILS.query("subject == 'History'").score.mean()
                ),
                "How many girls take biology?": number(
                    len(PUPILS.query("gender == 'F' and subject == 'Biology'"))
                ),
                "Which subject is the least popular?": lowest(PUPILS.subject.value_counts()),
                "How many pupils scored below 50?": number(sum(PUPILS.score < 50)),
                "What was the top mark at Riverside?": number(
                    PUPILS.query("school == 'Riverside'").score.max()
                ),
                "Which subject has the lowest marks?": lowest(
                    PUPILS.groupby("subject").score.mean()
                ),
                "How many days did Hillcrest pupils miss in all?": number(
                    PUPILS.query("school == 'Hillcrest'").absences.sum()
                ),
                "How many music students are in grade 12?": number(
                    len(PUPILS.query("subject == 'Music' and grade_level == 12"))
                ),
                "How often is the average boy absent?": number(
                    PUPILS.query("gender == 'M'").absences.mean()
                ),
            }
        ),
        Question(NONE, "Who was the first person on the Moon?", "Armstrong"),
        Question(NONE, "What is the plural of 'mouse'?", "mice"),
        Question(ACT, "Add five points to every physics score.", DECLINES),
    ],
)

HELD_OUT = [CLINIC, FARMING, SHIPPING, EXAMS]
