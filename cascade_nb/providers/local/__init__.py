"""The documented way to free the embedded models' memory."""

from cascade_nb.models.local.server import unload

__all__ = ["unload"]
