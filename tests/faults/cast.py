"""The model and the tools of the simulation. Both misbehave, and the tools keep a log."""

import asyncio
import functools
import io
import itertools
import json
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import pypdf
from PIL import Image

from cascade_nb import Agent, File, tool
from tests.support.server import Say, fail


@dataclass
class Log:
    """What really happened for one run and its resumption. Calls are known by their ticket."""

    inner: Agent
    begun: Counter = field(default_factory=Counter)
    ended: set = field(default_factory=set)
    approved: set = field(default_factory=set)
    active: int = 0
    has_failed_helper: bool = False


log = ContextVar("log")


@contextmanager
def logged(ticket):
    mine = log.get()
    mine.begun[ticket] += 1
    mine.active += 1
    try:
        yield
        mine.ended.add(ticket)
    finally:
        mine.active -= 1


@tool
def quick(ticket: str = "quick"):
    with logged(ticket):
        return ticket


@tool
def large(ticket: str = "large"):
    with logged(ticket):
        return "x" * 6000


@tool
def raises(ticket: str = "raises"):
    with logged(ticket):
        raise ValueError(ticket)


@tool
async def slow(ticket: str = "slow"):
    with logged(ticket):
        await asyncio.sleep(1)


@tool(timeout_seconds=5)
async def hangs(ticket: str = "hangs"):
    with logged(ticket):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)  # Closing a connection, say.


@tool(timeout_seconds=5)
async def commits(ticket: str = "commits"):
    """Finishes its work even when it is asked to stop."""
    with logged(ticket):
        try:
            await asyncio.sleep(0.1)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)


@tool
def wrapped(ticket: str = "wrapped"):
    """Sync, and returns a coroutine, as a decorated async function does."""
    return slow(ticket)


@tool(approval=True)
def guarded(ticket: str = "guarded"):
    with logged(ticket):
        return ticket


@tool(cache=True)
async def cached(ticket: str):
    with logged(ticket):
        await asyncio.sleep(0.5)
        return ticket


@tool(timeout_seconds=600)
async def delegates(ticket: str):
    with logged(ticket):
        outer = log.get()
        log.set(Log(outer.inner))
        result = await outer.inner.run(f"Help with {ticket}", max_steps=2)
        outer.has_failed_helper |= result.status == "failed"
        return result.output


@tool
def draws(ticket: str = "draws"):
    with logged(ticket):
        return _files()[len(ticket) % 2]


@functools.cache
def _files():
    pages = pypdf.PdfWriter()
    for _ in range(2):
        pages.add_blank_page(200, 200)
    pages.write(pdf := io.BytesIO())
    pictures = [Image.new("RGB", size, "teal") for size in ((8, 8), (700, 90))]
    return [*map(File, pictures), File(pdf.getvalue())]


@functools.cache
def long_pdf():
    pages = pypdf.PdfWriter()
    for _ in range(20):
        pages.add_blank_page(200, 200)
    pages.write(pdf := io.BytesIO())
    return File(pdf.getvalue())


def files_for(profiles):
    """The files that all these models take."""
    if not all(rules.image for rules in profiles):
        return []
    return _files() if all(rules.pdf_part for rules in profiles) else _files()[:-1]


EAGER_TOOLS = [quick, large, raises, slow, hangs, commits, wrapped, guarded, draws]
TOOLS = [*EAGER_TOOLS, cached, delegates]
AGENTS = ("manager", "clerk")
INNER_TOOLS = [quick, slow, guarded]


async def approve(call):
    """Takes longer than any time-out, and gives one call the same answer each time."""
    await asyncio.sleep(700)
    ticket = call.arguments.get("ticket", call.name)
    if sum(ticket.encode()) % 3:
        log.get().approved.add(ticket)
    return ticket in log.get().approved


FAILURES = {"429", "500", "400", "overflow", "dropped stream", "ended stream", "silence"}


class Model:
    """A server's script. `trouble` is the chance of a fault in each reply."""

    def __init__(self, random, seed, most_calls=9):
        self.random, self.most_calls = random, most_calls
        self.trouble = random.choice([0, 0.1, 0.4])
        self.persistence = random.choice([0.5, 0.8, 1])
        self.fills = random.random() < 0.3
        self.injected = Counter()
        self._tickets = (f"{seed}-{n}" for n in itertools.count())

    def behave(self):
        self.trouble = self.persistence = 0

    def __call__(self, asked):
        random = self.random
        say = Say('{"value": 7}', fill=self.fills, delay=random.choice([0, 0.05, 1]))
        if asked.may_call and random.random() < self.persistence:
            say.text, say.calls = random.choice(["", "Let me see."]), self._calls(asked)
        if random.random() >= self.trouble:
            return say
        calls = self._calls(asked)
        name, arguments = calls[0]
        written = json.dumps({"name": name, "arguments": arguments})
        faults = {
            "429": lambda: fail(429, retry_after=random.choice([0, 2])),
            "500": lambda: fail(500),
            "400": lambda: fail(400),
            "overflow": lambda: fail(400, "The maximum context length is 3000 tokens."),
            "dropped stream": {"broken": "drop"},
            "ended stream": {"broken": "end"},
            "silence": {"delay": 1000},
            "no usage": {"report_usage": False},
            "cut off": {"cut_off": True},
            "empty": {"text": "", "calls": []},
            "wrong output": {"text": "Seven.", "calls": []},
            "written call": {"text": f"<tool_call>{written}</tool_call>", "calls": []},
            "call in prose": {"text": f"So:\n<tool_call>{written}</tool_call>", "calls": []},
            "unasked calls": {"calls": calls},
            "unknown tool": {"calls": [("no such tool", arguments), *calls[1:]]},
            "half arguments": {"calls": [*calls[1:], (name, '{"ticket": ')]},
            "wrong arguments": {"calls": [(name, {"ticket": [1]}), *calls[1:]]},
            "same ids": {"calls": [(random.choice(["", "same"]), *call) for call in calls]},
        }
        kind, fault = random.choice(list(faults.items()))
        self.injected[kind] += 1
        return fault() if callable(fault) else Say(**vars(say) | fault)

    def _calls(self, asked):
        count = min(self.most_calls, self.random.choice([1, 1, 2, 3, 9]))
        names = self.random.choices(asked.tools or ["quick"], k=count)
        return [(n, {"task" if n in AGENTS else "ticket": next(self._tickets)}) for n in names]
