"""The bundled models, and how a name picks one of them or the user's own file."""

from dataclasses import dataclass
from pathlib import Path

from cascade_nb.core.text import suggestion
from cascade_nb.exceptions import ProviderConfigurationError


@dataclass(frozen=True)
class Bundled:
    name: str
    #: A commit on the Hub, so that every machine gets the same weights.
    revision: str
    download: str
    quantization: str
    window: int
    #: An 8-bit attention cache takes half the memory, and is slower.
    compact_cache: bool = False
    #: Without that training, a model cannot tell when to make no call, or several.
    trained_on_tools: bool = False

    @property
    def repository(self) -> str:
        return f"HuggingFaceTB/{self.name}-Instruct"


#: What SmolLM2 was trained on.
LONGEST_WINDOW = 8192
OWN_FILE_WINDOW = 8192

# The 1.7B takes 0.1 MB for each token of each of its two slots, and has to fit in 2 GB.
BUNDLED = {
    "1.7b": Bundled(
        "SmolLM2-1.7B",
        "31b70e2e869a7173562077fd711b654946d38674",
        "3.4 GB",
        "Q4_0",
        2048,
        compact_cache=True,
        trained_on_tools=True,
    ),
    "360m": Bundled(
        "SmolLM2-360M", "a10cc1512eabd3dde888204e902eca88bddb4951", "0.7 GB", "Q8_0", 4096
    ),
    "135m": Bundled(
        "SmolLM2-135M", "12fd25f77366fa6b3b4b768ec3050bf629380bac", "0.3 GB", "Q8_0", 4096
    ),
}


def find_model(name: str) -> Bundled | Path:
    """Read what follows `local/`. A bundled model also answers to the label that views show."""
    if bundled := BUNDLED.get(name.lower().removeprefix("smollm2-") or "1.7b"):
        return bundled
    if not name.lower().endswith(".gguf"):
        raise ProviderConfigurationError(
            f"There is no local model {name!r}.{suggestion(name.lower(), BUNDLED)} "
            f"Use local/{', local/'.join(BUNDLED)} or local/PATH.gguf."
        )
    path = Path(name).expanduser().resolve()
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
