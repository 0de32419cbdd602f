"""Tools that work out of the box. Their libraries load on first use."""

from cascade_nb.tools.ready.common import CommonTools
from cascade_nb.tools.ready.data import data_tools
from cascade_nb.tools.ready.mcp import mcp_tools

__all__ = ["CommonTools", "data_tools", "mcp_tools"]
