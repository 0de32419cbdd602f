"""A server's complaint, as an error that names the cause and the remedy."""

import email.utils
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ContextWindowError, ProviderAccessError, ProviderExecutionError
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.credentials import key_source

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens|request_too_large|reduce the length",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"(?:context length (?:is|of)|context size \(|allowed \(|>) ?(\d{3,9})")
_STATUS_OF_TYPE = {"overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429}


class ServerError(Exception):
    """An error that arrived inside a reply whose status was 200."""

    def __init__(self, body: Any) -> None:
        self.body = body


def explain(
    config: ModelConfig,
    status: int | None,
    body: Any,
    headers: Mapping[str, str],
    hide_keys: Callable[[str], str],
) -> ProviderExecutionError:
    """`status` is None for an error inside an accepted reply, which may have been billed."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    details = body if isinstance(body, dict) else {}
    said = hide_keys(str(details.get("message") or body or "no reason was given"))
    said = one_line(said, 400).rstrip(".")
    kinds = [str(details.get(name)) for name in ("code", "type", "status_code")]
    billable = status is None
    if status is None:
        codes = (int(k) if re.fullmatch(r"[45]\d\d", k) else _STATUS_OF_TYPE.get(k) for k in kinds)
        status = next(filter(None, codes), 400 if "invalid_request_error" in kinds else 500)
    message = f"{config.label} answered {status}: {said}."

    if status in (401, 403):
        remedy = f"Check the key in {key_source(config)}."
    elif status == 402 or "insufficient_quota" in kinds or "credit balance" in said:
        remedy = "Add credit to the account, or choose another model."
    elif status == 404 or "model_not_found" in kinds:
        remedy = "Check the model's name" + (" and base_url." if config.base_url else ".")
    else:
        remedy = ""
    error: ProviderExecutionError
    if remedy:
        error = ProviderAccessError(f"{message} {remedy}")
    elif status != 429 and (status == 413 or _OVERFLOW.search(f"{said} {kinds}")):
        window = _WINDOW.search(said)
        error = ContextWindowError(message, int(window[1]) if window else None)
    elif status in (408, 429) or status >= 500:
        error = ProviderExecutionError(message, retryable=True, retry_after=_retry_after(headers))
    else:
        error = ProviderExecutionError(f"{message} Change the request or the model's settings.")
    error.status_code, error.billable = status, billable
    return error


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return None
