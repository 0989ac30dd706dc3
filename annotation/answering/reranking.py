"""Put somebody else's candidate answers in the order of a person's taste, with the reasons.

Only what their profile states counts. So every place has a reason, and few features are scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annotation.learning.backend import WorkerBackend
from annotation.learning.person_fit import Fitted
from annotation.runtime.worker import ModelClient
from fast_core.data import Prompt, Response


@dataclass(frozen=True)
class Contribution:
    feature: str
    prefers: str
    amount: float  # Above zero if the candidate has more of that than the others do on average.


@dataclass(frozen=True)
class Place:
    index: int  # Among the candidates as they were given.
    score: float  # The sum of its reasons' amounts.
    reasons: list[Contribution]


@dataclass(frozen=True)
class Ranking:
    results: list[Place]  # Best first. Equals keep their order.
    personalised: bool  # False if the person has no clear taste, and so the order is unchanged.
    scored_by: str


def rerank(
    client: ModelClient, fitted: Fitted, prompt: Prompt, candidates: Sequence[str]
) -> Ranking:
    wanted = fitted.taste.wanted if fitted.taste else {}
    reward = fitted.reward.only(list(wanted))
    responses = [Response(prompt, text) for text in candidates]
    z = reward.scale.soft_clipped(WorkerBackend(client).score(reward.features, responses).values)
    amounts = (z - z.mean(axis=0)) * list(wanted.values())
    totals = amounts.sum(axis=1)

    def place(index: int) -> Place:
        parts = zip(reward.features, fitted.preferences, amounts[index].tolist(), strict=True)
        reasons = [Contribution(feature.name, end, amount) for feature, end, amount in parts]
        return Place(index, float(totals[index]), reasons)

    scorers = [
        f"{feature.rated_by} on {client.device_of(feature.model) if feature.model else 'cpu'}"
        for feature in reward.features
    ]
    return Ranking(
        results=[*map(place, np.argsort(-totals, kind="stable").tolist())],
        personalised=bool(wanted),
        scored_by="; ".join(dict.fromkeys(scorers)),
    )
