"""The parts of the Data tab that put a mistake right: undo an import, and mend a question."""

from collections.abc import Callable, Sequence
from itertools import islice

import gradio as gr

from annotation.operations import mending
from annotation.operations.mending import StoredQuestion
from annotation.pages.http.access import Site
from annotation.pages.templates import html
from annotation.pages.widgets import heading, note, on, panel, press

MATCHES_LISTED = 30
TITLE_LENGTH = 90
RETIRE = "Retire this question"


def imports(site: Site, refreshes: Sequence[Callable]) -> None:
    heading("Past imports")
    listing = panel(elem_id="imports")
    which = gr.Dropdown([], label="Import to undo", filterable=False, visible=False)
    outcome = panel(elem_id="undoing")
    undo = gr.Button("Undo this import", variant="stop", visible=False)

    def listed() -> dict:
        past = site.studio.imports()
        names = [(f"{one.number}: {one.source}", one.number) for one in reversed(past)]
        return {
            listing: html("research.imports", past),
            which: gr.Dropdown(names, value=None, visible=bool(past)),
            outcome: "",
            undo: gr.Button(visible=False),
        }

    @site.handler("researcher")
    def preview(number: int | None) -> tuple:
        if number is None:
            return gr.skip()
        going, notes = mending.describe(site.studio.undo_import(number, preview=True))
        return note(" ".join([f"This removes {going}.", *notes])), gr.Button(visible=True)

    @site.handler("researcher")
    def undo_import(number: int | None) -> dict:
        if number is None:
            return gr.skip()
        going, notes = mending.describe(site.studio.undo_import(number))
        return listed() | {outcome: note(" ".join([f"Removed {going}.", *notes]))}

    everything = [listing, which, outcome, undo]
    on(refreshes, site.handler("researcher")(listed), [], everything)
    on([which.input], preview, [which], [outcome, undo])
    press(undo, undo_import, [which], everything)


def _parts(question: StoredQuestion) -> list[tuple[str, int]]:
    """A name for each of a question's texts, with its place."""
    names = [f"Message {n}, {turn.role}" for n, turn in enumerate(question.prompt, 1)]
    if len(names) == 1:
        names = ["The prompt"]
    names += [f"Response {number}" for number in range(1, len(question.responses) + 1)]
    return [(name, place) for place, name in enumerate(names)]


def questions(site: Site) -> None:
    heading(
        "Edit or retire a question", "Its labels stay with an edit. A retired one's do not count."
    )
    words = gr.Textbox(
        "", label="Find a question", placeholder="Your id for it, or some of its words"
    )
    with gr.Column(visible=False) as editor:
        with gr.Row():
            # Keys are texts here, as JavaScript would round them.
            matches = gr.Dropdown([], label="Question", filterable=False, scale=3)
            part = gr.Dropdown([], label="Part", filterable=False)
        text = gr.Textbox("", label="Wording", lines=3)
        with gr.Row():
            save = gr.Button("Save the wording", variant="primary")
            retire = gr.Button(RETIRE)
    outcome = panel(elem_id="mending")

    def shown(question: StoredQuestion) -> dict:
        place = len(question.prompt) - 1
        return {
            part: gr.Dropdown(_parts(question), value=place),
            text: question.texts[place],
            retire: gr.Button(_retire_title(question)),
            outcome: note("This question is retired.") if question.retired else "",
        }

    @site.handler("researcher")
    def search(typed: str) -> dict:
        found = mending.search(site.study, typed) if typed.strip() else {}
        if not found:
            message = note("No question has that id or those words.") if typed.strip() else ""
            return {editor: gr.Column(visible=False), outcome: message}
        listed = [
            (asked[-1].content[:TITLE_LENGTH], str(key))
            for key, asked in islice(found.items(), MATCHES_LISTED)
        ]
        label = "Question" if len(found) == 1 else f"Question ({len(found):,} match)"
        return shown(mending.question(site.study, next(iter(found)))) | {
            editor: gr.Column(visible=True),
            matches: gr.Dropdown(listed, value=listed[0][1], label=label),
        }

    @site.handler("researcher")
    def show_question(key: str) -> dict:
        return shown(mending.question(site.study, int(key)))

    @site.handler("researcher")
    def show_part(key: str, place: int) -> str:
        return mending.question(site.study, int(key)).texts[place]

    @site.handler("researcher")
    def save_wording(key: str, place: int, wording: str) -> str:
        mending.edit(site.space, int(key), place, wording)
        return note("Saved.")

    @site.handler("researcher")
    def toggle_retired(key: str, pressed: str) -> tuple:
        question = mending.set_retired(site.space, int(key), retired=pressed == RETIRE)
        message = "Retired." if question.retired else "It is in the study again."
        return gr.Button(_retire_title(question)), note(message)

    fields = [part, text, retire, outcome]
    on([words.change], search, [words], [editor, matches, *fields])
    on([matches.input], show_question, [matches], fields)
    on([part.input], show_part, [matches, part], [text])
    press(save, save_wording, [matches, part, text], [outcome])
    press(retire, toggle_retired, [matches, retire], [retire, outcome])


def _retire_title(question: StoredQuestion) -> str:
    return "Bring this question back" if question.retired else RETIRE
