"""A person's answer as a chat API gives it: in pieces never taken back, ended by stop texts."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from annotation.answering import answers
from annotation.answering.writing import Answer, Writing
from annotation.learning.analysis import Analysis
from annotation.runtime import streaming
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.streaming import Failed, Finished
from fast_core.data import Decoding, Progress, Prompt, Report
from fast_core.errors import Unavailable
from storage.people import Person


@dataclass(frozen=True)
class ChatRequest:
    prompt: Prompt
    decoding: Decoding
    seed: int
    stops: Sequence[str]
    route: str | None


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
    study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person, request: ChatRequest
) -> Generator[tuple[str, Answer], None, None]:
    """Yield each new stretch of text with the answer as it stands. The last answer is final."""

    def write(report: Report) -> list[Answer]:
        def report_to_both(progress: Progress) -> None:
            client.report(progress)
            report(progress)

        return answers.write(
            study,
            replace(client, report=report_to_both),
            analysis,
            person,
            request.prompt,
            request.route,
            decoding=request.decoding,
            seed=request.seed,
        )

    sent = 0
    with closing(streaming.events(write)) as events:
        for event in events:
            if isinstance(event, Failed):
                raise Unavailable(event.message)
            if isinstance(event, Finished):
                answer = event.result[0]
                text = answer.text
            elif isinstance(event, Writing):
                answer = event.answers[0]
                text = safe_to_send(answer.text, request.stops)
            else:
                continue

            stops_at = [answer.text.index(stop) for stop in request.stops if stop in answer.text]
            if stops_at:
                answer = replace(answer, text=answer.text[: min(stops_at)], finished=True)
                yield answer.text[sent:], answer
                return
            yield text[sent:], answer
            sent = max(sent, len(text))
