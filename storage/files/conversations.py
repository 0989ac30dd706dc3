"""Read texts, lists and chat messages from cells, and split conversations at their prompt."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from fast_core.data import Message, Prompt
from fast_core.text import counted
from storage.files.table import MAX_TEXT_CHARACTERS, BadRow, compact, quote

_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatbot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SPEAKER = re.compile(r"(?:\A\s*|\r?\n\r?\n)(Human|Assistant): ?")
_HELPSTEER_SPEAKER = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")
# A string or an object's end, and the space after it if NumPy printed the next with no comma.
_ITEM_END = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\})(\s+(?=['"{]))?""")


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
        asked = counted(len(questions), "turn")
        raise BadRow(f"it has {asked} in the prompt and {len(answers)} in a reply.")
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
