"""People: an id and a secret each. A name is only for display, and is made unique for that purpose."""

import secrets
import shutil
from dataclasses import dataclass, field, fields
from typing import Literal
from weakref import WeakKeyDictionary

from storage.database import Cursor
from storage.study import BACKUPS, Study, now

Origin = Literal["joined", "imported", "simulated"]


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    secret: str = field(repr=False)
    role: Literal["annotator", "researcher"]
    origin: Origin
    worker_id: str | None
    consent: str | None
    room: int
    excluded: bool
    name_hidden: bool

    @property
    def counts(self) -> bool:
        """Whether their labels go into the prior, the evaluation and the agreement."""
        return not self.excluded and self.origin != "simulated"


COLUMNS = ", ".join(column.name for column in fields(Person))
_found: WeakKeyDictionary[Study, dict[tuple, Person]] = WeakKeyDictionary()


def new_secret() -> str:
    return secrets.token_urlsafe(18)


def unique_name(name: str, taken: set[str]) -> str:
    """The name, numbered if need be. It is added to `taken`."""
    unique, number = name, 1
    while unique in taken:
        number += 1
        unique = f"{name} ({number})"
    taken.add(unique)
    return unique


def names(cursor: Cursor) -> set[str]:
    return {name for (name,) in cursor.execute("SELECT name FROM people WHERE role = 'annotator'").fetchall()}


def ids(cursor: Cursor) -> set[int]:
    """Checked inside a write, so that work which began before an erasure cannot write the person back."""
    return {person_id for (person_id,) in cursor.execute("SELECT id FROM people").fetchall()}


def add(
    study: Study,
    name: str,
    origin: Origin = "joined",
    *,
    role: str = "annotator",
    worker_id: str | None = None,
    consent: str | None = None,
    room: int = 1,
) -> Person:
    with study.transaction() as cursor:
        [row] = cursor.execute(
            "INSERT INTO people (name, secret, role, origin, worker_id, consent, room, created_at) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING {COLUMNS}",
            [unique_name(name, names(cursor)), new_secret(), role, origin, worker_id, consent, room, now()],
        ).fetchall()
    return Person(*row)


def _where(study: Study, condition: str, *values: object) -> list[Person]:
    return [Person(*row) for row in study.rows(f"SELECT {COLUMNS} FROM people WHERE {condition} ORDER BY id", values)]


def _one(study: Study, condition: str, value: object) -> Person | None:
    """Every request asks who is calling, so whoever is found is remembered until any person changes."""
    found = _found.setdefault(study, {})
    if (condition, value) not in found and (rows := _where(study, condition, value)):
        found[condition, value] = rows[0]
    return found.get((condition, value))


def annotators(study: Study) -> list[Person]:
    return _where(study, "role = 'annotator'")


def by_file_name(study: Study) -> dict[str, int]:
    """Imported people's ids, by what their files call them."""
    return dict(study.rows("SELECT imported_as, id FROM people WHERE origin = 'imported'"))


def researcher(study: Study) -> Person:
    found = _where(study, "role = 'researcher'")
    return found[0] if found else add(study, "Researcher", role="researcher")


def chat_key(study: Study, renew: bool = False) -> str:
    """The key to everybody's model. It is not the researcher's secret, so a product that holds it reads no label."""
    query = "SELECT key FROM chat_key"
    if not renew and (held := study.rows(query)):
        return held[0][0]
    with study.transaction() as cursor:
        if renew:
            cursor.execute("DELETE FROM chat_key")
        cursor.execute(f"INSERT INTO chat_key SELECT ? WHERE NOT EXISTS ({query})", [f"fast-{new_secret()}"])
        return cursor.execute(query).fetchall()[0][0]


def by_secret(study: Study, secret: str) -> Person | None:
    return _one(study, "secret = ?", secret) if secret.isascii() else None


def by_id(study: Study, person_id: int) -> Person | None:
    return _one(study, "id = ? AND role = 'annotator'", person_id)


def update(
    study: Study, person_id: int, column: Literal["secret", "consent", "excluded", "name_hidden"], value: object
) -> None:
    study.write(f"UPDATE people SET {column} = ? WHERE id = ?", [value, person_id])
    _found.pop(study, None)


def erase(study: Study, person_id: int) -> None:
    """Remove a person from every table that has a `person_id`, and from the folder's files."""
    for (adapter_id,) in study.rows("SELECT id FROM adapters WHERE person_id = ?", [person_id]):
        if study.adapter_folder(adapter_id).exists():
            shutil.rmtree(study.adapter_folder(adapter_id))
    for (job_id,) in study.rows("SELECT id FROM jobs WHERE person_id = ?", [person_id]):
        study.job_log(job_id).unlink(missing_ok=True)
    for backup in study.folder.glob(f"{BACKUPS}/format-*.zip"):  # Taken before migrations, with the person in them.
        backup.unlink()
    tables = study.rows(
        "SELECT DISTINCT table_name FROM duckdb_columns() JOIN duckdb_tables() USING (table_name) "
        "WHERE column_name = 'person_id'"
    )
    try:
        with study.erasing() as cursor:
            for (table,) in tables:
                cursor.execute(f"DELETE FROM {table} WHERE person_id = ?", [person_id])
            cursor.execute("DELETE FROM benchmark")
            cursor.execute("DELETE FROM people WHERE id = ?", [person_id])
    finally:
        _found.pop(study, None)
