"""What differs between services and models, as data. Each rule names its source.

`pai/` is the source of pydantic-ai 2.82, whose authors checked their rules against live services.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from cascade_nb.models.image_costs import ImageCost, crops, patches, tiles

Effort = Literal["none", "low", "medium", "high"]
#: For each effort, the service's own word for it, or the fields that ask for it.
Efforts = Mapping[Effort, str | dict[str, Any]]


@dataclass(frozen=True)
class Profile:
    """The defaults suit a server of which nothing is known."""

    limit_field: str = "max_tokens"
    least_limit: int = 1
    #: The call ids that it takes. Others, as from another provider, are hashed.
    call_ids: str = r".{1,40}"
    asks_for_usage: bool = True
    user_may_follow_tool: bool = True
    obeys_tool_choice: bool = True
    instructions_as_input: bool = False
    #: It cuts a long prompt with no error, unless Ollama's own API is asked first.
    cuts_prompts: bool = False

    inlines_references: bool = False
    arrays_need_items: bool = False
    #: A tool's schema may have no `$ref`, `anyOf`, `oneOf` or `allOf` at its root.
    plain_root: bool = False
    output_format: Literal["schema", "json", None] = "schema"
    format_beside_tools: bool = True

    #: It thinks when nothing is said about effort.
    thinks: bool = False
    #: None is "not known": an effort that the user asks for is sent as it is.
    efforts: Efforts | None = None
    #: Where the word for an effort goes, if not in the protocol's usual place.
    effort_path: tuple[str, ...] = ()
    temperature: Literal["always", "unless thinking", "never"] = "always"
    encrypts_reasoning: bool = True
    #: Thinking may go back only after the very prompt that it followed.
    binds_thinking: bool = False
    needs_reasoning_content: bool = False
    #: What stands in for the signature of a call that another model made.
    foreign_signature: dict[str, Any] | None = None

    #: A request says where its prompt is to be cached.
    marks_cache: bool = False
    #: Cache reads and writes as multiples of the input price, where `price=` names neither.
    cache_rates: tuple[float, float] = (1, 1)
    service_tier: str | None = None
    #: It chooses among hosts of several prices, and takes a ceiling on the price.
    routes_by_price: bool = False
    #: The name is a deployment's, and only a reply's header says which model is behind it.
    names_deployments: bool = False
    #: It may charge for each page of a PDF, unless a free engine is named.
    reads_pdfs_by_ocr: bool = False
    #: The address is that of one region, which costs a tenth more.
    is_regional: bool = False
    #: The output limit does not cover thinking.
    thinks_past_limit: Literal["always", "when thinking", None] = None
    #: It searches for a fee: one for each request, or as often as it likes.
    searches: Literal["once", "freely", None] = None
    #: The parts of a name that turn on something whose cost is not known.
    unpriced_suffix: str = ""
    #: The price list in genai-prices, where the name shows that it is not the provider's own.
    catalogue: str | None = None
    #: What to take off a name to find its price.
    unlisted_affix: str = ""

    #: None is "not known", and images are then sent.
    vision: bool | None = None
    image_cost: ImageCost = patches(32, 2.5, base=1500, most=3800)
    #: The part that carries a PDF in Chat Completions. None, in any protocol, takes no PDF.
    pdf_part: Literal["file", "image_url", "document_url", None] = "file"


class Rule:
    """Changes to a profile. It holds where the provider and the name match, if they are given.

    `host` extends a provider's rule to a `compatible` model at that provider's address. With no
    provider, the rule holds for any model at that host.
    """

    def __init__(
        self, source: str, *, provider: str = "", host: str = "", names: str = "", **changes: Any
    ) -> None:
        self.source, self.changes = source, changes
        self._provider, self._host, self._names = provider, host, names

    def holds_for(self, provider: str, host: str, name: str) -> bool:
        at_host = bool(self._host and re.search(f"(^|\\.){self._host}$", host))
        if self._provider:
            if not (
                re.fullmatch(self._provider, provider) or (provider == "compatible" and at_host)
            ):
                return False
        elif self._host and not at_host:
            return False
        # Gateways put the maker first: openai/gpt-5, us.anthropic.claude-opus-5.
        return not self._names or bool(re.search(f"(^|[/.:])({self._names})", name.lower()))


def _words(none: str | dict[str, Any], **others: str) -> Efforts:
    return {"none": none} | {e: others.get(e, e) for e in ("low", "medium", "high")}  # type: ignore[return-value]


def _adaptive(off: str | None = None) -> Efforts:
    def on(effort: str) -> dict[str, Any]:
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}

    none = {"thinking": {"type": off}} if off else on("low")
    return {"none": none, "low": on("low"), "medium": on("medium"), "high": on("high")}


def _budgets(low: int, medium: int, high: int) -> Efforts:
    def on(tokens: int) -> dict[str, Any]:
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}

    return {"none": {}, "low": on(low), "medium": on(medium), "high": on(high)}


_OPENAI: dict[str, Any] = {"provider": "openai|azure", "host": r"(openai|azure)\.com"}
_GEMINI: dict[str, Any] = {"provider": "gemini", "host": r"generativelanguage\.googleapis\.com"}
_GROQ: dict[str, Any] = {"provider": "groq", "host": r"groq\.com"}
_MISTRAL: dict[str, Any] = {"provider": "mistral", "host": r"mistral\.ai"}
_DEEPSEEK: dict[str, Any] = {"provider": "deepseek", "host": r"deepseek\.com"}
_OPENROUTER: dict[str, Any] = {"provider": "openrouter", "host": r"openrouter\.ai"}

_CLAUDE_4_0 = r"claude-(3|4-|(opus|sonnet)-4([-.]0|-2025|@|$))"
_CLAUDE_TO_4_5 = rf"{_CLAUDE_4_0}|claude-\w+-4[-.][15](?!\d)"
_CLAUDE_TO_4_6 = rf"{_CLAUDE_TO_4_5}|claude-\w+-4[-.]6"
_CLAUDE_TO_4_8 = r"claude-(3|4-|\w+-4)"

#: Later rules win. A family's rule describes its newest model, so that next month's fits too.
RULES = (
    # OpenAI and Azure
    Rule(
        "openai/types/chat/completion_create_params.py; pai/profiles/openai.py",
        **_OPENAI,
        limit_field="max_completion_tokens",
        call_ids=r"[\w-]{1,40}",
        arrays_need_items=True,
        plain_root=True,
    ),
    Rule("Responses refuses max_output_tokens under 16", provider="openai|azure", least_limit=16),
    Rule(
        "A project or a deployment may default to a dearer tier: Azure's guide to priority",
        **_OPENAI,
        service_tier="default",
    ),
    Rule("OpenAI's prices for data residency", host=r"\w+\.api\.openai\.com", is_regional=True),
    Rule(
        "pai/profiles/openai.py, _REASONING_SUPPORT_BY_PREFIX; OpenAI's guide to images",
        names=r"gpt-[5-9]|o[134](-|$)",
        thinks=True,
        efforts=_words("low"),
        temperature="never",
        arrays_need_items=True,
        plain_root=True,
        image_cost=patches(32, 2.5, most=4100),
    ),
    Rule("pai/profiles/openai.py", names=r"gpt-5(-|$)(?!codex)", efforts=_words("minimal")),
    Rule(
        "pai/profiles/openai.py: these can be told not to reason",
        names=r"gpt-5\.[1-6](?!-codex)|gpt-5\.3-codex|gpt-6-(sol|luna)|gpt-6\.1-terra",
        efforts=_words("none"),
        temperature="unless thinking",
    ),
    Rule(
        "pai/profiles/openai.py, _OPT_IN_REASONING",
        names=r"gpt-5\.[1-4](?!-codex)|gpt-5\.3-codex",
        thinks=False,
    ),
    Rule(
        "pai/profiles/openai.py: these reason at one effort, or at high efforts alone",
        names=r"gpt-5(\.\d)?-(pro|chat|search)|o1-(mini|preview)",
        thinks=True,
        efforts={},
        temperature="never",
    ),
    Rule(
        "pydantic-ai#2865: a model that does not reason refuses reasoning.encrypted_content",
        names=r"gpt-[34]|chatgpt-|gpt-5-chat",
        thinks=False,
        efforts={},
        temperature="always",
        encrypts_reasoning=False,
        arrays_need_items=True,
        plain_root=True,
    ),
    Rule(
        "OpenAI's guide to structured outputs: they begin with gpt-4o",
        names=r"gpt-3|gpt-4(-|$)|gpt-4o-2024-05",
        output_format=None,
    ),
    Rule(
        "genai-prices: from gpt-5.6, a cache write costs 1.25 times",
        names=r"gpt-(5\.[6-9]|[6-9])",
        cache_rates=(1, 1.25),
    ),
    Rule(
        "openai/types/responses, PromptCacheOptions",
        provider="openai|azure",
        names=r"gpt-(5\.[6-9]|[6-9])",
        marks_cache=True,
    ),
    Rule("openai-python#3271", provider="azure", host=r"azure\.com", names_deployments=True),
    Rule(
        "pai/profiles/openai.py: these put `instructions` after the input, and never cache it",
        names=r"gpt-6\.[2-9]",
        instructions_as_input=True,
    ),
    Rule(
        "OpenAI's guide to images: tiles, at 85 and 170 tokens or fewer",
        names=r"gpt-4|chatgpt-|gpt-5(\.1)?(-20|-chat|-pro|$)|o[13](-|$)",
        image_cost=tiles(85, 170),
    ),
    Rule("OpenAI's guide to images", names="gpt-4o-mini", image_cost=tiles(2833, 5667)),
    Rule(
        "OpenAI's guide to images: 1,536 patches at most, times up to 2.46",
        names=r"gpt-4\.1-(mini|nano)",
        image_cost=patches(32, 2.5, most=3840),
    ),
    # Anthropic
    Rule(
        "anthropic/types/message_create_params.py; pai/profiles/anthropic.py; langchain#39271",
        provider="anthropic",
        call_ids=r"[\w-]{1,40}",
        plain_root=True,
        efforts=_adaptive(),
        binds_thinking=True,
        marks_cache=True,
        cache_rates=(0.1, 1.25),
    ),
    Rule(
        "pai/profiles/anthropic.py; Anthropic's guide to vision: patches of 28, or pixels / 750",
        names="claude-",
        thinks=True,
        temperature="never",
        binds_thinking=True,
        plain_root=True,
        call_ids=r"[\w-]{1,40}",
        image_cost=patches(28, 1.05),
    ),
    Rule(
        "pai/profiles/anthropic.py, thinking_enabled_by_default", names=_CLAUDE_TO_4_8, thinks=False
    ),
    Rule(
        "pai/profiles/anthropic.py, disallows_sampling_settings; Anthropic's guide to vision",
        names=_CLAUDE_TO_4_6,
        temperature="unless thinking",
        image_cost=patches(28, 1.05, most=1700),
    ),
    Rule(
        "pai/profiles/anthropic.py, thinking_always_enabled: these can be told not to think",
        provider="anthropic",
        names=rf"{_CLAUDE_TO_4_8}|claude-(opus|sonnet)-5(?!-\d(\D|$))|claude-haiku-5-5",
        efforts=_adaptive(off="disabled"),
    ),
    Rule(
        "pai/profiles/anthropic.py, disables_thinking_with_between_tools",
        provider="anthropic",
        names="claude-sonnet-5-5",
        efforts=_adaptive(off="between_tools"),
    ),
    Rule(
        "pai/profiles/anthropic.py, supports_adaptive: before it, thinking has a budget",
        provider="anthropic",
        names=_CLAUDE_TO_4_5,
        efforts=_budgets(2048, 8192, 16384),
    ),
    Rule(
        "pai/profiles/anthropic.py, supports_json_schema_output",
        names=_CLAUDE_4_0,
        output_format=None,
    ),
    Rule("Thinking begins with Claude 3.7", names=r"claude-3(?![-.]7)", efforts={}),
    Rule(
        "genai-prices: Bedrock's names", provider="anthropic", names=r"anthropic\.", catalogue="aws"
    ),
    Rule(
        "genai-prices: Vertex's names", provider="anthropic", names="claude.*@", catalogue="google"
    ),
    Rule(
        "genai-prices: Vertex's regional and multi-region endpoints",
        host=r"([\w-]+-aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com",
        names="claude-",
        is_regional=True,
    ),
    # Google
    Rule(
        "Gemini's guides to thought signatures and to OpenAI compatibility",
        **_GEMINI,
        foreign_signature={"google": {"thought_signature": "skip_thought_signature_validator"}},
        arrays_need_items=True,
        pdf_part="image_url",
        unlisted_affix="^models/",
    ),
    Rule("Gemini's guide to counting tokens", names="gemini-", image_cost=crops),
    Rule(
        "Gemini's guide to OpenAI compatibility: only 2.5 Flash can be told not to think",
        names=r"gemini-(?!1|2\.0)",
        thinks=True,
        efforts=_words("low"),
    ),
    Rule(
        "Gemini's guide to OpenAI compatibility", names=r"gemini-2\.5-flash", efforts=_words("none")
    ),
    # Open models, wherever they run
    Rule(
        "pai/profiles/groq.py, deepseek.py and mistral.py",
        names=r"qwen3(?!.*(instruct|coder))|(qwen-)?qwq|deepseek-r1|gpt-oss|magistral|.*-thinking",
        thinks=True,
    ),
    Rule("pai/profiles/groq.py", names="gpt-oss", efforts=_words("low")),
    Rule(
        "pai/providers/_openrouter_input_modalities.py and mistral.py: these take text alone",
        names=r"gpt-3|gpt-4(-0314|-0613|-32k|$)|o[13]-mini|gpt-oss|codestral|llama-?3\.[13]"
        r"|deepseek-(chat|reasoner|r1|v3|v4-pro|v4-flash(?!-vision))|qwen3-32b",
        vision=False,
    ),
    # Charges that the output limit does not bound
    Rule("xAI's reference, max_completion_tokens", host=r"x\.ai", thinks_past_limit="always"),
    Rule("xAI's reference, max_completion_tokens", names="grok", thinks_past_limit="always"),
    Rule(
        "xAI's list of models: these do not reason",
        names=r"grok-(2|3(?!-mini)|.*non-reasoning)",
        thinks_past_limit=None,
    ),
    Rule(
        "Qwen's reference, max_tokens",
        host=r"(aliyuncs|qwencloud)\.com",
        thinks_past_limit="when thinking",
    ),
    Rule(
        "Qwen's reference: only its own service has these models",
        names=r"(qwen[\d.]*|qwq)(-vl)?-(max|plus|flash|turbo)",
        thinks_past_limit="when thinking",
    ),
    Rule("OpenRouter's web search, behind any gateway", unpriced_suffix=r":online\b"),
    Rule("Perplexity's prices", names="sonar|llama.*-sonar", searches="once"),
    Rule(
        "The prices of OpenAI, Perplexity, Groq and xAI: these run paid tools of their own",
        names=r"gpt-.*-search|.*deep-research|compound(-mini|-beta.*)?$|grok.*multi-agent",
        searches="freely",
    ),
    # Other services
    Rule(
        "pai/providers/deepseek.py",
        **_DEEPSEEK,
        needs_reasoning_content=True,
        output_format="json",
        efforts=_words({"thinking": {"type": "disabled"}}, medium="high"),
        pdf_part=None,
    ),
    Rule("pai/providers/deepseek.py", **_DEEPSEEK, names="deepseek-(?!chat)", thinks=True),
    Rule(
        "pai/models/groq.py; Groq's guide to structured outputs",
        **_GROQ,
        inlines_references=True,
        output_format="json",
        format_beside_tools=False,
        pdf_part=None,
    ),
    Rule(
        "pai/profiles/groq.py, supports_json_schema_output",
        **_GROQ,
        names=r"gpt-oss|qwen3\.[6-9]",
        output_format="schema",
    ),
    Rule("pai/profiles/groq.py, is_reasoning_model", **_GROQ, names="llama-|kimi-", efforts={}),
    Rule(
        "pai/profiles/groq.py, groq_supports_reasoning_disable",
        **_GROQ,
        names="qwen3",
        efforts=_words("none", low="default", medium="default", high="default"),
    ),
    Rule(
        "pai/profiles/mistral.py; pai/models/mistral.py; Pixtral's patches of 16 pixels",
        **_MISTRAL,
        call_ids="[A-Za-z0-9]{9}",
        asks_for_usage=False,
        user_may_follow_tool=False,
        image_cost=patches(16, 1, base=150),
        pdf_part="document_url",
    ),
    Rule(
        "pai/models/mistral.py, _MISTRAL_REASONING_EFFORT_MAP",
        **_MISTRAL,
        names="mistral-(small|medium)",
        efforts=_words("none", low="high", medium="high"),
    ),
    Rule(
        "pai/providers/mistral.py, _ADJUSTABLE_REASONING_MODELS",
        **_MISTRAL,
        names="magistral",
        thinks=False,
        efforts=_words("none", low="high", medium="high"),
    ),
    Rule(
        "pai/providers/mistral.py, _LARGE_4_MODELS",
        **_MISTRAL,
        names="mistral-large-(4|latest)",
        thinks=True,
        efforts=_words("low"),
    ),
    Rule(
        "pai/providers/openrouter.py; pai/models/openrouter.py",
        **_OPENROUTER,
        inlines_references=True,
        effort_path=("reasoning", "effort"),
        routes_by_price=True,
        reads_pdfs_by_ocr=True,
        unlisted_affix=":(nitro|floor|exacto)$",
        unpriced_suffix=r":(?!(?:free|nitro|floor|exacto|thinking|extended)(?::|$))[^:@]+|@preset/.*",
    ),
    Rule(
        "pai/providers/openrouter.py, supports_anthropic_cache",
        **_OPENROUTER,
        names="claude-",
        marks_cache=True,
        cache_rates=(0.1, 1.25),
    ),
    Rule(
        "pai/providers/openrouter.py, _MANDATORY_REASONING_MODEL_PREFIXES",
        **_OPENROUTER,
        names=r"claude-(?!3|4-|\w+-4)",
        efforts=_words("low"),
    ),
    Rule(
        "Ollama's api/types.go and openai/openai.go; make interop",
        provider="ollama",
        obeys_tool_choice=False,
        inlines_references=True,
        cuts_prompts=True,
        pdf_part=None,
    ),
    Rule("Neither vLLM nor llama.cpp has a part for files", provider="vllm|local", pdf_part=None),
)

#: A refusal that shows a profile to be wrong, as behind a gateway's own names, and the correction.
LESSONS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"\bmax_tokens\b.*\bmax_completion_tokens\b", {"limit_field": "max_completion_tokens"}),
    (r"encrypted[ _]content is not supported", {"encrypts_reasoning": False}),
    (r"unsupported parameter: .reasoning[._]effort", {"efforts": {}}),
    (r"unsupported (parameter|value): .temperature", {"temperature": "never"}),
    (
        r"(unsupported|unknown|unrecognized|extra) [\w ]*(parameter|argument).{0,20}service_tier",
        {"service_tier": None},
    ),
    (r"prompt_cache_(options|breakpoint)", {"marks_cache": False}),
    (r"schema is too complex|compiled grammar is too large", {"output_format": None}),
)


def profile_for(provider: str, host: str, name: str) -> Profile:
    profile = Profile()
    for rule in RULES:
        if rule.holds_for(provider, host, name):
            profile = replace(profile, **rule.changes)
    return profile


def corrected(profile: Profile, refusal: str) -> Profile:
    for pattern, changes in LESSONS:
        if re.search(pattern, refusal, re.IGNORECASE):
            profile = replace(profile, **changes)
    return profile
