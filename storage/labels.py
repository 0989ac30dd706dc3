"""Showings, and the append-only labels given to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from fast_core.data import Choice
from fast_core.reward.farm import TIE, Choices
from storage.questions import Questionnaire, set_id
from storage.study import Study, now

Reason = Literal["random", "chosen", "fixed", "repeated", "check", "imported"]
PICKED_FOR_DOUBT = ("chosen", "repeated")  # Labels on these are no fair test of a profile.
# An attention check shows two fixed texts that are no part of the questionnaire.
CHECK_RIGHT, CHECK_WRONG = -1, -2


@dataclass(frozen=True, slots=True)
class Showing:
    """What a person was shown, with their last word on it."""

    id: int
    response_ids: list[int]
    reason: Reason
    turn: int  # The id of its last label, or 0. A vote must quote it, so a stale or repeated one is ignored.
    choice: Choice | None
    chosen_index: int | None
    comment: str


def showings(study: Study, person_id: int) -> list[Showing]:
    rows = study.rows(
        """
        SELECT s.id, s.response_ids, s.reason, coalesce(l.id, 0), nullif(l.choice, 'undone'), l.chosen_index,
               coalesce(l.comment, '')
        FROM (SELECT * FROM showings WHERE person_id = $1) s
        LEFT JOIN (SELECT DISTINCT ON (showing_id) * FROM labels WHERE person_id = $1 ORDER BY id DESC) l
          ON l.showing_id = s.id
        ORDER BY s.id
        """,
        [person_id],
    )
    return [Showing(*row) for row in rows]


def show(study: Study, person_id: int, response_ids: list[int], reason: Reason) -> Showing:
    [(showing_id,)] = study.write(
        "INSERT INTO showings (person_id, set_id, response_ids, reason, shown_at) VALUES (?, ?, ?, ?, ?) RETURNING id",
        [person_id, set_id(response_ids), response_ids, reason, now()],
    )
    return Showing(showing_id, response_ids, reason, 0, None, None, "")


def add(
    study: Study,
    person_id: int,
    showing_id: int,
    choice: Choice | Literal["undone"],
    chosen_index: int | None = None,
    comment: str = "",
    seconds: float | None = None,
) -> int:
    [(label_id,)] = study.write(
        "INSERT INTO labels (person_id, showing_id, choice, chosen_index, comment, seconds, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        [person_id, showing_id, choice, chosen_index, comment, seconds, now()],
    )
    return label_id


def choices(study: Study, questionnaire: Questionnaire, person_id: int | None = None) -> Choices:
    """The current labels of one person or of everybody, skips aside, oldest first. "Both bad" is a tie."""
    table = study.table(
        f"""
        SELECT response_ids, coalesce(chosen_index, {TIE}) AS chosen, person_id,
               reason NOT IN {PICKED_FOR_DOUBT} AS unbiased, id
        FROM current_labels WHERE choice <> 'skip' {"" if person_id is None else "AND person_id = ?"}
        ORDER BY showing_id
        """,
        [] if person_id is None else [person_id],
    )
    # An import that landed after the questionnaire was read brings labels on responses it lacks.
    lists = table.column(0).combine_chunks()
    strange = ~np.isin(pc.list_flatten(lists).to_numpy(), questionnaire.ids)
    if strange.any():
        table = table.filter(~np.isin(np.arange(len(table)), pc.list_parent_indices(lists).to_numpy()[strange]))
    shown = questionnaire.places(table.column(0))
    chosen, person, unbiased, label = (column.to_numpy() for column in table.columns[1:])
    return Choices(shown, chosen, person, questionnaire.groups[shown[:, 0]], unbiased, label)


def texts_of(questionnaire: Questionnaire, response_ids: Sequence[int]) -> tuple[str, ...]:
    return tuple(questionnaire.responses[questionnaire.place[response_id]].text for response_id in response_ids)
