"""The worked examples for `query_sql`. Most stop at the query, which is the hard part."""

from cascade_nb.providers.local.categories import LOOKING
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PLOT_TOOL, QUERY_TOOL
from cascade_nb.providers.local.lessons.parts import Lesson, frame, step, tool
from cascade_nb.providers.local.query_plans import DESCRIPTION, ROWS
from cascade_nb.providers.local.turns import Turn

_TABLE = (
    "jobs(day date, garage text, fitter text, make text, fuel text, hours double, parts int, "
    "bill double)"
)
_BY_FUEL = "SELECT fuel, count(*) FROM jobs GROUP BY fuel"
_VALUES = frame(
    "table,column,values",
    ",garage,\"'Bern' (1), 'Rome' (1)\"",
    ",make,\"'Fiat' (1)\"",
    ",fuel,\"'DIESEL' (1)\"",
)


def _asked(question: str, need: str, select: str, result: str = "", answer: str = "") -> Turn:
    rows = frame(*result.split()) if result else ""
    query = step(f"Need: the {need}", QUERY_TOOL, rows, sql=f"SELECT {select}")
    return Turn(question, [query], answer)


SQL = Lesson(
    [
        tool(PLOT_TOOL, "Chart a SELECT. Its first column is x.", "sql", "kind"),
        tool(QUERY_TOOL, f"One SQL SELECT. Tables:\n{_TABLE}", "sql"),
    ],
    [
        _asked(
            "How many diesels did Rome repair?",
            "count",
            "count(*) FROM jobs WHERE garage = 'Rome' AND fuel = 'DIESEL'",
            "count_star() 14",
            "Rome repaired 14 diesels.",
        ),
        _asked(
            "Who made the most money?",
            "fitter, by total bill",
            "fitter, sum(bill) FROM jobs GROUP BY fitter",
        ),
        Turn("Who discovered radium?", answer="Marie Curie."),
        _asked(
            "Where is the work done quickest?",
            "garage, by average hours",
            "garage, avg(hours) FROM jobs GROUP BY garage",
            "garage,avg(hours) Rome,4 Bern,3",
            "Bern is quickest, at 3 hours on average.",
        ),
        _asked(
            "How many parts went into Fiats?",
            "total parts",
            "sum(parts) FROM jobs WHERE make = 'Fiat'",
        ),
        Turn(
            "Plot the jobs by fuel.",
            [step("Need: a bar chart", PLOT_TOOL, "", sql=_BY_FUEL)],
        ),
        _asked(
            "Which make comes to Bern least?",
            "make, by count",
            "make, count(*) FROM jobs WHERE garage = 'Bern' GROUP BY make",
        ),
        Turn("Tell me about this data.", [step(DESCRIPTION, DESCRIBE_TOOL, "")]),
        _asked(
            "How many fitters are there?",
            "distinct fitters",
            "count(DISTINCT fitter) FROM jobs",
        ),
        _asked(
            "What is the most expensive to repair?",
            "make, by average bill",
            "make, avg(bill) FROM jobs GROUP BY make",
        ),
        Turn(
            "Show the free jobs.",
            [step(ROWS, QUERY_TOOL, "", sql="SELECT * FROM jobs WHERE bill = 0")],
        ),
        _asked(
            "What percent took over 3 hours?",
            "percentage",
            "100.0 * sum(CASE WHEN hours > 3 THEN 1 END) / count(*) FROM jobs",
        ),
        _asked(
            "What was the biggest bill in May?",
            "maximum bill",
            "max(bill) FROM jobs WHERE month(day) = 5",
        ),
        _asked(
            "Does Bern or Rome use fewer parts?",
            "garage, by total parts",
            "garage, sum(parts) FROM jobs WHERE garage IN ('Bern', 'Rome') GROUP BY garage",
        ),
    ],
)
SQL.turns[0].rounds.insert(0, step(LOOKING, DESCRIBE_TOOL, _VALUES))
