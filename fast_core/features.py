"""What a feature is, and the catalogue that ships with the app. Nothing here rates a text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Literal

from fast_core.data import content_id

Scorer = Literal["measured", "embedding", "judge"]
Source = Literal["built in", "catalogue", "embedding direction", "language model", "researcher"]

# Part of every score's key. Raise a scorer's number when its ratings change, so that none is reused.
SCORER_VERSIONS = {"measured": 1, "embedding": 1, "judge": 1}


@dataclass(frozen=True)
class Feature:
    """A named quality. `low` and `high` complete the sentence "Make your answer ..."."""

    name: str
    question: str
    low: str
    high: str
    scorer: Scorer = "embedding"
    source: Source = "researcher"
    model: str = ""  # The embedder or judge that rates it.
    measure: str = ""  # Names the rule of a built-in feature.
    low_examples: tuple[str, ...] = ()
    high_examples: tuple[str, ...] = ()
    from_labels: bool = False  # Found by the second round, so it has seen people's choices.

    @cached_property
    def key(self) -> int:
        """An id made from all that decides a score, and from nothing else: renaming keeps it."""
        if self.measure:
            definition: object = self.measure
        elif self.scorer == "judge":
            definition = (self.question, self.low, self.high)
        else:
            definition = self.ends
        return content_id(self.scorer, SCORER_VERSIONS[self.scorer], self.model, json.dumps(definition))

    @property
    def ends(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Texts that stand for the low and the high end: the examples, or else the descriptions."""
        return self.low_examples or (self.low,), self.high_examples or (self.high,)

    @property
    def rated_by(self) -> str:
        described = self.scorer == "embedding" and not self.measure and not self.high_examples
        model = f" ({self.model})" if self.model else ""
        return self.scorer + model + (", from descriptions only, which is weak" if described else "")

    @property
    def origin(self) -> str:
        return self.source + (", second round" if self.from_labels else "")


def relevance(embedder: str) -> Feature:
    return Feature(
        "On topic",
        "How close is the answer's meaning to the request's?",
        "wide-ranging",
        "closely tied to the request",
        source="built in",
        model=embedder,
        measure="relevance",
    )


@cache
def catalogue(embedder: str) -> tuple[Feature, ...]:
    """The model-written qualities of tone, content, structure and conduct, each with example pairs."""
    parts = sorted(files("assets").joinpath("catalogue").iterdir(), key=lambda part: part.name)
    entries = [json.loads(line) for part in parts for line in part.read_text("utf-8").splitlines()]
    return tuple(from_dict({**entry, "source": "catalogue", "model": embedder}) for entry in entries)


def from_dict(fields: dict) -> Feature:
    examples = {end: tuple(fields.get(end, ())) for end in ("low_examples", "high_examples")}
    return Feature(**{**fields, **examples})


def with_unique_names(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Number any repeated name, because charts and exports tell features apart by name."""
    named: dict[str, Feature] = {}
    for feature in features:
        name, number = feature.name, 1
        while name.casefold() in named:
            number += 1
            name = f"{feature.name} {number}"
        named[name.casefold()] = replace(feature, name=name)
    return tuple(named.values())
