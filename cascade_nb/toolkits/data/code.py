"""Pieces of the plain Python that repeats a call. Text only ever enters it as a literal."""

import inspect
import keyword
import re
from collections.abc import Callable


def literal(text: str) -> str:
    """A string literal, on the text's own lines and with its own quotes where that is safe."""
    is_plain = text.replace("\n", "").isprintable() and "\\" not in text
    if is_plain and not ('"' in text or "\n" in text):
        return f'"{text}"'
    # IPython would take a line that starts like a prompt for pasted input, and strip it.
    has_prompt = re.search(r"\n\s*(>>>|\.\.\.|In \[)", text)
    is_clean = is_plain and '"""' not in text and not text.endswith('"') and not has_prompt
    return f'"""{text}"""' if is_clean and ("\n" in text or "'" in text) else repr(text)


def literals(texts: list[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def variable(name: str) -> str:
    is_name = name.isidentifier() and not keyword.iskeyword(name)
    return name if is_name else f"globals()[{literal(name)}]"


def program(*pieces: str) -> str:
    return "\n".join(filter(None, pieces))


def profile_code(function: Callable[..., object], calls: list[str]) -> str:
    """Defines `function`, and collects in `summary` the rows that the calls of it give."""
    rows = "".join(f"    {function.__name__}({arguments}),\n" for arguments in calls)
    return f"\n\n{inspect.getsource(function)}\n\nsummary = [\n{rows}]"
