"""Defining tools and running them."""

from cascade_nb.engine.calls import ToolCall, ToolResult
from cascade_nb.tools.definition import Tool, ToolConfig, tool

__all__ = ["Tool", "ToolCall", "ToolConfig", "ToolResult", "tool"]
