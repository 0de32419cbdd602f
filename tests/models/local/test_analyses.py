"""What the recipe for frames does with a model's code. The model's words are scripted here."""

import pandas as pd
import pytest

from cascade_nb import ToolExecutor, python_tool, tool
from cascade_nb.core.calls import ToolCall
from cascade_nb.providers.local import effects, facts, frames, second_try, sheet, written_calls
from cascade_nb.providers.local.known_tools import NOTHING_PRINTED
from cascade_nb.providers.local.turns import turns_of

STARTS = [{"```": 0.9}, "rows = "]
TOTAL, FAILS = "print('total:', rows['g'].sum())", "print('total:', rows['kg'].sum())"
IN_OTHER_WORDS = " Add them up.\nprint(f'It comes to {sum(rows.g):.1f} g.')"


@pytest.fixture
def ask(scripted):
    async def run(*script, **options):
        tools = [python_tool({"df": pd.DataFrame({"g": [10, 20, 35]})}, False)]
        return await scripted("How many g?", *script, tools=tools, **options)

    return run


@pytest.mark.parametrize(
    ("first", "second", "shown", "fact"),
    [
        (TOTAL, IN_OTHER_WORDS, "total: 65", None),
        (TOTAL, " Count.\nprint('It is', len(rows))", "total: 65", facts.DISPUTED),
        (TOTAL, " Add.\nprint(rows.g.sum())", "total: 65", None),
        (TOTAL, f" Add.\n{FAILS}", "total: 65", facts.UNCONFIRMED),
        (FAILS, IN_OTHER_WORDS, "It comes to 65.0 g.", facts.UNCONFIRMED),
        ("print('total:', float('nan'))", IN_OTHER_WORDS, "It comes to 65.0 g.", facts.UNCONFIRMED),
        ("print('total:', rows.g.repeat(50))", IN_OTHER_WORDS, "65.0 g.", facts.UNCONFIRMED),
    ],
)
async def test_an_answer_rests_on_one_program_and_says_if_the_other_did_not_agree(
    ask, scripted, first, second, shown, fact
):
    result = await ask(*STARTS, first, second, " It is 65.")
    assert result.content == (f"It is 65.\n\n{fact}" if fact else "It is 65.")
    assert turns_of(result.messages)[-1].answer == "It is 65."
    asked = scripted.prompts[-1].rpartition("Table: df")[2]
    assert asked.count("```python") == 1 and f"{shown}\nAnswer:" in asked


async def test_the_second_program_sees_neither_the_first_nor_what_that_filtered(ask, scripted):
    first = "rows = rows[rows['g'] > 10]\nprint('total:', rows['g'].sum())"
    result = await ask(*STARTS, first, IN_OTHER_WORDS, " It is 55.")
    assert [one.seen for one in result.tool_results] == ["total: 55", "It comes to 65.0 g."]
    assert "total" not in scripted.prompts[3] and "Question" not in scripted.prompts[3]


async def test_a_typed_answer_is_withheld_if_the_programs_differ(ask):
    result = await ask(*STARTS, TOTAL, " Count.\nprint('It is', 3)", {"Answer": 1}, output=int)
    assert (result.status, result.output) == ("failed", None)


async def test_a_typed_answer_is_given_if_the_programs_agree(ask):
    result = await ask(*STARTS, TOTAL, IN_OTHER_WORDS, '{"value": 65}', output=int)
    assert result.output == 65


async def test_an_answer_at_the_limit_says_that_it_was_not_checked(ask):
    result = await ask(*STARTS, TOTAL, " It is 65.", max_steps=1)
    assert result.content == f"It is 65.\n\n{facts.UNCONFIRMED}"


async def test_if_both_fail_the_first_is_corrected(ask, scripted):
    script = [*STARTS, FAILS, f" Add.\n{FAILS}", " there is no kg.", TOTAL, " It is 65."]
    result = await ask(*script)
    assert [one.state for one in result.tool_results] == ["error", "error", "ok"]
    assert result.content == f"It is 65.\n\n{facts.UNCONFIRMED}"


async def test_if_neither_gives_a_figure_the_first_is_corrected(ask):
    nan = "print('total:', float('nan'), len(rows))"
    result = await ask(*STARTS, nan, f" Add.\n{nan}", TOTAL, " It is 65.")
    assert result.content == f"It is 65.\n\n{facts.UNCONFIRMED}"


@pytest.mark.parametrize(
    ("code", "frame", "is_imported"),
    [
        ("r = stats.skew(df.g)", "df", True),
        ("r = stats.skew()", "stats", False),
        ("r = stats.items()", "df", False),
        ("import scipy.stats as stats\nr = stats.skew(1)", "df", False),
        ("stats = df.g\nr = stats.skew()", "df", False),
    ],
)
def test_scipys_stats_is_imported_unless_the_name_is_taken(code, frame, is_imported):
    tools = [python_tool({frame: pd.DataFrame({"g": [1]})}).spec]
    assert written_calls.runnable(code, tools) == "from scipy import stats\n" * is_imported + code


async def test_an_error_stands_if_it_has_no_other_code(ask):
    again = f"rows = df.copy()\n{FAILS}"
    result = await ask(*STARTS, FAILS, f" Add.\n{FAILS}", " so.", again, " there is no kg.")
    assert result.content == "I could not do this, because of an error: there is no kg."


async def test_a_column_is_added_to_the_frame_itself_and_only_once(ask):
    code = "df['kg'] = df['g'] / 1000\nprint('columns:', list(df))"
    result = await ask({"```": 0.9}, "df['kg", code, " It is added.")
    assert list(result.variables["df"]) == ["g", "kg"] and result.content == "It is added."


async def test_figures_from_code_that_changed_the_frame_are_marked_as_unchecked(ask):
    code = "df['g'] = 2 * df['g']\nprint('total:', df['g'].sum())"
    result = await ask({"```": 0.9}, "df['g", code, " It is 130.")
    assert result.content == f"It is 130.\n\n{facts.UNCONFIRMED}"


@pytest.mark.parametrize(
    ("first", "act"), [(TOTAL, "df.to_csv('all.csv')"), (FAILS, "df['g'] = 0")]
)
async def test_a_second_program_that_would_change_something_is_not_run(ask, first, act):
    rest = [" It is 65."] if first == TOTAL else [" there is no kg.", TOTAL, " It is 65."]
    result = await ask(*STARTS, first, f" Add.\n{act}\n{TOTAL}", *rest)
    assert act not in result.code and result.content.endswith(facts.UNCONFIRMED)


async def test_a_second_program_works_on_a_copy_without_what_the_first_added(ask):
    first = "df['twice'] = 2 * df['g']\nprint('total:', df['twice'].sum())"
    second = " Add.\ndf['g'] *= 2\nprint('It is', df.sum().sum())"
    result = await ask({"```": 0.9}, "df['twice", first, second, " It is 130.")
    assert result.content == "It is 130."
    assert result.variables["df"].to_dict("list") == {"g": [10, 20, 35], "twice": [20, 40, 70]}


async def test_a_second_program_cannot_make_up_its_own_frame(ask):
    second = " Add.\ndf = pd.DataFrame({'g': [1]})\nprint('It is', df.g.sum())"
    assert (await ask(*STARTS, TOTAL, second, " It is 65.")).content == "It is 65."


async def test_beside_other_tools_an_analysis_is_written_twice_and_may_lead_to_one(scripted):
    @tool
    def run_scale(grams: int) -> str:
        """Set the scale."""
        return "Set."

    tools = [run_scale, python_tool({"df": pd.DataFrame({"g": [10, 20, 35]})}, False)]
    script = [{"Call": 0.9}, " run_python", "rows = ", TOTAL, " Count.\nprint('It is', len(rows))"]
    script += [{"Call": 0.9}, " run_scale(grams=65)", {"Answer": 1}, " It is set to 65."]
    result = await scripted("Set it to the total g.", *script, tools=tools)
    assert [one.seen for one in result.tool_results] == ["total: 65", "It is 3", "Set."]
    assert result.content == f"It is set to 65.\n\n{facts.DISPUTED}"
    assert "Table: df" in scripted.prompts[3] and "It is 3" not in scripted.prompts[-1]


async def test_a_tool_that_the_question_names_gets_what_the_code_found(scripted):
    def capital(country: str) -> str:
        """A country's capital."""
        return "Lima"

    tools = [capital, python_tool({"df": pd.DataFrame({"g": [1]})}, False)]
    code = "print('capital:', 'Peru')"
    script = [{"Call": 0.9}, " run_python", "rows = ", code, f" So.\n{code}", {"Answer": 1}]
    unwilling = [{" capital": 0.01}, '(country="Peru")']
    script += [unwilling, {"Answer": 1}, " It is Lima."]
    result = await scripted("The capital of the top country?", *script, tools=tools)
    assert result.content == "It is Lima."


@pytest.mark.parametrize(
    ("code", "real"),
    [
        ("x = df['age'].corr(df[\"2010\"])", "x = df[' age'].corr(df[2010])"),
        ("x = df.dropna(subset=['age', 'pay'])", "x = df.dropna(subset=[' age', 'pay'])"),
        ("x = df['pay'] == '2010'", "x = df['pay'] == '2010'"),
    ],
)
def test_a_column_gets_the_label_that_the_frame_has(code, real):
    frame = pd.DataFrame(columns=[" age", 2010, "pay", "pay "])
    assert written_calls.runnable(code, [python_tool({"df": frame}).spec]) == real


@pytest.mark.parametrize(
    ("code", "mended"),
    [
        ("print('each:', d['a'] / d['b'].mean())", "print('each:', (d['a'] / d['b']).mean())"),
        ("print('shares:', d['a'] / d['a'].sum())", None),
        ("print('each:', d['a'].sum() / d['b'].sum())", None),
        ("d['c'] = d['a'] / d['b'].mean()", None),
    ],
)
def test_a_figure_of_two_columns_gets_its_brackets(code, mended):
    assert frames.bracketed(code) == (mended or code)


def test_the_coefficient_is_not_taken_for_the_p_value():
    code = "p_value, _ = pearsonr(a, b)\nr, _ = pearsonr(a, b)\np, _ = other(a)"
    assert written_calls.runnable(code, []) == code.replace("p_value, _", "_, p_value")


SHOPS = {"df": pd.DataFrame({"city": ["Oslo", "Rome"], "g": [1, 2]})}


async def test_an_answer_names_a_value_that_the_column_lacks(scripted):
    code = "print('count:', (rows['city'] == 'Lima').sum())"
    script = [*STARTS, code, " none", f" Count.\n{code}", " none", " There are 0."]
    result = await scripted("How many in Lima?", *script, tools=[python_tool(SHOPS, False)])
    line = "(The code looked for 'Lima', which the column city does not have.)"
    assert result.content == f"There are 0.\n\n{line}"


async def test_a_run_that_got_no_further_than_its_look_says_why(scripted):
    script = ["How many in Oslo?", {"```": 0.9}, {"Answer": 1}]
    cut = await scripted(*script, tools=[python_tool(SHOPS, False)], max_steps=1)
    denied = await scripted(*script, tools=[python_tool(SHOPS)], approve=lambda _: False)
    assert (cut.content, denied.content) == (facts.ONLY_LOOKED, facts.LOOK_DENIED)


async def test_rows_is_defined_if_the_model_takes_it_for_granted(ask):
    result = await ask({"```": 0.9}, "print('total", TOTAL, IN_OTHER_WORDS, " It is 65.")
    assert result.content == "It is 65."


async def test_code_that_needs_no_frame_is_not_made_to_start_from_one(ask):
    code = "print('sum:', sum(range(12)))"
    result = await ask({"```": 0.9}, "print('sum", code, " It is 66.")
    assert [one.arguments["code"] for one in result.tool_results] == [code]


async def test_a_question_about_a_column_that_is_not_there_is_declined(ask):
    result = await ask({"Impossible": 0.5, "```": 0.4}, " tell.")
    assert (result.content, result.tool_results) == ("I cannot tell.", [])


async def test_a_small_number_that_was_not_printed_is_worked_out(ask):
    script = [*STARTS, TOTAL, IN_OTHER_WORDS, " 5 weigh 65.", "65)", "print('count:', len(rows))"]
    result = await ask(*script, " 3 weigh 65.")
    assert result.content == f"3 weigh 65.\n\n{facts.UNCONFIRMED}"


@pytest.mark.parametrize("counting", ["len(rows)", "rows['g'].count()"])
async def test_more_code_goes_on_from_the_program_that_the_model_is_shown(ask, counting):
    first = f"rows = rows[rows['g'] > 10]\n{TOTAL}"
    second = " Add.\nprint('It is', rows[rows.g > 10].g.sum())"
    more = f"print('count:', {counting})"
    result = await ask(*STARTS, first, second, " 5 weigh 55.", "55)", more, " 2 weigh 55.")
    assert [one.seen for one in result.tool_results] == ["total: 55", "It is 55", "count: 2"]


@pytest.mark.parametrize(
    ("total", "fact"), [(65, facts.also_printed(["Count: 3"])), (66, facts.DISPUTED)]
)
async def test_a_figure_that_only_the_second_program_gave_is_added_if_they_agree(ask, total, fact):
    second = f" Both.\nprint('Count:', len(rows))\nprint('Sum:', {total})"
    assert (await ask(*STARTS, TOTAL, second, " It is 65.")).content == f"It is 65.\n\n{fact}"


async def test_a_figure_that_the_answer_leaves_out_is_added(ask):
    result = await ask(*STARTS, f"{TOTAL}\nprint('most:', 35)", IN_OTHER_WORDS, " It is 65.")
    assert result.content == "It is 65.\n\n(The code also printed most: 35.)"


@pytest.mark.parametrize(
    ("first", "second", "is_agreed"),
    [
        ("mean: 11.19631", "The mean of those over 50 is 11.20 km/h", True),
        ("mean: 11.19631", "The mean is 11.21", False),
        ("mean: 11.19631", "The mean is 11", False),
        ("total: 4906.06", "Total: $4,906.06", True),
        ("r: -0.41", "r is 0.41", False),
        ("p: 1.925e-37", "p is 0.0000", True),
        ("count over 50: 14", "Count over 50: 41", False),
        ("count: 50", "Of those over 50 there are 41", False),
        ("count: 14\nmean: 3.5", "Count: 14\nMean: 4.5", False),
        ("count: 14\nmean: 3.5", "3.50", True),
        ("town: Rome", "The town is rome.", True),
        ("town: Rome\nmean: 3.5", "town    Rome\nmean    3.5\nName: 2, dtype: object", True),
        ("town: Rome", "The town is Bern.", False),
        ("town: Rome\nmean: 3.5", "Town: Bern\nMean: 3.5", False),
    ],
)
def test_two_results_agree_if_one_has_the_values_of_the_other(first, second, is_agreed):
    assert second_try.agree(first, second, "For those over 50?") == is_agreed


@pytest.mark.parametrize(
    ("code", "is_repeated"),
    [
        ("rows = df.copy()\nrows['a'] = 1\nrows.dropna(inplace=True)\nprint('n:', 1)", True),
        ("rows = df.copy()\nrows.to_csv('all.csv', mode='a')\nprint('n:', 1)", False),
        ("with open('log', 'a') as file:\n    print(df, file=file)", False),
        ("df.dropna(inplace=True)\nprint('n:', 1)", False),
        ("df['kg'] = 1\nprint('n:', 1)", True),
        ("df['g'] = 1\nprint('n:', 1)", False),
        ("del df['g']\nprint('n:', 1)", False),
        ("df.loc[0, 'g'] = 1\nprint('n:', 1)", False),
        ("def show(one):\n    print('n:', len(one))\nshow(df)", True),
        ("df['g'].plot.hist()", False),
        ("print('sum:', sum(range(9)))", False),
    ],
)
def test_only_code_that_just_prints_is_written_twice(code, is_repeated):
    tools = [python_tool({"df": pd.DataFrame({"g": [1]})}).spec]
    assert (effects.columns_added(code, tools) is not None) == is_repeated


@pytest.mark.parametrize("lesson", sheet.FOR_PANDAS.lessons)
async def test_the_code_of_each_worked_example_runs(lesson):
    kinds = {" text": ["red", "Hyde"] * 3, " datetime": pd.date_range("2021-03-05", periods=6)}
    variables = {"marks": [4, 7]}
    for name, about in frames.offered(lesson.tools).items():
        columns = (one.split("'")[1:] for one in about.split(", "))
        frame = pd.DataFrame({label: kinds.get(kind, range(5, 60, 10)) for label, kind in columns})
        variables[name] = frame.assign(opened="2016-03-04")
    executor = ToolExecutor([python_tool(variables, False)])
    for call, _ in (outcome for turn in lesson.turns for outcome in turn.outcomes):
        code = written_calls.runnable(call.arguments["code"], lesson.tools)
        result = await executor.execute(ToolCall("", call.name, {"code": code}))
        assert result.state == "ok" and result.seen != NOTHING_PRINTED
