"""`mcp_tools`: the tools of an MCP server, for the length of a block."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.extras import require
from cascade_nb.toolkits.mcp.target import Given, McpTarget
from cascade_nb.tools.definition import Approval, Tool

if TYPE_CHECKING:
    from cascade_nb.toolkits.mcp.connection import McpConnection

# Long enough for `npx` or `uvx` to fetch a server first.
CONNECT_SECONDS = 60


def connect(target: McpTarget, connect_seconds: float = CONNECT_SECONDS) -> "McpConnection":
    require("MCP", "mcp", "mcp")
    from cascade_nb.toolkits.mcp.connection import McpConnection

    if not (isinstance(connect_seconds, int | float) and connect_seconds > 0):
        raise ToolConfigurationError(f"connect_seconds must be above 0, not {connect_seconds!r}.")
    return McpConnection(target, connect_seconds)


@asynccontextmanager
async def mcp_tools(
    target: Given,
    *,
    timeout_seconds: float | None = 30,
    approval: Approval = False,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    prefix: str = "",
    connect_seconds: float = CONNECT_SECONDS,
) -> AsyncIterator[list[Tool]]:
    """Connect to an MCP server and give its tools. A server started here ends with the block.

    Args:
        target: A command as a list (stdio), or a URL (streamable HTTP).
        timeout_seconds: For each call.
        approval: As on any tool.
        env: Variables for a command, which inherits only PATH, HOME and the like.
        headers: For a URL, such as `Authorization`.
        prefix: Put before each tool's name, to keep two servers apart.
        connect_seconds: How long the server may take to start and list its tools.

    Example:
        ```python
        import asyncio

        from cascade_nb import mcp_tools

        async def names():
            async with mcp_tools(["mcp-server-time"]) as tools:  # pip install mcp-server-time
                return [tool.name for tool in tools]

        assert "get_current_time" in asyncio.run(names())
        ```
    """
    # Bad options are the caller's mistake, and must not pass for a server's bad schema.
    Tool("mcp_tools", "", {}, print, timeout_seconds, approval=approval)
    connection = connect(McpTarget(target, env, headers), connect_seconds)
    try:
        from cascade_nb.toolkits.mcp.adapter import adapt_tools

        await asyncio.wrap_future(connection.listed)
        yield adapt_tools(connection, prefix, timeout_seconds=timeout_seconds, approval=approval)
    finally:
        connection.stop()
        await asyncio.wrap_future(connection.closed)
