"""The package's own tools that the recipes know by name."""

import re
from collections.abc import Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.values.printed import Printed

QUERY_TOOL, DESCRIBE_TOOL, PLOT_TOOL = "query_sql", "describe_data", "plot_sql"
PYTHON_TOOL = "run_python"
DATA_TOOLS = frozenset({QUERY_TOOL, DESCRIBE_TOOL, PLOT_TOOL})
NOTHING_PRINTED = Printed("", None).rendered(1000).text

_COLUMN = re.compile(r'(?:\(|, )(?:"([^"\n]+)"|(\w+)) ([a-z]+)')


def are_for_sql(tools: Sequence[ToolSpec]) -> bool:
    """Whether a query is on offer, and nothing but the data tools."""
    return {QUERY_TOOL} <= {tool.name for tool in tools} <= DATA_TOOLS


def tables_of(tools: Sequence[ToolSpec]) -> str:
    """A line for each table. None beside other tools, since the question may be for those."""
    about = {tool.name: tool.description for tool in tools}
    return about[QUERY_TOOL].partition("\n")[2] if are_for_sql(tools) else ""


def columns_of(tools: Sequence[ToolSpec]) -> list[tuple[str, str]]:
    """Each name and type."""
    return [(quoted or bare, kind) for quoted, bare, kind in _COLUMN.findall(tables_of(tools))]


def with_quoted_columns(sql: str, tools: Sequence[ToolSpec]) -> str:
    """The model forgets the quotes that a name such as Unit Price needs."""
    names = [name for name, _ in columns_of(tools) if re.search(r"\W", name)]
    # A name with no letter could be a number, and a longer name may hold a shorter one.
    odd = sorted((name for name in names if any(map(str.isalpha, name))), key=len, reverse=True)
    if not odd:
        return sql
    bare = rf"""'[^']*'|"[^"]*"|(?<!\w)({"|".join(map(re.escape, odd))})(?!\w)"""
    return re.sub(bare, lambda found: f'"{found[1]}"' if found[1] else found[0], sql, flags=re.I)
