import asyncio
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

from cascade_nb import data_tools
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.duck import parquet_table
from tests.support.data_code import call_and_rerun, value_of

SIZES = ["small", "medium", "large"]
FRAME = pd.DataFrame(
    {
        "n": pd.array([2**60, 1, None, 4], "Int64"),
        "x": [1.5, np.nan, 2.25, 4.0],
        "the text": ["é", None, "b", "b"],
        "flag": pd.array([True, None, False, True], "boolean"),
        "size": pd.Categorical(["large", "small", None, "medium"], SIZES, ordered=True),
        "kind": pd.Categorical(["b", "a", "b", None]),
        "price": [Decimal("0.10"), Decimal("0.20"), None, Decimal("12345678901234567.01")],
        "day": [date(2026, 1, 31), None, date(2026, 3, 1), date(2026, 3, 2)],
        "naive": pd.to_datetime(["2026-01-31 23:30", None, "2026-03-01 00:30", "2026-07-01 12:00"]),
        "wait": pd.to_timedelta(["400 days 01:00:00", None, "36h", "1h"]),
    }
).assign(zoned=lambda frame: frame.naive.dt.tz_localize("Asia/Tokyo"))
# Each expression, and what pandas makes of it.
ANSWERS = {
    "sum(n)": FRAME.n.sum(),
    "sum(x)": FRAME.x.sum(),
    "max(x)": FRAME.x.max(),
    "count(x)": FRAME.x.count(),
    "count(*) FILTER (x > 2)": (FRAME.x > 2).sum(),
    'count(DISTINCT "the text")': FRAME["the text"].nunique(),
    "sum(flag)": FRAME.flag.sum(),
    "max(size)": FRAME["size"].max(),
    "count(*) FILTER (kind = 'b')": (FRAME.kind == "b").sum(),
    "sum(price)": FRAME.price.sum(),
    "max(day)": pd.Timestamp(FRAME.day.dropna().max()),
    "min(naive)": FRAME.naive.min(),
    "sum(hour(zoned))": FRAME.zoned.dt.hour.sum(),
    "sum(month(zoned))": FRAME.zoned.dt.month.sum(),
    "min(zoned)": FRAME.zoned.min(),
    "sum(epoch(wait))": FRAME.wait.sum().total_seconds(),
    "max(extract(day FROM wait))": FRAME.wait.dt.days.max(),
    "epoch(avg(wait))": FRAME.wait.mean().total_seconds(),
    "count(*) FILTER (wait > INTERVAL 399 DAY)": 1,
    "max(wait)": str(FRAME.wait.max()),
}


def as_polars():
    frame = pl.from_pandas(FRAME).with_columns(pl.col("size").cast(pl.String).cast(pl.Enum(SIZES)))
    return frame.with_columns(pl.col("x").fill_null(np.nan))


def as_arrow():
    table = pa.Table.from_pandas(FRAME)
    return table.set_column(1, "x", pa.array(FRAME.x.to_numpy()))  # with NaN, not null


def as_file(write=FRAME.to_parquet):
    write("it's [1].parquet")
    return Path("it's [1].parquet")


def as_files(path):
    Path("parts").mkdir()
    FRAME[:1].to_parquet("parts/1.parquet", index=False)
    FRAME[1:].to_parquet("parts/2.parquet", index=False)
    return path


def as_connection():
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    connection.from_df(FRAME).select(
        "* REPLACE ([INTERVAL '400 days 1 hour', NULL, '1 day 12 hours', '1 hour']"
        "[row_number() OVER ()] AS wait)"
    ).create("t")
    return connection


SOURCES = {
    "pandas": lambda: FRAME,
    "polars": as_polars,
    "lazy": lambda: as_polars().lazy(),
    "arrow": as_arrow,
    "dataset": lambda: pyarrow.dataset.dataset(as_arrow()),
    "parquet": as_file,
    "polars parquet": lambda: as_file(as_polars().write_parquet),
    "glob": lambda: as_files("parts/*.parquet"),
    "folder": lambda: as_files("parts"),
    "connection": as_connection,
    "relation": lambda: as_connection().table("t"),
}


@pytest.fixture
def run(call):
    async def run(variables, name="query_sql", **arguments):
        return await call_and_rerun(call, data_tools(**variables), variables, name, **arguments)

    return run


@pytest.fixture
def error(call):
    async def run(variables, sql):
        return (await call(data_tools(**variables), "query_sql", sql=sql)).error

    return run


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
async def test_every_source_answers_as_pandas_does(call, make):
    variables, on_pandas = {"t": make()}, data_tools(t=FRAME)
    tools = data_tools(**variables)
    assert [tool.spec for tool in tools] == [tool.spec for tool in on_pandas]
    sql = f"SELECT {', '.join(ANSWERS)} FROM t"
    answers = await call_and_rerun(call, tools, variables, "query_sql", sql=sql)
    assert dict(zip(ANSWERS, answers.iloc[0], strict=True)) == ANSWERS
    summary = await call_and_rerun(call, tools, variables, "describe_data")
    pd.testing.assert_frame_equal(summary, (await call(on_pandas, "describe_data")).result)
    everything = await call_and_rerun(call, tools, variables, "query_sql", sql="FROM t")
    assert everything.isna().sum().tolist() == FRAME.isna().sum().tolist()


async def test_a_decimal_nan_is_missing(run):
    frame = pd.DataFrame({"a": [Decimal("1.10"), Decimal("NaN"), Decimal("2")]})
    answer = await run({"t": frame}, sql="SELECT sum(a), count(a) FROM t")
    assert answer.iloc[0].tolist() == [frame.a.sum(), 2] == [Decimal("3.10"), 2]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
async def test_a_fixed_offset_keeps_its_days(run, convert):
    frame = pd.DataFrame({"a": pd.to_datetime(["2026-03-01 00:30+02:00"])})
    assert (await run({"t": convert(frame)}, sql="SELECT month(a) FROM t")).iloc[0, 0] == 3


@pytest.mark.parametrize("index", [["x", "y"], [7, 3], pd.Index([7, 3], name="id")])
async def test_an_index_that_pandas_stored(run, index):
    frame = pd.DataFrame({"a": [1, 2]}, index=index)
    frame.to_parquet("t.parquet")
    expected = await run({"t": frame}, sql="FROM t")
    first = f"SELECT {expected.columns[0]} FROM t"
    for source in ("t.parquet", pa.Table.from_pandas(frame)):
        pd.testing.assert_frame_equal(await run({"t": source}, sql="FROM t"), expected)
        pd.testing.assert_frame_equal(await run({"t": source}, sql=first), expected.iloc[:, :1])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) FROM a", 3),
        ("SELECT count(*) FROM a NATURAL JOIN b", 1),
        ("SELECT count(*) FROM a JOIN b USING (k)", 2),
        ("SELECT count(*) FROM a one, a two WHERE one.V < two.v", 3),
        ("WITH w AS (SELECT v FROM a) SELECT count(*) FROM w one, w two", 9),
        ("SELECT max(a)::VARCHAR FROM a", "{'k': 3, 'v': 30}"),
        ("SELECT sum(#2) FROM a", 60),
        ("SELECT sum(v.abs()) FROM a", 60),
        ("SELECT sum(y) FROM a AS renamed(x, y)", 60),
        ("SELECT count(*) FROM (SHOW TABLES)", 2),
    ],
)
async def test_a_streamed_table_has_each_column_that_a_query_uses(run, sql, expected):
    a = {"k": [1, 2, 3], "v": [10, 20, 30]}
    b = {"k": [1, 2], "v": [10, 99]}
    connection = duckdb.connect()
    for convert in (pl.LazyFrame, lambda columns: connection.from_arrow(pa.table(columns))):
        assert (await run({"a": convert(a), "b": convert(b)}, sql=sql)).iloc[0, 0] == expected


async def test_a_lazy_frame_computes_only_what_is_asked(run, error):
    broken = pl.LazyFrame({"a": [1, 2], "b": ["1", "x"]}).with_columns(pl.col("b").cast(pl.Int8))
    assert (await run({"t": broken}, sql="SELECT sum(a) FROM t")).iloc[0, 0] == 3
    assert "conversion" in await error({"t": broken}, "SELECT sum(b) FROM t")
    assert '"b"' in await error({"t": broken}, "SELECT bb FROM t")


async def test_a_relation_leaves_its_connection_free(call):
    connection = duckdb.connect()
    tools = data_tools(t=connection.sql("FROM range(1000000)"))
    results = await asyncio.gather(*(call(tools, "query_sql", sql="FROM t LIMIT 1") for _ in "ab"))
    assert [result.error for result in results] == [None, None]
    assert connection.sql("SELECT 1").fetchall() == [(1,)]


async def test_files_with_different_columns_and_folders_that_name_values(run):
    for year, columns in ((2025, {"a": [1]}), (2026, {"a": [2.5], "b": [7]})):
        Path(f"sales/year={year}").mkdir(parents=True)
        pd.DataFrame(columns).to_parquet(f"sales/year={year}/part.parquet")
    answer = await run({"t": "sales"}, sql="SELECT sum(a), sum(b), max(year) FROM t")
    assert answer.iloc[0].tolist() == [3.5, 7, 2026]


async def test_a_path_gives_those_files_alone(error):
    pattern = as_files("parts/1*.parquet")
    for sql in ("FROM 'parts/2.parquet'", "FROM 'parts/*.parquet'", "FROM glob('parts/*')"):
        assert "ValueError" in await error({"t": pattern}, sql)
    assert "read-only" in await error({"t": pattern}, "COPY t TO 'parts/1.parquet'")


@pytest.fixture
def large(monkeypatch):
    """Several row groups, which threads share."""
    monkeypatch.setattr(parquet_table, "LARGE_ROWS", 1)
    random, rows = np.random.default_rng(0), 60_000
    frame = pd.DataFrame({"k": random.integers(40, size=rows), "x": random.random(rows)})
    frame["n"], frame["endless"] = 2**53 + frame.k, np.where(frame.k == 1, np.inf, 1)
    frame.to_parquet("t.parquet", row_group_size=2_000)
    return frame


@pytest.mark.parametrize(
    ("sql", "has_threads"),
    [
        ("SELECT k, sum(x), avg(x) AS m, sum(n), sum(endless) FROM t GROUP BY k", True),
        ("SELECT k % 7 AS r, round(sum(x) FILTER (k > 3), 2) FROM t GROUP BY ALL ORDER BY r", True),
        ("WITH g AS (SELECT k, sum(x) s FROM t GROUP BY 1) SELECT sum(s) FROM g", True),
        ("SELECT DISTINCT k FROM t", True),
        ("SELECT k, stddev(x) FROM t GROUP BY k", False),
        ("SELECT sum(x) FROM (FROM t LIMIT 10)", False),
    ],
)
async def test_threads_are_used_only_where_the_answer_is_steady(call, large, sql, has_threads):
    tools = data_tools(t="t.parquet")
    results = [await call(tools, "query_sql", sql=sql) for _ in range(3)]
    assert len({result.seen for result in results}) == 1
    code = tools[1].as_code({"sql": sql})
    assert ("threads" not in code) == has_threads
    pd.testing.assert_frame_equal(value_of(code, {}), results[0].result, check_dtype=False)
    expected = (await call(data_tools(t=large), "query_sql", sql=sql)).result
    found, expected = (
        frame.sort_values(frame.columns[0], ignore_index=True)
        for frame in (results[0].result, expected)
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


async def test_a_connection_offers_all_its_tables(run):
    connection = duckdb.connect()
    connection.register("held", pd.DataFrame({"a": [1]}))
    connection.execute(
        "CREATE SCHEMA s; CREATE TABLE s.u AS SELECT 2 b; CREATE MACRO f(x) AS x + 1"
    )
    assert data_tools(db=connection)[1].description.endswith("\nheld(a int)\ns.u(b int)")
    sql = """WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3)
             SELECT sum(f(a) * b * i) FROM held, s.u, n"""
    assert (await run({"db": connection}, sql=sql)).iloc[0, 0] == 24


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t",
        "SELECT nextval('ids')",
        "SELECT advance()",
        "FROM 'private.csv'",
        "FROM private.csv",
        "DESCRIBE 'private.csv'",
        "SUMMARIZE 'private.csv'",
        'WITH "private.csv" AS (FROM "private.csv") FROM "private.csv"',
        "FROM read_csv('private.csv')",
        "FROM FRAME",
        "FROM pg_settings",
        "SELECT current_setting('threads')",
    ],
)
async def test_a_connection_is_only_read(error, sql):
    Path("private.csv").write_text("word\nswordfish\n")
    connection = duckdb.connect()
    connection.execute(
        "CREATE TABLE t AS SELECT 1 a; CREATE SEQUENCE ids;CREATE MACRO advance() AS nextval('ids')"
    )
    assert (await error({"db": connection}, sql)).startswith("ValueError")
    assert connection.sql("SELECT a, nextval('ids') FROM t").fetchall() == [(1, 1)]


async def test_a_connection_is_as_it_was_after_a_time_out_or_in_a_transaction(call):
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM range(1000000)")
    tools = data_tools(db=connection)
    tools[1].timeout_seconds = 0.3
    runaway = "SELECT sum(a.range * b.range) FROM t a, t b"
    assert (await call(tools, "query_sql", sql=runaway)).state == "timeout"
    tools[1].timeout_seconds = 30
    assert (await call(tools, "query_sql", sql="SELECT 1")).error is None
    connection.execute("BEGIN; DELETE FROM t")
    assert "db.commit()" in (await call(tools, "query_sql", sql="FROM t")).error
    assert connection.commit().sql("SELECT count(*) FROM t").fetchall() == [(0,)]


@pytest.mark.parametrize(
    "text", ['a"""b', "a\\", "'\"", "a\n%time b\n>>> c", '"); raise SystemExit("', "a\u2028b"]
)
async def test_a_models_text_stays_text_in_the_code(run, text):
    name, value = text.replace('"', '""'), text.replace("'", "''")
    sql = f"""SELECT '{value}' AS "{name}", sum(a) AS "{name}2" FROM "my t" -- {json.dumps(text)}"""
    variables = {"my t": pd.DataFrame({"a": [1]})}
    assert (await run(variables, sql=sql)).iloc[0].tolist() == [text, 1]
    await run(variables, "plot_sql", sql=sql, title=text)


def test_code_for_a_call_that_was_not_made_here():
    code = data_tools(t=FRAME)[1].as_code({"sql": "SELECT sum(x) FROM t"})
    assert value_of(code, {"t": FRAME}).iloc[0, 0] == 7.75


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"t": "nowhere/*.parquet"}, "no Parquet file matches"),
        (lambda: {"t": __file__}, "not a readable Parquet file"),
        (lambda: {"t": Path("m.csv").write_text("a;b") and "m.csv"}, r't = pd.read_csv\("m.csv"\)'),
        (lambda: {"t": "postgresql://me:swordfish@db/sales"}, r"create_engine\(t\)"),
        (lambda: {"t": pl.DataFrame({"a": [1], "A": [2]})}, "Rename it"),
        (lambda: {"t": pl.DataFrame({"a": [object()]})}, "can read none of its columns: a"),
        (lambda: {"t": pl.scan_parquet("nowhere.parquet")}, "cannot be read"),
        (lambda: {"db": duckdb.connect()}, "has no tables"),
        (lambda: {"db": duckdb.connect(), "t": FRAME}, "Give it alone"),
    ],
)
def test_mistakes_in_the_sources(make, message):
    with pytest.raises(ToolConfigurationError, match=message) as raised:
        data_tools(**make())
    assert "swordfish" not in str(raised.value)
