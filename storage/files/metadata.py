"""Keep the columns that fill no field: each with the question, a response, or the row itself."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from fast_core.data import MAX_WORKER_ID, Columns, Metadata
from storage.files.choices import FALSE, TRUE, choice_key
from storage.files.columns import KEPT_PREFIX, PERSON, RESPONSE, Layout, column_flag, side_of
from storage.files.conversations import as_id, parsed
from storage.files.table import BadRow, Record, Table, check_text, compact, is_blank, plain, quote

MODEL = "model"  # The name under which a response's model is kept, whatever its column was called.
LIST_ENDING = "_by_response"
# Of our own exports. The first is about the row's person.
MARKS = ("excluded", "questionretired", "importundone")
# Best first. An id of the row tells more than an id of its question.
ID_NAMES = (
    "id", "rowid", "pairid", "comparisonid", "itemid", "exampleid", "sampleid", "instanceid",
    "recordid", "taskid", "uuid", "questionid", "promptid", "qid", "annotationid",
)  # fmt: skip
SCORE_NAMES = (
    "overallscore", "overallrating", "overall", "score", "rating", "rank", "reward", "grade",
    "stars", "quality", "helpfulness", "ifchosen", "ischosen", "chosen", "selected", "preferred",
    "thumb", "thumbs", "liked",
)  # fmt: skip
_ABOUT_QUESTION = re.compile(
    r"(question|prompt|instruction).+|qid|category|categories|topic|domain|dataset|subset|split"
    r"|difficulty"
)


@lru_cache(maxsize=4096)
def stem(name: str) -> str:
    is_model = re.fullmatch(
        f"{RESPONSE}?(model|generator|author|llm|writtenby)(name|id)?", compact(name)
    )
    return MODEL if is_model else name


def best_score_name(names: Sequence[str]) -> str:
    """The name that stands first in SCORE_NAMES, as `score` and `output_rank` would, or ""."""
    kinds = {re.sub(f"{RESPONSE}|model|^of|for$", "", compact(name)): name for name in names}
    return next((kinds[kind] for kind in SCORE_NAMES if kind in kinds), "")


class Keeper:
    """Sorts the values that are left over in one table's records."""

    def __init__(self, table: Table, layout: Layout) -> None:
        read = {layout[field] for field in layout.keys() - {"id", "score", "turn"}}
        left = [column for column in table.header if column not in read]
        self._marks = [name for name in left if compact(name) in MARKS]
        if table.columns.get("status") == "":
            self._marks = []
        self.unread = [column for column in left if column not in self._marks]
        names = {column: column.removeprefix(KEPT_PREFIX) for column in self.unread}

        # Columns with a value for each response: the response, or None for a list, and the stem.
        self.by_response: dict[str, tuple[int | None, str]] = {}
        sets: dict[str, dict[int, str]] = defaultdict(dict)
        for column, name in names.items():
            one = name.removesuffix(LIST_ENDING if name.endswith(LIST_ENDING) else "s")
            if (side := side_of(name, layout)) and not re.search(PERSON, name.casefold()):
                sets[side[1]].setdefault(side[0], column)
            elif (
                stem(one) == MODEL
                or best_score_name([one])
                or name.endswith(LIST_ENDING)
                or column == layout.get("score")
            ):
                self.by_response[column] = None, stem(one)
        for words, columns in sets.items():
            is_taken = any(
                at is not None and name == stem(words) for at, name in self.by_response.values()
            )
            for at in columns if {0, 1} <= columns.keys() else ():
                self.by_response[columns[at]] = at, words if is_taken else stem(words)

        self._names = names
        self._of_question = {
            name for name in names.values() if _ABOUT_QUESTION.fullmatch(compact(name))
        }
        by_name = {compact(name): name for name in names.values()}
        usual_id = next((by_name[name] for name in ID_NAMES if name in by_name), "")
        self._id = layout.get("id", "" if "id" in table.columns else usual_id)

    def sort(self, record: Record, about: list[Columns]) -> Columns:
        """Add to `about` what the record says of each response, and return the rest."""
        columns = {}
        for column, name in self._names.items():
            if is_blank(value := plain(record.get(column))):
                continue
            at, words = self.by_response.get(column, (len(about), ""))
            if at is not None and at < len(about):
                about[at][words] = value
            elif (
                at is None and isinstance(items := parsed(value), list) and len(items) == len(about)
            ):
                for one, item in zip(about, items, strict=True):
                    one.update({} if item is None else {words: item})
            else:
                columns[name] = value
        return columns

    def keep(
        self, record: Record, columns: Columns, about: Sequence[Columns], is_personal: bool
    ) -> Metadata | None:
        if not (columns or self._marks or any(about)):
            return None
        own_id = columns.get(self._id)
        own_id = "" if isinstance(own_id, list | dict) else as_id(own_id)
        for text in (own_id, str(columns.get("worker_id", ""))):
            check_text(text, "an id", MAX_WORKER_ID)
        marks = [compact(column) for column in self._marks if is_set(record, column)]
        return Metadata(
            of_question={name: columns[name] for name in columns if name in self._of_question},
            of_responses=tuple(about),
            of_row={name: columns[name] for name in columns if name not in self._of_question},
            id=own_id,
            id_column=self._id,
            is_personal=is_personal,
            excluded="excluded" in marks,
            undone="importundone" in marks,
            retired="questionretired" in marks,
        )


def is_set(record: Record, column: str, field: str = "status") -> bool:
    if (flag := choice_key(record.get(column))) not in TRUE + FALSE:
        raise BadRow(
            f"its {quote(column)} is {quote(flag)}, and not true or false. "
            f"Correct it, or leave the column unread with {column_flag(field)}."
        )
    return flag in TRUE


def as_columns(kept: Metadata) -> Columns:
    """Lay out what was kept as columns, which a `Keeper` sorts in the same way again."""
    columns = kept.of_question | kept.of_row
    for name in dict.fromkeys(name for about in kept.of_responses for name in about):
        values = [about.get(name) for about in kept.of_responses]
        if len(values) == 2:
            columns |= {f"{name}_a": values[0], f"{name}_b": values[1]}
        else:
            columns["models" if name == MODEL else name + LIST_ENDING] = values
    return columns


def ids_in(kept: Metadata | None) -> set[str]:
    """The values of a question's columns that are ids."""
    columns = kept.of_question | kept.of_row if kept else {}
    return {str(value) for name, value in columns.items() if compact(name) in ID_NAMES}
