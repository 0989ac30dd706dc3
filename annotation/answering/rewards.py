"""A person's guarded reward, as a function that somebody else's trainer calls."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.data import Message, Prompt, Response
from fast_core.errors import StudioError
from fast_core.text import counted
from fast_core.tuning.guard import Fault
from fast_core.tuning.ranking import RewardModel

Text = str | Sequence[Mapping[str, object]]  # A string, or a list of chat messages.
# Of its reward, for an answer that is too short to check. Or a lover of brevity would get "Okay."
UNSURE_SHARE = 0.01


@dataclass(frozen=True)
class Snapshot:
    """A person's reward at one moment. A trainer's target must not move while it trains."""

    reward: RewardModel
    scored_by: str


@dataclass(frozen=True)
class Ratings:
    values: list[float]
    faults: list[Fault | None]


def snapshot(client: ModelClient, reward: RewardModel) -> Snapshot:
    scorers = []
    for feature in reward.features:
        if feature.model:
            device = client.device_of(feature.model)
            scorers.append(f"{feature.scorer} ({feature.model}) on {device}")
        else:
            scorers.append(feature.scorer)
    scorers.append(f"guard ({reward.embedder}) on {client.machine}")
    return Snapshot(reward, scored_by="; ".join(dict.fromkeys(scorers)))


def rate(client: ModelClient, reward: RewardModel, responses: Sequence[Response]) -> Ratings:
    """Rate answers in the worker, so that nothing of them is kept in the study.

    λ·z has no lower bound, so it goes through a sigmoid to leave room below for those that fail.
    """
    rewards, verdicts = client.run(tasks.RateAnswers(reward, responses))
    probabilities = np.exp(-np.logaddexp(0, -rewards))
    probabilities *= [UNSURE_SHARE if verdict.unsure else 1.0 for verdict in verdicts]
    values = [
        -verdict.severity if verdict.fault else probability
        for verdict, probability in zip(verdicts, probabilities.tolist(), strict=True)
    ]
    return Ratings(values, faults=[verdict.fault for verdict in verdicts])


class GuardedReward:
    """Call it as `reward(prompts=[...], completions=[...])` for one float each.

    An answer that passes the guard gets from 0 to 1, by the person's taste. One that fails gets
    less than 0, down to -1.
    """

    def __init__(self, snapshot: Snapshot, rate: Callable[[Sequence[Response]], Ratings]) -> None:
        self.__name__ = "fast_studio_reward"  # TRL names its logs by this.
        self.scored_by = snapshot.scored_by
        self.rated = 0  # Completions so far,
        self.rejected: Counter[Fault] = Counter()  # and those that failed the guard, by fault.
        self._rate = rate

    def __call__(
        self, prompts: Sequence[Text], completions: Sequence[Text], **_: object
    ) -> list[float]:
        responses = _responses(prompts, completions)
        if not responses:
            return []
        ratings = self._rate(responses)
        self.rated += len(responses)
        self.rejected.update(fault for fault in ratings.faults if fault)
        return ratings.values


def _responses(prompts: Sequence[Text], completions: Sequence[Text]) -> list[Response]:
    for name, items in (("prompts", prompts), ("completions", completions)):
        if not _is_list(items):
            raise StudioError(f"`{name}` must be a list, not {type(items).__name__}.")
    if len(prompts) != len(completions):
        raise StudioError(
            f"It got {counted(len(prompts), 'prompt')} and "
            f"{counted(len(completions), 'completion')}. "
            "Give one prompt for each completion."
        )
    responses = []
    for index, (prompt, completion) in enumerate(zip(prompts, completions, strict=True)):
        asked = _turns(prompt, role="user", where=f"prompts[{index}]")
        if not any(turn.content.strip() for turn in asked):
            raise StudioError(f"prompts[{index}] has no text.")
        turns = _turns(completion, role="assistant", where=f"completions[{index}]")
        written = [turn.content for turn in turns if turn.role == "assistant"]
        if not written:
            raise StudioError(f"completions[{index}] has no message with the role 'assistant'.")
        responses.append(Response(asked, "\n\n".join(written).strip()))
    return responses


def _turns(text: Text, role: str, where: str) -> Prompt:
    """Read a list of messages, or a string as one message in this role."""
    if isinstance(text, str):
        return (_message(role, text),)
    misshapen = StudioError(
        f'{where} must be a string, or a list of messages like {{"role": "{role}", '
        f'"content": "text"}}. It is {text!r:.80}.'
    )
    if not _is_list(text):
        raise misshapen
    turns = []
    for turn in text:
        match turn:
            case {"role": str(speaker), "content": str(content)}:
                turns.append(_message(speaker, content))
            case {"role": "assistant", "tool_calls": _}:  # A call of a tool may have no text.
                turns.append(Message("assistant", ""))
            case _:
                raise misshapen
    return tuple(turns)


def _message(role: str, content: str) -> Message:
    return Message(role, content.encode(errors="replace").decode())  # No half characters.


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)
