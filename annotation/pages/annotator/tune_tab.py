"""Start, watch and cancel a person's tuning job. The job is the server's, so closing the tab changes nothing."""

import gradio as gr

from annotation.answering import adapters
from annotation.pages.charts import charts
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from fast_core.errors import StudioError
from storage.people import Person

PRESETS = [("Suit this machine", ""), ("Quick", "quick"), ("The paper's (needs a GPU)", "paper")]


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    heading(
        "Tune your own model",
        "The model writes answers, your profile ranks them, and it learns from the best. You may close this page.",
    )
    preset = gr.Radio(PRESETS, value="", label="Preset", container=False)
    with gr.Row():
        start, cancel = (gr.Button("Tune", variant="primary", elem_id="tune"), gr.Button("Cancel", interactive=False))
    status, curve = panel(elem_id="tuning"), plot("reward")
    timer, plotted = gr.Timer(1, active=False), gr.State(None)
    outputs = [status, curve, plotted, timer, start, cancel]

    def buttons(running: bool) -> tuple:
        return gr.Timer(active=running), gr.Button(interactive=not running), gr.Button(interactive=running)

    def state(person: Person, shown: object) -> tuple:
        running = next(iter(space.jobs.active(person.id)), None)
        tuning = adapters.latest(space, person)
        rounds = tuning.rounds if tuning else ()
        if running:
            rounds = running.progress.detail if isinstance(running.progress.detail, tuple) else ()
        chart = gr.skip() if rounds == shown else drawn(charts.reward_curve(rounds) if rounds else None)
        text = html("answers.tuning", running, space.jobs.latest("tune", person.id), tuning)
        return text, chart, rounds, *buttons(running is not None)

    @site.handler("annotator", lambda message: (note(message), drawn(None), None, *buttons(False)))
    def watch_tuning(person: Person, shown: object) -> tuple:
        return state(person, shown)

    @site.handler("annotator")
    def start_tuning(person: Person, name: str) -> tuple:
        if name == "paper" and not (space.machine and space.machine.device != "cpu"):
            raise StudioError("Without a GPU that would hold up everybody for hours. Use Quick, or the tune command.")
        adapters.start(space.work(), person, name)
        return state(person, None)

    @site.handler("annotator")
    def cancel_tuning(person: Person) -> tuple:
        space.jobs.cancel_for(person.id)
        return state(person, None)

    on([tab.select, timer.tick], watch_tuning, [plotted], outputs)
    press(start, start_tuning, [preset], outputs)
    press(cancel, cancel_tuning, outputs=outputs)
