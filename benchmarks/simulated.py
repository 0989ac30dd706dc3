"""Simulated people on the built-in questionnaire: chosen pairs against random ones, how often intervals
cover the truth, what a random clicker is told, people who really disagree, and the cost of one click."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from annotation.labelling.items import Items
from annotation.labelling.queues import RANDOM_EVERY
from annotation.learning import steps
from annotation.learning.analysis import Scored
from annotation.operations import transfer
from annotation.workspace import Workspace
from benchmarks.scorers import questionnaire
from fast_core.evaluation import accuracy, checks, simulation
from fast_core.reward import selection
from fast_core.reward.farm import Z_90, Belief, Choices
from fast_core.reward.population import Population, Start, fit_population

PEOPLE, OTHERS = 100, 30
Kind = Callable[[int, int, np.random.Generator], np.ndarray]
KINDS: dict[str, Kind] = {
    "a little on every feature": lambda people, size, rng: rng.normal(0, 0.35, (people, size)),
    "each their own three": lambda people, size, rng: (
        rng.permuted(np.tile(np.arange(size) < 3, (people, 1)), axis=1)
        * rng.choice([-1.0, 1.0], (people, size))
    ),
    "the same four, differently": lambda people, size, rng: (
        rng.permutation(np.arange(size) < 4) * rng.normal(0, 1, (people, size))
    ),
}


def label(
    z: np.ndarray,
    pairs: np.ndarray,
    population: Population,
    truth: np.ndarray,
    chosen: bool,
    rng: np.random.Generator,
) -> list[Belief]:
    """One person's belief after each of 32 labels, with the app's share of random pairs."""
    left, shown, picks, beliefs = list(rng.permutation(pairs)), [], [], [population.prior()]
    for count in range(1, 33):
        rest = np.array(left)
        informed = chosen and count % RANDOM_EVERY
        shown.append(
            left.pop(
                selection.gains(beliefs[-1], z[rest[:, 0]] - z[rest[:, 1]]).argmax()
                if informed
                else 0
            )
        )
        picks.append(simulation.pick(z[shown[-1]] @ truth, rng))
        zeros = np.zeros(count, dtype=int)
        beliefs.append(
            population.fit(
                z, Choices(np.array(shown), np.array(picks), zeros, zeros, zeros == 0, zeros)
            )
        )
    return beliefs


def chosen_against_random(scored: Scored, items: Items) -> None:
    z, held = scored.z, items.owner % 4 == 0
    test = z[items.shown[held, 0]] - z[items.shown[held, 1]]
    print(
        "weights, others before them: random@20 random@32 chosen@20 chosen@32; labels to match; 90% coverage"
    )
    for name, kind in KINDS.items():
        for others in (0, OTHERS):
            rng = np.random.default_rng(2026)
            weights = kind(OTHERS + PEOPLE, z.shape[1], rng)
            earlier = simulation.label(
                z, items.shown[~held], items.owner[~held], weights[:OTHERS], 32, rng
            )
            population = fit_population(z, earlier[earlier.person < others], scored.texts.start)
            curves, covered = np.zeros((2, 33)), []
            for truth in weights[OTHERS:]:
                chance = 1 / (1 + np.exp(-test @ truth))
                for chosen in (0, 1):
                    beliefs = label(z, items.shown[~held], population, truth, bool(chosen), rng)
                    curves[chosen] += [
                        np.where(test @ b.weights > 0, chance, 1 - chance).mean() for b in beliefs
                    ]
                covered.append(np.abs(beliefs[-1].weights - truth) <= Z_90 * beliefs[-1].errors)
            match = next(iter(np.flatnonzero(curves[1] >= curves[0, 32])), "over 32")
            points = (curves[:, [20, 32]] / PEOPLE).ravel()
            print(
                f"{name}, {others}:",
                *(f"{p:.1%}" for p in points),
                f"; {match}; {np.mean(covered):.0%}",
                flush=True,
            )


def by_design(scored: Scored, items: Items, people: int, rng: np.random.Generator) -> Choices:
    """People with a taste for or against each of the questionnaire's four designed factors, not our scores."""
    styles = [style for entry in questionnaire() for style in entry["styles"]]
    factors = np.array(
        [
            [1.0 if style[name] == styles[0][name] else -1.0 for name in styles[0]]
            for style in styles
        ]
    )
    return simulation.label(
        factors, items.shown, items.owner, rng.normal(0, 1, (people, 4)), 96, rng
    )


def verdicts(scored: Scored, items: Items) -> None:
    rng, z = np.random.default_rng(1), scored.z
    population = fit_population(z, by_design(scored, items, 1, rng)[:0], scored.texts.start)
    clickers = simulation.label(z, items.shown, items.owner, np.zeros((200, z.shape[1])), 32, rng)
    for name, choices in (
        ("random clickers", clickers),
        ("people with a taste", by_design(scored, items, 200, rng)),
    ):
        for count in (12, 32):
            found = [
                checks.held_out(
                    scored.texts, choices[rows[:count]], lambda own, _: population.fit(z, own)
                ).clear
                for rows in choices.by_person().values()
            ]
            print(
                f"{name} told of a clear taste after {count} labels: {np.mean(found):.1%} of {len(found)}",
                flush=True,
            )


def disagreeing(scored: Scored, items: Items) -> None:
    methods = {name: method for name, method in accuracy.METHODS.items() if name != accuracy.PROBE}
    for people, studies in ((4, 8), (32, 1)):
        runs = [
            accuracy.evaluate(
                scored.texts,
                by_design(scored, items, people, np.random.default_rng(seed)),
                sizes=[16],
                methods=methods,
            )[0]
            for seed in range(studies)
        ]
        means = np.mean([[result.accuracy.value for result in run] for run in runs], axis=0)
        print(
            f"{people} people who disagree, 16 labels:",
            *(f"{n} {m:.1%};" for n, m in zip(methods, means, strict=True)),
        )


def click() -> None:
    rng = np.random.default_rng(0)
    z, pairs = rng.normal(size=(5_000, 40)), rng.integers(5_000, size=(10_000, 2))
    choices = simulation.label(z, pairs, pairs[:, 0], rng.normal(0, 0.35, (50, 40)), 32, rng)
    population, seconds = fit_population(z, choices, Start.neutral(40)), []
    for person, rows in choices.by_person().items():
        started = time.perf_counter()
        selection.gains(
            population.fit(z, choices[rows], person), z[pairs[:, 0]] - z[pairs[:, 1]]
        ).argmax()
        seconds.append(time.perf_counter() - started)
    median, p95 = np.percentile(seconds, [50, 95]) * 1000
    print(
        f"refit and next pair, 40 features and 10,000 pairs: median {median:.1f} ms, p95 {p95:.1f} ms"
    )


def main() -> None:
    threadpool_limits(1)
    click()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Workspace(Path(folder), create=True)) as space,
    ):
        transfer.add_built_in(space)
        scored = steps.score(space.work())
    print(f"{len(scored.features)} features scored by {scored.scored_by}")
    items = Items(scored.questionnaire, "pairs", seed=0)
    for measure in (chosen_against_random, verdicts, disagreeing):
        measure(scored, items)


if __name__ == "__main__":
    main()
