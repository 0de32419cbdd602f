"""Shift-Tab is the manual: each public name has a real signature, a summary and an example."""

import ast
import asyncio
import inspect
import re
import textwrap

import docstring_parser
import pytest

import cascade_nb

EXAMPLE = re.compile(r"(?ms)^( *)```python\n(.*?)^\1```")
METHODS = {
    "Agent": ["run", "run_sync", "map", "map_sync", "replace"],
    "RunResult": ["to_json", "from_json", "fork", "cases"],
    "Workflow": ["step", "run", "run_async"],
    "ToolExecutor": ["execute", "execute_parallel"],
}
PUBLIC = {
    **{name: getattr(cascade_nb, name) for name in cascade_nb.__all__},
    **{
        f"{owner}.{name}": getattr(getattr(cascade_nb, owner), name)
        for owner, names in METHODS.items()
        for name in names
    },
    "testing.call": cascade_nb.testing.call,
}
CALLABLES = {name: value for name, value in PUBLIC.items() if callable(value)}
#: The product makes these, so the fields that matter are described as attributes.
MADE_BY_THE_PRODUCT = {
    *("RunResult", "WorkflowResult", "Evaluation", "ToolResult", "RunContext", "Status"),
    *("Request", "Message", "Reply", "Session", "Quote", "Estimate"),
}


@pytest.mark.parametrize("name", CALLABLES)
def test_help(name):
    value = CALLABLES[name]
    about = docstring_parser.parse(inspect.cleandoc(value.__doc__ or ""))
    assert about.short_description
    assert EXAMPLE.search(value.__doc__), "It has no example."
    is_error = isinstance(value, type) and issubclass(value, Exception)
    if is_error or name in MADE_BY_THE_PRODUCT:
        return
    parameters = inspect.signature(value).parameters.keys() - {"self"}
    assert not parameters & {"args", "kwargs"}
    described = {one.arg_name.lstrip("*") for one in about.params}
    assert parameters - described == set()


@pytest.mark.parametrize("name", CALLABLES)
def test_example(name):
    for _, source in EXAMPLE.findall(CALLABLES[name].__doc__ or ""):
        assert "assert " in source
        code = compile(textwrap.dedent(source), name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if running := eval(code, {"__name__": "example"}):
            asyncio.run(running)
