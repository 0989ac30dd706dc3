"""The finished pieces of benchmarks, and the latest whole one, as JSON whose meaning is not known here."""

from collections.abc import Mapping

from storage import people
from storage.database import insert
from storage.study import Study


def runs(study: Study, key: int) -> dict[int | None, str]:
    """By person."""
    return dict(study.rows("SELECT person_id, result FROM benchmark_runs WHERE key = ?", [key]))


def save_runs(study: Study, key: int, results: Mapping[int | None, str]) -> None:
    with study.transaction() as cursor:
        owners = list(results.keys() & {None, *people.ids(cursor)})
        columns = {"key": [key] * len(owners), "person_id": owners, "result": [results[owner] for owner in owners]}
        insert(cursor, "benchmark_runs", columns)


def latest(study: Study) -> str | None:
    return next((results for (results,) in study.rows("SELECT results FROM benchmark")), None)


def save(study: Study, results: str, named: set[int]) -> None:
    """Nothing is kept if one of the people in it was erased meanwhile."""
    with study.transaction() as cursor:
        if named <= people.ids(cursor):
            cursor.execute("DELETE FROM benchmark")
            cursor.execute("INSERT INTO benchmark VALUES (?)", [results])
