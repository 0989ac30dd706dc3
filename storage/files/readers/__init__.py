"""A reader for each tool and data set whose layout is known.

A reader gives None for a table without its format's signature. Otherwise it gives a plain table,
with the columns and codes that the format defines. To add one, write it and name it here.
"""

from collections.abc import Callable
from dataclasses import replace

from fast_core.errors import StudioError
from storage.files.columns import field_of, listed
from storage.files.conversations import as_conversation
from storage.files.formats import as_record
from storage.files.readers import data_sets, labelling_tools
from storage.files.table import Record, Table

PLAIN = "a plain table"
READERS: dict[str, Callable[[Table], Table | None]] = {
    "a Label Studio export": labelling_tools.label_studio,
    "a flat Label Studio export": labelling_tools.flat_label_studio,
    "an Argilla export": labelling_tools.argilla,
    "a Prodigy export": labelling_tools.prodigy,
    "a Potato export": labelling_tools.potato,
    "Open WebUI's feedback": labelling_tools.open_webui,
    "a Qualtrics export": labelling_tools.qualtrics,
    "a Google Forms export": labelling_tools.google_forms,
    "jsPsych's trials, where button 0 is the first response": labelling_tools.jspsych,
    "a Mechanical Turk batch": labelling_tools.mechanical_turk,
    "OASST's messages": data_sets.oasst,
    "PRISM's ratings": data_sets.prism,
    "Chatbot Arena's or MT-Bench's votes": data_sets.arena,
    "AlpacaEval's annotations": data_sets.alpaca_eval,
    "Auto-J's labels, where 2 is a tie": data_sets.auto_j,
    "PandaLM's labels, where 0 is a tie": data_sets.pandalm,
    "Stanford Human Preferences": data_sets.shp,
    "HelpSteer's strengths, below zero for the first response": data_sets.helpsteer,
    "Feedback Forensics' annotated pairs": data_sets.feedback_forensics,
    "LLaMA-Factory's pairs, with the better one first": data_sets.llama_factory,
    "LangSmith's examples": data_sets.langsmith,
}


def flatten(table: Table) -> tuple[str, Table]:
    """The name of what a table is, and its records as a plain table."""
    for name, read in READERS.items():
        if flat := read(table):
            return name, flat
    if len(table.top) == 1 and (wrapped := _wrapped_records(table.top[0])):
        records = ((f"record {at}", as_record(item)) for at, item in enumerate(wrapped, 1))
        return flatten(replace(table, records=records))
    paths = [name for name in table.columns.values() if "." in name and not table.has(name)]
    if paths := [path for path in paths if table.holds(path.partition(".")[0], dict)]:
        table = table.expand(lambda record: [record | {path: _at(record, path) for path in paths}])
    return PLAIN, table


def _wrapped_records(record: Record) -> list | None:
    """The records in a JSON object that only wraps them."""

    def is_row(value: object) -> bool:
        fields = (
            {field_of(name) for name in value if name != "text" and not name.endswith("s")}
            if isinstance(value, dict)
            else ()
        )
        return not {"prompt", "rejected", "response_b"}.isdisjoint(fields)

    if len(record) == 1 and isinstance(inner := next(iter(record.values())), dict):
        return _wrapped_records(inner)
    lists = {key: value for key, value in record.items() if isinstance(value, list) and value}
    rows = [key for key in lists if is_row(lists[key][0])]
    if len(rows) > 1:
        raise StudioError(f"it holds several lists of rows: {listed(rows)}. Save each on its own.")
    if not rows and (len(lists) != 1 or is_row(record) or as_conversation(*lists.values())):
        return None
    return lists[(rows or list(lists))[0]]


def _at(record: Record, path: str) -> object:
    """The value inside a column's objects that --column names, as in `inputs.question`."""
    for key in path.split("."):
        record = record[key]
    return record
