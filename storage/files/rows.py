"""Turn a record into a row: its question, its label and who gave it."""

from collections.abc import Mapping, Sequence

from fast_core.data import Row
from storage.files.choices import UNLABELLED, Choices, Label, choice_key
from storage.files.columns import Layout, column_option
from storage.files.conversations import as_text
from storage.files.pool import Pool
from storage.files.shapes import QuestionReader
from storage.files.table import BadRow, Record, quote

_WINNERS: dict[str, Label] = {"winner_a": ("pick", 0), "winner_b": ("pick", 1), "winner_tie": ("tie", None)}
_FLAGS = {"1": True, "true": True, "yes": True, "x": True, "0": False, "false": False, "no": False, "": False}


class RowReader:
    def __init__(self, layout: Layout, typed: bool, choices: Mapping[str, str]) -> None:
        self._columns = layout.columns
        self._typed = typed
        self._questions = QuestionReader(layout, typed)
        self._choices = Choices(choices, layout.response_columns)
        self._pool = Pool()
        self._choice_alone = not layout.columns.keys() & {"chosen", "chosen_index", *_WINNERS}

    def read(self, record: Record) -> Row:
        prompt, responses, ranked = self._questions.read(record)
        choice, index = self._label(record, responses, ranked)
        return Row(
            self._pool.prompt(prompt),
            tuple(map(self._pool.text, responses)),
            self._name(record, "annotator"),
            choice,
            index,
            self._name(record, "group"),
            self._pool.text(self._text(record, "comment")),
        )

    def _text(self, record: Record, field: str) -> str:
        value = record.get(self._columns[field]) if field in self._columns else ""
        return value if type(value) is str else as_text(value)

    def _name(self, record: Record, field: str) -> str | None:
        text = self._text(record, field)
        # A stray space in a spreadsheet must not make a second person.
        return self._pool.text(text if self._typed else text.strip()) or None

    def _label(self, record: Record, responses: Sequence[str], ranked: bool) -> Label:
        value = self._text(record, "choice")
        if len(responses) < 2 and value.strip():
            self._refuse_without_responses()
        label = self._choices.label(value, responses)
        if not self._choice_alone:
            label = self._agreed(record, {label, ("pick", 0)} if ranked else {label})
        choice, position = label
        if choice and len(responses) < 2:
            self._refuse_without_responses()
        if position is not None and position >= len(responses):
            raise BadRow(f"its label picks response {position + 1} of {len(responses)}.")
        return label

    def _agreed(self, record: Record, said: set[Label]) -> Label:
        """The one label that all of a record's label columns give."""
        if index := self._text(record, "chosen_index").strip():
            said.add(("pick", _index(index)))
        said.update(label for field, label in _WINNERS.items() if self._flag(record, field))
        said.discard(UNLABELLED)
        if len(said) > 1:
            raise BadRow(f"its label columns disagree. Ignore one, as in {column_option('choice')}.")
        return said.pop() if said else UNLABELLED

    def _flag(self, record: Record, field: str) -> bool:
        value = choice_key(self._text(record, field))
        if value not in _FLAGS:
            raise BadRow(f"{quote(self._columns[field])} is {quote(value)}, and should be 0 or 1.")
        return _FLAGS[value]

    def _refuse_without_responses(self) -> None:
        if self._columns.keys() & {"response_b", "responses", "chosen"}:
            raise BadRow("it has a label but fewer than two responses.")
        raise BadRow(
            "it has a label but no pair of responses. Name them with --column response_a=COLUMN "
            f"--column response_b=COLUMN, or leave the labels out with {column_option('choice')}."
        )


def _index(text: str) -> int:
    digits = choice_key(text)
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
        raise BadRow(f"its chosen_index is {quote(text)}, and should count the responses from 0.")
    return int(digits)
