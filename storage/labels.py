"""Presentations, the append-only labels on them, and the choices and counts read from those."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from fast_core.data import Choice
from fast_core.reward.farm import TIE, Choices
from storage.questions import Questionnaire, set_id
from storage.study import Study, now

Reason = Literal["random", "chosen", "fixed", "repeated", "check", "imported"]
IN_APP = ("random", "chosen", "fixed", "repeated")  # The reasons that an export can give.
# A label on a pair that was chosen for being hard is no fair test of a profile. A repeat is as fair
# as the presentation that it repeats.
FAIR = ("random", "fixed")
_UNBIASED = f"""
    reason NOT IN ('chosen', 'repeated') OR (reason = 'repeated' AND (person_id, set_id) IN (
        SELECT (person_id, set_id) FROM presentations WHERE reason IN {FAIR}
    ))
"""
# An attention check shows two fixed texts that are no part of the questionnaire.
CHECK_RIGHT, CHECK_WRONG = -1, -2
_COUNTED = (
    "response_ids[1] NOT IN (FROM retired_responses) "
    "AND presentation_id NOT IN (FROM undone_presentations)"
)


@dataclass(frozen=True, slots=True)
class Label:
    """One click. `annotation/labelling/rules.py` says what a run of them means."""

    choice: Choice | Literal["undone"]
    chosen_index: int | None = None
    comment: str = ""
    seconds: float | None = None
    amends: bool = False  # Whether it changed an answer that stood.
    undoes: int | None = None  # The id of the label that it takes back.
    id: int = 0  # Until it is stored.


_NO_LABEL = Label("undone")


@dataclass(frozen=True)
class Presentation:
    """What a person was shown, with every label that they gave it, oldest first."""

    id: int
    response_ids: list[int]
    reason: Reason
    labels: tuple[Label, ...] = ()

    @cached_property
    def set_id(self) -> int:
        return set_id(self.response_ids)

    @cached_property
    def last(self) -> Label:
        return self.labels[-1] if self.labels else _NO_LABEL

    @cached_property
    def turn(self) -> int:
        """The id of its last label, or 0. A vote must quote it."""
        return self.last.id

    @cached_property
    def choice(self) -> Choice | None:
        return None if self.last.choice == "undone" else self.last.choice

    @property
    def chosen_index(self) -> int | None:
        return self.last.chosen_index

    @property
    def comment(self) -> str:
        return self.last.comment

    @cached_property
    def in_force(self) -> tuple[Label, ...]:
        """The answer and the changes to it that have not been undone."""
        clicks: list[Label] = []
        for label in self.labels:
            if label.choice == "undone":
                clicks.clear()
            elif label.undoes:
                clicks.pop()
            else:
                clicks.append(label)
        return tuple(clicks)


def presentations(
    study: Study, person_id: int, presentation_id: int | None = None
) -> list[Presentation]:
    """A person's presentations, oldest first, or just the one with this id."""
    wanted = {"person": person_id, "presentation": presentation_id}
    by_presentation = defaultdict(list)
    with study.cursor() as cursor:
        cursor.execute(
            "SELECT presentation_id, choice, chosen_index, comment, seconds, amends, undoes, id "
            "FROM labels WHERE person_id = $person "
            "AND ($presentation IS NULL OR presentation_id = $presentation) "
            "ORDER BY id",
            wanted,
        )
        for labelled, *fields in cursor.fetchall():
            by_presentation[labelled].append(Label(*fields))
        cursor.execute(
            "SELECT id, response_ids, reason FROM presentations "
            "WHERE person_id = $person AND ($presentation IS NULL OR id = $presentation) "
            "AND NOT withdrawn "
            "AND NOT list_has_any(response_ids, ARRAY(FROM undone_responses)) ORDER BY id",
            wanted,
        )
        return [
            Presentation(id_, response_ids, reason, tuple(by_presentation[id_]))
            for id_, response_ids, reason in cursor.fetchall()
        ]


def show(study: Study, chosen: Mapping[int, tuple[list[int], Reason]]) -> dict[int, Presentation]:
    """Store what each of these people is shown next, and why. It is one transaction."""
    columns: dict[str, list] = {
        "person_id": list(chosen),
        "set_id": [set_id(response_ids) for response_ids, _ in chosen.values()],
        "response_ids": [response_ids for response_ids, _ in chosen.values()],
        "reason": [reason for _, reason in chosen.values()],
        "shown_at": [now()] * len(chosen),
    }
    ids = _append(study, "presentations", columns)
    return {person: Presentation(ids[person], *chosen[person]) for person in chosen}


def add(study: Study, given: Mapping[int, tuple[Presentation, Label]]) -> dict[int, Label]:
    """Store a label of each of these people's in one transaction, and return them with ids."""
    columns: dict[str, list] = {
        "person_id": list(given),
        "presentation_id": [presentation.id for presentation, _ in given.values()],
        "created_at": [now()] * len(given),
    }
    for name in ("choice", "chosen_index", "comment", "seconds", "amends", "undoes"):
        columns[name] = [getattr(label, name) for _, label in given.values()]
    ids = _append(study, "labels", columns)
    return {person: replace(label, id=ids[person]) for person, (_, label) in given.items()}


def _append(study: Study, table: str, columns: Mapping[str, list]) -> dict[int, int]:
    """Add a row for each of some people, and return the rows' ids by person."""
    values = ", ".join(["unnest(?)"] * len(columns))
    query = f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} RETURNING person_id, id"
    return dict(study.write(query, list(columns.values())))


def choices(study: Study, questionnaire: Questionnaire, person_id: int | None = None) -> Choices:
    """One person's current labels or everybody's, oldest first.

    Skips and labels on retired questions are left out, and "both bad" is a tie.
    """
    condition = f"choice <> 'skip' AND {_COUNTED}"
    parameters = []
    if person_id is not None:
        condition += " AND person_id = ?"
        parameters.append(person_id)
    table = study.table(
        f"""
        SELECT response_ids, coalesce(chosen_index, {TIE}) AS chosen, person_id,
               ({_UNBIASED}) AS unbiased, id
        FROM current_labels WHERE {condition}
        ORDER BY presentation_id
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


@dataclass(frozen=True)
class Tally:
    """Counts that show how carefully one person labelled."""

    labels: int = 0
    in_study: int = 0  # Of those, the ones on questions that are still asked. A quota counts these.
    skips: int = 0
    median_seconds: float | None = None
    left: int = 0  # Picks of the first of two responses,
    sided: int = 0  # out of this many picks on pairs whose sides this app shuffled.
    consistent: int = 0
    repeats: int = 0
    checks_passed: int = 0  # By the first answer to each, which no undo takes back.
    checks: int = 0


def tallies(study: Study, not_asked: Sequence[int] = ()) -> dict[int, Tally]:
    """The tally of everybody who has labelled, by person. `not_asked` holds responses' ids."""
    records = study.records(
        f"""
        WITH standing AS (
            SELECT id, person_id, set_id, reason, choice, chosen_index, seconds, yields,
                   reason <> 'imported' AND len(response_ids) = 2 AS shuffled_pair,
                   response_ids[1] IN (SELECT unnest(?::BIGINT[])) AS not_asked,
                   coalesce(response_ids[chosen_index + 1], 0) AS picked
            FROM standing_labels WHERE {_COUNTED}
        ), by_set AS (
            SELECT person_id,
                   bool_or(not_asked) AS not_asked,
                   arg_max(choice, (NOT yields, id)) <> 'skip' AS answered,
                   count(*) FILTER (choice <> 'skip') AS answers,
                   min(picked) FILTER (choice <> 'skip')
                       = max(picked) FILTER (choice <> 'skip') AS same
            FROM standing WHERE reason <> 'check' GROUP BY person_id, set_id
        ), first_answers AS (
            SELECT s.person_id, arg_min(coalesce(response_ids[chosen_index + 1], 0), l.id) AS picked
            FROM presentations s JOIN labels l ON l.presentation_id = s.id
            WHERE reason = 'check' GROUP BY s.person_id, s.id
        ), check_counts AS (
            SELECT person_id, count(*) FILTER (picked = {CHECK_RIGHT}) AS checks_passed,
                   count(*) AS checks
            FROM first_answers GROUP BY person_id
        ), label_counts AS (
            SELECT person_id,
                   median(seconds) AS median_seconds,
                   count(*) FILTER (shuffled_pair AND chosen_index = 0) AS "left",
                   count(*) FILTER (shuffled_pair AND choice = 'pick') AS sided
            FROM standing GROUP BY person_id
        ), set_counts AS (
            SELECT person_id,
                   count(*) FILTER (answered) AS labels,
                   count(*) FILTER (answered AND NOT not_asked) AS in_study,
                   count(*) FILTER (NOT answered) AS skips,
                   count(*) FILTER (answers > 1 AND same) AS consistent,
                   count(*) FILTER (answers > 1) AS repeats
            FROM by_set GROUP BY person_id
        )
        FROM label_counts
        FULL JOIN set_counts USING (person_id) FULL JOIN check_counts USING (person_id)
        """,
        [list(not_asked)],
    )
    by_person = {}
    for record in records:
        person_id = record.pop("person_id")
        by_person[person_id] = Tally(**{name: n for name, n in record.items() if n is not None})
    return by_person


def votes(study: Study) -> tuple[np.ndarray, ...]:
    """Each set of responses, an outcome (0 for a tie), how many who count gave it, and its size.

    Outcomes number the responses in the order of their ids, which is the same on either side.
    """
    table = study.table(
        f"""
        SELECT set_id,
               coalesce(list_position(list_sort(response_ids), response_ids[chosen_index + 1]), 0)
                   AS outcome,
               count(*) AS votes, len(response_ids) AS size
        FROM current_labels l JOIN people p ON p.id = l.person_id
        WHERE choice <> 'skip' AND NOT p.excluded AND p.origin <> 'simulated' AND {_COUNTED}
        GROUP BY ALL
        """
    )
    return tuple(column.to_numpy() for column in table.columns)
