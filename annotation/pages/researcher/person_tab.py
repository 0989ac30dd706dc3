"""One person, for a researcher: weights, the labels behind them, why a pair goes one way, and older profiles."""

import gradio as gr

from annotation.answering import adapters
from annotation.labelling import people
from annotation.learning import feature_sets, profiles, steps
from annotation.pages.charts import charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot
from fast_core.data import prompt_text
from fast_core.errors import StudioError
from storage import profiles as stored


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    who, summary = gr.Dropdown([], label="Person"), panel(elem_id="person")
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
                saved_note, saved_chart = panel(), plot("saved-weights")
        heading("The labels behind a weight")
        feature, evidence = gr.Dropdown([], label="Weight"), panel(elem_id="evidence")
        heading("Why one response is predicted to win")
        question = gr.Dropdown([], label="Question")
        with gr.Row():
            first, second = (gr.Dropdown([], label=f"Response {side}") for side in "AB")
        pair, waterfall = panel(elem_id="why"), plot("waterfall")
    outputs = [who, summary, body, weights, curve, saved, saved_note, saved_chart, feature, evidence]
    outputs += [question, first, second, pair, waterfall]

    def evidence_for(person_id: int, name: str) -> dict:
        analysis = steps.ready(space)
        own, belief = profiles.fitted(space, analysis, people.get(space, person_id))
        column = feature_sets.column_of(analysis.scored.features, name)
        return {evidence: html("profile.evidence", *profiles.evidence(analysis, own, belief, column))}

    def why(person_id: int, a: int, b: int) -> dict:
        analysis = steps.ready(space)
        shares, chance = profiles.explain(
            analysis, profiles.fitted(space, analysis, people.get(space, person_id))[1], a, b
        )
        responses = analysis.scored.questionnaire.responses
        return {
            pair: html("profile.why", responses[a], responses[b], chance),
            waterfall: drawn(charts.waterfall(shares)),
        }

    def pair_of(person_id: int, owner: int) -> dict:
        questionnaire = steps.ready(space).scored.questionnaire
        members = questionnaire.members[owner]
        choices = [(questionnaire.responses[place].text[:100] or "(empty response)", place) for place in members]
        a, b = members[0], members[-1]
        return {first: gr.Dropdown(choices, value=a), second: gr.Dropdown(choices, value=b)} | why(person_id, a, b)

    @site.handler("researcher", lambda message: {summary: note(message), body: gr.Column(visible=False)})
    def show_person(person_id: int | None) -> dict:
        analysis = steps.ready(space)
        if not analysis.rows:
            raise StudioError("Nobody has labelled anything yet.")
        person = analysis.people[person_id if person_id in analysis.rows else next(iter(analysis.rows))]
        profile, own = profiles.profile(space, analysis, person), analysis.own(person.id)
        questionnaire = analysis.scored.questionnaire
        questions = [(prompt_text(p)[:140], i) for i, p in enumerate(questionnaire.prompts) if questionnaire.members[i]]
        owner, strongest = int(questionnaire.owner[own.shown[0, 0]]), profile.weights[0].feature
        versions = [
            (f"{old.created_at:%Y-%m-%d %H:%M} UTC: {len(old.label_ids)} labels, feature set {old.feature_set}", old.id)
            for old in stored.history(space.study, person.id)
        ]
        return {
            who: gr.Dropdown([(analysis.people[i].name, i) for i in analysis.rows], value=person.id),
            summary: html("profile.summary", profile, own=False)
            + html("research.adapter", person, adapters.latest(space, person)),
            body: gr.Column(visible=True),
            weights: drawn(charts.weights(profile.weights)),
            curve: drawn(charts.learning_curve(profiles.learning_curve(analysis, person, own))),
            saved: gr.Dropdown(versions, value=None),
            saved_note: "",
            saved_chart: drawn(None),
            feature: gr.Dropdown([weight.feature for weight in profile.weights], value=strongest),
            question: gr.Dropdown(questions, value=owner),
            **evidence_for(person.id, strongest),
            **pair_of(person.id, owner),
        }

    def open_saved(person_id: int, profile_id: int) -> dict:
        old = profiles.saved(space, person_id, profile_id)
        changes = profiles.what_changed(space, old)
        verdict = f"Out of date: {' and '.join(changes)}." if changes else "Up to date."
        return {saved_note: note(verdict), saved_chart: drawn(charts.weights(profiles.saved_weights(space, old)[:10]))}

    guarded = site.handler("researcher")
    on([tab.select, who.input], show_person, [who], outputs)
    on([saved.select], guarded(open_saved), [who, saved], outputs)
    on([feature.input], guarded(evidence_for), [who, feature], outputs)
    on([question.input], guarded(pair_of), [who, question], outputs)
    on([first.input, second.input], guarded(why), [who, first, second], outputs)
