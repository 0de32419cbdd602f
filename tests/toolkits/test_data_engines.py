import asyncio
import time
import traceback
from decimal import Decimal

import pandas as pd
import pytest
import sqlalchemy as sa

from cascade_nb import data_tools
from cascade_nb.exceptions import ToolConfigurationError
from tests.support.data_code import call_and_rerun
from tests.support.postgres import PASSWORD

SALES = pd.DataFrame(
    {
        "region": ["north", "south", "north", None],
        "Net %": [1.5, None, 2.25, 4.0],
        "units": pd.array([2**60, 1, None, 4], "Int64"),
        "day": pd.to_datetime(["2026-01-31", "2026-02-01", "2026-02-02", None]),
    }
)
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def execute(engine, sql):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(sql)
        return result.all() if result.returns_rows else None


@pytest.fixture(scope="module")
def server(postgres_url):
    engine = sa.create_engine(postgres_url)
    SALES.to_sql("sales", engine, index=False)
    execute(
        engine,
        """CREATE SEQUENCE ids;
        CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM sales RETURNING 1';
        CREATE SCHEMA other;
        CREATE VIEW other.wiping AS SELECT wipe();
        CREATE TYPE size AS ENUM ('small', 'large');
        CREATE TABLE other.typed (price numeric, wait interval, at timestamptz, size size,
                                  flag boolean, doc json);
        INSERT INTO other.typed VALUES
            (0.10, '400 days', '2026-03-01 00:30+09', 'large', true, '{}'),
            (12345678901234567.01, '1 hour', NULL, 'small', NULL, NULL)""",
    )
    yield engine
    engine.dispose()


@pytest.fixture(params=["PostgreSQL", "SQLite", "SQLite in memory"])
def engine(request):
    if request.param == "PostgreSQL":
        yield request.getfixturevalue("server")
        return
    engine = sa.create_engine("sqlite://" + "/sales.db" * (request.param == "SQLite"))
    SALES.to_sql("sales", engine, index=False)
    yield engine
    engine.dispose()


@pytest.fixture
def run(call):
    async def run(engine, name="query_sql", **arguments):
        tools = data_tools(db=engine)
        value = await call_and_rerun(call, tools, {"db": engine}, name, **arguments)
        [tool] = [tool for tool in tools if tool.name == name]
        assert PASSWORD not in tool.as_code(arguments) + tool.description
        return value

    return run


def test_the_model_is_told_the_dialect_and_the_tables(engine):
    description = data_tools(db=engine)[1].description
    assert f"({engine.dialect.name})" in description.lower()
    assert '\nsales(region text, "Net %" double, units int, day timestamp)' in description


async def test_answers_are_those_of_pandas(run, engine):
    sql = """SELECT sum(units), sum("Net %"), count(region), /* :a; */ count(*) FILTER
             (WHERE region LIKE 'n%' AND region <> ':b;') FROM Sales; -- done"""
    expected = [int(SALES.units.sum()), SALES["Net %"].sum(), SALES.region.count(), 2]
    assert (await run(engine, sql=sql)).astype(object).iloc[0].tolist() == expected
    units = (await run(engine, sql="SELECT units, units FROM sales")).units_2
    pd.testing.assert_series_equal(units, SALES.units, check_names=False)


async def test_the_summary_is_that_of_the_frame(run, call, engine):
    expected = (await call(data_tools(sales=SALES), "describe_data")).result
    pd.testing.assert_frame_equal(await run(engine, "describe_data", table="sales"), expected)


async def test_the_types_of_postgresql(run, server):
    sql = """SELECT sum(price), sum(wait), min(at), max(size), bool_and(flag),
             to_char(min(at), 'YYYY'), date_part('day', max(wait)) FROM other.typed"""
    assert (await run(server, sql=sql)).iloc[0].tolist() == [
        Decimal("12345678901234567.11"),
        pd.Timedelta("400 days 1h"),
        pd.Timestamp("2026-03-01 00:30+09"),
        "large",
        True,
        "2026",
        400,
    ]
    summary = await run(server, "describe_data", table="other.typed")
    assert summary.missing.tolist() == [0, 0, 1, 0, 1, 1]


async def test_charts(run, engine):
    sql = "SELECT region, sum(\"Net %\") FROM sales WHERE region > '' GROUP BY 1 ORDER BY 1"
    assert (await run(engine, "plot_sql", sql=sql)).axes[0].patches[0].get_height() == 3.75
    figure = await run(engine, "plot_sql", sql='SELECT -"Net %" FROM sales;', kind="hist")
    assert sum(bar.get_height() for bar in figure.axes[0].patches) == 3


async def test_only_the_first_rows_are_fetched(run, engine):
    frame = await run(engine, sql=f"{ENDLESS} SELECT i FROM n")
    assert len(frame) == 10_000 and "more than" in frame.index.name


WRITING = [
    "DELETE FROM sales",
    "SELECT 1; DELETE FROM sales",
    "COMMIT; DROP TABLE sales",
    "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
    "SELECT * INTO copied FROM sales",
    "SELECT * FROM sales FOR UPDATE",
    "PRAGMA query_only = 0",
    "ATTACH 'new.db' AS new",
    "VACUUM INTO 'new.db'",
    "",
]
BEYOND_THE_TABLES = [
    "SELECT wipe()",
    "SELECT * FROM other.wiping",
    "SELECT nextval('ids')",
    "SELECT set_config('transaction_read_only', 'off', true)",
    "SELECT current_setting('data_directory')",
    "SELECT pg_read_file('PG_VERSION')",
    "SELECT * FROM pg_catalog.\"pg_ls_dir\" /**/ ('.')",
    "SELECT ('PG_VERSION'::text).pg_read_file",
    "SELECT query_to_xml('SELECT 1', true, true, '')",
    "SELECT pg_advisory_lock(1)",
    "SELECT rolpassword FROM pg_authid",
    "WITH pg_authid AS (SELECT * FROM pg_authid) SELECT * FROM pg_authid",
    "SELECT * FROM (TABLE pg_authid) t",
    "SELECT 1 WHERE EXISTS (TABLE pg_authid)",
    "COPY sales TO 'copied.csv'",
]


async def test_nothing_can_write(call, engine, tmp_path):
    tools = data_tools(db=engine)
    for sql in WRITING:
        assert (await call(tools, "query_sql", sql=sql)).error.startswith("ValueError"), sql
    assert execute(engine, "SELECT count(*) FROM sales") == [(4,)]
    assert not (tmp_path / "new.db").exists()
    execute(engine, "UPDATE sales SET region = region WHERE false")  # The user still can.


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "AUTOCOMMIT"])
async def test_even_a_superuser_only_reads_the_tables(call, server, isolation):
    tools = data_tools(db=server.execution_options(isolation_level=isolation))
    for sql in BEYOND_THE_TABLES:
        assert (await call(tools, "query_sql", sql=sql)).error is not None, sql
    assert execute(server, "SELECT count(*), bool_or(is_called) FROM sales, ids") == [(4, False)]


async def test_the_database_refuses_even_what_was_not_checked(call, engine, monkeypatch):
    from cascade_nb.toolkits.data.sql.reader import SqlReader

    monkeypatch.setattr(SqlReader, "_checked", lambda self, sql: sql)
    sql = "DELETE FROM sales" if engine.dialect.name == "sqlite" else "SELECT wipe()"
    error = (await call(data_tools(db=engine), "query_sql", sql=sql)).error
    assert "readonly" in error.replace("-", "")


async def test_a_runaway_query_ends(call, engine):
    tools = data_tools(db=engine)
    tools[1].timeout_seconds = 0.5
    result = await call(tools, "query_sql", sql=f"{ENDLESS} SELECT count(*) FROM n")
    assert result.state == "timeout"
    execute(engine, "UPDATE sales SET region = region")  # It would wait for a reader of SQLite.


async def test_a_stop_cancels_the_query_on_the_server(call, server):
    async def wait_for(count):
        running = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        deadline = time.monotonic() + 30
        while execute(server, running) != [(count,)]:
            assert time.monotonic() < deadline
            await asyncio.sleep(0.02)

    tools = data_tools(db=server)
    tools[1].timeout_seconds = None
    task = asyncio.ensure_future(call(tools, "query_sql", sql="SELECT pg_sleep(600)"))
    await wait_for(1)
    task.cancel()
    await wait_for(0)


def test_no_password_shows(server):
    wrong = server.url.set(username=f"{PASSWORD}!", password=f"{PASSWORD}!")
    with pytest.raises(ToolConfigurationError, match="authentication failed") as raised:
        data_tools(db=sa.create_engine(wrong))
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("SELECT regon FROM sales", "regon"),
        ('SELECT sum("regon") FROM sales', "regon"),
        ("SELECT * FROM df", "The tables are: sales"),
        ("SELECT sum(units FROM sales", "syntax error near"),
    ],
)
async def test_errors_let_a_model_correct_itself(call, engine, sql, hint):
    assert hint in (await call(data_tools(db=engine), "query_sql", sql=sql)).error


async def test_a_database_of_many_tables(call):
    engine = sa.create_engine("sqlite:///many.db")
    for number in range(45):
        execute(engine, f"CREATE TABLE t{number:02} (a int)")
    tools = data_tools(db=engine)
    assert tools[1].description.endswith("lists: t40, t41, t42, t43, t44")
    assert "Name one" in (await call(tools, "describe_data")).error
    assert (await call(tools, "describe_data", table="t44")).result.column.tolist() == ["a"]
