"""The exports of survey tools and crowd platforms."""

import re
from dataclasses import replace
from itertools import count, islice

from fast_core.errors import StudioError
from storage.files.choices import choice_key
from storage.files.columns import all_columns, find_layout, response_columns
from storage.files.readers.labelling_tools import with_its_one_choice
from storage.files.table import Record, Table, is_blank, without

_OPTION = re.compile(r"\s+(?:Response |Answer |Option )?([A-H])[:)]\s+")
# Qualtrics' kinds of response that nobody gave in earnest, as words and as its codes.
_NOT_IN_EARNEST = re.compile(r".*(preview|test|spam).*|1|2|8|9|12|17")


def qualtrics(table: Table) -> Table | None:
    """Below the header come the questions' wordings, and in CSV a row of `ImportId`s."""
    person, status = table.column("ResponseId"), table.column("Status")
    if any('{"ImportId"' in str(cell) for row in table.top[1:2] for cell in row.values()):
        extra = table.top[:2]
    elif person and table.column("StartDate", "RecordedDate", "Finished"):
        extra = [row for row in table.top[:1] if row.get(person) == "Response ID"]
    else:
        return None
    headings = extra[0] if extra else {}

    def response(record: Record) -> list[Record]:
        is_trial = bool(_NOT_IN_EARNEST.fullmatch(choice_key(record.get(status))))
        return [without(record, status) | {"withdrawn": is_trial}]

    table = replace(table, records=islice(table.records, len(extra), None)).expand(response)
    if "prompt" not in find_layout(table):
        table = _row_for_each_person(table, headings)
    named = not person or "annotator" in find_layout(table)
    return with_its_one_choice(table if named else table.assuming(annotator=person))


def google_forms(table: Table) -> Table | None:
    """A time, and then a column for each question, which has the question as its heading."""
    time = table.column("Timestamp")
    if not (time and any("?" in name or _OPTION.search(name) for name in table.header)):
        return None
    if find_layout(table).keys() & {"prompt", "rejected", "response_b"}:
        return None
    person = table.column("Username", "Email Address", "Your name", "Name")
    if not (table.values(person) or "annotator" in table.columns):
        numbers = count(1)

        def numbered(record: Record) -> list[Record]:
            return [record | {"annotator": f"Respondent {next(numbers)}, {record[time]}"}]

        table = table.expand(numbered)
    return _row_for_each_person(table, {name: name for name in table.header})


def _row_for_each_person(table: Table, headings: Record) -> Table:
    """Each question is a column, whose heading must read "PROMPT A: FIRST B: SECOND"."""
    pieces = {column: _OPTION.split(str(heading)) for column, heading in headings.items()}
    questions = {
        column: {"prompt": parts[0], "responses": parts[2::2]}
        for column, parts in pieces.items()
        if len(parts) > 3 and "ABCDEFGH".startswith("".join(parts[1::2]))
    }
    if not questions:
        raise StudioError(
            "it has a row for each person, and its headings do not hold the responses. Word each "
            "heading as 'PROMPT A: FIRST RESPONSE B: SECOND RESPONSE', or save a row for each "
            "label with the columns annotator, prompt, response_a, response_b and choice. "
            f"It has {all_columns(table)}."
        )

    def labels(record: Record) -> list[Record]:
        rest = without(record, *questions)
        return [rest | questions[column] | {"choice": record.get(column)} for column in questions]

    return table.expand(labels)


def jspsych(table: Table) -> Table | None:
    """A row for each trial, with the number of the button that was pressed in `response`."""
    if not table.has("trial_type", "trial_index"):
        return None
    button = table.column("response", "button_pressed")
    columns = {"choice": button} if button and "choice" not in find_layout(table) else {}
    if "annotator" not in find_layout(table) and (
        person := table.column("subject_id", "subject", "run_id")
    ):
        columns["annotator"] = person
    table = table.assuming({"0": "a", "1": "b"} if "choice" in columns else None, **columns)
    layout = find_layout(table)
    texts = [*response_columns(layout), layout.get("responses", "")]
    if len(texts) == 1 and "responses" not in layout:
        return table
    # Instructions, consent and the like are trials too, and show no responses.
    return table.expand(lambda one: [] if all(is_blank(one.get(name)) for name in texts) else [one])


def mechanical_turk(table: Table) -> Table | None:
    """A batch's results: the task's `Input.` columns, and the worker's `Answer.` columns."""
    return with_its_one_choice(table) if table.has("WorkerId", "AssignmentStatus") else None
