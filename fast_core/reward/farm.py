"""Step 3: the feature-aware reward model (FaRM), R = λ·z, fitted to one person's labels.

A person picks among K responses with probabilities softmax(R). A tie is one more option, whose
utility is the responses' mean reward plus the person's liking for ties (Davidson's model), so ties
pull the rewards together. That liking is the last entry of a `Gaussian`, after the F weights.

`fit_paper` is the paper's recipe. The default is a `posterior`, from a prior that `population`
learns.
"""

from dataclasses import dataclass

import numpy as np

TIE = -1
Z_90 = 1.645  # Standard errors either side of a 90% interval.
Z_95 = 1.96

PAPER_RATE = 0.1
PAPER_STEPS = 500
PAPER_TOLERANCE = 0.1  # On every entry of the gradient.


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

    def first_of_each(self, count: int) -> "Choices":
        """Each person's first labels, up to `count` of them, one person after another."""
        firsts = [rows[:count] for rows in self.by_person().values()]
        return self[np.concatenate(firsts)] if firsts else self

    def options(self, z: np.ndarray) -> np.ndarray:
        """The shown responses' z less their mean, as (label, option, feature). Padding is zero."""
        present = self.present[..., None]
        values = z[self.shown] * present
        mean = values.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
        return (values - mean) * present

    def flat_options(self, z: np.ndarray) -> np.ndarray:
        """The same with no padding, a row for each shown response. One wide label costs little."""
        values = z[self.shown[self.present]]
        count = self.shown_count
        means = np.add.reduceat(values, self.starts) / count[:, None]
        return values - means.repeat(count, axis=0)

    @property
    def starts(self) -> np.ndarray:
        """Each label's first row in `flat_options`."""
        count = self.shown_count
        return np.cumsum(count) - count


def joined(*parts: Choices) -> Choices:
    """These labels, one part after another."""
    width = max(part.shown.shape[1] for part in parts)
    shown = np.full((sum(map(len, parts)), width), -1)
    start = 0
    for part in parts:
        shown[start : start + len(part), : part.shown.shape[1]] = part.shown
        start += len(part)
    others = vars(parts[0]).keys() - {"shown"}
    columns = {name: np.concatenate([vars(part)[name] for part in parts]) for name in others}
    return Choices(shown=shown, **columns)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian over one person's weights and their liking for ties: a prior or a posterior."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def certain(cls, weights: np.ndarray) -> "Gaussian":
        """A posterior in exactly these weights."""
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
        options = choices.flat_options(z)
        variance = np.add.reduceat(self._variances(options), choices.starts)
        damping = label_damping(variance, choices.shown_count)
        rewards = np.zeros(choices.shown.shape)
        rewards[choices.present] = options @ self.weights
        return softmax(rewards * damping[:, None], choices.present)

    def probabilities_among(self, z: np.ndarray) -> np.ndarray:
        """The probability of each of these responses being picked, from a row of z for each."""
        options = z - z.mean(axis=0)
        damping = label_damping(self._variances(options).sum(), len(z))
        return softmax(options @ self.weights * damping, np.ones(len(z), dtype=bool))

    def probability_of_first(self, differences: np.ndarray) -> np.ndarray:
        """The probability that the first of each pair is picked, from z(first) - z(second)."""
        return sigmoid(differences @ self.weights * damping_factor(self._variances(differences)))

    def _variances(self, z: np.ndarray) -> np.ndarray:
        """Of each row's reward."""
        return (z @ self.weight_covariance * z).sum(axis=-1)


def softmax(utilities: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis, zero where an option is not present."""
    utilities = np.where(present, utilities, -np.inf)
    exponentials = np.exp(utilities - utilities.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    return (1 + np.tanh(log_odds / 2)) / 2


def damping_factor(variance: np.ndarray) -> np.ndarray:
    """1/√(1 + πv/8), v being the variance of the difference between two options' rewards.

    Scaling a softmax's input by this is close to averaging it over the uncertain weights (the
    probit approximation).
    """
    return 1 / np.sqrt(1 + np.pi * variance / 8)


def label_damping(total_variance: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Each label's damping factor, from the summed variance of its `count` centred options."""
    return damping_factor(2 * total_variance / np.maximum(count - 1, 1))


def fit_paper(z: np.ndarray, choices: Choices) -> Gaussian:
    """Fit by the paper's recipe: gradient ascent on the mean log-softmax, from zero, stopped early.

    It ignores ties, and gives no uncertainty.
    """
    picks = choices.without_ties()
    weights = np.zeros(z.shape[1])
    if not len(picks):
        return Gaussian.certain(weights)
    options = picks.flat_options(z)
    starts = picks.starts
    count = picks.shown_count
    picked = options[starts + picks.chosen].sum(axis=0)
    for _ in range(PAPER_STEPS):
        rewards = options @ weights
        odds = np.exp(rewards - np.maximum.reduceat(rewards, starts).repeat(count))
        probabilities = odds / np.add.reduceat(odds, starts).repeat(count)
        gradient = (picked - probabilities @ options) / len(picks)
        if np.abs(gradient).max() < PAPER_TOLERANCE:
            break
        weights += PAPER_RATE * gradient
    return Gaussian.certain(weights)
