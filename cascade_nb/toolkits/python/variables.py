"""`result.variables`, and what the user is told of the copies among them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cascade_nb.core.events import Event

if TYPE_CHECKING:
    from cascade_nb.toolkits.python.scratch import Scratch


@dataclass(frozen=True, repr=False, eq=False)
class CodeOfCall(Event):
    """The code of a call that read the run's variables, and so holds for this call alone."""

    call_id: str
    tool_name: str
    source: str


class Variables(dict[str, Any]):
    """The names that the model's Python made or changed."""

    #: The namespace behind them. There is none until some code has run.
    scratch: "Scratch | None" = None
    #: The notebook's variable that holds the result, if `--out` named one.
    held_in: str | None = None

    def __bool__(self) -> bool:
        """A follow-up must also take over a changed class or a deleted name, which have no item."""
        return len(self) > 0 or bool(self.scratch and self.scratch.has_unlisted_changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def as_the_run_has_it(variables: dict[str, Any] | None, name: str, value: Any) -> Any:
    """A value of the user's, or what the model's Python has made of it or put under its name."""
    if not variables:
        return value
    if name not in variables and (scratch := getattr(variables, "scratch", None)):
        return next(iter(scratch.changed_copies([value]).values()), value)
    return variables.get(name, value)


def note_holder(result: Any, name: str | None) -> Any:
    """Returns `result`, which from now on is advised by the name that it is kept under."""
    if isinstance(variables := getattr(result, "variables", None), Variables):
        variables.held_in = name
    return result


def _changed(variables: dict[str, Any]) -> list[str]:
    scratch = getattr(variables, "scratch", None)
    return sorted(scratch.changed & variables.keys()) if scratch else []


def note_on_running(variables: dict[str, Any]) -> str:
    """Names the user's variables that the run's code will change."""
    if not (names := ", ".join(_changed(variables))):
        return ""
    return f" It changes your {names}, so run it once, and then the cells below it."


def note_on_copies(variables: dict[str, Any]) -> str:
    """Names the copies that were changed, and says how to take them."""
    if not (names := _changed(variables)):
        return ""
    held_in = getattr(variables, "held_in", None)
    take = "; ".join(f'{name} = {held_in or "result"}.variables["{name}"]' for name in names)
    what, yours, them = ("a copy", "is", "it") if len(names) == 1 else ("copies", "are", "them")
    return (
        f"The code changed {what} of {', '.join(names)}. Yours {yours} unchanged. "
        f"To take {them}: `{take}`"
        + ("." if held_in else ", where `result` is this run's result, as from `--out result`.")
    )
