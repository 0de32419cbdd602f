"""Every error that the package raises on purpose."""

from collections.abc import Sequence
from typing import Any


class CascadeError(Exception):
    """Base of all errors. One raised during a run carries the work so far as `partial`."""

    partial: Any = None
    #: In a workflow, the results of the steps that finished before this error.
    steps: Sequence[Any] = ()

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback: the message names cause and remedy.
        return [f"{type(self).__name__}: {self}"]


class WorkflowConfigurationError(CascadeError):
    """An agent, workflow, prompt or limit was set up wrongly."""


class ToolConfigurationError(CascadeError):
    """A tool was defined wrongly."""


class ToolExecutionError(CascadeError):
    """A tool raised or timed out in a workflow."""

    def __init__(
        self, message: str, tool_name: str = "", run_id: str = "", failed_step: str | None = None
    ) -> None:
        super().__init__(message)
        self.tool_name = tool_name
        self.run_id = run_id
        self.failed_step = failed_step


class ProviderConfigurationError(CascadeError):
    """A model cannot be used as it is configured."""


class ProviderExecutionError(CascadeError):
    """A request failed. `billable` is true when the server may have charged for it."""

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
    """The server refused the key, the account or the model's name, as it will every time."""


class ContextWindowError(ProviderExecutionError):
    """The request is larger than the model's context window of `window` tokens, if known."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class OutputValidationError(CascadeError):
    """The model's answer did not fit `output=`, even after it was shown the errors."""


class IncompleteError(CascadeError):
    """Under `strict`, some of the work was not done. What was done is in `partial`."""


class ReplayMissError(CascadeError):
    """`CASCADE_REPLAY=only` is set and a request has no stored reply."""


class ReplayStoreError(CascadeError):
    """The replay store is damaged, or was written by a newer release."""


class MinuteLimitError(ProviderExecutionError):
    """One request is larger than the `window` tokens that the account may use in a minute."""

    def __init__(self, message: str, window: int) -> None:
        super().__init__(message)
        self.window = window
