"""A model's GGUF: downloaded and converted once, then found in the cache."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.providers.local.catalogue import Bundled, HubFile, checked_gguf

Report = Callable[[str, float | None], None]

OTHER_MODELS = "Pick another model with --model or $CASCADE_MODEL."
_OTHER_FOLDER = "Make room, or set the environment variable XDG_CACHE_HOME to another folder."


def cache_folder() -> Path:
    """$XDG_CACHE_HOME moves it on every system, as it moves Hugging Face's cache."""
    chosen = os.environ.get("XDG_CACHE_HOME")
    return Path(chosen, "cascade-nb") if chosen else user_cache_path("cascade-nb")


def openings_folder() -> Path:
    return cache_folder() / "openings"


def ensure_weights(model: Bundled | HubFile | Path, report: Report) -> Path:
    if isinstance(model, Path):
        return model
    cache = cache_folder()
    if isinstance(model, HubFile):
        target = cache / "hub" / model.repository / model.file
        if not target.exists():
            target = _in_hub_cache(model.repository, model.file, None) or target
    else:
        target = cache / f"{model.name}-{model.revision[:8]}-{model.quantization}.gguf"
    try:
        if not target.exists():
            _build(model, target, report)
    except OSError as error:
        raise ProviderConfigurationError(
            f"Cannot write {target}: {error.strerror or error}. {_OTHER_FOLDER}"
        ) from None
    return checked_gguf(target)


def _build(model: Bundled | HubFile, target: Path, report: Report) -> None:
    from filelock import FileLock

    downloads = target.with_suffix(".download")
    target.parent.mkdir(parents=True, exist_ok=True)
    report(f"Preparing {_sized(model)}, once. {OTHER_MODELS}", None)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        downloads.mkdir(exist_ok=True)
        if isinstance(model, HubFile):
            _fetch(model, [model.file], downloads, report)
            (downloads / model.name).replace(target)
        else:
            _convert(model, _sources(model, downloads, report), target, report)
        shutil.rmtree(downloads)


def _sized(model: Bundled | HubFile) -> str:
    return (
        f"{model.name} ({model.download_gb} GB to download)"
        if isinstance(model, Bundled)
        else model.name
    )


def _in_hub_cache(repository: str, name: str, revision: str | None) -> Path | None:
    """A file that another program has put in Hugging Face's cache is read there."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def _sources(model: Bundled, downloads: Path, report: Report) -> dict[str, Path]:
    cached = {name: _in_hub_cache(model.repository, name, model.revision) for name in model.files}
    found = {name: path for name, path in cached.items() if path}
    missing = [name for name in model.files if name not in found]
    _fetch(model, missing, downloads, report)
    return found | {name: downloads / name for name in missing}


def _fetch(model: Bundled | HubFile, names: Sequence[str], folder: Path, report: Report) -> None:
    from cascade_nb.providers.local.download import Download

    revision, spare = (
        (model.revision, model.converted_gb) if isinstance(model, Bundled) else (None, 0)
    )
    with _explaining_failure(model):
        files = [Download.of(model.repository, name, revision, folder) for name in names]
    total = sum(file.size for file in files)
    needed = total - sum(file.received for file in files) + spare * 1e9
    if (free := shutil.disk_usage(folder).free) < needed:
        raise ProviderConfigurationError(
            f"{model.name} needs {needed / 1e9:.1f} GB in {folder.parent}, which has "
            f"{free / 1e9:.1f} GB free. {_OTHER_FOLDER} {OTHER_MODELS}"
        )
    text = f"Downloading {model.name}, once ({total / 1e9:.1f} GB). {OTHER_MODELS}"
    shown = None

    def report_progress() -> None:
        nonlocal shown
        fraction = round(min(1, sum(file.received for file in files) / max(1, total)), 3)
        if fraction != shown:
            report(text, shown := fraction)

    with _explaining_failure(model):
        for file in files:
            file.finish(report_progress)


@contextmanager
def _explaining_failure(model: Bundled | HubFile) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault, not the network's.
            raise
        if getattr(getattr(error, "response", None), "status_code", 0) in (401, 403, 404):
            remedy = "Check its name, and set $HF_TOKEN if it is private or gated."
        else:
            remedy = "Its first use needs the Hugging Face Hub. Run again to go on from here."
        raise ProviderConfigurationError(
            f"Could not download {_sized(model)} from {model.repository}: "
            f"{type(error).__name__}. {remedy} {OTHER_MODELS}"
        ) from None


def _convert(model: Bundled, sources: dict[str, Path], target: Path, report: Report) -> None:
    from cascade_nb.providers.local.convert import convert

    text = f"Converting {model.name} for the CPU, once. {OTHER_MODELS}"
    # The name is fixed, so the next attempt overwrites what a killed one left.
    partial = target.with_suffix(".partial")
    convert(sources, partial, model.quantization, lambda fraction: report(text, fraction))
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    partial.replace(target)
