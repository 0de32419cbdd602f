"""`ModelConfig`, the presets, and how a string names a model."""

import functools
import inspect
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from cascade_nb.core.checks import is_number
from cascade_nb.core.secrets import errors_without_secrets, note_secrets
from cascade_nb.core.text import compact_json, suggestion
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.profiles import Effort, Profile, profile_for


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
    url_variable: str | None = None
    #: The path of the API, for an address that names only the host.
    default_path: str = ""

    @property
    def sdk(self) -> str:
        return "anthropic" if self.protocol == "messages" else "openai"


PRESETS = {
    "openai": Preset(
        "responses",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        catalogue="openai",
        url_variable="OPENAI_BASE_URL",
    ),
    "anthropic": Preset(
        "messages",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        catalogue="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
    ),
    "azure": Preset(
        "responses",
        key_variable="AZURE_OPENAI_API_KEY",
        catalogue="azure",
        url_variable="AZURE_OPENAI_ENDPOINT",
        default_path="/openai/v1",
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
_SECRET_PARAMETER = re.compile(r"key|token|secret|pass|auth|cred|sig|^code$|jwt", re.IGNORECASE)


class _DefaultLimit(int):
    """An output limit that the user did not choose, so that `effort` may lift it."""


#: Thinking counts towards the output limit.
DEFAULT_LIMITS: dict[Effort, int] = {"none": 4096, "low": 8192, "medium": 16384, "high": 32000}


@dataclass(frozen=True, repr=False)
class ModelConfig:
    """One model at one endpoint, for when a string such as "openai/gpt-5-mini" is not enough.

    Args:
        name: The model's name, as its provider spells it.
        provider: Such as "openai", "anthropic" or "ollama", or "compatible" for any other server
            that speaks Chat Completions.
        base_url: The server's address, if it is not the provider's own.
        api_key: The key, or a function that returns it, which is called for each request.
        price: Dollars per million tokens: (input, output), or (input, output, cache read, cache
            write). By default it comes from an offline catalogue.
        max_tokens: The output limit of one reply.
        temperature: It is left out, with a warning, for a model that takes none.
        context_window: The window in tokens, if the catalogue does not have it.
        stream: Whether to ask for the reply as a stream.
        retries: How often to try again after a failure that may pass.
        timeout_seconds: The longest wait for the next part of a reply.
        extra_body: More fields for the request. A budget admits only those whose cost is known.
        api_key_name: The variable that holds the key, in place of the provider's usual one.
        headers: Headers for each request. They are kept as secret as a key.
        client: Your own async `openai` or `anthropic` client, with its address and credentials.
        effort: How much the model thinks: "none", "low", "medium" or "high".
        free_settings: Names of fields or headers that you know to cost nothing.

    Example:
        ```python
        from cascade_nb import ModelConfig

        ours = ModelConfig("qwen3-32b", "compatible", "http://localhost:8000/v1", price=(0.2, 0.6))
        assert ours.label == "compatible/qwen3-32b"
        ```
    """

    name: str
    provider: str
    # What can hold a key has repr=False, which also keeps it out of the text that a model gets.
    base_url: str | None = field(default=None, repr=False)
    api_key: str | Callable[[], str | Awaitable[str]] | None = field(default=None, repr=False)
    price: tuple[float, ...] | None = None
    max_tokens: int = _DefaultLimit(DEFAULT_LIMITS["none"])
    temperature: float | None = None
    context_window: int | None = None
    stream: bool = True
    retries: int = 2
    timeout_seconds: float | None = 120
    extra_body: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    api_key_name: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    client: Any = field(default=None, repr=False, hash=False)
    effort: Effort | None = None
    free_settings: Sequence[str] = field(default=(), hash=False)

    @errors_without_secrets()
    def __post_init__(self) -> None:
        if problem := self._client_problem() or self._endpoint_problem() or self._access_problem():
            raise ProviderConfigurationError(problem)
        if problem := self._settings_problem():
            raise ProviderConfigurationError(problem)
        # From here on they are hidden wherever they turn up, as in a cell or a tool's result.
        key = self.api_key if isinstance(self.api_key, str) else None
        note_secrets({"api_key": key, "base_url": self.base_url, **(self.headers or {})})
        if isinstance(self.max_tokens, _DefaultLimit):
            effort = self.effort if self.profile.efforts != {} else None
            object.__setattr__(self, "max_tokens", _DefaultLimit(DEFAULT_LIMITS[effort or "none"]))
        if self.temperature is not None:  # numpy's numbers are not JSON.
            object.__setattr__(self, "temperature", float(self.temperature))

    def _endpoint_problem(self) -> str | None:
        if self.provider not in PRESETS:
            hint = suggestion(str(self.provider), PRESETS)
            return f"Unknown provider {self.provider!r}.{hint} Use one of: {', '.join(PRESETS)}."
        if not isinstance(self.name, str) or not (self.name.strip() or self.provider == "local"):
            return f"The model has no name. Write it as {self.provider}/NAME."
        if self.provider == "compatible" and not (self.base_url or self.client):
            return "A compatible model needs its server's address: set base_url= or --api-base."
        if self.base_url and not re.match(r"https?://[^/\s]+\S*$", self.base_url):
            return "base_url must be an address that starts with http:// or https://."
        return None

    def _client_problem(self) -> str | None:
        if self.client is None or self.provider not in PRESETS:
            return None
        sdk, kind = self.preset.sdk, type(self.client)
        is_of_sdk = any(base.__module__.split(".")[0] == sdk for base in kind.__mro__)
        if not (is_of_sdk and inspect.iscoroutinefunction(getattr(self.client, "post", None))):
            return (
                f"For the provider {self.provider}, client= takes an async client of the {sdk} "
                f"package, whose name starts with Async. This is a {kind.__name__}."
            )
        if self.base_url or self.api_key or self.api_key_name:
            return "client= brings its own address and key, so leave out base_url and api_key."
        return None

    def _access_problem(self) -> str | None:
        if self.api_key_name and not re.fullmatch(r"[A-Za-z_]\w{0,63}", self.api_key_name):
            return "api_key_name (--api-key-name) takes the name of a variable, not the key itself."
        if not (isinstance(self.api_key, str | None) or callable(self.api_key)):
            return "api_key must be text, or a function that returns it."
        if not isinstance(self.headers, Mapping | None):
            return 'headers must be a dict, such as {"X-Team": "research"}.'
        for name, value in (self.headers or {}).items():
            if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)):
                return "Each name in headers must be of letters, digits and hyphens."
            if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
                return f"The value of {name} in headers must be one line of ASCII text."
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
            ("max_tokens", self.max_tokens, self.profile.least_limit),
            ("retries", self.retries, 0),
            ("context_window", window, 1),
        ]:
            if not (isinstance(value, int) and is_number(value, least)):
                return f"{name} must be a whole number of at least {least}, not {value!r}."
        if self.temperature is not None and not is_number(self.temperature):
            return f"temperature must be a number of at least 0, not {self.temperature!r}."
        if self.timeout_seconds is not None and not is_number(self.timeout_seconds, 1e-3):
            return f"timeout_seconds must be above 0, or None, not {self.timeout_seconds!r}."
        if self.effort not in (None, *DEFAULT_LIMITS):
            return f"effort must be one of {', '.join(DEFAULT_LIMITS)}, not {self.effort!r}."
        names = self.free_settings
        if not (isinstance(names, tuple | list) and all(isinstance(n, str) for n in names)):
            return 'free_settings must be a list of names, such as ["cost_centre"].'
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
    def address(self) -> str:
        """Where requests go, or "" if nothing says. It can hold a key."""
        if self.client is not None:
            query = {k: v for k, v in self.client.default_query.items() if isinstance(v, str)}
            return f"{self.client.base_url}?{urlencode(query)}".removesuffix("?")
        preset = self.preset
        url = self.base_url or os.environ.get(preset.url_variable or "") or preset.base_url or ""
        return with_default_path(url, preset)

    @property
    def profile(self) -> Profile:
        return _profile_at(self.provider, self.address, self.name)

    @property
    def label(self) -> str:
        return f"{self.provider}/{self.name}" if self.name else self.provider

    def __repr__(self) -> str:
        shown = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if getattr(self, f.name) != f.default
            and not isinstance(getattr(self, f.name), _DefaultLimit)
        }
        for secret in {"api_key", "extra_body", "headers", "client"} & shown.keys():
            shown[secret] = "…"
        if self.base_url:
            shown["base_url"] = public_url(self.base_url)
        return f"ModelConfig({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


@functools.lru_cache(maxsize=64)  # Each run asks a dozen times.
def _profile_at(provider: str, address: str, name: str) -> Profile:
    return profile_for(provider, urlsplit(address).hostname or "", name)


def public_url(url: str) -> str:
    """An address without the parts that can hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def is_on_this_machine(url: str) -> bool:
    """A proxy cannot reach such an address, and must not see what is sent to it."""
    host = urlsplit(url).hostname or ""
    return bool(re.fullmatch(r"(.*\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1", host))


def public_query(url: str) -> list[tuple[str, str]]:
    """The parameters of an address that can choose a model, without those named like a key."""
    pairs = parse_qsl(urlsplit(url).query)
    return sorted(pair for pair in pairs if not _SECRET_PARAMETER.search(pair[0]))


def with_default_path(url: str, preset: Preset) -> str:
    if not (url and preset.default_path):
        return url
    parts = urlsplit(url)
    is_start = preset.default_path.startswith(parts.path.rstrip("/"))
    return parts._replace(path=preset.default_path).geturl() if is_start else url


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
