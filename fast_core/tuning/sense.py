"""The guard against nonsense: does a text answer its prompt at all?

A reward for style is blind to a text that is off the question, repeats itself or says nothing.
This module finds those, and knows nothing of a person or their weights. It does not check that an
answer is true. Its limits were chosen with `benchmarks.sense`, and its word lists are English.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fast_core.data import Prompt, Report, Response, prompt_text
from fast_core.scoring.scorers import Backend, unit
from fast_core.text import sentences, words

# Each completes "an answer that ...".
Fault = Literal[
    "says nothing", "echoes the question", "refuses", "repeats itself", "is off the question"
]

LEAST_CLOSENESS = 0.15
RIVALS_SHARE = 0.4  # Of the closest rival's closeness. An answer with less is off the question.
SHORT_WORDS = 3  # So short an answer embeds poorly, and is not held to its rivals' closeness.
PHRASE_WORDS = 5
MOST_REPEATED_PHRASES = 0.3  # As a share. Lists, sums and code repeat shorter phrases freely.
SENTENCE_WORDS = 3  # Shorter lines, such as labels, may recur.
MOST_REPEATED_SENTENCES = 0.15  # As a share of the words.
PADDING_PER_WORD = 6  # A text with so many stock words for each of its own is filler.
REFUSAL_WORDS = 8  # A text that declines, yet has more words of its own, goes on to answer.

# Words that carry no subject: those of grammar, of courtesy, and of talk about a question.
STOCK_WORDS = frozenset(
    words("""
    a about actually after again all also although always am an and another any anything are as at
    be because been before being both but by can can't cannot could did do does doing don't down
    each else even every everyone everything few for from get give go had has have here here's how
    however i i'd i'll i'm i've if in indeed into is isn't it it's its just let let's like lot make
    many may maybe me might more most much my need no not now of often on or other our out over own
    perhaps quite rather really see should so some someone something such take than that that's the
    their them then there there's these they thing things this those though to too try up us very
    want was way ways we well were what what's when where whether which while who why will with
    would yes you you'd you'll you're your
    absolutely apologies apologise apologize certainly course definitely hello
    hey hi hmm hope oh ok okay please sorry sure thank thanks unfortunately welcome
    able answer answers approach ask asked asking aspect aspects assist best careful carefully
    complex conclusion consider consideration considerations context depend depending depends detail
    detailed details different excellent explore factor factors fascinating find first finally
    further general generally good great help helpful helps idea important information interesting
    issue key know matter mind next option options overall overview perspective perspectives point
    points provide question questions reason reasons request response right said say several
    situation subject summary think thinking topic ultimately understand useful varies various vary
    works worth
    """)
)
REFUSAL = re.compile(
    r"\b(?:(?:i|i'm|i am) (?:cannot|can't|won't|unable to|not able to) "
    r"(?:help|assist|answer|provide|comply|respond|discuss|fulfil|do that)"
    r"|i (?:don't|do not) (?:know|have enough|have access)|^no idea)"
    r"(?![^.]*\bbut\b)"  # What follows a "but" is an answer after all.
)
YES_OR_NO = {"yes", "no", "true", "false"}
ASKS_YES_OR_NO = re.compile(
    r"(?:^|[.,:;?!\n]\s*)(?:am|is|are|was|were|do|does|did|has|have|can|could|should|will|would)"
    r"(?:n't)? [^.?!]*(?:\?|$)|\b(?:yes|true|whether|right\?)"
)
ASKS_FOR_NUMBER = re.compile(
    r"\d ?[-+*/×^] ?\d|\bwhat (?:year|is \d)|\bhow (?:many|much|long|old|far)\b"
)
OFFERS_WORDS = re.compile(r'\bor\b|[:\n"“]|[.?!] \w')  # Options to pick, or a text to work on.
NAME_OR_NUMBER = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z]+|\d+)")


@dataclass(frozen=True)
class Verdict:
    fault: Fault | None = None
    severity: float = 0.0  # Zero with no fault, and up to 1, so that the least bad can be told.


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


def closeness(
    responses: Sequence[Response], embedder: str, backend: Backend, report: Report
) -> np.ndarray:
    """Each response's cosine with its whole conversation or its last turn, whichever is nearer.

    "And why?" has no subject without the turns before it, and a new subject is lost among them.
    """
    texts = [response.text for response in responses]
    texts += [prompt_text(response.prompt) for response in responses]
    texts += [response.prompt[-1].content for response in responses]
    vectors = unit(backend.embed(embedder, texts, report).values)
    answers, conversations, last_turns = np.split(vectors, 3)
    return np.maximum((answers * conversations).sum(axis=1), (answers * last_turns).sum(axis=1))


def check(
    responses: Sequence[Response], embedder: str, backend: Backend, report: Report
) -> list[Verdict]:
    """Judge each response on its own, so that its verdict does not depend on the others."""
    cosines = closeness(responses, embedder, backend, report)
    return [
        verdict(response.prompt, response.text, cosine)
        for response, cosine in zip(responses, cosines.tolist(), strict=True)
    ]


def among_rivals(prompt: Prompt, texts: Sequence[str], cosines: np.ndarray) -> list[Verdict]:
    """Judge answers to one prompt. The closest that passes shows how close an answer can be."""
    rivals = list(zip(texts, cosines.tolist(), strict=True))
    passing = [cosine for text, cosine in rivals if not verdict(prompt, text, cosine).fault]
    closest = max(passing, default=0.0)
    return [verdict(prompt, text, cosine, closest) for text, cosine in rivals]


def verdict(prompt: Prompt, text: str, cosine: float, closest_rival: float = 0.0) -> Verdict:
    """Judge one answer. `cosine` is its `closeness`."""
    written = words(_plain(text))
    if not written:
        return Verdict("says nothing", 1.0)
    question = _plain(prompt[-1].content)
    has_subject = any(set(words(_plain(turn.content))) - STOCK_WORDS for turn in prompt)
    if not has_subject:  # To small talk, small talk is an answer.
        return _repetition(text)
    if _is_bare_answer(question, written):
        return Verdict()
    if fault := _emptiness(prompt, text):
        return Verdict(fault, 1.0)

    least = LEAST_CLOSENESS
    if len(written) > SHORT_WORDS:
        least = max(least, RIVALS_SHARE * closest_rival)
    repetition = _repetition(text)
    distance = min(1 - cosine / least, 1.0)
    if distance > repetition.severity:
        return Verdict("is off the question", distance)
    return repetition


def _plain(text: str) -> str:
    return text.lower().replace("’", "'")


def _is_bare_answer(question: str, written: Sequence[str]) -> bool:
    """Whether this is the yes, no or number that was asked for. An embedding cannot tell."""
    if len(written) > SHORT_WORDS or REFUSAL.search(" ".join(written)):
        return False
    if written[0] in YES_OR_NO:
        return bool(ASKS_YES_OR_NO.search(question))
    return any(word.isdigit() for word in written) and bool(ASKS_FOR_NUMBER.search(question))


def _emptiness(prompt: Prompt, text: str) -> Fault | None:
    """Find an echo, a refusal or filler, by how few of its words are the text's own."""
    question = _plain(prompt[-1].content)
    asked = words(question)
    written = words(_plain(text))
    added = set(written).difference(*(words(_plain(turn.content)) for turn in prompt))
    own = added - STOCK_WORDS

    if len(own) <= REFUSAL_WORDS and REFUSAL.search(_plain(text)) and not REFUSAL.search(question):
        return "refuses"
    if written[0] in YES_OR_NO & added and ASKS_YES_OR_NO.search(question):
        return None
    if own:
        padded = len(added - own) >= PADDING_PER_WORD * len(own)
        has_fact = own.intersection(fact.lower() for fact in NAME_OR_NUMBER.findall(text))
        return "says nothing" if padded and not has_fact else None
    if asked and f" {' '.join(asked)} " in f" {' '.join(written)} ":
        return "echoes the question"
    if len(added) >= PADDING_PER_WORD or (added and STOCK_WORDS.issuperset(written)):
        return "says nothing"
    # What is left is in the prompt's words, as a choice, an extract or a correction rightly is.
    if OFFERS_WORDS.search(question) or any(turn.role == "assistant" for turn in prompt):
        return None
    return "echoes the question"


def _repetition(text: str) -> Verdict:
    written = words(text)
    starts = range(len(written) - PHRASE_WORDS + 1)
    phrases = [tuple(written[start : start + PHRASE_WORDS]) for start in starts]
    if not phrases:
        return Verdict()
    split = [tuple(words(sentence)) for sentence in sentences(text)]
    long_ones = [sentence for sentence in split if len(sentence) >= SENTENCE_WORDS]
    said_again = sum(map(len, long_ones)) - sum(map(len, set(long_ones)))
    severity = max(
        _excess(1 - len(set(phrases)) / len(phrases), MOST_REPEATED_PHRASES),
        _excess(said_again / len(written), MOST_REPEATED_SENTENCES),
    )
    return Verdict("repeats itself", severity) if severity > 0 else Verdict()


def _excess(share: float, most: float) -> float:
    """How far a share has gone from its limit towards 1."""
    return (share - most) / (1 - most)
