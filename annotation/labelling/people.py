"""Joining, finding, leaving out and erasing people."""

import difflib
import logging
import unicodedata
from collections.abc import Sequence

from annotation.workspace import Workspace
from fast_core.errors import StudioError
from storage import people
from storage.people import Person

NAME_LENGTH, WORKER_ID_LENGTH = 60, 128
log = logging.getLogger(__name__)


def _clean(text: str) -> str:
    """One line, without the control characters that could rewrite a terminal or reverse a table."""
    unsafe = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
    kept = (" " if unicodedata.category(c) in ("Cc", "Cs") or c in unsafe else c for c in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))


def join(space: Workspace, name: str, worker_id: str = "", consented: bool = False) -> Person:
    """Always a new person: neither a name nor a worker id opens somebody else's labels."""
    settings, name, worker_id = space.settings, _clean(name), _clean(worker_id)
    if not settings.open:
        raise StudioError("This study is closed.")
    if not 0 < len(name) <= NAME_LENGTH:
        raise StudioError(f"Type a name of 1 to {NAME_LENGTH} characters. A nickname will do.")
    if len(worker_id) > WORKER_ID_LENGTH:
        raise StudioError(f"The worker id in your link is over {WORKER_ID_LENGTH} characters. Ask for a new link.")
    if settings.consent and not consented:
        raise StudioError("Tick the box to give your consent before you start.")
    consent = settings.consent or None
    person = people.add(space.study, name, worker_id=worker_id or None, consent=consent, room=settings.room)
    log.info("Person %d joined.", person.id)
    space.revision += 1
    return person


def consent(space: Workspace, person: Person) -> None:
    people.update(space.study, person.id, "consent", space.settings.consent)


def match(everybody: Sequence[Person], name: str) -> Person | None:
    """By exact name, or ignoring case when that leaves one person."""
    name = unicodedata.normalize("NFC", name)
    found = [person for person in everybody if person.name == name] or [
        person for person in everybody if person.name.casefold() == name.strip().casefold()
    ]
    return found[0] if len(found) == 1 else None


def find(space: Workspace, name: str) -> Person:
    everybody = people.annotators(space.study)
    if person := match(everybody, name):
        return person
    names = [person.name for person in everybody]
    near = ", ".join(map(repr, difflib.get_close_matches(name, names) or names[:5]))
    way_out = f"Try one of: {near}." if names else "Nobody is in it yet: label in the app, or import labels."
    raise StudioError(f"There is nobody called {name!r} in this study. {way_out}")


def get(space: Workspace, person_id: int | None) -> Person:
    person = None if person_id is None else people.by_id(space.study, person_id)
    if person is None:
        raise StudioError("Choose a person from the list first.")
    return person


def set_excluded(space: Workspace, person: Person, excluded: bool) -> None:
    people.update(space.study, person.id, "excluded", excluded)
    space.revision += 1


def set_name_hidden(space: Workspace, person: Person, hidden: bool) -> None:
    people.update(space.study, person.id, "name_hidden", hidden)
    space.revision += 1


def reissue_link(space: Workspace, person: Person) -> str:
    """A new secret. The old link, and any browser that used it, stops working."""
    secret = people.new_secret()
    people.update(space.study, person.id, "secret", secret)
    return secret


def erase(space: Workspace, person: Person) -> str:
    reissue_link(space, person)
    space.jobs.cancel_for(person.id)
    with space.turns[person.id]:
        try:
            people.erase(space.study, person.id)
        finally:  # Their rows may be gone even if the file could not be rewritten.
            space.trails.forget()
            space.revision += 1
    log.info("Erased person %d.", person.id)
    return (
        f"Erased {person.name}: their labels, profiles and adapters are gone from the study's files for good. "
        "Your own backups and exports still hold them."
    )
