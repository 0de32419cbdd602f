"""The HTML of a run's parts, shared by the live view and the saved one."""

import time

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolResult
from cascade_nb.core.history import describe_call
from cascade_nb.core.money import format_dollars, to_dollars
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, cut_middle, one_line
from cascade_nb.display.html import markup as ui
from cascade_nb.display.transcript import (
    CallRow,
    Step,
    Transcript,
    duration,
    model_line,
    money_notes,
    replay_label,
    spend_label,
)

STATE_WORDS = {
    "error": "failed",
    "timeout": "timed out",
    "invalid": "invalid",
    "denied": "denied",
    "capped": "over the cap",
    "stopped": "stopped",
}
_STATUS_COLOURS = {None: ui.BLUE, "completed": ui.GREEN, "failed": ui.RED, "stopped": ui.GREY}
_LONGEST_STREAM = 6000  # Older streamed text is left out until the answer is whole.


def status_colour(status: str | None) -> str:
    return _STATUS_COLOURS.get(status, ui.AMBER)


def status_pills(status: str | None, totals: Totals) -> str:
    pills = [ui.pill(status or "running", status_colour(status))]
    if replayed := replay_label(totals):
        pills.append(ui.pill(replayed, ui.BLUE))
    return " ".join(pills)


def spend_meter(totals: Totals, budget: float | None) -> str:
    label = spend_label(totals) + ("" if budget is None else f" of {format_dollars(budget)}")
    return ui.meter(to_dollars(totals.spent + totals.nested + totals.replayed), budget, label)


def about_line(about: ev.RunStarted, totals: Totals) -> str:
    tools = f"tools: {one_line(', '.join(about.tools), 300)}" if about.tools else "no tools"
    return f"<div>{ui.muted(' · '.join([model_line(about), tools, *money_notes(totals)]))}</div>"


def progress_html(progress: ev.Progress | None) -> str:
    if progress is None:
        return ""
    limit = None if progress.fraction is None else 1
    return f"<div>{ui.meter(progress.fraction or 0, limit, progress.text, width=160)}</div>"


def gauges(run: Transcript, elapsed: str) -> str:
    about, cap = run.about, run.about.max_tool_calls
    iterations = f"{run.iterations} of {counted(about.max_iterations, 'iteration')}"
    calls = counted(run.tool_calls if cap is None else cap, "tool call")
    calls = calls if cap is None else f"{run.tool_calls} of {calls}"
    of_seconds = "" if about.max_seconds is None else f" of {about.max_seconds:.3g} s"
    return ui.in_a_row(
        status_pills(run.status, run.totals),
        ui.meter(run.iterations, about.max_iterations, iterations) if about.tools else "",
        ui.meter(run.tool_calls, cap, calls) if about.tools else "",
        spend_meter(run.totals, about.budget),
        ui.muted(elapsed + of_seconds),
    ) + about_line(about, run.totals)


def warnings_html(warnings: dict[str, None]) -> str:
    return "".join(ui.callout(text, ui.AMBER) for text in warnings)


def step_html(step: Step, *, live: bool = False, with_text: bool = True) -> str:
    title = "Wrap-up" if step.wrap_up else f"Step {step.number}"
    heading = " · ".join(filter(None, [title, step.model, "replayed" * step.replayed]))
    parts = [f"<div>{ui.muted(heading)}</div>", *map(_escalation_html, step.escalations)]
    parts += [f"<div>{ui.muted(f'↻ {note}')}</div>" for note in step.notes]
    text = "".join(step.text).strip() if with_text else ""
    if text:
        is_long = len(text) > _LONGEST_STREAM and (live or bool(step.calls))
        parts.append(ui.markdown(f"…{text[-_LONGEST_STREAM:]}" if is_long else text))
    elif live and not step.calls:
        parts.append(ui.muted("Waiting for the model…"))
    parts += map(_call_html, step.calls.values())
    rail = f"border-left:2px solid rgba({ui.GREY},0.3);padding-left:10px;margin:8px 0"
    return f'<div style="{rail}">{"".join(parts)}</div>'


def _escalation_html(event: ev.Escalated) -> str:
    line = ui.pill("escalated", ui.AMBER) + " " + ui.muted(f"from {event.model}: {event.reason}")
    if event.draft is None:
        return f"<div>{line}</div>"
    draft = "\n".join([event.draft.content, *map(describe_call, event.draft.tool_calls)]).strip()
    shown = ui.preformatted(cut_middle(draft, 2000))
    return ui.details(line, ui.muted("The rejected draft. None of its calls ran.") + shown)


def _call_html(row: CallRow) -> str:
    result, in_full = row.result, describe_call(row.call, limit=None)
    brief = describe_call(row.call, limit=120)
    line = f'<span style="{ui.MONO}">{ui.escape(brief)}</span> '
    outputs = "".join(
        output if isinstance(output, str) else ui.preformatted("".join(output).rstrip("\n"))
        for output in row.outputs
    )
    if result is None:
        state = ui.pill("running", ui.BLUE) if row.started else ui.pill("waiting", ui.GREY)
        elapsed = ui.muted(f" {time.monotonic() - row.started:.0f} s") if row.started else ""
        return f"<div>{line}{state}{elapsed}</div>{outputs}"
    inside = ui.preformatted(cut_middle(in_full, 20_000)) if brief != in_full else ""
    inside += ui.preformatted(result.seen)
    saw = f"the model saw {result.portion}" if result.portion else "what the model saw"
    summary = f"{line}{_state_html(result)} {ui.muted(f'· {saw}')}"
    gist = ui.escape(one_line(result.error or result.seen, 200))
    shown = row.preview or f'<div style="{ui.MONO};opacity:0.85">→ {gist}</div>'
    return f'{ui.details(summary, inside)}<div style="margin-left:14px">{outputs}{shown}</div>'


def _state_html(result: ToolResult) -> str:
    if result.cached_at is not None:
        age = duration(max(1.0, time.time() - result.cached_at))
        return ui.pill(f"cached, {age} old", ui.BLUE)
    elapsed = ui.muted(duration(result.duration_ms / 1000)) if result.duration_ms else ""
    if result.state == "ok":
        return f'<span style="color:rgb({ui.GREEN})">✓</span> {elapsed}'
    colour = ui.RED if result.state in ("error", "timeout") else ui.AMBER
    return f"{ui.pill(STATE_WORDS[result.state], colour)} {elapsed}"
