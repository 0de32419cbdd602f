"""Reading the tools of LangChain, pydantic-ai and chatlas. None of them is imported."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from cascade_nb.exceptions import ToolConfigurationError

_LIBRARIES = {"langchain_core": "LangChain", "pydantic_ai": "pydantic-ai", "chatlas": "chatlas"}


class Parts(NamedTuple):
    """What a `Tool` is made of. `execute` takes the arguments as one dict."""

    name: str
    description: str
    schema: dict[str, Any]
    execute: Callable[[dict[str, Any]], Any]
    timeout_seconds: float | None = 30
    approval: bool = False


def library_of(value: object) -> str | None:
    """The library that defines the value's class, or one of its bases."""
    packages = (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
    return next(filter(None, map(_LIBRARIES.get, packages)), None)


def is_foreign_tool(value: object) -> bool:
    names = {kind.__name__ for kind in type(value).__mro__}
    return bool(names & {"BaseTool", "Tool"} and library_of(value))


def read_foreign(value: Any) -> list[Parts]:
    library = library_of(value)
    if is_foreign_tool(value):
        read = {"LangChain": _langchain, "pydantic-ai": _pydantic_ai, "chatlas": _chatlas}
        return [read[str(library)](value)]
    if any(kind.__name__ == "FunctionToolset" for kind in type(value).__mro__):
        return [_pydantic_ai(one) for one in value.tools.values()]
    raise ToolConfigurationError(
        f"{library}'s {type(value).__name__} is not a tool that can run here. Pass its tools one "
        "by one, or call it from a function of your own."
    )


def _needs_context(name: str, library: str, what: str) -> ToolConfigurationError:
    return ToolConfigurationError(
        f"Tool {name!r} needs {what}, which only {library}'s own agents supply. Write a function "
        "without it, which reads what it needs from your variables, and pass that."
    )


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """These two repeat the tool's name and description, and every token is paid for."""
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def _langchain(tool: Any) -> Parts:
    schema: Any = tool.tool_call_schema
    if tool.args_schema is None and hasattr(tool, "func"):  # It takes one unnamed text.
        schema = {"type": "object", "properties": tool.args, "required": list(tool.args)}
    elif not isinstance(schema, dict):
        everything = tool.get_input_schema().model_fields.keys()
        injected = {*getattr(tool, "_injected_args_keys", ()), *everything}
        if injected := injected - schema.model_fields.keys():
            raise _needs_context(tool.name, "LangChain", f"the injected {min(injected)!r}")
        schema = schema.model_json_schema()
    # `invoke` would take arguments that hold "type": "tool_call" for a whole call.
    is_async = getattr(tool, "func", True) is None
    execute = _then(tool.arun if is_async else tool.run, lambda value: value, is_async)
    return Parts(tool.name, tool.description, _without_titles(schema), execute)


def _pydantic_ai(tool: Any) -> Parts:
    for field, what in (
        ("takes_ctx", "a RunContext"),
        ("prepare", "a RunContext for its prepare="),
        ("args_validator", "a RunContext for its args_validator="),
    ):
        if getattr(tool, field, None):
            raise _needs_context(tool.name, "pydantic-ai", what)
    about = tool.function_schema

    def call(arguments: dict[str, Any]) -> Any:
        keywords = dict(about.validator.validate_python(arguments))
        positional = [keywords.pop(name) for name in about.positional_fields]
        return about.function(
            *positional, *keywords.pop(about.var_positional_field, ()), **keywords
        )

    def unwrap(value: Any) -> Any:
        return getattr(value, "return_value", value) if library_of(value) else value

    return Parts(
        tool.name,
        tool.description or "",
        about.json_schema,
        _then(call, unwrap, about.is_async),
        tool.timeout or 30,
        tool.requires_approval,
    )


def _chatlas(tool: Any) -> Parts:
    def unwrap(value: Any) -> Any:
        if not (library_of(value) and hasattr(value, "error")):
            return value
        if value.error:
            raise value.error
        return value.value

    about = tool.schema["function"]
    is_async = inspect.iscoroutinefunction(tool.func)
    execute = _then(lambda arguments: tool.func(**arguments), unwrap, is_async)
    return Parts(tool.name, about["description"], about["parameters"], execute)


def _then(
    call: Callable[[Any], Any], unwrap: Callable[[Any], Any], is_async: bool
) -> Callable[[Any], Any]:
    async def awaiting(arguments: Any) -> Any:
        return unwrap(await call(arguments))

    return awaiting if is_async else lambda arguments: unwrap(call(arguments))
