"""Time and memory of the data tools on ten million rows: python tests/benchmarks/data_tools.py"""

import asyncio
import threading
import time

import numpy as np
import pandas as pd
import psutil

from cascade_nb import data_tools
from cascade_nb.api.executor import ToolExecutor
from cascade_nb.core.calls import ToolCall

ROWS = 10_000_000
RUNAWAY = "SELECT sum(a.price * b.price) FROM sales a, sales b"
CALLS = [
    ("query_sql", {"sql": "SELECT region, sum(price * units) FROM sales GROUP BY 1"}),
    ("query_sql", {"sql": "SELECT product, year(day), avg(price) FROM sales GROUP BY ALL"}),
    ("query_sql", {"sql": "SELECT * FROM sales"}),
    ("describe_data", {}),
    ("plot_sql", {"sql": "SELECT price FROM sales", "kind": "hist"}),
]


class PeakMemory:
    """The most that the process grew during the block, sampled `every` so many seconds."""

    def __init__(self, every=0.001):
        self._every = every

    def __enter__(self):
        self._process, self._done = psutil.Process(), threading.Event()
        self._start = self._peak = self._process.memory_info().rss
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()
        return self

    def _sample(self):
        while not self._done.wait(self._every):
            self._peak = max(self._peak, self._process.memory_info().rss)

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self.megabytes = (self._peak - self._start) / 1e6


def make_sales(rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "price": random.random(rows),
            "units": random.integers(10, size=rows),
            "day": pd.date_range("2020", periods=rows, freq="10s"),
            "region": pd.Categorical.from_codes(random.integers(4, size=rows), list("NESW")),
            "product": np.array(["tea", "cake", "jam"], object)[random.integers(3, size=rows)],
        },
        index=pd.Index(np.arange(rows) * 2, name="order"),
    )


async def run(frame, name, arguments, seconds=30):
    tools = data_tools(sales=frame)
    for tool in tools:
        tool.timeout_seconds = seconds
    return await ToolExecutor(tools).execute(ToolCall("1", name, arguments))


async def main():
    for call in CALLS:  # Loads the libraries.
        await run(make_sales(10), *call)
    sales = make_sales(ROWS)
    size = sales.memory_usage().sum() / 1e6
    print(f"{ROWS:,} rows, {size:.0f} MB")
    for name, arguments in CALLS:
        with PeakMemory() as peak:
            result = await run(sales, name, arguments)
        assert result.error is None, result.error
        print(f"{result.duration_ms / 1000:5.2f} s  +{peak.megabytes:3.0f} MB  {name} {arguments}")
        assert peak.megabytes < size / 4, "The frame was copied."
    for columns in (40, 200, 1000):
        wide = pd.DataFrame(np.random.default_rng(0).random((1000, columns)))
        before = time.process_time()
        assert (await run(wide, "describe_data", {})).error is None
        print(f"describe_data on {columns} columns: {time.process_time() - before:.2f} s of CPU")
    result = await run(sales, "query_sql", {"sql": RUNAWAY}, seconds=1)
    before = time.process_time()
    time.sleep(1)
    print(
        f"A runaway query under a 1 s limit: {result.state} after {result.duration_ms:.0f} ms, "
        f"then {time.process_time() - before:.3f} s of CPU in the next second"
    )


if __name__ == "__main__":
    asyncio.run(main())
