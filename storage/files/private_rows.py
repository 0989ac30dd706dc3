"""Which of a file's rows are a person's own conversations, and so private to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from fast_core.data import MAX_STATEMENT, FeedbackKind, Row
from storage.files.choices import FALSE, TRUE, choice_key
from storage.files.columns import column_flag
from storage.files.table import BadRow, check_text, quote

KINDS = get_args(FeedbackKind)
RATED = ("thumb", "rating")


def marked(row: Row, cell: object, rating_kind: FeedbackKind) -> Row:
    """The row as its `private` cell says: true, false, or the kind of feedback that it is."""
    word = choice_key(cell)
    if word in FALSE:
        return row
    if word not in (*KINDS, *TRUE):
        raise BadRow(
            f"its private column is {quote(cell)}, and not true, false or one of "
            f"{', '.join(KINDS)}. Correct it, or share every row with {column_flag('private')}."
        )
    if word == "statement":
        if row.responses or len(row.prompt) > 1 or not row.prompt[0].content.strip():
            raise BadRow("a statement is one text in the prompt's column, with no response.")
        check_text(row.prompt[0].content, "a statement", MAX_STATEMENT)
        return replace(row, private="statement")
    if row.rating is None:
        return replace(
            row, private=cast(FeedbackKind, word if word in ("edit", "retry") else "pick")
        )
    if (word if word in RATED else rating_kind) == "thumb":
        return replace(row, private="thumb", rating=1.0 if row.rating > 0 else -1.0)
    return replace(row, private="rating")


def are_ratings(rows: Sequence[Row]) -> bool:
    """Whether people mostly rate one answer to a prompt, as a product's users do.

    In a study, they compare several.
    """
    rated = sum(row.rating is not None and bool(row.annotator) for row in rows)
    return rated > sum(bool(row.choice) for row in rows)
