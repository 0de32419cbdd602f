"""`cascade_nb.spend()`: the spend file as a frame."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

from cascade_nb.budget import spend_file
from cascade_nb.budget.named import current_book
from cascade_nb.budget.spend_file import Charge
from cascade_nb.core.money import to_dollars
from cascade_nb.exceptions import WorkflowConfigurationError

_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}


def spend(since: str | date | timedelta | None = None) -> Any:
    """List what was paid, with a row for each live request in the spend file.

    The file is `.cascade/spend.sqlite`, or the one that `CASCADE_SPEND` names.

    Args:
        since: A span such as "24h", "7d" or "2w", a date such as "2027-01-31", or a `date`,
            `datetime` or `timedelta`. A time with no zone is in UTC. None lists everything.

    Returns:
        A pandas DataFrame, oldest first. `time` is in UTC, and `cost` is in dollars, or NaN for a
        model with no price. `assumed` marks a cost that is the most that the request can have
        cost. `budget` is the named budget that it was sent under, if any.

    Example:
        ```python
        import cascade_nb
        from cascade_nb.testing import ScriptedModel

        agent = cascade_nb.Agent(model=ScriptedModel(["Hello."], price=(2, 10)))
        with cascade_nb.run(budget=1, name="example"):
            result = agent.run_sync("Hi")
        assert cascade_nb.spend("7d").cost.iloc[-1] == result.total_cost
        ```
    """
    try:
        import pandas as pd
    except ImportError:
        raise WorkflowConfigurationError("spend() needs pandas: pip install pandas") from None
    charges = charges_since(since)
    costs = [None if one.cost is None else to_dollars(one.cost) for one in charges]
    return pd.DataFrame(
        {
            "time": pd.to_datetime([round(one.time * 1e6) for one in charges], unit="us", utc=True),
            "model": pd.Series([one.model for one in charges], dtype=str),
            "cost": pd.Series(costs, dtype=float),
            "assumed": pd.Series([one.assumed for one in charges], dtype=bool),
            "budget": pd.Series([one.budget for one in charges], dtype=object),
        }
    )


def charges_since(since: object) -> list[Charge]:
    return current_book().charges(_unix_time(since))


def _unix_time(since: object) -> float:
    given = since
    if since is None:
        return 0
    if isinstance(since, str):
        if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([hdw])", since.strip().lower()):
            return spend_file.now() - float(span[1]) * _SECONDS[span[2]]
        try:
            since = datetime.fromisoformat(since.strip())
        except ValueError:
            since = None
    if isinstance(since, timedelta):
        return spend_file.now() - since.total_seconds()
    if isinstance(since, datetime):
        return since.replace(tzinfo=since.tzinfo or UTC).timestamp()
    if isinstance(since, date):
        return datetime(since.year, since.month, since.day, tzinfo=UTC).timestamp()
    raise WorkflowConfigurationError(
        f"{given!r:.60} is no time to count from. Give a span such as 24h, 7d or 2w, or a date "
        "such as 2027-01-31."
    )
