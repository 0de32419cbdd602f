"""An answer's JSON Schema in the subset that providers can enforce while they decode."""

from cascade_nb.models.profiles import Profile
from cascade_nb.models.wire.schemas import Schema, for_service, nodes, with_children

_KEPT = ("type", "description", "enum", "const", "$ref", "properties", "$defs")
# From OpenAI's guide to structured outputs.
_MOST_CHOICES, _MOST_PROPERTIES = 1000, 5000


class _Inexpressible(Exception):
    pass


def strict_schema(schema: Schema) -> Schema | None:
    """Closed objects with every property required, or None if that would change the meaning.

    Bounds and patterns are dropped. The prompt still states them, and pydantic checks them.
    """
    try:
        return _tighten(schema)
    except _Inexpressible:
        return None


def _tighten(schema: Schema) -> Schema:
    if "$ref" in schema and "$defs" not in schema:
        return {"$ref": schema["$ref"]}
    tight = {key: schema[key] for key in _KEPT if key in schema}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        tight["anyOf"] = choices
    if schema.get("type") == "array" and isinstance(schema.get("items"), dict):
        tight["items"] = schema["items"]
    elif schema.get("type") == "object" and "properties" in schema:
        tight |= {"required": list(schema["properties"]), "additionalProperties": False}
    elif schema.get("type") in ("array", "object") or not tight.keys() - {"description"}:
        raise _Inexpressible
    return with_children(tight, _tighten)


def named_schema(schema: Schema, profile: Profile) -> Schema:
    """The form that both of OpenAI's protocols take."""
    strict = strict_schema(schema)
    if strict and (
        sum(len(node.get("enum", ())) for node in nodes(strict)) > _MOST_CHOICES
        or sum(len(node.get("properties", ())) for node in nodes(strict)) > _MOST_PROPERTIES
    ):
        strict = None
    sent = strict or for_service(schema, profile)
    return {"name": "answer", "schema": sent, "strict": strict is not None}
