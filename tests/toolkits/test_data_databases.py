"""The user's transaction, MariaDB, and databases that cannot be made read-only."""

import asyncio
import sqlite3
import time

import pandas as pd
import pytest
import sqlalchemy as sa

from cascade_nb import Agent, data_tools
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.testing import ScriptedModel
from cascade_nb.testing import call as scripted_call
from cascade_nb.toolkits.data.sql.check import checked_select
from cascade_nb.toolkits.data.sql.functions import not_computing
from cascade_nb.toolkits.data.sql.reader import SqlReader
from tests.support.data_code import call_and_rerun


def ask(tools, sql, **options):
    model = ScriptedModel([scripted_call("query_sql", sql=sql), "Done."])
    return Agent(model=model, tools=tools, replay=False, **options).run_sync("?").tool_results[0]


def around(connection):
    return sa.create_engine("sqlite://", creator=lambda: connection)


@pytest.mark.parametrize(
    ("make", "seen"),
    [
        (lambda: sa.create_engine("sqlite://"), 7),
        (lambda: sa.create_engine("sqlite://", poolclass=sa.StaticPool), 7),
        (lambda: around(sqlite3.connect(":memory:")), 7),
        # A file is read through another connection, which sees what was committed.
        (lambda: around(sqlite3.connect("t.db")), 3),
        (lambda: sa.create_engine("sqlite:///t.db"), 3),
        (lambda: sa.create_engine("sqlite:///t.db", poolclass=sa.StaticPool), 3),
        ("postgres_url", 3),
        ("mariadb_url", 3),
    ],
)
def test_reading_sees_new_rows_and_leaves_the_users_transaction_open(request, make, seen):
    if isinstance(make, str):
        engine = sa.create_engine(request.getfixturevalue(make), poolclass=sa.StaticPool)
    else:
        engine = make()
    with engine.connect() as user:
        user.exec_driver_sql("CREATE TABLE kept (a int)")
        user.exec_driver_sql("INSERT INTO kept VALUES (1)")
        user.commit()
        earlier = data_tools(db=engine)
        user.exec_driver_sql("INSERT INTO kept VALUES (2)")
        user.commit()
        user.exec_driver_sql("INSERT INTO kept VALUES (4)")
        for tools in (earlier, data_tools(db=engine)):
            assert ask(tools, "SELECT sum(a) FROM kept").result.iloc[0, 0] == seen
        assert user.exec_driver_sql("SELECT sum(a) FROM kept").scalar() == 7
        user.rollback()
        assert user.exec_driver_sql("SELECT sum(a) FROM kept").scalar() == 3
        user.exec_driver_sql("DROP TABLE kept")
        user.commit()
    engine.dispose()


def test_an_engine_around_one_connection_to_a_server_is_refused(postgres_url):
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as user:
        driver = user.connection.driver_connection
        with pytest.raises(ToolConfigurationError, match="made from a URL"):
            data_tools(db=sa.create_engine("postgresql+psycopg://", creator=lambda: driver))


@pytest.mark.parametrize(
    ("sql", "expected", "has_note"),
    [
        ("SELECT sum(a)/count(*) FROM t", 3.5, True),
        ("SELECT 10 - CASE WHEN a > 0 THEN a END / (SELECT count(*) FROM t) FROM t", 9.5, True),
        ("SELECT -a / sum(a) OVER (ROWS UNBOUNDED PRECEDING) / 2 FROM t LIMIT 1", -0.5, True),
        ("SELECT count(*) / sum(count(*)) OVER () FROM t GROUP BY a", 0.5, True),
        ("SELECT sum(a) / 7 FROM t", 1, False),
        ("SELECT a FROM t ORDER BY a LIMIT 1 OFFSET (SELECT (count(*) - 1) / 2 FROM t)", 1, False),
    ],
)  # fmt: skip
async def test_the_model_is_told_when_a_division_kept_its_fraction(call, sql, expected, has_note):
    engine = sa.create_engine("sqlite:///t.db", poolclass=sa.NullPool)
    pd.DataFrame({"a": [1, 6]}).to_sql("t", engine, index=False)
    frame = await call_and_rerun(call, data_tools(db=engine), {"db": engine}, "query_sql", sql=sql)
    assert frame.iloc[0, 0] == expected and frame.columns[0] in sql
    assert (frame.index.name is not None) == has_note


@pytest.fixture(scope="module")
def maria(mariadb_url):
    engine = sa.create_engine(mariadb_url, isolation_level="AUTOCOMMIT")
    frame = pd.DataFrame({"n": range(1500), "day": pd.Timestamp("2026-01-02"), "word": "a%"})
    frame.to_sql("sales", engine, index=False)
    yield engine
    engine.dispose()


def scalar(engine, sql):
    with engine.connect() as connection:
        return connection.exec_driver_sql(sql).all()[0][-1]


async def test_mariadb_is_described_queried_and_drawn(call, maria):
    tools, variables = data_tools(db=maria), {"db": maria}
    assert not any(tool.approval for tool in tools)
    sql = """SELECT max(WEEKDAY(day)), NOW() > max(day), max(DATE_FORMAT(day, '%Y-%m'))
             FROM shop.sales WHERE word LIKE 'a%'"""
    answer = await call_and_rerun(call, tools, variables, "query_sql", sql=sql)
    assert answer.iloc[0].tolist() == [4, 1, "2026-01"]
    summary = await call_and_rerun(call, tools, variables, "describe_data", table="sales")
    assert summary["values"][0] == "0 to 1499, mean 749.5"
    chart = await call(tools, "plot_sql", sql="SELECT n FROM sales", kind="hist")
    assert sum(bar.get_height() for bar in chart.result.axes[0].patches) == 1500


@pytest.mark.parametrize("limit", ["", "LIMIT 2000000", "LIMIT 5, 2000000"])
async def test_mariadb_sends_only_the_rows_that_are_shown(call, maria, limit):
    sent = "SHOW GLOBAL STATUS LIKE 'Rows_sent'"
    tools, before = data_tools(db=maria), int(scalar(maria, sent))
    result = await call(tools, "query_sql", sql=f"SELECT a.n FROM sales a, sales b {limit}")
    assert len(result.result) == 10_000 and "more than" in result.seen
    assert 10_000 < int(scalar(maria, sent)) - before < 10_200


async def test_mariadb_is_only_read(call, maria, monkeypatch):
    tools = data_tools(db=maria)
    for sql in (
        "DELETE FROM sales",
        "SELECT * FROM mysql.user",
        "SELECT @@datadir",
        "SELECT GET_LOCK('a', 1)",
        "SELECT * FROM sales LOCK IN SHARE MODE",
    ):
        assert (await call(tools, "query_sql", sql=sql)).error.startswith("ValueError"), sql
    monkeypatch.setattr(SqlReader, "_checked", lambda self, sql: sql)
    assert "READ ONLY" in (await call(tools, "query_sql", sql="DELETE FROM sales")).error
    assert scalar(maria, "SELECT count(*) FROM sales") == 1500


async def test_a_stop_ends_the_query_on_mariadb(call, maria):
    async def wait_for(count):
        running = (
            "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT sum%%'"
        )
        deadline = time.monotonic() + 30
        while scalar(maria, running) != count:
            assert time.monotonic() < deadline
            await asyncio.sleep(0.02)

    tools = data_tools(db=maria)
    tools[1].timeout_seconds = None
    sql = "SELECT sum(a.n * b.n * c.n * d.n) FROM sales a, sales b, sales c, sales d"
    task = asyncio.ensure_future(call(tools, "query_sql", sql=sql))
    await wait_for(1)
    task.cancel()
    await wait_for(0)


def test_a_database_that_cannot_be_made_read_only_needs_approval():
    engine = sa.create_engine("sqlite:///t.db", poolclass=sa.NullPool)
    pd.DataFrame({"a": [1]}).to_sql("t", engine, index=False)
    engine.dialect.name = "bigquery"  # SQLite stands in for a warehouse.
    tools = data_tools(db=engine)
    assert [tool.approval for tool in tools] == [False, True, True]
    assert "denied" in ask(tools, "SELECT a FROM t", approve=lambda call: False).seen
    assert ask(tools, "SELECT a FROM t", approve=lambda call: True).result.a[0] == 1


def check(sql, dialect):
    return checked_select(sql, dialect, {"t", "p.d.t"}, lambda _, query: not_computing(query))


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("tsql", "SELECT TOP 5 VAR(a), STDEV(a), DATEPART(year, GETDATE()) AS y, "
                 "CONVERT(varchar, a), IIF(a > 1, LEN(b), 0) n FROM t WITH (NOLOCK)"),
        ("bigquery", "SELECT SAFE_DIVIDE(a, b), COUNTIF(a), FORMAT_DATE('%Y', d) FROM `p.d.t`"),
        ("snowflake", "SELECT IFF(a, 1, 0), DIV0(a, b), DATE_TRUNC('month', d), v:k::int FROM t"),
        ("databricks", "SELECT date_format(d, 'y'), percentile(a, 0.5), datediff(d, e) FROM t"),
        ("mysql", "SELECT CURDATE(), YEARWEEK(d), GROUP_CONCAT(a), STD(a), IFNULL(a, 0), "
                  "TIMESTAMPDIFF(DAY, d, e), STR_TO_DATE(a, '%Y'), MONTHNAME(d) FROM t"),
    ],
)  # fmt: skip
def test_the_check_allows_what_only_computes(dialect, sql):
    assert check(sql, dialect) == sql


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("snowflake", "SELECT * FROM IDENTIFIER('other')"),
        ("snowflake", "SELECT * FROM TABLE('other')"),
        ("snowflake", "SELECT * FROM @stage"),
        ("snowflake", "SELECT seq.nextval"),
        ("snowflake", "SELECT AI_CLASSIFY(a, ['b']) FROM t"),
        ("snowflake", "SELECT AI_AGG(a, 'b') FROM t"),
        ("bigquery", "SELECT AI.GENERATE(a) FROM t"),
        ("bigquery", "SELECT mine.sum(a) FROM t"),
        ("bigquery", "SELECT * FROM ML.PREDICT(MODEL t, TABLE t)"),
        ("databricks", "SELECT secret('a', 'b')"),
        ("databricks", "SELECT * FROM IDENTIFIER('other')"),
        ("tsql", "SELECT * FROM t WITH (TABLOCKX)"),
        ("tsql", "SELECT * FROM t (TABLOCKX)"),
        ("tsql", "SELECT 1 SHUTDOWN"),
        ("tsql", "SELECT * FROM t CHECKPOINT"),
    ],
)
def test_the_check_refuses_what_does_more(dialect, sql):
    with pytest.raises((ValueError, LookupError)):
        check(sql, dialect)
