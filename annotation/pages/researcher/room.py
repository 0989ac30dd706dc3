"""The projector view: a QR code, and the room's tastes moving as people vote."""

import gradio as gr

from annotation.pages.charts import people
from annotation.pages.http import address
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import drawn, note, on, panel, plot, press, tell


def page(site: Site) -> gr.Blocks:
    room = site.service.room
    title = "FaST Studio: the room"
    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as blocks:
        with gr.Row(elem_id="stage"):
            with gr.Column(scale=1, min_width=240):
                panel(html("room.invitation", f"{site.url}/", address.reaches_phones(site.url)))
            with gr.Column(scale=3):
                taste_map = plot("taste-map")
        cards = panel(elem_id="room")
        with gr.Accordion("Presenter", open=False):
            who = gr.Dropdown([], label="Guest")
            with gr.Row():
                hide = gr.Button("Hide or show their name")
                reset = gr.Button("Start a fresh room", variant="stop")
        timer = gr.Timer(1)
        seen = gr.State(-1)  # The study's revision when the room was drawn.
        listed = gr.State([])

        @site.handler("researcher", lambda message: {cards: note(message)})
        def show_room(seen_revision: int, listed_guests: list) -> dict:
            view = room.view_since(seen_revision)
            if view is None:
                return {seen: seen_revision}
            chart = people.taste_map(view.tastes, height=470, font_size=17) if view.tastes else None
            updates = {
                taste_map: drawn(chart),
                cards: html("room.cards", view.cards, len(view.guests)),
                seen: view.revision,
            }
            if view.guests != listed_guests:
                updates |= {who: gr.Dropdown(view.guests, value=None), listed: view.guests}
            return updates

        @site.handler("researcher")
        def hide_name(person_id: int | None) -> None:
            room.toggle_name(person_id)

        @site.handler("researcher")
        def reset_room() -> None:
            room.reset()
            tell("The room is empty. The last one's people and labels stay in the study.")

        outputs = [taste_map, cards, who, seen, listed]
        on([blocks.load, timer.tick], show_room, [seen, listed], outputs)
        press(hide, hide_name, [who])
        press(reset, reset_room)
    return blocks
