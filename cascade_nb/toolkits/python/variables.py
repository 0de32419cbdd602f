"""`result.variables`, and what the user is told of the copies among them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cascade_nb.toolkits.python.scratch import Scratch


class Variables(dict[str, Any]):
    """The names that the model's Python made or changed."""

    #: The namespace behind them. There is none until some code has run.
    scratch: "Scratch | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def note_on_copies(variables: dict[str, Any], held_in: str | None = None) -> str:
    """Names the copies that were changed, and says how to take them from the result `held_in`."""
    scratch = variables.scratch if isinstance(variables, Variables) else None
    names = sorted(scratch.changed & variables.keys()) if scratch else []
    if not names:
        return ""
    take = "; ".join(f'{name} = {held_in or "result"}.variables["{name}"]' for name in names)
    what, yours, them = ("a copy", "is", "it") if len(names) == 1 else ("copies", "are", "them")
    return (
        f"The code changed {what} of {', '.join(names)}. Yours {yours} unchanged. "
        f"To take {them}: `{take}`"
        + ("." if held_in else ", where `result` is this run's result, as from `--out result`.")
    )
