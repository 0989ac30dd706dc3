"""The prior that a person starts from, learned from everybody else in the study.

    μ ~ N(μ₀, diag τ²)       what people have in common
    λₚ ~ N(μ, diag σ²)       one person

τ and σ have an entry per feature and are learned by MacKay's fixed-point rule, each shrunk towards a
level shared by all features, which is itself learned. People who agree get a small σ and are pooled;
people who differ get a large one and are parted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.data import Progress, Report, silent
from fast_core.features import Feature
from fast_core.reward import farm
from fast_core.reward.farm import Belief, Choices, Design

ROUNDS = 20
MOST_LABELS = 100_000  # Past this the prior reads each person's first labels only. Their own fit reads them all.
COMMON_LEVEL, PERSONAL_LEVEL = 0.12, 0.12  # τ and σ before any label.
LENGTH_WIDTH = 4.0  # Length is what people most often choose by, in either direction.
STRONG_SHARE = 0.03  # Of weights, before any label: about one strong taste a person.
SHARED_NOISE = 0.2  # The correlation between the errors of two labels on one response.
# Style starts with no preference. Faults do not: few want an answer that is empty, off topic, looping or cut off.
FAULTS = {"empty": 1, "relevance": 1, "repetition": -1, "copied": -1, "ending": 1, "tidy": 1}
FAULT_LEAN = 0.2
TIE_MEAN, TIE_COMMON, TIE_PERSONAL = -1.5, 1.5, 1.0
# How many well-determined weights it takes to outvote the shared level, and the level's starting value.
FEATURE_DOUBT, LEVEL_DOUBT = 4.0, 4.0


@dataclass(frozen=True)
class Start:
    """What is assumed of each feature before any label: μ₀, and its prior's width relative to the rest."""

    mean: np.ndarray
    width: np.ndarray

    @classmethod
    def of(cls, features: Sequence[Feature]) -> "Start":
        return cls(
            np.array([FAULT_LEAN * FAULTS.get(feature.measure, 0) for feature in features]),
            np.array([LENGTH_WIDTH if feature.measure == "length" else 1.0 for feature in features]),
        )

    @classmethod
    def neutral(cls, size: int) -> "Start":
        return cls(np.zeros(size), np.ones(size))


@dataclass(frozen=True)
class Population:
    people: dict[int, int]  # A person's row in the arrays below.
    spread: np.ndarray  # σ
    strong_share: float
    precision: np.ndarray  # μ's posterior is N(precision⁻¹ · pull, precision⁻¹),
    pull: np.ndarray
    own_precision: np.ndarray  # of which this much came from each person.
    own_pull: np.ndarray

    def prior(self, person: int | None = None) -> Belief:
        """What everybody else's labels say about this person, or about a newcomer."""
        precision, pull = self.precision, self.pull
        if person in self.people:
            row = self.people[person]
            precision, pull = precision - self.own_precision[row], pull - self.own_pull[row]
        covariance = np.linalg.inv(precision)
        return Belief(covariance @ pull, covariance + np.diag(self.spread**2))

    def fit(self, z: np.ndarray, choices: Choices, person: int | None = None) -> Belief:
        """One person's posterior from these labels of theirs."""
        return farm.fit(z, choices, self.prior(person), self.strong_share)


def fit_population(
    z: np.ndarray, choices: Choices, start: Start, report: Report = silent
) -> Population:
    """`report` is called every few milliseconds, for a caller with more urgent work."""
    rows, width = choices.by_person(), start.width
    if len(choices) > MOST_LABELS:
        rows = {person: own[: max(MOST_LABELS // len(rows), 2)] for person, own in rows.items()}
    size = z.shape[1] + 1
    batches = _batches(z, choices, list(rows.values()))
    origin = np.append(start.mean, TIE_MEAN)
    common = np.append(COMMON_LEVEL * width, TIE_COMMON) ** 2
    personal = np.append(PERSONAL_LEVEL * width, TIE_PERSONAL) ** 2
    means = np.tile(origin, (len(rows), 1))
    covariances = np.tile(np.diag(common + personal), (len(rows), 1, 1))
    curvature, pull = np.zeros_like(covariances), np.zeros_like(means)
    overlap = _design_effect(choices[np.concatenate([np.zeros(0, int), *rows.values()])])

    rounds = ROUNDS if rows else 1
    for step in range(rounds):
        progress = Progress("Fitting profiles", step, rounds)
        for members, design in batches:
            report(progress)
            curvature[members], pull[members] = design.evidence(means[members], covariances[members])
        report(progress)
        given_mu = np.linalg.inv(curvature + np.diag(1 / personal))
        gain = given_mu / personal  # How far each λₚ follows μ.
        alone = (given_mu @ pull[..., None])[..., 0]
        own_precision, own_pull = (np.eye(size) - gain) / personal[:, None], alone / personal
        own_precision, own_pull = own_precision / overlap, own_pull / overlap
        precision = np.diag(1 / common) + own_precision.sum(axis=0)
        total_pull = origin / common + own_pull.sum(axis=0)
        mu_covariance = np.linalg.inv(precision)
        mu = mu_covariance @ total_pull

        move = alone + gain @ mu - means
        means = means + move / np.maximum(np.abs(move).max(axis=1, keepdims=True), 1)
        covariances = given_mu + gain @ mu_covariance @ gain.swapaxes(1, 2)
        if rows and step < ROUNDS - 3:  # The last rounds let the weights settle under fixed widths.
            lag = gain - np.eye(size)
            unknown = np.diagonal(given_mu, axis1=1, axis2=2) + (lag @ mu_covariance * lag).sum(axis=2)
            gaps = alone + gain @ mu - mu
            determined = (1 - unknown / personal).sum(axis=0)
            personal[:-1] = _variances((gaps**2).sum(axis=0)[:-1], determined[:-1], width, PERSONAL_LEVEL)
            determined = 1 - np.diag(mu_covariance) / common
            common[:-1] = _variances((mu - origin)[:-1] ** 2, determined[:-1], width, COMMON_LEVEL)

    people = {person: row for row, person in enumerate(rows)}
    # The Gaussian spread stays as fitted; what it cannot explain sets the share of strong tastes.
    odds = farm.strong_taste_odds((means - mu) / personal, (1 - np.diagonal(gain, axis1=1, axis2=2)) / personal)
    strong_share = _strong_share(odds[:, :-1].ravel())
    return Population(people, np.sqrt(personal), strong_share, precision, total_pull, own_precision, own_pull)


def _strong_share(odds: np.ndarray) -> float:
    """The likeliest share, given each weight's log Bayes factor, counting STRONG_SHARE as one strong taste seen."""
    shares = np.geomspace(1e-4, 0.3, 25)[:, None]
    likelihood = np.logaddexp(np.log1p(-shares), np.log(shares) + odds).sum(axis=1, keepdims=True)
    return float(shares.flat[np.argmax(likelihood + np.log(shares) - shares / STRONG_SHARE)])


def _design_effect(choices: Choices) -> float:
    """How many labels are worth one independent label about μ.

    People who see the same response all react to whatever the features miss in it, so ten labels on
    one response say less about the features than ten labels on ten.
    """
    uses = np.bincount(choices.shown[choices.shown >= 0])
    return 1 + SHARED_NOISE * (uses @ uses / uses.sum() - 1) if uses.size else 1.0


def _variances(squares: np.ndarray, determined: np.ndarray, width: np.ndarray, start: float) -> np.ndarray:
    """Variance = Σ weight² / how many of those weights the labels determine, shrunk as described above."""
    ordinary, level = width == 1, start**2
    for _ in range(8):
        expected = np.maximum(level, np.where(ordinary, 0, (start * width) ** 2))
        variances = (squares + FEATURE_DOUBT * expected) / (determined + FEATURE_DOUBT)
        # The level follows the typical feature, so a few strong ones do not widen all the others.
        say = ordinary * level / variances * FEATURE_DOUBT / (determined + FEATURE_DOUBT)
        level = (say @ squares + LEVEL_DOUBT * start**2) / (say @ determined + LEVEL_DOUBT)
    return variances


def _batches(z: np.ndarray, choices: Choices, rows: list[np.ndarray]) -> list[tuple[list[int], Design]]:
    """People with similar numbers of labels, stacked so that NumPy handles them at once."""
    if not rows:
        return []
    alike: dict[tuple[int, int], list[int]] = {}
    for member, own in enumerate(rows):
        widest = int((choices.shown[own] >= 0).sum(axis=1).max())
        alike.setdefault((int(2 * np.log2(len(own))), widest), []).append(member)
    batches = []
    for members in alike.values():
        longest = max(len(rows[member]) for member in members)
        step = max(2048 // longest, 1)
        for part in (members[start : start + step] for start in range(0, len(members), step)):
            index = np.stack([np.resize(rows[member], longest) for member in part])
            real = np.arange(longest) < np.array([[len(rows[member])] for member in part])
            flat = Design.of(z, choices[index.ravel()])
            # Padding repeats a label with its options zeroed, which adds nothing to the likelihood.
            options = flat.options.reshape(*index.shape, *flat.options.shape[1:]) * real[..., None, None]
            shape = (*index.shape, -1)
            batches.append((part, Design(options, flat.present.reshape(shape), flat.picked.reshape(shape))))
    return batches
