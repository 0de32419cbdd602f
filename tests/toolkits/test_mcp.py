import asyncio
import base64
import io
import json
import re
import socket
import subprocess
import sys
import threading
import time

import jsonschema
import psutil
import pytest
import uvicorn
from mcp.server import MCPServer
from PIL import Image
from starlette.responses import Response

import cascade_nb
from cascade_nb import Agent, ScriptedModel, mcp_tools, testing
from cascade_nb.exceptions import CascadeError, ToolConfigurationError
from cascade_nb.notebook.magic.mcp_servers import McpServers
from tests.support.server import Say, in_turn
from tests.toolkits.processes import AWKWARD, survivors

SECRET = "s3cret-value-123"


async def test_a_server_that_we_did_not_write(call):
    async with mcp_tools(["mcp-server-time"]) as tools:
        zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
        converted = await call(tools, "convert_time", time="12:00", **zones)
        incomplete = await call(tools, "convert_time", **zones)
    assert "T21:00:00+09:00" in json.loads(converted.result)["target"]["datetime"]
    assert incomplete.state == "invalid" and "time" in incomplete.error
    assert "was closed" in (await call(tools, "get_current_time", timezone="UTC")).error


async def test_every_page_is_read_and_names_that_providers_refuse_work(call, capfd):
    async with mcp_tools(AWKWARD) as tools:
        assert len({tool.name for tool in tools}) == 13
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name) for tool in tools)
        odd = [tool for tool in tools if tool.name.startswith(("files", "gr", "xx"))]
        reached = [(await call(tools, tool.name)).result.split()[0] for tool in odd]
    assert reached == ["files/read.all", "files_read_all", "größe", "x" * 80]
    assert capfd.readouterr() == ("", "")


async def test_an_endless_list_of_tools_is_an_error(monkeypatch):
    monkeypatch.setattr("cascade_nb.toolkits.mcp.connection.MAX_TOOL_PAGES", 20)
    with pytest.raises(ToolConfigurationError, match="does not end"):
        async with mcp_tools([*AWKWARD, "--endless"]):
            pass


async def test_one_bad_schema_costs_only_that_tool():
    with pytest.warns(UserWarning, match="broken"):
        async with mcp_tools([*AWKWARD, "--bad-schema"]) as tools:
            assert len(tools) == 13


async def test_kinds_of_result(call):
    Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    image = {"type": "image", "mimeType": "image/png", "data": data}
    resource = {"type": "resource", "resource": {"uri": "note://a", "text": "A note"}}
    async with mcp_tools(AWKWARD) as tools:
        assert (await call(tools, "reply", content=[image])).result.size == (3, 2)
        mixed = await call(tools, "reply", content=[resource, image])
        assert mixed.result == "A note\n[image/png, not shown]"
        structured = await call(tools, "reply", content=[], structuredContent={"n": 1})
        assert structured.result == {"n": 1}
        assert "No such city." in (await call(tools, "fail")).error
        for texts, data, added in [
            (["Found 2."], {"ids": [1, 2]}, '\n{"ids":[1,2]}'),
            (['{"n": 1}'], {"n": 1}, ""),
            (["a", "2"], {"result": ["a", 2]}, ""),
        ]:
            content = [{"type": "text", "text": text} for text in texts]
            both = await call(tools, "reply", content=content, structuredContent=data)
            assert both.result == "\n".join(texts) + added


async def test_a_tool_of_draft_7_is_offered_to_claude_and_checked(server):
    pairs = [("pair", {"at": [1, "a"]}), ("pair", {"at": ["a", "a"]})]
    server.script = in_turn(Say(calls=pairs), "Done.")
    async with mcp_tools([*AWKWARD, "--draft-7"]) as tools:
        result = await Agent(model=server.model("messages"), tools=tools).run("Go")
    assert [one.state for one in result.tool_results] == ["ok", "invalid"]
    for schema in server.asked[0].schemas:
        jsonschema.Draft202012Validator.check_schema(schema)


async def test_a_server_gets_only_the_variables_given(call, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    async with mcp_tools(AWKWARD, env={"CITY": "Oslo"}, prefix="a_") as tools:
        assert (await call(tools, "a_variable", name="CITY")).result == "Oslo"
        assert (await call(tools, "a_variable", name="OPENAI_API_KEY")).result == "unset"


async def test_approval_applies(call):
    async with mcp_tools(AWKWARD, approval=lambda arguments: "path" in arguments) as tools:
        assert (await call(tools, "echo", path="x")).state == "denied"
        assert (await call(tools, "echo")).state == "ok"


async def test_a_cap_on_calls_applies():
    model = ScriptedModel([[testing.call("echo", n=number) for number in range(3)], "Done."])
    async with mcp_tools(AWKWARD) as tools:
        with cascade_nb.run(max_tool_calls=2):
            result = Agent(model=model, tools=tools).run_sync("Echo three times.")
    assert [one.state for one in result.tool_results] == ["ok", "ok", "capped"]


async def test_a_server_that_dies_is_a_tool_error(call):
    async with mcp_tools(AWKWARD, env={"TOKEN": SECRET}) as tools:
        pids = (await call(tools, "pids")).result
        died, later = await call(tools, "die"), await call(tools, "echo")
        assert survivors(pids) == []
    assert "has stopped" in died.error and "out of disk, with ***" in died.error
    assert "has stopped" in later.error


async def test_an_unanswered_call_times_out_and_the_server_is_told(call):
    async with mcp_tools(AWKWARD, timeout_seconds=0.2) as tools:
        assert (await call(tools, "ignore")).state == "timeout"
        for tool in tools:
            tool.timeout_seconds = 30
        assert (await call(tools, "echo")).state == "ok"
        assert (await call(tools, "cancelled")).result == "1"


async def test_a_frozen_server_and_its_children_end_with_the_block(call):
    async with mcp_tools(AWKWARD) as tools:
        pids = (await call(tools, "pids")).result
        pending = asyncio.ensure_future(call(tools, "freeze"))
        await asyncio.sleep(0.2)
    assert "was closed" in (await pending).error
    assert survivors(pids) == []


async def test_a_frozen_server_ends_when_its_owner_is_killed():
    script = f"""
import asyncio
from cascade_nb.notebook.magic.mcp_servers import McpServers
tools = {{tool.name: tool for tool in McpServers().add("a", {AWKWARD!r})}}
async def main():
    pids = await tools["pids"].execute({{}})
    frozen = asyncio.ensure_future(tools["freeze"].execute({{}}))
    await asyncio.sleep(0.2)
    print(pids, flush=True)
    await frozen
asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as owner:
        pids = owner.stdout.readline()
        owner.kill()
    assert survivors(pids) == []


async def test_a_server_that_never_answers_is_ended():
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(ToolConfigurationError, match="did not answer in 0.3 s"):
        async with mcp_tools(
            [sys.executable, "-c", "import sys; sys.stdin.read()"], connect_seconds=0.3
        ):
            pass
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (["no-such-server", SECRET], {}, "no-such-server .* was not found"),
        ([sys.executable, "-m", "no_such_module"], {}, "No module named no_such_module"),
        (
            [sys.executable, "-c", "import sys; sys.exit(sys.argv[2])", "--token", SECRET],
            {},
            r"\*\*\*",
        ),
        ([f"TOKEN=a/{SECRET}", "server"], {}, "TOKEN .* was not found"),
        ([], {}, "a URL, or a command"),
        (None, {}, "a URL, or a command"),
        (f"ftp://127.0.0.1/{SECRET}", {}, "must look like"),
        (AWKWARD, {"headers": {"a": SECRET}}, "is for a URL"),
        (AWKWARD, {"env": {"TOKEN": None}}, "must be a string"),
        (AWKWARD, {"timeout_seconds": -1}, "timeout_seconds"),
    ],
)
async def test_mistakes_name_their_cause(target, options, message):
    with pytest.raises(ToolConfigurationError, match=message) as caught:
        async with mcp_tools(target, **options):
            pass
    assert SECRET not in str(caught.value)


@pytest.fixture
def remote():
    """The SDK's own server over streamable HTTP, behind a key. Gives its URL and its stop."""
    server = MCPServer("sums", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def long() -> str:
        return "x" * 2_000_000

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        sent = dict(scope.get("headers", ())).get(b"authorization", b"") + scope.get(
            "query_string", b""
        )
        is_let_in = scope["type"] != "http" or SECRET.encode() in sent
        await (inner if is_let_in else Response(status_code=401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    web = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
    thread.start()
    while not web.started:
        time.sleep(0.01)

    def stop():
        web.should_exit = True
        thread.join()

    yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", stop
    stop()


async def test_streamable_http(remote, call, server, monkeypatch):
    url, stop = remote
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, server.url)  # It is no proxy, so a request through it fails.
    with pytest.raises(ToolConfigurationError, match="HTTP 401") as caught:
        async with mcp_tools(url + "?key=wrong-key-value"):
            pass
    assert "wrong-key-value" not in str(caught.value)
    async with mcp_tools(url, headers={"Authorization": f"Bearer {SECRET}"}) as tools:
        assert (await call(tools, "add", a=2, b=3)).result == "5"
        assert len((await call(tools, "long")).result) == 2_000_000
        stop()
        assert "cannot be reached" in (await call(tools, "add", a=2, b=3)).error


@pytest.fixture
def servers():
    yield (servers := McpServers())
    servers.close()


def test_kept_servers_serve_any_loop_and_thread(servers, call):
    tools = servers.add("a", AWKWARD)
    replies = []

    def ask(number):
        replies.append(asyncio.run(call(tools, "echo", n=number)).result)

    threads = [threading.Thread(target=ask, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    ask(4)
    for thread in threads:
        thread.join()
    assert sorted(replies) == [f'echo {{"n": {number}}}' for number in range(5)]


async def test_adding_again_replaces_and_removing_ends(servers, call):
    first = (await call(servers.add("a", AWKWARD), "pids")).result
    second = (await call(servers.add("a", AWKWARD), "pids")).result
    assert survivors(first) == [] and servers.names() == ["a"]
    servers.remove("a")
    assert survivors(second) == [] and "No MCP servers" in servers.describe()


async def test_two_servers_with_the_same_tools(servers, call):
    tools = servers.add("one", AWKWARD) + servers.add("two", AWKWARD)
    assert (await call(tools, "two_echo")).result == "echo {}"
    await call(tools, "die")
    assert re.findall(r"(\w+): .*not answering", servers.describe()) == ["one"]
    with pytest.raises(CascadeError, match="Did you mean 'two'"):
        servers.tools("twoo")
    with pytest.raises(CascadeError, match="name"):
        servers.add("./server.py", AWKWARD)


def test_the_list_shows_no_secret(servers, remote):
    servers.add("local", [*AWKWARD, "--key", SECRET])
    servers.add("remote", [f"{remote[0]}?key={SECRET}"])
    listing = servers.describe()
    assert SECRET not in listing
    assert f"remote: {remote[0].removesuffix('/mcp')}\n  2 tools: add, long" in listing
