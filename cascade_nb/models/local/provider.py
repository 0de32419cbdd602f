"""The `local` provider: a bundled SmolLM2 by its recipe, or the user's GGUF by its template."""

from dataclasses import replace
from pathlib import Path

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import digest
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.local import recipe
from cascade_nb.models.local.catalogue import LONGEST_WINDOW, OWN_FILE_WINDOW, find_model
from cascade_nb.models.local.server import Launch, Server, running_server
from cascade_nb.models.wire.openai_chat import ChatProvider


class LocalProvider(Provider):
    append_only = False

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.max_tokens = config.max_tokens
        self.retries = config.retries
        model = self._model = find_model("" if config.name == "default" else config.name)
        if isinstance(model, Path):
            file = model.stat()
            self._launch = Launch(str(model), config.context_window or OWN_FILE_WINDOW)
            self._version = digest([model.name, file.st_size, file.st_mtime_ns])
        else:
            window = min(config.context_window or model.window, LONGEST_WINDOW)
            self._launch = Launch(model.name, window, len(recipe.SLOTS), model.compact_cache)
            self._version = digest([model.name, model.revision, model.quantization, recipe.VERSION])
            self.caption = "small demo model"
        if config.base_url:
            raise ProviderConfigurationError(
                "A local model starts its own server, so it takes no base_url. "
                "For a server that you run, use compatible/NAME."
            )
        self.label = f"local/{model.name}"
        self.context_window = self._launch.window
        self._sampling = {"temperature": config.temperature or 0} | (config.extra_body or {})
        self.identity = digest(
            [self._version, self.context_window, self.max_tokens, config.extra_body]
            + [float(config.temperature or 0)]
        )

    @property
    def price(self) -> Price:
        return Price.flat(*(self.config.price or (0, 0)))

    def size(self, request: Request) -> int:
        if isinstance(self._model, Path):
            return self._chat("http://127.0.0.1", "").size(request)
        return recipe.prompt_bytes(self._model, request)

    async def prepare(self, context: RunContext) -> None:
        await self._server(context.emit)

    async def complete(self, request: Request, context: RunContext) -> Reply:
        server = await self._server(context.emit)
        if isinstance(self._model, Path):
            return await self._chat(server.address, server.key).complete(request, context)
        limit = request.max_tokens or self.max_tokens
        return await recipe.Attempt(self._model, server, request, limit, self._sampling).reply(
            context.emit
        )

    async def _server(self, emit: Emit) -> Server:
        return await running_server(self._launch, self._version, emit)

    def _chat(self, address: str, key: str) -> ChatProvider:
        config = replace(
            self.config,
            name=self.label.removeprefix("local/"),
            base_url=f"{address}/v1",
            api_key=key,
            api_key_name=None,
            temperature=self.config.temperature or 0,
            # Silence means a queue or a long prompt; a server that dies closes the connection.
            timeout_seconds=None,
        )
        chat = ChatProvider(config)
        # The port differs in each process, and a reply's origin is part of later replay keys.
        chat.origin = self._version[:16]
        return chat
