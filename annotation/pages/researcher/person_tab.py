"""One person: their weights, the labels behind them, why a pair goes one way, and old profiles."""

import gradio as gr

from annotation.pages.charts import accuracy
from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, typing_order
from annotation.service import Person, SavedProfile
from fast_core.data import prompt_text
from fast_core.errors import StudioError

SAVED_CHARTED = 10


def _title(old: SavedProfile) -> str:
    return (
        f"{old.created_at:%Y-%m-%d %H:%M} UTC: {len(old.label_ids)} labels, "
        f"feature set {old.feature_set}"
    )


def _marked_name(person: Person) -> str:
    return f"{person.name} (left out)" if person.excluded else person.name


def build(site: Site, tab: gr.Tab) -> None:
    research = site.service.research
    who = gr.Dropdown([], label="Person")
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

    def evidence_for(person_id: int, feature_name: str) -> dict:
        supporting, against, counts = research.evidence(person_id, feature_name)
        return {evidence: html("profile.evidence", supporting, against, counts)}

    def why(person_id: int, first_row: int, second_row: int) -> dict:
        view = research.why(person_id, first_row, second_row)
        return {
            pair: html("profile.why", view.first, view.second, view.probability),
            waterfall: drawn(charts.waterfall(view.shares)),
        }

    def pair_of(person_id: int, question_number: int) -> dict:
        responses = research.responses_to(question_number)
        choices = [(text[:100] or "(empty response)", row) for row, text in responses.items()]
        rows = list(responses)
        return {
            first: gr.Dropdown(choices, value=rows[0]),
            second: gr.Dropdown(choices, value=rows[-1]),
            **why(person_id, rows[0], rows[-1]),
        }

    def waiting(error: StudioError) -> dict:
        return {
            summary: note(error),
            body: gr.Column(visible=False),
            retry: gr.Timer(active=True),
        }

    @site.handler("researcher", waiting)
    def show_person(person_id: int | None) -> dict:
        view = research.person_view(person_id)
        person = view.person
        names = [weight.feature for weight in view.profile.weights]
        prompts = [(prompt_text(turns)[:140], number) for number, turns in view.questions.items()]
        everybody = sorted(view.everybody, key=lambda other: typing_order(other.name))
        people = [(_marked_name(other), other.id) for other in everybody]
        about = html("research.standing", person) + html("profile.summary", view.profile, own=False)
        can_fold = site.service.personal.can_fold(person)
        return {
            retry: gr.Timer(active=False),
            who: gr.Dropdown(people, value=person.id),
            summary: about + html("research.adapter", person, view.adapter, can_fold),
            body: gr.Column(visible=True),
            weights: drawn(charts.weights(view.profile.named_weights), view.profile.fingerprint),
            curve: drawn(accuracy.learning_curve(view.learning_curve), view.profile.fingerprint),
            saved: gr.Dropdown([(_title(old), old.id) for old in view.saved], value=None),
            saved_note: "",
            saved_chart: drawn(None),
            feature: gr.Dropdown(names, value=names[0]),
            question: gr.Dropdown(prompts, value=view.first_question),
            **evidence_for(person.id, names[0]),
            **pair_of(person.id, view.first_question),
        }

    def open_saved(person_id: int, profile_id: int) -> dict:
        view = research.saved_profile(person_id, profile_id)
        verdict = f"Out of date: {' and '.join(view.changes)}." if view.changes else "Up to date."
        chart = charts.weights(view.weights[:SAVED_CHARTED])
        return {saved_note: note(verdict), saved_chart: drawn(chart)}

    guarded = site.handler("researcher")
    on([tab.select, retry.tick, who.input], show_person, [who], outputs)
    on([saved.select], guarded(open_saved), [who, saved], outputs)
    on([feature.input], guarded(evidence_for), [who, feature], outputs)
    on([question.input], guarded(pair_of), [who, question], outputs)
    on([first.input, second.input], guarded(why), [who, first, second], outputs)
