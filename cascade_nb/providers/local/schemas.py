"""JSON Schemas cut down to what a small model can read and llama.cpp's grammars can enforce.

What is dropped, such as a pattern, is still checked when the reply is validated.
"""

from collections.abc import Sequence
from typing import Any

from cascade_nb.core.calls import ToolSpec

Schema = dict[str, Any]

_KEPT = {"type", "description", "enum", "const", "default", "required", "minimum", "maximum"}
_LENGTHS = {"minItems", "maxItems", "minLength", "maxLength"}
# A grammar spells out each repetition.
_LONGEST_ENFORCED = 500
_FORMATS = ("date", "time", "date-time", "uuid")


def simplified(schema: Schema) -> Schema:
    """References are written out. One that is recursive, or leads outside, allows any value."""
    return _simplify(schema, schema, ())


def _simplify(node: Any, root: Schema, open_references: tuple[str, ...]) -> Schema:
    if not isinstance(node, dict):
        return {}
    if reference := node.get("$ref"):
        target = {} if reference in open_references else _resolve(reference, root)
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        return _simplify(target | siblings, root, (*open_references, reference))

    def inner(child: Any) -> Schema:
        return _simplify(child, root, open_references)

    # Left open, an object with named properties invites the model to invent more.
    simple: Schema = {"additionalProperties": False} if node.get("properties") else {}
    for key, value in node.items():
        if key == "properties":
            simple[key] = {name: inner(child) for name, child in value.items()}
        elif key in ("anyOf", "oneOf", "prefixItems"):
            simple[key] = list(map(inner, value))
        elif key == "allOf" and len(value) == 1:
            simple |= inner(value[0])
        elif key in ("items", "additionalProperties") and value:
            simple[key] = inner(value) or (True if key == "additionalProperties" else {})
        elif (
            key in _KEPT
            or (key in _LENGTHS and value <= _LONGEST_ENFORCED)
            or (key == "format" and value in _FORMATS)
        ):
            simple[key] = value
    return simple


def _resolve(reference: str, root: Schema) -> Schema:
    address, *steps = reference.split("/")
    node: Any = root if address == "#" else None
    for step in steps:
        node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def by_need(schema: Schema) -> tuple[dict[str, Schema], dict[str, Schema]]:
    """An object's required properties, and its optional ones."""
    optional = dict(schema.get("properties", {}))
    required = [name for name in optional if name in schema.get("required", ())]
    return {name: optional.pop(name) for name in required}, optional


def is_flag(schema: Schema) -> bool:
    return any(one.get("type") == "boolean" for one in (schema, *schema.get("anyOf", ())))


def calls_schema(tools: Sequence[ToolSpec], most: int) -> Schema:
    """A list of calls to these tools."""
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": arguments_schema(tool)},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for tool in tools
    ]
    return {"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": most}


def arguments_schema(tool: ToolSpec) -> Schema:
    none = {"type": "object", "properties": {}, "additionalProperties": False}
    return none | simplified(tool.parameters)
