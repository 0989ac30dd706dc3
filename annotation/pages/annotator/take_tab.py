"""What a person takes away: a prompt, and an adapter. Tuning that goes on if the page is closed."""

import gradio as gr

from annotation.answering import tuning_jobs
from annotation.pages.charts import person as charts
from annotation.pages.http.access import Site
from annotation.pages.templates import asset, html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from fast_core.errors import StudioError
from storage.people import Person

PRESETS = [("Refine", "quick"), ("The paper's, from the base model (needs a GPU)", "paper")]
REFINING = (
    "Refining starts from the adapter that is folded from your profile: it writes answers, your "
    "profile ranks them, and what it learns from the best is kept only if it then does better on "
    "other prompts."
)


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    prompt = panel(elem_id="portable-prompt", js_on_load=asset("copy.js"))
    heading("As an add-on for the model", "An adapter: a small file that makes it write your way.")
    status = panel(elem_id="tuning")
    with gr.Row():
        start = gr.Button("Train it", variant="primary", elem_id="tune")
        cancel = gr.Button("Cancel", interactive=False)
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
            updates[curve] = drawn(charts.reward_curve(view.rounds) if view.rounds else None)
            updates[plotted] = view.rounds
        return updates

    @site.handler("annotator", note)
    def show_prompt(person: Person) -> str:
        with space.fitted_in_turn(person) as fitted:
            return html("taste.prompt", fitted.system_prompt() if fitted.taste else None)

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
