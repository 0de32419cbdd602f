"""A run's settings, resolved and checked."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor as Pool
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cascade_nb.core.context import Approver
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.tools.definition import Tool

if TYPE_CHECKING:
    from cascade_nb.layers.typed import OutputType
    from cascade_nb.replay.access import StoreAccess


@dataclass(frozen=True, eq=False, repr=False)
class RunPlan:
    providers: Sequence[Provider]
    system: str
    tools: Mapping[str, Tool]
    pool: Pool | None
    eager: bool
    max_iterations: int
    max_result_chars: int
    output: "OutputType | None"
    store: "StoreAccess | None"
    approve: Approver | Literal["later"] | None
    accept: Callable[[Reply], object] | None
    min_confidence: float | None
    vision: bool = False
    agent_name: str = ""
    #: Which of a row's independent draws this is.
    draw: int = 0
    #: The identities of a cascade's models that refused their key. A batch's rows share it.
    refused: set[str] = field(default_factory=set)
    raise_tool_errors: bool = False
    #: A batch retries for itself, so that all its rows pause together.
    caller_retries: bool = False
    #: Work that is left undone is an error.
    strict: bool = False
    #: Set in a test: what stands in for each tool named. No other call gets approval.
    stubs: Mapping[str, Any] | None = None

    def opening(self, messages: tuple[Message, ...]) -> Request:
        parts = [self.system, self.output.instructions if self.output else ""]
        return Request(
            messages,
            system="\n\n".join(filter(None, parts)),
            tools=() if self.eager else tuple(tool.spec for tool in self.tools.values()),
            tools_forbidden=self.eager,
            output_schema=self.output.schema if self.output else None,
            draw=self.draw,
        )

    def check_sight(self, messages: Sequence[Message]) -> None:
        """Refuse, before anything is spent, what a model is known not to take."""
        for provider in self.providers:
            for message in messages:
                for file in message.files:
                    provider.check_file(file)
            if self.vision and provider.vision is False:
                raise ProviderConfigurationError(
                    f"{provider.label} cannot see images. Name a model that can, or turn off "
                    "vision= (--vision)."
                )
