"""The worked examples that open SmolLM3's prompt: one lesson for each kind of tool on offer.

They are turns of the chat, since the model ignores examples in its instructions.
"""

from collections.abc import Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.known_tools import DATA_TOOLS, PYTHON_TOOL, QUERY_TOOL
from cascade_nb.providers.local.lessons.chains import CHAINS
from cascade_nb.providers.local.lessons.parts import Lesson
from cascade_nb.providers.local.lessons.python import PYTHON
from cascade_nb.providers.local.lessons.sql import SQL


def lessons_for(tools: Sequence[ToolSpec]) -> list[Lesson]:
    names = {tool.name for tool in tools}
    for_tables = [SQL] if QUERY_TOOL in names else [PYTHON] * (PYTHON_TOOL in names)
    has_others = names - DATA_TOOLS - {PYTHON_TOOL}
    return [CHAINS, *for_tables] if has_others or not for_tables else for_tables
