"""One person's profile: their weights, how far to trust them, and the labels behind them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from annotation.learning.person_fit import IN_STUDY, Fitted, label_ids
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt, content_id
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature, shares_by_name, with_unique_names
from fast_core.reward.effects import SLIGHT_WEIGHT
from fast_core.reward.verdict import FEWEST_PICKS, Stated, tally
from fast_core.text import counted
from storage import features, profiles
from storage.profiles import SavedProfile
from storage.study import Study

TYPICAL_PICKS = 3
CHOICES = {"picks": "picks", "feedback": "pieces of feedback"}  # In words, by a liking's source.
_SOURCES = {IN_STUDY: ("pick", ""), "pick": ("private pick", ""), "retry": ("retry", "retries")}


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
class PersonalWeight(Weight):
    """A weight in a profile, with what stands behind it."""

    private: bool  # Whether the feature was found in this person's own conversations.
    evidence: dict[str, int]  # By where it came from, how often the feature noticeably differed.


@dataclass(frozen=True)
class Statement:
    id: int
    text: str


@dataclass(frozen=True)
class Liking:
    """A feature that the verdict states."""

    feature: str
    prefers: str
    more: bool
    along_with: tuple[str, ...]  # The other features, which the labels cannot tell from it.
    agreed: int  # The picks that went this way,
    differed: int  # of those in which the feature noticeably differed.
    source: str  # "picks" in the study, or "feedback" on their own conversations.


@dataclass(frozen=True)
class Profile:
    person: str
    labels: int  # Feedback included.
    evidence: dict[str, int]  # The same, by where it came from.
    method: str
    others: int  # People whose labels made the prior.
    feature_set: int
    scored_by: str
    verdict: str
    held_out: HeldOut
    likes: tuple[Liking, ...]  # The surest first.
    typical_picks: tuple[str, ...]  # Only of a taste that no feature names.
    set_by_hand: tuple[str, ...]  # What their sliders ask for. No weight here is moved by them.
    statements: tuple[Statement, ...]  # In their own words.
    weights: tuple[PersonalWeight, ...]  # Largest first, and the nameless last.
    warnings: tuple[str, ...]
    fingerprint: str

    @property
    def named_weights(self) -> list[PersonalWeight]:
        return [weight for weight in self.weights if weight.named]


@dataclass(frozen=True)
class Evidence:
    """Feedback is private, so it comes with no text."""

    source: str
    gap: float  # In standard deviations of the feature.
    prompt: Prompt = ()
    picked: str = ""
    passed_over: tuple[str, ...] = ()


def sources(evidence: Mapping[str, int]) -> str:
    """Such as "3 picks, 1 edit"."""
    return ", ".join(
        counted(count, *_SOURCES.get(kind, (kind,))) for kind, count in evidence.items()
    )


def weights_of(
    described: Sequence[Feature], values: np.ndarray, intervals: Sequence[Sequence[float | None]]
) -> tuple[Weight, ...]:
    """Put each weight beside its feature: largest first, and the nameless last."""
    weights = [
        Weight(
            feature=feature.name,
            weight=value,
            low=low,
            high=high,
            prefers=feature.high if value >= 0 else feature.low,
            question=feature.question,
            scorer=feature.rated_by,
            source=feature.origin,
            named=feature.named,
        )
        for feature, value, (low, high) in zip(described, values.tolist(), intervals, strict=True)
    ]
    return tuple(sorted(weights, key=lambda weight: (not weight.named, -abs(weight.weight))))


def learned_weights(fitted: Fitted) -> tuple[Weight, ...]:
    return weights_of(fitted.features, fitted.posterior.weights, fitted.intervals)


def _liking(described: Sequence[Feature], stated: Stated) -> Liking:
    feature = described[stated.column]
    return Liking(
        feature=feature.name,
        prefers=feature.high if stated.more else feature.low,
        more=stated.more,
        along_with=tuple(described[column].name for column in stated.along_with),
        agreed=stated.agreed,
        differed=stated.differed,
        source=stated.source,
    )


def _verdict(fitted: Fitted) -> str:
    if fitted.likings:
        return "A clear taste was found."
    if fitted.held_out.beats_guessing:
        return "The picks follow a taste that no feature names."
    if fitted.held_out.enough or fitted.feedback.contrasts.informative >= FEWEST_PICKS:
        return "No clear taste was found."
    return "Too few choices to tell yet."


def _personal_weights(fitted: Fitted) -> tuple[PersonalWeight, ...]:
    column_of = {feature.name: column for column, feature in enumerate(fitted.features)}
    differed = {source: tally(gaps)[1].tolist() for source, gaps in fitted.gaps.items()}
    weights = []
    for weight in learned_weights(fitted):
        column = column_of[weight.feature]
        evidence = {source: counts[column] for source, counts in differed.items() if counts[column]}
        is_private = column >= len(fitted.scored.features)
        weights.append(PersonalWeight(**vars(weight), private=is_private, evidence=evidence))
    return tuple(weights)


def _fingerprint(fitted: Fitted) -> str:
    line = fitted.analysis.fingerprint_with(fitted.person, fitted.choices)
    if entries := fitted.feedback.entries:
        line += f" feedback:{content_id([entry.digest for entry in entries]) % 16**8:08x}"
    return line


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
        labels=len(fitted.label_ids),
        evidence=dict(
            Counter(
                [IN_STUDY] * len(fitted.choices) + [one.kind for one in fitted.feedback.entries]
            )
        ),
        method=analysis.method,
        others=analysis.others(person.id),
        feature_set=scored.feature_set.version,
        scored_by=scored.scored_by,
        verdict=_verdict(fitted),
        held_out=fitted.held_out,
        likes=tuple(_liking(fitted.features, one) for one in fitted.likings),
        typical_picks=tuple(typical),
        set_by_hand=_set_by_hand(fitted.features, fitted.by_hand),
        statements=tuple(
            Statement(one.id, one.statement or "") for one in fitted.feedback.statements
        ),
        weights=_personal_weights(fitted),
        warnings=scored.warnings,
        fingerprint=_fingerprint(fitted),
    )


def profile(study: LiveStudy, fitted: Fitted) -> Profile:
    """The current profile. It is saved if its labels, features or method are new."""
    save(study, fitted, exact=False)
    return describe(fitted)


def snapshot(fitted: Fitted) -> SavedProfile:
    fitted = fitted.without_private()
    analysis, scored = fitted.analysis, fitted.scored
    return SavedProfile(
        person_id=fitted.person.id,
        feature_set=scored.feature_set.version,
        method=analysis.method,
        label_ids=fitted.label_ids,
        others=analysis.others(fitted.person.id),
        weights=fitted.posterior.weights.tolist(),
        intervals=fitted.intervals,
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
    return weights_of(saved_features(study, old), np.array(old.weights), old.intervals)


def what_changed(study: LiveStudy, old: SavedProfile) -> list[str]:
    """Why a saved profile is out of date; empty if it is not."""
    changes = []
    if label_ids(study, old.person_id) != old.label_ids:
        changes.append("the labels have changed")
    latest = features.load(study)
    if latest is not None and latest.version != old.feature_set:
        changes.append("the features have changed")
    if study.settings.fit != old.method:
        changes.append("the study's fit has changed")
    return changes


def evidence(
    fitted: Fitted, column: int, count: int = 3
) -> tuple[list[Evidence], list[Evidence], tuple[Counter[str], Counter[str]]]:
    """What most supports a weight's sign, what is most against it, and each side's sources."""
    picks = fitted.choices.without_ties()
    responses = fitted.scored.questionnaire.responses
    sources = [source for source, gaps in fitted.gaps.items() for _ in gaps]
    gaps = np.array([gap[column] for gaps in fitted.gaps.values() for gap in gaps])
    support = gaps if fitted.posterior.weights[column] >= 0 else -gaps

    def as_evidence(row: int) -> Evidence:
        if sources[row] != IN_STUDY:
            return Evidence(sources[row], float(gaps[row]))
        shown = [responses[place] for place in picks.shown[row] if place >= 0]
        picked = shown.pop(picks.chosen[row])
        passed_over = tuple(response.text for response in shown)
        return Evidence(IN_STUDY, float(gaps[row]), picked.prompt, picked.text, passed_over)

    def strongest(amounts: np.ndarray) -> list[Evidence]:
        return [as_evidence(row) for row in np.argsort(-amounts)[:count] if amounts[row] > 0]

    counts = Counter(compress(sources, support > 0)), Counter(compress(sources, support < 0))
    return strongest(support), strongest(-support), counts


def explain(fitted: Fitted, first: int, second: int) -> tuple[dict[str, float], float]:
    """Each feature's share of R(first) - R(second), and the probability that first is picked."""
    scored, posterior = fitted.scored, fitted.without_private().posterior
    difference = scored.z[first] - scored.z[second]
    shares = shares_by_name(scored.features, (difference * posterior.weights).tolist())
    return shares, float(posterior.probability_of_first(difference))


def learning_curve(fitted: Fitted) -> dict[str, dict[int, float]]:
    analysis = fitted.analysis
    choices = analysis.for_forecasts(fitted.choices)
    return checks.learning_curve(
        fitted.scored.texts, choices, partial(analysis.fit, fitted.person.id)
    )
