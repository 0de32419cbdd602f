"""A run as plain text. It holds no times, so that a replayed notebook's output is the same."""

import itertools

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolResult
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, cut_middle, one_line
from cascade_nb.display.arguments import split_code
from cascade_nb.display.html.pictures import file_label
from cascade_nb.display.screen import as_left_on_screen
from cascade_nb.display.transcript import (
    INNER_RUNS,
    CallRow,
    Step,
    Transcript,
    model_line,
    money_notes,
    replay_label,
    spend_label,
    status_words,
)

RESULT_LINES, CODE_LINES = 8, 30


def call_line(row: CallRow) -> str:
    line, code = split_code(row.call, limit=200)
    lines = [text for source, _ in code for text in source.strip("\n").splitlines()]
    more = [f"… and {len(lines) - CODE_LINES} more lines"] * (len(lines) > CODE_LINES + 1)
    listing = [*lines[:CODE_LINES], *more] if more else lines
    return "\n   | ".join([f"{row.number}. {line}", *(cut_middle(one, 2000) for one in listing)])


def result_lines(result: ToolResult) -> str:
    seen = as_left_on_screen(result.seen).split("\n", RESULT_LINES)
    lines = [one_line(line, 160) for line in seen]
    if len(lines) > RESULT_LINES:
        lines[-1] = "…"
    if result.portion:
        lines.append(f"(the model saw {result.portion})")
    if result.files:
        lines.append(f"(the model saw {counted(len(result.files), 'picture')})")
    if result.cached_at is not None:
        lines.append("(cached)")
    if result.replaced:
        lines.append("(replaced by a fork)")
    return "   -> " + "\n      ".join(lines)


def escalation_line(event: ev.Escalated) -> str:
    return f"Escalated from {event.model} to {event.to_model}: {event.reason}"


def sent_lines(run: Transcript) -> list[str]:
    size = f"{counted(len(run.context.splitlines()), 'line')} of context and question"
    sent = [size] * bool(run.context) + [file_label(file) for file in run.about.files]
    return [one_line(f"Sent: {'; '.join(sent)}", 300)] if sent else []


def step_lines(step: Step) -> list[str]:
    lines = [*step.notes, *map(escalation_line, step.escalations)]
    for row in step.calls.values():
        lines.append(call_line(row))
        lines += inner_lines(row)
        lines += [result_lines(row.result)] if row.result else []
    return lines


def inner_lines(row: CallRow) -> list[str]:
    """The steps of the agents inside a call, each line under its agent's name."""
    lines = []
    for run in itertools.islice(row.inner.values(), INNER_RUNS):
        own = [line for step in run.steps for line in step_lines(step)]
        text = "\n".join([*own, *filter(None, [run.reason]), closing_lines(run, [])[-1]])
        lines += [f"   {one_line(run.about.agent, 40)}> {line}" for line in text.split("\n")]
    more = len(row.inner) - INNER_RUNS
    return lines + [f"   … and {counted(more, 'more run')}"] * (more > 0)


def facts_line(facts: list[str], about: ev.RunStarted, totals: Totals) -> str:
    spend = [spend_label(totals, about.budget), *money_notes(totals)]
    return (
        f"[{' | '.join(filter(None, [*facts, replay_label(totals), *spend, model_line(about)]))}]"
    )


def closing_lines(run: Transcript, remarks: list[str]) -> list[str]:
    counts = [counted(run.iterations, "iteration"), counted(run.tool_calls, "tool call")]
    facts = [status_words(run.status), *(counts if run.about.tools else [])]
    return [*run.warnings, *remarks, facts_line(facts, run.about, run.totals)]
