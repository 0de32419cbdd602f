"""The check for optional libraries."""

from importlib.util import find_spec

from cascade_nb.exceptions import ToolConfigurationError


def require(feature: str, extra: str, *libraries: str) -> None:
    if missing := [library for library in libraries if find_spec(library) is None]:
        raise ToolConfigurationError(
            f"{feature} needs {' and '.join(missing)}. Run: pip install {' '.join(missing)} "
            f'(or, in a clone of Cascade NB: pip install ".[{extra}]").'
        )
