"""An answer's Markdown: maths, code, and text that is still being written."""

import re
import sys

import pytest

from cascade_nb import Reply, events
from cascade_nb.display.html.markdown import markdown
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
    ],
)
def test_dollars_and_maths(text, maths):
    assert re.findall(r'(?s)mathjax_process">(.*?)</span>', markdown(text)) == maths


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


@pytest.mark.parametrize("piece", ["$$ a\n\n", "\\[ a\n", "\\( a ", "$a \\$ ", "|a|\n|-|\n\n"])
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
