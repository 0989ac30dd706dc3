"""Upload a file, correct how it is read, and import it. Mend mistakes, and download tables."""

import threading
from pathlib import Path
from typing import Any

import gradio as gr

from annotation.operations.exporting import TABLES
from annotation.operations.importing import FileToImport
from annotation.pages.http.access import Site
from annotation.pages.http.download_routes import FORMATS
from annotation.pages.researcher import mending_sections
from annotation.pages.templates import html
from annotation.pages.widgets import heading, note, on, panel, press
from fast_core.errors import StudioError
from storage.files import FIELDS, read_header
from storage.files.advice import Controls

GUESS = "(as guessed)"
IGNORE = "(not in this file)"
SKIPPED_SHOWN = 5
MEANINGS = "What the labels mean"
SKIP_BAD = "Import the good rows only"

Uploads = list[str] | None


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
    mending_sections.imports(site, [tab.select, upload.change])
    mending_sections.questions(site)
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
        """One listener draws every preview, or a slow one could land on top of a later one."""
        if not paths:
            return {preview: "", button: gr.Button(interactive=False), listed: ([], ())}
        updates = {}
        is_new = paths != before[0]
        if is_new:
            meant, typed, skip, chosen = "", "", False, (GUESS,) * len(columns)
            updates = {meanings: meant, encoding: typed, skip_bad: skip}
        header = _header(paths, typed)
        if is_new or header != before[1]:  # The columns' names follow the encoding.
            names = [GUESS, IGNORE, *header]
            chosen = tuple(name if name in names else GUESS for name in chosen)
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

    changes = [
        upload.upload,
        upload.delete,
        upload.clear,
        *(control.change for control in controls),
    ]
    on(
        changes,
        follow_form,
        [listed, upload, *controls],
        [listed, preview, button, corrections, *controls],
    )
    press(button, import_file, [upload, *controls], [preview, upload, button])
