"""The benchmarks' Chat Completions server, in a process of its own so that its CPU is not counted.

The model's name is the script. `loop-N` calls `lookup` N times and then answers, and `echo-MS`
repeats the prompt after so many milliseconds.
"""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import contextmanager, suppress


def chunk(choices, **more):
    about = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test"}
    return f"data: {json.dumps(about | {'choices': choices} | more)}\n\n"


def stream(deltas, finish, request_size):
    usage = {"prompt_tokens": request_size // 4, "completion_tokens": 20}
    usage["total_tokens"] = sum(usage.values())
    chunks = [chunk([{"index": 0, "delta": d}]) for d in [{"role": "assistant"}, *deltas]]
    chunks += [chunk([{"index": 0, "delta": {}, "finish_reason": finish}]), chunk([], usage=usage)]
    return "".join([*chunks, "data: [DONE]\n\n"]).encode()


async def reply_to(body):
    kind, number = re.search(rb'"model": ?"(loop|echo)-(\d+)"', body).groups()
    if kind == b"echo":
        await asyncio.sleep(int(number) / 1000)
        return stream([{"content": json.loads(body)["messages"][-1]["content"]}], "stop", len(body))
    done = body.count(b'"tool_call_id"')
    if done >= int(number):
        return stream([{"content": word} for word in ("All ", "done.")], "stop", len(body))
    opening = {"id": f"call_{done}", "type": "function", "function": {"name": "lookup"}}
    pieces = [{"function": {"arguments": text}} for text in ('{"key', '": ', f"{done}}}")]
    deltas = [{"tool_calls": [{"index": 0, **part}]} for part in (opening, *pieces)]
    return stream(deltas, "tool_calls", len(body))


async def converse(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
            body = await reply_to(await reader.readexactly(length))
            headers = b"content-type: text/event-stream\r\ncontent-length: %d" % len(body)
            writer.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n%s" % (headers, body))
    writer.close()


async def serve(port):
    server = await asyncio.start_server(converse, "127.0.0.1", port)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def loopback(port=0):
    """Gives the server's base URL."""
    with subprocess.Popen([sys.executable, __file__, str(port)], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
