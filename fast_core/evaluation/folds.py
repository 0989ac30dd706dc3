"""Split labels so that no response which is tested on has been trained on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fast_core.reward.farm import Choices

SPLITS = 5
PARTS = 3  # With more, too few pairs lie wholly in one.
NO_GROUP = -1  # Of a label whose responses lie in several parts. It is only trained on.
LARGEST_SHARE = 2 / 3  # Of the labels, that one group may hold.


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


def folds(groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each label's fold. A group lies in one fold, so every group is held out exactly once."""
    distinct, group = np.unique(groups, return_inverse=True)
    fold_by_group = np.random.default_rng(seed).permutation(len(distinct)) % count
    return fold_by_group[group]


def splits(choices: Choices, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold, which labels may be trained on, and which are held out."""
    fold = folds(choices.group, SPLITS, seed)
    for split in range(SPLITS):
        held_out = (fold == split) & (choices.group != NO_GROUP)
        tested = choices.shown[held_out][choices.present[held_out]]
        yield np.isin(choices.shown, tested).sum(axis=1) == 0, held_out
