"""What a run of the model's Python costs beside a 1 GB frame that it only reads."""

import sys
import threading
import time

import numpy as np
import pandas as pd
import psutil

from cascade_nb import Agent, ScriptedModel, python_tool
from cascade_nb.testing import call
from tests.benchmarks.measure import exit_if_missed, in_new_process, judge

ROWS = 16_000_000
CODE = "started = time.perf_counter()\nprint(df.x0.iloc[:1000].mean(), len(df), df.shop.iloc[5])"


def frame(rows):
    """Floats, whole numbers with gaps, dates, categories and text, under an index of its own."""
    numbers = np.arange(rows)
    columns = {f"x{n}": numbers * 1.5 for n in range(3)}
    columns |= {
        "units": pd.array(numbers, "Int64"),
        "day": pd.to_datetime(numbers, utc=True),
        "shop": pd.Categorical.from_codes(numbers % 3, list("abc")),
        "note": pd.Series(["north", "south"]).take(numbers % 2).array,
    }
    return pd.DataFrame(columns, index=numbers[::-1].copy(), copy=False)


def run_beside(df):
    model = ScriptedModel([call("run_python", code=CODE), "Done."])
    tool = python_tool({"df": df, "time": time})
    result = Agent(model=model, tools=[tool], approve=lambda call: True).run_sync("Go")
    assert result.tool_results[0].error is None, result.tool_results[0].error
    return result.variables["started"]


def copy_of(df):
    held, started = df.copy(), time.perf_counter()
    time.sleep(0.01)  # The sampler must see it.
    del held
    return started


def measure(work):
    """The seconds until the code starts, and until all has ended, and the peak's growth."""
    run_beside(frame(10))  # It loads the modules.
    df, process = frame(ROWS), psutil.Process()
    size, samples, done = df.memory_usage(deep=True).sum(), [], threading.Event()

    def sample():
        while not done.wait(0.002):
            samples.append(process.memory_info().rss)

    before = process.memory_info().rss
    threading.Thread(target=sample, daemon=True).start()
    began = time.perf_counter()
    started = work(df)
    ended = time.perf_counter()
    done.set()
    print(size, started - began, ended - began, max(0, max(samples) - before) / size)


def main():
    def figures(work):
        return map(float, in_new_process("-m", __spec__.name, work).split()[-4:])

    size, start, whole, growth = figures("run")
    _, copying, _, copied = figures("copy")
    print(f"Python beside a frame of {size / 1e9:.2f} GB; the whole run takes {whole:.2f} s")
    print(f"  df.copy(), for comparison: {copying:.2f} s, and {copied:.0%} more memory")
    judge("seconds until the code starts", start, most=0.5)
    judge("peak memory added, as a share of the frame", growth, most=0.1)
    exit_if_missed()


if __name__ == "__main__":
    measure({"run": run_beside, "copy": copy_of}[sys.argv[1]]) if sys.argv[1:] else main()
