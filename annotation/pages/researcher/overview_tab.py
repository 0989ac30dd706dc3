"""The live overview, and what a researcher can do about one person."""

from collections.abc import Callable

import gradio as gr

from annotation.display.templates import html
from annotation.labelling import people
from annotation.labelling.people import LiveOverview
from annotation.pages import address
from annotation.pages.access import Site
from annotation.pages.widgets import note, on, panel, person_picker, press, typing_order
from annotation.runtime.live_study import match_name
from fast_core.errors import StudioError
from storage.people import Person, annotators

REFRESH_SECONDS = 3


def build(site: Site, tab: gr.Tab, blocks: gr.Blocks) -> None:
    space, study = site.space, site.study
    live = LiveOverview(study)
    with gr.Row():
        with gr.Column(min_width=320):
            panel(html("research.invitation", f"{site.url}/", address.reaches_phones(site.url)))
        with gr.Column(min_width=320):
            who = person_picker("Person to manage")
            with gr.Row():
                exclude = gr.Button("Leave out, or bring back", size="md")
                reissue = gr.Button("Issue a new link", size="md")
                stop = gr.Button("Cancel their tuning", size="md")
            with gr.Column(visible=False, variant="panel") as asking:
                question = panel(elem_id="question")
                with gr.Row():
                    confirm = gr.Button("Yes, do it", variant="primary", size="md")
                    keep = gr.Button("No", size="md")
            with gr.Accordion("Erase for good", open=False):
                confirmation = gr.Textbox(label="Type their name to confirm")
                erase = gr.Button("Erase this person", variant="stop")
            outcome = panel(elem_id="outcome")
    table = panel(elem_id="overview")
    timer = gr.Timer(REFRESH_SECONDS)
    # What the table and the list were drawn from. A `State` would miss a late or a lost reply.
    seen = gr.Number(-1, visible=False)
    listed = gr.Textbox(visible=False)
    asked = gr.State(None)  # The action that the question is about, and the id of whom it names.

    def redraw(seen_revision: int, listed_people: str | None, urgent: bool) -> dict:
        overview = live.since(seen_revision, urgent)
        if overview is None:
            return gr.skip()
        updates = {
            table: html("research.overview", overview, study.settings.open),
            seen: overview.revision,
        }
        # The list is left alone unless it changed, or it would close under the researcher's hand.
        names = sorted((one.person.name for one in overview.annotators), key=typing_order)
        if (stamp := str(hash(tuple(names)))) != listed_people:
            updates |= {who: gr.Dropdown(names), listed: stamp}
        return updates

    @site.handler("researcher")
    def show_overview(seen_revision: int, listed_people: str | None) -> dict:
        return redraw(seen_revision, listed_people, urgent=True)

    @site.handler("researcher")
    def follow_overview(seen_revision: int, listed_people: str | None) -> dict:
        return redraw(seen_revision, listed_people, urgent=seen_revision < 0)

    def named(name: str | None) -> Person:
        if not name:
            raise StudioError("Choose a person first.")
        return study.person_named(name)

    def leave_out(person: Person) -> str:
        people.set_excluded(study, person, True)
        return note(f"{person.name} is left out of the analyses. Their labels are kept.")

    def bring_back(person: Person) -> str:
        people.set_excluded(study, person, False)
        return note(f"{person.name} is back in the analyses.")

    def reissue_link(person: Person) -> str:
        return html("research.new_link", person, site.link(people.reissue_link(study, person)))

    def cancel_tuning(person: Person) -> str:
        if space.jobs.cancel_for(person.id):
            return note(f"The tuning of {person.name} is cancelled.")
        return note(f"{person.name} has no job under way.")

    def ask(action: Callable[[Person], str], person: Person, wording: str) -> dict:
        return {
            asking: gr.Column(visible=True),
            question: html("research.question", wording, person),
            asked: (action, person.id),
            outcome: "",
        }

    @site.handler("researcher")
    def ask_to_exclude(name: str | None) -> dict:
        person = named(name)
        if person.excluded:
            return ask(bring_back, person, "Bring {} back into the analyses?")
        return ask(leave_out, person, "Leave {} out of the analyses? Their labels are kept.")

    @site.handler("researcher")
    def ask_to_reissue(name: str | None) -> dict:
        wording = "Issue a new link for {}? Their old link stops working, in every browser."
        return ask(reissue_link, named(name), wording)

    @site.handler("researcher")
    def ask_to_cancel(name: str | None) -> dict:
        return ask(cancel_tuning, named(name), "Cancel the tuning of {}?")

    @site.handler("researcher")
    def dismiss() -> dict:
        return {asking: gr.Column(visible=False), asked: None}

    @site.handler("researcher")
    def act(agreed: tuple[Callable[[Person], str], int] | None) -> dict:
        closed = {asking: gr.Column(visible=False), asked: None}
        if agreed is None:  # It is done already, or the app has restarted since it asked.
            return closed
        action, person_id = agreed
        return closed | {outcome: action(study.person(person_id))}

    @site.handler("researcher")
    def erase_person(name: str | None, typed_name: str) -> tuple:
        person = named(name)
        if typed_name.strip() != person.name.strip():
            raise StudioError(f"Type {person.name} exactly to erase them. Nothing was erased.")
        message = people.erase(study, space.jobs, space.queues.histories, person)
        space.refit()
        return note(message), gr.Dropdown(value=None), ""

    @site.handler("researcher")
    def forget_if_gone(name: str | None) -> dict:
        """Undoing an import can remove the person whom these name."""
        if not name or match_name(annotators(study), name):
            return gr.skip()
        return {who: None, outcome: "", asking: gr.Column(visible=False), asked: None}

    drawing = [seen, listed], [table, seen, who, listed]
    on([blocks.load, tab.select, outcome.change], show_overview, *drawing)
    on([timer.tick], follow_overview, *drawing)
    # What was said of one person, such as their secret link, must not stand under another's name.
    who.focus(None, outputs=[outcome], js="() => ''")
    managing = [asking, question, asked, outcome]
    on([tab.select], forget_if_gone, [who], [who, *managing])
    on([who.focus, keep.click], dismiss, outputs=[asking, asked])
    press(exclude, ask_to_exclude, [who], managing)
    press(reissue, ask_to_reissue, [who], managing)
    press(stop, ask_to_cancel, [who], managing)
    press(confirm, act, [asked], managing)
    press(erase, erase_person, [who, confirmation], [outcome, who, confirmation])
