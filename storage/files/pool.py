"""One checked copy of each distinct text and prompt, however many rows repeat it."""

from fast_core.data import Message, Prompt
from storage.files import limits
from storage.files.table import BadRow


class Pool:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._prompts: dict[str | Prompt, Prompt] = {}

    def text(self, text: str) -> str:
        known = self._texts.get(text)
        if known is None:
            _check(text)
            known = self._texts[text] = text
        return known

    def prompt(self, prompt: str | Prompt) -> Prompt:
        known = self._prompts.get(prompt)
        if known is None:
            turns = (Message("user", prompt),) if isinstance(prompt, str) else prompt
            known = tuple(Message(turn.role, self.text(turn.content)) for turn in turns)
            self._prompts[known[0].content if isinstance(prompt, str) else known] = known
        return known


def _check(text: str) -> None:
    if len(text) > limits.TEXT_CHARACTERS:
        raise BadRow(f"a text has {len(text):,} characters, and the limit is {limits.TEXT_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadRow("a text holds half a character, or bytes from another encoding.") from error
