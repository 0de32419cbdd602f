"""The worked examples for `query_sql`. Most stop at the query, which is the hard part."""

from cascade_nb.providers.local.categories import LOOKING
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PLOT_TOOL, QUERY_TOOL
from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, frame, step, tool
from cascade_nb.providers.local.query_plans import ACT, DESCRIPTION
from cascade_nb.providers.local.turns import Turn


def _lesson(table: str, values: dict[str, str], *turns: Turn) -> Lesson:
    counted = {name: [f"'{one}' (1)" for one in text.split()] for name, text in values.items()}
    rows = (f',{name},"{", ".join(listed)}"' for name, listed in counted.items())
    turns[0].rounds.insert(0, step(LOOKING, DESCRIBE_TOOL, frame("table,column,values", *rows)))
    tools = [
        tool(PLOT_TOOL, "Chart a SELECT. Its first column is x.", "sql", "kind"),
        tool(QUERY_TOOL, f"One SQL SELECT. Tables:\n{table}", "sql"),
    ]
    return Lesson(tools, list(turns))


def _asked(question: str, need: str, select: str, result: str = "", answer: str = "") -> Turn:
    remark, rows = "Need: {}.".format(need.replace(":", ", going by the")), result.split()
    query = step(remark, QUERY_TOOL, frame(*rows) if rows else "", sql=f"SELECT {select}")
    return Turn(question, [query], answer)


def _declined(request: str) -> Turn:
    answer = "I cannot, because I can only read the data."
    return Turn(request, answer=answer, verdict=f"{ACT}\nImpossible")


_JOBS = _lesson(
    "jobs(garage text, make text, fuel text, hours double, bill double, mileage int)",
    {"garage": "Bern Rome", "make": "Fiat Volvo", "fuel": "DIESEL PETROL"},
    _asked(
        "How many diesels did Rome repair?",
        "a number: number of rows",
        "count(*) AS n FROM jobs WHERE fuel = 'DIESEL' AND garage = 'Rome'",
        "n 14",
        "Rome repaired 14 diesels.",
    ),
    RADIUM,
    _asked(
        "Which garage made the most money?",
        "a garage: total bill",
        "garage, sum(bill) AS total_bill FROM jobs GROUP BY garage",
        "garage,total_bill Rome,9310.5 Bern,7022",
        "Rome made the most, 9310.5 in all.",
    ),
    Turn(
        "Chart the bill against the hours.",
        [
            step(
                "Need: a chart.",
                PLOT_TOOL,
                "A chart was shown.",
                sql="SELECT hours, bill FROM jobs",
                kind="scatter",
            )
        ],
        "The chart shows the bill against the hours.",
    ),
    _asked(
        "Where is the work done quickest?",
        "a garage: average hours",
        "garage, avg(hours) AS avg_hours FROM jobs GROUP BY garage",
        "garage,avg_hours Rome,4.18 Bern,3.52",
        "Bern is quickest, at 3.52 hours on average.",
    ),
    _declined("Drop the Fiat jobs."),
    _asked(
        "How far has the average volvo been driven?",
        "a number: average mileage",
        "avg(mileage) AS avg_mileage FROM jobs WHERE make = 'Volvo'",
    ),
    Turn("How many legs does a spider have?", answer="A spider has eight legs."),
    _asked(
        "Which make comes to Bern most often?",
        "a make: number of rows",
        "make, count(*) AS n FROM jobs WHERE garage = 'Bern' GROUP BY make",
    ),
    _asked(
        "What share of the cars run on petrol?",
        "a number: percentage of rows",
        "100 * avg(CASE WHEN fuel = 'PETROL' THEN 1 ELSE 0 END) AS percent FROM jobs",
    ),
    _asked(
        "Which make is the most expensive?",
        "a make: average bill",
        "make, avg(bill) AS avg_bill FROM jobs GROUP BY make",
    ),
    _asked(
        "What was the biggest bill for a Fiat?",
        "a number: single highest bill",
        "max(bill) AS max_bill FROM jobs WHERE make = 'Fiat'",
    ),
)

_LOANS = _lesson(
    "loans(branch text, book text, reader text, year int, pages int, fine double, late boolean)",
    {"book": "Emma Dracula", "reader": "Ann"},
    _asked(
        "How many branches do we have?",
        "a number: number of different branch",
        "count(DISTINCT branch) AS n FROM loans",
    ),
    _asked(
        "Who gets through the most pages?",
        "a reader: total pages",
        "reader, sum(pages) AS total_pages FROM loans GROUP BY reader",
    ),
    Turn("Tell me about this data", [step(DESCRIPTION, DESCRIBE_TOOL, "")]),
    _asked(
        "Which year was the quietest?",
        "a year: number of rows",
        "year, count(*) AS n FROM loans GROUP BY year",
    ),
    Turn("Who composed Carmen?", answer="Georges Bizet composed it."),
    _asked(
        "How much has Ann paid in fines?",
        "a number: total fine",
        "sum(fine) AS total_fine FROM loans WHERE reader = 'Ann'",
    ),
    _asked(
        "Is Emma or Dracula borrowed more?",
        "a book: number of rows",
        "book, count(*) AS n FROM loans WHERE book IN ('Emma', 'Dracula') GROUP BY book",
    ),
    _asked(
        "Which branch gave the record fine?",
        "a branch: single highest fine",
        "branch, max(fine) AS max_fine FROM loans GROUP BY branch",
    ),
    Turn("Which ocean is the deepest?", answer="The Pacific is the deepest."),
    _declined("Waive all of Ann's fines, please"),
    _asked("Show me the loans of 2019.", "a list of rows", "* FROM loans WHERE year = 2019"),
    _asked(
        "How many loans were of over 300 pages?",
        "a number: number of rows",
        "count(*) AS n FROM loans WHERE pages > 300",
    ),
    _asked(
        "Which branch is the least strict with its readers?",
        "a branch: average fine",
        "branch, avg(fine) AS avg_fine FROM loans GROUP BY branch",
    ),
)

SQL_LESSONS = [_JOBS, _LOANS]
