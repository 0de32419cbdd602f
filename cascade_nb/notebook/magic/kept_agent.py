"""`%cascade code --agent`: the last question's tools, agent and limits, as a module."""

import ast
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.core.result import RunResult
from cascade_nb.models.config import ModelConfig
from cascade_nb.notebook.magic.flags import MagicError
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver, names
from cascade_nb.notebook.magic.workspace import Workspace
from cascade_nb.replay.settings import Replay
from cascade_nb.toolkits.python.module import ModuleDefinitions
from cascade_nb.toolkits.python.ownership import names_read
from cascade_nb.values.prompt import PromptValues
from cascade_nb.values.template import fill
from cascade_nb.values.variables import is_table, users_variables

_ABOUT = """\
# Save this as a .py file. Run as a script, it replays what the notebook paid for.
# Each variable is made by the notebook's statements that set it. Add any other change to it."""
_MAIN = """\
# A notebook is also "__main__", and there the question has a cell of its own.
if __name__ == "__main__" and "get_ipython" not in globals():"""


def agent_module(space: Workspace, question: Question, result: RunResult) -> tuple[str, str]:
    """The module, and what the user must supply before it can run."""
    writer = _Writer(space, question, result)
    parts = [f"agent = {writer.agent()}", writer.ask(), writer.main()]
    parts = [writer.definitions.with_keys_named(part) for part in parts]
    writer.definitions.cover("\n".join(writer.uses), space.shell.user_ns)
    needed, keys = writer.definitions.needed, sorted(writer.definitions.keys)
    lacks = f" It needs your own {', '.join(needed)}." * bool(needed)
    lacks += f" It reads {', '.join(keys)} from the environment." * bool(keys)
    return f"{_ABOUT}\n{writer.definitions.before(parts)}", lacks


class _Writer:
    def __init__(self, space: Workspace, question: Question, result: RunResult) -> None:
        self._space, self._options, self._result = space, question.options, result
        self._namespace, self._hidden = space.shell.user_ns, question.hidden
        self._resolver = Resolver(self._namespace, space.servers, space.store_path, self._hidden)
        self._agent = self._resolver.agent(self._options)
        self.definitions = ModuleDefinitions(space.shell.history_manager.input_hist_parsed)
        self.definitions.add("import cascade_nb")
        #: The expressions over the notebook's variables that the module holds.
        self.uses: list[str] = []

    def _variable(self, expression: str) -> str:
        self.uses.append(expression)
        return expression

    def agent(self) -> str:
        options, agent = self._options, self._agent
        if "system" in options and "raw" not in options:
            show = PromptValues(agent.max_result_chars).show
            agent = agent.replace(instructions=fill(options["system"], self._namespace, show))
        base = Agent(model=agent.model)  # The default model may be set wrongly, and was not used.
        base = self._resolver.variable("agent", options["agent"]) if "agent" in options else base
        models = [self._model(one) for one in agent.model]  # type: ignore[union-attr]
        settings = {
            "model": models[0] if len(models) == 1 else f"[{', '.join(models)}]",
            "tools": f"[{', '.join(self._tools())}]",
        }
        for name in ("instructions", "tool_execution", "max_result_chars", "vision", "strict"):
            if (value := getattr(agent, name)) != getattr(base, name):
                settings[name] = "cascade_nb." * (name == "tool_execution") + repr(value)
        store = agent.replay
        settings["replay"] = repr(isinstance(store, Replay) and str(Path(store.path).absolute()))
        maker = f"{self._variable(options['agent'])}.replace" if "agent" in options else ""
        lines = "".join(f"    {name}={value},\n" for name, value in settings.items())
        return f"{maker or 'cascade_nb.Agent'}(\n{lines})"

    def _model(self, model: Any) -> str:
        if not isinstance(model, ModelConfig):
            return self._holder_of(model)
        usual = ModelConfig(model.name, model.provider, model.base_url)
        given = [repr(model.name), repr(model.provider)]
        for name in (field.name for field in dataclasses.fields(model)[2:]):
            value = getattr(model, name)
            if value is not None and (name == "base_url" or value != getattr(usual, name)):
                is_object = name == "client" or callable(value)
                value = dict(value) if name == "headers" else value
                given.append(f"{name}={self._holder_of(value) if is_object else repr(value)}")
        if len(given) == 2:
            return repr(f"{model.provider}/{model.name}")
        return f"cascade_nb.ModelConfig({', '.join(given)})"

    def _holder_of(self, value: object) -> str:
        for name, held in users_variables(self._namespace).items():
            if held is value:
                return self._variable(name)
        raise MagicError(
            f"The model needs a {type(value).__name__} that no variable holds, so it cannot be "
            "written out. Put it in a variable, and run the question again."
        )

    def _tools(self) -> Iterator[str]:
        options = self._options
        if "tools" in options:
            chosen = names(options["tools"])
        elif "no_tools" in options:
            chosen = []
        elif "agent" in options:
            chosen = [f"{options['agent']}.tools"]
        else:
            chosen = list(self._resolver.available_tools())
        if servers := set(chosen) & set(self._space.servers.names()):
            raise MagicError(
                f"The MCP server {min(servers)} lives in this kernel, so it cannot be written out. "
                "Ask with --tools to leave it out, and add it to the module with `mcp_tools`."
            )
        yield from map(self._variable, chosen)
        if "data" in options:
            tables = {one: self._resolver._table_named(one) for one in names(options["data"])}
            pairs = (
                f"{name!r}: {repr(given) if source is given else self._variable(given)}"
                for given, (name, source) in tables.items()
            )
            yield f"cascade_nb.data_tools(**{{{', '.join(pairs)}}})"
        if "docs" in options:
            folder = self._namespace.get(options["docs"])
            is_variable = isinstance(folder, str | Path) and not Path(options["docs"]).is_dir()
            yield f"cascade_nb.document_tools({str(folder) if is_variable else options['docs']!r})"
        if "python" in options:
            pairs = (f"{name!r}: {self._variable(name)}" for name in self._offered_to_python())
            trust = ", approval=False" * ("trust" in options)
            yield f"cascade_nb.python_tool({{{', '.join(pairs)}}}{trust})"

    def _offered_to_python(self) -> list[str]:
        """The frames, of which the model is told, and whatever else its code read."""
        variables = users_variables(self._namespace)
        read = names_read(ast.parse(self._result.code)) & variables.keys() - self._hidden
        frames = {name for name in variables.keys() - self._hidden if is_table(variables[name])}
        return sorted(read | frames)

    def ask(self) -> str:
        options = self._options
        limits = {name: options.get(name) for name in ("budget", "max_tool_calls", "max_seconds")}
        if self._space.budget and (whole := self._space.budget.summary()["budget_max"]) is not None:
            limits["budget"] = min(one for one in (limits["budget"], whole) if one is not None)
        within = ", ".join(f"{name}={one!r}" for name, one in limits.items() if one is not None)
        more = f", max_steps={options['max_steps']}" if "max_steps" in options else ""
        more += f", output={self._variable(options['output'])}" if "output" in options else ""
        return (
            "def ask(question, after=None):\n"
            f"    with cascade_nb.run({within}):\n"
            f"        return agent.run_sync(question, after=after{more})"
        )

    def main(self) -> str:
        """It asks each question of a chat in turn."""
        questions = [message for message in self._result.messages if message.role == "user"]
        if any(question.files for question in questions):
            return "# The question held an image or a PDF. Call ask([text, cascade_nb.File(path)])."
        lines = [
            f"    result = ask({question.content!r}{', after=result' * bool(number)})"
            for number, question in enumerate(questions)
        ]
        return "\n".join([_MAIN, *lines, "    print(result)"])
