"""What remains when a run ends: HTML and text that need no kernel, widget state or trust."""

import json

from cascade_nb.core.result import RunResult
from cascade_nb.core.text import printable
from cascade_nb.display import text as plain
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.transcript import Transcript, duration, model_line, replay_label
from cascade_nb.values.render import render

OPEN_STEPS = 4


def bundle_of(result: RunResult, run: Transcript | None = None) -> dict[str, str]:
    run = run or Transcript(result.events)
    lines = [line for step in run.steps for line in plain.step_lines(step)]
    blocks = ["\n".join(lines), result.content.strip(), "\n".join(plain.closing_lines(run))]
    text = printable("\n\n".join(filter(None, blocks)))
    return {"text/html": ui.card(_html(result, run)), "text/plain": text}


def quiet_bundle(result: RunResult, run: Transcript) -> dict[str, str]:
    """The answer alone, but never without a mark that it is replayed, scripted or cut short."""
    marks = [
        replay_label(run.totals),
        model_line(run.about) if any("scripted" in one for one in run.about.captions) else "",
        "" if result.status == "completed" else str(result.status),
        *run.warnings,
    ]
    mark = f"[{' | '.join(filter(None, marks))}]" if any(marks) else ""
    html = ui.surface(_answer_html(result) + (ui.muted(mark) if mark else ""))
    return {"text/html": html, "text/plain": printable(f"{result.content}\n{mark}".strip())}


def _answer_html(result: RunResult) -> str:
    if result.output is None or result.output == result.content:
        return ui.markdown(result.content)
    text = render(result.output).text
    try:
        return ui.preformatted(json.dumps(json.loads(text), indent=2, ensure_ascii=False))
    except ValueError:
        return ui.preformatted(text)


def _html(result: RunResult, run: Transcript) -> str:
    tint = f"background-color:rgba({ui.BLUE},0.08);border-radius:6px;padding:9px 12px 3px 12px"
    answer = _answer_html(result)
    parts = [answer and f'<div style="font-size:15px;{tint}">{answer}</div>']
    if run.reason:
        parts.append(ui.callout(run.reason, layout.status_colour(run.status)))
    parts.append(layout.warnings_html(run.warnings))

    # The last step's text is the answer, which stands above; half a stopped answer stays below.
    is_cascade = len(run.about.models) > 1
    steps = [
        layout.step_html(step, with_text=bool(step.calls or not result.content))
        for step in run.steps
        if step.calls
        or step.notes
        or step.escalations
        or (is_cascade and step.model)
        or (step.text and not result.content)
    ]
    if len(steps) > OPEN_STEPS + 1:
        earlier = ui.muted(f"{len(steps) - OPEN_STEPS} earlier steps")
        steps[:-OPEN_STEPS] = [ui.details(earlier, "".join(steps[:-OPEN_STEPS]))]
    footer = layout.gauges(run, duration(result.latency_ms / 1000))
    rule = f"border-top:1px solid rgba({ui.GREY},0.2);margin-top:8px;padding-top:6px"
    return "".join([*parts, *steps, f'<div style="{rule}">{footer}</div>'])
