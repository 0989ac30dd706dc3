"""Joining, leaving out and erasing people, and the overview of how each is doing.

Disagreement is taste here, so the overview flags only signs of carelessness.
"""

import hashlib
import logging
import re
import time
import unicodedata
from dataclasses import dataclass

from annotation.labelling.history import Histories
from annotation.runtime.jobs import Jobs
from annotation.runtime.live_study import LiveStudy
from fast_core.data import MAX_NAME, MAX_WORKER_ID, is_blank
from fast_core.errors import StudioError
from fast_core.evaluation.checks import binomial_p_value, krippendorff_alpha
from storage import erasing, labels, people
from storage.labels import Tally
from storage.people import Person
from storage.settings import Settings
from storage.study import Study

# Such as {{%PROLIFIC_PID%}}, ${workerId} or [ID]. A real id in braces has digits or dashes.
PLACEHOLDER = re.compile(r"\{\{|\$\{|^[\[{][A-Za-z_ ]+[\]}]$")
DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
log = logging.getLogger(__name__)

FEWEST_TO_FLAG = 10
HASTY_SECONDS = 1.0
LOPSIDED_CHANCE = 0.002  # Low enough that a study of fifty careful people seldom flags one.
FEWEST_REPEATS = 3
REST = 30  # Times as long as a count took, before the page's timer gets another.


class AlreadyJoined(StudioError):
    """The worker id is somebody's, and may resume their labelling."""

    def __init__(self, person: Person) -> None:
        super().__init__(f"Worker {person.worker_id} has already joined.")
        self.person = person


def one_line(text: str) -> str:
    """Drop line breaks, and the characters that could rewrite a terminal or reverse a table."""

    def is_safe(character: str) -> bool:
        is_control = unicodedata.category(character) in ("Cc", "Cs")
        return not is_control and character not in DIRECTION_MARKS

    safe = "".join(character if is_safe(character) else " " for character in text)
    return unicodedata.normalize("NFC", " ".join(safe.split()))


def clean_worker_id(worker_id: str) -> str:
    """A worker id as it is stored, from the one in a link."""
    worker_id = one_line(worker_id)
    if len(worker_id) > MAX_WORKER_ID:
        raise StudioError(
            f"The worker id in your link is over {MAX_WORKER_ID} characters. Ask for a new link."
        )
    if PLACEHOLDER.search(worker_id):  # Everybody with that link would be the same worker.
        raise StudioError(
            f"Your link has {worker_id} where your worker id should be. "
            "Open the study from the platform that sent you."
        )
    return worker_id


def returning_worker(study: LiveStudy, worker_id: str) -> Person | None:
    if not (worker_id and study.settings.resume_workers):
        return None
    return people.by_worker_id(study, worker_id)


def _agreed_text(settings: Settings, agreed_to: str) -> str | None:
    """The consent text to store, if the person agreed to the very one that the study has now."""
    if settings.consent and not agreed_to:
        raise StudioError("Tick the box to give your consent before you start.")
    if settings.consent and agreed_to != settings.consent_id:
        raise StudioError("The consent text has just changed. Please read the new one.")
    return settings.consent or None


def join(
    study: LiveStudy, name: str, worker_id: str = "", agreed_to: str = "", attempt: str = ""
) -> Person:
    """Add a person. A name or a worker id that is somebody else's is refused.

    `agreed_to` is the `consent_id` of the text that they were shown. `attempt` is a random key that
    their browser sends again if the reply is lost. Their secret comes from it, so they join once.
    """
    settings = study.settings
    name = one_line(name)
    worker_id = clean_worker_id(worker_id)
    secret = hashlib.sha256(attempt.encode()).hexdigest()[:32] if attempt else people.new_secret()
    with study.joining:
        if person := people.by_secret(study, secret):
            return person
        if person := returning_worker(study, worker_id):
            raise AlreadyJoined(person)
        if not settings.open:
            raise StudioError("This study is closed.")
        if is_blank(name) or len(name) > MAX_NAME:
            raise StudioError(f"Type a name of 1 to {MAX_NAME} characters. A nickname will do.")
        person = people.add(
            study,
            name,
            worker_id=worker_id or None,
            consent=_agreed_text(settings, agreed_to),
            room=settings.room,
            secret=secret,
        )
    log.info("Person %d joined.", person.id)
    study.mark_changed()
    return person


def consent(study: LiveStudy, person: Person, agreed_to: str) -> None:
    """Store a consent. Sent twice, it is stored once."""
    with study.joining:
        text = _agreed_text(study.settings, agreed_to)
        if text and text != study.person(person.id).consent:
            people.add_consent(study, person.id, text)


def set_excluded(study: LiveStudy, person: Person, excluded: bool) -> None:
    people.update(study, person.id, "excluded", excluded)
    study.mark_changed()


def set_name_hidden(study: LiveStudy, person: Person, hidden: bool) -> None:
    people.update(study, person.id, "name_hidden", hidden)
    study.mark_changed()


def reissue_link(study: Study, person: Person) -> str:
    """Give a person a new secret. The old link, and any browser that used it, stops working."""
    secret = people.new_secret()
    people.update(study, person.id, "secret", secret)
    return secret


def erase(study: LiveStudy, jobs: Jobs, histories: Histories, person: Person) -> str:
    """Remove every trace of a person, and return what to tell the researcher."""
    study.check_room_to_erase()
    jobs.cancel_for(person.id)  # Not under their lock, for which a job may be waiting.
    with study.person_locks[person.id], study.clicking:
        if jobs.active(person.id):
            raise StudioError(
                f"{person.name} has just started tuning. Nothing was erased; try again."
            )
        try:
            erasing.erase(study, person.id)
        finally:  # Their rows may be gone even if the file could not be rewritten.
            histories.forget([person.id])
            study.mark_changed()
    log.info("Erased person %d.", person.id)
    return (
        f"Erased {person.name}: their labels, feedback, profiles and adapters are gone from the "
        "study's files for good. Your own backups and exports still hold them."
    )


@dataclass(frozen=True)
class Annotator:
    person: Person
    tally: Tally
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Overview:
    annotators: tuple[Annotator, ...]
    questions: int
    labels: int
    quota: int
    alpha: float | None
    revision: int  # Of the study, when this was counted.


def flags(tally: Tally) -> tuple[str, ...]:
    signs = []
    seconds = tally.median_seconds
    if tally.labels >= FEWEST_TO_FLAG and seconds is not None and seconds < HASTY_SECONDS:
        signs.append("too fast to read")
    if binomial_p_value(tally.left, tally.sided) < LOPSIDED_CHANCE:
        signs.append("keeps to one side")
    if tally.repeats >= FEWEST_REPEATS and tally.consistent < tally.repeats / 2:
        signs.append("contradicts own repeats")
    if tally.checks_passed < tally.checks:
        signs.append("failed a check")
    return tuple(signs)


def overview(study: LiveStudy) -> Overview:
    revision = study.revision
    questionnaire = study.questionnaire
    tallies = labels.tallies(study, not_asked=questionnaire.ids[~questionnaire.asked].tolist())
    annotators = []
    for person in people.annotators(study):
        tally = tallies.get(person.id, Tally())
        annotators.append(Annotator(person, tally, flags(tally)))
    return Overview(
        annotators=tuple(annotators),
        questions=len(questionnaire.in_study),
        labels=sum(annotator.tally.labels for annotator in annotators),
        quota=study.settings.quota,
        alpha=krippendorff_alpha(*labels.votes(study)),
        revision=revision,
    )


class LiveOverview:
    """Counting reads every label, so the larger the study, the less often the page follows it."""

    def __init__(self, study: LiveStudy) -> None:
        self._study = study
        self._rests_until = 0.0

    def since(self, revision: int, urgent: bool) -> Overview | None:
        """The overview, or None if the one of that revision will do."""
        is_resting = time.monotonic() < self._rests_until and not urgent
        if revision == self._study.revision or is_resting:
            return None
        started = time.thread_time()
        counted = overview(self._study)
        self._rests_until = time.monotonic() + REST * (time.thread_time() - started)
        return counted
