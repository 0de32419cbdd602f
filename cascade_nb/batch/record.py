"""The methods record: how a batch's labels were made, as plain JSON that holds no secret."""

import math
import platform
import sys
import time
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.prompts import Prompts
from cascade_nb.core import events as ev
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import printable

_LIBRARIES = ("cascade_nb", "pydantic", "pandas", "polars", "openai", "anthropic", "xllamacpp")


class Dates:
    """When the batch ran, and when its replies were given, which for stored ones was earlier."""

    def __init__(self) -> None:
        self._started = time.time()
        self._first, self._last = math.inf, 0.0

    def hear(self, event: ev.Event) -> None:
        if isinstance(event, ev.Replayed):
            self._add(event.recorded_at)
        elif isinstance(event, ev.Replied) and not event.reply.replayed:
            self._add(event.time)

    def _add(self, moment: float) -> None:
        if moment:
            self._first, self._last = min(self._first, moment), max(self._last, moment)

    def record(self) -> dict[str, str | None]:
        moments = {
            "started": self._started,
            "finished": time.time(),
            "first_reply": self._last and self._first,
            "last_reply": self._last,
        }
        return {
            name: datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") if at else None
            for name, at in moments.items()
        }


def methods(plan: RunPlan, prompts: Prompts, options: MapOptions) -> dict[str, Any]:
    """The part of the record that is known before any row runs."""
    settings = {one.name: getattr(options, one.name) for one in fields(options)}
    del settings["variables"]
    settings["certainty"] = options.agree and options.certainty
    modules = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
    return {
        "template": prompts.template,
        "variables": prompts.shared,
        "instructions": plan.opening(()).system or None,
        "schema": plan.output and plan.output.schema,
        "tools": [
            {"name": tool.name, "description": tool.description} for tool in plan.tools.values()
        ],
        "models": list(map(_model, plan.providers)),
        "settings": settings
        | {
            "max_steps": plan.max_iterations,
            "max_result_chars": plan.max_result_chars,
            "min_confidence": plan.min_confidence,
            "replay": plan.store.mode if plan.store else "off",
        },
        "versions": {"python": platform.python_version()}
        | {name: getattr(module, "__version__", None) for name, module in modules.items()},
    }


def temperature_of(provider: Provider) -> float | None:
    """None where it is the server's own default."""
    config = getattr(provider, "config", None)
    if config is None:
        return None
    given: float | None = (config.extra_body or {}).get("temperature", config.temperature)
    return 0.0 if given is None and config.provider == "local" else given


def _model(provider: Provider) -> dict[str, Any]:
    config = getattr(provider, "config", None)
    # Only what is known to be no secret: a key can stand in an address's path, or in any text.
    return {
        "name": provider.label,
        "note": provider.caption or None,
        "host": urlsplit(getattr(provider, "base_url", "")).hostname,
        "temperature": temperature_of(provider),
        "max_tokens": provider.max_tokens,
        "effort": getattr(config, "effort", None),
        "extra_body": _without_text(getattr(config, "extra_body", None)),
        "fingerprint": provider.identity[:16],
    }


def _without_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {printable(str(name)): _without_text(one) for name, one in value.items()}
    return value if isinstance(value, int | float | None) else "…"
