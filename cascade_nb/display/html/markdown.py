"""An answer's Markdown as HTML that cannot act, with its numbers traced."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from cascade_nb.core.text import printable
from cascade_nb.display.html import emphasis, maths
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.code import code_html
from cascade_nb.quantities.provenance import Provenance, Verdict

#: Beyond this an answer is shown as plain text, as parsing it would stall the view.
LONGEST_MARKDOWN = 200_000
LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_UNDERLINES = {"missing": f"2px dotted rgb({ui.AMBER})", "chance": f"1px dashed rgb({ui.GREY})"}
_NOT_GIVEN = "is in no tool result, nor in the prompt."


def markdown(text: str, tracer: Provenance | None = None) -> str:
    if not text:  # Most steps with calls have none.
        return ""
    if len(text) > LONGEST_MARKDOWN:
        return ui.code_box(traced_html(printable(text), tracer))
    env = {"tracer": tracer}
    tokens = _with_tables(_parser.parse(printable(text), env))
    if any("start" in token.attrs for token in tokens):
        tokens = list(_with_numbers_as_text(tokens))
    return str(_parser.renderer.render(tokens, _parser.options, env))


def parse(text: str) -> list[Token]:
    return _parser.parse(printable(text))


def whole_blocks(text: str) -> int:
    """The length of the finished Markdown blocks at the start of a text that is streaming."""
    lines = text.split("\n")[:-1]
    tokens = _parser.parse(printable("\n".join(lines)))
    last = max((token.map[0] for token in tokens if token.map and not token.level), default=0)
    return sum(len(line) + 1 for line in lines[:last])


def traced_html(text: str, tracer: Provenance | None) -> str:
    pieces, done = [], 0
    for start, end, verdict, note in tracer.trace(text) if tracer else ():
        number = _marked(html.escape(text[start:end]), verdict, note)
        pieces += [html.escape(text[done:start]), number]
        done = end
    return "".join(pieces) + html.escape(text[done:])


def _marked(markup: str, verdict: Verdict, note: str) -> str:
    if verdict == "found":
        return f'<span title="{ui.escape(note)}" style="cursor:help">{markup}</span>'
    style = f"text-decoration:none;border-bottom:{_UNDERLINES[verdict]};cursor:help"
    return f'<abbr title="{ui.escape(note)}" style="{style}">{markup}</abbr>'


def _with_numbers_as_text(tokens: Sequence[Token]) -> Iterator[Token]:
    """Write the numbers of lists as text, since the export drops `start` and would count from 1."""
    #: The next number of each list that is open, or None for one with bullets.
    counts: list[int | None] = []
    marker: list[Token] = []
    for token in tokens:
        if token.type == "inline":
            token.children, marker = [*marker, *(token.children or ())], []
        elif token.type != "paragraph_open":
            yield from marker
            marker = []
        if token.type.endswith("list_open"):
            counts.append(int(token.attrs.pop("start", 1)) if token.tag == "ol" else None)
        if token.tag in ("ol", "li") and (number := counts[-1]) is not None:
            token.tag = "div"
            if token.type == "list_item_open":
                token.attrs = {"role": "listitem", "style": "padding-left:2em"}
                marker, counts[-1] = [Token("marker", "", 0, content=f"{number}.")], number + 1
            elif token.nesting > 0:
                token.attrs = {"role": "list"}
        if token.type.endswith("list_close"):
            counts.pop()
        yield token


def _marker(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    style = "display:inline-block;min-width:2em;margin-left:-2em;text-align:right"
    return f'<span style="{style}">{tokens[index].content}&nbsp;</span>'


def _with_tables(tokens: Sequence[Token]) -> list[Token]:
    """Each table's tokens as one, so that it is laid out like every other table."""
    kept: list[Token] = []
    rows: list[list[Token]] | None = None
    align: list[str] = []
    for token in tokens:
        if token.type == "table_open":
            rows, align = [], []
        elif rows is None:
            kept.append(token)
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "th_open":
            align.append(str(token.attrs.get("style", "left")).removeprefix("text-align:"))
        elif token.type == "inline":
            rows[-1].append(token)
        elif token.type == "table_close":
            kept.append(Token("table", "", 0, meta={"rows": rows, "align": align}))
            rows = None
    return kept


def _table(renderer: Any, tokens: Any, index: int, options: Any, env: dict[str, Any]) -> str:
    rows, align = tokens[index].meta["rows"], tokens[index].meta["align"]
    is_numbered = all(row[0].content.strip("*.#") == str(n) for n, row in enumerate(rows[1:], 1))
    header, *body = (
        [
            renderer.renderInline(cell.children, options, {} if is_numbered and not n else env)
            for n, cell in enumerate(row)
        ]
        for row in rows
    )
    return ui.table(header, body, align, size=13)


def _text(renderer: Any, tokens: Any, index: int, options: Any, env: dict[str, Any]) -> str:
    return traced_html(tokens[index].content, env.get("tracer"))


def _maths(renderer: Any, tokens: Any, index: int, options: Any, env: dict[str, Any]) -> str:
    token, tracer = tokens[index], env.get("tracer")
    formula = maths.maths_html(token.content, token.block)
    if not (tracer and (numbers := tracer.missing_in_tex(token.content))):
        return formula
    listed = ", ".join(numbers)
    if not token.block:
        return _marked(formula, "missing", f"{listed} {_NOT_GIVEN}")
    # No mark can stand inside a formula, so it follows it.
    note = _marked(html.escape(listed), "missing", f"This number of the formula {_NOT_GIVEN}")
    return f'{formula}<span style="display:block;text-align:right;font-size:12px">{note}</span>'


def _fence(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    language, *_rest = tokens[index].info.lower().split() or ["text"]
    return code_html(tokens[index].content.removesuffix("\n"), language, whole=True)


def _code(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    style = f"background-color:rgba({ui.GREY},0.16);border-radius:3px;padding:1px 4px;font-size:90%"
    return f'<code style="{style}">{html.escape(tokens[index].content)}</code>'


def _image_as_text(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    return html.escape(f"![{tokens[index].content}]({tokens[index].attrs['src']})")


def _with_margin(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    tokens[index].attrSet("style", "margin:2px 0 6px 0")
    return str(renderer.renderToken(tokens, index, options, env))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(LINK.match(url))


_parser = _Markdown("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"])
_parser.inline.ruler.before("escape", "maths", maths.inline_rule)
_parser.inline.ruler.at("emphasis", emphasis.rule)
_parser.block.ruler.before("fence", "maths", maths.block_rule, {"alt": ["paragraph"]})
_RULES: dict[str, Any] = {
    "text": _text,
    "maths": _maths,
    "marker": _marker,
    "table": _table,
    "fence": _fence,
    "code_block": _fence,
    "code_inline": _code,
    "image": _image_as_text,
    **dict.fromkeys(("bullet_list_open", "ordered_list_open", "blockquote_open"), _with_margin),
}
for _name, _rule in _RULES.items():
    _parser.add_render_rule(_name, _rule)
