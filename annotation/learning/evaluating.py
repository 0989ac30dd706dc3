"""What a study shows as a whole: held-out accuracy, predictions, and findings about its people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.learning.analysis import Analysis, Scored
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import Fitted, require_labels
from annotation.runtime.live_study import LiveStudy, match_name
from annotation.runtime.worker import ModelClient
from fast_core.data import Progress, Report, Response, Row
from fast_core.errors import StudioError
from fast_core.evaluation import accuracy, groups, population
from fast_core.evaluation.accuracy import Result
from fast_core.evaluation.population import (
    ModelRate,
    PersonalAgainstPooled,
    SharedWeight,
    shared_weights,
    win_rates,
)
from fast_core.reward.farm import Choices
from fast_core.scoring.scale import within_prompts
from fast_core.text import counted
from storage import exporting, people
from storage.batches import UNNAMED
from storage.people import Person

NEWCOMER = -1  # In place of the id of somebody who is not in the study.

NO_LIKES = "no clear taste where the others have one"


@dataclass(frozen=True)
class Evaluation:
    results: tuple[Result, ...]
    people: int
    tested: int  # Held-out picks.
    groups: int
    splits: int
    seed: int
    feature_set: int
    second_round: bool  # Whether the study has features from one. They are left out.
    scored_by: str
    fingerprint: str

    @property
    def caption(self) -> str:
        caption = (
            f"Mean over {counted(self.people, 'person', 'people')} of "
            f"{counted(self.tested, 'held-out pick')} in {counted(self.groups, 'group')}; "
            f"{counted(self.splits, 'split')} by group, seed {self.seed}. "
            "Each person trains on up to the labels shown. Intervals are 95%. "
            f"Feature set {self.feature_set}, scored by {self.scored_by}."
        )
        if self.second_round:
            caption += " The second round's features have seen labels, and are left out."
        return caption


@dataclass(frozen=True)
class Prediction:
    annotator: str
    p_a: float  # The probability that the first response is picked, given that one is.
    chances: tuple[float, ...]
    labels: int  # The person's own. With none, the prediction is what the other people prefer.
    method: str
    scored_by: str
    cut: bool
    fingerprint: str


def embeddings_of(study: LiveStudy, client: ModelClient, scored: Scored) -> np.ndarray:
    texts = [response.text for response in scored.questionnaire.responses]
    return CachingBackend(study, client).embed(scored.embedder, texts, client.report).values


def evaluate(study: LiveStudy, client: ModelClient, analysis: Analysis) -> Evaluation:
    scored = analysis.scored
    seed = analysis.seed
    embeddings = embeddings_of(study, client, scored)
    texts = replace(scored.first_round_texts, embeddings=embeddings.astype(float))

    labels = analysis.counted
    sizes = accuracy.sizes_up_to(max(accuracy.most_labels(labels, seed), accuracy.SIZES[-1]))
    results, test = accuracy.evaluate(texts, labels, sizes=sizes, seed=seed, report=client.report)
    groups = len(np.unique(test.group))
    return Evaluation(
        results=results,
        people=len(np.unique(test.person)),
        tested=len(test),
        groups=groups,
        splits=min(accuracy.SPLITS, groups),
        seed=seed,
        feature_set=scored.feature_set.version,
        second_round=len(scored.first_round_columns) < len(scored.features),
        scored_by=scored.scored_by,
        fingerprint=analysis.fingerprint,
    )


def annotators_of(study: LiveStudy, rows: Sequence[Row]) -> dict[str, Person | None]:
    """Check rows that are to be predicted, and find who each name in them is."""
    if not rows:
        raise StudioError("That file holds features. Give one with prompts and their responses.")
    for number, row in enumerate(rows, 1):
        if len(row.responses) < 2:
            raise StudioError(
                f"Row {number} has fewer than two responses. Give response_a and response_b."
            )
    everybody = people.annotators(study)
    by_id = {person.id: person for person in everybody}
    id_by_file_name = people.by_file_name(study)
    named: dict[str, Person | None] = {}
    for name in dict.fromkeys(row.annotator or UNNAMED for row in rows):
        if name in id_by_file_name:
            named[name] = by_id[id_by_file_name[name]]
        else:
            named[name] = match_name(everybody, name)
    # A few newcomers are normal. Nobody known means the wrong file or study, which this refuses.
    if not any(named.values()):
        study.person_named(next(iter(named)))
    return named


def predict(
    study: LiveStudy,
    client: ModelClient,
    analysis: Analysis,
    rows: Sequence[Row],
    named: Mapping[str, Person | None],
) -> list[Prediction]:
    """Predict each row's choice. `named` comes from `annotators_of`."""
    everybody = Fitted.each(study, client, analysis, filter(None, named.values()))
    fits = {fitted.person.id: fitted for fitted in everybody}
    if not (len(analysis.choices) or fits):
        require_labels(study, next(filter(None, named.values())))

    scored = analysis.scored
    responses = [Response(row.prompt, text) for row in rows for text in row.responses]
    rated = CachingBackend(study, client).score(scored.features, responses)
    bounds = np.cumsum([len(row.responses) for row in rows])[:-1]
    z_by_row = np.split(scored.scale(rated.values), bounds)
    cut_by_row = np.split(rated.cut, bounds)

    newcomer = analysis.fit(NEWCOMER, analysis.choices_of(NEWCOMER))

    predictions = []
    for row, z, cut in zip(rows, z_by_row, cut_by_row, strict=True):
        name = row.annotator or UNNAMED
        fitted = fits.get(person.id) if (person := named[name]) else None
        posterior = fitted.posterior if fitted else newcomer
        probabilities = tuple(posterior.probabilities_among(z).tolist())
        predictions.append(
            Prediction(
                annotator=name,
                p_a=probabilities[0],
                chances=probabilities,
                labels=len(fitted.label_ids) if fitted else 0,
                method=analysis.method,
                scored_by=scored.scored_by,
                cut=bool(cut.any()),
                fingerprint=analysis.fingerprint,
            )
        )
    return predictions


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
            f"{counted(self.labels, 'label')} by {counted(self.people, 'person', 'people')}, "
            "under the Bayesian fit. Intervals are 95%. "
            f"Feature set {self.feature_set}, scored by {self.scored_by}."
        )


def counted_labels(analysis: Analysis) -> Choices:
    labels = analysis.counted
    if not len(labels):
        raise StudioError("Nobody who counts has labelled anything yet. Label, or import labels.")
    return labels


def findings_of(study: LiveStudy, analysis: Analysis, report: Report) -> Findings:
    scored = analysis.scored
    labels = counted_labels(analysis)
    # The second round's features have seen the held-out labels.
    comparison = population.compare_with_pooled(
        scored.first_round_texts, labels, analysis.seed, report
    )
    report(Progress("Looking for groups"))
    return Findings(
        people=len(analysis.population.people),
        labels=len(labels),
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
    labels = analysis.counted
    choices = labels[np.isin(labels.label, list(by_label))]
    if not len(choices):
        return []
    posteriors = analysis.population.fit_each(scored.z, labels)
    return win_rates(
        scored.features,
        scored.z,
        choices,
        models=[by_label[label] for label in choices.label.tolist()],
        weights={person: posterior.weights for person, posterior in posteriors.items()},
        names={person.id: person.name for person in analysis.people.values()},
        seed=analysis.seed,
    )
