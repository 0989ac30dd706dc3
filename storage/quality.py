"""Counts that show how carefully each person labelled, and how far people agree."""

from dataclasses import dataclass

import numpy as np

from storage.labels import CHECK_RIGHT
from storage.study import Study


@dataclass(frozen=True)
class Tally:
    labels: int = 0
    skips: int = 0
    median_seconds: float | None = None
    left: int = 0  # Picks of the first of two responses,
    sided: int = 0  # out of this many picks on pairs whose sides this app shuffled.
    consistent: int = 0
    repeats: int = 0
    checks_passed: int = 0
    checks: int = 0


def tallies(study: Study) -> dict[int, Tally]:
    rows = study.rows(
        f"""
        WITH given AS (
            SELECT person_id, set_id, reason, choice, chosen_index, seconds, len(response_ids) AS size,
                   coalesce(response_ids[chosen_index + 1], 0) AS picked
            FROM standing_labels
        ), by_set AS (
            SELECT person_id, count(*) FILTER (choice <> 'skip') AS answers,
                   min(picked) FILTER (choice <> 'skip') = max(picked) FILTER (choice <> 'skip') AS same
            FROM given WHERE reason <> 'check' GROUP BY person_id, set_id
        )
        SELECT person_id, coalesce(labels, 0), coalesce(skips, 0), seconds, "left", sided,
               coalesce(consistent, 0), coalesce(repeats, 0), passed, checks
        FROM (
            SELECT person_id, median(seconds) AS seconds,
                   count(*) FILTER (reason <> 'imported' AND size = 2 AND chosen_index = 0) AS "left",
                   count(*) FILTER (reason <> 'imported' AND size = 2 AND choice = 'pick') AS sided,
                   count(*) FILTER (picked = {CHECK_RIGHT}) AS passed, count(*) FILTER (reason = 'check') AS checks
            FROM given GROUP BY person_id
        ) LEFT JOIN (
            SELECT person_id, count(*) FILTER (answers > 0) AS labels, count(*) FILTER (answers = 0) AS skips,
                   count(*) FILTER (answers > 1 AND same) AS consistent, count(*) FILTER (answers > 1) AS repeats
            FROM by_set GROUP BY person_id
        ) USING (person_id)
        """
    )
    return {person_id: Tally(*counts) for person_id, *counts in rows}


def votes(study: Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the people who count: each set of responses, an outcome (0 for a tie), and how many gave it.

    Outcomes number the responses in the order of their ids, which is the same whichever side they were on.
    """
    table = study.table(
        """
        SELECT set_id, coalesce(list_position(list_sort(response_ids), response_ids[chosen_index + 1]), 0), count(*)
        FROM current_labels l JOIN people p ON p.id = l.person_id
        WHERE choice <> 'skip' AND NOT p.excluded AND p.origin <> 'simulated' GROUP BY ALL
        """
    )
    sets, outcomes, counts = (column.to_numpy() for column in table.columns)
    return sets, outcomes, counts
