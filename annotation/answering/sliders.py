"""Let a person correct their profile by hand. The learned weights are kept beside their own."""

from collections.abc import Mapping
from dataclasses import dataclass

from annotation.learning.person_fit import Fitted
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.tuning.ranking import steerable
from storage import profiles as stored
from storage.people import Person
from storage.study import Study

COUNT = 6
LIMIT = 3.0


@dataclass(frozen=True)
class Slider:
    key: int
    feature: str
    low: str
    high: str
    learned: float
    value: float


def sliders(fitted: Fitted) -> list[Slider]:
    """Choose the features that get a slider, and return them strongest first."""
    features = fitted.scored.features
    learned, values = fitted.belief.weights, fitted.weights
    hints = {answer.hint for answer in fitted.scored.pool}

    usable = [column for column, feature in enumerate(features) if steerable(feature)]
    strongest = sorted(usable, key=lambda column: -abs(learned[column]))
    moved = [column for column in usable if learned[column] != values[column]]
    varied_in_pool = [column for column in strongest if features[column].high in hints]
    stated = [one.column for one in fitted.likings]
    by_claim = dict.fromkeys([*moved, *stated, *strongest[:3], *varied_in_pool, *strongest])
    chosen = list(by_claim)[:COUNT]
    return [
        Slider(
            key=features[column].key,
            feature=features[column].name,
            low=features[column].low,
            high=features[column].high,
            learned=float(learned[column]),
            value=float(values[column]),
        )
        for column in strongest
        if column in chosen
    ]


def correct(study: LiveStudy, person: Person, changes: Mapping[int, float]) -> None:
    """Set weights by hand, each by its feature's key."""
    if not all(abs(weight) <= LIMIT for weight in changes.values()):
        raise StudioError(f"A weight must lie between -{LIMIT:g} and {LIMIT:g}.")
    with study.person_locks[person.id]:
        earlier = stored.corrections(study, person.id)
        stored.set_corrections(study, person.id, {**earlier, **changes})


def reset(study: Study, person: Person) -> None:
    stored.set_corrections(study, person.id, {})
