"""JSON Schemas that users write themselves."""

import copy
import functools
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from cascade_nb.core.text import MAX_PROBLEMS_SHOWN, one_line
from cascade_nb.exceptions import ToolConfigurationError


def expand_shorthand(name: str, given: object, optional: Collection[str]) -> dict[str, Any]:
    """A full object schema, from one or from the shorthand that lists only the properties."""
    if not isinstance(given, dict):
        raise ToolConfigurationError(
            f"Tool {name!r}: the schema must be a dict, such as {{'query': {{'type': 'string'}}}}."
        )
    properties = given.get("properties")
    lists_properties = isinstance(properties, dict) and all(
        isinstance(value, dict) for value in properties.values()
    )
    if all(isinstance(value, dict) for value in given.values()) and not lists_properties:
        required = [key for key in given if key not in optional]
        return {"type": "object", "properties": given, "required": required}
    if given.get("type", "object" if lists_properties or "$ref" in given else None) != "object":
        raise ToolConfigurationError(
            f'Tool {name!r}: the schema must have "type": "object", or map each parameter to '
            "a schema, as in {'query': {'type': 'string'}}."
        )
    return {"type": "object", **given, "properties": given.get("properties", {})}


def own_copy(arguments: dict[str, Any]) -> dict[str, Any]:
    """A handler that changes its arguments must not change the history."""
    return {
        name: value if isinstance(value, str | int | float) else copy.deepcopy(value)
        for name, value in arguments.items()
    }


@functools.lru_cache(maxsize=256)
def _linear_search(pattern: str) -> Callable[[str], bool] | None:
    """pydantic's engine, which cannot backtrack. None for a pattern that needs to."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return None


def _check_pattern(validator: Any, pattern: str, text: object, schema: Any) -> Iterator[Exception]:
    """Python's engine takes years to refuse one long word for `^(\\w+\\s?)*$`."""
    import jsonschema

    if isinstance(text, str):
        search = _linear_search(pattern) or re.compile(pattern).search
        if not search(text):
            yield jsonschema.ValidationError(f"{text!r} does not match {pattern!r}")


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and (target := resource.contents.get("$ref")):
        try:
            resolver.lookup(target)
        except Unresolvable:
            raise ValueError(f"its $ref {target!r} points to nothing in it") from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


class GivenSchema:
    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        import jsonschema
        import referencing.jsonschema

        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            self.schema: dict[str, Any] = json.loads(json.dumps(schema, allow_nan=False))
            kind.check_schema(self.schema)
            dialect = referencing.jsonschema.specification_with(kind.META_SCHEMA["$schema"])
            root = dialect.create_resource(self.schema)
            _check_references(root, referencing.Registry().resolver_with_root(root))
        except (jsonschema.SchemaError, TypeError, ValueError) as error:
            problem = one_line(getattr(error, "message", str(error)), 200)
            raise ToolConfigurationError(
                f"Tool {name!r}: the schema is not valid JSON Schema ({problem}). Correct it."
            ) from None
        self.may_backtrack = '"pattern' in json.dumps(self.schema)
        if self.may_backtrack:
            keywords = {"pattern": _check_pattern}
            kind = jsonschema.validators.extend(kind, keywords)  # type: ignore[no-untyped-call]
        # An empty registry keeps a remote $ref from being fetched.
        self._validator = kind(self.schema, registry=referencing.Registry())

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        errors = list(self._validator.iter_errors(arguments))
        # Models send null for an optional parameter that they mean to leave out.
        left_out = {e.path[0] for e in errors if len(e.path) == 1 and e.instance is None}
        if left_out := left_out - set(self.schema.get("required", ())):
            return self.validate({k: v for k, v in arguments.items() if k not in left_out})
        if errors:
            raise ValueError(
                "; ".join(
                    f"{'.'.join(map(str, e.path)) or 'arguments'}: {one_line(e.message, 200)}"
                    for e in itertools.islice(errors, MAX_PROBLEMS_SHOWN)
                )
            )
        return own_copy(arguments)
