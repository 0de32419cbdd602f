"""A world without threads, sockets or waiting, so that a seed decides every step of a run."""

import asyncio
import functools
import importlib
import json
import selectors
from collections import defaultdict, deque
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from unittest import mock

import httpx2

from cascade_nb.layers import retry
from cascade_nb.models.wire import http
from cascade_nb.replay.store import store_at
from tests.support import services
from tests.support.protocols import WRITERS
from tests.support.server import CLOSING_EVENTS, Raw

#: The `Service` that requests go to.
service = ContextVar("service")
_jobs = deque()
MOST_TURNS = 200_000
#: Ollama is also asked for its window, which takes a socket.
PROFILES = [rules for rules in services.PROFILES if rules.provider != "ollama"]
PROFILES += services.WITH_OTHER_CHARGES


class Stuck(Exception):
    pass


class _Clock(selectors.SelectSelector):
    """Where a real loop would sleep, this moves the time on."""

    def __init__(self):
        super().__init__()
        self.now = 1.0
        self.turn = 0
        self.due = defaultdict(list)

    def select(self, timeout=None):
        self.turn += 1
        due = self.due.pop(self.turn, ())
        for action in due:
            action()
        if (timeout is None and not due) or self.turn > MOST_TURNS:
            raise Stuck("Deadlock." if timeout is None else "The run never ends.")
        self.now += 0 if due or not timeout else timeout + 1e-9
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(clock := _Clock())
        self.clock = clock
        self.complaints = []
        self.set_exception_handler(lambda _, context: self.complaints.append(context))

    def after_turns(self, turns, action):
        """Every await ends a turn of the loop, so counting turns can reach each of them."""
        self.clock.due[self.clock.turn + turns].append(action)

    def run(self, coroutine):
        http._billed_as.clear()  # Each scenario meets its deployments for the first time.
        try:
            with mock.patch("time.monotonic", lambda: self.clock.now):
                return self.run_until_complete(coroutine)
        finally:
            self.close()


async def _exchange(provider, connection, body, reader, silence):
    """Stands in for the SDK and the socket. The body and the events' reader are the real ones."""
    server = service.get()
    asked, reply = server.answer(provider.path, body, _lowered(connection.headers))
    if isinstance(reply, Raw):
        await asyncio.sleep(0.01)
        request = httpx2.Request("POST", server.url)
        response = httpx2.Response(reply.status, headers=reply.headers, request=request)
        error = importlib.import_module(provider.sdk).APIStatusError
        raise error("", response=response, body=json.loads(reply.body))
    turn = server.charge(asked, reply)
    events, reader.headers = WRITERS[asked.api](turn, True), turn.headers
    if reply.broken:
        events = events[: -CLOSING_EVENTS[asked.api] - 1]
    for part in (events[: len(events) // 2], events[len(events) // 2 :]):
        await asyncio.sleep(reply.delay)
        silence.restart()
        for event in part:
            if event != "[DONE]":
                reader.read_event(event)
    if reply.broken == "drop":
        raise httpx2.ReadError("")


def _lowered(headers):
    return {name.lower(): value for name, value in headers.items()}


async def _no_client(*_):
    return SimpleNamespace()


class _Job(Future):
    """Work for a thread. It is done in the loop's next turn, or as soon as it is waited for."""

    def __init__(self, job, *arguments):
        super().__init__()
        self._work = functools.partial(job, *arguments)
        _jobs.append(self)
        asyncio.get_running_loop().call_soon(self._run_up_to_here)

    def result(self, timeout=None):
        self._run_up_to_here()
        return super().result(0)

    def _run_up_to_here(self):
        while self in _jobs:
            if (job := _jobs.popleft()).set_running_or_notify_cancel():
                try:
                    job.set_result(job._work())
                except Exception as error:
                    job.set_exception(error)


async def _to_thread(job, *arguments):
    return await asyncio.wrap_future(_Job(job, *arguments))


@contextmanager
def in_process(store_path):
    """Requests go to `service`, and the store does its work on the loop, without syncing."""
    store = store_at(store_path)
    store._connect().executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
    with ExitStack() as stack:
        stack.callback(store._disconnect)
        spend = {"CASCADE_SPEND": str(store_path.with_name("spend.sqlite"))}
        stack.enter_context(mock.patch.dict("os.environ", spend))
        for owner, name, value in [
            (http.HttpProvider, "_exchange", _exchange),
            (http, "client_for", _no_client),
            (retry, "_jitter", SimpleNamespace(uniform=max)),
            (retry, "FIRST_DELAY_SECONDS", 0.5),
            (store, "_thread", SimpleNamespace(submit=_Job)),
            (asyncio, "to_thread", _to_thread),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield
