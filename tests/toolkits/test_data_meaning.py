"""Columns, folders and queries that DuckDB by itself would read differently from pandas."""

from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cascade_nb import data_tools
from tests.support.data_code import call_and_rerun

SIZES = ["low", "medium", "high"]
FRAME = pd.DataFrame(
    {
        "size": pd.Categorical(["low", "medium", "high", "high"], SIZES, ordered=True),
        "rank": pd.Categorical([3, 2, 1, 1], [3, 2, 1], ordered=True),
        "name": pd.Categorical(["a", "z", "n", "c"]),
        "x": [0, 8, 2, 1],
        "y": [0, 2, 2, 0],
        "tokyo": pd.Timestamp("2026-01-01 01:00", tz="Asia/Tokyo"),
        "delhi": pd.Timestamp("2026-01-01 01:00+05:30"),
    }
)


@pytest.fixture
def rows(call):
    async def run(value, sql):
        tools = data_tools(t=value)
        frame = await call_and_rerun(call, tools, {"t": value}, "query_sql", sql=sql)
        return frame.to_numpy(dtype=object).tolist()

    return run


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) FROM t WHERE 'medium' <= size AND name >= 'b'", [3]),
        ("SELECT count(*) FROM t WHERE size NOT BETWEEN 'medium' AND 'high'", [1]),
        ("WITH w AS (SELECT size s FROM t) SELECT max(s) > 'medium', min(greatest(s, 'medium')) "
         "FROM w", [True, "medium"]),
        ("SELECT count(*) FROM t WHERE rank >= '2'", [3]),
        ("SELECT x / y + 1 FROM t GROUP BY x / y HAVING t.x / y BETWEEN 2 AND 9", [5]),
        ("SELECT count(x / y * y), max(INTERVAL 1 DAY / 2), max(day(DATE '2026-01-01' + 1)) FROM t",
         [2, "12:00:00", 2]),
        ("SELECT DISTINCT delhi, hour(delhi) FROM t", [FRAME.delhi[0], 1]),
        ("SELECT DISTINCT hour(tokyo AT TIME ZONE 'Asia/Tokyo'), delhi > tokyo FROM t", [1, True]),
    ],
)  # fmt: skip
async def test_categories_division_and_zones_anywhere_in_a_query(rows, sql, expected):
    assert await rows(FRAME, sql) == [expected]


NUMBERS = pd.DataFrame(
    {
        "f": [17.5, -2.5, 12.0, 29.9],
        "n": [-7, 7, 2**60 + 1, -8],
        "d": [Decimal(n) for n in (1, 2, 1, 2)],
        "g": [1, 1, 2, 2],
    }
)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT f // 10 * 10 FROM t GROUP BY t.f // 10 ORDER BY 1", [-10, 10, 20]),
        ("SELECT n // 2 FROM t", (NUMBERS.n // 2).tolist()),
        ("SELECT n // -2 // g FROM t", (NUMBERS.n // -2 // NUMBERS.g).tolist()),
        ("SELECT sum(f) // count(*) // 4 FROM t", [3]),
        ("SELECT d // 2 FROM t", [0, 1, 0, 1]),
        ("SELECT median(d) FROM t", [1.5]),
        ("SELECT DISTINCT median(d) OVER () FROM t", [1.5]),
        ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY d) FROM t", [1.5]),
        ("SELECT g FROM t GROUP BY g ORDER BY corr(f, greatest(f, 20)) DESC", [2, 1]),
        ("SELECT count(*) FROM t WHERE pow(f, 0.5) > 5", [1]),
    ],
)
async def test_floor_division_medians_and_undefined_statistics(rows, sql, expected):
    assert await rows(NUMBERS, sql) == [[value] for value in expected]


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("FROM t WHERE size > 'Medium'", "'low', 'medium', 'high'"),
        ("SELECT hour(tokyo), hour(delhi) FROM t", "AT TIME ZONE"),
    ],
)
async def test_a_query_with_no_right_answer_is_refused(call, sql, hint):
    assert hint in (await call(data_tools(t=FRAME), "query_sql", sql=sql)).error


async def test_a_changed_query_keeps_its_columns_names(call):
    result = await call(data_tools(t=FRAME), "query_sql", sql="SELECT avg(x / 2) FROM t")
    assert result.result.to_dict("list") == {"avg((x / 2))": [1.375]}


async def test_a_folder_has_the_files_that_pandas_reads(rows):
    names = "a.parquet b.parq c.PARQUET part-0 .ipynb_checkpoints/a.parquet _temporary/0/a.parquet"
    for position, name in enumerate(names.split()):
        (path := Path("_sales", name)).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"a": [10**position]}).to_parquet(path)
    Path("_sales/_SUCCESS").touch()
    assert pd.read_parquet("_sales").a.sum() == 1111
    assert await rows("_sales", "SELECT sum(a) FROM t") == [[1111]]
    assert await rows("_sales/**/*.parquet", "SELECT sum(a) FROM t") == [[1]]


async def test_files_that_each_hold_some_categories(rows):
    for name, labels in (("1", SIZES[1:]), ("2", SIZES)):
        pd.DataFrame({"a": pd.Categorical(labels, labels, True)}).to_parquet(f"{name}.parquet")
    assert await rows("*.parquet", "SELECT min(a), max(a) FROM t") == [["low", "high"]]


def files(*columns):
    for number, column in enumerate(columns):
        pd.DataFrame({"odd": column, "n": 1}).to_parquet(f"{number}.parquet")
    return "*.parquet"


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame({"odd": np.ones(2, np.longdouble), "n": 1}),
        lambda: pl.DataFrame({"odd": [object(), object()], "n": 1}),
        lambda: pa.table({"odd": pa.array([1, 2], pa.decimal256(50)), "n": [1, 1]}),
        lambda: files(pd.interval_range(0, 2)),
        lambda: files([[timedelta(1)], [timedelta(2)]]),
        lambda: files([timedelta(1)], [86400]),
        lambda: files([FRAME.tokyo[0]], [pd.Timestamp("2026-01-01")]),
    ],
)
async def test_a_column_that_would_be_misread_is_left_out_by_name(call, make):
    value = make()
    with pytest.warns(UserWarning, match=r"Left out.*t\.odd"):
        tools = data_tools(t=value)
    assert "\nt(n int)\nLeft out, because SQL cannot read them" in tools[1].description
    everything = await call_and_rerun(call, tools, {"t": value}, "query_sql", sql="FROM t")
    assert everything.to_dict("list") == {"n": [1, 1]}


async def test_a_geodataframe_has_its_geometry_as_text(rows):
    places = geopandas.GeoDataFrame(
        {"n": [1, 2]}, geometry=geopandas.points_from_xy([1, 3], [2, 4])
    )
    places.loc[1, "geometry"] = None
    places.to_parquet("places.parquet")
    for value in (places, "places.parquet"):
        sql = "SELECT min(geometry::TEXT), count(geometry), sum(n) FROM t"
        assert await rows(value, sql) == [["POINT (1 2)", 1, 3]]


async def test_names_that_differ_only_in_case_stay_apart_in_parquet(rows):
    pq.write_table(pa.table({"a": [1], "A": [timedelta(1)]}), "t.parquet")
    assert await rows("t.parquet", "FROM t") == [[1, "1 day"]]


async def test_only_the_columns_in_use_leave_a_dask_frame_a_partition_at_a_time(call):
    frame = pd.DataFrame({"a": np.arange(6), "b": "text"}, pd.Index(list("uvwxyz"), name="key"))
    value, fetched = dd.from_pandas(frame, npartitions=3), []

    def scheduler(graph, keys, **options):
        fetched.extend(results := dask.get(graph, keys))
        return results

    with dask.config.set(scheduler=scheduler):
        tools = data_tools(t=value)
        assert tools[1].description.endswith("t(key text, a int, b text)") and not fetched
        result = await call(tools, "query_sql", sql="SELECT sum(a), max(key) FROM t")
    assert result.result.iloc[0].tolist() == [15, "z"]
    assert [(len(part), list(part)) for part in fetched] == [(2, ["a"])] * 3
    await call_and_rerun(call, tools, {"t": value}, "describe_data")
