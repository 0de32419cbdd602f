"""Keeping HTML readable in JupyterLab's default export, which sanitises it.

nbconvert then drops every style, and prints as raw text any tag but div, span, pre, code, table,
tr, td, lists, quotes, links and emphasis. So other tags are written in terms of those, and the two
that have no stand-in, details and img, are hidden there.
"""

import re

#: The export's style sheet hides this class. Everywhere else the inline style overrules it.
_HIDDEN_IN_EXPORT = '<span class="jp-LastModified-hidden" style="display:{}">'
_HEADING_SIZES = (130, 118, 108, 100, 100, 100)
_TAG = re.compile("<[^<>]*>")
_SUMMARY = re.compile(r"<details[^<>]*><summary[^<>]*>(.*?)</summary>", re.DOTALL)
_INNERMOST_DETAILS = re.compile(
    r"<details[^<>]*><summary[^<>]*>((?:(?!</summary>).)*+)</summary>(?:(?!</?details).)*+</details>",
    re.DOTALL,
)
_KEPT = "div|span|pre|code|table|tr|td|[uo]l|li|blockquote|a|abbr|b|strong|i|em"
_UNKEPT_TAG = re.compile(rf"<(/?)(?!(?:{_KEPT})(?![a-z0-9]))([a-z][a-z0-9]*)([^<>]*)>")


def export_only(markup: str, tag: str = "span") -> str:
    """What shows only where styles are dropped, to stand in for them."""
    return f'<{tag} style="display:none">{markup}</{tag}>'


def hidden_in_export(markup: str) -> str:
    return f"{_HIDDEN_IN_EXPORT.format('inline')}{markup}</span>"


def unfolded_in_export(markup: str) -> str:
    """A copy of what is folded away, for the export, where nothing can be opened."""
    count = 1
    while count:
        markup, count = _INNERMOST_DETAILS.subn(r"<div>\1</div>", markup)
    return export_only(markup, "div")


GAP = export_only("&nbsp;", "div")
_RULE = '<div style="border-top:1px solid rgba(128,128,128,0.3);margin:10px 0"></div>'
_STRUCK = export_only("~~") + '<span style="text-decoration:line-through">'
#: What opens and closes each. `{}` takes the tag's own attributes.
_STAND_INS = {
    "p": ('<div{} style="margin:0 0 6px 0">', f"</div>{GAP}"),
    "br": ("<div></div>", ""),
    "hr": (_RULE + GAP, ""),
    "th": ('<td role="columnheader"{}><b>', "</b></td>"),
    "caption": ('<tr><td colspan="99" style="text-align:left"><b>', "</b></td></tr>"),
    "sup": (export_only("^") + '<span style="vertical-align:super;font-size:80%">', "</span>"),
    "sub": ('<span style="vertical-align:sub;font-size:80%">', "</span>"),
    "details": (_HIDDEN_IN_EXPORT.format("block") + "<details{}>", "</details></span>"),
    "summary": ("<summary{}>", "</summary>"),
    "img": (hidden_in_export("<img{}>") + export_only("[a picture]"), ""),
    **dict.fromkeys(("thead", "tbody", "tfoot", "colgroup", "col"), ("", "")),
    **dict.fromkeys(("dl", "dt", "dd", "figure", "figcaption", "center"), ("<div>", "</div>")),
    **dict.fromkeys(("s", "del", "strike"), (_STRUCK, "</span>" + export_only("~~"))),
    **{
        f"h{level}": (
            f'<div role="heading" aria-level="{level}" style="font-size:{size}%;'
            'margin:10px 0 4px 0"><strong>',
            "</strong></div>",
        )
        for level, size in enumerate(_HEADING_SIZES, 1)
    },
}


def exportable(markup: str) -> str:
    """`markup` must be well formed, with every `<` and `>` of its text and attributes escaped."""

    def repeat_summary(match: re.Match[str]) -> str:
        return export_only(_TAG.sub("", match[1]), "div") + match[0]

    def stand_in(match: re.Match[str]) -> str:
        slash, tag, attributes = match.groups()
        opening, closing = _STAND_INS.get(tag, ("<span{}>", "</span>"))
        return closing if slash else opening.format(attributes.removesuffix(" /"))

    return _UNKEPT_TAG.sub(stand_in, _SUMMARY.sub(repeat_summary, markup))
