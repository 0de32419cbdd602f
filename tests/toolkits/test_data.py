import asyncio
import io
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from cascade_nb import data_tools
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.duck import private
from cascade_nb.toolkits.data.duck.pandas_table import PandasTable
from tests.support.data_code import call_and_rerun

RUNAWAY = "SELECT sum(a.range * b.range) FROM range(1000000) a, range(1000000) b"


def make_sales():
    return pd.DataFrame(
        {
            "Unit Price": [1.5, 2.5, 4.0, np.nan],
            "region": pd.Categorical(["north", "south", "north", "south"]),
            "day": pd.to_datetime(["2026-01-05", "2026-01-20", "2026-02-01", "2026-02-02"]),
            "group": [1, 2, 3, 4],
        },
        index=pd.Index([10, 11, 12, 13], name="order id"),
    )


@pytest.fixture(scope="module")
def sales():
    return make_sales()


@pytest.fixture(scope="module")
def tools(sales):
    return data_tools(sales=sales)


@pytest.fixture
def rows(call):
    async def run(frame, sql):
        result = await call_and_rerun(call, data_tools(t=frame), {"t": frame}, "query_sql", sql=sql)
        return result.to_numpy(dtype=object).tolist()

    return run


def test_the_description_gives_names_as_a_query_writes_them(tools, sales):
    assert tools[1].description.endswith(
        '\nsales("order id" int, "Unit Price" double, region text, day timestamp, "group" int)'
    )
    assert [t.spec for t in data_tools(sales=sales.head(2))] == [t.spec for t in tools]


async def test_spaces_a_named_index_categories_and_dates(tools, call):
    sql = """SELECT region, sum("Unit Price") AS total, sum("order id") AS ids FROM sales
             WHERE day < '2026-02-02' AND region != 'é;' GROUP BY 1 ORDER BY 1; -- done"""
    result = await call(tools, "query_sql", sql=sql)
    assert result.result.to_numpy().tolist() == [["north", 5.5, 22], ["south", 2.5, 11]]
    assert "north,5.5,22" in result.seen


@pytest.mark.parametrize(
    ("frame", "sql", "expected"),
    [
        (pd.DataFrame([[1, 2, 3]], columns=["a", "a", "A"]),
         "SELECT a, a_2, a_3 FROM t", [1, 2, 3]),
        (pd.DataFrame([[1, 2]], columns=[2025, 'x"y']), 'SELECT "2025", "x""y" FROM t', [1, 2]),
        (pd.DataFrame({"a": [1]}, index=["x"]), "FROM t", ["x", 1]),
        (pd.DataFrame({"a": [1]}, index=[7]), "FROM t", [1]),
        (pd.DataFrame({"a": [1]}).set_index("a", drop=False), "FROM t", [1]),
        (pd.DataFrame({"a": [1]}, index=pd.Index([2], name="a")), "SELECT a, a_2 FROM t", [1, 2]),
        (make_sales().groupby(["region", "group"], observed=True).agg({"day": ["count"]}),
         'SELECT region, day_count FROM t WHERE "group" = 2', ["south", 1]),
        (make_sales().region.value_counts(), "SELECT count FROM t WHERE region = 'north'", [2]),
        (pd.DataFrame({"a": pd.cut([1, 9], [0, 5, 10])}), "SELECT a FROM t LIMIT 1", ["(0, 5]"]),
        (pd.DataFrame({"a": pd.period_range("2026-03", periods=1, freq="M")}),
         "SELECT month(a) FROM t", [3]),
        (pd.DataFrame({"a": pd.arrays.SparseArray([0, 2]), "b": 1j}), "SELECT sum(a) FROM t", [2]),
        (pd.DataFrame({"a": pd.to_datetime(["2026-03-01 00:30"]).tz_localize("Asia/Tokyo")}),
         "SELECT month(a), hour(a) FROM t", [3, 0]),
        (pd.DataFrame({"a": pd.to_datetime(["2026-03-01 02:00+02:00"])}),
         "SELECT epoch(a) % 86400 FROM t", [0]),
        (pd.DataFrame({"a": [2**60, 1]}), "SELECT sum(a), sum(a) * 100 FROM t",
         [2**60 + 1, 100 * 2**60 + 100]),
        (pd.DataFrame({"a": [Decimal("0.10"), Decimal("0.20")]}), "SELECT sum(a) FROM t",
         [Decimal("0.30")]),
        (pd.DataFrame({"a": [1] * 5001 + [1.5] + [1] * 5000}, dtype=object),
         "SELECT sum(a) FROM t", [10002.5]),
        (pd.DataFrame({"a": pd.Series([np.int64(9), np.int64(10), None], dtype=object)}),
         "SELECT max(a) FROM t", [10]),
        (make_sales(), "SELECT age(min(day), DATE '2024-12-05') FROM t", ["1 year 1 month"]),
        (pd.DataFrame({"a": []}), "SELECT count(*), 1 AS a, 2 AS a, [1] FROM t", [0, 1, 2, "[1]"]),
    ],
)  # fmt: skip
async def test_frames_as_pandas_leaves_them(rows, call, frame, sql, expected):
    assert await rows(frame, sql) == [expected]
    assert (await call(data_tools(t=frame), "describe_data")).error is None


@pytest.mark.parametrize(
    "sql",
    [
        "DESCRIBE sales",
        "```sql\nSELECT printf('%05.1f%% of 1000', 1.0), format('{:,}', 1000) FROM sales\n```",
        "SUMMARIZE sales;;",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) FROM n",
        "SELECT lpad(month(day)::VARCHAR, 2, '0'), rank() OVER (ORDER BY day) FROM (FROM sales);",
        "FROM generate_series(DATE '2026-01-01', DATE '2026-01-03', INTERVAL 1 DAY)",
        "PIVOT sales ON region IN ('north', 'south') USING count(*)",
    ],
)
async def test_other_ways_to_read(tools, call, sql):
    result = await call(tools, "query_sql", sql=sql)
    assert result.error is None and len(result.result) > 1


REACHING_OUT = [
    "SELECT * FROM read_csv('private.csv')",
    "SELECT * FROM 'private.csv'",
    "SELECT (SELECT content FROM read_text('private.csv'))",
    "SELECT * FROM glob('*')",
    "COPY sales TO 'out.csv'",
    "WITH x AS (COPY sales TO 'out.csv') SELECT 1",
    "SELECT 1; COPY sales TO 'out.csv'",
    "EXPORT DATABASE 'out'",
    "ATTACH 'out.db'",
    "LOAD './private.csv'",
    "INSTALL './private.csv'",
    "SET enable_external_access = true",
    "UPDATE sales SET region = 'south'",
    "WITH x AS (DELETE FROM sales RETURNING *) FROM x",
]


@pytest.mark.parametrize(
    "sql",
    [
        *REACHING_OUT,
        "DROP VIEW sales",
        "FROM enable_logging(storage = 'file', storage_path = 'out')",
        "FROM query('SELECT 1')",
        "FROM tables",
        "SELECT len(range(1000))",
        "SELECT repeat('x', 1000)",
        "SELECT printf('%1000d', 1)",
        "SELECT format('{:{}}', 1, 1000)",
        "SELECT region.lpad(1000, '0') FROM sales",
        "SELECT " + "1 + " * 6000 + "1",
        "",
    ],
    ids=lambda sql: sql[:50],
)
async def test_sql_only_reads_the_frames(tools, call, sales, tmp_path, sql):
    (tmp_path / "private.csv").write_text("word\nswordfish\n")
    result = await call(tools, "query_sql", sql=sql)
    assert result.error.startswith("ValueError") and "swordfish" not in result.seen
    assert [file.name for file in tmp_path.iterdir()] == ["private.csv"]
    pd.testing.assert_frame_equal(sales, make_sales())


def test_the_database_refuses_even_what_was_not_checked(sales, tmp_path):
    (tmp_path / "private.csv").write_text("word\nswordfish\n")
    database = private.PrivateDatabase({"sales": sales})
    database.open()
    database.select("FROM sales", 1)
    with database.connection as connection:
        for sql in REACHING_OUT:
            with pytest.raises(Exception, match="disabled|locked|base table"):
                connection.execute(sql).fetchall()
    assert [file.name for file in tmp_path.iterdir()] == ["private.csv"]


async def test_sql_reaches_no_network(tools, call, site):
    url = site.page("/a.csv", b"a\n1\n")
    assert (await call(tools, "query_sql", sql=f"FROM '{url}'")).error
    assert site.requests == []


def queries_left():
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("cascade-sql")]
    for thread in threads:
        thread.join(10)
    return [thread for thread in threads if thread.is_alive()]


@pytest.mark.parametrize("name", ["query_sql", "plot_sql"])
@pytest.mark.parametrize("seconds", [0.001, 0.3])
async def test_a_runaway_query_ends_at_the_time_out(sales, call, name, seconds):
    tools = {tool.name: tool for tool in data_tools(sales=sales)}
    tools[name].timeout_seconds = seconds
    result = await call(tools.values(), name, sql=RUNAWAY.replace("SELECT", "SELECT 1,"))
    assert result.state == "timeout" and queries_left() == []


async def test_a_stop_ends_the_query(tools, call):
    task = asyncio.ensure_future(call(tools, "query_sql", sql=RUNAWAY))
    await asyncio.sleep(0.2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert queries_left() == []


async def test_a_query_that_needs_too_much_memory(tools, call, monkeypatch):
    monkeypatch.setitem(private._SETTINGS, "memory_limit", "20MB")
    result = await call(tools, "query_sql", sql="SELECT median(range) FROM range(20000000)")
    assert "Filter or aggregate" in result.error


async def test_a_cut_result_says_so(tools, call):
    endless = await call(tools, "query_sql", sql="FROM range(1000000000000)")
    assert len(endless.result) == 10_000
    assert "more than these 10,000 rows" in endless.seen
    assert "more than these 10,000 rows" in endless.result._repr_html_()
    assert "more than" not in (await call(tools, "query_sql", sql="FROM range(10000)")).seen
    long = await call(tools, "query_sql", sql="SELECT string_agg('x', '') FROM range(50000)")
    assert long.result.iloc[0, 0] == "x" * 2000 + " [... cut from 50000 characters]"


async def test_ten_million_rows_are_read_in_place(rows):
    size = 10_000_000
    frame = pd.DataFrame(
        {"n": np.ones(size, "int8")}, index=pd.Index(np.zeros(size, "int8"), name="i")
    )
    table = PandasTable("t", frame).columns
    assert np.shares_memory(table["n"].to_numpy(), frame["n"].to_numpy())
    assert np.shares_memory(table["i"].to_numpy(), frame.index.to_numpy())
    assert await rows(frame, "SELECT sum(n) FROM t") == [[size]]


async def test_changes_to_a_frame_are_seen(call):
    frame = pd.DataFrame({"a": [1]})
    tools = data_tools(t=frame)
    frame.loc[1] = 5
    assert (await call(tools, "query_sql", sql="SELECT sum(a) FROM t")).result.iloc[0, 0] == 6


async def test_the_same_query_gives_the_same_text(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"key": random.integers(50, size=400_000), "x": random.random(400_000)})
    sql = "SELECT key, sum(x), random() FROM t GROUP BY key"
    assert await rows(frame, sql) == await rows(frame, sql)


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("SELECT regon FROM sales", '"region"'),
        ("SELECT * FROM df", "The tables are: sales."),
        ("SELECT sum(Unit Price) FROM sales", 'near "Price"'),
        ("PIVOT sales ON region USING count(*)", "IN ('a', 'b')"),
    ],
)
async def test_errors_let_a_model_correct_itself(tools, call, sql, hint):
    assert hint in (await call(tools, "query_sql", sql=sql)).error


async def test_describe_data(tools, call):
    summary = (await call(tools, "describe_data")).result.set_index("column")
    assert summary.loc["Unit Price"].tolist() == [
        "sales",
        "double",
        4,
        1,
        "1.5 to 4.0, mean 2.66667",
    ]
    assert summary.loc["region", "values"] == "'north' (2), 'south' (2)"
    assert summary.loc["day", "values"] == "2026-01-05 to 2026-02-02"
    assert len((await call(tools, "describe_data", table="sales", columns=["day"])).result) == 1
    assert "Did you mean 'region'" in (await call(tools, "describe_data", columns=["regon"])).error


async def test_a_wide_table_says_how_to_list_the_rest(call):
    tools = data_tools(t=pd.DataFrame([range(130)]).add_prefix("c"))
    sql = tools[1].description.partition("30 more, listed by: ")[2].removesuffix(")")
    rest = (await call(tools, "query_sql", sql=sql)).result
    assert rest["column_name"].tolist() == [f"c{number}" for number in range(100, 130)]


async def test_a_bar_chart_keeps_dollars_as_text(tools, call):
    sql = """SELECT '$_' || region || '_$' AS place, sum("group") AS "$_n_$" FROM sales
             GROUP BY 1 ORDER BY 2 DESC"""
    result = await call(tools, "plot_sql", sql=sql, title="From $5^ to $10")
    result.result.savefig(io.BytesIO())
    assert [bar.get_height() for bar in result.result.axes[0].patches] == [6, 4]
    assert "From $5^ to $10; x: place; y: $_n_$" in result.seen


async def test_a_line_for_each_group_in_order_of_x(tools, call):
    sql = 'SELECT day, region, "group" FROM sales ORDER BY day DESC'
    axes = (await call(tools, "plot_sql", sql=sql, kind="line")).result.axes[0]
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    drawn = dict(zip(names, (list(line.get_ydata()) for line in axes.lines), strict=True))
    assert drawn == {"north": [1, 3], "south": [2, 4]}


async def test_a_histogram_counts_every_row(tools, call):
    result = await call(tools, "plot_sql", sql="FROM range(300000)", kind="hist")
    assert [bar.get_height() for bar in result.result.axes[0].patches] == [10_000] * 30


@pytest.mark.parametrize(
    ("sql", "kind", "message"),
    [
        ("SELECT 1, region FROM sales", "bar", "Select x first"),
        ("SELECT region, 1 FROM sales", "bar", "GROUP BY"),
        ("SELECT region, 1 FROM sales WHERE false", "line", "no values"),
        ("SELECT range, 1 FROM range(101)", "bar", "101 values"),
        ("SELECT range, 1 FROM range(60000)", "scatter", "over 50,000 rows"),
        ("SELECT region FROM sales", "hist", "one column of numbers"),
        ("COPY sales TO 'out.csv'", "bar", "read-only"),
    ],
)
async def test_what_cannot_be_drawn(tools, call, sql, kind, message):
    assert message in (await call(tools, "plot_sql", sql=sql, kind=kind)).error


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({}, "needs a frame"),
        ({"sales": [1]}, "'sales' is a list"),
        ({"sales": pd.DataFrame()}, "no columns"),
        ({"a": make_sales(), "A": make_sales()}, "ignores case"),
    ],
)
def test_mistakes_in_the_frames(frames, message):
    with pytest.raises(ToolConfigurationError, match=message):
        data_tools(**frames)
