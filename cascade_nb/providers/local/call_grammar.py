"""A grammar for one written call, so that it names a real tool and fits that tool's schema.

Bounds, lengths and patterns are left to validation.
"""

from collections.abc import Callable, Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.schemas import Schema, simplified
from cascade_nb.providers.local.turns import dumps
from cascade_nb.providers.local.written_calls import IN_A_BLOCK, block_opening

_JSON = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]*)
number ::= integer ("." [0-9]+)? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
array ::= "[" (any (", " any)*)? "]"
object ::= "{" (string ": " any (", " string ": " any)*)? "}"
any ::= string | number | boolean | null | array | object
block ::= ([^`] | "`" [^`] | "``" [^`])+ "```"
"""
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


def grammar_for(tools: Sequence[ToolSpec]) -> str:
    """For what follows "Call:". A line break after the call means that another is to come."""
    rules: list[str] = []

    def rule(body: str) -> str:
        rules.append(f"r{len(rules)} ::= {body}")
        return f"r{len(rules) - 1}"

    def fields(schema: Schema, label: Callable[[str], str]) -> str:
        """In the schema's order, with commas between those that are present."""
        from_here, after_one = '""', '""'
        for name, inner in reversed(schema.get("properties", {}).items()):
            field = rule(f"{dumps(label(name))} {value(inner)}")
            if name in schema.get("required", ()):
                from_here, mark = rule(f"{field} {after_one}"), ""
            else:
                from_here, mark = rule(f"{field} {after_one} | {from_here}"), "?"
            after_one = rule(f'(", " {field}){mark} {after_one}')
        return from_here

    def value(schema: Schema) -> str:
        if choices := schema.get("enum") or [schema.get("const")] * ("const" in schema):
            return rule(" | ".join(dumps(dumps(choice)) for choice in choices))
        kind = schema.get("type")
        kinds = [schema | {"type": one} for one in kind] if isinstance(kind, list) else []
        if options := schema.get("anyOf") or schema.get("oneOf") or kinds:
            return rule(" | ".join(map(value, options)))
        if schema.get("properties") and kind in ("object", None):
            inside = fields(schema, lambda name: f"{dumps(name)}: ")
            return rule(f'"{{" {inside} "}}"')
        if schema.get("items") and kind == "array":
            item = value(schema["items"])
            return rule(f'"[" ({item} (", " {item})*)? "]"')
        return kind if kind in _TYPES else "any"

    def call(tool: ToolSpec) -> str:
        schema = simplified(tool.parameters)
        argument, _ = IN_A_BLOCK.get(tool.name, ("", ""))
        if schema.get("properties", {}).keys() == {argument}:
            return dumps(f" {block_opening(tool.name, tools)}") + " block"
        return " ".join([dumps(f" {tool.name}("), fields(schema, "{}=".format), r'")" "\n"?'])

    root = " | ".join(map(call, tools))
    return "\n".join([f"root ::= {root}", *rules]) + _JSON
