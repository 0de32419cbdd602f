"""Telling a call's code from its other arguments, so that it can stand on lines of its own."""

from dataclasses import replace
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.history import describe_call

_LANGUAGES = {"code": "python", "sql": "sql"}


def split_code(call: ToolCall, limit: int | None) -> tuple[str, list[tuple[str, str]]]:
    """The call in a line, with "…" for its code; and each piece of code, with its language."""
    code = {
        name: value
        for name, value in call.arguments.items()
        if isinstance(value, str) and name in _LANGUAGES and _is_code(call, value)
    }
    if not code:
        return describe_call(call, limit), []
    others = {name: value for name, value in call.arguments.items() if name not in code}
    line = describe_call(replace(call, arguments=others), limit).removesuffix(")")
    elided = ", ".join(f"{name}=…" for name in code)
    line += ", " * bool(others) + elided + ")"
    return line, [(text, _LANGUAGES[name]) for name, text in code.items()]


def split_texts(call: ToolCall) -> tuple[ToolCall, list[tuple[str, str]]]:
    """The call with "…" for each text of several lines that is not code; and each, by its path."""
    texts: list[tuple[str, str]] = []

    def without_texts(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: without_texts(one, f"{path}.{key}") for key, one in value.items()}
        if isinstance(value, list):
            return [without_texts(one, f"{path}[{n}]") for n, one in enumerate(value)]
        if not (isinstance(value, str) and "\n" in value):
            return value
        if path in _LANGUAGES and _is_code(call, value):
            return value
        texts.append((path, value))
        return "…"

    arguments = {name: without_texts(value, name) for name, value in call.arguments.items()}
    return replace(call, arguments=arguments), texts


def _is_code(call: ToolCall, text: str) -> bool:
    """A single word, as in `country(code="NO")`, is not source code."""
    return call.name == "run_python" or len(text.split(maxsplit=1)) > 1
