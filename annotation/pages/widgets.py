"""Gradio components, set up the way every page here uses them."""

import json
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
import plotly.graph_objects as go

from annotation.display.templates import asset, html
from annotation.pages.access import Site
from fast_core.errors import StudioError


def panel(content: str = "", **more: Any) -> gr.HTML:
    """A component that holds HTML from our templates."""
    more.setdefault("js_on_load", None)
    return gr.HTML(content, apply_default_css=False, elem_classes="fast", **more)


def heading(title: str, remark: str = "") -> gr.HTML:
    return panel(html("parts.heading", title, remark))


def person_picker(label: str) -> gr.Dropdown:
    """A list of names whose value is the very text in its box.

    A list that takes only its own choices keeps the last one while another name is typed over it.
    """
    return gr.Dropdown([], value=None, label=label, allow_custom_value=True)


def typing_order(name: str) -> tuple[int, str]:
    """Sorts a list of names. Enter takes the first that contains what was typed, so short first."""
    return len(name), name.casefold()


def plot(name: str) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, visible=False, elem_id=name)


def drawn(figure: go.Figure | None, fingerprint: str | None = None) -> gr.Plot:
    """An update for a plot, hidden while there is nothing to draw. Its downloads are stamped."""
    if figure is not None:
        figure.layout.meta = fingerprint
    return gr.Plot(figure, visible=figure is not None)


def note(message: str | StudioError) -> str:
    return html("parts.note", str(message))


def tell(message: str) -> None:
    """Show a toast. Gradio reads its text as HTML."""
    gr.Info(escape(message), title="Done")


def script(site: Site, name: str) -> str:
    """One of our scripts, told the app's URL prefix."""
    return f"const root = {site.prefix!r};\n{asset(name)}"


def maths_script(site: Site) -> str:
    """`maths.js`, told where KaTeX is. Gradio ships and serves it, under names that change."""
    served = Path(gr.__file__).parent / "templates" / "frontend" / "assets"
    files = {
        file.suffix[1:]: f"{site.prefix}/assets/{file.name}" for file in served.glob("katex-*")
    }
    return f"const katexFiles = {json.dumps(files)};\n{asset('maths.js')}"


def masthead(site: Site, title: str) -> None:
    """The title. Its script renders the maths in the whole page."""
    panel(html("parts.masthead", title), js_on_load=maths_script(site))


def status_line(site: Site, folded: bool = False) -> None:
    """What is running behind the page, and which model is in use, which may be folded away."""
    panel(html("parts.status_line", folded), js_on_load=script(site, "status.js"))


def stream_warning(site: Site) -> None:
    """A note that shows only if event streams do not reach this browser."""
    panel(html("parts.stream_warning"), js_on_load=script(site, "streams.js"))


def on(
    triggers: Sequence[Callable],
    handler: Callable,
    inputs: Sequence = (),
    outputs: Sequence = (),
    **more: Any,
) -> None:
    """Listen so that the latest event always runs. Gradio would drop one that comes meanwhile."""
    gr.on(
        list(triggers),
        handler,
        list(inputs),
        list(outputs),
        show_progress="hidden",
        trigger_mode="always_last",
        **more,
    )


def press(
    button: gr.Button, handler: Callable, inputs: Sequence = (), outputs: Sequence = (), **more: Any
) -> gr.events.Dependency:
    """Listen to a button so that a double click does not count twice."""
    return button.click(handler, list(inputs), list(outputs), show_progress="hidden", **more)
