"""The ways to a person's answer: which is the best available, and what each gives the model."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

from annotation.answering import adapters, style_models, styles
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.style import prompting
from fast_core.tuning.style.taste import Taste
from storage.people import Person

ROUTES = ("steered", "adapter", "best-of-n")
BASE_HOW = "Base model, no hint"


@dataclass(frozen=True)
class Recipe:
    route: str  # One of ROUTES, or "base".
    how: str  # The route in words.
    model: str
    prompt: Prompt
    adapter: str | None = None


@dataclass
class Router:
    """Makes recipes for one person and one prompt. A folded adapter lasts as long as `folders`."""

    study: LiveStudy
    client: ModelClient
    analysis: Analysis
    person: Person
    prompt: Prompt
    folders: ExitStack

    @cached_property
    def reward(self) -> RewardModel:
        return styles.reward(self.study, self.analysis, self.person)

    @cached_property
    def _taste(self) -> Taste | None:
        return styles.taste(self.study, self.analysis, self.person)

    @cached_property
    def has_taste(self) -> bool:
        """Whether they have any, with a name or without. A reward can follow either."""
        if self._taste:
            return True
        fitted = profiles.fit(self.study, self.analysis, self.person)
        return profiles.has_unnamed_taste(self.analysis, fitted)

    @cached_property
    def _tuning(self) -> adapters.Tuning | None:
        return adapters.latest(self.study, self.person)

    def _taught(self, model: str) -> style_models.StyleModel | None:
        return style_models.taught(self.study, self.analysis.scored, model)

    def recipe(self, route: str | None) -> Recipe:
        """The recipe of a route that streams its answer, or with no route, of the best."""
        match route:
            case None | "":
                return self._best_available()
            case "steered":
                return self._steered()
            case "adapter":
                return self._from_adapter()
        raise StudioError(
            f"There is no route called {route!r}. Choose one of: {', '.join(ROUTES)}."
        )

    def base(self, model: str, how: str = BASE_HOW) -> Recipe:
        return Recipe("base", how, model, self.prompt)

    def _best_available(self) -> Recipe:
        """An adapter, if it is for the very model that answers, and else the prompt.

        A tuned adapter that is passed over is named, as the person may expect it.
        """
        base_model = self.client.engine.adapts
        tuning = self._tuning
        if tuning and tuning.model == base_model and not tuning.passed_over:
            return self._tuned(tuning) if self.has_taste else self.no_taste(self.client.model)
        # A folded adapter could not tell the questions that a content fits from the others.
        may_fold = base_model and not (self._taste and self._taste.has_content)
        taught = self._taught(base_model) if may_fold else None
        recipe = self._folded(taught) if taught else self._steered()
        if tuning is None:
            return recipe
        reason = tuning.passed_over or f"is for another model, {tuning.model}"
        return replace(recipe, how=f"{recipe.how} (the tuned adapter {reason})")

    def no_taste(self, model: str) -> Recipe:
        return self.base(model, f"{styles.NO_TASTE}, so this is the base model's answer")

    def _steered(self) -> Recipe:
        model = self.client.model
        if self._taste is None:
            return self.no_taste(model)
        wishes = self._taste.wishes
        prompt = prompting.with_style(self.prompt, wishes)
        return Recipe("steered", f"Asked to be {'; '.join(wishes)}", model, prompt)

    def _from_adapter(self) -> Recipe:
        if self._tuning:
            return self._tuned(self._tuning)
        if taught := self._taught(self.client.tuned_model):
            return self._folded(taught)
        raise StudioError(
            f"{self.person.name} has no adapter yet. Teach or tune first, or use another route."
        )

    def _folded(self, style_model: style_models.StyleModel) -> Recipe:
        model = style_model.lessons.model
        if self._taste is None:
            return self.no_taste(model)
        folder = self.folders.enter_context(self.study.scratch.inside())  # Too cheap to keep.
        style_model.fold_into(self._taste, folder)
        how = f"Adapter folded from the style model, to be {'; '.join(self._taste.wishes)}"
        return Recipe("adapter", how, model, self.prompt, str(folder))

    def _tuned(self, tuning: adapters.Tuning) -> Recipe:
        how = "Tuned adapter, no hint"
        if tuning.out_of_date:
            how += f"; out of date, as {' and '.join(tuning.out_of_date)}"
        model = tuning.model
        return Recipe("adapter", how, model, self.prompt, tuning.folder)
