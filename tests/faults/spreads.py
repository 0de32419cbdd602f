"""Every way in which a tool can spread work. This is imported in the kernel under test."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

from cascade_nb import Agent, ModelConfig, Workflow, tool

WIDTH = 3
#: Each tool that really began.
calls = []
_under_way = set()
_settled = threading.Condition()
_kept_pool = ThreadPoolExecutor(WIDTH)
_helper = None


def ping() -> str:
    calls.append("ping")
    return "pong"


class _Helper(Agent):
    """It would call its tool for a long time, if no limit reached it."""

    steps = 1000

    async def run(self, prompt, **options):
        return await super().run(prompt, max_steps=self.steps, **options)


def _job():
    """One helper's work. It counts from now, though it may wait in a queue."""
    _under_way.add(ticket := object())

    def work(on_own_loop=False):
        try:
            with suppress(asyncio.CancelledError):
                asyncio.run(_helper.run("Help")) if on_own_loop else _helper.run_sync("Help")
        finally:
            with _settled:
                _under_way.remove(ticket)
                _settled.notify_all()

    return work


async def awaits():
    await _helper.run("Help")


async def gathers():
    await asyncio.gather(*(_helper.run("Help") for _ in range(WIDTH)))


async def blocks_its_loop():
    _helper.run_sync("Help")


async def uses_to_thread():
    await asyncio.to_thread(_job())


async def uses_the_loops_executor():
    await asyncio.get_running_loop().run_in_executor(None, _job())


def blocks():
    _helper.run_sync("Help")


def maps():
    _helper.map_sync([{"n": n} for n in range(WIDTH)], "Help {n}", max_steps=_helper.steps)


def runs_a_workflow():
    flow = Workflow()
    for _ in range(_helper.steps // 10 + 1):
        flow.step(_helper)
    flow.run("Help")


def queues_on_a_pool():
    with ThreadPoolExecutor(WIDTH) as pool:
        for _ in range(WIDTH * 2):
            pool.submit(_job())


def uses_a_kept_pool():
    for future in [_kept_pool.submit(_job()) for _ in range(WIDTH * 2)]:
        future.result()


def starts_threads():
    threads = [threading.Thread(target=_job(), args=[n % 2]) for n in range(WIDTH)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def uses_multiprocessings_threads():
    pool = ThreadPool(WIDTH)
    done = pool.map_async(lambda job: job(), [_job() for _ in range(WIDTH)])
    pool.close()
    while not done.ready():
        done.wait(0.05)


def leaves_work_behind():
    for _ in range(WIDTH * 2):
        _kept_pool.submit(_job())


_FUNCTIONS = [
    *(awaits, gathers, blocks_its_loop, uses_to_thread, uses_the_loops_executor),
    *(blocks, maps, runs_a_workflow, queues_on_a_pool, uses_a_kept_pool, starts_threads),
    *(uses_multiprocessings_threads, leaves_work_behind),
]
SPREADS = {
    **{function.__name__: (function, {}) for function in _FUNCTIONS},
    "blocks_on_its_thread": (blocks, {"thread": True}),
    "queues_from_its_thread": (queues_on_a_pool, {"thread": True}),
}


def prepare(name, model, helper_steps, timeout_seconds):
    """The tool that spreads work in this way. `model` is the settings of a `ModelConfig`."""
    global _helper
    calls.clear()
    _helper = _Helper(model=ModelConfig("helper", **model), tools=[ping])
    _helper.steps = helper_steps
    function, options = SPREADS[name]

    def spread():
        calls.append("spread")
        return function()

    async def spread_async():
        return await spread()

    handler = spread_async if inspect.iscoroutinefunction(function) else spread
    return tool(handler, name="spread", timeout_seconds=timeout_seconds, **options)


def settle():
    with _settled:
        assert _settled.wait_for(lambda: not _under_way, 40), "Work is still going on."


def on_own_thread(job):
    """Nothing is then under way on the main thread."""
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()
