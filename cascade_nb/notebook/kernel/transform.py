"""Rewriting `%cascade` input ahead of IPython, which would take a final `?` and strip `>>>`.

A cell that is only the magic becomes an `await`, so the kernel's loop stays live during the run.
"""

import inspect
import re
import textwrap
import tokenize
from dataclasses import dataclass
from typing import Any

_CELL = re.compile(r"%%(\w+)(?:[ \t]+(.*))?$")
_LINE = re.compile(r"""([ \t]*)((?:[\w.\[\]"']+[ \t]*=[ \t]*)?)%cascade(?:[ \t]+(.*))?$""")
_WRAPPERS = ("time", "timeit", "capture", "prun")
_MAGICS = "get_ipython().magics_manager.registry['CascadeMagics']"


def without_cell_options(source: str) -> str:
    """Quarto's `#|` lines, which may stand above the magic's line or under it."""
    return re.sub(r"\A(?:\s*#\|.*(?:\n|\Z))+", "", source)


@dataclass
class Transformer:
    shell: Any
    # IPython then leaves us out when it asks whether input is complete, so that a console still
    # waits for the lines below `%%cascade`.
    has_side_effects = True

    def __call__(self, lines: list[str], is_inner: bool = False) -> list[str]:
        source = "".join(lines)
        if "%cascade" not in source:
            return lines
        if (cell := without_cell_options(source)).lstrip().startswith("%%"):
            return self._cell(cell, is_inner) or lines
        statements = sum(bool(line.strip()) and not line.startswith("#") for line in lines)
        rewritten: list[str] = []
        remaining = iter(lines)
        for line in remaining:
            match = _LINE.match(line.rstrip())
            if match and not _ends_inside_string(rewritten):
                indent, target, text = match.groups("")
                while text.endswith("\\"):
                    text = f"{text[:-1].rstrip()} {next(remaining, '').strip()}"
                call = f"{_MAGICS}.cascade({text!r}, None, locals(), {bool(target)})"
                if statements == 1 and not is_inner and self._can_await():
                    call = f"await {_MAGICS}.run_async({text!r}, None, {bool(target)})"
                line = f"{indent}{target}{call}\n"
            rewritten.append(line)
        return rewritten

    def _cell(self, source: str, is_inner: bool) -> list[str] | None:
        start = source.index("%%")
        if source[:start].endswith((" ", "\t")):
            source = textwrap.dedent(source)
        first, _, body = source.lstrip().partition("\n")
        match = _CELL.match(first.rstrip())
        if not match or match[1] not in ("cascade", *_WRAPPERS):
            return None
        name, line = match.groups("")
        if name in _WRAPPERS:  # IPython tokenizes their body, and would trip on an apostrophe.
            body = "".join(self(body.splitlines(keepends=True), is_inner=True))
        elif not is_inner and self._can_await():
            return [f"await {_MAGICS}.run_async({line!r}, {body!r}, False)\n"]
        return [f"get_ipython().run_cell_magic({name!r}, {line!r}, {body!r})\n"]

    def _can_await(self) -> bool:
        """Only in a kernel's own top-level cell, not in code that `%%time` or `%run` executes."""
        from IPython.core.async_helpers import _asyncio_runner

        shell = self.shell
        if not (hasattr(shell, "kernel") and shell.autoawait):
            return False
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name not in ("run_code", "do_execute"):
            frame = frame.f_back
        from_kernel = frame is not None and frame.f_code.co_name == "do_execute"
        return from_kernel and shell.loop_runner is _asyncio_runner


def _ends_inside_string(lines: list[str]) -> bool:
    try:
        for _ in tokenize.generate_tokens(iter([*lines, ""]).__next__):
            pass
    except (tokenize.TokenError, SyntaxError) as error:
        return bool(re.search("multi-line string|triple-quoted", str(error)))
    return False


def value_is_discarded() -> bool:
    """Whether the line magic is a statement of its own, whose value IPython would show again.

    This is for the cell that loads the extension, which is not rewritten.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "run_line_magic":
        frame = frame.f_back
    context = inspect.getframeinfo(frame.f_back).code_context if frame and frame.f_back else None
    return bool(context and context[0].lstrip().startswith("get_ipython().run_line_magic("))
