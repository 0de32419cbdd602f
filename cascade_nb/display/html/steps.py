"""The HTML of a run's parts, shared by the live view and the saved one."""

from collections.abc import Iterable

from cascade_nb.core import events as ev
from cascade_nb.core.history import describe_call
from cascade_nb.core.money import to_dollars
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, cut_middle, one_line
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.pictures import thumbnails
from cascade_nb.display.transcript import (
    Step,
    Transcript,
    model_line,
    money_notes,
    replay_label,
    spend_label,
    status_words,
)

_STATUS_COLOURS = {None: ui.BLUE, "completed": ui.GREEN, "failed": ui.RED, "stopped": ui.GREY}


def status_colour(status: str | None) -> str:
    return _STATUS_COLOURS.get(status, ui.AMBER)


def status_pills(status: str | None, totals: Totals) -> str:
    pills = [ui.pill(status_words(status), status_colour(status))]
    if replayed := replay_label(totals):
        pills.append(ui.pill(replayed, ui.BLUE))
    return " ".join(pills)


def spend_meter(totals: Totals, budget: float | None) -> str:
    label = spend_label(totals, budget)
    counted_money = totals.spent + totals.nested + totals.replayed + totals.nested_replayed
    return ui.meter(to_dollars(counted_money), budget, label)


def about_line(about: ev.RunStarted, totals: Totals) -> str:
    tools = f"tools: {one_line(', '.join(about.tools), 300)}" if about.tools else "no tools"
    return _quiet_line(" · ".join([model_line(about), tools, *money_notes(totals)]))


def _quiet_line(text: str) -> str:
    return f"<div>{ui.muted(text)}</div>"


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


def warnings_html(warnings: Iterable[str]) -> str:
    return "".join(ui.callout(text, ui.AMBER) for text in warnings)


def sent_html(run: Transcript) -> str:
    """The context and the files that were sent with the question."""
    context = run.context and ui.details(ui.muted("What was sent"), ui.preformatted(run.context))
    files = thumbnails(run.about.files)
    return context + (files and _quiet_line("Sent with the question:") + files)


def step_heading(step: Step, agent: str = "", is_answer: bool = False) -> str:
    title = "Wrap-up" if step.wrap_up else f"Step {step.number}"
    parts = [agent, title, step.model, "replayed" * step.replayed, "the answer above" * is_answer]
    heading = ui.muted(" · ".join(filter(None, parts)))
    return "".join(
        [
            f'<div style="margin-top:8px"><b>{heading}</b></div>',
            *map(_escalation_html, step.escalations),
            *map(_quiet_line, [*step.asides, *step.notes]),
        ]
    )


def _escalation_html(event: ev.Escalated) -> str:
    line = ui.pill("escalated", ui.AMBER) + " " + ui.muted(f"from {event.model}: {event.reason}")
    if event.draft is None:
        return f"<div>{line}</div>"
    draft = "\n".join([event.draft.content, *map(describe_call, event.draft.tool_calls)]).strip()
    shown = ui.preformatted(cut_middle(draft, 2000))
    return ui.details(line, ui.muted("The rejected draft. None of its calls ran.") + shown)
