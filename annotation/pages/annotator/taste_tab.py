"""The reveal: a person's taste in a sentence, an answer written that way, and where to go next."""

from collections.abc import Iterator

import gradio as gr

from annotation.pages.annotator.ask_tab import as_written
from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, note, on, panel, plot
from annotation.service import Person
from fast_core.errors import StudioError, Unavailable

CHARTED = 12


def build(site: Site, tab: gr.Tab) -> None:
    personal = site.service.personal
    sentence = panel(elem_id="sentence")
    with gr.Column(visible=False) as body:
        pair = panel(elem_id="reveal")
        steps = panel()
        glance = panel(elem_id="glance")
        with gr.Accordion("Details of your profile", open=False) as details:
            summary = panel(elem_id="profile")
            chart = plot("weights")
            features = panel()
    retry = gr.Timer(2, active=False)
    answered = gr.State(None)  # What the answers on the page were written for.
    outputs = [sentence, body, pair, steps, glance, details, retry, answered]

    def waiting(error: StudioError) -> dict:
        return {
            sentence: note(error),
            body: gr.Column(visible=False),
            retry: gr.Timer(active=isinstance(error, Unavailable)),
        }

    @site.handler("annotator", waiting)
    def reveal(person: Person, answered_for: object) -> Iterator[dict]:
        view = personal.taste(person)
        yield {
            sentence: html("taste.sentence", view.profile, view.taste),
            body: gr.Column(visible=True),
            steps: html("taste.next_steps", site.service.labelling.has_more(person)),
            glance: html("taste.glance", view.leanings),
            details: gr.Accordion(open=False),
            retry: gr.Timer(active=False),
        }
        wanted_for = (person.id, view.profile.labels, view.taste and view.taste.wishes)
        if wanted_for != answered_for:
            events = personal.reveal(person, in_room=site.demo)
            for drawing, comparison in as_written(events, with_question=True):
                yield {pair: drawing, answered: wanted_for if comparison else None}

    @site.handler("annotator")
    def show_details(person: Person) -> tuple:
        """Drawn only when asked for, as the first chart makes a phone fetch all of Plotly."""
        view = personal.profile(person)
        return (
            html("profile.summary", view.profile),
            drawn(charts.weights(view.profile.named_weights[:CHARTED])),
            html("profile.features", view.profile, view.ends, view.scored),
        )

    on([tab.select, retry.tick], reveal, [answered], outputs)
    on([details.expand], show_details, outputs=[summary, chart, features])
