"""Running one piece of a model's code, so that whatever it does ends as a value or an error."""

import ast
import builtins
import getpass
import sys
import textwrap
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any
from unittest import mock

from cascade_nb.core.context import RunContext, known_context
from cascade_nb.core.events import CodePartlyRan, Notice
from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.python.figures import collecting_figures
from cascade_nb.toolkits.python.scratch import Scratch
from cascade_nb.values.printed import Printed
from cascade_nb.values.steady import steady_text

MOST_CODE = 100_000
MOST_PRINTED = 1_000_000
_PASSED_ON = 10_000
_FILE_NAME = "<run_python>"
_COPY_FIRST = "\nThe arrays of a large frame are read-only. First copy it, as in df = df.copy()."
_NOT_UNDONE = "\nWhat that statement had changed before it failed is not undone."
_FAILED_TOO = "except Exception:  # It failed in the run too, and could not be undone.\n    pass"
_CUT_SHORT = "# Warning: this was cut short and could not be undone, so later numbers may differ.\n"
# The streams, `input` and pyplot belong to the whole process.
_one_at_a_time = threading.RLock()


class PythonError(Exception):
    """The model's code failed. The message has the line and the cause."""


class _Refused(BaseException):
    """The code's own `except Exception` cannot swallow it."""


def execute(
    source: str, variables: dict[str, Any], namespace: Mapping[str, Any], context: RunContext
) -> Printed:
    """Run `source` on copies from `namespace`. What it makes or changes goes into `variables`."""
    tree, printed, scratch = _parsed(source), _Printed(context), Scratch.behind(variables)
    statements, told = _Statements(source, tree), set(scratch.shared)
    try:
        with (
            _one_at_a_time,
            scratch.borrowing(tree, namespace, variables),
            printed.collecting(),
            collecting_figures(source, context) as figures,
            _without_console(),
            _printing_steadily(scratch.globals),
        ):
            if shared := [one for one in scratch.shared if one not in told]:
                context.emit(Notice(_sharing(shared)))
            figures.value = statements.run(scratch)
    except BaseException as error:
        is_own = isinstance(error, Exception | SystemExit | KeyboardInterrupt | _Refused)
        is_of_lending = scratch.has_lent_a_frame and _is_about_read_only(error)
        if ran := statements.that_took_effect(isinstance(error, Exception) and not is_of_lending):
            context.emit(CodePartlyRan(ran))  # Later calls may rest on these lines.
        if not is_own:
            raise  # A time-out or a stop.
        message = _explained(error, source, printed.text) + _COPY_FIRST * is_of_lending
        raise PythonError(message + _NOT_UNDONE * (statements.is_undone is False)) from error
    return Printed("\n".join(filter(None, [printed.text.rstrip(), *figures.notes])), figures.value)


def note_on_sharing(source: str, variables: dict[str, Any], namespace: Mapping[str, Any]) -> str:
    """Names the user's objects that `source` would get as they are, since they have no copy."""
    try:
        shared = Scratch.behind(variables).would_share(_parsed(source), namespace)
    except PythonError:  # None of it will run.
        return ""
    return _sharing(shared) if shared else ""


def _sharing(shared: list[str]) -> str:
    return f"Shared with the code, because no copy can be made: {', '.join(shared)}."


class _Statements:
    """A statement that fails is undone, or else stays in the run's code. So the two agree."""

    def __init__(self, source: str, tree: ast.Module) -> None:
        self._source, self._body, self._finished = source, tree.body, 0
        #: What `Scratch.checkpoint` says of the statement that failed.
        self.is_undone: bool | None = True

    def run(self, scratch: Scratch) -> Any:
        value = None
        for statement in self._body:
            undo = scratch.checkpoint(statement)
            try:
                value = _run(statement, scratch.globals, is_last=statement is self._body[-1])
            except BaseException:
                self.is_undone = None  # A second alarm or interrupt may end the undoing.
                self.is_undone = undo()
                raise
            self._finished += 1
            del undo  # It holds a copy of all that the statement could reach.
        return value

    def that_took_effect(self, can_be_repeated: bool) -> str:
        parts = [_through(self._source, self._body[self._finished - 1])] if self._finished else []
        if not self.is_undone:
            failed = ast.unparse(self._body[self._finished])
            as_block = ast.Try([self._body[self._finished]], [], [], [])
            repeated = f"{ast.unparse(as_block)}\n{_FAILED_TOO}"
            parts.append(
                repeated if can_be_repeated else _CUT_SHORT + textwrap.indent(failed, "# ")
            )
        return "\n".join(parts)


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


def _run(statement: ast.stmt, namespace: dict[str, Any], is_last: bool) -> Any:
    if is_last and isinstance(statement, ast.Expr):
        return eval(compile(ast.Expression(statement.value), _FILE_NAME, "eval"), namespace)
    exec(compile(ast.Module([statement], []), _FILE_NAME, "exec"), namespace)
    return None


def _through(source: str, last: ast.stmt) -> str:
    *lines, end = source.split("\n")[: last.end_lineno]
    return "\n".join([*lines, end.encode()[: last.end_col_offset].decode()])


def _is_about_read_only(error: BaseException) -> bool:
    return type(error) is ValueError and ("read-only" in str(error) or "WRITEABLE" in str(error))


def _explained(error: BaseException, source: str, printed: str) -> str:
    lines, frames = source.split("\n"), traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == _FILE_NAME]
    # A frame further in may be a function from an earlier call, whose lines are other ones.
    where = [f"line {f.lineno}: {one_line(lines[(f.lineno or 1) - 1], 200)}" for f in own[:1]]
    where += [f"in {frame.name}, line {frame.lineno}" for frame in own[1:][-3:]]
    if isinstance(error, _Refused):
        cause = str(error)
    else:
        cause = cut_middle(f"{type(error).__name__}: {steady_text(error)}", 1000)
    before = [f"It had printed:\n{cut_middle(printed.rstrip(), 500)}"] if printed.strip() else []
    return "\n".join([*where, cause, *before])


class _Printed:
    """What the code and its threads print. The start also goes where it would have gone."""

    def __init__(self, context: RunContext) -> None:
        self._call = _call_of(context)
        self._pieces: list[str] = []
        self._length = 0
        self._thread = threading.get_ident()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, text: str, stream: Any, is_kept: bool) -> None:
        is_of_call = self._call is not None and self._call == _call_of(known_context())
        if not (is_of_call or self._thread == threading.get_ident()):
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
            self._thread, self._call = 0, None  # A logging handler may have kept a stream.


def _call_of(context: RunContext | None) -> tuple[str, str] | None:
    running = context and context.outermost_call
    return (context.run_id, running[0].id) if context and running else None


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


def _print(*values: Any, **options: Any) -> None:
    print(*(values if options.get("file") else map(steady_text, values)), **options)


@contextmanager
def _printing_steadily(namespace: dict[str, Any]) -> Iterator[None]:
    """An object's address, or the time in a model's summary, would keep the run from replaying."""
    namespace.setdefault("print", _print)
    try:
        yield
    finally:
        if namespace.get("print") is _print:
            del namespace["print"]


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
