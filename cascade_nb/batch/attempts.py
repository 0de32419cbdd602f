"""One row's progress across failures."""

from dataclasses import dataclass
from typing import Any

from cascade_nb.batch.outcome import Outcome, plus
from cascade_nb.core.messages import Message, Reply
from cascade_nb.core.result import RunResult


@dataclass
class Attempts:
    #: Its place in the result: each row's draws follow one another.
    slot: int
    question: Message | None = None
    partial: RunResult | None = None
    reply: Reply | None = None
    #: It failed on stored replies, and `retry_failed` has it asked again.
    afresh: bool = False
    cost: float | None = 0.0
    first_money: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    iterations: int = 0
    strikes: int = 0
    successes_at_failure: int | None = None

    def add(self, result: RunResult | None, broke_off: bool = False) -> None:
        if result:
            totals = result.totals
            self.cost = plus(self.cost, totals.cost)
            # A broken request is booked at its worst case, which says nothing of what rows cost.
            guessed = totals.assumed if broke_off else 0
            self.first_money += totals.spent + totals.nested + totals.replayed - guessed
            self.input_tokens += totals.input_tokens
            self.output_tokens += totals.output_tokens
            self.iterations += result.iterations
            self.partial = result

    def outcome(self, status: str, output: Any, error: str | None, details: bool) -> Outcome:
        reply, has_usage = self.reply, bool(self.input_tokens)
        return Outcome(
            status,
            output,
            self.cost,
            error,
            self.first_money,
            replayed=bool(self.partial and self.partial.replayed),
            author=reply.model if reply else None,
            model=(reply.served_as or reply.model or None) if reply else None,
            input_tokens=self.input_tokens if has_usage else None,
            output_tokens=self.output_tokens if has_usage else None,
            confidence=reply.confidence if reply else None,
            prompt=self.question.content if details and self.question else None,
            reply=reply.content if details and reply else None,
        )
