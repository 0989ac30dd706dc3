"""One person's profile: their weights, how far to trust them, and the labels behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from annotation.learning.person_fit import Fitted
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature, shares_by_name, with_unique_names
from fast_core.reward.effects import SLIGHT_WEIGHT
from fast_core.reward.farm import TIE, Z_90
from fast_core.reward.verdict import Stated, pick_gaps
from storage import features, labels, profiles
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


def _verdict(is_named: bool, held_out: HeldOut) -> str:
    if is_named:
        return "A clear taste was found."
    if held_out.beats_guessing:
        return "The picks follow a taste that no feature names."
    return "No clear taste was found." if held_out.enough else "Too few choices to tell yet."


def _set_by_hand(described: Sequence[Feature], by_hand: Mapping[int, float]) -> tuple[str, ...]:
    def in_words(feature: Feature, weight: float) -> str:
        if abs(weight) < SLIGHT_WEIGHT:
            return f"no preference on {feature.name}"
        return feature.high if weight > 0 else feature.low

    return tuple(in_words(described[column], weight) for column, weight in by_hand.items())


def describe(fitted: Fitted) -> Profile:
    analysis, scored, person = fitted.analysis, fitted.scored, fitted.person
    typical = fitted.typical_picks(TYPICAL_PICKS) if fitted.has_unnamed_taste else {}
    return Profile(
        person=person.name,
        labels=len(fitted.choices),
        method=analysis.method,
        others=analysis.others(person.id),
        feature_set=scored.feature_set.version,
        scored_by=scored.scored_by,
        verdict=_verdict(bool(fitted.likings), fitted.held_out),
        held_out=fitted.held_out,
        likes=tuple(_liking(scored.features, one) for one in fitted.likings),
        typical_picks=tuple(typical),
        set_by_hand=_set_by_hand(scored.features, fitted.by_hand),
        weights=weights_of(scored.features, fitted.posterior.weights, fitted.posterior.errors),
        warnings=scored.warnings,
        fingerprint=analysis.fingerprint_with(person, fitted.choices),
    )


def profile(study: LiveStudy, fitted: Fitted) -> Profile:
    """The current profile. It is saved if its labels, features or method are new."""
    save(study, fitted, exact=False)
    return describe(fitted)


def snapshot(fitted: Fitted) -> SavedProfile:
    analysis, scored = fitted.analysis, fitted.scored
    return SavedProfile(
        person_id=fitted.person.id,
        feature_set=scored.feature_set.version,
        method=analysis.method,
        label_ids=fitted.choices.label.tolist(),
        others=analysis.others(fitted.person.id),
        weights=fitted.posterior.weights.tolist(),
        errors=fitted.posterior.errors.tolist(),
        centre=scored.scale.centre.tolist(),
        deviation=scored.scale.deviation.tolist(),
    )


def save(study: LiveStudy, fitted: Fitted, exact: bool = True) -> int:
    """Save a profile unless the latest is the same, and return its id.

    Unless `exact`, a latest one that differs only through the prior will do.
    """
    new = snapshot(fitted)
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


def evidence(
    fitted: Fitted, column: int, count: int = 3
) -> tuple[list[Evidence], list[Evidence], tuple[int, int]]:
    """The picks that most support a weight's sign, those most against it, and how many do each."""
    picks = fitted.choices[fitted.choices.chosen != TIE]
    responses = fitted.scored.questionnaire.responses
    gaps = pick_gaps(fitted.scored.z, picks)[:, column]
    support = gaps if fitted.posterior.weights[column] >= 0 else -gaps

    def as_evidence(row: int) -> Evidence:
        shown = [responses[place] for place in picks.shown[row] if place >= 0]
        picked = shown.pop(picks.chosen[row])
        passed_over = tuple(response.text for response in shown)
        return Evidence(picked.prompt, picked.text, passed_over, float(gaps[row]))

    def strongest(amounts: np.ndarray) -> list[Evidence]:
        return [as_evidence(row) for row in np.argsort(-amounts)[:count] if amounts[row] > 0]

    counts = int((support > 0).sum()), int((support < 0).sum())
    return strongest(support), strongest(-support), counts


def explain(fitted: Fitted, first: int, second: int) -> tuple[dict[str, float], float]:
    """Each feature's share of R(first) - R(second), and the probability that first is picked."""
    scored, posterior = fitted.scored, fitted.posterior
    difference = scored.z[first] - scored.z[second]
    shares = shares_by_name(scored.features, (difference * posterior.weights).tolist())
    return shares, float(posterior.probability_of_first(difference))


def learning_curve(fitted: Fitted) -> dict[str, dict[int, float]]:
    analysis = fitted.analysis
    choices = analysis.for_forecasts(fitted.choices)
    return checks.learning_curve(
        fitted.scored.texts, choices, partial(analysis.fit, fitted.person.id)
    )
