"""Get the prompt and the responses out of a plain table's record.

The responses stand side by side, in a list, or as chosen and rejected. Each is a text, an object
that holds one, or a whole conversation.
"""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from fast_core.data import Columns, Message, Prompt, ask
from fast_core.errors import StudioError
from storage.files.columns import Layout, column_flag, no_column, response_columns
from storage.files.metadata import stem
from storage.files.table import (
    MAX_RESPONSES,
    MAX_TEXT_CHARACTERS,
    BadRow,
    Record,
    Table,
    compact,
    is_blank,
    plain,
    quote,
)

_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatbot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SPEAKER = re.compile(r"(?:\A\s*|\r?\n\r?\n)(Human|Assistant): ?")
_HELPSTEER_SPEAKER = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")
# A string or an object's end, and the space after it if NumPy printed the next with no comma.
_ITEM_END = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\})(\s+(?=['"{]))?""")

_TEXT_KEYS = ("text", "content", "response", "answer", "output", "completion")


def as_text(value: object) -> str:
    """A single value as the text that stands in the file."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        raise BadRow(f"it has {quote(value)} where a text, or a list of messages, should be.")
    if value is None or value != value:  # NaN differs from itself.
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_id(value: object) -> str:
    """A name, an id or a code, without padding or the ".0" that pandas adds to whole numbers."""
    text = as_text(value).strip()
    return re.sub(r"\A([+-]?\d+)[.,]0+\Z", r"\1", text) if text.endswith("0") else text


def parsed(value: Any) -> Any:
    """The list or object that a cell spells in JSON or in Python, or else the cell itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError):
        if len(value) > MAX_TEXT_CHARACTERS or "..." in _ITEM_END.sub("", value):
            return value
    try:
        with warnings.catch_warnings(action="ignore"):
            source = _ITEM_END.sub(lambda match: match[1] + "," * bool(match[2]), value)
            literal = ast.literal_eval(source.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return value
    return literal if isinstance(literal, list | dict) else value


def as_texts(value: object) -> list[str] | None:
    """The texts in a cell that holds a flat list of them."""
    items = parsed(value)
    if not isinstance(items, list) or any(isinstance(item, list | dict) for item in items):
        return None
    return [as_text(item) for item in items]


def as_conversation(value: object) -> Prompt | None:
    """The conversation in a list of messages, or in a text that names its speakers."""
    items = parsed(value)
    if isinstance(items, str):
        if not may_hold_turns(items):
            return None
        pieces = _SPEAKER.split(items)
        if pieces[:2] != ["", "Human"]:
            pieces = ["", "User", *_HELPSTEER_SPEAKER.split(items)]
        roles = [_ROLES[speaker.lower()] for speaker in pieces[1::2]]
        return tuple(map(Message, roles, pieces[2::2])) if len(roles) > 1 else None
    if isinstance(items, dict):
        items = items.get("messages", [items])
    if not isinstance(items, list) or not items or not all(map(_is_message, items)):
        return None
    return tuple(map(_read_message, items))


def may_hold_turns(text: str) -> bool:
    """Whether a prompt's text could be read as anything but itself."""
    return text.lstrip().startswith(("[", "{", "Human:")) or "<extra_id_1>" in text


def as_prompt(value: object) -> Prompt | None:
    """The conversation in a prompt's cell. A transcript is one only if it awaits a reply."""
    turns = as_conversation(value)
    if turns and isinstance(parsed(value), str):
        if not turns[-1].content.strip():
            return turns[:-1]
        return turns if turns[-1].role == "user" and _HELPSTEER_SPEAKER.search(str(value)) else None
    return turns


def as_history(value: object) -> Prompt | None:
    """Earlier turns, as messages, a transcript, or pairs of a question and its answer."""
    items = parsed(value)
    if (turns := as_conversation(items)) or not isinstance(items, list):
        return turns
    pairs = [as_texts(item) or [] for item in items]
    if any(len(pair) != 2 for pair in pairs):
        return None
    return interleave([question for question, _ in pairs], [answer for _, answer in pairs])


def joined(earlier: Prompt, later: Prompt) -> Prompt:
    """Put earlier turns before later ones, but for those that the later ones open with."""
    for start in range(max(len(earlier) - len(later), 0), len(earlier)):
        if earlier[start:] == later[: len(earlier) - start]:
            return earlier[:start] + later
    return earlier + later


def interleave(questions: Sequence[str], answers: Sequence[str]) -> Prompt:
    """Make a conversation of the user's turns in one list and a model's answers in another."""
    if len(questions) != len(answers):
        raise BadRow(f"it has {len(questions)} turns in the prompt and {len(answers)} in a reply.")
    turns: list[Message] = []
    for question, answer in zip(questions, answers, strict=True):
        turns += [Message("user", question), Message("assistant", answer)]
    return tuple(turns)


def split_conversations(conversations: Sequence[Prompt]) -> tuple[Prompt, list[str]]:
    """The turns that all share, and the rest of each as one response, as the label judged it."""
    first = conversations[0]
    shared = 0
    while all(len(turns) > shared and turns[shared] == first[shared] for turns in conversations):
        shared += 1
    while shared and first[shared - 1].role == "assistant":
        shared -= 1
    endings = [turns[shared:] for turns in conversations]
    if any(ending and ending[0].role != "assistant" for ending in endings):
        raise BadRow("its conversations do not start from the same prompt.")
    if not any(endings):
        raise BadRow("its conversations hold no answer.")
    return first[:shared], [_as_response(ending) for ending in endings]


def _as_response(turns: Prompt) -> str:
    later_turns = [f"{turn.role.capitalize()}: {turn.content}" for turn in turns[1:]]
    return "\n\n".join([turns[0].content, *later_turns]) if turns else ""


def _is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    has_role = "role" in value and ("content" in value or "text" in value)
    return has_role or ("from" in value and "value" in value)


def _read_message(item: dict[str, object]) -> Message:
    speaker = as_text(item.get("role", item.get("from")))
    if (role := _ROLES.get(compact(speaker))) is None:
        raise BadRow(f"a message's role is {quote(speaker)}, and not system, user or assistant.")
    content = item.get("content", item.get("value", item.get("text")))
    blocks = content if isinstance(content, list) else [content]
    if any(isinstance(block, dict) and block.get("text") is None for block in blocks):
        raise BadRow("a message holds something other than text, such as an image.")
    texts = [as_text(block["text"] if isinstance(block, dict) else block) for block in blocks]
    return Message(role, "\n".join(texts))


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
