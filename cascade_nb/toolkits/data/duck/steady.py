"""A query rewritten so that many threads give one answer, and so that it replays.

With threads, groups come in any order, and a sum's last digits depend on who added what.
"""

import copy
import functools

import duckdb

from cascade_nb.toolkits.data.duck.syntax import Connection, Node, nodes, of_type, parsed, unparse

_COMPENSATED = {"sum": "fsum", "avg": "favg", "mean": "favg"}
_ORDERLESS = {
    *_COMPENSATED,
    *("count", "count_star", "count_if", "countif", "min", "max", "bool_and", "bool_or"),
    *("median", "quantile", "quantile_cont", "quantile_disc", "nullif", "split_part", "date_add"),
    "cast_to_type",
}


def steadied(connection: Connection, sql: str, query: Node, width: int) -> str | None:
    """SQL with a steady answer, whose columns may have other names, or None if there is none."""
    query = copy.deepcopy(query)
    called = {node["function_name"].lower() for node in of_type(query, "FUNCTION")}
    aggregates, unsteady = _functions()
    if called & unsteady or any(_depends_on_order(node, query) for node in nodes(query)):
        return None
    is_grouped = any(
        node.get("group_expressions")
        or node.get("type") == "DISTINCT_MODIFIER"
        or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        for node in nodes(query)
    )
    if not (is_grouped or called & aggregates or _order(query)):
        # DuckDB keeps the order of a plain scan.
        is_scan = query.get("from_table", {}).get("type") == "BASE_TABLE"
        return sql if is_scan and len(of_type(query, "SELECT_NODE")) == 1 else None
    try:
        for select in of_type(query, "SELECT_NODE"):
            _compensate_sums(connection, select, query)
        _break_ties(connection, query, width)
        return unparse(connection, query)
    except (duckdb.BinderException, duckdb.CatalogException):  # A sum of an outer query's names.
        return None


@functools.cache
def _functions() -> tuple[set[str], set[str]]:
    """The aggregates, and every function whose value may depend on the order of rows."""
    with duckdb.connect(config={"threads": 1}) as connection:
        found = connection.sql(
            "SELECT DISTINCT function_name, function_type FROM duckdb_functions() "
            "WHERE function_type IN ('aggregate', 'macro') OR stability = 'VOLATILE'"
        ).fetchall()
    aggregates = {name for name, kind in found if kind == "aggregate"}
    return aggregates, {name for name, _ in found} - _ORDERLESS


def _depends_on_order(node: Node, query: Node) -> bool:
    is_limit = str(node.get("type")).startswith("LIMIT")
    is_inner_limit = is_limit and not any(node is one for one in query["modifiers"])
    is_window = node.get("class") == "WINDOW"
    return bool(
        is_inner_limit or is_window or node.get("sample") or node.get("distinct_on_targets")
    )


def _order(query: Node) -> Node | None:
    return next((one for one in query["modifiers"] if one["type"] == "ORDER_MODIFIER"), None)


def _compensate_sums(connection: Connection, select: Node, query: Node) -> None:
    """Kahan's sum is right to its last digit in any order. Whole numbers need no such help."""
    inner = [node for one in of_type(select, "SELECT_NODE")[1:] for node in nodes(one)]
    for call in of_type(select, "FUNCTION"):
        compensated = _COMPENSATED.get(call["function_name"].lower())
        if not compensated or any(call is node for node in inner):
            continue
        probe = parsed(connection, "SELECT 1") | {
            "select_list": [argument["expression"] for argument in call["arguments"]] or [call],
            "from_table": select["from_table"],
            "cte_map": query["cte_map"],
        }
        if connection.sql(unparse(connection, probe)).types[0].id in ("float", "double"):
            call.update(function_name=compensated, qualified_name={"path": [compensated]})


def _break_ties(connection: Connection, query: Node, width: int) -> None:
    positions = ", ".join(map(str, range(1, width + 1)))
    [ties] = parsed(connection, f"SELECT 1 ORDER BY {positions}")["modifiers"]
    if not (order := _order(query)):
        is_distinct = bool(of_type(query["modifiers"][:1], "DISTINCT_MODIFIER"))
        query["modifiers"].insert(int(is_distinct), ties)
    elif not of_type(order, "STAR"):
        order["orders"] += ties["orders"]
