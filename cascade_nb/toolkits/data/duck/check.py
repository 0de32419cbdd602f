"""What a model's SQL may be, judged on DuckDB's own parse of it."""

import re
from typing import Any

import duckdb

from cascade_nb.toolkits.data.duck.syntax import Node, parse
from cascade_nb.toolkits.data.reader import READ_ONLY

MAX_PADDING = 100
# Other table functions read files, change settings or run SQL that was not checked.
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
# These build one value of any size, outside DuckDB's memory limit and deaf to an interrupt.
_UNBOUNDED = {"list_resize", "array_resize", "bitstring", "equi_width_bins", "sleep_ms"}
_SERIES = {"range", "generate_series"}
_PADDING = {"repeat", "lpad", "rpad"}
_FORMATTING = {"printf", "format"}
_LARGE_WIDTH = re.compile(r"%[^a-zA-Z%]*(\*|\d{3})|\{[^}]*(\{|\d{3})")


def checked_select(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[str, Node]:
    """The statement, fit to be a subquery, and its parse. ValueError unless it only reads."""
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise ValueError(f"Send one SELECT statement a call, not {len(statements)}.")
    if statements[0].type != duckdb.StatementType.SELECT:
        pivot = " A PIVOT must list its values: ON x IN ('a', 'b')." * ("pivot" in sql.lower())
        raise ValueError(READ_ONLY + pivot)
    try:
        _check(tree := parse(connection, sql))
    except RecursionError:
        raise ValueError("The query is nested too deeply. Simplify it.") from None
    if tree["error"]:
        raise ValueError(READ_ONLY)
    encoded = bytearray(sql.encode())
    for start, _ in duckdb.tokenize(sql):
        if encoded[start : start + 1] == b";":
            encoded[start] = ord(" ")
    return encoded.decode().strip(), tree["statements"][0]["node"]


def _check(node: Any) -> None:
    if isinstance(node, dict):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _READING_NODES:  # WITH x AS (COPY ...)
            raise ValueError(READ_ONLY)
        if kind == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "").lower()
            if name not in _TABLE_FUNCTIONS:
                raise ValueError(f"{name}() is not allowed. SQL reads the given tables, not files.")
            node = {**node, "function": node["function"]["arguments"]}
        elif kind == "FUNCTION":
            _check_function(node["function_name"].lower(), node["arguments"])
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _check(child)


def _check_function(name: str, arguments: list[Any]) -> None:
    if name in _UNBOUNDED:
        raise ValueError(f"{name}() is not allowed, because its work has no bound.")
    if name in _SERIES:
        raise ValueError(f"{name}() is allowed only as a table: SELECT * FROM {name}(...).")
    if name in _FORMATTING and arguments:
        pattern = arguments[0]["expression"].get("literal", {}).get("text")
        if pattern is None or _LARGE_WIDTH.search(pattern):
            raise ValueError(f"{name}() needs a fixed pattern, with widths under 100.")
    if name in _PADDING:
        # The count of arguments rules out 'x'.lpad(n, '0'), where the size comes first.
        in_place = len(arguments) == (2 if name == "repeat" else 3)
        size = arguments[1]["expression"].get("literal", {}) if in_place else {}
        if not (size.get("text", "").isdecimal() and int(size["text"]) <= MAX_PADDING):
            raise ValueError(
                f"The size in {name}(text, size) must be a number up to {MAX_PADDING}."
            )
