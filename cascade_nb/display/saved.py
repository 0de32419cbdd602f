"""What remains when a run ends: HTML, images and text that need no kernel, widget or trust."""

import itertools

from IPython.display import display

from cascade_nb.core.result import RunResult
from cascade_nb.core.text import counted, printable
from cascade_nb.display import text as plain
from cascade_nb.display.answer import Answer
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.html.calls import call_blocks
from cascade_nb.display.html.export import GAP, unfolded_in_export
from cascade_nb.display.html.markdown import markdown
from cascade_nb.display.html.pictures import SVG, Block, Image, inline, svg_outputs
from cascade_nb.display.portable import as_text
from cascade_nb.display.transcript import (
    Step,
    Transcript,
    duration,
    model_line,
    replay_label,
    status_words,
)

OPEN_STEPS = 4
Bundle = dict[str, str]


def show(outputs: Bundle | list[Bundle]) -> None:
    for bundle in outputs if isinstance(outputs, list) else [outputs]:
        # On a dark theme, a transparent picture's black text would otherwise not show.
        metadata = {"needs_background": "light"} if "image/png" in bundle else {}
        display(bundle, raw=True, metadata=metadata)


def bundle_of(result: RunResult) -> Bundle:
    """The whole run as one output."""
    blocks, texts = _whole(result, Transcript(result.events), result.reason)
    return {"text/html": ui.surface(inline(blocks))} | texts


def outputs_of(result: RunResult, run: Transcript, reason: str | None) -> list[Bundle]:
    """An output for each image, and for the HTML between. The first has all the plain text."""
    blocks, texts = _whole(result, run, reason)
    first, *rest = as_outputs(blocks, "")
    return [first | texts, *rest]


def as_outputs(blocks: list[Block], text: str) -> list[Bundle]:
    outputs: list[Bundle] = []
    for is_html, group in itertools.groupby(filter(None, blocks), lambda one: isinstance(one, str)):
        if is_html:
            outputs.append({"text/html": ui.surface(inline(group))})
        else:
            for image in (one for one in group if isinstance(one, Image)):
                outputs += svg_outputs(image) if image.mime == SVG else [{image.mime: image.base64}]
    return [output | {"text/plain": "" if n else text} for n, output in enumerate(outputs)]


def quiet_outputs(result: RunResult, run: Transcript) -> list[Bundle]:
    """The answer and the figures, never without a mark that they are replayed or cut short."""
    answer = Answer(result, run.about)
    labelled = [
        model_line(one.about)
        for one in run.with_inner_runs()
        if any("scripted" in text or "written by" in text for text in one.about.captions)
    ]
    marks = [
        replay_label(run.totals),
        *dict.fromkeys(labelled),
        "" if result.status == "completed" else status_words(result.status),
        answer.tool_remark,
        answer.copies_remark,
        *run.warnings,
    ]
    mark = f"[{' | '.join(filter(None, marks))}]" if any(marks) else ""
    bundle = {
        "text/html": ui.surface(answer.html + (ui.muted(mark) if mark else "")),
        "text/markdown": _as_markdown(answer, [mark]),
        "text/plain": printable(f"{result.content}\n{mark}".strip()),
    }
    rows = [
        row for one in run.with_inner_runs() for step in one.steps for row in step.calls.values()
    ]
    figures: list[Block] = [
        block for row in rows for block in [*row.outputs, *row.preview] if isinstance(block, Image)
    ]
    return [bundle, *as_outputs(figures, "")]


def _as_markdown(answer: Answer, remarks: list[str]) -> str:
    """What a Word or PDF report keeps of a run."""
    paragraphs = [answer.markdown, *(f"*{as_text(remark)}*" for remark in remarks if remark)]
    return "\n\n".join(filter(None, paragraphs))


def _whole(result: RunResult, run: Transcript, reason: str | None) -> tuple[list[Block], Bundle]:
    answer = Answer(result, run.about)
    lines = itertools.chain(plain.sent_lines(run), *map(plain.step_lines, run.steps))
    closing = plain.closing_lines(run, [*answer.remarks, *filter(None, [reason])])
    paragraphs = ["\n".join(lines), result.content.strip(), "\n".join(closing)]

    tint = f"background-color:rgba({ui.BLUE},0.08);border-radius:6px;padding:9px 12px 3px 12px"
    footer = "".join(f"<div>{ui.muted(remark)}</div>" for remark in answer.number_remarks)
    footer += layout.gauges(run, duration(result.latency_ms / 1000))
    rule = f"border-top:1px solid rgba({ui.GREY},0.25);margin-top:8px;padding-top:6px"
    blocks = [
        answer.html and f'<div style="font-size:14px;{tint}">{answer.html}</div>',
        answer.tool_remark and ui.callout(answer.tool_remark, ui.GREY),
        answer.copies_remark and ui.callout(answer.copies_remark, ui.BLUE),
        ui.callout(reason, layout.status_colour(run.status)) if reason else "",
        layout.warnings_html(run.warnings),
        layout.sent_html(run),
        *_steps(run, has_answer=bool(result.content)),
        f'{GAP}<div style="{rule}">{footer}</div>',
    ]
    text = printable("\n\n".join(filter(None, paragraphs)))
    return blocks, {"text/markdown": _as_markdown(answer, closing), "text/plain": text}


def _steps(run: Transcript, has_answer: bool) -> list[Block]:
    """The steps, less the answer, which is shown above them. An unfinished answer stays in."""
    is_cascade = len(run.about.models) > 1
    steps = [
        _step_blocks(step, is_answer=has_answer and step is run.steps[-1] and not step.calls)
        for step in run.steps
        if step.calls
        or step.notes
        or step.asides
        or step.escalations
        or (is_cascade and step.model)
        or (step.text and not has_answer)
    ]

    def is_folded(place: int) -> bool:
        has_image = any(isinstance(block, Image) for block in steps[place])
        return place < len(steps) - OPEN_STEPS and not has_image

    shown: list[Block] = []
    for folded, places in itertools.groupby(range(len(steps)), is_folded):
        group = [steps[place] for place in places]
        blocks = [block for of_step in group for block in of_step]
        if folded and len(group) > 1:
            summary = ui.muted(counted(len(group), "earlier step"))
            blocks = [ui.details(summary, inline(blocks)), unfolded_in_export(inline(blocks))]
        shown += blocks
    return shown


def _step_blocks(step: Step, is_answer: bool) -> list[Block]:
    text = "" if is_answer else markdown("".join(step.text).strip())
    calls = [block for row in step.calls.values() for block in call_blocks(row)]
    return [GAP + layout.step_heading(step, is_answer=is_answer) + text, *calls]
