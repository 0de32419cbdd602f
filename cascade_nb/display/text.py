"""A run as plain text. It holds no times, so that a replayed notebook's output is the same."""

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.history import describe_call
from cascade_nb.core.money import format_dollars
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, one_line
from cascade_nb.display.transcript import (
    Step,
    Transcript,
    model_line,
    money_notes,
    replay_label,
    spend_label,
)

RESULT_LINES = 8


def call_line(number: int, call: ToolCall) -> str:
    return f"{number}. {describe_call(call)}"


def result_lines(result: ToolResult) -> str:
    lines = [one_line(line, 160) for line in result.seen.split("\n", RESULT_LINES)]
    if len(lines) > RESULT_LINES:
        lines[-1] = "…"
    if result.portion:
        lines.append(f"(the model saw {result.portion})")
    if result.cached_at is not None:
        lines.append("(cached)")
    return "   -> " + "\n      ".join(lines)


def escalation_line(event: ev.Escalated) -> str:
    return f"Escalated from {event.model} to {event.to_model}: {event.reason}"


def step_lines(step: Step) -> list[str]:
    lines = [*step.notes, *map(escalation_line, step.escalations)]
    for row in step.calls.values():
        lines.append(call_line(step.number, row.call))
        lines += [result_lines(row.result)] if row.result else []
    return lines


def facts_line(facts: list[str], about: ev.RunStarted, totals: Totals) -> str:
    of_budget = "" if about.budget is None else f" of {format_dollars(about.budget)}"
    spend = [spend_label(totals) + of_budget, *money_notes(totals)]
    return (
        f"[{' | '.join(filter(None, [*facts, replay_label(totals), *spend, model_line(about)]))}]"
    )


def closing_lines(run: Transcript) -> list[str]:
    counts = [counted(run.iterations, "iteration"), counted(run.tool_calls, "tool call")]
    facts = facts_line(
        [str(run.status), *(counts if run.about.tools else [])], run.about, run.totals
    )
    reason = None if run.status == "failed" and not run.totals.model else run.reason
    return [*run.warnings, *filter(None, [reason]), facts]
