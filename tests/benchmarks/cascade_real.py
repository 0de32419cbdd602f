"""`map(agree=)` with a real model: `python -m tests.benchmarks.cascade_real FOLDER`.

FOLDER has clinc-domains.csv. After the certified batch the model is asked about every row, to find
the true agreement. Replies are stored, so it can be stopped and started again.
"""

import asyncio
import sys
from pathlib import Path
from typing import Literal

import pandas as pd

from cascade_nb import Agent
from cascade_nb.blocks import as_text
from cascade_nb.operations.certify.certificate import CertifiedProgress
from cascade_nb.operations.certify.panel import panel
from tests.benchmarks.cascade_cases import CACHE

ROWS = 1000
Topic = Literal["money", "travel", "food", "other"]


async def main(folder):
    messages = pd.read_csv(folder / "clinc-domains.csv")[:ROWS]
    agent = Agent(
        model="local/360m",
        instructions="Say what the message is about.",
        replay=CACHE / "certified.sqlite",
    )

    def show(event):
        if isinstance(event, CertifiedProgress) and event.stage in ("done", "unfinished"):
            print(as_text(panel(event)), flush=True)

    labels = await agent.map(messages, "{text}", output=Topic, agree=0.95, on_event=show)
    if not labels.attrs["cascade"]["certificate"]:
        return
    print(pd.crosstab(labels.output, labels.source), flush=True)
    every = await agent.map(messages, "{text}", output=Topic)
    print(f"Finished: {(every.status == 'completed').sum()} of {ROWS}")
    if (every.status == "completed").all():
        print(f"True agreement: {(labels.output == every.output).mean():.1%}")
        print(pd.crosstab(every.output, labels.output), pd.crosstab(messages.label, every.output))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
