"""Which of the notebook's variables a question is offered without being given their names."""

from collections.abc import Mapping
from typing import Any

from cascade_nb.tools.definition import FunctionTool, Tool


def tools_on_offer(namespace: Mapping[str, Any]) -> dict[str, Tool]:
    """By the names of their variables."""
    held = [
        (value.serial, name, value)
        for name, value in list(namespace.items())
        if issubclass(type(value), Tool) and not name.startswith("_")
        if not (isinstance(value, FunctionTool) and value.needs_instance)
    ]
    # The latest definition of a name wins. Sorting keeps a re-run's request the same.
    latest = {tool.name: (name, tool) for _, name, tool in sorted(held, key=lambda h: h[0])}
    return {name: tool for _, (name, tool) in sorted(latest.items())}
