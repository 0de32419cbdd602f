"""Client CPU for each iteration, beside two peers and the floor. Needs the `bench` extra."""

import asyncio
import json
import os
import statistics
import sys

import openai

import cascade_nb
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import cpu_seconds, judge, lookup, model

#: Iterations in a run, and runs in a sample.
SIZES = {20: 10, 200: 1}
SAMPLES = 5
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
            async for event in await client.post(
                "/chat/completions",
                body=settings | {"messages": messages},
                cast_to=object,
                options={"security": {"bearer_auth": True}},
                stream=True,
                stream_cls=openai.AsyncStream[object],
            ):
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


def ours(url, iterations):
    agent = cascade_nb.Agent(model=model(url, f"loop-{iterations}"), tools=[lookup])

    async def run():
        with cascade_nb.run(budget=100):
            return (await agent.run("Go", max_steps=1000)).output

    return run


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


async def sample(run, iterations):
    """Milliseconds of CPU for each request of a run."""

    async def repeat():
        for _ in range(SIZES[iterations]):
            assert await run() == ANSWER

    return await cpu_seconds(repeat()) * 1000 / SIZES[iterations] / (iterations + 1)


async def compare(url, iterations, peers):
    runs = {make.__name__: make(url, iterations) for make in (floor, ours, *peers)}
    # They take turns, so that a change in the machine's speed meets all alike. The first warms up.
    turns = [[await sample(run, iterations) for run in runs.values()] for _ in range(1 + SAMPLES)]
    ms = dict(zip(runs, map(statistics.median, zip(*turns[1:], strict=True)), strict=True))
    print(f"{iterations} iterations, ms each:", ", ".join(f"{n} {v:.2f}" for n, v in ms.items()))
    judge("ours / floor", ms["ours"] / ms["floor"], most=1.5)
    for peer in peers:
        judge(f"ours / {peer.__name__}", ms["ours"] / ms[peer.__name__], most=1)


def main():
    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
    peers = () if "--no-peers" in sys.argv else (chatlas, pydantic_ai)
    with loopback() as url, asyncio.Runner() as runner:
        for iterations in SIZES:
            runner.run(compare(url, iterations, peers))


if __name__ == "__main__":
    main()
