import itertools
import warnings

import pandas as pd
import pytest

from cascade_nb import data_tools
from tests.support.data_code import call_and_rerun, pixels


@pytest.fixture
def plot(call):
    async def run(rows, columns, kind="line", sql="FROM t"):
        variables = {"t": pd.DataFrame(rows, columns=columns.split())}
        tools = data_tools(**variables)
        return (await call_and_rerun(call, tools, variables, "plot_sql", sql=sql, kind=kind)).axes[
            0
        ]

    return run


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(
    ("north", "south", "order", "expected"),
    [
        ("01 03 05", "01 02 03 04 05", "ORDER BY x, region", "01 02 03 04 05"),
        ("01 03 05", "01 02 03 04 05", "ORDER BY x DESC", "05 04 03 02 01"),
        ("01 03 05", "02 04", "", "01 02 03 04 05"),
        ("Jan Mar", "Jan Feb Mar Apr", "", "Jan Feb Mar Apr"),
    ],
)
async def test_x_runs_in_the_querys_order(plot, north, south, order, expected):
    rows = [(x, "north", 1) for x in north.split()] + [(x, "south", 2) for x in south.split()]
    axes = await plot(rows, "x region total", sql=f"FROM t {order}")
    assert texts(axes.get_xticklabels()) == expected.split()


@pytest.mark.parametrize(
    ("rows", "columns", "legend"),
    [
        ([(1, 2025, 5), (2, 2025, 6), (1, 2026, 7)], "month fy total", ["2025", "2026"]),
        ([(12, 2025, 5), (1, 2026, 7)], "month year total", ["2025", "2026"]),
        ([(1, 2025, 5), (2, 2026, 7)], "month sold returned", ["sold", "returned"]),
    ],
)
async def test_a_number_that_groups_is_not_a_series(plot, rows, columns, legend):
    assert texts((await plot(rows, columns)).get_legend().get_texts()) == legend


@pytest.mark.parametrize("kind", ["bar", "line"])
async def test_many_labels_do_not_overlap(plot, kind):
    axes = await plot([(f"Department {n}", n) for n in range(95)], "name total", kind)
    if kind == "line":
        assert len(axes.get_xticklabels()) == 24 and len(axes.lines[0].get_xdata()) == 95
        return
    boxes = [label.get_window_extent() for label in axes.get_yticklabels()]
    assert len(boxes) == 95 and not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    assert [bar.get_width() for bar in axes.patches] == list(range(95))


@pytest.mark.parametrize("label", ["東京", "\U0010fffd"])
async def test_any_script_draws_without_warnings(plot, label):
    with warnings.catch_warnings(action="error", category=UserWarning):
        axes = await plot([(label, 1)], f"{label} total", "bar")
        pixels(axes.figure)
    is_drawn = texts(axes.get_xticklabels()) == [label]
    assert is_drawn != ("No installed font" in axes.figure.get_supxlabel())


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("SELECT DATE '2026-01-01' + n::INT, n, n * 1.5 FROM t", "line"),
        ("SELECT n * 0.5, NULL::TEXT, n FROM t", "scatter"),
        ("SELECT n * 0.1 FROM t", "hist"),
    ],
)
async def test_the_code_draws_the_same_picture(plot, sql, kind):
    assert (await plot([1, 2, 4], "n", kind, sql)).has_data()


async def test_long_names_keep_what_tells_them_apart_and_millions_are_written_out(plot):
    start = "Department of Environmental Protection, "
    ends = ["North", "South Region", "South Annex"]
    axes = await plot([(start + end, 2.6e6) for end in ends], "name total", "bar")
    assert texts(axes.get_xticklabels()) == [f"Department…{end}" for end in ends]
    assert "2,500,000" in texts(axes.get_yticklabels()) and not axes.yaxis.offsetText.get_text()


@pytest.mark.parametrize(("unit", "zone"), [("MS", None), ("ME", "Asia/Tokyo")])
async def test_months_have_one_tick_each(plot, unit, zone):
    months = pd.date_range("2026-01-01", periods=3, freq=unit, tz=zone)
    axes = await plot(list(zip(months, [1, 2, 3], strict=True)), "month total")
    assert texts(axes.get_xticklabels()) == ["2026-01", "2026-02", "2026-03"]
    assert list(axes.get_xticks()) == list(axes.lines[0].get_xydata()[:, 0])
