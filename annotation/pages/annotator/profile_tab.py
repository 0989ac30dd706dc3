"""A person's own profile."""

import gradio as gr

from annotation.learning import feature_sets, profiles, steps
from annotation.pages.charts import charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, note, on, panel, plot
from storage.people import Person

CHARTED = 12


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    summary, chart, details = panel(elem_id="profile"), plot("weights"), panel()
    retry = gr.Timer(2, active=False)

    def waiting(message: str) -> tuple:
        return note(message), drawn(None), "", gr.Timer(active=space.analysis is None)

    @site.handler("annotator", waiting)
    def show_profile(person: Person) -> tuple:
        analysis = steps.ready(space)
        profile, scored = profiles.profile(space, analysis, person), analysis.scored
        ends = {
            feature.name: (feature, *feature_sets.extremes(scored, i, 1)) for i, feature in enumerate(scored.features)
        }
        return (
            html("profile.summary", profile),
            drawn(charts.weights(profile.weights[:CHARTED])),
            html("profile.features", profile, ends, scored),
            gr.Timer(active=False),
        )

    on([tab.select, retry.tick], show_profile, outputs=[summary, chart, details, retry])
