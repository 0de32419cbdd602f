"""One walk over a JSON Schema, and the forms of a tool's schema that services insist on."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from cascade_nb.core.text import compact_json
from cascade_nb.models.profiles import Profile

Schema = dict[str, Any]

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = (*_COMBINATORS, "prefixItems", "items")
_SINGLE = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
# References that fan out can double a schema at each level.
_MOST_EXPANSIONS = 1000


class _TooLarge(Exception):
    pass


def with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy, with `change` applied to each schema directly inside this one."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: changed(child) for name, child in value.items()}
        elif key in _LISTED and isinstance(value, list):
            copy[key] = list(map(changed, value))
        elif key in _SINGLE:
            copy[key] = changed(value)
    return copy


def nodes(schema: Schema) -> Iterator[Schema]:
    """This schema and every one inside it."""
    children: list[Schema] = []

    def note(child: Schema) -> Schema:
        children.append(child)
        return child

    with_children(schema, note)
    yield schema
    for child in children:
        yield from nodes(child)


def inlined(root: Schema) -> Schema:
    """References written out. Where one recurs, any value of its type will do."""
    expansions = itertools.count()

    def expand(node: Schema, inside: tuple[str, ...]) -> Schema:
        if (target := _target(node, root)) is None:
            return with_children(node, lambda child: expand(child, inside))
        if next(expansions) > _MOST_EXPANSIONS:
            raise _TooLarge
        if node["$ref"] in inside:
            target = {key: target[key] for key in ("type", "description") if key in target}
        return expand(_own(target) | _without(node, "$ref"), (*inside, node["$ref"]))

    try:
        return expand(_own(root), ("#",))
    except _TooLarge:
        return root


def is_recursive(root: Schema) -> bool:
    leads_nowhere: set[str] = set()

    def recurs(schema: Schema, inside: tuple[str, ...]) -> bool:
        for node in nodes(_own(schema)):
            target = _target(node, root)
            if target is not None and node["$ref"] not in leads_nowhere:
                if node["$ref"] in inside or recurs(target, (*inside, node["$ref"])):
                    return True
                leads_nowhere.add(node["$ref"])
        return False

    return recurs(root, ("#",))


def with_items(schema: Schema) -> Schema:
    """Every array says what its items are, as a tuple's does not."""
    schema = with_children(schema, with_items)
    kinds = schema.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]) and "items" not in schema:
        places = list({compact_json(p): p for p in schema.get("prefixItems", ())}.values())
        schema["items"] = {"anyOf": places} if len(places) > 1 else (places or [{}])[0]
    return schema


def with_plain_root(schema: Schema) -> Schema:
    """One object with the properties of every choice. The call is still checked by the original."""
    if not schema.keys() & {"$ref", *_COMBINATORS}:
        return schema
    schema = inlined(schema)
    plain = _without(schema, *_COMBINATORS) | {"type": "object"}
    forms = {name: [one] for name, one in schema.get("properties", {}).items()}
    required, notes = list(schema.get("required", ())), [schema.get("description", "")]
    for key in _COMBINATORS:
        choices = [with_plain_root(one) for one in schema.get(key, ()) if isinstance(one, dict)]
        for name, one in (pair for c in choices for pair in c.get("properties", {}).items()):
            forms[name] = [*(form for form in forms.get(name, ()) if form != one), one]
        needs = [choice.get("required", []) for choice in choices]
        is_needed = any if key == "allOf" else all
        required += [n for need in needs for n in need if is_needed(n in other for other in needs)]
        if key != "allOf" and any(needs):
            notes.append(f"Give one of these sets of arguments: {compact_json(needs)}.")
    plain["properties"] = {n: f[0] if len(f) == 1 else {"anyOf": f} for n, f in forms.items()}
    plain["required"] = list(dict.fromkeys(required))
    return plain | {"description": " ".join(notes).strip()} if any(notes) else plain


def in_current_draft(schema: Schema) -> Schema:
    """A schema of drafts 4 to 7, as many MCP servers write, in the 2020-12 that Claude demands."""
    schema = dict(schema)
    if "/draft-0" in str(schema.get("$schema")):
        del schema["$schema"]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if isinstance(rest := schema.pop("additionalItems", None), dict):
            schema["items"] = rest
    if isinstance(address := schema.get("$ref"), str):
        schema["$ref"] = re.sub(r"/items(?=/\d+(/|$))", "/prefixItems", address)
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return with_children(schema, in_current_draft)


def for_service(schema: Schema, profile: Profile) -> Schema:
    schema = in_current_draft(schema)
    if profile.plain_root:
        schema = with_plain_root(schema)
    if profile.inlines_references:
        schema = inlined(schema)
    return with_items(schema) if profile.arrays_need_items else schema


def _target(node: Schema, root: Schema) -> Schema | None:
    """What a reference inside the document points to."""
    address, *steps = str(node.get("$ref")).split("/")
    found: Any = root if address == "#" else None
    for step in steps:
        if isinstance(found, list):
            found = dict(zip(map(str, itertools.count()), found, strict=False))
        name = step.replace("~1", "/").replace("~0", "~")
        found = found.get(name) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else None


def _own(schema: Schema) -> Schema:
    return _without(schema, "$defs", "definitions")


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}
