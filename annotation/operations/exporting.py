"""Write one of a study's tables to a file."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from annotation.learning import profiles
from annotation.learning.analysis import Analysis, Scored
from annotation.runtime.live_study import LiveStudy
from fast_core.data import prompt_text
from fast_core.errors import StudioError
from storage import labels, questions
from storage.files import preference_records, row_record, write_records

Record = dict[str, object]

TABLES = ("labels", "preferences", "questions", "features", "scores", "weights")
# The columns of a file with no rows.
LABEL_FIELDS = ("annotator", "prompt", "response_a", "response_b", "choice")
PREFERENCE_FIELDS = ("prompt", "chosen", "rejected")


def export(study: LiveStudy, analyse: Callable[[], Analysis], path: Path, table: str) -> int:
    """Write a table and count its rows. Only the tables that need scores call `analyse`."""
    records = _records(study, analyse, table)
    write_records(path, records, PREFERENCE_FIELDS if table == "preferences" else LABEL_FIELDS)
    return len(records)


def _records(study: LiveStudy, analyse: Callable[[], Analysis], table: str) -> list[Record]:
    match table:
        case "labels" | "preferences":
            with study.importing:
                rows = labels.label_rows(study, study.questionnaire)
            if table == "labels":
                return [row_record(row) | extra for row, extra in rows]
            return preference_records(row for row, extra in rows if "excluded" not in extra)
        case "questions":
            return [row_record(row) for row in questions.question_rows(study.questionnaire)]
        case "features":
            scored = analyse().scored
            return [asdict(feature) | _provenance(scored) for feature in scored.features]
        case "scores":
            return _score_records(analyse().scored)
        case "weights":
            return _weight_records(analyse())
    raise StudioError(f"There is no table called {table!r}. Choose one of: {', '.join(TABLES)}.")


def _provenance(scored: Scored) -> Record:
    return {"feature_set": scored.feature_set.version, "scored_by": scored.scored_by}


def _score_records(scored: Scored) -> list[Record]:
    questionnaire = scored.questionnaire
    provenance = _provenance(scored)
    columns = [f"score: {feature.name}" for feature in scored.features]
    return [
        {
            "prompt": prompt_text(response.prompt),
            "response": response.text,
            "written_by": author,
            **provenance,
            **dict(zip(columns, scores, strict=True)),
        }
        for response, author, scores in zip(
            questionnaire.responses, questionnaire.authors, scored.scores.tolist(), strict=True
        )
    ]


def _weight_records(analysis: Analysis) -> list[Record]:
    provenance = _provenance(analysis.scored)
    records: list[Record] = []
    for person_id, belief in analysis.beliefs.items():
        person = analysis.people[person_id]
        for weight in profiles.weights_of(analysis.scored.features, belief.weights, belief.errors):
            records.append(
                {
                    "annotator": person.name,
                    **asdict(weight),
                    "labels": len(analysis.rows[person_id]),
                    "method": analysis.method,
                    "simulated": person.origin == "simulated",
                    "excluded": person.excluded,
                    **provenance,
                }
            )
    return records
