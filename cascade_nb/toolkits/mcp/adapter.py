"""An MCP server's tools and results, as ours."""

import base64
import contextlib
import io
import json
import re
import warnings
from typing import Any

from mcp import types

from cascade_nb.core.text import compact_json, digest
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.mcp.connection import McpConnection
from cascade_nb.tools.definition import Tool


def adapt_tools(connection: McpConnection, prefix: str = "", **options: Any) -> list[Tool]:
    """In order of name, since a server's own order may vary and requests are hashed."""
    tools = []
    for listed in sorted(connection.listed.result(), key=lambda listed: listed.name):
        try:
            tools.append(_adapt(connection, listed, prefix, options))
        except ToolConfigurationError as error:  # One bad schema must not cost the other tools.
            warnings.warn(f"Left out a tool of {connection.target.label}. {error}", stacklevel=2)
    return tools


def provider_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    # The hash keeps `a.b` apart from `a/b` and `a_b`.
    return name if safe == name and 0 < len(name) <= 64 else f"{safe[:57]}_{digest(name)[:6]}"


def _adapt(
    connection: McpConnection, listed: types.Tool, prefix: str, options: dict[str, Any]
) -> Tool:
    async def call(arguments: dict[str, Any]) -> Any:
        result = await connection.call(listed.name, arguments)
        if result.is_error:
            raise RuntimeError(connection.target.redact(_text(result)) or "The tool failed.")
        if not (text := _text(result)):
            return result.structured_content
        picture, data = _picture(result), result.structured_content
        if _adds_data(result):
            return [picture, data] if picture else f"{text}\n{compact_json(data)}"
        return picture or text

    description = listed.description or listed.title or ""
    name = provider_name(prefix + listed.name)
    return Tool(name, description, listed.input_schema, call, **options)


def _adds_data(result: types.CallToolResult) -> bool:
    """Most servers repeat the structured data as text, but the text may be only a summary."""
    if (data := result.structured_content) in (None, {}):
        return False
    texts = list(map(_block_text, result.content))
    # A value that is not an object comes wrapped, as in {"result": 5}.
    for value in [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]:
        items = value if isinstance(value, list) and len(value) == len(texts) else None
        if _says("\n".join(texts), value) or (items and all(map(_says, texts, items))):
            return False
    return True


def _says(text: str, value: Any) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        if json.loads(text) == value:
            return True
    return text == str(value)


def _picture(result: types.CallToolResult) -> Any:
    """A result that is one image, so that it shows inline. Without Pillow it is only named."""
    if len(result.content) == 1 and isinstance(block := result.content[0], types.ImageContent):
        with contextlib.suppress(ImportError, OSError, ValueError):
            from PIL import Image

            data = io.BytesIO(base64.b64decode(block.data))
            return Image.open(data, formats=["PNG", "JPEG", "GIF", "WEBP"])
    return None


def _text(result: types.CallToolResult) -> str:
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link to {block.name}: {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[binary resource {block.resource.uri}]")
    return f"[{block.mime_type}, not shown]"
