"""A run's settings, resolved and checked, and the layers that they call for."""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor as Pool
from dataclasses import dataclass

from cascade_nb.budget.cap import Capped
from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import Approver
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Executor, Provider, Responder
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.layers.approval import Approved
from cascade_nb.layers.cascade import Cascade, Judge, Tier
from cascade_nb.layers.retry import Retrying
from cascade_nb.layers.typed import OutputType, Typed
from cascade_nb.layers.validation import Validated, find_mistake
from cascade_nb.layers.vision import Seeing
from cascade_nb.layers.window import Windowed
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.fingerprint import fingerprint
from cascade_nb.replay.replies import Replaying
from cascade_nb.replay.tool_results import Cached
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.runner import Runner


@dataclass(frozen=True)
class RunPlan:
    providers: Sequence[Provider]
    system: str
    tools: Mapping[str, Tool]
    pool: Pool | None
    eager: bool
    max_iterations: int
    max_result_chars: int
    output: OutputType | None
    store: StoreAccess | None
    approve: Approver | None
    accept: Callable[[Reply], object] | None
    min_confidence: float | None
    vision: bool = False
    agent_name: str = ""
    #: Which of a row's independent draws this is.
    draw: int = 0
    raise_tool_errors: bool = False
    #: A batch retries for itself, so that all its rows pause together.
    caller_retries: bool = False

    def opening(self, messages: tuple[Message, ...]) -> Request:
        parts = [self.system, self.output.instructions if self.output else ""]
        return Request(
            messages,
            system="\n\n".join(filter(None, parts)),
            tools=() if self.eager else tuple(tool.spec for tool in self.tools.values()),
            tools_forbidden=self.eager,
            output_schema=self.output.schema if self.output else None,
            draw=self.draw,
        )

    def check_sight(self, messages: Sequence[Message]) -> None:
        """Refuse, before anything is spent, what a model is known not to take."""
        for provider in self.providers:
            for message in messages:
                for file in message.files:
                    provider.check_file(file)
            if self.vision and provider.vision is False:
                raise ProviderConfigurationError(
                    f"{provider.label} cannot see images. Name a model that can, or turn off "
                    "vision= (--vision)."
                )

    def model_stack(self, account: Account) -> tuple[Responder, Budgeted]:
        """typed output → cascade → (replay → window → retry → budget → provider) for each tier.

        Also returns the first tier's budget layer.
        """
        budgets = [Budgeted(provider, account, self.providers[0]) for provider in self.providers]
        tiers = [Tier(one.provider, self._tier(one, one is budgets[-1])) for one in budgets]
        model = tiers[0].model
        if len(tiers) > 1:
            mistakes = functools.partial(find_mistake, self.tools)
            judge = Judge(mistakes, self.output, self.min_confidence, self.accept)
            replayable = all(provider.replayable for provider in self.providers)
            model = Cascade(tiers, judge, account, self.store if replayable else None)
        return Typed(model, self.output) if self.output else model, budgets[0]

    def _tier(self, budget: Budgeted, is_last: bool) -> Responder:
        provider = budget.provider
        retries = 0 if self.caller_retries and is_last else provider.retries
        model = Windowed(Retrying(budget, retries), provider)
        if self.store and provider.replayable:
            return Replaying(model, budget, self.store, is_last)
        return model

    def tool_stack(self, tools: Mapping[str, Tool]) -> Executor:
        """validation → cache → vision → approval → cap → time-out and handler."""

        def key_of(call: ToolCall) -> str | None:
            tool = tools[call.name]
            return fingerprint(tool, call, self.max_result_chars) if tool.cache else None

        runner = Capped(Runner(tools, self.pool, self.max_result_chars))
        stack: Executor = Approved(runner, tools, self.approve)
        if self.vision:
            stack = Seeing(stack)
        if self.store:
            stack = Cached(stack, self.store, key_of)
        return Validated(stack, tools)
