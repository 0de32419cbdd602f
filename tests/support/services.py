"""What each hosted service refuses, and how its models think. No code is the package's.

The sources are those of `cascade_nb/models/profiles.py`. A model here is known by its full name.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.support import billing

#: Tokens of thought before each reply.
THOUGHT = {None: 0, "none": 0, "minimal": 0, "low": 400, "medium": 1500, "high": 3000}
GRADED = ("low", "medium", "high")


class Refused(Exception):
    """A refusal that no client could have foreseen, and so no fault of the request's."""

    def __init__(self, status, **error):
        self.status, self.error = status, error


@dataclass(frozen=True)
class Rules:
    provider: str
    api: str = "chat"
    name: str = "test"
    default_effort: str | None = None
    #: The efforts that it takes. None takes any.
    efforts: tuple | None = None
    #: Claude's kinds of `thinking`.
    thinking_types: tuple = ("adaptive", "enabled", "disabled")
    temperature: str = "always"
    binds_thinking: bool = False
    output_formats: tuple = ("json_schema", "json_object")
    #: None takes no image.
    image: Callable | None = billing.by_area
    pdf_part: str | None = "file"
    #: Its name says nothing of the model, so only a refusal can show what it takes.
    is_alias: bool = False
    #: Tokens that it thinks for beyond the output limit, unless it is given a `thinking_budget`.
    thinks_beyond: int = 0
    #: Dollars for each request.
    fee: str = "0"
    #: The model behind an Azure deployment of this name, with its list price.
    serves: tuple | None = None

    def __str__(self):
        return f"{self.provider}-{self.name.replace('/', '-')}"


def _openai(name, default_effort=None, efforts=(), temperature="always", provider="openai", **more):
    return Rules(
        provider, "responses", name, default_effort, efforts, temperature=temperature, **more
    )


def _claude(name, default_effort, types, **more):
    more = {"efforts": GRADED, "temperature": "never", "image": billing.by_28} | more
    return Rules("anthropic", "messages", name, default_effort, thinking_types=types, **more)


_OLD_CLAUDE = {"efforts": (), "temperature": "unless thinking", "image": billing.by_area}
PROFILES = [
    _openai("gpt-4o-mini", image=billing.by_tile(2833, 5667)),
    _openai("gpt-4.1", image=billing.by_tile(85, 170)),
    _openai("gpt-5-mini", "medium", ("minimal", *GRADED), "never", image=billing.by_32(1.62)),
    _openai("gpt-5.4", None, ("none", *GRADED), "unless thinking", image=billing.by_32(1.2)),
    _openai("gpt-6.2-sol", "medium", GRADED, "never", image=billing.by_32(1.2)),
    _openai("our-deployment", provider="azure", image=billing.by_32(2.46), is_alias=True),
    _claude("claude-haiku-4-5", None, ("enabled", "disabled"), **_OLD_CLAUDE),
    _claude("claude-sonnet-4-0", None, ("enabled", "disabled"), **_OLD_CLAUDE, output_formats=()),
    _claude("claude-sonnet-5-5", "medium", ("adaptive", "between_tools"), binds_thinking=True),
    _claude("claude-opus-5-5", "medium", ("adaptive",), binds_thinking=True),
    Rules(
        "gemini",
        name="gemini-3.5-flash",
        default_effort="medium",
        efforts=("minimal", *GRADED),
        image=billing.by_crop,
        pdf_part="image_url",
    ),
    Rules(
        "deepseek",
        name="deepseek-v4-pro",
        default_effort="medium",
        efforts=("low", "high", "max"),
        output_formats=("json_object",),
        image=None,
        pdf_part=None,
    ),
    Rules(
        "groq",
        name="llama-3.3-70b-versatile",
        efforts=(),
        output_formats=("json_object",),
        image=None,
        pdf_part=None,
    ),
    Rules("groq", "chat", "openai/gpt-oss-120b", "medium", GRADED, image=None, pdf_part=None),
    Rules(
        "mistral",
        name="mistral-small-latest",
        efforts=("none", "high"),
        image=billing.by_16,
        pdf_part="document_url",
    ),
    Rules(
        "openrouter",
        name="anthropic/claude-sonnet-5.5",
        default_effort="medium",
        efforts=("minimal", *GRADED),
        binds_thinking=True,
        image=billing.by_28,
    ),
    Rules("ollama", name="gemma3", pdf_part=None),
    Rules("compatible", name="gateway-alias", is_alias=True),
]
#: Models whose bill is not just their tokens within the limit, at the price of their name.
WITH_OTHER_CHARGES = [
    Rules("compatible", name="grok-4-0709", thinks_beyond=200_000),
    Rules("compatible", name="qwen3.6-plus", thinks_beyond=80_000, pdf_part=None),
    Rules("openrouter", name="maker/reads-no-pdf"),
    Rules("openrouter", name="maker/with-a-fee", fee="0.018"),
    _openai("gpt-4.1-nano", provider="azure", image=billing.by_32(1), serves=("gpt-4.1", 2, 8)),
]


@dataclass
class Ollama:
    """Its own API, as version 0.24 answers."""

    window: int = 131072
    capabilities: tuple = ("completion", "tools", "vision")
    loaded: str | None = None
    trials: int = 0

    def fits(self, body):
        texts = [m["content"] for m in body["messages"] if isinstance(m["content"], str)]
        return len("".join(texts)) // 3 <= self.window

    def answer(self, path, body):
        if path == "/api/ps":
            model = {"name": f"{self.loaded}:latest", "context_length": self.window}
            return 200, {"models": [model] * bool(self.loaded)}
        if path == "/api/show":
            return 200, {"capabilities": self.capabilities}
        if path != "/api/chat":
            return 404, {"error": "not found"}
        self.loaded, self.trials = body["model"], self.trials + 1
        if body.get("truncate", True) or self.fits(body):
            return 200, {"done": True}
        return 400, {"error": "the input length exceeds the context length"}


def rules_for(provider, api, name):
    plain = re.sub(r"^us\.anthropic\.|@\d+$", "", name)  # As Bedrock and Vertex spell it.
    listed = (
        one
        for one in PROFILES + WITH_OTHER_CHARGES
        if (one.provider, one.name) == (provider, plain)
    )
    return next(listed, None) or Rules(provider, api, name)


def effort_of(asked):
    """How hard the model will think."""
    body, rules = asked.body, asked.rules
    thinking = body.get("thinking") or {}
    if asked.api == "messages":
        assert thinking.get("type") in (None, *rules.thinking_types), f"no such {thinking=}"
        word = (body.get("output_config") or {}).get("effort")
    elif asked.api == "responses" or rules.provider == "openrouter":
        word = (body.get("reasoning") or {}).get("effort")
    else:
        word = body.get("reasoning_effort")
    if word and rules.is_alias and rules.efforts == ():
        said = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        raise Refused(400, message=said)
    assert word is None or rules.efforts is None or word in rules.efforts, f"no effort {word!r}"
    if thinking.get("type") in ("disabled", "between_tools"):
        return None
    if thinking.get("type") == "enabled" and asked.api == "messages":
        assert 1024 <= thinking["budget_tokens"] < asked.max_tokens, "budget_tokens is out of range"
        return "low"
    return word or rules.default_effort or ("medium" if thinking else None)


def check(asked):
    """Raises AssertionError for a request that this service is known to refuse."""
    body, rules = asked.body, asked.rules
    asked.effort = effort_of(asked)
    if "temperature" in body:
        is_free = rules.temperature == "unless thinking" and not THOUGHT[asked.effort]
        assert rules.temperature == "always" or is_free, "temperature is not supported"
    for file in asked.files:
        assert rules.pdf_part if file.pages else rules.image, f"{file.media_type} is not supported"
    if form := asked.output_format:
        assert form["type"] in rules.output_formats, f"{form['type']} is not supported"
    marks = sum("cache_control" in block for _, block, _ in asked.blocks)
    assert marks <= (4 if asked.api == "messages" or "claude" in rules.name else 0), "cache_control"
    if own_checks := globals().get(f"_check_{rules.provider}"):
        own_checks(asked)


def _nodes(schema):
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _nodes(child)


def _check_roots(asked):
    for schema in asked.schemas:
        assert schema.get("type") == "object", "a tool's schema must be an object"
        assert not schema.keys() & {"anyOf", "oneOf", "allOf"}, "a combinator at a schema's root"


def _check_items(schemas):
    for node in _nodes(schemas):
        assert node.get("type") != "array" or "items" in node, "array schema missing items"


def _check_closed(schema):
    for node in _nodes(schema):
        if node.get("type") == "object":
            assert node.get("additionalProperties") is False, "additionalProperties must be false"
            assert node["required"] == list(node["properties"]), "every property must be required"
        assert "$ref" not in node or len(node) == 1, "$ref cannot have keywords"


def _check_no_references(asked):
    assert not any("$ref" in node for node in _nodes(asked.schemas)), "a $ref would be dropped"


def _check_openai(asked):
    body, rules = asked.body, asked.rules
    schema = (asked.output_format or {}).get("schema")
    _check_roots(asked)
    _check_items([asked.schemas, schema])
    if schema and asked.output_format["strict"]:
        _check_closed(schema)
        assert sum(len(node.get("enum", ())) for node in _nodes(schema)) <= 1000, "too many values"
    if rules.efforts == () and "reasoning.encrypted_content" in body.get("include", ()):
        assert rules.is_alias, "this model does not reason"
        raise Refused(400, message="Encrypted content is not supported with this model.")
    for item, after in zip(body["input"], [*body["input"][1:], {"role": "user"}], strict=True):
        if item["type"] == "reasoning":
            assert item.get("encrypted_content"), "items are not kept when store is false"
            assert after.get("role") != "user", "reasoning without its required following item"


def _check_azure(asked):
    _check_openai(asked)


def _check_anthropic(asked):
    _check_roots(asked)
    for node in _nodes(asked.schemas):
        assert not isinstance(node.get("items"), list), "the schema must be of draft 2020-12"
    if schema := (asked.output_format or {}).get("schema"):
        _check_closed(schema)
        assert sum("anyOf" in node for node in _nodes(schema)) <= 16, "too many unions"
        for name, definition in schema.get("$defs", {}).items():
            assert f'/{name}"' not in json.dumps(definition), "a recursive schema"
    turns = asked.body["messages"]
    if (asked.body.get("thinking") or {}).get("type") == "enabled":
        asks = [i for i, t in enumerate(turns) if t["content"][0]["type"] != "tool_result"]
        begun = max(i for i in asks if turns[i]["role"] == "user")
        is_new = turns[-1]["content"][-1]["type"] == "text" or begun == len(turns) - 1
        assert is_new or turns[begun + 1]["content"][0]["type"] == "thinking", "expected thinking"
    _check_bindings(asked)


def _check_bindings(asked):
    for signature, prefix in asked.signatures if asked.rules.binds_thinking else ():
        assert signature == prefix, "The block is bound to a different conversation."


def _check_openrouter(asked):
    ceiling = asked.body.get("provider", {}).get("max_price", {}).get("request")
    if ceiling is not None and ceiling < float(asked.rules.fee):
        raise Refused(404, message="No endpoints found that satisfy the max price for this request")
    _check_no_references(asked)
    _check_bindings(asked)


def _check_gemini(asked):
    has_config = "thinking_config" in asked.body.get("extra_body", {}).get("google", {})
    assert not (has_config and "reasoning_effort" in asked.body), "one of the two may be set"
    _check_items(asked.schemas)
    for message in asked.body["messages"]:
        for call in message.get("tool_calls", [])[:1]:
            assert call["extra_content"]["google"]["thought_signature"]


def _check_deepseek(asked):
    for message in asked.body["messages"] if asked.tools and asked.effort else ():
        assert message["role"] != "assistant" or "reasoning_content" in message, "reasoning_content"
    assert not asked.output_format or "json" in asked.system.lower(), "the prompt must say JSON"


def _check_groq(asked):
    _check_no_references(asked)
    assert not (asked.tools and asked.output_format), "json mode cannot be combined with tools"
    assert "logprobs" not in asked.body
    assert not any("reasoning_content" in message for message in asked.body["messages"])


def _check_mistral(asked):
    roles = " ".join(message["role"] for message in asked.body["messages"])
    assert "tool user" not in roles, "Unexpected role 'user' after role 'tool'"
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call[0]) for call in asked.calls), "a bad call id"
    assert "stream_options" not in asked.body


def _check_ollama(asked):
    _check_no_references(asked)
    assert "tool_choice" not in asked.body, "tool_choice would be ignored"


def _check_compatible(asked):
    if asked.rules.is_alias and "max_tokens" in asked.body:
        raise Refused(
            400,
            message="Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
