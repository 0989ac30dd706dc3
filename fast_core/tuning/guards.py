"""Guards against reward hacking: which round of tuning to keep, and what to warn of.

They look at the model's own answers to validation prompts, and mostly at things that the reward
cannot buy.
"""

from collections.abc import Sequence

from fast_core.tuning.presets import Round
from fast_core.tuning.ranking import MOST_REPETITION, RELEVANT_SHARE

MOST_DRIFT = 2.0  # Nats a token. An answer this unlikely under the base model is seldom English.
REPETITION_RISE = 0.1
LENGTH_GROWTH = 2.0
FINISHED_FALL = 0.4


def faults(start: Round, tuned: Round) -> list[str]:
    """List what is plainly worse after a round than it was before any."""
    messages = []
    if (tuned.repetition or 0) > max((start.repetition or 0) + REPETITION_RISE, MOST_REPETITION):
        messages.append("answers repeat themselves more")
    if (tuned.closeness or 0) < RELEVANT_SHARE * (start.closeness or 0):
        messages.append("answers stray from the prompt")
    if (tuned.drift or 0) - (start.drift or 0) > MOST_DRIFT:
        messages.append("the model has drifted far from its base")
    return messages


def best_round(rounds: Sequence[Round]) -> Round:
    """Of the trained rounds with fewest faults, the one with the highest reward."""
    start, *trained = rounds
    return max(trained, key=lambda tuned: (-len(faults(start, tuned)), tuned.reward))


def best_refinement(rounds: Sequence[Round]) -> Round:
    """Of the rounds that beat the first with no new fault, the best. With none, the first itself.

    A round has to win on most prompts as well as on average, as one lucky answer moves the mean.
    """
    start, *trained = rounds
    better = [
        tuned
        for tuned in trained
        if tuned.reward > start.reward and (tuned.wins or 0) > 0.5 and not warnings(start, tuned)
    ]
    return max(better, key=lambda tuned: tuned.reward, default=start)


def warnings(start: Round, kept: Round) -> tuple[str, ...]:
    """List what to tell the person about the round that was kept."""
    messages = []
    if kept.reward < start.reward:
        messages.append("the reward fell")
    if kept.words > LENGTH_GROWTH * start.words and kept.finished < start.finished - FINISHED_FALL:
        messages.append("answers grew to more than twice their length and seldom end")
    return (*messages, *faults(start, kept))
