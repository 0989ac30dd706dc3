"""The prior that a person starts from, learned from everybody else in the study.

    μ ~ N(μ₀, diag τ²)       what people have in common
    λₚ ~ N(μ, diag σ²)       one person, whose prior then gains the term in `low_rank`

τ and σ have an entry per feature and are learned by MacKay's fixed-point rule, each shrunk towards
a level shared by all features, which is itself learned. People who agree get a small σ and are
pooled; people who differ get a large one and are parted.

Somebody who never slips has no largest likely λₚ: twice their weights fit better still, and σ and
they would drive each other up without end. So here each person chooses by sₚ·λₚ, where the
decisiveness sₚ ≥ 1 is their own, and the prior learns only from λₚ.

As in a `Gaussian`, every vector ends with the liking for ties. Its τ and σ are fixed, and leave it
almost wholly personal. Among people who often tie, never tying would pass for huge weights.

    λₚ = μ + W·uₚ + noise,   uₚ ~ N(0, I)

People who want one thing often want another, as members of a camp do. With W in the prior, a few
picks place a person among the camps, and so say something of features that they have not yet met.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fast_core.data import Progress, Report, silent
from fast_core.features import Feature
from fast_core.reward import bayesian
from fast_core.reward.bayesian import Likelihood
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.intervals import intervals

ROUNDS = 40  # At most.
SETTLED = 0.004  # The rounds end when no τ or σ would move by this much,
SETTLED_WEIGHT = 0.05  # and no weight has moved by this much.
# Past this many labels, the prior reads each person's first ones only. Their fit reads them all.
MOST_LABELS = 100_000

# What is assumed before any label.
COMMON_LEVEL = 0.12  # τ
PERSONAL_LEVEL = 0.12  # σ
# People most often choose by what they notice first, in either direction. Those priors are wider.
WIDTHS = {"length": 4.0, "lists": 2.0, "formality": 2.0, "technical": 2.0}
STRONG_SHARE = 0.03  # Of weights: about one strong taste a person.
# Style starts with no preference. Faults do not: few want an answer that is empty, off topic,
# looping, cut off or has nothing to add.
FAULTS = {
    "empty": 1,
    "relevance": 1,
    "content": 1,
    "repetition": -1,
    "copied": -1,
    "whole": 1,
    "tidy": 1,
}
FAULT_LEAN = 0.2
TIE_MEAN = -1.5  # μ₀
TIE_COMMON = 0.3  # τ
TIE_PERSONAL = 2.0  # σ

# The spread of rewards, about a label's mean, that a person may show the prior. At this, the better
# of a typical pair wins nine times in ten.
FIRMEST = 1.25
MOST_DECISIVE = 3.0
FOLLOWING = 0.5  # How far people differ in the share that they have of the common taste.

SHARED_NOISE = 0.2  # The correlation between the errors of two labels on one response.
FEATURE_DOUBT = 4.0  # How many well-determined weights it takes to outvote the shared level.
LEVEL_DOUBT = 1.0  # And how many to outvote that level's starting value.
LEVEL_ITERATIONS = 8

RANK = 2
LOADING_DEVIATION = 0.07  # The prior on each entry of W.
LOADING_ROUNDS = 15
FEWEST_PEOPLE = 20  # With fewer, W would only repeat each person's own picks to them.


@dataclass(frozen=True)
class Hyperprior:
    """What is assumed of each feature before any label."""

    mean: np.ndarray  # μ₀
    width: np.ndarray  # Of its prior, relative to an ordinary feature's.

    @classmethod
    def of(cls, features: Sequence[Feature]) -> "Hyperprior":
        measures = [feature.measure for feature in features]
        return cls(
            mean=np.array([FAULT_LEAN * FAULTS.get(measure, 0) for measure in measures]),
            width=np.array([WIDTHS.get(measure, 1.0) for measure in measures]),
        )


@dataclass(frozen=True)
class Population:
    """μ's posterior and σ, from which anybody's prior follows."""

    people: dict[int, int]  # A person's row in the arrays that have one for each.
    start: Hyperprior
    spread: np.ndarray  # σ
    loadings: np.ndarray  # W
    # Each person's λₚ by their own labels, with no shrinkage, and the variance of its error.
    estimates: np.ndarray
    noise: np.ndarray
    design_effect: float  # How many people's errors are worth one independent error.
    strong_share: float
    # μ's posterior in information form: mean precision⁻¹ · information, covariance precision⁻¹.
    precision: np.ndarray
    information: np.ndarray
    # What each person's labels added to those two.
    precision_by_person: np.ndarray
    information_by_person: np.ndarray

    def prior(self, person: int | None = None) -> Gaussian:
        """What everybody else's labels say about this person, or about a newcomer."""
        precision = self.precision
        information = self.information
        if person in self.people:
            row = self.people[person]
            precision = precision - self.precision_by_person[row]
            information = information - self.information_by_person[row]
        mu_covariance = np.linalg.inv(precision)
        mean = mu_covariance @ information
        shared = np.append(mean[:-1] - self.start.mean, 0)
        following = FOLLOWING**2 * np.outer(shared, shared)
        personal = np.diag(self.spread**2) + self.loadings @ self.loadings.T
        return Gaussian(mean, mu_covariance + personal + following)

    def _prior_for(self, z: np.ndarray, person: int | None) -> Gaussian:
        """Any columns of `z` past the study's are features that nobody else has labelled by."""
        prior = self.prior(person)
        size = z.shape[1] + 1
        shared = [*range(len(self.start.mean)), size - 1]
        mean = np.zeros(size)
        mean[shared] = prior.mean
        covariance = np.eye(size) * (COMMON_LEVEL**2 + PERSONAL_LEVEL**2)
        covariance[np.ix_(shared, shared)] = prior.covariance
        return Gaussian(mean, covariance)

    def fit(self, z: np.ndarray, choices: Choices, person: int | None = None) -> Gaussian:
        """One person's posterior from these labels of theirs."""
        return bayesian.fit(z, choices, self._prior_for(z, person), self.strong_share)

    def intervals(self, z: np.ndarray, choices: Choices, person: int | None = None) -> np.ndarray:
        """The 90% interval of each weight that `fit` gives."""
        return intervals(z, choices, self._prior_for(z, person))

    def fit_each(
        self, z: np.ndarray, choices: Choices, report: Report = silent
    ) -> dict[int, Gaussian]:
        """The posterior of everybody who has one of these labels."""
        pause = partial(report, Progress("Fitting profiles"))
        return bayesian.fit_people(z, choices, self.prior, self.strong_share, pause)


@dataclass(frozen=True)
class _Hyperparameters:
    mu_0: np.ndarray
    tau_squared: np.ndarray
    sigma_squared: np.ndarray

    def distance_from(self, other: "_Hyperparameters") -> float:
        """The largest difference in any τ or σ."""
        ours = np.sqrt([self.tau_squared, self.sigma_squared])
        return float(np.abs(ours - np.sqrt([other.tau_squared, other.sigma_squared])).max())


@dataclass(frozen=True)
class _Conditionals:
    """Each person's posterior if μ were known: λₚ | μ ~ N(offset + gain · μ, covariance)."""

    offset: np.ndarray
    gain: np.ndarray  # How far λₚ follows μ.
    covariance: np.ndarray

    def means(self, mu: np.ndarray) -> np.ndarray:
        return self.offset + self.gain @ mu


@dataclass(frozen=True)
class _MuPosterior:
    """μ's posterior, as moments and in information form, and what each person added to it."""

    mean: np.ndarray
    covariance: np.ndarray
    precision: np.ndarray
    information: np.ndarray
    precision_by_person: np.ndarray
    information_by_person: np.ndarray


def fit_population(
    z: np.ndarray, choices: Choices, start: Hyperprior, report: Report = silent
) -> Population:
    """Learn μ, τ and σ from everybody's labels.

    A round takes one Newton step for every λₚ and μ together, then re-estimates τ and σ. `report`
    is called every few milliseconds, so that a caller with more urgent work can hold the fit there.
    """
    rows_by_person = _rows_to_read(choices)
    label_rows = list(rows_by_person.values())
    pause = partial(report, Progress("Fitting profiles"))
    likelihood = Likelihood(z, choices, label_rows, pause)
    design_effect = _design_effect(choices, label_rows)

    hyper = _Hyperparameters(
        mu_0=np.append(start.mean, TIE_MEAN),
        tau_squared=np.append(COMMON_LEVEL * start.width, TIE_COMMON) ** 2,
        sigma_squared=np.append(PERSONAL_LEVEL * start.width, TIE_PERSONAL) ** 2,
    )
    means = np.tile(hyper.mu_0, (len(label_rows), 1))  # Of each λₚ's posterior.
    covariances = np.zeros((*means.shape, means.shape[1]))
    decisiveness = np.ones(len(label_rows))

    for step in range(ROUNDS):
        # Whatever of a person's rewards lies past FIRMEST goes into their decisiveness.
        means *= decisiveness[:, None]
        before = means.copy()
        decisiveness = np.clip(likelihood.reward_spreads(means) / FIRMEST, 1, MOST_DECISIVE)
        means /= decisiveness[:, None]
        scale = decisiveness[:, None]
        hessians, informations = likelihood.quadratic(
            means * scale, covariances * scale[..., None] ** 2
        )
        hessians *= scale[..., None] ** 2
        informations *= scale
        pause()
        conditionals = _condition_on_mu(hessians, informations, hyper.sigma_squared)
        mu = _infer_mu(conditionals, hyper, design_effect)
        covariances = conditionals.covariance
        newton_step = conditionals.means(mu.mean) - means
        means += newton_step / np.maximum(np.abs(newton_step).max(axis=1, keepdims=True), 1)
        learned = _Hyperparameters(
            mu_0=hyper.mu_0,
            tau_squared=_learn_tau_squared(mu, hyper, start.width),
            sigma_squared=_learn_sigma_squared(conditionals, mu, hyper, start.width),
        )
        moved = np.abs(means * scale - before).max(initial=0)
        has_settled = moved < SETTLED_WEIGHT and learned.distance_from(hyper) < SETTLED
        if has_settled or not label_rows or step == ROUNDS - 1:
            break
        hyper = learned

    bayesian.check_finite(mu.information, hyper.sigma_squared)
    # Of each person's log marginal likelihood, as a function of each weight's prior mean.
    slope = (means - mu.mean) / hyper.sigma_squared
    curvature = (1 - np.diagonal(conditionals.gain, axis1=1, axis2=2)) / hyper.sigma_squared
    curvature = np.maximum(curvature, 1e-9)
    precisions = design_effect * mu.precision_by_person[:, :-1, :-1]
    return Population(
        people={person: row for row, person in enumerate(rows_by_person)},
        start=start,
        spread=np.sqrt(hyper.sigma_squared),
        loadings=np.pad(learn_loadings(precisions, slope[:, :-1]), ((0, 1), (0, 0))),
        estimates=mu.mean + slope / curvature,
        design_effect=design_effect,
        noise=np.maximum(1 / curvature - hyper.sigma_squared, 1e-9),
        strong_share=_learn_strong_share(slope, curvature, hyper.sigma_squared),
        precision=mu.precision,
        information=mu.information,
        precision_by_person=mu.precision_by_person,
        information_by_person=mu.information_by_person,
    )


def _condition_on_mu(
    hessians: np.ndarray, informations: np.ndarray, sigma_squared: np.ndarray
) -> _Conditionals:
    """Combine each person's likelihood, exp(-½ λᵀHλ + hᵀλ), with the prior N(μ, σ²).

    The covariance is C = (H + σ⁻²)⁻¹, and the mean is C·h + C·σ⁻²·μ.
    """
    covariance = np.linalg.inv(hessians + np.diag(1 / sigma_squared))
    return _Conditionals(
        offset=(covariance @ informations[..., None])[..., 0],
        gain=covariance / sigma_squared,
        covariance=covariance,
    )


def _infer_mu(
    conditionals: _Conditionals, hyper: _Hyperparameters, design_effect: float
) -> _MuPosterior:
    """Integrate out every λₚ, and combine what is left with the prior N(μ₀, τ²).

    A person adds σ⁻²·(I - gain) to μ's precision, and σ⁻²·offset to its information vector.
    """
    identity = np.eye(len(hyper.mu_0))
    sigma_squared = hyper.sigma_squared
    precision_by_person = (identity - conditionals.gain) / sigma_squared[:, None] / design_effect
    information_by_person = conditionals.offset / sigma_squared / design_effect
    precision = np.diag(1 / hyper.tau_squared) + precision_by_person.sum(axis=0)
    information = hyper.mu_0 / hyper.tau_squared + information_by_person.sum(axis=0)
    covariance = np.linalg.inv(precision)
    return _MuPosterior(
        mean=covariance @ information,
        covariance=covariance,
        precision=precision,
        information=information,
        precision_by_person=precision_by_person,
        information_by_person=information_by_person,
    )


def _learn_tau_squared(mu: _MuPosterior, hyper: _Hyperparameters, width: np.ndarray) -> np.ndarray:
    """Re-estimate τ² from how far μ lies from μ₀."""
    squares = (mu.mean - hyper.mu_0) ** 2
    determined = 1 - np.diag(mu.covariance) / hyper.tau_squared
    variances = _mackay_variances(squares[:-1], determined[:-1], width, COMMON_LEVEL)
    return np.append(variances, hyper.tau_squared[-1])


def _learn_sigma_squared(
    conditionals: _Conditionals, mu: _MuPosterior, hyper: _Hyperparameters, width: np.ndarray
) -> np.ndarray:
    """Re-estimate σ² from how far each λₚ lies from μ."""
    squares = ((conditionals.means(mu.mean) - mu.mean) ** 2).sum(axis=0)
    # λₚ - μ = offset + (gain - I)·μ + noise, so its posterior variance has these two terms.
    lag = conditionals.gain - np.eye(len(mu.mean))
    from_noise = np.diagonal(conditionals.covariance, axis1=1, axis2=2)
    from_mu = (lag @ mu.covariance * lag).sum(axis=2)
    determined = (1 - (from_noise + from_mu) / hyper.sigma_squared).sum(axis=0)
    variances = _mackay_variances(squares[:-1], determined[:-1], width, PERSONAL_LEVEL)
    return np.append(np.minimum(variances, bayesian.STRONG_VARIANCE), hyper.sigma_squared[-1])


def _mackay_variances(
    squares: np.ndarray, determined: np.ndarray, width: np.ndarray, starting_level: float
) -> np.ndarray:
    """MacKay's rule for each feature, shrunk towards a level that all features share.

    The rule is: variance = Σ weight² / how many of those weights the labels determine.
    """
    ordinary = width == 1
    floor = np.where(ordinary, 0, (starting_level * width) ** 2)
    starting_variance = starting_level**2
    level = starting_variance
    for _ in range(LEVEL_ITERATIONS):
        expected = np.maximum(level, floor)
        variances = (squares + FEATURE_DOUBT * expected) / (determined + FEATURE_DOUBT)
        # The level follows the typical feature, so a few strong ones do not widen all the others.
        influence = ordinary * level / variances * FEATURE_DOUBT / (determined + FEATURE_DOUBT)
        level_squares = influence @ squares + LEVEL_DOUBT * starting_variance
        level = level_squares / (influence @ determined + LEVEL_DOUBT)
    return variances


def _learn_strong_share(
    slope: np.ndarray, curvature: np.ndarray, sigma_squared: np.ndarray
) -> float:
    """The most probable share of weights that are strong tastes.

    σ stays as fitted, and what it cannot explain sets the share.
    """
    room = bayesian.room_for_strength(sigma_squared)
    log_bayes_factors = bayesian.strong_taste_odds(slope, curvature, room)[:, :-1].ravel()

    shares = np.geomspace(1e-4, 0.3, 25)
    if_ordinary = np.log1p(-shares)[:, None]
    if_strong = np.log(shares)[:, None] + log_bayes_factors
    log_likelihood = np.logaddexp(if_ordinary, if_strong).sum(axis=1)
    # The prior counts STRONG_SHARE as one strong taste seen.
    log_posterior = log_likelihood + np.log(shares) - shares / STRONG_SHARE
    return float(shares[np.argmax(log_posterior)])


def _rows_to_read(choices: Choices) -> dict[int, np.ndarray]:
    """Each person's row numbers, cut to an equal share of MOST_LABELS in a larger study."""
    rows_by_person = choices.by_person()
    if len(choices) <= MOST_LABELS:
        return rows_by_person
    most = max(MOST_LABELS // len(rows_by_person), 2)
    return {person: rows[:most] for person, rows in rows_by_person.items()}


def _design_effect(choices: Choices, label_rows: list[np.ndarray]) -> float:
    """How many of these labels are worth one independent label about μ.

    People who see the same response all react to whatever the features miss in it, so ten labels on
    one response say less about the features than ten labels on ten.
    """
    if not label_rows:
        return 1.0
    shown = choices.shown[np.concatenate(label_rows)]
    labels_by_response = np.bincount(shown[shown >= 0])
    cluster_size = labels_by_response @ labels_by_response / labels_by_response.sum()
    return 1 + SHARED_NOISE * (cluster_size - 1)


def learn_loadings(precisions: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Find W by expectation-maximisation, with a row for each weight.

    For each person, `slopes` and `precisions` are the gradient and the curvature of the log
    marginal likelihood of their labels, in the mean of their prior.
    """
    people, size = slopes.shape
    if people < FEWEST_PEOPLE or size < RANK:
        return np.zeros((size, RANK))
    w = np.linalg.svd(slopes, full_matrices=False)[2][:RANK].T * LOADING_DEVIATION * np.sqrt(size)
    penalty = np.eye(RANK * size) / LOADING_DEVIATION**2
    by_person = precisions.reshape(people, -1)
    for _ in range(LOADING_ROUNDS):
        covariances = np.linalg.inv(np.eye(RANK) + w.T @ precisions @ w)
        places = (covariances @ (slopes @ w)[..., None])[..., 0]  # Each person's uₚ.
        moments = covariances + places[:, :, None] * places[:, None]
        blocks = (moments.reshape(people, -1).T @ by_person).reshape(RANK, RANK, size, size)
        curvature = blocks.transpose(0, 2, 1, 3).reshape(RANK * size, -1) + penalty
        w = np.linalg.solve(curvature, (places.T @ slopes).ravel()).reshape(RANK, size).T
    return w
