"""Simulated people on the built-in questionnaire.

It measures chosen pairs against random ones, how often intervals cover the truth, people who really
disagree, and the cost of one click and of an evaluation.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from annotation.labelling.standing import RANDOM_EVERY
from benchmarks.instruments import simulation
from benchmarks.instruments.everyday import Everyday
from fast_core.evaluation import accuracy
from fast_core.reward import selection
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.population import Population, fit_population

PEOPLE = 100
OTHERS = 30  # Who labelled before them, and from whom the prior is learned.
LABELS = 32


def a_little_on_all(people: int, features: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, 0.35, (people, features))


def three_each(people: int, features: int, rng: np.random.Generator) -> np.ndarray:
    cares = rng.permuted(np.tile(np.arange(features) < 3, (people, 1)), axis=1)
    return cares * rng.choice([-1.0, 1.0], (people, features))


def the_same_four(people: int, features: int, rng: np.random.Generator) -> np.ndarray:
    cares = rng.permutation(np.arange(features) < 4)
    return cares * rng.normal(0, 1, (people, features))


TRUE_WEIGHTS = {
    "a little on every feature": a_little_on_all,
    "each their own three": three_each,
    "the same four, differently": the_same_four,
}


def label(
    z: np.ndarray,
    pairs: np.ndarray,
    population: Population,
    truth: np.ndarray,
    rng: np.random.Generator,
    *,
    choose_pairs: bool,
) -> tuple[list[Gaussian], Choices]:
    """One person's posterior before and after each label, with the app's share drawn blind."""
    unseen = list(rng.permutation(pairs))
    shown = []
    picks = []
    posteriors = [population.prior()]
    for count in range(1, LABELS + 1):
        next_pair = 0
        if choose_pairs and count % RANDOM_EVERY:
            candidates = np.array(unseen)
            differences = z[candidates[:, 0]] - z[candidates[:, 1]]
            next_pair = int(selection.worth(posteriors[-1], differences).argmax())
        shown.append(unseen.pop(next_pair))
        picks.append(simulation.pick(z[shown[-1]] @ truth, rng))
        zeros = np.zeros(count, dtype=int)
        choices = Choices(np.array(shown), np.array(picks), zeros, zeros, zeros == 0, zeros)
        posteriors.append(population.fit(z, choices))
    return posteriors, choices


def expected_accuracies(
    posteriors: list[Gaussian], truth: np.ndarray, test: np.ndarray
) -> list[float]:
    """How often each posterior names the person's pick, on pairs with these differences in z."""
    picks_first = 1 / (1 + np.exp(-test @ truth))
    return [
        np.where(test @ posterior.weights > 0, picks_first, 1 - picks_first).mean()
        for posterior in posteriors
    ]


def chosen_against_random(world: Everyday) -> None:
    z = world.z
    held_out = world.owner % 4 == 0
    pairs = world.pairs[~held_out]
    owners = world.owner[~held_out]
    test = z[world.pairs[held_out, 0]] - z[world.pairs[held_out, 1]]
    print(
        "weights, others before them: random@20 random@32 chosen@20 chosen@32; "
        "labels to match; 90% coverage, of all weights and of those that are not zero; mean width"
    )
    for name, draw_weights in TRUE_WEIGHTS.items():
        for others in (0, OTHERS):
            rng = np.random.default_rng(2026)
            weights = draw_weights(OTHERS + PEOPLE, z.shape[1], rng)
            earlier = simulation.label(z, pairs, owners, weights[:OTHERS], LABELS, rng)
            population = fit_population(
                z, earlier[earlier.person < others], world.scored.texts.start
            )

            random_curve = np.zeros(LABELS + 1)
            chosen_curve = np.zeros(LABELS + 1)
            covered, widths = [], []
            for truth in weights[OTHERS:]:
                posteriors, _ = label(z, pairs, population, truth, rng, choose_pairs=False)
                random_curve += expected_accuracies(posteriors, truth, test)
                posteriors, choices = label(z, pairs, population, truth, rng, choose_pairs=True)
                chosen_curve += expected_accuracies(posteriors, truth, test)
                low, high = population.intervals(z, choices).T
                covered.append((low <= truth) & (truth <= high))
                widths.append(high - low)

            as_good = np.flatnonzero(chosen_curve >= random_curve[LABELS])
            to_match = as_good[0] if len(as_good) else f"over {LABELS}"
            totals = [*random_curve[[20, LABELS]], *chosen_curve[[20, LABELS]]]
            means = " ".join(f"{total / PEOPLE:.1%}" for total in totals)
            of_real = np.array(covered)[weights[OTHERS:] != 0].mean()
            coverage = f"{np.mean(covered):.0%} {of_real:.0%}; {np.mean(widths):.2f}"
            print(f"{name}, {others}: {means} ; {to_match}; {coverage}", flush=True)


def disagreeing(world: Everyday) -> None:
    methods = {name: method for name, method in accuracy.METHODS.items() if name != accuracy.PROBE}
    for people, studies in ((4, 8), (32, 1)):
        by_study = []
        for seed in range(studies):
            rng = np.random.default_rng(seed)
            choices = world.label(rng.normal(size=(people, 4)), 96, rng)
            results = accuracy.evaluate(world.scored.texts, choices, sizes=[16], methods=methods)[0]
            by_study.append([result.accuracy.value for result in results])
        means = np.mean(by_study, axis=0)
        cells = [f"{name} {mean:.1%};" for name, mean in zip(methods, means, strict=True)]
        print(f"{people} people who disagree, 16 labels:", *cells)


def click() -> None:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(5_000, 40))
    pairs = rng.integers(5_000, size=(10_000, 2))
    choices = simulation.label(z, pairs, pairs[:, 0], a_little_on_all(50, 40, rng), LABELS, rng)
    population = fit_population(z, choices, simulation.neutral_start(40))
    seconds = []
    for person, rows in choices.by_person().items():
        started = time.perf_counter()
        posterior = population.fit(z, choices[rows], person)
        selection.worth(posterior, z[pairs[:, 0]] - z[pairs[:, 1]]).argmax()
        seconds.append(time.perf_counter() - started)
    median, p95 = np.percentile(seconds, [50, 95]) * 1000
    print(
        "refit and next pair, 40 features and 10,000 pairs: "
        f"median {median:.1f} ms, p95 {p95:.1f} ms"
    )


def evaluating() -> None:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2_000, 32))
    pairs = np.arange(2_000).reshape(-1, 2)
    choices = simulation.label(z, pairs, pairs[:, 0], three_each(300, 32, rng), 40, rng)
    texts = accuracy.Texts(z, simulation.neutral_start(32), z[:, 0], rng.normal(size=(2_000, 384)))
    started = time.perf_counter()
    accuracy.evaluate(texts, choices)
    print(f"evaluate, 300 people with 40 labels each: {time.perf_counter() - started:.0f} s")


def main() -> None:
    threadpool_limits(1)
    click()
    evaluating()
    world = Everyday()
    print(f"{len(world.scored.features)} features scored by {world.scored.scored_by}")
    chosen_against_random(world)
    disagreeing(world)


if __name__ == "__main__":
    main()
