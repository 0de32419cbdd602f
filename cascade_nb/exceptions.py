"""Every error that the package raises on purpose."""

from collections.abc import Sequence
from typing import Any


class CascadeError(Exception):
    """The base of all errors. One raised during a run carries the work so far as `partial`.

    Example:
        ```python
        from cascade_nb import Agent, CascadeError, ScriptedModel

        try:
            Agent(model=ScriptedModel([""]), strict=True).run_sync("Hello.")
        except CascadeError as error:
            problem = error
        assert problem.partial.status == "failed"
        ```
    """

    partial: Any = None
    #: In a workflow, the results of the steps that finished before this error.
    steps: Sequence[Any] = ()

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback: the message names cause and remedy.
        return [f"{type(self).__name__}: {self}"]


class WorkflowConfigurationError(CascadeError):
    """An agent, workflow, prompt or limit was set up wrongly.

    Example:
        ```python
        from cascade_nb import Agent, WorkflowConfigurationError

        try:
            Agent(name=" ")
        except WorkflowConfigurationError as error:
            problem = error
        assert "cannot be blank" in str(problem)
        ```
    """


class ToolConfigurationError(CascadeError):
    """A tool was defined wrongly.

    Example:
        ```python
        from cascade_nb import ToolConfigurationError, tool

        try:
            tool(lambda: 3, name="two words")
        except ToolConfigurationError as error:
            problem = error
        assert "the name must be" in str(problem)
        ```
    """


class ToolExecutionError(CascadeError):
    """A tool raised or timed out in a workflow.

    Attributes:
        tool_name: The tool that failed.
        run_id: The workflow's run.
        failed_step: The name of the agent that called it.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel, ToolExecutionError, Workflow, tool
        from cascade_nb.testing import call

        divide = tool(lambda: 1 / 0, name="divide")
        agent = Agent(model=ScriptedModel([call("divide")]), tools=[divide])
        try:
            Workflow().step(agent).run("Divide.")
        except ToolExecutionError as error:
            problem = error
        assert problem.tool_name == "divide"
        ```
    """

    def __init__(
        self, message: str, tool_name: str = "", run_id: str = "", failed_step: str | None = None
    ) -> None:
        super().__init__(message)
        self.tool_name = tool_name
        self.run_id = run_id
        self.failed_step = failed_step


class ProviderConfigurationError(CascadeError):
    """A model cannot be used as it is configured.

    Example:
        ```python
        from cascade_nb import Agent, ProviderConfigurationError

        try:
            Agent(model="opnai/gpt-5-mini")
        except ProviderConfigurationError as error:
            problem = error
        assert "openai" in str(problem)
        ```
    """


class ProviderExecutionError(CascadeError):
    """A request failed. A `Model` of your own raises it to have the request tried again.

    Args:
        message: The cause, and the remedy.
        status_code: The HTTP status, if there was one.
        retryable: Whether another attempt may succeed.
        retry_after: The seconds that the server asked for before that attempt.
        billable: Whether the server may have charged for it.

    Example:
        ```python
        from cascade_nb import Agent, ProviderExecutionError, ScriptedModel


        def fail(request):
            raise ProviderExecutionError("A bad request.", status_code=400)


        try:
            Agent(model=ScriptedModel(fail)).run_sync("Hello.")
        except ProviderExecutionError as error:
            problem = error
        assert problem.status_code == 400
        ```
    """

    def __init__(
        self,
        message: str,
        *,
        status_code: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        billable: bool = False,
    ) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.retryable = retryable
        self.retry_after = retry_after
        self.billable = billable


class ProviderAccessError(ProviderExecutionError, ProviderConfigurationError):
    """The server refused the key, the account or the model's name, as it will every time.

    Example:
        ```python
        from cascade_nb import Agent, ProviderAccessError, ScriptedModel


        def fail(request):
            raise ProviderAccessError("The key has expired.", status_code=401)


        try:
            Agent(model=ScriptedModel(fail)).run_sync("Hello.")
        except ProviderAccessError as error:
            problem = error
        assert not problem.retryable
        ```
    """


class ContextWindowError(ProviderExecutionError):
    """The request is larger than the model's context window.

    Args:
        message: The cause, and the remedy.
        window: The window in tokens, if the server named it.

    Example:
        ```python
        from cascade_nb import Agent, ContextWindowError, ScriptedModel


        def fail(request):
            raise ContextWindowError("The prompt is too long.", window=4)


        try:
            Agent(model=ScriptedModel(fail)).run_sync("Hello.")
        except ContextWindowError as error:
            problem = error
        assert problem.window == 4
        ```
    """

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class OutputValidationError(CascadeError):
    """The model's answer did not fit `output=`, even after it was shown the errors.

    Example:
        ```python
        from cascade_nb import Agent, OutputValidationError, ScriptedModel

        try:
            Agent(model=ScriptedModel(["Many."] * 3)).run_sync("How many?", output=int)
        except OutputValidationError as error:
            problem = error
        assert "did not fit" in str(problem)
        ```
    """


class IncompleteError(CascadeError):
    """Under `strict`, some of the work was not done. What was done is in `partial`.

    Example:
        ```python
        from cascade_nb import Agent, IncompleteError, ScriptedModel

        try:
            Agent(model=ScriptedModel([""]), strict=True).run_sync("Hello.")
        except IncompleteError as error:
            problem = error
        assert problem.partial.output is None
        ```
    """


class ReplayMissError(CascadeError):
    """Only stored replies may be used, as under `CASCADE_REPLAY=only`, and a request has none.

    Example:
        ```python
        from cascade_nb import Agent, Replay, ReplayMissError

        try:
            Agent(model="openai/gpt-5-mini", replay=Replay(mode="only")).run_sync("Hello.")
        except ReplayMissError as error:
            problem = error
        assert "has no reply" in str(problem)
        ```
    """


class ReplayStoreError(CascadeError):
    """The replay store or a recording is damaged, or was written by a newer release.

    Example:
        ```python
        from cascade_nb import Agent, ReplayStoreError

        try:
            Agent(model="openai/gpt-5-mini", replay="missing.jsonl").run_sync("Hello.")
        except ReplayStoreError as error:
            problem = error
        assert "missing.jsonl" in str(problem)
        ```
    """


class MinuteLimitError(ProviderExecutionError):
    """One request is larger than the `window` tokens that the account may use in a minute."""

    def __init__(self, message: str, window: int) -> None:
        super().__init__(message)
        self.window = window


class NoAnswer(CascadeError):
    """A run ended without an answer. It halts Run All, or fails the call of an agent as a tool."""
