"""The projector view: a QR code, and the room's tastes moving as people vote."""

import gradio as gr

from annotation import demo
from annotation.display import people_charts
from annotation.display.templates import asset, html
from annotation.labelling.people import set_name_hidden
from annotation.pages import address
from annotation.pages.access import Site
from annotation.pages.widgets import drawn, note, on, panel, plot, press, stream_warning, tell

RESET_WARNING = "Every guest is told that the room has ended, and their tuning stops."


def page(site: Site) -> gr.Blocks:
    space, study = site.space, site.study
    title = "FaST Studio: the room"
    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as blocks:
        stream_warning(site)
        with gr.Row(elem_id="stage"):
            with gr.Column(scale=1, min_width=240):
                reachable = address.reaches_phones(site.url)
                panel(html("room.invitation", f"{site.url}/", reachable, asset("room.css")))
            with gr.Column(scale=3):
                taste_map = plot("taste-map")
        cards = panel(elem_id="room")
        with gr.Accordion("Presenter", open=False):
            who = gr.Dropdown([], label="Guest", filterable=False)
            with gr.Row():
                hide = gr.Button("Hide or show their name")
                ask_reset = gr.Button("Start a fresh room…")
                bring_back = gr.Button("Bring back the last room")
            with gr.Row(visible=False) as confirmation:
                panel(note(RESET_WARNING))
                reset = gr.Button("Yes, end this room", variant="stop")
                keep = gr.Button("No, keep it")
        timer = gr.Timer(1)
        seen = gr.State(-1)  # The study's revision when the room was drawn.
        listed = gr.State([])

        @site.handler("researcher", lambda message: {cards: note(message)})
        def show_room(seen_revision: int, listed_guests: list) -> dict:
            analysis = space.caches.ready()
            if analysis.revision == seen_revision:
                return {seen: seen_revision}
            tastes = demo.room_tastes(study, analysis)
            guests = [(demo.shown_name(guest), guest.id) for guest in demo.guests(study)]
            chart = None
            if tastes:
                chart = people_charts.taste_map(tastes, height=410, least_width=680, font_size=17)
            updates = {
                taste_map: drawn(chart),
                cards: html("room.cards", demo.cards(analysis, tastes), len(guests)),
                seen: analysis.revision,
            }
            if guests != listed_guests:  # Whoever is chosen stays so.
                updates |= {who: gr.Dropdown(guests), listed: guests}
            return updates

        @site.handler("researcher")
        def hide_name(person_id: int | None) -> None:
            guest = study.person(person_id)
            set_name_hidden(study, guest, not guest.name_hidden)
            space.refit()

        @site.handler("researcher")
        def show_confirmation() -> gr.Row:
            return gr.Row(visible=True)

        @site.handler("researcher")
        def keep_room() -> gr.Row:
            return gr.Row(visible=False)

        @site.handler("researcher")
        def reset_room() -> tuple:
            demo.reset(study, space.jobs)
            space.refit()
            tell("The room is empty. Its people and labels are kept, and you can bring it back.")
            return gr.Row(visible=False), gr.Dropdown(value=None)

        @site.handler("researcher")
        def bring_room_back() -> gr.Dropdown:
            demo.bring_back(study)
            space.refit()
            tell("The last room is back. Press again to swap it for the guests who have just left.")
            return gr.Dropdown(value=None)

        outputs = [taste_map, cards, who, seen, listed]
        on([blocks.load, timer.tick], show_room, [seen, listed], outputs)
        press(hide, hide_name, [who])
        press(ask_reset, show_confirmation, outputs=[confirmation])
        press(keep, keep_room, outputs=[confirmation])
        press(reset, reset_room, outputs=[confirmation, who])
        press(bring_back, bring_room_back, outputs=[who])
    return blocks
