"""The worked examples for `run_python`."""

from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, frame, step, tool
from cascade_nb.providers.local.turns import Turn

_STAFF = "staff(team text, office text, age int, pay double)"
# Without this it reads a CSV file that it has made up.
_LOADED = "# staff is already loaded.\n"

PYTHON = Lesson(
    [tool(PYTHON_TOOL, f"Run Python. The DataFrame {_STAFF} exists.", "code")],
    [
        Turn(
            "How many in Sales are over 50?",
            [
                step(
                    "Given: team Sales, age over 50.\nNeed: a count.",
                    PYTHON_TOOL,
                    "14",
                    code=f"{_LOADED}sales = staff[staff['team'].str.lower() == 'sales']\n"
                    "print(len(sales[sales['age'] > 50]))",
                )
            ],
            "14 people in Sales are over 50.",
            "Have: the count is 14.",
        ),
        RADIUM,
        Turn(
            "Which office has the youngest people?",
            [
                step(
                    "Given: no filter.\nNeed: the mean age for each office.",
                    PYTHON_TOOL,
                    frame("office,age", "Rome,44.18", "Bern,37.52"),
                    code=f"{_LOADED}staff.groupby('office')['age'].mean()",
                )
            ],
            "Bern has the youngest people, aged 37.5 on average.",
            "Have: the lowest is Bern.",
        ),
        Turn(
            "By how much does pay rise with each year of age?",
            [
                step(
                    "Given: the columns age and pay.\nNeed: the slope of a line.",
                    PYTHON_TOOL,
                    "412.6",
                    code=f"{_LOADED}import numpy as np\n\nrows = staff[['age', 'pay']].dropna()\n"
                    "slope, intercept = np.polyfit(rows['age'], rows['pay'], 1)\nprint(slope)",
                )
            ],
            "Pay rises by 412.6 with each year of age.",
            "Have: the slope is 412.6.",
        ),
    ],
)
