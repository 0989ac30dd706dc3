"""People, with the consents that they gave and the completion codes that they earned.

A person is an id and a secret. A name is only for display, and no two annotators share one.
"""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakKeyDictionary

from fast_core.errors import StudioError
from storage.database import Cursor, fetch_records
from storage.study import Study, now

Origin = Literal["joined", "imported", "api", "simulated"]


@dataclass(frozen=True)
class Completion:
    """What a worker takes back to a crowd platform to be paid. Either part may be empty."""

    code: str
    url: str


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    secret: str = field(repr=False)
    role: Literal["annotator", "researcher"]
    origin: Origin
    worker_id: str | None
    room: int
    excluded: bool
    name_hidden: bool
    consent: str | None = None  # The last text that they agreed to.
    completion: Completion | None = field(default=None, repr=False)  # The last that they earned.

    @property
    def counts(self) -> bool:
        """Whether their labels go into the prior, the evaluation and the agreement."""
        return not self.excluded and self.origin != "simulated"


COLUMNS = "id, name, secret, role, origin, worker_id, room, excluded, name_hidden"
CONSENT_FIELDS = ("annotator", "worker_id", "consent", "agreed_at")
_Directory = dict[tuple[Literal["id", "secret", "worker_id", "name"], object], Person]
# Every request asks who is calling, so a study's people are held here.
_directories: WeakKeyDictionary[Study, _Directory] = WeakKeyDictionary()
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


def _is_taken(cursor: Cursor, name: str) -> bool:
    """Whether an annotator has this name, but for capitals and characters that draw nothing."""
    as_read = r"trim(regexp_replace(lower({}), '\p{{Cf}}', '', 'g'))".format
    cursor.execute(
        f"FROM people WHERE role = 'annotator' AND {as_read('name')} = {as_read('?')}", [name]
    )
    return bool(cursor.fetchall())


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
    in_files = name if origin == "api" else None  # A file's rows by that name are theirs.
    with study.transaction() as cursor:
        # A product's ids may differ in case alone. Its caller has looked for the exact one.
        if role == "annotator" and origin != "api" and _is_taken(cursor, name):
            raise StudioError(
                f"Somebody here is already called {name}. If that is you, open your own link, or "
                "ask the researcher for a new one. If not, add an initial or choose another name."
            )
        cursor.execute(
            "INSERT INTO people "
            "(name, secret, role, origin, imported_as, worker_id, room, created_at) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING {COLUMNS}",
            [name, secret or new_secret(), role, origin, in_files, worker_id, room, now()],
        )
        [record] = fetch_records(cursor)
        person = Person(**record, consent=consent)
        if consent:
            cursor.execute("INSERT INTO consents VALUES (?, ?, ?)", [person.id, consent, now()])
    with _filling:
        if study in _directories:
            _directories[study] |= _entries([person])
    return person


def _select(study: Study, condition: str) -> list[Person]:
    consents = dict(study.rows("SELECT person_id, text FROM consents ORDER BY rowid"))
    earned = study.rows("SELECT person_id, code, url FROM completions ORDER BY rowid")
    completions = {person_id: Completion(code, url) for person_id, code, url in earned}
    return [
        Person(**row, consent=consents.get(row["id"]), completion=completions.get(row["id"]))
        for row in study.records(f"SELECT {COLUMNS} FROM people WHERE {condition} ORDER BY id")
    ]


def _entries(everybody: Iterable[Person]) -> _Directory:
    entries: _Directory = {}
    for person in everybody:
        entries["id", person.id] = entries["secret", person.secret] = person
        if person.role == "annotator":
            entries["name", person.name] = person
        if person.worker_id and person.origin == "joined":
            entries["worker_id", person.worker_id] = person
    return entries


def _directory(study: Study) -> _Directory:
    if (directory := _directories.get(study)) is None:
        with _filling:
            _directories[study] = directory = _entries(_select(study, "true"))
    return directory


def annotators(study: Study) -> list[Person]:
    return _select(study, "role = 'annotator'")


def by_file_name(study: Study) -> dict[str, int]:
    """The ids of the people whom a file can name, by what it calls them."""
    query = "SELECT imported_as, id FROM people WHERE origin IN ('imported', 'api')"
    return dict(study.rows(query))


def researcher(study: Study) -> Person:
    """The study's one researcher, who is added on first use."""
    researchers = _select(study, "role = 'researcher'")
    return researchers[0] if researchers else add(study, "Researcher", role="researcher")


def chat_key(study: Study, renew: bool = False) -> str:
    """The key to `/v1`. It is not the researcher's secret, and opens none of their pages."""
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
    return _directory(study).get(("secret", secret))


def by_name(study: Study, name: str) -> Person | None:
    """The annotator with exactly this name."""
    return _directory(study).get(("name", name))


def by_worker_id(study: Study, worker_id: str) -> Person | None:
    """The last person who joined with this worker id."""
    return _directory(study).get(("worker_id", worker_id))


def by_id(study: Study, person_id: int) -> Person | None:
    person = _directory(study).get(("id", person_id))
    return person if person and person.role == "annotator" else None


def update(
    study: Study,
    person_id: int,
    column: Literal["secret", "excluded", "name_hidden", "room"],
    value: object,
) -> None:
    study.write(f"UPDATE people SET {column} = ? WHERE id = ?", [value, person_id])
    forget(study)


def add_consent(study: Study, person_id: int, text: str) -> None:
    query = "INSERT INTO consents SELECT id, ?, ? FROM people WHERE id = ?"
    study.write(query, [text, now(), person_id])
    forget(study)


def consent_records(study: Study) -> list[dict[str, object]]:
    """Every consent, oldest first, with `CONSENT_FIELDS`. Those of earlier formats have no time."""
    return study.records(
        """
        SELECT p.name AS annotator, p.worker_id, c.text AS consent,
               strftime(c.agreed_at, '%Y-%m-%dT%H:%M:%SZ') AS agreed_at
        FROM consents c JOIN people p ON p.id = c.person_id
        ORDER BY c.rowid
        """
    )


def add_completion(study: Study, person_id: int, completion: Completion) -> None:
    query = "INSERT INTO completions SELECT id, ?, ?, ? FROM people WHERE id = ?"
    study.write(query, [completion.code, completion.url, now(), person_id])
    forget(study)


def forget(study: Study) -> None:
    """Have the people read again, after any of them has changed."""
    with _filling:
        _directories.pop(study, None)
