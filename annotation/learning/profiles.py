"""One person's profile: their weights, how far to trust them, and the labels behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from annotation.learning.analysis import Analysis
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature, shares_by_name, with_unique_names
from fast_core.reward.differences import SLIGHT_WEIGHT
from fast_core.reward.farm import TIE, Z_90, Belief, Choices
from fast_core.reward.verdict import Stated, pick_gaps
from storage import features, labels, profiles
from storage.people import Person
from storage.profiles import SavedProfile
from storage.study import Study

TYPICAL_PICKS = 3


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
    named: bool  # False for one of the other patterns, which predict but explain nothing.

    @property
    def sure(self) -> bool:
        return self.low is not None and self.high is not None and self.low * self.high > 0


@dataclass(frozen=True)
class Liking:
    """A feature that the verdict states."""

    feature: str
    prefers: str
    more: bool
    along_with: tuple[str, ...]  # The other features, which the labels cannot tell from it.
    agreed: int  # The picks that went this way,
    differed: int  # of those in which the feature noticeably differed.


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
    likes: tuple[Liking, ...]  # The surest first.
    typical_picks: tuple[str, ...]  # Only of a taste that no feature names.
    set_by_hand: tuple[str, ...]  # What their sliders ask for. No weight here is moved by them.
    weights: tuple[Weight, ...]  # Largest first, and the nameless last.
    warnings: tuple[str, ...]
    fingerprint: str

    @property
    def named_weights(self) -> list[Weight]:
        return [weight for weight in self.weights if weight.named]


@dataclass(frozen=True)
class Evidence:
    prompt: Prompt
    picked: str
    passed_over: tuple[str, ...]
    gap: float  # In standard deviations of the feature.


@dataclass(frozen=True)
class Fitted:
    """A person's labels, and the belief over their weights that those give."""

    person: Person
    choices: Choices
    belief: Belief


def weights_of(
    described: Sequence[Feature], values: np.ndarray, errors: np.ndarray
) -> tuple[Weight, ...]:
    """Put each weight beside its feature: largest first, and the nameless last."""
    weights = [
        Weight(
            feature=feature.name,
            weight=value,
            low=value - Z_90 * error if error else None,
            high=value + Z_90 * error if error else None,
            prefers=feature.high if value >= 0 else feature.low,
            question=feature.question,
            scorer=feature.rated_by,
            source=feature.origin,
            named=feature.named,
        )
        for feature, value, error in zip(described, values.tolist(), errors.tolist(), strict=True)
    ]
    return tuple(sorted(weights, key=lambda weight: (not weight.named, -abs(weight.weight))))


def require_labels(study: LiveStudy, person: Person) -> None:
    if not len(labels.choices(study, study.questionnaire, person.id)):
        raise StudioError(
            f"{person.name} has no labels yet. Label a few pairs in the app, or import some."
        )


def choices_of(study: LiveStudy, analysis: Analysis, person: Person) -> Choices:
    """Every label that a person has given up to now."""
    choices = labels.choices(study, analysis.scored.questionnaire, person.id)
    if not len(choices):
        require_labels(study, person)
        raise StudioError(
            "The responses behind these labels are still being scored. Try again in a moment."
        )
    return choices


def fit(study: LiveStudy, analysis: Analysis, person: Person) -> Fitted:
    choices = choices_of(study, analysis, person)
    return Fitted(person, choices, analysis.fit(person.id, choices))


def as_analysed(analysis: Analysis, person_id: int) -> Fitted:
    """A person's fit as it stood when the analysis was made."""
    choices = analysis.choices_of(person_id)
    return Fitted(analysis.people[person_id], choices, analysis.beliefs[person_id])


def uncertain_belief(analysis: Analysis, fitted: Fitted) -> Belief:
    """The Bayesian fit. The paper's has no uncertainty, so nothing in it could be called clear."""
    if analysis.method == "paper":
        return analysis.bayesian(fitted.person.id, fitted.choices)
    return fitted.belief


def _liking(described: Sequence[Feature], stated: Stated) -> Liking:
    feature = described[stated.column]
    return Liking(
        feature=feature.name,
        prefers=feature.high if stated.more else feature.low,
        more=stated.more,
        along_with=tuple(described[column].name for column in stated.along_with),
        agreed=stated.agreed,
        differed=stated.differed,
    )


def _held_out(analysis: Analysis, fitted: Fitted) -> HeldOut:
    choices = analysis.for_forecasts(fitted.choices)
    return checks.held_out(analysis.scored.texts, choices, partial(analysis.fit, fitted.person.id))


def has_unnamed_taste(analysis: Analysis, fitted: Fitted) -> bool:
    """Whether their picks can be forecast, though no feature can be stated."""
    if analysis.scored.likings(fitted.choices):
        return False
    return _held_out(analysis, fitted).beats_guessing


def typical_picks(analysis: Analysis, fitted: Fitted, count: int) -> dict[str, str]:
    """The picks that their reward most agrees with, each with the worst shown beside it."""
    picks = fitted.choices.without_ties()
    rewards = analysis.scored.z @ fitted.belief.weights
    picks = picks[np.argsort(-pick_gaps(rewards[:, None], picks)[:, 0])]
    responses = analysis.scored.questionnaire.responses
    passed_over: dict[str, str] = {}
    for shown, chosen in zip(picks.shown, picks.chosen, strict=True):
        others = [row for row in np.delete(shown, chosen) if row >= 0]
        worst = min(others, key=lambda row: rewards[row])
        passed_over.setdefault(responses[shown[chosen]].text, responses[worst].text)
    return dict(islice(passed_over.items(), count))


def _verdict(is_named: bool, held_out: HeldOut) -> str:
    if is_named:
        return "A clear taste was found."
    if held_out.beats_guessing:
        return "The picks follow a taste that no feature names."
    return "No clear taste was found." if held_out.enough else "Too few choices to tell yet."


def _set_by_hand(described: Sequence[Feature], by_hand: Mapping[int, float]) -> tuple[str, ...]:
    def in_words(feature: Feature, weight: float) -> str:
        if abs(weight) < SLIGHT_WEIGHT:
            return f"no wish on {feature.name}"
        return feature.high if weight > 0 else feature.low

    return tuple(in_words(described[column], weight) for column, weight in by_hand.items())


def describe(
    analysis: Analysis, fitted: Fitted, by_hand: Mapping[int, float] | None = None
) -> Profile:
    """`by_hand` has the weights that the person's sliders set, by column."""
    scored = analysis.scored
    person = fitted.person
    held_out = _held_out(analysis, fitted)
    likes = tuple(_liking(scored.features, one) for one in scored.likings(fitted.choices))
    is_unnamed = held_out.beats_guessing and not likes
    return Profile(
        person=person.name,
        labels=len(fitted.choices),
        method=analysis.method,
        others=analysis.others(person.id),
        feature_set=scored.feature_set.version,
        scored_by=scored.scored_by,
        verdict=_verdict(bool(likes), held_out),
        held_out=held_out,
        likes=likes,
        typical_picks=tuple(typical_picks(analysis, fitted, TYPICAL_PICKS)) if is_unnamed else (),
        set_by_hand=_set_by_hand(scored.features, by_hand or {}),
        weights=weights_of(scored.features, fitted.belief.weights, fitted.belief.errors),
        warnings=scored.warnings,
        fingerprint=analysis.fingerprint_with(person, fitted.choices),
    )


def profile(study: LiveStudy, analysis: Analysis, person: Person) -> Profile:
    """The current profile. It is saved if its labels, features or method are new."""
    fitted = fit(study, analysis, person)
    save(study, analysis, fitted, exact=False)
    return describe(
        analysis, fitted, corrections_by_column(study, analysis.scored.features, person)
    )


def snapshot(analysis: Analysis, fitted: Fitted) -> SavedProfile:
    scored = analysis.scored
    return SavedProfile(
        person_id=fitted.person.id,
        feature_set=scored.feature_set.version,
        method=analysis.method,
        label_ids=fitted.choices.label.tolist(),
        others=analysis.others(fitted.person.id),
        weights=fitted.belief.weights.tolist(),
        errors=fitted.belief.errors.tolist(),
        centre=scored.scale.centre.tolist(),
        deviation=scored.scale.deviation.tolist(),
    )


def save(study: LiveStudy, analysis: Analysis, fitted: Fitted, exact: bool = True) -> int:
    """Save a profile unless the latest is the same, and return its id.

    Unless `exact`, a latest one that differs only through the prior will do.
    """
    new = snapshot(analysis, fitted)
    with study.person_locks[new.person_id]:
        study.person(new.person_id)  # They may have been erased meanwhile.
        if history := profiles.history(study, new.person_id):
            latest = history[0]
            same_inputs = (
                latest.feature_set == new.feature_set
                and latest.method == new.method
                and latest.label_ids == new.label_ids
            )
            identical = replace(latest, id=0, created_at=None) == new
            if identical or (same_inputs and not exact):
                return latest.id
        profiles.save(study, [new])
        return profiles.history(study, new.person_id)[0].id


def saved(study: Study, person_id: int, profile_id: int) -> SavedProfile:
    for old in profiles.history(study, person_id):
        if old.id == profile_id:
            return old
    raise StudioError("Choose one of this person's saved profiles.")


def saved_features(study: Study, old: SavedProfile) -> tuple[Feature, ...]:
    """The features that a saved profile was fitted with, by the names that they have now."""
    feature_set = features.load(study, old.feature_set)
    assert feature_set
    latest = {feature.key: feature for feature in (features.load(study) or feature_set).features}
    return with_unique_names([latest.get(feature.key, feature) for feature in feature_set.features])


def saved_weights(study: Study, old: SavedProfile) -> tuple[Weight, ...]:
    return weights_of(saved_features(study, old), np.array(old.weights), np.array(old.errors))


def what_changed(study: LiveStudy, old: SavedProfile) -> list[str]:
    """Why a saved profile is out of date; empty if it is not."""
    changes = []
    if labels.choices(study, study.questionnaire, old.person_id).label.tolist() != old.label_ids:
        changes.append("the labels have changed")
    latest = features.load(study)
    if latest is not None and latest.version != old.feature_set:
        changes.append("the features have changed")
    if study.settings.fit != old.method:
        changes.append("the study's fit has changed")
    return changes


def corrections_by_column(
    study: Study, described: Sequence[Feature], person: Person
) -> dict[int, float]:
    by_key = profiles.corrections(study, person.id)
    return {i: by_key[feature.key] for i, feature in enumerate(described) if feature.key in by_key}


def with_corrections(
    study: Study, described: Sequence[Feature], person: Person, learned: np.ndarray
) -> np.ndarray:
    """Lay the weights that a person set with the sliders over the learned ones."""
    by_hand = corrections_by_column(study, described, person)
    return np.array([by_hand.get(column, weight) for column, weight in enumerate(learned)])


def corrected_weights(study: LiveStudy, analysis: Analysis, person: Person) -> np.ndarray:
    """The weights that a person's answers follow."""
    learned = fit(study, analysis, person).belief.weights
    return with_corrections(study, analysis.scored.features, person, learned)


def evidence(
    analysis: Analysis, fitted: Fitted, column: int, count: int = 3
) -> tuple[list[Evidence], list[Evidence], tuple[int, int]]:
    """The picks that most support a weight's sign, those most against it, and how many do each."""
    picks = fitted.choices[fitted.choices.chosen != TIE]
    responses = analysis.scored.questionnaire.responses
    gaps = pick_gaps(analysis.scored.z, picks)[:, column]
    support = gaps if fitted.belief.weights[column] >= 0 else -gaps

    def as_evidence(row: int) -> Evidence:
        shown = [responses[place] for place in picks.shown[row] if place >= 0]
        picked = shown.pop(picks.chosen[row])
        passed_over = tuple(response.text for response in shown)
        return Evidence(picked.prompt, picked.text, passed_over, float(gaps[row]))

    def strongest(amounts: np.ndarray) -> list[Evidence]:
        return [as_evidence(row) for row in np.argsort(-amounts)[:count] if amounts[row] > 0]

    counts = int((support > 0).sum()), int((support < 0).sum())
    return strongest(support), strongest(-support), counts


def explain(
    analysis: Analysis, belief: Belief, first: int, second: int
) -> tuple[dict[str, float], float]:
    """Each feature's share of R(first) - R(second), and the probability that first is picked."""
    scored = analysis.scored
    difference = scored.z[first] - scored.z[second]
    shares = shares_by_name(scored.features, (difference * belief.weights).tolist())
    return shares, float(belief.probability_of_first(difference))


def learning_curve(analysis: Analysis, person: Person) -> dict[str, dict[int, float]]:
    choices = analysis.for_forecasts(analysis.choices_of(person.id))
    return checks.learning_curve(analysis.scored.texts, choices, partial(analysis.fit, person.id))
