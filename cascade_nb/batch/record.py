"""The methods record: how a batch's labels were made, as plain JSON that holds no secret."""

import hashlib
import platform
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from cascade_nb.batch.stage import Stage, temperature_of
from cascade_nb.batch.summary import Log, Summary
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import printable

_SETTINGS = (
    "concurrency sample seed details repeats retry_failed flatten explode join agree certainty"
)
#: The magic's `--system` as it was sent and as it was typed, so that no value enters the record.
unfilled_system: ContextVar[tuple[str, str]] = ContextVar("unfilled_system", default=("", ""))
_LIBRARIES = ("cascade_nb", "pydantic", "pandas", "polars", "openai", "anthropic", "xllamacpp")


def record_of(
    stage: Stage, helpers: Sequence[Stage], log: Log, settings: Mapping[str, Any]
) -> dict[str, Any]:
    plan, prompts, stages = stage.plan, stage.prompts, [*helpers, stage]
    rows = [row for one in stages for row in [*one.rows.values(), *one.interrupted.values()]]
    own = [row for row in rows if not row.shared]
    is_priced = all(one.is_priced for one in stages)
    summary, (first, last) = Summary([stage], helpers, log), log.replied or (None, None)
    dates = {
        "started": log.started,
        "finished": time.time(),
        "first_reply": first,
        "last_reply": last,
    }
    modules = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
    return {
        "template": prompts.template,
        "variables": {name: _described(text) for name, text in prompts.shared.items()},
        "instructions": plan.opening(()).system.replace(*unfilled_system.get()) or None,
        "schema": plan.output and plan.output.schema,
        "tools": [
            {"name": tool.name, "description": tool.description} for tool in plan.tools.values()
        ],
        "models": [_model(provider) for one in stages for provider in one.plan.providers],
        "settings": {name: _plain(settings.get(name)) for name in _SETTINGS.split()}
        | {
            "max_steps": plan.max_iterations,
            "max_result_chars": plan.max_result_chars,
            "min_confidence": plan.min_confidence,
            "replay": plan.store.mode if plan.store else "off",
        },
        "versions": {"python": platform.python_version()}
        | {name: getattr(module, "__version__", None) for name, module in modules.items()},
        "served_as": dict(
            sorted(Counter(one.model for one in stage.rows.values() if one.model).items())
        ),
        "dates": {
            name: at and datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
            for name, at in dates.items()
        },
        "ended_by": summary.ended_by or None,
        "counts": {
            "rows": len(stage.table),
            "rows_in_table": len(stage.table.whole),
            "draws": stage.draws,
            "statuses": summary.statuses,
            "replayed": sum(row.replayed for row in own),
            "shared": summary.shared,
            "cut": summary.cut,
            "input_tokens": sum(row.input_tokens or 0 for row in own),
            "output_tokens": sum(row.output_tokens or 0 for row in own),
        },
        "cost": {
            "paid": to_dollars(sum(row.paid for row in rows)) if is_priced else None,
            "first_paid": to_dollars(sum(row.cost for row in rows)) if is_priced else None,
            "projected": to_dollars(summary.cost_of_all) or None,
        },
    }


def _described(text: str) -> dict[str, Any]:
    """A frame's record goes into its files, so it holds a variable's size in place of its value.

    A long value, such as a codebook, also gets a hash. That of a short one would give it away.
    """
    hashed = hashlib.sha256(text.encode(errors="replace")).hexdigest() if len(text) > 100 else None
    return {"characters": len(text), "sha256": hashed}


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value  # numpy's numbers are not JSON.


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
