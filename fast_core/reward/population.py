"""The prior that a person starts from, learned from everybody else in the study.

    μ ~ N(μ₀, diag τ²)       what people have in common
    λₚ ~ N(μ, diag σ²)       one person

τ and σ have an entry per feature and are learned by MacKay's fixed-point rule, each shrunk towards
a level shared by all features, which is itself learned. People who agree get a small σ and are
pooled; people who differ get a large one and are parted.

As in a `Belief`, every vector ends with the liking for ties. Its τ and σ are fixed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.data import Progress, Report, silent
from fast_core.features import Feature
from fast_core.reward import farm
from fast_core.reward.farm import Belief, Choices, Likelihood

ROUNDS = 20
SETTLING_ROUNDS = 3  # The last rounds let the weights settle under fixed τ and σ.
# Past this many labels, the prior reads each person's first ones only. Their fit reads them all.
MOST_LABELS = 100_000
BATCH_LABELS = 2048  # Stacked into one array.

# What is assumed before any label.
COMMON_LEVEL = 0.12  # τ
PERSONAL_LEVEL = 0.12  # σ
LENGTH_WIDTH = 4.0  # Length is what people most often choose by, in either direction.
STRONG_SHARE = 0.03  # Of weights: about one strong taste a person.
# Style starts with no preference. Faults do not: few want an answer that is empty, off topic,
# looping or cut off.
FAULTS = {"empty": 1, "relevance": 1, "repetition": -1, "copied": -1, "ending": 1, "tidy": 1}
FAULT_LEAN = 0.2
TIE_MEAN = -1.5  # μ₀
TIE_COMMON = 1.5  # τ
TIE_PERSONAL = 1.0  # σ

SHARED_NOISE = 0.2  # The correlation between the errors of two labels on one response.
FEATURE_DOUBT = 4.0  # How many well-determined weights it takes to outvote the shared level.
LEVEL_DOUBT = 4.0  # And how many to outvote that level's starting value.
LEVEL_ITERATIONS = 8


@dataclass(frozen=True)
class Start:
    """What is assumed of each feature before any label."""

    mean: np.ndarray  # μ₀
    width: np.ndarray  # Of its prior, relative to an ordinary feature's.

    @classmethod
    def of(cls, features: Sequence[Feature]) -> "Start":
        measures = [feature.measure for feature in features]
        return cls(
            mean=np.array([FAULT_LEAN * FAULTS.get(measure, 0) for measure in measures]),
            width=np.array([LENGTH_WIDTH if measure == "length" else 1.0 for measure in measures]),
        )

    @classmethod
    def neutral(cls, size: int) -> "Start":
        """No leaning, and the same width for every feature."""
        return cls(mean=np.zeros(size), width=np.ones(size))


@dataclass(frozen=True)
class Population:
    """μ's posterior and σ, from which anybody's prior follows."""

    people: dict[int, int]  # A person's row in the last two arrays.
    spread: np.ndarray  # σ
    strong_share: float
    # μ's posterior in information form: mean precision⁻¹ · information, covariance precision⁻¹.
    precision: np.ndarray
    information: np.ndarray
    # What each person's labels added to those two.
    precision_by_person: np.ndarray
    information_by_person: np.ndarray

    def prior(self, person: int | None = None) -> Belief:
        """What everybody else's labels say about this person, or about a newcomer."""
        precision = self.precision
        information = self.information
        if person in self.people:
            row = self.people[person]
            precision = precision - self.precision_by_person[row]
            information = information - self.information_by_person[row]
        mu_covariance = np.linalg.inv(precision)
        return Belief(
            mean=mu_covariance @ information,
            covariance=mu_covariance + np.diag(self.spread**2),
        )

    def fit(self, z: np.ndarray, choices: Choices, person: int | None = None) -> Belief:
        """One person's posterior from these labels of theirs."""
        return farm.fit(z, choices, self.prior(person), self.strong_share)


@dataclass(frozen=True)
class _Hyperparameters:
    mu_0: np.ndarray
    tau_squared: np.ndarray
    sigma_squared: np.ndarray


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


@dataclass(frozen=True)
class _Batch:
    """People with similar numbers of labels, stacked so that NumPy handles them at once."""

    members: list[int]  # Their rows in the arrays that have one per person.
    likelihood: Likelihood


def fit_population(
    z: np.ndarray, choices: Choices, start: Start, report: Report = silent
) -> Population:
    """Learn μ, τ and σ from everybody's labels.

    A round takes one Newton step for every λₚ and μ together, then re-estimates τ and σ. `report`
    is called every few milliseconds, so that a caller with more urgent work can hold the fit there.
    """
    rows_by_person = _rows_to_read(choices)
    label_rows = list(rows_by_person.values())
    batches = _batches(z, choices, label_rows)
    design_effect = _design_effect(choices, label_rows)

    hyper = _Hyperparameters(
        mu_0=np.append(start.mean, TIE_MEAN),
        tau_squared=np.append(COMMON_LEVEL * start.width, TIE_COMMON) ** 2,
        sigma_squared=np.append(PERSONAL_LEVEL * start.width, TIE_PERSONAL) ** 2,
    )
    # Each λₚ's posterior, which starts as the prior.
    means = np.tile(hyper.mu_0, (len(label_rows), 1))
    covariances = np.tile(np.diag(hyper.tau_squared + hyper.sigma_squared), (len(label_rows), 1, 1))

    hessians = np.zeros_like(covariances)
    informations = np.zeros_like(means)
    rounds = ROUNDS if label_rows else 1  # With nobody to learn from, one round gives the start.
    for step in range(rounds):
        progress = Progress("Fitting profiles", step, rounds)
        for batch in batches:
            report(progress)
            members = batch.members
            hessians[members], informations[members] = batch.likelihood.quadratic(
                means[members], covariances[members]
            )
        report(progress)
        conditionals = _condition_on_mu(hessians, informations, hyper.sigma_squared)
        mu = _infer_mu(conditionals, hyper, design_effect)
        means, covariances = _newton_step(means, conditionals, mu)
        if step < rounds - SETTLING_ROUNDS:
            hyper = _Hyperparameters(
                mu_0=hyper.mu_0,
                tau_squared=_learn_tau_squared(mu, hyper, start.width),
                sigma_squared=_learn_sigma_squared(conditionals, mu, hyper, start.width),
            )

    return Population(
        people={person: row for row, person in enumerate(rows_by_person)},
        spread=np.sqrt(hyper.sigma_squared),
        strong_share=_learn_strong_share(means - mu.mean, conditionals, hyper.sigma_squared),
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


def _newton_step(
    means: np.ndarray, conditionals: _Conditionals, mu: _MuPosterior
) -> tuple[np.ndarray, np.ndarray]:
    """Each λₚ's new mean and covariance, with μ integrated out. No weight moves by more than 1."""
    step = conditionals.means(mu.mean) - means
    step = step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    gain = conditionals.gain
    return means + step, conditionals.covariance + gain @ mu.covariance @ gain.swapaxes(1, 2)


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
    return np.append(variances, hyper.sigma_squared[-1])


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
    deviations: np.ndarray, conditionals: _Conditionals, sigma_squared: np.ndarray
) -> float:
    """The most probable share of weights that are strong tastes, given each λₚ - μ.

    σ stays as fitted, and what it cannot explain sets the share.
    """
    slope = deviations / sigma_squared
    curvature = (1 - np.diagonal(conditionals.gain, axis1=1, axis2=2)) / sigma_squared
    log_bayes_factors = farm.strong_taste_odds(slope, curvature)[:, :-1].ravel()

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


def _batches(z: np.ndarray, choices: Choices, label_rows: list[np.ndarray]) -> list[_Batch]:
    """Sort people into batches that need little padding. `label_rows` has an entry per person."""
    shown_count = choices.shown_count
    members_by_shape: dict[tuple[int, int], list[int]] = {}
    for member, rows in enumerate(label_rows):
        size_class = int(2 * np.log2(len(rows)))  # Label counts within a factor of √2.
        widest = int(shown_count[rows].max())
        members_by_shape.setdefault((size_class, widest), []).append(member)

    batches = []
    for alike in members_by_shape.values():
        longest = max(len(label_rows[member]) for member in alike)
        batch_size = max(BATCH_LABELS // longest, 1)
        for first in range(0, len(alike), batch_size):
            members = alike[first : first + batch_size]
            likelihood = _stack(z, choices, [label_rows[member] for member in members], longest)
            batches.append(_Batch(members, likelihood))
    return batches


def _stack(
    z: np.ndarray, choices: Choices, label_rows: list[np.ndarray], length: int
) -> Likelihood:
    """Several people's likelihoods as one, each padded to `length` labels.

    Padding repeats a label with its options zeroed, which adds nothing to the likelihood.
    """
    padded_rows = np.stack([np.resize(rows, length) for rows in label_rows])
    label_counts = np.array([len(rows) for rows in label_rows])
    real = np.arange(length) < label_counts[:, None]
    flat = Likelihood.of(z, choices[padded_rows.ravel()])
    shape = (len(label_rows), length, flat.present.shape[1])
    return Likelihood(
        options=flat.options.reshape(*shape, -1) * real[..., None, None],
        present=flat.present.reshape(shape),
        picked=flat.picked.reshape(shape),
    )
