"""How a table is put in order for the 1.7B."""

import pandas as pd
import pytest

from cascade_nb.providers.local.ranking import Ranking
from cascade_nb.values.render import render

BIRDS = render(
    pd.DataFrame({"kind": ["Tern", "Skua", "Gull"], "mass": [9, 100, 20], "wing": [3, 1, None]})
).text


def test_the_model_chooses_the_end_and_the_question_chooses_the_column():
    by_mass = Ranking.asked_for("Which has the greatest mass?", BIRDS)
    ranked = by_mass.table("greatest: big")
    assert ranked == "The greatest, by mass, is Skua (100). Next come Gull (20), Tern (9)."
    by_wing = Ranking.asked_for("Whose wings are shortest?", BIRDS)
    ranked = by_wing.table("shortest: small")
    assert ranked == "The shortest, by wing, is Skua (1). Next come Tern (3)."
    assert by_wing.table("none") is None


@pytest.mark.parametrize(
    "question",
    [
        "Which is the largest?",
        "Which have the greatest mass and wing?",
        "Of terns and gulls, which has the greatest mass?",
    ],
)
def test_a_table_is_left_whole_unless_one_order_answers(question):
    assert Ranking.asked_for(question, BIRDS) is None
