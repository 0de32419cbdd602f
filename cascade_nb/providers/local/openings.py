"""The model's state after a prompt's fixed opening, kept on disk so that no kernel reads it again.

An opening holds the recipe's lessons alone, and nothing of the user's.
"""

import secrets
from contextlib import suppress

from cascade_nb.core.events import Emit, Progress
from cascade_nb.core.keys import key_of
from cascade_nb.providers.local.completion import connection, generate
from cascade_nb.providers.local.server import Server
from cascade_nb.providers.local.weights import openings_folder

#: There is room for each of today's openings, so those that go are of earlier releases.
_MOST_STATES = 12


async def load_opening(server: Server, opening: str, emit: Emit) -> None:
    if opening in server.openings:
        return
    path = openings_folder() / f"{key_of(server.version, opening)[:16]}.state"
    if await _on_slot(server, "restore", path.name) is None:
        emit(Progress("The model is reading its worked examples, once on this machine."))
        read = await generate(server, opening, n_predict=1)
        partial = path.with_suffix(f".{secrets.token_hex(4)}")
        try:
            # Another request may have taken the slot in between.
            if await _on_slot(server, "save", partial.name) == read.usage.input_tokens:
                partial.replace(path)
                _forget_the_oldest()
        finally:
            if partial.exists():
                partial.unlink()
    server.openings.add(opening)


def _forget_the_oldest() -> None:
    with suppress(OSError):  # Another kernel may be reading or removing one.
        states = sorted(openings_folder().glob("*.state"), key=lambda one: one.stat().st_mtime)
        for state in states[:-_MOST_STATES]:
            state.unlink()


async def _on_slot(server: Server, action: str, filename: str) -> int | None:
    """The tokens saved or restored. It is only a cache, so a failure is no error."""
    async with connection(server) as client:
        response = await client.post(f"/slots/0?action={action}", json={"filename": filename})
    if response.is_error:
        return None
    return int(response.json()["n_saved" if action == "save" else "n_restored"])
