"""How the services count files and cached prompts, from their guides. No code is the package's."""

import base64
import hashlib
import io
import json
from dataclasses import dataclass
from math import ceil, floor, sqrt

SHORTEST_CACHED = 1024
LOOK_BACK = 20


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


def unmarked(value):
    """The same prompt, wherever its cache marks are."""
    if isinstance(value, list):
        return [unmarked(item) for item in value]
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return value


def chained(before, block):
    return hashlib.sha256((before + json.dumps(unmarked(block))).encode()).hexdigest()[:24]


class PromptCache:
    """Anthropic's rules: a mark writes the prefix up to it, and looks a little way back for one."""

    def __init__(self):
        self._written = set()
        #: Entries expire before they can be read, so that every request writes all anew.
        self.always_misses = False

    def use(self, asked, bytes_per_token):
        """The tokens read and written."""
        if not any("cache_control" in block for _, block, _ in asked.blocks):
            return 0, 0
        prefix, size, file_tokens, places = asked.model, 0, 0, []
        settings = [asked.body.get(name) for name in ("tool_choice", "thinking", "output_config")]
        for section, block, files in asked.blocks:
            prefix = chained(prefix, [block, settings if section == "messages" else None])
            size += len(json.dumps(unmarked(block), separators=(",", ":"), ensure_ascii=False))
            size -= sum(file.encoded_size for file in files)
            file_tokens += sum(file.tokens(asked.rules.image) for file in files)
            places.append((prefix, size // bytes_per_token + file_tokens, "cache_control" in block))
        marks = [i for i, place in enumerate(places) if place[2] and place[1] >= SHORTEST_CACHED]
        near = [place for i in marks for place in places[max(0, i - LOOK_BACK) : i + 1]]
        read = max((tokens for key, tokens, _ in near if key in self._written), default=0)
        if not self.always_misses:
            self._written |= {places[i][0] for i in marks}
        return read, places[marks[-1]][1] - read if marks else 0
