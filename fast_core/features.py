"""What a feature is, and the catalogue that ships with the app. Nothing here rates a text."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np

from fast_core.assets import ASSETS
from fast_core.data import content_id

Scorer = Literal["measured", "embedding", "entailment", "judge"]
Source = Literal[
    "built in", "catalogue", "embedding direction", "language model", "researcher", "file"
]

# Part of every score's key. Raise a scorer's number when its ratings change, so none is reused.
SCORER_VERSIONS = {"measured": 1, "embedding": 1, "entailment": 1, "judge": 1}
OTHER_PATTERNS = "Other patterns"
# An end that starts so is about what an answer says. Any other is about how it is written.
CONTENT = "one that "
_NOT_FROM_WORDS = ("embedding direction", "file")


@dataclass(frozen=True)
class Feature:
    """A named quality. `low` and `high` complete the sentence "Make your answer ..."."""

    name: str
    question: str
    low: str
    high: str
    scorer: Scorer = "embedding"
    source: Source = "researcher"
    model: str = ""  # The embedder, entailment model or judge that rates it.
    measure: str = ""  # Names the rule of a built-in feature.
    low_examples: tuple[str, ...] = ()
    high_examples: tuple[str, ...] = ()
    from_labels: bool = False  # Found by the second round, so it has seen people's choices.
    direction: str = ""  # Weights on the embedding that give its score, as `packed` writes them.
    fitted_to: str = ""  # If the direction is a probe: what it stands in for, in words.

    @cached_property
    def key(self) -> int:
        """An id made from all that decides a score, and from nothing else: renaming keeps it."""
        if self.measure:
            definition: object = self.measure
        elif self.direction:
            definition = (self.direction, self.fitted_to)
        elif self.scorer == "judge":
            definition = (self.question, self.low, self.high)
        else:
            definition = self.ends
        version = SCORER_VERSIONS[self.scorer]
        return content_id(self.scorer, version, self.model, json.dumps(definition))

    @property
    def identity(self) -> Hashable:
        """What stays the same when a feature is renamed, or found again for another scorer."""
        return (self.measure or self.direction) if self.has_fixed_scores else self.ends

    @property
    def judged(self) -> bool:
        """Whether a model reads each response anew for this feature, which takes time."""
        return self.scorer not in ("measured", "embedding")

    @property
    def by_classifier(self) -> bool:
        """Whether its scorer brings its own model, if any, and does not use the language model."""
        return self.judged and self.scorer != "judge"

    @property
    def has_fixed_scores(self) -> bool:
        """Whether a rule, a pattern or a file decides its scores, whatever it is said to be."""
        return bool(self.measure or (self.direction and self.source in _NOT_FROM_WORDS))

    @property
    def is_content(self) -> bool:
        return self.high.startswith(CONTENT)

    @property
    def named(self) -> bool:
        """False for a direction among the responses that nobody has put into words."""
        return self.source != "embedding direction"

    @property
    def ends(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Texts that stand for the low and the high end: the examples, or else the descriptions."""
        low = self.low_examples or (self.low,)
        high = self.high_examples or (self.high,)
        return low, high

    @property
    def rated_by(self) -> str:
        """The scorer and its model, in words for a reader."""
        text: str = self.scorer
        if self.model:
            text += f" ({self.model})"
        if self.fitted_to:
            text += f", by {self.fitted_to}"
        elif self.scorer == "embedding" and not (
            self.measure or self.high_examples or self.direction
        ):
            text += ", from descriptions only, which is weak"
        return text

    @property
    def origin(self) -> str:
        """Where the feature came from, in words for a reader."""
        if self.from_labels:
            return f"{self.source}, second round"
        return self.source


def predicate(end: str) -> str:
    """An end as it follows "an answer that": "is brief", or "wants stricter rules"."""
    return end.removeprefix(CONTENT) if end.startswith(CONTENT) else f"is {end}"


def phrase(end: str) -> str:
    """An end as a label by itself: "brief", "about food", or "wants stricter rules"."""
    return predicate(end).removeprefix("is ")


def an_answer_that(ends: Sequence[str]) -> str:
    """Such as "an answer that is brief and wants stricter rules"."""
    return f"an answer that {' and '.join(map(predicate, ends))}"


def negation(end: str) -> str:
    """The opposite of an end, with no other words."""
    said = predicate(end)
    if said.startswith("is "):
        return f"{CONTENT}is not {said.removeprefix('is ')}"
    return f"{CONTENT}never {said}"


def statement(said: str, source: Source) -> Feature:
    """The feature that is whether a text "is about food", or "wants stricter rules"."""
    name = said.removeprefix("is about ")
    return Feature(
        name=name[0].upper() + name[1:],
        question=f"Is it true that the answer {said}?",
        low=negation(CONTENT + said),
        high=CONTENT + said,
        source=source,
    )


def packed(weights: np.ndarray, intercept: float = 0.0) -> str:
    """A direction as text that any file can hold: 16-bit floats, in hexadecimal."""
    return np.append(weights, intercept).astype("<f2").tobytes().hex()


def unpacked(direction: str) -> np.ndarray:
    """A direction's weights, and then its intercept."""
    return np.frombuffer(bytes.fromhex(direction), "<f2").astype(np.float32)


def relevance(embedder: str) -> Feature:
    """The built-in feature that is the cosine between a response and its prompt."""
    return Feature(
        name="On topic",
        question="How close is the answer's meaning to the request's?",
        low="wide-ranging",
        high="closely tied to the request",
        source="built in",
        model=embedder,
        measure="relevance",
    )


@cache
def catalogue(embedder: str) -> tuple[Feature, ...]:
    """The model-written qualities of tone, content, structure and conduct, with example pairs."""
    folder = ASSETS.joinpath("catalogue")
    features = []
    for file in sorted(folder.iterdir(), key=lambda file: file.name):
        for line in file.read_text("utf-8").splitlines():
            feature = from_dict(json.loads(line))
            features.append(replace(feature, source="catalogue", model=embedder))
    return tuple(features)


def from_dict(fields: dict) -> Feature:
    """Rebuild a feature from its fields as JSON holds them, with lists in place of tuples."""
    feature = Feature(**fields)
    return replace(
        feature,
        low_examples=tuple(feature.low_examples),
        high_examples=tuple(feature.high_examples),
    )


def with_unique_names(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Number any repeated name, because charts and exports tell features apart by name."""
    by_name: dict[str, Feature] = {}
    for feature in features:
        name = feature.name
        number = 1
        while name.casefold() in by_name:
            number += 1
            name = f"{feature.name} {number}"
        by_name[name.casefold()] = replace(feature, name=name)
    return tuple(by_name.values())


def shares_by_name(features: Sequence[Feature], shares: Sequence[float]) -> dict[str, float]:
    """Each named feature's share of a sum, and one entry for all the nameless ones."""
    by_name: dict[str, float] = {}
    for feature, share in zip(features, shares, strict=True):
        name = feature.name if feature.named else OTHER_PATTERNS
        by_name[name] = by_name.get(name, 0.0) + share
    return by_name
