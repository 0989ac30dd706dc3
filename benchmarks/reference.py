"""Our intervals beside those of the same model sampled by NumPyro, with no approximation of ours.

NumPyro is large and only this needs it, so install it first: `pip install numpyro`.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from benchmarks.instruments import simulation
from benchmarks.instruments.everyday import Everyday
from benchmarks.simulated import LABELS, OTHERS, TRUE_WEIGHTS
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.intervals import SHARES, TAILS, added_variances
from fast_core.reward.population import fit_population

PEOPLE = 2  # Of each kind.
WARM_UP = 500
DRAWS = 4_000


@cache
def _sampler() -> Any:
    import jax.numpy as jnp
    from numpyro import deterministic, infer, sample
    from numpyro import distributions as dist

    def model(options: Any, chosen: Any, mean: Any, cholesky: Any, added: Any) -> None:
        size = options.shape[-1]
        strong = sample("strong", dist.Bernoulli(jnp.full(size, SHARES[1])))
        own = sample("own", dist.Normal().expand([size]).to_event(1))
        usual = mean + cholesky @ sample("usual", dist.Normal().expand([size + 1]).to_event(1))
        weights = usual[:-1] + own * jnp.sqrt(jnp.where(strong, added[1], added[0]))
        rewards = options @ deterministic("weights", weights)
        with_tie = jnp.column_stack([rewards, jnp.full(len(rewards), usual[-1])])
        sample("chosen", dist.Categorical(logits=with_tie), obs=chosen % with_tie.shape[1])

    kernel = infer.DiscreteHMCGibbs(infer.NUTS(model), modified=True)
    return infer.MCMC(
        kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False, jit_model_args=True
    )


def sampled_intervals(z: np.ndarray, choices: Choices, prior: Gaussian, seed: int) -> np.ndarray:
    """What `intervals` approximates, for labels that all show equally many responses."""
    from jax.random import PRNGKey

    sampler = _sampler()
    cholesky = np.linalg.cholesky(prior.covariance)
    sampler.run(
        PRNGKey(seed),
        choices.options(z),
        choices.chosen,
        prior.mean,
        cholesky,
        added_variances(prior),
    )
    return np.quantile(sampler.get_samples()["weights"], TAILS, axis=0).T


def main() -> None:
    world = Everyday()
    z = world.z
    rng = np.random.default_rng(2026)
    ours, theirs = [], []
    for draw_weights, others in product(TRUE_WEIGHTS.values(), (0, OTHERS)):
        weights = draw_weights(others + PEOPLE, z.shape[1], rng)
        choices = simulation.label(z, world.pairs, world.owner, weights, LABELS, rng)
        population = fit_population(z, choices[choices.person >= PEOPLE], world.scored.texts.start)
        for person in range(PEOPLE):
            own = choices[choices.person == person]
            ours.append(population.intervals(z, own))
            theirs.append(sampled_intervals(z, own, population.prior(), seed=person))
    gaps = np.abs(np.subtract(ours, theirs))
    print(
        f"{len(ours)} people: an end is off by {gaps.mean():.3f} on average, and by "
        f"{np.percentile(gaps, 99):.2f} at the 99th percentile. Mean width: ours "
        f"{np.diff(ours).mean():.2f}, the sampler's {np.diff(theirs).mean():.2f}."
    )


if __name__ == "__main__":
    main()
