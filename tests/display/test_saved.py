"""The HTML that remains."""

import io
import random
import re
from html import unescape
from html.parser import HTMLParser

import pandas as pd
import pytest
from IPython.display import HTML, Markdown
from nbconvert.filters import clean_html
from PIL import Image

from cascade_nb import Agent, File, ScriptedModel, ToolExecutionConfig, events, tool
from cascade_nb.display.html.calls import question_html
from cascade_nb.testing import call
from tests.support.server import calls

HOSTILE = (
    "<script>alert(1)</script> <img src='http://127.0.0.1:9/a.png' onerror=alert(1)> "
    "![x](http://127.0.0.1:9/b.png) [y](javascript:alert(1)) <a href='javascript:alert(1)'>z</a> "
    "<div style='background:url(http://127.0.0.1:9/c)'>w</div> <a href='data:text/html,x'>v</a> "
    "<abbr title='<p> onerror=alert(1) '>u</abbr> <td colspan='<p> onerror=1'>"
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


def text_left_showing(exported):
    hidden, pieces, parser = [False], [], HTMLParser()
    hiding = ("class", "jp-LastModified-hidden")
    parser.handle_starttag = lambda tag, given: hidden.append(hidden[-1] or hiding in given)
    parser.handle_endtag = lambda tag: hidden.pop()
    parser.handle_data = lambda text: pieces.append("" if hidden[-1] else text)
    parser.feed(exported)
    return "".join(pieces)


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


def test_a_million_rows_stay_small_and_say_what_the_model_saw():
    html = html_of(pd.DataFrame({name: range(1_000_000) for name in "abcdefgh"}))
    assert "the model saw 10 of 1,000,000 rows" in html and "999999" in html
    assert len(html) < 100_000


def test_the_answer_comes_first_and_a_script_is_labelled():
    html = html_of("result", "**Bold**")
    assert html.index("<strong>Bold</strong>") < html.index("show()")
    assert "scripted, not a real model" in html


def run_of(*steps, tools=(), prompt="Go", **options):
    return Agent(model=ScriptedModel(list(steps)), tools=list(tools), **options).run_sync(prompt)


def shown(result):
    bundle = result._repr_mimebundle_()
    return bundle["text/html"], bundle["text/plain"]


@pytest.mark.parametrize(
    ("steps", "remark"),
    [
        (["Yes."], "Answered without using a tool"),
        ([call("nope"), "Yes."], "Answered though no tool call succeeded"),
        ([call("ping"), "Yes."], None),
    ],
)
def test_an_answer_without_grounds_says_so(ping, steps, remark):
    for form in shown(run_of(*steps, tools=[ping])):
        assert remark in form if remark else "Answered" not in form


def test_no_tool_is_missed_where_none_was_offered():
    assert "Answered" not in "".join(shown(run_of("Yes.")))


def test_the_footer_counts_the_numbers_that_nothing_gave():
    mass = tool(name="mass")(lambda species: 5076.016)
    answer = "Of 344 birds, Gentoo weigh 5,076 g, or 37% more than 3,701 g."
    html, text = shown(run_of(call("mass", species="G"), answer, tools=[mass], prompt="344 birds"))
    assert "2 numbers are in no tool result, nor in the prompt: 37%; 3,701" in text
    assert re.findall(r"<abbr[^>]*>(.*?)</abbr>", html) == ["37%", "3,701"]
    titles = [attributes["title"] for tag, attributes in tags_in(html) if "title" in attributes]
    assert titles[:2] == [
        "344 is in the prompt",
        'Rounded from 5076.016, in the result of call 1, mass(species="G")',
    ]


def test_a_limit_is_named_in_words(ping):
    config = ToolExecutionConfig(max_iterations=1)
    for form in shown(run_of(call("ping"), "So far.", tools=[ping], tool_execution=config)):
        assert "iteration limit" in form and "max_iterations" not in form


def test_code_stands_on_its_own_lines():
    query = tool(name="query")(lambda sql, code: 1)
    html, text = shown(
        run_of(call("query", sql="SELECT 1\nFROM t", code="NO"), "A.", tools=[query])
    )
    assert text.startswith('1. query(code="NO", sql=…)\n   | SELECT 1\n   | FROM t\n   -> 1')
    assert re.search(r'<span style="color:[^>]*>FROM</span> t</pre>', html)


@pytest.mark.parametrize("name", ["code", "sql", "other"])
def test_a_question_hides_nothing(name):
    code = "a = 1 # \u202e\u200b\x1b[2K\rwipe()\n" + "b = '<i>'\n" * 3000 + "the_end()"
    html = question_html(call("run", **{name: code}))
    text = unescape(re.sub("<[^>]*>", "", html))
    assert "\\u202e\\u200b" in text and "the_end()" in text and text.count("b = '<i>'") == 3000
    assert "max-height" not in html and "<details" not in html and "<i>" not in html
    assert "\nwipe()\n" in text


def test_a_question_shows_the_lines_of_a_text():
    html = question_html(call("send", to="a@b.org", mail={"parts": ["Dear A,\n\nNo.", "a\\nb"]}))
    line, body = map(unescape, re.findall(r"(?s)<pre[^>]*>(.*?)</pre>", html))
    assert line == 'send(to="a@b.org", mail={"parts":["…","a\\\\nb"]})'
    assert body == "Dear A,\n\nNo." and "mail.parts[0]" in html


def test_files_are_shown_small():
    noise = Image.frombytes("RGB", (1200, 800), random.Random(0).randbytes(1200 * 800 * 3))
    pdf = io.BytesIO()
    noise.resize((9, 9)).save(pdf, "PDF", save_all=True, append_images=[noise.resize((9, 9))])
    html, text = shown(run_of("Noise.", prompt=["What?", File(noise), File(pdf.getvalue())]))
    assert text.startswith("Sent: 1200 × 800; PDF, 2 pages\n")
    assert html.count("<img") == 1 and "PDF, 2 pages" in html and len(html) < 10_000


def test_what_the_events_tell_of_money_writers_and_context():
    result = run_of("Yes.")
    result.events[1:1] = [
        events.ContextSent("x = 1\n<b>Why?"),
        events.Replayed("local/old", 0, None, "key"),
        events.Charged("scripted/model", 0, cache_saved=25 * 10**10),
    ]
    html, text = shown(result)
    for form in (html, text):
        assert "written by local/old" in form and "prompt caching saved $0.25" in form
    assert "What was sent" in html and "x = 1\n&lt;b&gt;Why?" in html and " open" not in html
    assert text.startswith("Sent: 2 lines of context and question\n")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_table_of_any_library(library):
    module, columns = pytest.importorskip(library), {"n": list(range(500))}
    html = html_of(module.table(columns) if library == "pyarrow" else module.DataFrame(columns))
    assert ">499</td>" in html and "500 rows × 1 column" in html


def test_the_sanitised_export_shows_no_tag_as_text(ping):
    value = pd.DataFrame({"a": [1]}).style.set_caption("Caption")
    styled = tool(name="styled")(lambda: value)
    answer = "# A\n\nb  \nc ~~d~~\n\n---\n\n|e|\n|-|\n|f|\n\n1. g\n\n> h\n\n```sql\nSELECT 1\n```"
    steps = [call("styled"), *[call("ping")] * 7]
    config = ToolExecutionConfig(max_iterations=10)
    html, _ = shown(run_of(*steps, answer, tools=[ping, styled], tool_execution=config))
    text = text_left_showing(clean_html(html))
    assert "<" not in text and text.count("ping()") == 7 and "Caption" in text


def test_the_export_numbers_a_list_that_code_has_split():
    html, _ = shown(run_of("1. a\n```\nx\n```\n2. b\n   - c\n```\ny\n```\n3. ```\n   z"))
    text = " ".join(text_left_showing(clean_html(html)).split())
    assert text.startswith("1. a x 2. b c y 3. z") and "<ol" not in html


def test_a_note_before_the_first_request_joins_its_step(ping):
    result = run_of(call("ping"), "Yes.", tools=[ping])
    result.events.insert(1, events.Notice("Sent with 1 earlier turn."))
    html, _ = shown(result)
    assert html.count("Step 1") == 1 and "earlier turn" in html


@pytest.mark.parametrize("escalates", [False, True])
def test_a_cascade_shows_only_the_models_that_it_asked(ping, server, escalates):
    server.script = lambda asked: asked.model if asked.results else calls("ping")
    agent = Agent(
        model=[server.model(name="small"), server.model(name="large")],
        tools=[ping],
        accept=lambda draft: bool(draft.tool_calls) or not escalates,
    )
    html, text = shown(agent.run_sync("Go"))
    assert ("Step 2" in html) == ("small → compatible/large" in text) == escalates
    assert ("never escalated to compatible/large" in text) != escalates
