"""What every part of one benchmark shares, and doing a piece of its work only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter

from annotation.learning.analysis import Analysis
from annotation.workspace import Work
from fast_core.data import Progress, content_id
from fast_core.evaluation.accuracy import Texts
from fast_core.evaluation.comparison.cases import Cost, Setting
from fast_core.evaluation.comparison.plans import Plan
from fast_core.evaluation.comparison.splits import Split
from fast_core.features import Feature
from storage import benchmarks

Piece = TypeVar("Piece")
VERSION = 1  # Part of every key. Raise it when a method's results change, so that none is reused.


@dataclass(frozen=True)
class Bench:
    work: Work
    analysis: Analysis
    plan: Plan
    setting: Setting
    notes: list[str] = field(default_factory=list)

    @cached_property
    def splits(self) -> list[Split]:
        return [Split.of(self.analysis.counted, number, self.setting.seed) for number in range(self.plan.splits)]

    @cached_property
    def features(self) -> list[Feature]:
        return [self.analysis.scored.features[column] for column in self.analysis.scored.blind]

    @property
    def texts(self) -> Texts:
        return self.analysis.scored.blind_texts

    @cached_property
    def _key(self) -> int:
        keys, responses = [feature.key for feature in self.features], self.analysis.scored.questionnaire.ids.tolist()
        return content_id(VERSION, self.setting, self.work.machine, keys, responses)

    def name(self, person_id: int) -> str:
        return self.analysis.people[person_id].name

    def doing(self, stage: str) -> Work:
        """The work, with its progress reported under this name."""
        self.work.report(Progress(stage))
        return replace(self.work, report=lambda step: self.work.report(Progress(stage, step.done, step.total)))

    def once(
        self, kind: type[Piece], inputs: Sequence[object], compute: Callable[[], dict[int | None, Piece]]
    ) -> dict[int | None, Piece]:
        """Results by person. They are stored as soon as they exist, so an interruption loses one piece at most."""
        study, adapter = self.work.space.study, TypeAdapter(kind)
        key = content_id(self._key, *(part.tolist() if isinstance(part, np.ndarray) else part for part in inputs))
        if stored := benchmarks.runs(study, key):
            return {person_id: adapter.validate_json(result) for person_id, result in stored.items()}
        found = compute()
        benchmarks.save_runs(study, key, {owner: adapter.dump_json(piece).decode() for owner, piece in found.items()})
        return found


def usual(costs: Sequence[Cost]) -> Cost:
    """The mean time and the highest memory."""
    seconds = float(np.mean([cost.seconds for cost in costs]))
    return Cost(max(cost.parameters for cost in costs), seconds, max(cost.gigabytes for cost in costs))
