"""`embed=`: a vector for each row, from the user or from the embedding model."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cascade_nb.batch.job import Job
from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.stage import Stage
from cascade_nb.core.checks import require
from cascade_nb.core.events import Progress
from cascade_nb.operations.certify import embedding
from cascade_nb.toolkits import extras
from cascade_nb.values.frames import label_of


class GivenVectors:
    name = "given"

    def __init__(self, given: Any, stage: Stage) -> None:
        self._table, rows = stage.table, len(stage.table.frame)
        try:
            # A column of lists, in pandas or polars, is not an array of numbers as it stands.
            is_column = len(getattr(given, "shape", ())) == 1
            self._vectors = np.asarray(list(given) if is_column else given, dtype=np.float32)
            shape = f"of the shape {self._vectors.shape}"
        except (TypeError, ValueError):
            self._vectors, shape = np.zeros(0, np.float32), "that is no such array"
        require(
            self._vectors.ndim == 2 and len(self._vectors) == rows and self._vectors.shape[1],
            f"embed takes True, or an array of numbers with one vector for each of the {rows:,} "
            f"rows. This is a {type(given).__name__} {shape}.",
        )

    def of(self, positions: Sequence[int]) -> NDArray[Any]:
        vectors = self._vectors[[self._table.places[position] for position in positions]]
        if len(broken := np.asarray(positions)[~np.isfinite(vectors).all(axis=1)]):
            row = label_of(self._table.label(int(broken.min())))
            require(False, f"embed's vector for row {row} has a NaN or an infinity. Replace it.")
        return vectors

    def stop(self) -> None:
        """There is no work to stop."""


class ModelVectors:
    """`of` runs on the method's thread, and reports to the job on its loop."""

    name = embedding.REPOSITORY

    def __init__(self, job: Job, stage: Stage) -> None:
        extras.require("embed (--embed)", "embed", "onnxruntime", "tokenizers")
        self._job, self._stage, self._loop = job, stage, asyncio.get_running_loop()
        self._stopped, self._shown = threading.Event(), ("", 0.0)

    def of(self, positions: Sequence[int]) -> NDArray[Any]:
        """Only a row's own values are read, so that another wording of the prompt costs nothing."""
        stage = self._stage
        template = "\n".join(f"{{{field.text}}}" for field in stage.prompts.fields)
        own, texts = Prompts(template, stage.table, {}, stage.plan.max_result_chars), []
        for position in positions:
            prompt = own.fill(position)[0]
            parts = [prompt] if isinstance(prompt, str) else prompt
            texts.append("".join(part for part in parts if isinstance(part, str)))
        return embedding.embed(texts, self._report, self._job.warn)

    def stop(self) -> None:
        self._stopped.set()

    def _report(self, doing: str, share: float) -> None:
        if self._stopped.is_set():
            raise asyncio.CancelledError
        if self._shown != (now := (doing, round(share, 2))) and self._job.settings["progress"]:
            self._shown = now
            self._loop.call_soon_threadsafe(self._show, Progress(*now))

    def _show(self, progress: Progress) -> None:
        if not self._stopped.is_set():
            self._job.emit(progress)


def vectors_for(embed: Any, job: Job, stage: Stage) -> GivenVectors | ModelVectors | None:
    if embed is None or isinstance(embed, bool | np.bool_):
        return ModelVectors(job, stage) if embed else None
    return GivenVectors(embed, stage)
