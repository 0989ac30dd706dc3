"""The candidates that are written ahead of a demo, and people's blind trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fast_core.data import Prompt
from storage.database import insert
from storage.questions import dump_prompt, load_prompt
from storage.study import Study, now


@dataclass(frozen=True)
class Candidate:
    """An answer sampled ahead of time."""

    prompt: Prompt
    text: str
    finished: bool
    hint: str
    model: str
    device: str


@dataclass(frozen=True)
class Trial:
    """A personalised answer among others, shown without saying which it is."""

    id: int
    prompt: Prompt
    answers: list[str]
    personal_index: int
    made_by: str
    won: float | None


def candidates(study: Study) -> list[Candidate]:
    records = study.records(
        "SELECT prompt, text, finished, hint, model, device FROM candidates ORDER BY rowid"
    )
    return [Candidate(**_with_loaded_prompt(record)) for record in records]


def replace_candidates(study: Study, answers: Sequence[Candidate]) -> None:
    columns = {
        "prompt": [dump_prompt(answer.prompt) for answer in answers],
        "text": [answer.text for answer in answers],
        "finished": [answer.finished for answer in answers],
        "hint": [answer.hint for answer in answers],
        "model": [answer.model for answer in answers],
        "device": [answer.device for answer in answers],
    }
    with study.transaction() as cursor:
        cursor.execute("DELETE FROM candidates")
        insert(cursor, "candidates", columns)


def trials(study: Study, person_id: int) -> list[Trial]:
    records = study.records(
        "SELECT id, prompt, answers, personal_index, made_by, won FROM trials "
        "WHERE person_id = ? ORDER BY id",
        [person_id],
    )
    return [Trial(**_with_loaded_prompt(record)) for record in records]


def _with_loaded_prompt(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"prompt": load_prompt(record["prompt"])}


def add_trial(
    study: Study,
    person_id: int,
    prompt: Prompt,
    answers: list[str],
    personal_index: int,
    made_by: str,
) -> None:
    study.write(
        "INSERT INTO trials (person_id, prompt, answers, personal_index, made_by, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        [person_id, dump_prompt(prompt), answers, personal_index, made_by, now()],
    )


def answer_trial(study: Study, person_id: int, trial_id: int, picked: int | None) -> None:
    """Record the position picked, or None for a tie. Only the first answer counts."""
    study.write(
        "UPDATE trials SET won = coalesce((personal_index = ?)::DOUBLE, 0.5) "
        "WHERE id = ? AND person_id = ? AND won IS NULL",
        [picked, trial_id, person_id],
    )
