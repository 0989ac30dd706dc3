"""The blind test: the base answer against the person's, with the sides hidden."""

from collections.abc import Callable, Iterator

import gradio as gr

from annotation.answering.answers import Writing
from annotation.answering.previews import BlindTest
from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import heading, note, on, panel, press
from annotation.runtime.streaming import Failed, Finished
from fast_core.errors import StudioError, Unavailable
from storage.answers import answer_trial
from storage.people import Person


def build(site: Site, tab: gr.Tab) -> None:
    heading("Test it blind", "One answer is the ordinary one, and one is yours. Pick as you would.")
    trial = panel(elem_id="trial", js_on_load=asset("blind.js"))
    cards = []
    picks = []
    with gr.Column(visible=False, elem_id="trial-choices") as buttons:
        with gr.Row():
            for letter in "AB":
                with gr.Column(min_width=280):
                    cards.append(panel())
                    picks.append(gr.Button(f"Pick {letter}", variant="primary"))
        tie = gr.Button("A tie")
    result = panel(elem_id="win-rate")
    trial_id = gr.State(0)
    retry = gr.Timer(3, active=False)
    outputs = [trial, result, buttons, trial_id, retry, *cards]

    def shown(test: BlindTest) -> dict:
        updates = {
            trial: html("answers.trial", test),
            result: html("answers.win_rate", test),
            buttons: gr.Column(visible=test.trial is not None),
            trial_id: test.trial.id if test.trial else 0,
            retry: gr.Timer(active=False),
        }
        if test.trial:
            for card, letter, answer in zip(cards, "AB", test.trial.answers, strict=True):
                updates[card] = html("answers.trial_card", letter, answer)
        return updates

    def without_trial(message: str, try_again: bool = False) -> dict:
        return {
            trial: message,
            result: "",
            buttons: gr.Column(visible=False),
            trial_id: 0,
            retry: gr.Timer(active=try_again),
        }

    def waiting(error: StudioError) -> dict:
        return without_trial(note(error), try_again=isinstance(error, Unavailable))

    def show_trial(person: Person) -> Iterator[dict]:
        """The drafts stay hidden, as the one that starts or ends first could give itself away."""
        for event in site.previews.blind_test(person):
            if isinstance(event, Finished):
                yield shown(event.result)
            elif isinstance(event, Failed):
                yield without_trial(note(event.message))
            elif isinstance(event, Writing):
                yield without_trial(html("answers.writing_unseen", event))
            else:
                yield without_trial(html("answers.starting", event))

    def answerer(picked: int | None) -> Callable:
        @site.handler("annotator", waiting)
        def pick_one(person: Person, shown_id: int) -> Iterator[dict]:
            answer_trial(site.study, person.id, shown_id, picked)
            yield from show_trial(person)

        return pick_one

    on([tab.select, retry.tick], site.handler("annotator", waiting)(show_trial), outputs=outputs)
    for index, pick in enumerate(picks):
        press(pick, answerer(index), [trial_id], outputs)
    press(tie, answerer(None), [trial_id], outputs)
