"""The magic's flags, and reading them off the front of a line. The rest stays as typed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cascade_nb.api.agent import MAX_ITERATIONS, MAX_STEPS, MODES
from cascade_nb.core.checks import is_number
from cascade_nb.core.money import as_figure, from_dollars
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.notebook.magic.table_flags import TABLE_FLAGS
from cascade_nb.values.template import fill

Options = dict[str, Any]


class MagicError(WorkflowConfigurationError):
    """A mistake in a `%cascade` line."""


@dataclass(frozen=True)
class Kind:
    """A flag's value: its name in the help, what it must be, and its reader."""

    placeholder: str
    wanted: str
    read: Callable[[str], Any]


def _checked(value: Any, is_valid: object) -> Any:
    if not is_valid:
        raise ValueError
    return value


def _number(text: str) -> float:
    return float(_checked(text, is_number(float(text))))


def _dollars(text: str) -> float:
    return _number(text.removeprefix("$"))


def _price(text: str) -> tuple[float, ...]:
    rates = tuple(_dollars(part.strip()) for part in text.split(","))
    return tuple(_checked(rates, len(rates) in (2, 4)))


def _count(least: int, most: int = 10**9, hint: str = "") -> Kind:
    span = f"of at least {least}" if most == 10**9 else f"from {least} to {most:,}"
    return Kind(
        "N", f"a whole number {span}{hint}", lambda t: _checked(int(t), least <= int(t) <= most)
    )


def _text(placeholder: str) -> Kind:
    return Kind(placeholder, "some text", lambda text: _checked(text, text.strip()))


DOLLARS = Kind("USD", "an amount of dollars, such as 0.05", _dollars)
_VARIABLE = Kind("VAR", "a variable's name", lambda text: _checked(text, text.isidentifier()))
_MODE = Kind("MODE", " or ".join(MODES), lambda text: _checked(text, text in MODES))
_EFFORTS = ("none", "low", "medium", "high")
_EFFORT = Kind("LEVEL", ", ".join(_EFFORTS), lambda text: _checked(text, text in _EFFORTS))
_SHARE = Kind("P", "a share such as 0.95", lambda text: _checked(float(text), 0 < float(text) < 1))


def _kind(takes: range | str | None) -> Kind | None:
    if isinstance(takes, range):
        return _count(takes[0], takes[-1])
    return None if takes is None else _SHARE if takes == "P" else _text(takes)


@dataclass(frozen=True)
class Flag:
    name: str
    kind: Kind | None
    help: str
    #: Whether `%cascade config` can make it a default.
    lasting: bool = True

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def usage(self) -> str:
        return f"{self.spelling} {self.kind.placeholder}" if self.kind else self.spelling

    def read(self, text: str) -> Any:
        if self.kind is None:
            if text.lower() not in ("true", "false"):
                raise MagicError(f"{self.spelling} takes no value, or =false to turn it off.")
            return text.lower() == "true"
        try:
            # `--effort none` is a level, so that flag is taken away by `default`.
            is_unset = text.lower() == ("default" if self.kind is _EFFORT else "none")
            return None if is_unset else self.kind.read(text)
        except ValueError:
            shown = one_line(text, 60)
            raise MagicError(f"{self.spelling} takes {self.kind.wanted}, not {shown!r}.") from None


#: The flags under the job that each does, as `%cascade help` lists them.
GROUPS = {
    "Choose the model": [
        Flag("model", _text("M"), "provider/name, local, or a variable; A,B is a cascade"),
        Flag("api_base", _text("URL"), "the model's server"),
        Flag("api_key_name", _text("VAR"), "the environment variable that holds the key"),
        Flag(
            "price",
            Kind("IN,OUT", "dollars per million tokens, such as 2,10", _price),
            "dollars per million tokens",
        ),
        Flag("max_tokens", _count(1), "the output limit of one reply"),
        Flag("temperature", Kind("T", "a number of at least 0", _number), "sampling temperature"),
        Flag("effort", _EFFORT, "how much a model thinks: none, low, medium or high"),
        Flag("agent", _VARIABLE, "start from this Agent"),
        Flag("system", _text("TEXT"), "instructions"),
    ],
    "Give it tools": [
        Flag("tools", _text("a,b"), "variables or MCP servers to offer (default: every tool)"),
        Flag("no_tools", None, "offer no tools"),
        Flag("data", _text("a,b"), "let the model describe, query and plot these tables"),
        Flag("docs", _text("FOLDER"), "let the model search and read the documents in this folder"),
        Flag("python", None, "let the model run Python on your variables, with your approval"),
        Flag("trust", None, "run the model's Python without asking"),
        Flag("vision", None, "send tools' figures and images to the model"),
        Flag("mode", _MODE, _MODE.wanted),
        Flag("step", None, "ask before every tool call"),
    ],
    "Set limits": [
        Flag("budget", DOLLARS, "the most that the cell may spend"),
        Flag(
            "max_iterations",
            _count(1, MAX_ITERATIONS, " (--max-steps goes higher)"),
            "rounds of tool calls, up to 20 (default 5)",
        ),
        Flag("max_steps", _count(1, MAX_STEPS), "the same, up to 1,000"),
        Flag("max_tool_calls", _count(0), "the most tool calls that may run"),
        Flag(
            "max_seconds",
            Kind("S", "a number of seconds", _number),
            "the longest that the cell may take",
        ),
        Flag(
            "max_result_chars", _count(100, 10**8), "the longest result or {value} (default 20,000)"
        ),
        Flag("strict", None, "make it an error if any of the work is left undone"),
    ],
    "Shape the question and the answer": [
        Flag("chat", _text("NAME"), "a conversation across cells"),
        Flag("cells", _count(1, 100), "send the source of the last N cells too"),
        Flag("raw", None, "do not fill {names} in the prompt"),
        Flag("output", _text("TYPE"), "answer as this type", lasting=False),
        Flag("out", _VARIABLE, "keep the result in this variable", lasting=False),
        Flag("quiet", None, "show the answer alone"),
        Flag("result", _text("TOOL=VAR"), "in a fork, replace this tool's result", lasting=False),
    ],
    "Ask about many rows, and score the answers": [
        *(Flag(name, _kind(takes), help, lasting) for name, takes, help, lasting in TABLE_FLAGS),
    ],
    "Ask again": [
        Flag("fresh", None, "ask again, and overwrite the stored replies"),
        Flag("no_replay", None, "neither read nor write the replay store"),
    ],
}
FLAGS = {flag.name: flag for group in GROUPS.values() for flag in group}

_ENDPOINT = ["api_base", "api_key_name", "price"]
# Giving a flag also sets these earlier ones aside. A key or a price must not pass to another model.
_SUPERSEDES = {
    "model": _ENDPOINT,
    "agent": [
        "model",
        *_ENDPOINT,
        "max_tokens",
        "temperature",
        "effort",
        "tools",
        "no_tools",
        "system",
        "mode",
        "max_iterations",
        "max_steps",
    ],
    "api_base": ["api_key_name"],
    "tools": ["no_tools"],
    "no_tools": ["tools"],
    "max_iterations": ["max_steps"],
    "fresh": ["no_replay"],
    "map": ["tools", "data", "docs", "python", "chat", "cells"],
}


# On one line, one flag of each of these pairs would be ignored.
_RIVALS = [
    ("tools", "no_tools"),
    ("max_iterations", "max_steps"),
    ("trust", "step"),
    ("model", "compare"),
    ("fresh", "no_replay"),
    ("fresh", "retry_failed"),
]
_NEEDS = {"trust": "python"} | {flag.name: "map" for flag in TABLE_FLAGS}


def check_effects(typed: Options, options: Options) -> None:
    """Refuse a typed flag that would be ignored. A default applies only where it can."""
    given = [name for name in typed if name in options]
    for name in given:
        if (needed := _NEEDS.get(name, name)) not in options:
            raise MagicError(f"{FLAGS[name].spelling} needs {FLAGS[needed].usage}.")
    for pair in _RIVALS:
        if set(pair) <= set(given):
            one, other = (FLAGS[name].spelling for name in pair)
            raise MagicError(f"{one} cannot go with {other}. Leave out one of them.")


def merged(earlier: Options, later: Options) -> Options:
    """`later` laid over `earlier`. None and False take a flag away."""
    same = {name for name in ("model", "agent", "api_base") if later.get(name) == earlier.get(name)}
    changed = [name for name, value in later.items() if value and name not in same]
    dropped = {name for flag in changed for name in _SUPERSEDES.get(flag, ())}
    options = {name: value for name, value in earlier.items() if name not in dropped} | later
    return {name: v for name, v in options.items() if v is not None and v is not False}


# One dash or a typographic one is read too, in order to say that it should be two.
_FLAG = re.compile(r"\s*+(--|[-–—])([A-Za-z][\w-]*+)(=?)")
_VALUE = re.compile(
    r""""((?:[^"\\]|\\.)*+)"(?!\S)|'([^']*+)'(?!\S)|(?!["']|--[A-Za-z])((?:,\s++(?!-)|\S)++)"""
)


def _flag_named(word: str) -> Flag | None:
    return FLAGS.get(word.replace("-", "_"))


def read_flags(line: str, namespace: Mapping[str, Any]) -> tuple[Options, str]:
    """The leading flags, and what follows them."""
    options: Options = {}
    position = 0
    while match := _FLAG.match(line, position):
        dashes, word, equals = match.groups()
        flag = _flag_named(word)
        if dashes != "--" and not flag:
            break
        if not flag or dashes != "--":
            hint = suggestion(f"--{word}", [flag.spelling for flag in FLAGS.values()])
            shown = one_line(dashes + word, 60)
            raise MagicError(f"Unknown flag {shown}.{hint} `%cascade help` lists the flags.")
        position = match.end()
        if not (flag.kind or equals):
            options[flag.name] = True
            continue
        value = _VALUE.match(
            line, position if equals else len(line) - len(line[position:].lstrip())
        )
        if not value:
            wanted = flag.kind.wanted if flag.kind else "true or false"
            raise MagicError(f"{flag.spelling} needs {wanted}. Close any quotes around it.")
        double, single, bare = value.groups()
        text = bare or single or (double or "").replace('\\"', '"')
        # The instructions are filled with the prompt, so that --raw covers them.
        given = flag.read(text if word == "system" else fill(text, namespace, str))
        if flag.name == "result" and given and options.get("result"):
            given = f"{options['result']},{given}"
        options[flag.name] = given
        position = value.end()
    return options, line[position:].strip()


def read_question(rest: str) -> str:
    """The question after the flags. A leading `--` says to take it as it is."""
    if rest[:3].rstrip() == "--":
        return rest[2:].strip()
    # A limit after the question would otherwise be sent as text, and silently not apply.
    for word in rest.split()[-2:]:
        if word.startswith("--") and (flag := _flag_named(word[2:].partition("=")[0])):
            raise MagicError(
                f"Put {flag.spelling} before the question. If it is part of the question, "
                "start the question with `-- `."
            )
    return rest


def check_body(body: str) -> None:
    """A limit on the cell's second line would be sent as text, and silently not apply."""
    match = _FLAG.match(body)
    if match and match[1] == "--" and (flag := _flag_named(match[2])):
        raise MagicError(
            f"Put {flag.spelling} on the %%cascade line. If it is part of the prompt, add --raw."
        )


def spelled(options: Options) -> str:
    """Options as the flags that would set them."""
    words = []
    for name, value in options.items():
        text = ",".join(f"{v:g}" for v in value) if isinstance(value, tuple) else str(value)
        if name == "budget":
            text = as_figure(from_dollars(value))
        quoted = f'"{text}"' if " " in text else text
        words.append(FLAGS[name].spelling + (f" {quoted}" if FLAGS[name].kind else ""))
    return " ".join(words)
