"""The MCP servers that `%cascade mcp` keeps across cells."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cascade_nb.core.text import counted, one_line, suggestion
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.mcp.target import McpTarget
from cascade_nb.toolkits.mcp.tools import connect
from cascade_nb.tools.definition import Tool

if TYPE_CHECKING:
    from cascade_nb.toolkits.mcp.connection import McpConnection

_USAGE = "%cascade mcp add NAME COMMAND... (or a URL)"


@dataclass(frozen=True)
class _Server:
    connection: "McpConnection"
    tools: list[Tool]


class McpServers:
    """Every method blocks, and works whether or not an event loop is running."""

    def __init__(self) -> None:
        self._servers: dict[str, _Server] = {}

    def add(self, name: str, target: list[str] | str) -> list[Tool]:
        """Connect to a server, in place of any of this name.

        When another server has a tool of the same name, this one's tools get `name_` in front.
        """
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,31}", name):
            raise ToolConfigurationError(
                f"An MCP server's name is up to 32 letters, digits, _ and -. Write: {_USAGE}"
            )
        where = McpTarget(target)
        if name in self._servers:  # First, since the old one may hold a lock or a port.
            self._servers[name].connection.close()
        connection = None
        try:
            connection = connect(where)
            from cascade_nb.toolkits.mcp.adapter import adapt_tools

            tools = adapt_tools(connection)
            others = (server for other, server in self._servers.items() if other != name)
            taken = {tool.name for server in others for tool in server.tools}
            if any(tool.name in taken for tool in tools):
                tools = adapt_tools(connection, f"{name}_")
        except BaseException:  # An interrupt, too, must leave no process.
            self._servers.pop(name, None)
            if connection:
                connection.close()
            raise
        self._servers[name] = _Server(connection, tools)
        return list(tools)

    def remove(self, name: str) -> None:
        connection = self._find(name).connection
        del self._servers[name]
        connection.close()

    def close(self) -> None:
        for server in self._servers.values():
            server.connection.stop()  # So that they all wind down at once.
        for name in self.names():
            self.remove(name)

    def tools(self, name: str) -> list[Tool]:
        return list(self._find(name).tools)

    def names(self) -> list[str]:
        return list(self._servers)

    def describe(self) -> str:
        lines = []
        for name, server in self._servers.items():
            state = " (not answering; add it again)" if server.connection.lost else ""
            lines.append(f"{name}: {server.connection.target.label}{state}")
            names = ", ".join(tool.name for tool in server.tools)
            lines.append(f"  {counted(len(server.tools), 'tool')}: {names}".rstrip(": "))
        return "\n".join(lines) or f"No MCP servers. Add one with: {_USAGE}"

    def _find(self, name: str) -> _Server:
        if name not in self._servers:
            hint = suggestion(name, self._servers) or " See `%cascade mcp list`."
            raise ToolConfigurationError(f"No MCP server is named {one_line(name, 40)!r}.{hint}")
        return self._servers[name]
