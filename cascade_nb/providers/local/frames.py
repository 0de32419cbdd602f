"""The pandas frames that `run_python` offers, and the mending of the model's code about them."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.known_tools import PYTHON_TOOL

_FRAME = re.compile(r"(?m)^(\w+): pandas DataFrame with columns (.*)")
_MAKER = re.compile(r"(?:pd|pandas)\.(?:DataFrame|read_\w+)|\w+\.load_dataset")
_LITERAL = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_LABEL = re.compile(rf"(?:^|, )({_LITERAL}|0|[1-9]\d*) ")
_TEXT_COLUMN = re.compile(rf"({_LITERAL}) (?:text|category)\b")
_NUMERIC_TYPE = re.compile(r"""(?<=['"]) (?:int|float)64(?=,|$)""")
_COMPARISON = re.compile(
    r"""\[['"]([^'"]+)['"]\](\.str\.lower\(\))? *[=!]= *(['"])([^'"\\\n]*)\3"""
)
_PRINTED_RATIO = re.compile(
    r"(?m)^(print\(.*, )((\w+\[[^][]+\]) [-+*/] (?!\3)\w+\[[^][]+\])(\.(?:mean|median|sum)\(\)\))$"
)
_JOINS = {ast.BitAnd: "&", ast.BitOr: "|"}
# More would take longer to scan and to read than the question does.
MOST_COLUMNS, MOST_VALUES = 10, 20


class Comparison(NamedTuple):
    column: str
    value: str
    #: The column is put in lower case first.
    is_lowered: bool
    #: Where the value stands in the code, with its quotes.
    span: slice


def offered(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """Each frame's name, with the description of its columns."""
    about = next((tool.description for tool in tools if tool.name == PYTHON_TOOL), "")
    return dict(_FRAME.findall(about))


def described(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """The same without the types of numbers, which are plain from their names."""
    return {name: _NUMERIC_TYPE.sub("", columns) for name, columns in offered(tools).items()}


def labels(tools: Sequence[ToolSpec]) -> dict[str, list[str | int]]:
    """Each frame's columns, but for those whose label is neither a text nor a whole number."""
    return {
        name: [*map(ast.literal_eval, _LABEL.findall(columns))]
        for name, columns in offered(tools).items()
    }


def named_in(code: str, tools: Sequence[ToolSpec]) -> list[str]:
    return [name for name in offered(tools) if name in re.findall(r"\w+", code)]


def is_on_a_frame(code: str, tools: Sequence[ToolSpec]) -> bool:
    return bool(named_in(code, tools) or re.search(r"\brows\b", code))


def with_real_labels(code: str, tools: Sequence[ToolSpec]) -> str:
    """The model writes 'age' for the column ' age', and '2010' for 2010, also after the error."""
    known = [label for some in labels(tools).values() for label in some]
    meant = {str(label).strip(): label for label in known if str(label).strip() not in known}

    def real(found: re.Match[str]) -> str:
        comparison, text = found[1], found[2][1:-1]
        return repr(meant[text]) if text in meant and not comparison else found[0]

    return re.sub(rf"([=!]= *|[<>]=? *)?({_LITERAL})", real, code)


def first_line(tools: Sequence[ToolSpec]) -> str:
    """What the model's code is made to start with. Without it, the model invents the data."""
    names = list(offered(tools))[:3]
    return f"# {', '.join(names)} {'are' if names[1:] else 'is'} already loaded.\n" if names else ""


def without_stand_ins(code: str, tools: Sequence[ToolSpec]) -> str:
    """The code without made-up data, or a file, in the place of one of the user's frames."""
    statements = parsed(code).body
    lines, frames = code.split("\n"), offered(tools)
    derived = set(frames)  # These names hold the user's data, or what was made from it.
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if any(node.id in derived and isinstance(node.ctx, ast.Load) for node in names):
            derived |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    for statement in reversed(statements):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(maker) as value) if name in frames:
                used = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
                is_alone = sum(one.lineno == statement.lineno for one in statements) == 1
                if _MAKER.fullmatch(ast.unparse(maker)) and not used & derived and is_alone:
                    del lines[statement.lineno - 1 : statement.end_lineno]
    return "\n".join(lines)


def ending_in_a_value(code: str) -> str:
    """The recipe can spell out the extremes of a table that is a value, but not a printed one's."""
    lines = code.split("\n")
    match parsed(code).body:
        case [
            *others,
            ast.Expr(ast.Call(ast.Name("print"), [ast.Call() | ast.Name() as shown], [])) as last,
        ] if code.count("print(") == 1 and all(one.lineno != last.lineno for one in others):
            lines[last.lineno - 1 : last.end_lineno] = [ast.unparse(shown)]
    return "\n".join(lines)


def bracketed(code: str) -> str:
    """It forgets the brackets of `(d['a'] > 1) & (d['b'] < 2)` and `(d['a'] / d['b']).mean()`."""
    mended = _PRINTED_RATIO.sub(r"\1(\2)\4", code)
    for node in ast.walk(parsed(code)):
        if isinstance(node, ast.Compare) and (filters := _filters_in(node)):
            mended = mended.replace(ast.get_source_segment(code, node) or filters, filters)
    return mended


def _filters_in(chain: ast.Compare) -> str:
    """The filters that Python took for one chain of comparisons, each in brackets."""
    left, parts = chain.left, []
    for relation, middle in zip(chain.ops, chain.comparators[:-1], strict=False):
        match left, middle:
            case ast.Subscript(), ast.BinOp(value, join, ast.Subscript() as on) if (
                type(join) in _JOINS
            ):
                one = ast.unparse(ast.Compare(left, [relation], [value]))
                parts.append(f"({one}) {_JOINS[type(join)]} ")
                left = on
            case _:
                return ""
    last = ast.Compare(left, chain.ops[-1:], chain.comparators[-1:])
    return f"{''.join(parts)}({ast.unparse(last)})" if parts else ""


def parsed(code: str) -> ast.Module:
    """Code that does not parse has no statement, since none of it would run."""
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def code_to_look(tools: Sequence[ToolSpec], question: str) -> str | None:
    """Code that gives the values of the text columns, of the frames that are named or of all."""
    frames = {name: _TEXT_COLUMN.findall(columns) for name, columns in offered(tools).items()}
    named = frames.keys() & set(re.findall(r"\w+", question)) or frames
    chosen = {name: columns for name, columns in frames.items() if columns and name in named}
    if not 0 < sum(map(len, chosen.values())) <= MOST_COLUMNS:
        return None
    return " | ".join(
        f"{{name: {frame}[name].dropna().astype(str).unique()[:{MOST_VALUES}].tolist()\n"
        f" for name in [{', '.join(columns)}]}}"
        for frame, columns in chosen.items()
    )


def values_in(result: str) -> dict[str, list[str]]:
    """What that code gave. Nothing, if it failed or its result was cut."""
    try:
        return {name: [*map(str, values)] for name, values in json.loads(result).items()}
    except (ValueError, AttributeError, TypeError):
        return {}


def comparisons(code: str) -> Iterator[Comparison]:
    """From the last to the first, so that replacing one leaves the others in place."""
    for found in reversed(list(_COMPARISON.finditer(code))):
        yield Comparison(found[1], found[4], bool(found[2]), slice(found.start(3), found.end()))
