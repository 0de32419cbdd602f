"""A second program for an analysis, which checks the first or takes the place of one that failed.

The first follows the worked examples. The second is written with neither them nor the first in
sight, so the two seldom make the same mistake.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from textwrap import indent

from cascade_nb.core.messages import Request
from cascade_nb.providers.local import categories, frames
from cascade_nb.providers.local.known_tools import NOTHING_PRINTED
from cascade_nb.providers.local.turns import HEADER, NO_THOUGHTS, Round, Turn, chat, turns_of

#: What the model is made to say above it.
REMARK = "Need: the same, worked out in another way."

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.(\d+))?(?:e([-+]?\d+))?")
_LABELLED = re.compile(r"(?m)^.+: (.+)$")
#: The line under a column that pandas prints has neither a label nor a value of the analysis.
_FOOTER = re.compile(r"(?m)^(?:Name: .*, )?dtype: \w+$")
#: From a column that pandas has cut short, the model would report the first value as the figure.
_NO_FIGURE = re.compile(r"(?m)\bnan\b|\binf$|\bLength: \d+, dtype: ")


def prompt(request: Request) -> str:
    tables = frames.described(request.tools).items()
    lines = [
        ("user", f"The pandas DataFrame {name} has the columns {its}.") for name, its in tables
    ]
    for turn, question, _ in categories.past_the_look(turns_of(request.messages), may_call=True):
        lines += [("user", question), *[("assistant", turn.answer)] * bool(turn.answer)]
    lines.append(("user", "Write short code that prints the answer."))
    return chat(f"{HEADER}You are a data analyst.\n{request.system}", lines, NO_THOUGHTS)


def kept_apart(code: str, names: Sequence[str], added: Mapping[str, list[str]]) -> str:
    """The code in a function, on copies of these frames without the columns that the first added.

    Later code builds on the first program, so the second may neither read nor change what it made.
    """
    copies = [
        f"{name}.drop(columns={added[name]!r})" if name in added else f"{name}.copy()"
        for name in names
    ]
    body = indent(code, "    ")
    return f"def second_try({', '.join(names)}):\n{body}\n\nsecond_try({', '.join(copies)})"


def code_of(round: Round) -> str:
    return str(round.outcomes[0][0].arguments.get("code"))


def printed_in(round: Round) -> str:
    """Nothing, if the code failed or gave no figure that could be reported."""
    text = "" if round.failures else round.outcomes[-1][1].content
    return "" if text == NOTHING_PRINTED or _NO_FIGURE.search(text) else text


def pair_in(rounds: Sequence[Round]) -> tuple[Round, Round] | None:
    pairs = zip(rounds, rounds[1:], strict=False)
    return next((pair for pair in pairs if pair[1].remark == REMARK), None)


def with_one_program(turn: Turn) -> Turn:
    """The turn with only the program that its answer rests on."""
    rounds = [one for one in turn.rounds if one.remark != REMARK]
    match pair_in(turn.finished_rounds):
        case first, second if printed_in(second) and not printed_in(first):
            rounds = [replace(second, remark="") if one is first else one for one in rounds]
    return replace(turn, rounds=rounds)


def agree(first: str, second: str, question: str) -> bool:
    """Whether one has all the values of the other. Either may have printed more than was asked."""

    def is_within(one: str, other: str) -> bool:
        names = [value for value in _LABELLED.findall(one) if not re.search(r"\d", value)]
        found = [name.casefold() in other.casefold() for name in names]
        others = _figures(other, question)
        found += [_is_among(figure, others) for figure in _figures(one, question)]
        return bool(found) and all(found)

    first, second = _FOOTER.sub("", first), _FOOTER.sub("", second)
    return is_within(first, second) or is_within(second, first)


def has_figures(round: Round, question: str) -> bool:
    return not round.failures and bool(_figures(round.outcomes[-1][1].content, question))


def left_out(answer: str, printed: str) -> list[str]:
    """The lines with a label and one number, which the answer lacks."""
    stated = [*_NUMBER.finditer(answer)]
    lines = ((line[0], _NUMBER.fullmatch(line[1])) for line in _LABELLED.finditer(printed))
    return [line for line, number in lines if number and not _is_among(number, stated)]


def _figures(printed: str, question: str) -> list[re.Match[str]]:
    """The numbers that follow a label. With no label, those that are not the question's own."""
    if labelled := _LABELLED.findall(printed):
        return [*_NUMBER.finditer("\n".join(labelled))]
    asked = {one[0] for one in _NUMBER.finditer(question)}
    return [one for one in _NUMBER.finditer(printed) if one[0] not in asked]


def _is_among(number: re.Match[str], others: Sequence[re.Match[str]]) -> bool:
    return any(_are_alike(number, other) for other in others)


def _are_alike(*numbers: re.Match[str]) -> bool:
    """They differ by no more than the rounding of the shorter. A whole number is exact."""
    first, second = (float(one[0].replace(",", "")) for one in numbers)
    steps = [float(f"0.5e{int(one[2] or 0) - len(one[1])}") for one in numbers if one[1]]
    return abs(first - second) <= max(steps, default=0) + 1e-9 * abs(first)
