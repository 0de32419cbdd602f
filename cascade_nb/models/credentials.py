"""Finding a model's key, and keeping it out of messages."""

import os
from urllib.parse import parse_qsl, urlsplit

from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import ModelConfig


def key_source(config: ModelConfig) -> str:
    variable = config.api_key_name or config.preset.key_variable
    return variable if variable and not config.api_key else "api_key= (or --api-key-name)"


def find_key(config: ModelConfig) -> str:
    """The key, or "" for a server that needs none."""
    variable = config.api_key_name or config.preset.key_variable
    key = config.api_key or (variable and (os.environ.get(variable) or _from_dotenv(variable)))
    key = (key or "").strip()
    if not key and (config.preset.needs_key or config.api_key_name):
        raise ProviderConfigurationError(
            f"{config.label} needs a key. Set {variable} in the environment or in a .env file, "
            "or use the model `local`, which needs none."
        )
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise ProviderConfigurationError(
            f"The key in {key_source(config)} holds a space, a line break or a character that is "
            "not ASCII. Copy it again."
        )
    return key


def _from_dotenv(variable: str) -> str | None:
    import dotenv

    path = dotenv.find_dotenv(usecwd=True)
    try:
        return dotenv.dotenv_values(path, encoding="utf-8-sig").get(variable) if path else None
    except (UnicodeError, OSError) as error:
        raise ProviderConfigurationError(
            f"{path} cannot be read as UTF-8 text ({type(error).__name__}). Save it as UTF-8."
        ) from None


def redacted(text: str, key: str, base_url: str) -> str:
    """`text` without the key or any secret in the address, which servers echo in errors."""
    address = urlsplit(base_url)
    for secret in (key, address.password, *dict(parse_qsl(address.query)).values()):
        if secret and len(secret) >= 4:
            text = text.replace(secret, "[key]")
    return text
