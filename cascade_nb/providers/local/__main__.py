"""`python -m cascade_nb.providers.local [NAME]` prepares a model and prints its GGUF's path."""

import argparse
import asyncio
import sys
from functools import cache

from cascade_nb.exceptions import CascadeError
from cascade_nb.models.config import ModelConfig
from cascade_nb.providers.local.catalogue import BUNDLED, Bundled, find_model
from cascade_nb.providers.local.provider import LocalProvider
from cascade_nb.providers.local.weights import ensure_weights


@cache
def _say_once(text: str, tenths: int | None) -> None:
    print(text if tenths is None else f"{tenths / 10:4.0%} {text}", file=sys.stderr)


def _report(text: str, fraction: float | None) -> None:
    _say_once(text, None if fraction is None else int(fraction * 10))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m cascade_nb.providers.local",
        description="Get a model ready for its first question, and print its GGUF file's path.",
    )
    parser.add_argument(
        "name",
        nargs="?",
        default="default",
        help=f"{', '.join(BUNDLED)} or hf:OWNER/REPO/FILE.gguf; without it, the default model",
    )
    name = parser.parse_args().name
    try:
        model = find_model("" if name == "local" else name.removeprefix("local/"))
        path = ensure_weights(model, _report)
        if isinstance(model, Bundled) and model.chains_calls:
            _report("Reading the worked examples, which can take a few minutes", None)
            asyncio.run(LocalProvider(ModelConfig(model.name, "local")).read_lessons())
        print(path)
    except CascadeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
