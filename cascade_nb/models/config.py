"""`ModelConfig`, the presets, and how a string names a model."""

import os
import re
from dataclasses import dataclass, field, fields
from typing import Any, Literal
from urllib.parse import urlsplit

from cascade_nb.core.checks import is_number
from cascade_nb.core.text import compact_json, suggestion
from cascade_nb.exceptions import ProviderConfigurationError


@dataclass(frozen=True)
class Preset:
    protocol: Literal["chat", "responses", "messages", "local"] = "chat"
    base_url: str | None = None
    key_variable: str | None = None
    needs_key: bool = True
    #: The provider's id in genai-prices.
    catalogue: str | None = None
    free: bool = False
    logprobs: bool = False


PRESETS = {
    "openai": Preset("responses", "https://api.openai.com/v1", "OPENAI_API_KEY", True, "openai"),
    "anthropic": Preset(
        "messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY", True, "anthropic"
    ),
    "compatible": Preset(needs_key=False, logprobs=True),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        catalogue="google",
    ),
    "ollama": Preset(
        base_url="http://localhost:11434/v1", needs_key=False, free=True, logprobs=True
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        catalogue="openrouter",
        logprobs=True,
    ),
    "groq": Preset(
        base_url="https://api.groq.com/openai/v1", key_variable="GROQ_API_KEY", catalogue="groq"
    ),
    "mistral": Preset(
        base_url="https://api.mistral.ai/v1", key_variable="MISTRAL_API_KEY", catalogue="mistral"
    ),
    "deepseek": Preset(
        base_url="https://api.deepseek.com", key_variable="DEEPSEEK_API_KEY", catalogue="deepseek"
    ),
    "vllm": Preset(
        base_url="http://localhost:8000/v1",
        key_variable="VLLM_API_KEY",
        needs_key=False,
        logprobs=True,
    ),
    "local": Preset("local", needs_key=False, free=True, logprobs=True),
}

# The loop owns these fields, and the budget's bound on a request depends on them.
_OWNED_FIELDS = frozenset(
    {"model", "messages", "input", "system", "instructions", "tools", "tool_choice", "stream"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "n", "previous_response_id"}
)


@dataclass(frozen=True, repr=False)
class ModelConfig:
    """One model at one endpoint.

    `price` is dollars per million tokens: (input, output), or (input, output, cache read, cache
    write). `timeout_seconds` is the longest silence from the server. `api_key_name` is the
    variable to read the key from, in place of the provider's usual one.
    """

    name: str
    provider: str
    # What can hold a key has repr=False, which also keeps it out of the text that a model gets.
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    price: tuple[float, ...] | None = None
    max_tokens: int = 4096
    temperature: float | None = None
    context_window: int | None = None
    stream: bool = True
    retries: int = 2
    timeout_seconds: float | None = 120
    extra_body: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    api_key_name: str | None = None

    def __post_init__(self) -> None:
        if problem := self._endpoint_problem() or self._settings_problem():
            raise ProviderConfigurationError(problem)
        if self.temperature is not None:  # numpy's numbers are not JSON.
            object.__setattr__(self, "temperature", float(self.temperature))

    def _endpoint_problem(self) -> str | None:
        if self.provider not in PRESETS:
            hint = suggestion(str(self.provider), PRESETS)
            return f"Unknown provider {self.provider!r}.{hint} Use one of: {', '.join(PRESETS)}."
        if not isinstance(self.name, str) or not (self.name.strip() or self.provider == "local"):
            return f"The model has no name. Write it as {self.provider}/NAME."
        if self.provider == "compatible" and not self.base_url:
            return "A compatible model needs its server's address: set base_url= or --api-base."
        if self.base_url and not re.match(r"https?://[^/\s]+\S*$", self.base_url):
            return "base_url must be an address that starts with http:// or https://."
        if self.api_key_name and not re.fullmatch(r"[A-Za-z_]\w{0,63}", self.api_key_name):
            return "api_key_name (--api-key-name) takes the name of a variable, not the key itself."
        return None

    def _settings_problem(self) -> str | None:
        if self.price is not None and not (
            isinstance(self.price, tuple | list)
            and len(self.price) in (2, 4)
            and all(map(is_number, self.price))
        ):
            return f"price is dollars per million tokens, such as (2, 10), not {self.price!r}."
        window = 1 if self.context_window is None else self.context_window
        for name, value, least in [
            ("max_tokens", self.max_tokens, 16 if self.provider == "openai" else 1),
            ("retries", self.retries, 0),
            ("context_window", window, 1),
        ]:
            if not (isinstance(value, int) and is_number(value, least)):
                return f"{name} must be a whole number of at least {least}, not {value!r}."
        if self.temperature is not None and not is_number(self.temperature):
            return f"temperature must be a number of at least 0, not {self.temperature!r}."
        if self.timeout_seconds is not None and not is_number(self.timeout_seconds, 1e-3):
            return f"timeout_seconds must be above 0, or None, not {self.timeout_seconds!r}."
        return self._extra_body_problem()

    def _extra_body_problem(self) -> str | None:
        try:
            compact_json(extra := {**(self.extra_body or {})})
        except (TypeError, ValueError):
            return "extra_body must be a dict of JSON values."
        if owned := _OWNED_FIELDS & extra.keys():
            return (
                f"extra_body cannot set {min(owned)!r}, which the loop and the budget control. "
                "Remove it; the output limit is max_tokens=."
            )
        if "service_tier" in extra and self.price is None:
            return "service_tier changes the price, so give that tier's price= with it."
        return None

    @property
    def preset(self) -> Preset:
        return PRESETS[self.provider]

    @property
    def label(self) -> str:
        return f"{self.provider}/{self.name}" if self.name else self.provider

    def __repr__(self) -> str:
        shown = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if getattr(self, f.name) != f.default
        }
        for secret in {"api_key", "extra_body"} & shown.keys():
            shown[secret] = "…"
        if self.base_url:
            shown["base_url"] = public_url(self.base_url)
        return f"ModelConfig({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def public_url(url: str) -> str:
    """An address without the parts that can hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def parse_model(text: str, **settings: Any) -> ModelConfig:
    """Read `provider/name`, `provider:name`, `local` or `default`."""
    text = text.strip()
    if text == "default":
        text = os.environ.get("CASCADE_MODEL", "").strip() or "local/default"
    provider, *name = re.split("[/:]", text, maxsplit=1)
    if not name and provider not in PRESETS:
        raise ProviderConfigurationError(
            f"{text!r} does not name a provider.{suggestion(text, PRESETS)} "
            "Write provider/name, such as openai/gpt-5-mini, or local."
        )
    return ModelConfig("".join(name), provider, **settings)
