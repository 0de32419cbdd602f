"""A function's parameters as a JSON Schema, and arguments converted to its annotated types."""

import functools
import inspect
import re
import sys
import typing
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, PydanticJsonSchemaWarning

from cascade_nb.core.text import compact_json, describe_errors, one_line
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.tools.schema import own_copy

Parameter = inspect.Parameter


class LeanSchema(GenerateJsonSchema):
    """Leaves out titles that only repeat a name, since every token is paid for."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        import pydantic_core

        default = super().encode_default(dft)
        if isinstance(dft, set | frozenset):
            return sorted(default, key=repr)  # The schema is hashed for replay.
        if any(word in compact_json(default) for word in ("NaN", "Infinity")):
            raise pydantic_core.PydanticSerializationError("not JSON")
        return default


class Signature:
    def __init__(self, function: Callable[..., Any], name: str, scope: dict[str, Any]) -> None:
        self._name = name
        inner = function.func if isinstance(function, functools.partial) else function
        docs = docstring_parser.parse(inspect.getdoc(inner) or "")
        self.description = (docs.description or "").strip()
        described = {p.arg_name: p.description for p in docs.params}

        parameters = _parameters_of(function, name)
        first = parameters[0].name if parameters else None
        owner = getattr(function, "__qualname__", "").rpartition(".")[0]
        self.is_method = (
            inspect.isfunction(function)
            and bool(owner and not owner.endswith("<locals>"))
            and first in ("self", "cls")
        )
        parameters = parameters[self.is_method :]
        self._open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._positional = [p.name for p in named if p.kind is p.POSITIONAL_ONLY]
        self._defaults = {
            p.name: p.default
            for p in named
            if p.default is not p.empty and not isinstance(p.default, FieldInfo)
        }
        # Fields get neutral names, because pydantic reserves ones like `schema` and `_x`.
        self._fields = {p.name: f"p{index}" for index, p in enumerate(named)}
        namespace = getattr(inspect.unwrap(inner), "__globals__", None) or vars(
            sys.modules.get(getattr(inner, "__module__", ""), typing)
        )
        fields = {
            self._fields[p.name]: self._field(p, namespace, scope, described.get(p.name))
            for p in named
        }
        self._model, self.schema = self._compile(fields)

    def _field(
        self, parameter: Parameter, namespace: Any, scope: dict[str, Any], description: str | None
    ) -> Any:
        def holder() -> None: ...

        given = parameter.annotation
        holder.__annotations__ = {"value": Any if given is parameter.empty else given}
        try:
            hint = typing.get_type_hints(holder, namespace, dict(scope), include_extras=True)
            kind = hint["value"]
            pydantic.TypeAdapter(kind).json_schema()
        except (NameError, AttributeError, SyntaxError) as error:
            raise ToolConfigurationError(
                f"Tool {self._name!r}: the type of {parameter.name!r} cannot be resolved "
                f"({error}). Import or define it before the tool."
            ) from None
        except (pydantic.PydanticUserError, TypeError):
            raise ToolConfigurationError(
                f"Tool {self._name!r}: a model cannot send {parameter.name!r}, whose type is "
                f"{getattr(given, '__name__', given)}; it sends only JSON. Remove the parameter "
                "and read the frame or object from the namespace inside the function."
            ) from None
        default = parameter.default
        if isinstance(default, FieldInfo):
            kind, default = Annotated[kind, default], parameter.empty
        options: dict[str, Any] = {"description": description} if description else {}
        kind = Annotated[kind, pydantic.Field(alias=parameter.name, **options)]
        if default is parameter.empty:
            return kind
        # pydantic copies defaults, so one that may be large or live stays out of the model.
        if isinstance(default, str | int | float | list | tuple | set | frozenset | dict | None):
            return kind, default
        return kind, pydantic.Field(default_factory=lambda: None)

    def _compile(self, fields: dict[str, Any]) -> tuple[type[pydantic.BaseModel], dict[str, Any]]:
        config = pydantic.ConfigDict(extra="ignore", coerce_numbers_to_str=True)
        model = pydantic.create_model("arguments", __config__=config, **fields)
        with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):
            schema = model.model_json_schema(schema_generator=LeanSchema)
        del schema["title"]
        return model, schema

    @functools.cached_property
    def may_validate_slowly(self) -> bool:
        """It runs the user's validators, or a compiled pattern. pydantic's own take linear time."""
        steps = repr(self._model.__pydantic_core_schema__)
        return bool(re.search(r"'function-(before|after|wrap|plain)'|re\.compile\(", steps))

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = own_copy(arguments)
        extra = {name: value for name, value in arguments.items() if name not in self._fields}
        if extra and not self._open:
            raise ValueError(
                f"there is no parameter {one_line(min(extra), 80)!r}; "
                f"the parameters are: {', '.join(self._fields) or 'none'}"
            )
        try:
            parsed = self._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            # Models send null for a parameter that they mean to leave at its default.
            failed = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            optional = self._fields.keys() - self.schema.get("required", ())
            left_out = {n for n in optional & failed if n in arguments and arguments[n] is None}
            if not left_out:
                raise ValueError(describe_errors(error)) from None
            return self.validate({k: v for k, v in arguments.items() if k not in left_out})
        values = {name: getattr(parsed, field) for name, field in self._fields.items()}
        return values | {k: v for k, v in self._defaults.items() if k not in arguments} | extra

    def split(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        keywords = dict(arguments)
        return [keywords.pop(name) for name in self._positional if name in keywords], keywords


def _parameters_of(function: Callable[..., Any], name: str) -> list[Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (ValueError, NameError) as error:
        raise ToolConfigurationError(
            f"Tool {name!r}: its parameters cannot be read ({error}). Define the types that it "
            "names first, or wrap it in a function of your own."
        ) from None
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    return [p for p in parameters if p.name not in fixed]
