import json
import pickle
import re

import pandas as pd
import pydantic
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cascade_nb import Agent, OutputValidationError, Quote, ScriptedModel, tool
from cascade_nb.testing import call
from cascade_nb.values.matching import find_quote
from cascade_nb.values.quote import quotes_in

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)
SCRIPTS = {
    "Latin": ("office staff's flow well-known “final” café no not able 150 1.50 -5 2026 50%", " "),
    "Chinese": ("患者 人数 增加 减少 没有 「医院」 ， 120 3.5 百分比", ""),
    "Arabic": ("ارتفع عدد المرضى لا السلام «المستشفى» لم ١٢٠ ٣٫٥ 45", " "),
}
LIGATURES = {"ffi": "ﬃ", "fi": "ﬁ", "fl": "ﬂ", "لا": "ﻻ"}
MARKS = ["'’‘", '"“”«»「」']


@st.composite
def passages(draw):
    """Words, the run of them that is quoted, and what the script puts between words."""
    vocabulary, space = SCRIPTS[draw(st.sampled_from(list(SCRIPTS)))]
    words = draw(st.lists(st.sampled_from(vocabulary.split()), min_size=1, max_size=10))
    words = [word if space or not word[0].isdigit() else f"第{word}号" for word in words]
    first = draw(st.integers(0, len(words) - 1))
    last = draw(st.integers(first + 1, len(words)))
    assume(any(map(str.isalnum, "".join(words[first:last]))))
    return words, first, last, space


def typeset(words, space, random):
    """The words with other spacing, line-end hyphens, ligatures and quote marks."""

    def vary(word):
        for letters, ligature in LIGATURES.items():
            word = word.replace(letters, random.choice([letters, ligature]))
        for marks in MARKS:
            word = "".join(random.choice(marks) if one in marks else one for one in word)
        at = random.randrange(len(word))
        if at and word[at - 1 : at + 1].isalpha():
            word = word[:at] + random.choice(["", "-\n", "-\r\n  ", "\u00ad"]) + word[at:]
        return word.replace("l-k", random.choice(["l-k", "l-\nk"]))

    gaps = [space, " ", "  ", "\n", "\u00a0", "\t", " \r\n"]
    return "".join(vary(word) + random.choice(gaps) for word in words)


@seeded
@given(passages(), st.randoms(use_true_random=False))
def test_a_quote_that_is_only_typeset_otherwise_is_always_found(passage, random):
    words, first, last, space = passage
    before, own, after = (
        typeset(part, space, random) for part in (words[:first], words[first:last], words[last:])
    )
    quote, source = typeset(words[first:last], space, random), before + own + after
    # With a no-break space, 5 150 is one number, and half of it is no quote.
    for head, tail in ((before, own + after), (before + own, after)):
        assume(not (re.search(r"\d\u00a0$", head) and re.match(r"\d{3}(?!\d)", tail)))
    start, end = find_quote(quote, source)
    assert find_quote(source[start:end], quote)
    text = space.join(words)
    if len(words) == last - first:
        assert source[start:end] == own.strip()
    start, end = find_quote(plain := space.join(words[first:last]), text)
    assert text[start:end] == plain


@seeded
@given(passages(), st.randoms(use_true_random=False))
def test_a_quote_with_a_word_or_a_digit_changed_is_never_found(passage, random):
    words, first, last, space = passage
    quoted = words[first:last]
    word = quoted[at := random.randrange(len(quoted))]
    spot = random.randrange(len(word))
    other = random.choice([*"079٧", random.choice(random.choice(words))])
    assume(word[spot].isalnum() and other.isalnum())
    head, tail = word[:spot], word[spot + 1 :]
    changes = [[head + other + tail], [head + tail], [word + other], [], [word, word]]
    quoted[at : at + 1] = random.choice([*changes, [random.choice(words)]])

    def bare(words):
        return ["".join(filter(str.isalnum, word)) for word in words]

    # The change must not give another true passage. Chinese can be quoted from any character.
    runs = {"".join(bare(words[a:b])) for b in range(len(words) + 1) for a in range(b)}
    changed = "".join(bare(quoted))
    assume(changed not in runs if space else changed not in "".join(bare(words)))
    assert not find_quote(typeset(quoted, space, random), typeset(words, space, random))


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        ("50 mg", "150 mg"),
        ("50 mg", "1.50 mg"),
        ("paid 50", "paid 50,000"),
        ("paid 50", "paid 50\u202f000"),
        pytest.param("0 " * 1000 + "00", "0 " * 10_000, id="a table of zeros"),
        ("500 euros", "2\u00a0500 euros"),
        ("paid 1", "paid 1 000."),
        ("6 cells", "10^6 cells"),
        ("paid 50.", "paid 50.5"),
        ("5 degrees", "at -5 degrees"),
        ("5 mg", "take .5 mg"),
        ("-5 degrees", "at 5 degrees"),
        ("at 5 degrees", "at −5 degrees"),
        ("pages 1020", "pages 10-\n20"),
        ("North 1234", "North 12 34"),
        ("102 cells", "10² cells"),
        ("able to pay", "unable to pay"),
        ("able to pay", "un-\nable to pay"),
        ("significant", "non-significant"),
        ("we can", "we can't"),
        ("well go", "we'll go"),
        ("will resign", "will re-sign"),
        ("the cafe", "the café"),
        ("增加三十", "增加三十五"),
        ("20人", "共120人"),
        ("rose ... sharply", "rose, but not sharply"),
        ("", "words"),
        (" “.” ", "“.”"),
    ],
)
def test_part_of_a_word_or_a_number_is_no_quote(quote, source):
    assert find_quote(quote, source) is None


@pytest.mark.parametrize(
    ("quote", "source", "found"),
    [
        ('"It rose."', "So. It rose. Then", "It rose."),
        ('"Yes," he said', "And “Yes,” he said.", "“Yes,” he said"),
        ("10-20 cases", "in 10–20 cases", "10–20 cases"),
        ("a well-known fact", "a well-\nknown fact", "a well-\nknown fact"),
        ("50 mg", "150 mg or 50\nmg", "50\nmg"),
        ("It fell", "It fell—sharply", "It fell"),
        ("2 were lost", "It ended.2 were lost", "2 were lost"),
        ("人数", "患者⼈\n数", "⼈\n数"),
    ],
)
def test_the_sources_own_text_is_found(quote, source, found):
    assert source[slice(*find_quote(quote, source))] == found


class Finding(pydantic.BaseModel):
    quote: Quote

    def __init__(self, **fields):  # This hides pydantic's validation context.
        super().__init__(**fields)


def answers(*quotes):
    return ScriptedModel([json.dumps({"quote": quote}) for quote in quotes])


async def test_a_wrong_quote_goes_back_and_its_repair_is_no_source():
    model = answers("rent is 800", "rent is 800", "rent is 800")
    with pytest.raises(OutputValidationError, match="'rent is 800' is not in the text"):
        await Agent(model=model).run("The rent is 900.", output=Finding)
    assert len(model.requests) == 3


async def test_a_cheap_models_wrong_quote_is_not_delivered():
    agent = Agent(model=[answers("rent is 800"), answers("rent is 900")])
    assert (await agent.run("The rent is 900.", output=Finding)).output.quote == "rent is 900"


async def test_in_a_row_only_the_values_that_the_model_saw_count():
    text = "Start. " + "filler " * 100 + "The lost middle. " + "filler " * 100 + "The ﬁnal line."
    model = ScriptedModel(['["Quote the text"]', '["The lost middle."]', '["The final line."]'])
    agent = Agent(model=model, max_result_chars=300)
    with pytest.warns(RuntimeWarning):
        table = await agent.map(
            pd.DataFrame({"t": [text]}), "Quote the text: {t}", output=list[Quote]
        )
    [quote] = table.output[0]
    assert text[quote.start : quote.end] == quote == "The ﬁnal line."


@pytest.mark.parametrize("leak", ["", " Key: sk-Zq81xT4mNv02LpWc93RdYb57."])
async def test_a_rows_quote_keeps_its_place_when_a_key_is_set(monkeypatch, leak):
    monkeypatch.setenv("SOME_API_KEY", "sk-Zq81xT4mNv02LpWc93RdYb57")
    rows = pd.DataFrame({"t": [f"The rent is 900.{leak}"]})
    table = await Agent(model=answers("rent is 900")).map(rows, "Quote {t}", output=Finding)
    assert table.quote[0].start == 4 and "Zq81" not in table.quote[0]._repr_html_()


async def test_a_tools_result_counts_but_not_its_error():
    @tool
    def look(word: str):
        if word != "rent":
            raise ValueError(f"No {word}")
        return [{"clause": 'The "rent"\nis 900.'}]

    script = [call("look", word="free parking"), call("look", word="rent")]
    model = ScriptedModel([*script, '"free parking"', '"“rent” is 900"'])
    quote = (await Agent(model=model, tools=[look]).run("Go", output=Quote)).output
    assert quote.source[quote.start : quote.end] == quote == '"rent"\nis 900'


async def test_a_quote_shows_in_its_context_as_text_and_survives_a_copy():
    result = await Agent(model=answers("a <b>")).run("<img src=x> a <b> end", output=Finding)
    [quote] = quotes_in({"all": [pickle.loads(pickle.dumps(result.output))]})
    shown = quote._repr_html_()
    assert "&lt;img src=x&gt; " in shown and ">a &lt;b&gt;</b>" in shown and " end" in shown
    assert Finding(quote=quote).quote.start == 12
    assert result.output.model_dump_json() == '{"quote":"a <b>"}'
    assert "not checked" in Finding(quote="typed by hand").quote._repr_html_()
