"""`%cascade panel`: controls for the same defaults that `%cascade config` sets."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from cascade_nb.api.agent import MAX_ITERATIONS, ToolExecutionConfig
from cascade_nb.display.html import markup as ui
from cascade_nb.display.widget import close_tree
from cascade_nb.exceptions import CascadeError
from cascade_nb.notebook.magic.defaults import Defaults
from cascade_nb.notebook.magic.flags import FLAGS, Options
from cascade_nb.notebook.magic.resolve import merged, names
from cascade_nb.notebook.magic.workspace import Workspace

_BOX = {"width": "auto", "margin": "2px 14px 2px 0"}


class Panel:
    def __init__(self, settings: Defaults, space: Workspace, spend: Callable[[], str]) -> None:
        self._settings, self._space, self._spend = settings, space, spend
        self._refreshing = False
        common = {"continuous_update": False, "layout": {"width": "auto"}}
        self._model = widgets.Combobox(
            description="Model", placeholder="default", options=["local", "local/360m"], **common
        )
        self._iterations = widgets.IntSlider(
            description="Iterations", min=1, max=MAX_ITERATIONS, **common
        )
        self._budget = widgets.Text(description="Budget $", placeholder="no limit a cell", **common)
        self._boxes: dict[str, Any] = {}
        self._tools = widgets.HBox(layout={"flex_flow": "row wrap", "margin": "0 0 0 90px"})
        self._status = widgets.HTML()
        controls = {
            "model": self._model,
            "max_iterations": self._iterations,
            "budget": self._budget,
        }
        for name, control in controls.items():
            control.observe(lambda change, name=name: self._on_control(name, change.new), "value")
        frame = {"border": f"1px solid rgba({ui.GREY},0.3)", "padding": "10px 14px"}
        self._root = widgets.VBox(
            [*controls.values(), self._tools, self._status], layout=frame | {"max_width": "560px"}
        )
        self.refresh()
        settings.observe(self.refresh)
        space.on_change = self.refresh
        space.shell.events.register("post_run_cell", self.refresh)
        bundle = self._root._repr_mimebundle_()
        display(bundle | {"text/plain": "Run this cell in Jupyter to use the panel."}, raw=True)

    def refresh(self, *_: object) -> None:
        if self._refreshing:
            return
        self._refreshing = True
        try:
            defaults = self._settings.defaults
            self._model.value = defaults.get("model", "")
            self._iterations.value = defaults.get(
                "max_iterations", ToolExecutionConfig.max_iterations
            )
            self._budget.value = f"{defaults['budget']:g}" if "budget" in defaults else ""
            self._show_tools(defaults)
            self._status.value = ui.surface(ui.muted(self._spend()))
        finally:
            self._refreshing = False

    def _show_tools(self, defaults: Options) -> None:
        available = list(self._space.resolver.available_tools())
        chosen = [] if "no_tools" in defaults else names(defaults.get("tools", "")) or available
        listed = list(dict.fromkeys(available + chosen))
        if listed != list(self._boxes):
            old = self._boxes.values()
            self._boxes = {
                name: widgets.Checkbox(description=name, indent=False, layout=_BOX)
                for name in listed
            }
            self._tools.children = list(self._boxes.values())
            for box in old:
                close_tree(box)
            for box in self._boxes.values():
                box.observe(self._on_tools, "value")
        for name, box in self._boxes.items():
            box.value = name in chosen

    def _on_control(self, name: str, value: object) -> None:
        self._apply(lambda: {name: FLAGS[name].read(str(value).strip() or "none")})

    def _on_tools(self, change: object) -> None:
        chosen = [name for name, box in self._boxes.items() if box.value]
        is_all = chosen == list(self._space.resolver.available_tools())
        self._apply(
            lambda: {"tools": None if is_all else ",".join(chosen) or None, "no_tools": not chosen}
        )

    def _apply(self, read: Callable[[], Options]) -> None:
        if self._refreshing:
            return
        try:
            defaults = merged(self._settings.defaults, read())
            self._space.resolver.agent(defaults)
        except CascadeError as error:
            self.refresh()
            self._status.value = ui.surface(ui.callout(f"{error} Nothing was changed.", ui.RED))
        else:
            self._settings.set_defaults(defaults)

    def close(self) -> None:
        self._settings.unobserve(self.refresh)
        self._space.on_change = lambda: None
        self._space.shell.events.unregister("post_run_cell", self.refresh)
        close_tree(self._root)
