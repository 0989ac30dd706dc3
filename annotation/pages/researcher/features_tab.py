"""The features: look into each, and add, edit or drop one."""

import gradio as gr

from annotation.learning import feature_sets, steps
from annotation.learning.feature_sets import Wording
from annotation.operations import background
from annotation.pages.charts import charts
from annotation.pages.http.access import Site, tell
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from fast_core.data import silent


def _wording(name: str, question: str, low: str, high: str, *examples: str) -> Wording:
    low_examples, high_examples = (tuple(filter(None, map(str.strip, lines.splitlines()))) for lines in examples)
    return Wording(name, question, low, high, low_examples, high_examples)


def _form() -> list[gr.Textbox]:
    with gr.Row():
        fields = [gr.Textbox(label="Name"), gr.Textbox(label="Question to rate by")]
    with gr.Row():
        fields += [gr.Textbox(label=f"{end} end", info="Completes “Make your answer …”") for end in ("Low", "High")]
    with gr.Row():
        hint = "One a line. The embedder does far better with four or five, alike but for this quality."
        fields += [gr.Textbox(label=f"{end} examples", info=hint, lines=4, max_lines=8) for end in ("Low", "High")]
    return fields


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    table = panel(elem_id="features")
    with gr.Row():
        again, afresh = gr.Button("Run a second round"), gr.Button("Discover afresh")
    with gr.Accordion("Add a feature in plain words", open=False, elem_id="add-feature"):
        new, add = _form(), gr.Button("Add feature", variant="primary")
    heading("One feature")
    which, histogram, ends = gr.Dropdown([], label="Feature"), plot("distribution"), panel(elem_id="ends")
    with gr.Accordion("Rename, edit or drop it", open=False, elem_id="edit-feature"):
        old = _form()
        with gr.Row():
            save, drop = (gr.Button("Save changes", variant="primary"), gr.Button("Drop feature", variant="stop"))
    heading("Correlations", "Among responses to the same prompt. Features that go together share their weight.")
    matrix, timer, version = plot("correlations"), gr.Timer(2, active=False), gr.State(0)
    outputs = [table, which, histogram, ends, matrix, timer, version, *old]

    def one_feature(name: str | None) -> dict:
        scored = steps.ready(space).scored
        names = [feature.name for feature in scored.features]
        column = names.index(name) if name in names else 0
        feature = scored.features[column]
        values = (feature.name, feature.question, feature.low, feature.high, *feature_sets.example_lines(feature))
        return dict(zip(old, values, strict=True)) | {
            which: gr.Dropdown(names, value=feature.name),
            histogram: drawn(charts.distribution(scored.scores[:, column])),
            ends: html("profile.ends", feature, *feature_sets.extremes(scored, column)),
        }

    def redraw(name: str | None, shown: int) -> dict:
        busy = bool(space.jobs.active(kind="prepare"))
        scored = steps.ready(space).scored
        if scored.feature_set.version == shown:
            return {timer: gr.Timer(active=busy)}
        between, with_length = feature_sets.correlations(scored)
        return one_feature(name) | {
            table: html("research.features", scored.feature_set, with_length) + html("profile.provenance", scored),
            matrix: drawn(charts.correlations([feature.name for feature in scored.features], between)),
            timer: gr.Timer(active=busy),
            version: scored.feature_set.version,
        }

    def started(message: str) -> gr.Timer:
        tell(message)
        return gr.Timer(active=True)

    guarded = site.handler("researcher")

    @guarded
    def add_feature(*fields: str) -> gr.Timer:
        return started(feature_sets.add(space.work(), _wording(*fields)).notes[0])

    @guarded
    def edit_feature(name: str | None, *fields: str) -> gr.Timer:
        return started(feature_sets.edit(space.work(), name, _wording(*fields)).notes[0])

    @guarded
    def drop_feature(name: str | None) -> gr.Timer:
        return started(feature_sets.drop(space.work(), name).notes[0])

    @guarded
    def second_round() -> gr.Timer:
        tell("Looking at the picks that are predicted wrongly…")
        return started(space.work().as_job("second round", feature_sets.discover_again).follow(silent).notes[0])

    @guarded
    def discover_afresh() -> gr.Timer:
        space.work().as_job("prepare", steps.discover)
        background.prepare(space.work())
        return started("Discovery has started. Features that you added are kept.")

    waiting = site.handler("researcher", lambda message: {table: note(message), timer: gr.Timer(active=True)})
    on([tab.select, timer.tick], waiting(redraw), [which, version], outputs)
    on([which.input], guarded(one_feature), [which], outputs)
    press(add, add_feature, new, [timer])
    press(save, edit_feature, [which, *old], [timer])
    press(drop, drop_feature, [which], [timer])
    press(again, second_round, outputs=[timer])
    press(afresh, discover_afresh, outputs=[timer])
