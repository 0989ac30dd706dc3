"""One of a study's tables, as records or as a file."""

import math
from dataclasses import asdict
from pathlib import Path

from annotation.learning.analysis import Scored
from annotation.operations import result_tables
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from annotation.workspace import Workspace
from fast_core.data import Kept, prompt_text
from fast_core.errors import StudioError
from storage import exporting, people
from storage.files import preference_records, row_record, write_records
from storage.files.kept import as_columns
from storage.files.writing import with_kept

Record = dict[str, object]

TABLES = (
    *("labels", "preferences", "questions", "consents", "features", "scores"),
    *result_tables.FIELDS,
)
# The columns of a table with no rows.
LABEL_FIELDS = ("annotator", "prompt", "response_a", "response_b", "choice")
PREFERENCE_FIELDS = ("prompt", "chosen", "rejected")


def fields_of(table: str) -> tuple[str, ...]:
    if table == "preferences":
        return PREFERENCE_FIELDS
    if table == "consents":
        return people.CONSENT_FIELDS
    return result_tables.FIELDS.get(table, LABEL_FIELDS)


def records(space: Workspace, client: ModelClient, table: str) -> list[Record]:
    """A table's rows. Only the tables that need scores run any model."""
    study = space.study
    match table:
        case "labels" | "preferences":
            with study.importing:
                rows = exporting.label_rows(study)
            if table == "preferences":
                left_out = {"excluded", "question_retired", "import_undone"}
                return preference_records(row for row, about in rows if not left_out & about.keys())
            ours = [row_record(row) | about for row, about in rows]
            return with_kept(ours, [as_columns(row.kept or Kept()) for row, _ in rows])
        case "questions":
            with study.importing:
                questions = exporting.question_rows(study, study.questionnaire)
            kept = [as_columns(row.kept or Kept()) for row in questions]
            return with_kept([*map(row_record, questions)], kept)
        case "consents":
            return people.consent_records(study)
        case "features":
            scored = space.analyse(client).scored
            return [asdict(feature) | scored.provenance for feature in scored.features]
        case "scores":
            return _score_records(study, space.analyse(client).scored)
    if table in result_tables.FIELDS:
        return result_tables.records(study, client, space.analyse(client), table)
    raise StudioError(f"There is no table called {table!r}. Choose one of: {', '.join(TABLES)}.")


def _score_records(study: LiveStudy, scored: Scored) -> list[Record]:
    questionnaire = scored.questionnaire
    kept_by_response = {}
    for members, row in zip(
        questionnaire.members, exporting.every_question(study, questionnaire), strict=True
    ):
        kept = row.kept or Kept()
        for place, about in zip(members, kept.of_responses, strict=True):
            kept_by_response[place] = kept.of_question | kept.of_row | about

    provenance = scored.provenance
    columns = [f"score: {feature.name}" for feature in scored.features]
    rows: list[Record] = []
    for place, response in enumerate(questionnaire.responses):
        scores = [None if math.isnan(score) else score for score in scored.scores[place].tolist()]
        ours = {
            "prompt": prompt_text(response.prompt),
            "response": response.text,
            "written_by": questionnaire.authors[place],
            "in_study": bool(questionnaire.asked[place]),
            **provenance,
            **dict(zip(columns, scores, strict=True)),
        }
        theirs = kept_by_response[place]
        rows.append(ours | {f"kept.{k}" if k in ours else k: value for k, value in theirs.items()})
    return rows


def write(
    space: Workspace, client: ModelClient, table: str, path: Path, replace: bool = False
) -> int:
    """Write a table in the format that the extension names, and count its rows."""
    rows = records(space, client, table)
    with space.study.scratch.publishing(path, replace) as draft:
        write_records(draft, rows, fields_of(table))
    return len(rows)
