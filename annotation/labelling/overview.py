"""How a study is going. Disagreement is taste here, so only signs of carelessness are flagged."""

from dataclasses import dataclass

from annotation.workspace import Workspace
from fast_core.evaluation.agreement import chance_of_so_lopsided, krippendorff_alpha
from storage import people, quality
from storage.people import Person
from storage.quality import Tally

FEWEST_TO_FLAG = 10
HASTY_SECONDS = 1.0
LOPSIDED_CHANCE = 0.002  # Low enough that a study of fifty careful people seldom flags one.
FEWEST_REPEATS = 3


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


def flags(tally: Tally) -> tuple[str, ...]:
    timed = tally.labels >= FEWEST_TO_FLAG and tally.median_seconds is not None
    signs = {
        "too fast to read": timed and (tally.median_seconds or 0) < HASTY_SECONDS,
        "keeps to one side": chance_of_so_lopsided(tally.left, tally.sided) < LOPSIDED_CHANCE,
        "contradicts own repeats": tally.repeats >= FEWEST_REPEATS and tally.consistent < tally.repeats / 2,
        "failed a check": tally.checks_passed < tally.checks,
    }
    return tuple(sign for sign, seen in signs.items() if seen)


def overview(space: Workspace) -> Overview:
    tallies = quality.tallies(space.study)
    annotators = tuple(
        Annotator(person, tally, flags(tally))
        for person in people.annotators(space.study)
        for tally in [tallies.get(person.id, Tally())]
    )
    return Overview(
        annotators,
        len(space.questionnaire.asked_questions),
        sum(annotator.tally.labels for annotator in annotators),
        space.settings.quota,
        krippendorff_alpha(*quality.votes(space.study)),
    )
