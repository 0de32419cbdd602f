"""`python_tool`: the model writes code, and it runs on the user's variables."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from cascade_nb.core.context import current_context
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.tools.definition import Approval, ToolConfig
from cascade_nb.values.printed import Printed
from cascade_nb.values.variables import describe_variable, is_table, users_variables

TIMEOUT_SECONDS = 120
MOST_FRAMES_NAMED = 30
_DESCRIPTION = (
    "Run Python code on the user's variables. You get what it prints and the value of its last "
    "line. Names that you define are kept for later calls. Figures are shown to the user."
)


class PythonTool(ToolConfig):
    def __init__(
        self,
        namespace: Mapping[str, Any],
        approval: Approval,
        timeout_seconds: float | None,
        named: Iterable[str] | None = None,
    ) -> None:
        """The model is told of the frames among `named`, or else of all."""
        self.namespace = namespace
        self._outside_any_run: dict[str, Any] = {}
        super().__init__(
            "run_python",
            _described(users_variables(namespace), named),
            {"code": {"type": "string"}},
            self._run,
            timeout_seconds,
            approval=approval,
        )

    def _run(self, code: str) -> Printed:
        from cascade_nb.toolkits.python.execution import execute

        context = current_context()
        scratch = self._outside_any_run if context.variables is None else context.variables
        return execute(as_source(code), scratch, users_variables(self.namespace), context)

    def as_code(self, arguments: dict[str, Any]) -> str:
        return as_source(arguments["code"])


def as_source(code: str) -> str:
    """Without the Markdown fence or the indentation that models put around code."""
    lines = textwrap.dedent(code).strip("\n").split("\n")
    is_fenced = len(lines) > 2 and lines[0].startswith("```") and lines[-1].strip() == "```"
    return textwrap.dedent("\n".join(lines[1:-1] if is_fenced else lines))


def _described(variables: Mapping[str, Any], named: Iterable[str] | None) -> str:
    names = variables.keys() if named is None else variables.keys() & set(named)
    frames = sorted(name for name in names if is_table(variables[name]))
    lines = [describe_variable(name, variables[name]) for name in frames[:MOST_FRAMES_NAMED]]
    if rest := frames[MOST_FRAMES_NAMED:]:
        lines.append(f"and: {', '.join(rest)}")
    return "\n".join([f"{_DESCRIPTION} These are defined:", *lines]) if lines else _DESCRIPTION


def python_tool(
    namespace: Mapping[str, Any],
    approval: Approval = True,
    *,
    timeout_seconds: float | None = TIMEOUT_SECONDS,
) -> PythonTool:
    """`run_python(code)` on the variables in `namespace`, such as `globals()`. It is no sandbox."""
    if not isinstance(namespace, Mapping):
        raise ToolConfigurationError(
            f"python_tool takes variables by name, not a {type(namespace).__name__}. "
            'Write python_tool({"sales": df}), or python_tool(globals()).'
        )
    return PythonTool(namespace, approval, timeout_seconds)
