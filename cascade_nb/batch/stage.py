"""One prompt on one model over a table's rows. A stage holds the only counters of rows."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import product
from typing import Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.running import opening_messages
from cascade_nb.batch.fields import label_text, output_fields
from cascade_nb.batch.projection import Projection
from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.rows import Rows
from cascade_nb.core.checks import require_count
from cascade_nb.core.messages import Message
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.result import RunResult
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.template import MissingValue

#: The row's position among those that are run, and which of its draws this is.
Index = tuple[int, int]
#: The statuses of a row that a limit, a stop or an open approval kept from its end.
UNFINISHED = ("stopped", "budget", "max_seconds", "pending")
_LATEST_ROWS, _EXAMPLES = 6, 5
#: A field of an open type counts as holding labels while its values are this few and this short.
_MOST_LABELS, _LONGEST_LABEL = 40, 40
# Ids and long numbers differ between errors of one cause. An HTTP status is part of the cause.
_PARTICULARS = re.compile(r"\b(?![45]\d\d\b)[\w-]*\d[\w.,-]*")


@dataclass(slots=True)
class Row:
    """What became of one row. Money is in picodollars."""

    index: Index
    status: str = ""
    output: Any = None
    error: str | None = None
    #: What its replies cost when they were first paid for.
    worth: int = 0
    #: The same, without the replies that another row had already received.
    cost: int = 0
    #: What this job was charged for it, and the part of that which went on broken requests.
    paid: int = 0
    lost: int = 0
    replayed: bool = False
    #: A hash of its prompt, and whether it got the reply of another row with that prompt.
    question: int | None = None
    shared: bool = False
    #: The model saw only part of one of its values.
    cut: bool = False
    #: Our label for the model that gave the answer, and the name that the server gave it.
    author: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    #: The job ended first, and the status and the error are the job's.
    is_unreached: bool = False
    #: What the stage's `keep` made of its run.
    kept: Any = None

    @property
    def is_final(self) -> bool:
        """Whether it ran to an end of its own, good or bad."""
        return self.status not in UNFINISHED and not self.is_unreached

    @property
    def has_answer(self) -> bool:
        """A wrap-up gives an answer too, and a completed row may have answered None."""
        is_whole = self.output is not None and self.status != "truncated"
        return is_whole or self.status == "completed"


@dataclass
class Cause:
    """Rows that went wrong in the same way."""

    status: str
    #: The first few of those rows, with their errors.
    examples: list[tuple[Index, str]] = field(default_factory=list)
    rows: int = 0


class Stage:
    """Making a stage checks its prompt, so that a mistake is found before any request."""

    def __init__(
        self,
        name: str,
        plan: RunPlan,
        table: Rows,
        template: str,
        variables: Mapping[str, Any],
        repeats: int | None = None,
        keep: Callable[[RunResult], Any] | None = None,
        after: Sequence[RunResult | None] = (),
    ) -> None:
        """`keep` sees each row's run, and returns what to hold of it. `after` has the run that
        each row goes on from."""
        require_count("repeats", 1 if repeats is None else repeats, 1, 1000)
        self.name, self.table, self.draws, self.keep = name, table, int(repeats or 1), keep
        self.after = after or [None] * len(table)
        self.plan = replace(plan, caller_retries=True)
        self.prompts = Prompts(template, table, variables, plan.max_result_chars)
        self.resumable = bool(plan.store) and all(one.replayable for one in plan.providers)
        self.is_priced = all(one.price for one in plan.providers)
        self.projection = Projection(self.prompts, self.draws, self.plan, self.resumable)
        #: The rows that have ended, and those that were under way when the job ended.
        self.rows: dict[Index, Row] = {}
        self.interrupted: dict[Index, Row] = {}
        #: The status and the error of the rows that are not reached.
        self.ending: tuple[str, str | None] = "stopped", "The batch was stopped."
        self.noun = "row" if self.draws == 1 else "draw"
        self.statuses: Counter[str] = Counter()
        self.shared = self.cut = self.answered_live = 0
        self.latest: deque[Row] = deque(maxlen=_LATEST_ROWS)
        self.fields = output_fields(plan.output and plan.output.kind, flatten=True)
        self._labels = {
            one: Counter(dict.fromkeys(map(label_text, one.choices), 0)) for one in self.fields
        }
        self._closed = {one for one, counts in self._labels.items() if counts}
        self._causes: dict[tuple[str, str], Cause] = {}
        self._questions: set[int] = set()

    def __getstate__(self) -> dict[str, Any]:
        """A result that holds its stages can be pickled, without what ran them."""
        return {k: v for k, v in vars(self).items() if k not in ("plan", "keep", "projection")}

    def __len__(self) -> int:
        return len(self.table) * self.draws

    def indices(self) -> Iterator[Index]:
        return product(range(len(self.table)), range(self.draws))

    @property
    def unfinished(self) -> int:
        return len(self) - len(self.rows) + sum(self.statuses[status] for status in UNFINISHED)

    def in_order(self) -> list[Row]:
        """Every row of the stage in order. One that was not reached has the job's ending."""
        status, error = self.ending
        return [
            self.rows.get(index)
            or replace(
                self.interrupted.get(index) or Row(index),
                status=status,
                error=error,
                is_unreached=True,
            )
            for index in self.indices()
        ]

    def costs(self) -> list[float]:
        """The dollars that each row cost when it was paid for, which a replay gives again."""
        costs, first = [0] * len(self), dict[object, int]()
        for at, row in enumerate(self.in_order()):
            # Chance decides which of several equal rows pays, so the first is given the cost.
            is_stored = self.resumable and row.question is not None
            costs[first.setdefault((row.question, row.worth), at) if is_stored else at] += row.cost
            costs[at] += 0 if is_stored and row.status == "completed" else row.lost
        return [to_dollars(cost) if self.is_priced else math.nan for cost in costs]

    @property
    def identity(self) -> Hashable:
        """A value that is the same when this stage is run again, and differs for another."""
        rows = range(len(self.table))
        sketches = (self.prompts.sketch(row) for row in (*rows[:1], *rows[-1:]))
        models = (one.label for one in self.plan.providers)
        return self.prompts.template, self.plan.opening(()).system, *models, *sketches

    def begin(self, index: Index) -> tuple[Row, tuple[Message, ...]]:
        """A new row and its opening messages. A row that has none comes with its final status."""
        damage = self.table.damage(index[0])
        try:
            prompt, cut = self.prompts.fill(index[0])
            messages = opening_messages(prompt, self.after[index[0]])
        except MissingValue as missing:
            return Row(index, "skipped", error=damage or str(missing)), ()
        except WorkflowConfigurationError as error:
            return Row(index, "failed", error=str(error)), ()
        question = hash((index[1], *(message.digest for message in messages)))
        return Row(index, error=damage, question=question, cut=cut), messages

    def add(self, row: Row) -> None:
        if self.resumable and row.question is not None and row.model:
            row.shared |= row.replayed and row.question in self._questions
            self._questions.add(row.question)
        self.rows[row.index] = row
        self.statuses[row.status] += 1
        self.shared += row.shared
        if row.status in UNFINISHED:
            return
        self.cut += row.cut
        self.answered_live += bool(row.model) and not (row.replayed or row.shared)
        self.latest.append(row)
        if row.question is not None and not row.shared:
            self.projection.add(row.index[0], row.worth)
        if row.status == "completed":
            self._count_labels(row.output)
        else:
            self._count_cause(row)

    def _count_labels(self, output: Any) -> None:
        for one, counts in list(self._labels.items()):
            value = one.read(output)
            for item in value if isinstance(value, list | set | tuple) else [value]:
                is_label = item is None or isinstance(item, str | int | Enum)
                text = label_text(item) if is_label else ""
                counts[text] += 1
                is_short = len(text) <= _LONGEST_LABEL and len(counts) <= _MOST_LABELS
                if not (one in self._closed or (is_label and is_short)):
                    del self._labels[one]
                    break

    def _count_cause(self, row: Row) -> None:
        error = row.error or ""
        key = row.status, _PARTICULARS.sub("#", error[:300])
        cause = self._causes.setdefault(key, Cause(row.status))
        cause.rows += 1
        cause.examples = sorted([*cause.examples, (row.index, error)])[:_EXAMPLES]

    @property
    def labels(self) -> dict[str, list[tuple[str, int]]]:
        """Each field's labels, commonest first. Free text and ids are left out."""
        return {
            one.name: commonest_first(counts)
            for one, counts in self._labels.items()
            if counts.total() >= (1 if one in self._closed else max(2, 2 * len(counts)))
        }

    @property
    def causes(self) -> list[Cause]:
        return sorted(self._causes.values(), key=lambda one: (-one.rows, one.examples))


def commonest_first(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def temperature_of(provider: Provider) -> float | None:
    """None where it is the server's own default."""
    config = getattr(provider, "config", None)
    if config is None:
        return None
    given: float | None = (config.extra_body or {}).get("temperature", config.temperature)
    return 0.0 if given is None and config.provider == "local" else given
