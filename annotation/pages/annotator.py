"""The page that everybody sees, in three places: Pick, Your taste and Your model."""

import time
from collections.abc import Callable, Iterator

import gradio as gr

from annotation.answering import previews, tuning_jobs
from annotation.answering.previews import BlindTest, Slider
from annotation.answering.writing import Writing
from annotation.display import person_charts
from annotation.display.templates import asset, html
from annotation.learning import feature_history, profiles
from annotation.pages import ask_tab
from annotation.pages.access import Site
from annotation.pages.ask_tab import as_written
from annotation.pages.widgets import (
    drawn,
    heading,
    masthead,
    note,
    on,
    panel,
    plot,
    press,
    script,
    status_line,
    stream_warning,
)
from annotation.runtime.wire import Failed, Finished
from fast_core.data import prompt_text
from fast_core.errors import Busy, StudioError, Unavailable
from storage.answers import answer_trial
from storage.people import Person

CHARTED = 12

PRESETS = [("Refine", "quick"), ("The paper's, from the base model (needs a GPU)", "paper")]
REFINING = (
    "Refining starts from the adapter that is folded from your profile: it writes answers, your "
    "profile ranks them, and what it learns from the best is kept only if it then does better on "
    "other prompts."
)


def _taste_tab(site: Site, tab: gr.Tab) -> None:
    space = site.space
    sentence = panel(elem_id="sentence")
    with gr.Column(visible=False) as body:
        pair = panel(elem_id="reveal")
        steps = panel()
        glance = panel(elem_id="glance")
        with gr.Accordion("Details of your profile", open=False) as details:
            summary = panel(elem_id="profile")
            chart = plot("weights")
            features = panel()
    retry = gr.Timer(2, active=False)
    answered = gr.State(None)  # What the answers on the page were written for.
    outputs = [sentence, body, pair, steps, glance, details, retry, answered]

    def waiting(error: StudioError) -> dict:
        return {
            sentence: note(error),
            body: gr.Column(visible=False),
            retry: gr.Timer(active=isinstance(error, Unavailable)),
        }

    @site.handler("annotator", waiting)
    def reveal(person: Person, answered_for: object) -> Iterator[dict]:
        with space.fitted_in_turn(person) as fitted:
            profile, bars = profiles.profile(site.study, fitted), fitted.bars
        yield {
            sentence: html("taste.sentence", profile, fitted.taste),
            body: gr.Column(visible=True),
            steps: html("taste.next_steps", space.queues.has_more(person)),
            glance: html("taste.glance", bars),
            details: gr.Accordion(open=False),
            retry: gr.Timer(active=False),
        }
        wanted_for = (person.id, profile.labels, fitted.system_prompt())
        if wanted_for != answered_for:
            events = site.previews.reveal(person)
            for drawing, comparison in as_written(events, with_question=True):
                yield {pair: drawing, answered: wanted_for if comparison else None}

    @site.handler("annotator")
    def show_details(person: Person) -> tuple:
        """Drawn only when asked for, as the first chart makes a phone fetch all of Plotly."""
        with space.fitted_in_turn(person) as fitted:
            profile = profiles.profile(site.study, fitted)
            ends = feature_history.ends_by_name(fitted.scored)
        return (
            html("profile.summary", profile),
            drawn(person_charts.weights(profile.named_weights[:CHARTED])),
            html("profile.features", profile, ends, fitted.scored),
        )

    on([tab.select, retry.tick], reveal, [answered], outputs)
    on([details.expand], show_details, outputs=[summary, chart, features])


def _empty_slider(number: int) -> gr.Slider:
    return gr.Slider(
        minimum=-previews.SLIDER_LIMIT,
        maximum=previews.SLIDER_LIMIT,
        value=0,
        step=0.05,
        visible=False,
        buttons=[],
        label=f"Weight {number}",
    )


def _within_limits(weight: float) -> float:
    return min(max(weight, -previews.SLIDER_LIMIT), previews.SLIDER_LIMIT)


def _filled_slider(slider: Slider) -> gr.Slider:
    label = f"{slider.feature}: {slider.low} ↔ {slider.high}"
    if slider.value != slider.learned:
        label += f" (was {slider.learned:+.2f})"
    return gr.Slider(value=_within_limits(round(slider.value, 2)), label=label, visible=True)


def _adjust_tab(site: Site, tab: gr.Tab) -> None:
    heading("Adjust it", "Move a slider to change the answer. What your picks taught it is kept.")
    notice = panel(elem_id="adjust-notice")
    with gr.Row(visible=False, elem_id="adjusting") as body:
        with gr.Column(scale=1, min_width=280):
            prompt = gr.Dropdown([], label="Question", filterable=False)
            controls = [_empty_slider(number) for number in range(1, previews.SLIDER_COUNT + 1)]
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
            shown = previews.sliders(fitted)
        asked, _ = site.previews.prompts()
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
        previews.reset_sliders(site.study, person)
        site.previews.stop(person)
        return show_sliders(person, prompt_number)

    @site.handler("annotator")
    def change_question(person: Person) -> float:
        site.previews.stop(person)
        return time.monotonic()

    def mover(index: int) -> Callable:
        @site.handler("annotator")
        def move_slider(person: Person, keys: list[int], typed: float | None) -> dict:
            weight = _within_limits(typed or 0)  # As Gradio shows it once the box is left.
            if index < len(keys):
                previews.set_sliders(site.study, person, {keys[index]: weight})
                site.previews.stop(person)
            corrected = {controls[index]: weight} if typed and typed != weight else {}
            return corrected | {changes: time.monotonic()}

        return move_slider

    @site.handler("annotator", note)
    def preview(person: Person, prompt_number: int | None) -> Iterator[str]:
        for drawing, _ in as_written(site.previews.numbered(person, prompt_number or 0)):
            yield drawing

    show = site.handler("annotator", waiting)(show_sliders)
    on([tab.select, retry.tick], show, [prompt], outputs)
    on([prompt.input], change_question, outputs=[changes])
    press(reset, reset_sliders, [prompt], outputs)
    for index, control in enumerate(controls):
        # Gradio's preprocessing would refuse a number out of range, and leave it in the box.
        inputs = [feature_keys, control]
        on([control.input], mover(index), inputs, [changes, control], preprocess=False)
    # Apart from the moves, so that one is saved at once while an answer is still being written.
    on([changes.change], preview, [prompt], [pair])


def _blind_tab(site: Site, tab: gr.Tab) -> None:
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


def _take_tab(site: Site, tab: gr.Tab) -> None:
    space = site.space
    prompt = panel(elem_id="portable-prompt", js_on_load=asset("copy.js"))
    heading("As an add-on for the model", "An adapter: a small file that makes it write your way.")
    status = panel(elem_id="tuning")
    with gr.Row():
        start = gr.Button("Train it", variant="primary", elem_id="tune", min_width=130)
        cancel = gr.Button("Cancel", interactive=False, min_width=130)
    with gr.Accordion("Details of the training", open=False):
        panel(html("research.hint", REFINING))
        preset = gr.Radio(PRESETS, value="quick", label="Preset", container=False)
        curve = plot("reward")
    timer = gr.Timer(1, active=False)
    plotted = gr.State(None)  # The rounds on the chart, which is redrawn only when they change.
    outputs = [status, curve, plotted, timer, start, cancel]

    def controls(running: bool) -> dict:
        return {
            timer: gr.Timer(active=running),
            start: gr.Button(interactive=not running),
            cancel: gr.Button(interactive=running),
        }

    def watch_tuning(person: Person, plotted_rounds: object = None) -> dict:
        view = tuning_jobs.view(space, person)
        updates = controls(running=view.running is not None)
        updates[status] = html(
            "answers.tuning",
            view.running,
            view.last_job,
            view.adapter,
            view.can_fold,
            view.other_model,
        )
        if view.rounds != plotted_rounds:
            updates[curve] = drawn(person_charts.reward_curve(view.rounds) if view.rounds else None)
            updates[plotted] = view.rounds
        return updates

    @site.handler("annotator", note)
    def show_prompt(person: Person) -> str:
        with space.fitted_in_turn(person) as fitted:
            return html("taste.prompt", fitted.system_prompt())

    def refused(error: StudioError) -> dict:
        return controls(running=False) | {status: note(error), curve: drawn(None), plotted: None}

    @site.handler("annotator")
    def start_tuning(person: Person, chosen_preset: str) -> dict:
        tuning_jobs.start_from_page(space, person, chosen_preset)
        return watch_tuning(person)

    @site.handler("annotator")
    def cancel_tuning(person: Person) -> dict:
        space.jobs.cancel_for(person.id)
        return watch_tuning(person)

    watch = site.handler("annotator", refused)(watch_tuning)
    on([tab.select], show_prompt, outputs=[prompt])
    on([tab.select, timer.tick], watch, [plotted], outputs)
    press(start, start_tuning, [preset], outputs)
    press(cancel, cancel_tuning, outputs=outputs)


def page(site: Site) -> gr.Blocks:
    """Lay out the page. `places.js` knows each tab by its id."""
    with gr.Blocks(title="FaST Studio", analytics_enabled=False, fill_width=True) as blocks:
        masthead(site, "FaST Studio")
        stream_warning(site)
        with gr.Tabs(elem_id="places"):
            with gr.Tab("Pick", elem_id="pick"):  # Its script talks to `labelling_routes.py`.
                panel(html("label.frame"), js_on_load=script(site, "label.js"))
            with gr.Tab("Your taste", elem_id="taste") as tab:
                _taste_tab(site, tab)
            with gr.Tab("Your model", elem_id="model"), gr.Tabs(elem_id="parts"):
                with gr.Tab("Ask", elem_id="ask") as tab:
                    ask_tab.build(site, tab)
                with gr.Tab("Adjust", elem_id="adjust") as tab:
                    _adjust_tab(site, tab)
                with gr.Tab("Blind test", elem_id="blind") as tab:
                    _blind_tab(site, tab)
                with gr.Tab("Take it", elem_id="take") as tab:
                    _take_tab(site, tab)
        status_line(site, folded=True)
        panel(js_on_load=asset("places.js"))
    return blocks
