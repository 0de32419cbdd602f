"""Defining tools and running them."""

from cascade_nb.engine.calls import ToolCall, ToolResult
from cascade_nb.tools.definition import Tool, ToolConfig, tool
from cascade_nb.tools.executor import ToolExecutor
from cascade_nb.tools.ready import CommonTools, data_tools, mcp_tools

__all__ = [
    "CommonTools",
    "Tool",
    "ToolCall",
    "ToolConfig",
    "ToolExecutor",
    "ToolResult",
    "data_tools",
    "mcp_tools",
    "tool",
]
