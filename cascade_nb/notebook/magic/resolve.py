"""From flags and the notebook's variables to an `Agent`."""

import builtins
import inspect
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import suggestion
from cascade_nb.models.config import PRESETS, ModelConfig, parse_model
from cascade_nb.models.custom import Model
from cascade_nb.models.registry import ModelLike
from cascade_nb.notebook.magic.flags import FLAGS, MagicError, Options
from cascade_nb.notebook.magic.mcp_servers import McpServers
from cascade_nb.notebook.magic.passes import tools_on_offer
from cascade_nb.replay.settings import Replay
from cascade_nb.toolkits.data.tools import data_tools
from cascade_nb.toolkits.documents.tools import document_tools
from cascade_nb.toolkits.python.tool import TIMEOUT_SECONDS, PythonTool
from cascade_nb.tools.definition import Tool, as_tools
from cascade_nb.tools.foreign import is_foreign_tool

_ENDPOINT = {"api_base": "base_url", "api_key_name": "api_key_name", "price": "price"}
_SETTINGS = ("max_tokens", "temperature", "effort")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


class Resolver:
    def __init__(
        self,
        namespace: Mapping[str, Any],
        servers: McpServers,
        store: Path,
        hidden: frozenset[str] = frozenset(),
    ) -> None:
        self._namespace, self._servers, self._store = namespace, servers, store
        self._hidden = hidden

    def variable(self, flag: str, name: str) -> Any:
        root, *attributes = name.split(".")
        if root not in self._namespace:
            hint = suggestion(root, [key for key in self._namespace if not key.startswith("_")])
            raise MagicError(
                f"{FLAGS[flag].spelling} names {root!r}, but there is no such variable.{hint} "
                "Run the cell that defines it."
            )
        value = self._namespace[root]
        for attribute in attributes:
            if not hasattr(value, attribute):
                raise MagicError(f"{name!r} does not exist.{suggestion(attribute, dir(value))}")
            value = getattr(value, attribute)
        return value

    def agent(self, options: Options, asked_at: float = 0) -> Agent:
        base = self.variable("agent", options["agent"]) if "agent" in options else None
        if "agent" in options and not isinstance(base, Agent):
            raise MagicError(f"--agent takes an Agent, not a {type(base).__name__}.")
        models = self.models(options, base)
        agent: Agent = base or Agent(model=models)
        execution = {key: options[key] for key in ("mode", "max_iterations") if key in options}
        return agent.replace(
            model=models,
            tools=self.tools(options, base),
            instructions=options.get("system", agent.instructions),
            tool_execution=replace(agent.tool_execution, **execution),
            replay=self._replay(options, agent.replay, asked_at),
            max_result_chars=options.get("max_result_chars", agent.max_result_chars),
            vision=options.get("vision", agent.vision),
            strict=options.get("strict", agent.strict),
        )

    def _replay(self, options: Options, own: Any, asked_at: float) -> Replay | bool:
        if "no_replay" in options:
            return False
        if not isinstance(own, Replay):
            own = Replay(self._store if own is None or isinstance(own, bool) else own)
        # By time, so that `continue` keeps the new replies and still passes over the old.
        replay: Replay = replace(own, mode="auto", since=asked_at) if "fresh" in options else own
        return replay

    def models(self, options: Options, base: Agent | None = None) -> list[ModelLike]:
        given = options.get("model", base.model if base else "default")
        if "model" in options and isinstance(given, str):
            given = [self._model_named(name) for name in names(given)]
        models = list(_flat(given))
        endpoint = [FLAGS[name].spelling for name in _ENDPOINT if name in options]
        if endpoint and (len(models) != 1 or isinstance(models[0], Model | Provider)):
            raise MagicError(
                f"{endpoint[0]} is for one model string. For a cascade, set it on a ModelConfig "
                "for each tier, and name those variables in --model."
            )
        changes = {
            _ENDPOINT.get(n, n): options[n] for n in (*_ENDPOINT, *_SETTINGS) if n in options
        }
        return [_configured(model, changes) for model in models]

    def _model_named(self, name: str) -> Any:
        value = self._namespace.get(name)
        is_variable = isinstance(value, ModelConfig | Model | Provider) or (
            name not in (*PRESETS, "default") and isinstance(value, str | list | tuple)
        )
        return value if is_variable else name

    def available_tools(self) -> dict[str, list[Tool]]:
        """What is offered by default, under the names that `--tools` takes."""
        variables = tools_on_offer(self._namespace, self._hidden)
        servers = [name for name in self._servers.names() if name not in self._hidden]
        tools = {name: [tool] for name, tool in variables.items()}
        return tools | {name: self._servers.tools(name) for name in servers}

    def left_out(self, options: Options) -> frozenset[str]:
        """The tools and servers that would be offered, were they not left from an earlier pass."""
        if options.keys() & {"tools", "agent", "no_tools", "map"}:
            return frozenset()
        return self._hidden & {*tools_on_offer(self._namespace), *self._servers.names()}

    def foreign_decorator_note(self, options: Options) -> str | None:
        """What another library's `@tool` makes is not offered unasked, which would go unseen."""
        decorator = self._namespace.get("tool")
        library = str(getattr(decorator, "__module__", "")).partition(".")[0]
        is_ours = not inspect.isfunction(decorator) or library in ("cascade_nb", "__main__")
        if is_ours or options.keys() & {"tools", "agent", "no_tools", "map"}:
            return None
        theirs = [
            name
            for name, value in list(self._namespace.items())
            if not name.startswith("_") and is_foreign_tool(value)
        ]
        return (
            f"In this notebook @tool is {library}'s, so the tools that it made were not offered. "
            f"Name them with `--tools {','.join(theirs) or 'NAME'}`, or run "
            "`from cascade_nb import tool` and define them again."
        )

    def tools(self, options: Options, base: Agent | None = None) -> list[Tool]:
        chosen: list[Any] = []
        if "tools" in options:
            chosen = [self._tools_named(name) for name in names(options["tools"])]
        elif base and "no_tools" not in options:
            chosen = [base.tools]
        elif not options.keys() & {"no_tools", "map"}:
            chosen = list(self.available_tools().values())
        if "data" in options:
            chosen.append(data_tools(**self._tables(names(options["data"]))))
        if "docs" in options:
            folder = self._namespace.get(options["docs"])
            is_variable = isinstance(folder, str | Path) and not Path(options["docs"]).is_dir()
            chosen.append(document_tools(str(folder) if is_variable else options["docs"]))
        if "python" in options:
            named = self._namespace.keys() - self._hidden
            asks = "trust" not in options
            chosen.append(PythonTool(self._namespace, asks, TIMEOUT_SECONDS, named))
        return list(as_tools(chosen).values())

    def _tables(self, given: list[str]) -> dict[str, Any]:
        tables = dict(map(self._table_named, given))
        if len(tables) < len(set(given)):
            raise MagicError("Two of --data's tables would share a name. Put a path in a variable.")
        return tables

    def _table_named(self, name: str) -> tuple[str, Any]:
        """A variable, or else a path, whose table is named after its file or folder."""
        # data_tools shows how to load a file of another kind.
        is_file = "." in name and Path(name).is_file()
        if not (is_file or re.search(r"[/\\*]|\.parquet$", name, re.IGNORECASE)):
            return name, self.variable("data", name)
        stems = [re.sub(r"[*?\[=.].*", "", part) for part in reversed(Path(name).parts)]
        words = (re.sub(r"\W+", "_", stem).strip("_") for stem in stems)
        return next(filter(None, words), "data"), name

    def _tools_named(self, name: str) -> Any:
        if name in self._servers.names():
            return self._servers.tools(name)
        return self.variable("tools", name)

    def output_type(self, text: str) -> Any:
        """A type's name, or a container of one, as in `list[Review]`."""
        outer, bracket, inner = text.strip().partition("[")
        is_builtin = outer not in self._namespace and isinstance(vars(builtins).get(outer), type)
        kind = vars(builtins)[outer] if is_builtin else self.variable("output", outer)
        if not bracket:
            return kind
        if not (hasattr(kind, "__class_getitem__") and re.fullmatch(r"[\w., ]+\]", inner)):
            raise MagicError(f"--output cannot read {text!r}. Put the type in a variable first.")
        return kind[tuple(map(self.output_type, names(inner[:-1])))]


def check_settings(typed: Options, models: list[Any]) -> None:
    """Refuse a typed setting that no model would get, since an object has its own."""
    flags = [FLAGS[name].spelling for name in _SETTINGS if typed.get(name) is not None]
    if flags and all(isinstance(model, Model | Provider) for model in _flat(models)):
        raise MagicError(
            f"{flags[0]} has no effect on a Model object. Leave it out, and set it on the object."
        )


def _flat(given: Any) -> list[Any]:
    return (
        [m for item in given for m in _flat(item)] if isinstance(given, list | tuple) else [given]
    )


def _configured(model: Any, changes: Options) -> Any:
    if isinstance(model, ModelConfig):
        return replace(model, **changes)
    if not isinstance(model, str):
        return model
    if "base_url" in changes and model != "default" and re.split("[/:]", model)[0] not in PRESETS:
        return ModelConfig(model, "compatible", **changes)
    config = parse_model(model, **changes)
    if config.base_url and config.provider == "local":
        raise MagicError("--api-base needs the name of the server's model. Add --model NAME.")
    return config
