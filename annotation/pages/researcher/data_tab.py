"""Upload a file, check and correct how it was read, import it; and download the study's tables."""

from contextlib import suppress
from pathlib import Path

import gradio as gr

from annotation.operations import transfer
from annotation.pages.http.access import Site
from annotation.pages.http.routes import FORMATS
from annotation.pages.templates import html
from annotation.pages.widgets import heading, note, on, panel, press
from fast_core.errors import StudioError
from storage.files import FIELDS, Reading, read_header, read_rows

GUESS, IGNORE = "(as guessed)", "(not in this file)"


def _read(path: str | None, meanings: str, skip_bad: bool, *chosen: str) -> Reading:
    if not path:
        raise StudioError("Choose a file first.")
    columns = {
        field: "" if name == IGNORE else name for field, name in zip(FIELDS, chosen, strict=True) if name != GUESS
    }
    pairs = [part.partition("=") for part in meanings.split(",") if part.strip()]
    return read_rows(Path(path), columns, {value.strip(): meaning.strip() for value, _, meaning in pairs}, skip_bad)


def build(site: Site, tab: gr.Tab) -> None:
    heading("Import", "CSV, TSV, JSON, JSON Lines, Parquet or xlsx, with or without labels. Prompts alone will do.")
    upload = gr.File(label="File", height=130)
    preview = panel(elem_id="preview")
    with gr.Accordion("Correct how it is read", open=False) as corrections:
        meanings = gr.Textbox(label="What the labels mean", placeholder="0=a, 1=b")
        skip_bad = gr.Checkbox(label="Import the good rows only")
        with gr.Row():
            columns = [
                gr.Dropdown([GUESS], value=GUESS, label=field, min_width=170, filterable=False) for field in FIELDS
            ]
    button = gr.Button("Import", variant="primary", interactive=False)
    heading("Export")
    panel(html("research.downloads", transfer.TABLES, FORMATS))
    inputs, guarded = [upload, meanings, skip_bad, *columns], site.handler("researcher")

    def previewed(*given: object) -> dict:
        try:
            return {preview: html("research.preview", _read(*given)), button: gr.Button(interactive=True)}  # type: ignore[arg-type]
        except StudioError as error:
            return {
                preview: note(str(error)),
                button: gr.Button(interactive=False),
                corrections: gr.Accordion(open=True),
            }

    @guarded
    def new_file(path: str | None) -> dict:
        header: tuple[str, ...] = ()
        with suppress(StudioError):  # The preview says what is wrong.
            header = read_header(Path(path)) if path else ()
        lists = {column: gr.Dropdown([GUESS, IGNORE, *header], value=GUESS) for column in columns}
        return lists | {meanings: "", skip_bad: False} | previewed(path, "", False, *[GUESS] * len(FIELDS))

    @guarded
    def import_file(path: str, meant: str, skip: bool, *chosen: str) -> tuple:
        imported = transfer.import_reading(site.space.work(), _read(path, meant, skip, *chosen))
        Path(path).unlink()  # Gradio's copy would outlast an erasure.
        return (note(" ".join([transfer.summary(imported), *imported.notes])), None, gr.Button(interactive=False))

    on([upload.upload], new_file, [upload], [preview, button, corrections, *inputs[1:]])
    on([control.change for control in inputs[1:]], guarded(previewed), inputs, [preview, button, corrections])
    press(button, import_file, inputs, [preview, upload, button])
