"""Invented field notes for the ninth tutorial, put together from model-written phrases."""

import itertools

import pandas as pd

EVENTS = {
    "eggs": [
        "second egg laid",
        "one egg cracked and cold",
        "full clutch of two",
        "clutch lost to meltwater",
        "first egg is pipping",
    ],
    "health": [
        "adult limping badly",
        "deep cut on the left flipper",
        "bird looks thin and weak",
        "swollen eye, probably infected",
        "old wound has healed",
    ],
    "weather": [
        "heavy snow since dawn",
        "gale from the south",
        "thick fog, nothing visible",
        "sunny and calm",
        "sleet turning to rain",
    ],
}
PLACES = ["Biscoe", "Dream", "Torgersen", "north ridge", "landing beach", "upper colony"]
DAYS = [f"{day} {month}" for month in ("Nov", "Dec") for day in range(2, 30, 3)]


def load_notes() -> pd.DataFrame:
    """1,800 notes in a shuffled order, each with the topic that it was made from."""
    rows = [
        {"text": f"{day}, {place}: {event}.", "gold": topic}
        for topic, events in EVENTS.items()
        for event, place, day in itertools.product(events, PLACES, DAYS)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0).reset_index(drop=True)
