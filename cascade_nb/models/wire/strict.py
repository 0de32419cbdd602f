"""A JSON Schema in the subset that providers can enforce while they decode."""

from typing import Any

_KEPT = ("type", "description", "enum", "const", "$ref")


class _Inexpressible(Exception):
    pass


def strict_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Closed objects with every property required, or None if that would change the meaning.

    Bounds and patterns are dropped. The prompt still states them, and pydantic checks them.
    """
    try:
        return _tighten(schema)
    except _Inexpressible:
        return None


def _tighten(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, dict):
        raise _Inexpressible
    if "$ref" in schema and "$defs" not in schema:
        return {"$ref": schema["$ref"]}
    tight = {key: schema[key] for key in _KEPT if key in schema}
    for key in ("properties", "$defs"):
        if key in schema:
            tight[key] = {name: _tighten(child) for name, child in schema[key].items()}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        tight["anyOf"] = [_tighten(choice) for choice in choices]
    if schema.get("type") == "array":
        tight["items"] = _tighten(schema.get("items"))
    elif schema.get("type") == "object" and "properties" in schema:
        tight |= {"required": list(schema["properties"]), "additionalProperties": False}
    elif schema.get("type") == "object" or not tight.keys() - {"description"}:
        raise _Inexpressible
    return tight


def named_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The form that both of OpenAI's protocols take."""
    strict = strict_schema(schema)
    return {"name": "answer", "schema": strict or schema, "strict": strict is not None}
