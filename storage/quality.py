"""Counts that show how carefully each person labelled, and how far people agree."""

from dataclasses import dataclass

import numpy as np

from storage.labels import CHECK_RIGHT
from storage.study import Study


@dataclass(frozen=True)
class Tally:
    """Counts that show how carefully one person labelled."""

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
    """The tally of everybody who has labelled, by person."""
    records = study.records(
        f"""
        WITH standing AS (
            SELECT person_id, set_id, reason, choice, chosen_index, seconds,
                   reason <> 'imported' AND len(response_ids) = 2 AS shuffled_pair,
                   coalesce(response_ids[chosen_index + 1], 0) AS picked
            FROM standing_labels
        ), by_set AS (
            SELECT person_id,
                   count(*) FILTER (choice <> 'skip') AS answers,
                   min(picked) FILTER (choice <> 'skip')
                       = max(picked) FILTER (choice <> 'skip') AS same
            FROM standing WHERE reason <> 'check' GROUP BY person_id, set_id
        ), label_counts AS (
            SELECT person_id,
                   median(seconds) AS median_seconds,
                   count(*) FILTER (shuffled_pair AND chosen_index = 0) AS "left",
                   count(*) FILTER (shuffled_pair AND choice = 'pick') AS sided,
                   count(*) FILTER (picked = {CHECK_RIGHT}) AS checks_passed,
                   count(*) FILTER (reason = 'check') AS checks
            FROM standing GROUP BY person_id
        ), set_counts AS (
            SELECT person_id,
                   count(*) FILTER (answers > 0) AS labels,
                   count(*) FILTER (answers = 0) AS skips,
                   count(*) FILTER (answers > 1 AND same) AS consistent,
                   count(*) FILTER (answers > 1) AS repeats
            FROM by_set GROUP BY person_id
        )
        SELECT person_id, median_seconds, "left", sided, checks_passed, checks,
               coalesce(labels, 0) AS labels, coalesce(skips, 0) AS skips,
               coalesce(consistent, 0) AS consistent, coalesce(repeats, 0) AS repeats
        FROM label_counts LEFT JOIN set_counts USING (person_id)
        """
    )
    by_person = {}
    for record in records:
        person_id = record.pop("person_id")
        by_person[person_id] = Tally(**record)
    return by_person


def votes(study: Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each set of responses, an outcome (0 for a tie), and how many people who count gave it.

    Outcomes number the responses in the order of their ids, which is the same on either side.
    """
    table = study.table(
        """
        SELECT set_id,
               coalesce(list_position(list_sort(response_ids), response_ids[chosen_index + 1]), 0)
                   AS outcome,
               count(*) AS votes
        FROM current_labels l JOIN people p ON p.id = l.person_id
        WHERE choice <> 'skip' AND NOT p.excluded AND p.origin <> 'simulated' GROUP BY ALL
        """
    )
    return table["set_id"].to_numpy(), table["outcome"].to_numpy(), table["votes"].to_numpy()
