"""A query rewritten where DuckDB's meaning differs from that of pandas.

DuckDB's parse has no types. So each change is tried on the binder, and kept where it binds.
"""

import copy
import json
from collections.abc import Callable

import duckdb

from cascade_nb.toolkits.data.duck.syntax import Connection, Node, nodes, of_type, parsed, unparse

_DIVIDING = {"/", "//", "%", "divide", "fdiv", "fmod"}
# These give NaN for 0/0, or for the infinity that x/0 gives, and they pass a NaN on.
_AGGREGATES = {"sum", "avg", "mean", "fsum", "favg", "product"}
# These give NaN with no division in the query, as the correlation with a constant is.
_STATISTICS = {"corr", "regr_slope", "regr_intercept", "regr_r2", "skewness", "kurtosis"}
_POWERS = {"pow", "power", "**", "^"}
_ARITHMETIC = {*_DIVIDING, *_AGGREGATES, *_STATISTICS, *_POWERS, "+", "-", "*"}
_INTERPOLATING = {"median", "quantile_cont", "mad"}
_IS_FRACTIONAL = "regexp_matches(typeof(x), '^(FLOAT|DOUBLE|DECIMAL)')"
_FLOOR_OF_WHOLE = "x // y - CASE WHEN x % y <> 0 AND (x < 0) <> (y < 0) THEN 1 ELSE 0 END"
_ORDERING = {
    f"COMPARE_{direction}THAN{equal}"
    for direction in ("LESS", "GREATER")
    for equal in ("", "OREQUALTO")
}
_NOT_MEANING = {"alias", "query_location", "query_location_length"}
#: The test for NaN reads its argument twice, so each level of nesting doubles the work of binding.
_MAX_NESTING = 10
_TOO_DEEP = "The query's arithmetic is nested too deeply. Split it with WITH."


def as_pandas(
    connection: Connection, query: Node, has_own_order: Callable[[], bool]
) -> Node | None:
    """The query with pandas' rules for NaN, categories, `//` and the median of decimals.

    It is None if nothing had to change. Unnamed columns of the new query may have other names.
    """
    changed = query
    if _comparisons(query) and has_own_order():
        changed = _compare_categories(connection, changed)
    changed = _interpolate_decimals(connection, _divide_down(connection, changed))
    if any(map(_may_give_nan, nodes(query))):
        changed = _drop_nan(connection, changed)
    return None if changed is query else changed


def _name(node: Node) -> str:
    return str(node.get("function_name", "")).lower()


def _may_give_nan(node: Node) -> bool:
    if _name(node) not in _DIVIDING | _POWERS or not node["arguments"]:
        return _name(node) in _STATISTICS
    last = node["arguments"][-1]["expression"].get("literal", {}).get("text", "")
    is_safe = last if _name(node) in _POWERS else last.strip("0.").replace(".", "")
    return not is_safe.isdecimal()


def _binds(connection: Connection, query: Node) -> bool:
    try:
        connection.sql(unparse(connection, query))
    except (duckdb.BinderException, duckdb.NotImplementedException):
        return False
    return True


def _replace(node: Node, template: Node, **values: Node) -> None:
    """Makes `node` the expression `template`, in which x stands for the old node by default."""
    values = {"x": dict(node)} | values
    new = copy.deepcopy(template) | {"alias": node["alias"]}
    for column in of_type(new, "COLUMN_REF"):
        value = values[column["column_names"][0]]
        column.clear()
        column.update(value, alias="")
    node.clear()
    node.update(new)


def _expression(connection: Connection, sql: str) -> Node:
    expression: Node = parsed(connection, f"SELECT {sql}")["select_list"][0]
    return expression


def _probe(connection: Connection, condition: str) -> Node:
    """An expression that is x, and binds only if the condition on the type of x holds."""
    key = f"CASE WHEN {condition} THEN 'value' ELSE 'no such key' END"
    return _expression(connection, f"struct_extract(struct_pack(value := x), {key})")


def _those_where(
    connection: Connection, query: Node, find: Callable[[Node], list[Node]], condition: str
) -> set[str]:
    """The meanings of the expressions that `find` gives, if their type meets the condition."""
    found = set()
    for meaning in set(map(_meaning, find(query))):
        trial = copy.deepcopy(query)
        for node in [node for node in find(trial) if _meaning(node) == meaning]:
            _replace(node, _probe(connection, condition))
        if _binds(connection, trial):
            found.add(meaning)
    return found


def _divide_down(connection: Connection, query: Node) -> Node:
    """DuckDB's `//` keeps the fraction of floats, and rounds whole numbers towards zero."""

    def find(tree: Node) -> list[Node]:
        return [node for node in nodes(tree) if _name(node) == "//" and node["is_operator"]]

    if not find(query):
        return query
    fractional = _those_where(connection, query, find, _IS_FRACTIONAL)
    calls = find(query := copy.deepcopy(query))
    if _nesting(query, set(map(id, calls))) > _MAX_NESTING // 2:
        raise ValueError(_TOO_DEEP)
    for node, meaning in reversed([(node, _meaning(node)) for node in calls]):
        x, y = (argument["expression"] for argument in node["arguments"])
        sql = "floor(x / y)" if meaning in fractional else _FLOOR_OF_WHOLE
        _replace(node, _expression(connection, sql), x=x, y=y)
    return query


def _interpolate_decimals(connection: Connection, query: Node) -> Node:
    """DuckDB cuts the median of decimals to their own places, so that of 1 and 2 is 1."""

    def find(tree: Node) -> list[Node]:
        calls = (node for node in nodes(tree) if _name(node) in _INTERPOLATING)
        # With WITHIN GROUP, the values are those that are ordered.
        lists = (call.get("order_bys", {}).get("orders") or call["arguments"] for call in calls)
        return [values[0]["expression"] for values in lists if values]

    if not (decimals := _those_where(connection, query, find, "typeof(x) LIKE 'DECIMAL%'")):
        return query
    query = copy.deepcopy(query)
    for node in [node for node in find(query) if _meaning(node) in decimals]:
        _replace(node, _expression(connection, "x::DOUBLE"))
    return query


def _comparisons(query: Node) -> list[list[Node]]:
    """The operands of each comparison by order."""
    found = []
    for node in nodes(query):
        if node.get("class") == "COMPARISON" and node["type"] in _ORDERING:
            found.append([node["left"], node["right"]])
        elif node.get("class") == "BETWEEN":
            found.append([node["input"], node["lower"], node["upper"]])
        elif _name(node) in ("greatest", "least"):
            found.append([argument["expression"] for argument in node["arguments"]])
    return found


def _compare_categories(connection: Connection, query: Node) -> Node:
    """DuckDB compares an enum with text by the alphabet, so the text is cast to the enum."""
    cast = _expression(connection, "cast_to_type(x, y)")
    # This binds only if x is an enum whose order is not that of the alphabet.
    labels = "enum_range(cast_to_type(NULL, x))"
    probe = _probe(connection, f"{labels} <> list_sort({labels})")
    casts = {}
    for place, operands in enumerate(_comparisons(query)):
        for position, operand in enumerate(operands):
            if operand["class"] == "CONSTANT":
                continue
            trial = copy.deepcopy(query)
            _replace(_comparisons(trial)[place][position], probe)
            if _binds(connection, trial):
                casts[place] = position
                break
    if not casts:
        return query
    query = copy.deepcopy(query)
    comparisons = _comparisons(query)
    for place in sorted(casts, reverse=True):  # Inner comparisons come first.
        category = comparisons[place][casts[place]]
        for operand in comparisons[place]:
            if operand is not category:
                _replace(operand, cast, y=category)
    return query


def _drop_nan(connection: Connection, query: Node) -> Node:
    """DuckDB takes NaN for the largest number, so it passes `> 3` and spoils a mean."""
    # This binds only for a number.
    test = _expression(connection, "CASE WHEN NOT isnan(x) THEN x END")

    def wrapped(meanings: set[str]) -> Node:
        # Equal expressions change together, so that a SELECT still matches its GROUP BY.
        tree = copy.deepcopy(query)
        chosen = [node for node in _arithmetic(tree) if _meaning(node) in meanings]
        if _nesting(tree, set(map(id, chosen))) > _MAX_NESTING:
            raise ValueError(_TOO_DEEP)
        for node in reversed(chosen):
            _replace(node, test)
        return tree

    def outermost(calls: list[Node]) -> set[str]:
        """A NaN passes through an operator, so only the outermost one needs the test."""
        operators = (call for call in calls if _name(call) not in _AGGREGATES | _STATISTICS)
        inner = {id(one["expression"]) for call in operators for one in call["arguments"]}
        return {_meaning(call) for call in calls if id(call) not in inner}

    calls = _arithmetic(query)
    if _binds(connection, everywhere := wrapped(outermost(calls))):
        return everywhere
    # Some of the values are not numbers, such as a date plus a day.
    numbers = [call for call in calls if _binds(connection, wrapped({_meaning(call)}))]
    return wrapped(outermost(numbers)) if numbers else query


def _arithmetic(query: Node) -> list[Node]:
    return [node for node in nodes(query) if _name(node) in _ARITHMETIC]


def _meaning(node: Node) -> str:
    """The same text for the same expression, wherever it stands."""
    bare = copy.deepcopy(node)
    for part in nodes(bare):
        for key in _NOT_MEANING:
            part.pop(key, None)
        if "column_names" in part:
            part["column_names"] = part["column_names"][-1].lower()
    return json.dumps(bare)


def _nesting(tree: object, chosen: set[int]) -> int:
    if isinstance(tree, dict):
        return (id(tree) in chosen) + _nesting(list(tree.values()), chosen)
    return (
        max((_nesting(part, chosen) for part in tree), default=0) if isinstance(tree, list) else 0
    )
