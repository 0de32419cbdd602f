import subprocess
import sys

import pytest

from cascade_nb import data_tools, mcp_tools
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.notebook.magic.mcp_servers import McpServers


def test_importing_loads_no_library():
    script = "import sys, cascade_nb.toolkits; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"pandas", "duckdb", "mcp", "pydantic", "httpx2", "matplotlib", "pypdf"}
    assert heavy.isdisjoint(loaded)


async def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ToolConfigurationError, match=r'pip install duckdb .*"\.\[data\]"'):
        data_tools(sales=None)
    with pytest.raises(ToolConfigurationError, match="pip install mcp"):
        McpServers().add("time", ["mcp-server-time"])
    with pytest.raises(ToolConfigurationError, match="pip install mcp"):
        async with mcp_tools(["mcp-server-time"]):
            pass
