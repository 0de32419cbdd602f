"""Model-written questions of several steps. No recipe was tuned on them."""

import numpy as np
import pandas as pd

from cascade_nb import data_tools
from tests.benchmarks.embedded_questions import about_a_table, highest, lowest, number
from tests.benchmarks.embedded_steps import _chain

PENS = {"Biscuit": "D4", "Pepper": "F9", "Mango": "H2"}
CARERS = {"D4": "Rosalind", "F9": "Tariq", "H2": "Emeka"}
FOODS = {"Biscuit": "Lamb Mix", "Pepper": "Salmon Bites", "Mango": "Turkey Lite"}
SHIFTS = {"Rosalind": "Wednesday", "Tariq": "Saturday", "Emeka": "Monday"}
PIECES = {"Spring Gala": "Bolero", "Open Day": "Finlandia", "Leavers Night": "Peer Gynt"}
SOLOISTS = {"Bolero": "Wanda", "Finlandia": "Kofi", "Peer Gynt": "Matteo"}
PLAYS = {"Wanda": "clarinet", "Kofi": "trombone", "Matteo": "oboe"}


def _find(kind, key, table):
    for name, value in table.items():
        if name.lower() == str(key).strip().lower().removeprefix("the ").removeprefix(f"{kind} "):
            return value
    raise ValueError(f"There is no {kind} called {key!r}.")


def dog_record(dog: str) -> dict:
    """The pen that a dog at the shelter lives in, and the food that it eats."""
    return {"pen": _find("dog", dog, PENS), "food": _find("dog", dog, FOODS)}


def pen_volunteer(pen: str) -> str:
    """The volunteer who looks after a pen."""
    return _find("pen", pen, CARERS)


def next_shift(volunteer: str) -> str:
    """The day of a volunteer's next shift."""
    return _find("volunteer", volunteer, SHIFTS)


def bags_in_stock(food: str) -> int:
    """How many bags of a food are in the storeroom."""
    return _find("food", food, {"Lamb Mix": 37, "Salmon Bites": 16, "Turkey Lite": 52})


def days_at_shelter() -> dict:
    """How many days each dog has been at the shelter."""
    return {"Biscuit": 23, "Pepper": 71, "Mango": 148}


def concert_piece(concert: str) -> str:
    """The piece that the school orchestra plays at a concert."""
    return _find("concert", concert, PIECES)


def piece_details(piece: str) -> dict:
    """A piece's soloist, and its length in minutes."""
    minutes = _find("piece", piece, {"Bolero": 17, "Finlandia": 11, "Peer Gynt": 26})
    return {"soloist": _find("piece", piece, SOLOISTS), "minutes": minutes}


def instrument_of(player: str) -> str:
    """The instrument that a member of the orchestra plays."""
    return _find("player", player, PLAYS)


def tickets_sold() -> dict:
    """The number of tickets sold for each concert."""
    return {"Spring Gala": 184, "Open Day": 96, "Leavers Night": 243}


_SHELTER = [
    ("Which volunteer looks after Pepper?", "Tariq", dog_record, pen_volunteer),
    ("How many bags of Biscuit's food do we have left?", number(37), dog_record, bags_in_stock),
    ("When is the person who looks after pen H2 next in?", "Monday", pen_volunteer, next_shift),
    ("What does the dog that has been here longest eat?", "Turkey", days_at_shelter, dog_record),
    ("On what day is Biscuit's volunteer next working?", "Wednesday", pen_volunteer, next_shift),
]
_ORCHESTRA = [
    ("How long is the piece we play at Open Day?", number(11), concert_piece, piece_details),
    ("What instrument does the soloist in Peer Gynt play?", "oboe", piece_details, instrument_of),
    ("What are we playing at the best-selling concert?", "Peer Gynt", tickets_sold, concert_piece),
    ("Who has the solo at the Spring Gala?", "Wanda", concert_piece, piece_details),
    ("Which instrument does the Open Day soloist play?", "trombone", piece_details, instrument_of),
]
UNSEEN_CHAINS = [
    (
        [dog_record, pen_volunteer, next_shift, bags_in_stock, days_at_shelter],
        [_chain(*row) for row in _SHELTER],
    ),
    (
        [concert_piece, piece_details, instrument_of, tickets_sold],
        [_chain(*row) for row in _ORCHESTRA],
    ),
]


def _repairs():
    draw = np.random.RandomState(88)
    kinds = ["dishwasher", "oven", "fridge", "dryer"]
    frame = pd.DataFrame({"appliance": draw.choice(kinds, 450, p=[0.35, 0.2, 0.3, 0.15])})
    frame["engineer"] = draw.choice(["Alice", "Dmitri", "Priya"], 450, p=[0.3, 0.25, 0.45])
    frame["town"] = draw.choice(["Ashby", "Kelso", "Ludlow"], 450, p=[0.45, 0.35, 0.2])
    frame["status"] = draw.choice(["paid", "unpaid"], 450, p=[0.8, 0.2])
    frame["minutes"] = draw.randint(35, 180, 450) - 20 * (frame.engineer == "Dmitri")
    frame["bill"] = draw.randint(45, 320, 450) + 60 * (frame.appliance == "oven")
    return frame


_J = _repairs()
_OVEN_TIME = _J.query("appliance == 'oven'").minutes.mean()
_ON_REPAIRS = {
    "How many fridges did we repair?": number(sum(_J.appliance == "fridge")),
    "What is the average bill in Kelso?": number(_J.query("town == 'Kelso'").bill.mean()),
    "Which engineer is the quickest on average?": lowest(_J.groupby("engineer").minutes.mean()),
    "How much do the unpaid bills come to?": number(_J.query("status == 'unpaid'").bill.sum()),
    "Which appliance costs the most to fix on average?": highest(
        _J.groupby("appliance").bill.mean()
    ),
    "How many jobs did Priya do in Ludlow?": number(
        len(_J.query("engineer == 'Priya' and town == 'Ludlow'"))
    ),
    "How many repairs took more than two hours?": number(sum(_J.minutes > 120)),
    "What was the biggest bill for a dryer?": number(_J.query("appliance == 'dryer'").bill.max()),
    "In which town did we do the fewest jobs?": lowest(_J.town.value_counts()),
    "How many minutes does an oven repair take on average?": number(_OVEN_TIME),
}
UNSEEN_TABLES = [(data_tools(repairs=_J), about_a_table(_ON_REPAIRS))]
