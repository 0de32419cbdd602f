"""The child process that fetches a model and serves it on loopback.

It reads its settings from one line of stdin, and writes JSON lines to stdout: progress, then an
address or an error. It ends when stdin closes, so it cannot outlive its parent.
"""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from cascade_nb.exceptions import CascadeError, ProviderConfigurationError
from cascade_nb.models.local.catalogue import find_model
from cascade_nb.models.local.weights import ensure_weights


def _tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _thread_count() -> int:
    if chosen := os.environ.get("CASCADE_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ProviderConfigurationError(
                f"$CASCADE_THREADS must be a whole number of at least 1, not {chosen!r}."
            )
        return int(chosen)
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # Threads wait for each other at every layer, so one too many is far worse than one too few.
    return max(1, min(8, cpus // 2))


def _serve(path: Path, key: str, window: int, slots: int, compact_cache: bool) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.warmup = params.fit_params = False
    params.verbosity = 1
    params.n_parallel = slots
    params.n_ctx = window * slots
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _thread_count()
    # A cancelled request is noticed between batches.
    params.n_batch = params.n_ubatch = 32 if compact_cache else 64
    # Mapped weights would count twice, because llama.cpp repacks them.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    if compact_cache:
        params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    params.cache_ram_mib = 0
    return xllamacpp.Server(params)


def _run(name: str, **serving: Any) -> None:
    try:
        model = find_model(name)
        # Unwinding lets huggingface-hub delete a half-finished download.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        if isinstance(model, Path):
            path = model
        else:
            path = ensure_weights(model, lambda *progress: _tell(progress=progress))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _tell(progress=[f"Loading {model.name} ({path.stat().st_size / 1e9:.1f} GB)", None])
        server = _serve(path, **serving)
    except CascadeError as error:
        _tell(error=str(error))
        return
    _tell(address=server.listening_address)
    threading.Event().wait()


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(2)
    os._exit(0)


if __name__ == "__main__":
    settings = json.loads(input())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _run(**settings)
