"""Sentence embeddings from a small model on the CPU. Each text's vector is made once, and kept."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cascade_nb.core.text import counted
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.providers.local.machine import thread_count
from cascade_nb.providers.local.weights import cache_folder

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
NAME = f"all-MiniLM-L6-v2-{REVISION[:8]}"
FORMAT_VERSION = 1
WIDTH, MOST_TOKENS = 384, 256
_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_STORED = np.dtype("<f2")
#: The tokenizer reads all of a text before it cuts it, so a long one is shortened first.
_MOST_CHARACTERS = 16 * MOST_TOKENS
#: A batch of this many tokens stays in the processor's cache. Larger ones are slower.
_TOKENS_A_BATCH = 512
_TEXTS_A_PART = 1024

Vectors = NDArray[np.float16]
#: Is told what is being done, and the share that is done. It raises to stop the work.
Report = Callable[[str, float], None]


def vectors_file() -> Path:
    return cache_folder() / "vectors" / f"{NAME}.v{FORMAT_VERSION}.sqlite"


def embed(texts: Sequence[str], report: Report, warn: Callable[[str], None]) -> Vectors:
    """A unit vector for each text. Those that were made before a stop are kept too."""
    texts = [text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
    with closing(_KeptVectors(vectors_file(), warn)) as kept:
        found = kept.get(texts)
        # Texts of like length share a batch, so that little time goes on padding.
        missing = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
        if missing:
            encoder, made = Encoder(model_files(report)), dict[str, Vectors]()
            doing = f"Embedding {counted(len(missing), 'text')}, once"
            done, total = 0, sum(len(text) + 1 for text in missing)
            try:
                report(doing, 0)
                for batch, vectors in encoder.batches(missing):
                    made.update(zip(batch, vectors, strict=True))
                    if len(made) >= _TEXTS_A_PART:
                        found |= made
                        kept.add(made)
                        made = {}
                    done += sum(len(text) + 1 for text in batch)
                    report(doing, done / total)
            finally:
                found |= made
                kept.add(made)
    return np.array([found[text] for text in texts], dtype=np.float16).reshape(-1, WIDTH)


class Encoder:
    def __init__(self, files: Sequence[Path]) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        self._session = onnxruntime.InferenceSession(files[0], options, ["CPUExecutionProvider"])
        # The settings are changed in the JSON, which tokenizers reads alike before and after 1.0.
        settings = json.loads(files[1].read_bytes())
        settings["padding"], settings["truncation"]["max_length"] = None, MOST_TOKENS
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """All the texts, in another order, with their vectors."""
        for start in range(0, len(texts), _TEXTS_A_PART):
            part = texts[start : start + _TEXTS_A_PART]
            ids = [self._tokenizer.encode(text).ids for text in part]
            waiting = sorted(range(len(part)), key=lambda at: -len(ids[at]))
            while waiting:
                size = _TOKENS_A_BATCH // len(ids[waiting[0]])
                batch, waiting = waiting[:size], waiting[size:]
                yield [part[at] for at in batch], self._vectors([ids[at] for at in batch])

    def _vectors(self, texts: Sequence[Sequence[int]]) -> Vectors:
        """The mean of each text's token vectors. The first text is the longest."""
        ids = np.zeros((len(texts), len(texts[0])), dtype=np.int64)
        mask = np.zeros_like(ids)
        for at, tokens in enumerate(texts):
            ids[at, : len(tokens)], mask[at, : len(tokens)] = tokens, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = np.einsum("btw,bt->bw", self._session.run(None, inputs)[0], mask.astype(np.float32))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype=np.float16)


def model_files(report: Report) -> list[Path]:
    """The model and its tokenizer, which are downloaded on first use."""
    folder = cache_folder() / NAME
    files = [folder / Path(name).name for name in _FILES]
    if all(file.exists() for file in files):
        return files
    from filelock import FileLock

    from cascade_nb.providers.local.download import Download

    doing = f"Downloading {REPOSITORY}, once (24 MB)"
    report(doing, 0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "download.lock"):
            parts = [Download.of(REPOSITORY, name, REVISION, folder) for name in _FILES]
            total = max(1, sum(part.size for part in parts))
            for part in parts:
                part.finish(lambda: report(doing, sum(one.received for one in parts) / total))
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise ProviderConfigurationError(
            f"Could not download {REPOSITORY} to {folder}: {cause}. The first use of embed "
            "(--embed) needs the Hugging Face Hub. Run again to go on, or leave it out."
        ) from None
    return files


class _KeptVectors:
    """Vectors by the hash of their text. If the file cannot be used, the work goes on without."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn = path, warn
        self._db: sqlite3.Connection | None = None
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)  # A vector tells of its text.
            self._db = sqlite3.connect(path, timeout=30)
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
            )
        except (sqlite3.Error, OSError) as error:
            self._give_up(error)

    def get(self, texts: Sequence[str]) -> dict[str, Vectors]:
        found: dict[str, Any] = {}
        try:
            query = "SELECT vector FROM vectors WHERE key = ?"
            for text in texts:
                for (vector,) in self._db.execute(query, [_key(text)]) if self._db else ():
                    found[text] = np.frombuffer(vector, _STORED, WIDTH)
        except (sqlite3.Error, ValueError, TypeError) as error:
            self._give_up(error)
        return found

    def add(self, vectors: dict[str, Vectors]) -> None:
        rows = [(_key(text), one.astype(_STORED).tobytes()) for text, one in vectors.items()]
        try:
            if self._db:
                with self._db:
                    self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._warn(
            f"Embeddings are not being kept, since {self._path} cannot be used ({error}). Delete "
            "that file, or set XDG_CACHE_HOME to another folder."
        )
        self.close()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            if self._db:
                self._db.close()
        self._db = None


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
