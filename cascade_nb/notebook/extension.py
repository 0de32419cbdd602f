"""Loading and unloading the extension. Unloading leaves no hook behind."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from cascade_nb.budget import named
from cascade_nb.budget.session import Session
from cascade_nb.notebook.kernel.loading_cell import questions_taken_for_help
from cascade_nb.notebook.kernel.transform import Transformer
from cascade_nb.notebook.magic.completion import Matcher
from cascade_nb.notebook.magic.flags import Options
from cascade_nb.notebook.magic.magics import CascadeMagics
from cascade_nb.notebook.magic.passes import Passes
from cascade_nb.tools.definition import tool

_loaded: WeakKeyDictionary[Any, ExitStack] = WeakKeyDictionary()
# Reloading must not lift a budget, or change the model, without a word.
_carried: WeakKeyDictionary[Any, tuple[Options, Session | None]] = WeakKeyDictionary()
_passes: WeakKeyDictionary[Any, Passes] = WeakKeyDictionary()


def load(shell: Any) -> None:
    unload(shell)
    undo = _loaded[shell] = ExitStack()
    magics = CascadeMagics(shell, _passes.setdefault(shell, Passes(shell)))
    shell.register_magics(magics)
    undo.callback(shell.configurables.remove, magics)
    undo.callback(shell.magics_manager.registry.pop, "CascadeMagics", None)
    for table in shell.magics_manager.magics.values():
        undo.callback(table.pop, "cascade", None)

    for hooks, hook in (
        (shell.input_transformers_cleanup, Transformer(shell)),
        (shell.Completer.custom_matchers, Matcher(shell.Completer)),
    ):
        hooks.insert(0, hook)
        undo.callback(hooks.remove, hook)
    for event, listener in (
        ("pre_run_cell", magics.space.passes.on_cell),
        ("post_run_cell", magics.space.failed_cells.on_cell_end),
    ):
        shell.events.register(event, listener)
        undo.callback(shell.events.unregister, event, listener)

    named.notebook_folder = Path.cwd()
    undo.callback(setattr, named, "notebook_folder", None)
    undo.callback(magics.space.servers.close)
    undo.callback(magics.space.put_under, None)
    undo.callback(magics.commands.close_panel)
    if shell in _carried:
        defaults, budget = _carried.pop(shell)
        magics.set_defaults(defaults)
        magics.space.put_under(budget)
    undo.callback(lambda: _carried.update({shell: (magics.defaults, magics.space.budget)}))
    undo.enter_context(questions_taken_for_help(shell))
    shell.user_ns.setdefault("tool", tool)


def unload(shell: Any) -> None:
    _loaded.pop(shell, ExitStack()).close()
