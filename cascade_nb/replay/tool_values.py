"""What the store keeps of a `cache=True` call: its value, and the figures that it showed."""

import base64
import json
import sys
from contextlib import suppress
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.events import Emit, Event, Notice, ToolOutput
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.values.libraries import is_instance
from cascade_nb.values.render import render

#: For one call, as base64.
MOST_FIGURE_BYTES = 1_000_000
MOST_TABLE_BYTES = 50_000_000
_KINDS = ("image/png", "image/jpeg")


class FigureCollector:
    """Passes events on, and collects the images among one call's output."""

    def __init__(self, call: ToolCall, emit: Emit) -> None:
        self._call, self._emit = call, emit
        self._images: list[tuple[str, str]] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, ToolOutput) and event.call_id == self._call.id:
            for kind in [kind for kind in _KINDS if kind in event.data][:1]:
                image = event.data[kind]
                text = image if isinstance(image, str) else base64.b64encode(image).decode()
                self._images.append((kind, text))
        self._emit(event)

    def to_json(self, may_keep: bool) -> dict[str, Any]:
        """The fields to add to the entry. None stands for figures that were not kept."""
        if not self._images:
            return {}
        fits = sum(len(image) for _, image in self._images) <= MOST_FIGURE_BYTES
        return {"figures": self._images if may_keep and fits else None}


def to_json(result: ToolResult) -> dict[str, Any]:
    """The value is kept only if it comes back unchanged. Otherwise its text stands for it."""
    value, entry = result.result, {"seen": result.seen, "portion": result.portion}
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(hide_secrets(json.dumps(value))) == value:
            return {"result": value, **entry}
    table = _packed_table(value)
    return {"result": result.seen, **entry, **({"table": table} if table else {"as_text": True})}


def from_json(
    call: ToolCall, entry: dict[str, Any], created: float
) -> tuple[ToolResult, list[Event]]:
    """The result, and the events that show its figures and say what was not kept."""
    value, is_text = entry["result"], entry.get("as_text", False)
    if "table" in entry:
        try:
            value = _unpacked_table(*entry["table"])
        except ImportError:
            is_text = True
    shown: list[Event] = []
    if is_text:
        text = "is the text that the model saw, since the value itself was not kept"
        shown.append(Notice(f"The cached result of {call.name!r} {text}."))
    if (figures := entry.get("figures", ())) is None:
        shown.append(Notice(f"The figures of {call.name!r} were not kept with its cached result."))
    # They are encoded anew, since a recording can come from anyone and this goes into a page.
    shown += [
        ToolOutput(call.id, {kind: base64.b64encode(base64.b64decode(image)).decode()})
        for kind, image in figures or ()
        if kind in _KINDS
    ]
    fields = {"seen": entry["seen"], "portion": entry["portion"], "cached_at": created}
    return ToolResult.of(call, result=value, **fields), shown


def as_the_model_saw_it(entry: dict[str, Any]) -> dict[str, Any]:
    """The entry without figures, and without any part of the value that the model did not get."""
    seen = entry["seen"]
    is_whole = render(entry["result"], sys.maxsize - 1).text == seen and "table" not in entry
    shared = {"result": entry["result"] if is_whole else seen, "seen": seen}
    shared["portion"] = entry["portion"]
    if entry.get("as_text") or not is_whole:
        shared["as_text"] = True
    return shared | ({"figures": None} if "figures" in entry else {})


def _packed_table(value: Any) -> list[Any] | None:
    """A table in Arrow's format, which holds data alone, where a pickle could hold code."""
    kinds = [("pandas", "DataFrame"), ("pandas", "Series"), ("polars", "DataFrame")]
    kinds += [("polars", "Series"), ("pyarrow", "Table")]
    for library, kind in (one for one in kinds if is_instance(value, *one)):
        with suppress(Exception):  # pyarrow may be missing, and refuses columns in many ways.
            import pyarrow

            frame = value.to_frame() if kind == "Series" else value
            table = pyarrow.table(frame) if library != "polars" else frame.to_arrow()
            if table.nbytes > MOST_TABLE_BYTES:
                return None
            with pyarrow.ipc.new_stream(sink := pyarrow.BufferOutputStream(), table.schema) as file:
                file.write_table(table)
            data = sink.getvalue().to_pybytes()
            name = value.name if kind == "Series" else None
            packed: list[Any] = json.loads(
                json.dumps([library, kind, name, base64.b64encode(data).decode()])
            )
            text, back = data.decode(errors="replace"), _unpacked_table(*packed)
            if hide_secrets(text) == text and type(back) is type(value) and back.equals(value):
                return packed
    return None


def _unpacked_table(library: str, kind: str, name: Any, data: str) -> Any:
    import pyarrow

    table = pyarrow.ipc.open_stream(base64.b64decode(data)).read_all()
    if library == "pandas":
        frame = table.to_pandas().copy()  # Arrow's own memory is read-only.
        return frame.iloc[:, 0].rename(name) if kind == "Series" else frame
    if library == "polars":
        import polars

        frame = polars.DataFrame(table)
        return frame.to_series() if kind == "Series" else frame
    return table
