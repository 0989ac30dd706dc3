"""The features: look into each, add, edit or drop one, and undo any change."""

from dataclasses import asdict

import gradio as gr

from annotation import Studio
from annotation.display import study_charts
from annotation.display.templates import html
from annotation.learning import feature_history, feature_sets
from annotation.learning.analysis import Scored
from annotation.learning.feature_history import FeatureList
from annotation.learning.feature_sets import Wording
from annotation.pages.access import Site
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press, tell
from fast_core.data import silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from storage import features
from storage.features import FeatureSet

END_HINT = "Completes “Make your answer …”"
DISCOVERY_HINT = (
    "A second round looks for names for the tastes that no feature names yet. Discovering "
    "afresh replaces the set, but what you added, reworded or dropped stays so."
)
SHOW_THE_LAST_ROW = """() => requestAnimationFrame(() =>
    document.querySelector("#features tbody tr:last-child")?.scrollIntoView({block: "center"}))"""
START = "() => ({__type__: 'update', active: true})"
# A redraw that ran beside a change would draw the tab as it was before.
ONE_AT_A_TIME = {"concurrency_id": "features", "concurrency_limit": 1}
EXAMPLES_HINT = (
    "Optional, and one a line. Four or five examples, if you give them, decide the scores."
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


def _title(feature_set: FeatureSet) -> str:
    return " ".join([f"{feature_set.version}:", *feature_set.notes[:1]])


def _called(listing: FeatureList, name: str | None) -> Feature | None:
    """No other feature ever stands in for one that is gone."""
    return next((one for one in listing.feature_set.features if one.name == name), None)


def _stamp(latest: FeatureSet, scored: Scored, name: str | None) -> str:
    """It changes whenever the table, the charts or the chosen feature's examples would."""
    texts = scored.questionnaire.content_id, scored.in_use.tobytes()
    return str(hash((latest, scored.feature_set, texts, scored.unrated, name)))


def build(site: Site, tab: gr.Tab) -> None:
    space, study = site.space, site.study
    table = panel(elem_id="features")
    with gr.Column(visible=False) as body:
        with gr.Row():
            undo = gr.Button("Undo the last change")
            again = gr.Button("Run a second round")
            afresh = gr.Button("Discover afresh")
        panel(html("research.hint", DISCOVERY_HINT))
        with gr.Accordion("Add a feature in plain words", open=False, elem_id="add-feature"):
            add_form = _form()
            add = gr.Button("Add feature", variant="primary")
        with gr.Accordion("Restore a feature or an earlier set", open=False), gr.Row():
            with gr.Column():
                former = gr.Dropdown([], label="Dropped feature", filterable=False)
                bring_back = gr.Button("Bring it back")
            with gr.Column():
                earlier = gr.Dropdown([], label="Earlier set", filterable=False)
                go_back = gr.Button("Go back to it")
        heading("One feature")
        which = gr.Dropdown([], label="Feature", filterable=False)
        with gr.Accordion("Rename, edit or drop it", open=False, elem_id="edit-feature"):
            edit_form = _form()
            with gr.Row():
                save = gr.Button("Save changes", variant="primary")
                drop = gr.Button("Drop feature", variant="stop")
        histogram = plot("distribution")
        ends = panel(elem_id="ends")
        heading(
            "Correlations",
            "Among responses to the same prompt. Features that go together share their weight.",
        )
        matrix = plot("correlations")
    timer = gr.Timer(2, active=False)
    # The `_stamp` of what is drawn. It is kept in the page, so a late or lost reply is put right.
    shown = gr.Textbox(visible=False)
    # The set that the lists and the form were filled from. Filling them twice would wipe typing.
    listed = gr.State(None)
    # The chosen feature's name. The list's own value is stale while a renaming is on its way back.
    chosen = gr.State(None)
    outputs = [table, body, undo, former, earlier, which, save, drop, histogram, ends, matrix]
    outputs += [shown, listed, chosen, *add_form, *edit_form]

    def latest() -> FeatureSet:
        return features.load(study) or space.caches.ready().scored.feature_set

    def current_listing() -> FeatureList:
        return feature_history.listing(study, space.caches.ready().scored)

    def scores_of(feature: Feature | None, scored: Scored) -> dict:
        keys = [other.key for other in scored.features]
        if feature is None or feature.key not in keys:
            message = (
                "Its scores are not in yet." if feature else "Choose a feature to look into it."
            )
            return {histogram: drawn(None), ends: html("research.hint", message)}
        column = keys.index(feature.key)
        return {
            histogram: drawn(study_charts.distribution(scored.scores[:, column])),
            ends: html("profile.ends", feature, *feature_history.extremes(scored, column)),
        }

    def view(listing: FeatureList, name: str | None) -> dict:
        """All that nobody types in or chooses from, so it can be drawn again at any time."""
        scored = listing.scored
        names = [feature.name for feature in scored.features if feature.named]
        return {
            **scores_of(_called(listing, name), scored),
            table: html("research.feature_list", listing) + html("profile.provenance", scored),
            body: gr.Column(visible=True),
            matrix: drawn(study_charts.correlations(names, listing.between)),
            shown: _stamp(listing.feature_set, scored, name),
        }

    def one_feature(name: str | None, listing: FeatureList | None = None) -> dict:
        listing = listing or current_listing()
        feature = _called(listing, name)
        name = feature.name if feature else None
        texts = [""] * len(edit_form)
        if feature:
            texts = [feature.name, feature.question, feature.low, feature.high]
            texts += feature_sets.example_lines(feature)
        return {
            **dict(zip(edit_form, texts, strict=True)),
            **view(listing, name),
            chosen: name,
            save: gr.Button(interactive=feature is not None),
            drop: gr.Button(interactive=feature is not None),
        }

    def everything(name: str | None) -> dict:
        """Draw the tab with this feature chosen, or with none if it is gone."""
        listing = current_listing()
        names = [feature.name for feature in listing.feature_set.features]
        versions = [(_title(old), old.version) for old in listing.history]
        return {
            **one_feature(name, listing),
            undo: gr.Button(interactive=listing.can_undo),
            former: gr.Dropdown([feature.name for feature in listing.former], value=None),
            earlier: gr.Dropdown(versions, value=None),
            which: gr.Dropdown(names, value=name if name in names else None),
            listed: listing.feature_set,
        }

    def waiting(error: StudioError) -> dict:
        return {table: note(error), body: gr.Column(visible=False), shown: ""}

    @site.handler("researcher", waiting)
    def follow_features(name: str | None, listed_set: FeatureSet | None, stamp: str | None) -> dict:
        feature_set = latest()
        if listed_set is None and feature_set.features:
            name = feature_set.features[0].name
        if feature_set != listed_set:
            return everything(name)
        if _stamp(feature_set, space.caches.ready().scored, name) != stamp:
            return view(current_listing(), name)
        return gr.skip()

    def done(changed: FeatureSet, name: str | None) -> dict:
        tell(changed.notes[0])
        return everything(name)

    @site.handler("researcher")
    def add_feature(*fields: str) -> dict:
        changed = site.studio.add_feature(**asdict(_wording(*fields)))
        return done(changed, changed.features[-1].name) | dict.fromkeys(add_form, "")

    @site.handler("researcher")
    def edit_feature(name: str, *fields: str) -> dict:
        column = feature_sets.column_of(latest().features, name)
        changed = site.studio.edit_feature(name, **asdict(_wording(*fields)))
        return done(changed, changed.features[column].name)

    @site.handler("researcher")
    def drop_feature(name: str) -> dict:
        return done(site.studio.drop_feature(name), None)

    @site.handler("researcher")
    def bring_feature_back(name: str) -> dict:
        return done(site.studio.drop_feature(name, restore=True), name)

    @site.handler("researcher")
    def undo_change(name: str | None) -> dict:
        return done(site.studio.undo_features(), name)

    @site.handler("researcher")
    def go_back_to(version: int | None, name: str | None) -> dict:
        if version is None:
            raise StudioError("Choose an earlier feature set first.")
        return done(site.studio.undo_features(to=version), name)

    @site.handler("researcher")
    def second_round(name: str | None) -> dict:
        tell("Looking for names for the tastes that have none…")
        job = space.jobs.submit(
            "second round", lambda report: Studio.within(space, report).discover(second_round=True)
        )
        return done(job.follow(silent), name)

    @site.handler("researcher")
    def discover_afresh() -> None:
        space.jobs.submit("prepare", lambda report: Studio.within(space, report).discover())
        tell("Discovery has started. Your edits are kept, and Undo takes it back.")

    # No reply may stop the timer. One from before a change can reach the page after the change's.
    tab.select(None, outputs=[timer], js=START)
    known = [chosen, listed, shown]
    on([tab.select, timer.tick], follow_features, known, outputs, **ONE_AT_A_TIME)
    on([which.input], site.handler("researcher")(one_feature), [which], outputs, **ONE_AT_A_TIME)
    added = press(add, add_feature, add_form, outputs, **ONE_AT_A_TIME)
    added.success(None, js=SHOW_THE_LAST_ROW)
    for button, handler, inputs in (
        (save, edit_feature, [which, *edit_form]),
        (drop, drop_feature, [which]),
        (bring_back, bring_feature_back, [former]),
        (undo, undo_change, [chosen]),
        (go_back, go_back_to, [earlier, chosen]),
        (again, second_round, [chosen]),
    ):
        press(button, handler, inputs, outputs, **ONE_AT_A_TIME)
    press(afresh, discover_afresh)
