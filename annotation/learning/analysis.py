"""What is known of a study at one moment, as immutable values, and the cache of the latest."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from annotation.learning import fingerprints
from fast_core.data import Progress, Report, silent
from fast_core.discovery import first_round
from fast_core.errors import Unavailable
from fast_core.evaluation import checks
from fast_core.evaluation.accuracy import Texts
from fast_core.evaluation.groups import Tastes, taste_map
from fast_core.features import Feature
from fast_core.reward import farm
from fast_core.reward.farm import Choices, Gaussian, joined
from fast_core.reward.population import Hyperprior, Population
from fast_core.reward.verdict import Stated, stated_likings
from fast_core.scoring import measured, scorers
from fast_core.scoring.scale import Scale, covariance_within_prompts
from fast_core.tuning.guard import GuardResult
from fast_core.tuning.planning import COVARIANCE_RESPONSES, ScoredResponses
from fast_core.tuning.ranking import RewardModel, steerable
from fast_core.tuning.style_model import training_rows
from storage.answers import Candidate
from storage.features import FeatureSet
from storage.people import Person
from storage.questions import Questionnaire


@dataclass(frozen=True)
class Scored:
    """The shared branch: the questionnaire and the candidates, rated on the current features."""

    feature_set: FeatureSet
    questionnaire: Questionnaire
    in_use: np.ndarray  # The responses that z is standardised over.
    scores: np.ndarray
    cut: int  # Responses that a model read only in part.
    embedder: str
    devices: tuple[str, ...]
    candidates: tuple[Candidate, ...]
    candidate_scores: np.ndarray
    candidate_checks: tuple[GuardResult, ...]

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.feature_set.features

    @cached_property
    def scale(self) -> Scale:
        return scorers.scale(self.features, self.scores[self.in_use])

    @cached_property
    def z(self) -> np.ndarray:
        return self.scale(self.scores)

    @cached_property
    def texts(self) -> Texts:
        """What a fit needs of the responses. The one baseline with embeddings adds them."""
        no_embeddings = np.zeros((len(self.z), 0))
        return Texts(
            self.z, Hyperprior.of(self.features), self.questionnaire.lengths, no_embeddings
        )

    @cached_property
    def first_round_columns(self) -> list[int]:
        """The columns of the features that have seen no label: all but the second round's."""
        return [column for column, feature in enumerate(self.features) if not feature.from_labels]

    @property
    def first_round_features(self) -> list[Feature]:
        return [self.features[column] for column in self.first_round_columns]

    @cached_property
    def first_round_texts(self) -> Texts:
        return replace(
            self.texts,
            z=self.z[:, self.first_round_columns],
            start=Hyperprior.of(self.first_round_features),
        )

    @property
    def scored_by(self) -> str:
        names = [
            f"{feature.scorer} ({feature.model})" if feature.model else feature.scorer
            for feature in self.features
        ]
        return f"{', '.join(dict.fromkeys(names))} on {' and '.join(self.devices)}"

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        asked = list(compress(self.questionnaire.responses, self.questionnaire.asked))
        language = first_round.language_warnings(asked, self.features, self.embedder)
        return (*language, *self.unrated_notes)

    @cached_property
    def unrated(self) -> int:
        """How many of the responses in use lack a rating."""
        return int(np.isnan(self.scores[self.in_use]).any(axis=1).sum())

    @property
    def unrated_notes(self) -> list[str]:
        if not self.unrated:
            return []
        return [
            f"{self.unrated:,} of {len(self.scores):,} responses lack a rating, as the server "
            "filtered them or its reply was not one. The next `score` with --server asks again. "
            "Until then it is blank in exports, and moves no response's reward."
        ]

    @property
    def provenance(self) -> dict[str, object]:
        """Columns for every exported row that rests on these scores."""
        return {"feature_set": self.feature_set.version, "scored_by": self.scored_by}

    @property
    def for_tuning(self) -> ScoredResponses:
        questionnaire = self.questionnaire
        return ScoredResponses(
            prompts=questionnaire.prompts,
            responses=questionnaire.responses,
            owner=questionnaire.owner,
            asked=self.in_use,
            scores=self.scores,
        )

    @cached_property
    def training_rows(self) -> list[int]:
        return training_rows(self.for_tuning)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of z, among responses to the same prompt."""
        rows = np.flatnonzero(self.in_use)[:COVARIANCE_RESPONSES]
        return covariance_within_prompts(self.z[rows], self.questionnaire.owner[rows])

    @cached_property
    def spare_counts(self) -> list[Feature]:
        """The counts that the study lacks. A person's own conversations may vary in them."""
        asked = list(compress(self.questionnaire.responses, self.questionnaire.asked))
        used = {feature.measure for feature in self.features}
        names = {feature.name.casefold() for feature in self.features}
        return [
            count
            for count in measured.for_language_of(asked)
            if steerable(count) and count.measure not in used and count.name.casefold() not in names
        ]

    @cached_property
    def named(self) -> np.ndarray:
        return np.array([feature.named for feature in self.features])

    def likings(self, choices: Choices) -> list[Stated]:
        """The verdict on one person's labels."""
        return stated_likings(self.features, self.z, choices)

    def reward_model(self, weights: np.ndarray) -> RewardModel:
        return RewardModel(self.features, self.scale, weights, self.embedder)


@dataclass(frozen=True)
class Analysis:
    """Everybody's labels, and the prior learned from the people who count."""

    scored: Scored
    people: dict[int, Person]
    choices: Choices
    population: Population
    method: str
    seed: int
    revision: int
    give_way: Report = silent  # Called while everybody is being fitted.

    @cached_property
    def fingerprint(self) -> str:
        return self._fingerprint_of(self.choices, self.people)

    def fingerprint_with(self, person: Person, choices: Choices) -> str:
        """That of a result for one person. They and their labels may be newer than this."""
        if np.array_equal(choices.label, self.choices_of(person.id).label):
            return self.fingerprint
        others = self.choices[self.choices.person != person.id]
        return self._fingerprint_of(joined(others, choices), self.people | {person.id: person})

    def _fingerprint_of(self, choices: Choices, people: dict[int, Person]) -> str:
        scored = self.scored
        return fingerprints.fingerprint(
            choices, people, scored.questionnaire, scored.feature_set, self.method, self.seed
        )

    @cached_property
    def rows(self) -> dict[int, np.ndarray]:
        """By person, for everybody who has a label: their rows of `choices`."""
        return self.choices.by_person()

    @property
    def counted(self) -> Choices:
        """The labels, less those of simulated people and of people who were left out."""
        return self.choices[np.isin(self.choices.person, list(self.population.people))]

    def choices_of(self, person_id: int) -> Choices:
        return self.choices[self.rows.get(person_id, slice(0))]

    @cached_property
    def _priors_by_fold(self) -> list[Population]:
        return checks.priors_by_fold(self.scored.texts, self.for_forecasts(self.counted))

    def for_forecasts(self, choices: Choices) -> Choices:
        """A forecast reads no label in its own group. With one group, each pair is a group."""
        if self.scored.questionnaire.groups.any():
            return choices
        return replace(choices, group=choices.shown.sum(axis=1, where=choices.present))

    def fit(self, person_id: int, choices: Choices, fold: int | None = None) -> Gaussian:
        """Fit a person by the study's method. Their labels may be newer than this prior."""
        if self.method == "paper":
            return farm.fit_paper(self.scored.z, choices)
        population = self.population if fold is None else self._priors_by_fold[fold]
        return population.fit(self.scored.z, choices, person_id)

    @cached_property
    def posteriors(self) -> dict[int, Gaussian]:
        """The fit of everybody who has a label."""
        if self.method != "paper":
            return self.population.fit_each(self.scored.z, self.choices, self.give_way)
        return {
            person_id: self.fit(person_id, self.choices_of(person_id)) for person_id in self.rows
        }

    @property
    def labelled_people(self) -> list[Person]:
        return [self.people[person_id] for person_id in self.rows]

    def tastes(
        self,
        include: Callable[[Person], bool] = lambda person: not person.excluded,
        name: Callable[[Person], str] = lambda person: person.name,
    ) -> Tastes | None:
        """Gather the included people's weights, or None while none of them has a label."""
        shown = [person for person in self.labelled_people if include(person)]
        if not shown:
            return None
        posteriors = [self.posteriors[person.id] for person in shown]
        features = self.scored.features
        named = np.flatnonzero(self.scored.named).tolist() or range(len(features))
        weights = np.array([posterior.weights[named] for posterior in posteriors])
        points, axes = taste_map(weights)
        return Tastes(
            ids=tuple(person.id for person in shown),
            names=tuple(map(name, shown)),
            simulated=np.array([person.origin == "simulated" for person in shown]),
            labels=np.array([len(self.rows[person.id]) for person in shown]),
            features=tuple(features[column].name for column in named),
            weights=weights,
            points=points,
            axes=axes,
            fingerprint=self.fingerprint,
        )

    def others(self, person_id: int) -> int:
        """How many other people stand behind this person's prior."""
        return 0 if self.method == "paper" else len(self.population.people.keys() - {person_id})


class Caches:
    """`steps` fills these. Anybody may read them without a lock, as both values are immutable."""

    def __init__(self, give_way: Report = silent) -> None:
        self.scored: Scored | None = None
        self.analysis: Analysis | None = None
        self.written_for: Questionnaire | None = None  # Its bare prompts have been tried.
        self.ahead_of_need = False  # Set while pages are up: none of them should wait for a step.
        self.give_way = give_way  # A refit reports here, to let more urgent work go first.
        self.fitting = threading.Lock()
        self._preparing = threading.RLock()

    @contextmanager
    def preparing(self, report: Report) -> Iterator[None]:
        """Let one caller at a time change the features and scores.

        The others keep reporting while they wait, and so can be cancelled.
        """
        while not self._preparing.acquire(timeout=0.3):
            report(Progress("Waiting for the features"))
        try:
            yield
        finally:
            self._preparing.release()

    def ready(self) -> Analysis:
        """The latest analysis, for a page that must not wait for a model."""
        if self.analysis is None:
            raise Unavailable(
                "The features are not ready yet. Picking works meanwhile; this page will follow."
            )
        return self.analysis

    def what_changed(self, fingerprint: str | None) -> list[str]:
        """Why a result is out of date; empty if it is not, or has no fingerprint."""
        analysis = self.analysis  # It follows the study within seconds, and is at hand.
        if not (fingerprint and analysis):
            return []
        return fingerprints.what_changed(fingerprint, analysis.fingerprint)
