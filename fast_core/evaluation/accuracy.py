"""Held-out accuracy of FaRM beside its baselines, on splits by group.

Everything learned from labels, the prior and any second round of discovery included, is learned
again inside each split from that split's training labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fast_core.data import Progress, Report, silent
from fast_core.errors import StudioError
from fast_core.reward.farm import TIE, Belief, Choices, fit, fit_paper, softmax
from fast_core.reward.population import TIE_COMMON, TIE_MEAN, Start, fit_population

SIZES = (4, 8, 16, 32)
SPLITS = 5
RESAMPLES = 400
OURS, LONGER, EVERYBODY = "FaRM (ours)", "the longer one wins", "one model for everybody"
PAPER, PROBE, SHUFFLED = "the paper's fit", "probe on raw embeddings", "ours on shuffled labels"


@dataclass(frozen=True)
class Texts:
    """What the methods know of the responses, a row each."""

    z: np.ndarray
    start: Start
    lengths: np.ndarray
    embeddings: np.ndarray


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    method: str
    labels: int
    accuracy: Estimate
    log_loss: Estimate
    over_longer: Estimate  # Accuracy less that of "the longer one wins", on the same labels.


Method = Callable[[Texts, Choices, Choices], np.ndarray]


def for_each_person(test: Choices, predict: Callable[[int, Choices], np.ndarray]) -> np.ndarray:
    chances = np.zeros(test.shown.shape)
    for person, rows in test.by_person().items():
        chances[rows] = predict(person, test[rows])
    return chances


def ours(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    population, rows = fit_population(texts.z, train, texts.start), train.by_person()
    return for_each_person(
        test, lambda person, own: population.fit(texts.z, train[rows[person]], person).chances(texts.z, own)
    )


def longer(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """The longest response, with a confidence set by how often that held in training."""

    def longest(choices: Choices) -> np.ndarray:
        lengths = np.where(choices.shown >= 0, texts.lengths[choices.shown], -1)
        return lengths == lengths.max(axis=1, keepdims=True)

    train = train[(train.chosen != TIE) & (longest(train).sum(axis=1) == 1)]
    right = longest(train)[np.arange(len(train)), train.chosen]
    odds = (((train.shown >= 0).sum(axis=1) - 1)[right].sum() + 1) / ((~right).sum() + 1)
    return softmax(longest(test) * np.log(max(odds, 1.01)), test.shown >= 0)


def everybody(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    pooled = replace(train, person=np.zeros_like(train.person))
    return ours(texts, pooled, replace(test, person=np.zeros_like(test.person)))


def paper(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    return for_each_person(
        test, lambda person, own: fit_paper(texts.z, train[train.person == person]).chances(texts.z, own)
    )


def probe(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """A ridge-regularised choice model per person, on the embedding itself."""
    spread = max(float(np.mean(train[:2000].options(texts.embeddings) ** 2)), 1e-12) * texts.embeddings.shape[1]

    def predict(person: int, own: Choices) -> np.ndarray:
        seen = train[train.person == person]
        # The fit lies in the span of the labelled responses, which is far smaller than the embedding.
        span = np.linalg.qr(texts.embeddings[np.unique(seen.shown[seen.shown >= 0])].T)[0]
        reduced, size = texts.embeddings @ span, span.shape[1]
        prior = Belief(np.append(np.zeros(size), TIE_MEAN), np.diag([2 / spread] * size + [TIE_COMMON**2]))
        return fit(reduced, seen, prior).chances(reduced, own)

    return for_each_person(test, predict)


def shuffled(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Ours, with every training pick moved to a random response: what learning nothing looks like."""
    picks = np.random.default_rng(train.label).integers((train.shown >= 0).sum(axis=1))
    return ours(texts, replace(train, chosen=np.where(train.chosen == TIE, TIE, picks)), test)


METHODS: dict[str, Method] = {
    OURS: ours,
    LONGER: longer,
    EVERYBODY: everybody,
    PAPER: paper,
    PROBE: probe,
    SHUFFLED: shuffled,
}


def outcomes(chances: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per label: credit (1 if right, shared among equal favourites) and log loss."""
    rows = np.arange(len(chosen))
    favourite = chances >= chances.max(axis=1, keepdims=True) - 1e-12
    return favourite[rows, chosen] / favourite.sum(axis=1), -np.log(np.maximum(chances[rows, chosen], 1e-6))


def folds(groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each label's fold. A group lies in one fold, so every group is held out exactly once."""
    distinct, index = np.unique(groups, return_inverse=True)
    return (np.random.default_rng(seed).permutation(len(distinct)) % count)[index]


def evaluate(
    texts: Texts,
    choices: Choices,
    *,
    sizes: Sequence[int] = SIZES,
    seed: int = 0,
    methods: dict[str, Method] = METHODS,
    refine: Callable[[Choices], Texts] | None = None,
    report: Report = silent,
) -> tuple[tuple[Result, ...], Choices]:
    """Results, and the held-out labels they rest on. `refine` makes features from training labels.

    Everybody trains on at most `size` labels, ties included. Ties are not tested, nor are pairs that
    were picked for being hard.
    """
    choices = choices[np.random.default_rng(seed).permutation(len(choices))]
    fold = folds(choices.group, SPLITS, seed)
    tested, found = [], dict[tuple[str, int], list[tuple[np.ndarray, np.ndarray]]]()
    for split in range(SPLITS):
        pool = choices[fold != split]
        held = (fold == split) & (choices.chosen != TIE) & choices.unbiased & np.isin(choices.person, pool.person)
        if not held.any():
            continue
        tested.append(np.flatnonzero(held))
        for step, size in enumerate(sizes):
            report(Progress("Evaluating", split * len(sizes) + step, SPLITS * len(sizes)))
            train = pool[np.concatenate([rows[:size] for rows in pool.by_person().values()])]
            known = refine(train) if refine else texts
            for name, method in methods.items():
                chances = method(known, train, choices[held])
                found.setdefault((name, size), []).append(outcomes(chances, choices.chosen[held]))
    if not tested:
        raise StudioError(
            "There are too few labels to evaluate: somebody must have picked a response on two or more "
            "prompts (or groups). Label more, or import labels."
        )

    test = choices[np.concatenate(tested)]
    estimate = estimator(test, seed)
    joined = {key: np.concatenate(parts, axis=1) for key, parts in found.items()}
    results = tuple(
        Result(name, size, estimate(credit), estimate(loss), estimate(credit - joined[LONGER, size][0]))
        for (name, size), (credit, loss) in joined.items()
    )
    return results, test


def estimator(test: Choices, seed: int) -> Callable[[np.ndarray], Estimate]:
    """The mean over people, with a 95% interval from resampling both people and groups."""
    person, group = (np.unique(ids, return_inverse=True)[1] for ids in (test.person, test.group))
    people, groups = person.max() + 1, group.max() + 1
    cells, cell = np.unique(person * groups + group, return_inverse=True)
    starts = np.searchsorted(cells // groups, np.arange(people))
    rng = np.random.default_rng(seed)
    # The first draw is the data as they are.
    person_draws, group_draws = (
        np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), RESAMPLES)]) for n in (people, groups)
    )

    def per_person(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(cell, values)
        return np.array([np.add.reduceat(draw[cells % groups] * sums, starts) for draw in group_draws])

    counts = per_person(np.ones(len(test)))
    weights = person_draws * (counts > 0)
    usable = weights.sum(axis=1) > 0

    def estimate(values: np.ndarray) -> Estimate:
        means = np.average((per_person(values) / np.maximum(counts, 1))[usable], axis=1, weights=weights[usable])
        low, high = np.percentile(means, [2.5, 97.5])
        return Estimate(float(means[0]), float(low), float(high))

    return estimate
