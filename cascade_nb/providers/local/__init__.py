"""The embedded models, which need no key."""

from cascade_nb.providers.local.server import unload

__all__ = ["unload"]
