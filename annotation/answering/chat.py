"""A person's answer as a chat API gives it: in pieces that never have to be taken back, ended by stop texts."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from annotation.answering import adapters, answers
from annotation.answering.answers import Answer
from annotation.learning import profiles, steps
from annotation.runtime import streaming
from annotation.runtime.worker import Priority
from annotation.workspace import Workspace
from fast_core.data import Decoding, Prompt, Report
from fast_core.errors import Unavailable
from storage.people import Person


def settled(draft: str, stops: Sequence[str]) -> str:
    """A draft less any end that may yet change: half a character, or the start of a stop text."""
    draft = draft.rstrip("\ufffd")
    held = [size for stop in stops for size in range(1, len(stop)) if draft.endswith(stop[:size])]
    return draft[: len(draft) - max(held, default=0)]


def pieces(
    space: Workspace, person: Person, prompt: Prompt, decoding: Decoding, seed: int, stops: Sequence[str]
) -> Generator[tuple[str, Answer], None, None]:
    """Each new stretch of text, with the answer as it stands. The last one's answer is the final one."""
    profiles.require_labels(space, person)
    answers.check_prompt(prompt)
    analysis, route = steps.ready(space), "adapter" if adapters.latest(space, person) else "steered"

    def write(report: Report) -> list[Answer]:
        work = space.work(report, Priority.TYPED)
        return answers.write(work, analysis, person, prompt, route, decoding=decoding, seed=seed)

    sent = 0
    with space.answering.place(person.id), closing(streaming.events(write)) as events:
        for kind, value in events:
            if kind == "error":
                raise Unavailable(value)
            drafts = value if kind == "result" else value.detail
            if not isinstance(drafts, list):
                continue
            answer = drafts[0]
            if ends := [answer.text.index(stop) for stop in stops if stop in answer.text]:
                answer = replace(answer, text=answer.text[: min(ends)], finished=True)
            text = answer.text if ends or kind == "result" else settled(answer.text, stops)
            yield text[sent:], answer
            sent = max(sent, len(text))
            if ends:
                return
