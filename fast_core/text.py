"""Split a text into words and sentences, in any script. Nothing here knows a feature or a model."""

import re
from collections.abc import Container, Sequence

from fast_core.data import Sample

# Chinese and Japanese have no spaces, so a character stands for a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
# Combining accents, and Indic and Thai vowel signs, are not \w.
_MARKS = r"\u0300-\u036f\u0900-\u0963\u0966-\u0e4e"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}+(?:['’]\w+)?")
# A stop after a digit numbers a list item, and ends no sentence.
_SENTENCE_BREAK = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=[。！？।؟])|\n+")
FULL_STOPS = tuple(".!?。！？।؟")


def counted(number: int, one: str, many: str = "") -> str:
    """Such as "1 label" or "2,000 labels"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def words(text: str) -> list[str]:
    """The text's words, in lower case."""
    return _WORD.findall(text.lower())


def without_words(text: str, unwanted: Container[str]) -> str:
    """The text less these words, which are given in lower case."""
    return _WORD.sub(lambda word: "" if word[0].lower() in unwanted else word[0], text)


def sentences(text: str) -> list[str]:
    """The text's sentences. A line break ends one too, and each holds at least one word."""
    return [piece.strip() for piece in _SENTENCE_BREAK.split(text) if _WORD.search(piece)]


def whole_sentences(sample: Sample) -> str:
    """A sample's text, less the half sentence that the token limit left at its end."""
    if sample.finished:
        return sample.text
    breaks = _SENTENCE_BREAK.finditer(sample.text + " ")
    prefixes = [sample.text[: match.start()].rstrip() for match in breaks]
    if not prefixes:
        return sample.text
    # A line break also follows a heading, which makes a poor ending.
    for prefix in reversed(prefixes):
        if prefix.endswith(FULL_STOPS):
            return prefix
    return prefixes[-1]


def from_first_difference(texts: Sequence[str]) -> list[str]:
    """The texts less the sentences that they all start with. Each keeps at least its last one."""
    split = [sentences(text) for text in texts]
    shared = 0
    while all(shared + 1 < len(one) and one[shared] == split[0][shared] for one in split):
        shared += 1
    if len(texts) < 2 or not shared:
        return list(texts)
    return [" ".join(one[shared:]) for one in split]


def trigrams(tokens: Sequence[str]) -> list[tuple[str, ...]]:
    """Every run of three words, in order."""
    return list(zip(tokens, tokens[1:], tokens[2:], strict=False))


def repetition(tokens: Sequence[str]) -> float:
    """The share of trigrams that repeat an earlier one."""
    runs = trigrams(tokens)
    if not runs:
        return 0.0
    return 1 - len(set(runs)) / len(runs)


def as_markdown(text: str) -> str:
    """Escape people's words, so that they stay one line of text in a Markdown file."""
    return re.sub(r"[\\`*_\[\]<>|&#$~@]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
