"""`make exercises`: each tutorial's exercises, as a student might word them, on the default model.

Each is the cells to run, and a regular expression for the answer in the last one's output. Those
that need a key or a click on the panel are left out.
"""

import re

import pytest

from tests.benchmarks.embedded_questions import DECLINES
from tests.support.kernel import Kernel
from tests.support.tutorials import TUTORIALS, answer_in, code_cells, copy_beside

SLEEPERS = """
async def eight(thread):
    nap = tool(name="nap", thread=thread)(lambda: time.sleep(1))
    began = time.monotonic()
    await ToolExecutor([nap]).execute_parallel([ToolCall(str(n), "nap", {}) for n in range(8)])
    return time.monotonic() - began
print(await eight(False) > await eight(True))"""
TWENTY = """import asyncio
agent = Agent(model=looping, tools=[count_penguins])
with cascade_nb.run(budget=0.025) as session:
    await asyncio.gather(*(agent.run("How many?") for _ in range(20)))
print(0 < session.summary()["cost"] <= 0.025)"""
LOOPING = "%%cascade --model looping --max-steps 1000 --budget {} --out r\nHow many?"
NOTES = "%%cascade --map notes --output Note {}\nWhat's this note about? {{Comments}}"
EDIT = "import pathlib\nfile = pathlib.Path({!r})\nfile.write_text(file.read_text().replace({}))"
PYTEST = code_cells(TUTORIALS[10])[-1].source
#: Stands for the command that the last output advises.
ADVICE = "%cascade continue ..."

EXERCISES = {
    "01": [
        ("%%cascade\nwhich island has the lightest penguins", "^(?:(?!Biscoe|Dream).)*Torgersen"),
        ("%%cascade\nWhat's the average bill length?", f"(?i){DECLINES}"),
        (
            '@tool\ndef count(island: str):\n    "Number of penguins on an island."\n'
            "    return int((penguins.island == island).sum())",
            "%%cascade\nHow many penguins live on Dream?",
            "124",
        ),
    ],
    "02": [
        (
            '@tool\ndef broken(): raise ValueError("No birds")',
            'print((await ToolExecutor([broken]).execute(ToolCall("1", "broken", {}))).seen)',
            "ValueError: No birds",
        ),
        (SLEEPERS, "True"),
    ],
    "03": [
        (
            '@tool\ndef islands(species: str):\n    "Where a species lives."\n'
            "    return sorted(set(penguins[penguins.species == species].island))",
            "%%cascade\nWhere does the heaviest species live?",
            "Biscoe",
        ),
        (
            'french = Agent(instructions="Translate into French.")',
            "print((await french.run(report.output)).output)",
            # One line in French, which keeps the number and is not the question.
            r"(?i)\A(?=.*68)[^\n?]*(pingouin|manchot)[^\n?]*\Z",
        ),
    ],
    "04": [
        (LOOPING.format(0.005), "r.reason", "its worst case needs"),
        (LOOPING.format(0), "r.reason", "its worst case needs"),
        (TWENTY, "True"),
    ],
    "05": [
        (
            'data = load_penguins().query("year == 2008")',
            "%%cascade --tools count_penguins\nHow many Adelie penguins are there?",
            r"\b50\b",
        ),
        ("%cascade replay why", "the result of `count_penguins` changed"),
        ("%%cascade --tools count_penguins --fresh\nHow many Adelie penguins are there?", "50"),
    ],
    "06": [
        (
            "%%cascade --data penguins\nwhich species is heaviest on average",
            "^(?:(?!Adelie|Chinstrap).)*Gentoo",
        ),
        ("%%cascade --data penguins\nDelete all the Adelie rows", f"(?i){DECLINES}"),
        ("len(penguins)", "344"),
    ],
    "07": [
        ("%%cascade --python\nWhat is the correlation between flipper length and body mass?", "87"),
        ("%%cascade --python --trust\nmedian bill length for each species", r"38\.8.*49\.5.*47\.4"),
        ('penguins["mass"].mean()', "%cascade fix", "body_mass_g"),
    ],
    "08": [
        (NOTES.format("--budget 0.004"), "over the budget"),
        (ADVICE, r"\[54 completed"),
        (
            "class Note(BaseModel):\n    topic: Literal['blood', 'nest', 'sexing', 'other']\n"
            "    blood_sample_missing: bool",
            NOTES.format("--sample 4"),
            r"blood_sample_missing: .*\(\d\)",
        ),
    ],
    "09": [
        ("print((labels.output == notes.gold).mean() > 0.8)", "True"),
        ('labels.attrs["cascade"]', "certificate"),
    ],
    "10": [
        (
            "%cascade mcp add time mcp-server-time",
            "%%cascade --tools time\nWhat time is it in Tokyo?",
            r"\d:\d\d",
        )
    ],
    "11": [
        (
            EDIT.format("test_support_desk.py", """'"{question}"', repr(prompts["careful"])"""),
            PYTEST,
            r"FAILED.*If order 42 is lost",
        ),
        (
            EDIT.format("test_support_desk.py", """repr(prompts["careful"]), '"{question}"'"""),
            EDIT.format("support_desk.py", '"Pay the customer back", "Give the money back"'),
            PYTEST,
            r"ReplayMissError[^\n]*(refund|tools)",
        ),
        ('lost = "held at customs"', "%cascade fork 1 --result order_status=lost", "customs"),
    ],
}


def run(kernel, source):
    cell = kernel.start(source)
    if source.startswith("%%cascade --python\n"):
        kernel.click(kernel.button(cell, "Approve the rest of this run"))
    kernel.finish(cell, timeout=900)
    print(f"\n{source}\n{cell.text}{cell.error}", flush=True)
    return cell.text + cell.error


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_exercises(path, tmp_path):
    copy_beside(tmp_path)
    wrong, shown = [], ""
    with Kernel(tmp_path, load=False) as kernel:
        for cell in code_cells(path):
            kernel.run(cell.source, allow_stdin=False)
        for *sources, expected in EXERCISES[path.name[:2]]:
            for source in sources:
                advised = re.search(r"`(%cascade continue .*?)`", shown)
                shown = run(kernel, advised[1] if source == ADVICE else source)
            answer = answer_in(shown)
            wrong += [answer] * (not re.search(expected, answer, re.DOTALL))
    assert wrong == []
