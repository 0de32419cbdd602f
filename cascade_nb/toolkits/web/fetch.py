"""`http_fetch`: the text at a URL on an allowed host."""

from collections.abc import Iterable

import httpx2

from cascade_nb.toolkits.paging import PART_PARAMETER, part_of
from cascade_nb.toolkits.web.download import bounded_body, web_client
from cascade_nb.toolkits.web.hosts import AllowedHosts
from cascade_nb.toolkits.web.html_text import html_text
from cascade_nb.tools.definition import Tool, ToolConfig

MAX_REDIRECTS = 5


def fetch_tool(allow_hosts: str | Iterable[str]) -> Tool:
    allowed = AllowedHosts(allow_hosts)

    async def http_fetch(url: str, part: int = 1) -> str:
        async with web_client() as client:
            target = httpx2.URL(url.strip())
            for redirects in range(MAX_REDIRECTS + 1):
                try:
                    allowed.check(target)
                except (ValueError, PermissionError) as error:
                    raise type(error)("Redirected. " * bool(redirects) + str(error)) from None
                async with client.stream("GET", target) as response:
                    if response.next_request is None:
                        return part_of(await _text_of(response), part)
                    target = response.next_request.url
        raise ValueError(f"The URL redirects more than {MAX_REDIRECTS} times.")

    return ToolConfig(
        "http_fetch",
        f"Get the text at a URL. Allowed hosts: {', '.join(allowed.entries) or 'none'}.",
        {"url": {"type": "string"}, "part": PART_PARAMETER},
        http_fetch,
    )


async def _text_of(response: httpx2.Response) -> str:
    if not response.is_success:
        status = response.status_code
        raise ValueError(f"The server answered {status} {httpx2.codes.get_reason_phrase(status)}.")
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not (
        kind.startswith("text/") or kind.endswith(("json", "xml", "javascript", "yaml", "csv"))
    ):
        raise ValueError(f"The URL holds {kind[:60]}, which is not text.")
    text = (await bounded_body(response)).decode(response.encoding or "utf-8", errors="replace")
    return (await html_text(text) if "html" in kind else text) or "The page holds no text."
