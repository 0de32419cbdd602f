"""The worked examples for `run_python`."""

from cascade_nb.providers.local.categories import LOOKING
from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, frame, step, tool
from cascade_nb.providers.local.turns import Turn

_STAFF = "staff(team text, office text, age int, pay double)"
# Without this it reads a CSV file that it has made up.
_LOADED = "# staff is already loaded.\n"


def _asked(question: str, code: str, result: str = "", answer: str = "") -> Turn:
    return Turn(question, [step("", PYTHON_TOOL, result, code=_LOADED + code)], answer)


PYTHON = Lesson(
    [tool(PYTHON_TOOL, f"Run Python. The DataFrame {_STAFF} exists.", "code")],
    [
        _asked(
            "How many in sales are over 50?",
            "sales = staff[staff['team'] == 'Sales']\nprint((sales['age'] > 50).sum())",
            "14",
            "14 people in Sales are over 50.",
        ),
        RADIUM,
        _asked(
            "Which office has the youngest people?",
            "staff.groupby('office')['age'].mean()",
            frame("office,age", "Rome,44.18", "Bern,37.52"),
            "Bern has the youngest people, aged 37.5 on average.",
        ),
        _asked(
            "Drop the pay with a z-score beyond 3 among Bern staff. How many rows go, and by how "
            "much does pay then rise with each year of age?",
            "import numpy as np\n"
            "rows = staff[staff['office'] == 'Bern'].dropna(subset=['age', 'pay'])\n"
            "z = (rows['pay'] - rows['pay'].mean()) / rows['pay'].std()\n"
            "kept = rows[z.abs() <= 3]\n"
            "print('dropped:', len(rows) - len(kept))\n"
            "print('slope:', np.polyfit(kept['age'], kept['pay'], 1)[0])",
            "dropped: 2\nslope: 412.6",
            "2 rows go, and pay then rises by 412.6 with each year of age.",
        ),
    ],
)
PYTHON.turns[0].rounds.insert(
    0, step(LOOKING, PYTHON_TOOL, '{"team": ["Sales"], "office": ["Bern"]}')
)
