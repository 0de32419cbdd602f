"""Filling `{name}`, `{obj.attr}` and `{d["key"]}` in a prompt. Nothing is evaluated."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cascade_nb.core.text import one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError

CUT_REMEDY = (
    "Long text is cut at max_result_chars (--max-result-chars); for a whole frame, use --data."
)
_NAME = r"[^\W\d]\w*+"
_STEP = rf"""\.({_NAME})|\[(?:"([^"\n]{{0,200}}+)"|'([^'\n]{{0,200}}+)'|(-?[0-9]{{1,18}}+))\]"""
_PATH = rf"{_NAME}(?:{_STEP}){{0,20}}+"
_FIELD = re.compile(rf"\{{\{{(?P<escaped>{_PATH})\}}\}}|\{{(?P<path>{_PATH})\}}")


def names_in(template: str) -> list[str]:
    """The variables that a prompt refers to."""
    paths = (match["path"] for match in _FIELD.finditer(template))
    return list(dict.fromkeys(_root(path) for path in paths if path))


def unknown_name(name: str, known: list[str], kind: str = "variable") -> Exception:
    return WorkflowConfigurationError(
        f"The prompt uses {{{name}}}, but there is no {kind} of that name."
        f"{suggestion(name, known)} For the braces themselves, write {{{{{name}}}}}."
    )


def fill(template: str, namespace: Mapping[str, Any], show: Callable[[Any], str]) -> str:
    """One pass, so braces in a value stay as they are."""

    def replacement(match: re.Match[str]) -> str:
        if match["escaped"]:
            return f"{{{match['escaped']}}}"
        path = match["path"]
        if (root := _root(path)) not in namespace:
            raise unknown_name(root, [name for name in namespace if not name.startswith("_")])
        return _follow(path, namespace[root], show)

    return _FIELD.sub(replacement, template)


class MissingValue(Exception):
    """`show` may raise this to say that the prompt cannot be made."""


def _root(path: str) -> str:
    return re.split(r"[.\[]", path, maxsplit=1)[0]


def _follow(path: str, value: Any, show: Callable[[Any], str]) -> str:
    hint = ""
    try:
        for step in re.finditer(_STEP, path):
            attribute, double, single, number = step.groups()
            key = int(number) if number else attribute or double or single or ""
            if value is None or isinstance(value, float):
                show(value)  # It may say that the value is missing.
            try:
                value = getattr(value, attribute) if attribute else value[key]
            except (AttributeError, KeyError):
                choices = dir(value) if attribute else list(getattr(value, "keys", list)())[:1000]
                hint = suggestion(str(key), map(str, choices))
                raise
        return show(value)
    except MissingValue:
        raise MissingValue(path) from None
    except Exception as error:  # Properties and __getitem__ are the user's code.
        cause = one_line(f"{type(error).__name__}: {error}", 200)
        raise WorkflowConfigurationError(
            f"The prompt's {{{path}}} cannot be filled ({cause}).{hint}"
        ) from None
