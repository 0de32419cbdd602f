"""The `local` provider: a bundled model by its recipe, or any other GGUF by its own template."""

from dataclasses import replace

from cascade_nb.core.calls import ToolSpec
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import BodySent, Emit
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import json_bytes
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.wire.openai_chat import ChatProvider
from cascade_nb.providers.local import frames, sheet
from cascade_nb.providers.local.analysing import Analysing
from cascade_nb.providers.local.attempt import Attempt
from cascade_nb.providers.local.catalogue import (
    BUNDLED,
    OWN_FILE_WINDOW,
    Bundled,
    HubFile,
    find_model,
)
from cascade_nb.providers.local.choices import with_choices
from cascade_nb.providers.local.known_tools import PYTHON_TOOL, QUERY_TOOL, are_for_sql
from cascade_nb.providers.local.one_round import OneRound
from cascade_nb.providers.local.openings import load_opening
from cascade_nb.providers.local.querying import Querying
from cascade_nb.providers.local.server import Launch, Server, running_server
from cascade_nb.providers.local.steps import Steps
from cascade_nb.providers.local.stepwise import Stepwise

#: Part of the replay key. Raise it with any change that can alter a bundled model's reply.
RECIPE_VERSION = 7
#: The recipe of release 0.1, and what "default" meant there.
RELEASED_RECIPE, RELEASED_DEFAULT = 1, "1.7b"


class LocalProvider(Provider):
    append_only = False
    vision = False

    def __init__(self, config: ModelConfig) -> None:
        if config.base_url:
            raise ProviderConfigurationError(
                "A local model starts its own server, so it takes no base_url. "
                "For a server that you run, use compatible/NAME."
            )
        self.config = config
        self.max_tokens = config.max_tokens
        self.retries = config.retries
        model = self._model = find_model(config.name)
        if isinstance(model, Bundled):
            slots = _recipe(model, Request(())).slots
            self._launch = Launch(
                model.name, self._window(model), slots, model.compact_cache, not model.chains_calls
            )
            self._version = _version(model, RECIPE_VERSION)
            self.caption, self.rewords = "small demo model", True
        elif isinstance(model, HubFile):
            self._launch = Launch(config.name, config.context_window or OWN_FILE_WINDOW)
            self._version = key_of(model.repository, model.file)
        else:
            file = model.stat()
            self._launch = Launch(str(model), config.context_window or OWN_FILE_WINDOW)
            self._version = key_of(model.name, file.st_size, file.st_mtime_ns)
        self.label = f"local/{model.name}"
        self.context_window = self._launch.window
        self._sampling = {"temperature": config.temperature or 0} | (config.extra_body or {})
        # Under its own name a model has another key, so that it never stands in for the default.
        is_named = isinstance(model, Bundled) and config.name != "default"
        version = _by_name(self._version) if is_named else self._version
        self.identity = self._identity(version, self.context_window, self.max_tokens)
        self.identity_at_any_limit = self._identity(version, self.context_window, None)
        if isinstance(model, Bundled):
            self.earlier_identities = self._stand_ins(model)

    def _window(self, model: Bundled) -> int:
        return min(self.config.context_window or model.window, model.longest_window)

    def _identity(self, version: str, window: int, max_tokens: int | None) -> str:
        temperature = float(self.config.temperature or 0)
        return key_of(version, window, max_tokens, self.config.extra_body, temperature)

    def _stand_ins(self, model: Bundled) -> list[str]:
        """Its own other keys. "default" also takes what it meant before, or means elsewhere."""
        versions = []
        for recipe in range(RECIPE_VERSION, RELEASED_RECIPE, -1):
            own = _version(model, recipe)
            versions += [(model, own), (model, _by_name(own))]
            others = BUNDLED.values() if self.config.name == "default" else ()
            versions += [(other, _version(other, recipe)) for other in others if other != model]
        released = BUNDLED[RELEASED_DEFAULT] if self.config.name == "default" else model
        versions.append((released, _version(released, RELEASED_RECIPE)))
        keys = (self._identity(key, self._window(one), self.max_tokens) for one, key in versions)
        return [key for key in keys if key != self.identity]

    @property
    def price(self) -> Price:
        return Price.flat(*(self.config.price or (0, 0)))

    def size(self, request: Request) -> int:
        if not isinstance(self._model, Bundled):
            return self._chat("http://127.0.0.1", "").size(request)
        prompts = _recipe(self._model, request).first_prompts(self._model, with_choices(request))
        return max(len(prompt.encode(errors="replace")) for prompt in prompts)

    def body(self, request: Request) -> bytes | None:
        if not isinstance(self._model, Bundled):
            return self._chat("http://127.0.0.1", "").body(request)
        recipe = _recipe(self._model, request)
        prompt = recipe.first_prompts(self._model, with_choices(request))[-1]
        return json_bytes({"prompt": prompt.rstrip(" ").split("\n")})

    def reworded(self, request: Request) -> dict[str, str]:
        if not isinstance(self._model, Bundled) or request.messages[-1].role != "tool":
            return {}
        return _recipe(self._model, request).reworded(request)

    async def prepare(self, context: RunContext) -> None:
        await self._server(context.emit)

    async def read_lessons(self) -> None:
        """Read each of the stepwise recipe's openings now, so that no question waits for one."""
        emit = RunContext().emit
        server = await self._server(emit)
        for name in (QUERY_TOOL, PYTHON_TOOL, "any_other"):
            request = Request((), tools=(ToolSpec(name, "", {}),))
            await load_opening(server, _steps(request).layout.opening(request), emit)
        await load_opening(server, sheet.FOR_PANDAS.opening(request), emit)

    async def complete(self, request: Request, context: RunContext) -> Reply:
        server = await self._server(context.emit)
        if not isinstance(self._model, Bundled):
            return await self._chat(server.address, server.key).complete(request, context)
        limit = request.max_tokens or self.max_tokens
        attempt = _recipe(self._model, request)(
            self._model, server, with_choices(request), limit, self._sampling, context.emit
        )
        context.emit(BodySent(attempt.body))
        return await attempt.reply()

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


def _recipe(model: Bundled, request: Request) -> type[Attempt]:
    return _steps(request) if model.chains_calls else OneRound


def _steps(request: Request) -> type[Steps]:
    if len(request.tools) == 1 and frames.offered(request.tools):
        return Analysing
    return Querying if are_for_sql(request.tools) else Stepwise


def _version(model: Bundled, recipe: int) -> str:
    return key_of(model.name, model.revision, model.quantization, recipe)


def _by_name(version: str) -> str:
    return key_of(version, "by name")
