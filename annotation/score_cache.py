"""Rate only what the study has no score for, and save as it goes so that stopping loses little."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fast_core.data import Progress, Report, Response, response_id
from fast_core.features import Feature
from fast_core.scoring import Rated
from storage import scores
from storage.study import Study


def cached_scores(
    study: Study,
    features: Sequence[Feature],
    responses: Sequence[Response],
    rate: Callable[[list[Feature], list[Response], Report], Rated],
    device: Callable[[], str],
    chunk: int,
    report: Report,
) -> Rated:
    ids = np.array([response_id(response) for response in responses], dtype=np.int64)
    _, first, place = np.unique(ids, return_index=True, return_inverse=True)
    held = scores.load(study, [feature.key for feature in features], ids[first])
    lacking = np.isnan(held.values)
    done, total = 0, int(lacking.any(axis=1).sum())
    # New responses lack every feature and old ones lack the new features: one pass for each such pattern.
    for pattern in np.unique(lacking[lacking.any(axis=1)], axis=0):
        columns, rows = np.flatnonzero(pattern), np.flatnonzero((lacking == pattern).all(axis=1))
        these = [features[column] for column in columns.tolist()]
        for part in np.split(rows, range(chunk, len(rows), chunk)):
            report(Progress("Scoring responses", done, total))
            rated = rate(these, [responses[i] for i in first[part]], part_of(report, done, len(part), total))
            scores.save(study, [feature.key for feature in these], ids[first[part]], rated, device())
            held.values[np.ix_(part, columns)] = rated.values
            held.cut[part] |= rated.cut
            done += len(part)
    return Rated(held.values[place], held.cut[place])


def part_of(report: Report, done: int, size: int, total: int) -> Report:
    """Present progress on one chunk as progress on the whole."""
    return lambda step: report(
        replace(step, done=done + size * step.done / step.total, total=total) if step.total else step
    )
