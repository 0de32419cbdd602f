"""`Model`: the class to extend for a model that the package does not know."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import replace

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.checks import is_number
from cascade_nb.core.context import RunContext
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import Reply, Request, Usage
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import CascadeError, ProviderConfigurationError, ProviderExecutionError
from cascade_nb.models.finishes import finish_of

_heirs: dict[str, str] = {}


class Model(ABC):
    """The base class for a model of your own: set `label`, and write `complete`.

    Budgets, replay, cascades and the view then apply to it. Set `price` for a budget to hold, and
    `version` for its replies to replay.

    Example:
        ```python
        from cascade_nb import Agent, Model, Reply

        class Shouter(Model):
            label = "shouter"

            async def complete(self, request, context):
                return Reply(request.messages[-1].content.upper())

        assert Agent(model=Shouter()).run_sync("hello").output == "HELLO"
        ```
    """

    #: The name that users see.
    label: str = ""
    #: Dollars per million tokens: (input, output), or with cache reads and writes too.
    price: tuple[float, ...] | None = None
    #: With it, replies replay. Change it with anything that can change a reply.
    version: str | None = None
    max_tokens: int = 4096
    #: False refuses images and PDFs before anything is spent.
    vision: bool = True
    #: How often to try again after a `ProviderExecutionError(..., retryable=True)`.
    retries: int = 2

    @abstractmethod
    async def complete(self, request: Request, context: RunContext) -> Reply:
        """One reply of at most `request.max_tokens`. `context.emit(TextDelta(text))` streams it."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"


class CustomProvider(Provider):
    # Nothing says that its prompts extend each other, so each is bounded by its bytes.
    append_only = False

    def __init__(self, model: Model) -> None:
        from cascade_nb.models.instances import InstanceState

        if problem := _problem(model):
            raise ProviderConfigurationError(f"{type(model).__name__}.{problem}.")
        self._model = model
        self.label, self.max_tokens = model.label, model.max_tokens
        self.vision, self.retries = model.vision, model.retries
        self.replayable = model.version is not None
        about = "custom", type(model).__qualname__, model.label, str(model.version)
        self._state = InstanceState.of(model)
        state = self._state.digest(model) if self.replayable else None
        self.identity = key_of(*about, model.max_tokens, state=state)
        self.identity_at_any_limit = key_of(*about, state=state)
        # Earlier releases kept one key for all instances. The first instance to ask takes it.
        released = key_of(*about, model.max_tokens)
        if _heirs.setdefault(released, self.identity) == self.identity:
            self.earlier_identities = [released]
        self._price = None if model.price is None else Price.flat(*model.price)

    @property
    def price(self) -> Price | None:
        return self._price

    async def complete(self, request: Request, context: RunContext) -> Reply:
        # With the wrap-up's note in `system`, a model that reads either of the two gets it.
        limit = request.max_tokens or self.max_tokens
        request = replace(request, system=request.instructions, wrap_up=None, max_tokens=limit)
        try:
            with self._state.answering(self._model):
                reply = await self._model.complete(request, context)
        except CascadeError:
            raise
        except Exception as error:
            cause = one_line(f"{type(error).__name__}: {error}", 300)
            raise ProviderExecutionError(f"{self.label} raised {cause}", billable=True) from error
        if remedy := _reply_problem(reply):
            returned = one_line(repr(reply), 120)
            raise ProviderConfigurationError(
                f"{type(self._model).__name__}.complete returned {returned}. {remedy}."
            )
        return replace(
            reply,
            content=reply.content or "",
            tool_calls=tuple(reply.tool_calls or ()),
            finish=finish_of(reply.finish or "stop"),
            usage=reply.usage and Usage(*map(int, reply.usage)),
        )


def _reply_problem(reply: object) -> str | None:
    if not (
        isinstance(reply, Reply) and isinstance(reply.content, str | None) and _is_usage(reply)
    ):
        return "Return Reply(text, usage=Usage(input_tokens, output_tokens))"
    calls = reply.tool_calls or ()
    if not (isinstance(calls, list | tuple) and all(isinstance(one, ToolCall) for one in calls)):
        return 'Give tool_calls as a list of ToolCall("", name, arguments)'
    return None


def _is_usage(reply: Reply) -> bool:
    usage = reply.usage
    return usage is None or (isinstance(usage, Usage) and all(map(is_number, usage)))


def _problem(model: Model) -> str | None:
    price = model.price
    if not (isinstance(model.label, str) and model.label.strip()):
        return 'label must be a name, as in label = "mine"'
    if not inspect.iscoroutinefunction(model.complete):
        return "complete must be defined with `async def`"
    if price is not None and not (
        isinstance(price, tuple | list) and len(price) in (2, 4) and all(map(is_number, price))
    ):
        return f"price is dollars per million tokens, such as (2, 10), not {price!r}"
    if not (isinstance(model.max_tokens, int) and is_number(model.max_tokens, 1)):
        return f"max_tokens must be a whole number of at least 1, not {model.max_tokens!r}"
    return None
