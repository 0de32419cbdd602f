"""SmolLM3's prompt. It only ever grows at its end, so nothing in it is read twice."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import WRAP_UP_NOTE, Message, Request
from cascade_nb.core.text import cut_middle
from cascade_nb.providers.local import categories
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, QUERY_TOOL
from cascade_nb.providers.local.lessons import lessons_for
from cascade_nb.providers.local.lessons.parts import Lesson
from cascade_nb.providers.local.schemas import Schema, simplified
from cascade_nb.providers.local.tables import explained, purpose
from cascade_nb.providers.local.turns import Turn, chat, dumps, turns_of
from cascade_nb.providers.local.written_calls import written

#: The word that each message of the model starts with.
GIVEN, GENERAL, IMPOSSIBLE = "Given", "General", "Impossible"
HAVE, NEED, CALL, ANSWER = "Have", "Need", "Call", "Answer"

# The model's own template would add today's date, which no recording could match.
_HEADER = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
_NO_THOUGHTS = "<think>\n\n</think>\n"

_METHOD = (
    "You answer with tools, one call at a time. Only the tools know the user's data. "
    "Never guess an argument: take it from the question or from a result."
)


_ENOUGH = f"{HAVE}: what was asked."
_LONGEST_REMINDER = 300


def prompt(request: Request) -> str:
    lines = list(_lines(turns_of(request.messages), request.tools, request.may_call_tools))
    if not request.tools:
        system = request.system or "You are a helpful assistant. Answer briefly."
        return chat(_HEADER + system, lines, _NO_THOUGHTS)
    if request.wrap_up:
        lines.append(("user", WRAP_UP_NOTE))
    setting = f"A new topic. {_tool_list(request.tools)}\n{request.system}".strip() + "\n"
    return chat(_HEADER + _METHOD, [*_taught(request), ("user", setting), *lines], _NO_THOUGHTS)


def opening(request: Request) -> str:
    """What the prompt starts with for any tools of these kinds."""
    return chat(_HEADER + _METHOD, _taught(request), _NO_THOUGHTS).rpartition("assistant\n")[0]


def _taught(request: Request) -> list[tuple[str, str]]:
    return [line for lesson in lessons_for(request.tools) for line in _lesson_lines(lesson)]


def _lesson_lines(lesson: Lesson) -> Iterator[tuple[str, str]]:
    yield "user", _tool_list(lesson.tools)
    yield from _lines(lesson.turns, lesson.tools, may_call=True)


def _tool_list(tools: Sequence[ToolSpec]) -> str:
    # Listed first, describe_data is called in the place of a query. The columns are best last.
    ordered = sorted(tools, key=lambda tool: (tool.name == QUERY_TOOL, tool.name == DESCRIBE_TOOL))
    return "Tools:\n" + "".join(f"{_signature(tool)}\n" for tool in ordered)


def _signature(tool: ToolSpec) -> str:
    """A third of the tokens of the JSON Schema, which the grammar enforces anyway."""
    return f"- {tool.name}({_fields(simplified(tool.parameters))}): {tool.description}"


def _fields(schema: Schema) -> str:
    def field(name: str, value: Schema) -> str:
        optional = "" if name in schema.get("required", ()) else "?"
        about = f" ({value['description']})" if value.get("description") else ""
        return f"{name}{optional}: {_type(value)}{about}"

    return ", ".join(field(*item) for item in schema.get("properties", {}).items())


def _type(schema: Any) -> str:
    if "enum" in schema or "const" in schema:
        return " | ".join(map(dumps, schema.get("enum") or [schema.get("const")]))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type, choices))
    if schema.get("properties"):
        return f"{{{_fields(schema)}}}"
    if "items" in schema:
        return f"list[{_type(schema['items'])}]"
    kind = schema.get("format") or schema.get("type", "any")
    bounds = "".join(f", {key} {schema[key]}" for key in ("minimum", "maximum") if key in schema)
    return (kind if isinstance(kind, str) else " | ".join(kind)) + (bounds and f" ({bounds[2:]})")


def _lines(
    turns: Sequence[Turn], tools: Sequence[ToolSpec], may_call: bool
) -> Iterator[tuple[str, str]]:
    columns: list[categories.Column] = []
    for turn in turns:
        rounds = turn.finished_rounds if may_call else turn.rounds
        # Any value that it is shown may become a filter, so it sees only those asked about.
        if rounds and rounds[0].remark == categories.LOOKING:
            columns, rounds = categories.seen_in(rounds[:1]), rounds[1:]
        yield "user", categories.with_mentions(turn.question, columns)
        for round in rounds:
            calls = (f"{CALL}: {written(call)}" for call, _ in round.outcomes)
            yield "assistant", "\n".join([round.remark, *calls]).strip()
            if not any(result.content or result.call_id for _, result in round.outcomes):
                break  # A lesson that ends at its call.
            yield from (("user", _result(*outcome, tools)) for outcome in round.outcomes)
            # Without this it answers whatever the last result answers.
            yield "user", f"Question: {cut_middle(turn.question, _LONGEST_REMINDER)}"
        if turn.answer:
            yield "assistant", _answer(turn) if tools else turn.answer


def _result(call: ToolCall, result: Message, tools: Sequence[ToolSpec]) -> str:
    about = "" if result.is_error else purpose(call, tools)
    return f"Result{about and f' ({about})'}: {explained(result.content)}"


def _answer(turn: Turn) -> str:
    if turn.rounds:
        return f"{turn.verdict or _ENOUGH}\n{ANSWER}: {turn.answer}"
    return f"{turn.verdict or GENERAL}: {turn.answer}"
