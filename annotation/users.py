"""People as a product knows them: by its own ids, through their feedback, and by signed links."""

import hmac
import time
from dataclasses import dataclass

from annotation.labelling.people import one_line
from annotation.learning.person_fit import Fitted
from annotation.runtime.live_study import LiveStudy
from annotation.workspace import Workspace
from fast_core.data import MAX_STATEMENT, MAX_WORKER_ID, Feedback, ask, is_blank
from fast_core.errors import BadField, Conflict, NotFound, StudioError
from storage import feedback, people
from storage.people import Person

MAX_ANSWER = 100_000  # Characters.
START_SECONDS = 60.0  # How long a request waits for an app that has just started.


class BadLink(StudioError):
    status = 403


def find(study: LiveStudy, user_id: str) -> Person:
    """An id must match exactly, as "ab" and "aB" may be two of a product's users."""
    if person := people.by_name(study, user_id):
        return person
    raise NotFound(f"There is no user with the id {user_id[:MAX_WORKER_ID]!r} in this study.")


def find_or_create(study: LiveStudy, user_id: str) -> tuple[Person, bool]:
    """The user to whom private things may be given, and whether they are new."""
    with study.joining:
        if person := people.by_name(study, user_id):
            # Anybody can type a name on the join page, and would then read that user's feedback.
            if person.origin not in ("api", "imported"):
                raise Conflict(
                    f"Somebody took the name {user_id!r} on the study's page, and may not be your "
                    "user. Choose another id, or delete that person first."
                )
            return person, False
        if is_blank(user_id) or len(user_id) > MAX_WORKER_ID or user_id != one_line(user_id):
            raise BadField(
                "id",
                f"it needs 1 to {MAX_WORKER_ID} characters in Unicode's form NFC, with no control "
                "character, and spaces only singly and between words.",
            )
        person = people.add(study, user_id, "api")
    study.mark_changed()
    return person, True


def fitted(space: Workspace, person: Person) -> Fitted:
    """A user's fit as it stands. Just after a start, it waits for the stored scores to be read."""
    deadline = time.monotonic() + START_SECONDS
    while not space.caches.analysis and space.jobs.active() and time.monotonic() < deadline:
        time.sleep(0.05)
    return space.fitted_so_far(person)


def statement(text: str) -> Feedback:
    if is_blank(text) or len(text) > MAX_STATEMENT:
        raise BadField("statement", f"it needs 1 to {MAX_STATEMENT} characters.")
    return Feedback("statement", ask(text))


def check_answer(field: str, text: str, other: str | None = None) -> str:
    if is_blank(text) or len(text) > MAX_ANSWER:
        raise BadField(field, f"it needs 1 to {MAX_ANSWER:,} characters.")
    if other is not None and text.strip() == other.strip():
        raise BadField(field, "it is the same as the answer, so there is nothing to learn.")
    return text


def give(space: Workspace, person: Person, given: Feedback) -> tuple[int, bool]:
    """Store feedback, and return its id and whether it is new. Learning from it follows."""
    stored = feedback.add(space.study, person.id, given)
    space.feedback_queue.add(person.id)
    return stored


@dataclass(frozen=True)
class Link:
    """Leave for one user to pick, until a time or until they have so many picks in all."""

    person: Person
    expires_at: int
    picks: int

    def token(self, study: LiveStudy) -> str:
        """It stops working if the key is renewed, or the user is deleted or given a new link."""
        claims = f"{self.person.id}.{self.expires_at}.{self.picks}"
        key = people.chat_key(study) + self.person.secret
        return f"{claims}.{hmac.new(key.encode(), claims.encode(), 'sha256').hexdigest()}"

    @classmethod
    def of(cls, study: LiveStudy, token: str) -> "Link":
        try:
            person_id, expires_at, picks = map(int, token.split(".")[:-1])
        except ValueError:
            person_id = expires_at = picks = 0
        person = people.by_id(study, person_id)
        link = cls(person, expires_at, picks) if person else None
        if not (link and hmac.compare_digest(link.token(study).encode(), token.encode())):
            raise BadLink("This link is not valid. Go back, and open it again from there.")
        if expires_at < time.time():
            raise BadLink("This link has expired. Your picks are saved. Open it again for more.")
        return link
