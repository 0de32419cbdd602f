"""Reading the magic's line, with no kernel."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_nb import CascadeError
from cascade_nb.notebook.magic.completion import candidates
from cascade_nb.notebook.magic.flags import FLAGS, merged, read_flags, read_question
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS, read_subcommand


@pytest.mark.parametrize(
    ("line", "options", "rest"),
    [
        (
            "--budget $0.05 --max_iterations=4 what's  $x?",
            {"budget": 0.05, "max_iterations": 4},
            "what's  $x?",
        ),
        (
            '--system "Say \\"hi\\", it\'s {b}" --raw',
            {"system": 'Say "hi", it\'s {b}', "raw": True},
            "",
        ),
        (
            "--tools a, b --price 2,$10 --budget {b}",
            {"tools": "a, b", "price": (2, 10), "budget": 0.5},
            "",
        ),
        ("--max-tool-calls 0 -5 squared", {"max_tool_calls": 0}, "-5 squared"),
        ("-x is what?", {}, "-x is what?"),
        ("--budget none --quiet=false", {"budget": None, "quiet": False}, ""),
    ],
)
def test_flags(line, options, rest):
    assert read_flags(line, {"b": 0.5}) == (options, rest)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--modle x", "Did you mean '--model'"),
        ("-budget 1", "Did you mean '--budget'"),
        ("—budget 1", "Did you mean '--budget'"),
        ("--budget", "needs an amount"),
        ("--budget --quiet", "needs an amount"),
        ("--budget -1", "not '-1'"),
        ("--budget nan", "not 'nan'"),
        ("--budget 0,05", "such as 0.05"),
        ("--budget none0", "such as 0.05"),
        ("--max-iterations 21", "--max-steps goes higher"),
        ('--system "open', "Close any quotes"),
        ("--out 1x", "variable's name"),
        ("why? --budget 0.01", "before the question"),
        ("why? --budget 0.01 --out r", "before the question"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(CascadeError, match=message):
        read_question(read_flags(line, {})[1])


@pytest.mark.parametrize(
    "line",
    [
        "help me write a poem",
        "budget for a trip to Rome?",
        "summary of {x}",
        "Hello",
        "continue the story",
        "replay the match",
        "show me the top 5 rows",
        "-- tools",
    ],
)
def test_questions_that_start_like_subcommands(line):
    assert read_subcommand(line) is None


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("tols", "tools"),
        ("budgte 0.05", "budget 0.05"),
        ("confg --quiet", "config --quiet"),
        ("replay claer", "replay clear"),
        ("Trace", "trace"),
    ],
)
def test_near_misses(line, meant):
    with pytest.raises(CascadeError, match=f"Did you mean `%cascade {meant}`"):
        read_subcommand(line)


@pytest.mark.parametrize("line", ["set budget 5", "budget set to 5 USD", "budget 20 USD per month"])
def test_a_budget_in_words_gets_the_usage_of_budget(line):
    with pytest.raises(CascadeError, match="Write it as `%cascade budget "):
        read_subcommand(line)


def test_a_key_and_a_price_do_not_pass_to_another_model():
    defaults = {
        "model": "a",
        "api_base": "http://a",
        "api_key_name": "A",
        "price": (1, 1),
        "budget": 1,
    }
    assert merged(defaults, {"model": "groq/b"}) == {"model": "groq/b", "budget": 1}
    assert merged(defaults, {"model": "a", "budget": 0}) == defaults | {"budget": 0}
    assert "api_key_name" not in merged(defaults, {"api_base": "http://b"})


def test_a_cells_own_iteration_limit_wins():
    own = {"max_iterations": 2}
    assert merged({"max_steps": 7, **own}, own) == own


@pytest.mark.parametrize(
    "line",
    [
        "budget 5 USD",
        "budget = 5",
        "budget $ 5",
        "config budget 1",
        "config model=x",
        "tools --all",
    ],
)
def test_a_garbled_subcommand_is_no_question(line):
    with pytest.raises(CascadeError, match=f"Write it as `%cascade {line.split()[0]}"):
        read_subcommand(line)


WORDS = [
    *SUBCOMMANDS,
    *(flag.spelling for flag in FLAGS.values()),
    *["=", ",", "'", '"', "\\", "{", "}", "$", "#", "--", "1", "-1", "1e999", "x"],
]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(WORDS) | st.just(" ") | st.text(max_size=3), max_size=12).map("".join)
)
def test_any_line_is_read_or_refused_briefly(line):
    try:
        if not read_subcommand(line):
            options, rest = read_flags(line, {"x": 1})
            assert options.keys() <= FLAGS.keys() and line.rstrip().endswith(read_question(rest))
    except CascadeError as error:
        assert len(str(error)) < 400


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%%cascade --bu", ["--budget"]),
        ("r = %cascade --quiet --max-s", ["--max-steps", "--max-seconds"]),
        ("%cascade con", ["config", "continue"]),
        ("%cascade replay c", ["clear"]),
        ("%%cascade --mode le", ["legacy_eager"]),
        ("%cascade --tools pi", []),
        ("con", []),
    ],
)
def test_completion(line, expected):
    assert candidates(line) == expected
