"""SmolLM2's two prompts: one that picks tools, and one that answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.history import describe_call
from cascade_nb.core.messages import Message, Request
from cascade_nb.providers.local.known_tools import QUERY_TOOL
from cascade_nb.providers.local.schemas import simplified
from cascade_nb.providers.local.tables import explained, purpose
from cascade_nb.providers.local.turns import Turn, chat, dumps, turns_of

# The wording that the model was trained on, from its card (Hugging Face, Apache-2.0). Shortening
# or reordering it makes the model worse at seeing that no tool fits.
_TRAINED_INSTRUCTIONS = (
    "You are an expert in composing functions. "
    "You are given a question and a set of possible functions. \n"
    "Based on the question, you will need to make one or more function/tool calls "
    "to achieve the purpose. \n"
    "If none of the functions can be used, point it out and refuse to answer. \n"
    "If the given question lacks the parameters required by the function, also point it out.\n\n"
    "You have access to the following tools:\n"
    "<tools>%s</tools>\n\n"
    "The output MUST strictly adhere to the following format, and NO other text MUST be included.\n"
    "The example format is as follows. Please make sure the parameter type is correct. "
    "If no function call is needed, please make the tool calls an empty list '[]'.\n"
    "<tool_call>[\n"
    '{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},\n'
    "... (more tool calls as required)\n"
    "]</tool_call>"
)
_SHORT_INSTRUCTIONS = (
    "You have access to the following tools:\n<tools>%s</tools>\n"
    "Answer each question with a call to the tool that fits it."
)

#: What a list of calls starts with, up to the first tool's name.
NAME_OPENING = '[{"name": "'


def decoy_word(tools: Sequence[ToolSpec]) -> str:
    """The first token of the decoy's name, which no real tool may share."""
    words = ("general", "chat", "talk", "ask")
    return next((w for w in words if not any(t.name.startswith(w) for t in tools)), "")


def tool_prompt(request: Request, trained_on_tools: bool) -> str:
    # It leans to the tools listed first, and most questions about a table need a query.
    tools = list(map(_described, sorted(request.tools, key=lambda t: t.name != QUERY_TOOL)))
    if trained_on_tools:
        system = _TRAINED_INSTRUCTIONS % dumps([*tools, _decoy(request.tools)])
    else:
        system = _SHORT_INSTRUCTIONS % dumps(tools)
    lines = [line for turn in turns_of(request.messages) for line in _tool_lines(turn)]
    return chat(f"{system}\n\n{request.system}", lines) + "<tool_call>"


def _decoy(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    """The model calls something whenever it sees tools, so "no tool" has to be one of them."""
    return {
        "name": f"{decoy_word(tools)}_assistant",
        "description": "Answers general knowledge questions, writes, translates and chats.",
        "parameters": {"question": {"type": "string"}},
    }


def _described(tool: ToolSpec) -> dict[str, Any]:
    schema = simplified(tool.parameters)
    parameters, required = schema.get("properties", {}), schema.get("required", [])
    described = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return described | ({"required": required} if len(required) < len(parameters) else {})


def _tool_lines(turn: Turn) -> Iterator[tuple[str, str]]:
    yield "user", turn.question
    for round in turn.finished_rounds:
        calls = [{"name": call.name, "arguments": call.arguments} for call, _ in round.outcomes]
        yield "assistant", f"<tool_call>{dumps(calls)}</tool_call>"
        if errors := [result.content for _, result in round.outcomes if result.is_error]:
            yield "user", "\n".join([*errors, "Correct the call."])
    if turn.answer:
        yield "assistant", turn.answer


def answer_prompt(request: Request) -> str:
    system = request.instructions or "You are a helpful assistant. Answer briefly."
    lines = [
        line for turn in turns_of(request.messages) for line in _answer_lines(turn, request.tools)
    ]
    return chat(system, lines)


def result_text(call: ToolCall, result: Message, tools: Sequence[ToolSpec]) -> str:
    text = f"{purpose(call, tools)}\n{describe_call(call)} returned:\n{explained(result.content)}"
    return text.lstrip()


def _answer_lines(turn: Turn, tools: Sequence[ToolSpec]) -> Iterator[tuple[str, str]]:
    if turn.rounds:
        earlier = [o for round in turn.rounds[:-1] for o in round.outcomes if not o[1].unfinished]
        shown = earlier + turn.rounds[-1].outcomes
        results = (result_text(*outcome, tools) for outcome in shown)
        if all(result.is_error for _, result in shown):
            ask = f"Tell me why you could not get the answer to this: {turn.question}"
        else:
            ask = f"Use this to answer in a full sentence: {turn.question}"
        yield "user", "\n\n".join([*results, ask])
    else:
        yield "user", turn.question
    if turn.answer:
        yield "assistant", turn.answer
