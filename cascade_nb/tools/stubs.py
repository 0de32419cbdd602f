"""Stand-ins for tools in a test. The model sees the same tools, so its replies replay."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

from cascade_nb.tools.definition import Tool


def stubbed(tools: Mapping[str, Tool], stubs: Mapping[str, Any]) -> dict[str, Tool]:
    return {
        name: _stand_in(tool, stubs[name]) if name in stubs else tool
        for name, tool in tools.items()
    }


def _stand_in(tool: Tool, stub: Any) -> Tool:
    def bind(arguments: dict[str, Any]) -> Callable[[], Any]:
        # Each call gets its own copy, so that one case cannot change another's value.
        return functools.partial(stub, **arguments) if callable(stub) else lambda: copy.copy(stub)

    twin = copy.copy(tool)
    # The runner awaits whatever a sync handler returns, so this serves async stubs too.
    vars(twin).update(bind=bind, is_async=False, approval=False, cache=False)
    return twin
