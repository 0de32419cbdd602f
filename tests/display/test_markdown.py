"""An answer's Markdown: maths, code, and text that is still being written."""

import re
import sys

import pytest

from cascade_nb import Reply, events
from cascade_nb.display.html.markdown import markdown
from cascade_nb.display.portable import portable
from cascade_nb.display.reports import RunReport
from cascade_nb.display.screen import as_left_on_screen


@pytest.mark.parametrize(
    ("text", "maths"),
    [
        ("from $5 to $10", []),
        ("$1,200 and $900, or $5-$10, or US$3/US$4", []),
        ("It is $5 ($), or \\$x\\$", []),
        ("$x^2$ costs $5", ["\\(x^2\\)"]),
        ("It costs $5, and $x$ is unknown", ["\\(x\\)"]),
        ("$$\na < b\n$$", ["\\[\na &lt; b\n\\]"]),
        ("so \\( a_1 * b_2 * c \\) holds", ["\\( a_1 * b_2 * c \\)"]),
        ("\\[ \\frac{a}{b} \\]", ["\\[ \\frac{a}{b} \\]"]),
        ("So:\n\\[\na\n=\nb\n- c\n\\]\nDone", ["\\[\na\n=\nb\n- c\n\\]"]),
        ("1. Then\n   $$\n   a \\\\[2pt] b\n   $$", ["\\[\na \\\\[2pt] b\n\\]"]),
        ("> $$\n> a\n> $$", ["\\[\na\n\\]"]),
        ("| a |\n|-|\n| \\(x\\) |", ["\\(x\\)"]),
        ("as in \\[1\\] and \\(unclosed", []),
        ("`$a$` and $\\href{javascript:alert(1)}{x}$", []),
        ("```\n\\(a\\)\n```", []),
        ("$a \\) \\( b$", []),
        ("3$\\times$ as much, 3$\\times$4", ["\\(\\times\\)"] * 2),
        ("CO$_2$ in the $n$th year, in $\\mu$g", ["\\(_2\\)", "\\(n\\)", "\\(\\mu\\)"]),
        ("$2x + 3$ and $ax + bx + c$", ["\\(2x + 3\\)", "\\(ax + bx + c\\)"]),
        ("$p < 0.05$, $[0, 1]$ and $x^*$", ["\\(p &lt; 0.05\\)", "\\([0, 1]\\)", "\\(x^*\\)"]),
        ("$$ total cost = 5 $$", ["\\[ total cost = 5 \\]"]),
        ("$\\text{mean mass}$", ["\\(\\text{mean mass}\\)"]),
        ("It is $42.10, from `mean(df$price)`.", []),
        ("It is $5=`a$b`", []),
        ("$5 [here](https://a.org/$x) or $6,<https://a.org/a$>", []),
    ],
)
def test_dollars_and_maths(text, maths):
    assert re.findall(r'(?s)mathjax_process">(.*?)</span>', markdown(text)) == maths


@pytest.mark.parametrize(
    "text",
    [
        "120*2 + 75*3 = 465",
        "count(*), sum(units*revenue)",
        "COUNT(*) and COUNT(*), t.*, u.*",
        "(a+b)*(c+d)*2, 2**10 + 3**2, x**y + y**x, 5%*$3 + 2*-1 + 4*-2, α*β*γ",
        "*.csv and data/*/a.*, src/**/a or lib/**/b",
        "__init__.py, __name__, _repr_html_, obj._x_, _id and coef_, a_b_c, _N_",
        "rated $$ and $$$",
        "rated $$ or $$, $$-$$, and $, $$ or $$$",
        "A is $$ (4.5 stars) and B is $$ (4 stars)",
        "df$price and df$units, $HOME/$USER",
        "$5 for adults and 3$ for children, or $5 (in US$)",
        "$5 each, so total_cost = 10$",
    ],
)
def test_arithmetic_names_and_prices_stay_as_written(text):
    assert markdown(text) == f"<p>{text}</p>\n"
    assert re.sub(r"\\(.)", r"\1", portable(text)) == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            "*a*, **b** and ***c***",
            "<em>a</em>, <strong>b</strong> and <em><strong>c</strong></em>",
        ),
        ("**120*2 = 240**", "<strong>120*2 = 240</strong>"),
        ("*2*3 is 6.*", "<em>2*3 is 6.</em>"),
        ("**5076**g (**$5**)", "<strong>5076</strong>g (<strong>$5</strong>)"),
        ("**a**/**b**", "<strong>a</strong>/<strong>b</strong>"),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
        ("_very_ __two words__", "<em>very</em> <strong>two words</strong>"),
        ("_Figures are rounded._", "<em>Figures are rounded.</em>"),
    ],
)
def test_emphasis_still_works(text, html):
    assert markdown(text) == f"<p>{html}</p>\n"


def calls_made(work):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "piece", ["$$ a\n\n", "\\[ a\n", "\\( a ", "$a \\$ ", "$[a ", "\\([a] ", "_a*", "|a|\n|-|\n\n"]
)
def test_the_work_grows_as_the_text_does(piece):
    few, many = (calls_made(lambda n=n: markdown(piece * n)) for n in (200, 800))
    assert many < 5 * few


def test_code_is_highlighted_only_in_a_language_that_is_known():
    assert "color:#" in markdown("```Python title\ndef f(): return '<b>'\n```")
    assert markdown("```nonesuch\n<b>\n```").endswith(">&lt;b&gt;</pre>")


def test_streamed_text_is_all_shown_and_what_is_settled_never_changes():
    report, section = (
        RunReport(),
        "## Part\n\n```\na\n\nb\n```\n\n- one\n\n- two\n\n" + "word " * 40,
    )
    text = f"{section}\n\n" * 40
    report.add(events.StepStarted())
    settled = []
    for start in range(0, len(text), 97):
        report.add(events.TextDelta(text[start : start + 97]))
        *panes, writing = report.live_html()[2:]
        assert panes[: len(settled)] == settled and len(writing) < 8000
        settled = panes
    assert "".join([*settled, writing]) == markdown(text)
    report.add(events.RequestSent("again", 1, None))
    assert "Part" not in "".join(report.live_html())
    report.add(events.Replied(Reply("Whole.")))
    assert "".join(report.live_html()).count("Whole.") == 1


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("\r 0%\r50%\r100%\ndone\n", "100%\ndone"),
        ("1\r2\r", "2"),
        ("a\r\nb\r\n", "a\nb"),
        ("\x1b[32mgreen\x1b[0m \x1b]8;;http://a\x07link\x1b]8;;\x07", "green link"),
        ("\router 0\n\rinner 0\x1b[A\n\rinner 1\x1b[A\router 1", "outer 1\ninner 1"),
        ("1/9\x08\x08\x089/9", "9/9"),
    ],
)
def test_printed_text_is_as_a_terminal_leaves_it(printed, left):
    assert as_left_on_screen(printed) == left
