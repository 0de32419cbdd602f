"""An answer as Markdown that cannot act, for Quarto's and nbconvert's Word and PDF output.

Those tools obey raw HTML and TeX, fetch images and expand shortcodes. So the answer is parsed, and
written again with its structure alone left as markup.
"""

import re
import textwrap

from markdown_it.tree import SyntaxTreeNode as Node

from cascade_nb.core.text import fence_for, printable
from cascade_nb.display.html.markdown import LONGEST_MARKDOWN, parse

_SPECIAL = re.compile(r"[\\`*_{}\[\]<>#+!|$&~^@=%]|-(?=-)|^[-:]|::|(?<=\w)[.)](?= |$)")
_WRAPPERS = {"strong": "**", "em": "*", "s": "~~"}
#: A PDF is made by TeX, which can read and write files. A formula may use these commands alone.
_COMMANDS = re.compile(
    r"(var)?(epsilon|theta|phi|[Ss]igma)|alpha|beta|[Gg]amma|[Dd]elta|[Ll]ambda|[Oo]mega|[Pp]i|"
    r"mu|nu|rho|tau|chi|eta|kappa|[dt]?frac|sqrt|sum|prod|int|lim|log|ln|exp|sin|cos|tan|min|max|"
    r"times|cdot|div|pm|approx|sim|[lgn]eq?|in|to|mid|infty|partial|[lc]?dots|left|right|q?quad|"
    r"bar|hat|overline|tilde|vec|binom|boxed|text(bf|it)?|math(rm|bf|bb|cal)|operatorname"
)


def portable(text: str) -> str:
    if len(text) > LONGEST_MARKDOWN:
        return code_block(text)
    return _blocks(Node(parse(text)))


def as_text(text: str) -> str:
    """Escape text, so that Markdown shows it as it is written."""
    line = " ".join(printable(text).split("\n"))

    def escape(match: re.Match[str]) -> str:
        # Only a short word at the start of a line can pass for the number of a list.
        is_plain = match[0] in ".)" and " " in line[: match.start()]
        return match[0] if is_plain else "".join(f"\\{character}" for character in match[0])

    return _SPECIAL.sub(escape, line)


def code_block(code: str, language: str = "") -> str:
    fence = fence_for(code)
    return f"{fence}{re.sub(r'[^a-z]', '', language)}\n{_inert(code).rstrip()}\n{fence}"


def _inert(code: str) -> str:
    """Break each shortcode with a zero-width character, since Quarto expands them even in code."""
    return printable(code).replace("{{<", "{\u2060{<")


def _blocks(node: Node) -> str:
    return "\n\n".join(map(_block, node.children))


def _block(node: Node) -> str:
    match node.type:
        case "fence" | "code_block":
            return code_block(node.content, "".join(node.info.lower().split()[:1]))
        case "heading":
            return f"**{_inline(node)}**"  # A real heading would join the report's own outline.
        case "blockquote":
            return textwrap.indent(_blocks(node), "> ", lambda line: True)
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            marks = (f"{first + n}. " if node.tag == "ol" else "- " for n in range(10**9))
            return "\n".join(map(_item, marks, node.children))
        case "table":
            rows = [row for part in node.children for row in part.children]
            lines = [[_inline(cell) for cell in row.children] for row in rows]
            lines.insert(1, ["---"] * len(lines[0]))
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case "hr":
            return "* * *"
    return _inline(node)


def _item(mark: str, item: Node) -> str:
    return mark + textwrap.indent(_blocks(item), " " * len(mark)).lstrip()


def _inline(node: Node) -> str:
    inside = "".join(map(_inline, node.children))
    match node.type:
        case "text":
            return as_text(node.content)
        case "softbreak" | "hardbreak":
            return "\\\n"
        case "maths" if _is_plain_maths(node.content):
            return "{0}{1}{0}".format("$$" if node.block else "$", " ".join(node.content.split()))
        case "code_inline" | "maths":
            fence = fence_for(node.content, 1)
            return f"{fence} {_inert(' '.join(node.content.splitlines()))} {fence}"
        case "link":
            return f"[{inside}](<{node.attrs['href']}>)"
        case "image":
            return as_text(f"![{node.content}]({node.attrs['src']})")
    wrapper = _WRAPPERS.get(node.type, "")
    return f"{wrapper}{inside}{wrapper}"


def _is_plain_maths(tex: str) -> bool:
    commands = re.findall(r"\\([A-Za-z]+)", tex)
    has_markup = re.search(r"\^\^|\$|<[A-Za-z/!]|\{\{<|(?<!\\)%", tex)
    return not has_markup and all(map(_COMMANDS.fullmatch, commands))
