"""Whole runs under faults, one scenario a seed: python -m tests.faults.simulation COUNT [FIRST]

A scenario mixes limits, a cascade, replay, approval, typed output, files and concurrent runs, under
each hosted service's rules and charges. The model fails and errs, tools hang, and runs are
cancelled at any await, some twice. Each scenario ends with a run under a budget with any settings,
and a quarter of them with agents that call agents.
"""

import asyncio
import itertools
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from random import Random

import cascade_nb
from cascade_nb import Agent, CascadeError, ToolExecutionConfig, events
from tests.faults import cast, nested, settings, virtual
from tests.support.server import Service

PRICES = [(0.1, 0.4), (2, 10), (5, 25)]
#: What the faults should make the user hear. Any other warning fails the scenario.
DUE_WARNINGS = re.compile(
    r"(Agent '\w+': )*(The answer holds a tool call written as text|The reply was cut at"
    r"|A rate limit was met|Agent '\w+' met )"
)


class Run:
    """One call of `Agent.run`, with the checks that are due at the moment that it ends."""

    def __init__(self, agent, log, options):
        self.log, self.events, self.stopped_at, self.result = log, [], None, None
        self.stop_on_event = None
        self.task = asyncio.create_task(self._run(agent, options))

    def stop(self):
        if self.events and self.task.cancel() and self.stopped_at is None:
            self.stopped_at = len(self.events)

    def _hear(self, event):
        self.events.append(event)
        if len(self.events) == self.stop_on_event and not isinstance(event, events.RunFinished):
            asyncio.get_running_loop().call_soon(self.stop)

    async def _run(self, agent, options):
        cast.log.set(self.log)
        try:
            self.result = await agent.run(**options, on_event=self._hear)
        except (CascadeError, asyncio.CancelledError) as error:
            self.result = error.partial
        assert not self.log.active, "left running: a tool outlived its run"

    def check(self):
        result, log = self.result, self.log
        assert isinstance(self.events[-1], events.RunFinished), "left running: a late event"
        if self.stopped_at is not None:
            assert result.status == "stopped", "left running: a stop was lost"
            late = [e for e in self.events[self.stopped_at :] if isinstance(e, events.RequestSent)]
            assert not late, "left running: a request followed a stop"
        assert result.output is not None or result.reason, "result: no answer and no reason"

        called = [call.id for message in result.messages for call in message.tool_calls]
        answered = [message.call_id for message in result.messages if message.role == "tool"]
        assert called == answered and len(set(called)) == len(called), "one result: in the history"
        made = [c.id for e in self.of(events.Replied) for c in e.reply.tool_calls]
        assert made == [one.call_id for one in result.tool_results], "one result: in tool_results"
        reported = [e.result.call_id for e in self.of(events.ToolFinished)]
        assert sorted(reported) == sorted(made), "one result: in the events"

        for one in result.tool_results:
            ticket = str(one.arguments.get("ticket", one.tool_name))
            if one.state == "invalid" or one.cached_at:
                continue
            assert (one.state == "ok") == (ticket in log.ended), f"one result: {one} is untrue"
            assert one.state != "timeout" or one.tool_name == "hangs", "approval: its wait counted"
            if one.tool_name == "guarded" and log.begun[ticket]:
                assert ticket in log.approved, "approval: a call ran without it"

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


class Scenario:
    def __init__(self, seed, store):
        random = self.random = Random(seed)
        self.seed, self.store = seed, store
        self.model = cast.Model(random, seed)
        self.server = Service(self.model)
        self.server.bytes_per_token = random.choice([1, 4])
        self.limits = {
            "budget": self._sometimes(0.7, round(random.uniform(0, 0.6) ** 3, 5)),
            "max_tool_calls": self._sometimes(0.4, random.randrange(8)),
            "max_seconds": self._sometimes(0.2, random.choice([0, 0.1, 1, 2, 6, 800])),
        }
        self.eager = random.random() < 0.1
        self.replay = random.random() < 0.4
        prices = sorted(random.sample(PRICES, random.choice([1, 1, 2, 3])))
        profiles = random.sample(virtual.PROFILES, len(prices))
        self.server.prices = {one.name: price for one, price in zip(profiles, prices, strict=True)}
        models = [
            self.server.hosted(
                rules,
                max_tokens=4096 if rules.default_effort else random.choice([300, 4096]),
                context_window=self._sometimes(0.1, 3000),
                timeout_seconds=20,
                extra_body=settings.admitted(rules, random),
            )
            for rules in profiles
        ]
        files = self._sometimes(0.4, cast.files_for(profiles)) or []
        self.agent = Agent(
            model=models,
            tools=random.sample(cast.EAGER_TOOLS if self.eager else cast.TOOLS, 4),
            tool_execution=ToolExecutionConfig("legacy_eager" if self.eager else "llm_select"),
            replay=self.replay and store,
            approve=cast.approve,
            vision=bool(files),
        )
        self.inner = Agent(
            model=models[0], tools=cast.INNER_TOOLS, replay=self.agent.replay, approve=cast.approve
        )
        self.options = {"max_steps": random.randint(1, 4), "output": self._sometimes(0.1, int)}
        count = random.choice([1, 1, 1, 2, 3])
        self.prompts = [f"Task {seed}-{random.randrange(count)}" for _ in range(count)]
        if files and random.random() < 0.7:
            self.prompts = [[prompt, random.choice(files)] for prompt in self.prompts]
        self.seen = Counter(cascade=len(models) > 1, replay=self.replay, eager=self.eager)

    def _sometimes(self, chance, value):
        return value if self.random.random() < chance else None

    async def play(self):
        virtual.service.set(self.server)
        runs = await self._under_limits(stops=True)
        self.seen.update(f"ended {run.result.status}" for run in runs)
        self.seen.update(f"call {one.state}" for run in runs for one in run.result.tool_results)
        self.seen.update(self.model.injected, runs=len(runs))
        self.seen["files sent"] += sum(len(asked.files) for asked in self.server.asked)
        if self._must_replay(runs):
            sent, first = len(self.server.asked), runs[0]
            [again] = await self._under_limits(stops=False)
            if _a_rival_took_a_call(first, again):
                self.seen["replayed with the cap shared out anew"] += 1
            else:
                assert len(self.server.asked) == sent, "replay: a request was sent"
                assert _outcome(again.result) == _outcome(first.result), "replay: differs"
                self.seen["replayed"] += 1
        self.model.behave()
        for run in runs:
            await self._resume(run)
        self.seen[f"settings {await settings.one_run_under_a_budget(self.random)}"] += 1
        if self.random.random() < 0.25:
            self.seen += await nested.play(self.random, self.seed, self.store)
        assert self.server.invalid == [], f"one result: refused as {self.server.invalid}"

    async def _under_limits(self, stops):
        billed = self.server.bill
        with cascade_nb.run(**self.limits) as session:
            runs = [
                Run(self.agent, cast.Log(self.inner), self.options | {"prompt": prompt})
                for prompt in self.prompts
            ]
            for run in runs if stops else ():
                self._plan_stops(run)
            await self._finish(runs)
        self._check_books(session, runs, self.server.bill - billed)
        return runs

    def _plan_stops(self, run):
        random, loop = self.random, asyncio.get_running_loop()

        def stop():
            run.stop()
            if twice:
                loop.after_turns(random.randint(1, 6), run.stop)

        twice, way = random.random() < 0.5, random.random()
        if way < 0.35:
            loop.after_turns(1 + int(random.expovariate(1 / 20)), stop)
        elif way < 0.5:
            run.stop_on_event = random.randint(1, 20)
        self.seen["stops twice"] += twice and way < 0.35

    async def _finish(self, runs):
        await asyncio.gather(*(run.task for run in runs))
        assert len(asyncio.all_tasks()) == 1, "left running: a task"
        for run in runs:
            run.check()

    def _check_books(self, session, runs, bill):
        summary, budget = session.summary(), self.limits["budget"]
        assert float(bill) <= summary["cost"], "budget: less is recorded than was billed"
        if ledger := session.ledger:
            assert bill <= Fraction(str(budget)), "budget: the bill is over it"
            assert not (ledger.promised or ledger.waiting), "budget: a reservation leaked"
        if allowance := session.allowance:
            ran = summary["tool_calls"] + summary["tool_calls_cached"]
            assert sum(run.log.begun.total() for run in runs) <= allowance.limit, "cap: exceeded"
            assert allowance.used == ran, "cap: a call that never began was counted"

    def _must_replay(self, runs):
        """Failures are not stored, and time and rivals for a limit need not fall alike twice."""
        is_repeatable = self.replay and len(runs) == 1 and self.limits["max_seconds"] is None
        is_calm = not (self.model.injected.keys() & cast.FAILURES or runs[0].log.has_failed_helper)
        return is_repeatable and is_calm and runs[0].result.status not in ("stopped", "failed")

    async def _resume(self, run):
        before, log = run.result, run.log
        history, ended = list(before.messages), {t: log.begun[t] for t in log.ended}
        prompt = "Anything else?" if before.status == "completed" else None
        if prompt and self.eager:  # A new prompt runs the tools again, as it should.
            return
        # Another prompt, for a store holds the bad replies too.
        agent = self.agent.replace(instructions="Go on.")
        options = {"prompt": prompt, "after": before, "max_steps": 2}  # Unstarted calls take one.
        resumed = Run(agent, log, self.options | options)
        await self._finish([resumed])
        assert resumed.result.status == "completed", f"resume: {resumed.result.reason}"
        assert before.messages == history, "resume: the earlier result changed"
        kept = [message for message in history if message.role == "tool" and not message.unfinished]
        assert all(message in resumed.result.messages for message in kept), "resume: work was lost"
        assert all(log.begun[ticket] == count for ticket, count in ended.items()), "ran twice"
        assert self.eager or max(log.begun.values(), default=0) <= 1, "ran twice"


def _a_rival_took_a_call(first, again):
    """The exception of replay.md, "Budgets": an agent inside a tool competes for the cap.

    Its stored reply comes at once, so a call of its that was capped can now be in time.
    """

    def inner_calls(run, state):
        inner = [event.innermost for event in run.of(events.Nested)]
        results = [one.result for one in inner if isinstance(one, events.ToolFinished)]
        return {str(one.arguments) for one in results if one.state == state}

    return bool(inner_calls(first, "capped") & inner_calls(again, "ok"))


def _outcome(result):
    """A budget's reason is worded differently after a replay, so only its presence is compared."""
    return result.status, [replace(m, shortfall=bool(m.shortfall)) for m in result.messages]


def simulate(seeds, folder):
    """Returns what the scenarios held, and the traceback of each seed that failed."""
    seen, failures, store = Counter(), {}, Path(folder, "replay.sqlite")
    with virtual.in_process(store), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        for seed in seeds:
            scenario, loop = Scenario(seed, store), virtual.VirtualLoop()
            try:
                loop.run(scenario.play())
                said = [str(w.message) for w in warned if w.category is RuntimeWarning]
                left = loop.complaints + [text for text in said if not DUE_WARNINGS.match(text)]
                assert not left, f"left running: {left[0]}"
            except Exception:
                failures[seed] = traceback.format_exc()
            warned.clear()
            seen += scenario.seen
    return seen, failures


def main(count, first=0):
    with tempfile.TemporaryDirectory() as folder:
        seen, failures = simulate(range(first, first + count), folder)
    print(", ".join(f"{name}: {number:,}" for name, number in sorted(seen.items())))

    def kind(seed):
        return failures[seed].strip().split("\n")[-1][:60]

    for _, group in itertools.groupby(sorted(failures, key=kind), kind):
        seeds = list(group)
        print(f"\nSeeds {seeds[:5]}, of {len(seeds)}:\n{failures[seeds[0]][-700:]}")
    print(f"{count:,} scenarios, {len(failures):,} failed, {time.process_time():.0f} s of CPU")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
