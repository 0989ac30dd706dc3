"""Each weight's 90% interval, allowing for a prior that may not suit this person.

A fit takes the prior as known. But it was learned from other people, and this person may be unlike
them. So here each weight's prior variance is itself uncertain: the weights are λ + d, with λ from
the prior, and dⱼ from a narrow Gaussian or, if it is a strong taste, from a wide one.

The posterior is found by expectation propagation (Minka, 2001). A Gaussian *site* stands in for
each label and each dⱼ, and is fitted against the *cavity*, which is the posterior without it. A
weight's posterior is then a mixture of two Gaussians, and its interval reaches further on the side
of a possible taste.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fast_core.reward.bayesian import (
    STRONG_VARIANCE,
    check_finite,
    evidence,
    strong_taste_odds,
    times,
)
from fast_core.reward.farm import Choices, Gaussian

LEAST_DEVIATION = 0.27  # Of a weight's prior, however well everybody else agrees.
SHARES = np.array([0.88, 0.12])  # Of the weights that are ordinary, and that are strong tastes.

TAILS = np.array([0.05, 0.95])
STEPS = 20
DAMPING = 0.5  # The share of the way to its new value that a site moves in one step.
WIDEST_SITE = 4 * STRONG_VARIANCE
NODES = 128
MOST_EXPLAINED = 0.9
BISECTIONS = 14


@cache
def _nodes(size: int) -> np.ndarray:
    """Points that stand for a standard normal of this size, as (entry, node)."""
    from scipy.special import ndtri
    from scipy.stats import qmc  # It would add half a second to every start.

    half = ndtri(qmc.Sobol(size, seed=0).random(NODES // 2)).T
    return np.hstack([half, -half]) / np.sqrt((half**2).mean(axis=1, keepdims=True))


class _LabelSites:
    """For labels of one width. A label's likelihood is 1 / (1 + Σ exp uₖ), with u = `rivals`·λ."""

    def __init__(self, z: np.ndarray, choices: Choices, width: int) -> None:
        options = np.zeros((len(choices), width + 1, z.shape[1] + 1))
        options[:, :-1, :-1] = choices.flat_options(z).reshape(len(choices), width, -1)
        options[:, -1, -1] = 1  # The tie.
        is_chosen = np.arange(width + 1) == choices.chosen[:, None] % (width + 1)
        self._rivals = (options - options[is_chosen, None])[~is_chosen].reshape(
            -1, width, options.shape[2]
        )
        self._precision = np.zeros((len(choices), width, width))
        self._information = np.zeros((len(choices), width))

    def refit(self, posterior: Gaussian) -> tuple[np.ndarray, np.ndarray]:
        """Move every site, and return what they add to the precision and the information of λ."""
        rivals = self._rivals
        identity = np.eye(rivals.shape[1])
        covariance = rivals @ posterior.covariance @ rivals.mT
        to_cavity = np.linalg.inv(identity - covariance @ self._precision)
        mean = times(to_cavity, rivals @ posterior.mean - times(covariance, self._information))
        root = np.linalg.cholesky(to_cavity @ covariance + 1e-6 * identity)

        at_nodes = mean[..., None] + root @ _nodes(len(identity))  # (label, rival, node)
        odds = np.exp(np.minimum(at_nodes, 50))
        likelihood = 1 / (1 + odds.sum(axis=1, keepdims=True))
        chances = odds * likelihood
        weighted = chances * likelihood / likelihood.sum(axis=2, keepdims=True)
        # Of the log of the mean likelihood, in the cavity's mean.
        slope = -weighted.sum(axis=2)
        curvature = slope[..., None] * (slope[:, None] - identity) - 2 * weighted @ chances.mT

        # Along each axis, the label takes away this share of the cavity's variance. The true share
        # lies between 0 and 1, but so few nodes may overshoot.
        shares, axes = np.linalg.eigh(root.mT @ curvature @ root)
        shares = np.clip(shares, 0, MOST_EXPLAINED)
        from_axes = np.linalg.solve(root.mT, axes) / (1 - shares[:, None])
        precision = from_axes * (shares * (1 - shares))[:, None] @ from_axes.mT
        information = times(precision, mean) + times(from_axes @ (root @ axes).mT, slope)
        self._precision += DAMPING * (precision - self._precision)
        self._information += DAMPING * (information - self._information)
        flat = rivals.reshape(-1, rivals.shape[2])
        return flat.T @ (self._precision @ rivals).reshape(
            flat.shape
        ), self._information.ravel() @ flat


@dataclass(frozen=True)
class _Mixture:
    """A mixture of Gaussians for each weight. Arrays are (component, weight)."""

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = (self.shares * self.means).sum(axis=0)
        return mean, (self.shares * (self.variances + (self.means - mean) ** 2)).sum(axis=0)

    def tails(self) -> np.ndarray:
        from scipy.special import ndtr

        mean, variance = self.moments()
        ends = np.tile(mean, (len(TAILS), 1))
        reach = 5 * np.sqrt(variance)  # By Cantelli's inequality, both lie within this.
        for _ in range(BISECTIONS):
            below = self.shares * ndtr((ends[:, None] - self.means) / np.sqrt(self.variances))
            reach /= 2
            ends += np.where(below.sum(axis=1) < TAILS[:, None], reach, -reach)
        return ends.T


def added_variances(prior: Gaussian) -> np.ndarray:
    """Two rows: the variance of each dⱼ if it is ordinary, and if it is a strong taste."""
    totals = np.array([[LEAST_DEVIATION**2], [STRONG_VARIANCE]])
    return np.maximum(totals - prior.errors**2, 1e-4)


def _departures(slope: np.ndarray, curvature: np.ndarray, added: np.ndarray) -> _Mixture:
    """The posterior of d, if all else says exp(slope·dⱼ - curvature·dⱼ²/2) of each entry."""
    log_odds = np.log(SHARES)[:, None] + strong_taste_odds(slope, curvature, added)
    variances = added / (1 + added * curvature)
    return _Mixture(np.exp(log_odds - np.logaddexp(*log_odds)), slope * variances, variances)


def intervals(z: np.ndarray, choices: Choices, prior: Gaussian) -> np.ndarray:
    """A row for each weight: the 5th and the 95th percentile of its posterior."""
    widths = choices.shown_count
    labels = [_LabelSites(z, choices[widths == width], width) for width in set(widths.tolist())]
    # The sites of d, in information form.
    added = added_variances(prior)
    site_precision = 1 / (SHARES @ added)
    site_information = np.zeros(z.shape[1])
    posterior = prior
    for step in range(STEPS):
        site_variance = np.append(1 / site_precision, 0)
        site_mean = np.append(site_information, 0) * site_variance
        prior_precision = np.linalg.inv(prior.covariance + np.diag(site_variance))
        precision, information = prior_precision, prior_precision @ (prior.mean + site_mean)
        for sites in labels:
            more_precision, more_information = sites.refit(posterior)
            precision, information = precision + more_precision, information + more_information
        covariance = np.linalg.inv(precision)
        posterior = Gaussian(covariance @ information, covariance)

        shift = posterior.mean - prior.mean - site_mean
        slope, curvature = evidence(shift, covariance, prior_precision, site_variance)
        slope, curvature = (slope + curvature * site_mean)[:-1], curvature[:-1]
        departures = _departures(slope, curvature, added)
        mean, variance = departures.moments()
        new_precision = np.maximum(1 / variance - curvature, 1 / WIDEST_SITE)
        damping = DAMPING / (1 + step / 6)  # Or two like features would take turns to be strong.
        site_precision += damping * (new_precision - site_precision)
        site_information += damping * (
            mean * (new_precision + curvature) - slope - site_information
        )

    # Each weight's regression on its own dⱼ turns that mixture into one for the weight.
    narrowing = 1 + site_variance[:-1] * curvature
    gain = np.diag(covariance @ prior_precision)[:-1] * narrowing
    expected = (site_mean[:-1] + site_variance[:-1] * slope) / narrowing
    weights = _Mixture(
        shares=departures.shares,
        means=posterior.weights + gain * (departures.means - expected),
        variances=posterior.errors**2
        + gain**2 * (departures.variances - site_variance[:-1] / narrowing),
    )
    check_finite(weights.means, weights.variances)
    return weights.tails()
