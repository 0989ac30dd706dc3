"""Everybody's tastes at once, and how well the study's profiles predict."""

from collections.abc import Iterator

import gradio as gr

from annotation.pages.charts import accuracy, people
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from annotation.service import Failed, Finished
from fast_core.evaluation.tastes import Tastes


def build(site: Site, tab: gr.Tab) -> None:
    _tastes(site, tab)
    _evaluation(site)


def _tastes(site: Site, tab: gr.Tab) -> None:
    research = site.service.research
    message = panel()
    with gr.Column(visible=False) as body:
        with gr.Row():
            with gr.Column():
                heading("Taste map", "People with similar weights lie close together.")
                taste_map = plot("taste-map")
            with gr.Column():
                heading(
                    "Where people differ most", "Boxes hold half of the people, and whiskers 90%."
                )
                disagreement = plot("disagreement")
        heading("People by features", "Blue wants more of a feature and orange wants less.")
        heat_map = plot("heat-map")
        heading("Two people side by side")
        with gr.Row():
            first = gr.Dropdown([], label="One person")
            second = gr.Dropdown([], label="Another")
        both = plot("side-by-side")

    def side_by_side(tastes: Tastes, one: str | None, other: str | None) -> dict:
        names = tastes.names
        first_row = names.index(one) if one in names else 0
        second_row = names.index(other) if other in names else 1
        return {
            first: gr.Dropdown(names, value=names[first_row]),
            second: gr.Dropdown(names, value=names[second_row]),
            both: drawn(people.side_by_side(tastes, first_row, second_row)),
        }

    @site.handler("researcher", lambda text: {message: note(text), body: gr.Column(visible=False)})
    def show_everyone(one: str | None, other: str | None) -> dict:
        tastes, scored = research.everybody()
        return side_by_side(tastes, one, other) | {
            message: html("profile.provenance", scored),
            body: gr.Column(visible=True),
            taste_map: drawn(people.taste_map(tastes)),
            disagreement: drawn(people.disagreement(tastes)),
            heat_map: drawn(people.heat_map(tastes)),
        }

    @site.handler("researcher")
    def compare_two(one: str | None, other: str | None) -> dict:
        tastes, _ = research.everybody()
        return side_by_side(tastes, one, other)

    outputs = [message, body, taste_map, disagreement, heat_map, first, second, both]
    on([tab.select], show_everyone, [first, second], outputs)
    on([first.input, second.input], compare_two, [first, second], [first, second, both])


def _evaluation(site: Site) -> None:
    heading(
        "Held-out accuracy",
        "Profiles are refitted on splits by group and set beside five baselines.",
    )
    button = gr.Button("Evaluate")
    curves = plot("evaluation")
    table = panel(elem_id="results")

    @site.handler("researcher")
    def run_evaluation() -> Iterator[tuple]:
        for event in site.service.research.evaluate():
            if isinstance(event, Finished):
                chart = accuracy.evaluation(event.result.results)
                yield drawn(chart), html("research.evaluation", event.result)
            elif isinstance(event, Failed):
                yield drawn(None), note(event.message)
            else:
                yield drawn(None), html("parts.progress", event)

    press(button, run_evaluation, outputs=[curves, table])
