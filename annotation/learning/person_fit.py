"""One person at one moment: their labels and feedback, their weights, and what they want."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from annotation.learning import feedback
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.feedback import ScoredFeedback
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature, phrase
from fast_core.reward import effects
from fast_core.reward.farm import Choices, Gaussian, fit_paper, joined
from fast_core.reward.verdict import Stated, pick_gaps
from fast_core.scoring.scale import Scale
from fast_core.tuning import prompting
from fast_core.tuning.ranking import RewardModel, steerable
from fast_core.tuning.taste import Taste, choose_examples, taste_of
from storage import feedback as stored_feedback
from storage import labels, profiles
from storage.people import Person
from storage.study import Study

SHOWN = 4
FULL_EFFECT = 1.5  # One this large fills three quarters of its side of the bar.

IN_STUDY = "questionnaire"  # Beside the kinds of feedback, where evidence can come from.
NO_TASTE = "No clear taste with a name has shown in the labels yet"
NO_PICKS = "You have made no picks yet. Make a few under Pick, and then come back."


class AboutPerson(StudioError):
    """A refusal that names a person, with other words for their own pages."""

    def __init__(self, message: str, to_them: str) -> None:
        super().__init__(message)
        self.to_them = to_them


@dataclass(frozen=True)
class Effect:
    """Positions run from -1, the feature's low end, to 1."""

    feature: str
    prefers: str
    position: float
    low: float  # The range that the labels leave open.
    high: float
    clear: bool  # Whether the verdict states it.


def at_a_glance(
    features: Sequence[Feature],
    covariance: np.ndarray,
    posterior: Gaussian,
    likings: Sequence[Stated],
) -> list[Effect]:
    """What the verdict states, made up with the study's first features, in the study's order.

    So the rows mostly keep their places from one click to the next. They know nothing of any pair.
    """
    means, errors = effects.estimate(posterior, covariance)
    stated = {one.column: one for one in likings}
    for column, one in stated.items():  # Other people's labels may pull the fit the other way.
        means[column] = abs(means[column]) if one.more else -abs(means[column])
    margins = effects.CLEAR * errors
    by_claim = dict.fromkeys([*stated, *(i for i, one in enumerate(features) if steerable(one))])
    low, middle, high = np.tanh(np.array([means - margins, means, means + margins]) / FULL_EFFECT)
    return [
        Effect(
            feature=features[column].name,
            prefers=phrase(features[column].high if means[column] > 0 else features[column].low),
            position=float(middle[column]),
            low=float(low[column]),
            high=float(high[column]),
            clear=column in stated,
        )
        for column in sorted(list(by_claim)[:SHOWN])
    ]


def label_ids(study: LiveStudy, person_id: int) -> list[int]:
    """All that a person's weights rest on now: their labels, and then their feedback."""
    given = stored_feedback.entries(study, person_id)
    picks = labels.choices(study, study.questionnaire, person_id).label.tolist()
    return picks + [entry.id for entry in given if entry.kind != "statement"]


def require_labels(study: LiveStudy, person: Person) -> None:
    """Refuse somebody who has taught the app nothing, in any way."""
    if not (
        stored_feedback.entries(study, person.id)
        or profiles.corrections(study, person.id)
        or len(labels.choices(study, study.questionnaire, person.id))
    ):
        raise AboutPerson(
            f"{person.name} has no labels yet. Label a few pairs in the app, or import some.",
            NO_PICKS,
        )


def corrections_by_column(
    study: Study, described: Sequence[Feature], person: Person
) -> dict[int, float]:
    by_key = profiles.corrections(study, person.id)
    return {i: by_key[feature.key] for i, feature in enumerate(described) if feature.key in by_key}


def with_corrections(
    learned: Sequence[float] | np.ndarray, by_hand: Mapping[int, float]
) -> np.ndarray:
    return np.array([by_hand.get(column, weight) for column, weight in enumerate(learned)])


@dataclass(frozen=True)
class Fitted:
    """Profiles, prompts, answers and adapters all start from this, and so they agree.

    Its columns are the study's features, and then any that are private to the person. Whatever
    somebody else may see, or is saved beside the study's features, comes from `without_private`.
    """

    analysis: Analysis
    person: Person
    choices: Choices  # Their labels in the study.
    feedback: ScoredFeedback
    by_hand: Mapping[int, float]  # The weights that their sliders set, by column.
    known_posterior: Gaussian | None = None
    _with_private: "Fitted | None" = None  # Asked only for intervals, which take time.

    @classmethod
    def so_far(cls, study: LiveStudy, analysis: Analysis, person: Person) -> "Fitted":
        """Read all that a person has given up to now, which may be nothing."""
        choices = labels.choices(study, analysis.scored.questionnaire, person.id)
        own = feedback.load(study, analysis.scored, person.id)
        return cls(
            analysis, person, choices, own, corrections_by_column(study, own.features, person)
        )

    @classmethod
    def of(cls, study: LiveStudy, analysis: Analysis, person: Person) -> "Fitted":
        return cls.so_far(study, analysis, person).with_evidence(study)

    @classmethod
    def as_analysed(cls, analysis: Analysis, person_id: int) -> "Fitted":
        """The fit that the analysis has made already, with no sliders and no feedback."""
        return cls(
            analysis=analysis,
            person=analysis.people[person_id],
            choices=analysis.choices_of(person_id),
            feedback=ScoredFeedback.none(analysis.scored),
            by_hand={},
            known_posterior=analysis.posteriors[person_id],
        )

    @classmethod
    def each(
        cls, study: LiveStudy, client: ModelClient, analysis: Analysis, people: Iterable[Person]
    ) -> Iterator["Fitted"]:
        """The fits of those who have labels or feedback, with nothing private, for a table."""
        with_feedback = stored_feedback.people_with_any(study)
        for person in people:
            if person.id in with_feedback:
                feedback.scored_in_full(study, client, analysis.scored, person.id)
                yield cls.so_far(study, analysis, person).without_private()
            elif person.id in analysis.rows:
                yield cls.as_analysed(analysis, person.id)

    def with_evidence(self, study: LiveStudy) -> "Fitted":
        """This, unless it rests on nothing."""
        if not (self.label_ids or self.statements or self.by_hand):
            require_labels(study, self.person)
            raise StudioError(
                "The responses behind these labels are still being scored. Try again in a moment."
            )
        return self

    def without_private(self) -> "Fitted":
        """The same weights on the study's features, and nothing in or from the person's words."""
        shared = len(self.scored.features)
        entries = [*range(shared), -1]
        posterior = self.posterior
        return replace(
            self,
            feedback=self.feedback.without_private(),
            by_hand={column: self.by_hand[column] for column in self.by_hand if column < shared},
            known_posterior=Gaussian(
                posterior.mean[entries], posterior.covariance[np.ix_(entries, entries)]
            ),
            _with_private=self,
        )

    @property
    def scored(self) -> Scored:
        return self.analysis.scored

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.feedback.features

    @property
    def scale(self) -> Scale:
        return self.feedback.scale

    @property
    def covariance(self) -> np.ndarray:
        """Of z within prompts. A private feature is taken to move by itself."""
        shared = self.scored.covariance
        covariance = np.eye(len(self.features))
        covariance[: len(shared), : len(shared)] = shared
        return covariance

    @property
    def label_ids(self) -> list[int]:
        return [*self.choices.label.tolist(), *(entry.id for entry in self.feedback.entries)]

    @property
    def statements(self) -> list[str]:
        return [entry.statement or "" for entry in self.feedback.statements]

    def _study_z(self, rows: np.ndarray) -> np.ndarray:
        """The study's responses are not rated on private features, and count as alike in them."""
        return np.pad(self.scored.z[rows], ((0, 0), (0, len(self.feedback.private))))

    @cached_property
    def _picks(self) -> tuple[np.ndarray, Choices]:
        """Their labels, with a z that has only the rows for those."""
        shown = self.choices.shown
        rows = np.where(shown >= 0, np.arange(shown.size).reshape(shown.shape), -1)
        return self._study_z(shown.ravel()), replace(self.choices, shown=rows)

    @cached_property
    def _evidence(self) -> tuple[np.ndarray, Choices]:
        """The same, with their feedback."""
        z, choices = self._picks
        if not self.feedback.entries:
            return z, choices
        more_z, more_choices = self.feedback.contrasts.as_choices(first_row=len(z))
        return np.vstack([z, more_z]), joined(choices, more_choices)

    def _fit(self, method: str) -> Gaussian:
        if method == "paper":
            return fit_paper(*self._evidence)
        return self.analysis.population.fit(*self._evidence, self.person.id)

    @cached_property
    def posterior(self) -> Gaussian:
        return self.known_posterior or self._fit(self.analysis.method)

    @cached_property
    def intervals(self) -> list[list[float | None]]:
        """The ends of each learned weight's 90% interval. The paper's fit has none."""
        if self._with_private:
            return self._with_private.intervals[: len(self.features)]
        if self.analysis.method == "paper":
            return [[None, None] for _ in self.features]
        low, high = self.analysis.population.intervals(*self._evidence, self.person.id).T
        # The weights come from a firmer prior, which can in rare cases put one outside.
        learned = self.posterior.weights
        return np.column_stack([np.minimum(low, learned), np.maximum(high, learned)]).tolist()

    @cached_property
    def weights(self) -> np.ndarray:
        """What their answers follow: the learned weights, but for those that sliders set."""
        return with_corrections(self.posterior.weights, self.by_hand)

    @cached_property
    def likings(self) -> list[Stated]:
        """The verdict on their feedback, and then that on their labels, for other features.

        What somebody does in their own conversations overrules what they picked in a questionnaire.
        """
        in_use = self.feedback.likings
        decided = {one.column for one in in_use}
        picked = self.scored.likings(self.choices)
        return [*in_use, *(one for one in picked if one.column not in decided)]

    @cached_property
    def gaps(self) -> dict[str, np.ndarray]:
        """By where it came from, each piece of evidence: the liked side's z less the other's."""
        z, choices = self._picks
        picks = choices.without_ties()
        by_source = {IN_STUDY: pick_gaps(z, picks)} if len(picks) else {}
        kinds = np.array([entry.kind for entry in self.feedback.recent])
        for kind in dict.fromkeys(kinds.tolist()):
            by_source[kind] = self.feedback.contrasts.gaps[kinds == kind]
        return by_source

    def typical_values(self, column: int) -> np.ndarray:
        """The z of the responses on which a feature was found."""
        if column < len(self.scored.features):
            return self.scored.z[:, column]
        return self.scale(self.feedback.scores)[:, column]

    @cached_property
    def held_out(self) -> HeldOut:
        choices = self.analysis.for_forecasts(self.choices)
        return checks.held_out(
            self.scored.texts, choices, partial(self.analysis.fit, self.person.id)
        )

    @property
    def has_unnamed_taste(self) -> bool:
        """Whether their picks can be forecast, though no feature can be stated."""
        return not self.likings and self.held_out.beats_guessing

    @cached_property
    def taste(self) -> Taste | None:
        """What they want, by their verdict and their sliders."""
        return taste_of(self.features, self.likings, self.scale, self.covariance, self.by_hand)

    @property
    def preferences(self) -> list[str]:
        return self.taste.preferences if self.taste else []

    def require_taste(self) -> Taste:
        if self.taste is None:
            raise StudioError(
                f"{NO_TASTE}, so {self.person.name} has no style to follow. "
                "Label more, or move a slider."
            )
        return self.taste

    @property
    def reward(self) -> RewardModel:
        """Its hints ask of an answer only what their taste does."""
        hints = tuple(self.preferences)
        return RewardModel(self.features, self.scale, self.weights, self.scored.embedder, hints)

    def system_prompt(self, examples: bool = False) -> str:
        """Their taste and their own words, to give to any assistant. It is empty with neither."""
        shown = []
        if examples and (taste := self.without_private().taste):
            shown = choose_examples(self.scored.for_tuning, self.scored.z, taste)
        return prompting.system_prompt(self.preferences, shown, self.statements)

    @property
    def bars(self) -> list[Effect]:
        """They show uncertainty, which the paper's fit lacks, so they are always Bayesian."""
        posterior = self._fit("bayesian") if self.analysis.method == "paper" else self.posterior
        return at_a_glance(self.features, self.covariance, posterior, self.likings)

    def typical_picks(self, count: int) -> dict[str, str]:
        """The picks that their reward most agrees with, each with the worst shown beside it."""
        picks = self.choices.without_ties()
        rewards = self.scored.z @ self.without_private().posterior.weights
        picks = picks[np.argsort(-pick_gaps(rewards[:, None], picks)[:, 0])]
        responses = self.scored.questionnaire.responses
        passed_over: dict[str, str] = {}
        for shown, chosen in zip(picks.shown, picks.chosen, strict=True):
            others = [row for row in np.delete(shown, chosen) if row >= 0]
            worst = min(others, key=lambda row: rewards[row])
            passed_over.setdefault(responses[shown[chosen]].text, responses[worst].text)
        return dict(islice(passed_over.items(), count))
