"""The page that everybody sees: label, then their own profile, tuning and answers."""

import gradio as gr

from annotation.pages.annotator import answer_tabs, profile_tab, tune_tab
from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import masthead, panel


def page(site: Site) -> gr.Blocks:
    with gr.Blocks(title="FaST Studio", analytics_enabled=False, fill_width=True) as blocks:
        masthead(site)
        with gr.Tab("Label"):
            panel(html("label.frame"), js_on_load=f"const root = {site.prefix!r};\n{asset('label.js')}")
        with gr.Tab("Profile") as tab:
            profile_tab.build(site, tab)
        with gr.Tab("Tune") as tab:
            tune_tab.build(site, tab)
        with gr.Tab("Ask") as tab:
            answer_tabs.ask(site)
        with gr.Tab("Adjust") as tab:
            answer_tabs.adjust(site, tab)
        with gr.Tab("Test") as tab:
            answer_tabs.blind(site, tab)
    return blocks
