"""A person's taste as it stands now, and the same as a prompt to take to any assistant."""

from annotation.learning import profiles
from annotation.learning.analysis import Analysis, Scored
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.style import favourites, prompting
from fast_core.tuning.style.taste import Taste, taste_of
from storage.people import Person

NO_TASTE = "No clear taste with a name has shown in the labels yet"
WAY_OUT = "Label more, or move a slider."


def taste(study: LiveStudy, analysis: Analysis, person: Person) -> Taste | None:
    """What a person wants, by their verdict and their sliders."""
    scored = analysis.scored
    likings = scored.likings(profiles.choices_of(study, analysis, person))
    by_hand = profiles.corrections_by_column(study, scored.features, person)
    return taste_of(scored.features, likings, scored.scale, scored.covariance, by_hand)


def reward(study: LiveStudy, analysis: Analysis, person: Person) -> RewardModel:
    """The person's reward. It asks of an answer only what their taste does."""
    wanted = taste(study, analysis, person)
    weights = profiles.corrected_weights(study, analysis, person)
    return analysis.scored.reward_model(weights, wanted.wishes if wanted else ())


def require_taste(study: LiveStudy, analysis: Analysis, person: Person) -> Taste:
    clear = taste(study, analysis, person)
    if clear is None:
        raise StudioError(f"{NO_TASTE}, so {person.name} has no style to follow. {WAY_OUT}")
    return clear


def portable_prompt(scored: Scored, clear: Taste, examples: bool) -> str:
    """A system prompt that needs nothing else. With `examples`, their favourites are in it."""
    shown = favourites.choose_examples(scored.for_tuning, scored.z, clear) if examples else []
    return prompting.system_prompt(clear.wishes, shown)
