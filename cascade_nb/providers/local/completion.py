"""llama.cpp's own completion endpoint: raw prompts, grammars, slots and probabilities."""

import json
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cascade_nb.core.messages import Usage
from cascade_nb.core.text import json_bytes, one_line
from cascade_nb.exceptions import ContextWindowError, ProviderExecutionError
from cascade_nb.providers.local.server import Server

if TYPE_CHECKING:
    import httpx2

# A prompt that leaves less room than this is too long, though the server would take it.
_ROOM_FOR_REPLY = 128


@dataclass
class Completion:
    text: str = ""
    #: The server's record of each token, if `n_probs` was set. No grammar affects the numbers.
    tokens: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = Usage(0, 0)
    cut: bool = False
    #: The stop text that ended it, if one did.
    stop: str = ""

    @property
    def scored_tokens(self) -> list[tuple[str, float]]:
        return [(token["token"], token["logprob"]) for token in self.tokens]

    def chance_of(self, part: str, after: str = "") -> float:
        """The chance that the model gave to the tokens which spell this part of the text."""
        return self._chance(part, after, lambda token: math.exp(token["logprob"]))

    def chance_in_any_spelling(self, part: str, after: str) -> float:
        """The same, where the chance of "California" counts for "CA" too."""
        return self._chance(part, after, _chance_in_any_spelling)

    def _chance(self, part: str, after: str, chance_of: Callable[[dict[str, Any]], float]) -> float:
        if (start := self.text.find(part, self.text.find(after) + len(after))) < 0:
            return 0
        total, position = 1.0, 0
        for token in self.tokens:
            if position < start + len(part) and position + len(token["token"]) > start:
                total *= chance_of(token)
            position += len(token["token"])
        return total

    def chances_of_mark(self, mark: str) -> dict[int, float]:
        """For each place where a token starts, the chance of a token with this mark in it."""
        chances, position = {}, 0
        for token in self.tokens:
            chances[position] = _chance_of_mark(mark, token)
            position += len(token["token"])
        return chances

    def chance_at_the_end(self, mark: str) -> float:
        return _chance_of_mark(mark, self.tokens[-1]) if self.tokens else 0

    @property
    def first_choices(self) -> dict[str, float]:
        """The log-probabilities of the likeliest first tokens."""
        return {c["token"]: c["logprob"] for t in self.tokens[:1] for c in t["top_logprobs"]}

    @property
    def objects(self) -> list[Any]:
        """The JSON objects in the text, without one that the output limit cut."""
        items, position = [], 0
        while (position := self.text.find("{", position)) >= 0:
            try:
                item, position = json.JSONDecoder(strict=False).raw_decode(self.text, position)
            except (ValueError, RecursionError):
                break
            items.append(item)
        return items


def _chance_in_any_spelling(token: dict[str, Any]) -> float:
    def is_alike(other: str) -> bool:
        short, long = sorted((token["token"].casefold(), other.casefold()), key=len)
        return other != token["token"] and short[1:].isalpha() and long.startswith(short)

    others = [one for one in token.get("top_logprobs", ()) if is_alike(one["token"])]
    return sum(math.exp(one["logprob"]) for one in (token, *others))


def _chance_of_mark(mark: str, token: dict[str, Any]) -> float:
    marked = (one for one in token.get("top_logprobs", ()) if mark in one["token"])
    return sum(math.exp(one["logprob"]) for one in marked)


async def generate(
    server: Server, prompt: str, on_text: Callable[[str], None] | None = None, **settings: Any
) -> Completion:
    """The server queues requests, and drops one as soon as its connection closes."""
    completion = Completion()
    async with connection(server) as client:
        tokens = await _tokenize(client, prompt)
        _check_fit(server, len(tokens), settings["n_predict"])
        body = json_bytes({"temperature": 0, **settings, "prompt": tokens, "stream": True})
        async with client.stream("POST", "/completion", content=body) as response:
            if response.is_error:
                raise _refusal(server, json.loads(await response.aread()))
            async for line in response.aiter_lines():
                event = json.loads(line.removeprefix("data:")) if line.startswith("data:") else {}
                if "error" in event:
                    raise _refusal(server, event)
                if piece := event.get("content"):
                    completion.text += piece
                    completion.tokens += event.get("completion_probabilities", ())
                    if on_text:
                        on_text(piece)
                if event.get("stop"):
                    timings = event["timings"]
                    completion.usage = Usage(
                        len(tokens), timings["predicted_n"], timings["cache_n"]
                    )
                    completion.cut = event["stop_type"] == "limit"
                    completion.stop = event["stopping_word"]
        if not completion.usage.input_tokens:
            raise EOFError
    return completion


@asynccontextmanager
async def connection(server: Server) -> AsyncIterator["httpx2.AsyncClient"]:
    import httpx2

    try:
        async with httpx2.AsyncClient(
            base_url=server.address,
            headers={"Authorization": f"Bearer {server.key}"},
            timeout=None,
            trust_env=False,
            verify=False,  # Plain HTTP on loopback: loading certificates would only cost time.
        ) as client:
            yield client
    except (httpx2.TransportError, EOFError):
        raise ProviderExecutionError(
            f"local/{server.launch.name} stopped while it was answering. "
            "If memory ran out, free some or pick local/360m.",
            retryable=True,
        ) from None


async def _tokenize(client: "httpx2.AsyncClient", prompt: str) -> list[int]:
    response = await client.post("/tokenize", content=json_bytes({"content": prompt}))
    tokens: list[int] = response.json()["tokens"]
    return tokens


def _check_fit(server: Server, prompt_tokens: int, limit: int) -> None:
    window = server.launch.window
    if prompt_tokens + min(limit, _ROOM_FOR_REPLY, window // 4) > window:
        raise ContextWindowError(
            f"The prompt of {prompt_tokens:,} tokens leaves local/{server.launch.name} no room "
            f"to reply in its context window of {window:,}. Send less or fewer tools, "
            "or raise context_window= (which takes memory).",
            window,
        )


def _refusal(server: Server, body: dict[str, Any]) -> ProviderExecutionError:
    said = one_line(str(body["error"]["message"]), 300).rstrip(".")
    return ProviderExecutionError(
        f"local/{server.launch.name} refused the request: {said}. "
        "Check the schemas of the tools and of output=, and extra_body."
    )
