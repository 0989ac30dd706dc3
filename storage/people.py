"""People: an id and a secret each. A name is only for display, and is made unique for that."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal
from weakref import WeakKeyDictionary

from storage.database import Cursor, fetch_records
from storage.study import Study, now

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
# Every request asks who is calling, so a study's people are held here, by id and by secret.
_directories: WeakKeyDictionary[Study, dict[int | str, Person]] = WeakKeyDictionary()
_filling = threading.Lock()


def new_secret() -> str:
    return secrets.token_urlsafe(18)


def unique_name(name: str, taken: set[str]) -> str:
    """The name, numbered if need be. It is added to `taken`."""
    unique = name
    number = 1
    while unique in taken:
        number += 1
        unique = f"{name} ({number})"
    taken.add(unique)
    return unique


def names(cursor: Cursor) -> set[str]:
    cursor.execute("SELECT name FROM people WHERE role = 'annotator'")
    return {name for (name,) in cursor.fetchall()}


def ids(cursor: Cursor) -> set[int]:
    """Everybody's id.

    Writes check it, so that work which began before an erasure cannot write the person back.
    """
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
    secret: str | None = None,
) -> Person:
    with study.transaction() as cursor:
        name = unique_name(name, names(cursor))
        cursor.execute(
            "INSERT INTO people (name, secret, role, origin, worker_id, consent, room, created_at) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING {COLUMNS}",
            [name, secret or new_secret(), role, origin, worker_id, consent, room, now()],
        )
        [record] = fetch_records(cursor)
    person = Person(**record)
    with _filling:
        if study in _directories:
            _directories[study] |= {person.id: person, person.secret: person}
    return person


def _select(study: Study, condition: str, parameters: Sequence[object] = ()) -> list[Person]:
    query = f"SELECT {COLUMNS} FROM people WHERE {condition} ORDER BY id"
    return [Person(**record) for record in study.records(query, parameters)]


def _directory(study: Study) -> dict[int | str, Person]:
    if (directory := _directories.get(study)) is None:
        with _filling:
            everybody = _select(study, "true")
            directory = {key: person for person in everybody for key in (person.id, person.secret)}
            _directories[study] = directory
    return directory


def annotators(study: Study) -> list[Person]:
    return _select(study, "role = 'annotator'")


def by_file_name(study: Study) -> dict[str, int]:
    """Imported people's ids, by what their files call them."""
    return dict(study.rows("SELECT imported_as, id FROM people WHERE origin = 'imported'"))


def researcher(study: Study) -> Person:
    """The study's one researcher, who is added on first use."""
    researchers = _select(study, "role = 'researcher'")
    return researchers[0] if researchers else add(study, "Researcher", role="researcher")


def chat_key(study: Study, renew: bool = False) -> str:
    """The key to everybody's model.

    It is not the researcher's secret, so a product that holds it can read no label.
    """
    query = "SELECT key FROM chat_key"
    if not renew and (key := study.value(query)):
        return key
    with study.transaction() as cursor:
        if renew:
            cursor.execute("DELETE FROM chat_key")
        new_key = f"fast-{new_secret()}"
        cursor.execute(f"INSERT INTO chat_key SELECT ? WHERE NOT EXISTS ({query})", [new_key])
        return cursor.execute(query).fetchall()[0][0]


def by_secret(study: Study, secret: str) -> Person | None:
    return _directory(study).get(secret)


def by_worker_id(study: Study, worker_id: str) -> Person | None:
    """The last person who joined with this worker id."""
    matches = _select(study, "worker_id = ? AND origin = 'joined'", [worker_id])
    return matches[-1] if matches else None


def by_id(study: Study, person_id: int) -> Person | None:
    person = _directory(study).get(person_id)
    return person if person and person.role == "annotator" else None


def update(
    study: Study,
    person_id: int,
    column: Literal["secret", "consent", "excluded", "name_hidden", "room"],
    value: object,
) -> None:
    study.write(f"UPDATE people SET {column} = ? WHERE id = ?", [value, person_id])
    forget(study)


def forget(study: Study) -> None:
    """Have the people read again, after any of them has changed."""
    with _filling:
        _directories.pop(study, None)
