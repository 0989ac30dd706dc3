"""Sliders on a person's weights, and the pooled answer that follows them."""

from collections.abc import Callable

import gradio as gr

from annotation.pages.annotator.ask_tab import compared
from annotation.pages.http.access import Site
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from annotation.service import SLIDER_COUNT, SLIDER_LIMIT, Person, Slider
from fast_core.data import prompt_text


def _empty_slider(number: int) -> gr.Slider:
    return gr.Slider(
        minimum=-SLIDER_LIMIT,
        maximum=SLIDER_LIMIT,
        value=0,
        step=0.05,
        visible=False,
        buttons=[],
        label=f"Weight {number}",
    )


def _filled_slider(slider: Slider) -> gr.Slider:
    return gr.Slider(
        value=min(max(round(slider.value, 2), -SLIDER_LIMIT), SLIDER_LIMIT),
        label=f"{slider.feature} (learned {slider.learned:+.2f})",
        visible=True,
    )


def build(site: Site, tab: gr.Tab) -> None:
    personal = site.service.personal
    heading(
        "Correct your profile",
        "Move a slider and the answer changes. What was learned from your clicks is kept.",
    )
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            controls = [_empty_slider(number) for number in range(1, SLIDER_COUNT + 1)]
            reset = gr.Button("Back to what was learned")
        with gr.Column(scale=2):
            prompt = gr.Dropdown([], label="Prompt", filterable=False)
            pair = panel(elem_id="adjusted")
            chart = plot("adjusted-differences")
    feature_keys = gr.State([])
    retry = gr.Timer(3, active=False)
    outputs = [pair, chart, prompt, feature_keys, retry, *controls]

    def waiting(message: str) -> dict:
        busy = site.service.hosting.is_busy()
        return {pair: note(message), chart: drawn(None), retry: gr.Timer(active=busy)}

    def show_sliders(person: Person, prompt_number: int | None) -> dict:
        view = personal.sliders(person, prompt_number or 0)
        prompts = [(prompt_text(turns)[:120], number) for number, turns in enumerate(view.prompts)]
        updates = {control: gr.Slider(visible=False) for control in controls}
        for control, slider in zip(controls, view.sliders, strict=False):
            updates[control] = _filled_slider(slider)
        updates[pair], updates[chart] = compared(view.comparison)
        return updates | {
            prompt: gr.Dropdown(prompts, value=prompt_number or 0),
            feature_keys: [slider.key for slider in view.sliders],
            retry: gr.Timer(active=False),
        }

    @site.handler("annotator")
    def reset_sliders(person: Person, prompt_number: int | None) -> dict:
        personal.reset_sliders(person)
        return show_sliders(person, prompt_number)

    def mover(index: int) -> Callable:
        @site.handler("annotator")
        def move_slider(
            person: Person, prompt_number: int | None, keys: list[int], value: float | None
        ) -> tuple:
            if value is not None and index < len(keys):  # The box is empty while it is retyped.
                personal.move_slider(person, keys[index], value)
            return compared(personal.preview(person, prompt_number or 0))

        return move_slider

    show = site.handler("annotator", waiting)(show_sliders)
    on([tab.select, retry.tick, prompt.input], show, [prompt], outputs)
    press(reset, reset_sliders, [prompt], outputs)
    for index, control in enumerate(controls):
        on([control.input], mover(index), [prompt, feature_keys, control], [pair, chart])
