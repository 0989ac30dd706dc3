"""Store an import's labels: whose they are, which are new, and which stored ones they replace.

The last import has the last word, but a row that the study has seen never overrules a later click.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fast_core.data import Row, content_id
from storage import edits, erasing, metadata, people
from storage.batches import Label
from storage.database import Cursor, insert
from storage.files.rows import as_name
from storage.labels import IN_APP
from storage.study import now


@dataclass
class LabelCounts:
    labels: int = 0  # New ones, and likewise:
    people: int = 0
    known: int = 0  # Rows that changed nothing.
    repeats: int = 0  # New labels on a pair that the same person labels again further down.
    replaced: int = 0  # Stored labels that now give way to another.
    withdrawn: int = 0  # Stored labels that withdrawn rows took back.
    outdated: int = 0  # Rows that a later click in the app overrules.
    excluded: int = 0  # People.
    ratings: int = 0  # New feedback on single answers, which is no label.
    statements: int = 0
    private: int = 0  # New labels, ratings and statements that only their person sees.
    erased: list[str] = field(default_factory=list)  # Names whose rows were left out.
    renamed: dict[str, str] = field(default_factory=dict)  # New people whose name was taken.


class _Owner(NamedTuple):
    id: int
    key: str  # Stands for them in the ids of their rows.


class _Stored(NamedTuple):
    """What the study holds of one person on one set of responses."""

    clicked: bool  # Whether the last word was given in the app.
    row_id: int | None  # This and the rest are of the current label, if there is one.
    answer: tuple[str | None, int | None]
    comment: str


def add(
    cursor: Cursor, labels: Sequence[Label], origin: people.Origin, number: int | None
) -> LabelCounts:
    """Add labels and, if their import has a number, note that it stated them."""
    counts = LabelCounts()
    clicks = _clicks(cursor) if any(one.row.kept and one.clicked_at for one in labels) else {}
    in_app = {
        label.name: _Owner(person, f"\0{person}")
        for label in (labels if clicks else ())
        for person, _ in clicks.get(label.click, ())
    }
    counts.erased = erasing.erased_among(
        cursor, (one.click for one in labels if one.name not in in_app)
    )
    if erased := set(counts.erased):
        labels = [label for label in labels if label.name not in erased]
    given = [label for label in labels if label.row.choice]

    owners = _imported_people(cursor, origin) | in_app
    names = dict.fromkeys(label.name for label in labels)
    stored = _stored(cursor, {owners[name].id for name in names if name in owners})
    _insert_people(cursor, (one.name for one in given if one.name not in owners), origin, counts)
    owners = _imported_people(cursor, origin) | owners

    stated = _by_row_id(given, owners)
    known = _known_row_ids(cursor) if stored else set()
    withdrawn = _settle(stated, owners, stored, known, clicks, counts)
    withdrawn += _taken_back(labels, owners, stored, clicks, counts)
    edits.apply(
        cursor, "withdrawn", dict.fromkeys(_presentations(cursor, withdrawn), "true"), number
    )
    new = {row_id: stated[row_id] for row_id in stated if row_id not in known} if known else stated
    counts.repeats = len(new) - len({(label.name, label.item.set_id) for label in new.values()})
    _insert_labels(cursor, new, owners)
    if number:
        _insert_statements(cursor, number, stated, owners)

    marked = {owners[name].id for row, name, _ in given if row.kept and row.kept.excluded}
    counts.excluded = edits.apply(cursor, "excluded", dict.fromkeys(marked, "true"), number)
    counts.labels = len(new)
    counts.known = len(given) - len(new)
    return counts


# Whose they are

_Clicks = dict[tuple[str, int, str], list[tuple[int, tuple[str, int | None]]]]


def _clicks(cursor: Cursor) -> _Clicks:
    """Each click's person and answer, by the name, the set and the time that an export gives it.

    A name alone proves nothing, as anybody may type any name in a browser.
    """
    cursor.execute(
        """
        SELECT p.name, s.set_id, date_trunc('second', l.created_at), p.id, l.choice,
               s.response_ids[l.chosen_index + 1]
        FROM labels l JOIN presentations s ON s.id = l.presentation_id
        JOIN people p ON p.id = l.person_id
        WHERE s.row_id IS NULL
        """
    )
    clicks: _Clicks = defaultdict(list)
    for name, set_id, time, person, choice, picked in cursor.fetchall():
        clicks[as_name(name), set_id, time.isoformat()].append((person, (choice, picked)))
    return clicks


def _imported_people(cursor: Cursor, origin: people.Origin) -> dict[str, _Owner]:
    """People by what their files called them or, failing that, by what an export calls them."""
    cursor.execute(
        "SELECT id, name, imported_as FROM people "
        "WHERE (origin = 'simulated') = ? AND imported_as IS NOT NULL",
        [origin == "simulated"],
    )
    owners = {name: _Owner(person, key) for person, name, key in cursor.fetchall()}
    by_key = {owner.key: owner for owner in owners.values()}
    return owners | {as_name(key): owner for key, owner in by_key.items()} | by_key


def people_called(cursor: Cursor, names: Iterable[str], counts: LabelCounts) -> dict[str, int]:
    """The id of everybody whom a file can name, after adding any of these who is new."""
    known = _imported_people(cursor, "imported")
    _insert_people(cursor, (name for name in names if name not in known), "imported", counts)
    return {name: owner.id for name, owner in _imported_people(cursor, "imported").items()}


def _insert_people(
    cursor: Cursor, names: Iterable[str], origin: people.Origin, counts: LabelCounts
) -> None:
    taken = people.names(cursor)
    unique = {name: people.unique_name(name, taken) for name in dict.fromkeys(names)}
    size = len(unique)
    counts.people += size
    counts.renamed |= {name: shown for name, shown in unique.items() if name != shown}
    columns = {
        "name": list(unique.values()),
        "imported_as": list(unique),
        "secret": [people.new_secret() for _ in unique],
        "role": pa.repeat("annotator", size),
        "origin": pa.repeat(origin, size),
        "created_at": pa.repeat(now(), size),
    }
    insert(cursor, "people", columns)


# What they change

_Key = tuple[int, int]  # A person and a set of responses.


def _stored(cursor: Cursor, person_ids: set[int]) -> dict[_Key, _Stored]:
    cursor.execute(
        """
        SELECT last.person_id, last.set_id, coalesce(clicked, false), row_id, choice,
               c.response_ids[chosen_index + 1], comment
        FROM (
            SELECT l.person_id, set_id,
                   arg_max(row_id IS NULL OR created_at > shown_at, l.id)
                       FILTER (NOT withdrawn) AS clicked
            FROM labels l JOIN presentations s ON s.id = presentation_id
            WHERE l.person_id IN (SELECT unnest(?::INTEGER[])) GROUP BY ALL
        ) last
        LEFT JOIN current_labels c USING (person_id, set_id)
        LEFT JOIN presentations s ON s.id = c.presentation_id
        """,
        [list(person_ids)],
    )
    return {
        (person, set_id): _Stored(clicked, row_id, (choice, picked), comment)
        for person, set_id, clicked, row_id, choice, picked, comment in cursor.fetchall()
    }


def _known_row_ids(cursor: Cursor) -> set[int]:
    cursor.execute("SELECT row_id FROM presentations WHERE row_id IS NOT NULL")
    return set(cursor.fetchnumpy()["row_id"].tolist())


def _statement(label: Label, owners: dict[str, _Owner]) -> str:
    """Who said what of which responses. With a count, it is the row's id."""
    choice, picked = label.answer
    return f"{owners[label.name].key}\0{label.item.set_id}\0{choice}\0{picked}"


def _by_row_id(labels: Iterable[Label], owners: dict[str, _Owner]) -> dict[int, Label]:
    repeats = Counter[int]()  # So that "A, then B, then A again" does not end on B.
    by_row_id: dict[int, Label] = {}
    for label in labels:
        statement = _statement(label, owners)
        if (row_id := content_id(statement, 1)) in by_row_id:
            repeats[row_id] += 1
            row_id = content_id(statement, 1 + repeats[row_id])
        by_row_id[row_id] = label
    return by_row_id


def _settle(
    stated: dict[int, Label],
    owners: dict[str, _Owner],
    stored: dict[_Key, _Stored],
    known: set[int],
    clicks: _Clicks,
    counts: LabelCounts,
) -> list[_Key]:
    """Change `stated` so that adding its unknown rows leaves the right label current.

    Return where it corrects a click.
    """
    rows_of: dict[_Key, list[int]] = defaultdict(list)
    for row_id, label in stated.items() if stored else ():
        if (key := (owners[label.name].id, label.item.set_id)) in stored:
            rows_of[key].append(row_id)

    corrected = []
    for key, row_ids in rows_of.items():
        current, last = stored[key], stated[row_ids[-1]]
        agrees = last.answer == current.answer and last.row.comment in ("", current.comment)
        were_seen = all(
            row_id in known
            or (key[0], stated[row_id].answer) in clicks.get(stated[row_id].click, ())
            for row_id in row_ids
        )
        if current.clicked and (agrees or were_seen):
            counts.outdated += not agrees
            for row_id in set(row_ids) - known:
                del stated[row_id]
        elif current.row_id and agrees and were_seen:
            stated[current.row_id] = stated.pop(row_ids[-1])
        else:
            counts.replaced += bool(current.answer[0]) and not agrees
            corrected += [key] * current.clicked
            if row_ids[-1] in known:  # It is said once more, so that it is the latest.
                ids = (content_id(_statement(last, owners), times) for times in count(1))
                unused = next(one for one in ids if one not in known and one not in stated)
                stated[unused] = stated.pop(row_ids[-1])
    return corrected


def _taken_back(
    labels: Sequence[Label],
    owners: dict[str, _Owner],
    stored: dict[_Key, _Stored],
    clicks: _Clicks,
    counts: LabelCounts,
) -> list[_Key]:
    """Where a withdrawn row is all that the import says, and a stored label must go."""
    withdrawn = {
        (owners[label.name].id, label.item.set_id): label
        for label in labels
        if label.row.withdrawn and label.name in owners
    }
    for row, name, item in labels if withdrawn else ():
        if row.choice:
            withdrawn.pop((owners[name].id, item.set_id), None)
    standing = [key for key in withdrawn if key in stored and stored[key].answer[0]]
    going = [key for key in standing if not stored[key].clicked or withdrawn[key].click in clicks]
    counts.withdrawn = len(going)
    counts.outdated += len(standing) - len(going)
    return going


def _presentations(cursor: Cursor, keys: Sequence[_Key]) -> list[int]:
    cursor.execute(
        "SELECT id FROM presentations WHERE (person_id, set_id) IN "
        "(SELECT (unnest(?::INTEGER[]), unnest(?::BIGINT[])))",
        [[person for person, _ in keys], [set_id for _, set_id in keys]],
    )
    return [presentation for (presentation,) in cursor.fetchall()]


def _reason(row: Row) -> str:
    """Why a pair was shown, if our own export says so. Held-out figures depend on it."""
    columns = row.kept.of_row if row.kept else {}
    is_ours = "labelled_at" in columns and columns.get("reason") in IN_APP
    return str(columns["reason"]) if is_ours else "imported"


def _next_ids(cursor: Cursor, sequence: str, size: int) -> np.ndarray:
    cursor.execute(f"SELECT nextval('{sequence}') AS id FROM range(?)", [size])
    return np.sort(cursor.fetchnumpy()["id"])


def _insert_labels(cursor: Cursor, by_row_id: dict[int, Label], owners: dict[str, _Owner]) -> None:
    labels = by_row_id.values()
    times = pa.repeat(now(), len(labels))
    presentation_ids = _next_ids(cursor, "showing_ids", len(labels))
    person_ids = pa.array([owners[label.name].id for label in labels], pa.int32())
    presentation_columns = {
        "id": presentation_ids,
        "person_id": person_ids,
        "set_id": [label.item.set_id for label in labels],
        "response_ids": [label.item.response_ids for label in labels],
        "reason": [_reason(label.row) for label in labels],
        "row_id": list(by_row_id),
        "shown_at": times,
    }
    insert(cursor, "presentations", presentation_columns)
    label_columns = {
        "id": _next_ids(cursor, "label_ids", len(labels)),
        "person_id": person_ids,
        "presentation_id": presentation_ids,
        "choice": [label.row.choice for label in labels],
        "chosen_index": [label.row.chosen_index for label in labels],
        "comment": [label.row.comment for label in labels],
        "created_at": times,
    }
    insert(cursor, "labels", label_columns)


def _insert_statements(
    cursor: Cursor, number: int, stated: dict[int, Label], owners: dict[str, _Owner]
) -> None:
    columns = {
        "import_id": pa.repeat(number, len(stated)),
        "person_id": [owners[label.name].id for label in stated.values()],
        "row_id": list(stated),
    }
    if any(label.row.kept for label in stated.values()):
        columns["kept"] = [metadata.dump_label(row, item) for row, _, item in stated.values()]
    insert(cursor, "import_labels", columns)
