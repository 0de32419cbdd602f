"""Agents as tools, two deep, under faults. The inner two take their caller's store and approver."""

import asyncio
from collections import Counter
from fractions import Fraction

import cascade_nb
from cascade_nb import Agent, CascadeError, RunResult, tool
from tests.faults import cast, virtual
from tests.support.server import Service

MOST_RESUMPTIONS = 3


@tool(approval=True)
async def pays(ticket: str):
    with cast.logged(f"pay {ticket}"):
        await asyncio.sleep(0.2)
        return ticket


async def _run(agent, random, **options):
    task = asyncio.create_task(agent.run(**options, max_steps=2))
    if random.random() < 0.3:
        asyncio.get_running_loop().after_turns(1 + int(random.expovariate(1 / 60)), task.cancel)
    try:
        return await task
    except (CascadeError, asyncio.CancelledError) as error:
        return getattr(error, "partial", None) or options.get("after")


async def play(random, seed, store):
    """Returns what the scenario held."""
    server = Service(cast.Model(random, f"nested {seed}", most_calls=2))
    server.bytes_per_token = random.choice([1, 4])
    model = server.hosted(random.choice(virtual.PROFILES[:10]), timeout_seconds=20)
    clerk = Agent("clerk", model=model, tools=[pays, cast.slow])
    manager = Agent("manager", model=model, tools=[clerk, cast.quick])
    approve = random.choice(["later", cast.approve])
    replay = random.random() < 0.4 and store
    agent = Agent(model=model, tools=[manager, pays], approve=approve, replay=replay)
    budget, seen = round(random.uniform(0.02, 0.5), 4), Counter()
    virtual.service.set(server)
    cast.log.set(log := cast.Log(agent))
    with cascade_nb.run(budget=budget) as session:
        result = await _run(agent, random, prompt=f"Nested task {seed}")
        assert approve != "later" or not log.approved, "approval: somebody was asked"
        for _ in range(MOST_RESUMPTIONS):
            if result is None or result.status not in ("pending", "stopped"):
                break
            seen[f"nested {result.status}"] += 1
            carried = RunResult.from_json(result.to_json())
            result = await _run(agent.replace(approve=cast.approve), random, after=carried)
    assert len(asyncio.all_tasks()) == 1 and not log.active, "left running: a nested task"
    assert server.bill <= Fraction(str(budget)), "budget: the nested bill is over it"
    assert float(server.bill) <= session.summary()["cost"] + 1e-12, "budget: less is recorded"
    assert not (session.ledger.promised or session.ledger.waiting), "budget: a reservation leaked"
    paid = {ticket.removeprefix("pay ") for ticket in log.begun if ticket.startswith("pay ")}
    assert paid <= log.approved, "approval: a nested call ran without it"
    assert max(log.begun.values(), default=0) <= 1, f"ran twice: {log.begun.most_common(1)}"
    assert server.invalid == [], f"one result: refused as {server.invalid}"
    seen["nested two deep"] += any("slow" in asked.tools for asked in server.asked)
    return seen
