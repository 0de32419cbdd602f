"""What a model's settings do to its bill.

A budget admits only the settings that are listed here. Each is free, or `surcharges` prices it.
Anything else may add input or fees that no reservation covers, so it is refused.
"""

import os
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from cascade_nb.core.checks import is_number
from cascade_nb.core.money import from_dollars
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.profiles import Profile

#: A field takes `_ANY` value, one of a tuple, the fields of a dict, or a list of one of those.
_ANY = object()


def _any(names: str) -> dict[str, object]:
    return dict.fromkeys(names.split(), _ANY)


_FREE_PDF_ENGINES = ("native", "cloudflare-ai", "pdf-text")
_GOOGLE = _any("thinking_config thought_tag_marker safety_settings")
#: From the request types of the two SDKs, and the references of OpenRouter, Gemini, Groq, Mistral,
#: Qwen, vLLM and llama.cpp.
_FIELDS: dict[str, object] = {
    # These choose among tokens, within the output limit.
    **_any("temperature top_p top_k top_a min_p typical_p seed random_seed logit_bias logprobs"),
    **_any("top_logprobs frequency_penalty presence_penalty repetition_penalty repeat_penalty"),
    **_any("stop stop_sequences stop_token_ids min_tokens ignore_eos skip_special_tokens"),
    # These shape the answer. Their own bytes are counted as input.
    **_any("response_format verbosity parallel_tool_calls grammar json_schema structured_outputs"),
    **_any("guided_json guided_choice guided_regex guided_grammar chat_template_kwargs"),
    "text": _any("format verbosity"),
    "output_config": _any("format effort"),
    # Thinking is billed as output.
    **_any("reasoning_effort reasoning_format include_reasoning enable_thinking thinking_budget"),
    "thinking": _any("type budget_tokens display"),
    "reasoning": _any("effort summary generate_summary max_tokens exclude enabled context")
    | {"mode": ("standard",)},
    "google": _GOOGLE,
    "extra_body": {"google": _GOOGLE},
    # These label a request, or ask for more detail in the reply.
    **_any("user metadata safety_identifier session_id store stream_options usage"),
    "include": [("reasoning.encrypted_content", "message.output_text.logprobs")],
    # These can only lower the bill.
    **_any("truncation transforms prompt_cache_key cache_prompt cache_salt"),
    "prompt_cache_retention": ("in_memory", "24h"),
    # These are priced. `ModelConfig` takes a service tier only with its price.
    "service_tier": _ANY,
    "speed": ("standard", "fast"),
    "inference_geo": ("global", "us"),
    "cache_control": {"type": ("ephemeral",), "ttl": ("5m", "1h")},
    "prompt_cache_options": {"mode": ("implicit", "explicit"), "ttl": ("30m", "12h")},
    "plugins": [
        {
            "id": ("file-parser", "response-healing"),
            "pdf": {"engine": (*_FREE_PDF_ENGINES, "mistral-ocr")},
        }
    ],
    # OpenRouter's choice of host, which is held to the price by `max_price`.
    "provider": _any("order only ignore sort allow_fallbacks require_parameters quantizations")
    | _any("data_collection zdr preferred_min_throughput preferred_max_latency")
    | {"max_price": _any("prompt completion request image")},
}

#: The headers that services and public gateways act on. They ignore any other, such as X-Team.
_SERVICE_HEADER = re.compile(
    r"(x-)?(anthropic|openai|openrouter|azure|ms|goog|vertex|amzn|groq|grok|xai|dashscope|mistral"
    r"|litellm|portkey|helicone|cf-aig)-.*"
)
#: Of those, the ones that say who is asking.
_FREE_HEADER = re.compile(
    r".*-(key|auth|authorization|token|version|organization|project|title|categories|tags|metadata"
    r"|(user|request|trace|session|workspace|customer)-id|property-.*)"
)
#: The headers that choose which model answers, or how.
_STEERING_HEADER = re.compile(
    r"(.*-)?(model(-name|-id)?|deployment(-name|-id)?|provider|config|adapter|beta|target-url)"
)
#: Anthropic's betas that change neither the rates nor the input, without their dates.
_FREE_BETA = re.compile(
    r"(prompt-caching|extended-cache-ttl|pdfs|output-\d+k|interleaved-thinking|structured-outputs"
    r"|token-efficient-tools|fine-grained-tool-streaming|model-context-window-exceeded|effort"
    r"|fast-mode|oauth)-[\d-]+"
)
#: What a cache write costs, as a multiple of the input rate, by how long it is kept.
_CACHE_WRITES = dict.fromkeys(("ephemeral", "5m", "30m"), Fraction(5, 4))
_CACHE_WRITES |= dict.fromkeys(("1h", "12h"), Fraction(2))
_REGIONAL_RATE = Fraction(11, 10)
#: OpenRouter's guide to PDFs: $2 for 1,000 pages, and a tenth more in a data region.
_OCR_PAGE = from_dollars("0.0022")


class Surcharges(NamedTuple):
    """What the settings add to a model's usual price."""

    #: It multiplies every rate.
    factor: Fraction | int
    #: A cache write costs at least so many times the input rate.
    cache_write: Fraction | int
    is_fast: bool
    per_request: int
    per_pdf_page: int
    #: Tokens of thinking that the output limit does not cover. None is "up to the window".
    extra_thinking: int | None


def surcharges(config: ModelConfig) -> Surcharges:
    extra, profile = config.extra_body or {}, config.profile
    region = getattr(config.client, "region", "global")  # Vertex's client has one.
    # A price that the user gives is that of the address, but not of a setting.
    is_regional = config.price is None and (profile.is_regional or region != "global")
    factor = _REGIONAL_RATE if is_regional or extra.get("inference_geo") == "us" else 1
    thinking = _extra_thinking(config, profile)
    if not extra:  # Each run asks, and most models have none.
        return Surcharges(factor, 0, False, 0, _OCR_PAGE * profile.reads_pdfs_by_ocr, thinking)
    fee = _at(extra, "provider", "max_price", "request")
    plugins = extra.get("plugins")
    engines = [_at(one, "pdf", "engine") for one in plugins] if isinstance(plugins, list) else []
    reads_free = "mistral-ocr" not in engines and any(e in _FREE_PDF_ENGINES for e in engines)
    lives = [
        _at(extra, "cache_control", "ttl") or _at(extra, "cache_control", "type"),
        _at(extra, "prompt_cache_options", "ttl"),
    ]
    return Surcharges(
        factor=factor,
        cache_write=max([_CACHE_WRITES.get(str(life), 0) for life in lives]),
        is_fast=extra.get("speed") == "fast",
        per_request=from_dollars(fee) if fee and is_number(fee) else 0,
        per_pdf_page=_OCR_PAGE if (profile.reads_pdfs_by_ocr or engines) and not reads_free else 0,
        extra_thinking=thinking,
    )


def _extra_thinking(config: ModelConfig, profile: Profile) -> int | None:
    extra, rule = config.extra_body or {}, profile.thinks_past_limit
    if rule == "always":
        return None
    # Both fields are Qwen's, so they show its rule to hold behind a gateway too.
    is_asked = profile.thinks or config.effort not in (None, "none")
    if not extra.get("enable_thinking", "thinking_budget" in extra or (rule and is_asked)):
        return 0
    budget = extra.get("thinking_budget")
    return budget if isinstance(budget, int) and budget > 0 else None


def unpriced_settings(config: ModelConfig) -> Iterator[tuple[str, str]]:
    """Each setting whose cost is not known: its name for `free_settings`, and how to say it."""
    found = [
        (name, f"{path} in extra_body")
        for name, value in (config.extra_body or {}).items()
        for path in _unlisted(value, _FIELDS.get(name), str(name))
    ]
    for name, value in _headers(config):
        if name.endswith("anthropic-beta"):
            betas = [beta.strip() for beta in value.split(",")]
            found += [(b, f"the beta {b}") for b in betas if b and not _FREE_BETA.fullmatch(b)]
        elif _SERVICE_HEADER.fullmatch(name) and not _FREE_HEADER.fullmatch(name):
            found.append((name, f"the header {name}"))
    if pattern := config.profile.unpriced_suffix:
        found += [(s, f"{s} in its name") for s in re.findall(pattern, config.name.lower())]
    vouched = {name.lower() for name in config.free_settings}
    return (pair for pair in found if str(pair[0]).lower() not in vouched)


def _unlisted(value: Any, allowed: object, path: str) -> Iterator[str]:
    """The paths within a field that are not listed. A value may be secret, so none shows."""
    if isinstance(allowed, dict) and isinstance(value, Mapping):
        for name, part in value.items():
            yield from _unlisted(part, allowed.get(name), f"{path}.{name}")
    elif isinstance(allowed, list) and isinstance(value, list | tuple):
        for item in value:
            yield from _unlisted(item, allowed[0], path)
    elif allowed is None:
        yield path
    elif not (
        allowed is _ANY or value is None or (isinstance(allowed, tuple) and value in allowed)
    ):
        yield f"this value of {path}"


def steering_headers(config: ModelConfig) -> list[tuple[str, str]]:
    """The headers that can change a reply, as one does that picks a gateway's model."""
    return sorted(
        (name, hide_secrets(value.strip()))
        for name, value in _headers(config)
        if _STEERING_HEADER.fullmatch(name)
    )


def _headers(config: ModelConfig) -> list[tuple[str, str]]:
    """The user's own, and those that the SDK adds from its client or from the environment."""
    pairs = [*(config.headers or {}).items()]
    if config.client is not None:
        pairs += config.client.default_headers.items()
    elif config.provider in ("openai", "anthropic"):
        lines = os.environ.get(f"{config.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
        pairs += [line.partition(":")[::2] for line in lines]
    return [(name.strip().lower(), value) for name, value in pairs if isinstance(value, str)]


def _at(value: Any, *path: str) -> Any:
    for name in path:
        if not (value and isinstance(value, Mapping)):
            return None
        value = value.get(name)
    return value
