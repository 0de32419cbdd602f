"""A reply as the store holds it. The names in the JSON are a stored format."""

from dataclasses import replace
from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.keys import WITHHELD
from cascade_nb.core.messages import Anchor, Native, Reply, Usage
from cascade_nb.replay.outline import Outline
from cascade_nb.replay.store import Entry

_PLAIN = ("content", "finish", "confidence", "model")
_TUPLES: dict[str, Any] = {"usage": Usage, "native": Native, "anchor": Anchor}


class BatchFunds(NamedTuple):
    """A batch's size, and the money that was left when it began."""

    rows: int
    money: int

    def is_within(self, earlier: "BatchFunds | None") -> bool:
        return earlier is not None and self.rows == earlier.rows and self.money <= earlier.money


class Record(NamedTuple):
    key: str
    reply: Reply
    #: All that it took to get the reply, broken attempts included.
    cost: int
    created: float
    #: Release 0.1 kept none.
    outline: Outline | None = None
    #: The context window that the request was cut down to, with 0 for one that was not known.
    window: int | None = None
    #: Set where the budget of a batch cut the reply.
    funds: BatchFunds | None = None
    #: The version of pandas that named the column types, if the request held a table.
    pandas: int | None = None
    #: The key without the columns of the frames that the model's Python did not use.
    lean_key: str | None = None

    def to_json(self) -> dict[str, Any]:
        reply = self.reply
        added = {
            "served_as": reply.served_as or None,
            "outline": self.outline and self.outline._asdict(),
            "window": self.window,
            "funds": self.funds,
            "pandas": self.pandas,
            "lean_key": self.lean_key,
        }
        return {
            **{name: getattr(reply, name) for name in (*_PLAIN, *_TUPLES)},
            "tool_calls": [[c.id, c.name, c.arguments, c.problem] for c in reply.tool_calls],
            "squeezed_at": reply.squeezed_at,
            "cost": self.cost,
            **{name: value for name, value in added.items() if value is not None},
        }

    @classmethod
    def from_entry(cls, entry: Entry) -> "Record":
        value = entry.value
        reply = Reply(
            **{name: value[name] for name in _PLAIN},
            **{name: value[name] and kind(*value[name]) for name, kind in _TUPLES.items()},
            tool_calls=tuple(ToolCall(*call) for call in value["tool_calls"]),
            squeezed_at=value["squeezed_at"],
            served_as=value.get("served_as", ""),
        )
        if reply.native and reply.native.origin == WITHHELD:
            reply = replace(reply, native=Native(WITHHELD, dict(reply.native.payload)))
        outline, funds = value.get("outline"), value.get("funds")
        return cls(
            entry.key,
            reply,
            int(value["cost"]),
            entry.created,
            outline and Outline(*(outline[name] for name in Outline._fields)),
            value.get("window"),
            funds and BatchFunds(*funds),
            value.get("pandas"),
            value.get("lean_key"),
        )

    @property
    def rests_on_shortened_results(self) -> bool:
        if self.outline:
            return self.window is not None
        # Release 0.1 left out the anchor of a shortened request, and nothing else tells.
        reply = self.reply
        return bool(reply.usage) and reply.anchor is None and reply.squeezed_at is None
