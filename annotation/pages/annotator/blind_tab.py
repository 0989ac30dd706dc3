"""The blind test: the base answer against the person's, with the sides hidden."""

from collections.abc import Callable

import gradio as gr

from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import heading, note, on, panel, press
from annotation.service import Person


def build(site: Site, tab: gr.Tab) -> None:
    personal = site.service.personal
    heading(
        "Blind test",
        "One answer is the base model's and one was picked for you. Which would you rather get?",
    )
    trial = panel(elem_id="trial", js_on_load=asset("blind.js"))
    with gr.Row(visible=False, elem_id="trial-buttons") as buttons:
        first = gr.Button("A is better", variant="primary", min_width=80)
        tie = gr.Button("A tie", variant="secondary", min_width=80)
        second = gr.Button("B is better", variant="primary", min_width=80)
    result = panel(elem_id="win-rate")
    trial_id = gr.State(0)
    retry = gr.Timer(3, active=False)
    outputs = [trial, result, buttons, trial_id, retry]

    def show_trial(person: Person) -> dict:
        test = personal.blind_test(person)
        return {
            trial: html("answers.trial", test),
            result: html("answers.win_rate", test),
            buttons: gr.Row(visible=test.trial is not None),
            trial_id: test.trial.id if test.trial else 0,
            retry: gr.Timer(active=False),
        }

    def waiting(message: str) -> dict:
        return {
            trial: note(message),
            result: "",
            buttons: gr.Row(visible=False),
            trial_id: 0,
            retry: gr.Timer(active=site.service.hosting.is_busy()),
        }

    def answerer(picked: int | None) -> Callable:
        @site.handler("annotator")
        def answer_trial(person: Person, shown_id: int) -> dict:
            personal.answer_trial(person, shown_id, picked)
            return show_trial(person)

        return answer_trial

    on([tab.select, retry.tick], site.handler("annotator", waiting)(show_trial), outputs=outputs)
    press(first, answerer(0), [trial_id], outputs)
    press(tie, answerer(None), [trial_id], outputs)
    press(second, answerer(1), [trial_id], outputs)
