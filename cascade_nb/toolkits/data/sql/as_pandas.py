"""A checked query, edited where a database's meaning differs from that of pandas.

The edits are made in the query's own text. Writing it again from sqlglot's parse would also
change the functions and formats that sqlglot translates.
"""

import itertools
import re
from collections.abc import Callable, Iterator

import sqlglot
from sqlglot import exp
from sqlglot.tokens import Token, TokenType  # type: ignore[attr-defined]

#: Is given the lower-case names of a query's tables, and the name of a column.
Lookup = Callable[[set[str], str], object]

_MAX_CHARS = 200_000
# Each dialect's ways to divide, in the order in which they are tried. In pandas x/0 is infinite
# and 0/0 is missing. SQLite turns 0 times infinity into NULL, and MySQL has no infinity.
_DIVISIONS = {
    "sqlite": ["CASE WHEN {b} = 0 THEN {a} * 9e999 ELSE {a} * 1.0 / {b} END"],
    "postgres": [
        "{a} * 1::numeric / {b}",
        "CASE WHEN {b} = 0 THEN nullif({a}, 0) * 'Infinity'::numeric "
        "ELSE {a} * 1::numeric / {b} END",
    ],
    "mysql": ["{a} * 1e0 / {b}"],  # Otherwise 1/30000 is 0.0000.
}
# In PostgreSQL, infinity minus infinity is NaN, which is larger than every number.
_NOT_NAN = "CASE WHEN {a}::text <> 'NaN' THEN {a} END"
_OPERATORS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Paren)
#: An expression has at most this many keywords and brackets beyond its outermost name or number.
_MAX_UNPLACED = 24
_UNPLACED = "A division could not be checked. Give its two sides names in a WITH."
_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET}
_AFTER_SORT_KEY = {
    *(TokenType.COMMA, TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH),
    *(TokenType.ROWS, TokenType.RANGE),
}
_MIDNIGHT = "0000-00-00 00:00:00.000000000"
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?")


def true_divisions(sql: str, dialect: str) -> Iterator[str]:
    """The forms of a query in which 7 / 2 is 3.5. There are none if it does not divide."""
    tree = sqlglot.parse_one(sql, dialect)
    # A LIMIT or an OFFSET counts whole rows, as in the usual query for a median.
    divisions = [
        node for node in tree.find_all(exp.Div) if not node.find_ancestor(exp.Limit, exp.Offset)
    ]
    text = _Text(sql, dialect)
    for template in _DIVISIONS.get(dialect, []) if divisions else []:
        # The outer edit of two at one place comes first.
        edits: list[tuple[tuple[int, ...], str]]
        edits = [(text.span(node), _NOT_NAN) for node in _sums(tree) if "Infinity" in template]
        edits += [(text.division(node), template) for node in divisions]
        edits.sort(key=lambda edit: (edit[0][0], -edit[0][-1]))
        yield _nested(sql, 0, len(sql), edits)


def _sums(tree: exp.Expr) -> Iterator[exp.Expr]:
    """Each whole formula or total, in which an infinity may become NaN."""
    node: exp.Expr
    for node in tree.find_all(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Sum, exp.Avg):
        while isinstance(node.parent, exp.Filter | exp.Window) and node.arg_key == "this":
            node = node.parent
        outer = node.parent
        while isinstance(outer, exp.Paren | exp.Neg):
            outer = outer.parent
        if not isinstance(outer, _OPERATORS) and node.find(exp.Column):
            yield node


def _nested(sql: str, start: int, end: int, edits: list[tuple[tuple[int, ...], str]]) -> str:
    """A part of the query with its edits made. An edit's places are those of its operands."""
    pieces = []
    for position, (places, template) in enumerate(edits):
        if start <= places[0] and places[-1] <= end:
            spans = zip(places[::2], places[1::2], strict=True)
            operands = [f"({_nested(sql, *span, edits[position + 1 :])})" for span in spans]
            pieces += [
                sql[start : places[0]],
                f"({template.format(a=operands[0], b=operands[-1])})",
            ]
            start = places[-1]
    if len(text := "".join([*pieces, sql[start:end]])) > _MAX_CHARS:
        raise ValueError("The query's divisions are nested too deeply. Split it with WITH.")
    return text


class _Text:
    """Finds where a node stands. sqlglot records that only for names and literals."""

    def __init__(self, sql: str, dialect: str) -> None:
        self._sql, self._dialect, self._tokens = sql, dialect, sqlglot.tokenize(sql, dialect)
        changes = ((t.token_type in _OPENING) - (t.token_type in _CLOSING) for t in self._tokens)
        self._depths = [0, *itertools.accumulate(changes)]

    def span(self, node: exp.Expr) -> tuple[int, int]:
        """The shortest text around the node's names and literals that parses to the node."""
        placed = {part.meta.get("start") for part in node.walk()}
        inside = [at for at, token in enumerate(self._tokens) if token.start in placed]
        for more in range(_MAX_UNPLACED if inside else 0):
            for before in range(more + 1):
                first, last = inside[0] - before, inside[-1] + more - before
                if first >= 0 and last < len(self._tokens) and self._is_balanced(first, last):
                    start, end = self._tokens[first].start, self._tokens[last].end + 1
                    if self._is(start, end, node) and self._is_whole(start, end):
                        return start, end
        raise ValueError(_UNPLACED)

    def division(self, node: exp.Div) -> tuple[int, ...]:
        """The spans of its two operands."""
        start, end = self.span(node)
        for slash in reversed(self._tokens):
            is_inside = slash.token_type == TokenType.SLASH and start < slash.start < end
            if is_inside and self._is(slash.end + 1, end, node.right):
                return start, slash.start, slash.end + 1, end
        raise ValueError(_UNPLACED)

    def _is_balanced(self, first: int, last: int) -> bool:
        return self._depths[first] == self._depths[last + 1] == min(self._depths[first : last + 2])

    def _is_whole(self, start: int, end: int) -> bool:
        """Whether brackets there change nothing. sqlglot also takes `OVER` for `OVER ()`."""
        bracketed = _edited(self._sql, [(start, start, "("), (end, end, ")")])
        try:
            return self._bare(bracketed) == self._bare(self._sql)
        except sqlglot.errors.SqlglotError:
            return False

    def _bare(self, sql: str) -> exp.Expr:
        tree = sqlglot.parse_one(sql, self._dialect)
        for brackets in list(tree.find_all(exp.Paren)):
            brackets.replace(brackets.this)
        return tree

    def _is(self, start: int, end: int, node: exp.Expr) -> bool:
        try:
            found = sqlglot.parse_one(f"SELECT {self._sql[start:end]}", self._dialect)
        except sqlglot.errors.SqlglotError:
            return False
        return found == exp.Select(expressions=[node.copy()])


def _outside_brackets(tokens: list[Token]) -> Iterator[Token]:
    """The tokens after which no bracket is open, until the bracket around them all closes."""
    depth = 0
    for token in tokens:
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if depth < 0:
            return
        if depth == 0:
            yield token


def with_missing_last(sql: str, dialect: str, is_required: Lookup) -> str:
    """Missing values sort last both ways. SQLite has them lowest, and PostgreSQL highest."""
    if dialect not in ("sqlite", "postgres"):
        return sql
    tree, tokens = sqlglot.parse_one(sql, dialect), sqlglot.tokenize(sql, dialect)
    # NULLS LAST can keep the database from using an index, so it is left off where it is idle.
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    is_simple = not tree.find(exp.Join, exp.Subquery, exp.CTE, exp.SetOperation, exp.Group)
    edits = []
    for key in _sort_keys(tokens):
        words = [token.text.lower() for token in key]
        is_descending = key[-1].token_type == TokenType.DESC
        if "nulls" in words[-2:-1] or is_descending != (dialect == "postgres"):
            continue
        is_column = len(set(words) - {"asc", "desc"}) == 1 and words[0] not in aliases
        if not (is_simple and is_column and is_required(_tables(tree), words[0])):
            edits.append((key[-1].end + 1, key[-1].end + 1, " NULLS LAST"))
    return _edited(sql, edits)


def _sort_keys(tokens: list[Token]) -> Iterator[list[Token]]:
    """The last tokens, outside brackets, of each key of each ORDER BY."""
    for position, token in enumerate(tokens):
        if token.token_type != TokenType.ORDER_BY:
            continue
        key: list[Token] = []
        for part in _outside_brackets(tokens[position + 1 :]):
            is_end = part.token_type in _AFTER_SORT_KEY or part.text.upper() == "GROUPS"
            if not (is_end and key and key[-1].token_type != TokenType.DOT):
                key.append(part)
            elif part.token_type == TokenType.COMMA:
                yield key
                key = []
            else:
                break
        yield key


def with_whole_times(sql: str, dialect: str, stored_time: Lookup) -> str:
    """SQLite compares times as text, so that '2026-01-31' is before that day's midnight.

    A time that is compared with a column is therefore written as the column's values are.
    """
    if dialect != "sqlite":
        return sql
    tree, edits = sqlglot.parse_one(sql, dialect), []
    comparisons = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In)
    for time in tree.find_all(exp.Literal):
        if not (_TIME.fullmatch(time.name) and isinstance(time.parent, comparisons)):
            continue
        columns = [one for one in time.parent.iter_expressions() if isinstance(one, exp.Column)]
        stored = stored_time(_tables(tree), columns[0].name) if columns else None
        if isinstance(stored, str) and _TIME.fullmatch(stored):
            whole = time.name.replace("T", " ") + _MIDNIGHT[len(time.name) :]
            if whole[len(stored) :] == _MIDNIGHT[len(stored) :]:
                whole = whole[: len(stored)]
            text = whole.replace(" ", stored[10:11] or " ")
            edits.append((time.meta["start"], time.meta["end"] + 1, f"'{text}'"))
    return _edited(sql, edits)


def with_strict_names(sql: str) -> str:
    """SQLite takes "nope" for text if there is no such column, so that sum("nope") is 0.

    This form of the query fails instead. It leaves alone the places where text is usual.
    """
    edits = []
    for column in sqlglot.parse_one(sql, "sqlite").find_all(exp.Column):
        parent, name = column.parent, column.this
        is_subject = column.arg_key == "this" and isinstance(parent, exp.Predicate | exp.AggFunc)
        is_value = isinstance(parent, (*_OPERATORS, exp.Select, exp.Group, exp.Ordered, exp.Cast))
        if (is_subject or is_value) and name.args.get("quoted"):
            strict = "`" + name.name.replace("`", "``") + "`"
            edits.append((name.meta["start"], name.meta["end"] + 1, strict))
    return _edited(sql, edits)


def limited(sql: str, dialect: str, rows: int) -> str:
    """A MySQL server sends every row of a result, whether or not the client reads them."""
    if dialect != "mysql":
        return sql
    limit = sqlglot.parse_one(sql, dialect).args.get("limit")
    if limit is None:
        return f"{sql} LIMIT {rows}"
    count = limit.args.get("expression") or limit.args.get("count")
    if isinstance(count, exp.Literal) and count.is_int and int(count.name) > rows:
        return _edited(sql, [(count.meta["start"], count.meta["end"] + 1, str(rows))])
    return sql


def _tables(tree: exp.Expr) -> set[str]:
    return {table.name.lower() for table in tree.find_all(exp.Table)}


def _edited(sql: str, edits: list[tuple[int, int, str]]) -> str:
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql
