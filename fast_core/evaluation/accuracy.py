"""Held-out accuracy of FaRM beside its baselines, on splits by group.

Everything learned from labels, the prior included, is learned again inside each split from that
split's training labels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fast_core.data import Progress, Report, silent
from fast_core.errors import StudioError
from fast_core.reward.bayesian import fit_people
from fast_core.reward.farm import TIE, Z_95, Choices, Gaussian, fit_paper, joined, softmax
from fast_core.reward.population import TIE_MEAN, TIE_PERSONAL, Hyperprior, fit_population

SPLITS = 5
PARTS = 3  # With more, too few pairs lie wholly in one.
NO_GROUP = -1  # Of a label whose responses lie in several parts. It is only trained on.
LARGEST_SHARE = 2 / 3  # Of the labels, that one group may hold.

SIZES = (4, 8, 16, 32)
RESAMPLES = 400
SHARE = (0, 1)  # The least and the most that a label can score,
GAIN = (-1, 1)  # and that one method can gain on another.
PROBE_AXES = 96  # At most, for each person.

OURS = "FaRM (ours)"
LONGER = "the longer one wins"
EVERYBODY = "one model for everybody"
PAPER = "the paper's fit"
PROBE = "probe on raw embeddings"
SHUFFLED = "ours on shuffled labels"


class TooFewLabels(StudioError):
    pass


def regrouped(choices: Choices, seed: int) -> Choices:
    """Give groups to labels that all share one, as they do when a study has a single prompt.

    Responses that are linked by any chain of labels make a group. Where that leaves one group with
    nearly all, the responses are dealt into parts at random.
    """
    if len(np.unique(choices.group)) != 1:
        return choices
    from scipy.sparse import coo_array, csgraph  # It would add a third of a second to every start.

    count = choices.shown.max() + 1
    firsts = choices.shown[:, 0]
    links = firsts.repeat(choices.shown_count), choices.shown[choices.present]
    graph = coo_array((np.ones(len(links[0])), links), shape=(count, count))
    group = csgraph.connected_components(graph, directed=False)[1][firsts]
    if np.bincount(group).max() > LARGEST_SHARE * len(choices):
        part = np.random.default_rng(seed).permutation(count) % PARTS
        is_within = (part[choices.shown] == part[firsts, None]).all(axis=1, where=choices.present)
        group = np.where(is_within, part[firsts], NO_GROUP)
    return replace(choices, group=group)


def fold_of_each(groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each label's fold. A group lies in one fold, so every group is held out exactly once."""
    distinct, group = np.unique(groups, return_inverse=True)
    fold_by_group = np.random.default_rng(seed).permutation(len(distinct)) % count
    return fold_by_group[group]


def splits(choices: Choices, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold, which labels may be trained on, and which are held out."""
    fold = fold_of_each(choices.group, SPLITS, seed)
    for split in range(SPLITS):
        held_out = (fold == split) & (choices.group != NO_GROUP)
        tested = choices.shown[held_out][choices.present[held_out]]
        yield np.isin(choices.shown, tested).sum(axis=1) == 0, held_out


@dataclass(frozen=True)
class Texts:
    """What the methods know of the responses, a row each."""

    z: np.ndarray
    start: Hyperprior
    lengths: np.ndarray
    embeddings: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    """How one method does when everybody trains on up to so many labels."""

    method: str
    labels: int
    accuracy: Estimate
    log_loss: Estimate
    over_longer: Estimate  # Accuracy less that of "the longer one wins", on the same labels.


# From the texts, training labels and test labels to the probability of each response shown in test.
Method = Callable[[Texts, Choices, Choices], np.ndarray]


def for_each_person(test: Choices, predict: Callable[[int, Choices], np.ndarray]) -> np.ndarray:
    """Call `predict` on each person's test labels, and gather the probabilities in order."""
    probabilities = np.zeros(test.shown.shape)
    for person, rows in test.by_person().items():
        probabilities[rows] = predict(person, test[rows])
    return probabilities


def ours(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict by each person's posterior, under a prior learned from the training labels."""
    posteriors = fit_population(texts.z, train, texts.start).fit_each(texts.z, train)
    return for_each_person(
        test, lambda person, labels: posteriors[person].probabilities(texts.z, labels)
    )


def longer(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict the longest response, with a confidence set by how often it won in training."""

    def is_longest(choices: Choices) -> np.ndarray:
        lengths = np.where(choices.present, texts.lengths[choices.shown], -1)
        return lengths == lengths.max(axis=1, keepdims=True)

    picks = train.without_ties()
    picks = picks[is_longest(picks).sum(axis=1) == 1]
    won = is_longest(picks)[np.arange(len(picks)), picks.chosen]
    rivals_beaten = (picks.shown_count - 1)[won].sum()
    losses = (~won).sum()
    odds = max((rivals_beaten + 1) / (losses + 1), 1.01)  # The longest stays the favourite.
    return softmax(is_longest(test) * np.log(odds), test.present)


def everybody(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict by the mean of our profiles, fitted without knowing who gave which label."""
    misnamed = with_names_shuffled(train, seed=0)
    posteriors = fit_population(texts.z, misnamed, texts.start).fit_each(texts.z, misnamed)
    return pooled(posteriors, misnamed).probabilities(texts.z, test)


def pooled(posteriors: Mapping[int, Gaussian], choices: Choices) -> Gaussian:
    """The mean of people's posteriors, each counted once for each of their labels.

    From shuffled names, it has all that a profile gains without being personal. A separate fit for
    everybody is regularised differently, and so can lose to profiles that know nobody.
    """
    people, counts = np.unique(choices.person, return_counts=True)
    ordered = [posteriors[person] for person in people.tolist()]
    return Gaussian(
        mean=np.average([posterior.mean for posterior in ordered], axis=0, weights=counts),
        covariance=np.average(
            [posterior.covariance for posterior in ordered], axis=0, weights=counts
        ),
    )


def with_names_shuffled(choices: Choices, seed: int) -> Choices:
    return replace(choices, person=np.random.default_rng(seed).permutation(choices.person))


def paper(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict by the paper's fit to each person alone."""

    def predict(person: int, labels: Choices) -> np.ndarray:
        posterior = fit_paper(texts.z, train[train.person == person])
        return posterior.probabilities(texts.z, labels)

    return for_each_person(test, predict)


def probe(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict by a ridge-regularised choice model for each person, on the embedding itself."""
    embeddings = texts.embeddings
    # The prior gives a typical response's reward a variance of 2, whatever the embedding's scale.
    mean_square = max(float(np.mean(train[:2000].flat_options(embeddings) ** 2)), 1e-12)
    prior_variance = 2 / (mean_square * embeddings.shape[1])

    # A person's fit lies in the span of what they were shown, far smaller than the embedding. So
    # each presentation of a response gets a row of its own, in the axes of the person who saw it.
    both = joined(train, test)
    is_train = np.arange(len(both)) < len(train)
    rows = np.where(both.present, both.present.cumsum().reshape(both.shown.shape) - 1, -1)
    axes_a_label = int(np.median(train.shown_count)) - 1
    size = min(int(np.bincount(train.person).max()) * axes_a_label, PROBE_AXES)
    reduced = np.zeros((both.present.sum(), size))
    for own in both.by_person().values():
        seen = both[own[is_train[own]]].flat_options(embeddings)[: 2 * PROBE_AXES]
        variances, mixes = np.linalg.eigh(seen @ seen.T)
        axes = (seen.T @ mixes / np.sqrt(np.maximum(variances, 1e-9)))[:, ::-1][:, :size]
        own_rows = rows[own][rows[own] >= 0]
        reduced[own_rows, : axes.shape[1]] = both[own].flat_options(embeddings) @ axes
    both = replace(both, shown=rows)

    prior = Gaussian(
        mean=np.append(np.zeros(size), TIE_MEAN),
        covariance=np.diag(np.append(np.full(size, prior_variance), TIE_PERSONAL**2)),
    )
    posteriors = fit_people(reduced, both[is_train], lambda person: prior)
    return for_each_person(
        both[~is_train], lambda person, labels: posteriors[person].probabilities(reduced, labels)
    )


def shuffled(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Predict by our fit to picks moved to random responses: what learning nothing looks like."""
    random_picks = np.random.default_rng(train.label).integers(train.shown_count)
    chosen = np.where(train.chosen == TIE, TIE, random_picks)
    return ours(texts, replace(train, chosen=chosen), test)


METHODS: dict[str, Method] = {
    OURS: ours,
    LONGER: longer,
    EVERYBODY: everybody,
    PAPER: paper,
    PROBE: probe,
    SHUFFLED: shuffled,
}


def most_labels(choices: Choices, seed: int) -> int:
    """The most labels that anybody has to train on in any split."""
    if not len(choices):
        return 0
    choices = regrouped(choices, seed)
    return max(
        np.bincount(choices.person[train]).max(initial=0).item()
        for train, _ in splits(choices, seed)
    )


def sizes_up_to(most: int) -> list[int]:
    """Doublings from the smallest of SIZES, and then `most` itself."""
    doublings = [SIZES[0] * 2**step for step in range(most.bit_length())]
    return [*(size for size in doublings if size < most), most]


def evaluate(
    texts: Texts,
    choices: Choices,
    *,
    sizes: Sequence[int] = SIZES,
    seed: int = 0,
    methods: dict[str, Method] = METHODS,
    report: Report = silent,
) -> tuple[tuple[Result, ...], Choices]:
    """Cross-validate every method at every size. Returns the results and the labels tested.

    Everybody trains on at most `size` labels, ties included. Ties are not tested, nor are pairs
    that were picked for being hard.
    """
    choices = choices[np.random.default_rng(seed).permutation(len(choices))]
    choices = regrouped(choices, seed)
    testable = (choices.chosen != TIE) & choices.unbiased

    tested_rows = []
    # By method and size, an array for each split.
    credits: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    losses: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    for split, (may_train, in_fold) in enumerate(splits(choices, seed)):
        other_folds = choices[may_train]
        held_out = in_fold & testable & np.isin(choices.person, other_folds.person)
        if not held_out.any():
            continue
        tested_rows.append(np.flatnonzero(held_out))
        test = choices[held_out]
        for step, size in enumerate(sizes):
            report(Progress("Evaluating", split * len(sizes) + step, SPLITS * len(sizes)))
            train = other_folds.first_of_each(size)
            for name, method in methods.items():
                credit, loss = outcomes(method(texts, train, test), test.chosen)
                credits[name, size].append(credit)
                losses[name, size].append(loss)
    if not tested_rows:
        raise TooFewLabels(
            "There are too few labels to evaluate: somebody must have picked a response in two or "
            "more sets that share no response. Label more, or import labels."
        )

    tested = choices[np.concatenate(tested_rows)]
    return _results(credits, losses, estimator(tested, seed)), tested


def outcomes(chances: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's credit (1 if predicted, shared among equal favourites) and its log loss."""
    rows = np.arange(len(chosen))
    favourite = chances >= chances.max(axis=1, keepdims=True) - 1e-12
    credit = favourite[rows, chosen] / favourite.sum(axis=1)
    log_loss = -np.log(np.maximum(chances[rows, chosen], 1e-6))
    return credit, log_loss


def _results(
    credits: dict[tuple[str, int], list[np.ndarray]],
    losses: dict[tuple[str, int], list[np.ndarray]],
    estimate: Callable[..., Estimate],
) -> tuple[Result, ...]:
    """Join the splits, and estimate the figures of each method and size."""
    results = []
    for name, size in credits:
        credit = np.concatenate(credits[name, size])
        baseline_credit = np.concatenate(credits[LONGER, size])
        result = Result(
            method=name,
            labels=size,
            accuracy=estimate(credit, SHARE),
            log_loss=estimate(np.concatenate(losses[name, size])),
            over_longer=estimate(credit - baseline_credit, None if name == LONGER else GAIN),
        )
        results.append(result)
    return tuple(results)


def estimator(test: Choices, seed: int) -> Callable[..., Estimate]:
    """Make a function from a value for each test label to the mean over people.

    Its 95% interval comes from a bootstrap that resamples both people and groups. Every call uses
    the same resamples. Resampling four hits in four gives no interval, so for values with
    `bounds` it is at least as wide as Agresti and Coull's, which adds two values at each bound.
    """
    people, person = np.unique(test.person, return_inverse=True)
    groups, group = np.unique(test.group, return_inverse=True)
    rng = np.random.default_rng(seed)
    person_draws = _bootstrap_counts(len(people), rng)
    group_draws = _bootstrap_counts(len(groups), rng)

    # A cell is one person's labels in one group. Cells are sorted by person.
    cells, cell = np.unique(person * len(groups) + group, return_inverse=True)
    cell_person, cell_group = np.divmod(cells, len(groups))
    first_cells = np.searchsorted(cell_person, np.arange(len(people)))

    def totals(values: np.ndarray) -> np.ndarray:
        """Each person's sum under each resampling of the groups, as (resample, person)."""
        cell_sums = np.bincount(cell, values)
        return np.array(
            [np.add.reduceat(draw[cell_group] * cell_sums, first_cells) for draw in group_draws]
        )

    label_counts = totals(np.ones(len(test)))
    # A resample may leave a person with no label, or even leave nobody.
    person_weights = person_draws * (label_counts > 0)
    usable = person_weights.sum(axis=1) > 0

    def estimate(values: np.ndarray, bounds: tuple[int, int] | None = None) -> Estimate:
        person_means = totals(values) / np.maximum(label_counts, 1)
        means = np.average(person_means[usable], axis=1, weights=person_weights[usable])
        low, high = np.percentile(means, [2.5, 97.5])
        if bounds:
            padded = np.concatenate([values, bounds * 2])
            centre = (means[0] * len(values) + 2 * sum(bounds)) / len(padded)
            margin = Z_95 * padded.std() / np.sqrt(len(padded))
            low, high = np.clip([min(low, centre - margin), max(high, centre + margin)], *bounds)
        return Estimate(value=float(means[0]), low=float(low), high=float(high))

    return estimate


def _bootstrap_counts(count: int, rng: np.random.Generator) -> np.ndarray:
    """How often each resample draws each of `count` things. Row 0 is the data as they are."""
    resamples = rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), resamples])
