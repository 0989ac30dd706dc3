"""Get the prompt and the responses out of a record, whichever shape it has."""

from collections.abc import Sequence

from fast_core.data import Message, Prompt, ask
from storage.files import limits
from storage.files.columns import Layout, column_option
from storage.files.conversations import as_text, messages, part, transcript, written_list
from storage.files.names import compact
from storage.files.stray_labels import suggests_labels
from storage.files.table import BadRow, Record, is_blank, quote

_TEXT_KEYS = ("text", "content", "response", "answer", "output", "completion")


class QuestionReader:
    def __init__(self, layout: Layout, typed: bool) -> None:
        self._layout = layout
        self._columns = layout.columns
        self._typed = typed
        self._chat_columns = any(
            compact(column).startswith(("conversation", "messages")) for column in layout.response_columns
        )
        others = layout.columns.keys() - {"annotator", "choice", "group", "comment"}
        plain = others == {"prompt", "response_a", "response_b"} and not self._chat_columns
        self._plain_columns = (layout.columns["prompt"], *layout.response_columns) if plain else ()

    def read(self, record: Record) -> tuple[str | Prompt, list[str], bool]:
        """The prompt, the responses, and whether they came as chosen and rejected."""
        if self._plain_columns:  # The usual shape takes a short cut, because large files come in it.
            text, a, b = map(record.get, self._plain_columns)
            if type(text) is str and type(a) is str and type(b) is str and a and text[:1].isalnum():
                return text, [a, b], False
        values, ranked = self._response_values(record)
        if len(values) > limits.RESPONSES:
            raise BadRow(f"it has {len(values):,} responses, and the limit is {limits.RESPONSES}.")
        asked = record.get(self._columns["prompt"]) if "prompt" in self._columns else None
        conversations = self._conversations(asked, values, ranked)
        if conversations:
            opening, responses = part(conversations)
            by_turn = "winner_a" in self._columns and _texts(asked)
            prompt = opening if by_turn else _join(self._prompt(record, asked, ranked), opening)
        else:
            prompt, responses = self._prompt(record, asked, ranked), list(map(self._response, values))
        if prompt is None or (not responses and is_blank(prompt)):
            hint = "" if "prompt" in self._columns else " Name its column with --column prompt=COLUMN."
            raise BadRow(f"it has no prompt.{hint}")
        if "system" in self._columns and not is_blank(system := record.get(self._columns["system"])):
            turns = ask(prompt) if isinstance(prompt, str) else prompt
            prompt = turns if turns[0].role == "system" else (Message("system", as_text(system)), *turns)
        return prompt, responses, ranked

    def _response_values(self, record: Record) -> tuple[list[object], bool]:
        columns = self._columns
        sources = {"response_a": self._side_by_side(record, self._layout.response_columns)}
        if "responses" in columns:
            sources["responses"] = self._listed(record.get(columns["responses"]))
        if "chosen" in columns:
            chosen, rejected = columns["chosen"], columns["rejected"]
            pair = self._side_by_side(record, (chosen, rejected))
            several = pair and isinstance(pair[1], list) and _texts(pair[1])
            sources["chosen"] = [pair[0], *several] if several else pair
        filled = [field for field, values in sources.items() if values]
        if len(filled) > 1:
            ignore = "--column chosen= --column rejected=" if "chosen" in filled else "--column responses="
            raise BadRow(
                f"it has responses in both {quote(columns[filled[0]])} and {quote(columns[filled[1]])}. "
                f"Ignore one set, as in {ignore}."
            )
        return (sources[filled[0]], filled[0] == "chosen") if filled else ([], False)

    def _side_by_side(self, record: Record, columns: Sequence[str]) -> list[object]:
        values = [record.get(column) for column in columns]
        absent = (None,) if self._typed else (None, "")
        while len(values) > 2 and values[-1] in absent:
            values.pop()
        unused = all(value in absent for value in values)
        if None in values and not (unused and self._typed):
            for column in columns[:2]:
                if column not in record:
                    raise BadRow(f"it has no {quote(column)}, so it may be cut short.")
        if unused and (self._typed or not self._has_choice(record) or "responses" in self._columns):
            return []
        return values

    def _has_choice(self, record: Record) -> bool:
        return "choice" in self._columns and not is_blank(record.get(self._columns["choice"]))

    def _listed(self, value: object) -> list[object]:
        items = [] if is_blank(value) else written_list(value)
        if items is None:
            raise BadRow(f'its responses are not a list such as ["one", "two"] but {quote(value)}.')
        return items

    def _conversations(self, asked: object, values: list[object], ranked: bool) -> list[Prompt] | None:
        if "winner_a" in self._columns and (turns := _texts(asked)):
            return [_interleave(turns, _texts(value) or [as_text(value)]) for value in values]
        written = self._chat_columns or (ranked and not self._typed) or asked is None
        conversations = []
        for value in values:
            if isinstance(value, str) and not (written or ranked):
                return None
            conversation = messages(value, written=written) or transcript(value)
            if conversation is None:
                return None
            conversations.append(conversation)
        return conversations

    def _prompt(self, record: Record, value: object, ranked: bool) -> str | Prompt | None:
        if value is None or (not self._typed and is_blank(value)):
            return None
        if conversation := messages(value, written=not self._typed):
            return conversation
        if ranked and (conversation := transcript(value)):
            return conversation if conversation[-1].content.strip() else conversation[:-1]
        text = as_text(value[0] if isinstance(value, list) and len(value) == 1 else value)
        if "input" in self._columns and not is_blank(extra := record.get(self._columns["input"])):
            return f"{text}\n\n{as_text(extra)}"
        return text

    def _response(self, value: object) -> str:
        if isinstance(value, str):
            return value
        if (turns := messages(value, written=False)) and len(turns) == 1:
            return turns[0].content
        if not isinstance(value, dict):
            return as_text(value)
        rating = next((key for key in value if suggests_labels(str(key))), None)
        if rating and not {*self._columns, *self._layout.ignored} & {"choice", "chosen_index", "chosen"}:
            raise BadRow(
                f"its responses carry {quote(rating)}, which is not read as a label. "
                f"Add a choice column, or import them unlabelled with {column_option('choice')}."
            )
        return as_text(next((value[key] for key in _TEXT_KEYS if key in value), value))


def _texts(value: object) -> list[str] | None:
    items = written_list(value)
    if not items or any(isinstance(item, list | dict) for item in items):
        return None
    return list(map(as_text, items))


def _interleave(asked: Sequence[str], answers: Sequence[str]) -> Prompt:
    """Arena's flat files hold the user's turns in one list and each model's answers in another."""
    if len(asked) != len(answers):
        raise BadRow(f"it has {len(asked)} turns in the prompt and {len(answers)} in a response.")
    pairs = zip(asked, answers, strict=True)
    return tuple(turn for user, answer in pairs for turn in (*ask(user), Message("assistant", answer)))


def _join(prompt: str | Prompt | None, opening: Prompt) -> str | Prompt | None:
    """A separate prompt usually repeats the conversations' opening, but may be what came before it."""
    if not opening or not prompt:
        return opening or prompt
    turns = ask(prompt) if isinstance(prompt, str) else prompt
    said = {turn.content.strip() for turn in opening}
    return (*(turn for turn in turns if turn.content.strip() not in said), *opening)
