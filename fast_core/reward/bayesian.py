"""Fit people's Gaussian posteriors, by damped Newton steps on the likelihood averaged over them.

People often care a great deal about one or two things. So `strong_share` of the weights are
expected to lie far outside the prior, and each weight's prior widens by the probability that it is
one of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fast_core.errors import StudioError
from fast_core.reward.farm import Choices, Gaussian, joined, sigmoid

STACK_OPTIONS = 4096  # Responses in one array.
HELD_OPTIONS = 30_000  # Further arrays are built afresh at each pass, so memory has a bound.
# Gauss-Hermite quadrature: a weighted sum over these points is a mean over a standard normal.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)

NEWTON_STEPS = 60
NEWTON_TOLERANCE = 4e-3
REFIT_TOLERANCE = 2e-2  # The next refit goes on from there.
PEOPLE_AT_ONCE = 64  # More would be no faster, and would keep a click waiting.
STRONG_VARIANCE = 1.5  # Of a weight that somebody feels strongly about.


NODE_WEIGHTS /= NODE_WEIGHTS.sum()

Pause = Callable[[], None]  # Lets a caller with more urgent work hold a fit up.


def no_pause() -> None:
    pass


class Likelihood:
    """`label_rows` has each person's rows of `choices`. Results have a row for each, in order."""

    def __init__(
        self,
        z: np.ndarray,
        choices: Choices,
        label_rows: Sequence[np.ndarray],
        pause: Pause = no_pause,
    ) -> None:
        """`pause` is called every few milliseconds, here and in `quadratic`."""
        self._pause = pause
        self._held: list[_Stack] = []
        builders = _stack_builders(z, choices, label_rows)
        options = 0
        while options < HELD_OPTIONS and (build := next(builders, None)):
            self._held.append(build())
            options += self._held[-1].responses.sum()
            pause()
        self._others = list(builders)

    def _stacks(self) -> Iterator["_Stack"]:
        yield from self._held
        for build in self._others:
            yield build()
            self._pause()

    def quadratic(
        self,
        means: np.ndarray,
        covariances: np.ndarray,
        wanted: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Approximate each log-likelihood near that person's posterior as -½ λᵀHλ + hᵀλ.

        Returns H, the Hessian of the negative log-likelihood, and h, the information vector. They
        are zero for anybody who is not `wanted`.
        """
        hessians = np.zeros_like(covariances)
        informations = np.zeros_like(means)
        for stack in self._stacks():
            stack = stack if wanted is None else stack.only(wanted[stack.members])
            if len(members := stack.members):
                hessian, information = stack.quadratic(means[members], covariances[members])
                hessians[members] += hessian
                informations[members] += information
                self._pause()
        return hessians, informations

    def reward_spreads(self, means: np.ndarray) -> np.ndarray:
        """For each person, how far their responses' rewards typically lie from a label's mean."""
        squares = np.zeros(len(means))
        counts = np.zeros(len(means))
        for stack in self._stacks():
            rewards = stack.utilities(means[stack.members])[..., :-1]
            squares[stack.members] += (rewards**2).sum(axis=(1, 2))
            counts[stack.members] += stack.responses
        return np.sqrt(squares / counts)


@dataclass(frozen=True)
class _Stack:
    """Labels of about one width, from people with about as many. The last option is the tie."""

    members: np.ndarray
    options: np.ndarray  # (member, label, option, entry of a Gaussian)
    present: np.ndarray  # (member, label, option)
    picked: np.ndarray  # (member, entry): the sum of the options that were picked.
    responses: np.ndarray  # How many each member was shown.

    def only(self, kept: np.ndarray) -> "_Stack":
        return self if kept.all() else _Stack(*(array[kept] for array in vars(self).values()))

    @property
    def _flat(self) -> np.ndarray:
        return self.options.reshape(len(self.members), -1, self.options.shape[-1])

    def utilities(self, means: np.ndarray) -> np.ndarray:
        return (self._flat @ means[..., None]).reshape(self.present.shape)

    def quadratic(
        self, means: np.ndarray, covariances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # The likelihood is averaged over the uncertain reward of a label's first response, and the
        # others follow it as far as makes up all their variance. For a pair, that is exact. Merely
        # damping the utilities would make doubt an excuse for ties, and σ would grow without end.
        spread = (self._flat @ covariances).reshape(self.options.shape)[:, :, :-1]
        variance = np.einsum("plkf,plkf->pl", spread, self.options[:, :, :-1])
        shifts = np.einsum("plkf,plf->plk", self.options, spread[:, :, 0])
        shifts *= np.sqrt(variance / np.maximum((shifts**2).sum(axis=2), 1e-30))[..., None]
        utilities = np.where(self.present, self.utilities(means), -np.inf)
        # From here the axes are (option, node, member, label), as a short last one is slow.
        at_nodes = _option_first(utilities) + _option_first(shifts) * NODES[:, None, None]
        odds = np.exp(at_nodes - at_nodes.max(axis=0))
        probabilities = odds / odds.sum(axis=0)
        weighted = probabilities * NODE_WEIGHTS[:, None, None]
        mean_probabilities = np.moveaxis(weighted.sum(axis=1), 0, -1)[..., None]
        mean_products = np.einsum("jqpl,kqpl->pljk", weighted, probabilities)

        # gradient = Σ (x_picked - E[x]) and H = Σ Cov[x], over the labels.
        expected = mean_probabilities * self.options
        gradient = self.picked - expected.sum(axis=(1, 2))
        centred = (expected - mean_products @ self.options).reshape(self._flat.shape)
        hessian = self._flat.swapaxes(1, 2) @ centred
        return hessian, gradient + (hessian @ means[..., None])[..., 0]


def _option_first(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(values, -1, 0))[:, None]


def _stack_builders(
    z: np.ndarray, choices: Choices, label_rows: Sequence[np.ndarray]
) -> Iterator[Callable[[], _Stack]]:
    """Sort the labels into stacks that need little padding. A person may be in several."""
    widths = 2 ** np.ceil(np.log2(choices.shown_count)).astype(int)
    by_shape: dict[tuple[int, int], dict[int, np.ndarray]] = defaultdict(dict)
    for member, all_rows in enumerate(label_rows):
        for width in set(widths[all_rows].tolist()):
            rows = all_rows[widths[all_rows] == width]
            size_class = int(2 * np.log2(len(rows)))  # Label counts within a factor of √2.
            by_shape[size_class, width][member] = rows

    for (_, width), alike in by_shape.items():
        narrowed = replace(choices, shown=choices.shown[:, :width])
        members = list(alike)
        size = max(STACK_OPTIONS // (width * max(map(len, alike.values()))), 1)
        for first in range(0, len(members), size):
            yield partial(_stack, z, narrowed, {m: alike[m] for m in members[first : first + size]})


def _stack(z: np.ndarray, choices: Choices, label_rows: dict[int, np.ndarray]) -> _Stack:
    """Padding repeats a label with its options zeroed, which adds nothing to the likelihood."""
    label_counts = np.array([len(rows) for rows in label_rows.values()])
    real = np.arange(label_counts.max()) < label_counts[:, None]
    rows = np.concatenate([np.resize(rows, real.shape[1]) for rows in label_rows.values()])
    padded = choices[rows]
    # The tie has the responses' mean z, which is zero, and alone counts the liking for ties.
    options = np.zeros((len(padded), padded.shown.shape[1] + 1, z.shape[1] + 1))
    options[:, :-1, :-1] = padded.options(z)
    options[:, -1, -1] = 1
    options[~real.ravel()] = 0
    present = np.column_stack([padded.present, np.ones(len(padded), dtype=bool)])
    picked = options[np.arange(len(padded)), padded.chosen]  # TIE indexes the last option.
    return _Stack(
        members=np.array(list(label_rows)),
        options=options.reshape(*real.shape, *options.shape[1:]),
        present=present.reshape(*real.shape, -1),
        picked=picked.reshape(*real.shape, -1).sum(axis=1),
        responses=(padded.shown_count.reshape(real.shape) * real).sum(axis=1),
    )


@dataclass(frozen=True)
class Posterior(Gaussian):
    """A posterior with all that its fit needs to go on from there."""

    widening: np.ndarray  # Added to each weight's prior variance.


def fit(z: np.ndarray, choices: Choices, prior: Gaussian, strong_share: float = 0.0) -> Gaussian:
    if not len(choices):
        return prior
    likelihood = Likelihood(z, choices, [np.arange(len(choices))])
    [posterior] = _fit_together(likelihood, [prior], strong_share)
    return posterior


def fit_people(
    z: np.ndarray,
    choices: Choices,
    prior_of: Callable[[int], Gaussian],
    strong_share: float = 0.0,
    pause: Pause = no_pause,
) -> dict[int, Gaussian]:
    """Give everybody who has one of these labels what `fit` would, many times faster."""
    rows = choices.by_person()
    people = list(rows)
    posteriors = []
    for first in range(0, len(people), PEOPLE_AT_ONCE):
        some = people[first : first + PEOPLE_AT_ONCE]
        theirs = choices[np.concatenate([rows[person] for person in some])]
        likelihood = Likelihood(z, theirs, list(theirs.by_person().values()), pause)
        posteriors += _fit_together(likelihood, [*map(prior_of, some)], strong_share)
    return dict(zip(people, posteriors, strict=True))


def refit(
    z: np.ndarray,
    choices: Sequence[Choices],
    priors: Sequence[Gaussian],
    strong_share: float,
    starts: Sequence[Gaussian],
) -> list[Gaussian]:
    """Fit several people, each from a start near their answer, such as their last posterior."""
    if not choices:
        return []
    return _fit_together(_of_each(z, choices), priors, strong_share, starts, REFIT_TOLERANCE)


def update(
    z: np.ndarray, latest: Sequence[Choices], posteriors: Sequence[Gaussian]
) -> list[Gaussian]:
    """Add each person's latest labels to their posterior, without reading their earlier ones.

    This only approximates a fit, and the better the more labels there are behind the posterior.
    """
    if not latest:
        return []
    updated = _fit_together(_of_each(z, latest), posteriors, strong_share=0, tolerance=np.inf)
    return [
        replace(posterior, mean=new.mean, covariance=new.covariance)
        for posterior, new in zip(posteriors, updated, strict=True)
    ]


def _of_each(z: np.ndarray, choices: Sequence[Choices]) -> Likelihood:
    ends = np.cumsum([len(some) for some in choices])
    return Likelihood(z, joined(*choices), np.split(np.arange(ends[-1]), ends[:-1]))


def _fit_together(
    likelihood: Likelihood,
    priors: Sequence[Gaussian],
    strong_share: float,
    starts: Sequence[Gaussian] = (),
    tolerance: float = NEWTON_TOLERANCE,
) -> list[Gaussian]:
    prior_means = np.array([prior.mean for prior in priors])
    prior_covariances = np.array([prior.covariance for prior in priors])
    starts = starts or priors
    means = np.array([start.mean for start in starts])
    covariances = np.array([start.covariance for start in starts])
    widening = np.zeros_like(means)
    for row, start in enumerate(starts):
        if strong_share and isinstance(start, Posterior):
            widening[row] = start.widening
    room = room_for_strength(np.diagonal(prior_covariances, axis1=1, axis2=2))
    identity = np.eye(means.shape[1])
    moving = np.ones(len(priors), dtype=bool)
    for step in range(NEWTON_STEPS):
        hessians, informations = likelihood.quadratic(means, covariances, moving)
        precision = np.linalg.inv(prior_covariances[moving] + widening[moving, None] * identity)
        covariances[moving] = covariance = np.linalg.inv(precision + hessians[moving])
        target = times(covariance, times(precision, prior_means[moving]) + informations[moving])

        # Newton overshoots when a confident prior meets somebody who thinks the opposite.
        newton_step = target - means[moving]
        distance = np.abs(newton_step).max(axis=1)
        longest_allowed = 1 / (1 + step / 4)
        means[moving] += newton_step / np.maximum(distance / longest_allowed, 1)[:, None]

        if strong_share:
            shift = target - prior_means[moving]
            slope, curvature = evidence(shift, covariance, precision, widening[moving])
            log_odds = strong_taste_odds(slope, curvature, room[moving])
            is_strong = sigmoid(log_odds + np.log(strong_share / (1 - strong_share)))
            widening_step = (room[moving] * is_strong - widening[moving])[:, :-1]
            widening[moving, :-1] += widening_step / 2
            distance = np.maximum(distance, np.abs(widening_step).max(axis=1))

        moving[moving] = distance >= tolerance
        if not moving.any():
            break
    check_finite(means, covariances)
    # Copies, so that one person's posterior does not keep the whole batch alive.
    fits = zip(means, covariances, widening, strict=True)
    return [Posterior(*map(np.copy, arrays)) for arrays in fits]


def check_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise StudioError(
            "The fit did not give finite weights, so none are shown. A feature's scores may be "
            "broken: discover the features afresh."
        )


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def evidence(
    shift: np.ndarray, covariance: np.ndarray, prior_precision: np.ndarray, widening: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and curvature of the log marginal likelihood, in each weight's prior mean.

    `shift` is the posterior's mean less the prior's, and `covariance` is the posterior's.
    """
    slope = times(prior_precision, shift)
    unexplained = (prior_precision @ covariance * prior_precision).sum(axis=-1)
    curvature = np.diagonal(prior_precision, axis1=-2, axis2=-1) - unexplained
    # Dividing by this takes a weight's present widening out of the evidence for widening it.
    correction = 1 - widening * curvature
    return slope / correction, curvature / correction


def room_for_strength(prior_variance: np.ndarray) -> np.ndarray:
    """What a weight's prior variance gains if it is a strong taste.

    The prior alone bounds the weight of somebody who never slips. Widening it to a fixed total
    keeps that weight much the same, whoever else is in the study.
    """
    return np.maximum(STRONG_VARIANCE - prior_variance, 0)


def strong_taste_odds(slope: np.ndarray, curvature: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The log Bayes factor for adding `room` to one weight's prior variance, from its evidence."""
    ratio = room * curvature
    return (slope**2 * room / (1 + ratio) - np.log1p(ratio)) / 2
