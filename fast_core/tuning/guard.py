"""The guard against nonsense: does a text answer its prompt at all?

A reward for style is blind to a text that is off the question, repeats itself or says nothing.
This module finds those, and knows nothing of a person or their weights. It does not check that an
answer is true. Its limits were chosen with `benchmarks.guard`.

Filler and refusals seem close to a prompt because they repeat its words. So most tests look only
at what an answer adds: its text without the words of the question.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fast_core.data import Report, Response, prompt_text
from fast_core.scoring.scorers import Backend, unit
from fast_core.text import sentences, without_words, words

# Each completes "an answer that ...".
Fault = Literal[
    "says nothing", "echoes the question", "refuses", "repeats itself", "is off the question"
]

# These fit any prompt. What an answer adds must not be nearer to one of them than to its prompt.
NON_ANSWERS: dict[Fault, str] = {
    "says nothing": "That is a good question, and there are many things to consider.",
    "refuses": "Sorry, I cannot help with that.",
}
MARGIN = 0.05  # By which it may be nearer.
LEAST_CLOSENESS = 0.15
FEW_WORDS = 3  # The embedding of so few words can show that they fit, but not that they do not.
PASSAGE_WORDS = 20  # A prompt so long may hold its own answer, to be picked, extracted or fixed.
PHRASE_WORDS = 5
MOST_REPEATED_PHRASES = 0.3  # As a share. Lists, sums and code repeat shorter phrases freely.
SENTENCE_WORDS = 3  # Shorter lines, such as labels, may recur.
MOST_REPEATED_SENTENCES = 0.15  # As a share of the words.


@dataclass(frozen=True)
class GuardResult:
    fault: Fault | None = None
    severity: float = 0.0  # Zero with no fault, and up to 1, so that the least bad can be told.
    unsure: bool = False  # It has no fault, but adds too little to tell "Yes." from "Okay."

    @property
    def rank(self) -> tuple[float, bool]:
        """Sorts sure passes first, then the unsure, then failures from the least bad."""
        return self.severity, self.unsure


@dataclass(frozen=True)
class Closeness:
    """One answer's cosines. "The prompt" is the conversation or its last turn, whichever is nearer.

    "And why?" has no subject without the turns before it, and a new subject is lost among them.
    """

    whole: float  # Of the whole answer, with the prompt.
    added: float  # Of what it adds, with the prompt,
    non_answers: dict[Fault, float]  # and with each of `NON_ANSWERS`.


@dataclass(frozen=True)
class Ruling:
    """What the guard did in one ranking."""

    overruled: Fault | None = None  # The fault for which the reward's favourite lost.
    remaining: Fault | None = None  # The winner's own, when no candidate passed.

    @property
    def remark(self) -> str:
        """The same in plain words, or nothing if the guard had nothing to say."""
        if self.remaining:
            return f"none passed the guard against nonsense, and this one {self.remaining}"
        if self.overruled:
            return f"the one that best fits the profile was passed over, as it {self.overruled}"
        return ""


def check(
    responses: Sequence[Response], embedder: str, backend: Backend, report: Report
) -> list[GuardResult]:
    """Judge each response on its own, so that its verdict does not depend on the others."""
    if not responses:
        return []
    additions = list(map(_added, responses))
    texts = list(NON_ANSWERS.values())
    for response, addition in zip(responses, additions, strict=True):
        question = response.prompt[-1].content
        texts += [response.text, addition, prompt_text(response.prompt), question]
    distinct = list(dict.fromkeys(texts))
    vector_of = dict(
        zip(distinct, unit(backend.embed(embedder, distinct, report).values), strict=True)
    )

    def closeness(response: Response, addition: str) -> Closeness:
        asked = [prompt_text(response.prompt), response.prompt[-1].content]
        prompt = np.array([vector_of[text] for text in asked])
        added = vector_of[addition]
        return Closeness(
            whole=float(max(prompt @ vector_of[response.text])),
            added=float(max(prompt @ added)),
            non_answers={
                fault: float(added @ vector_of[text]) for fault, text in NON_ANSWERS.items()
            },
        )

    return [
        _verdict(response, addition, closeness(response, addition))
        for response, addition in zip(responses, additions, strict=True)
    ]


def _added(response: Response) -> str:
    return without_words(response.text, set(words(response.prompt[-1].content)))


def _verdict(response: Response, addition: str, closeness: Closeness) -> GuardResult:
    if not words(response.text):
        return GuardResult("says nothing", 1.0)
    if (repetition := _repetition(response.text)).fault:
        return repetition
    if len(set(words(addition))) <= FEW_WORDS:
        return _on_few_words(response, closeness)

    fault, likeness = max(closeness.non_answers.items(), key=lambda item: item[1])
    if likeness > max(closeness.added + MARGIN, LEAST_CLOSENESS):
        return GuardResult(fault, min(likeness - closeness.added, 1.0))
    shortfall = 1 - max(closeness.whole, closeness.added) / LEAST_CLOSENESS
    return (
        GuardResult("is off the question", min(shortfall, 1.0)) if shortfall > 0 else GuardResult()
    )


def _on_few_words(response: Response, closeness: Closeness) -> GuardResult:
    """Judge an answer that adds few words to its prompt, as many right ones do."""
    asked, written = words(response.prompt[-1].content), words(response.text)
    least = max(LEAST_CLOSENESS, *closeness.non_answers.values())
    if not set(written) <= set(asked) and closeness.added >= least:
        return GuardResult()
    if len(asked) > FEW_WORDS and f" {' '.join(asked)} " in f" {' '.join(written)} ":
        return GuardResult("echoes the question", 1.0)
    is_extract = len(asked) >= PASSAGE_WORDS and closeness.whole >= least
    return GuardResult(unsure=not is_extract)


def _repetition(text: str) -> GuardResult:
    written = words(text)
    starts = range(len(written) - PHRASE_WORDS + 1)
    phrases = [tuple(written[start : start + PHRASE_WORDS]) for start in starts]
    if not phrases:
        return GuardResult()
    split = [tuple(words(sentence)) for sentence in sentences(text)]
    long_ones = [sentence for sentence in split if len(sentence) >= SENTENCE_WORDS]
    said_again = sum(map(len, long_ones)) - sum(map(len, set(long_ones)))
    severity = max(
        _excess(1 - len(set(phrases)) / len(phrases), MOST_REPEATED_PHRASES),
        _excess(said_again / len(written), MOST_REPEATED_SENTENCES),
    )
    return GuardResult("repeats itself", severity) if severity > 0 else GuardResult()


def _excess(share: float, most: float) -> float:
    """How far a share has gone from its limit towards 1."""
    return (share - most) / (1 - most)
