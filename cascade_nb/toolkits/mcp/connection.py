"""A connection to one MCP server, on a thread and an event loop of its own.

Tools are called from many loops and threads, while the SDK's session belongs to one task.
"""

import asyncio
import atexit
import contextlib
import logging
import os
import tempfile
import threading
from concurrent.futures import Future
from typing import Any, TextIO, cast

import anyio
import httpx2
import mcp
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.models.config import is_on_this_machine
from cascade_nb.toolkits.mcp.target import McpTarget

MAX_TOOL_PAGES = 1_000
MAX_RESULT_BYTES = 64 * 2**20
CLOSE_SECONDS = 15
LOG_TAIL_BYTES = 4_000

# Without a handler, the SDK's tracebacks (with URLs in them) would be printed into some cell.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    """Starts connecting at once. `listed` gives the server's tools, and `closed` its end."""

    def __init__(self, target: McpTarget, connect_seconds: float) -> None:
        self.target = target
        self.listed: Future[list[mcp.types.Tool]] = Future()
        self.closed: Future[None] = Future()
        for future in (self.listed, self.closed):
            future.set_running_or_notify_cancel()  # A cancelled waiter must not cancel them.
        self.lost = False
        self._command = None if target.url else target.command()
        self._connect_seconds = connect_seconds
        self._refusal: int | None = None
        self._stopping = False
        self._scope: anyio.CancelScope | None = None
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed when the thread ends)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        atexit.register(self.close)
        threading.Thread(target=self._run, name="cascade-mcp", daemon=True).start()

    async def call(self, name: str, arguments: dict[str, Any]) -> mcp.types.CallToolResult:
        """Callable from any loop. Cancelling it tells the server to drop the request."""
        if self._stopping or self.closed.done():
            raise self._gone()
        request = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        try:
            return await asyncio.wrap_future(request)
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller and caller.cancelling():
                raise
            raise self._gone() from None  # The connection closed under the call.

    def stop(self) -> None:
        self._stopping = True
        with contextlib.suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._cancel)

    def close(self) -> None:
        """Stop, and wait until the server has ended."""
        self.stop()
        with contextlib.suppress(TimeoutError):
            self.closed.result(CLOSE_SECONDS)

    def _cancel(self) -> None:
        if self._scope:
            self._scope.cancel()

    def _run(self) -> None:
        cause = f"it did not answer in {self._connect_seconds:g} s"
        try:
            with self._runner:
                self._loop.run_until_complete(self._serve())
        except Exception as error:
            cause = self._cause(error)
        finally:
            if not self.listed.done():
                remedy = "the URL and headers=" if self.target.url else "that it runs in a terminal"
                self.listed.set_exception(
                    ToolConfigurationError(
                        f"Could not connect to the MCP server {self.target.label}: {cause}. "
                        f"Check {remedy}.{self._last_words()}"
                    )
                )
            self._log.close()
            atexit.unregister(self.close)
            self.closed.set_result(None)

    async def _serve(self) -> None:
        # A cancel scope, since Task.cancel() would cut the SDK's shielded shutdown short.
        with anyio.move_on_after(self._connect_seconds) as self._scope:
            if self._stopping:
                return
            async with contextlib.AsyncExitStack() as stack:
                client = mcp.Client(await self._transport(stack), cache=None)
                self._client = await stack.enter_async_context(client)
                tools = await self._list_tools()
                self._scope.deadline = float("inf")
                self.listed.set_result(tools)
                await anyio.sleep_forever()

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        if self._command:
            program, *arguments = self._command
            server = StdioServerParameters(command=program, args=arguments, env=self.target.env)
            return stdio_client(server, errlog=cast(TextIO, self._log))
        url = str(self.target.url)
        http = httpx2.AsyncClient(
            headers=self.target.headers,
            timeout=None,
            event_hooks={"response": [self._note_status]},
            # A client with a transport of its own takes no proxy from the environment.
            transport=httpx2.AsyncHTTPTransport() if is_on_this_machine(url) else None,
        )
        return streamable_http_client(
            url,
            max_sse_event_size=MAX_RESULT_BYTES,
            http_client=await stack.enter_async_context(http),
            keep_open_on_network_error=True,
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = response.status_code if response.is_error else None

    async def _list_tools(self) -> list[mcp.types.Tool]:
        tools: dict[str, mcp.types.Tool] = {}
        cursor = None
        for _ in range(MAX_TOOL_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                return list(tools.values())
        raise ValueError(f"its list of tools does not end after {MAX_TOOL_PAGES:,} pages")

    async def _call(self, name: str, arguments: dict[str, Any]) -> mcp.types.CallToolResult:
        try:
            result = await self._client.call_tool(name, arguments)
        except (ConnectionClosedError, SessionNotFoundError):
            self.lost = True
            raise self._gone() from None
        except MCPError as error:
            raise RuntimeError(f"The MCP server refused the call: {self._cause(error)}") from None
        self.lost = False
        return result

    def _gone(self) -> ConnectionError:
        if self._stopping:
            return ConnectionError(
                f"The connection to the MCP server {self.target.label} was closed. Its tools work "
                "only inside `async with mcp_tools(...)`, or until `%cascade mcp remove`."
            )
        return ConnectionError(
            f"The MCP server {self.target.label} has stopped or cannot be reached. "
            f"The user must connect to it again.{self._last_words()}"
        )

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = one_line(self.target.redact(str(error)), 500).rstrip(".") or type(error).__name__
        return f"HTTP {self._refusal} ({cause})" if self._refusal else cause

    def _last_words(self) -> str:
        if self._log.closed:
            return ""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        text = self.target.redact(self._log.read().decode(errors="replace"))
        lines = [one_line(line, 200) for line in text.splitlines() if line.strip()][-3:]
        return "\nIts last output:\n" + "\n".join(lines) if lines else ""
