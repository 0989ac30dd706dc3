"""A language model reads a few contrasting responses, and proposes statements about them.

It reads as much of a large study as of a small one. Nothing that it says is trusted: a proposal is
a few plain words, which a scorer then tests on the responses.
"""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fast_core.data import Report
from fast_core.features import CONTENT, Feature, Source, statement
from fast_core.scoring.scorers import Backend, template

DIRECTIONS = 12
SHOWN_A_DIRECTION = 2
WORDS_SHOWN = 24  # Of each response. A CPU reads about fifteen words a second.
CHARACTERS_SHOWN = 240
REPLY_TOKENS = 140
TAG_TOKENS = 60
MOST_A_REPLY = 12
MOST_OPPOSITES = 8  # Each takes twice as long to score.
MOST_TOPIC_WORDS = 3
MOST_WORDS = 10

PLAIN_WORDS = re.compile(r"[^\W\d_][\w &/,'’%-]{1,78}")
OPPOSITES = re.compile(r"([^\W\d_][\w-]{1,30}) ?/ ?([^\W\d_][\w-]{1,30})")
SOURCE: Source = "language model"
NUMBERING = re.compile(r"^\W*(?:\d+[.)])?\W*")


def from_study(
    texts: Sequence[str], gaps: np.ndarray, model: str, seed: int, backend: Backend, report: Report
) -> list[Feature]:
    """Ask for topics, attitudes and opposites. `gaps` are the texts' embeddings within prompts.

    The requests start alike, so that an engine reads the texts once.
    """
    shown = template("discover-texts").format(
        texts=_listed(texts[row] for row in contrasting_rows(gaps, seed))
    )

    def reply_to(question: str) -> str:
        request = f"{shown}\n\n{template(question)}"
        return backend.complete(model, request, REPLY_TOKENS, report)

    return _distinct(
        topics(reply_to("discover-topics"))
        + statements(reply_to("discover-attitudes"))
        + opposites(reply_to("discover-opposites"))
    )


def from_contrast(
    liked: Sequence[str], disliked: Sequence[str], model: str, backend: Backend, report: Report
) -> list[Feature]:
    """Ask what sets one group of texts apart from another."""
    request = template("discover-contrast").format(liked=_listed(liked), disliked=_listed(disliked))
    return _distinct(statements(backend.complete(model, request, REPLY_TOKENS, report)))


def in_common(texts: Sequence[str], model: str, backend: Backend, report: Report) -> list[Feature]:
    """Ask for the topics that these texts share."""
    shown = template("discover-texts").format(texts=_listed(texts))
    reply = backend.complete(model, f"{shown}\n\n{template('discover-common')}", TAG_TOKENS, report)
    return _distinct(topics(reply))


def contrasting_rows(gaps: np.ndarray, seed: int) -> list[int]:
    """The responses at the far end of each independent component of the embeddings."""
    from sklearn.decomposition import FastICA  # It takes a second to import.

    count = min(DIRECTIONS, int(np.linalg.matrix_rank(gaps, tol=1e-6)))
    with warnings.catch_warnings(action="ignore"):  # Components that have not settled will do.
        components = FastICA(count, random_state=seed % 2**32, max_iter=400).fit_transform(gaps)
    components *= np.sign((components**3).sum(axis=0))
    ends = np.argsort(-components, axis=0)[:SHOWN_A_DIRECTION]
    return list(dict.fromkeys(ends.T.ravel().tolist()))


def _listed(texts: Iterable[str]) -> str:
    """The start of each text on one line, so that none can pass for a part of the request."""
    starts = (" ".join(text.split()[:WORDS_SHOWN])[:CHARACTERS_SHOWN] for text in texts)
    return "\n".join(f"- {start}" for start in starts)


def topics(reply: str) -> list[Feature]:
    """Read a list of tags. Where a line holds several, those that come first are the broadest."""
    lines = [[_bare(tag).lower() for tag in line.split(",")] for line in reply.splitlines()]
    tags = [(place, tag) for line in lines for place, tag in enumerate(line)]
    return [
        statement(f"is about {tag}", SOURCE)
        for _, tag in sorted(tags, key=lambda entry: entry[0])
        if PLAIN_WORDS.fullmatch(tag) and len(tag.split()) <= MOST_TOPIC_WORDS
    ][:MOST_A_REPLY]


def statements(reply: str) -> list[Feature]:
    """Read sentences, one a line. One with no full stop may have been cut off, and is left out."""
    found = []
    for line in reply.splitlines():
        said = _bare(line).removeprefix("This text ")
        said = said[:1].lower() + said[1:]
        verb, *rest = said.split() or [""]
        is_whole = line.rstrip(' *"').endswith(".") and verb.endswith("s") and rest
        if is_whole and PLAIN_WORDS.fullmatch(said) and len(rest) < MOST_WORDS:
            found.append(statement(said, SOURCE))
    return found[:MOST_A_REPLY]


def opposites(reply: str) -> list[Feature]:
    """Read pairs of adjectives, such as "risky / safe". The first is the high end."""
    pairs = [OPPOSITES.fullmatch(_bare(item).lower()) for item in re.split("[,\n]", reply)]
    return [
        replace(
            statement(f"suggests something {high}", SOURCE),
            name=high.capitalize(),
            low=f"{CONTENT}suggests something {low}",
        )
        for high, low in (pair.groups() for pair in pairs if pair)
        if high != low
    ][:MOST_OPPOSITES]


def _bare(item: str) -> str:
    return NUMBERING.sub("", item).strip(' .*"')


def _distinct(features: Sequence[Feature]) -> list[Feature]:
    by_name: dict[str, Feature] = {}
    for feature in features:
        by_name.setdefault(feature.name.casefold(), feature)
    return list(by_name.values())
