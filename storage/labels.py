"""Showings, and the append-only labels given to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from fast_core.data import Choice
from fast_core.reward import TIE, Choices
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
    # The id of its last label, or 0. A vote must quote it, so a stale or repeated one is ignored.
    turn: int
    choice: Choice | None
    chosen_index: int | None
    comment: str


def showings(study: Study, person_id: int) -> list[Showing]:
    records = study.records(
        """
        SELECT s.id, s.response_ids, s.reason, coalesce(l.id, 0) AS turn,
               nullif(l.choice, 'undone') AS choice, l.chosen_index,
               coalesce(l.comment, '') AS comment
        FROM (SELECT * FROM showings WHERE person_id = $1) s
        LEFT JOIN (
            SELECT DISTINCT ON (showing_id) * FROM labels WHERE person_id = $1 ORDER BY id DESC
        ) l ON l.showing_id = s.id
        ORDER BY s.id
        """,
        [person_id],
    )
    return [Showing(**record) for record in records]


def show(study: Study, person_id: int, response_ids: list[int], reason: Reason) -> Showing:
    [(showing_id,)] = study.write(
        "INSERT INTO showings (person_id, set_id, response_ids, reason, shown_at) "
        "VALUES (?, ?, ?, ?, ?) RETURNING id",
        [person_id, set_id(response_ids), response_ids, reason, now()],
    )
    return Showing(
        id=showing_id,
        response_ids=response_ids,
        reason=reason,
        turn=0,
        choice=None,
        chosen_index=None,
        comment="",
    )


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
        "INSERT INTO labels "
        "(person_id, showing_id, choice, chosen_index, comment, seconds, created_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        [person_id, showing_id, choice, chosen_index, comment, seconds, now()],
    )
    return label_id


def choices(study: Study, questionnaire: Questionnaire, person_id: int | None = None) -> Choices:
    """One person's current labels or everybody's, oldest first.

    Skips are left out, and "both bad" is a tie.
    """
    condition = "choice <> 'skip'"
    parameters = []
    if person_id is not None:
        condition += " AND person_id = ?"
        parameters.append(person_id)
    table = study.table(
        f"""
        SELECT response_ids, coalesce(chosen_index, {TIE}) AS chosen, person_id,
               reason NOT IN {PICKED_FOR_DOUBT} AS unbiased, id
        FROM current_labels WHERE {condition}
        ORDER BY showing_id
        """,
        parameters,
    )
    # An import that landed after the questionnaire was read brings labels on responses it lacks.
    id_lists = table["response_ids"].combine_chunks()
    unknown = ~np.isin(pc.list_flatten(id_lists).to_numpy(), questionnaire.ids)
    if unknown.any():
        rows_with_unknown = pc.list_parent_indices(id_lists).to_numpy()[unknown]
        table = table.filter(~np.isin(np.arange(len(table)), rows_with_unknown))
    shown = questionnaire.places(table["response_ids"])
    return Choices(
        shown=shown,
        chosen=table["chosen"].to_numpy(),
        person=table["person_id"].to_numpy(),
        group=questionnaire.groups[shown[:, 0]],
        unbiased=table["unbiased"].to_numpy(),
        label=table["id"].to_numpy(),
    )


def texts_of(questionnaire: Questionnaire, response_ids: Sequence[int]) -> tuple[str, ...]:
    places = [questionnaire.place[response_id] for response_id in response_ids]
    return tuple(questionnaire.responses[place].text for place in places)
