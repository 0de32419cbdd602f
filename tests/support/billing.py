"""What the services charge for, from their guides. No code is the package's."""

import base64
import hashlib
import io
import json
import re
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, sqrt

SHORTEST_CACHED = 1024
LOOK_BACK = 20
MARKS = ("cache_control", "prompt_cache_breakpoint")


@dataclass
class Attached:
    """A file as it arrived. `role` is "tool" for one that a tool's result brought."""

    role: str
    media_type: str
    data: bytes
    encoded_size: int
    size: tuple = (0, 0)
    pages: int = 0
    text: str = ""

    @property
    def image(self):
        from PIL import Image

        return Image.open(io.BytesIO(self.data))

    @classmethod
    def read(cls, role, media_type, encoded):
        file = cls(role, media_type, base64.b64decode(encoded, validate=True), len(encoded))
        if media_type == "application/pdf":
            import pypdf

            pages = pypdf.PdfReader(io.BytesIO(file.data)).pages
            file.pages, file.text = len(pages), "".join(page.extract_text() for page in pages)
            assert file.pages <= 100, "too many pages"
        else:
            assert media_type in ("image/png", "image/jpeg", "image/gif", "image/webp"), media_type
            assert file.image.get_format_mimetype() == media_type, "the image is of another type"
            file.size = file.image.size
            assert len(encoded) <= 5 * 2**20 and max(file.size) <= 2000, "the image is too large"
        return file

    def tokens(self, rule):
        return (
            len(self.text) // 3 + self.pages * rule(1700, 2200) if self.pages else rule(*self.size)
        )


def by_area(width, height):
    return min(1600, ceil(width * height / 750))


def by_28(width, height):
    return 3 + min(4784, ceil(width / 28) * ceil(height / 28))


def by_16(width, height):
    return (ceil(width / 16) + 1) * ceil(height / 16)


def by_32(multiplier):
    def tokens(width, height):
        scale = min(1, sqrt(1536 * 32**2 / (width * height)))
        return ceil(min(1536, ceil(width * scale / 32) * ceil(height * scale / 32)) * multiplier)

    return tokens


def by_tile(base, each):
    def tokens(width, height):
        scale = min(2048 / max(width, height), 768 / min(width, height))
        return base + each * ceil(int(width * scale) / 512) * ceil(
            max(1, int(height * scale)) / 512
        )

    return tokens


def by_crop(width, height):
    if max(width, height) <= 384:
        return 258
    unit = min(768, max(256, floor(min(width, height) / 1.5)))
    return 258 * ceil(width / unit) * ceil(height / unit)


def is_marked(block):
    return any(mark in block for mark in MARKS)


def unmarked(value):
    """The same prompt, wherever its cache marks are."""
    if isinstance(value, list):
        return [unmarked(item) for item in value]
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key not in MARKS}
    return value


def chained(before, block):
    return hashlib.sha256((before + json.dumps(unmarked(block))).encode()).hexdigest()[:24]


class PromptCache:
    """A mark writes the prefix up to it, and looks a little way back for one to read."""

    def __init__(self):
        self._written = set()
        #: Entries expire before they can be read, so that every request writes all anew.
        self.always_misses = False

    def use(self, asked, bytes_per_token):
        """The tokens read and written."""
        # Claude marks the end when the body has a `cache_control`, and OpenAI unless told not to.
        is_implicit = asked.body.get("prompt_cache_options", {}).get("mode") != "explicit"
        is_new_gpt = asked.api == "responses" and asked.model.startswith(("gpt-5.6", "gpt-6"))
        marks_end = "cache_control" in asked.body or (is_new_gpt and is_implicit)
        if not (marks_end or any(is_marked(block) for _, block, _ in asked.blocks)):
            return 0, 0
        prefix, size, file_tokens, places = asked.model, 0, 0, []
        settings = [asked.body.get(name) for name in ("tool_choice", "thinking", "output_config")]
        for section, block, files in asked.blocks:
            prefix = chained(prefix, [block, settings if section == "messages" else None])
            size += len(json.dumps(unmarked(block), separators=(",", ":"), ensure_ascii=False))
            size -= sum(file.encoded_size for file in files)
            file_tokens += sum(file.tokens(asked.rules.image) for file in files)
            places.append((prefix, size // bytes_per_token + file_tokens, is_marked(block)))
        places[-1] = (*places[-1][:2], places[-1][2] or marks_end)
        marks = [i for i, place in enumerate(places) if place[2] and place[1] >= SHORTEST_CACHED]
        near = [place for i in marks for place in places[max(0, i - LOOK_BACK) : i + 1]]
        read = max((tokens for key, tokens, _ in near if key in self._written), default=0)
        if not self.always_misses:
            self._written |= {places[i][0] for i in marks}
        return read, places[marks[-1]][1] - read if marks else 0


#: Fields that no service here charges for, or whose charge is a rule below.
KNOWN_FIELDS = re.compile(
    r"model|messages|input|system|instructions|tools|tool_choice|stream(_options)?|max_\w*tokens"
    r"|temperature|top_p|seed|user|metadata|logprobs|response_format|text|output_config|store"
    r"|include|reasoning(_effort)?|thinking(_budget)?|enable_thinking|extra_body|provider|plugins"
    r"|anthropic_version|service_tier|inference_geo|cache_control|prompt_cache_options"
    r"|conversation|context_management"
)


def thinking_beyond_the_limit(asked):
    if asked.body.get("enable_thinking") is False:
        return 0
    return min(asked.rules.thinks_beyond, asked.body.get("thinking_budget", 10**9))


def added_input(asked):
    """A stored conversation goes before the prompt."""
    return 120_000 * ("conversation" in asked.body)


def compaction(asked):
    return (50_000, 2000) if "context_management" in asked.body else None


def fees(asked):
    """Dollars that are not for tokens. A setting that is new to the server costs a quarter."""
    body, rules = asked.body, asked.rules
    plugins = {plugin["id"]: plugin for plugin in body.get("plugins", ())}
    new = [name for name in body if not KNOWN_FIELDS.fullmatch(name)]
    new += body.get("reasoning", {}).keys() - {"effort", "summary"}
    new += re.findall("paid-", asked.headers.get("anthropic-beta", ""))
    total = Fraction(rules.fee) + Fraction(len(new), 4)
    if "web" in plugins or asked.model.endswith(":online"):
        total += Fraction("0.02")
    engine = plugins.get("file-parser", {}).get("pdf", {}).get("engine")
    if engine == "mistral-ocr" or (not engine and rules.name == "maker/reads-no-pdf"):
        total += sum(file.pages for file in asked.files) * Fraction("0.002")
    return total


def cost(asked, price, usage, cached):
    """The bill for one reply. `price` is the model's usual one, for a million tokens."""
    body, rules = asked.body, asked.rules
    plain, output, *cache = map(Fraction, map(str, rules.serves[1:] if rules.serves else price))
    read, write = cache or (plain / 10, plain * 5 / 4)
    if (body.get("cache_control") or body.get("prompt_cache_options") or {}).get("ttl") in (
        "1h",
        "12h",
    ):
        write = plain * 2
    tokens_in, tokens_out = map(sum, zip(usage, compaction(asked) or (0, 0), strict=True))
    total = (tokens_in - sum(cached)) * plain + cached[0] * read + cached[1] * write
    total += tokens_out * output
    if body.get("inference_geo") == "us":
        total *= Fraction("1.1")
    # Every project and deployment here is set to priority.
    if rules.provider in ("openai", "azure") and body.get("service_tier") != "default":
        total *= 2
    return total / 10**6 + fees(asked)
