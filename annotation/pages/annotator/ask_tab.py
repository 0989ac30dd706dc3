"""Any prompt, answered by the base model and for the person, side by side."""

from collections.abc import Iterable, Iterator

import gradio as gr

from annotation.answering import answers
from annotation.answering.answers import Comparison, Writing
from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot
from annotation.runtime.streaming import Event, Failed, Finished
from fast_core.data import ask
from storage.people import Person

ROUTES = [
    ("Best available", ""),
    ("My taste in the prompt", "steered"),
    ("My adapter", "adapter"),
    ("Best of 8", "best-of-n"),
]


def as_written(
    events: Iterable[Event[Comparison]], with_question: bool = False
) -> Iterator[tuple[str, Comparison | None]]:
    """Draw two answers as they grow. Once they are whole, their comparison comes too."""
    drafted = False
    for event in events:
        if isinstance(event, Finished):
            yield html("answers.compared", event.result, with_question), event.result
        elif isinstance(event, Failed):
            yield note(event.message), None
        elif isinstance(event, Writing):
            drafted = True
            yield html("answers.drafts", event, with_question), None
        elif not drafted:  # The answers stay up while they are scored.
            yield html("answers.starting", event), None


def build(site: Site, tab: gr.Tab) -> None:
    heading("Ask anything", "See the ordinary answer beside the one written your way.")
    prompt = gr.Textbox(
        label="Your question", placeholder="How do I get better at remembering names?", max_lines=8
    )
    button = gr.Button("Answer it both ways", variant="primary")
    pair = panel(elem_id="answers")
    with gr.Accordion("Details: other routes, and a chart", open=False):
        route = gr.Radio(ROUTES, value="", label="Route", container=False)
        chart = plot("differences")

    @site.handler("annotator")
    def compare_answers(person: Person, text: str, chosen_route: str) -> Iterator[tuple]:
        events = answers.streamed(
            site.space, person, lambda own: own.compare(ask(text), chosen_route)
        )
        yield html("answers.starting"), drawn(None)
        for drawing, comparison in as_written(events):
            yield drawing, drawn(charts.differences(comparison.differences) if comparison else None)

    @site.handler("annotator")
    def read_ahead(person: Person) -> None:
        answers.read_ahead(site.space, person)

    on([tab.select, prompt.focus], read_ahead)
    gr.on(
        [button.click, prompt.submit],
        compare_answers,
        inputs=[prompt, route],
        outputs=[pair, chart],
        show_progress="hidden",
    )
