"""Telling a value's library without importing it."""

import sys


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` for a library that may not be imported, in which case no value is from it."""
    loaded = sys.modules.get(module)
    return bool(loaded) and isinstance(value, tuple(getattr(loaded, name, ()) for name in names))
