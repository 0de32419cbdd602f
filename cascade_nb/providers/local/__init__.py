"""The embedded model, which needs no key."""

from cascade_nb.providers.local.provider import LocalProvider
from cascade_nb.providers.local.server import unload

__all__ = ["LocalProvider", "unload"]
