"""Filling `{name}`, `{obj.attr}`, `{d["key"]}` and `{price:.2f}` in a prompt. Nothing is evaluated.

Other braces, as in JSON, code and LaTeX, stay as they were typed.
"""

import difflib
import re
from collections.abc import Callable, Collection, Container, Mapping
from typing import Any, NamedTuple

from cascade_nb.core.text import one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.steady import steady_text

CUT_REMEDY = (
    "Long text is cut at max_result_chars (--max-result-chars); for a whole frame, use --data."
)
_NAME = r"[^\W\d]\w*+"
_STEP = rf"""\.({_NAME})|\[(?:"([^"\n]{{0,200}}+)"|'([^'\n]{{0,200}}+)'|(-?[0-9]{{1,18}}+))\]"""
_PATH = rf"{_NAME}(?:{_STEP}){{0,20}}+"
_INSIDE = rf"{_PATH}|[^{{}}\n]{{1,300}}+"
_BRACES = re.compile(rf"\{{\{{(?P<escaped>{_INSIDE})\}}\}}|\{{(?P<inside>{_INSIDE})\}}")
# Python's formats, less those that are a value in JSON or CSS: `{n: 5}`, `{n:5}`, `{width:50%}`.
_FORMAT = re.compile(
    r"(?P<field>.+?)(?P<ending>(?:!(?P<conversion>[rs]))?(?::(?P<spec>"
    r"%[-A-Za-z].*|(?!-?\d+(?:\.\d+)?%?$)(?=.)"
    r"(?:.?[<>^=])?[-+]?#?\d{0,3}[,_]?(?:\.\d{1,5})?[bdeEfFgGnosxX%]?))?)"
)
_SURELY_A_FORMAT = re.compile(r"(![rs])?(:(%.*|.*[,<>^].*|.*\d[a-zA-Z%]))?")
_TEX_COMMAND = re.compile(r"\\[A-Za-z]{2,}\*?(\[[^\]]*\]|\{(?:[^{}]|\{[^{}]*\})*\})*\Z")
_TEX_SCRIPT = re.compile(r"(\^|(\b[A-Za-z]|[})]|\\[A-Za-z]+)_)\Z")
_WORDS = re.compile(r"[^\W\d]\w*+(?:[ -]\w++){1,5}")
_LOOK_BACK = 80


class Unfilled(str):
    """Braces that are sent as typed, though they hold what reads like a column's name."""


class MissingValue(Exception):
    """A value that the prompt needs is not there."""


class Field(NamedTuple):
    """One place in a template."""

    #: As it was typed, without the braces.
    text: str
    name: Any
    #: The attributes (True) and keys (False) that lead from the named value to the one shown.
    steps: tuple[tuple[bool, Any], ...] = ()
    conversion: str | None = None
    spec: str | None = None

    def shown(
        self,
        value: Any,
        show: Callable[[Any], Any],
        is_missing: Callable[[Any], bool] = lambda value: False,
    ) -> Any:
        """What `show` makes of this field, given the value of its name."""
        hint = ""
        try:
            for is_attribute, key in self.steps:
                if is_missing(value):
                    break
                try:
                    value = getattr(value, key) if is_attribute else value[key]
                except (AttributeError, KeyError):
                    choices = dir(value) if is_attribute else getattr(value, "keys", list)()
                    hint = suggestion(str(key), map(str, list(choices)[:1000]))
                    raise
            if is_missing(value):
                raise MissingValue(f"The row has no value for {{{self.text}}}.")
            if self.conversion:
                plain = value.item() if type(value).__module__ == "numpy" else value
                value = steady_text(plain, repr if self.conversion == "r" else str)
            return show(_formatted(value, self.spec) if self.spec else value)
        except MissingValue:
            raise
        except Exception as error:  # Properties and __getitem__ are the user's code.
            cause = one_line(f"{type(error).__name__}: {error}", 200)
            raise WorkflowConfigurationError(
                f"The prompt's {{{self.text}}} cannot be filled ({cause}).{hint}"
            ) from None


def _formatted(value: Any, spec: str) -> str:
    """A batch makes integers of a column's whole floats, and `{x:.3}` must still take them."""
    return format(
        float(value) if type(value) is int and re.search(r"\.\d+$", spec) else value, spec
    )


def parse(
    template: str, variables: Container[str] = (), columns: Collection[Any] = ()
) -> list[str | Field]:
    """Text and fields in turn. A column may have any name, such as `Review Text` or `2024`."""
    by_text = {str(column): column for column in columns}
    pieces: list[str | Field] = []
    end = 0
    for match in _BRACES.finditer(template):
        inside = match["escaped"] or match["inside"]
        field = _field(inside, variables, by_text)
        before = template[max(0, match.start() - _LOOK_BACK) : match.start()]
        if match["escaped"]:
            names_column = _nearest_column(inside, by_text) or _column_in(inside, by_text)
            is_escape = field or names_column or (by_text and _WORDS.fullmatch(inside))
            piece: str | Field = f"{{{inside}}}" if is_escape else match[0]
        elif _is_tex(before, field, variables, by_text):
            piece = match[0]
        elif field:
            piece = field
        elif near := _nearest_column(inside, by_text):
            raise WorkflowConfigurationError(
                f"The prompt uses {{{inside}}}, but there is no column of that name. "
                f"Did you mean {near!r}? For the braces themselves, double them."
            )
        elif (column := _column_in(inside, by_text)) and not before.endswith("\\"):
            raise WorkflowConfigurationError(
                f"The prompt's {{{one_line(inside, 80)}}} cannot be filled, since nothing in "
                f"braces is evaluated. Write {{{column}}}, give a format its type, as in :05d or "
                ":.500s, or compute a new column first. For the braces themselves, double them."
            )
        else:
            piece = Unfilled(match[0]) if _WORDS.fullmatch(inside) else match[0]
        pieces += [template[end : match.start()], piece]
        end = match.end()
    return [*pieces, template[end:]]


def _field(inside: str, variables: Container[str], columns: Mapping[str, Any]) -> Field | None:
    if inside in columns:
        return Field(inside, columns[inside])
    parts = _FORMAT.fullmatch(inside)
    assert parts
    path, ending = parts["field"], (parts["conversion"], parts["spec"])
    if path in columns:
        return Field(inside, columns[path], (), *ending)
    if not re.fullmatch(_PATH, path):
        return None
    name = re.split(r"[.\[]", path, maxsplit=1)[0]
    if not (name in columns or name in variables or _SURELY_A_FORMAT.fullmatch(parts["ending"])):
        return None
    steps = tuple(
        (bool(attribute), int(number) if number else attribute or double or single)
        for attribute, double, single, number in re.findall(_STEP, path)
    )
    return Field(inside, name, steps, *ending)


def _is_tex(
    before: str, field: Field | None, variables: Container[str], columns: Mapping[str, Any]
) -> bool:
    if field and isinstance(field.name, str) and field.name in columns:
        return False
    if _TEX_COMMAND.search(before):
        return True
    return bool(_TEX_SCRIPT.search(before)) and not (field and field.name in variables)


def _column_in(inside: str, columns: Mapping[str, Any]) -> str | None:
    """The column that code such as `text[:500]` or `len(text)` starts from."""
    for name in sorted([*columns, "row"], key=len, reverse=True) if columns else ():
        if name.strip() and name in inside:
            # `{id: 7}` is an example of JSON, and `{0, 1}` is a set whatever the columns are.
            after = r"[\[!:.](?![\s\d])" if name.isdigit() else r"""(?!\w|\s*:[\s"'\[])"""
            if re.match(rf"\s*+(?:[\w.]++\()*{re.escape(name)}{after}", inside):
                return name
    return None


def _nearest_column(inside: str, columns: Mapping[str, Any]) -> str | None:
    """`{review text}` beside the column `Review Text` would else be sent as written."""
    parts = _FORMAT.fullmatch(inside)
    assert parts
    typed = " ".join(parts["field"].casefold().split())
    folded = {" ".join(name.casefold().split()): name for name in columns}
    is_words = len(typed) > 4 and not re.search(r"""[:"',=|]""", typed)
    near = difflib.get_close_matches(typed, folded, 1, 0.8 if is_words else 1)
    return folded[near[0]] if near else None


def names_in(template: str) -> list[str]:
    """The variables that a prompt refers to."""
    return list(dict.fromkeys(one.name for one in parse(template) if isinstance(one, Field)))


def unknown_name(field: Field, known: list[str], kind: str = "variable") -> Exception:
    return WorkflowConfigurationError(
        f"The prompt uses {{{field.name}}}, but there is no {kind} of that name."
        f"{suggestion(field.name, known)} For the braces themselves, write {{{{{field.name}}}}}."
    )


def fill(
    template: str,
    namespace: Mapping[str, Any],
    show: Callable[[Any], str],
    columns: Collection[str] = (),
) -> str:
    """One pass, so braces in a value stay as they are."""

    def text_of(field: Field) -> Any:
        if field.name not in namespace:
            raise unknown_name(field, [name for name in namespace if not name.startswith("_")])
        return field.shown(namespace[field.name], show)

    pieces = parse(template, namespace, columns)
    return "".join(piece if isinstance(piece, str) else text_of(piece) for piece in pieces)
