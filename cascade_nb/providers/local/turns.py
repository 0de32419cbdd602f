"""A history as the recipes read it, and as the bundled models' chat format writes it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Message
from cascade_nb.providers.local.facts import without_sources

dumps = partial(json.dumps, ensure_ascii=False)

# SmolLM3's own template would add today's date, which no recording could match.
HEADER = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
#: It opens each reply in that template. Without it, the model misjudges which questions are for
#: its tools.
NO_THOUGHTS = "<think>\n\n</think>\n"

Outcome = tuple[ToolCall, Message]


@dataclass
class Round:
    #: What the model said with its calls.
    remark: str
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [(call, result) for call, result in self.outcomes if result.is_error]

    @property
    def has_results(self) -> bool:
        """A worked example may end at its call."""
        return any(result.content or result.call_id for _, result in self.outcomes)


@dataclass
class Turn:
    """A user's message, and all that followed it."""

    question: str
    rounds: list[Round] = field(default_factory=list)
    answer: str = ""
    #: What an example says before its answer, if that is not the usual word.
    verdict: str = ""

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for round in self.rounds for outcome in round.outcomes]

    @property
    def finished_rounds(self) -> list[Round]:
        """A round that a stop or a limit cut short is planned again, as if for the first time."""
        return [r for r in self.rounds if not any(result.unfinished for _, result in r.outcomes)]

    @property
    def succeeded(self) -> list[Outcome]:
        return [(call, result) for call, result in self.outcomes if not result.is_error]

    @property
    def was_denied(self) -> bool:
        return any(result.state == "denied" for _, result in self.outcomes)

    def results_of(self, call: ToolCall) -> list[Message]:
        """The results that this very call has had."""
        wanted = call.name, call.arguments
        return [result for made, result in self.outcomes if (made.name, made.arguments) == wanted]


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.role == "user":
            turns.append(Turn(message.content))
        elif message.role == "tool":
            turns[-1].rounds[-1].outcomes.append((calls[message.call_id], message))
        elif message.tool_calls:
            calls = {call.id: call for call in message.tool_calls}
            turns[-1].rounds.append(Round(message.content))
        else:
            turns[-1].answer = without_sources(message.content)
    return turns


def inert(text: str) -> str:
    """Text must not be able to end its own turn with a control token."""
    return text.replace("<|", "< |")


def chat(system: str, lines: Iterable[tuple[str, str]], reply_opening: str = "") -> str:
    """The prompt for the assistant's next message.

    A tool's lines are part of a user's message. Each reply but one to a tool has `reply_opening`.
    """
    merged, opening = [("system", inert(system.strip()))], reply_opening
    for speaker, text in lines:
        role, text = "user" if speaker == "tool" else speaker, inert(text)
        if role == merged[-1][0]:
            text = f"{merged.pop()[1]}\n{text}"
        elif role == "assistant":
            text = opening + text
        merged.append((role, text))
        opening = "" if speaker == "tool" else reply_opening
    said = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in merged)
    return f"{said}<|im_start|>assistant\n{opening}"
