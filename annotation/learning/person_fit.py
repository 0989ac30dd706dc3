"""One person at one moment: their labels, their weights, and what they therefore want."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from annotation.learning.analysis import Analysis, Scored
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.evaluation import checks
from fast_core.evaluation.checks import HeldOut
from fast_core.features import Feature
from fast_core.reward import effects
from fast_core.reward.farm import Choices, Gaussian
from fast_core.reward.verdict import Stated, pick_gaps
from fast_core.tuning import prompting
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.taste import Taste, choose_examples, taste_of
from storage import labels, profiles
from storage.people import Person
from storage.study import Study

SHOWN = 4
FULL_EFFECT = 1.5  # One this large fills three quarters of its side of the bar.

NO_TASTE = "No clear taste with a name has shown in the labels yet"
WAY_OUT = "Label more, or move a slider."


@dataclass(frozen=True)
class Effect:
    """Positions run from -1, the feature's low end, to 1."""

    feature: str
    prefers: str
    position: float
    low: float  # The range that the labels leave open.
    high: float
    clear: bool  # Whether the verdict states it.


def at_a_glance(scored: Scored, posterior: Gaussian, likings: Sequence[Stated]) -> list[Effect]:
    """What the verdict states, made up with the study's first features, in the study's order.

    So the rows mostly keep their places from one click to the next. They know nothing of any pair.
    """
    features = scored.features
    means, errors = effects.estimate(posterior, scored.covariance)
    stated = {one.column: one for one in likings}
    for column, one in stated.items():  # Other people's labels may pull the fit the other way.
        means[column] = abs(means[column]) if one.more else -abs(means[column])
    margins = effects.CLEAR * errors
    by_claim = dict.fromkeys([*stated, *np.flatnonzero(scored.steerable).tolist()])
    low, middle, high = np.tanh(np.array([means - margins, means, means + margins]) / FULL_EFFECT)
    return [
        Effect(
            feature=features[column].name,
            prefers=features[column].high if means[column] > 0 else features[column].low,
            position=float(middle[column]),
            low=float(low[column]),
            high=float(high[column]),
            clear=column in stated,
        )
        for column in sorted(list(by_claim)[:SHOWN])
    ]


def require_labels(study: LiveStudy, person: Person) -> None:
    if not len(labels.choices(study, study.questionnaire, person.id)):
        raise StudioError(
            f"{person.name} has no labels yet. Label a few pairs in the app, or import some."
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
    """Profiles, prompts, answers and adapters all start from this, and so they agree."""

    analysis: Analysis
    person: Person
    choices: Choices
    posterior: Gaussian
    by_hand: Mapping[int, float]  # The weights that their sliders set, by column.

    @classmethod
    def of(cls, study: LiveStudy, analysis: Analysis, person: Person) -> "Fitted":
        """Fit every label that a person has given up to now."""
        choices = labels.choices(study, analysis.scored.questionnaire, person.id)
        if not len(choices):
            require_labels(study, person)
            raise StudioError(
                "The responses behind these labels are still being scored. Try again in a moment."
            )
        by_hand = corrections_by_column(study, analysis.scored.features, person)
        return cls(analysis, person, choices, analysis.fit(person.id, choices), by_hand)

    @classmethod
    def as_analysed(cls, analysis: Analysis, person_id: int) -> "Fitted":
        """The fit that the analysis has made already, with no sliders."""
        choices = analysis.choices_of(person_id)
        return cls(
            analysis, analysis.people[person_id], choices, analysis.posteriors[person_id], {}
        )

    @property
    def scored(self) -> Scored:
        return self.analysis.scored

    @cached_property
    def weights(self) -> np.ndarray:
        """What their answers follow: the learned weights, but for those that sliders set."""
        return with_corrections(self.posterior.weights, self.by_hand)

    @cached_property
    def likings(self) -> list[Stated]:
        """The verdict on their labels."""
        return self.scored.likings(self.choices)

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
        scored = self.scored
        return taste_of(
            scored.features, self.likings, scored.scale, scored.covariance, self.by_hand
        )

    def require_taste(self) -> Taste:
        if self.taste is None:
            raise StudioError(
                f"{NO_TASTE}, so {self.person.name} has no style to follow. {WAY_OUT}"
            )
        return self.taste

    @property
    def reward(self) -> RewardModel:
        """Its hints ask of an answer only what their taste does."""
        return self.scored.reward_model(self.weights, self.taste.preferences if self.taste else ())

    def system_prompt(self, examples: bool = False) -> str:
        """Their taste, to give to any assistant."""
        taste, scored = self.require_taste(), self.scored
        shown = choose_examples(scored.for_tuning, scored.z, taste) if examples else []
        return prompting.system_prompt(taste.preferences, shown)

    @property
    def bars(self) -> list[Effect]:
        """They show uncertainty, which the paper's fit lacks, so they are always Bayesian."""
        posterior = self.posterior
        if self.analysis.method == "paper":
            posterior = self.analysis.bayesian(self.person.id, self.choices)
        return at_a_glance(self.scored, posterior, self.likings)

    def typical_picks(self, count: int) -> dict[str, str]:
        """The picks that their reward most agrees with, each with the worst shown beside it."""
        picks = self.choices.without_ties()
        rewards = self.scored.z @ self.posterior.weights
        picks = picks[np.argsort(-pick_gaps(rewards[:, None], picks)[:, 0])]
        responses = self.scored.questionnaire.responses
        passed_over: dict[str, str] = {}
        for shown, chosen in zip(picks.shown, picks.chosen, strict=True):
            others = [row for row in np.delete(shown, chosen) if row >= 0]
            worst = min(others, key=lambda row: rewards[row])
            passed_over.setdefault(responses[shown[chosen]].text, responses[worst].text)
        return dict(islice(passed_over.items(), count))
