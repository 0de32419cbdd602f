"""A `RunResult` as JSON, for another process. The names of the classes and fields are a format."""

import base64
import dataclasses
import io
import json
from contextlib import suppress
from typing import Any

from cascade_nb.assembly.lineage import Unavailable
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.content import File
from cascade_nb.core.messages import Anchor, Message, Native, Reply, Status, Usage
from cascade_nb.core.result import RunResult
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.core.text import digest
from cascade_nb.exceptions import WorkflowConfigurationError

FORMAT, VERSION = "cascade-nb run", 1
_EVENTS = [one for one in vars(ev).values() if isinstance(one, type) and issubclass(one, ev.Event)]
#: Reading makes objects of these classes alone, so a file can run no code.
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in [RunResult, Message, Reply, ToolCall, ToolResult, Usage, Native, Anchor, *_EVENTS]
}
_NOT_CARRIED = Unavailable("JSON cannot carry them")


def to_json(result: RunResult) -> str:
    run = _written(result)
    return json.dumps({"format": FORMAT, "version": VERSION, "sha256": digest(run), "run": run})


def from_json(text: str | bytes) -> RunResult:
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if document["format"] == FORMAT and document["version"] > VERSION:
            raise WorkflowConfigurationError(
                f"This run was saved in format {document['version']}, which is newer than this "
                f"release's {VERSION}. Upgrade cascade-nb."
            )
        if document["format"] != FORMAT or document["sha256"] != digest(document["run"]):
            raise ValueError("it differs from what was saved")
        if not isinstance(result := _read(document["run"]), RunResult):
            raise ValueError("it holds no run")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is not a saved run"
        raise WorkflowConfigurationError(
            f"This is not the intact text of `result.to_json()` ({cause}). Pass the text itself, "
            "unedited, and not a file's name."
        ) from None
    return result


def _plain(value: Any, otherwise: Any) -> Any:
    """The value, if JSON gives it back unchanged."""
    with suppress(Exception):  # Comparing runs the value's own code.
        if (carried := json.loads(json.dumps(value, allow_nan=False))) == value:
            return carried
    return otherwise


def _answer(output: Any) -> Any:
    import pydantic_core

    return pydantic_core.to_jsonable_python(output, inf_nan_mode="null", serialize_unknown=True)


def _fields(value: Any) -> dict[str, Any]:
    """The fields that differ from their defaults, with users' objects as JSON can hold them."""
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    kind = next(kind for kind in type(value).__mro__ if kind in _CLASSES.values())
    fields = {
        one.name: getattr(value, one.name)
        for one in dataclasses.fields(kind)
        if getattr(value, one.name) is not one.default
    }
    if isinstance(value, RunResult):
        variables = {name: _plain(one, _NOT_CARRIED) for name, one in value.variables.items()}
        fields |= {"output": _answer(value.output), "variables": variables, "script": value.code}
        fields["output_type"] = value.output_type and str(value.output_type)
    elif isinstance(value, ToolResult):
        fields |= {"result": _plain(value.result, value.seen), "exception": None}
    elif isinstance(value, Reply):
        fields["output"] = _answer(value.output)
    return fields


def _written(value: Any) -> Any:
    """Each object is `{its class: its content}`, so that a user's dict cannot pass for one."""
    if isinstance(value, Status):
        return {"Status": value.value}
    if isinstance(value, str):
        return hide_secrets(value)
    if isinstance(value, File):
        return {"File": [value.name, value.digest, base64.b64encode(value.data).decode()]}
    if isinstance(value, Unavailable):
        return {"Unavailable": value.why}
    if kind := next((one for one in type(value).__mro__ if one in _CLASSES.values()), None):
        return {kind.__name__: {name: _written(one) for name, one in _fields(value).items()}}
    if isinstance(value, dict):  # As pairs, since a database may put an object's keys in order.
        return {"dict": [[_written(key), _written(one)] for key, one in value.items()]}
    if isinstance(value, list | tuple):
        items = list(map(_written, value))
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    return value if isinstance(value, int | float | None) else None


def _file(name: str, sha256: str, encoded: str) -> File:
    """A file keeps its digest, which is part of its request's key."""
    file = File(data := base64.b64decode(encoded))
    if file.digest != sha256:  # It was a PIL image, which is known by its pixels.
        from PIL import Image

        file = File(Image.open(io.BytesIO(data)))
    file.name, file.digest = name, sha256
    return file


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read, value))
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    match kind:
        case "Status":
            return Status(content)
        case "File":
            return _file(*content)
        case "Unavailable":
            return Unavailable(content)
        case "dict":
            return dict(_read(content))
        case "tuple":
            return tuple(_read(content))
        case "bytes":
            return base64.b64decode(content)
    return _CLASSES[kind](**{name: _read(one) for name, one in content.items()})
