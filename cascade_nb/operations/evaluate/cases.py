"""The cases of a test, and what each of them expects. All of it is checked before any request."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.calls import Call, calls_of
from cascade_nb.batch.prompts import columns_in
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import Row
from cascade_nb.core.checks import require
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.operations.evaluate.checks import named_checks
from cascade_nb.operations.evaluate.gold import Gold, scored_field
from cascade_nb.operations.evaluate.scores import Run, Verdict
from cascade_nb.operations.evaluate.wanted import counted_calls, difference, read_calls
from cascade_nb.values.frames import label_of

_COLUMNS = ("truth", "calls", "after")


class Cases:
    def __init__(
        self, given: Mapping[str, Any], templates: Iterable[str], plans: Sequence[RunPlan]
    ) -> None:
        """`given` holds the arguments of `evaluate`."""
        self.checks = named_checks(given["check"])
        #: The column that each of these arguments names, if it was given.
        self.columns = {name: given[name] for name in _COLUMNS if given[name] is not None}
        self.names = [name for name in ("truth", "calls") if name in self.columns] + [*self.checks]
        require(self.names, "There is nothing to score. Give truth=, calls= or check=.")
        require(
            "truth" in self.columns or given["field"] is None,
            "field (--field) is the part of the answer that truth scores, so it needs truth.",
        )
        whole = Rows(given["rows"], list if self.checks else partial(self._needed, templates))
        for name, column in self.columns.items():
            kind, hint = type(column).__name__, suggestion(str(column), map(str, whole.columns))
            require(isinstance(column, Hashable), f"{name} takes a column's name, not a {kind}.")
            require(
                column in whole.columns, f"{name} (--{name}): there is no column {column!r}.{hint}"
            )
        self.gold = None
        if "truth" in self.columns:
            field = scored_field(
                plans[0].output and plans[0].output.kind, given["truth"], given["field"]
            )
            self.gold = Gold(whole, given["truth"], field)
        self._schemas = {
            name: tool.input_schema for one in plans for name, tool in one.tools.items()
        }
        #: These and the gold labels go by each row's place in the user's table.
        self._wanted = self._read(whole, "calls", partial(read_calls, schemas=self._schemas))
        after = self._read(whole, "after", _as_run)
        expecting = {*self._wanted, *(self.gold.labels if self.gold else ())}
        rows = range(len(whole)) if self.checks else sorted(expecting)
        require(rows, "There are no cases. Where a case should make no call, write none or [].")
        self.left_out = len(whole) - len(rows)
        is_certified = given["agree"] is not None  # Then the rows with no gold label are run too.
        self.table = whole.only(range(len(whole)) if is_certified else rows)
        self.table = self.table.sample(given["sample"], given["seed"])
        #: The rows of `table` that are scored.
        self.scored = {
            at for at, place in enumerate(self.table.places) if self.checks or place in expecting
        }
        require(self.scored, "No row of the sample has a gold label. Take a larger sample.")
        self.is_evenly_spaced = self.table is not self.table.whole and given["seed"] is None
        self.after = [after.get(place) for place in self.table.places]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"checks": dict.fromkeys(self.checks)}  # A lambda cannot be pickled.

    def _needed(self, templates: Iterable[str], names: list[Any]) -> list[Any]:
        shown = columns_in(templates, names)
        return [name for name in names if name in (*shown, *self.columns.values())]

    def _read(self, table: Rows, argument: str, read: Any) -> dict[int, Any]:
        values = {}
        for row in range(len(table)) if argument in self.columns else ():
            cell = table.value(row, self.columns[argument])
            if table.is_missing(cell) or (isinstance(cell, str) and not cell.strip()):
                continue
            try:
                values[row] = read(cell)
            except ValueError as error:
                raise WorkflowConfigurationError(
                    f"Row {label_of(table.label(row))} of {self.columns[argument]!r} holds "
                    f"{one_line(repr(cell), 80)}, but {str(error).rstrip('.')}. Nothing was sent."
                ) from None
        return values

    def truth(self, case: int) -> str | None:
        return self.gold.labels.get(self.table.places[case]) if self.gold else None

    def wanted(self, case: int) -> list[Call] | None:
        return self._wanted.get(self.table.places[case])

    def graded(self, row: Row, checked: Mapping[str, Verdict]) -> Run:
        """`checked` has what the user's checks have said of this row so far."""
        truth, wanted = self.truth(row.index[0]), self.wanted(row.index[0])
        names = ["truth"] * (truth is not None) + ["calls"] * (wanted is not None) + [*self.checks]
        made = counted_calls(calls_of(row.kept), self._schemas) if row.kept else []
        run = Run(row, {}, truth, None, wanted, made)
        if not row.is_final:
            ending = Verdict(None, f"The run is unfinished. {row.error or ''}".strip())
        elif not row.has_answer:
            ending = Verdict(False, f"The run has no answer. {row.error or ''}".strip())
        else:
            ending = Verdict(None, "The test ended before all checks of this run were made.")
            run.verdicts |= checked
            if self.gold and truth is not None:
                run.label = self.gold.label_in(row.output)
                wrong = f"It answered {one_line(run.label, 200)!r}, and not {truth!r}."
                run.verdicts["truth"] = Verdict(run.label == truth, wrong * (run.label != truth))
            if wanted is not None:
                wrong = difference(wanted, made, self._schemas)
                run.verdicts["calls"] = Verdict(not wrong, wrong)
        run.verdicts = {name: run.verdicts.get(name, ending) for name in names}
        return run


def _as_run(cell: Any) -> RunResult:
    if not isinstance(cell, RunResult):
        raise ValueError("after= needs a RunResult there, or a blank")
    return cell
