"""The one tool type, and the three ways to make it."""

import functools
import inspect
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from cascade_nb.core.calls import TOOL_NAME, ToolSpec
from cascade_nb.core.text import digest
from cascade_nb.exceptions import ToolConfigurationError, WorkflowConfigurationError
from cascade_nb.tools.foreign import library_of, read_foreign
from cascade_nb.tools.schema import GivenSchema, expand_shorthand

P = ParamSpec("P")
R = TypeVar("R")
Approval = bool | Callable[..., object]
_serials = itertools.count()


class Tool:
    """A tool made from a JSON Schema, whose function takes the arguments as one dict.

    Args:
        name: 1 to 64 of the characters A-Z, a-z, 0-9, _ and -.
        description: What the model reads to decide when to call it.
        input_schema: The JSON Schema of an object, or only its properties.
        execute: A sync or async function of the dict of arguments.
        timeout_seconds: As for `tool`.
        thread: As for `tool`.
        approval: As for `tool`.
        cache: As for `tool`.

    Example:
        ```python
        from cascade_nb import Tool

        shout = Tool("shout", "Shout.", {"text": {"type": "string"}}, lambda a: a["text"].upper())
        assert shout.execute({"text": "hi"}) == "HI"
        ```
    """

    def __init__(
        self,
        name: str,
        description: str,
        input_schema: dict[str, Any],
        execute: Callable[..., Any],
        timeout_seconds: float | None = 30,
        *,
        thread: bool = False,
        approval: Approval = False,
        cache: bool = False,
    ) -> None:
        _check_definition(name, description, execute, timeout_seconds, approval)
        #: Later definitions have higher numbers.
        self.serial = next(_serials)
        self.name = name
        self.description = description
        self.handler = execute
        self.timeout_seconds = timeout_seconds
        self.thread = thread
        self.approval = approval
        self.cache = cache
        self.input_schema = self._read_schema(input_schema)
        self.parameters = input_schema or self.input_schema

    def _read_schema(self, given: dict[str, Any]) -> dict[str, Any]:
        self._given = GivenSchema(self.name, expand_shorthand(self.name, given, optional=()))
        return self._given.schema

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the handler gets them. A ValueError tells the model what is wrong."""
        return self._given.validate(arguments)

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments, with what the handler takes for those that were left out."""
        return arguments

    def approval_note(self, arguments: dict[str, Any]) -> str:
        """What whoever approves this call should know, beyond its arguments."""
        return ""

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        """The call to make with validated arguments. It holds no more than a worker needs."""
        return functools.partial(self.handler, arguments)

    def execute(self, payload: dict[str, Any]) -> Any:
        """Call the handler directly, with no validation, time-out or approval."""
        return self.bind(payload)()

    @functools.cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.input_schema)

    @functools.cached_property
    def is_async(self) -> bool:
        candidates = (self.handler, type(self.handler).__call__)
        return any(map(inspect.iscoroutinefunction, candidates))

    @property
    def may_validate_slowly(self) -> bool:
        return self._given.may_backtrack

    def __repr__(self) -> str:
        return f"<tool {self.name}({', '.join(self.input_schema['properties'])})>"


class ToolConfig(Tool):
    """A tool made from a JSON Schema, whose function takes the arguments as keywords.

    Args:
        name: 1 to 64 of the characters A-Z, a-z, 0-9, _ and -.
        description: What the model reads to decide when to call it.
        parameters: The JSON Schema of an object, or only its properties. Each of those is
            required unless the handler has a default for it.
        handler: A sync or async function.
        timeout_seconds: As for `tool`.
        thread: As for `tool`.
        approval: As for `tool`.
        cache: As for `tool`.

    Example:
        ```python
        from cascade_nb import ToolConfig

        parameters = {"text": {"type": "string"}}
        shout = ToolConfig("shout", "Shout.", parameters, lambda text: text.upper())
        assert shout.execute({"text": "hi"}) == "HI"
        ```
    """

    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        handler: Callable[..., Any],
        timeout_seconds: float | None = 30,
        *,
        thread: bool = False,
        approval: Approval = False,
        cache: bool = False,
    ) -> None:
        options: dict[str, Any] = {"thread": thread, "approval": approval, "cache": cache}
        super().__init__(name, description, parameters, handler, timeout_seconds, **options)

    def _read_schema(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            parameters = list(inspect.signature(self.handler).parameters.values())
        except ValueError:  # Some built-ins have no signature.
            parameters = []
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._given = GivenSchema(self.name, expand_shorthand(self.name, given, self._defaults))
        return self._given.schema

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._defaults | arguments

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().validate(arguments)
        try:
            inspect.signature(self.handler).bind(**arguments)
        except TypeError as error:
            raise ValueError(str(error)) from None
        except ValueError:
            pass
        return arguments

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        return functools.partial(self.handler, **arguments)


class FunctionTool(Tool, Generic[P, R]):
    """What `@tool` makes. It stays callable as the function was."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        scope: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        from cascade_nb.tools.signature import Signature  # pydantic is slow to import

        if not callable(function):
            raise ToolConfigurationError(
                f"@tool takes a function, not {function!r}. To name it, write @tool(name=...)."
            )
        name = _name_of(function) if name is None else name
        options.setdefault("approval", _wraps_a_guarded_tool(function))
        self._signature = Signature(function, name, scope or {})
        if description is None:
            description = self._signature.description
        functools.update_wrapper(self, function, updated=())
        super().__init__(name, description, {}, function, **options)

    def _read_schema(self, given: dict[str, Any]) -> dict[str, Any]:
        return self._signature.schema

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._signature.validate(arguments)

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        positional, keywords = self._signature.split(arguments)
        return functools.partial(self.handler, *positional, **keywords)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.handler(*args, **kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        if instance is None or not self._signature.is_method:
            return self
        bound: FunctionTool[..., R] = object.__new__(type(self))
        vars(bound).update(vars(self), handler=self.handler.__get__(instance, owner))
        return bound

    @property
    def may_validate_slowly(self) -> bool:
        return self._signature.may_validate_slowly

    @property
    def needs_instance(self) -> bool:
        return self._signature.is_method and not inspect.ismethod(self.handler)


@overload
def tool(function: Callable[P, R], /, **options: Any) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout_seconds: float | None = 30,
    thread: bool = False,
    approval: Approval = False,
    cache: bool = False,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a function a tool. Its annotations and docstring tell the model how to call it.

    Args:
        function: A sync or async function or method. It stays callable as it was.
        name: The tool's name, in place of the function's.
        description: What the model reads, in place of the docstring.
        timeout_seconds: How long one call may take. The default is 30, and None sets no limit.
        thread: Run a sync tool on a thread of its own, beside other calls.
        approval: True to ask before each call, or a predicate that says whether to ask. It names
            the arguments that it needs, or takes one dict of them all.
        cache: Store the result, and use it while nothing that the tool reads has changed.

    Example:
        ```python
        from cascade_nb import tool


        @tool(approval=lambda dollars: dollars > 100)
        def refund(dollars: int) -> str:
            "Pay a customer back."
            return f"Refunded ${dollars}."


        assert refund(5) == "Refunded $5." and refund.description == "Pay a customer back."
        ```
    """
    known = ("name", "description", "timeout_seconds", "thread", "approval", "cache")
    if unknown := options.keys() - known:
        raise ToolConfigurationError(
            f"@tool has no option {min(unknown)!r}. It takes: {', '.join(known)}."
        )
    # Postponed annotations can name types that are local to the defining function.
    frame = inspect.currentframe()
    scope = frame.f_back.f_locals if frame and frame.f_back else {}

    def decorate(function: Any) -> FunctionTool[..., Any]:
        if not isinstance(function, FunctionTool):
            return FunctionTool(function, scope=scope, **options)
        guarded: dict[str, Any] = {"approval": function.approval} | options
        return FunctionTool(function.handler, scope=scope, **guarded)

    return decorate if function is None else decorate(function)


def _options_of_tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout_seconds: float | None = 30,
    thread: bool = False,
    approval: Approval = False,
    cache: bool = False,
) -> Any: ...


# `tool` must know which options were given, so it takes **options. Help shows what they are.
vars(tool)["__signature__"] = inspect.signature(_options_of_tool)


#: A tool, a function, an agent, another library's tool, or an object whose methods are tools.
ToolLike = object


def as_tools(given: ToolLike | Iterable[Any]) -> dict[str, Tool]:
    """Tools by name, from anything that is like a tool, and from lists of such things."""
    tools: dict[str, Tool] = {}
    for one in _flatten(given):
        if isinstance(one, FunctionTool) and one.needs_instance:
            raise ToolConfigurationError(
                f"Tool {one.name!r} is a method. Pass it from an instance: instance.{one.name}."
            )
        if tools.setdefault(one.name, one) is not one:
            raise WorkflowConfigurationError(
                f"Two tools are named {one.name!r}. Rename one, as with @tool(name=...) or "
                "Agent(name=...)."
            )
    return tools


def _flatten(given: Any) -> Iterable[Tool]:
    if isinstance(given, Tool):
        yield given
    elif isinstance(given, type):
        raise ToolConfigurationError(
            f"{given.__name__} is a class, and not a tool. Pass an instance whose methods have "
            "@tool, or a function that makes one."
        )
    elif hasattr(type(given), "_as_tool"):
        yield given._as_tool()
    elif type(given) in (list, tuple):
        for item in given:
            yield from _flatten(item)
    elif methods := _tool_methods(given):
        yield from methods
    elif library_of(given):
        for name, about, schema, execute, seconds, approval in read_foreign(given):
            yield Tool(valid_name(name), about, schema, execute, seconds, approval=approval)
    elif callable(given):
        yield FunctionTool(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | dict):
        yield from _flatten(list(given))
    else:
        raise ToolConfigurationError(
            f"A {type(given).__name__} is not a tool. Pass a function, a tool or a list of them."
        )


def _tool_methods(owner: object) -> list[Tool]:
    """In the order of their definition. They are found on the class, so that no property runs."""
    members = {name: v for kind in reversed(type(owner).__mro__) for name, v in vars(kind).items()}
    return [
        getattr(owner, name)
        for name, member in members.items()
        if isinstance(getattr(member, "__func__", member), Tool)
    ]


def _wraps_a_guarded_tool(function: Any) -> bool:
    """Calling a tool as a function skips its approval, so a partial or a decorator must ask."""
    while not isinstance(function, Tool):
        function = inspect.unwrap(function, stop=lambda one: isinstance(one, Tool))
        if isinstance(function, functools.partial):
            function = function.func
        elif not isinstance(function, Tool):
            return False
    return function.approval is not False


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return valid_name(getattr(function, "__name__", type(function).__name__).strip("<>"))


def valid_name(name: str) -> str:
    """The name, made into one that providers take."""
    if _is_valid_name(name):
        return name
    latin = re.sub(r"[^\w-]", "", unicodedata.normalize("NFKD", name.casefold()), flags=re.ASCII)
    # The hash keeps names apart that differ only in what was dropped.
    return f"{latin[:57] or 'tool'}_{digest(name)[:6]}"


def _is_valid_name(name: object) -> bool:
    return isinstance(name, str) and TOOL_NAME.fullmatch(name) is not None


def _check_definition(
    name: str, description: object, handler: object, timeout: object, approval: object
) -> None:
    if not _is_valid_name(name):
        problem = "the name must be 1 to 64 of the characters A-Z, a-z, 0-9, _ and -"
    elif not isinstance(description, str):
        problem = "the description must be text"
    elif not callable(handler):
        problem = f"the handler must be a function, not a {type(handler).__name__}"
    elif inspect.isasyncgenfunction(handler):
        problem = "an async generator cannot be a tool; return a list instead of yielding"
    elif timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e8):
        problem = f"timeout_seconds must be above 0, or None for no limit, not {timeout!r}"
    elif not (isinstance(approval, bool) or callable(approval)):
        problem = "approval must be True, False or a function of the arguments"
    else:
        return
    raise ToolConfigurationError(f"Tool {name!r}: {problem}.")
