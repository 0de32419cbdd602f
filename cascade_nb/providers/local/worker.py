"""The child process that fetches a model and serves it on loopback.

It reads its settings from one line of stdin, and writes JSON lines to stdout: progress, then an
address or an error. It ends when stdin closes, so it cannot outlive its parent.
"""

import json
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from cascade_nb.exceptions import CascadeError
from cascade_nb.providers.local.catalogue import find_model
from cascade_nb.providers.local.machine import thread_count
from cascade_nb.providers.local.weights import ensure_weights, openings_folder

_PROMPTS_KEPT_MIB = 512
_ALL_LAYERS = -1


def _tell(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _serve(
    path: Path,
    threads: int,
    key: str,
    window: int,
    slots: int,
    compact_cache: bool,
    flash_attention: bool,
) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.warmup = params.fit_params = False
    params.verbosity = 1
    params.n_parallel = slots
    params.n_ctx = window * slots
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    # A cancelled request is noticed between batches.
    params.n_batch = params.n_ubatch = 32 if compact_cache else 64
    # Mapped weights would count twice, because llama.cpp repacks them.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    if compact_cache:
        params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    if not flash_attention:
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # A lone slot puts its prompt aside when another comes, and takes up the most alike. That copy
    # is spared if the other only adds a word or two.
    params.cache_ram_mib = _PROMPTS_KEPT_MIB if slots == 1 else 0
    params.slot_prompt_similarity = 0.995 if slots == 1 else 0
    with suppress(OSError):  # The cache may be read-only.
        openings_folder().mkdir(parents=True, exist_ok=True)
    params.slot_save_path = f"{openings_folder()}{os.sep}"
    params.n_gpu_layers = _ALL_LAYERS  # A build with no GPU ignores this.
    return xllamacpp.Server(params)


def _run(name: str, **serving: Any) -> None:
    try:
        model, threads = find_model(name), thread_count()
        path = ensure_weights(model, lambda *progress: _tell(progress=progress))
        _tell(progress=[f"Loading {model.name} ({path.stat().st_size / 1e9:.1f} GB)", None])
        server = _serve(path, threads, **serving)
    except CascadeError as error:
        _tell(error=str(error))
        return
    _tell(address=server.listening_address)
    threading.Event().wait()


def _exit_with_parent() -> None:
    # On Windows, a read that waits on stdin blocks each DLL that inspects stdin as it loads, such
    # as numpy's. So the pipe moves to a descriptor that nothing else knows of.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        while os.read(pipe, 1):
            pass
        # On Windows, even os._exit runs each library's clean-up, which can wait for ever.
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    settings = json.loads(input())
    _exit_with_parent()
    _run(**settings)
