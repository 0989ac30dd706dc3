"""Guards against reward hacking: which round of tuning to keep, and what to warn of.

They look at the model's own answers to validation prompts, and mostly at things that the reward cannot buy.
"""

from collections.abc import Sequence

from fast_core.tuning.presets import Round
from fast_core.tuning.ranking import MOST_REPETITION, RELEVANT_SHARE

MOST_DRIFT = 2.0  # Nats a token. An answer this unlikely under the base model is seldom still its English.
REPETITION_RISE, LENGTH_GROWTH, FINISHED_FALL = 0.1, 2.0, 0.4


def faults(base: Round, tuned: Round) -> list[str]:
    """What is plainly worse after a round than it was before any."""
    signs = {
        "answers repeat themselves more": (tuned.repetition or 0)
        > max((base.repetition or 0) + REPETITION_RISE, MOST_REPETITION),
        "answers stray from the prompt": (tuned.closeness or 0) < RELEVANT_SHARE * (base.closeness or 0),
        "the model has drifted far from its base": (tuned.drift or 0) > MOST_DRIFT,
    }
    return [sign for sign, seen in signs.items() if seen]


def best_round(rounds: Sequence[Round]) -> Round:
    """Of the trained rounds with fewest faults, the one with the highest reward."""
    return max(rounds[1:], key=lambda tuned: (-len(faults(rounds[0], tuned)), tuned.reward))


def warnings(base: Round, kept: Round) -> tuple[str, ...]:
    signs = {
        "the reward fell": kept.reward < base.reward,
        "answers grew to more than twice their length and seldom end": kept.words > LENGTH_GROWTH * base.words
        and kept.finished < base.finished - FINISHED_FALL,
    }
    return (*(sign for sign, seen in signs.items() if seen), *faults(base, kept))
