"""Step 3: the feature-aware reward model (FaRM), R = λ·z, fitted to one person's labels.

A person picks among K responses with probabilities softmax(R). A tie is one more option, whose
utility is the responses' mean reward plus the person's liking for ties (Davidson's model), so ties
pull the rewards together. That liking is the last entry of a `Belief`, after the F weights.

`fit_paper` is the paper's recipe. `fit` is the default: a posterior, from a prior that
`population` learns.
"""

from dataclasses import dataclass, replace

import numpy as np

TIE = -1
Z_90 = 1.645  # Standard errors either side of a 90% interval.

PAPER_RATE = 0.1
PAPER_STEPS = 500
PAPER_TOLERANCE = 0.1  # On every entry of the gradient.

NEWTON_STEPS = 60
NEWTON_TOLERANCE = 4e-3
STRONG_VARIANCE = 1.5  # Of a weight that somebody feels strongly about.


@dataclass(frozen=True)
class Choices:
    """Labels as arrays, a row each."""

    shown: np.ndarray  # Rows of the score matrix, padded with -1.
    chosen: np.ndarray  # A position in `shown`, or TIE.
    person: np.ndarray
    group: np.ndarray  # Of its prompt. A split keeps a group together.
    unbiased: np.ndarray  # False where the pair was picked for being hard to predict.
    label: np.ndarray  # Its id in the study.

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, rows: np.ndarray | slice) -> "Choices":
        return Choices(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def present(self) -> np.ndarray:
        """True where `shown` holds a response, and False at its padding."""
        return self.shown >= 0

    @property
    def shown_count(self) -> np.ndarray:
        """How many responses each label was a choice among."""
        return self.present.sum(axis=1)

    def without_ties(self) -> "Choices":
        return self[self.chosen != TIE]

    def by_person(self) -> dict[int, np.ndarray]:
        """Each person's row numbers, in order."""
        order = np.argsort(self.person, kind="stable")
        people, starts = np.unique(self.person[order], return_index=True)
        return dict(zip(people.tolist(), np.split(order, starts[1:]), strict=False))

    def options(self, z: np.ndarray) -> np.ndarray:
        """The shown responses' z less their mean, as (label, option, feature). Padding is zero."""
        present = self.present[..., None]
        values = z[self.shown] * present
        mean = values.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
        return (values - mean) * present


@dataclass(frozen=True)
class Belief:
    """A Gaussian over one person's weights and their liking for ties: a prior or a posterior."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def certain(cls, weights: np.ndarray) -> "Belief":
        """A belief in exactly these weights."""
        size = len(weights) + 1
        return cls(mean=np.append(weights, 0.0), covariance=np.zeros((size, size)))

    @property
    def weights(self) -> np.ndarray:
        """λ, the mean without the liking for ties."""
        return self.mean[:-1]

    @property
    def weight_covariance(self) -> np.ndarray:
        return self.covariance[:-1, :-1]

    @property
    def errors(self) -> np.ndarray:
        """Each weight's standard deviation."""
        return np.sqrt(np.diag(self.weight_covariance))

    def probabilities(self, z: np.ndarray, choices: Choices) -> np.ndarray:
        """The probability of each shown response being picked, given that one is."""
        options = choices.options(z)
        damping = _label_damping(options, choices.shown_count, self.weight_covariance)
        return softmax(options @ self.weights * damping[:, None], choices.present)

    def probabilities_among(self, z: np.ndarray) -> np.ndarray:
        """The probability of each of these responses being picked, from a row of z for each."""
        options = z - z.mean(axis=0)
        damping = _label_damping(options[None], np.array([len(z)]), self.weight_covariance)
        return softmax(options @ self.weights * damping, np.ones(len(z), dtype=bool))

    def probability_of_first(self, differences: np.ndarray) -> np.ndarray:
        """The probability that the first of each pair is picked, from z(first) - z(second)."""
        variance = (differences @ self.weight_covariance * differences).sum(axis=-1)
        return _sigmoid(differences @ self.weights * damping_factor(variance))


def softmax(utilities: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis, zero where an option is not present."""
    utilities = np.where(present, utilities, -np.inf)
    exponentials = np.exp(utilities - utilities.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    return (1 + np.tanh(log_odds / 2)) / 2


def damping_factor(variance: np.ndarray) -> np.ndarray:
    """1/√(1 + πv/8), v being the variance of the difference between two options' rewards.

    Scaling a softmax's input by this is close to averaging it over the uncertain weights (the
    probit approximation).
    """
    return 1 / np.sqrt(1 + np.pi * variance / 8)


def _label_damping(options: np.ndarray, count: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Each label's damping factor, from the mean variance over the pairs of its `count` options."""
    stacked = options.reshape(*options.shape[:-3], -1, options.shape[-1])
    projected = (stacked @ covariance).reshape(options.shape)
    total_variance = (projected * options).sum(axis=(-1, -2))
    return damping_factor(2 * total_variance / np.maximum(count - 1, 1))


def fit_paper(z: np.ndarray, choices: Choices) -> Belief:
    """Fit by the paper's recipe: gradient ascent on the mean log-softmax, from zero, stopped early.

    It ignores ties, and gives no uncertainty.
    """
    picks = choices.without_ties()
    weights = np.zeros(z.shape[1])
    if not len(picks):
        return Belief.certain(weights)
    options = picks.options(z)
    present = picks.present
    picked = np.eye(present.shape[1])[picks.chosen]
    for _ in range(PAPER_STEPS):
        probabilities = softmax(options @ weights, present)
        gradient = np.tensordot(picked - probabilities, options) / len(picks)
        if np.abs(gradient).max() < PAPER_TOLERANCE:
            break
        weights += PAPER_RATE * gradient
    return Belief.certain(weights)


@dataclass(frozen=True)
class Likelihood:
    """Labels laid out for a Newton step. The last option is the tie; leading axes stack people."""

    options: np.ndarray  # (..., label, option, entry of a Belief)
    present: np.ndarray  # (..., label, option)
    picked: np.ndarray  # The same shape, one-hot.

    @classmethod
    def of(cls, z: np.ndarray, choices: Choices) -> "Likelihood":
        widest = choices.shown_count.max(initial=2)
        choices = replace(choices, shown=choices.shown[:, :widest])
        # The tie has the responses' mean z, which is zero, and alone counts the liking for ties.
        options = np.pad(choices.options(z), ((0, 0), (0, 1), (0, 1)))
        options[:, -1, -1] = 1
        present = np.pad(choices.present, ((0, 0), (0, 1)), constant_values=True)
        picked = np.eye(present.shape[1])[choices.chosen]  # TIE indexes the last option.
        return cls(options=options, present=present, picked=picked)

    def quadratic(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Approximate the log-likelihood near a belief as -½ λᵀHλ + hᵀλ.

        Returns H, the Hessian of the negative log-likelihood, and h, the information vector.
        """
        responses = self.options[..., :-1, :]
        response_count = self.present.sum(axis=-1) - 1
        damping = _label_damping(responses, response_count, covariance)[..., None]
        utilities = (self.options * mean[..., None, None, :]).sum(axis=-1)
        probabilities = softmax(utilities * damping, self.present)

        # gradient = Σ (x_picked - E[x]) and H = Σ damping · Cov[x], over the labels.
        expected = (probabilities[..., None] * self.options).sum(axis=-2, keepdims=True)
        centred = self.options - expected
        gradient = (self.picked[..., None] * centred).sum(axis=(-2, -3))
        root = centred * np.sqrt(probabilities * damping)[..., None]
        root = root.reshape(*mean.shape[:-1], -1, mean.shape[-1])
        hessian = root.swapaxes(-1, -2) @ root
        information = gradient + (hessian @ mean[..., None])[..., 0]
        return hessian, information


def fit(z: np.ndarray, choices: Choices, prior: Belief, strong_share: float = 0.0) -> Belief:
    """Fit a Gaussian posterior, by damped Newton steps on the likelihood averaged over it.

    People often care a great deal about one or two things. So `strong_share` of the weights are
    expected to lie far outside the prior, and each weight's prior widens by the probability that
    it is one of them.
    """
    if not len(choices):
        return prior
    likelihood = Likelihood.of(z, choices)
    mean = prior.mean
    covariance = prior.covariance
    widening = np.zeros(len(mean))  # Added to each weight's prior variance.
    for step in range(NEWTON_STEPS):
        hessian, information = likelihood.quadratic(mean, covariance)
        prior_precision = np.linalg.inv(prior.covariance + np.diag(widening))
        covariance = np.linalg.inv(prior_precision + hessian)
        target = covariance @ (prior_precision @ prior.mean + information)

        # Newton overshoots when a confident prior meets somebody who thinks the opposite.
        newton_step = target - mean
        distance = np.abs(newton_step).max()
        longest_allowed = 1 / (1 + step / 4)
        mean = mean + newton_step * min(1, longest_allowed / max(distance, 1e-9))

        widening_step = np.zeros(len(mean))
        if strong_share:
            log_odds = _strong_taste_evidence(
                shift=target - prior.mean,
                covariance=covariance,
                prior_precision=prior_precision,
                widening=widening,
            )
            is_strong = _sigmoid(log_odds + np.log(strong_share / (1 - strong_share)))
            widening_step[:-1] = (STRONG_VARIANCE * is_strong - widening)[:-1]
        widening += widening_step / 2

        if max(distance, np.abs(widening_step).max()) < NEWTON_TOLERANCE:
            break
    return Belief(mean, covariance)


def _strong_taste_evidence(
    shift: np.ndarray, covariance: np.ndarray, prior_precision: np.ndarray, widening: np.ndarray
) -> np.ndarray:
    """Each weight's log Bayes factor for being a strong taste.

    `shift` is the posterior's mean less the prior's, and `covariance` is the posterior's.
    """
    slope = prior_precision @ shift
    unexplained = (prior_precision @ covariance * prior_precision).sum(axis=1)
    curvature = np.diag(prior_precision) - unexplained
    # Dividing by this takes a weight's present widening out of the evidence for widening it.
    correction = 1 - widening * curvature
    return strong_taste_odds(slope / correction, curvature / correction)


def strong_taste_odds(slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """The log Bayes factor for adding STRONG_VARIANCE to one weight's prior.

    `slope` and `curvature` are those of the labels' log marginal likelihood, as a function of that
    weight's prior mean.
    """
    ratio = STRONG_VARIANCE * curvature
    return (slope**2 * STRONG_VARIANCE / (1 + ratio) - np.log1p(ratio)) / 2
