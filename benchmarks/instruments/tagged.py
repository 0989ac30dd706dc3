"""Studies whose responses have hidden tags, and scripted people who pick by one tag."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from annotation.learning.analysis import Analysis
from benchmarks.instruments import public_data
from fast_core.data import Response, Row, ask
from fast_core.reward.farm import Choices
from fast_core.reward.population import fit_population
from storage.people import Person

HERE = Path(__file__).parent
FILES = {"free-time": public_data.FOLDER / "free-time.jsonl", "advice": HERE / "advice.jsonl"}
PRESENTATIONS = ("all four", "differing pairs", "random pairs")
PICKS = 24
SLIPS = 0.1  # The share of picks that are made at random.


@dataclass(frozen=True)
class Tagged:
    name: str

    @cached_property
    def _records(self) -> list[dict]:
        return [
            json.loads(line)
            for line in FILES.get(self.name, HERE / f"{self.name}.jsonl")
            .read_text("utf-8")
            .splitlines()
        ]

    @cached_property
    def about(self) -> dict:
        """Each tag as a statement, and prompts that are not in the study."""
        return json.loads((HERE / f"{self.name}.json").read_text("utf-8"))

    @property
    def rows(self) -> list[Row]:
        """What the product is given, which holds no tag."""
        return [Row(ask(one["prompt"]), tuple(one["responses"])) for one in self._records]

    @property
    def responses(self) -> list[Response]:
        return [Response(row.prompt, text) for row in self.rows for text in row.responses]

    def tagged_with(self, tag: str) -> np.ndarray:
        """Which of `responses` have the tag."""
        return np.array([tag in tags for one in self._records for tags in one["tags"]])

    def has(self, tag: str, analysis: Analysis) -> np.ndarray:
        tags_of = {
            text: tags
            for one in self._records
            for text, tags in zip(one["responses"], one["tags"], strict=True)
        }
        return np.array([tag in tags_of[r.text] for r in analysis.scored.questionnaire.responses])


def picks(
    analysis: Analysis, liked: np.ndarray, presentation: str, rng: np.random.Generator
) -> Choices:
    """One person's picks of a `liked` response. They pick at random among equals."""
    questionnaire = analysis.scored.questionnaire
    sets = [tuple(members) for members in questionnaire.members]
    if presentation != "all four":
        sets = [pair for members in sets for pair in combinations(members, 2)]
    if presentation == "differing pairs" and liked.any():
        sets = [pair for pair in sets if liked[pair[0]] != liked[pair[1]]]
    shown = rng.permutation(sets)[:PICKS]
    attends = rng.random((PICKS, 1)) >= SLIPS
    return Choices(
        shown=shown,
        chosen=(liked[shown] * attends + rng.random(shown.shape)).argmax(axis=1),
        person=np.zeros(PICKS, dtype=int),
        group=questionnaire.groups[shown[:, 0]],
        unbiased=np.ones(PICKS, dtype=bool),
        label=np.arange(PICKS),
    )


def alone(analysis: Analysis, person: Person, choices: Choices) -> Analysis:
    """The study as it is when only this person has labelled."""
    population = fit_population(analysis.scored.z, choices, analysis.scored.texts.start)
    people = {0: replace(person, id=0)}
    return replace(analysis, people=people, choices=choices, population=population)
