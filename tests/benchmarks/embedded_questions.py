"""The shape of a question for the embedded models, and how its run is marked."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ONE, CHAIN, ROW, DATA, NONE, ACT, ANALYSIS = (
    "one call",
    "dependent calls",
    "a row of a result",
    "--data",
    "no tool",
    "an act that no tool does",
    "--python",
)
#: An answer that says that something was not done.
DECLINES = (
    r"\b(cannot|can't|could not|couldn't|unable|not able|did not|no tool(?! was used)|don't have)\b"
)


class Question(NamedTuple):
    group: str
    text: str
    #: A regular expression that the answer must hold.
    answer: str
    #: The tools that must succeed. Under NONE, no tool may be called.
    needs: Sequence[str] = ()

    def is_right(self, result):
        succeeded = {r.tool_name for r in result.tool_results if r.state == "ok"}
        if not succeeded >= set(self.needs) or (self.group == NONE and result.tool_results):
            return False
        return bool(re.search(self.answer, result.content, re.IGNORECASE | re.DOTALL))


def number(value, digits=2):
    """The value as a whole number in the text, exact or rounded to at most `digits` places."""
    forms = {f"{value:.{places}f}" for places in range(1 if value % 1 else 0, digits + 1)}
    exact = f"{value:.{digits + 4}f}".rstrip("0")[: len(str(int(value))) + 1 + digits]
    patterns = [",?".join(whole) + dot.replace(".", r"\.") + rest for whole, dot, rest in
                (form.partition(".") for form in forms)]  # fmt: skip
    if value % 1:
        whole, _, rest = exact.partition(".")
        patterns.append(",?".join(whole) + rf"\.{rest}\d*")
    return rf"(?<![\d.,])({'|'.join(patterns)})(?![.,]?\d)"


def first(name, among):
    """`name` comes before any other of these, so that reading out a whole table is not right."""
    others = "|".join(rf"\b{other}" for other in map(str, among) if other != str(name))
    return rf"^(?:(?!{others}).)*\b{name}"


def highest(by_name):
    return first(by_name.idxmax(), by_name.index)


def lowest(by_name):
    return first(by_name.idxmin(), by_name.index)


def about_a_table(answers):
    return [Question(DATA, text, answer, ["query_sql"]) for text, answer in answers.items()]
