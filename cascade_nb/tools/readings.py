"""Near misses that can mean only one thing: "Positive" for "positive", a list as JSON text."""

import json
from typing import Any, NamedTuple

from cascade_nb.core.text import compact_json

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def sole_reading(value: Any, schema: dict[str, Any], numbers_as_text: bool = False) -> Any:
    """`value`, with each part that misses the JSON Schema replaced by its only possible reading.

    A part with no reading, or with several, stays as it is, for a validator to refuse. A
    number in place of text may have lost digits, as 007 has, so it is not read unless asked.
    """
    try:
        return _Reader(schema, numbers_as_text).read(value, schema).value
    except RecursionError:
        return value


def named_choice(text: str, schema: dict[str, Any]) -> Any:
    """The label or truth value that a bare word names, as `**Positive**` does, or else None."""
    # Where any text fits, an excuse would pass for an answer.
    if _Reader(schema).read("\0", schema).fits:
        return None
    for word in (text, text.strip(" \n*`'\"").removesuffix(".").strip("*`'\"")):
        choice, fits = _Reader(schema).read(word, schema)
        if fits and isinstance(choice, str | bool):
            return choice
    return None


class _Reading(NamedTuple):
    value: Any
    #: By type and choices alone.
    fits: bool


class _Reader:
    def __init__(self, root: dict[str, Any], numbers_as_text: bool = False) -> None:
        self._root, self._numbers_as_text = root, numbers_as_text
        # Nested unions would otherwise take exponential time. Keeping the value keeps its id.
        self._known: dict[tuple[int, int], tuple[Any, _Reading]] = {}

    def read(self, value: Any, schema: Any) -> _Reading:
        if not isinstance(schema, dict):
            return _Reading(value, schema is not False)
        key = id(value), id(schema)
        if key not in self._known:
            self._known[key] = value, self._read(value, schema)
        return self._known[key][1]

    def _read(self, value: Any, schema: dict[str, Any]) -> _Reading:
        if "enum" in schema or "const" in schema:
            return _choose(value, schema.get("enum") or [schema.get("const")])
        if self._numbers_as_text and schema.get("type") == "string" and type(value) in (int, float):
            return _Reading(str(value), True)
        value, fits = _as_type(value, schema["type"]) if "type" in schema else (value, True)
        also = [self._target(schema["$ref"])] if "$ref" in schema else []
        for part in (*also, *schema.get("allOf", ())):
            value, fits_part = self.read(value, part)
            fits &= fits_part
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            value, fits_part = _settle(value, [self.read(value, one) for one in branches])
            fits &= fits_part
        if isinstance(value, dict | list):
            value, fits_part = self._read_members(value, schema)
            fits &= fits_part
        return _Reading(value, fits)

    def _read_members(self, value: dict[str, Any] | list[Any], schema: dict[str, Any]) -> _Reading:
        if isinstance(value, dict):
            named, other = schema.get("properties", {}), schema.get("additionalProperties")
            other = None if "patternProperties" in schema else other
            old = list(value.values())
            schemas = [named.get(name, other) for name in value]
            is_whole = all(name in value for name in schema.get("required", ()))
        else:
            old, is_whole = value, True
            schemas = [*schema.get("prefixItems", ()), *[schema.get("items")] * len(value)]
        members = list(map(self.read, old, schemas))
        new = [member.value for member in members]
        if any(one is not other for one, other in zip(new, old, strict=True)):
            value = dict(zip(value, new, strict=True)) if isinstance(value, dict) else new
        return _Reading(value, is_whole and all(member.fits for member in members))

    def _target(self, reference: object) -> Any:
        head, *path = str(reference).split("/")
        target: Any = self._root if head == "#" else None
        for name in path:
            target = target.get(name) if isinstance(target, dict) else None
        return target


def _settle(value: Any, readings: list[_Reading]) -> _Reading:
    fitting = [reading.value for reading in readings if reading.fits]
    if any(one is value for one in fitting):
        return _Reading(value, True)
    changed = fitting or [reading.value for reading in readings if reading.value is not value]
    if changed and all(type(one) is type(changed[0]) and one == changed[0] for one in changed):
        return _Reading(changed[0], bool(fitting))
    return _Reading(value, False)


def _choose(value: Any, choices: list[Any]) -> _Reading:
    def spelling(one: Any) -> str:
        return (one if isinstance(one, str) else compact_json(one)).strip().casefold()

    if value in choices:
        return _Reading(value, True)
    if not isinstance(value, str | int):
        return _Reading(value, False)
    wanted = spelling(value)
    matches = [choice for choice in choices if spelling(choice) == wanted]
    return _Reading(matches[0], True) if len(matches) == 1 else _Reading(value, False)


def _as_type(value: Any, names: Any) -> _Reading:
    names = names if isinstance(names, list) else [names]
    kinds = [kind for name in names for kind in _TYPES.get(str(name), ())]
    if type(value) in kinds or (int in kinds and type(value) is float and value.is_integer()):
        return _Reading(value, True)
    if not isinstance(value, str):
        return _Reading(value, False)
    if bool in kinds and (word := value.strip().casefold()) in _TRUTHS:
        return _Reading(_TRUTHS[word], True)
    try:
        decoded = json.loads(value)
        json.dumps(decoded, allow_nan=False)
    except ValueError:
        return _Reading(value, False)
    return _Reading(decoded, True) if type(decoded) in kinds else _Reading(value, False)
