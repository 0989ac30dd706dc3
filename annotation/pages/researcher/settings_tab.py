"""A study's settings."""

import gradio as gr

from annotation.pages.http.access import Site
from annotation.pages.widgets import heading, on, press, tell


def build(site: Site, tab: gr.Tab) -> None:
    heading("What annotators see")
    fields = {
        "title": gr.Textbox(label="Title"),
        "instructions": gr.Textbox(label="Instructions", info="Markdown", lines=3),
        "consent": gr.Textbox(
            label="Consent text",
            info="If there is any, people must agree to it before labelling.",
            lines=3,
        ),
        "completion_code": gr.Textbox(
            label="Completion code", info="Shown on the finished page, for a crowd platform."
        ),
    }
    heading("The queue")
    with gr.Row():
        fields["open"] = gr.Checkbox(label="The study is open")
        fields["hide_profiles"] = gr.Checkbox(
            label="Hide profiles and tuning until a person finishes"
        )
    with gr.Row():
        fields["show"] = gr.Radio(
            [("Pairs", "pairs"), ("All of a question's responses", "all")], label="Show"
        )
        fields["order"] = gr.Radio(
            [("Chosen for each person", "adaptive"), ("Fixed questionnaire", "fixed")],
            label="Order",
        )
    with gr.Row():
        fields["quota"] = gr.Number(
            label="Labels a person", info="0 asks for everything", precision=0
        )
        fields["repeat_every"] = gr.Number(
            label="Repeat a pair every", info="labels; 0 is never", precision=0
        )
        fields["check_every"] = gr.Number(
            label="Attention check every", info="labels; 0 is never", precision=0
        )
    heading("Analysis")
    with gr.Row():
        fields["fit"] = gr.Radio([("Bayesian", "bayesian"), ("The paper's", "paper")], label="Fit")
        fields["seed"] = gr.Number(label="Seed", precision=0)
    save = gr.Button("Save settings", variant="primary")

    @site.handler("researcher")
    def show_settings() -> list:
        return [getattr(site.service.research.settings, name) for name in fields]

    @site.handler("researcher")
    def save_settings(*values: object) -> None:
        site.service.research.change_settings(**dict(zip(fields, values, strict=True)))
        tell("Settings saved.")

    on([tab.select], show_settings, outputs=list(fields.values()))
    press(save, save_settings, list(fields.values()))
