"""Client CPU for each iteration, beside the floor, release 0.2.0 and two peers.

It needs the `bench` extra, unless it is given `--no-peers`.
"""

import asyncio
import importlib
import json
import os
import statistics
import sys

import openai

import cascade_nb
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import cpu_seconds, judge, lookup, model, post, releases

#: Iterations in a run, and runs for each contender.
SIZES = {1: 600, 5: 240, 20: 80, 200: 12}
ANSWER = "All done."


def floor(url, iterations):
    """A bare streamed loop on the openai SDK, with no validation, limits or events."""
    client = openai.AsyncOpenAI(base_url=url, api_key="none")
    schema = {"type": "object", "properties": {"key": {"type": "integer"}}, "required": ["key"]}
    function = {"name": "lookup", "description": lookup.__doc__, "parameters": schema}
    settings = {"model": f"loop-{iterations}", "stream": True}
    settings["tools"] = [{"type": "function", "function": function}]

    async def run():
        messages = [{"role": "user", "content": "Go"}]
        while True:
            text, call_id, arguments = "", None, ""
            async for event in await post(client, settings | {"messages": messages}):
                for choice in event["choices"]:
                    text += choice["delta"].get("content", "")
                    for part in choice["delta"].get("tool_calls", ()):
                        call_id = part.get("id", call_id)
                        arguments += part["function"].get("arguments", "")
            if not call_id:
                return text
            made = {"name": "lookup", "arguments": arguments}
            call = {"id": call_id, "type": "function", "function": made}
            result = lookup(**json.loads(arguments))
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})

    return run


def ours(url, iterations, package=cascade_nb):
    agent = package.Agent(model=model(url, f"loop-{iterations}", package), tools=[lookup])

    async def run():
        with package.run(budget=100):
            return (await agent.run("Go", max_steps=1000)).output

    return run


def release_0_2(url, iterations):
    return ours(url, iterations, importlib.import_module("release_0_2"))


def chatlas(url, iterations):
    from chatlas import ChatOpenAICompletions

    chat = ChatOpenAICompletions(base_url=url, api_key="none", model=f"loop-{iterations}")
    chat.register_tool(lookup)

    async def run():
        chat.set_turns([])
        return "".join([text async for text in await chat.stream_async("Go", echo="none")]).strip()

    return run


def pydantic_ai(url, iterations):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=url, api_key="none")
    agent = Agent(OpenAIChatModel(f"loop-{iterations}", provider=provider), tools=[lookup])

    async def run():
        async with agent.run_stream("Go", usage_limits=UsageLimits(request_limit=None)) as result:
            return await result.get_output()

    return run


def ms_each(turns, iterations):
    """Each contender's mean CPU for a request. The first turn warms up, and is left out."""
    return [
        statistics.fmean(seconds) * 1000 / (iterations + 1)
        for seconds in zip(*turns[1:], strict=True)
    ]


async def answered(run):
    assert await run() == ANSWER


async def compare(url, iterations, peers):
    runs = {make.__name__: make(url, iterations) for make in (floor, ours, *peers)}
    # One run each in turn, so that a change in the machine's speed meets all alike.
    turns = [
        [await cpu_seconds(answered(run)) for run in runs.values()]
        for _ in range(1 + SIZES[iterations])
    ]
    ms = dict(zip(runs, ms_each(turns, iterations), strict=True))
    print(f"{iterations} iterations, ms each:", ", ".join(f"{n} {v:.2f}" for n, v in ms.items()))
    judge("ours / floor", ms["ours"] / ms["floor"], most=1.5)
    for peer in peers:
        judge(f"ours / {peer.__name__}", ms["ours"] / ms[peer.__name__], most=1)


def main():
    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
    peers = [release_0_2] if "--no-peers" in sys.argv else [release_0_2, chatlas, pydantic_ai]
    with releases(), loopback() as url, asyncio.Runner() as runner:
        for iterations in SIZES:
            runner.run(compare(url, iterations, peers))


if __name__ == "__main__":
    main()
