"""The projector view: a QR code, and the room's tastes moving as people vote."""

import gradio as gr

from annotation.labelling import people
from annotation.learning import steps
from annotation.operations import demo
from annotation.pages.charts import people_charts
from annotation.pages.http import address
from annotation.pages.http.access import Site, tell
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, note, on, panel, plot, press


def page(site: Site) -> gr.Blocks:
    space = site.space
    with gr.Blocks(title="FaST Studio: the room", analytics_enabled=False, fill_width=True) as blocks:
        with gr.Row(elem_id="stage"):
            with gr.Column(scale=1, min_width=240):
                panel(html("room.invitation", f"{site.url}/", address.reaches_phones(site.url)))
            with gr.Column(scale=3):
                taste_map = plot("taste-map")
        cards = panel(elem_id="room")
        with gr.Accordion("Presenter", open=False):
            who = gr.Dropdown([], label="Guest")
            with gr.Row():
                hide, reset = (gr.Button("Hide or show their name"), gr.Button("Start a fresh room", variant="stop"))
        timer, seen, listed = gr.Timer(1), gr.State(-1), gr.State([])

        @site.handler("researcher", lambda message: {cards: note(message)})
        def show_room(revision: int, names: list) -> dict:
            analysis = steps.ready(space)
            if analysis.revision == revision:
                return {seen: revision}
            found, guests = demo.room(space, analysis), demo.guests(space)
            chart = found and people_charts.taste_map(found, height=470, font_size=17)
            updates = {
                taste_map: drawn(chart),
                cards: html("room.cards", demo.cards(analysis, found), len(guests)),
                seen: analysis.revision,
            }
            choices = [(demo.shown_name(guest), guest.id) for guest in guests]
            return updates if choices == names else updates | {who: gr.Dropdown(choices, value=None), listed: choices}

        @site.handler("researcher")
        def hide_name(person_id: int | None) -> None:
            person = people.get(space, person_id)
            people.set_name_hidden(space, person, not person.name_hidden)
            steps.refit(space)

        @site.handler("researcher")
        def reset_room() -> None:
            demo.reset(space)
            tell("The room is empty. The last one's people and labels stay in the study.")

        on([blocks.load, timer.tick], show_room, [seen, listed], [taste_map, cards, who, seen, listed])
        press(hide, hide_name, [who])
        press(reset, reset_room)
    return blocks
