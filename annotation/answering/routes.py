"""The ways to a person's answer: which is the best available, and what each gives the model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

from annotation.answering import adapters, style_models, styles
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Prompt, Response
from fast_core.errors import StudioError
from fast_core.tuning.ranking import RewardModel, steer
from fast_core.tuning.style import favourites
from fast_core.tuning.style.taste import Taste
from storage.people import Person

ROUTES = ("favourites", "style", "adapter", "pool", "steered", "best-of-n")
BASE_HOW = "Base model, no hint"


@dataclass(frozen=True)
class Recipe:
    route: str  # One of ROUTES, or "base".
    how: str  # The route in words.
    model: str
    prompt: Prompt
    adapter: str | None = None
    examples: Sequence[Response] = ()  # Those in the prompt, which the answer must not copy.


@dataclass
class Router:
    """Makes recipes for one person and one prompt. A folded adapter lasts as long as `folders`."""

    study: LiveStudy
    client: ModelClient
    analysis: Analysis
    person: Person
    prompt: Prompt
    folders: ExitStack
    may_guess: bool = False  # At a taste, for somebody who has no clear one.

    @cached_property
    def reward(self) -> RewardModel:
        weights = profiles.corrected_weights(self.study, self.analysis, self.person)
        return self.analysis.scored.reward_model(weights)

    @cached_property
    def _taste(self) -> Taste | None:
        return styles.taste(self.study, self.analysis, self.person, self.may_guess)

    @cached_property
    def _tuning(self) -> adapters.Tuning | None:
        return adapters.latest(self.study, self.person)

    @cached_property
    def _style_model(self) -> style_models.StyleModel | None:
        return style_models.wanted(self.study, self.analysis.scored, self.client.local_model)

    @cached_property
    def _taught(self) -> style_models.StyleModel | None:
        """The style model, if it is ready to be folded."""
        return self._style_model if self._style_model and self._style_model.ready else None

    def recipe(self, route: str | None) -> Recipe:
        """The recipe of a route that streams its answer, or with no route, of the best."""
        match route:
            case None | "":
                return self._best_available()
            case "favourites":
                return self.from_favourites()
            case "style":
                if self._taught is None:
                    raise self._not_taught()
                return self._from_style_model(self._taught)
            case "adapter":
                return self._from_adapter()
            case "steered":
                return self._steered()
        raise StudioError(
            f"There is no route called {route!r}. Choose one of: {', '.join(ROUTES)}."
        )

    def base(self, model: str, how: str = BASE_HOW) -> Recipe:
        return Recipe("base", how, model, self.prompt)

    def _best_available(self) -> Recipe:
        """Say why whenever a route that the person may expect is passed over."""
        if self.client.answers_without_adapters:  # That model is taken to be the stronger.
            return self.from_favourites()
        tuning = self._tuning
        if tuning and not tuning.passed_over:
            return self._from_adapter()
        if tuning and not tuning.shortcoming and not (self._taught and self._taste):
            return self._from_adapter()  # Superseded, but measured, and nothing newer is as good.

        reasons = [f"the tuned adapter {tuning.passed_over}"] if tuning else []
        if self._taught:
            recipe = self._from_style_model(self._taught)
        else:
            recipe = self.from_favourites()
            if self._taste:
                reasons.append(style_models.why_not_ready(self._style_model))
        if reasons:
            return replace(recipe, how=f"{recipe.how} ({'; '.join(reasons)})")
        return recipe

    def _no_taste(self, model: str) -> Recipe:
        return self.base(model, f"{styles.NO_TASTE}, so this is the base model's answer")

    def from_favourites(self, with_examples: bool = True) -> Recipe:
        model = self.client.model
        if self._taste is None:
            return self._no_taste(model)
        scored = self.analysis.scored
        examples = []
        if with_examples:
            examples = favourites.choose_examples(
                scored.for_tuning, scored.z, self._taste, self.prompt
            )
        how = f"Asked to be {'; '.join(self._taste.wishes)}"
        if examples:
            how += f", with {len(examples)} of the study's responses as examples"
        elif not with_examples:
            how += ", with no examples, as the model began to copy one"
        prompt = favourites.with_style(self.prompt, self._taste.wishes, examples)
        return Recipe("favourites", how, model, prompt, examples=examples)

    def _not_taught(self) -> StudioError:
        reason = style_models.why_not_ready(self._style_model)
        way_out = "Use the favourites route"
        if self._style_model:
            way_out += " until the app, or `fast-studio teach`, has taught it"
        return StudioError(f"That route is not ready: {reason}. {way_out}.")

    def _from_style_model(self, style_model: style_models.StyleModel) -> Recipe:
        model = self.client.runner_of(style_model.lessons.model)
        if self._taste is None:
            return self._no_taste(model)
        folder = self.folders.enter_context(self.study.scratch.inside())  # Too cheap to keep.
        style_model.fold_into(self._taste, folder)
        how = f"Adapter folded from the style model, to be {'; '.join(self._taste.wishes)}"
        return Recipe("style", how, model, self.prompt, str(folder))

    def _from_adapter(self) -> Recipe:
        tuning = self._tuning
        if tuning is None:
            raise StudioError(
                f"{self.person.name} has no adapter yet. Tune first, or use another route."
            )
        how = "Tuned adapter, no hint"
        if tuning.out_of_date:
            how += f"; out of date, as {' and '.join(tuning.out_of_date)}"
        model = self.client.runner_of(tuning.model)
        return Recipe("adapter", how, model, self.prompt, tuning.folder)

    def _steered(self) -> Recipe:
        if wishes := self.reward.wishes():
            how = f"Prompt steered to be {'; '.join(wishes)}"
        else:
            how = "Not steered: no weight to steer by"
        return Recipe("steered", how, self.client.model, steer(self.prompt, wishes))
