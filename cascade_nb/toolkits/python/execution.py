"""Running one piece of a model's code, so that whatever it does ends as a value or an error."""

import ast
import builtins
import getpass
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any
from unittest import mock

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import CodePartlyRan
from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.python.figures import collecting_figures
from cascade_nb.toolkits.python.scratch import borrowing, names_in, snapshot
from cascade_nb.values.printed import Printed

MOST_CODE = 100_000
MOST_PRINTED = 1_000_000
_PASSED_ON = 10_000
_FILE_NAME = "<run_python>"
# The streams, `input` and pyplot belong to the whole process.
_one_at_a_time = threading.RLock()


class PythonError(Exception):
    """The model's code failed. The message has the line and the cause."""


class _Refused(BaseException):
    """The code's own `except Exception` cannot swallow it."""


def execute(
    source: str, scratch: dict[str, Any], variables: Mapping[str, Any], context: RunContext
) -> Printed:
    tree, printed, finished = _parsed(source), _Printed(), 0
    try:
        with (
            _one_at_a_time,
            borrowing(scratch, variables, tree),
            printed.collecting(),
            collecting_figures(source, context) as figures,
            _without_console(),
        ):
            for statement in tree.body:
                figures.value = _run(statement, scratch, is_last=statement is tree.body[-1])
                finished += 1
    except BaseException as error:
        if finished:  # Later calls may rest on these lines, so the run's code needs them.
            context.emit(CodePartlyRan(_through(source, tree.body[finished - 1])))
        if not isinstance(error, Exception | SystemExit | KeyboardInterrupt | _Refused):
            raise  # A time-out or a stop.
        raise PythonError(_explained(error, source, printed.text)) from error
    return Printed("\n".join(filter(None, [printed.text.rstrip(), *figures.notes])), figures.value)


def _parsed(source: str) -> ast.Module:
    if len(source) > MOST_CODE:
        raise PythonError(f"The code is over {MOST_CODE:,} characters. Send it in parts.")
    try:
        tree = ast.parse(source, _FILE_NAME)
    except SyntaxError as error:
        line = (error.text or "").strip()
        hint = " Send plain Python, with no % or ! commands." * line.startswith(("%", "!"))
        where = f"line {error.lineno}: {one_line(line, 200)}"
        raise PythonError(f"{where}\nSyntaxError: {error.msg}.{hint}") from None
    for node in ast.walk(tree):
        # In a loop, a handler for everything would swallow the time-out for ever.
        if isinstance(node, ast.ExceptHandler) and (
            node.type is None or getattr(node.type, "id", "") == "BaseException"
        ):
            node.type = ast.copy_location(ast.Name("Exception", ast.Load()), node)
    return tree


def _run(statement: ast.stmt, scratch: dict[str, Any], is_last: bool) -> Any:
    """A statement that fails half-way is undone, since the run's code will not hold it."""
    before = snapshot(scratch, names_in(statement) if hasattr(statement, "body") else ())
    try:
        if is_last and isinstance(statement, ast.Expr):
            return eval(compile(ast.Expression(statement.value), _FILE_NAME, "eval"), scratch)
        exec(compile(ast.Module([statement], []), _FILE_NAME, "exec"), scratch)
    except BaseException:
        scratch.clear()
        scratch.update(before)
        raise
    return None


def _through(source: str, last: ast.stmt) -> str:
    *lines, end = source.split("\n")[: last.end_lineno]
    return "\n".join([*lines, end.encode()[: last.end_col_offset].decode()])


def _explained(error: BaseException, source: str, printed: str) -> str:
    lines, frames = source.split("\n"), traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == _FILE_NAME]
    # A frame further in may be a function from an earlier call, whose lines are other ones.
    where = [f"line {f.lineno}: {one_line(lines[(f.lineno or 1) - 1], 200)}" for f in own[:1]]
    where += [f"in {frame.name}, line {frame.lineno}" for frame in own[1:][-3:]]
    if isinstance(error, _Refused):
        cause = str(error)
    else:
        cause = cut_middle(f"{type(error).__name__}: {error}", 1000)
    before = [f"It had printed:\n{cut_middle(printed.rstrip(), 500)}"] if printed.strip() else []
    return "\n".join([*where, cause, *before])


class _Printed:
    """What this thread prints. Its start also goes where it would have, for the user to see."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._thread = threading.get_ident()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, text: str, stream: Any, is_kept: bool) -> None:
        if self._thread != threading.get_ident():
            stream.write(text)
            return
        stream.write(text[: max(0, _PASSED_ON - self._length)])
        self._length += len(text)
        if self._length > MOST_PRINTED:
            raise _Refused(f"The code printed over {MOST_PRINTED:,} characters. Print a summary.")
        if is_kept:
            self._pieces.append(text)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        # Warnings and progress bars hold paths and times, and warnings come only once.
        out, err = _Stream(sys.stdout, self, True), _Stream(sys.stderr, self, False)
        try:
            with redirect_stdout(out), redirect_stderr(err):
                yield
        finally:
            self._thread = 0  # A logging handler may have kept one of the streams.


class _Stream:
    def __init__(self, original: Any, printed: _Printed, is_kept: bool) -> None:
        self._original, self._printed, self._is_kept = original, printed, is_kept

    def write(self, text: str) -> int:
        self._printed.add(text, self._original, self._is_kept)
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@contextmanager
def _without_console() -> Iterator[None]:
    thread = threading.get_ident()

    def refusing(name: str, original: Any) -> Any:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return original(*args, **kwargs)
            raise _Refused(f"{name}() cannot be used here. Work with the variables that exist.")

        return refuse

    places: list[tuple[Any, str]] = [(builtins, n) for n in ("input", "exit", "quit", "breakpoint")]
    with ExitStack() as stack:
        for owner, name in [*places, (getpass, "getpass")]:
            stand_in = refusing(name, getattr(owner, name, None))
            stack.enter_context(mock.patch.object(owner, name, stand_in, create=True))
        yield
