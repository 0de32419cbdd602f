"""A bundled model's GGUF: downloaded and converted once, then found in the cache."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.local.catalogue import Bundled

Report = Callable[[str, float | None], None]

OTHER_MODELS = "Pick another model with --model or $CASCADE_MODEL."


def ensure_weights(model: Bundled, report: Report) -> Path:
    name = f"{model.name}-{model.revision[:8]}-{model.quantization}.gguf"
    target = user_cache_path("cascade-nb") / name
    if target.exists():
        return target
    try:
        _build(model, target, report)
    except OSError as error:
        raise ProviderConfigurationError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Make room there, or set $XDG_CACHE_HOME to another folder."
        ) from None
    return target


def _build(model: Bundled, target: Path, report: Report) -> None:
    from filelock import FileLock

    from cascade_nb.models.local.convert import convert

    target.parent.mkdir(parents=True, exist_ok=True)
    report(f"Preparing {model.name}, once ({model.download} to download). {OTHER_MODELS}", None)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        source = _download(model, report)
        text = f"Converting {model.name} for the CPU, once. {OTHER_MODELS}"
        # The name is fixed, so the next attempt overwrites what a killed one left.
        partial = target.with_suffix(".partial")
        convert(source, partial, model.quantization, lambda fraction: report(text, fraction))
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)


def _download(model: Bundled, report: Report) -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    from cascade_nb.models.local.convert import SOURCE_FILES

    text = f"Downloading {model.name}, once ({model.download}). {OTHER_MODELS}"

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0))

        @staticmethod
        def status_printer(file: object) -> None:
            """Nothing is printed."""

        def display(self, *_: object, **__: object) -> None:
            if self.total and self.total > 1e8:
                report(text, min(1, self.n / self.total))

    try:
        paths = [
            hf_hub_download(model.repository, name, revision=model.revision, tqdm_class=Bar)
            for name in SOURCE_FILES
        ]
    except Exception as error:
        raise ProviderConfigurationError(
            f"Could not download {model.repository} ({type(error).__name__}). Its first use needs "
            f"the Hugging Face Hub and {model.download} of disk. {OTHER_MODELS}"
        ) from None
    return Path(paths[0]).parent
