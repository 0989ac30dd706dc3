"""Any prompt, answered by the base model and for the person, side by side."""

from collections.abc import Iterator

import gradio as gr

from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, panel, plot
from annotation.service import Comparison, Failed, Finished, Person, Writing

ROUTES = [
    ("Best available", ""),
    ("From favourites", "favourites"),
    ("Style model", "style"),
    ("My tuned adapter", "adapter"),
    ("Steered prompt", "steered"),
    ("Best of 8", "best-of-n"),
]


def compared(comparison: Comparison) -> tuple[str, gr.Plot]:
    """The two answers, and the chart of how they differ."""
    pair = html("answers.pair", comparison.personal, comparison.base)
    return pair, drawn(charts.differences(comparison.differences))


def build(site: Site) -> None:
    heading("Ask anything", "See the base model's answer beside the one written for you.")
    prompt = gr.Textbox(
        label="Your prompt", placeholder="How do I get better at remembering names?", max_lines=8
    )
    route = gr.Radio(ROUTES, value="", label="Route", container=False)
    button = gr.Button("Compare answers", variant="primary")
    pair = panel(elem_id="answers")
    chart = plot("differences")

    @site.handler("annotator")
    def compare_answers(person: Person, text: str, chosen_route: str) -> Iterator[tuple]:
        drafted = False
        for event in site.service.personal.compare_answers(person, text, chosen_route):
            if isinstance(event, Finished):
                yield compared(event.result)
            elif isinstance(event, Failed):
                yield note(event.message), drawn(None)
            elif isinstance(event, Writing):
                drafted = True
                personal, base = event.answers
                yield html("answers.pair", personal, base, writing=True), drawn(None)
            elif not drafted:  # The answers stay up while they are scored.
                yield html("parts.progress", event), drawn(None)

    gr.on(
        [button.click, prompt.submit],
        compare_answers,
        inputs=[prompt, route],
        outputs=[pair, chart],
        show_progress="hidden",
    )
