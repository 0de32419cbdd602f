"""Each row's prompt, from a template that is read and checked once."""

import copy
import inspect
import os
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, Mapping, Sized
from contextlib import suppress
from datetime import date
from itertools import product
from numbers import Number
from pathlib import PurePath
from typing import Any, NamedTuple

from cascade_nb.batch.rows import Rows
from cascade_nb.blocks import Cell
from cascade_nb.core.checks import require
from cascade_nb.core.content import File
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.files import as_file
from cascade_nb.values.prompt import Prompt, PromptValues
from cascade_nb.values.render import is_instance, render
from cascade_nb.values.template import Field, MissingValue, Unfilled, parse, unknown_name

# If none of this many rows can fill a prompt, the prompt is at fault, and not the rows.
_ROWS_TRIED = 100
_SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".tif", ".tiff", ".bmp")


class Sketch(NamedTuple):
    """What can be told of a row's prompt without making it."""

    #: The characters of the row's own text.
    size: int
    #: Equal for rows with the same prompt.
    key: Hashable


class Prompts:
    """Raises if the template is one that no row could use."""

    def __init__(self, template: str, rows: Rows, variables: Mapping[str, Any], limit: int) -> None:
        if not isinstance(template, str) or not template.strip():
            raise WorkflowConfigurationError("The prompt is empty. Write one that uses {column}.")
        require(
            isinstance(variables, Mapping),
            f"variables must be a dict, not a {type(variables).__name__}.",
        )
        self.template, self.rows, self._limit = template, rows, limit
        #: The text of each value that is the same for every row, such as a codebook.
        self.shared: dict[str, str] = {}
        self._shared_files: dict[Field, Any] = {}
        #: The columns that a shared value shows in full to every row.
        self.shown_whole: list[Any] = []
        has_columns = bool(len(rows) or rows.columns)
        known = ChainMap[str, Any]({"row": None}, variables)  # type: ignore[arg-type]
        pieces = parse(template, known, rows.columns) if has_columns else []
        self._pieces = [self._settled(piece, variables) for piece in pieces]
        self.unfilled = list(dict.fromkeys(one for one in pieces if isinstance(one, Unfilled)))
        own = (one for one in self._pieces if isinstance(one, Field) and self._is_own(one))
        #: The fields that differ from row to row.
        self.fields = list(dict.fromkeys(own))
        if has_columns:
            self._check()

    def _is_own(self, field: Field) -> bool:
        return field.name in self.rows.columns or field.name == "row"

    def _settled(self, piece: str | Field, variables: Mapping[str, Any]) -> str | Field:
        if isinstance(piece, str) or self._is_own(piece):
            return piece
        if piece.name not in variables:
            raise unknown_name(piece, list(map(str, self.rows.columns)), "column or variable")
        value = piece.shown(variables[piece.name], lambda value: as_file(value) or value)
        if self.rows.is_missing(value):
            raise WorkflowConfigurationError(f"The prompt's {{{piece.text}}} is {value!r}. Set it.")
        self._refuse_whole_column(piece, variables[piece.name], value)
        self.shown_whole += self.rows.columns_within(value)
        values = PromptValues(self._limit)
        text = values.show(value)
        if values.portions:
            raise WorkflowConfigurationError(
                f"Every row would get only part of {{{piece.text}}} ({values.portions[0]}), so "
                "nothing was sent. Raise max_result_chars (--max-result-chars), or shorten it; "
                "give a long table as text, with to_csv()."
            )
        if values.files:
            self._shared_files[piece] = value
            return piece
        self.shared[piece.text] = text
        return text

    def _refuse_whole_column(self, field: Field, table: Any, value: Any) -> None:
        if not field.steps or isinstance(value, str):
            return
        if (column := field.steps[0][1]) in self.rows.columns_within(table):
            is_whole = len(field.steps) == 1 or (
                isinstance(value, Sized) and len(value) == len(self.rows.frame)
            )
            require(
                not (is_whole or callable(value)),
                f"The prompt's {{{field.text}}} would send the whole column to every row. For the "
                f"row's own value, write {{{column}}}. To send them all, put them in a variable.",
            )

    def _check(self) -> None:
        if not self.fields:
            names = ", ".join(map(str, list(self.rows.columns)[:20]))
            raise WorkflowConfigurationError(
                "The prompt uses no column, so every row would ask the same. Write {column}. "
                f"The columns are: {names}."
            )
        mistake = None
        for row in range(min(len(self.rows), _ROWS_TRIED)):
            try:
                self.fill(row)
                return
            except WorkflowConfigurationError as error:
                mistake = error
            except MissingValue:
                continue
        if mistake:
            raise mistake

    def over(self, rows: Rows) -> "Prompts":
        """The same template, for other rows of the same table."""
        prompts = copy.copy(self)
        prompts.rows = rows
        return prompts

    def uses(self, column: Any) -> bool:
        """Whether the model would see this column."""
        return _shows(self.fields, column, self.rows.columns)

    def names_files(self) -> str | None:
        """A field that holds paths of images or PDFs, which were probably meant to be sent."""
        for row, field in product(range(min(len(self.rows), _ROWS_TRIED)), self.fields):
            with suppress(MissingValue, WorkflowConfigurationError):
                value = self._value(field, row)
                # Beside other values, a name in a string is more likely a label for them.
                is_file = isinstance(value, str) and len(self.fields) == 1 and os.path.isfile(value)
                if (is_file or isinstance(value, PurePath)) and str(value).lower().endswith(
                    _SUFFIXES
                ):
                    return str(field.text)
        return None

    def fill(self, row: int) -> tuple[Prompt, bool]:
        """The prompt, and whether a value was cut. Raises `MissingValue` if the row lacks one."""
        own = dict(zip(self.fields, self._values(row), strict=True))
        values = PromptValues(self._limit)
        texts = []
        for piece in self._pieces:
            if isinstance(piece, str):
                texts.append(piece)
            elif piece in own:
                bare = piece._replace(steps=())  # Its value is read already.
                texts.append(bare.shown(own[piece], lambda value: values.show(_sendable(value))))
            else:
                texts.append(values.show(self._shared_files[piece]))
        return values.prompt("".join(texts)), bool(values.portions)

    def _values(self, row: int) -> list[Any]:
        values = [self._value(field, row) for field in self.fields]
        # A number or a date only describes the text. Other text, or a picture, is content.
        content = [value for value in values if not isinstance(value, Number | date)]
        if content and all(isinstance(value, str) and not value.strip() for value in content):
            blank = next(f for f, v in zip(self.fields, values, strict=True) if v is content[0])
            raise MissingValue(f"The row's {{{blank.text}}} is blank.")
        return values

    def _value(self, field: Field, row: int) -> Any:
        is_column = field.name in self.rows.columns
        root = self.rows.value(row, field.name) if is_column else self.rows[row]
        unformatted = (
            field._replace(conversion=None, spec=None) if field.spec or field.conversion else field
        )
        value = unformatted.shown(root, lambda value: value, self.rows.is_missing)
        if field.steps and inspect.isroutine(value) and hasattr(value, "__self__"):
            raise WorkflowConfigurationError(
                f"The prompt's {{{field.text}}} is a method, and nothing in braces is called. "
                "Compute a new column first, and name that."
            )
        return value

    def sketch(self, row: int) -> Sketch | None:
        """None if the row has no prompt."""
        try:
            values = self._values(row)
        except (MissingValue, WorkflowConfigurationError):
            return None
        size = sum(min(len(value), self._limit) for value in values if isinstance(value, str))
        is_plain = all(isinstance(value, str | Number) for value in values)
        return Sketch(size, tuple(values) if is_plain else row)

    def previews(self, row: int, limit: int) -> list[Cell]:
        """The row's inputs in brief, one for each of `fields`."""
        previews = [Cell("")] * len(self.fields)
        for index, field in enumerate(self.fields):
            with suppress(Exception):  # The row's own error says what is wrong with it.
                previews[index] = preview(self._value(field, row), limit)
        return previews


def _shows(fields: Iterable[Field], column: Any, columns: Collection[Any]) -> bool:
    return any(
        field.name == column
        if field.name in columns
        else field.name == "row" and (not field.steps or field.steps[0][1] == column)
        for field in fields
    )


def columns_in(templates: Iterable[Any], columns: list[Any]) -> list[Any]:
    """The columns that any of these templates shows to a model."""
    pieces = (one for text in templates for one in parse(str(text), {"row"}, columns))
    fields = [one for one in pieces if isinstance(one, Field)]
    return [column for column in columns if _shows(fields, column, columns)]


def _sendable(value: Any) -> Any:
    """A picture as a file. As text, every row's would be the same few words."""
    if type(value) in (str, int, float):
        return value
    if (
        type(value).__module__ == "numpy"
        and getattr(value, "ndim", 1) == 0
        and value.dtype.kind in "iu"
    ):
        return int(value)  # It reads the same, and takes the quick way through rendering.
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # As Hugging Face stores it.
        return File(value["bytes"] or value["path"])
    if isinstance(value, bytes | bytearray) and not _is_text(value):
        return File(bytes(value))
    is_picture = is_instance(value, "IPython.core.display", "Image", "SVG") or is_instance(
        value, "plotly.basedatatypes", "BaseFigure"
    )
    if is_picture and as_file(value) is None:
        raise TypeError(f"this {type(value).__name__} has no pixels to send; use File(path)")
    return value


def _is_text(data: bytes | bytearray) -> bool:
    try:
        return not data.decode().startswith("%PDF-")
    except UnicodeDecodeError:
        return False


def preview(value: Any, limit: int) -> Cell:
    if file := as_file(_sendable(value)):
        return Cell(file.name or ("[PDF]" if file.is_pdf else "[image]"), file=file)
    return Cell(one_line(value if isinstance(value, str) else render(value, 1200).text, limit))
