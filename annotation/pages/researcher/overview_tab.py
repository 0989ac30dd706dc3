"""The live overview, and what a researcher can do about one person."""

import gradio as gr

from annotation.labelling import people
from annotation.labelling.overview import overview
from annotation.pages.http import address
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import heading, note, on, panel, press
from fast_core.errors import StudioError

REFRESH_SECONDS = 3


def build(site: Site, tab: gr.Tab, blocks: gr.Blocks) -> None:
    space = site.space
    panel(html("research.invitation", f"{site.url}/", address.reaches_phones(site.url)))
    table, seen, timer = panel(elem_id="overview"), gr.State(-1), gr.Timer(REFRESH_SECONDS)
    heading("Manage a person")
    who = gr.Dropdown([], label="Person to manage")
    with gr.Row():
        exclude, reissue = gr.Button("Leave out, or bring back"), gr.Button("Issue a new link")
        stop = gr.Button("Cancel their tuning")
    with gr.Accordion("Erase for good", open=False):
        confirmation = gr.Textbox(label="Type their name to confirm")
        erase = gr.Button("Erase this person", variant="stop")
    outcome, listed = panel(elem_id="outcome"), gr.State([])

    @site.handler("researcher")
    def show_overview(revision: int, names: list) -> dict:
        latest = space.revision
        if revision == latest:
            return {seen: latest}
        state = overview(space)
        updates = {table: html("research.overview", state, space.settings.open), seen: latest}
        # The list is left alone unless it changed, or it would close under the researcher's hand.
        choices = [(annotator.person.name, annotator.person.id) for annotator in state.annotators]
        return updates if choices == names else updates | {who: gr.Dropdown(choices), listed: choices}

    @site.handler("researcher")
    def toggle_excluded(person_id: int | None) -> str:
        person = people.get(space, person_id)
        people.set_excluded(space, person, not person.excluded)
        return note(
            f"{person.name} is {'back in' if person.excluded else 'left out of'} the analyses. Their labels are kept."
        )

    @site.handler("researcher")
    def reissue_link(person_id: int | None) -> str:
        person = people.get(space, person_id)
        return html("research.new_link", person, site.link(people.reissue_link(space, person)))

    @site.handler("researcher")
    def cancel_tuning(person_id: int | None) -> str:
        person = people.get(space, person_id)
        return note("Cancelled." if space.jobs.cancel_for(person.id) else f"{person.name} has no job under way.")

    @site.handler("researcher")
    def erase_person(person_id: int | None, typed: str) -> tuple:
        person = people.get(space, person_id)
        if typed.strip() != person.name.strip():
            raise StudioError(f"Type {person.name} exactly to erase them. Nothing was erased.")
        return note(people.erase(space, person)), gr.Dropdown(value=None), ""

    on([blocks.load, tab.select, timer.tick], show_overview, [seen, listed], [table, seen, who, listed])
    press(exclude, toggle_excluded, [who], [outcome])
    press(reissue, reissue_link, [who], [outcome])
    press(stop, cancel_tuning, [who], [outcome])
    press(erase, erase_person, [who, confirmation], [outcome, who, confirmation])
