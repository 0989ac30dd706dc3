"""A study's labels and questions as rows, ready for a file."""

from fast_core.data import Row
from storage.labels import texts_of
from storage.questions import Questionnaire
from storage.study import Study


def label_rows(study: Study, questionnaire: Questionnaire) -> list[tuple[Row, dict[str, object]]]:
    """Every current label, with what is known of how it was given. A demo's simulated people are no data."""
    found = study.rows(
        """
        SELECT l.response_ids, p.name, l.choice, l.chosen_index, l.comment, l.reason, l.seconds,
               strftime(l.created_at, '%Y-%m-%dT%H:%M:%SZ'), p.worker_id, p.excluded
        FROM current_labels l JOIN people p ON p.id = l.person_id WHERE p.origin <> 'simulated' ORDER BY l.showing_id
        """
    )
    rows = []
    for ids, name, choice, index, comment, reason, seconds, moment, worker_id, excluded in found:
        owner = questionnaire.owner[questionnaire.place[ids[0]]]
        prompt, group = questionnaire.prompts[owner], questionnaire.group_names[owner]
        given = {"reason": reason, "seconds": seconds, "labelled_at": moment} if reason != "imported" else {}
        marks = {"worker_id": worker_id, "excluded": excluded}
        row = Row(prompt, texts_of(questionnaire, ids), name, choice, index, group, comment)
        rows.append((row, given | {mark: value for mark, value in marks.items() if value}))
    return rows


def question_rows(questionnaire: Questionnaire) -> list[Row]:
    return [
        Row(question.prompt, question.responses, group=group)
        for question, group in zip(questionnaire.questions, questionnaire.group_names, strict=True)
    ]
