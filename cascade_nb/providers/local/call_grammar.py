"""A grammar for one written call, so that it names a real tool and fits that tool's schema.

Bounds, lengths and patterns are left to validation. So are whole numbers, since a grammar would
silently cut 2.5 to 2.
"""

from collections.abc import Callable, Iterable, Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.schemas import Schema, by_need, is_flag, simplified
from cascade_nb.providers.local.turns import dumps
from cascade_nb.providers.local.written_calls import IN_A_BLOCK, block_opening

_JSON = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]{1,2})?
integer ::= number
boolean ::= "true" | "false"
null ::= "null"
array ::= "[" (any (", " any)*)? "]"
object ::= "{" (string ": " any (", " string ": " any)*)? "}"
any ::= string | number | boolean | null | array | object
block ::= ([^`] | "`" [^`] | "``" [^`])+ "```"
"""
# A grammar spells out each repetition.
_MOST_REPEATS = 30
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


def one_of(texts: Iterable[str]) -> str:
    return " | ".join(map(dumps, dict.fromkeys(texts)))


def grammar_for(tools: Sequence[ToolSpec], *, is_begun: bool = False) -> str:
    """For what follows "Call:", or a comma in a call that `is_begun`.

    A line break after the call means that another is to come.
    """
    rules: list[str] = []

    def rule(body: str) -> str:
        rules.append(f"r{len(rules)} ::= {body}")
        return f"r{len(rules) - 1}"

    def fields(schema: Schema, label: Callable[[str], str], of: Callable[[Schema], str]) -> str:
        """The optional ones follow in any order, so that one which it skipped is not lost."""
        required, optional = (
            [rule(f"{dumps(label(name))} {of(inner)}") for name, inner in some.items()]
            for some in by_need(schema)
        )
        leading = ' ", " '.join(required) or '""'
        if not optional:
            return leading
        another = rule(" | ".join(optional))
        others = f'(", " {another}){{0,{min(len(optional), _MOST_REPEATS)}}}'
        return f"{leading} {others}" if required else f"({another} {others})?"

    def value(schema: Schema) -> str:
        if choices := schema.get("enum") or [schema.get("const")] * ("const" in schema):
            return rule(one_of(map(dumps, choices)))
        kind = schema.get("type")
        kinds = [schema | {"type": one} for one in kind] if isinstance(kind, list) else []
        if options := schema.get("anyOf") or schema.get("oneOf") or kinds:
            return rule(" | ".join(map(value, options)))
        if schema.get("properties") and kind in ("object", None):
            inside = fields(schema, lambda name: f"{dumps(name)}: ", value)
            return rule(f'"{{" {inside} "}}"')
        if schema.get("items") and kind == "array":
            item = value(schema["items"])
            # If the choice that it wants is missing, it goes round the others without end.
            choices = schema["items"].get("enum")
            most = min(len(choices), _MOST_REPEATS) if choices else ""
            return rule(f'"[" ({item} (", " {item}){{0,{most}}})? "]"')
        return kind if kind in _TYPES else "any"

    def argument(schema: Schema) -> str:
        """Denied Python's True, it may take false."""
        return f'({value(schema)} | "True" | "False")' if is_flag(schema) else value(schema)

    def call(tool: ToolSpec) -> str:
        schema = simplified(tool.parameters)
        code, _ = IN_A_BLOCK.get(tool.name, ("", ""))
        if schema.get("properties", {}).keys() == {code}:
            return dumps(f" {block_opening(tool.name, tools)}") + " block"
        start = dumps(" " if is_begun else f" {tool.name}(")
        return " ".join([start, fields(schema, "{}=".format, argument), r'")" "\n"?'])

    root = " | ".join(map(call, tools))
    return "\n".join([f"root ::= {root}", *rules]) + _JSON
