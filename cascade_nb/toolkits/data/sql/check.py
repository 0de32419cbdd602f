"""What a model's SQL may be in a database, judged on sqlglot's parse of it.

The database's own read-only mode is the second guard. This one also covers what that mode allows:
reading the server's files and catalogue, changing settings and signalling other sessions.
"""

import itertools
from collections.abc import Callable, Collection

import sqlglot
from sqlalchemy.dialects.mssql.base import RESERVED_WORDS
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.tokens import Token, TokenType  # type: ignore[attr-defined]

from cascade_nb.core.text import one_line
from cascade_nb.toolkits.data.reader import READ_ONLY

_WRITING = (exp.DML, exp.DDL, exp.Drop, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)


def checked_select(
    sql: str,
    dialect: str,
    tables: Collection[str],
    refused: Callable[[set[str], exp.Query], set[str]],
) -> str:
    """The statement without its comments. Raises ValueError unless it only reads `tables`.

    `refused` picks the functions to refuse, given the words that may call one, and the query.
    """
    try:
        tokens = sqlglot.tokenize(sql, dialect)
        statements = [tree for tree in sqlglot.parse(sql, dialect) if not _is_empty(tree)]
        if len(statements) != 1:
            raise ValueError(f"Send one SELECT statement a call, not {len(statements)}.")
        [tree] = statements
        if not isinstance(tree, exp.Query) or tree.find(*_WRITING):
            raise ValueError(READ_ONLY)
        _check_tables(normalize_identifiers(tree, dialect), dialect, tables)
    except sqlglot.errors.ParseError as error:
        near = one_line(error.errors[0]["highlight"], 80) if error.errors else ""
        raise ValueError(f"The query has a syntax error near {near!r}.") from None
    except sqlglot.errors.SqlglotError as error:
        raise ValueError(f"The query cannot be read: {one_line(str(error), 200)}") from None
    except RecursionError:
        raise ValueError("The query is nested too deeply. Simplify it.") from None
    # Servers differ, even by a setting, on where such a string ends or what such a name spells.
    if "\\'" in sql or 'u&"' in sql.lower():
        raise ValueError("Write the query without a backslash before a quote, and without U&.")
    if dialect == "tsql":
        _check_separate_words(tree)
    if dialect not in ("postgres", "sqlite"):
        _check_no_effects(tree)
    if names := refused(_called(tokens), tree):
        raise ValueError(f"{min(names)}() is not allowed. SQL only reads the given tables.")
    return _without_comments(sql, [t for t in tokens if t.token_type != TokenType.SEMICOLON])


def _is_empty(tree: object) -> bool:
    return tree is None or isinstance(tree, exp.Semicolon)


def _check_tables(tree: exp.Query, dialect: str, tables: Collection[str]) -> None:
    local = {
        id(table)
        for scope in traverse_scope(tree)
        for table in scope.tables
        if not table.db and table.name in scope.cte_sources
    }
    for table in tree.find_all(exp.Table):
        name = ".".join(part.name for part in table.parts)
        is_function = isinstance(table.this, exp.Func)
        if not (is_function or id(table) in local or name.lower() in tables):
            raise LookupError(name)


def _check_no_effects(tree: exp.Query) -> None:
    """Refuses variables, sequences, and the hints that take locks or lift a time limit."""
    hints = {hint.name.upper() for h in tree.find_all(exp.WithTableHint) for hint in h.expressions}
    has_sequence = any(
        node.name.lower() in ("nextval", "currval")
        for node in tree.find_all(exp.Column, exp.Dot)
        if isinstance(node, exp.Dot) or node.args.get("table")
    )
    others = tree.find(exp.Parameter, exp.SessionParameter, exp.Hint, exp.TableFromRows)
    if hints - {"NOLOCK"} or has_sequence or others:
        raise ValueError("Write the query without variables, sequences, hints and TABLE(...).")


def _check_separate_words(tree: exp.Query) -> None:
    """SQL Server needs no semicolon, so it runs `SELECT 1 SHUTDOWN` as two statements."""
    for name in tree.find_all(exp.Identifier):
        is_alias = isinstance(name.parent, exp.TableAlias) or name.arg_key == "alias"
        if is_alias and not name.quoted and name.name.lower() in RESERVED_WORDS:
            raise ValueError(f"{name.name} is a reserved word. {READ_ONLY}")


def _called(tokens: list[Token]) -> set[str]:
    """PostgreSQL also calls `f` for `(x).f`."""
    return {
        (first if second.token_type == TokenType.L_PAREN else second).text.lower()
        for first, second in itertools.pairwise(tokens)
        if second.token_type == TokenType.L_PAREN or first.token_type == TokenType.DOT
    }


def _without_comments(sql: str, tokens: list[Token]) -> str:
    """Some servers run what a comment holds."""
    pieces, end = [], 0
    for token in tokens:
        gap = sql[end : token.start]
        pieces += [" " if gap.strip() else gap, sql[max(end, token.start) : token.end + 1]]
        end = max(end, token.end + 1)
    return "".join(pieces).strip()
