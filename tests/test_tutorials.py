"""The tutorials' recorded answers are right, and running one again asks no model.

A cell's `answer` metadata is a regular expression that the answer in its output must match.
"""

import re

import nbformat
import pytest

from tests.support.kernel import ROOT, Kernel
from tests.support.tutorials import TUTORIALS, answer_in, code_cells, copy_beside


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_run_all_twice_and_after_a_restart(path, tmp_path):
    copy_beside(tmp_path)
    env = {"CASCADE_REPLAY": "only", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    for passes in (2, 1):
        with Kernel(tmp_path, env=env, load=False) as kernel:
            for cell in code_cells(path) * passes:
                shown = kernel.run(cell.source, cell_id=cell.id, allow_stdin=False).text
                assert re.search(cell.metadata.get("answer", ""), answer_in(shown)), shown
    assert any("answer" in cell.metadata for cell in code_cells(path))
    assert not list(tmp_path.rglob("*.gguf"))


def test_the_recording_replays_where_only_a_smaller_model_fits(tmp_path):
    copy_beside(tmp_path)
    with Kernel(tmp_path, env={"CASCADE_REPLAY": "only"}, load=False) as kernel:
        kernel.run("from cascade_nb.providers.local import catalogue")
        kernel.run("catalogue.memory_bytes = lambda: 2 * 2**30")
        assert kernel.value("catalogue.find_model('default').name") == "SmolLM2-1.7B"
        for path in TUTORIALS:
            kernel.run("%reset -f\n%reload_ext cascade_nb\n%cascade reset")
            shown = [kernel.run(cell.source, allow_stdin=False).text for cell in code_cells(path)]
            assert "SmolLM3-3B" in "".join(shown), path.name


def test_every_link_leads_to_a_file_that_the_lab_serves():
    for path in TUTORIALS:
        text = "".join(cell.source for cell in nbformat.read(path, 4).cells)
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
            assert ROOT in (path.parent / link).resolve(strict=True).parents


def test_a_survey_that_is_stopped_and_continued_misses_no_island(tmp_path):
    copy_beside(tmp_path)
    *setup, question, go_on = [cell.source for cell in code_cells(TUTORIALS[4])[:5]]
    with Kernel(tmp_path, load=False) as kernel:
        for source in setup:
            kernel.run(source)
        cell = kernel.start(question)
        kernel.read_until(cell, lambda message: "Dream" in str(message["content"]))
        kernel.interrupt()
        assert kernel.finish(cell).error
        shown = kernel.run(go_on).text
    assert 'survey(island="Dream")' in shown and 'survey(island="Biscoe")' not in shown
    assert answer_in(shown) == "Biscoe: 168, Dream: 124, Torgersen: 52"
