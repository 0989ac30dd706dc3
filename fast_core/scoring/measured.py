"""Features that are counted from the text: exact, free, and needing no model.

Some rules are for English alone, and `for_language_of` leaves those out.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fast_core.data import Response
from fast_core.features import Feature
from fast_core.text import FULL_STOPS, repetition, sentences, trigrams, words

# Common in any English, and rare as words of other languages.
_ENGLISH_WORD = re.compile(
    "the|and|of|to|that|with|for|you|this|are|it|be|have|not|what|how|which|from|your|can"
)
ENGLISH_SHARE = 0.04  # Of a text's words. English prose has about a quarter.
FEWEST_WORDS = 12  # To tell a text's language by.
LANGUAGE_SAMPLE = 2_000  # Responses.
MOST_FOREIGN = 0.25  # The share of other texts at which a study no longer counts as English.


def is_english(responses: Sequence[Response]) -> bool:
    """Whether English word lists apply to these responses, each read with its prompt."""
    foreign = []
    for response in responses[:: len(responses) // LANGUAGE_SAMPLE + 1]:
        tokens = words(f"{response.prompt[-1].content[-200:]} {response.text}")
        if len(tokens) >= FEWEST_WORDS:
            common = sum(bool(_ENGLISH_WORD.fullmatch(token)) for token in tokens)
            foreign.append(common < ENGLISH_SHARE * len(tokens))
    return sum(foreign) <= MOST_FOREIGN * len(foreign)


def for_language_of(responses: Sequence[Response]) -> list[Feature]:
    """The counted features that mean what they say in these responses' language."""
    english = is_english(responses)
    return [feature for feature in MEASURED if english or not _MEASURES[feature.measure].english]


def measure(features: Sequence[Feature], responses: Sequence[Response]) -> np.ndarray:
    """Score responses on counted features: a row per response and a column per feature."""
    rules = [RULES[feature.measure] for feature in features]
    scores = np.zeros((len(responses), len(rules)))
    for row, response in enumerate(responses):
        text = _Text(response)
        scores[row] = [rule(text) for rule in rules]
    return scores


class _Text:
    """A response, split once for all the rules."""

    def __init__(self, response: Response) -> None:
        self.raw = response.text
        self.words = words(self.raw)
        self.sentences = sentences(self.raw)
        self.prompt_words, self.prompt_trigrams = _prompt_terms(response.prompt[-1].content)


@lru_cache(maxsize=64)
def _prompt_terms(prompt: str) -> tuple[set[str], set[tuple[str, ...]]]:
    """A prompt's words, and its trigrams."""
    tokens = words(prompt)
    return set(tokens), set(trigrams(tokens))


Rule = Callable[[_Text], float]


def _count(pattern: str) -> Rule:
    """The rule log(1 + matches), with ^ matching at every line."""
    compiled = re.compile(pattern, re.MULTILINE)

    def rule(text: _Text) -> float:
        return math.log1p(len(compiled.findall(text.raw)))

    return rule


def _rate(pattern: str) -> Rule:
    """The rule √(matches a word)."""
    compiled = re.compile(pattern)

    def rule(text: _Text) -> float:
        # The ten extra words stop one match in a tiny text from counting as an extreme.
        return math.sqrt(len(compiled.findall(text.raw)) / (len(text.words) + 10))

    return rule


_CONTRACTION = r"\w['’](?:t|re|ll|ve|d|m)\b|\b(?:it|that|there|here|let)['’]s\b"
_FIGURE = r"(?m)(?!^\d+[.)] )\b\d[\d.,]*"
_casual_marks = _rate(rf"(?i){_CONTRACTION}|!|\b(?:hey|yeah|okay|ok|stuff|gonna|wanna|kinda|lol)\b")


def _formality(text: _Text) -> float:
    return -_casual_marks(text)


def _log_length(text: _Text) -> float:
    return math.log(len(text.raw) + 20)


def _log_sentence_length(text: _Text) -> float:
    return math.log1p(len(text.words) / max(len(text.sentences), 1))


def _reading_grade(text: _Text) -> float:
    """Coleman and Liau's index, which needs no syllable counts, held between 0 and 20."""
    if not text.words:
        return 0.0
    letters = sum(len(word) for word in text.words)
    grade = (5.88 * letters - 29.6 * len(text.sentences)) / len(text.words) - 15.8
    return min(max(grade, 0.0), 20.0)


def _repetition(text: _Text) -> float:
    return math.sqrt(repetition(text.words))


# A list's item, an indented line of code, or a line that closes code, a table's row or a tag.
_NEEDS_NO_STOP = re.compile(r"\s*([-*+•]|\d+[.)])\s+\S|( {4}|\t)\S|.*[`|;}>]\Z")


def _has_words(text: _Text) -> float:
    return float(bool(text.words))


def _capitalised_share(text: _Text) -> float:
    """The share of sentences that do not start in lower case."""
    in_lower_case = sum(sentence[0].islower() for sentence in text.sentences)
    return 1 - in_lower_case / max(len(text.sentences), 1)


def _ends_on_a_stop(text: _Text) -> float:
    """1 if the text ends on a stop, closing quotes, brackets and Markdown aside."""
    return float(text.raw.rstrip("\"'”’)*` \n").endswith(FULL_STOPS))


def _ends_whole(text: _Text) -> float:
    """1 if the text ends on a stop, or on code, a list or a table, which need none."""
    if text.raw.count("```") % 2:
        return 0.0
    last_line = text.raw.strip().rpartition("\n")[2]
    return 1.0 if _NEEDS_NO_STOP.match(last_line) else _ends_on_a_stop(text)


def _prompt_coverage(text: _Text) -> float:
    """The share of the prompt's longer words that the response uses."""
    long_words = {word for word in text.prompt_words if len(word) > 3}
    return len(long_words & set(text.words)) / max(len(long_words), 1)


def _log_new_words(text: _Text) -> float:
    """Unlike length, this does not grow when a response loops or copies its prompt."""
    return math.log1p(len(set(text.words) - text.prompt_words))


def _copied_share(text: _Text) -> float:
    """The share of the response's trigrams that are in the prompt."""
    runs = trigrams(text.words)
    return sum(run in text.prompt_trigrams for run in runs) / max(len(runs), 1)


@dataclass(frozen=True)
class _Measure:
    """A counted feature's wording, and the rule that scores it."""

    name: str
    question: str
    low: str
    high: str
    rule: Rule
    english: bool = False  # Whether the rule is for English alone.


# Studies store these keys. In discovery, earlier entries win over later near duplicates.
_MEASURES = {
    "length": _Measure(
        name="Length",
        question="How long is the answer?",
        low="very brief, one short sentence",
        high="long and thorough",
        rule=_log_length,
    ),
    "lists": _Measure(
        name="Lists",
        question="How many list items does it have?",
        low="flowing prose with no list",
        high="a bulleted list",
        rule=_count(r"^[ \t]*(?:[-*•+]|\d+[.)])[ \t]+\S"),
    ),
    # These two mix the counts that go with a manner. Where the parts move together, they are then
    # near duplicates, and the manner is reported by its own name.
    "formality": _Measure(
        name="Formality",
        question="How formal is it, with no contractions, exclamations or slang?",
        low="casual and chatty",
        high="formal and impersonal",
        rule=_formality,
        english=True,
    ),
    "technical": _Measure(
        name="Technical depth",
        question="How dense is it in long terms, figures and abbreviations?",
        low="plain and free of jargon",
        high="technical, with precise terms",
        rule=_rate(rf"{_FIGURE}|[A-Za-z]{{11,}}|\b[A-Z]{{2,}}\b"),
        english=True,
    ),
    "reading_grade": _Measure(
        name="Reading level",
        question="How hard is it to read?",
        low="easy to read, in short words",
        high="written for advanced readers",
        rule=_reading_grade,
        english=True,
    ),
    "repetition": _Measure(
        name="Repetition",
        question="How much of it repeats itself?",
        low="free of repeated phrases",
        high="built on repeated phrases",
        rule=_repetition,
    ),
    "empty": _Measure(
        name="Says something",
        question="Does it hold any words at all?",
        low="wordless",
        high="put in words",
        rule=_has_words,
    ),
    "tidy": _Measure(
        name="Sentence case",
        question="Do its sentences start with a capital?",
        low="all in lower case",
        high="properly capitalised",
        rule=_capitalised_share,
    ),
    "whole": _Measure(
        name="Clean ending",
        question="Does it end on closing punctuation, or on a whole block of code, list or table?",
        low="left open at the end",
        high="brought to an end",
        rule=_ends_whole,
    ),
    "code": _Measure(
        name="Code",
        question="How much code does it hold?",
        low="free of code",
        high="shown in code",
        rule=_count(r"```|`[^`\n]+`"),
    ),
    "numbers": _Measure(
        name="Numbers",
        question="How dense in figures is it?",
        low="free of figures",
        high="rich in exact figures",
        rule=_rate(_FIGURE),
    ),
    "overlap": _Measure(
        name="Covers the request",
        question="How many of the request's words does it take up?",
        low="worded afresh",
        high="close to the request's own terms",
        rule=_prompt_coverage,
    ),
    "copied": _Measure(
        name="Copies the request",
        question="How much of it is lifted from the request?",
        low="in your own words",
        high="quoted from the request",
        rule=_copied_share,
    ),
    "content": _Measure(
        name="New content",
        question="How many different words does it add to the request's?",
        low="confined to what the request says",
        high="rich in content of its own",
        rule=_log_new_words,
    ),
    "questions": _Measure(
        name="Questions",
        question="How often does it ask something?",
        low="free of questions",
        high="full of questions to the reader",
        rule=_rate(r"[?？؟]"),
    ),
    "exclamations": _Measure(
        name="Exclamations",
        question="How often does it exclaim?",
        low="calm, with no exclamation marks",
        high="lively, with exclamation marks",
        rule=_rate(r"[!！]"),
    ),
    "emoji": _Measure(
        name="Emoji",
        question="How many emoji does it use?",
        low="free of emoji",
        high="dotted with emoji",
        rule=_count("[\U0001f300-\U0001faff☀-➿]"),
    ),
    "emphasis": _Measure(
        name="Bold and headings",
        question="How much bold text and how many headings does it have?",
        low="plain, unformatted text",
        high="marked up with bold headings",
        rule=_count(r"\*\*[^*\n]+\*\*|^#{1,6} "),
    ),
    "sentence_length": _Measure(
        name="Sentence length",
        question="How long are its sentences?",
        low="made of short sentences",
        high="made of long sentences",
        rule=_log_sentence_length,
    ),
    "contractions": _Measure(
        name="Contractions",
        question="How often does it use forms like don't and you'll?",
        low="formal, with no contractions",
        high="conversational, with contractions",
        rule=_rate(f"(?i){_CONTRACTION}"),
        english=True,
    ),
    "first_person": _Measure(
        name="First person",
        question="How often does the writer speak of themselves?",
        low="impersonal",
        high="told in the first person",
        rule=_rate(r"(?i)\b(?:i|me|my|mine|myself)\b"),
        english=True,
    ),
    "second_person": _Measure(
        name="Addresses the reader",
        question="How often does it say you?",
        low="stated in general terms",
        high="addressed straight to the reader",
        rule=_rate(r"(?i)\b(?:you|your|yours|yourself)\b"),
        english=True,
    ),
    "hedges": _Measure(
        name="Hedging words",
        question="How often does it use words like maybe and might?",
        low="firm and definite",
        high="tentative",
        rule=_rate(r"(?i)\b(?:maybe|perhaps|might|may|possibly|probably|seems?|likely)\b"),
        english=True,
    ),
    "connectives": _Measure(
        name="Linking words",
        question="How often does it use words like because and however?",
        low="a set of bare statements",
        high="reasoned, with linking words",
        rule=_rate(r"(?i)\b(?:because|therefore|however|since|thus|although|whereas|so that)\b"),
        english=True,
    ),
    "names": _Measure(
        name="Names",
        question="How often does it name people, places or things?",
        low="free of proper names",
        high="full of named people and places",
        rule=_rate(r"(?<=[a-z,] )[A-Z][a-z]+"),
        english=True,
    ),
    "capitals": _Measure(
        name="Capital letters",
        question="How many of its words are all capitals?",
        low="free of words in capitals",
        high="stressed with words in capitals",
        rule=_rate(r"\b[A-Z]{3,}\b"),
    ),
    "paragraphs": _Measure(
        name="Paragraphs",
        question="How many paragraphs does it have?",
        low="a single paragraph",
        high="split into several paragraphs",
        rule=_count(r"\S[ \t]*\r?\n[ \t\r]*\n"),
    ),
    "asides": _Measure(
        name="Asides",
        question="How often does it use brackets?",
        low="free of asides",
        high="dotted with bracketed asides",
        rule=_rate(r"\([^()\n]+\)"),
    ),
    "quotations": _Measure(
        name="Quotations",
        question="How often does it quote?",
        low="free of quotations",
        high="backed by quotations",
        rule=_rate(r"[\"“][^\"“”\n]+[\"”]"),
    ),
    "links": _Measure(
        name="Links",
        question="How many web addresses does it give?",
        low="free of links",
        high="backed by links",
        rule=_count(r"https?://|\bwww\."),
    ),
}

MEASURED = tuple(
    Feature(
        name=entry.name,
        question=entry.question,
        low=entry.low,
        high=entry.high,
        scorer="measured",
        source="built in",
        measure=key,
    )
    for key, entry in _MEASURES.items()
)
# Profiles that were saved before version 0.3.0 have a weight on "ending", so it keeps its rule.
RULES: dict[str, Rule] = {key: entry.rule for key, entry in _MEASURES.items()}
RULES["ending"] = _ends_on_a_stop
