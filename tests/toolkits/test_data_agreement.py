"""Generated frames and queries, on every kind of source, against pandas.

CASCADE_DATA_SEEDS=50 runs more of them.
"""

import datetime
import operator
import os
import random
from decimal import Decimal
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

from cascade_nb.toolkits.data.reader import work_in
from cascade_nb.toolkits.data.sources import Sources
from tests.support.data_code import value_of

SEEDS = range(int(os.environ.get("CASCADE_DATA_SEEDS", 1)))
ROWS = 24
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt,
}  # fmt: skip
NUMBERS = ["i8", "i64", "u32", "gappy", "f32", "f64", "masked", "arrow_float", "boxed"]
TIMES = ["naive", "zoned", "shifted", "dates", "period"]
# A database stores these as its own types, which mean what they mean there.
NOT_IN_A_DATABASE = ["ordered", "shelved", "binned", "wait", "period", "zoned", "shifted", "price"]


def generated_frame(rng):
    def some(values, missing=None):
        return [missing if rng.random() < 0.2 else rng.choice(values) for _ in range(ROWS)]

    def whole(values):
        return [rng.choice(values) for _ in range(ROWS)]

    def times():
        first = pd.Timestamp(rng.choice(["1969-12-30", "2024-02-28", "2025-12-31"]))
        hours = [first + pd.Timedelta(hours=hour) for hour in (0, 1, 23, 24, 48, 49, 24 * 400)]
        return pd.Series(pd.to_datetime(some(hours))).dt.as_unit(rng.choice(units))

    units, words = ["s", "ms", "us", "ns"], ["low", "medium", "high", "it's", "é"]
    small, halves = [0, 0, 1, 2, 7, -3], [0.0, 0.0, 0.5, -1.25, 7.0]
    waits = pd.to_timedelta(some(["0s", "90s", "36h", "400D", "-1h"]))
    columns = {
        "id": range(ROWS),
        "i8": np.array(whole(small), "int8"),
        "i64": np.array(whole([*small, 2**40]), "int64"),
        "u32": np.array(whole([0, 3, 2**31]), "uint32"),
        "gappy": pd.array(some(small), "Int64"),
        "f32": np.array(some(halves, np.nan), "float32"),
        "f64": np.array(some([*halves, 0.1], np.nan)),
        "masked": pd.array(some(halves), "Float64"),
        "arrow_float": pd.array(some(halves), "double[pyarrow]"),
        "boxed": pd.Series(some([np.float64(10), np.float64(9.5), np.float64(0)]), dtype=object),
        "price": some([Decimal("0.10"), Decimal("19.99"), Decimal("-5.00")]),
        "flag": whole([True, False]),
        "maybe": pd.array(some([True, False]), "boolean"),
        "word": pd.array(some(words), "string"),
        "loose": pd.Series(some(words), dtype=object),
        "kind": pd.Categorical(some(words)),
        "shelved": pd.Categorical(some(words), rng.sample(words, 5)),
        "ordered": pd.Categorical(some(words), rng.sample(words, 5), ordered=True),
        "binned": pd.cut(some([1, 7, 15], np.nan), [0, 5, 10, 20], labels=["s", "m", "l"]),
        "naive": times(),
        "zoned": times().dt.tz_localize(rng.choice(["UTC", "Asia/Tokyo", "America/New_York"])),
        "shifted": times().dt.tz_localize(rng.choice(["+05:30", "-03:30", "+02:00", "+05:45"])),
        "dates": [None if pd.isna(time) else time.date() for time in times()],
        "period": times().dt.to_period(rng.choice(["M", "Q-MAR", "Y", "W", "D", "h"])),
        "wait": waits.as_unit(rng.choice(units)),
    }
    return pd.DataFrame(columns)


def sql_literal(value):
    if isinstance(value, pd.Timedelta):
        return f"INTERVAL '{int(value.total_seconds())} seconds'"
    if isinstance(value, datetime.date | str):
        text = str(value.tz_localize(None) if isinstance(value, pd.Timestamp) else value)
        return "'" + text.removesuffix(" 00:00:00").replace("'", "''") + "'"
    return str(value)


def generated_queries(frame, rng, has_infinity, has_missing_last):
    """Each query, with the rows that pandas gives for it. Every column is in some."""
    frame = frame.assign(**{name: frame[name].dt.start_time for name in {"period"} & {*frame}})
    floats = frame[NUMBERS].apply(pd.to_numeric).astype(float)
    for name in frame.columns[1:]:
        column = frame[name].dropna()
        value = rng.choice(column.tolist())
        signs = ["="] if name in ("kind", "shelved") else list(COMPARISONS)
        sign = rng.choice(signs)
        kept = column[COMPARISONS[sign](column, value)].index
        yield f"SELECT id FROM t WHERE {name} {sign} {sql_literal(value)} ORDER BY id", [kept]

        is_rising, number = rng.random() < 0.5, rng.choice(NUMBERS)
        order = f"{name} {'ASC' if is_rising else 'DESC'}"
        groups = frame.id.groupby(frame[name], dropna=False, observed=True)
        rows = frame.sort_values(name, ascending=is_rising)
        rows = rows if has_missing_last else rows.dropna(subset=name)
        where = "" if has_missing_last else f"WHERE {name} IS NOT NULL"
        firsts = groups.transform("min")[rows.index]
        means = floats[number][rows.index].groupby(firsts, sort=False).agg(["size", "mean"])
        sql = f"SELECT min(id), count(*), avg({number} * 1e0) FROM t {where} GROUP BY {name}"
        yield f"{sql} ORDER BY {order}", [means.index, means["size"], means["mean"]]

    for _ in range(4):
        a, b, c = rng.sample(NUMBERS, 3)
        ratio, text = rng.choice(
            [
                (floats[a] / floats[b], f"{a} / {b}"),
                (floats[a] / floats[b] * floats[c], f"{a}/{b}*{c}"),
                (1 - floats[a] / floats[b] - floats[c] / floats[b], f"1 - {a} / {b} - {c} / {b}"),
                (floats[a] / 2 / floats[b].abs(), f"{a} / 2 / abs({b})"),
            ]
        )
        ratio = ratio if has_infinity else ratio.where(floats[b] != 0)
        yield f"SELECT id FROM t WHERE {text} > 0.3 ORDER BY id", [frame.id[ratio > 0.3]]
        finite = ratio[ratio.abs() < 1e300]
        totals = "count(r), avg(CASE WHEN abs(r) < 1e300 THEN r END)"
        sql = f"SELECT {totals} FROM (SELECT {text} AS r FROM t) q"
        yield sql, [[ratio.count()], [finite.mean()]]
    yield "SELECT sum(i8) / count(*) FROM t", [[frame.i8.mean()]]


def time_queries(frame):
    for name in TIMES:
        times = frame[name].dt.start_time if name == "period" else pd.to_datetime(frame[name])
        parts = ["year", "month", "day", "hour", "minute"]
        listed = ", ".join(f"{part}({name})" for part in parts)
        yield f"SELECT {listed} FROM t ORDER BY id", [getattr(times.dt, part) for part in parts]
    yield "SELECT epoch(wait) FROM t ORDER BY id", [frame.wait.dt.total_seconds()]
    yield (
        "SELECT id FROM t WHERE zoned < shifted ORDER BY id",
        [frame.id[frame.zoned < frame.shifted]],
    )


def as_polars(frame):
    """polars has no periods, fixed offsets or unordered categories with an order."""
    kinds = {name: pl.Enum(list(frame[name].cat.categories)) for name in ("ordered", "binned")}
    frame = frame.drop(columns=["period", "shifted", "shelved"]).astype(
        dict.fromkeys(kinds, object)
    )
    return pl.from_pandas(frame).cast(kinds).with_columns(pl.col("f64").fill_null(np.nan))


def as_folder(frame):
    """Two files that store their times and durations in different units."""
    Path("parts").mkdir()
    for name, unit, part in (("a.parquet", "ns", frame[:10]), ("b.parq", "ms", frame[10:])):
        units = {column: part[column].dt.as_unit(unit) for column in ("naive", "zoned", "wait")}
        part.assign(**units).to_parquet(f"parts/{name}", index=False)
    return "parts"


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": as_polars,
    "parquet": as_folder,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
}


def check(variables, queries, rng):
    """One reader serves all of the queries, which is quicker than a tool call for each."""

    def work(reader):
        for sql, expected in queries:
            selection = reader.select(sql, 100)
            found = selection.frame.astype("Float64").astype(float).to_numpy()
            wanted = np.array([np.asarray(column, float) for column in expected]).T
            np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-9, err_msg=sql)
            if rng.random() < 0.1:
                again = value_of(f"{selection.code}\nsql_result", variables)
                pd.testing.assert_frame_equal(again, selection.frame, check_dtype=False, obj=sql)

    reader = Sources(variables).reader()
    work_in(reader, work, reader.close)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", FRAMES)
def test_frames_and_files_answer_as_pandas_does(source, seed):
    rng = random.Random(f"{source} {seed}")
    frame = generated_frame(rng)
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "sync"}):
        value = FRAMES[source](frame)
        absent = set(frame) - set(value.columns) if source == "polars" else set()
        queries = [*generated_queries(frame, rng, True, True), *time_queries(frame)]
        check({"t": value}, [one for one in queries if not any(n in one[0] for n in absent)], rng)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("database", ["sqlite", "postgres", "mariadb"])
def test_databases_answer_as_pandas_does(request, database, seed):
    rng = random.Random(f"{database} {seed}")
    frame = generated_frame(rng).drop(columns=NOT_IN_A_DATABASE)
    url = "sqlite:///t.db" if database == "sqlite" else request.getfixturevalue(f"{database}_url")
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    frame.astype({"boxed": float}).to_sql("t", engine, index=False)
    try:
        is_full = database != "mariadb"  # It has no infinity, and no NULLS LAST.
        check({"db": engine}, generated_queries(frame, rng, is_full, is_full), rng)
    finally:
        with engine.begin() as connection:
            connection.exec_driver_sql("DROP TABLE t")
