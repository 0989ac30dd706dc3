"""The reveal: a person's taste in a sentence, an answer written that way, and where to go next."""

from collections.abc import Iterator

import gradio as gr

from annotation.learning import feature_listing, profiles
from annotation.pages.annotator.ask_tab import as_written
from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, note, on, panel, plot
from fast_core.errors import StudioError, Unavailable
from storage.people import Person

CHARTED = 12


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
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
        with space.fitted_in_turn(person) as fitted:
            profile, bars = profiles.profile(site.study, fitted), fitted.bars
        yield {
            sentence: html("taste.sentence", profile, fitted.taste),
            body: gr.Column(visible=True),
            steps: html("taste.next_steps", space.queues.has_more(person)),
            glance: html("taste.glance", bars),
            details: gr.Accordion(open=False),
            retry: gr.Timer(active=False),
        }
        wanted_for = (person.id, profile.labels, fitted.taste and fitted.taste.wishes)
        if wanted_for != answered_for:
            events = site.previews.reveal(person)
            for drawing, comparison in as_written(events, with_question=True):
                yield {pair: drawing, answered: wanted_for if comparison else None}

    @site.handler("annotator")
    def show_details(person: Person) -> tuple:
        """Drawn only when asked for, as the first chart makes a phone fetch all of Plotly."""
        with space.fitted_in_turn(person) as fitted:
            profile = profiles.profile(site.study, fitted)
            ends = feature_listing.ends_by_name(fitted.scored)
        return (
            html("profile.summary", profile),
            drawn(charts.weights(profile.named_weights[:CHARTED])),
            html("profile.features", profile, ends, fitted.scored),
        )

    on([tab.select, retry.tick], reveal, [answered], outputs)
    on([details.expand], show_details, outputs=[summary, chart, features])
