"""Put a conversation through a model's chat template, even one that is strict about its turns."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from fast_core.data import Message, Prompt, ask
from fast_core.errors import StudioError

MARK = "MARK"
# Granite's and Llama's templates write today's date into the prompt. Then no answer could be
# repeated tomorrow, and an adapter would answer under another prompt than it was trained on.
FIXED_DATE = datetime(2025, 1, 1)
TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


def alternating(prompt: Prompt) -> Prompt:
    """The same words as turns of the user and the assistant alone, starting with the user."""
    turns: list[Message] = []
    for turn in prompt:
        role = "assistant" if turn.role == "assistant" and turns else "user"
        if turns and turns[-1].role == role:
            turns[-1] = Message(role, f"{turns[-1].content}\n\n{turn.content}")
        else:
            turns.append(Message(role, turn.content))
    return tuple(turns)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._template = TODAY.sub(
            lambda call: repr(FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template()
        )
        try:  # Some refuse a system turn, and some drop it without a word.
            self._takes_system = MARK in self._applied((Message("system", MARK), *ask("?")))
        except TemplateError:
            self._takes_system = False

    def _applied(self, prompt: Prompt, for_an_answer: bool = True) -> str:
        turns = [{"role": turn.role, "content": turn.content} for turn in prompt]
        return self._tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=for_an_answer,
            enable_thinking=False,
            chat_template=self._template,
        )

    def up_to_the_answer(self, prompt: Prompt) -> str:
        has_system = any(turn.role == "system" for turn in prompt)
        forms = [prompt] if self._takes_system or not has_system else []
        for form in [*forms, alternating(prompt)]:
            try:
                return self._applied(form)
            except TemplateError as error:
                refusal = error
        raise StudioError(f"The model's chat template refuses this conversation: {refusal}")

    def after_an_answer(self) -> str:
        exchange = (*ask("?"), Message("assistant", MARK))
        return self._applied(exchange, for_an_answer=False).rpartition(MARK)[2]
