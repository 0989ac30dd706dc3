"""Benchmarks' finished pieces, and the latest whole one, as JSON of no known meaning here."""

from collections.abc import Mapping

from storage import people
from storage.database import insert
from storage.study import Study, now


def runs(study: Study, key: int) -> dict[int | None, str]:
    """The results kept under a key, by person. None stands for everybody."""
    return dict(study.rows("SELECT person_id, result FROM benchmark_runs WHERE key = ?", [key]))


def save_runs(study: Study, key: int, results: Mapping[int | None, str]) -> None:
    with study.transaction() as cursor:
        person_ids = list(results.keys() & {None, *people.ids(cursor)})
        columns = {
            "key": [key] * len(person_ids),
            "person_id": person_ids,
            "result": [results[person_id] for person_id in person_ids],
            "created_at": [now()] * len(person_ids),
        }
        insert(cursor, "benchmark_runs", columns)


def latest(study: Study) -> str | None:
    return study.value("SELECT results FROM benchmark")


def save(study: Study, results: str, named: set[int]) -> None:
    """Replace the latest benchmark, unless one of the people named in it was erased meanwhile."""
    with study.transaction() as cursor:
        if named <= people.ids(cursor):
            cursor.execute("DELETE FROM benchmark")
            cursor.execute("INSERT INTO benchmark VALUES (?, ?)", [results, now()])
