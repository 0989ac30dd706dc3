"""A study's labels and questions as rows, ready for a file."""

from fast_core.data import Row
from storage.labels import texts_of
from storage.questions import Questionnaire
from storage.study import Study


def label_rows(study: Study, questionnaire: Questionnaire) -> list[tuple[Row, dict[str, object]]]:
    """Every current label, with what is known of how it was given. Simulated people give none."""
    labels = study.records(
        """
        SELECT l.response_ids, p.name, l.choice, l.chosen_index, l.comment, l.reason, l.seconds,
               strftime(l.created_at, '%Y-%m-%dT%H:%M:%SZ') AS labelled_at, p.worker_id, p.excluded
        FROM current_labels l JOIN people p ON p.id = l.person_id
        WHERE p.origin <> 'simulated'
        ORDER BY l.showing_id
        """
    )
    rows = []
    for label in labels:
        question = questionnaire.owner[questionnaire.place[label["response_ids"][0]]]
        row = Row(
            prompt=questionnaire.prompts[question],
            responses=texts_of(questionnaire, label["response_ids"]),
            annotator=label["name"],
            choice=label["choice"],
            chosen_index=label["chosen_index"],
            group=questionnaire.group_names[question],
            comment=label["comment"],
        )
        details = {}
        if label["reason"] != "imported":
            details = {name: label[name] for name in ("reason", "seconds", "labelled_at")}
        for name in ("worker_id", "excluded"):
            if label[name]:
                details[name] = label[name]
        rows.append((row, details))
    return rows


def question_rows(questionnaire: Questionnaire) -> list[Row]:
    return [
        Row(question.prompt, question.responses, group=group)
        for question, group in zip(questionnaire.questions, questionnaire.group_names, strict=True)
    ]
