"""The HTML that remains."""

import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from IPython.display import HTML, Markdown

from cascade_nb import Agent, ScriptedModel, tool
from cascade_nb.display.html.markup import markdown
from cascade_nb.testing import call
from tests.support.server import call_then_echo

HOSTILE = (
    "<script>alert(1)</script> <img src='http://127.0.0.1:9/a.png' onerror=alert(1)> "
    "![x](http://127.0.0.1:9/b.png) [y](javascript:alert(1)) <a href='javascript:alert(1)'>z</a> "
    "<div style='background:url(http://127.0.0.1:9/c)'>w</div> <a href='data:text/html,x'>v</a>"
)


def html_of(value, answer="Done.", **arguments):
    show = tool(name="show")(lambda **given: value)
    model = ScriptedModel([call("show", **arguments), answer])
    return Agent(model=model, tools=[show]).run_sync("Go")._repr_mimebundle_()["text/html"]


def tags_in(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


@pytest.mark.parametrize(
    "value",
    [
        HOSTILE,
        HTML(HOSTILE),
        Markdown(HOSTILE),
        pd.DataFrame({HOSTILE: [HOSTILE]}, index=[HOSTILE]),
        pd.DataFrame([HOSTILE]).style,
    ],
    ids=lambda value: type(value).__name__,
)
def test_text_stays_text(value):
    for tag, attributes in tags_in(html_of(value, HOSTILE, **{HOSTILE: HOSTILE})):
        assert tag not in ("script", "style", "iframe")
        assert not attributes.keys() & {"src", "href", "onerror"}
        assert "url(" not in attributes.get("style", "")


@pytest.mark.parametrize(
    ("text", "maths"),
    [
        ("from $5 to $10", []),
        ("$1,200 and $900, or $5-$10, or US$3/US$4", []),
        ("$x^2$ costs $5", ["\\(x^2\\)"]),
        ("It costs $5, and $x$ is unknown", ["\\(x\\)"]),
        ("$$\na < b\n$$", ["\\[\na &lt; b\n\\]"]),
        ("`$a$` and $\\href{javascript:alert(1)}{x}$", []),
    ],
)
def test_dollars_and_maths(text, maths):
    assert re.findall(r'(?s)mathjax_process">(.*?)</span>', markdown(text)) == maths


def test_a_million_rows_stay_small_and_say_what_the_model_saw():
    html = html_of(pd.DataFrame({name: range(1_000_000) for name in "abcdefgh"}))
    assert "the model saw 10 of 1,000,000 rows" in html and "999999" in html
    assert len(html) < 100_000


def test_the_answer_comes_first_and_a_script_is_labelled():
    html = html_of("result", "**Bold**")
    assert html.index("<strong>Bold</strong>") < html.index("show()")
    assert "scripted, not a real model" in html


def test_what_a_tool_prints_and_shows_goes_in_its_row(notebook, server):
    server.script = call_then_echo("draw")
    notebook.run(
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nimport IPython.display\n"
        "@tool\ndef draw():\n    print('printed')\n    IPython.display.clear_output()\n"
        "    plt.plot([1, 2])\n    plt.show()\n"
        "    for n in range(100_000): print(n)\n    return plt.subplots()[0]"
    )
    cell = notebook.run("%cascade Draw")
    assert cell.html.count("data:image/png") == 2
    assert "printed" in cell.html and "left out" in cell.html and len(cell.html) < 100_000
    assert not cell.contents("stream", "clear_output") and not cell.shown("image/png")
