"""What the live view and the panel share. It keeps to what ipywidgets 7 has, which Colab uses."""

from typing import Any

import ipywidgets as widgets

from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.export import hidden_in_export

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
FRAME = {"border": f"1px solid rgba({ui.GREY},0.3)", "padding": "10px 14px"}
_IDENTITY = [name for name in widgets.Layout.class_trait_names(sync=True) if name.startswith("_")]


def view_bundle(widget: Any) -> dict[str, Any]:
    view = {"model_id": widget.model_id, "version_major": 2, "version_minor": 0}
    return {WIDGET_VIEW: view, "text/plain": ""}


def stand_in_bundle(text: str, widget_class: str) -> dict[str, str]:
    """The output that follows a widget, and takes its place once the widget has no kernel.

    Jupyter would show an error there after a reopening, and a frozen widget after a restart.
    """
    name, output = f"{widget_class}-stand-in", ".jp-OutputArea-child"
    live = f":has(.{widget_class}:not(.jupyter-widgets-disconnected))"
    style = (
        f".{name},{output}{live} + :has(.{name}),{output}:not({live}):has(+ * .{name})"
        "{display:none}"
        # The delay lets a widget that is on its way be drawn first.
        f"{output}:not({live}) + * .{name}{{display:block;animation:cascade-nb-wait 2s step-end}}"
        "@keyframes cascade-nb-wait{from{opacity:0}}"
    )
    note = f'<div class="{name}">{ui.surface(ui.callout(text, ui.GREY))}</div>'
    return {"text/html": hidden_in_export(f"<style>{style}</style>") + note, "text/plain": ""}


def widget_html(body: str) -> str:
    """A widget grows to fit its content, which would cut off a wide table and not scroll it."""
    column = f"display:grid;grid-template-columns:minmax(0,{ui.WIDTH}px)"
    return body and f'<div style="{column}">{ui.surface(body)}</div>'


def css(**properties: str) -> Any:
    """A layout that sends the page only what is set, which opens it in a third of the time.

    It cannot take `border`, which ipywidgets 8 sends as four sides.
    """
    return widgets.Layout(keys=[*_IDENTITY, *properties], **properties)


def button(label: str, **traits: Any) -> Any:
    layout = css(width="auto", flex="0 0 auto", padding="0 14px")
    return widgets.Button(description=label, layout=layout, **traits)


def close_tree(widget: Any) -> None:
    """Close a widget and all that it owns, so that none stays in the kernel."""
    owned = [*getattr(widget, "children", ()), widget.layout, getattr(widget, "style", None)]
    widget.close()
    for child in filter(None, owned):
        close_tree(child) if hasattr(child, "layout") else child.close()
