"""`python_tool`: the model writes code, and it runs on the user's variables."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from cascade_nb.core.context import current_context
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.python.description import described
from cascade_nb.toolkits.python.variables import Variables
from cascade_nb.tools.definition import Approval, ToolConfig
from cascade_nb.values.printed import Printed
from cascade_nb.values.variables import users_variables

TIMEOUT_SECONDS = 120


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
        self._outside_any_run = Variables()
        super().__init__(
            "run_python",
            described(users_variables(namespace), named),
            {"code": {"type": "string"}},
            self._run,
            timeout_seconds,
            approval=approval,
        )

    def _run(self, code: str) -> Printed:
        from cascade_nb.toolkits.python.execution import execute

        return execute(as_source(code), self._variables(), self.namespace, current_context())

    def _variables(self) -> dict[str, Any]:
        of_run = current_context().variables
        return self._outside_any_run if of_run is None else of_run

    def approval_note(self, arguments: dict[str, Any]) -> str:
        from cascade_nb.toolkits.python.execution import note_on_sharing

        return note_on_sharing(self.as_code(arguments), self._variables(), self.namespace)

    def as_code(self, arguments: dict[str, Any]) -> str:
        return as_source(arguments["code"])


def as_source(code: str) -> str:
    """Without the Markdown fence or the indentation that models put around code."""
    lines = textwrap.dedent(code).strip("\n").split("\n")
    is_fenced = len(lines) > 2 and lines[0].startswith("```") and lines[-1].strip() == "```"
    return textwrap.dedent("\n".join(lines[1:-1] if is_fenced else lines))


def python_tool(
    namespace: Mapping[str, Any],
    approval: Approval = True,
    *,
    timeout_seconds: float | None = TIMEOUT_SECONDS,
) -> PythonTool:
    """Make the tool `run_python(code)`, with which a model runs Python on copies of your values.

    It is no sandbox: the code can do whatever you can. An object that cannot be copied, such as a
    connection, is shared, and the approval names it. What the code makes or changes is in
    `result.variables`, and `result.code` repeats it.

    Args:
        namespace: The variables by name, such as `globals()` or `{"sales": df}`.
        approval: Whether each call waits for approval, or a function of the code that says so.
        timeout_seconds: The time limit of one call, or None for no limit.

    Example:
        ```python
        from cascade_nb import Agent, python_tool
        from cascade_nb.testing import ScriptedModel, call

        prices = [3, 1, 2]
        model = ScriptedModel([call("run_python", code="prices.sort()"), "They are sorted."])
        agent = Agent(model=model, tools=[python_tool({"prices": prices}, approval=False)])
        result = agent.run_sync("Sort the prices.")
        assert (result.variables["prices"], prices) == ([1, 2, 3], [3, 1, 2])
        ```
    """
    if not isinstance(namespace, Mapping):
        raise ToolConfigurationError(
            f"python_tool takes variables by name, not a {type(namespace).__name__}. "
            'Write python_tool({"sales": df}), or python_tool(globals()).'
        )
    return PythonTool(namespace, approval, timeout_seconds)
