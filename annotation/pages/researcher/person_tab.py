"""One person: their weights, the labels behind them, why a pair goes one way, and old profiles."""

from collections.abc import Callable

import gradio as gr

from annotation.answering import adapters, model_card
from annotation.display import person_charts, study_charts
from annotation.display.templates import html
from annotation.learning import feature_sets, profiles
from annotation.learning.person_fit import Fitted
from annotation.pages.access import Site
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, typing_order
from fast_core.data import prompt_text
from fast_core.errors import StudioError
from fast_core.text import counted
from storage import feedback
from storage.people import Person, annotators
from storage.profiles import SavedProfile, history

SAVED_CHARTED = 10


def _title(old: SavedProfile) -> str:
    return (
        f"{old.created_at:%Y-%m-%d %H:%M} UTC: {counted(len(old.label_ids), 'label')}, "
        f"feature set {old.feature_set}"
    )


def _marked_name(person: Person) -> str:
    return f"{person.name} (left out)" if person.excluded else person.name


def _with_labels(site: Site) -> list[Person]:
    """The analysis may be older than somebody's being left out or erased."""
    latest = {person.id: person for person in annotators(site.study)}
    with_any = site.space.caches.ready().rows.keys() | feedback.people_with_any(site.study)
    everybody = [latest[one] for one in sorted(with_any) if one in latest]
    if not everybody:
        raise StudioError("Nobody has labelled anything yet.")
    return everybody


def build(site: Site, tab: gr.Tab) -> None:
    space, study = site.space, site.study
    who = gr.Dropdown([], label="Person", visible=False)
    summary = panel(elem_id="person")
    with gr.Column(visible=False) as body:
        with gr.Row():
            with gr.Column():
                heading("Weights", "With 90% intervals. A faint bar's interval includes zero.")
                weights = plot("person-weights")
            with gr.Column():
                heading("Learning curve", "Accuracy on this person's held-out prompts.")
                curve = plot("learning-curve")
                heading("Saved profiles", "Each opens with the features that it was fitted on.")
                saved = gr.Dropdown([], label="Saved profile", filterable=False)
                saved_note = panel()
                saved_chart = plot("saved-weights")
        heading("The labels behind a weight")
        feature = gr.Dropdown([], label="Weight")
        evidence = panel(elem_id="evidence")
        heading("Why one response is predicted to win")
        question = gr.Dropdown([], label="Question")
        with gr.Row():
            first = gr.Dropdown([], label="Response A")
            second = gr.Dropdown([], label="Response B")
        pair = panel(elem_id="why")
        waterfall = plot("waterfall")
    retry = gr.Timer(2, active=False)
    outputs = [retry, who, summary, body, weights, curve, saved, saved_note, saved_chart]
    outputs += [feature, evidence, question, first, second, pair, waterfall]

    def evidence_for(fitted: Fitted, feature_name: str) -> dict:
        column = feature_sets.column_of(fitted.scored.features, feature_name)
        return {evidence: html("profile.evidence", *profiles.evidence(fitted, column))}

    def why(fitted: Fitted, first_row: int, second_row: int) -> dict:
        shares, probability = profiles.explain(fitted, first_row, second_row)
        responses = fitted.scored.questionnaire.responses
        return {
            pair: html("profile.why", responses[first_row], responses[second_row], probability),
            waterfall: drawn(person_charts.waterfall(shares)),
        }

    def pair_of(fitted: Fitted, question_number: int) -> dict:
        questionnaire = fitted.scored.questionnaire
        rows = questionnaire.members[question_number]
        choices = [
            (questionnaire.responses[row].text[:100] or "(empty response)", row) for row in rows
        ]
        return {
            first: gr.Dropdown(choices, value=rows[0]),
            second: gr.Dropdown(choices, value=rows[-1]),
            **why(fitted, rows[0], rows[-1]),
        }

    def waiting(error: StudioError) -> dict:
        return {
            who: gr.Dropdown(visible=False),
            summary: note(error),
            body: gr.Column(visible=False),
            retry: gr.Timer(active=True),
        }

    @site.handler("researcher", waiting)
    def show_person(person_id: int | None) -> dict:
        everybody = _with_labels(site)
        person = next((person for person in everybody if person.id == person_id), everybody[0])
        fitted = space.fitted(person).without_private()
        profile = profiles.profile(study, fitted)  # This saves it, so it is in their history.
        names = [weight.feature for weight in profile.weights]
        questionnaire = fitted.scored.questionnaire
        prompts = [
            (prompt_text(turns)[:140], number)
            for number, turns in enumerate(questionnaire.prompts)
            if questionnaire.members[number]
        ]
        first_shown = fitted.choices.shown[0, 0] if len(fitted.choices) else 0
        labelled_question = int(questionnaire.owner[first_shown])
        everybody.sort(key=lambda other: typing_order(other.name))
        people = [(_marked_name(other), other.id) for other in everybody]
        about = html("research.standing", person) + html("profile.summary", profile, own=False)
        adapter, can_fold = adapters.latest(study, person), model_card.can_fold_now(space, person)
        return {
            retry: gr.Timer(active=False),
            who: gr.Dropdown(people, value=person.id, visible=True),
            summary: about + html("research.adapter", person, adapter, can_fold),
            body: gr.Column(visible=True),
            weights: drawn(person_charts.weights(profile.named_weights), profile.fingerprint),
            curve: drawn(
                study_charts.learning_curve(profiles.learning_curve(fitted)), profile.fingerprint
            ),
            saved: gr.Dropdown(
                [(_title(old), old.id) for old in history(study, person.id)], value=None
            ),
            saved_note: "",
            saved_chart: drawn(None),
            feature: gr.Dropdown(names, value=names[0]),
            question: gr.Dropdown(prompts, value=labelled_question),
            **evidence_for(fitted, names[0]),
            **pair_of(fitted, labelled_question),
        }

    @site.handler("researcher")
    def open_saved(person_id: int, profile_id: int) -> dict:
        old = profiles.saved(study, person_id, profile_id)
        changes = profiles.what_changed(study, old)
        verdict = f"Out of date: {' and '.join(changes)}." if changes else "Up to date."
        chart = person_charts.weights(profiles.saved_weights(study, old)[:SAVED_CHARTED])
        return {saved_note: note(verdict), saved_chart: drawn(chart)}

    def for_chosen(draw: Callable[..., dict]) -> Callable:
        """A handler that draws for the person whose id is its first input."""

        @site.handler("researcher")
        def redraw(person_id: int, *inputs: object) -> dict:
            return draw(space.fitted(study.person(person_id)).without_private(), *inputs)

        return redraw

    # Only this listener may switch the timer: replies keep their order within one listener alone.
    on([tab.select, retry.tick, who.input], show_person, [who], outputs)
    on([saved.select], open_saved, [who, saved], outputs)
    on([feature.input], for_chosen(evidence_for), [who, feature], outputs)
    on([question.input], for_chosen(pair_of), [who, question], outputs)
    on([first.input, second.input], for_chosen(why), [who, first, second], outputs)
