"""Who a person is, in words, and the rule that checks an answer for them where their taste can be counted.

The rules use no model and no learned weight, so they take no part in training. Their word lists are English.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fast_core.errors import StudioError
from fast_core.scoring.measured import repetition, words
from fast_core.tuning.ranking import MOST_REPETITION


def _per_word(pattern: str) -> Callable[[str], float]:
    compiled = re.compile(pattern, re.IGNORECASE)
    return lambda text: len(compiled.findall(text)) / max(len(words(text)), 1)


COUNTS: dict[str, Callable[[str], float]] = {
    "words": lambda text: len(words(text)),
    "list items": lambda text: len(re.findall(r"(?m)^\s*(?:[-*•]|\d+[.)])\s", text)),
    "long words": _per_word(r"\b[a-z]{9,}\b"),
    "chatty words": _per_word(r"\w['’](?:t|re|ll|ve|d|m)\b|\b(?:it|that)['’]s\b|\byour?\b|!"),
    "fighting words": _per_word(
        r"\b(?:attack|axe|battl|blade|charg|fight|fist|hack|hammer|hurl|kick|kill|punch|roar|slam|slay|smash|spear"
        r"|stab|strik|swing|sword|tackl|weapon|wrestl)"
    ),
    "caring words": _per_word(
        r"\b(?:aid\b|bandag|calm|care|comfort|feed|forgiv|gentl|giv|heal|help|merc[yi]|nurs|offer|protect|rescu|sav[ei]"
        r"|shar[ei]|shelter|spar[ei]|tend|wound)"
    ),
}


@dataclass(frozen=True)
class Persona:
    description: str = ""
    counts: dict[str, int] = field(default_factory=dict)  # For some of COUNTS, 1 if they want more and -1 if less.

    def __post_init__(self) -> None:
        for name, sign in self.counts.items():
            if name not in COUNTS or sign not in (1, -1):
                raise StudioError(
                    f"A persona's counts are 1 or -1 for any of: {', '.join(COUNTS)}. Not {name!r}: {sign}."
                )

    def prefers(self, one: str, other: str) -> float:
        """1 if the rule prefers the first text, 0 if the second, and ½ for a tie.

        An empty or looping text loses to any that is neither. Otherwise each count has one vote.
        """
        sound = [bool(own) and repetition(own) <= MOST_REPETITION for own in (words(one), words(other))]
        votes = sum(sign * np.sign(COUNTS[name](one) - COUNTS[name](other)) for name, sign in self.counts.items())
        return float(np.sign(sound[0] - sound[1] or votes) + 1) / 2
