"""Chat messages in their usual spellings, and how whole conversations part into a prompt and responses."""

import ast
import json
import re
import warnings
from collections.abc import Sequence

from fast_core.data import Message, Prompt
from storage.files import limits
from storage.files.names import compact
from storage.files.table import BadRow, quote

_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatbot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SPEAKER = re.compile(r"(?:\A\s*|\r?\n\r?\n)(Human|Assistant): ?")
# The closing quote is optional so that an unclosed string is scanned once, not once for each quote in it.
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""


def as_text(value: object) -> str:
    """A single value as the text that stands in the file."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | dict):
        raise BadRow("it has something other than a text, or messages that each have a role and a content.")
    return str(value)


def written_list(value: object) -> list[object] | None:
    """The list in a cell, whether real, written as JSON, or printed by Python or NumPy."""
    if isinstance(value, list):
        return value
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return None
    try:
        return json.loads(value, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError):
        if len(value) > limits.TEXT_CHARACTERS:
            return None
    # NumPy prints no commas between items, and Python would join neighbouring strings into one.
    source = re.sub(rf"({_STRING}|\}})(\s+(?=['\"{{]))?", lambda m: m[1] + ("," if m[2] else ""), value)
    try:
        with warnings.catch_warnings(action="ignore"):
            items = ast.literal_eval(source.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return items if isinstance(items, list) and ... not in items else None


def is_message(value: object) -> bool:
    return isinstance(value, dict) and (
        ("role" in value and ("content" in value or "text" in value)) or ("from" in value and "value" in value)
    )


def messages(value: object, *, written: bool) -> Prompt | None:
    """The conversation in a value, if it is one. `written` allows a list spelled out in text."""
    items = written_list(value) if written else value
    if isinstance(items, dict):
        items = items.get("messages", [items])
    if not isinstance(items, list) or not items or not all(map(is_message, items)):
        return None
    return tuple(map(_message, items))


def transcript(value: object) -> Prompt | None:
    """The conversation in a text of the form "Human: ... Assistant: ..."."""
    start = _SPEAKER.match(value) if isinstance(value, str) else None
    if start is None or start[1] != "Human":
        return None
    parts = _SPEAKER.split(start.string)[1:]
    turns = tuple(Message(_ROLES[speaker.lower()], text) for speaker, text in zip(parts[::2], parts[1::2], strict=True))
    return turns if len(turns) > 1 else None


def part(conversations: Sequence[Prompt]) -> tuple[Prompt, list[str]]:
    """The turns that all share, and the rest of each as one response.

    When earlier answers differ, the later turns stay inside the response, because the label judged them all.
    """
    first = conversations[0]
    shared = 0
    while all(len(turns) > shared and turns[shared] == first[shared] for turns in conversations):
        shared += 1
    while shared and first[shared - 1].role == "assistant":
        shared -= 1
    rests = [turns[shared:] for turns in conversations]
    if any(rest and rest[0].role != "assistant" for rest in rests):
        raise BadRow("its conversations do not start from the same prompt.")
    if not any(rests):
        raise BadRow("its conversations hold no answer.")
    return first[:shared], [_as_response(rest) for rest in rests]


def _as_response(turns: Prompt) -> str:
    return "".join(
        f"\n\n{turn.role.capitalize()}: {turn.content}" if at else turn.content for at, turn in enumerate(turns)
    )


def _message(item: dict[str, object]) -> Message:
    speaker = as_text(item.get("role", item.get("from")))
    role = _ROLES.get(compact(speaker))
    if role is None:
        raise BadRow(f"a message has the role {quote(speaker)}, which is not system, user or assistant.")
    content = item.get("content", item.get("value", item.get("text")))
    if isinstance(content, list):
        return Message(role, "\n".join(map(_content_part, content)))
    return Message(role, as_text(content))


def _content_part(piece: object) -> str:
    if not isinstance(piece, dict):
        return as_text(piece)
    if piece.get("text") is None:
        raise BadRow("a message holds something other than text, such as an image.")
    return as_text(piece["text"])
