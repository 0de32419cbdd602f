"""A failed exchange, as an error that names the cause and the remedy."""

import email.utils
import functools
import importlib
import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import (
    ContextWindowError,
    MinuteLimitError,
    ProviderAccessError,
    ProviderExecutionError,
)
from cascade_nb.models.config import ModelConfig, public_url
from cascade_nb.models.credentials import key_source, redacted
from cascade_nb.models.wire.clients import Connection, NotSent
from cascade_nb.models.wire.reader import ReplyTooLarge, ServerError, Unfinished

#: Signs in an error's body that no retry will help, whatever its status, with the remedy.
_ACCOUNT_SIGNS = (
    # Gemini's bad key is a 400: pydantic-ai's _model_errors.py.
    (
        r"API_KEY_INVALID|API key not valid|API key expired|invalid_api_key",
        "Check the key in {key}.",
    ),
    # OpenAI's guide to error codes, and Anthropic's to rate limits.
    (
        r"(spend|usage|billing_hard)_limit_(exceeded|reached)|specified .{0,20}API usage limits",
        "Raise the account's spending limit, or choose another model.",
    ),
    (
        r"insufficient_quota|credit[ _]balance|billing_error",
        "Add credit to the account, or choose another model.",
    ),
    # OpenRouter's, when the ceiling that a budget sends rules out every host.
    (
        r"No endpoints found.*max.price",
        "Give the model's true price=, and any fee for a request in "
        'extra_body={{"provider": {{"max_price": {{"request": 0.02}}}}}}.',
    ),
    # Gemini's QuotaFailure.
    (r"quotaId\W+\w*PerDay", "The day's quota is used up. Wait for it, or choose another model."),
)
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens|request_too_large|reduce the length"
    r"|maximum prompt length|range of input length",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:(?:context|prompt) length (?:is|of|\()|context size \(|allowed \(|>) ?(\d[\d,]{2,10})"
)
#: A wait in an error's text: Gemini's RetryInfo, and the messages of OpenAI, Groq and Azure.
_SAID_WAIT = re.compile(
    r"(?:retryDelay\W+|try again in |retry (?:after|in) )((?:[\d.]+ ?[a-z]+)+)", re.I
)
_SECONDS_IN = {
    "ms": 0.001,
    "mil": 0.001,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hou": 3600,
}
# Groq's 413 and OpenAI's 429, when one request with its output limit is over a minute's tokens.
_OVER_A_MINUTE = re.compile(r"Request too large.*tokens per min.*?Limit (\d{3,9})")
#: The status that an error inside a reply stands for. The 400s: openai/types/responses.
_STATUS_OF_KIND = (
    ("overloaded_error", 529),
    (r"rate_limit\w*|too_many_requests|insufficient_quota|throttlingException", 429),
    (r"invalid_\w+|\w+_policy\w*|\w*image\w*|data_residency_mismatch|validationException", 400),
)
#: A gateway gave up on the model, which may have gone on and billed. LiteLLM's is 408.
_GATEWAY_FAILURES = (408, 502, 504, 520, 524, 598, 599)
_PLAIN_HEADERS = re.compile(
    r"accept.*|content-.*|host|connection|user-agent|x-stainless.*|.*-version"
)


def details_of(error: Exception) -> dict[str, Any]:
    """The error object that the server sent, if it sent one."""
    body = getattr(error, "body", None)
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body}


def explain(
    error: Exception, connection: Connection, base_url: str, has_output: bool
) -> ProviderExecutionError:
    import httpx2

    config = connection.config
    sdk = importlib.import_module(config.preset.sdk)
    label, address = config.label, public_url(base_url)
    sent = error.request.headers if isinstance(error, sdk.APIError) else {}
    pairs = [*sent.items(), *connection.headers.items()]
    secrets = [value for name, value in pairs if not _PLAIN_HEADERS.fullmatch(name.lower())]
    # The openai SDK takes the credentials out of a failed request, so ask the client too.
    held = vars(connection.client).items()
    secrets += [v for name, v in held if isinstance(v, str) and re.search("key|token", name)]
    hide = functools.partial(redacted, base_url=base_url, header_values=set(secrets) - {"none"})
    if isinstance(error, sdk.APIConnectionError):
        error = error.__cause__ if isinstance(error.__cause__, Exception) else OSError()
    if isinstance(error, ServerError | sdk.APIError):
        response = getattr(error, "response", None)
        status = response.status_code if response and response.status_code != 200 else None
        headers = response.headers if response else {}
        refusal = _refusal(config, status, details_of(error), headers, hide)
        # A limit is checked before the model runs, even where the stream has been opened.
        refusal.billable &= has_output or refusal.status_code != 429
        return refusal
    if isinstance(error, NotSent):
        return ProviderAccessError(
            f"The client of {label} sent nothing. It raised {hide(str(error))}"
        )
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _distrust(config, address, cause)
    if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        message = f"{label} could not be reached at {address}. Check the address and network."
        return ProviderExecutionError(message, retryable=True)
    if isinstance(error, ReplyTooLarge):
        message = f"{label} sent a reply of more than {error}, the limit. Ask for less at once."
        return ProviderExecutionError(message, billable=True)
    if isinstance(error, TimeoutError):
        seconds = config.timeout_seconds
        message = f"{label} sent nothing for {seconds:g} s. Raise timeout_seconds if it is slow."
    elif isinstance(error, Unfinished | httpx2.TransportError | OSError):
        message = f"The reply from {label} broke off before it was complete."
    else:
        message = (
            f"{label} sent a reply that cannot be read ({type(error).__name__}). "
            f"Check that {address} speaks the {config.preset.protocol} protocol."
        )
    return ProviderExecutionError(message, retryable=True, billable=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _distrust(
    config: ModelConfig, address: str, error: ssl.SSLCertVerificationError
) -> ProviderAccessError:
    cause = str(getattr(error, "verify_message", None) or error).rstrip(".")
    remedy = (
        "If your organisation signs its own certificates, set os.environ['SSL_CERT_FILE'] to the "
        f"PEM file of its authority{', make the client anew' * (config.client is not None)}, "
        "and run this again."
    )
    if re.search("mismatch|expired", cause):
        remedy = "Check the address, or tell whoever runs the server."
    return ProviderAccessError(f"The certificate of {address} is not trusted: {cause}. {remedy}")


def _refusal(
    config: ModelConfig,
    status: int | None,
    details: dict[str, Any],
    headers: Mapping[str, str],
    hide: Callable[[str], str],
) -> ProviderExecutionError:
    """`status` is None for an error inside an accepted reply, which may have been billed."""
    said = one_line(hide(_reason(details)), 400).rstrip(".")
    kinds = [str(details.get(name)) for name in ("code", "type", "status_code")]
    whole = str({name: value for name, value in details.items() if name != "failed_generation"})
    billable = status is None or status in _GATEWAY_FAILURES
    status = status or _status_of(kinds)
    message = f"{config.label} answered {status}: {said}."

    remedies = (remedy for sign, remedy in _ACCOUNT_SIGNS if re.search(sign, whole))
    error: ProviderExecutionError
    if remedy := next(remedies, None) or _remedy_for(config, status, kinds):
        error = ProviderAccessError(f"{message} {remedy.format(key=key_source(config))}")
    elif limit := _OVER_A_MINUTE.search(said):
        error = MinuteLimitError(message, int(limit[1]))
    elif status != 429 and (status == 413 or _OVERFLOW.search(f"{said} {kinds}")):
        window = _WINDOW.search(said)
        error = ContextWindowError(message, int(window[1].replace(",", "")) if window else None)
    elif status in (408, 429) or status >= 500:
        error = ProviderExecutionError(message, retryable=True, retry_after=_wait(headers, whole))
    elif "failed_generation" in details:  # The model wrote what the server could not read.
        error, billable = ProviderExecutionError(message, retryable=True), True
    else:
        error = ProviderExecutionError(f"{message} Change the request or the model's settings.")
    error.status_code, error.billable = status, billable
    return error


def is_overflow(error: Exception) -> bool:
    return bool(_OVERFLOW.search(str(details_of(error))))


def _reason(details: dict[str, Any]) -> str:
    said = details.get("message") or (details if len(details) > 1 else None)
    said = str(said or next(iter(details.values()), None) or "no reason was given")
    metadata = details.get("metadata")
    # OpenRouter says "Provider returned error", and keeps that provider's own words here.
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        with suppress(ValueError, TypeError, RecursionError):
            raw = json.loads(raw)
        return f"{said}: {details_of(ServerError(raw)).get('message') or raw}"
    return said


def _status_of(kinds: list[str]) -> int:
    for kind in kinds:
        if re.fullmatch(r"[45]\d\d", kind):
            return int(kind)
        for pattern, status in _STATUS_OF_KIND:
            if re.fullmatch(pattern, kind):
                return status
    return 500


def _remedy_for(config: ModelConfig, status: int, kinds: list[str]) -> str | None:
    if status in (401, 403):
        return "Check the key in {key}."
    if status == 402:
        return "Add credit to the account, or choose another model."
    if status == 404 or "model_not_found" in kinds:
        return "Check the model's name" + (" and base_url." if config.base_url else ".")
    return None


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    said = _SAID_WAIT.search(body)
    amounts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]{1,3})", said[1]) if said else []
    return sum(float(number) * _SECONDS_IN.get(unit, 0) for number, unit in amounts) or None
