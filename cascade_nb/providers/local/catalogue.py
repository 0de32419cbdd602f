"""The bundled models, and how a name picks one of them, a file on the Hub or the user's own."""

import re
from dataclasses import dataclass
from pathlib import Path

from cascade_nb.core.text import suggestion
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.providers.local.machine import memory_bytes

_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Bundled:
    name: str
    repository: str
    #: A commit on the Hub, so that every machine gets the same weights.
    revision: str
    quantization: str
    download_gb: float
    converted_gb: float
    #: The least memory on which it can be the default, beside Jupyter and a kernel with pandas.
    machine_gb: float
    window: int = 4096
    #: What it was trained on.
    longest_window: int = 8192
    files: tuple[str, ...] = (*_DESCRIPTIONS, "model.safetensors")
    #: An 8-bit attention cache takes half the memory, and is slower.
    compact_cache: bool = False
    #: Without that training, a model cannot tell when to make no call, or several.
    trained_on_tools: bool = False
    #: It can read a result and choose another call.
    chains_calls: bool = False


@dataclass(frozen=True)
class HubFile:
    repository: str
    file: str

    @property
    def name(self) -> str:
        return self.file.rpartition("/")[2]


OWN_FILE_WINDOW = 8192

#: The best first.
BUNDLED = {
    "3b": Bundled(
        "SmolLM3-3B",
        "HuggingFaceTB/SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        "Q4_0",
        download_gb=6.2,
        converted_gb=1.9,
        machine_gb=5,
        window=8192,
        longest_window=65536,
        files=(
            *_DESCRIPTIONS,
            "chat_template.jinja",
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
        ),
        trained_on_tools=True,
        chains_calls=True,
    ),
    # It takes 0.1 MB for each token of each of its two slots, and has to fit in Binder's 2 GB.
    "1.7b": Bundled(
        "SmolLM2-1.7B",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
        "Q4_0",
        download_gb=3.4,
        converted_gb=1.0,
        machine_gb=2,
        window=2048,
        compact_cache=True,
        trained_on_tools=True,
    ),
    "360m": Bundled(
        "SmolLM2-360M",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "a10cc1512eabd3dde888204e902eca88bddb4951",
        "Q8_0",
        download_gb=0.7,
        converted_gb=0.4,
        machine_gb=1.3,
    ),
    "135m": Bundled(
        "SmolLM2-135M",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        "Q8_0",
        download_gb=0.3,
        converted_gb=0.1,
        machine_gb=0,
    ),
}


def find_model(name: str) -> Bundled | HubFile | Path:
    """Read what follows `local/`. A bundled model also answers to the label that views show."""
    if name == "default":
        memory = memory_bytes()
        return next(model for model in BUNDLED.values() if model.machine_gb * 1e9 <= memory)
    for size, model in BUNDLED.items():
        if (name.lower() or "1.7b") in (size, model.name.lower()):
            return model
    if name.startswith("hf:"):
        return _hub_file(name)
    if not name.lower().endswith(".gguf"):
        raise ProviderConfigurationError(
            f"There is no local model {name!r}.{suggestion(name.lower(), BUNDLED)} Use "
            f"local/{', local/'.join(BUNDLED)}, local/PATH.gguf or local/hf:OWNER/REPO/FILE.gguf."
        )
    return checked_gguf(Path(name).expanduser().resolve())


def _hub_file(name: str) -> HubFile:
    part = r"\w[\w.+-]*"
    match = re.fullmatch(rf"hf:({part}/{part})/((?:{part}/)*{part}\.gguf)", name, re.IGNORECASE)
    if not match:
        raise ProviderConfigurationError(
            f"{name!r} does not name a file on the Hub. Write local/hf:OWNER/REPO/FILE.gguf."
        )
    return HubFile(*match.groups())


def checked_gguf(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ProviderConfigurationError(
            f"Cannot read {path}: {error.strerror}. Check the path; "
            "an absolute one has two slashes, as in local//models/my.gguf."
        ) from None
    if magic != b"GGUF":
        raise ProviderConfigurationError(
            f"{path} is not a GGUF file. Download it again, or convert it with llama.cpp."
        )
    return path
