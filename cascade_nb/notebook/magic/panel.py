"""`%cascade panel`: controls for the same defaults that `%cascade config` sets."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from cascade_nb.api.agent import MAX_ITERATIONS, Agent, ToolExecutionConfig
from cascade_nb.core.money import as_figure, from_dollars
from cascade_nb.display.html import markup as ui
from cascade_nb.display.widgets.parts import FRAME, close_tree, stand_in_bundle, view_bundle
from cascade_nb.exceptions import CascadeError
from cascade_nb.models.config import PRESETS, ModelConfig, public_url
from cascade_nb.models.custom import Model
from cascade_nb.notebook.magic.defaults import Defaults
from cascade_nb.notebook.magic.flags import FLAGS, Options, merged, spelled
from cascade_nb.notebook.magic.resolve import names
from cascade_nb.notebook.magic.workspace import Workspace

_BOX = {"width": "auto", "margin": "2px 14px 2px 0"}
_ENDPOINT = ("api_base", "api_key_name", "price")
_CONTROLLED = ("model", "max_iterations", "max_steps", "budget", "tools", "no_tools")
_PANEL_CLASS = "cascade-nb-panel"


class Panel:
    def __init__(self, settings: Defaults, space: Workspace, spend: Callable[[], str]) -> None:
        self._settings, self._space, self._spend = settings, space, spend
        self._refreshing = False
        common = {"continuous_update": False, "layout": {"width": "auto"}}
        self._model = widgets.Combobox(
            description="Model", placeholder="default", options=["local", "local/3b"], **common
        )
        self._iterations = widgets.IntSlider(
            description="Iterations", min=1, max=MAX_ITERATIONS, **common
        )
        self._budget = widgets.Text(description="Budget $", placeholder="no limit a cell", **common)
        self._boxes: dict[str, Any] = {}
        self._tools = widgets.HBox(layout={"flex_flow": "row wrap", "margin": "0 0 0 90px"})
        self._status = widgets.HTML()
        for control, read in (
            (self._model, self._read_model),
            (self._iterations, _read_iterations),
            (self._budget, lambda text: {"budget": _read("budget", text)}),
        ):
            control.observe(
                lambda change, read=read: self._apply(lambda: read(change.new)), "value"
            )
        self._root = widgets.VBox(
            [self._model, self._iterations, self._budget, self._tools, self._status],
            layout=FRAME | {"max_width": "560px"},
            _dom_classes=[_PANEL_CLASS],
        )
        display(view_bundle(self._root), raw=True)
        self._text_shown = self._text()
        self._text_output = display(self._text_shown, raw=True, display_id=True)
        self.refresh()
        settings.observe(self.refresh)
        space.on_change = self.refresh
        space.shell.events.register("post_run_cell", self.refresh)

    def _text(self) -> dict[str, str]:
        text = f"Defaults: {_spelled(self._settings.defaults) or 'none'}."
        text += " Run this cell in Jupyter to use the panel."
        return stand_in_bundle(text, _PANEL_CLASS) | {"text/plain": text}

    def refresh(self, *_: object) -> None:
        if self._refreshing:
            return
        self._refreshing = True
        try:
            defaults = self._settings.defaults
            agent = self._agent(defaults)
            usual = (agent.tool_execution if agent else ToolExecutionConfig).max_iterations
            steps: Any = defaults.get("max_steps", defaults.get("max_iterations", usual))
            self._iterations.max = max(self._iterations.max, steps)
            self._iterations.value = steps
            self._model.value = defaults.get("model", "")
            self._model.placeholder = "the agent's" if agent else "default"
            budget = defaults.get("budget")
            self._budget.value = "" if budget is None else as_figure(from_dollars(budget))
            self._show_tools(defaults, has_own_tools=bool(agent))
            self._status.value = self._status_html()
            if (text := self._text()) != self._text_shown:
                self._text_shown = text
                self._text_output.update(text, raw=True)
        finally:
            self._refreshing = False

    def _agent(self, defaults: Options) -> Agent | None:
        agent = self._space.shell.user_ns.get(defaults.get("agent"))
        return agent if isinstance(agent, Agent) else None

    def _status_html(self, news: str = "") -> str:
        others = {name: v for name, v in self._settings.defaults.items() if name not in _CONTROLLED}
        also = f"<div>{ui.muted(f'Also set: {_spelled(others)}')}</div>" if others else ""
        return ui.surface(news + also + ui.muted(self._spend()))

    def _show_tools(self, defaults: Options, has_own_tools: bool) -> None:
        available = list(self._space.resolver.available_tools())
        usual = [] if has_own_tools else available
        chosen = [] if "no_tools" in defaults else names(defaults.get("tools", "")) or usual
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
                box.observe(lambda _: self._apply(self._read_tools), "value")
        for name, box in self._boxes.items():
            box.value = name in chosen

    def _read_model(self, text: str) -> Options:
        """Another model of the same server keeps its address, key and price."""
        defaults, model = self._settings.defaults, _read("model", text)
        is_variable = isinstance(self._space.shell.user_ns.get(model), ModelConfig | Model)
        is_same_server = _provider(model) == _provider(defaults.get("model")) and not is_variable
        kept = _ENDPOINT if model and "api_base" in defaults and is_same_server else ()
        return {"model": model, **dict.fromkeys(_ENDPOINT)} | {n: defaults.get(n) for n in kept}

    def _read_tools(self) -> Options:
        chosen = [name for name, box in self._boxes.items() if box.value]
        is_all = chosen == list(self._space.resolver.available_tools())
        is_usual = is_all and "agent" not in self._settings.defaults
        return {"tools": None if is_usual else ",".join(chosen) or None, "no_tools": not chosen}

    def _apply(self, read: Callable[[], Options]) -> None:
        if self._refreshing:
            return
        before = self._settings.defaults
        try:
            defaults = merged(before, changes := read())
            # Only what changed is checked, so that a tool deleted since cannot block the rest.
            self._space.resolver.agent(merged({}, changes))
        except CascadeError as error:
            self.refresh()
            self._status.value = self._status_html(
                ui.callout(f"{error} Nothing was changed.", ui.RED)
            )
            return
        self._refreshing = True  # Or each default would be shown as it is set.
        try:
            self._settings.set_defaults(defaults)
        finally:
            self._refreshing = False
        self.refresh()
        if lost := {name: before[name] for name in _ENDPOINT if name in before.keys() - defaults}:
            news = f"These were for the last model, and no longer apply: {_spelled(lost)}"
            self._status.value = self._status_html(ui.callout(news, ui.AMBER))

    def close(self) -> None:
        self._settings.unobserve(self.refresh)
        self._space.on_change = lambda: None
        self._space.shell.events.unregister("post_run_cell", self.refresh)
        close_tree(self._root)


def _read(flag: str, text: str) -> Any:
    return FLAGS[flag].read(text.strip() or "none")


def _read_iterations(steps: int) -> Options:
    flag = "max_iterations" if steps <= MAX_ITERATIONS else "max_steps"
    return {"max_iterations": None, "max_steps": None, flag: steps}


def _provider(model: str | None) -> str | None:
    prefix = (model or "").replace(":", "/").split("/")[0]
    return prefix if prefix in (*PRESETS, "default") else None


def _spelled(options: Options) -> str:
    address = {"api_base": public_url(options["api_base"])} if "api_base" in options else {}
    return spelled(options | address)
