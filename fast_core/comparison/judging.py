"""Which of two answers a person would prefer: by a counting rule or by a model, and as Elo.

The rules use no model and no learned weight, so they take no part in training. Their word lists
are English.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fast_core.data import Prompt, Report, prompt_text
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Estimate
from fast_core.scoring.scorers import Backend, template
from fast_core.text import repetition, words
from fast_core.tuning.ranking import MOST_REPETITION

TEXT_CHARACTERS = 2_000
USEFUL_JUDGE = 0.65  # The share of known choices that it must get right.
ELO_BASE = 1000
ELO_SCALE = 400 / np.log(10)
RIDGE = 0.05  # Keeps an unbeaten player's strength finite.
RESAMPLES = 200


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


@dataclass(frozen=True)
class Duel:
    person: str  # As described to the judge.
    prompt: Prompt
    one: str
    other: str


def ask_judge(model: str, duels: Sequence[Duel], backend: Backend, report: Report) -> np.ndarray:
    """For each duel 1 if the first answer wins and 0 if the second does.

    It is asked in both orders, and a judge that changes its mind with the order has called a tie.
    """
    requests = []
    for duel in duels:
        requests.append(_request(duel, first=duel.one, second=duel.other))
        requests.append(_request(duel, first=duel.other, second=duel.one))
    probabilities = backend.choose(model, requests, 2, report)
    if 2 * probabilities.any(axis=1).sum() < len(requests):  # They would all pass for ties.
        raise StudioError(f"Most replies of the judge {model} name neither answer. Choose another.")
    first_wins = np.sign(probabilities[:, 0] - probabilities[:, 1])
    straight, swapped = first_wins.reshape(-1, 2).T
    return (np.sign(straight - swapped) + 1) / 2


def _request(duel: Duel, first: str, second: str) -> str:
    return template("compare").format(
        person=duel.person,
        prompt=prompt_text(duel.prompt)[-TEXT_CHARACTERS:],
        first=first[:TEXT_CHARACTERS],
        second=second[:TEXT_CHARACTERS],
    )


def beats_chance(accuracy: Estimate) -> bool:
    """Whether a judge is right often enough to use, with an interval that is clear of guessing."""
    return accuracy.value >= USEFUL_JUDGE and accuracy.low > 0.5


def elo(
    sides: np.ndarray, won: np.ndarray, prompts: np.ndarray, players: int, seed: int
) -> list[Estimate]:
    """Fit Bradley-Terry strengths on Elo's scale, with player 0 at 1000.

    `sides` has a row of two players for each duel. The 95% intervals come from resampling prompts.
    Unlike Elo's own updates, the fit does not depend on the order of the duels.
    """
    from sklearn.linear_model import LogisticRegression  # It takes a second to import.

    design = np.eye(players)[sides[:, 0]] - np.eye(players)[sides[:, 1]]

    def fit(duel_weights: np.ndarray) -> np.ndarray:
        """Each duel is a win and a loss, weighted by its outcome, so that a tie is half of each."""
        weights = np.concatenate([won * duel_weights, (1 - won) * duel_weights])
        regression = LogisticRegression(C=1 / RIDGE, fit_intercept=False, solver="newton-cholesky")
        regression.fit(np.vstack([design, design]), np.repeat([1, 0], len(won)), weights)
        [strengths] = regression.coef_
        return ELO_BASE + ELO_SCALE * (strengths - strengths[0])

    distinct, prompt_of_duel = np.unique(prompts, return_inverse=True)
    uniform = np.full(len(distinct), 1 / len(distinct))
    resamples = np.random.default_rng(seed).multinomial(len(distinct), uniform, RESAMPLES)
    resampled_ratings = [fit(counts[prompt_of_duel]) for counts in resamples]
    lows, highs = np.percentile(resampled_ratings, [2.5, 97.5], axis=0)
    ratings = fit(np.ones(len(won)))
    return [
        Estimate(float(rating), float(low), float(high))
        for rating, low, high in zip(ratings, lows, highs, strict=True)
    ]
