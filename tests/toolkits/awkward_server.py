"""An MCP server over stdio that misbehaves on request. Written on the wire, so it starts fast."""

import json
import os
import signal
import subprocess
import sys
import time

NAMES = ["echo", "pids", "die", "ignore", "freeze", "fail", "reply", "variable", "cancelled"]
NAMES += ["files/read.all", "files_read_all", "größe", "x" * 80]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
if "--bad-schema" in sys.argv:
    schema = {"type": "object", "properties": {"a": {"type": "no such type"}}}
    TOOLS.append({"name": "broken", "inputSchema": schema})
if "--draft-7" in sys.argv:
    pair = {"type": "array", "items": [{"type": "number"}, {"type": "string"}]}
    schema = {"type": "object", "properties": {"at": pair | {"additionalItems": False}}}
    schema["$schema"] = "http://json-schema.org/draft-07/schema#"
    TOOLS.append({"name": "pair", "inputSchema": schema})
cancelled = []


def text(value, **fields):
    return {"content": [{"type": "text", "text": str(value)}], **fields}


def call(name, arguments):
    if name == "pids":
        child = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(120)"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        return text(f"{os.getppid()} {os.getpid()} {child.pid}")
    if name == "die":
        sys.exit(f"out of disk, with {os.environ.get('TOKEN')}")
    if name == "freeze":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(120)
    return {
        "ignore": None,
        "fail": text("No such city.", isError=True),
        "reply": arguments,
        "variable": text(os.environ.get(arguments.get("name", ""), "unset")),
        "cancelled": text(len(cancelled)),
    }.get(name, text(f"{name} {json.dumps(arguments)}"))


def answer(method, params):
    if method == "initialize":
        about = {"name": "awkward", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        has_more = start + 4 < len(TOOLS) or "--endless" in sys.argv
        return {"tools": TOOLS[start : start + 4]} | (
            {"nextCursor": str(start + 4)} if has_more else {}
        )
    return call(params["name"], params.get("arguments") or {})


print("A banner that is not JSON", flush=True)
for message in map(json.loads, sys.stdin):
    if message["method"] == "notifications/cancelled":
        cancelled.append(message)
    if "id" not in message:
        continue
    if message["method"] not in ("initialize", "tools/list", "tools/call"):
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    else:
        reply = {"result": answer(message["method"], message.get("params") or {})}
    if reply != {"result": None}:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
