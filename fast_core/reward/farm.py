"""Step 3: the feature-aware reward model (FaRM), R = λ·z, fitted to one person's labels.

A person picks among K responses with chances softmax(R). A tie is one more option whose utility is
the responses' mean reward plus the person's liking for ties (Davidson's model), so ties pull the
rewards together. That liking is the last entry of a `Belief`, after the F weights.
"""

from dataclasses import dataclass, replace

import numpy as np

TIE = -1
Z_90 = 1.645
STRONG_VARIANCE = 1.5  # Of a weight that somebody feels strongly about.


@dataclass(frozen=True)
class Choices:
    """Labels as arrays. `shown` holds rows of the score matrix, padded with -1."""

    shown: np.ndarray
    chosen: np.ndarray  # A position in `shown`, or TIE.
    person: np.ndarray
    group: np.ndarray
    unbiased: np.ndarray  # False where the pair was picked for being hard to predict.
    label: np.ndarray

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, rows: np.ndarray | slice) -> "Choices":
        return Choices(**{name: column[rows] for name, column in vars(self).items()})

    def by_person(self) -> dict[int, np.ndarray]:
        """Each person's row numbers, in order."""
        order = np.argsort(self.person, kind="stable")
        people, starts = np.unique(self.person[order], return_index=True)
        return dict(zip(people.tolist(), np.split(order, starts[1:]), strict=False))

    def options(self, z: np.ndarray) -> np.ndarray:
        """The shown responses' features about their mean, as (label, option, feature); padding is zero."""
        present = (self.shown >= 0)[..., None]
        values = z[self.shown] * present
        return (values - values.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)) * present


@dataclass(frozen=True)
class Belief:
    """A Gaussian over one person's weights and their liking for ties."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def certain(cls, weights: np.ndarray) -> "Belief":
        return cls(np.append(weights, 0.0), np.zeros((len(weights) + 1,) * 2))

    @property
    def weights(self) -> np.ndarray:
        return self.mean[:-1]

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance)[:-1])

    def chances(self, z: np.ndarray, choices: Choices) -> np.ndarray:
        """The chance of each shown response being picked, given that one is."""
        options, present = choices.options(z), choices.shown >= 0
        damping = _damping(options, present.sum(axis=1), self.covariance[:-1, :-1])
        return softmax(options @ self.weights * damping[:, None], present)

    def chances_among(self, z: np.ndarray) -> np.ndarray:
        """The same for one showing, from a row of z per response."""
        options = (z - z.mean(axis=0))[None]
        damping = _damping(options, np.array([len(z)]), self.covariance[:-1, :-1])
        return softmax(options[0] @ self.weights * damping, np.ones(len(z), dtype=bool))

    def chance_of_first(self, differences: np.ndarray) -> np.ndarray:
        """The same for pairs, from z(first) - z(second)."""
        variance = (differences @ self.covariance[:-1, :-1] * differences).sum(axis=-1)
        return (1 + np.tanh(differences @ self.weights * damped(variance) / 2)) / 2


def softmax(utilities: np.ndarray, present: np.ndarray) -> np.ndarray:
    utilities = np.where(present, utilities, -np.inf)
    weights = np.exp(utilities - utilities.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def damped(variance: np.ndarray) -> np.ndarray:
    """Averaging a softmax over uncertain weights is close to scaling its input by 1/√(1 + πv/8).

    Here v is the variance of the difference between two options' rewards.
    """
    return 1 / np.sqrt(1 + np.pi * variance / 8)


def _damping(options: np.ndarray, count: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    flat = options.reshape(*options.shape[:-3], -1, options.shape[-1])
    spread = ((flat @ covariance).reshape(options.shape) * options).sum(axis=(-1, -2))
    return damped(2 * spread / np.maximum(count - 1, 1))


@dataclass(frozen=True)
class Design:
    """Labels laid out for the likelihood, as (..., label, option, entry), the tie being the last option."""

    options: np.ndarray
    present: np.ndarray
    picked: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray, choices: Choices) -> "Design":
        choices = replace(choices, shown=choices.shown[:, : (choices.shown >= 0).sum(axis=1).max(initial=2)])
        options = np.pad(choices.options(z), ((0, 0), (0, 1), (0, 1)))
        options[:, -1, -1] = 1
        present = np.pad(choices.shown >= 0, ((0, 0), (0, 1)), constant_values=True)
        return cls(options, present, np.eye(present.shape[1])[choices.chosen])

    def evidence(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood near a belief, as exp(-½ λᵀHλ + hᵀλ): returns H and h."""
        responses = self.options[..., :-1, :]
        damping = _damping(responses, self.present.sum(axis=-1) - 1, covariance)[..., None]
        chances = softmax((self.options * mean[..., None, None, :]).sum(axis=-1) * damping, self.present)
        centred = self.options - (chances[..., None] * self.options).sum(axis=-2, keepdims=True)
        gradient = (self.picked[..., None] * centred).sum(axis=(-2, -3))
        rooted = (centred * np.sqrt(chances * damping)[..., None]).reshape(*mean.shape[:-1], -1, mean.shape[-1])
        curvature = rooted.swapaxes(-1, -2) @ rooted
        return curvature, gradient + (curvature @ mean[..., None])[..., 0]


def strong_taste_odds(slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """The log Bayes factor for adding STRONG_VARIANCE to one weight's prior.

    `slope` and `curvature` are those of the labels' log marginal likelihood in that weight's prior mean.
    """
    widening = STRONG_VARIANCE * curvature
    return (slope**2 * STRONG_VARIANCE / (1 + widening) - np.log1p(widening)) / 2


def fit(z: np.ndarray, choices: Choices, prior: Belief, strong_share: float = 0.0) -> Belief:
    """The Gaussian closest to the posterior, found by damped Newton steps on the averaged likelihood.

    People often care a great deal about one or two things. So `strong_share` of the weights are expected
    to lie far outside the prior, and each weight's prior widens by the chance that it is one of them.
    """
    design = Design.of(z, choices)
    mean, covariance, extra = prior.mean, prior.covariance, np.zeros(len(prior.mean))
    for step in range(60 if len(choices) else 0):
        curvature, pull = design.evidence(mean, covariance)
        precision = np.linalg.inv(prior.covariance + np.diag(extra))
        covariance = np.linalg.inv(precision + curvature)
        target = covariance @ (precision @ prior.mean + pull)
        size, widen = np.abs(target - mean).max(), np.zeros(len(mean))
        if strong_share:
            known = np.diag(precision) - (precision @ covariance * precision).sum(axis=1)
            without_own = 1 - extra * known  # Takes a weight's present widening out of its own evidence.
            odds = strong_taste_odds(precision @ (target - prior.mean) / without_own, known / without_own)
            chance = (1 + np.tanh((odds + np.log(strong_share / (1 - strong_share))) / 2)) / 2
            widen[:-1] = (STRONG_VARIANCE * chance - extra)[:-1]
        # Newton overshoots when a confident prior meets somebody who thinks the opposite.
        mean = mean + (target - mean) * min(1, 1 / (1 + step / 4) / max(size, 1e-9))
        extra += widen / 2
        if max(size, np.abs(widen).max()) < 4e-3:
            break
    return Belief(mean, covariance)


def fit_paper(z: np.ndarray, choices: Choices) -> Belief:
    """The paper's recipe: from zero, gradient ascent on the mean log-softmax, stopped early. No ties."""
    choices = choices[choices.chosen != TIE]
    weights = np.zeros(z.shape[1])
    options, present = choices.options(z), choices.shown >= 0
    picked = np.eye(present.shape[1])[choices.chosen]
    for _ in range(500 if len(choices) else 0):
        gradient = np.tensordot(picked - softmax(options @ weights, present), options) / len(choices)
        if np.abs(gradient).max() < 0.1:
            break
        weights += 0.1 * gradient
    return Belief.certain(weights)
