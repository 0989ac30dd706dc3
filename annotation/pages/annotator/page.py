"""The page that everybody sees, in three places: Pick, Your taste and Your model."""

import gradio as gr

from annotation.pages.annotator import adjust_tab, ask_tab, blind_tab, take_tab, taste_tab
from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import masthead, panel, script, status_line, stream_warning


def page(site: Site) -> gr.Blocks:
    """Lay out the page. `places.js` knows each tab by its id."""
    with gr.Blocks(title="FaST Studio", analytics_enabled=False, fill_width=True) as blocks:
        masthead(site, "FaST Studio")
        stream_warning(site)
        with gr.Tabs(elem_id="places"):
            with gr.Tab("Pick", elem_id="pick"):  # Its script talks to `http/labelling_routes.py`.
                panel(html("label.frame"), js_on_load=script(site, "label.js"))
            with gr.Tab("Your taste", elem_id="taste") as tab:
                taste_tab.build(site, tab)
            with gr.Tab("Your model", elem_id="model"), gr.Tabs(elem_id="parts"):
                with gr.Tab("Ask", elem_id="ask") as tab:
                    ask_tab.build(site, tab)
                with gr.Tab("Adjust", elem_id="adjust") as tab:
                    adjust_tab.build(site, tab)
                with gr.Tab("Blind test", elem_id="blind") as tab:
                    blind_tab.build(site, tab)
                with gr.Tab("Take it", elem_id="take") as tab:
                    take_tab.build(site, tab)
        status_line(site, folded=True)
        panel(js_on_load=asset("places.js"))
    return blocks
