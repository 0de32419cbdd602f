"""`web_search`, through Tavily or Serper."""

import json
import os
from dataclasses import dataclass

import dotenv

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.web.download import bounded_body, web_client
from cascade_nb.tools.definition import Tool, ToolConfig


@dataclass(frozen=True)
class Service:
    name: str
    variable: str
    url: str
    key_header: tuple[str, str]
    #: What the request calls the query and the number of results.
    request_fields: tuple[str, str]
    results_field: str
    #: What a result calls its title, address and excerpt.
    result_fields: tuple[str, str, str]


SERVICES = (
    Service(
        "Tavily",
        "TAVILY_API_KEY",
        "https://api.tavily.com/search",
        ("Authorization", "Bearer "),
        ("query", "max_results"),
        "results",
        ("title", "url", "content"),
    ),
    Service(
        "Serper",
        "SERPER_API_KEY",
        "https://google.serper.dev/search",
        ("X-API-KEY", ""),
        ("q", "num"),
        "organic",
        ("title", "link", "snippet"),
    ),
)


def search_tool(url: str | None = None) -> Tool | None:
    """The tool for the first service that has a key, if any does."""
    saved = dotenv.dotenv_values(dotenv.find_dotenv(usecwd=True))
    for service in SERVICES:
        if key := (os.environ.get(service.variable) or saved.get(service.variable) or "").strip():
            if not (key.isascii() and key.isprintable()):  # The HTTP error would quote it.
                raise ToolConfigurationError(
                    f"{service.variable} holds characters that no key has. Copy the key again."
                )
            return _tool(service, key, url or service.url)
    return None


def _tool(service: Service, key: str, url: str) -> Tool:
    async def web_search(query: str, max_results: int = 5) -> list[dict[str, str]] | str:
        header, prefix = service.key_header
        body = dict(zip(service.request_fields, (query, max_results), strict=True))
        async with (
            web_client() as client,
            client.stream("POST", url, json=body, headers={header: prefix + key}) as response,
        ):
            if not response.is_success:  # The body is left out, since it may echo the key.
                remedy = f"Check {service.variable} and the account's credit."
                if response.status_code == 429 or response.is_server_error:
                    remedy = "Try again later."
                raise ConnectionError(f"{service.name} answered {response.status_code}. {remedy}")
            reply = await bounded_body(response)
        try:
            return [
                {
                    ours: one_line(str(result.get(theirs) or "").replace(key, "***"), 1_000)
                    for ours, theirs in zip(
                        ("title", "url", "snippet"), service.result_fields, strict=True
                    )
                }
                for result in json.loads(reply)[service.results_field][: int(max_results)]
            ] or "No results. Try other words."
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConnectionError(f"{service.name}'s reply is not a list of results.") from None

    return ToolConfig(
        "web_search",
        "Search the web. Gives each result's title, URL and a snippet.",
        {
            "query": {"type": "string", "minLength": 1, "maxLength": 400},
            "max_results": {"type": "integer", "minimum": 1, "maximum": 10},
        },
        web_search,
    )
