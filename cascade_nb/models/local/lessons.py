"""The worked examples that open SmolLM3's prompt: one lesson for each kind of tool on offer.

They are turns of the chat, since the model ignores examples in its instructions.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message
from cascade_nb.models.local.known_tools import DESCRIBE_TOOL, PLOT_TOOL, PYTHON_TOOL, QUERY_TOOL
from cascade_nb.models.local.turns import Round, Turn


class Lesson(NamedTuple):
    tools: list[ToolSpec]
    turns: list[Turn]


def lessons_for(tools: Sequence[ToolSpec]) -> list[Lesson]:
    names = {tool.name for tool in tools}
    is_needed = (
        bool(names - {QUERY_TOOL, DESCRIBE_TOOL, PLOT_TOOL, PYTHON_TOOL})
        or not names & {QUERY_TOOL, PYTHON_TOOL},
        QUERY_TOOL in names,
        PYTHON_TOOL in names and QUERY_TOOL not in names,
    )
    return [
        lesson for lesson, needed in zip((_CHAINS, _SQL, _PYTHON), is_needed, strict=True) if needed
    ]


def _tool(name: str, description: str, *parameters: str) -> ToolSpec:
    properties = dict.fromkeys(parameters, {"type": "string"})
    return ToolSpec(name, description, {"properties": properties, "required": parameters})


def _step(remark: str, name: str, result: str, /, **arguments: str) -> Round:
    return Round(remark, [(ToolCall("", name, arguments), Message("tool", result))])


_RADIUM = Turn("Who discovered radium?", answer="Marie and Pierre Curie discovered it.")

_CHAINS = Lesson(
    [
        _tool("ship", "A ship's captain and year.", "hull_id"),
        _tool("tonnages", "The weight of each ship, in tons."),
        _tool("find_hull", "A ship's hull id.", "name"),
    ],
    [
        _RADIUM,
        Turn(
            "Who commands Tern?",
            [
                _step(
                    "Given: the name Tern, but ship takes a hull id.\nNeed: first its hull id.",
                    "find_hull",
                    "B52",
                    name="Tern",
                ),
                _step(
                    "Have: its hull id is B52, but not who commands it.\nNeed: the captain of B52.",
                    "ship",
                    '{"captain": "Moss", "year": 1991}',
                    hull_id="B52",
                ),
            ],
            "Moss commands Tern.",
            "Have: the captain is Moss.",
        ),
        Turn("Repaint B52.", answer="I cannot, because no tool does that.", verdict="Impossible"),
        Turn(
            "Is A17 older than 1980?",
            [
                _step(
                    "Given: the hull id A17.\nNeed: its year.",
                    "ship",
                    '{"captain": "Ito", "year": 1975}',
                    hull_id="A17",
                )
            ],
            "Yes, A17 is from 1975.",
            "Have: its year is 1975.",
        ),
        Turn("Put 'dog' into French.", answer="Chien."),
        Turn(
            "What is the id of the lightest ship?",
            [
                _step(
                    "Given: no name, so I must not guess one.\nNeed: first which ship is lightest.",
                    "tonnages",
                    '{"Tern": 730, "Skua": 288}',
                ),
                _step(
                    "Have: the lightest is Skua, but not its id.\nNeed: the id of Skua.",
                    "find_hull",
                    "F90",
                    name="Skua",
                ),
            ],
            "The lightest ship is Skua, at 288 tons, and its id is F90.",
            "Have: its id is F90.",
        ),
    ],
)

_STAFF = "staff(team text, office text, age int, pay double)"
_BY_OFFICE = "DataFrame: 2 rows x 2 columns\ndtypes: \noffice,{}\nRome,44.18\nBern,37.52"
_NO_CHANGES = Turn(
    "Drop the Sales team.",
    answer="I cannot, because I can only read the data.",
    verdict="Impossible",
)

_SQL = Lesson(
    [
        _tool(QUERY_TOOL, f"One SQL SELECT on {_STAFF}", "sql"),
        _tool(PLOT_TOOL, "Chart a SELECT. Its first column is x.", "sql", "kind"),
    ],
    [
        Turn(
            "How many in Sales at Rome are over 50?",
            [
                _step(
                    "Given: team Sales, office Rome, age over 50.\nNeed: a count.",
                    QUERY_TOOL,
                    "n\n14",
                    sql="SELECT count(*) AS n FROM staff "
                    "WHERE team = 'Sales' AND office = 'Rome' AND age > 50",
                )
            ],
            "14 people in Sales at Rome are over 50.",
            "Have: n is 14.",
        ),
        _RADIUM,
        Turn(
            "Which office costs us the most?",
            [
                _step(
                    "Given: no filter.\nNeed: the total pay for each office.",
                    QUERY_TOOL,
                    _BY_OFFICE.format("total"),
                    sql="SELECT office, sum(pay) AS total FROM staff GROUP BY office",
                )
            ],
            "Rome costs the most, at 44.18 in all.",
            "Have: the highest is Rome.",
        ),
        _NO_CHANGES,
        Turn(
            "Chart pay against age.",
            [
                _step(
                    "Given: x is age, y is pay.\nNeed: a chart.",
                    PLOT_TOOL,
                    "A chart was shown.",
                    sql="SELECT age, pay FROM staff",
                    kind="scatter",
                )
            ],
            "The chart shows pay against age.",
            "Have: the chart.",
        ),
        Turn(
            "Which office has the youngest people?",
            [
                _step(
                    "Given: no filter.\nNeed: the mean age for each office.",
                    QUERY_TOOL,
                    _BY_OFFICE.format("mean_age"),
                    sql="SELECT office, avg(age) AS mean_age FROM staff GROUP BY office",
                )
            ],
            "Bern has the youngest people, aged 37.5 on average.",
            "Have: the lowest is Bern.",
        ),
    ],
)

# Without this it reads a CSV file that it has made up.
_LOADED = "# staff is already loaded.\n"

_PYTHON = Lesson(
    [_tool(PYTHON_TOOL, f"Run Python. The DataFrame {_STAFF} exists.", "code")],
    [
        Turn(
            "How many in Sales are over 50?",
            [
                _step(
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
        _RADIUM,
        Turn(
            "Which office has the youngest people?",
            [
                _step(
                    "Given: no filter.\nNeed: the mean age for each office.",
                    PYTHON_TOOL,
                    _BY_OFFICE.format("age"),
                    code=f"{_LOADED}staff.groupby('office')['age'].mean()",
                )
            ],
            "Bern has the youngest people, aged 37.5 on average.",
            "Have: the lowest is Bern.",
        ),
        Turn(
            "By how much does pay rise with each year of age?",
            [
                _step(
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
