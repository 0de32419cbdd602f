"""Ollama, whose Chat Completions drop with no error what does not fit, and any unseen image.

Its own API can be told to refuse instead, so that is asked first.
"""

import json
from typing import Any
from urllib.parse import urlsplit

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Reply, Request
from cascade_nb.exceptions import ContextWindowError, ProviderAccessError
from cascade_nb.models.wire.clients import Connection
from cascade_nb.models.wire.errors import is_overflow
from cascade_nb.models.wire.openai_chat import ChatProvider
from cascade_nb.models.wire.reader import Json

#: Tokens that a model's template may add.
_TEMPLATE_TOKENS = 300
_REMEDY = "To raise it, start Ollama with a higher OLLAMA_CONTEXT_LENGTH."


class OllamaProvider(ChatProvider):
    _window: int | None = None
    _has_own_api = True

    async def complete(self, request: Request, context: RunContext) -> Reply:
        reply = await super().complete(request, context)
        if self._window and reply.usage and sum(reply.usage[:2]) > self._window:
            text = (
                f"The reply outgrew Ollama's window of {self._window:,} tokens, so the model lost "
                f"sight of the prompt's start as it wrote. {_REMEDY}"
            )
            context.emit(Notice(text, warning=True))
        return reply

    async def check_first(
        self, connection: Connection, body: bytes, request: Request, context: RunContext
    ) -> None:
        if self._window is None and self._has_own_api:
            await self._find_window(connection, context)
        if not self._has_own_api:
            return
        if any(message.parts for message in request.messages):
            shown = await self._ask(connection, "show", {"model": self.config.name})
            if "vision" not in shown.get("capabilities", ["vision"]):
                raise ProviderAccessError(
                    f"{self.label} cannot see images, so nothing was sent. Name a model that can."
                )
        if self.size(request) + _TEMPLATE_TOKENS > (self._window or 0):
            await self._check_fit(connection, json.loads(body), context)

    async def _check_fit(self, connection: Connection, body: Json, context: RunContext) -> None:
        """Ollama caches the prompt that it reads here, so the real request is the quicker."""
        trial: Json = {name: body[name] for name in ("model", "tools") if name in body}
        trial["messages"] = list(map(_in_own_form, body["messages"]))
        trial |= {"stream": False, "truncate": False, "options": {"num_predict": 1}}
        fits = True
        try:
            await self._ask(connection, "chat", trial)
        except Exception as error:
            if not is_overflow(error):
                raise
            fits = False
        if self._window is None:  # It is known only once the model is loaded.
            await self._find_window(connection, context)
        if not fits:
            size = f" of {self._window:,} tokens" if self._window else ""
            message = f"The prompt is longer than the window{size} that Ollama gives {self.label}."
            raise ContextWindowError(f"{message} {_REMEDY}", self._window)

    async def _find_window(self, connection: Connection, context: RunContext) -> None:
        try:
            loaded = (await self._ask(connection, "ps"))["models"]
        except Exception as error:
            if getattr(error, "status_code", None) not in (403, 404, 405, 501):
                raise
            self._has_own_api = False
            text = (
                f"The server of {self.label} does not offer Ollama's /api/ps, so a prompt that it "
                "cuts cannot be noticed. Give context_window=."
            )
            if not self.config.context_window:
                context.emit(Notice(text, warning=True))
            return
        names = self.config.name.lower(), f"{self.config.name.lower()}:latest"
        windows = (one.get("context_length") for one in loaded if one["name"].lower() in names)
        self._window = next(windows, None)

    async def _ask(
        self, connection: Connection, endpoint: str, document: Json | None = None
    ) -> Any:
        address = urlsplit(self.base_url)
        path = f"{address.path.rstrip('/').removesuffix('/v1')}/api/{endpoint}"
        return await connection.ask(address._replace(path=path, query="").geturl(), document)


def _in_own_form(message: Json) -> Json:
    own = {"role": message["role"], "content": message["content"] or ""}
    if isinstance(parts := own["content"], list):
        own["content"] = "\n".join(part["text"] for part in parts if "text" in part)
        urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
        own["images"] = [url.partition(",")[2] for url in urls]
    for call in message.get("tool_calls", ()):
        function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        own.setdefault("tool_calls", []).append({"function": function})
    return own
