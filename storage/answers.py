"""The pool of answers sampled ahead of time, and the blind trials that people take on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fast_core.data import Prompt
from storage.database import insert
from storage.questions import dump_prompt, load_prompt
from storage.study import Study, now


@dataclass(frozen=True)
class Pooled:
    prompt: Prompt
    text: str
    finished: bool
    hint: str
    model: str
    device: str


@dataclass(frozen=True)
class Trial:
    id: int
    prompt: Prompt
    answers: list[str]
    personal_index: int
    made_by: str
    won: float | None


def pool(study: Study) -> list[Pooled]:
    rows = study.rows("SELECT prompt, text, finished, hint, model, device FROM pool ORDER BY rowid")
    return [Pooled(load_prompt(prompt), *rest) for prompt, *rest in rows]


def replace_pool(study: Study, answers: Sequence[Pooled]) -> None:
    columns = {name: [getattr(a, name) for a in answers] for name in ("text", "finished", "hint", "model", "device")}
    with study.transaction() as cursor:
        cursor.execute("DELETE FROM pool")
        insert(cursor, "pool", columns | {"prompt": [dump_prompt(answer.prompt) for answer in answers]})


def trials(study: Study, person_id: int) -> list[Trial]:
    query = "SELECT id, prompt, answers, personal_index, made_by, won FROM trials WHERE person_id = ? ORDER BY id"
    return [Trial(number, load_prompt(prompt), *rest) for number, prompt, *rest in study.rows(query, [person_id])]


def add_trial(
    study: Study, person_id: int, prompt: Prompt, answers: list[str], personal_index: int, made_by: str
) -> None:
    study.write(
        "INSERT INTO trials (person_id, prompt, answers, personal_index, made_by, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        [person_id, dump_prompt(prompt), answers, personal_index, made_by, now()],
    )


def answer_trial(study: Study, person_id: int, trial_id: int, picked: int | None) -> None:
    """`picked` is a position, or None for a tie. Only the first answer counts."""
    study.write(
        "UPDATE trials SET won = coalesce((personal_index = ?)::DOUBLE, 0.5) "
        "WHERE id = ? AND person_id = ? AND won IS NULL",
        [picked, trial_id, person_id],
    )
