"""Change a stored text or mark, and keep what it was, so that the change can be taken back.

An edited question or response keeps its id, and so its labels. A file finds it by either wording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from fast_core.data import Prompt, content_id, question_id
from storage.database import Cursor
from storage.questions import BUILT_IN, load_prompt
from storage.study import Study

Kind = Literal["prompt", "response", "group", "retired", "excluded", "withdrawn"]
_PLACES: dict[Kind, tuple[str, str]] = {
    "prompt": ("questions", "prompt"),
    "response": ("responses", "text"),
    "group": ("questions", "group_name"),
    "retired": ("questions", "retired"),
    "excluded": ("people", "excluded"),
    "withdrawn": ("presentations", "withdrawn"),
}


@dataclass(frozen=True)
class Wordings:
    """Finds the id under which a text is stored, or would be.

    Each mapping starts from the id that a wording gives a text.
    """

    edited: dict[int, int]  # To the stored id.
    built_in: dict[int, tuple[int, set[int]]]  # To a built-in question and its responses.

    def question(self, prompt: Prompt) -> int:
        """A researcher's question is their own, even where a built-in one reads the same."""
        own = question_id(prompt)
        return self.edited.get(own, content_id(own) if own in self.built_in else own)

    def built_in_question(self, prompt: Prompt, texts: Sequence[str]) -> int | None:
        """The built-in question that has this prompt and these responses, as in an export."""
        question, responses = self.built_in.get(question_id(prompt), (0, set()))
        is_it = question and texts and all(self.response(question, x) in responses for x in texts)
        return question if is_it else None

    def response(self, question: int, text: str) -> int:
        own = content_id(question, text)
        return self.edited.get(own, own)


def wordings(study: Study) -> Wordings:
    query = (
        "SELECT question_id, list(id) FROM responses GROUP BY 1 "
        "HAVING bool_and(author IS NOT DISTINCT FROM ?)"
    )
    built_in = {id_: (id_, set(responses)) for id_, responses in study.rows(query, [BUILT_IN])}
    edited = {}
    for target, question, new in study.rows(
        "SELECT target, r.question_id, new FROM edits LEFT JOIN responses r ON r.id = target "
        "WHERE kind IN ('prompt', 'response') ORDER BY edits.id"
    ):
        if question is not None:
            edited[content_id(question, new)] = target
        elif target in built_in:
            built_in[question_id(load_prompt(new))] = built_in[target]
        else:
            edited[question_id(load_prompt(new))] = target
    return Wordings(edited, built_in)


def apply(
    cursor: Cursor, kind: Kind, values: Mapping[int, str], import_id: int | None = None
) -> int:
    """Set values by id, and count those that were different. A mark is "true" or "false"."""
    if not values:
        return 0
    table, column = _PLACES[kind]
    cursor.register("incoming", pa.table({"id": list(values), "new": list(values.values())}))
    differs = f"{table}.id = incoming.id AND {column}::TEXT IS DISTINCT FROM incoming.new"
    cursor.execute(
        f"INSERT INTO edits (import_id, kind, target, old, new) "
        f"SELECT ?, ?, incoming.id, {column}::TEXT, new FROM {table}, incoming WHERE {differs}",
        [import_id, kind],
    )
    cursor.execute(f"UPDATE {table} SET {column} = incoming.new FROM incoming WHERE {differs}")
    [(changed,)] = cursor.fetchall()
    cursor.unregister("incoming")
    return changed


def take_back(cursor: Cursor, import_id: int) -> None:
    """Undo an import's edits, but for those of values that have been changed again since."""
    for kind, (table, column) in _PLACES.items():
        cursor.execute(
            f"UPDATE {table} SET {column} = old FROM edits "
            f"WHERE edits.import_id = ? AND kind = ? AND {table}.id = target "
            f"AND {column}::TEXT = new",
            [import_id, kind],
        )
    cursor.execute("DELETE FROM edits WHERE import_id = ?", [import_id])
