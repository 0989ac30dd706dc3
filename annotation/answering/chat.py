"""A person's answer as a chat API gives it: in pieces never taken back, ended by stop texts."""

import secrets
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from annotation.answering import answers
from annotation.answering.answers import Answerer
from annotation.answering.writing import Answer, Recipe, Writer, Writing
from annotation.learning.person_fit import Fitted
from annotation.runtime import wire
from annotation.runtime.wire import Failed, Finished
from annotation.runtime.worker import Priority
from annotation.workspace import Workspace
from fast_core.data import Decoding, Prompt, Report
from fast_core.errors import Unavailable

NOBODY = 0  # No person has this id.
UNKNOWN_HOW = "This study has no such user, so this is the base model's answer"


@dataclass(frozen=True)
class ChatOptions:
    """What a caller of the chat API may set. None leaves it to the app."""

    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    seed: int | None
    stops: Sequence[str]
    route: str | None

    @property
    def decoding(self) -> Decoding:
        asked = {
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "top_p": self.top_p,
        }
        changes: dict[str, Any] = {name: one for name, one in asked.items() if one is not None}
        return replace(answers.DECODING, **changes)


def safe_to_send(draft: str, stops: Sequence[str]) -> str:
    """A draft less any end that may yet change: half a character, or the start of a stop text."""
    draft = draft.rstrip("\ufffd")
    held_back = 0
    for stop in stops:
        for size in range(1, len(stop)):
            if draft.endswith(stop[:size]):
                held_back = max(held_back, size)
    return draft[: len(draft) - held_back]


def pieces(
    space: Workspace, fitted: Fitted | None, prompt: Prompt, options: ChatOptions
) -> Generator[tuple[str, Answer], None, None]:
    """Yield each new stretch of text with the answer as it stands. The last answer is final.

    With no fit, it is the plain answer for somebody unknown. All of those share one limit.
    """
    answers.check_prompt(prompt)
    seed = secrets.randbits(31) if options.seed is None else options.seed % 2**63
    person_id = fitted.person.id if fitted else NOBODY

    def write(report: Report) -> list[Answer]:
        client = replace(space.client(report, Priority.TYPED), person=person_id)
        if fitted is None:
            plain = Recipe("base", UNKNOWN_HOW, client.model, prompt)
            return Writer(client, options.decoding, seed).write(prompt, [plain])
        answerer = Answerer(space.study, client, fitted, options.decoding, seed)
        return answerer.write(prompt, options.route)

    sent = 0
    with space.answers_under_way.one_more(person_id), closing(wire.events(write)) as events:
        for event in events:
            if isinstance(event, Failed):
                raise Unavailable(event.message)
            if isinstance(event, Finished):
                answer = event.result[0]
                text = answer.text
            elif isinstance(event, Writing):
                answer = event.answers[0]
                text = safe_to_send(answer.text, options.stops)
            else:
                continue

            stops_at = [answer.text.index(stop) for stop in options.stops if stop in answer.text]
            if stops_at:
                answer = replace(answer, text=answer.text[: min(stops_at)], finished=True)
                yield answer.text[sent:], answer
                return
            yield text[sent:], answer
            sent = max(sent, len(text))
