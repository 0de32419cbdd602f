"""`%%cascade` in a real kernel, with a budget, replay and the live view: CPU, then memory."""

import itertools
import tempfile
import time
from contextlib import contextmanager

from tests.benchmarks.iteration import ANSWER, ms_each
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import judge, releases
from tests.support.kernel import WIDGET_VIEW, Kernel

PRELUDE = """
import gc, os, psutil
from tests.benchmarks import iteration, measure
lookup = tool(measure.lookup)
"""
#: Iterations in a cell, and cells for each side.
SIZES = {1: 150, 5: 100, 20: 60, 200: 8}
RUNS, SETTLED = 1000, 200
_serials = itertools.count()


def cascade(kernel, url, iterations):
    """Each prompt is new, so that every reply is asked for and written to the store."""
    flags = f"--model loop-{iterations} --api-base {url} --price 2,10 --budget 100 --max-steps 999"
    cell = kernel.run(f"%%cascade {flags}\nTask {next(_serials)}", cell_id="the cell")
    assert ANSWER in cell.html and any(
        WIDGET_VIEW in c["data"] for c in cell.contents("display_data")
    )


def floor(kernel, url, iterations):
    assert kernel.value(f"await floor_{iterations}()") == ANSWER


def cpu_seconds(kernel, run, url, iterations):
    """Read from outside, since a cell that asks the time would add to both sides of the ratio."""
    # This is Linux's CPU clock of that process. psutil's counts in hundredths of a second.
    clock = ~int(kernel.value("os.getpid()")) << 3 | 2
    before = time.clock_gettime(clock)
    run(kernel, url, iterations)
    return time.clock_gettime(clock) - before


def compare(kernel, released, url, iterations):
    """The floor runs in both kernels, so that each has the same garbage to collect."""
    for one in (kernel, released):
        one.run(f"floor_{iterations} = iteration.floor({url!r}, {iterations})")
    contenders = list(itertools.product((kernel, released), (floor, cascade)))
    turns = [
        [cpu_seconds(*one, url, iterations) for one in contenders]
        for _ in range(1 + SIZES[iterations])
    ]
    bare, ours, old_bare, old = ms_each(turns, iterations)
    print(
        f"{iterations} iterations in a cell, ms each: floor {bare:.2f}, %%cascade {ours:.2f}, "
        f"release_0_2 {old:.2f} beside a floor of {old_bare:.2f}"
    )
    judge("%%cascade / release_0_2", ours / old, most=1)
    if iterations >= 20:
        judge("%%cascade / floor", ours / bare, most=2.5)
    else:  # Opening and saving the view is most of a short run, and the floor has no view.
        print(
            f"  {ours / bare:.3g} times, or {(ours - bare) * (iterations + 1):.0f} ms more a cell"
        )


def memory(kernel, url):
    def after(runs):
        for _ in range(runs):
            cascade(kernel, url, 2)
        kernel.run("gc.collect();")
        return eval(kernel.value("(psutil.Process().memory_info().rss, len(gc.get_objects()))"))

    (early, few), (late, many) = after(SETTLED), after(RUNS - SETTLED)
    print(f"Memory after {SETTLED} and {RUNS:,} cells: {early / 1e6:.1f} and {late / 1e6:.1f} MB")
    print(f"  objects kept for each cell: {(many - few) / (RUNS - SETTLED):.1f}")
    judge("later / earlier", late / early, most=1.02)


@contextmanager
def kernel_with(package, path):
    with (
        tempfile.TemporaryDirectory() as folder,
        Kernel(folder, env={"CASCADE_REPLAY": "auto"}, load=False) as kernel,
    ):
        kernel.run(f"import sys; sys.path.append({path!r})\n%load_ext {package}")
        kernel.run(PRELUDE)
        yield kernel


def main():
    with releases() as path, loopback() as url, kernel_with("cascade_nb", path) as kernel:
        with kernel_with("release_0_2", path) as released:
            for iterations in SIZES:
                compare(kernel, released, url, iterations)
        memory(kernel, url)


if __name__ == "__main__":
    main()
