"""Store the rest of a researcher's rows, and find it again for a question, a response or a label.

What came in one person's row stays with their label, and is erased with it. Only the row's id, the
models and the columns about the question are shared with other people's labels.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from fast_core.data import Columns, Metadata, Row
from storage.batches import Item
from storage.files.conversations import parsed
from storage.files.metadata import MODEL
from storage.study import Study

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def _dump(*parts: object) -> str:
    return _ENCODER.encode(parts).encode(errors="replace").decode()  # For half a character.


def own_ids(item: Item) -> list[str]:
    return list(dict.fromkeys(row.kept.id for row in item.rows if row.kept and row.kept.id))


def about(row: Row, position: int) -> Columns:
    """What a row keeps about one of its responses."""
    return row.kept.of_responses[position] if row.kept else {}


def dump_label(row: Row, item: Item) -> str | None:
    if row.kept is None:
        return None
    columns = row.kept.of_question | row.kept.of_row
    return _dump(columns, item.response_ids, row.kept.of_responses)


def dump_item(item: Item) -> str | None:
    """What an item's rows say that is nobody's own."""
    every = [row.kept for row in item.rows if row.kept]
    if not every:
        return None
    has_one_id = len({kept.id for kept in every}) == 1
    of_question: Columns = {}
    of_row: Columns = {}
    of_responses: list[Columns] = [{} for _ in item.response_ids]
    for kept in every:
        of_question |= kept.of_question
        if not kept.is_personal:
            of_row |= kept.of_row
        elif has_one_id and kept.id_column in kept.of_row:
            of_row[kept.id_column] = kept.of_row[kept.id_column]
        for shared, columns in zip(of_responses, kept.of_responses, strict=True):
            if not kept.is_personal:
                shared |= columns
            elif MODEL in columns:
                shared[MODEL] = columns[MODEL]
    return _dump(of_question, of_row, of_responses)


@dataclass
class StoredItem:
    """All that the imports have said of one item. A later one overrules an earlier one."""

    question_id: int
    response_ids: list[int]
    of_question: Columns = field(default_factory=dict)
    of_row: Columns = field(default_factory=dict)
    by_response: dict[int, Columns] = field(default_factory=dict)

    def about(self, position: int) -> Columns:
        return self.by_response.get(self.response_ids[position], {})


def _merged(records: Iterable[Sequence]) -> list[StoredItem]:
    """Merge records of a question, its responses and what was kept. The newest comes last."""
    items: dict[tuple, StoredItem] = {}
    for question, response_ids, dumped in records:
        key = (question, *sorted(response_ids))
        item = items.pop(key, StoredItem(question, response_ids))
        items[key] = item
        if dumped:
            of_question, of_row, of_responses = json.loads(dumped)
            item.of_question |= of_question
            item.of_row |= of_row
            for response, columns in zip(response_ids, of_responses, strict=True):
                item.by_response[response] = item.by_response.get(response, {}) | columns
    return list(items.values())


def items_by_own_id(study: Study, wanted: Sequence[str]) -> dict[str, list[StoredItem]]:
    """The items that came under each of these ids, for those that any did."""
    if not wanted:
        return {}
    with study.cursor() as cursor:
        cursor.register("wanted", pa.table({"own_id": wanted}))
        records = cursor.execute(
            "SELECT own_id, question_id, response_ids, kept "
            "FROM (SELECT unnest(own_ids) AS own_id, rowid AS place, * FROM import_items) "
            "SEMI JOIN wanted USING (own_id) ORDER BY place"
        ).fetchall()
    by_id = defaultdict(list)
    for own_id, *record in records:
        by_id[own_id].append(record)
    return {own_id: _merged(records) for own_id, records in by_id.items()}


class MetadataColumns:
    """All that a study has kept, read into memory for an export."""

    def __init__(self, study: Study) -> None:
        self._items: dict[int, list[StoredItem]] = defaultdict(list)
        query = (
            "SELECT question_id, response_ids, kept FROM import_items WHERE question_id IN "
            "(SELECT question_id FROM import_items WHERE kept IS NOT NULL) ORDER BY rowid"
        )
        self._of_question: dict[int, Columns] = defaultdict(dict)
        self._of_response: dict[int, Columns] = defaultdict(dict)
        self._items_with: dict[int, list[StoredItem]] = defaultdict(list)  # By response.
        for item in _merged(study.rows(query)):
            self._of_question[item.question_id] |= item.of_question
            if item.response_ids:
                self._items[item.question_id].append(item)
            else:
                self._of_question[item.question_id] |= item.of_row
            for response, columns in item.by_response.items():
                self._of_response[response] |= columns
                self._items_with[response].append(item)

        self._of_label: dict[int, list[str]] = defaultdict(list)  # By row id, the oldest first.
        query = "SELECT row_id, kept FROM import_labels WHERE kept IS NOT NULL ORDER BY rowid"
        for row_id, dumped in study.rows(query):
            self._of_label[row_id].append(dumped)

    def by_response(self, column: str) -> dict[int, object]:
        """A column's value for each response that has one. A list has one for each, in order."""
        rows = [
            (
                item.of_row,
                item.response_ids,
                [item.by_response.get(i, {}) for i in item.response_ids],
            )
            for items in self._items.values()
            for item in items
        ]
        rows += [json.loads(dumped) for some in self._of_label.values() for dumped in some]
        values: dict[int, object] = {}
        for of_row, response_ids, of_responses in rows:
            listed = parsed(of_row.get(column))
            if isinstance(listed, list) and len(listed) == len(response_ids):
                values |= dict(zip(response_ids, listed, strict=True))
            for response, columns in zip(response_ids, of_responses, strict=True):
                for name in columns.keys() & {column, column.removesuffix("s")}:
                    values[response] = columns[name]
        return {response: value for response, value in values.items() if value is not None}

    def of_question(self, question: int, response_ids: Sequence[int]) -> Metadata:
        """A question has its own columns, and those on which all the rows that brought it agree."""
        [first, *others] = self._items.get(question) or [StoredItem(question, [])]
        agreed = {
            name: value
            for name, value in first.of_row.items()
            if all(other.of_row.get(name) == value for other in others)
        }
        return Metadata(
            of_question=self._of_question.get(question, {}),
            of_responses=tuple(self._of_response.get(response, {}) for response in response_ids),
            of_row=agreed,
        )

    def of_label(self, question: int, response_ids: list[int], row_id: int | None) -> Metadata:
        """The columns of the row that brought these responses, and of the label's own row."""
        of_row: Columns = {}
        of_responses = [dict(self._of_response.get(response, {})) for response in response_ids]
        for item in self._items_with.get(response_ids[0], ()):
            if set(response_ids) <= set(item.response_ids):
                of_row |= item.of_row
                for columns, response in zip(of_responses, response_ids, strict=True):
                    columns |= item.by_response[response]

        for dumped in self._of_label.get(row_id or 0, ()):
            own_columns, own_ids, own_by_response = json.loads(dumped)
            of_row |= own_columns
            # The row may have had them in another order, or one text twice.
            places = sorted(range(len(response_ids)), key=response_ids.__getitem__)
            own_places = sorted(range(len(own_ids)), key=own_ids.__getitem__)
            for place, own_place in zip(places, own_places, strict=True):
                of_responses[place] |= own_by_response[own_place]
        return Metadata(self._of_question.get(question, {}), tuple(of_responses), of_row)
