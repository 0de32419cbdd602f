"""Asking a model to think more or less, and sending its thinking back where that is allowed."""

from dataclasses import replace
from typing import Any

from cascade_nb.core.messages import Native, Reply, Request, Status
from cascade_nb.core.text import digest
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.profiles import Effort, Profile
from cascade_nb.models.wire.reader import Json

_OWN_SETTINGS = ("thinking", "reasoning", "reasoning_effort")
#: Room for a little thinking and an answer, at the lowest effort and where none can be set.
_LEAST_OUTPUT, _LEAST_OUTPUT_AT_FIXED_EFFORT = 1024, 2048


class Thinking:
    """What `effort` comes to for one model. `path` is where its protocol takes the word."""

    def __init__(self, config: ModelConfig, profile: Profile, path: tuple[str, ...]) -> None:
        self._efforts, self._path = profile.efforts, profile.effort_path or path
        extra = config.extra_body or {}
        #: Gemini refuses an effort beside a `thinking_config`.
        self.excludes_effort = _has_thinking_config(extra)
        self._asked = config.effort if self._efforts != {} and not self.excludes_effort else None
        own = [value for name, value in extra.items() if name in _OWN_SETTINGS]
        #: The effort for an answer that must fit in little room, if one is known to be taken.
        self._lowest: Effort | None = None
        if self.excludes_effort:
            self.is_on = True
        elif own:
            self.is_on = not any(word in str(own) for word in ("'disabled'", "'none'"))
        elif self._asked == "none":
            self.is_on = bool(self._efforts and self._efforts["none"] == self._efforts["low"])
        else:
            self.is_on = profile.thinks or self._asked is not None
            if self.is_on and (self._efforts or self._asked):
                self._lowest = "none" if self._efforts else "low"

    @property
    def least_output(self) -> int:
        return _LEAST_OUTPUT if self._lowest or self._asked else _LEAST_OUTPUT_AT_FIXED_EFFORT

    def fields(self, request: Request) -> Json:
        is_last_chance = request.wrap_up == Status.BUDGET or (
            request.wrap_up and request.max_tokens
        )
        if not (effort := (is_last_chance and self._lowest) or self._asked):
            return {}
        setting: Any = self._efforts[effort] if self._efforts else effort
        if isinstance(setting, str):
            for name in reversed(self._path):
                setting = {name: setting}
        return dict(setting)


def _has_thinking_config(fields: Any) -> bool:
    return isinstance(fields, dict) and (
        "thinking_config" in fields
        or any(_has_thinking_config(fields.get(name)) for name in ("extra_body", "google"))
    )


def unbound(payload: Any) -> Any:
    return payload["thinking"] if _binding(payload) else payload


def without_stale_thinking(request: Request, origin: str) -> tuple[Request, str]:
    """Each message keeps its thinking only if all before it is as it was when that was written.

    Also returns the fingerprint of the whole, to which the reply's thinking will be bound.
    """
    kept, prefix = [], request.head
    for message in request.messages:
        native = message.native
        is_stale = bool(native and native.origin == origin and _binding(native.payload) != prefix)
        kept.append(replace(message, native=None) if is_stale else message)
        prefix = digest([prefix, message.digest, is_stale])
    return replace(request, messages=tuple(kept)), prefix


def bound(reply: Reply, prefix: str) -> Reply:
    assert reply.native
    payload = {"bound_to": prefix, "thinking": reply.native.payload}
    return replace(reply, native=Native(reply.native.origin, payload))


def _binding(payload: Any) -> str | None:
    return payload.get("bound_to") if isinstance(payload, dict) else None
