"""The bundle of everyday tools."""

import os
from collections.abc import Iterable

from cascade_nb.tools.definition import Tool


class CommonTools:
    """Ready tools for arithmetic, documents and the web, which `bundle()` gives.

    Example:
        ```python
        from cascade_nb import CommonTools

        assert "calculator" in [tool.name for tool in CommonTools.bundle()]
        ```
    """

    @staticmethod
    def bundle(
        root: str | os.PathLike[str] = ".",
        allow_hosts: Iterable[str] = (),
        *,
        search_url: str | None = None,
    ) -> list[Tool]:
        """`read_document`, `http_fetch`, `calculator` and, given a key, `web_search`.

        Args:
            root: The only folder that `read_document` reads.
            allow_hosts: What `http_fetch` may reach: `host`, `*.host` or `host:port`.
            search_url: Where to send searches in place of Tavily's or Serper's own address.
        """
        from cascade_nb.toolkits.calculator import calculator_tool
        from cascade_nb.toolkits.documents.read_tool import document_tool
        from cascade_nb.toolkits.web.fetch import fetch_tool
        from cascade_nb.toolkits.web.search import search_tool

        tools = [document_tool(root), fetch_tool(allow_hosts), calculator_tool()]
        return [*tools, search] if (search := search_tool(search_url)) else tools
