"""The HTML of one tool call: its row, and the question that asks whether it may run."""

import itertools
import time
import unicodedata
from dataclasses import replace

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.history import describe_call
from cascade_nb.core.text import counted, cut_middle, one_line
from cascade_nb.display.arguments import split_code, split_texts
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.html.code import code_html
from cascade_nb.display.html.markdown import markdown
from cascade_nb.display.html.pictures import Block, inline, thumbnails
from cascade_nb.display.screen import Screen, as_left_on_screen
from cascade_nb.display.transcript import (
    INNER_RUNS,
    CallRow,
    Transcript,
    duration,
    model_line,
    spend_label,
)

STATE_WORDS = {
    "error": "failed",
    "timeout": "timed out",
    "invalid": "invalid",
    "denied": "denied",
    "capped": "over the cap",
    "stopped": "stopped",
    "pending": "waiting for approval",
}
_LONGEST_ARGUMENTS = 20_000
#: A table that is shown whole has at most twelve rows, and three lines of heading.
_LINES_IN_SIGHT = 15
#: While an inner agent runs, its row is sent again at each change, so it shows its last steps.
_LIVE_INNER_STEPS = 4


def call_blocks(row: CallRow) -> list[Block]:
    if row.result and not row.blocks:
        row.blocks = _blocks(row)
    return row.blocks or _blocks(row)


def _blocks(row: CallRow) -> list[Block]:
    brief, code = split_code(row.call, limit=120)
    line = f'{ui.muted(row.number)} <span style="{ui.MONO}">{ui.escape(brief)}</span> '
    listing = "".join(code_html(cut_middle(text, _LONGEST_ARGUMENTS), kind) for text, kind in code)
    outputs = [
        ui.preformatted(str(one)) if isinstance(one, Screen) else one
        for one in row.outputs
        if str(one)
    ]
    runs, more = list(row.inner.values()), len(row.inner) - INNER_RUNS
    for run in runs[:INNER_RUNS] if row.result else runs[-INNER_RUNS:]:
        outputs += _inner_blocks(run)
    outputs += [ui.muted(f"and {counted(more, 'more run')}")] * (more > 0)
    if (result := row.result) is None:
        state = ui.pill("running", ui.BLUE) if row.started else ui.pill("waiting", ui.GREY)
        elapsed = ui.muted(f" {time.monotonic() - row.started:.0f} s") if row.started else ""
        return [f"<div>{line}{state}{elapsed}</div>", *[listing] * bool(row.started), *outputs]

    inside, sent = "", row.reworded or result.seen
    if brief != split_code(row.call, limit=None)[0]:
        in_full = cut_middle(describe_call(row.call, limit=None), _LONGEST_ARGUMENTS)
        inside = ui.muted("The call:") + ui.preformatted(in_full)
    inside += ui.muted("Sent to the model:") + ui.preformatted(sent) + thumbnails(result.files)
    notes = [f"the model saw {result.portion}" if result.portion else ""]
    if (lines := result.seen.count("\n") + 1) > _LINES_IN_SIGHT:
        # A table is shown as ten rows, but whoever gets the notebook gets all that is folded here.
        notes.append(f"open for all {lines:,} lines sent, which are saved with the notebook")
    notes.append(
        "the model saw the picture" + "s" * (len(result.files) > 1) if result.files else ""
    )
    summary = line + _state_html(result) + ui.muted("".join(f" · {n}" for n in notes if n))
    return [ui.details(summary, inside), listing, *outputs, *row.preview, _gist(row, result)]


def _inner_blocks(run: Transcript) -> list[Block]:
    """The run of an agent inside a call. Its answer is left to the call's result."""
    name = one_line(run.about.agent, 40)
    steps = [
        step
        for step in run.steps
        if step.calls or step.notes or step.escalations or not step.replied
    ]
    parts: list[Block] = [
        f'<div style="font-size:13px"><b>{ui.escape(name)}</b> ',
        layout.status_pills(run.status, run.totals) + " ",
        ui.muted(f"{model_line(run.about)} · {spend_label(run.totals)}") + "</div>",
    ]
    for step in steps if run.status else steps[-_LIVE_INNER_STEPS:]:
        # The line above names the model, unless a cascade has several.
        headed = step if len(run.about.models) > 1 else replace(step, model="")
        parts += [layout.step_heading(headed, name), markdown("".join(step.text).strip())]
        parts += [block for row in step.calls.values() for block in call_blocks(row)]
    parts += [layout.progress_html(run.progress)]
    parts += [ui.callout(run.reason, layout.status_colour(run.status))] if run.reason else []
    rule = f"border-left:2px solid rgba({ui.BLUE},0.45);margin:4px 0 4px 6px;padding:0 0 0 12px"
    blocks: list[Block] = []
    # An image stays a block of its own, so that the export keeps it.
    for is_html, group in itertools.groupby(filter(None, parts), lambda one: isinstance(one, str)):
        same = list(group)
        blocks += [f'<blockquote style="{rule}">{inline(same)}</blockquote>'] if is_html else same
    return blocks


def _gist(row: CallRow, result: ToolResult) -> str:
    """The start of what the model got, unless the row has shown that in a better form."""
    printed = "".join(str(one) for one in row.outputs if isinstance(one, Screen)).strip()
    text = as_left_on_screen(result.error or result.seen).strip()
    text = text if result.error else text.removeprefix(printed)
    if row.preview or not text.strip() or (row.outputs and text == "null"):
        return ""
    return f'<div style="{ui.MONO};opacity:0.85">→ {ui.escape(one_line(text, 200))}</div>'


def _state_html(result: ToolResult) -> str:
    if result.replaced:
        return ui.pill("replaced by a fork", ui.AMBER)
    if result.cached_at is not None:
        age = duration(max(1.0, time.time() - result.cached_at))
        return ui.pill(f"cached, {age} old", ui.BLUE)
    elapsed = ui.muted(duration(result.duration_ms / 1000)) if result.duration_ms else ""
    if result.state == "ok" and result.shortfall:
        return f"{ui.pill('partly done', ui.AMBER)} {elapsed}"
    if result.state == "ok":
        return f'<span style="color:rgb({ui.GREEN})">✓</span> {elapsed}'
    colour = ui.RED if result.state in ("error", "timeout") else ui.AMBER
    return f"{ui.pill(STATE_WORDS[result.state], colour)} {elapsed}"


def question_html(call: ToolCall) -> str:
    """All of the call, with nothing cut, folded or left to scroll."""
    brief, texts = split_texts(call)
    line, code = split_code(brief, limit=None)
    boxes = [
        code_html(_spelt_out(text), kind, whole=True) for text, kind in [(line, "text"), *code]
    ]
    for path, text in texts:
        boxes += [ui.muted(_spelt_out(path)), code_html(_spelt_out(text), "text", whole=True)]
    note = ui.callout(call.note, ui.AMBER) if call.note else ""
    return f"<b>Run this call?</b>{''.join(boxes)}{note}"


def _spelt_out(text: str) -> str:
    """A character that does not show, or that moves others, is written as its escape."""

    def shown(character: str) -> str:
        is_plain = character in "\n\t " or unicodedata.category(character)[0] not in "CZ"
        # Python ends a line at a lone carriage return, so what follows one is no comment.
        escaped = ascii(character)[1:-1] + "\n" * (character == "\r")
        return character if is_plain else escaped

    return "".join(map(shown, text.replace("\r\n", "\n")))
