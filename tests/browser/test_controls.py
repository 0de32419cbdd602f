"""Stop, Approve, Deny and the panel can be found and used, whatever the page goes through."""

import threading

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import APPS, SESSION
from tests.support.server import Say, calls, for_ever, in_turn


def test_stop_stays_in_reach_in_a_long_run(lab, write, server, photograph):
    def script(asked):
        if len(asked.results) < 15:
            return calls("masses")
        return Say(["So far, $5 to $10. "] * 200, chunk_delay=0.02, gate=threading.Event())

    server.script = script
    cells = "%%cascade --budget 5 --max-iterations 20\nGo", "%cascade continue"
    with lab.open(write(*cells), height=1200) as notebook:
        notebook.run_all()
        view = notebook.output(1)
        expect(view).to_contain_text("So far, $5 to $10")
        view.locator("summary").last.click()
        notebook.page.wait_for_timeout(1500)
        expect(view.locator("details[open]")).to_have_count(1)
        expect(notebook.button("Stop")).to_be_in_viewport()
        photograph(notebook.page, "long-run")
        notebook.button("Stop").press("Enter")
        expect(view).to_contain_text("RunStopped")
        notebook.wait_until_idle()
        photograph(view, "stopped")
        expect(notebook.button("Stop")).to_have_count(0)
        server.script = in_turn("All done.")
        notebook.run(2)
        expect(notebook.output(2)).to_contain_text("All done.")
        assert len(server.asked) == 17 and len(server.asked[-1].results) == 15


@pytest.mark.parametrize("lab", APPS, indirect=True)
def test_a_double_click_approves_one_call_under_run_all(lab, write, server, photograph):
    payments = [("pay", {"dollars": n, "note": "Dear Ann,\n\nHere it is."}) for n in (1, 2, 3)]
    server.script = in_turn(Say(calls=payments), "Paid.")
    far_below = ["log.append('a')" + "\n" * 30] * 3
    with lab.open(write("%cascade Pay", *far_below, "log")) as notebook:
        notebook.run_all()
        question = notebook.output(1).locator(".cascade-nb-question")
        expect(notebook.button("Approve")).to_be_enabled()
        notebook.page.wait_for_timeout(6000)  # Longer than an undrawn widget is waited for.
        expect(notebook.button("Approve")).to_be_in_viewport()
        assert question.locator("pre").last.inner_text() == "Dear Ann,\n\nHere it is."
        photograph(notebook.page, "approval")
        box = notebook.button("Approve").bounding_box()
        for _ in range(3):  # Where the pointer is, whichever button is there by then.
            notebook.page.mouse.click(box["x"] + 9, box["y"] + 9)
            notebook.page.wait_for_timeout(220)
        expect(question).to_contain_text("dollars=2")
        expect(notebook.button("Deny")).to_be_enabled()
        notebook.button("Deny").press("Enter")
        expect(question).to_contain_text("dollars=3")
        expect(notebook.button("Deny")).to_be_focused()
        notebook.page.keyboard.press("Enter")
        expect(notebook.output(5)).to_contain_text("[1, 'a', 'a', 'a']")
        expect(notebook.output(1)).to_contain_text("denied")
        assert notebook.output(1).locator("[data-mime-type*=stderr]").count() == 0


def test_a_question_stays_in_sight_whatever_is_done_to_its_cell(lab, write, server, photograph):
    server.script = lambda asked: "Paid." if asked.results else calls("pay", dollars=1)
    book = nbformat.read(path := write("%cascade Pay", "log"), 4)
    collapsed = {"jp-MarkdownHeadingCollapsed": True}
    book.cells.insert(1, nbformat.v4.new_markdown_cell("# Payments", metadata=collapsed))
    book.cells.insert(3, nbformat.v4.new_markdown_cell("# Afterwards"))
    nbformat.write(book, path)
    with lab.open(path) as notebook:
        expect(notebook.page.locator(".jp-CodeCell").nth(1)).to_be_hidden()
        notebook.run_all()
        expect(notebook.button("Approve")).to_be_in_viewport()
        notebook.command("notebook:hide-all-cell-outputs")
        expect(notebook.page.locator(".jp-OutputPlaceholder")).to_have_count(2)  # Of three cells.
        expect(notebook.button("Approve")).to_be_in_viewport()
        notebook.command("notebook:clear-all-cell-outputs")
        expect(notebook.button("Approve")).to_have_count(0)
        expect(notebook.button("Approve")).to_be_enabled()
        expect(notebook.button("Approve")).to_be_in_viewport()
        photograph(notebook.page, "cleared")
        notebook.run(2)
        expect(notebook.output(1)).to_contain_text("This run began earlier")
        photograph(notebook.output(1), "run-again")
        notebook.button("Approve").click()
        expect(notebook.output(1)).to_contain_text("replayed")
        expect(notebook.output(1)).to_contain_text("This call already ran on")
        photograph(notebook.output(1), "already-ran")
        notebook.button("Deny").click()
        notebook.run(4)
        expect(notebook.output(2)).to_have_text("[5]:[1]")
        saved = "".join(one["data"]["text/plain"] for one in notebook.save().cells[2].outputs)
        assert "-> null" in saved and "denied this call" in saved


def test_a_reload_leaves_no_wait_that_cannot_be_seen(lab, write, server, photograph):
    server.script = lambda asked: "Paid." if asked.results else calls("pay", dollars=1)
    with lab.open(write("%cascade Pay", "%cascade show", "%cascade continue")) as notebook:
        notebook.run(0)
        notebook.run(1)
        expect(notebook.button("Approve")).to_be_enabled()
        notebook.save()
        notebook.reload()
        notebook.run(2)
        expect(notebook.output(2)).to_contain_text("This run began earlier")
        photograph(notebook.page, "reloaded")
        notebook.output(2).get_by_role("button", name="Approve", exact=True).click()
        notebook.wait_until_idle()
        expect(notebook.output(2)).to_contain_text("the record of the earlier run")
        expect(notebook.output(2)).to_contain_text("Paid.")
        gone = notebook.output(1).get_by_text("run the cell again")
        expect(gone).to_be_visible()  # This view was saved in mid-run, and its widget has closed.
        expect(notebook.output(1).get_by_text("widget")).to_be_hidden()

        notebook.run(1)
        expect(notebook.button("Approve")).to_be_enabled()
        expect(gone).to_be_hidden()
        notebook.page.evaluate(f"() => {SESSION}.restartKernel()")
        expect(gone).to_be_visible()
        expect(notebook.output(1).get_by_text("running", exact=True)).to_be_hidden()
        photograph(notebook.page, "restarted")
        notebook.save()
        notebook.reload()
        expect(gone).to_be_visible()
        expect(notebook.output(1).get_by_text("widget")).to_be_hidden()
        photograph(notebook.page, "reopened")


def test_the_view_opens_for_a_question_and_shows_whose_it_is(lab, write, server, photograph):
    gate = threading.Event()

    def script(asked):
        if asked.results:
            return f"Done: {len(asked.results)} result."
        if "masses" in asked.tools:
            return Say("Let me see.", [("masses", {}), ("pay", {"dollars": 1})], gate=gate)
        return calls(asked.tools[0], task="Weigh the penguins.")

    server.script = script
    agents = f"""from cascade_nb import Agent, ModelConfig
model = ModelConfig("test", "vllm", "{server.url}/v1", price=(2, 10))
weigher = Agent("weigher", "Weighs.", tools=[masses, pay], model=model)
warden = Agent("warden", "Runs the survey.", tools=[weigher], model=model)"""
    with lab.open(write(agents, "%cascade --tools warden --budget 1 Go."), height=1200) as notebook:
        notebook.run_all()
        view = notebook.page.locator(".jp-CodeCell").nth(2)
        expect(notebook.button("Stop")).to_be_visible()
        notebook.command("notebook:hide-all-cell-outputs")
        expect(notebook.button("Stop")).to_be_hidden()
        gate.set()
        expect(notebook.button("Approve")).to_be_enabled()
        expect(view.locator("blockquote blockquote")).to_contain_text("weigher · Step 1")
        photograph(view, "nested-live")
        notebook.button("Approve").click()
        notebook.wait_until_idle()
        expect(view.locator("blockquote blockquote")).to_contain_text("Gentoo")
        expect(view.locator("blockquote blockquote")).to_contain_text("Weighing")
        expect(view).to_contain_text("warden · Step 1")
        photograph(view, "nested-saved")


def test_the_panel_changes_the_next_run(lab, write, server, photograph):
    server.script = for_ever("chart")
    other = (
        f"from cascade_nb import *\nother = ModelConfig('b', 'vllm', '{server.url}', price=(1, 1))"
    )
    with lab.open(write(other, "%cascade panel", "%cascade Go")) as notebook:
        for index in range(3):
            notebook.run(index)
        panel = notebook.output(2)
        for label, text in (("Budget $", "lots"), ("Model", "other"), ("Budget $", "0.25")):
            panel.get_by_label(label).fill(text)
            panel.get_by_label(label).press("Enter")
            if text == "lots":
                expect(panel).to_contain_text("Nothing was changed")
                expect(panel.get_by_label(label)).to_have_value("")
        panel.locator(".widget-readout").fill("2")
        panel.locator(".widget-readout").press("Enter")
        panel.get_by_label("pay").uncheck()
        expect(panel).to_contain_text("--tools chart,masses")
        notebook.run(3)
        expect(notebook.output(3)).to_contain_text("What I have.")
        expect(notebook.output(3)).to_contain_text("of $0.25")
        expect(panel).to_contain_text("Cells have spent $0.000")
        photograph(panel, "panel")
        notebook.wait_until_idle()
        expect(panel.get_by_text("Run this cell in Jupyter")).to_be_hidden()
        notebook.page.evaluate(f"() => {SESSION}.restartKernel()")
        expect(panel.get_by_text("Run this cell in Jupyter")).to_be_visible()
        expect(panel.get_by_label("Model")).to_be_hidden()
        notebook.save()
    assert [(one.model, one.tools) for one in server.asked] == [("b", ["chart", "masses"])] * 3
    with lab.open(notebook.path) as reopened:
        expect(reopened.output(2).get_by_text("Run this cell in Jupyter")).to_be_visible()
        photograph(reopened.output(2), "panel-reopened")
        expect(reopened.output(2).get_by_text("widget")).to_be_hidden()
