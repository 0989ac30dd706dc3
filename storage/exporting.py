"""A study's labels and questions as rows for a file, with the columns that were kept for them."""

from dataclasses import replace

from fast_core.data import MAX_NAME, Columns, Row
from storage import questions
from storage.files.metadata import MODEL
from storage.labels import texts_of
from storage.metadata import MetadataColumns, items_by_own_id
from storage.questions import Questionnaire
from storage.study import Study

MODEL_LABELLED = "model-labelled"  # The comment on each label of a built-in study.


def label_rows(study: Study) -> list[tuple[Row, Columns]]:
    """Every current label, with what is known of how it was given. Simulated people give none."""
    labels = study.records(
        """
        SELECT l.response_ids, p.name, l.choice, l.chosen_index, l.comment, l.reason, l.seconds,
               strftime(l.created_at, '%Y-%m-%dT%H:%M:%SZ') AS labelled_at, p.worker_id, p.excluded,
               s.row_id, s.id IN (FROM undone_presentations) AS import_undone
        FROM current_labels l
        JOIN people p ON p.id = l.person_id
        JOIN presentations s ON s.id = l.presentation_id
        WHERE p.origin <> 'simulated'
        ORDER BY l.presentation_id
        """
    )
    questionnaire = questions.load(study, with_undone=True)
    kept = MetadataColumns(study)
    rows = []
    for label in labels:
        response_ids = label["response_ids"]
        question = questionnaire.owner[questionnaire.place[response_ids[0]]]
        row = Row(
            prompt=questionnaire.prompts[question],
            responses=texts_of(questionnaire, response_ids),
            annotator=label["name"],
            choice=label["choice"],
            chosen_index=label["chosen_index"],
            group=questionnaire.group_names[question],
            comment=label["comment"],
            kept=kept.of_label(questionnaire.question_ids[question], response_ids, label["row_id"]),
        )
        details = {}
        if label["row_id"] is None:
            details = {name: label[name] for name in ("reason", "seconds", "labelled_at")}
        label["question_retired"] = bool(questionnaire.retired[question])
        if len(label["name"]) > MAX_NAME:  # Only an id is so long, and an import must know it.
            label["worker_id"] = label["name"]
        for name in ("worker_id", "excluded", "question_retired", "import_undone"):
            if label[name]:
                details[name] = label[name]
        rows.append((row, details))
    return rows


def every_question(study: Study, questionnaire: Questionnaire) -> list[Row]:
    """Each prompt with all its responses, in the questionnaire's order."""
    kept = MetadataColumns(study)
    rows = []
    for place, question in enumerate(questionnaire.questions):
        response_ids = questionnaire.ids[questionnaire.members[place]].tolist()
        row = Row(question.prompt, question.responses, group=questionnaire.group_names[place])
        rows.append(
            replace(row, kept=kept.of_question(questionnaire.question_ids[place], response_ids))
        )
    return rows


def question_rows(study: Study, questionnaire: Questionnaire) -> list[Row]:
    """The questions that are in the study."""
    rows = every_question(study, questionnaire)
    return [rows[place] for place in questionnaire.in_study]


def questions_with_id(study: Study, own_id: str) -> set[int]:
    """The questions that came in a row with this id of the researcher's."""
    return {item.question_id for item in items_by_own_id(study, [own_id]).get(own_id, ())}


def models_by_label(study: Study, questionnaire: Questionnaire) -> dict[int, list[str | None]]:
    """For each current label that names two models, the model of each of its responses.

    It goes by the label's own row first, as two models may have written the very same text.
    """
    kept = MetadataColumns(study)
    labels = study.rows(
        "SELECT l.id, l.response_ids, s.row_id FROM current_labels l "
        "JOIN presentations s ON s.id = l.presentation_id "
        "WHERE s.id NOT IN (FROM undone_presentations)"
    )
    by_label = {}
    for label_id, response_ids, row_id in labels:
        if (place := questionnaire.place.get(response_ids[0])) is None:
            continue  # It was imported after the questionnaire was read.
        question = questionnaire.question_ids[questionnaire.owner[place]]
        about = kept.of_label(question, response_ids, row_id).of_responses
        models = [str(columns.get(MODEL) or "") or None for columns in about]
        if len(set(models) - {None}) > 1:
            by_label[label_id] = models
    return by_label


def label_sources(study: Study) -> dict[int, str]:
    """For each label, why its responses were shown, or that a model gave it.

    Overruled labels are here too, as people may click on while an analysis is being written up.
    """
    query = (
        "SELECT l.id, if(reason = 'imported' AND comment = ?, comment, reason) "
        "FROM labels l JOIN presentations s ON s.id = l.presentation_id"
    )
    return dict(study.rows(query, [MODEL_LABELLED]))
