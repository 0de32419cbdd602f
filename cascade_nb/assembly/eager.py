"""`legacy_eager`: the calls that run before the model is asked."""

import copy
from collections.abc import Mapping, Sequence

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Message
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.tools.definition import Tool


def prompt_parameter(tool: Tool) -> str | None:
    """The parameter that gets the prompt."""
    required: list[str] = tool.input_schema.get("required", [])
    schemas = [tool.input_schema["properties"].get(name, {}) for name in required]
    if len(required) > 1 or any(
        schema.get("type", "string") != "string" or schema.keys() & {"enum", "const", "$ref"}
        for schema in schemas
    ):
        raise WorkflowConfigurationError(
            f"legacy_eager cannot run {tool.name!r}: it requires {', '.join(required)}, and the "
            "prompt can fill only one string. Give the others defaults, or use llm_select."
        )
    return required[0] if required else None


def plan_eagerly(
    tools: Mapping[str, Tool], messages: Sequence[Message]
) -> tuple[dict[str, Tool], list[ToolCall]]:
    """The tools as they run in this mode, and a call to each one that has not finished yet."""
    start = max(index for index, message in enumerate(messages) if message.role == "user")
    prompt, since = messages[start].content, messages[start:]
    ended = {m.call_id for m in since if m.role == "tool" and not m.unfinished}
    finished = {call.name for m in since for call in m.tool_calls if call.id in ended}
    calls = [
        ToolCall("", name, {parameter: prompt} if (parameter := prompt_parameter(tool)) else {})
        for name, tool in tools.items()
        if name not in finished
    ]
    return {name: _with_message(tool, prompt) for name, tool in tools.items()}, calls


def _with_message(tool: Tool, prompt: str) -> Tool:
    if type(tool).bind is not Tool.bind:
        return tool
    # Added after validation, since the tool's schema need not allow it.
    eager = copy.copy(tool)
    vars(eager)["bind"] = lambda payload: tool.bind({"message": prompt, **payload})
    return eager
