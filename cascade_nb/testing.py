"""A stand-in for a model, to test tools and loops with. Every view labels it as scripted."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import TextDelta
from cascade_nb.core.messages import Reply, Request, Usage
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import compact_json, counted
from cascade_nb.exceptions import ProviderConfigurationError

Step = str | ToolCall | Sequence[ToolCall] | Reply
_BYTES_PER_TOKEN = 4


def call(name: str, /, **arguments: Any) -> ToolCall:
    """Write a tool call, as a step of a script or as a call that a test case should make.

    Args:
        name: The tool's name.
        **arguments: Its arguments.

    Example:
        ```python
        from datetime import date

        from cascade_nb.testing import call

        assert call("refund", order=5).arguments == {"order": 5}
        assert call("book", day=date(2024, 3, 31)).arguments == {"day": "2024-03-31"}
        assert call("refund", order=5, tax=float("nan")).arguments == {"order": 5, "tax": None}
        ```
    """
    from pydantic_core import to_jsonable_python  # A plain import loads no other library.

    # NaN is not JSON, and a call with arguments that cannot be read would match any other.
    plain = to_jsonable_python(arguments, inf_nan_mode="null", fallback=_from_numpy)
    return ToolCall("", name, compact_json(plain))


def _from_numpy(value: Any) -> Any:
    """A value that was taken from a frame is often numpy's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A call's arguments are JSON, which has no {type(value).__name__}.")
    return value.tolist()


class ScriptedModel(Provider):
    """A stand-in for a model, which replies from a script. Every view labels it as scripted.

    The place in a list is the number of replies in the history, so a script serves any number of
    runs. Where tools are forbidden it skips to the next text. `requests` keeps what was asked.

    Args:
        script: A list of steps, or a function from the `Request` to a step. A step is text, a
            `call(...)`, a list of calls, or a whole `Reply`.
        name: The views show it as scripted/NAME.
        price: Dollars per million input and output tokens, which are counted as bytes / 4.
        max_tokens: The output limit, at which a longer text is cut.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel

        scripted = ScriptedModel(["Hello."])
        assert Agent(model=scripted).run_sync("Hi.").output == "Hello."
        assert scripted.requests[0].messages[0].content == "Hi."
        ```
    """

    caption = "scripted, not a real model"
    is_live = False
    replayable = False  # The store could not tell when the script changes.

    def __init__(
        self,
        script: Sequence[Step] | Callable[[Request], Any],
        *,
        name: str = "model",
        price: tuple[float, float] = (0, 0),
        max_tokens: int = 4096,
    ) -> None:
        self.label = self.identity = f"scripted/{name}"
        self.max_tokens = max_tokens
        self.requests: list[Request] = []
        self._script = [script] if isinstance(script, str) else script
        self._price = Price.flat(*price)

    @property
    def price(self) -> Price:
        return self._price

    async def complete(self, request: Request, context: RunContext) -> Reply:
        self.requests.append(request)
        step = (
            self._script(request) if callable(self._script) else self._next(self._script, request)
        )
        reply = _as_reply(await step if inspect.isawaitable(step) else step)
        limit = request.max_tokens or self.max_tokens
        if len(reply.content) > limit * _BYTES_PER_TOKEN:
            reply = replace(
                reply, content=reply.content[: limit * _BYTES_PER_TOKEN], finish="length"
            )
        if reply.content:
            context.emit(TextDelta(reply.content))
        written = len(reply.content) + sum(len(repr(one)) for one in reply.tool_calls)
        output = min(limit, 1 + written // _BYTES_PER_TOKEN)
        usage = reply.usage or Usage(1 + self.size(request) // _BYTES_PER_TOKEN, output)
        return replace(reply, usage=usage)

    def _next(self, script: Sequence[Step], request: Request) -> Step:
        place = sum(message.role == "assistant" for message in request.messages)
        if request.tools_forbidden and not request.tools:  # Eager calls are not the model's.
            place -= sum(bool(message.tool_calls) for message in request.messages)
        for step in script[place:]:
            if not (request.tools_forbidden and _as_reply(step).tool_calls):
                return step
        raise ProviderConfigurationError(
            f"The script has {counted(len(script), 'step')} and none is left for this request. "
            "End it with a text answer."
        )

    def __repr__(self) -> str:
        return f"<ScriptedModel {self.label}>"


def _as_reply(step: Step) -> Reply:
    if isinstance(step, Reply):
        return step
    if isinstance(step, str):
        return Reply(step)
    calls = tuple(step) if isinstance(step, list | tuple) else (step,)
    if not all(isinstance(one, ToolCall) for one in calls):
        raise ProviderConfigurationError(
            f"A step is text, call(name, ...), a list of calls or a Reply, not {step!r:.80}."
        )
    return Reply(tool_calls=calls)
