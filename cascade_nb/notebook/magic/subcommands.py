"""Telling a subcommand from a question. A line is a subcommand only if all of it parses as one."""

import difflib
import itertools
import re
from typing import NamedTuple

from cascade_nb.core.text import one_line
from cascade_nb.notebook.magic.flags import FLAGS, MagicError


class Subcommand(NamedTuple):
    usage: str
    help: str
    #: What may follow the name. Group 1, if any, is a word that must be one of `verbs`.
    arguments: str = ""
    verbs: tuple[str, ...] = ()


_AS_QUESTION = "To send these words as a question, start them with `-- `."
_FLAGS = r"(?:[-–—].*)?"
SUBCOMMANDS = {
    "config": Subcommand("[flags]", "set or show the defaults", _FLAGS),
    "budget": Subcommand(
        "[USD|off] [--name NAME] [--per day|week|month]",
        "one budget across all later cells; a named one outlasts restarts",
        r"(?:[-+$.\d]\S*|off|none|nan|inf|\{\S+\})?(?:\s*--.*)?",
    ),
    "spend": Subcommand("[7d]", "what was paid, by day and model", r"(?:\d[\d.-]* ?[A-Za-z]*)?"),
    "continue": Subcommand(
        "[NAME] [flags]", "resume the last unfinished run", rf"(?:[0-9a-f]{{4}}\b\s*)?{_FLAGS}"
    ),
    "fork": Subcommand(
        "STEP [--result TOOL=VAR] [flags]",
        "go on from a step of the last run",
        rf"\d{{1,9}}\b\s*{_FLAGS}",
    ),
    "fix": Subcommand("[flags]", "ask why the last failed cell failed", _FLAGS),
    "code": Subcommand(
        "[--agent]",
        "turn this cell into the last run's calls, or its agent, as Python",
        "(?:--agent)?",
    ),
    "show": Subcommand("[STEP]", "show the last result again, or a step's request", r"\d{0,9}"),
    "tools": Subcommand("", "the tools on offer"),
    "models": Subcommand("", "the providers, and which have a key"),
    "check": Subcommand("[flags]", "try the model live, for five cents at most", _FLAGS),
    "summary": Subcommand("", "the totals of the last cell, or of `%cascade budget`"),
    "trace": Subcommand("", "the decisions behind those totals"),
    "panel": Subcommand("", "controls for the defaults"),
    "replay": Subcommand(
        "[why|clear|export FILE [--all] [--overwrite]|import FILE [--overwrite]]",
        "show or change the replay store, or say why a request was not replayed",
        r"(?:(\w+)(?:\s+--\S+)*(?:\s+(?:\S+|[\"'].*))?(?:\s+--\S+)*)?",
        ("why", "clear", "export", "import"),
    ),
    "mcp": Subcommand(
        "[list|add NAME COMMAND or URL|remove NAME]",
        "MCP servers, kept across cells",
        r"(?:(\w+)(?:\s.*)?)?",
        ("list", "add", "remove"),
    ),
    "reset": Subcommand("", "forget the defaults, the budget, the chats and the last run"),
    "help": Subcommand("", "this text"),
    "version": Subcommand("", "the installed version"),
}


def usage_error(name: str) -> MagicError:
    return MagicError(f"Write it as: %cascade {name} {SUBCOMMANDS[name].usage}")


def _nearest(word: str, choices: tuple[str, ...]) -> str | None:
    near = difflib.get_close_matches(word.lower(), choices, 1, 0.74) if len(word) < 20 else []
    return near[0] if near else None


def _reads_as_command(line: str) -> bool:
    """A few bare words, or words and then a flag. A sentence is longer, or has punctuation."""
    first, *rest = words = line.split()
    if not re.fullmatch(r"[a-z][a-z0-9_=-]*", first) or line.rstrip()[-1] in ".?!":
        return False
    arguments = list(itertools.takewhile(lambda word: not re.match("--?[a-z]", word), rest))
    if not all(re.fullmatch(r"""[\w./\\~$=:,-]+|["'].*|.*["']""", one, re.A) for one in arguments):
        return False
    is_setting = [word.replace("-", "_") in {*FLAGS, *SUBCOMMANDS} for word in words]
    if arguments[:1] == ["the"] and not any(is_setting[1:]):  # As in "continue the story".
        return False
    has_value = any(re.search(r"[\d./=]", word) for word in arguments)
    if has_value and "budget" in words[:2]:  # As a question, it would be paid for and set no limit.
        return len(arguments) <= 5
    return len(arguments) <= (3 if any(is_setting[:2]) and has_value else 2)


def _refusal(line: str, name: str | None) -> MagicError:
    if name:
        usage = f"%cascade {name} {SUBCOMMANDS[name].usage}".strip()
        return MagicError(f"Write it as `{usage}`. {_AS_QUESTION}")
    return MagicError(
        f"{one_line(line, 60)!r} reads as a command, but there is none like it, so nothing was "
        f"sent. `%cascade help` lists the commands. {_AS_QUESTION}"
    )


def read_subcommand(line: str) -> tuple[str, str] | None:
    """The subcommand and its arguments, or None for a question. A near miss is an error."""
    line = re.split(r"\s#\s", line)[0] if not re.search("[\"']", line) else line
    typed, _, rest = " ".join(line.split(maxsplit=1)).strip().partition(" ")
    if typed in ("", "--help", "-h") and not rest:
        return "help", ""
    name = _nearest(typed, tuple(SUBCOMMANDS))
    match = name and re.fullmatch(SUBCOMMANDS[name].arguments, rest)
    meant = rest if match else None
    if name and match and SUBCOMMANDS[name].verbs and match[1]:
        verb = _nearest(match[1], SUBCOMMANDS[name].verbs)
        meant = verb and verb + rest[match.end(1) :]
    if name is None or meant is None:
        if _reads_as_command(f"{typed.lower() if name else typed} {rest}"):
            # In "set budget 5" the command is the one that is spelt out, and not `reset`.
            named = (word for word in line.split()[:2] if word in SUBCOMMANDS)
            raise _refusal(line, next(named, name))
        return None
    if (typed, rest) != (name, meant):
        raise MagicError(f"Did you mean `{f'%cascade {name} {meant}'.strip()}`? {_AS_QUESTION}")
    return name, rest
