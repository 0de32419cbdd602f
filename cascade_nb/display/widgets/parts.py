"""What the live view and the panel share. It keeps to what ipywidgets 7 has, which Colab uses."""

from typing import Any

import ipywidgets as widgets

from cascade_nb.display.html import markup as ui

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
FRAME = {"border": f"1px solid rgba({ui.GREY},0.3)", "padding": "10px 14px"}


def view_bundle(widget: Any) -> dict[str, Any]:
    view = {"model_id": widget.model_id, "version_major": 2, "version_minor": 0}
    return {WIDGET_VIEW: view, "text/plain": ""}


def widget_html(body: str) -> str:
    """A widget grows to fit its content, which would cut off a wide table and not scroll it."""
    column = f"display:grid;grid-template-columns:minmax(0,{ui.WIDTH}px)"
    return body and f'<div style="{column}">{ui.surface(body)}</div>'


def button(label: str, **traits: Any) -> Any:
    layout = {"width": "auto", "flex": "0 0 auto", "padding": "0 14px"}
    return widgets.Button(description=label, layout=layout, **traits)


def close_tree(widget: Any) -> None:
    """Close a widget and all that it owns, so that none stays in the kernel."""
    owned = [*getattr(widget, "children", ()), widget.layout, getattr(widget, "style", None)]
    widget.close()
    for child in filter(None, owned):
        close_tree(child) if hasattr(child, "layout") else child.close()
