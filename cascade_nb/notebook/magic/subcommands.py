"""Telling a subcommand from a question. A line is a subcommand only if all of it parses as one."""

import difflib
import re
from typing import NamedTuple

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
    "continue": Subcommand("[flags]", "resume the last run", _FLAGS),
    "fix": Subcommand("[flags]", "ask why the last failed cell failed", _FLAGS),
    "code": Subcommand("", "put the last run's calls in a new cell, as plain Python"),
    "show": Subcommand("", "show the last result again"),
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


def _is_garbled(name: str, rest: str) -> bool:
    """Whether words that fit no subcommand were still plainly meant for this one."""
    if name == "budget" and re.fullmatch(r"(?i)(?:[\s=$.,\d]|usd|dollars?|cents?)+", rest):
        return True
    names_flag = re.split("[ =]", rest)[0].replace("-", "_") in FLAGS and len(rest.split()) <= 2
    return bool(re.match(r"--?[a-z]", rest)) or (name in ("config", "continue") and names_flag)


def read_subcommand(line: str) -> tuple[str, str] | None:
    """The subcommand and its arguments, or None for a question. A near miss is an error."""
    line = re.split(r"\s#\s", line)[0] if not re.search("[\"']", line) else line
    typed, _, rest = " ".join(line.split(maxsplit=1)).strip().partition(" ")
    if typed in ("", "--help", "-h") and not rest:
        return "help", ""
    name = _nearest(typed, tuple(SUBCOMMANDS))
    match = name and re.fullmatch(SUBCOMMANDS[name].arguments, rest)
    if name and not match and _is_garbled(name, rest):
        raise MagicError(
            f"Write it as `{f'%cascade {name} {SUBCOMMANDS[name].usage}'.strip()}`. {_AS_QUESTION}"
        )
    if not (name and match):
        return None
    meant = rest
    if SUBCOMMANDS[name].verbs and match[1]:
        if not (verb := _nearest(match[1], SUBCOMMANDS[name].verbs)):
            return None
        meant = verb + rest[match.end(1) :]
    if (typed, rest) != (name, meant):
        raise MagicError(f"Did you mean `{f'%cascade {name} {meant}'.strip()}`? {_AS_QUESTION}")
    return name, rest
