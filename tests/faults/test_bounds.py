"""The bound of a request covers the bytes that leave, on every service and for every kind.

The server bills one token for each byte, which is the most that a tokenizer can.
"""

import os
import warnings
from collections import Counter
from contextlib import suppress
from random import Random
from typing import Literal

import pydantic

import cascade_nb
from cascade_nb import Agent, OutputValidationError, Tool
from cascade_nb.budget.fitting import MARGIN
from cascade_nb.budget.ledger import Account
from tests.faults import cast, virtual
from tests.support.server import Say, Service
from tests.support.services import WITH_OTHER_CHARGES

#: Those left out differ in fees and in output, which the simulation covers, and not in input.
PROFILES = [rules for rules in virtual.PROFILES if rules not in WITH_OTHER_CHARGES]
SEEDS = int(os.environ.get("BOUND_SEEDS", 12))
#: The margin is for what a provider adds unseen. Our own punctuation may take this much of it.
PUNCTUATION = 150
ALPHABETS = ["ab ", '"\\\n\t', "\x01\x02", "é€", "😀", "\ud800x"]
KINDS = [
    *("first", "later", "wrap-up", "typed wrap-up", "repair", "follow-up", "after a wrap-up"),
    *("shortened", "cut by the budget", "asked about a written call"),
]


def text(random, most=3000):
    return "x" + random.choice(ALPHABETS) * random.choice([0, 1, 50, most // 3])


class Conversation:
    def __init__(self, rules, seed):
        random = self.random = Random(f"{rules} {seed}")
        self.server = Service(self._reply)
        self.server.bytes_per_token = 1
        labels = tuple(f"label_{n}" for n in range(random.choice([2, 300])))
        typed = pydantic.create_model("Typed", value=(Literal[labels], ...))
        self.output = random.choice([None, Literal[labels], typed])
        others = [random.choice(PROFILES)] if random.random() < 0.2 else []
        tiers = list({one.name: one for one in [rules, *others]}.values())
        self.files = cast.files_for(tiers)
        window = random.choice([None, None, 6000])
        self.agent = Agent(
            model=[self.server.hosted(one, context_window=window) for one in tiers],
            instructions=random.choice([None, text(random)]),
            tools=[self._tool(n) for n in range(random.choice([0, 1, 1, 4]))],
            vision=bool(self.files),
            accept=lambda draft: random.random() < 0.6,
        )

    def _tool(self, number):
        random = self.random
        properties = {"text": {"type": "string", "description": text(random)}}

        def run(_):
            is_picture = self.files and random.random() < 0.3
            return random.choice(self.files) if is_picture else text(random, 9000)

        return Tool(f"tool_{number}", text(random), {"properties": properties}, run)

    def _reply(self, asked):
        random = self.random
        if asked.may_call and random.random() < 0.7:
            names = random.choices(asked.tools, k=random.choice([1, 2, 12]))
            made = [(name, {"text": text(random, 100)}) for name in names]
            return Say(random.choice(["", "I see."]), made, report_usage=random.random() < 0.9)
        written = 'So:\n<tool_call>{"name": "tool_0"}</tool_call>'
        return random.choice(['{"value": "label_1"}', "No JSON. " * 100, written])

    async def play(self):
        virtual.service.set(self.server)
        random, result = self.random, None
        for _ in range(3):
            prompt = [text(random), *random.choices(self.files, k=bool(self.files) * 2)]
            prompt = prompt[: random.choice([1, 1, 3])]
            options = {"max_steps": random.randint(1, 3), "output": self.output, "after": result}
            with (
                cascade_nb.run(budget=random.choice([0.1, 0.2, 50])),
                suppress(OutputValidationError),
            ):
                result = await self.agent.run(prompt, **options)


def kinds_of(plan):
    request, last = plan.request, plan.request.messages[-1]
    is_repair = last.content.startswith("That is not valid")
    is_nudge = last.content.startswith("You wrote a tool call")
    is_follow_up = last.role == "user" and len(request.messages) > 1 and not (is_repair or is_nudge)
    roles = [message.role for message in request.messages[-3:]]
    found = {
        "first": len(request.messages) == 1,
        "later": last.role == "tool" and request.may_call_tools,
        "wrap-up": request.wrap_up,
        "typed wrap-up": request.wrap_up and request.output_schema and request.tools,
        "repair": is_repair,
        "follow-up": is_follow_up,
        "after a wrap-up": is_follow_up and roles == ["tool", "assistant", "user"],
        "shortened": request.shortened and not plan.results_cut,
        "cut by the budget": plan.results_cut,
        "asked about a written call": is_nudge,
        "a file in a prompt": any(m.files and m.role == "user" for m in request.messages),
        "a file in a result": any(m.files and m.role == "tool" for m in request.messages),
    }
    return [kind for kind, is_so in found.items() if is_so]


def uncovered(rules, seeds, monkeypatch, folder):
    """Each request that was over its bound, and a count of the kinds that were sent."""
    seen, over, plans = Counter(), [], []
    reserve, charge = Account.reserve, Service.charge

    async def noted(account, fit, *rest):
        plans.append(await reserve(account, fit, *rest))
        return plans[-1]

    def checked(server, asked, say):
        seen.update(kinds := kinds_of(plans[-1]))
        excess = asked.size + asked.file_tokens - (plans[-1].input_bound - MARGIN)
        if excess > PUNCTUATION:
            over.append((seed, kinds, excess))
        return charge(server, asked, say)

    monkeypatch.setattr(Account, "reserve", noted)
    monkeypatch.setattr(Service, "charge", checked)
    with virtual.in_process(folder / "store"), warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            conversation = Conversation(rules, seed)
            virtual.VirtualLoop().run(conversation.play())
            assert conversation.server.invalid == [], seed
    return over, seen


def test_the_bound_covers_what_leaves(monkeypatch, tmp_path):
    seen = Counter()
    for rules in PROFILES:
        with monkeypatch.context() as patch:
            over, kinds = uncovered(rules, range(SEEDS), patch, tmp_path)
        assert over == [], rules
        seen.update((rules.api, kind) for kind in kinds)
    due = [*KINDS, "a file in a prompt", "a file in a result"]
    assert {(rules.api, kind) for rules in PROFILES for kind in due} - seen.keys() == set()


def test_it_notices_a_response_format_that_is_left_out(monkeypatch, tmp_path):
    monkeypatch.setattr("cascade_nb.budget.fitting.format_size", lambda *_: 0)
    assert uncovered(PROFILES[-1], range(30), monkeypatch, tmp_path)[0]
