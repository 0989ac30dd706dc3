"""One person's profile: their weights, how far to trust them, and the labels behind them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from annotation.labelling import people
from annotation.learning.analysis import Analysis
from annotation.workspace import Workspace
from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature
from fast_core.reward.farm import TIE, Z_90, Belief, Choices
from fast_core.tuning.ranking import steerable
from storage import features, labels, profiles
from storage.people import Person
from storage.profiles import SavedProfile


@dataclass(frozen=True)
class Weight:
    """Log-odds of being picked, per standard deviation of the feature, with its 90% interval."""

    feature: str
    weight: float
    low: float | None  # The paper's fit gives no interval.
    high: float | None
    prefers: str
    question: str
    scorer: str
    source: str

    @property
    def sure(self) -> bool:
        return self.low is not None and self.high is not None and self.low * self.high > 0


@dataclass(frozen=True)
class Profile:
    person: str
    labels: int
    method: str
    others: int  # People whose labels made the prior.
    feature_set: int
    scored_by: str
    verdict: str
    held_out: HeldOut
    weights: tuple[Weight, ...]  # Largest first.


@dataclass(frozen=True)
class Evidence:
    prompt: Prompt
    picked: str
    passed_over: tuple[str, ...]
    gap: float  # In standard deviations of the feature.


def weights_of(described: tuple[Feature, ...], values: np.ndarray, errors: np.ndarray) -> tuple[Weight, ...]:
    found = [
        Weight(
            feature.name,
            value,
            value - Z_90 * error if error else None,
            value + Z_90 * error if error else None,
            feature.high if value >= 0 else feature.low,
            feature.question,
            feature.rated_by,
            feature.origin,
        )
        for feature, value, error in zip(described, values.tolist(), errors.tolist(), strict=True)
    ]
    return tuple(sorted(found, key=lambda weight: -abs(weight.weight)))


def leanings(described: tuple[Feature, ...], belief: Belief, count: int = 3) -> list[Weight]:
    """The strongest weights on style. Those against faults are much the same for everybody."""
    style = {feature.name for feature in described if steerable(feature)}
    return [w for w in weights_of(described, belief.weights, belief.errors) if w.feature in style][:count]


def require_labels(space: Workspace, person: Person) -> None:
    if not len(labels.choices(space.study, space.questionnaire, person.id)):
        raise StudioError(f"{person.name} has no labels yet. Label a few pairs in the app, or import some.")


def fitted(space: Workspace, analysis: Analysis, person: Person) -> tuple[Choices, Belief]:
    """With every label the person has given up to now."""
    own = labels.choices(space.study, analysis.scored.questionnaire, person.id)
    if not len(own):
        require_labels(space, person)
        raise StudioError("The responses behind these labels are still being scored. Try again in a moment.")
    return own, analysis.fit(person.id, own)


def describe(analysis: Analysis, person: Person, own: Choices, belief: Belief) -> Profile:
    scored = analysis.scored
    held_out = checks.held_out(scored.texts, own, partial(analysis.fit, person.id))
    return Profile(
        person.name,
        len(own),
        analysis.method,
        analysis.others(person.id),
        scored.feature_set.version,
        scored.scored_by,
        held_out.verdict,
        held_out,
        weights_of(scored.features, belief.weights, belief.errors),
    )


def profile(space: Workspace, analysis: Analysis, person: Person) -> Profile:
    """The current profile. It is saved if its labels, features or method are new."""
    own, belief = fitted(space, analysis, person)
    save(space, analysis, person, own, belief, exact=False)
    return describe(analysis, person, own, belief)


def snapshot(analysis: Analysis, person_id: int, own: Choices, belief: Belief) -> SavedProfile:
    scored = analysis.scored
    numbers = (part.tolist() for part in (belief.weights, belief.errors, scored.scale.centre, scored.scale.deviation))
    version, others = scored.feature_set.version, analysis.others(person_id)
    return SavedProfile(person_id, version, analysis.method, own.label.tolist(), others, *numbers)


def save(space: Workspace, analysis: Analysis, person: Person, own: Choices, belief: Belief, exact: bool = True) -> int:
    """Returns the saved profile's id. Unless `exact`, one that differs only through the prior will do."""
    new = snapshot(analysis, person.id, own, belief)
    with space.turns[person.id]:
        people.get(space, person.id)  # They may have been erased meanwhile.
        for old in profiles.history(space.study, person.id)[:1]:
            same_inputs = (old.feature_set, old.method, old.label_ids) == (new.feature_set, new.method, new.label_ids)
            if same_inputs and (not exact or replace(old, id=0, created_at=None) == new):
                return old.id
        profiles.save(space.study, [new])
        return profiles.history(space.study, person.id)[0].id


def saved(space: Workspace, person_id: int, profile_id: int) -> SavedProfile:
    for old in profiles.history(space.study, person_id):
        if old.id == profile_id:
            return old
    raise StudioError("Choose one of this person's saved profiles.")


def saved_weights(space: Workspace, saved: SavedProfile) -> tuple[Weight, ...]:
    """An old profile, under the features that it was fitted with."""
    feature_set = features.load(space.study, saved.feature_set)
    assert feature_set
    return weights_of(feature_set.features, np.array(saved.weights), np.array(saved.errors))


def what_changed(space: Workspace, saved: SavedProfile) -> list[str]:
    """Why a saved profile is out of date; empty if it is not."""
    now = labels.choices(space.study, space.questionnaire, saved.person_id).label.tolist()
    latest = features.load(space.study)
    changes = {
        "the labels have changed": now != saved.label_ids,
        "the features have changed": latest is not None and latest.version != saved.feature_set,
        "the study's fit has changed": space.settings.fit != saved.method,
    }
    return [change for change, happened in changes.items() if happened]


def with_corrections(
    space: Workspace, described: tuple[Feature, ...], person: Person, learned: np.ndarray
) -> np.ndarray:
    by_hand, keys = profiles.corrections(space.study, person.id), (f.key for f in described)
    return np.array([by_hand.get(key, weight) for key, weight in zip(keys, learned, strict=True)])


def corrected(space: Workspace, analysis: Analysis, person: Person) -> tuple[np.ndarray, np.ndarray]:
    """The learned weights, and the same with the person's own corrections laid over them."""
    learned = fitted(space, analysis, person)[1].weights
    return learned, with_corrections(space, analysis.scored.features, person, learned)


def evidence(
    analysis: Analysis, own: Choices, belief: Belief, column: int, count: int = 3
) -> tuple[list[Evidence], list[Evidence], tuple[int, int]]:
    """The picks that most support a weight's sign, those that most contradict it, and how many do each."""
    picks, responses = own[own.chosen != TIE], analysis.scored.questionnaire.responses
    gaps = checks.leanings(analysis.scored.z, picks)[:, column]
    agreement = gaps * (1 if belief.weights[column] >= 0 else -1)

    def strongest(amounts: np.ndarray) -> list[Evidence]:
        found = []
        for row in (row for row in np.argsort(-amounts)[:count] if amounts[row] > 0):
            shown = [responses[place] for place in picks.shown[row] if place >= 0]
            picked = shown.pop(picks.chosen[row])
            found.append(Evidence(picked.prompt, picked.text, tuple(r.text for r in shown), float(gaps[row])))
        return found

    return (strongest(agreement), strongest(-agreement), (int((agreement > 0).sum()), int((agreement < 0).sum())))


def explain(analysis: Analysis, belief: Belief, first: int, second: int) -> tuple[dict[str, float], float]:
    """Each feature's share of R(first) - R(second), and the chance that the first is picked."""
    scored = analysis.scored
    difference = scored.z[first] - scored.z[second]
    shares = dict(zip((f.name for f in scored.features), (difference * belief.weights).tolist(), strict=True))
    return shares, float(belief.chance_of_first(difference))


def learning_curve(analysis: Analysis, person: Person, own: Choices) -> dict[str, dict[int, float]]:
    return checks.learning_curve(analysis.scored.texts, own, partial(analysis.fit, person.id))
