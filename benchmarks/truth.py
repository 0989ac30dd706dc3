"""Whether profiles and findings tell the truth about simulated people.

They choose by the built-in questionnaire's own style tags, which no feature has seen.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.learning.person_fit import Fitted
from benchmarks.instruments import simulation
from benchmarks.instruments.everyday import Everyday
from fast_core.data import silent
from fast_core.evaluation import groups
from fast_core.evaluation.population import compare_with_pooled, shared_weights
from fast_core.reward.farm import joined

NAMES = ("Formality", "Technical depth", "Lists", "Length")  # Of the factors, in their order.
NEVER_SLIPS = 50.0  # A weight.
SEEDS = 40
RANDOM_CLICKERS = 400
STUDIES = 20


def profile(analysis: Analysis, person: int = 0) -> profiles.Profile:
    return profiles.describe(Fitted.as_analysed(analysis, person))


def is_told(found: profiles.Profile) -> bool:
    """Whether the profile tells of a taste, with a name or without."""
    return bool(found.likes or found.typical_picks)


def naming(world: Everyday) -> None:
    """One person alone, who goes by one end of a factor, and clicks at random where it is level."""
    print("From 20 picks, per cent: clear; named first; any wrong liking; largest weight right")
    for pairs, factor, sign in product(("differing", "random", "chosen"), range(4), (1, -1)):
        name = NAMES[factor]
        weights = sign * NEVER_SLIPS * np.eye(4)[factor]
        rng = np.random.default_rng(factor)
        counts = np.zeros(4)
        for _ in range(SEEDS):
            found = profile(world.analyse(world.session(weights, 20, pairs, rng)))
            right = [(one.feature, one.more) == (name, sign > 0) for one in found.likes]
            is_largest = found.weights[0].feature == name
            counts += [is_told(found), any(right[:1]), not all(right), is_largest]
        print(f"  {pairs} pairs, {sign:+d} {name}:", *(100 * counts / SEEDS).round(), flush=True)


def verdicts(world: Everyday) -> None:
    kinds: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
        "random clickers": lambda rng: np.zeros(4),
        "people with noisy tastes": lambda rng: rng.normal(size=4),
    }
    for kind, draw in kinds.items():
        for pairs in ("random", "chosen"):
            rng = np.random.default_rng(7)
            count = RANDOM_CLICKERS if kind == "random clickers" else 100
            sessions = [world.session(draw(rng), 32, pairs, rng) for _ in range(count)]
            for size in (12, 20, 32):
                found = [profile(world.analyse(session[:size])) for session in sessions]
                told = np.mean([is_told(one) for one in found])
                print(f"{count} {kind}, {size} {pairs} pairs: {told:.1%} clear", flush=True)


def others(kind: str, factor: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Eleven people's weights on the factors, and which of them press Tie."""
    firm = NEVER_SLIPS * np.eye(4)[rng.integers(4, size=11)] * rng.choice([-1, 1], (11, 1))
    contrary = -NEVER_SLIPS * np.eye(4)[[factor] * 11]
    careless = np.zeros((11, 4))
    weights, tying = {
        "tie-heavy": (firm, 11),
        "noiseless": (firm, 0),
        "careless": (careless, 0),
        "contrary": (contrary, 0),
        "mixed": (np.vstack([firm[:6], careless[:3], contrary[:2]]), 3),
    }[kind]
    return weights, np.arange(11) < tying


def company(world: Everyday) -> None:
    for kind in ("tie-heavy", "noiseless", "careless", "contrary", "mixed"):
        ratios = []
        kept = []
        covered = []
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            factor = seed % 4
            own = world.session(NEVER_SLIPS * np.eye(4)[factor], 20, "differing", rng)
            weights, ties = others(kind, factor, rng)
            theirs = world.label(weights, 30, rng, ties)
            theirs = replace(theirs, person=theirs.person + 2)

            alone = profile(world.analyse(own))
            together = profile(world.analyse(joined(own, theirs)))
            [top] = [one for one in together.weights if one.feature == alone.weights[0].feature]
            ratios.append(top.weight / alone.weights[0].weight)
            kept.append(is_told(together) or not is_told(alone))

            # Somebody who never slips has no true weight, so coverage is of an ordinary person.
            truth = rng.normal(0, 0.35, (1, world.z.shape[1]))
            ordinary = simulation.label(world.z, world.pairs, world.owner, truth, 32, rng)
            fitted = Fitted.as_analysed(world.analyse(joined(ordinary, theirs)), 0)
            low, high = np.array(fitted.intervals).T
            covered.append((low <= truth[0]) & (truth[0] <= high))
        print(
            f"11 {kind} others: top weight times {min(ratios):.2f} to {max(ratios):.2f}, and "
            f"within half for {np.mean(np.abs(np.array(ratios) - 1) < 0.5):.0%}; verdict "
            f"kept {np.mean(kept):.0%}; an ordinary person's coverage {np.mean(covered):.0%}",
            flush=True,
        )


def populations(world: Everyday) -> None:
    def camps(*ends: list[float]) -> Callable[[np.random.Generator], np.ndarray]:
        return lambda rng: np.resize(1.5 * np.array(ends), (36, 4)) + rng.normal(0, 0.2, (36, 4))

    kinds = {
        "two camps": camps([0, 0, 1, 0], [0, 0, -1, 0]),
        "three camps": camps([1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, -1]),
        "four camps": camps([1, 0, 0, 0], [-1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]),
        "one taste": camps([0, 0, 1, 1]),
        "random clickers": lambda rng: np.zeros((36, 4)),
        "a spread on one factor": lambda rng: rng.normal(size=(36, 4)) * [0, 0, 1, 0],
        "a spread on all": lambda rng: rng.normal(size=(36, 4)),
    }
    for kind, draw in kinds.items():
        found = []
        wins = np.zeros(2, dtype=int)
        for seed in range(STUDIES):
            rng = np.random.default_rng(seed)
            choices = world.label(draw(rng), 32, rng)
            analysis = world.analyse(choices)
            _, weights = groups.comparable_weights(analysis.population, world.z, choices)
            found.append(len(groups.clusters(weights, world.scored.covariance, seed)))
            comparison = compare_with_pooled(world.scored.texts, choices, seed, silent)
            assert comparison
            wins += [comparison.named.accuracy.low > 0, comparison.shuffled.accuracy.low > 0]
        studies_by_groups = {count: found.count(count) for count in sorted(set(found))}
        print(
            f"36 people, {kind}: studies by groups found {studies_by_groups}; personal wins in "
            f"{wins[0]}, and with shuffled names in {wins[1]}, of {STUDIES}",
            flush=True,
        )


def coverage(world: Everyday) -> None:
    size = world.z.shape[1]
    column_of = {feature.name: i for i, feature in enumerate(world.scored.features)}
    means = []
    spreads = []
    for seed in range(STUDIES):
        rng = np.random.default_rng(seed)
        mean = 0.2 * rng.standard_normal(int(size))
        sigma = rng.choice([0, 0.2, 0.6], size, p=[0.5, 0.35, 0.15])
        truth = rng.normal(mean, sigma, (36, size))
        choices = simulation.label(world.z, world.pairs, world.owner, truth, 32, rng)
        population = world.analyse(choices).population
        for row in shared_weights(world.scored.features, population):
            assert row.spread
            column = column_of[row.feature]
            means.append(row.mean.low <= mean[column] <= row.mean.high)
            spreads.append(row.spread.low <= sigma[column] <= row.spread.high)
    print(f"95% intervals cover {np.mean(means):.0%} of means, {np.mean(spreads):.0%} of spreads")


PARTS = {part.__name__: part for part in (naming, verdicts, company, populations, coverage)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    flags = parser.parse_args()
    threadpool_limits(1)
    world = Everyday()
    print(f"{len(world.scored.features)} features scored by {world.scored.scored_by}")
    for name in flags.parts:
        PARTS[name](world)


if __name__ == "__main__":
    main()
