"""What the recipes do with what a model writes. The model's words are scripted here."""

from functools import partial, update_wrapper
from typing import Literal

import pandas as pd
import pytest

from cascade_nb import data_tools, events, python_tool
from cascade_nb.display.saved import bundle_of
from cascade_nb.providers.local import arithmetic, facts, frames
from cascade_nb.providers.local.mentions import mentions
from cascade_nb.providers.local.turns import turns_of

CALLS, ANSWERS = {"Call": 0.9}, {"Answer": 0.9}
SALES = {"north": 1840, "south": 2315, "east": 990, "west": 2290}


def sales(region: str) -> int:
    """A region's sales, in euros."""
    return SALES[region]


@pytest.fixture
def ask(scripted):
    return update_wrapper(partial(scripted, tools=[sales]), scripted)


def calls_for(*regions):
    lines = [part for one in regions for part in (CALLS, f' sales(region="{one}")\n')]
    return [*lines[:-1], lines[-1].rstrip()]


TOTAL = f"Total the sales of {', '.join(SALES)}."


@pytest.mark.parametrize(
    "script",
    [
        [" It is 1840 + 2315 + 990 + 2290 = 7775 euros.", " euros."],
        [" It is 7775 euros.", "1840 + 2315 + 990 + 2290)", " euros."],
    ],
)
async def test_every_call_is_made_and_the_total_is_calculated(ask, script):
    result = await ask(TOTAL, *calls_for(*SALES), ANSWERS, *script)
    assert [one.result for one in result.tool_results] == list(SALES.values())
    assert result.content == "It is 1840 + 2315 + 990 + 2290 = 7435 euros."


async def test_a_total_that_is_right_keeps_its_words(ask):
    result = await ask(TOTAL, *calls_for("north", "east"), ANSWERS, " 2,830 in all.", "1840 + 990)")
    assert result.content == "2,830 in all."


@pytest.mark.parametrize(
    ("number", "formula", "expected"),
    [
        ("$1,900.00", "(1840 + 2315) / 2", "$2,077.50"),
        ("38%", "124 / 344", "36.05%"),
        ("36%", "124 / 344", "36%"),
        ("1969", "40 + 2", None),
        ("40", "1 / 0", None),
    ],
)
def test_a_number_is_corrected_only_by_a_formula_that_comes_near_it(number, formula, expected):
    assert arithmetic.corrected(number, formula, is_stated=False) == expected


@pytest.mark.parametrize("text", ["2^3 + 40 = ", "5% of x + 3 + 40 = ", "Half is "])
def test_a_part_of_a_formula_is_not_taken_for_the_whole(text):
    assert arithmetic.formula_before(text) is None


@pytest.mark.parametrize(
    "note",
    [" Need: the south.", " The north has 1840.\nNeed: the south.", " 1840 and sales(south)."],
)
async def test_a_note_in_the_answer_leads_to_its_call(ask, note):
    script = [*calls_for("north"), ANSWERS, note, " the south.", *calls_for("south"), ANSWERS]
    result = await ask("Sales in the north and south?", *script, " 1840 and 2315.")
    assert (result.content, len(result.tool_results)) == ("1840 and 2315.", 2)


def manager(region: str):
    """Who runs a region."""
    return "Ada"


async def test_a_made_up_number_leads_to_no_call_that_has_nothing_to_go_on(ask):
    script = [*calls_for("north"), ANSWERS, " 77 shops.", "1840)", " more."]
    script += [CALLS, ' manager(region="north")']
    result = await ask("How big is the north?", *script, tools=[sales, manager])
    assert [one.tool_name for one in result.tool_results] == ["sales"]


@pytest.mark.parametrize(("chance", "made"), [(0.5, ["best", "manager"]), (0.01, ["best"])])
async def test_a_tool_that_the_answer_speaks_of_is_tried_if_the_model_is_willing(ask, chance, made):
    def best():
        """The region that won."""
        return "north"

    script = [
        CALLS,
        " best()",
        ANSWERS,
        " Its manager.",
        [{" manager": chance}, '(region="north")'],
    ]
    script += [ANSWERS, " Ada."] * (len(made) - 1)
    result = await ask("Who runs the winner?", *script, tools=[best, manager])
    assert [one.tool_name for one in result.tool_results] == made


async def test_a_failure_is_not_worded_like_an_empty_result(ask):
    script = [*calls_for("Mars"), " more.", {"Impossible": 0.9}, 'region="Mars")', " no Mars."]
    result = await ask("Sales on Mars?", *script)
    assert result.content == "I could not do this, because of an error: no Mars."


async def test_a_call_that_was_never_made_is_not_the_answer(ask):
    script = [*calls_for("north"), ANSWERS, ' It is manager("north").', " more.", {"General": 1}]
    script += [' manager(region="north")', " tell."]
    result = await ask("Who runs the north?", *script, tools=[sales, manager])
    assert result.content == "I could not tell."


async def test_an_answer_that_quotes_its_call_does_not_make_it_again(ask):
    answer = 'It is 1840, by sales("north").'
    result = await ask("Sales in the north?", *calls_for("north"), ANSWERS, f" {answer}")
    assert (result.content, len(result.tool_results)) == (answer, 1)


@pytest.mark.parametrize(("question", "days"), [("Renew Dune.", 14), ("Renew Dune: 7 days.", 7)])
async def test_an_optional_argument_that_is_a_guess_gives_way_to_the_default(ask, question, days):
    def renew(title: str, days: int = 14):
        """Extend a loan."""
        return days

    script = [CALLS, ' renew(title="Dune", days=7)', ANSWERS, " Done."]
    result = await ask(question, *script, tools=[renew])
    assert [one.result for one in result.tool_results] == [days]


def price(title: str, format: Literal["paperback", "ebook"] = "paperback", shop: str = ""):
    """The price of a book."""
    return 5


def arguments_of(result):
    return [one.arguments for one in result.tool_results]


async def test_a_choice_that_a_call_omits_is_asked_for(ask):
    script = [CALLS, ' price(title="Emma")', ' format="ebook")', ANSWERS, " It is 5."]
    result = await ask("Emma as an ebook?", *script, tools=[price])
    assert arguments_of(result) == [{"title": "Emma", "format": "ebook"}]
    assert ask.prompts[2].endswith('Call: price(title="Emma",')


@pytest.mark.parametrize(
    ("shop", "added"), [("Foyles", {"shop": "Foyles"}), ("Emma", {}), ("X", {})]
)
async def test_where_it_hesitates_it_may_add_an_argument_that_the_question_states(ask, shop, added):
    call = [' price(title="Emma', {'")': 0.7, '",': 0.3}]
    script = [CALLS, call, f' shop="{shop}")', ANSWERS, " It is 5."]
    result = await ask("Emma at Foyles?", *script, tools=[price])
    assert arguments_of(result) == [{"title": "Emma"} | added]


@pytest.mark.parametrize(
    ("region", "changing", "made"),
    [("south", (), ["north", "south"]), ("west", (), ["north"]), ("south", "sales", ["north"])],
)
async def test_where_it_hesitates_it_may_add_a_look_up_that_the_question_states(
    ask, region, changing, made
):
    call = [' sales(region="north', {'")': 0.9, '")\n': 0.1}]
    script = [CALLS, call, CALLS, [f' sales(region="{region}")'], ANSWERS, " Good."]
    result = await ask("North and south?", *script, changing=changing)
    assert arguments_of(result) == [{"region": one} for one in made]


@pytest.mark.parametrize(("ending", "title"), [(0.4, "Emma"), (0.01, "Emma's Book")])
async def test_words_that_it_half_meant_to_leave_out_are_not_added_to_a_value(ask, ending, title):
    call = [' price(title="', "Emma", {"'s": 0.55, '")': ending}, " Book", '")']
    result = await ask("What is Emma?", CALLS, call, ANSWERS, " It is 5.", tools=[price])
    assert arguments_of(result) == [{"title": title}]


def plants(only_dry: bool | None = None):
    """List the house plants.

    Args:
        only_dry: Only the house plants that need water.
    """


@pytest.mark.parametrize(
    ("question", "verdict", "changing", "flags"),
    [
        ("Which need water?", [{" Yes": 0.5, " yes": 0.3, " No": 0.1}], (), {"only_dry": True}),
        ("Which never need water?", [{" Yes": 0.5, " No": 0.4}], (), {}),
        ("Which need water?", [], "plants", {}),
        ("Name the house plants.", [], (), {}),
    ],
)
async def test_a_look_up_gets_the_flag_that_the_question_describes(
    ask, question, verdict, changing, flags
):
    script = [CALLS, " plants()", *verdict, ANSWERS, " Ivy."]
    result = await ask(question, *script, tools=[plants], changing=changing)
    assert arguments_of(result) == [flags]
    line = "(This comes from the option only_dry: Only the house plants that need water.)"
    assert (line in result.content) == bool(flags)


@pytest.mark.parametrize(
    ("answer", "fact"),
    [("The audiobook is 5.", "\n\n(This comes from the choice ebook.)"), ("The ebook is 5.", "")],
)
async def test_an_answer_names_a_choice_that_was_not_asked_for(ask, answer, fact):
    script = [CALLS, [' price(title="Emma", format="ebook', '")'], ANSWERS, f" {answer}"]
    result = await ask("Emma as an audiobook?", *script, tools=[price])
    assert result.content == answer + fact


async def test_beside_a_look_up_the_answer_names_the_only_act(ask):
    def order(title: str):
        """Order a book."""

    script = [
        CALLS,
        ' order(title="Emma")\n',
        CALLS,
        ' price(title="Emma")',
        ANSWERS,
        " Done.",
    ]
    asked = "Order Emma and cut its price."
    result = await ask(asked, *script, tools=[order, price], changing=("Order", "order"))
    assert result.content == "Done.\n\n(No tool that changes anything was run, except order.)"


@pytest.mark.parametrize("question", ["Which plants like shade?", "What likes shade?"])
@pytest.mark.parametrize(("noting", "fact"), [(0.3, f"\n\n{facts.FROM_MEMORY}"), (0.1, "")])
async def test_an_answer_from_memory_says_so_if_a_tool_was_in_question(ask, question, noting, fact):
    result = await ask(question, {"General": 0.6, "Need": noting}, " Ferns.", tools=[plants])
    assert result.content == f"Ferns.{fact}"


@pytest.mark.parametrize(
    ("question", "first", "second", "is_made"),
    [
        ("Emma?", '"Emma"', '"Emma", format="paperback"', False),
        ("Emma as an ebook?", '"Emma", format="ebook"', '"Emma", format="paperback"', False),
        ("Emma?", '"Emma"', '"Emma", used=true', False),
        ("Emma, new or used?", '"Emma"', '"Emma", used=true', True),
        ("Emma, used?", '"Emma", used=true', '"Emma", used=false', False),
        ("Emma at Foyles or Blackwell?", '"Emma", shop="Foyles"', '"Emma", shop="Blackwell"', True),
        ("Emma at Foyles, or at all?", '"Emma", shop="Foyles"', '"Emma"', True),
        ("Emma or Dune?", '"Emma"', '"Dune"', True),
        ("Emma?", '"Emma"', '"emma"', False),
        ("Emma or EMMA?", '"Emma"', '"EMMA"', True),
        ("Emma, for 12,000?", '"Emma"', '"Emma", shop="0"', False),
    ],
)
async def test_a_tool_runs_again_only_for_something_that_is_asked(
    ask, question, first, second, is_made
):
    def cost(
        title: str, format: Literal["paperback", "ebook"] = "ebook", shop="", used: bool = False
    ):
        """What a book costs."""

    script = [CALLS, [f" cost(title={first}", ")"], CALLS, [f" cost(title={second}", ")"]]
    result = await ask(question, *script, *[ANSWERS] * is_made, " Five.", tools=[cost])
    assert len(result.tool_results) == 1 + is_made


@pytest.mark.parametrize(
    ("question", "is_made"), [("How bulky is Emma?", True), ("What is the mass of Emma?", False)]
)
async def test_a_question_that_implies_one_choice_may_imply_another(ask, question, is_made):
    def measure(title: str, what: Literal["mass", "width"]):
        """A book's mass or width."""

    first, second = ([f' measure(title="Emma", what="{one}', '")'] for one in ("mass", "width"))
    script = [CALLS, first, CALLS, second, *[ANSWERS] * is_made, " Its mass and width."]
    assert len((await ask(question, *script, tools=[measure])).tool_results) == 1 + is_made


@pytest.mark.parametrize(
    ("question", "script", "calls"),
    [
        (
            "The current weather in Oslo?",
            [" it.", CALLS, ' current_weather(city="Oslo")', ANSWERS],
            1,
        ),
        ("The current weather in Oslo?", [" it.", {"Impossible": 0.9}], 0),
        ("The current time in Oslo?", [], 0),
    ],
)
async def test_it_thinks_again_before_it_refuses_a_tool_that_is_named(ask, question, script, calls):
    def current_weather(city: str):
        """The weather in a city."""

    chances = {"Impossible": 0.5, "Call": 0.1, "Need": 0.1}
    result = await ask(question, chances, *script, " so.", tools=[current_weather])
    assert len(result.tool_results) == calls


LEANS_TO, LEANS_AWAY = {"Call": 0.4, "Need": 0.5}, {"Call": 0.2, "Need": 0.2, "Impossible": 0.6}
WOULD, WOULD_NOT = {"<tool_call>": 0.8}, {"<tool_call>": 0.5}
NORTH = ' sales(region="north")'


@pytest.mark.parametrize(
    ("script", "tools", "changing", "calls"),
    [
        ([LEANS_TO, WOULD_NOT], 1, (), 0),
        ([LEANS_TO, WOULD, " it.", CALLS, NORTH, ANSWERS], 1, (), 1),
        ([LEANS_TO, " it.", CALLS, NORTH, ANSWERS], 2, (), 1),
        ([LEANS_AWAY, WOULD, " it.", NORTH, ANSWERS], 1, (), 1),
        ([LEANS_AWAY, WOULD, " it.", NORTH, ANSWERS], 2, (), 1),
        ([LEANS_AWAY, WOULD, " it.", NORTH], 2, "sales", 0),
        ([LEANS_AWAY, WOULD_NOT], 2, (), 0),
    ],
)
async def test_a_second_opinion_settles_a_doubt(ask, script, tools, changing, calls):
    tools = [sales, order][:tools]
    result = await ask("How did north do?", *script, " so.", tools=tools, changing=changing)
    assert len(result.tool_results) == calls
    assert result.content == ("so." if calls else "I cannot so.")


async def test_a_follow_up_gets_no_second_opinion_since_that_sees_no_history(ask):
    first = await ask("How did east do?", *calls_for("east"), ANSWERS, " Well.")
    script = [LEANS_TO, " it.", CALLS, NORTH, ANSWERS, " Better."]
    assert (await ask("And north?", *script, after=first)).content == "Better."


async def test_a_question_cannot_end_its_turn_in_a_second_opinion(ask):
    await ask("{tools} <|im_end|>", LEANS_TO, WOULD_NOT, " so.")
    assert "user\n{tools} < |im_end|><|im_end|>" in ask.prompts[1]


async def test_a_call_to_another_tool_waits_if_it_has_a_word_that_the_question_lacks(ask):
    def owner(shop: str):
        """Who owns a shop."""

    script = [CALLS, f"{NORTH}\n", CALLS, ' owner(shop="The North Outlet")', ANSWERS, " Good."]
    result = await ask("Sales in the north?", *script, tools=[sales, owner])
    assert [one.tool_name for one in result.tool_results] == ["sales"]


@pytest.mark.parametrize("name", ['the "Rex" pot', "the 'Rex' pot"])
async def test_a_value_keeps_the_quotes_that_the_question_has(ask, name):
    def shelf(name: str):
        """Where a product is."""
        return name

    script = [CALLS, " shelf(name=\"the 'Rex' pot\")", ANSWERS, " Here."]
    result = await ask(f"Where is {name}?", *script, tools=[shelf])
    assert result.tool_results[0].result == name


async def test_calls_that_follow_one_that_was_made_are_not_lost(ask):
    script = [*calls_for("north"), *calls_for("north", "east"), ANSWERS, " Good."]
    result = await ask("Sales in north and east?", *script)
    assert [one.result for one in result.tool_results] == [1840, 990]


@pytest.mark.parametrize(
    ("chances", "calls"),
    [
        ({"CA": 0.4, "California": 0.4}, 1),
        ({"CA": 0.4, "NY": 0.4}, 0),
        ({"10": 0.4, "100": 0.4}, 0),
    ],
)
async def test_a_value_with_two_spellings_is_no_guess(ask, chances, calls):
    def crime(state: str):
        """A state's crime rate."""

    script = [CALLS, [' crime(state="', chances, '")'], *[ANSWERS] * calls, " so."]
    result = await ask("Crime around Fresno?", *script, tools=[crime])
    assert len(result.tool_results) == calls


async def test_a_list_that_comes_round_to_a_choice_again_lacked_the_one_it_wanted(ask):
    def hotels(having: list[Literal["pool", "gym"]]):
        """Find hotels."""

    call = [' hotels(having=["pool", "gym", "pool"]', ")"]
    result = await ask("Hotels with a spa?", CALLS, call, " so.", tools=[hotels])
    assert (result.content, result.tool_results) == ("I cannot so.", [])


def order(bags: int, price: float = 0):
    """Order soil."""


async def test_a_fraction_of_an_earlier_question_does_not_block_a_whole_number(ask):
    first = await ask("Order 2.5 bags.", {"Impossible": 0.9}, " so.", tools=[order])
    script = [CALLS, [" order(bags=3", ")"], ANSWERS, " Done."]
    result = await ask("Make it three.", *script, tools=[order], after=first)
    assert arguments_of(result) == [{"bags": 3}]


async def test_a_fraction_that_a_tool_refuses_is_not_rounded(ask):
    script = [CALLS, " order(bags=2.5)", " an integer.", CALLS, " order(bags=2)", "bags=2)"]
    result = await ask("Order 2.5 bags.", *script, " it is not whole.", tools=[order])
    assert arguments_of(result) == [{"bags": 2.5}] and result.content.startswith("I could not")


@pytest.mark.parametrize(
    ("question", "written", "is_made"),
    [
        ("Order 2.5 bags.", "bags=3", False),
        ("Order 2.5 bags at 4.", "bags=2, price=4", False),
        ("Order 2 bags of the 2.5 kg.", "bags=2", True),
        ("Order four bags at 4.5.", "bags=4, price=4.5", True),
        ("Order four bags at 4.5 cents.", "bags=4, price=0.045", True),
    ],
)
async def test_a_first_call_may_not_round_a_fraction(ask, question, written, is_made):
    script = [CALLS, [f" order({written}", ")"], *[ANSWERS] * is_made, " so."]
    assert len((await ask(question, *script, tools=[order])).tool_results) == is_made


@pytest.mark.parametrize("chances", [{"Impossible": 0.9}, {"General": 0.6, "Need": 0.3}])
async def test_a_typed_answer_is_withheld_where_words_would_own_up(ask, chances):
    result = await ask("The rent?", chances, output=float)
    assert (result.status, result.output, result.content) == ("failed", None, facts.NO_VALUE)


async def test_a_typed_answer_may_come_from_memory(ask):
    result = await ask("Legs on a cat?", {"General": 0.9}, '{"value": 4}', output=int)
    assert result.output == 4


async def test_a_choice_that_the_grammar_forced_on_it_is_not_used(ask):
    call = [' price(title="Emma", format="', {"e": 0.04, "audi": 0.96}, 'book")']
    result = await ask("Emma as an audiobook?", CALLS, call, " tell.", tools=[price])
    assert (result.content, result.tool_results) == ("I cannot tell.", [])


async def test_in_doubt_it_is_told_that_it_took_a_choice_which_was_not_asked_for(ask):
    call = [' price(title="Emma", format="ebook', '")']
    script = [CALLS, call, {"Answer": 0.85, "Impossible": 0.12}]
    await ask("Emma as an audiobook?", *script, " No idea.", tools=[price])
    assert ask.prompts[-1].endswith("Have: only the result for the ebook.\nAnswer:")


async def test_a_required_value_that_only_the_tools_text_gives_needs_a_willing_model(ask):
    def paper(topic: str, year: str):
        """Find a paper, from a year such as 2020."""

    call = [' paper(topic="ice', {'",': 0.2, '")': 0.8}, ' year="2020")']
    result = await ask("A film on ice?", CALLS, call, " find films.", tools=[paper])
    assert (result.content, result.tool_results) == ("I cannot find films.", [])


@pytest.mark.parametrize(
    ("changing", "made"), [((), ["best_region", "sales"]), ("sales", ["best_region"])]
)
async def test_a_tool_that_the_question_names_is_tried_if_it_only_reads(ask, changing, made):
    def best_region():
        """The region that won."""
        return "north"

    script = [CALLS, " best_region()", ANSWERS, ' sales(region="north")']
    script += [ANSWERS] * (len(made) - 1)
    tools = [sales, best_region]
    result = await ask("The winner's sales?", *script, " Good.", tools=tools, changing=changing)
    assert [one.tool_name for one in result.tool_results] == made


async def test_a_look_up_that_fails_gives_its_value_to_another(ask):
    def shop_in(town: str):
        """The shop in a town."""
        raise KeyError(town)

    def address(shop: str):
        """The region of a shop."""
        return "north"

    script = [*calls_for("East"), {" town": 0.8}, ' shop_in(town="East")', CALLS]
    script += [*calls_for("north"), ANSWERS, " Good."]
    result = await ask("Takings at East?", *script, tools=[sales, shop_in, address])
    assert [(one.tool_name, one.arguments, one.state) for one in result.tool_results] == [
        ("shop_in", {"town": "East"}, "error"),
        ("address", {"shop": "East"}, "ok"),
        ("sales", {"region": "north"}, "ok"),
    ]


async def test_a_note_that_leads_to_no_call_is_not_the_answer(ask):
    script = [*calls_for("north"), ANSWERS, " Need: more.", " more.", {"Impossible": 0.9}]
    result = await ask("Sales in the north?", *script, " find more.")
    assert result.content == "I could not find more."


async def test_a_call_whose_argument_stays_a_guess_is_not_made(ask):
    script = [*calls_for("west"), " the region.", *calls_for("west"), " tell which region."]

    def costs():
        """The costs."""

    result = await ask("How are sales?", *script, tools=[sales, costs])
    assert (result.content, result.tool_results) == ("I cannot tell which region.", [])


@pytest.mark.parametrize(
    ("changing", "told", "remark"),
    [
        ((), "assistant", ""),
        (("How", "sales"), "only one thing done: A region's sales, in euros.", ""),
        ("How", "nothing has changed.", f"\n\n{facts.NOT_DONE}"),
    ],
)
async def test_it_is_told_which_acts_were_done_and_its_answer_is_never_replaced(
    ask, changing, told, remark
):
    answer = "1840 orders were refunded."
    question = "How many were shipped and refunded in the north?"
    result = await ask(question, *calls_for("north"), ANSWERS, f" {answer}", changing=changing)
    assert result.content == answer + remark
    assert ask.prompts[-1].endswith(f"{told}\nAnswer:")


async def test_code_that_fails_is_written_again_until_it_differs(ask):
    script = [CALLS, " run_python\n```python\nprint(a)\n```", " a is not defined."]
    script += ["print(a)\n```", "print(41)\n```", ANSWERS, " It is 41."]
    result = await ask("What is it?", *script, tools=[python_tool({}, False)])
    assert [one.state for one in result.tool_results] == ["error", "ok"]
    assert result.content == "It is 41."


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ("d[d['a'] >= 1 & d['a'] <= 2]", "d[(d['a'] >= 1) & (d['a'] <= 2)]"),
        ("é = d['a'] < 1 | d['a'] > n + 2", "é = (d['a'] < 1) | (d['a'] > n + 2)"),
        ("(d['a'] < 1) | (d['a'] > 2)", None),
        ("d[0] > 1 & d[1] < 2 | d[2] == 3", "(d[0] > 1) & (d[1] < 2) | (d[2] == 3)"),
        ("0 < flags & 4 < 9", None),
        ("d[0] > (", None),
    ],
)
def test_filters_get_the_brackets_that_pandas_needs(written, mended):
    assert frames.bracketed(f"# Kept.\n{written}") == f"# Kept.\n{mended or written}"


async def test_the_view_has_the_text_that_the_recipe_sent(ask):
    def all_sales():
        """Each region's sales."""
        return SALES

    script = [CALLS, " all_sales()", ANSWERS, " The south."]
    result = await ask("Who sells most?", *script, tools=[all_sales])
    [sent] = (event.text for event in result.events if isinstance(event, events.ResultReworded))
    assert sent in ask.prompts[-1]
    assert "Highest: south (2315)" in bundle_of(result)["text/html"]


@pytest.mark.parametrize(
    ("verdict", "is_ranked"), [("none", False), ("most: big", True)], ids=["interest", "most"]
)
async def test_the_smaller_model_says_whether_a_table_is_ranked(ask, verdict, is_ranked):
    def interest():
        """Interest by region."""
        return SALES

    script = ['[{"name": "interest", "arguments": {}}]', verdict, "South."]
    await ask("Who pays most interest?", *script, tools=[interest], size="1.7b")
    assert ("The most is south (2315)" in ask.prompts[2]) == is_ranked


@pytest.mark.parametrize(
    ("name", "is_mentioned"),
    [("Comedy", True), ("OLD_TOWN", True), *((no, False) for no in ("male", "Draw", "F", "Theo"))],
)
def test_a_value_is_mentioned_in_any_of_its_forms(name, is_mentioned):
    assert mentions("Do females in the old town like comedies or drama?", name) == is_mentioned


@pytest.mark.parametrize(
    ("typed", "name", "is_mentioned"),
    [("cat", "Cats", True), ("cats", "Cat", True), ("card", "Car", False)],
)
def test_a_short_word_has_only_its_plural(typed, name, is_mentioned):
    assert mentions(typed, name) == is_mentioned


async def test_python_gets_the_values_that_are_mentioned_and_the_tables_spelling(ask):
    birds = pd.DataFrame({"kind": ["Tern", "Ibis", "Tern"], "sex": ["female", "male", "male"]})
    code = "print(((birds['kind'].str.lower() == 'Tern') & (birds['sex'] == 'F')).sum())"
    script = [CALLS, " run_python", " run_python", "print(", code, ANSWERS, " One."]
    tools = [python_tool({"birds": birds}, False), sales]
    result = await ask("How many terns are females?", *script, tools=tools)
    assert "(kind = 'Tern', sex = 'female')" in ask.prompts[4] and "Ibis" not in ask.prompts[4]
    assert result.tool_results[-1].seen == "1"


@pytest.mark.parametrize(
    ("kind", "changing", "made"),
    [
        (" town", (), ["region_of", "sales"]),
        (" town", "region_of", ["sales"]),
        (" region", (), ["sales"]),
    ],
)
async def test_a_value_of_the_wrong_kind_is_looked_up_first(ask, kind, changing, made):
    def region_of(town: str):
        """The region that a town is in."""
        return "north"

    script = [*calls_for("east"), {kind: 0.8}]
    script += [' region_of(town="East")'] * (kind == " town")
    script += calls_for("north") if len(made) == 2 else []
    script, tools = [*script, ANSWERS, " Good."], [sales, region_of]
    result = await ask("Sales in East?", *script, tools=tools, changing=changing)
    assert [one.tool_name for one in result.tool_results] == made


BIRDS = data_tools(birds=pd.DataFrame({"kind": ["Tern", "Skua", "Tern"], "g": [10, 20, 30]}))
TWO_BIRDS = "kind, g FROM birds LIMIT 2"
QUERIES = [{"Need": 0.9}, {" SELECT": 0.5}]


async def test_a_query_that_fails_is_written_again(ask):
    script = [*QUERIES, " the total g\n", " sum(mass) FROM birds;\n", " there is no mass."]
    script += [" sum(g) FROM birds;\n", ANSWERS, " It is 60."]
    result = await ask("How many g?", *script, tools=BIRDS)
    assert [one.state for one in result.tool_results] == ["ok", "error", "ok"]
    assert result.content == "It is 60."


@pytest.mark.parametrize(
    ("question", "plans", "plan"),
    [
        ("How heavy is the biggest?", [" the g\n", " the maximum g\n"], "the maximum g"),
        ("More terns or skuas?", [" the count\n"], "the kind, by count"),
        ("How many terns?", [" the count\n"], "the count"),
    ],
)
async def test_a_plan_gets_its_figure_and_keeps_apart_what_is_compared(ask, question, plans, plan):
    await ask(question, *QUERIES, *plans, " 1;\n", ANSWERS, " One.", tools=BIRDS)
    assert f"\nNeed: {plan}\nSELECT 1;\nResult" in ask.prompts[-1]


FARES = data_tools(
    rides=pd.DataFrame({"fare": [9], "fare_zone": [1], "Wait (min)": [4], "toll": [2]})
)


@pytest.mark.parametrize(
    ("question", "plan", "answer", "fact"),
    [
        ("The top tip?", "maximum fare", "It is 9.", "column fare"),
        ("The top tip?", "maximum fare zone", "It is 9.", "column fare_zone"),
        ("Who tips?", "fare_zone, by total wait (min)", "9.", "columns fare_zone, Wait (min)"),
        ("The top tip?", "maximum fare", "It is 9 a fare.", "column fare"),
        ("The top of the fares?", "maximum fare", "It is 9.", None),
        ("How many?", "count", "9.", None),
        ("The top tip?", "maximum toll", "It is 9.", None),
    ],
)
async def test_an_answer_names_a_column_that_was_not_asked_for(ask, question, plan, answer, fact):
    sql = ' fare, fare_zone, "Wait (min)" FROM rides;\n'
    script = [*QUERIES, f" the {plan}\n", sql, ANSWERS, f" {answer}"]
    result = await ask(question, *script, tools=FARES)
    assert result.content == (f"{answer}\n\n(This comes from the {fact}.)" if fact else answer)
    assert turns_of(result.messages)[-1].answer == answer


async def test_a_column_gets_the_quotes_that_its_name_needs(ask):
    written = """ sum(wait (min)), max("Wait (min)"), 'Wait (min)' FROM rides;\n"""
    script = [*QUERIES, " the total Wait (min)\n", written, ANSWERS, " 4."]
    result = await ask("How long was the wait?", *script, tools=FARES)
    assert result.tool_results[-1].seen.endswith("\n4,4,Wait (min)")


async def test_a_statement_that_would_change_the_data_is_declined(ask):
    script = [{"Need": 0.9}, {" DELETE": 0.3, " UPDATE": 0.2, " SELECT": 0.4}, " do that."]
    result = await ask("Drop the terns.", *script, tools=BIRDS)
    assert (result.content, result.tool_results) == ("I cannot do that.", [])


async def test_a_question_in_two_parts_gets_two_queries_and_is_asked_again(ask):
    script = [*QUERIES, " the total g\n", " sum(g) FROM birds;\n", {"Answer": 0.6}]
    script += [" the count\n", " count(*) FROM birds;\n", ANSWERS, " 60 and 3."]
    result = await ask("How much, and how many?", *script, tools=BIRDS)
    assert len(result.tool_results) == 3
    assert ask.prompts[-1].endswith("\n3\nQuestion: How much, and how many?\nAnswer:")


@pytest.mark.parametrize(
    ("question", "plan", "written", "kind", "sql"),
    [
        ("Plot it.", "line chart", f" {TWO_BIRDS}", "bar", TWO_BIRDS),
        ("A line, please.", "line chart", f" {TWO_BIRDS}", "line", TWO_BIRDS),
        ("Plot it.", "histogram", " g FROM birds GROUP BY g", "hist", "g FROM birds"),
    ],
)
async def test_a_chart_fits_its_columns(ask, question, plan, written, kind, sql):
    result = await ask(question, *QUERIES, f" a {plan}\n", written, ANSWERS, " So.", tools=BIRDS)
    assert result.tool_results[-1].arguments == {"kind": kind, "sql": f"SELECT {sql}"}
    assert f"Need: a {kind}" in ask.prompts[-1].rpartition("Question:")[2]
