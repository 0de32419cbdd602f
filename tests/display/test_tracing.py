"""Which numbers of an answer are marked."""

import pandas as pd
import pytest

from cascade_nb import Message, ToolCall
from cascade_nb.display.html.markdown import markdown
from cascade_nb.quantities.provenance import Provenance
from cascade_nb.values.render import render


def marked(answer, result="", is_error=False, **arguments):
    tracer = Provenance(
        [
            Message("user", "Go"),
            Message("assistant", "I guess 77.", (ToolCall("1", "look", arguments),)),
            Message("tool", result, call_id="1", is_error=is_error),
        ]
    )
    markdown(answer, tracer)
    return tracer.listed["missing"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        *[
            ("5076.016", text)
            for text in ("5,076", "5076.02", "5 076", "5’076", "5.076,02", "5.1k")
        ],
        *[("5076.016", text) for text in ("5,100", "about 5,000", "**5076**g", "$5,076.02")],
        *[("0.1234", text) for text in ("12.3%", "12 percent", "0.12", ".123", "0,12")],
        *[("1250000", text) for text in ("1.25 million", "$1.3M", "12,50,000", "1.250.000")],
        *[("1.2e-05", text) for text in ("0.000012", "1.2 × 10⁻⁵", "1.2e-5")],
        *[("-3.21", text) for text in ("fell by 3.2", "−3.2", "-$3.21")],
        ("2.5", "2 or 3"),
        ("2007-11-09 to 2009-12-01", "from 2007 to 2009, or 2007–2009, in the season 2007/08"),
        *[(span, "2 hours and 30 minutes") for span in ("02:30:00", "0 days 02:30:00", "PT2H30M")],
        ("02:30:00", "2.5 hours, 150 min, 2h 30m"),
        ("1 day, 2:00:05", "1 day, or 26 hours and 5 seconds"),
        ("12.3%", "0.123"),
        ("It costs $1,250.00, or 1,300 with tax.", "1250 and 1300"),
        ("species,n,mass\nAdelie,152,370\n", "152 and 370"),
        ("152,370", "152, 370 or 152,370"),
        ('a,"1,250"', "1250"),
        ('{"a": [10, 200], "b":[1,2,3]}', "10-200, or 3"),
        ("[152,370]", "152 and 370"),
        ("1234567890123456789", "1,234,567,890,123,456,789"),
        ("4201.754", "\\( \\bar x^2 = \\frac{1}{n} 4{,}201.75 \\)"),
    ],
)
def test_a_rounded_or_reformatted_number_is_traced(given, written):
    assert marked(written, given) == []


@pytest.mark.parametrize(
    ("given", "written", "number"),
    [
        ("5076.016", "5,077", "5,077"),
        ("5076.016", "5076.1", "5076.1"),
        ("4600", "5,000", "5,000"),
        ("140", "100", "100"),
        ("3.2", "-3.2", "-3.2"),
        ("12.4", "$12.4 million", "$12.4 million"),
        ("0.5", "5%", "5%"),
        ("Adelie,152,370", "152,370", "152,370"),
        ("It costs 1,250 now", "250", "250"),
        ("2024-03-17", "17 birds", "17"),
        ("n int64", "64 birds", "64"),
        ("1234567890123456789", "1234567890123456768", "1234567890123456768"),
        ("", "The mean is 1987.", "1987"),
        ("", "a total of 2040 orders", "2040"),
        ("", "| Units |\n|-|\n| 2015 |", "2015"),
        ("02:30:00", "30 orders", "30"),
        ("2024-01-05 02:30:00", "30 minutes", "30"),
        ("", "a mass of 2050 g", "2050"),
        ("", "In March 45.5% left", "45.5%"),
        ("", "| a | b |\n|-|-|\n| x | 42 |", "42"),
        ("", "$$m = 4201.75$$", "4201.75"),
        ("", "共有344只企鹅", "344"),
        ("", "I said 77.", "77"),
    ],
)
def test_a_number_that_nothing_gave_is_marked(given, written, number):
    assert marked(written, given) == [number]


@pytest.mark.parametrize(
    "text",
    [
        "On 2024-03-05, 5/3/2024, 05.03.2024, March 5, 2024, 5 March or Sept. 2023 at 14:30 or 3pm",
        "in the 1990s",
        "1. a\n2. b\n   1) c\n\n## 3. Results\n\n**4. Next** is Step 5, see Table 2 and [3]",
        "| # | a |\n|-|-|\n| 1 | x |\n| 2 | y |",
        "`x = 42` and\n\n```python\ny = 43\n```\n\n    z = 44",
        "GPT-4, COVID-19, H2O, bill_length_2, v3.11.2, the 2nd, https://a.org/12/345",
        "$x^2 + \\frac{1}{2}$",
    ],
)
def test_dates_list_numbers_names_and_code_raise_no_mark(text):
    assert marked(text) == []


def test_the_models_own_arguments_and_errors_are_no_source():
    assert marked("It is 42.", "ok", guess=42) == ["42"]
    assert marked("It is 42.", "Error: no row 42", is_error=True) == ["42"]


ORDERS = pd.DataFrame({"id": range(1, 101), "total": [980, *range(5000, 14900, 100)]})


def traced(answer, *steps):
    """Each step is a list of (query, value). Returns the verdict and note of the first number."""
    messages = [Message("user", "Go")]
    for step in steps:
        calls = tuple(ToolCall(str(n), "q", {"sql": sql}) for n, (sql, _) in enumerate(step))
        messages.append(Message("assistant", "", calls))
        for n, (_, value) in enumerate(step):
            messages.append(Message("tool", render(value).text, call_id=str(n)))
    return next(Provenance(messages).trace(answer))[2:]


@pytest.mark.parametrize(
    ("value", "answer", "note"),
    [
        (ORDERS, "980", "980 is in the column “total”"),
        ({"order_id": 1042}, "1042", "1042 is in the key “order_id”"),
        (ORDERS.head(3).to_string(), "980", "980 is in the column “total”"),
        ("a,b\nx,980", "980", "980 is in the column “b”"),
        (ORDERS.head(2).to_dict("records"), "980", "980 is in the key “total”"),
        ((ORDERS, "ok"), "980", "980 is in the column “total”"),
        (ORDERS.head(20).total + 1, "20 orders", "20 is in the number of rows"),
        ({"share": 0.1234}, "12.3%", "Rounded and scaled from 0.1234, in the key “share”"),
        (1250000, "1.25 million", "Scaled from 1250000, in the result"),
        (-3.2, "3.2", "Stripped of its sign from -3.2, in the result"),
        ("02:30:00", "150 minutes", "Converted from 02:30:00, in the result"),
    ],
)
def test_a_number_names_its_column_and_what_was_done_to_it(value, answer, note):
    verdict, said = traced(answer, [("a", value)])
    assert verdict == "found" and said.startswith(note) and said.endswith('call 1, q(sql="a")')


@pytest.mark.parametrize(
    ("value", "answer", "verdict", "column"),
    [
        (ORDERS, "37%", "missing", "id"),
        (ORDERS, "$37", "missing", "id"),
        (ORDERS, "37 orders", "chance", "id"),
        (ORDERS.head(5), "3 orders", "chance", "id"),
        (ORDERS.total[[3, 9]], "3 orders", "chance", "index"),
        (ORDERS.rename(columns={"id": "n"}), "37%", "chance", "n"),
        (pd.DataFrame({"p": [n / 97 for n in range(97)]}), "37%", "chance", "p"),
        (pd.DataFrame({"p": [2.87]}), "3 orders", "chance", "p"),
    ],
)
def test_a_chance_match_is_no_proof(value, answer, verdict, column):
    found, note = traced(answer, [("a", value)])
    assert found == verdict and f"column “{column}”" in note and "chance" in note


def test_the_width_of_a_table_is_a_source_only_for_columns():
    step = [("a", ORDERS.tail(1))]
    assert [traced(text, step)[0] for text in ("2 columns", "2 orders")] == ["found", "chance"]


def test_a_telling_match_is_preferred_to_a_chance_one():
    verdict, note = traced("37%", [("a", ORDERS)], [("b", {"share": 0.37})])
    assert verdict == "found" and "call 2" in note and "call 1" not in note


def test_each_call_that_holds_a_number_is_named():
    query = "SELECT " + "a, " * 60 + "FROM t WHERE year = "
    _, note = traced("980", [("a", 980)], [("b", 0), (query + "2023", 980), (query + "2024", 980)])
    first, second, third = note.split("\n")
    assert "call 1," in first and "call 2.2," in second and "call 2.3," in third
    assert second.endswith('2023")') and third.endswith('2024")')


def test_a_huge_number_is_no_trouble():
    assert marked("9" * 5000 + " and 1e999", "9" * 5000) == ["1e999"]
