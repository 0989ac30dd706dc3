"""The page that everybody sees: label, then their own profile, tuning and answers."""

import gradio as gr

from annotation.pages.annotator import adjust_tab, ask_tab, blind_tab, profile_tab, tune_tab
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import masthead, panel, script


def page(site: Site) -> gr.Blocks:
    with gr.Blocks(title="FaST Studio", analytics_enabled=False, fill_width=True) as blocks:
        masthead(site, "FaST Studio")
        with gr.Tab("Label"):  # Its script talks to `http/labelling_routes.py`.
            panel(html("label.frame"), js_on_load=script(site, "label.js"))
        with gr.Tab("Profile") as tab:
            profile_tab.build(site, tab)
        with gr.Tab("Tune") as tab:
            tune_tab.build(site, tab)
        with gr.Tab("Ask"):
            ask_tab.build(site)
        with gr.Tab("Adjust") as tab:
            adjust_tab.build(site, tab)
        with gr.Tab("Test") as tab:
            blind_tab.build(site, tab)
    return blocks
