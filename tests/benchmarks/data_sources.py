"""Grouping 100 million rows of Parquet and of a lazy frame, against DuckDB and polars alone.

python tests/benchmarks/data_sources.py
"""

import asyncio
import json
import math
import sys
import tempfile
import time

import duckdb
import polars as pl
from data_tools import PeakMemory, run
from measure import exit_if_missed, in_new_process, judge

FILES, ROWS_EACH, REPEATS = 10, 10_000_000, 3
SQL = "SELECT product, count(*), sum(price * units), avg(price) FROM sales GROUP BY product"


def write(path, start, rows):
    duckdb.sql(
        f"""SELECT range AS id, 'product ' || hash(range) % 1000 AS product,
                   hash(range + 1) % 100000 / 100 AS price, (hash(range + 2) % 10)::INT AS units
            FROM range({start}, {start + rows})"""
    ).write_parquet(path)


def with_tool(source):
    result = asyncio.run(run(source, "query_sql", {"sql": SQL}, seconds=None))
    assert result.error is None, result.error
    return result.result.to_numpy().tolist()


def with_duckdb(source):
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        table = connection.read_parquet(source) if isinstance(source, str) else source
        return connection.register("sales", table).sql(SQL).fetchall()


def with_polars(frame):
    total = (pl.col("price") * pl.col("units")).sum().alias("total")
    groups = frame.group_by("product").agg(pl.len(), total, pl.col("price").mean())
    return groups.collect(engine="streaming").rows()


CASES = {
    "Parquet, query_sql": with_tool,
    "Parquet, DuckDB alone": with_duckdb,
    "lazy frame, query_sql": lambda files: with_tool(pl.scan_parquet(files)),
    "lazy frame, DuckDB alone": lambda files: with_duckdb(pl.scan_parquet(files)),
    "lazy frame, polars alone": lambda files: with_polars(pl.scan_parquet(files)),
}


def measure(case, folder):
    CASES[case](f"{folder}/small.parquet")  # Loads the libraries.
    with PeakMemory(every=0.02) as peak:
        wall, cpu = time.perf_counter(), time.process_time()
        rows = CASES[case](f"{folder}/part*.parquet")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"wall": wall, "cpu": cpu, "megabytes": peak.megabytes, "rows": sorted(rows)}


def main():
    runs = {case: [] for case in CASES}
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/small.parquet", 0, 2_100_000)
        for number in range(FILES):
            write(f"{folder}/part{number}.parquet", number * ROWS_EACH, ROWS_EACH)
        for _ in range(REPEATS):
            for case in CASES:
                runs[case].append(json.loads(in_new_process(__file__, case, folder)))
    print(f"{FILES * ROWS_EACH:,} rows; the least time and the most memory of {REPEATS} runs")
    found = {}
    for case, measured in runs.items():
        for row, expected in zip(measured[0]["rows"], runs[min(CASES)][0]["rows"], strict=True):
            assert row[:2] == expected[:2] and all(map(math.isclose, row[2:], expected[2:])), case
        wall, cpu = (min(one[key] for one in measured) for key in ("wall", "cpu"))
        found[case] = wall, cpu, max(one["megabytes"] for one in measured)
        print(f"{case:26} {wall:5.1f} s, {cpu:5.1f} s of CPU, +{found[case][2]:,.0f} MB")
    for source in ("Parquet", "lazy frame"):
        ours, theirs = found[f"{source}, query_sql"], found[f"{source}, DuckDB alone"]
        judge(f"{source}, time over DuckDB's", ours[0] / theirs[0], most=1.3)
        judge(f"{source}, CPU time over DuckDB's", ours[1] / theirs[1], most=1.3)
        judge(f"{source}, extra MB", ours[2], most=500)
    exit_if_missed()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
