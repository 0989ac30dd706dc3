"""Sliders on a person's weights, and the answer that follows them."""

import time
from collections.abc import Callable, Iterator

import gradio as gr

from annotation.answering import sliders
from annotation.answering.sliders import Slider
from annotation.pages.annotator.ask_tab import as_written
from annotation.pages.http.access import Site
from annotation.pages.widgets import heading, note, on, panel, press
from fast_core.data import prompt_text
from fast_core.errors import Busy, StudioError
from storage.people import Person


def _empty_slider(number: int) -> gr.Slider:
    return gr.Slider(
        minimum=-sliders.LIMIT,
        maximum=sliders.LIMIT,
        value=0,
        step=0.05,
        visible=False,
        buttons=[],
        label=f"Weight {number}",
    )


def _filled_slider(slider: Slider) -> gr.Slider:
    label = f"{slider.feature}: {slider.low} ↔ {slider.high}"
    if slider.value != slider.learned:
        label += f" (was {slider.learned:+.2f})"
    return gr.Slider(
        value=min(max(round(slider.value, 2), -sliders.LIMIT), sliders.LIMIT),
        label=label,
        visible=True,
    )


def build(site: Site, tab: gr.Tab) -> None:
    previews = site.previews
    heading("Adjust it", "Move a slider to change the answer. What your picks taught it is kept.")
    notice = panel(elem_id="adjust-notice")
    with gr.Row(visible=False, elem_id="adjusting") as body:
        with gr.Column(scale=1, min_width=280):
            prompt = gr.Dropdown([], label="Question", filterable=False)
            controls = [_empty_slider(number) for number in range(1, sliders.COUNT + 1)]
            reset = gr.Button("Back to what was learned")
        with gr.Column(scale=2, elem_id="adjusted"):
            pair = panel()
    feature_keys = gr.State([])
    changes = gr.State()  # Each new value has the answers written again.
    retry = gr.Timer(3, active=False)
    outputs = [notice, body, changes, prompt, feature_keys, retry, *controls]

    def waiting(error: StudioError) -> dict:
        busy = isinstance(error, Busy) or bool(site.space.jobs.active())
        return {notice: note(error), body: gr.Row(visible=False), retry: gr.Timer(active=busy)}

    def show_sliders(person: Person, prompt_number: int | None) -> dict:
        with site.space.fitted_in_turn(person) as fitted:
            shown = sliders.sliders(fitted)
        asked, _ = previews.prompts()
        prompts = [(prompt_text(turns)[:120], number) for number, turns in enumerate(asked)]
        updates = {control: gr.Slider(visible=False) for control in controls}
        for control, slider in zip(controls, shown, strict=False):
            updates[control] = _filled_slider(slider)
        return updates | {
            notice: "",
            body: gr.Row(visible=True),
            changes: time.monotonic(),
            prompt: gr.Dropdown(prompts, value=prompt_number or 0),
            feature_keys: [slider.key for slider in shown],
            retry: gr.Timer(active=False),
        }

    @site.handler("annotator")
    def reset_sliders(person: Person, prompt_number: int | None) -> dict:
        sliders.reset(site.study, person)
        previews.stop(person)
        return show_sliders(person, prompt_number)

    @site.handler("annotator")
    def change_question(person: Person) -> float:
        previews.stop(person)
        return time.monotonic()

    def mover(index: int) -> Callable:
        @site.handler("annotator")
        def move_slider(person: Person, keys: list[int], value: float | None) -> float:
            if value is not None and index < len(keys):  # The box is empty while it is retyped.
                sliders.correct(site.study, person, {keys[index]: value})
                previews.stop(person)
            return time.monotonic()

        return move_slider

    @site.handler("annotator", note)
    def preview(person: Person, prompt_number: int | None) -> Iterator[str]:
        for drawing, _ in as_written(previews.numbered(person, prompt_number or 0)):
            yield drawing

    show = site.handler("annotator", waiting)(show_sliders)
    on([tab.select, retry.tick], show, [prompt], outputs)
    on([prompt.input], change_question, outputs=[changes])
    press(reset, reset_sliders, [prompt], outputs)
    for index, control in enumerate(controls):
        on([control.input], mover(index), [feature_keys, control], [changes])
    # Apart from the moves, so that one is saved at once while an answer is still being written.
    on([changes.change], preview, [prompt], [pair])
