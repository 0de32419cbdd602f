"""Each model's first reply to each case, generated once and then read from the cache."""

import asyncio
import json
import time
from dataclasses import dataclass
from unittest import mock

from cascade_nb import Message, ModelConfig, Request, RunContext, ToolCall, Usage
from cascade_nb.core.text import digest
from cascade_nb.providers.local import attempt
from cascade_nb.providers.local.provider import LocalProvider
from cascade_nb.tools.definition import as_tools
from tests.benchmarks.cascade_cases import CACHE

# Dollars per million tokens are set to billions of parameters.
CHEAP = ModelConfig("360m", "local", price=(0.36, 0.36), max_tokens=128)
STRONG = ModelConfig("1.7b", "local", price=(1.7, 1.7), max_tokens=128)


@dataclass
class Draft:
    content: str
    calls: tuple
    finish: str
    usage: Usage
    #: Pairs of a token and its log-probability.
    tokens: list
    seconds: float

    @property
    def token_count(self):
        return self.usage.input_tokens + self.usage.output_tokens


def draft_of(config, case):
    provider = LocalProvider(config)
    specs = tuple(tool.spec for tool in as_tools([case.tool]).values())
    request = Request((Message("user", case.question),), tools=specs, logprobs=True)
    path = (
        CACHE / f"{config.name}-{case.id}-{digest([provider.identity, request.digest])[:12]}.json"
    )
    if not path.exists():
        path.write_text(json.dumps(asyncio.run(_generate(provider, request))))
    saved = json.loads(path.read_text())
    calls = tuple(ToolCall(*call) for call in saved["calls"])
    return Draft(**saved | {"calls": calls, "usage": Usage(*saved["usage"])})


async def _generate(provider, request):
    # A reply holds one confidence. To compare others, keep the tokens that it was made from.
    completions, generate = [], attempt.generate

    async def keeping(*args, **kwargs):
        completions.append(await generate(*args, **kwargs))
        return completions[-1]

    await provider.prepare(RunContext())
    started = time.perf_counter()
    with mock.patch.object(attempt, "generate", keeping):
        reply = await provider.complete(request, RunContext())
    return {
        "content": reply.content,
        "calls": [[call.id, call.name, call.arguments] for call in reply.tool_calls],
        "finish": reply.finish,
        "usage": reply.usage,
        "tokens": completions[-1].scored_tokens,
        "seconds": time.perf_counter() - started,
    }
