"""The magic in a real kernel."""

import re
import subprocess
import sys

import nbclient
import nbformat
import papermill
import pytest

from tests.support.kernel import WIDGET_VIEW, Kernel
from tests.support.server import Say, call_then_echo, fail, for_ever, in_turn


def test_a_cell_runs_a_loop_and_leaves_static_output(notebook, server):
    server.script = call_then_echo("ping")
    cell = notebook.run("%%cascade --budget $0.05 --out r\nHow is {region}?")
    assert server.asked[0].prompt == "How is north?"
    assert notebook.value("r.output, r.status, runs") == "Got pong completed ['ping']"
    assert cell.text.startswith("1. ping()\n   -> pong\n\nGot pong\n\n[completed | 1 iteration")
    assert "of $0.05" in cell.html and "Sent to the model" in cell.html
    widget, _stand_in, _saved = cell.contents("display_data")
    assert WIDGET_VIEW in widget["data"]
    blanked = cell.contents("update_display_data")[-2:]
    assert [one["data"] for one in blanked] == [{"text/plain": ""}] * 2
    assert len(cell.contents("comm_open")) == len(cell.contents("comm_close"))
    assert notebook.run("r").html == cell.html


BODY = '>>> f("$x")\n... {"a": 1}\nIn [1]: %cascade what\'s {k: v for k, v in d}?'


@pytest.mark.parametrize(
    ("code", "prompt"),
    [
        ("%cascade what's the mean of x?", "what's the mean of x?"),
        ("r = %cascade $region costs $5 # really?", "$region costs $5 # really?"),
        ("for _ in [1]:\n    %cascade --raw is {region}??", "is {region}??"),
        ('s = """\n%cascade not this\n"""\n%cascade this \\\n  one?', "this one?"),
        (f"%%cascade\n{BODY}", BODY),
        (f"\n%%cascade  # a comment\n\n{BODY}\n\n", BODY),
        (f"%%time\n%%cascade\n{BODY}", BODY),
        (f"%%capture kept\n%%cascade\n{BODY}", BODY),
        ("%%cascade\nSee {{region}}?", "See {region}?"),
        ("%cascade -- tools", "tools"),
        ("%%time\n%cascade what's x?", "what's x?"),
        ("def ask(region):\n    %cascade How is {region}?\nask('south')", "How is south?"),
    ],
)
def test_a_prompt_arrives_as_typed(notebook, server, code, prompt):
    cell = notebook.run(code)
    assert [asked.prompt for asked in server.asked] == [prompt]
    assert cell.text.count("Hello.") == ("%%capture" not in code)


@pytest.mark.parametrize(
    "code", ["r = %cascade Hi", "x = 1\nr = %cascade Hi", "%%time\nr = %cascade Hi"]
)
def test_the_line_form_returns_the_result(notebook, code):
    notebook.run(code)
    assert notebook.value("r.output") == "Hello."


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%%cascade\nHow is {reigon}?", "Did you mean 'region'"),
        ("%cascade tols", "%cascade tools"),
        ("%cascade config --modle x", "'--model'"),
        ("%cascade config --model opnai/x", "'openai'"),
        ("%cascade config --out r", "cannot be a default"),
        ("%cascade budget -1", "amount of dollars"),
        ("%cascade --tools pign Hi", "'ping'"),
        ("%cascade --tools region Hi", "not a tool"),
        ("%cascade --agent region Hi", "takes an Agent"),
        ("%cascade --output Missing Hi", "no such variable"),
        ("%cascade --map region Hi", "DataFrame"),
        ("%cascade --model a/b,c/d --price 1,2 Hi", "for one model"),
        ("%cascade --price none --budget 1 Hi", "no known price"),
        ("%cascade --model openai/gpt-5 Hi", "OPENAI_API_KEY"),
        ("%cascade --budget 0 Hi", "its worst case needs"),
        ("%%cascade --system Be brief\nHi", "in quotes"),
        ("%%cascade --quiet\n", "no question"),
        ("%cascade continue", "no run to continue"),
        ("%cascade mcp add", "Write it as"),
        ("%%cascade\n--budget 0\nHi", "on the %%cascade line"),
        ("import pandas\ndf = pandas.DataFrame([1, 2])\n%cascade --output df Hi", "takes a type"),
    ],
)
def test_a_mistake_is_a_short_error_and_sends_nothing(notebook, server, code, message):
    error = notebook.run(code, fails=True).error
    assert message in error and "\n" not in error
    assert server.asked == []


def test_a_providers_failure_keeps_the_work(notebook, server):
    server.script = in_turn(Say(calls=[("ping", {})]), fail(400, "Bad luck"), "Done.")
    cell = notebook.run("%cascade --out r Go", fails=True)
    assert "Bad luck" in cell.error and "\n" not in cell.error
    assert notebook.value("r.status") == "failed"
    notebook.run("%cascade continue")
    assert notebook.value("r.output, runs") == "Done. ['ping']"
    assert "complete" in notebook.run("%cascade continue").text


def test_a_limit_with_an_answer_is_no_error_and_can_be_continued(notebook, server):
    server.script = for_ever()
    assert "[iteration limit" in notebook.run("%cascade --max-iterations 2 --out r Go").text
    notebook.run("%cascade continue --max-tool-calls 1")
    assert notebook.value("r.status, len(runs)") == "max_tool_calls 3"
    assert "'tool_calls_denied': 1" in notebook.run("%cascade summary").text
    assert "'deny_tool'" in notebook.run("%cascade trace").text


def test_which_tools_are_offered(notebook, server):
    notebook.run("old = ping\n_hidden = tool(lambda: 1)\ndef plain(): ...\nkit = [plain]")
    notebook.run('@tool\ndef ping(): "Again."\n@tool\ndef gone(): ...\ndel gone')
    for flags in ("", "--tools kit,ping", "--no-tools"):
        notebook.run(f"%cascade {flags} Hi")
    assert [asked.tools for asked in server.asked] == [["ping"], ["plain", "ping"], []]
    assert notebook.run("%cascade tools").text == "ping(): Again."


def test_agents_models_and_types_from_variables(notebook, server):
    server.script = lambda asked: "" if asked.model == "cheap" else "[1]"
    notebook.run(
        f"a, b = (ModelConfig(n, 'compatible', '{server.url}') for n in ('cheap', 'strong'))\n"
        "mine = Agent(model=b, instructions='Mine.')"
    )
    assert "Escalated" in notebook.run("%cascade --model a,b --max-tokens 99 Hi").text
    notebook.run("%cascade --agent mine --output list[int] --out r Hi")
    notebook.run(
        "%cascade --agent mine --tools ping --mode legacy_eager --system 'In {region}.' Hi"
    )
    assert [(asked.model, asked.max_tokens) for asked in server.asked[:3]] == [
        ("cheap", 99),
        ("strong", 99),
        ("strong", 4096),
    ]
    assert (server.asked[2].system[:5], server.asked[2].tools) == ("Mine.", [])
    assert (server.asked[3].system, notebook.value("r.output, runs")) == (
        "In north.",
        "[1] ['ping']",
    )


def test_a_setting_under_compare_is_judged_by_the_models_that_are_compared(notebook):
    notebook.run(
        "import pandas as pd\nfrom cascade_nb import ScriptedModel\n"
        "own = other = ScriptedModel(['a'])\nrows = pd.DataFrame({'q': ['?'], 'a': ['a']})"
    )
    notebook.run("%cascade config --model own")
    cell = "%cascade --map rows --truth a --temperature 0 --compare {} {{q}}"
    assert "has no effect" in notebook.run(cell.format("own,other"), fails=True).error
    assert "local model 'none'" in notebook.run(cell.format("own,local/none"), fails=True).error


def test_a_setting_that_a_model_object_would_ignore_is_refused(notebook):
    notebook.run("from cascade_nb import ScriptedModel\nown = ScriptedModel(['Hello.'])")
    refused = notebook.run("%cascade --model own --temperature 0 Hi", fails=True)
    assert "--temperature has no effect on a Model object" in refused.error
    notebook.run("%cascade config --temperature 0")
    assert notebook.run("%cascade --model own Hi").text.startswith("Hello.")


def test_defaults(notebook, server):
    notebook.run("%config CascadeMagics.max_tokens = 50")
    notebook.run("%cascade One")
    assert "--max-tokens 60" in notebook.run("%cascade config --max-tokens 60").text
    notebook.run("%config CascadeMagics.quiet = True")
    assert notebook.run("%cascade --no-tools Two").text == "Hello."
    assert notebook.run("%cascade --no-tools Two").text == "Hello.\n[replayed]"
    notebook.run("%cascade --max-tokens 70 Three")
    assert [asked.max_tokens for asked in server.asked] == [50, 60, 70]


def test_one_budget_across_cells(notebook, server):
    server.script = in_turn(Say("Hello.", fill=True))
    notebook.run("%cascade budget $0.02")
    notebook.run("%cascade --no-tools --budget 5 One")
    notebook.run(f"m = ModelConfig('m', 'compatible', '{server.url}', price=(2, 10))")
    notebook.run("await Agent(model=m).run('Two')")
    notebook.run("Agent(model=m).run_sync('Three')")
    notebook.run("%cascade --no-tools Four", fails=True)
    assert len(server.asked) == 3 and server.bill <= 0.02
    assert "left of the notebook's budget of $0.02" in notebook.run("%cascade budget").text
    notebook.run("%cascade budget off\n%cascade continue")


@pytest.mark.parametrize("with_ids", [True, False])
def test_running_a_chats_cell_again_replaces_its_turn(notebook, server, with_ids):
    for cell_id, text in [
        ("a", "One"),
        ("b", "Two"),
        ("c", "Three"),
        ("b", "Two" + "!" * with_ids),
        ("d", "Four"),
    ]:
        notebook.run(f"%%cascade --chat c\n{text}", cell_id=cell_id if with_ids else None)
    assert server.asked[-1].prompts == ["One", "Two" + "!" * with_ids, "Four"]
    notebook.run("for n in 'xy':\n    %cascade --chat loop {n}", cell_id="e")
    notebook.run("%cascade Alone")
    assert [asked.prompts for asked in server.asked[-2:]] == [["x", "y"], ["Alone"]]


def test_replay_flags_and_subcommands(notebook, server):
    for flags, requests in [("", 1), ("", 1), ("--fresh", 2), ("--no-replay", 3)]:
        cell = notebook.run(f"%cascade {flags} Hi")
        assert len(server.asked) == requests
    assert "replayed" not in cell.html and "replayed" in notebook.run("%cascade Hi").html
    assert "replay.sqlite: 1 reply" in notebook.run("%cascade replay").text
    notebook.run("%cascade replay export 'my file.jsonl'\n%cascade replay clear")
    assert "0 replies" in notebook.run("%cascade replay").text
    notebook.run("%cascade replay import 'my file.jsonl'\n%cascade Hi")
    assert len(server.asked) == 3


def test_restart_and_run_all_sends_nothing_and_needs_no_key(server, tmp_path):
    server.script = for_ever()
    cells = [
        "@tool\ndef ping(): return {'a', 'b', 'c'}",
        f"%cascade config --model anthropic/test --api-base {server.url} --price 2,10",
        "%cascade budget 0.5",
        "%%cascade --chat c --max-iterations 2\nOne",
        "%%cascade --chat c --max-tool-calls 1\nTwo",
        "%%cascade --budget 0.025 --max-steps 99\nThree",
        "%cascade continue",
    ]
    outputs = []
    for key in ("sk-secret", ""):
        server.asked.clear()
        with Kernel(tmp_path, env={"ANTHROPIC_API_KEY": key}) as kernel:
            outputs.append([kernel.run(code, cell_id=code).text for code in cells][3:])
    assert server.asked == []
    for first, again in zip(*outputs, strict=True):
        unexplained = re.sub(r"Replayed replies are free, .*? again\. ", "", again)
        assert first.rpartition("[")[0] == unexplained.rpartition("[")[0]
        assert "| replayed | $0 " in again and "replayed" not in first


def test_map(notebook, server):
    server.script = lambda asked: asked.prompt.upper()
    notebook.run("import pandas as pd\nframe = pd.DataFrame({'word': list('abcdefgh')})")
    cell = notebook.run("%%cascade --map frame --sample 2 --out labels\n{word} {region}")
    assert "for all 8 rows" in cell.html and server.asked[0].tools == []
    assert "8 completed" in notebook.run("%cascade continue --concurrency 2").text
    assert (notebook.value("labels.output[7]"), len(server.asked)) == ("H NORTH", 8)


def test_help_models_version_and_completion(notebook):
    assert "--max-tool-calls N" in notebook.run("%cascade help").text
    assert "needs GROQ_API_KEY" in notebook.run("%cascade models").text
    assert notebook.run("%cascade version").text.startswith("cascade-nb 0.")
    lists_jedi_first = notebook.value("__import__('IPython').version_info[0]") == "7"
    for code, word in (("%%cascade --max-it", "--max-iterations"), ("%cascade summ", "summary")):
        reply = notebook.client.complete(code, reply=True)["content"]
        completed = [code[: reply["cursor_start"]] + match for match in reply["matches"]]
        assert f"{code.split()[0]} {word}" in (completed if lists_jedi_first else completed[:1])


def test_blocking_calls_and_nest_asyncio(server, tmp_path):
    server.script = call_then_echo("nested")
    setup = (
        "import asyncio\nfrom cascade_nb import *\n"
        "@tool\ndef nested(): return asyncio.run(asyncio.sleep(0, 'inner'))\n"
        f"agent = Agent(model=ModelConfig('m', 'compatible', '{server.url}'), tools=[nested])"
    )
    with Kernel(tmp_path) as kernel:
        kernel.run(setup)
        assert "CascadeMagics.nest_asyncio" in kernel.run("%cascade --agent agent Go").html
        too_new = sys.version_info >= (3, 14)
        setting = kernel.run("%config CascadeMagics.nest_asyncio = True")
        if too_new:
            assert "3.14" in setting.text
            return
        for code in (
            "%cascade --agent agent Go",
            "agent.run_sync('Go')",
            "await agent.run('Go')",
            "Workflow('w').step(agent).run('Go')",
        ):
            assert "Got inner" in kernel.run(code).text


def test_loading_again_leaves_one_copy_of_each_hook(server, tmp_path):
    shell = "get_ipython()"
    hooks = f"len({shell}.input_transformers_cleanup + {shell}.events.callbacks['pre_run_cell'])"
    with Kernel(tmp_path, load=False) as kernel:
        bare = kernel.value(hooks)
        same_cell = kernel.run(f"tool = 'mine'\n%load_ext cascade_nb\n%cascade {server.flags} Hi")
        assert (same_cell.text.count("Hello."), kernel.value("tool")) == (1, "mine")
        loaded = kernel.value(hooks)
        kernel.run("%reload_ext cascade_nb\n%autoawait off")
        assert kernel.value(hooks) == loaded != bare
        assert "Hello." in kernel.run(f"%cascade {server.flags} why?").text
        kernel.run("%unload_ext cascade_nb")
        assert kernel.value(hooks) == bare


@pytest.mark.parametrize("runner", ["nbclient", "papermill"])
def test_headless_runners(server, runner):
    server.script = call_then_echo("pay")
    cells = [
        "%load_ext cascade_nb",
        "@tool(approval=True)\ndef pay(): ...",
        f"%%cascade {server.flags}\nPay",
    ]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
    if runner == "nbclient":
        nbclient.execute(book)
    else:
        nbformat.write(book, "in.ipynb")
        options = {"kernel_name": "python3", "language": "python", "progress_bar": False}
        book = papermill.execute_notebook("in.ipynb", "out.ipynb", **options)
    [output] = book.cells[-1].outputs
    assert "nobody to ask" in output.data["text/html"] and "widgets" not in book.metadata


def test_a_terminal_gets_text_progress(server, tmp_path):
    server.script = call_then_echo("ping")
    script = "%load_ext cascade_nb\n@tool\ndef ping(): return 'pong\\x1b[2J'\n\n"
    script += f"%cascade {server.flags} Up?\n"
    command = [sys.executable, "-m", "IPython", "--simple-prompt", f"--ipython-dir={tmp_path}"]
    printed = subprocess.run(command, input=script, text=True, capture_output=True).stdout
    assert "1. ping()\n   -> pong\nGot pong\ufffd[2J\n[completed | 1 iteration" in printed
    assert server.asked[0].prompt == "Up?"


def test_a_cut_value_in_the_prompt_is_reported(notebook, server):
    notebook.run("text = 'x' * 30_000")
    assert "the model saw 20,000 of 30,000 characters" in notebook.run("%cascade {text}").html
    assert "model saw" not in notebook.run("%cascade --max-result-chars 30000 {text}").html
    assert len(server.asked[1].prompt) == 30_000


def test_continuing_a_fresh_batch_asks_only_for_the_rest(notebook, server):
    server.script = lambda asked: "old"
    notebook.run("rows = [{'n': n} for n in range(3)]\n%cascade --map rows {n}")
    server.script = in_turn("new", fail(401), "new")
    notebook.run("%cascade --map rows --fresh --concurrency 1 --out labels {n}", fails=True)
    notebook.run("%cascade continue")
    assert (notebook.value("set(labels.output)"), len(server.asked)) == ("{'new'}", 3 + 2 + 2)


def test_continuing_after_invalid_output_asks_again(notebook, server):
    server.script = in_turn("a", "b", "c", "7")
    notebook.run("%cascade --output int --out r Go", fails=True)
    notebook.run("%cascade continue")
    assert notebook.value("r.output") == "7"


def test_reloading_keeps_the_budget_and_the_defaults(notebook, server):
    notebook.run("%cascade budget 0\n%reload_ext cascade_nb")
    assert "its worst case needs" in notebook.run("%cascade Hi", fails=True).error
    assert server.asked == []


def test_a_terminal_waits_for_the_lines_of_a_cell(server):
    typed = f"%load_ext cascade_nb\n%%cascade {server.flags}\nWhat's up?\nTell me.\n\n\n"
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--ipython-dir=."]
    printed = subprocess.run(command, input=typed, text=True, capture_output=True).stdout
    assert [asked.prompt for asked in server.asked] == ["What's up?\nTell me."]
    assert "Hello." in printed


@pytest.mark.parametrize("as_script", [False, True])
def test_a_question_in_the_cell_that_loads_the_extension(server, tmp_path, as_script):
    questions = ["How many are left?", "Who has left?", "Really??", "Is it df.shape?"]
    code = f"%load_ext cascade_nb\n%cascade config {server.flags}\n"
    code += "".join(f"%cascade {question}\n" for question in questions)
    (tmp_path / "script.ipy").write_text(code)
    with Kernel(tmp_path, load=False) as kernel:
        kernel.run("%run script.ipy" if as_script else code)
        assert "not found" in kernel.run("left?").text
    assert [asked.prompt for asked in server.asked] == questions
