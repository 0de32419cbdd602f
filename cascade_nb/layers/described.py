"""Telling a view what each step asks, for `%cascade show STEP`."""

import functools
from dataclasses import dataclass

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Asking, ResultReworded
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.core.text import json_bytes


@dataclass
class Described:
    """It is outside replay, so that a step that sent nothing can be shown too."""

    inner: Responder
    provider: Provider

    async def complete(self, request: Request, context: RunContext) -> Reply:
        context.emit(Asking(functools.partial(self._body, request)))
        for call_id, text in self.provider.reworded(request).items():
            context.emit(ResultReworded(call_id, text))
        return await self.inner.complete(request, context)

    def _body(self, request: Request) -> bytes:
        """A scripted model, or one of the user's own, is given the request itself."""
        messages = [
            {"role": one.role, "content": one.content}
            | ({"calls": [{c.name: c.arguments} for c in one.tool_calls]} if one.tool_calls else {})
            for one in request.messages
        ]
        tools = [tool.as_json() for tool in request.tools]
        plain = {"instructions": request.instructions, "tools": tools, "messages": messages}
        return self.provider.body(request) or json_bytes(plain)
