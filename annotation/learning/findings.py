"""What a study says of its people together: shared weights, groups, and models' win rates."""

from dataclasses import dataclass

import numpy as np

from annotation.learning.analysis import Analysis
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Progress, Report
from fast_core.errors import StudioError
from fast_core.evaluation.population import groups, personal
from fast_core.evaluation.population.personal import PersonalAgainstPooled
from fast_core.evaluation.population.spread import SharedWeight, shared_weights
from fast_core.evaluation.population.win_rates import ModelRate, win_rates
from fast_core.reward.farm import Choices
from fast_core.scoring.scale import within_prompts
from storage import exporting

NO_LIKES = "no clear taste where the others have one"


@dataclass(frozen=True)
class Group:
    likes: str
    people: tuple[str, ...]
    stability: float  # Its mean overlap with its match when people are resampled.
    typical: str  # The response that it prefers most, compared with everybody else.


@dataclass(frozen=True)
class Findings:
    """Of the people who count, by the Bayesian fit. Intervals are 95%."""

    people: int
    labels: int
    features: tuple[SharedWeight, ...]
    groups: tuple[Group, ...]
    personal: PersonalAgainstPooled | None
    models: tuple[ModelRate, ...]
    feature_set: int
    scored_by: str
    fingerprint: str

    @property
    def caption(self) -> str:
        return (
            f"{self.labels:,} labels by {self.people:,} people, under the Bayesian fit. Intervals "
            f"are 95%. Feature set {self.feature_set}, scored by {self.scored_by}."
        )


def counted_labels(analysis: Analysis) -> Choices:
    counted = analysis.counted
    if not len(counted):
        raise StudioError("Nobody who counts has labelled anything yet. Label, or import labels.")
    return counted


def find(study: LiveStudy, analysis: Analysis, report: Report) -> Findings:
    scored = analysis.scored
    counted = counted_labels(analysis)
    # The second round's features have seen the held-out labels.
    comparison = personal.compare(scored.first_round_texts, counted, analysis.seed, report)
    report(Progress("Looking for groups"))
    return Findings(
        people=len(analysis.population.people),
        labels=len(counted),
        features=tuple(shared_weights(scored.features, analysis.population)),
        groups=tuple(groups_of(analysis)),
        personal=comparison,
        models=tuple(models_of(study, analysis)),
        feature_set=scored.feature_set.version,
        scored_by=scored.scored_by,
        fingerprint=analysis.fingerprint,
    )


def groups_of(analysis: Analysis) -> list[Group]:
    scored = analysis.scored
    ids, weights = groups.comparable_weights(analysis.population, scored.z, analysis.counted)
    found = []
    for cluster in groups.clusters(weights, scored.covariance, analysis.seed):
        likes = groups.likes(scored.features, weights, cluster.rows, scored.covariance)
        names = tuple(analysis.people[ids[row]].name for row in cluster.rows)
        beyond_others = weights[cluster.rows].mean(axis=0) - weights.mean(axis=0)
        appeal = within_prompts(scored.z @ beyond_others[:, None], scored.questionnaire.owner)
        typical = scored.questionnaire.responses[np.where(scored.in_use, appeal[:, 0], 0).argmax()]
        found.append(Group("; ".join(likes) or NO_LIKES, names, cluster.stability, typical.text))
    return found


def models_of(study: LiveStudy, analysis: Analysis) -> list[ModelRate]:
    scored = analysis.scored
    by_label = exporting.models_by_label(study, scored.questionnaire)
    counted = analysis.counted
    choices = counted[np.isin(counted.label, list(by_label))]
    if not len(choices):
        return []
    beliefs = analysis.population.fit_each(scored.z, counted)
    return win_rates(
        scored.features,
        scored.z,
        choices,
        models=[by_label[label] for label in choices.label.tolist()],
        weights={person: belief.weights for person, belief in beliefs.items()},
        names={person.id: person.name for person in analysis.people.values()},
        seed=analysis.seed,
    )
