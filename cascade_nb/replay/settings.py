"""What a user says about replay. A run with no store needs no more of this package."""

import os
from dataclasses import dataclass
from pathlib import Path

FOLDER_NAME, FILE_NAME = ".cascade", "replay.sqlite"


@dataclass(frozen=True)
class Replay:
    """Says where an agent's replies are stored, and when a stored one is used.

    Args:
        path: A store, a folder for one, or a recording such as `replies.jsonl`, which is only read.
        mode: `auto`, `fresh`, `only` or `off`. It overrides `CASCADE_REPLAY`, unless that is
            `only`.
        since: A Unix time. What was stored before it is asked again and overwritten.

    Example:
        ```python
        from cascade_nb import Agent, Replay
        from cascade_nb.testing import ScriptedModel

        agent = Agent(model=ScriptedModel(["Hello."]), replay=Replay(mode="fresh"))
        assert not agent.run_sync("Hi").replayed
        ```
    """

    path: str | os.PathLike[str] = Path(FOLDER_NAME, FILE_NAME)
    mode: str | None = None
    since: float = 0


def mode_of_process() -> str:
    return os.environ.get("CASCADE_REPLAY", "").strip().lower() or "auto"


def live_requests_are_forbidden() -> bool:
    return mode_of_process() == "only"
