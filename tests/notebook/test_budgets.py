"""Budgets in a notebook. Each refusal's advice is followed, and judged by the server's bill."""

import itertools
import random
import re
from fractions import Fraction

import pytest

from tests.support.kernel import Kernel, wait_for
from tests.support.server import Say, for_ever, in_turn

STACKS = [
    stack
    for size in (1, 2, 3)
    for stack in itertools.combinations(("cell", "notebook", "named"), size)
]
ROWS = "import pandas as pd\ndf = pd.DataFrame({'n': range(12)})"
_names = (f"course{number}" for number in itertools.count())


def six_steps(asked):
    if not asked.tools:
        return Say("Fine.", fill=True)
    if asked.prompt.startswith("Row"):
        return Say("Done.", fill=True) if asked.results else for_ever()(asked)
    return for_ever(fill=True)(asked) if len(asked.results) < 6 else "Done."


def batch(flags="", prompt="Row {n}"):
    return f"%%cascade --map df --max-tokens 256 --out rows {flags}\n{prompt}"


def loops(flags=""):
    return batch(f"--tools ping --max-steps 9 {flags}")


def question(flags="", prompt="Go"):
    return f"%%cascade --max-steps 20 --max-tokens 256 --out result {flags}\n{prompt}"


def said(notebook, code):
    cell = notebook.finish(notebook.start(code, allow_stdin=False))
    assert not cell.error or "To go on" in cell.error, cell.error
    return cell.error or cell.text


def follow(notebook, server, text):
    """Run the commands that the text advises, and hold them to the cost that it names."""
    advice = re.search(r"To go on(.*?) That allows up to \$([\d.]*\d) more", text, re.DOTALL)
    assert advice, text
    before = server.bill
    for command in re.findall("`(.*?)`", advice[1]):
        text = said(notebook, command)
    assert 0 < server.bill - before <= Fraction(advice[2])
    assert "To go on" not in text
    return text


@pytest.mark.parametrize("work", [question, batch, loops])
@pytest.mark.parametrize("stack", STACKS, ids="+".join)
def test_the_advice_of_any_stack_of_budgets_finishes_the_work(notebook, server, stack, work):
    chance, name = random.Random(str((stack, work.__name__))), next(_names)
    server.script = six_steps
    limits = {kind: chance.choice([0, 0.009, 0.014, 0.02, 0.03, 1]) for kind in (*stack, "class")}
    limits[chance.choice(stack)] = chance.choice([0.004, 0.012, 0.018])
    setup = [ROWS]
    if "notebook" in stack:
        setup.append(f"%cascade budget {limits['notebook']}")
    if "named" in stack:
        setup.append(f"%cascade budget {limits['class']} --name {name} --per month")
        setup.append(f'%cascade budget {limits["named"]} --name "{name}/Ada L" --per week')
    notebook.run("\n".join(setup))
    text = said(notebook, work(f"--budget {limits.get('cell', 'none')}"))
    assert server.bill <= min(limits[kind] for kind in stack)
    follow(notebook, server, text)
    if work is batch:
        assert (notebook.value("set(rows.status)"), len(server.asked)) == ("{'completed'}", 12)
    elif work is loops:
        assert notebook.value("set(rows.output)") == "{'Done.'}"
    else:
        assert notebook.value("result.output") == "Done."
    assert ("Ada L" in notebook.run("%cascade budget").text) == ("named" in stack)


def test_raising_the_notebooks_budget_keeps_its_count(notebook, server):
    server.script = six_steps
    notebook.run(f"{ROWS}\n%cascade budget 0.015")
    said(notebook, batch())
    first = server.bill
    assert f"${0.025 - first:.4f}".rstrip("0") in notebook.run("%cascade budget 0.025").text
    said(notebook, "%cascade continue")
    assert first < server.bill <= Fraction("0.025")
    assert f"'cost': {float(server.bill)}" in notebook.run("%cascade summary").text


def test_a_higher_cell_budget_spends_what_the_notebook_has_left(notebook, server):
    server.script = six_steps
    notebook.run(f"{ROWS}\n%cascade budget 0.025")
    text = said(notebook, batch("--budget 0.016"))
    assert "the notebook's budget of $0.025" in text and "the cell's budget of $0.016" in text
    said(notebook, "%cascade continue --budget 0.096")
    assert Fraction("0.02") < server.bill <= Fraction("0.025")


def test_two_cells_that_one_budget_cut_short(notebook, server):
    server.script = six_steps
    notebook.run(f"{ROWS}\n%cascade budget 0.015")
    texts = [said(notebook, batch()), said(notebook, question())]
    follow(notebook, server, texts[0])
    assert notebook.value("set(rows.status)") == "{'completed'}"
    follow(notebook, server, texts[1])
    assert notebook.value("result.output") == "Done."


def test_replays_that_use_up_a_budget_are_explained(notebook, server):
    server.script = six_steps
    for _ in range(2):
        notebook.run(f"{ROWS}\n%cascade budget off\n%cascade budget 0.015")
        texts = [said(notebook, batch()), said(notebook, question())]
    assert all("Replayed replies are free, but count for the $0.0" in text for text in texts)
    assert not re.search(r"\$0 of \$0(?!\.)", "".join(texts))
    follow(notebook, server, texts[0])


def test_an_answer_that_was_cut_short_says_how_to_get_it_whole(notebook, server):
    server.script = in_turn("word " * 1000)
    notebook.run(f"%cascade budget 0.01 --name {next(_names)}")
    follow(notebook, server, said(notebook, "%cascade --no-tools Write"))


def test_a_stop_says_what_assumed_means(notebook, server):
    server.script = in_turn(Say("Hello.", gate=server.closing))
    notebook.run("%cascade budget 0.05")
    cell = notebook.start("%cascade --no-tools Hi")
    wait_for(lambda: server.bill)
    notebook.interrupt()
    assert "assumed, the most that a request" in notebook.finish(cell).text
    assert "whose bill is not known" in notebook.run("%cascade budget").text


def test_run_all_neither_resets_a_named_budget_nor_counts_twice(server, tmp_path):
    server.script, left = six_steps, []
    cells = [
        f"%load_ext cascade_nb\n%cascade config {server.flags}\n{ROWS}",
        "%cascade budget 0.05 --name thesis --per month",
        "%cd -q ..",
        batch(),
        batch(prompt="Again {n}"),
        f"%cd -q {tmp_path}",
    ]
    for runs in (2, 1):
        with Kernel(tmp_path, env={"CASCADE_REPLAY": "auto"}, load=False) as kernel:
            for _ in range(runs):
                for code in cells:
                    said(kernel, code)
                left.append((server.bill, kernel.run("%cascade budget").text))
            if runs == 1:
                kernel.run("%cascade replay clear")
            report = kernel.run("%cascade spend 7d")
    assert left == [left[0]] * 3 and Fraction("0.045") < server.bill <= Fraction("0.05")
    assert (
        f"${0.05 - server.bill:.4f}".rstrip("0") + ' is left of the budget "thesis"' in left[0][1]
    )
    assert f"for {len(server.asked)} requests in the last 7d" in report.text
    assert "<img" in report.html and "thesis" in report.html


def test_a_name_that_cannot_be_joined_lets_nothing_through(notebook, server):
    assert "no budget named" in notebook.run("%cascade budget --name nobody", fails=True).error
    assert "no budget named" in notebook.run("%cascade Hi", fails=True).error
    assert server.asked == []
    notebook.run("%cascade budget off\n%cascade Hi")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("budget 5 --per month", "a limit and a name"),
        ("budget 5 --name", "Write it as"),
        ("budget 5 --nmae a", "Write it as"),
        ("budget off --name a", "not under"),
        ("spend 7y", "such as 24h"),
    ],
)
def test_mistakes(notebook, line, message):
    assert message in notebook.run(f"%cascade {line}", fails=True).error


def test_the_panel_changes_a_budget_beside_a_deleted_tool(notebook):
    notebook.run("%cascade config --tools ping\n%cascade panel")
    notebook.run("del ping")
    box = "get_ipython().magics_manager.registry['CascadeMagics'].commands._panel._budget"
    notebook.run(f"{box}.value = '0.00001'")
    assert notebook.value(f"{box}.value") == "0.00001"
    assert "--budget 0.00001" in notebook.run("%cascade config").text
