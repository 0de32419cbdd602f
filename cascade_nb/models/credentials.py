"""Finding a model's key and address, and keeping secrets out of messages."""

import asyncio
import importlib
import inspect
import os
import re
import sys
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlsplit

from cascade_nb.core.secrets import HIDDEN, hide_secrets, note_secrets
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ProviderAccessError, ProviderConfigurationError
from cascade_nb.models.config import ModelConfig, with_default_path


def key_source(config: ModelConfig) -> str:
    if config.client is not None:
        return "client="
    variable = config.api_key_name or config.preset.key_variable
    source = variable if variable and not config.api_key else "api_key= (or --api-key-name)"
    return f"{source}, and headers=" if config.headers else source


def find_address(config: ModelConfig) -> str:
    """A provider with no address of its own, such as Azure, keeps it beside the key."""
    variable = config.preset.url_variable or ""
    address = config.address or with_default_path(_saved(variable, {}).strip(), config.preset)
    if not re.match(r"https?://[^/\s]+", address):
        raise ProviderConfigurationError(
            f"{config.label} needs an address that starts with https://. Set {variable} in the "
            "environment or in a .env file, or give base_url= (--api-base)."
        )
    return address


def find_key(config: ModelConfig, from_colab: dict[str, str] | None = None) -> str:
    """The key, or "" for a server that needs none and for a key that a function gives.

    `from_colab` keeps what Colab has answered, since each question goes to the browser.
    """
    if config.client is not None or callable(config.api_key):
        return ""
    variable = config.api_key_name or config.preset.key_variable
    key = config.api_key or (
        variable and _saved(variable, {} if from_colab is None else from_colab)
    )
    key = (key or "").strip()
    # A gateway may know its callers by a header alone.
    is_needed = config.preset.needs_key and not (config.headers and config.base_url)
    if not key and (is_needed or config.api_key_name):
        places = "the environment or in a .env file"
        if "google.colab" in sys.modules:
            places = "Colab's Secrets, with notebook access turned on"
        raise ProviderConfigurationError(
            f"{config.label} needs a key. Set {variable} in {places}, "
            "or use the model `local`, which needs none."
        )
    return _checked(key, config)


async def current_key(config: ModelConfig, from_colab: dict[str, str]) -> str:
    """The key for one request. A failure here is free, since nothing has been sent."""
    try:
        if not callable(config.api_key):
            return find_key(config, from_colab)
        key = await asyncio.to_thread(config.api_key)  # Fetching a token takes a round trip.
        key = await key if inspect.isawaitable(key) else key
        if not (isinstance(key, str) and key.strip()):
            raise ProviderConfigurationError(
                f"The api_key function of {config.label} must return the key as text, "
                f"not {'empty text' if isinstance(key, str) else f'a {type(key).__name__}'}."
            )
        return _checked(key.strip(), config)
    except ProviderConfigurationError as error:
        message = str(error)
    except Exception as error:
        cause = one_line(f"{type(error).__name__}: {error}", 300)
        message = f"The api_key function of {config.label} raised {cause}"
    raise ProviderAccessError(message)


def _checked(key: str, config: ModelConfig) -> str:
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise ProviderConfigurationError(
            f"The key in {key_source(config)} holds a space, a line break or a character that is "
            "not ASCII. Copy it again."
        )
    return key


def _saved(variable: str, from_colab: dict[str, str]) -> str:
    if value := os.environ.get(variable) or _from_dotenv(variable):
        return value
    if variable not in from_colab:
        from_colab[variable] = _from_colab(variable)
    return from_colab[variable]


def _from_dotenv(variable: str) -> str | None:
    import dotenv

    path = dotenv.find_dotenv(usecwd=True)
    try:
        values = dotenv.dotenv_values(path, encoding="utf-8-sig") if path else {}
    except (UnicodeError, OSError) as error:
        raise ProviderConfigurationError(
            f"{path} cannot be read as UTF-8 text ({type(error).__name__}). Save it as UTF-8."
        ) from None
    note_secrets(values)
    return values.get(variable)


def _from_colab(variable: str) -> str:
    if "google.colab" not in sys.modules:
        return ""

    try:
        return str(importlib.import_module("google.colab.userdata").get(variable) or "")
    except Exception:  # No such secret, no access to it, or no browser to ask.
        return ""


def redacted(text: str, base_url: str, header_values: Iterable[str]) -> str:
    """`text` without any secret of the headers or the address, which servers echo in errors."""
    address = urlsplit(base_url)
    secrets = [address.password or "", *dict(parse_qsl(address.query)).values()]
    for value in header_values:
        secrets += [value, value.partition(" ")[2]]  # As in "Bearer TOKEN".
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 4:
            text = text.replace(secret, HIDDEN)
    return hide_secrets(text)
