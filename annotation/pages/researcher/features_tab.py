"""The features: look into each, and add, edit or drop one."""

import gradio as gr

from annotation.pages.charts import features as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press, tell
from annotation.service import Wording

END_HINT = "Completes “Make your answer …”"
EXAMPLES_HINT = (
    "One a line. The embedder does far better with four or five, alike but for this quality."
)


def _form() -> list[gr.Textbox]:
    """A box for each field of a `Wording`, in order."""
    with gr.Row():
        name = gr.Textbox(label="Name")
        question = gr.Textbox(label="Question to rate by")
    with gr.Row():
        low = gr.Textbox(label="Low end", info=END_HINT)
        high = gr.Textbox(label="High end", info=END_HINT)
    with gr.Row():
        low_examples = gr.Textbox(label="Low examples", info=EXAMPLES_HINT, lines=4, max_lines=8)
        high_examples = gr.Textbox(label="High examples", info=EXAMPLES_HINT, lines=4, max_lines=8)
    return [name, question, low, high, low_examples, high_examples]


def _wording(
    name: str, question: str, low: str, high: str, low_examples: str, high_examples: str
) -> Wording:
    def lines(text: str) -> tuple[str, ...]:
        return tuple(line.strip() for line in text.splitlines() if line.strip())

    return Wording(name, question, low, high, lines(low_examples), lines(high_examples))


def _watch(message: str) -> gr.Timer:
    """Say what was done, and keep redrawing until the new scores are in."""
    tell(message)
    return gr.Timer(active=True)


def build(site: Site, tab: gr.Tab) -> None:
    features = site.service.features
    table = panel(elem_id="features")
    with gr.Row():
        again = gr.Button("Run a second round")
        afresh = gr.Button("Discover afresh")
    with gr.Accordion("Add a feature in plain words", open=False, elem_id="add-feature"):
        add_form = _form()
        add = gr.Button("Add feature", variant="primary")
    heading("One feature")
    which = gr.Dropdown([], label="Feature")
    histogram = plot("distribution")
    ends = panel(elem_id="ends")
    with gr.Accordion("Rename, edit or drop it", open=False, elem_id="edit-feature"):
        edit_form = _form()
        with gr.Row():
            save = gr.Button("Save changes", variant="primary")
            drop = gr.Button("Drop feature", variant="stop")
    heading(
        "Correlations",
        "Among responses to the same prompt. Features that go together share their weight.",
    )
    matrix = plot("correlations")
    timer = gr.Timer(2, active=False)
    version = gr.State(0)
    outputs = [table, which, histogram, ends, matrix, timer, version, *edit_form]

    def one_feature(name: str | None) -> dict:
        view = features.view(name)
        feature = view.feature
        wording = [feature.name, feature.question, feature.low, feature.high, *view.example_lines]
        return dict(zip(edit_form, wording, strict=True)) | {
            which: gr.Dropdown(view.names, value=feature.name),
            histogram: drawn(charts.distribution(view.counts, view.edges)),
            ends: html("profile.ends", feature, view.lowest, view.highest),
        }

    @site.handler("researcher", lambda text: {table: note(text), timer: gr.Timer(active=True)})
    def redraw(name: str | None, shown_version: int) -> dict:
        # Asked first: a job that ends between the two questions must still be waited for.
        busy = site.service.hosting.is_busy("prepare")
        scored = features.scored()
        if scored.feature_set.version == shown_version:
            return {timer: gr.Timer(active=busy)}
        between, with_length = features.correlations(scored)
        names = [feature.name for feature in scored.features]
        listing = html("research.features", scored.feature_set, with_length)
        return one_feature(name) | {
            table: listing + html("profile.provenance", scored),
            matrix: drawn(charts.correlations(names, between)),
            timer: gr.Timer(active=busy),
            version: scored.feature_set.version,
        }

    @site.handler("researcher")
    def add_feature(*fields: str) -> gr.Timer:
        return _watch(features.add(_wording(*fields)))

    @site.handler("researcher")
    def edit_feature(name: str | None, *fields: str) -> gr.Timer:
        return _watch(features.edit(name, _wording(*fields)))

    @site.handler("researcher")
    def drop_feature(name: str | None) -> gr.Timer:
        return _watch(features.drop(name))

    @site.handler("researcher")
    def second_round() -> gr.Timer:
        tell("Looking at the picks that are predicted wrongly…")
        return _watch(features.second_round())

    @site.handler("researcher")
    def discover_afresh() -> gr.Timer:
        features.start_discovery()
        return _watch("Discovery has started. Features that you added are kept.")

    on([tab.select, timer.tick], redraw, [which, version], outputs)
    on([which.input], site.handler("researcher")(one_feature), [which], outputs)
    press(add, add_feature, add_form, [timer])
    press(save, edit_feature, [which, *edit_form], [timer])
    press(drop, drop_feature, [which], [timer])
    press(again, second_round, outputs=[timer])
    press(afresh, discover_afresh, outputs=[timer])
