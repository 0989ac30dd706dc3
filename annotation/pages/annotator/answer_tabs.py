"""Personalised answers: to any prompt, under sliders, and in a blind test."""

from collections.abc import Callable, Iterator

import gradio as gr

from annotation.answering import answers, blind_test, pool, sliders
from annotation.learning import steps
from annotation.pages.charts import charts
from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from annotation.runtime import streaming
from annotation.runtime.worker import Priority
from fast_core import data
from storage.people import Person

ROUTES = [("Best available", ""), ("My adapter", "adapter"), ("Steered prompt", "steered"), ("Best of 8", "best-of-n")]


def _compared(comparison: answers.Comparison) -> tuple:
    return html("answers.pair", comparison.personal, comparison.base), drawn(charts.differences(comparison.differences))


def ask(site: Site) -> None:
    space = site.space
    heading("Ask anything", "See the base model's answer beside the one written for you.")
    prompt = gr.Textbox(label="Your prompt", placeholder="How do I get better at remembering names?", max_lines=8)
    route = gr.Radio(ROUTES, value="", label="Route", container=False)
    button = gr.Button("Compare answers", variant="primary")
    pair, chart = panel(elem_id="answers"), plot("differences")

    @site.handler("annotator")
    def compare_answers(person: Person, text: str, chosen: str) -> Iterator[tuple]:
        analysis, drafted = steps.ready(space), False
        for kind, value in streaming.events(
            lambda report: answers.compare(space.work(report, Priority.TYPED), analysis, person, data.ask(text), chosen)
        ):
            if kind == "result":
                yield _compared(value)
            elif kind == "error":
                yield note(value), drawn(None)
            elif isinstance(value.detail, list):
                drafted = True
                yield html("answers.pair", *value.detail, writing=True), drawn(None)
            elif not drafted:  # The answers stay up while they are scored.
                yield html("parts.progress", value), drawn(None)

    gr.on([button.click, prompt.submit], compare_answers, [prompt, route], [pair, chart], show_progress="hidden")


def adjust(site: Site, tab: gr.Tab) -> None:
    space = site.space
    heading("Correct your profile", "Move a slider and the answer changes. What was learned from your clicks is kept.")
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            controls = [
                gr.Slider(
                    -sliders.LIMIT, sliders.LIMIT, 0, step=0.05, visible=False, buttons=[], label=f"Weight {i + 1}"
                )
                for i in range(sliders.COUNT)
            ]
            reset = gr.Button("Back to what was learned")
        with gr.Column(scale=2):
            prompt = gr.Dropdown([], label="Prompt", filterable=False)
            pair, chart = panel(elem_id="adjusted"), plot("adjusted-differences")
    keys, retry = gr.State([]), gr.Timer(3, active=False)
    outputs = [pair, chart, prompt, keys, retry, *controls]

    def waiting(message: str) -> dict:
        return {pair: note(message), chart: drawn(None), retry: gr.Timer(active=bool(space.jobs.active()))}

    def state(person: Person, number: int | None) -> tuple:
        analysis = steps.ready(space)
        shown, found = (
            _compared(sliders.preview(space, analysis, person, number or 0)),
            sliders.sliders(space, analysis, person),
        )
        prompts = [(data.prompt_text(p)[:120], i) for i, p in enumerate(pool.open_and_blind(analysis.scored)[0])]
        moved = [
            gr.Slider(
                value=min(max(round(s.value, 2), -sliders.LIMIT), sliders.LIMIT),
                label=f"{s.feature} (learned {s.learned:+.2f})",
                visible=True,
            )
            for s in found
        ]
        hidden = [gr.Slider(visible=False)] * (sliders.COUNT - len(found))
        return (
            *shown,
            gr.Dropdown(prompts, value=number or 0),
            [s.key for s in found],
            gr.Timer(active=False),
            *moved,
            *hidden,
        )

    @site.handler("annotator", waiting)
    def show_sliders(person: Person, number: int | None) -> tuple:
        return state(person, number)

    @site.handler("annotator")
    def reset_sliders(person: Person, number: int | None) -> tuple:
        sliders.reset(space, person)
        return state(person, number)

    def mover(index: int) -> Callable:
        @site.handler("annotator")
        def move_slider(person: Person, number: int | None, held: list[int], value: float | None) -> tuple:
            if value is not None and index < len(held):  # The number box is empty while it is being retyped.
                sliders.correct(space, person, {held[index]: value})
            return _compared(sliders.preview(space, steps.ready(space), person, number or 0))

        return move_slider

    on([tab.select, retry.tick, prompt.input], show_sliders, [prompt], outputs)
    press(reset, reset_sliders, [prompt], outputs)
    for index, control in enumerate(controls):
        on([control.input], mover(index), [prompt, keys, control], [pair, chart])


def blind(site: Site, tab: gr.Tab) -> None:
    space = site.space
    heading("Blind test", "One answer is the base model's and one was picked for you. Which would you rather get?")
    trial = panel(elem_id="trial", js_on_load=asset("blind.js"))
    with gr.Row(visible=False, elem_id="trial-buttons") as bar:
        options = {"A is better": 0, "A tie": None, "B is better": 1}
        buttons = [
            gr.Button(name, variant="secondary" if picked is None else "primary", min_width=80)
            for name, picked in options.items()
        ]
    result, trial_id, retry = panel(elem_id="win-rate"), gr.State(0), gr.Timer(3, active=False)
    outputs = [trial, result, bar, trial_id, retry]

    def state(person: Person) -> tuple:
        standing = blind_test.standing(space, steps.ready(space), person)
        now = standing.trial
        shown = html("answers.trial", standing), html("answers.win_rate", standing)
        return *shown, gr.Row(visible=now is not None), now.id if now else 0, gr.Timer(active=False)

    def waiting(message: str) -> tuple:
        return note(message), "", gr.Row(visible=False), 0, gr.Timer(active=bool(space.jobs.active()))

    def answerer(picked: int | None) -> Callable:
        @site.handler("annotator")
        def answer_trial(person: Person, shown: int) -> tuple:
            blind_test.answer(space, person, shown, picked)
            return state(person)

        return answer_trial

    on([tab.select, retry.tick], site.handler("annotator", waiting)(state), outputs=outputs)
    for button, picked in zip(buttons, options.values(), strict=True):
        press(button, answerer(picked), [trial_id], outputs)
