"""How a table is put in order for the 1.7B."""

import pandas as pd
import pytest

from cascade_nb.providers.local.ranking import Ranking
from cascade_nb.values.render import render

BIRDS = render(
    pd.DataFrame({"kind": ["Tern", "Skua", "Gull"], "mass": [9, 100, 20], "wing": [3, 1, None]})
).text
BIG, SMALL = {" big": -0.1, " small": -3}, {" small": -0.1}


def test_the_model_chooses_the_end_and_the_question_chooses_the_column():
    by_mass = Ranking.asked_for("Which has the greatest mass?", BIRDS)
    assert by_mass.prompt.endswith("greatest:")
    assert (
        by_mass.table(BIG) == "The greatest, by mass, is Skua (100). Next come Gull (20), Tern (9)."
    )
    by_wing = Ranking.asked_for("Whose wings are shortest?", BIRDS)
    assert by_wing.table(SMALL) == "The shortest, by wing, is Skua (1). Next come Tern (3)."


@pytest.mark.parametrize(
    "question",
    [
        "What is the mass of each?",
        "Which has a mass of at least 10?",
        "Which is the largest?",
        "Which have the greatest and the least mass?",
        "Of terns and gulls, which has the greatest mass?",
    ],
)
def test_a_table_is_left_whole_unless_one_order_answers(question):
    assert Ranking.asked_for(question, BIRDS) is None
