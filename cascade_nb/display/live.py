"""A running run as panes of HTML. Only the last changes, so the others can be read in peace."""

from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.html.calls import call_blocks
from cascade_nb.display.html.markdown import markdown, whole_blocks
from cascade_nb.display.html.pictures import inline
from cascade_nb.display.transcript import Step, Transcript

#: Streamed text is set aside in panes of about this many characters, and not rendered again.
_PANE_CHARACTERS = 1500


class LiveLog:
    def __init__(self, run: Transcript) -> None:
        self._run = run
        self._settled: list[str] = []
        self._has_opened = False
        #: The first step that is not all settled, and which of its parts are.
        self._place = 0
        self._parts_settled: set[str | None] = set()
        #: The start of the text that is streaming, and its panes.
        self._written = ""
        self._written_panes: list[str] = []

    def panes(self) -> list[str]:
        run = self._run
        if newly_settled := self._settle():
            self._settled.append(newly_settled)
        step = run.steps[-1] if run.steps else None
        if step and not step.replied:
            return [*self._settled, *self._streaming(step)]
        rows = step.calls.values() if step else ()
        unfinished = "".join(inline(call_blocks(row)) for row in rows if not row.result)
        return [*self._settled, layout.progress_html(run.progress) + unfinished]

    def _settle(self) -> str:
        """Calls are added as they end, which need not be the order in which they were made."""
        run, parts = self._run, []
        if run.steps and not self._has_opened:
            self._has_opened = True
            parts.append(layout.sent_html(run))
        for place in range(self._place, len(run.steps)):
            if place > self._place:
                self._place, self._parts_settled = place, set()
            step = run.steps[place]
            if (step.replied or step is not run.steps[-1]) and None not in self._parts_settled:
                self._parts_settled.add(None)
                parts.append(layout.step_heading(step) + markdown("".join(step.text).strip()))
            for call_id, row in step.calls.items():
                if row.result and call_id not in self._parts_settled:
                    self._parts_settled.add(call_id)
                    parts.append(inline(call_blocks(row)))
        return "".join(parts)

    def _streaming(self, step: Step) -> list[str]:
        text = "".join(step.text)
        if not text.startswith(self._written):  # A new step, or a new attempt.
            self._written, self._written_panes = "", []
        rest = text[len(self._written) :]
        if len(rest) > _PANE_CHARACTERS and (end := whole_blocks(rest)):
            self._written += rest[:end]
            self._written_panes.append(markdown(rest[:end]))
            rest = rest[end:]
        waiting = layout.progress_html(self._run.progress) or ui.muted("Waiting for the model…")
        writing = markdown(rest) if text.strip() else waiting
        return [layout.step_heading(step), *self._written_panes, writing]
