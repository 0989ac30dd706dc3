"""Who a person is, in words, and a rule that checks an answer where their taste can be counted.

The rules use no model and no learned weight, so they take no part in training. Their word lists
are English.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fast_core.errors import StudioError
from fast_core.text import repetition, words
from fast_core.tuning.ranking import MOST_REPETITION


def _per_word(pattern: str) -> Callable[[str], float]:
    """Make a count of a pattern's matches for each word of a text."""
    compiled = re.compile(pattern, re.IGNORECASE)
    return lambda text: len(compiled.findall(text)) / max(len(words(text)), 1)


COUNTS: dict[str, Callable[[str], float]] = {
    "words": lambda text: len(words(text)),
    "list items": lambda text: len(re.findall(r"(?m)^\s*(?:[-*•]|\d+[.)])\s", text)),
    "long words": _per_word(r"\b[a-z]{9,}\b"),
    "chatty words": _per_word(r"\w['’](?:t|re|ll|ve|d|m)\b|\b(?:it|that)['’]s\b|\byour?\b|!"),
    "fighting words": _per_word(
        r"\b(?:attack|axe|battl|blade|charg|fight|fist|hack|hammer|hurl|kick|kill|punch|roar|slam"
        r"|slay|smash|spear|stab|strik|swing|sword|tackl|weapon|wrestl)"
    ),
    "caring words": _per_word(
        r"\b(?:aid\b|bandag|calm|care|comfort|feed|forgiv|gentl|giv|heal|help|merc[yi]|nurs|offer"
        r"|protect|rescu|sav[ei]|shar[ei]|shelter|spar[ei]|tend|wound)"
    ),
}


@dataclass(frozen=True)
class Persona:
    description: str = ""
    # For some of COUNTS, 1 if they want more and -1 if less.
    counts: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, sign in self.counts.items():
            if name not in COUNTS or sign not in (1, -1):
                raise StudioError(
                    f"A persona's counts are 1 or -1 for any of: {', '.join(COUNTS)}. "
                    f"Not {name!r}: {sign}."
                )

    def prefers(self, one: str, other: str) -> float:
        """1 if the rule prefers the first text, 0 if the second, and ½ for a tie.

        An empty or looping text loses to any that is neither. Otherwise each count has one vote.
        """
        lead = int(_is_sound(one)) - int(_is_sound(other))
        if not lead:
            for name, sign in self.counts.items():
                count = COUNTS[name]
                lead += sign * np.sign(count(one) - count(other))
        return float(np.sign(lead) + 1) / 2


def _is_sound(text: str) -> bool:
    """Whether the text is neither empty nor a loop."""
    text_words = words(text)
    return bool(text_words) and repetition(text_words) <= MOST_REPETITION
