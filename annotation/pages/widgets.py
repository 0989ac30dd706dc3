"""Gradio components, set up the way every page here uses them."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html


def panel(content: str = "", **more: Any) -> gr.HTML:
    """HTML from our templates."""
    return gr.HTML(content, apply_default_css=False, elem_classes="fast", **{"js_on_load": None} | more)


def heading(title: str, remark: str = "") -> gr.HTML:
    return panel(html("parts.heading", title, remark))


def plot(name: str) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, visible=False, elem_id=name)


def drawn(figure: Any) -> Any:
    """An update for a plot, which is hidden while there is nothing to draw."""
    return gr.Plot(figure, visible=figure is not None)


def note(message: str) -> str:
    return html("parts.note", message)


def masthead(site: Site, title: str = "") -> None:
    """The title, and under it which model is in use and what is running behind the page."""
    script = f"const root = {site.prefix!r};\n{asset('status.js')}"
    panel(html("parts.masthead", title or "FaST Studio"), js_on_load=script)


def on(triggers: Sequence[Callable], handler: Callable, inputs: Sequence = (), outputs: Sequence = ()) -> None:
    """By default Gradio drops an event that comes while the last is running. Here the latest always runs."""
    gr.on(list(triggers), handler, list(inputs), list(outputs), show_progress="hidden", trigger_mode="always_last")


def press(button: gr.Button, handler: Callable, inputs: Sequence = (), outputs: Sequence = ()) -> None:
    """For actions, where a double click must not count twice."""
    button.click(handler, list(inputs), list(outputs), show_progress="hidden")
