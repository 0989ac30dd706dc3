"""What a person's clicks mean. These functions read a history, and store nothing.

1. A set of responses has one current label: the last answer given to it.
2. Skipping a repeat when it is asked is no answer, so the earlier one stands. Changing a label to a
   skip withdraws it.
3. Undo takes back the last click that still stands. That of a change brings back the label before
   it, and any other puts the pair back on screen with its comment.
4. A click quotes what its page showed. If that is out of date, nothing is stored, and the click
   counts as saved only if the study holds just what it asks for, as after a lost reply.
5. A vote from somebody who gave only a worker id is taken only on a pair with no answer.

The view `current_labels` is the first two in SQL. `rows` are a history's: see `history.ROW`.
"""

from dataclasses import replace

import numpy as np

from storage.labels import Label, Presentation


def _yields(rows: np.ndarray) -> np.ndarray:
    """Which are repeats that were skipped when they were asked."""
    return (rows["reason"] == b"repeated") & (rows["choice"] == b"skip") & ~rows["amends"]


def current(rows: np.ndarray) -> np.ndarray:
    """Which presentations hold their set's current label."""
    labelled = (rows["choice"] != b"") & (rows["reason"] != b"check")
    order = np.lexsort((rows["turn"], ~_yields(rows), labelled, rows["set"]))
    sets = rows["set"][order]
    last_of_set = np.ones(len(rows), dtype=bool)
    last_of_set[order[:-1]] = sets[:-1] != sets[1:]
    return labelled & last_of_set


def is_superseded(rows: np.ndarray, presentation: Presentation) -> bool:
    """Whether a presentation's label has given way to another's. Two skips are one and the same."""
    if presentation.choice is None or presentation.reason == "check":
        return False
    alike = rows[rows["set"] == presentation.set_id]
    if len(alike) == 1:
        return False
    [holder] = alike[current(alike)]
    both_skips = presentation.choice == "skip" and holder["choice"] == b"skip"
    return bool(holder["id"] != presentation.id) and not both_skips


def takes_vote(rows: np.ndarray, presentation: Presentation, turn: int) -> bool:
    return turn == presentation.turn and not is_superseded(rows, presentation)


def already_holds(rows: np.ndarray, presentation: Presentation, label: Label) -> bool:
    """Whether storing this label would change nothing that the person can see."""
    last = presentation.last
    same = (last.choice, last.chosen_index, last.comment) == (
        label.choice,
        label.chosen_index,
        label.comment,
    )
    yields = presentation.id in rows["id"][_yields(rows)]
    return same and (yields or not is_superseded(rows, presentation))


def undoable(rows: np.ndarray) -> tuple[int, int]:
    """The presentation with the last click that still stands, and that label's id, or else 0."""
    if not len(rows):
        return 0, 0
    row = rows[rows["undoable"].argmax()]
    return int(row["id"]), int(row["undoable"])


def undoing(presentation: Presentation) -> Label:
    """The row that takes back a presentation's last click."""
    *earlier, last = presentation.in_force
    if earlier:
        return replace(earlier[-1], undoes=last.id)
    return Label("undone", comment=last.comment, undoes=last.id)


def just_undone(rows: np.ndarray, label_id: int) -> np.void | None:
    """The row on which the person's very last click undid this label, if it did."""
    if not (len(rows) and label_id):
        return None
    latest = rows[rows["turn"].argmax()]
    return latest if int(latest["undoes"]) == label_id else None
