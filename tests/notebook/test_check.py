from tests.api.test_check import capable


def test_check_shows_its_table_and_counts_its_cost(notebook, server):
    server.script = capable
    notebook.run("%cascade budget 1")
    cell = notebook.run("%cascade check")
    assert "5 of 5 checks passed" in cell.text and "of $0.05" in cell.text
    assert "<table" in cell.html
    assert float(notebook.run("s = %cascade summary\ns['cost']").text) == float(server.bill) > 0


def test_check_takes_a_smaller_budget(notebook, server):
    notebook.run("r = %cascade check --budget 0.000001")
    assert notebook.value("r.passed, r.cost, {row.passed for row in r.rows}") == "False 0.0 {None}"
    assert not server.asked
