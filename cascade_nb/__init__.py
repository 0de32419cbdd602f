"""LLM tool loops in Jupyter. Start with `%load_ext cascade_nb`, or with `Agent`."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cascade_nb import testing
from cascade_nb.api.agent import Agent, CascadeAgent, ToolExecutionConfig
from cascade_nb.api.executor import ToolExecutor
from cascade_nb.budget.session import Session, run
from cascade_nb.core import events
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.content import File
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Message, Reply, Request, Status, Usage
from cascade_nb.core.result import RunResult
from cascade_nb.core.showing import bundle_makers, from_above
from cascade_nb.exceptions import (
    CascadeError,
    ContextWindowError,
    IncompleteError,
    OutputValidationError,
    ProviderAccessError,
    ProviderConfigurationError,
    ProviderExecutionError,
    ReplayMissError,
    ReplayStoreError,
    ToolConfigurationError,
    ToolExecutionError,
    WorkflowConfigurationError,
)
from cascade_nb.layers.approval import APPROVE_REST
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.custom import Model
from cascade_nb.replay.settings import Replay
from cascade_nb.testing import ScriptedModel
from cascade_nb.tools.definition import Tool, ToolConfig, tool
from cascade_nb.values.quote import Quote

if TYPE_CHECKING:
    from cascade_nb.api.estimation import estimate
    from cascade_nb.api.evaluation import Evaluation, evaluate, evaluate_async, judge
    from cascade_nb.api.spend import spend
    from cascade_nb.api.tracing import instrument
    from cascade_nb.api.workflow import Workflow, WorkflowResult
    from cascade_nb.toolkits.common import CommonTools
    from cascade_nb.toolkits.data.tools import data_tools
    from cascade_nb.toolkits.documents.frame import read_documents
    from cascade_nb.toolkits.documents.tools import document_tools
    from cascade_nb.toolkits.mcp.tools import mcp_tools
    from cascade_nb.toolkits.python.tool import python_tool

__all__ = [
    "APPROVE_REST",
    "Agent",
    "CascadeAgent",
    "CascadeError",
    "CommonTools",
    "ContextWindowError",
    "Evaluation",
    "File",
    "IncompleteError",
    "Message",
    "Model",
    "ModelConfig",
    "OutputValidationError",
    "ProviderAccessError",
    "ProviderConfigurationError",
    "ProviderExecutionError",
    "Quote",
    "Replay",
    "ReplayMissError",
    "ReplayStoreError",
    "Reply",
    "Request",
    "RunContext",
    "RunResult",
    "ScriptedModel",
    "Session",
    "Status",
    "Tool",
    "ToolCall",
    "ToolConfig",
    "ToolConfigurationError",
    "ToolExecutionConfig",
    "ToolExecutionError",
    "ToolExecutor",
    "ToolResult",
    "Usage",
    "Workflow",
    "WorkflowConfigurationError",
    "WorkflowResult",
    "data_tools",
    "document_tools",
    "estimate",
    "evaluate",
    "evaluate_async",
    "events",
    "instrument",
    "judge",
    "mcp_tools",
    "python_tool",
    "read_documents",
    "run",
    "spend",
    "testing",
    "tool",
]
__version__ = "0.3.0"

#: The names that a plain run has no need of, and the modules that are imported when they are used.
_ON_USE = {
    "estimate": "api.estimation",
    "Evaluation": "api.evaluation",
    "evaluate": "api.evaluation",
    "evaluate_async": "api.evaluation",
    "spend": "api.spend",
    "judge": "api.evaluation",
    "instrument": "api.tracing",
    "Workflow": "api.workflow",
    "WorkflowResult": "api.workflow",
    "CommonTools": "toolkits.common",
    "data_tools": "toolkits.data.tools",
    "document_tools": "toolkits.documents.tools",
    "read_documents": "toolkits.documents.frame",
    "mcp_tools": "toolkits.mcp.tools",
    "python_tool": "toolkits.python.tool",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_ON_USE]


# The notebook side is imported only when it is used, since IPython and widgets are slow to load.
def load_ipython_extension(shell: Any) -> None:
    from cascade_nb.notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from cascade_nb.notebook.extension import unload

    unload(shell)


def _on_use(module: str, name: str) -> Callable[..., Any]:
    return lambda *given: getattr(importlib.import_module(f"{__name__}.{module}"), name)(*given)


bundle_makers.update(
    blocks=_on_use("display.blocks", "bundle_of"),
    run=_on_use("display.saved", "bundle_of"),
)
from_above.update(
    watch=_on_use("notebook.watching", "watch"),
    default_models=_on_use("notebook.watching", "default_models"),
    to_json=_on_use("assembly.saved_runs", "to_json"),
    from_json=_on_use("assembly.saved_runs", "from_json"),
    fork=_on_use("assembly.forks", "fork"),
    cases=_on_use("assembly.forks", "cases"),
)
