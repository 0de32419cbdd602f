"""`instrument()`: every run's events as OpenTelemetry spans, by the GenAI conventions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.assembly.broadcast import observers
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.money import to_dollars
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.core.text import compact_json
from cascade_nb.toolkits.extras import require

#: Where the conventions' name for a provider is not ours.
_PROVIDER_NAMES = {"gemini": "gcp.gemini", "mistral": "mistral_ai", "azure": "azure.ai.openai"}
_CACHE_ATTRIBUTES = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
)


def instrument(*, content: bool = False, tracer_provider: Any = None) -> Callable[[], None]:
    """Trace all later runs as OpenTelemetry spans. Returns a function that stops that.

    Args:
        content: Whether spans also hold prompts, answers, arguments and results.
        tracer_provider: Where the spans go. By default it is the global provider.

    Example:
        ```python
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        import cascade_nb
        from cascade_nb.testing import ScriptedModel

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        stop = cascade_nb.instrument(tracer_provider=provider)
        cascade_nb.Agent("clerk", model=ScriptedModel("Hello.")).run_sync("Hi")
        stop()
        assert exporter.get_finished_spans()[-1].name == "invoke_agent clerk"
        ```
    """
    require("instrument", "otel", "opentelemetry")
    _uninstrument()
    observers.append(_Tracer(content, tracer_provider))
    return _uninstrument


def _uninstrument() -> None:
    observers[:] = [one for one in observers if not isinstance(one, _Tracer)]


@dataclass
class _Run:
    span: Any
    #: The request whose reply may still come, and when it was settled.
    chat: Any = None
    chat_ended: float | None = None
    tools: dict[str, Any] = field(default_factory=dict)


class _Tracer:
    def __init__(self, content: bool, provider: Any) -> None:
        from opentelemetry import context, trace

        self._trace, self._attach = trace, context.attach
        self._tracer = trace.get_tracer("cascade_nb", tracer_provider=provider)
        self._content = content
        self._runs: dict[str, _Run] = {}

    def __call__(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStarted):
            about: dict[str, Any] = {"gen_ai.agent.name": event.agent, **_model(event.models[-1])}
            span = self._start(None, event, "invoke_agent", event.agent, about)
            self._add_content(span, "gen_ai.input.messages", _messages("user", event.prompt))
            self._runs[event.run_id] = _Run(span)
        elif run := self._runs.get(event.run_id):
            self._on_request(run, event)
            self._on_tool(run, event)
            if isinstance(event, ev.RunFinished):
                run.span.set_attribute("cascade_nb.status", str(event.status))
                failure = "failed" if event.status == "failed" else None
                self._end(self._runs.pop(event.run_id).span, event.time, failure, event.reason)

    def _on_request(self, run: _Run, event: ev.Event) -> None:
        match event:
            case ev.RequestSent() | ev.Replayed():
                self._end_chat(run, event)
                about = _model(event.model)
                about["cascade_nb.replayed"] = isinstance(event, ev.Replayed)
                run.chat = self._start(run, event, "chat", about["gen_ai.request.model"], about)
            case ev.Charged(usage=usage) if run.chat:
                run.chat_ended = event.time
                if event.money is not None:
                    run.chat.set_attribute("cascade_nb.cost", to_dollars(event.money))
                if usage and usage.input_tokens:
                    run.chat.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
                    run.chat.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
                    for name, tokens in zip(_CACHE_ATTRIBUTES, usage[2:], strict=True):
                        run.chat.set_attribute(name, tokens)
                if event.error:
                    self._end_chat(run, event, event.error)
            case ev.Replied(reply) if run.chat:
                run.chat.set_attribute("gen_ai.response.finish_reasons", [reply.finish])
                if reply.served_as:
                    run.chat.set_attribute("gen_ai.response.model", reply.served_as)
                said = _messages("assistant", reply.content, *reply.tool_calls)
                for span in (run.chat, run.span):
                    self._add_content(span, "gen_ai.output.messages", said)
                self._end_chat(run, event)
            case ev.RunFinished():
                self._end_chat(run, event, "failed" if event.status == "failed" else None)

    def _on_tool(self, run: _Run, event: ev.Event) -> None:
        start = functools.partial(self._start, run, event, "execute_tool")
        match event:
            case ev.ToolStarted(call):
                run.tools[call.id] = span = start(call.name, _tool(call.name, call.id))
                # It lasts for the call's own task, so what the tool traces goes under it.
                self._attach(self._trace.set_span_in_context(span))
            case ev.ToolFinished(result):
                name, call_id = result.tool_name, result.call_id
                span = run.tools.pop(call_id, None) or start(name, _tool(name, call_id))
                self._add_content(span, "gen_ai.tool.call.arguments", result.arguments)
                self._add_content(span, "gen_ai.tool.call.result", result.seen)
                self._end(span, event.time, result.error and result.state, result.error)

    def _start(
        self, run: _Run | None, event: ev.Event, operation: str, name: str, about: dict[str, Any]
    ) -> Any:
        place = {"cascade_nb.run_id": event.run_id, "cascade_nb.row": event.row}
        attributes = {"gen_ai.operation.name": operation, **about, **place}
        return self._tracer.start_span(
            f"{operation} {name}",
            self._trace.set_span_in_context(run.span) if run else None,
            self._trace.SpanKind["CLIENT" if operation == "chat" else "INTERNAL"],
            {key: value for key, value in attributes.items() if value is not None},
            start_time=int(event.time * 1e9),
        )

    def _end_chat(self, run: _Run, event: ev.Event, failure: str | None = None) -> None:
        if run.chat:
            self._end(run.chat, run.chat_ended or event.time, failure)
        run.chat = run.chat_ended = None

    def _end(self, span: Any, time: float, failure: str | None, detail: str | None = None) -> None:
        if failure:
            span.set_attribute("error.type", failure)
            detail = hide_secrets(detail) if detail and self._content else None
            span.set_status(self._trace.StatusCode.ERROR, detail)
        span.end(int(time * 1e9))

    def _add_content(self, span: Any, name: str, value: Any) -> None:
        if self._content:
            text = value if isinstance(value, str) else compact_json(value)
            span.set_attribute(name, hide_secrets(text))


def _model(label: str) -> dict[str, Any]:
    provider, _, name = label.partition("/")
    provider = _PROVIDER_NAMES.get(provider, provider)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": name or label}


def _tool(name: str, call_id: str) -> dict[str, Any]:
    return {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}


def _messages(role: str, text: str, *calls: ToolCall) -> list[dict[str, Any]]:
    parts: list[Any] = [{"type": "text", "content": text}] if text else []
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in calls
    ]
    return [{"role": role, "parts": parts}]
