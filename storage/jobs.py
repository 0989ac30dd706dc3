"""Jobs as rows, and the pieces and results that a benchmark's work leaves."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from storage import people
from storage.database import NotSaved, insert
from storage.study import Study, now

State = Literal["queued", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class Job:
    id: int
    kind: str
    person_id: int | None
    state: State
    message: str


def add(study: Study, kind: str, person_id: int | None) -> int:
    [(job_id,)] = study.write(
        "INSERT INTO jobs (kind, person_id, state, message, created_at) "
        "VALUES (?, ?, 'queued', '', ?) RETURNING id",
        [kind, person_id, now()],
    )
    return job_id


def set_state(study: Study, job_id: int, state: State, message: str = "") -> None:
    study.write("UPDATE jobs SET state = ?, message = ? WHERE id = ?", [state, message, job_id])


def latest(study: Study, kind: str, person_id: int | None = None) -> Job | None:
    """The person's latest job of this kind, or the latest that serves everybody."""
    records = study.records(
        "SELECT id, kind, person_id, state, message FROM jobs "
        "WHERE kind = ? AND person_id IS NOT DISTINCT FROM ? "
        "ORDER BY id DESC LIMIT 1",
        [kind, person_id],
    )
    return Job(**records[0]) if records else None


def fail_unfinished(study: Study) -> None:
    """Mark as failed the jobs that an earlier run of the app left queued or running."""
    if study.rows("SELECT 1 FROM jobs WHERE state IN ('queued', 'running')"):
        with suppress(NotSaved):  # A study on a full disk can still be read, and backed up.
            study.write(
                "UPDATE jobs SET state = 'failed', "
                "message = 'The app stopped before this finished. Start it again.' "
                "WHERE state IN ('queued', 'running')"
            )


def benchmark_runs(study: Study, key: int) -> dict[int | None, str]:
    """The results kept under a key, by person. None stands for everybody."""
    return dict(study.rows("SELECT person_id, result FROM benchmark_runs WHERE key = ?", [key]))


def save_benchmark_runs(study: Study, key: int, results: Mapping[int | None, str]) -> None:
    with study.transaction() as cursor:
        person_ids = list(results.keys() & {None, *people.ids(cursor)})
        columns = {
            "key": [key] * len(person_ids),
            "person_id": person_ids,
            "result": [results[person_id] for person_id in person_ids],
            "created_at": [now()] * len(person_ids),
        }
        insert(cursor, "benchmark_runs", columns)


def latest_benchmark(study: Study) -> str | None:
    return study.value("SELECT results FROM benchmark")


def save_benchmark(study: Study, results: str, named: set[int]) -> None:
    """Replace the latest benchmark, unless one of the people named in it was erased meanwhile."""
    with study.transaction() as cursor:
        if named <= people.ids(cursor):
            cursor.execute("DELETE FROM benchmark")
            cursor.execute("INSERT INTO benchmark VALUES (?, ?)", [results, now()])
