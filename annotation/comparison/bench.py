"""What every part of one benchmark shares, and doing a piece of its work only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter

from annotation.learning.analysis import Analysis
from annotation.runtime.worker import ModelClient
from fast_core.comparison.plans import Cost, Pick, Plan, Setting, Split, as_picks
from fast_core.data import Progress, Response, content_id, response_id
from fast_core.evaluation.accuracy import Texts
from fast_core.features import Feature
from fast_core.reward.farm import Choices
from storage import jobs
from storage.study import Study

Piece = TypeVar("Piece")
VERSION = 7  # Part of every key. Raise it when a method's results change, so that none is reused.


@dataclass(frozen=True)
class Bench:
    study: Study
    client: ModelClient
    analysis: Analysis
    plan: Plan
    setting: Setting
    notes: list[str] = field(default_factory=list)

    @cached_property
    def splits(self) -> list[Split]:
        counted = self.analysis.counted
        return [Split.of(counted, number, self.setting.seed) for number in range(self.plan.splits)]

    @property
    def features(self) -> list[Feature]:
        return self.analysis.scored.first_round_features

    @property
    def texts(self) -> Texts:
        return self.analysis.scored.first_round_texts

    @property
    def responses(self) -> list[Response]:
        return self.analysis.scored.questionnaire.responses

    @cached_property
    def _key(self) -> int:
        feature_keys = [feature.key for feature in self.features]
        response_ids = list(map(response_id, self.responses))  # From the texts as they are now.
        return content_id(VERSION, self.setting, self.client.machine, feature_keys, response_ids)

    def name(self, person_id: int) -> str:
        return self.analysis.people[person_id].name

    def picks(self, choices: Choices, person: int) -> list[Pick]:
        return as_picks(choices[choices.person == person], self.responses)

    def client_for(self, stage: str) -> ModelClient:
        """Announce a stage, and return a client whose progress is reported under that name."""
        report = self.client.report
        report(Progress(stage))
        return replace(
            self.client, report=lambda step: report(Progress(stage, step.done, step.total))
        )

    def once(
        self,
        kind: type[Piece],
        inputs: Sequence[object],
        compute: Callable[[], dict[int | None, Piece]],
    ) -> dict[int | None, Piece]:
        """Compute results by person, unless the study has them for these inputs.

        They are stored as soon as they exist, so an interruption loses one piece at most.
        """
        as_json = TypeAdapter(kind)
        plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in inputs]
        key = content_id(self._key, *plain)
        if stored := jobs.benchmark_runs(self.study, key):
            return {person: as_json.validate_json(text) for person, text in stored.items()}
        pieces = compute()
        texts = {person: as_json.dump_json(piece).decode() for person, piece in pieces.items()}
        jobs.save_benchmark_runs(self.study, key, texts)
        return pieces


def typical_cost(costs: Sequence[Cost]) -> Cost:
    """The mean time, with the most parameters and the highest memory."""
    return Cost(
        parameters=max(cost.parameters for cost in costs),
        seconds=float(np.mean([cost.seconds for cost in costs])),
        gigabytes=max(cost.gigabytes for cost in costs),
    )
