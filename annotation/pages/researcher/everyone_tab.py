"""Everybody's tastes at once, and how well the study's profiles predict."""

from collections.abc import Iterator

import gradio as gr

from annotation.learning import evaluating, steps
from annotation.learning.tastes import Tastes, tastes
from annotation.pages.charts import charts, people_charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from annotation.runtime import streaming
from fast_core.errors import StudioError


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    message = panel()
    with gr.Column(visible=False) as body:
        with gr.Row():
            with gr.Column():
                heading("Taste map", "People with similar weights lie close together.")
                taste_map = plot("taste-map")
            with gr.Column():
                heading("Where people differ most", "Boxes hold half of the people, and whiskers 90%.")
                disagreement = plot("disagreement")
        heading("People by features", "Blue wants more of a feature and orange wants less.")
        heat_map = plot("heat-map")
        heading("Two people side by side")
        with gr.Row():
            first, second = gr.Dropdown([], label="One person"), gr.Dropdown([], label="Another")
        both = plot("side-by-side")
    heading("Held-out accuracy", "Profiles are refitted on splits by group and set beside five baselines.")
    evaluate, curves, results = gr.Button("Evaluate"), plot("evaluation"), panel(elem_id="results")

    def everybody() -> Tastes:
        found = tastes(steps.ready(space))
        if found is None or len(found.names) < 2:
            raise StudioError("These charts appear once two people have labels.")
        return found

    def compared(found: Tastes, one: str | None, other: str | None) -> dict:
        a, b = (found.names.index(name) if name in found.names else i for i, name in enumerate((one, other)))
        lists = {
            first: gr.Dropdown(found.names, value=found.names[a]),
            second: gr.Dropdown(found.names, value=found.names[b]),
        }
        return lists | {both: drawn(people_charts.side_by_side(found, a, b))}

    @site.handler("researcher", lambda text: {message: note(text), body: gr.Column(visible=False)})
    def show_everyone(one: str | None, other: str | None) -> dict:
        found = everybody()
        return compared(found, one, other) | {
            message: html("profile.provenance", steps.ready(space).scored),
            body: gr.Column(visible=True),
            taste_map: drawn(people_charts.taste_map(found)),
            disagreement: drawn(people_charts.disagreement(found)),
            heat_map: drawn(people_charts.heat_map(found)),
        }

    @site.handler("researcher")
    def compare_two(one: str | None, other: str | None) -> dict:
        return compared(everybody(), one, other)

    @site.handler("researcher")
    def run_evaluation() -> Iterator[tuple]:
        for kind, value in streaming.events(lambda report: evaluating.evaluate(space.work(report))):
            if kind == "result":
                yield drawn(charts.evaluation(value.results)), html("research.evaluation", value)
            else:
                yield drawn(None), note(value) if kind == "error" else html("parts.progress", value)

    on(
        [tab.select],
        show_everyone,
        [first, second],
        [message, body, taste_map, disagreement, heat_map, first, second, both],
    )
    on([first.input, second.input], compare_two, [first, second], [first, second, both])
    press(evaluate, run_evaluation, outputs=[curves, results])
