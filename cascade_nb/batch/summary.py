"""A batch at one moment, and what its user must be told about it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cascade_nb.core.money import format_money
from cascade_nb.core.text import counted


class ShownRow(NamedTuple):
    label: str
    inputs: list[str]
    answers: list[str]
    status: str


class Cause(NamedTuple):
    """Rows that went wrong in the same way."""

    status: str
    #: The first of them's.
    error: str
    rows: int
    #: The first few, as the user knows them.
    labels: list[str]


@dataclass(frozen=True)
class Summary:
    #: Rows to run and rows in the table, which differ for a sample. Each draw counts as a row.
    rows: int = 0
    total: int = 0
    draws: int = 1
    statuses: dict[str, int] = field(default_factory=dict)
    #: Rows that a limit, a stop or an error kept from their end, and which of these it was.
    unfinished: int = 0
    ended_by: str | None = None
    reason: str | None = None
    #: Rows that got the reply of another with the same prompt, and other rows from the store.
    shared: int = 0
    replayed: int = 0
    #: Money, here and below, is in picodollars.
    replayed_money: int = 0
    cost_of_all: int | None = None
    cost_to_finish: int | None = None
    budget_to_finish: int | None = None
    #: The command that sets the tightest budget to `{dollars}`.
    raise_budget_with: str = ""
    #: Running it again would take the finished rows from the store.
    resumable: bool = False
    causes: list[Cause] = field(default_factory=list)
    #: For each field that holds labels, the count of each, commonest first.
    labels: dict[str, dict[str, int]] = field(default_factory=dict)
    input_names: list[str] = field(default_factory=list)
    answer_names: list[str] = field(default_factory=list)
    shown: list[ShownRow] = field(default_factory=list)

    @property
    def noun(self) -> str:
        return "row" if self.draws == 1 else "draw"

    @property
    def faulty(self) -> int:
        """Rows that ran to an end, and not to a good one."""
        good = self.statuses.get("completed", 0) + self.statuses.get("skipped", 0)
        return sum(self.statuses.values()) - good - self.unfinished


_ENDINGS = {
    "budget": "The budget ran out",
    "max_seconds": "The time ran out",
    "stopped": "The batch was stopped",
    "failed": "An error ended the batch",
}


def unfinished_note(summary: Summary, in_magic: bool) -> str:
    if not summary.ended_by:
        return ""
    done = f"{summary.rows - summary.unfinished:,} of {counted(summary.rows, summary.noun)}"
    rest = f"the other {summary.total - summary.rows + summary.unfinished:,}"
    rest += " of the table" * (summary.total > summary.rows)
    sentences = [f"Unfinished: {_ENDINGS[summary.ended_by].lower()} after {done}."]
    if summary.cost_to_finish:
        sentences.append(f"It would cost about {format_money(summary.cost_to_finish)} for {rest}.")
    elif summary.ended_by == "budget" and summary.reason:
        sentences.append(summary.reason)
    return " ".join([*sentences, _how_to_finish(summary, in_magic)])


def _how_to_finish(summary: Summary, in_magic: bool) -> str:
    if not summary.resumable:
        hint = "" if in_magic else " With Agent(replay=True), a batch goes on where it ended."
        return f"These replies are not stored, so map only the unfinished rows next.{hint}"
    again = "run `%cascade continue`" if in_magic else "run it again"
    if summary.ended_by != "budget":
        return f"To finish, {again}. Finished rows are not paid for again."
    money = summary.budget_to_finish
    dollars = format_money(money).strip("$").replace(",", "") if money else "DOLLARS"
    command = summary.raise_budget_with.format(dollars=dollars)
    how = f"run `{command}`" if "continue" in command else f"set `{command}` and {again}"
    return f"To finish, {how}. Finished rows count against the budget, but are not paid for again."


def sample_note(summary: Summary) -> str:
    """For the magic."""
    cost = summary.cost_to_finish and f", for about {format_money(summary.cost_to_finish)}"
    how = "`%cascade continue` runs the rest" if summary.resumable else "Drop --sample to run all"
    rows = f"{summary.rows // summary.draws:,} of {counted(summary.total // summary.draws, 'row')}"
    return f"This is a sample of {rows}. {how}{cost if summary.resumable and cost else ''}."


def faults_note(summary: Summary, in_magic: bool) -> str:
    """How many rows ran to a bad end, and what to do about them."""
    statuses = {cause.status for cause in summary.causes}
    remedies = {
        "failed": ("--retry-failed", "retry_failed=True", "the failed rows"),
        "truncated": ("--max-tokens N", "a higher max_tokens", "the rows that were cut"),
        "max_iterations": ("--max-steps N", "a higher max_steps", "the further steps"),
    }
    sentences = [f"{summary.faulty:,} of {counted(summary.rows, summary.noun)} did not complete."]
    for status, (flag, argument, what) in remedies.items():
        how = f"Run it again with {flag if in_magic else argument}"
        if in_magic and summary.rows == summary.total:  # After a sample, it would run every row.
            how = f"Run `%cascade continue {flag}`"
        if status in statuses and summary.resumable:
            sentences.append(f"{how} to pay only for {what}.")
    return " ".join(sentences)


def shared_note(summary: Summary) -> str:
    if not summary.shared:
        return ""
    return (
        f"{counted(summary.shared, summary.noun)} had the same prompt as another, "
        "and shared its reply at no cost."
    )
