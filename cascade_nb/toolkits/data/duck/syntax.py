"""DuckDB's parse of a query, and what can be read from it."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation
Node = dict[str, Any]
# These use columns without naming them.
_ALL_COLUMNS = {"STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF"}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def parse(connection: Connection, sql: str) -> Node:
    [(parsed,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    tree: Node = json.loads(parsed)
    return tree


def parsed(connection: Connection, sql: str) -> Node:
    """The node of a query that is known to parse."""
    query: Node = parse(connection, sql)["statements"][0]["node"]
    return query


def unparse(connection: Connection, query: Node) -> str:
    tree = json.dumps({"error": False, "statements": [{"node": query}]})
    [(sql,)] = connection.execute("SELECT json_deserialize_sql(?)", [tree]).fetchall()
    return str(sql)


def nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


def of_type(tree: Any, kind: str) -> list[Node]:
    return [node for node in nodes(tree) if node.get("type") == kind]


def names_used(query: Node) -> set[str] | None:
    """Every name that may be a column's, in lower case, or None if any column may be used."""
    names: set[str] = set()
    tables = set()
    for node in nodes(query):
        is_renamed = node.get("column_name_alias") or node.get("ref_type") == "NATURAL"
        if is_renamed or str(node.get("type")) in _ALL_COLUMNS:
            return None
        names.update(node.get("column_names", ()), node.get("using_columns", ()))
        if node.get("type") == "BASE_TABLE":
            tables.add((node.get("alias") or node["table_name"]).lower())
        elif node.get("type") == "FUNCTION":  # In name.upper(), the column parses as a schema.
            names.update(node["qualified_name"]["path"])
    last_parts = {node["column_names"][-1].lower() for node in of_type(query, "COLUMN_REF")}
    is_whole_row = bool(tables & last_parts)
    return None if is_whole_row else {name.lower() for name in names}


def tables_read(tree: Any, local: frozenset[str] = frozenset()) -> Iterator[tuple[str, ...]]:
    """The name, in parts and in lower case, of each table that no WITH in scope defines."""
    if isinstance(tree, list):
        for item in tree:
            yield from tables_read(item, local)
    elif isinstance(tree, dict):
        for entry in tree.get("cte_map", {}).get("map", ()):
            yield from tables_read(entry["value"], local)
            local |= {entry["key"].lower()}
        if tree.get("type") == "BASE_TABLE":
            path = tuple(part.lower() for part in tree["qualified_name"]["path"])
            if len(path) > 1 or path[0] not in local:
                yield path
        for key, child in tree.items():
            is_recursion = key == "right" and tree.get("type") == "RECURSIVE_CTE_NODE"
            own = {tree["cte_name"].lower()} if is_recursion else set()
            if key != "cte_map":
                yield from tables_read(child, local | own)
