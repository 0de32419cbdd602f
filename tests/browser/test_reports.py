"""Code to approve, a picture that was sent, batches, an evaluation and an audit."""

import zlib

from playwright.sync_api import expect

from tests.support.server import Say, calls, fail

CODE = "heavy = penguins[penguins.body_mass_g > 5000]\nheavy.species.value_counts().plot.barh()"
ROWS = """from typing import Literal
import pandas as pd
Species = Literal["Adelie", "Chinstrap", "Gentoo"]
few = penguins.dropna().sample(60, random_state=0).assign(gold=lambda rows: rows.species)
many = penguins.dropna().sample(900, replace=True, random_state=0).reset_index(names="n")
many["n"] = many.index
topics = [f"a rather long topic {n}" for n in range(10)]
Topic = Literal[tuple(topics)]
posts = pd.DataFrame({"gold": topics * 2, "n": range(20)})
cases = pd.DataFrame({"dollars": [5, 7], "wanted": ["pay(dollars=5)", "pay(dollars=7); masses"]})
fig, _ = plt.subplots(figsize=(2, 1)); plt.plot([1, 3, 2]); plt.close()
"""
CELLS = {
    "python": "%cascade --python Which species are over 5 kg?",
    "picture": "%cascade --no-tools What is {fig}?",
    "batch": "%%cascade --map few --no-tools --output Species --budget 0.012 --max-tokens 20\n"
    "Bird: {species} of {body_mass_g} g on {island}",
    "evaluation": "%%cascade --map few --no-tools --output Species --truth gold "
    "--compare test,weak\nWhich: {species} of {body_mass_g} g",
    "matrix": "%cascade --map posts --output Topic --truth gold Topic: {n}",
    "test": "%cascade --map cases --calls wanted Pay: {dollars}",
    "audit": "%%cascade --map many --no-tools --output Species --agree 0.9\nWho: {species} {n}",
}


def script(asked):
    if "run_python" in asked.tools:
        return "Only Gentoo." if asked.results else calls("run_python", code=CODE)
    if ": " not in asked.prompt:
        return "A line that rises and falls."
    if asked.prompt.startswith("Topic"):
        return f'"a rather long topic {int(asked.prompt.split()[1]) % 11 % 10}"'
    if asked.prompt.startswith("Pay"):
        return "Paid." if asked.results else calls("pay", dollars=5)
    if "Torgersen" in asked.prompt:
        return fail(400, "The content was flagged")
    errs = asked.model == "weak" and zlib.crc32(asked.prompt.encode()) % 3 > 0
    species = "Adelie" if errs else asked.prompt.split()[1]
    return Say(f'"{species}"', delay=0.02)


def test_each_kind_of_report(lab, write, server, photograph):
    server.script = script
    with lab.open(write(ROWS, *CELLS.values()), height=1500) as notebook:
        views = {name: notebook.output(n) for n, name in enumerate(CELLS, 2)}
        for index in range(2 + len(CELLS)):
            notebook.run(index)
        question = views["python"].locator(".cascade-nb-question")
        expect(question.locator("pre").last).to_have_text(CODE)
        assert question.locator("pre span[style*=color]").count()
        photograph(views["python"], "code-to-approve")
        notebook.button("Approve the rest of this run").click()
        expect(views["audit"]).to_contain_text("certified", ignore_case=True)
        notebook.wait_until_idle()
        for name, view in views.items():
            photograph(view, name)
        expect(views["python"].locator("img")).to_have_count(1)
        expect(views["picture"].locator("img")).to_have_count(1)
        for text in ("unfinished", "The content was flagged", "It would cost about"):
            expect(views["batch"]).to_contain_text(text)
        expect(views["evaluation"]).to_contain_text("compatible/test beats compatible/weak")
        last_column = views["matrix"].locator("table").last.locator("td", has_text="10").first
        box, cell = views["matrix"].bounding_box(), last_column.bounding_box()
        assert cell["x"] + cell["width"] <= box["x"] + min(box["width"], 940)
        views["test"].locator("summary", has_text="Its steps").click()
        expect(views["test"].locator("details pre")).to_contain_text("1. pay(dollars=5)")
        photograph(views["test"], "test-opened")
