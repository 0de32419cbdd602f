"""Why a request was not replayed: how it differs from the nearest one that is stored."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cascade_nb.core.events import Notice
from cascade_nb.core.text import one_line, printable
from cascade_nb.replay.outline import Outline
from cascade_nb.replay.records import Record
from cascade_nb.replay.store import Store

#: How many of the latest replies are searched for another question that is otherwise alike.
_FURTHEST_LOOK = 2000
_MOST_NAMES = 6
_ENDED_NOW = "a limit ended this run here"
_ENDED_BEFORE = "a limit ended the stored run here"
_OTHER_STEPS = "the earlier steps of the run differ"


@dataclass(frozen=True)
class NotReplayed(Notice):
    """A replay of the same run would not say this, so it stays out of a cell's plain text."""


@dataclass
class Miss:
    store: Store
    outline: Outline
    #: The `settings` of the outlines whose replies would have stood in, besides its own.
    also_accepted: Sequence[str]
    #: Empty if nothing is stored for this step of this question.
    reasons: Sequence[str] = ()
    at: float = field(default_factory=time.time)

    @property
    def follows_a_change(self) -> bool:
        """False for a new question, and for a run that only goes further or less far."""
        return bool(set(self.reasons) - {_ENDED_NOW, _ENDED_BEFORE, _OTHER_STEPS})

    def compared_with(self, records: Sequence[Record]) -> list[str]:
        """The differences from the nearest of these, and from the first of any that tie."""
        outlines = [record.outline for record in records if record.outline]
        found = (list(self._differences(outline)) for outline in outlines)
        return min(filter(None, found), key=len, default=[])

    def in_full(self) -> str:
        """One line, for which other questions are searched if this one was never asked."""
        if self.reasons:
            return as_line(self.reasons)
        latest = self.store.latest_replies(_FURTHEST_LOOK, before=self.at)
        records = [Record.from_entry(entry) for entry in latest]
        same_step = [r for r in records if r.outline and r.outline.depth == self.outline.depth]
        if reasons := self.compared_with(same_step):
            return as_line(reasons)
        if any(record.outline is None for record in records):
            return "it matches nothing, and replies from release 0.1 do not say what they answered"
        return "nothing like it was stored" if records else "the store held no replies"

    def _differences(self, old: Outline) -> Iterator[str]:
        new = self.outline
        if old.question != new.question:
            yield "the prompt, or a value in it, changed"
        elif old.draw != new.draw:
            yield "it is a new draw"
        if old.settings not in (new.settings, *self.also_accepted):
            if old.model != new.model:
                yield f"model: {old.model} → {new.model}"
            elif old.max_tokens != new.max_tokens:
                yield f"max_tokens: {old.max_tokens} → {new.max_tokens}"
            else:
                yield "the model's address, version or settings changed"
        yield from _tool_differences(old.tools, new.tools)
        if old.output != new.output:  # The instructions describe the type, so they change with it.
            yield "the output type changed"
        elif old.instructions != new.instructions:
            yield "the instructions changed"
        if old.tools_forbidden != new.tools_forbidden:
            yield _ENDED_NOW if new.tools_forbidden else _ENDED_BEFORE
        if old.logprobs != new.logprobs:
            yield f"confidence is {'now' if new.logprobs else 'no longer'} asked for"
        if old.earlier_turns != new.earlier_turns:
            yield "the earlier turns of the conversation changed"
        if old.earlier_steps != new.earlier_steps:
            yield _OTHER_STEPS
        else:
            changed = (result[0] for result in new.results if result not in old.results)
            yield from (f"the result of `{name}` changed" for name in dict.fromkeys(changed))


def _tool_differences(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    added = [f"+{name}" for name in new if name not in old]
    if moved := added + [f"-{name}" for name in old if name not in new]:
        more = f" and {len(moved) - _MOST_NAMES} more" if moved[_MOST_NAMES:] else ""
        yield f"tools: {', '.join(moved[:_MOST_NAMES])}{more}"
    for name in new:
        if old.get(name, new[name]) != new[name]:
            yield f"the description or parameters of `{name}` changed"


def as_line(reasons: Sequence[str]) -> str:
    # Names come from the store, and a recording can come from anyone.
    return printable(one_line("; ".join(reasons), 400))


#: The first request that was not replayed, in the latest run of this process that had one.
last_miss: Miss | None = None
