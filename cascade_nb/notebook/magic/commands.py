"""The subcommands, apart from `continue` and `fix`, which are runs."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from cascade_nb.api.check import BUDGET as CHECK_BUDGET
from cascade_nb.api.check import CheckResult, check
from cascade_nb.budget.session import Session
from cascade_nb.core.text import one_line
from cascade_nb.display.reports import RunReport
from cascade_nb.display.requests import request_of_step
from cascade_nb.display.saved import show
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import PRESETS, ModelConfig, parse_model, public_url
from cascade_nb.models.credentials import find_key
from cascade_nb.notebook.magic.budgets import budget_command, spend_command, spend_so_far
from cascade_nb.notebook.magic.defaults import Defaults
from cascade_nb.notebook.magic.flags import (
    FLAGS,
    GROUPS,
    MagicError,
    Options,
    merged,
    read_flags,
    spelled,
)
from cascade_nb.notebook.magic.kept_code import keep_code
from cascade_nb.notebook.magic.replay_command import replay_command
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS, usage_error
from cascade_nb.notebook.magic.workspace import Workspace
from cascade_nb.runtime.bridge import run_blocking
from cascade_nb.toolkits.words import split_words
from cascade_nb.values.template import fill

_NOTHING_YET = "Nothing has run yet. Ask a question with %%cascade first."


def only_flags(text: str, namespace: Mapping[str, Any]) -> Options:
    options, rest = read_flags(text, namespace)
    if rest and not rest.startswith("#"):
        raise MagicError(
            f"{one_line(rest, 40)!r} is not a flag. Put a value that has spaces in quotes, and "
            "the question on the lines below %%cascade."
        )
    return options


def _table(rows: list[tuple[str, str]]) -> str:
    """A long entry gets a line to itself, so that the descriptions stay in one column."""
    lefts = [left if len(left) <= 24 else f"{left}\n{'':26}" for left, _ in rows]
    return "\n".join(f"  {left:<24} {right}" for left, (_, right) in zip(lefts, rows, strict=True))


def _words(name: str, text: str) -> list[str]:
    try:
        return split_words(text)
    except ValueError:
        raise MagicError(f"A quote in `%cascade {name}` is not closed.") from None


class Commands:
    """A method returns text to print, or else the value of the cell."""

    def __init__(self, settings: Defaults, space: Workspace) -> None:
        self._settings, self._space = settings, space
        self._panel: Any = None

    def config(self, text: str) -> str:
        options = only_flags(text, self._space.shell.user_ns)
        for name in options:
            if not FLAGS[name].lasting:
                raise MagicError(
                    f"{FLAGS[name].spelling} is for one cell, and cannot be a default."
                )
        defaults = merged(self._settings.defaults, options)
        if options:
            self._space.resolver.agent(defaults)  # A mistake shows now, and changes nothing.
            self._settings.set_defaults(defaults)
        if "api_base" in defaults:
            defaults["api_base"] = public_url(defaults["api_base"])
        return f"Defaults: {spelled(defaults)}" if defaults else "No defaults are set."

    def budget(self, text: str) -> str:
        return budget_command(self._space, text)

    def spend(self, text: str) -> object:
        return spend_command(text)

    def tools(self, text: str) -> str:
        offered = self._space.resolver.agent(self._settings.defaults).tools
        lines = [
            f"{tool.name}({', '.join(tool.input_schema['properties'])})"
            + (f": {one_line(tool.description, 100)}" if tool.description else "")
            for tool in offered
        ]
        return "\n".join(lines) or "No tools are on offer. Define one with @tool."

    def models(self, text: str) -> str:
        rows = [("local/3b, local/1.7b", "the embedded models; local/FILE.gguf is your own")]
        for provider, preset in PRESETS.items():
            if preset.protocol == "local":
                continue
            note = "needs no key" if preset.base_url else "needs --api-base URL"
            if preset.needs_key:
                try:
                    find_key(ModelConfig("any", provider))
                    note = f"{preset.key_variable} is set"
                except ProviderConfigurationError:
                    note = f"needs {preset.key_variable}"
                if not preset.base_url:
                    note += f"; its address comes from {preset.url_variable}"
            rows.append((f"{provider}/NAME", note))
        current = self._settings.defaults.get("model") or parse_model("default").label
        return f"The default model is {current}.\n{_table(rows)}"

    def check(self, text: str) -> CheckResult:
        space = self._space
        flags = only_flags(text, space.shell.user_ns)
        agent = space.resolver.agent(merged(self._settings.defaults, flags))
        budget = CHECK_BUDGET if flags.get("budget") is None else flags["budget"]
        with Session() as session:
            session.records_spend = True
            try:
                return run_blocking(lambda: check(agent, budget))
            finally:
                space.spent += session.totals.spent
                space.on_change()

    def _session(self) -> Session:
        if session := self._space.budget or self._space.last_session:
            return session
        raise MagicError(_NOTHING_YET)

    def summary(self, text: str) -> dict[str, Any]:
        return self._session().summary()

    def trace(self, text: str) -> list[dict[str, Any]]:
        return self._session().trace()

    def code(self, text: str) -> str:
        return keep_code(self._space, text)

    def show(self, text: str) -> str | None:
        report, outcome = self._space.last_report, self._space.last_outcome
        if report is None:
            raise MagicError(_NOTHING_YET)
        if outcome is None:
            raise MagicError("The last question ended before it ran, so there is nothing to show.")
        if not text:
            show(report.bundle(outcome, False))
            return None
        if not isinstance(report, RunReport):
            raise MagicError("A batch has no steps. --details gives each row's prompt and reply.")
        return request_of_step(report.run, int(text))

    def panel(self, text: str) -> None:
        from cascade_nb.notebook.magic.panel import Panel

        self.close_panel()
        self._panel = Panel(self._settings, self._space, lambda: spend_so_far(self._space))

    def close_panel(self) -> None:
        if self._panel:
            self._panel.close()
        self._panel = None

    def replay(self, text: str) -> str:
        return replay_command(self._space.store_path, _words("replay", text))

    def mcp(self, text: str) -> str:
        servers, namespace = self._space.servers, self._space.shell.user_ns
        match [fill(word, namespace, str) for word in _words("mcp", text)]:
            case [] | ["list"]:
                return servers.describe()
            case ["add", name, first, *rest]:
                is_url = first.startswith(("http://", "https://")) and not rest
                added = servers.add(name, first if is_url else [first, *rest])
                return f"{name}: {', '.join(tool.name for tool in added) or 'no tools'}"
            case ["remove", name]:
                servers.remove(name)
                return f"Removed {name}."
        raise usage_error("mcp")

    def reset(self, text: str) -> str:
        self._settings.set_defaults({})
        self._space.put_under(None)
        self._space.forget_runs()
        return "The defaults, the budget, the chats and the last run are forgotten."

    def help(self, text: str) -> str:
        flags = "".join(
            f"{job}:\n{_table([(flag.usage, flag.help) for flag in group])}\n\n"
            for job, group in GROUPS.items()
        )
        commands = [(f"{name} {one.usage}", one.help) for name, one in SUBCOMMANDS.items()]
        return (
            "%%cascade [flags]          the cell is the prompt; {name} is filled from a variable\n"
            "%cascade [flags] question  one line; r = %cascade question returns the result\n\n"
            f"{flags}Subcommands:\n{_table(commands)}"
        )

    def version(self, text: str) -> str:
        return f"cascade-nb {version('cascade-nb')}"
