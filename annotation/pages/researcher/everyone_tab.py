"""Everybody's tastes at once, what they say together, and how well the study's profiles predict."""

from collections.abc import Callable, Iterator

import gradio as gr

from annotation import Studio
from annotation.display import people_charts, study_charts
from annotation.display.templates import html
from annotation.learning.analysis import Analysis
from annotation.learning.person_fit import Fitted
from annotation.learning.profiles import learned_weights
from annotation.pages.access import Site
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press, typing_order
from annotation.runtime.wire import Failed, Finished, Result
from fast_core.errors import StudioError
from fast_core.evaluation.groups import Tastes
from fast_core.evaluation.population import shared_weights

CHECK_SECONDS = 5
SPREAD_HINT = "The standard deviation of people's true weights, with its 95% interval."
NO_SPREAD = "No weight differs by more than luck would give. It takes three people at least."


def build(site: Site, tab: gr.Tab) -> None:
    _tastes(site, tab)
    _population(site, tab)
    _evaluation(site, tab)
    _kit(site)
    _plan(site)


def _everybody(site: Site) -> tuple[Tastes, Analysis]:
    """The tastes of all who are not left out, and the analysis that they come from."""
    analysis = site.space.caches.ready()
    tastes = analysis.tastes()
    if tastes is None or len(tastes.names) < 2:
        raise StudioError("These charts appear once two people have labels.")
    return tastes, analysis


def _tastes(site: Site, tab: gr.Tab) -> None:
    message = panel()
    with gr.Column(visible=False) as body:
        with gr.Row():
            with gr.Column():
                heading("Taste map", "People with similar weights lie close together.")
                taste_map = plot("taste-map")
            with gr.Column():
                heading("Where people differ most", SPREAD_HINT)
                disagreement = plot("disagreement")
                no_spread = panel()
        heading("People by features", "Blue wants more of a feature and orange wants less.")
        heat_map = plot("heat-map")
        heading("Two people side by side")
        with gr.Row():
            first = gr.Dropdown([], label="One person")
            second = gr.Dropdown([], label="Another")
        both = plot("side-by-side")
    retry = gr.Timer(CHECK_SECONDS, active=False)

    def side_by_side(
        tastes: Tastes, analysis: Analysis, one: str | None, other: str | None
    ) -> dict:
        names = tastes.names
        first_row = names.index(one) if one in names else 0
        second_row = names.index(other) if other in names else 1
        two = {
            names[row]: learned_weights(Fitted.as_analysed(analysis, tastes.ids[row]))
            for row in (first_row, second_row)
        }
        return {
            first: gr.Dropdown(sorted(names, key=typing_order), value=names[first_row]),
            second: gr.Dropdown(sorted(names, key=typing_order), value=names[second_row]),
            both: drawn(people_charts.side_by_side(two), tastes.fingerprint),
        }

    def waiting(error: StudioError) -> dict:
        return {message: note(error), body: gr.Column(visible=False), retry: gr.Timer(active=True)}

    @site.handler("researcher", waiting)
    def show_everyone(one: str | None, other: str | None) -> dict:
        tastes, analysis = _everybody(site)
        shared = shared_weights(analysis.scored.features, analysis.population)
        spreads = people_charts.disagreement(shared)
        return side_by_side(tastes, analysis, one, other) | {
            message: html("profile.provenance", analysis.scored)
            + html("parts.fingerprint", tastes.fingerprint),
            body: gr.Column(visible=True),
            retry: gr.Timer(active=False),
            taste_map: drawn(people_charts.taste_map(tastes), tastes.fingerprint),
            disagreement: drawn(spreads, tastes.fingerprint),
            no_spread: note(NO_SPREAD) if spreads is None else "",
            heat_map: drawn(people_charts.heat_map(tastes), tastes.fingerprint),
        }

    @site.handler("researcher")
    def compare_two(one: str | None, other: str | None) -> dict:
        return side_by_side(*_everybody(site), one, other)

    outputs = [
        message,
        body,
        taste_map,
        disagreement,
        no_spread,
        heat_map,
        first,
        second,
        both,
        retry,
    ]
    on([tab.select, retry.tick], show_everyone, [first, second], outputs)
    on([first.input, second.input], compare_two, [first, second], [first, second, both])


def _watched_fingerprint(site: Site, tab: gr.Tab, name: str) -> gr.Textbox:
    """A place for a result's fingerprint, and a note that appears when the study moves on."""
    warning = panel(elem_id=f"{name}-out-of-date")
    fingerprint = gr.Textbox(visible=False)

    @site.handler("researcher")
    def check(shown: str) -> str:
        return html(
            "parts.out_of_date", site.space.caches.what_changed(shown), "Run it again to catch up."
        )

    timer = gr.Timer(CHECK_SECONDS, active=False)
    on([tab.select, timer.tick, fingerprint.change], check, [fingerprint], [warning])
    on([fingerprint.change], site.handler("researcher")(lambda: gr.Timer(active=True)), [], [timer])
    return fingerprint


def _followed(
    site: Site, operation: Callable[[Studio], Result], macro: str
) -> Iterator[tuple[str, Result | None]]:
    """What to show while an operation runs and when it ends, with its result once there is one."""
    for event in site.streamed(operation):
        if isinstance(event, Finished):
            yield html(macro, event.result), event.result
        elif isinstance(event, Failed):
            yield note(event.message), None
        else:
            yield html("parts.progress", event), None


def _population(site: Site, tab: gr.Tab) -> None:
    heading(
        "The population",
        "What people share, who agrees with whom, and whether being personal is worth it.",
    )
    button = gr.Button("Analyse the population")
    fingerprint = _watched_fingerprint(site, tab, "population")
    tables = panel(elem_id="population")

    @site.handler("researcher")
    def analyse() -> Iterator[tuple]:
        for text, found in _followed(site, Studio.population, "population.findings"):
            yield text, found.fingerprint if found else ""

    press(button, analyse, outputs=[tables, fingerprint])


def _evaluation(site: Site, tab: gr.Tab) -> None:
    heading(
        "Held-out accuracy",
        "Profiles are refitted on splits by group and set beside five baselines.",
    )
    button = gr.Button("Evaluate")
    fingerprint = _watched_fingerprint(site, tab, "evaluation")
    curves = plot("evaluation")
    table = panel(elem_id="results")

    @site.handler("researcher")
    def run_evaluation() -> Iterator[tuple]:
        for text, found in _followed(site, Studio.evaluate, "research.evaluation"):
            if found:
                chart = drawn(study_charts.evaluation(found.results), found.fingerprint)
                yield chart, text, found.fingerprint
            else:
                yield drawn(None), text, ""

    press(button, run_evaluation, outputs=[curves, table, fingerprint])


def _kit(site: Site) -> None:
    heading(
        "A kit for the paper",
        "Methods, tables, figures, and the data under pseudonyms. A large study takes minutes.",
    )
    gr.Button("Download the kit", link=f"{site.prefix}/api/kit.zip", link_target="_blank")


def _plan(site: Site) -> None:
    heading(
        "How many people and labels?", "Studies of several sizes are simulated on your questions."
    )
    button = gr.Button("Plan the study")
    table = panel(elem_id="plan")

    @site.handler("researcher")
    def simulate() -> Iterator[str]:
        for text, _ in _followed(site, Studio.plan, "population.plan"):
            yield text

    press(button, simulate, outputs=[table])
