"""Get the prompt and the responses out of a plain table's record.

The responses stand side by side, in a list, or as chosen and rejected. Each is a text, an object
that holds one, or a whole conversation.
"""

from typing import Any

from fast_core.data import Columns, Message, Prompt, ask
from fast_core.errors import StudioError
from storage.files.columns import Layout, column_flag, no_column, response_columns
from storage.files.conversations import (
    as_conversation,
    as_history,
    as_id,
    as_prompt,
    as_text,
    as_texts,
    interleave,
    joined,
    may_hold_turns,
    parsed,
    split_conversations,
)
from storage.files.metadata import stem
from storage.files.table import (
    MAX_RESPONSES,
    BadRow,
    Record,
    Table,
    compact,
    is_blank,
    plain,
    quote,
)

_TEXT_KEYS = ("text", "content", "response", "answer", "output", "completion")


class QuestionReader:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._table = table
        self._layout = layout
        self._columns = response_columns(layout)
        self._are_chats = any(
            compact(name).startswith(("conversation", "messages")) for name in self._columns
        )
        self._first_turn = 0 if "0" in map(str, table.values(layout.get("turn", ""))) else 1
        others = {"system", "input", "history", "responses", "chosen"} & layout.keys()
        is_usual = len(self._columns) == 2 and not (others or self._are_chats)
        self._usual = [layout.get("prompt", ""), *self._columns] if is_usual else []

    def read(self, record: Record) -> tuple[str | Prompt, list[str], list[Columns]]:
        """The prompt, the responses, and the other keys of those that are objects."""
        if self._usual:  # Large files come in this form, so it takes a short cut.
            text, a, b = map(record.get, self._usual)
            if type(text) is type(a) is type(b) is str and not may_hold_turns(text):
                return text, [a, b], [{}, {}]
        cells = self._response_cells(record)
        if len(cells) > MAX_RESPONSES:
            raise BadRow(f"it has {len(cells):,} responses, and the limit is {MAX_RESPONSES}.")
        asked = self._cell(record, "prompt")
        questions = as_texts(asked)
        answers = list(map(as_texts, cells)) if questions else []
        if questions and answers and all(answers):
            # The user's turns are in one list and each model's answers in another, as in Arena.
            prompt: Prompt = ()
            chats = [interleave(questions, one or []) for one in answers]
        else:
            prompt = self._prompt(record, asked)
            are_spelt = self._are_chats or "chosen" in self._layout or asked is None
            found = [
                as_conversation(one) if are_spelt or not isinstance(one, str) else None
                for one in cells
            ]
            chats = [self._up_to_turn(record, chat) for chat in found if chat] if all(found) else []

        texts, about = [], []
        for cell in cells:
            keys = cell if isinstance(cell, dict) and not chats else {}
            text_key = next((key for key in _TEXT_KEYS if key in keys), None)
            texts.append("" if chats else as_text(keys[text_key] if text_key else cell))
            about.append(
                {
                    stem(key): plain(keys[key])
                    for key in keys
                    if key != text_key and not is_blank(keys[key])
                }
            )
        if chats:
            opening, texts = split_conversations(chats)
            said = {turn.content.strip() for turn in opening}
            prompt = tuple(turn for turn in prompt if turn.content.strip() not in said) + opening
        if not prompt or not (texts or any(turn.content.strip() for turn in prompt)):
            if "prompt" not in self._layout:
                raise StudioError(no_column(["prompt"], self._table))
            raise BadRow("it has no prompt.")
        return self._with_earlier_turns(record, prompt), texts, about

    def _cell(self, record: Record, field: str) -> Any:
        return record.get(self._layout[field]) if field in self._layout else None

    def _response_cells(self, record: Record) -> list[Any]:
        layout = self._layout
        listed = parsed(self._cell(record, "responses"))
        if not (is_blank(listed) or isinstance(listed, list)):
            raise BadRow(f'its {quote(layout["responses"])} is not a list such as ["one", "two"].')
        pair = [layout["chosen"], layout["rejected"]] if "chosen" in layout else []
        sets = [self._side_by_side(record, self._columns), listed, self._side_by_side(record, pair)]
        if sets[2] and isinstance(sets[2][1], list) and (rejected := as_texts(sets[2][1])):
            sets[2][1:] = rejected
        filled = [cells for cells in sets if not is_blank(cells)]
        if len(filled) > 1:
            flags = "--column chosen= --column rejected=" if sets[2] else "--column responses="
            raise StudioError(f"it has two sets of responses. Leave one unread, with {flags}.")
        return filled[0] if filled else []

    def _side_by_side(self, record: Record, columns: list[str]) -> list[Any]:
        cells = [record.get(column) for column in columns]
        while len(cells) > 2 and cells[-1] is None:
            cells.pop()
        if all(cell is None for cell in cells):
            is_labelled = (
                not is_blank(self._cell(record, "choice")) and "responses" not in self._layout
            )
            return cells if is_labelled and all(map(record.__contains__, columns)) else []
        if missing := [column for column in columns[:2] if column not in record]:
            raise BadRow(f"it has no {quote(missing[0])}, so it may be cut short.")
        return cells

    def _prompt(self, record: Record, cell: object) -> Prompt:
        if cell is None:
            return ()
        if turns := as_prompt(cell):
            return turns
        text = as_text(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell)
        extra = self._cell(record, "input")
        return ask(text if is_blank(extra) else f"{text}\n\n{as_text(extra)}")

    def _up_to_turn(self, record: Record, chat: Prompt) -> Prompt:
        """The conversation as far as a vote on one of its turns judges it, as in MT-Bench."""
        ends = [at + 1 for at, turn in enumerate(chat) if turn.role == "assistant"]
        number = as_id(self._cell(record, "turn"))
        if not number or len(ends) < 2 or "chosen" in self._layout:
            return chat
        if end := {str(turn): end for turn, end in enumerate(ends, self._first_turn)}.get(number):
            return chat[:end]
        raise BadRow(
            f"it is a vote on turn {quote(number)}, and its conversation has {len(ends)}. "
            f"To judge whole conversations, give {column_flag('turn')}."
        )

    def _with_earlier_turns(self, record: Record, prompt: Prompt) -> Prompt:
        if not is_blank(cell := self._cell(record, "history")):
            if (history := as_history(cell)) is None:
                column = self._layout["history"]
                as_input = f"Put it below the prompt with {column_flag('input', column)}, or leave"
                raise StudioError(
                    f"its {quote(column)} is not messages, or pairs of a question and an answer. "
                    f"{as_input if isinstance(cell, str) else 'Leave'} it out with "
                    f"{column_flag('history')}."
                )
            prompt = joined(history, prompt)
        system = self._cell(record, "system")
        if is_blank(system) or prompt[0].role == "system":
            return prompt
        return (Message("system", as_text(system)), *prompt)
