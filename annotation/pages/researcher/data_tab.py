"""Import a file and correct how it is read, undo an import, edit a question, and export."""

import threading
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import gradio as gr

from annotation import editing
from annotation.display.templates import html
from annotation.editing import StoredQuestion
from annotation.exporting import TABLES
from annotation.importing import FileToImport
from annotation.pages.access import Site
from annotation.pages.app_routes import FORMATS
from annotation.pages.widgets import heading, note, on, panel, press, tell
from fast_core.data import Prompt
from fast_core.errors import StudioError
from storage.files import FIELDS, read_header
from storage.files.advice import Controls

MATCHES_LISTED = 30
TITLE_LENGTH = 90
RETIRE = "Retire this question"

GUESS = "(as guessed)"
IGNORE = "(not in this file)"
SKIPPED_SHOWN = 5
MEANINGS = "What the labels mean"
SKIP_BAD = "Import the good rows only"
CLEAR_UNLESS_A_PREVIEW = "(files, said) => files?.length ? said : ''"

Uploads = list[str] | None


def _imports(site: Site, refreshes: Sequence[Callable]) -> tuple[gr.HTML, gr.events.Dependency]:
    """Returns the list of imports, and the event of undoing one."""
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
        going, notes = editing.describe(site.studio.undo_import(number, preview=True))
        return note(" ".join([f"This removes {going}.", *notes])), gr.Button(visible=True)

    @site.handler("researcher")
    def undo_import(number: int | None) -> dict:
        if number is None:
            return gr.skip()
        going, notes = editing.describe(site.studio.undo_import(number))
        return listed() | {outcome: note(" ".join([f"Removed {going}.", *notes]))}

    everything = [listing, which, outcome, undo]
    on(refreshes, site.handler("researcher")(listed), [], everything)
    on([which.input], preview, [which], [outcome, undo])
    return listing, press(undo, undo_import, [which], everything)


def _parts(question: StoredQuestion) -> list[tuple[str, int]]:
    """A name for each of a question's texts, with its place."""
    names = [f"Message {n}, {turn.role}" for n, turn in enumerate(question.prompt, 1)]
    if len(names) == 1:
        names = ["The prompt"]
    names += [f"Response {number}" for number in range(1, len(question.responses) + 1)]
    return [(name, place) for place, name in enumerate(names)]


def _matches(found: dict[int, Prompt]) -> gr.Dropdown:
    """A list of these questions, with the first chosen."""
    listed = [
        (asked[-1].content[:TITLE_LENGTH], str(key))
        for key, asked in islice(found.items(), MATCHES_LISTED)
    ]
    label = "Question" if len(found) == 1 else f"Question ({len(found):,} match)"
    return gr.Dropdown(listed, value=listed[0][1], label=label)


def _questions(site: Site, imports: gr.HTML) -> None:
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
    outcome = panel(elem_id="editing")

    def standing(question: StoredQuestion) -> dict:
        return {
            retire: gr.Button("Bring this question back" if question.retired else RETIRE),
            outcome: note("This question is retired.") if question.retired else "",
        }

    def shown(question: StoredQuestion) -> dict:
        place = len(question.prompt) - 1
        return standing(question) | {
            part: gr.Dropdown(_parts(question), value=place),
            text: question.texts[place],
        }

    @site.handler("researcher")
    def search(typed: str) -> dict:
        found = editing.search(site.study, typed) if typed.strip() else {}
        if not found:
            message = note("No question has that id or those words.") if typed.strip() else ""
            return {editor: gr.Column(visible=False), outcome: message}
        return shown(editing.question(site.study, next(iter(found)))) | {
            editor: gr.Column(visible=True),
            matches: _matches(found),
        }

    @site.handler("researcher")
    def show_question(key: str) -> dict:
        return shown(editing.question(site.study, int(key)))

    @site.handler("researcher")
    def show_part(key: str, place: int) -> str:
        return editing.question(site.study, int(key)).texts[place]

    @site.handler("researcher")
    def save_wording(typed: str, key: str, place: int, wording: str) -> gr.Dropdown:
        question = editing.edit(site.space, int(key), place, wording)
        tell("The wording is saved.")
        # It stays chosen, even if it no longer has the words that found it.
        return _matches({question.key: question.prompt} | editing.search(site.study, typed))

    @site.handler("researcher")
    def toggle_retired(key: str, pressed: str) -> dict:
        return standing(editing.set_retired(site.space, int(key), retired=pressed == RETIRE))

    fields = [part, text, retire, outcome]
    on([words.change, imports.change], search, [words], [editor, matches, *fields])
    on([matches.input], show_question, [matches], fields)
    on([part.input], show_part, [matches, part], [text])
    press(save, save_wording, [words, matches, part, text], [matches])
    press(retire, toggle_retired, [matches, retire], [retire, outcome])


def _lists_set(columns: dict[str, str]) -> str:
    settings = {"": f"“{IGNORE}”", "COLUMN": "its column"}
    return " and ".join(
        f"the list “{field}” set to {settings.get(column, f'“{column}”')}"
        for field, column in columns.items()
    )


def _meanings_typed(choices: dict[str, str]) -> str:
    typed = ", ".join(f"{value}={meaning}" for value, meaning in choices.items())
    return f"“{typed}” under “{MEANINGS}”"


ON_THIS_TAB = Controls(
    columns=_lists_set,
    choices=_meanings_typed,
    encoding="“{}” under “Encoding”".format,
    bare={
        "--column": "the list below",
        "--choice": f"“{MEANINGS}”",
        "--encoding": "“Encoding”",
        "--skip-bad-rows": f"“{SKIP_BAD}”",
    },
)


def _file(
    paths: Uploads, meanings: str = "", encoding: str = "", skip_bad: bool = False, *chosen: str
) -> FileToImport:
    """Gather the form's fields. `chosen` has a column's name for each of FIELDS."""
    if not paths:
        raise StudioError("Choose a file first.")
    columns = {}
    for field, name in zip(FIELDS, chosen, strict=False):
        if name != GUESS:
            columns[field] = "" if name == IGNORE else name
    choices = {}
    for assignment in filter(str.strip, meanings.split(",")):
        value, _, meaning = assignment.partition("=")
        choices[value.strip()] = meaning.strip()
    return FileToImport(paths, columns, choices, skip_bad, encoding.strip() or None)


def _header(paths: list[str], encoding: str) -> tuple[str, ...]:
    """The first file's column names, or none if it cannot be read. Its preview then says why."""
    try:
        return read_header(Path(paths[0]), encoding=encoding.strip() or None)
    except StudioError:
        return ()


def build(site: Site, tab: gr.Tab) -> None:
    heading(
        "Import",
        "CSV, TSV, JSON, JSON Lines, Parquet or xlsx, with or without labels. "
        "Prompts alone will do.",
    )
    upload = gr.File(label="Files", file_count="multiple", height=130)
    preview = panel(elem_id="preview")
    with gr.Accordion("Correct how it is read", open=False) as corrections:
        with gr.Row():
            # Until it is drawn, a box that was given no value sends None.
            meanings = gr.Textbox("", label=MEANINGS, placeholder="0=a, 1=b")
            encoding = gr.Textbox("", label="Encoding", placeholder="as guessed, or such as cp1252")
        skip_bad = gr.Checkbox(label=SKIP_BAD)
        with gr.Row():
            columns = [
                gr.Dropdown([GUESS], value=GUESS, label=field, min_width=170, filterable=False)
                for field in FIELDS
            ]
    button = gr.Button("Import", variant="primary", interactive=False)
    imports, undone = _imports(site, [tab.select, upload.change])
    _questions(site, imports)
    heading("Export")
    panel(html("research.downloads", TABLES, FORMATS))
    listed = gr.State(([], ()))  # The files and the header that the lists of columns are for.
    importing = threading.Lock()
    last_imported: list[str] = []
    controls = [meanings, encoding, skip_bad, *columns]

    def show_preview(*form: Any) -> dict:
        try:
            reading = _file(*form).read()
        except StudioError as error:
            return {
                preview: note(ON_THIS_TAB.reword(str(error))),
                button: gr.Button(interactive=False),
                corrections: gr.Accordion(open=True),
            }
        skipped = [*map(ON_THIS_TAB.reword, reading.skipped[:SKIPPED_SHOWN])]
        return {
            preview: html("research.preview", reading, skipped),
            button: gr.Button(interactive=True),
        }

    @site.handler("researcher")
    def follow_form(
        before: tuple, paths: Uploads, meant: str, typed: str, skip: bool, *chosen: str
    ) -> dict:
        """Previews are drawn one at a time, or a slow one could land on top of a later one."""
        if not paths:
            return {preview: "", button: gr.Button(interactive=False), listed: ([], ())}
        updates = {}
        is_new = paths != before[0]
        if is_new:
            # Only what is set is cleared. Gradio holds an update for a folded box until it opens,
            # and would then write it over the first thing that is typed.
            set_by_hand = zip(
                (meanings, encoding, skip_bad), (meant, typed, skip), ("", "", False), strict=True
            )
            updates = {box: empty for box, value, empty in set_by_hand if value}
            meant, typed, skip, chosen = "", "", False, (GUESS,) * len(columns)
        old_header = () if is_new else before[1]
        header = _header(paths, typed) or old_header  # A half-typed encoding reads nothing.
        if is_new or header != old_header:  # The columns' names follow the encoding.
            names = [GUESS, IGNORE, *header]
            renamed = dict(zip(old_header, header, strict=False))
            chosen = tuple(name if name in names else renamed.get(name, GUESS) for name in chosen)
            for column, name in zip(columns, chosen, strict=True):
                updates[column] = gr.Dropdown(names, value=name)
        return (
            updates | {listed: (paths, header)} | show_preview(paths, meant, typed, skip, *chosen)
        )

    @site.handler("researcher")
    def import_file(paths: Uploads, *form: Any) -> tuple | dict:
        with importing:
            if not (paths and Path(paths[0]).exists()):
                if not paths or paths == last_imported:  # A double click's first half took them.
                    return gr.skip()
                raise StudioError("An erasure has removed that upload. Choose the file again.")
            file = _file(paths, *form)
            imported = site.studio.import_file(
                paths,
                columns=file.columns,
                choices=file.choices,
                skip_bad_rows=file.skip_bad_rows,
                encoding=file.encoding,
            )
            last_imported[:] = paths
            for path in paths:
                Path(path).unlink(missing_ok=True)
        message = " ".join([imported.summary, *imported.notes])
        return note(ON_THIS_TAB.reword(message)), None, gr.Button(interactive=False)

    # The lists fire on `input` alone. Filling them would otherwise start more previews.
    changes = [upload.upload, upload.delete, upload.clear]
    changes += [meanings.change, encoding.change, skip_bad.change, *(one.input for one in columns)]
    drawn = [listed, preview, button, corrections, *controls]
    on(changes, follow_form, [listed, upload, *controls], drawn, concurrency_limit=1)
    # What was said of an import must not outlast it.
    undone.success(None, [upload, preview], preview, js=CLEAR_UNLESS_A_PREVIEW)
    press(button, import_file, [upload, *controls], [preview, upload, button])
