"""A person's taste as it stands now, and the same as a prompt to take to any assistant."""

from annotation.learning import profiles
from annotation.learning.analysis import Analysis, Scored
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.tuning.style import favourites, prompting
from fast_core.tuning.style.taste import Taste, guess, taste_of
from storage import profiles as stored
from storage.people import Person

NO_TASTE = "No clear taste has shown in the labels yet"
WAY_OUT = "Label more, or move a slider."


def taste(
    study: LiveStudy, analysis: Analysis, person: Person, may_guess: bool = False
) -> Taste | None:
    """What a person clearly wants, by their labels and their sliders."""
    scored = analysis.scored
    belief = profiles.uncertain_belief(analysis, profiles.fit(study, analysis, person))
    corrections = stored.corrections(study, person.id)
    by_hand = {
        column: corrections[feature.key]
        for column, feature in enumerate(scored.features)
        if feature.key in corrections
    }
    clear = taste_of(scored.features, belief, scored.scale, scored.covariance, by_hand)
    if clear is None and may_guess and not by_hand:
        return guess(scored.features, belief, scored.scale, scored.covariance)
    return clear


def require_taste(study: LiveStudy, analysis: Analysis, person: Person) -> Taste:
    clear = taste(study, analysis, person)
    if clear is None:
        raise StudioError(f"{NO_TASTE}, so {person.name} has no style to follow. {WAY_OUT}")
    return clear


def portable_prompt(scored: Scored, clear: Taste, examples: bool) -> str:
    """A system prompt that needs nothing else. With `examples`, their favourites are in it."""
    shown = favourites.choose_examples(scored.for_tuning, scored.z, clear) if examples else []
    return prompting.system_prompt(clear.wishes, shown)
