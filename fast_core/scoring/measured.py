"""Features that are counted from the text: exact, free, and needing no model.

The word lists are English. On other languages those features stay constant and discovery drops them.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from fast_core.data import Response
from fast_core.features import Feature
from fast_core.text import FULL_STOPS, repetition, sentences, trigrams, words
from fast_core.text import whole_sentences as whole_sentences


@lru_cache(maxsize=64)
def _prompt_terms(prompt: str) -> tuple[set[str], set[tuple[str, ...]]]:
    tokens = words(prompt)
    return {token for token in tokens if len(token) > 3}, set(trigrams(tokens))


class _Text:
    def __init__(self, response: Response) -> None:
        self.raw = response.text
        self.words = words(self.raw)
        self.sentences = sentences(self.raw)
        self.prompt_words, self.prompt_runs = _prompt_terms(response.prompt[-1].content)

    def per_word(self, count: float) -> float:
        # The ten extra words stop one hit in a tiny text from counting as an extreme.
        return count / (len(self.words) + 10)


Rule = Callable[[_Text], float]


def _count(pattern: str) -> Rule:
    compiled = re.compile(pattern, re.MULTILINE)
    return lambda text: math.log1p(len(compiled.findall(text.raw)))


def _rate(pattern: str) -> Rule:
    compiled = re.compile(pattern)
    return lambda text: math.sqrt(text.per_word(len(compiled.findall(text.raw))))


def _reading_grade(text: _Text) -> float:
    """Coleman and Liau's index, which needs no syllable counts."""
    if not text.words:
        return 0.0
    grade = (5.88 * sum(map(len, text.words)) - 29.6 * len(text.sentences)) / len(text.words) - 15.8
    return min(max(grade, 0.0), 20.0)


def _copied(text: _Text) -> float:
    runs = trigrams(text.words)
    return sum(run in text.prompt_runs for run in runs) / max(len(runs), 1)


def _tidy(text: _Text) -> float:
    return 1 - sum(sentence[0].islower() for sentence in text.sentences) / max(len(text.sentences), 1)


# measure: (name, question, low, high, rule). Earlier entries win over later near duplicates.
# fmt: off
_MEASURES: dict[str, tuple[str, str, str, str, Rule]] = {
    "length": ("Length", "How long is the answer?", "very brief, one short sentence", "long and thorough",
               lambda text: math.log(len(text.raw) + 20)),
    "lists": ("Lists", "How many list items does it have?", "flowing prose with no list", "a bulleted list",
              _count(r"^[ \t]*(?:[-*•+]|\d+[.)])[ \t]+\S")),
    "reading_grade": ("Reading level", "How hard is it to read?", "easy to read, in short words",
                      "written for advanced readers", _reading_grade),
    "repetition": ("Repetition", "How much of it repeats itself?", "free of repeated phrases",
                   "built on repeated phrases", lambda text: math.sqrt(repetition(text.words))),
    "empty": ("Says something", "Does it hold any words at all?", "wordless", "put in words",
              lambda text: float(bool(text.words))),
    "tidy": ("Sentence case", "Do its sentences start with a capital?", "all in lower case",
             "properly capitalised", _tidy),
    "ending": ("Clean ending", "Does it end on closing punctuation?", "left open at the end",
               "ended with a full stop",
               lambda text: float(text.raw.rstrip("\"'”’)*` \n").endswith(FULL_STOPS))),
    "code": ("Code", "How much code does it hold?", "free of code", "shown in code",
             _count(r"```|`[^`\n]+`")),
    "numbers": ("Numbers", "How dense in figures is it?", "free of figures", "rich in exact figures",
                _rate(r"(?m)(?!^\d+[.)] )\b\d[\d.,]*")),
    "overlap": ("Covers the request", "How many of the request's words does it take up?",
                "worded afresh", "close to the request's own terms",
                lambda text: len(text.prompt_words & set(text.words)) / max(len(text.prompt_words), 1)),
    "copied": ("Copies the request", "How much of it is lifted from the request?", "in your own words",
               "quoted from the request", _copied),
    "questions": ("Questions", "How often does it ask something?", "free of questions",
                  "full of questions to the reader", _rate(r"[?？؟]")),
    "exclamations": ("Exclamations", "How often does it exclaim?", "calm, with no exclamation marks",
                     "lively, with exclamation marks", _rate(r"[!！]")),
    "emoji": ("Emoji", "How many emoji does it use?", "free of emoji", "dotted with emoji",
              _count("[\U0001f300-\U0001faff☀-➿]")),
    "emphasis": ("Bold and headings", "How much bold text and how many headings does it have?",
                 "plain, unformatted text", "marked up with bold headings",
                 _count(r"\*\*[^*\n]+\*\*|^#{1,6} ")),
    "sentence_length": ("Sentence length", "How long are its sentences?", "made of short sentences",
                        "made of long sentences",
                        lambda text: math.log1p(len(text.words) / max(len(text.sentences), 1))),
    "contractions": ("Contractions", "How often does it use forms like don't and you'll?",
                     "formal, with no contractions", "conversational, with contractions",
                     _rate(r"(?i)\w['’](?:t|re|ll|ve|d|m)\b|\b(?:it|that|there|here|let)['’]s\b")),
    "first_person": ("First person", "How often does the writer speak of themselves?", "impersonal",
                     "told in the first person", _rate(r"(?i)\b(?:i|me|my|mine|myself)\b")),
    "second_person": ("Addresses the reader", "How often does it say you?", "stated in general terms",
                      "addressed straight to the reader", _rate(r"(?i)\b(?:you|your|yours|yourself)\b")),
    "hedges": ("Hedging words", "How often does it use words like maybe and might?", "firm and definite",
               "tentative", _rate(r"(?i)\b(?:maybe|perhaps|might|may|possibly|probably|seems?|likely)\b")),
    "connectives": ("Linking words", "How often does it use words like because and however?",
                    "a set of bare statements", "reasoned, with linking words",
                    _rate(r"(?i)\b(?:because|therefore|however|since|thus|although|whereas|so that)\b")),
    "names": ("Names", "How often does it name people, places or things?", "free of proper names",
              "full of named people and places", _rate(r"(?<=[a-z,] )[A-Z][a-z]+")),
    "capitals": ("Capital letters", "How many of its words are all capitals?", "free of words in capitals",
                 "stressed with words in capitals", _rate(r"\b[A-Z]{3,}\b")),
    "paragraphs": ("Paragraphs", "How many paragraphs does it have?", "a single paragraph",
                   "split into several paragraphs", _count(r"\S[ \t]*\r?\n[ \t\r]*\n")),
    "asides": ("Asides", "How often does it use brackets?", "free of asides", "dotted with bracketed asides",
               _rate(r"\([^()\n]+\)")),
    "quotations": ("Quotations", "How often does it quote?", "free of quotations", "backed by quotations",
                   _rate(r"[\"“][^\"“”\n]+[\"”]")),
    "links": ("Links", "How many web addresses does it give?", "free of links", "backed by links",
              _count(r"https?://|\bwww\.")),
}
# fmt: on

MEASURED = tuple(
    Feature(name, question, low, high, scorer="measured", source="built in", measure=measure)
    for measure, (name, question, low, high, _) in _MEASURES.items()
)


def measure(features: Sequence[Feature], responses: Sequence[Response]) -> np.ndarray:
    """Scores, a row per response and a column per feature."""
    rules = [_MEASURES[feature.measure][-1] for feature in features]
    rows = [[rule(text) for rule in rules] for text in map(_Text, responses)]
    return np.array(rows).reshape(len(responses), len(rules))
