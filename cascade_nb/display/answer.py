"""A run's answer as HTML, and what a reader should know of its grounds."""

import itertools
import json
from contextlib import suppress

from cascade_nb.core.events import RunStarted
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import counted, one_line, printable
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.markdown import markdown, traced_html
from cascade_nb.display.portable import code_block, portable
from cascade_nb.quantities.provenance import Provenance
from cascade_nb.toolkits.python.variables import note_on_copies
from cascade_nb.values.quote import quotes_in
from cascade_nb.values.render import render

NUMBERS_LISTED = 8


class Answer:
    def __init__(self, result: RunResult, about: RunStarted) -> None:
        self._tracer = Provenance(result.messages)
        self.html, self.markdown = self._render(result)
        self.copies_remark = note_on_copies(result.variables)
        #: Empty if the answer had a tool's result to go by, or if no tool was on offer.
        self.tool_remark = _tool_remark(result) if about.tools and result.content else ""

    def _render(self, result: RunResult) -> tuple[str, str]:
        if result.output is None or result.output == result.content:
            return markdown(result.content, self._tracer), portable(result.content)
        text = render(result.output).text
        with suppress(ValueError):
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
        box = ui.code_box(traced_html(printable(text), self._tracer))
        quotes = (f"<blockquote>{q._repr_html_()}</blockquote>" for q in quotes_in(result.output))
        return box + "".join(quotes), code_block(text)

    @property
    def number_remarks(self) -> list[str]:
        remarks, listed = [], self._tracer.listed
        if missing := list(dict.fromkeys(listed["missing"])):
            verb = "is" if len(missing) == 1 else "are"
            remarks.append(_listing(missing, f"{verb} in no tool result, nor in the prompt"))
        if by_chance := list(dict.fromkeys(listed["chance"])):
            remarks.append(_listing(by_chance, "may match only by chance"))
        return remarks

    @property
    def remarks(self) -> list[str]:
        return [*filter(None, [self.tool_remark, self.copies_remark]), *self.number_remarks]


def _listing(numbers: list[str], predicate: str) -> str:
    listed = [one_line(number, 30) for number in numbers[:NUMBERS_LISTED]]
    listed += ["…"] * (len(numbers) > NUMBERS_LISTED)
    return f"{counted(len(numbers), 'number')} {predicate}: {'; '.join(listed)}"


def _tool_remark(result: RunResult) -> str:
    turn = itertools.takewhile(lambda message: message.role != "user", reversed(result.messages))
    results = [message for message in turn if message.role == "tool"]
    if not results:
        return "Answered without using a tool"
    return "Answered though no tool call succeeded" if all(m.is_error for m in results) else ""
