"""SmolLM3's prompt. It only ever grows at its end, so nothing in it is read twice."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_nb.core.calls import ToolSpec
from cascade_nb.core.messages import WRAP_UP_NOTE, Request
from cascade_nb.core.text import cut_middle
from cascade_nb.providers.local import categories
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, QUERY_TOOL
from cascade_nb.providers.local.lessons import lessons_for
from cascade_nb.providers.local.lessons.parts import Lesson
from cascade_nb.providers.local.schemas import Schema, by_need, simplified
from cascade_nb.providers.local.second_try import with_one_program
from cascade_nb.providers.local.tables import explained, purpose
from cascade_nb.providers.local.turns import HEADER, NO_THOUGHTS, Round, Turn, chat, dumps, turns_of
from cascade_nb.providers.local.written_calls import written

#: The word that each message of the model starts with.
NEED, CALL, ANSWER, GENERAL, IMPOSSIBLE = "Need", "Call", "Answer", "General", "Impossible"
#: The recipe starts a line with this word to tell the model where it stands.
HAVE = "Have"
#: What the lines that are no part of an answer start with. Stored replies may have "Given".
NOTE_OPENINGS = (*(f"{word}:" for word in (NEED, CALL, HAVE, "Given", "Question")), "Result (")

_METHOD = (
    f"Start each reply with {CALL}, {NEED}, {ANSWER}, {GENERAL} or {IMPOSSIBLE}. "
    "Call a tool only if it is made for the question. Only the tools know the user's data. "
    "Never guess an argument: take it from the question or from a result."
)
_LONGEST_REMINDER, _LONGEST_LABEL = 300, 60


def prompt(request: Request) -> str:
    # A reply to a tool lacks the usual opening. That is quicker, but it stops a chain too early.
    reporter = "user" if len(request.tools) > 1 else "tool"
    turns = [*map(with_one_program, turns_of(request.messages))]
    lines = list(_lines(turns, request.tools, request.may_call_tools, reporter))
    if not request.tools:
        system = request.system or "You are a helpful assistant. Answer briefly."
        return chat(HEADER + system, lines, NO_THOUGHTS)
    if request.wrap_up:
        lines.append(("user", WRAP_UP_NOTE))
    setting = f"A new topic. {_tool_list(request.tools)}\n{request.system}".strip() + "\n"
    return chat(HEADER + _METHOD, [*_taught(request), ("user", setting), *lines], NO_THOUGHTS)


def opening(request: Request) -> str:
    return chat(HEADER + _METHOD, _taught(request), NO_THOUGHTS).rpartition("assistant\n")[0]


def _taught(request: Request) -> list[tuple[str, str]]:
    return [line for lesson in lessons_for(request.tools) for line in _lesson_lines(lesson)]


def _lesson_lines(lesson: Lesson) -> Iterator[tuple[str, str]]:
    yield "user", _tool_list(lesson.tools)
    yield from _lines(lesson.turns, lesson.tools, may_call=True, reporter="tool")


def _tool_list(tools: Sequence[ToolSpec]) -> str:
    # Listed first, describe_data is called in the place of a query. The columns are best last.
    ordered = sorted(tools, key=lambda tool: (tool.name == QUERY_TOOL, tool.name == DESCRIBE_TOOL))
    return "Tools:\n" + "".join(f"{_signature(tool)}\n" for tool in ordered)


def _signature(tool: ToolSpec) -> str:
    """A third of the tokens of the JSON Schema, which the grammar enforces anyway."""
    return f"- {tool.name}({_fields(simplified(tool.parameters))}): {tool.description}"


def _fields(schema: Schema) -> str:
    required, optional = by_need(schema)

    def field(name: str, value: Schema) -> str:
        default = "" if value.get("default") is None else f" = {dumps(value['default'])}"
        about = f" ({value['description']})" if value.get("description") else ""
        return f"{name}{'?' * (name in optional)}: {_type(value)}{default}{about}"

    return ", ".join(field(*item) for item in (required | optional).items())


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
    turns: Sequence[Turn], tools: Sequence[ToolSpec], may_call: bool, reporter: str
) -> Iterator[tuple[str, str]]:
    for turn, question, rounds in categories.past_the_look(turns, may_call):
        yield "user", question
        for round in rounds:
            calls = (f"{CALL}: {written(call)}" for call, _ in round.outcomes)
            yield "assistant", "\n".join([round.remark, *calls]).strip()
            if not round.has_results:
                break
            yield from ((reporter, text) for text in results_of(round, tools))
            # Without this it answers whatever the last result answers.
            yield reporter, f"Question: {cut_middle(turn.question, _LONGEST_REMINDER)}"
        if turn.answer:
            yield "assistant", answer_line(turn) if tools else turn.answer


def results_of(round: Round, tools: Sequence[ToolSpec]) -> Iterator[str]:
    """Each result with its tool's purpose, and with its arguments if there are several results."""
    introduced = set()
    for call, result in round.outcomes:
        about = "" if result.is_error or call.name in introduced else purpose(call, tools)
        introduced.add(call.name)
        values = cut_middle(", ".join(map(str, call.arguments.values())), _LONGEST_LABEL)
        label = f" for {values}" if values and len(round.outcomes) > 1 else ""
        yield f"Result{label}{about and f' ({about})'}: {explained(result.content)}"


def answer_line(turn: Turn) -> str:
    return f"{turn.verdict or (ANSWER if turn.rounds else GENERAL)}: {turn.answer}"
