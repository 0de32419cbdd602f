"""Defining tools and running them."""

import importlib
from typing import TYPE_CHECKING, Any

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.tools.definition import Tool, ToolConfig, tool

if TYPE_CHECKING:
    from cascade_nb import CommonTools, ToolExecutor, data_tools, mcp_tools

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


def __getattr__(name: str) -> Any:
    # The rest are built on this package, so importing them here would make a cycle.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("cascade_nb"), name)
