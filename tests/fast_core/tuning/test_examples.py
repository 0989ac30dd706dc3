import numpy as np

from fast_core.data import Response, ask
from fast_core.features import Feature
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.taste import Taste, choose_examples

FEATURES = [
    Feature("Length", "", "brief", "long", measure="length"),
    Feature("Lists", "", "prose", "a list", measure="lists"),
    Feature("Formality", "", "casual", "formal"),
]
BRIEF = Taste(FEATURES, {0: -1.0}, np.array([-1.0, -0.4, 0]))
SCORED = {
    "How do I boil rice?": (-1.6, 1, -1),
    "Where do owls sleep?": (-1.5, -1, 1),
    "When should roses bloom?": (-1.4, -1, 1),
    "Which knot holds best?": (-1.0, -1, -1),
    "What makes thunder loud?": (1.5, -1, -1),
}


def chosen_prompts(taste, scored=SCORED):
    responses = [Response(ask(prompt), "An answer.") for prompt in scored]
    z = np.array(list(scored.values()))
    study = ScoredResponses([], responses, np.arange(len(z)), np.ones(len(z), bool), z)
    return [one.prompt[0].content for one in choose_examples(study, z, taste)]


def test_examples_are_the_nearest_to_the_target_and_have_all_that_is_wanted():
    assert chosen_prompts(BRIEF) == ["Which knot holds best?", "When should roses bloom?"]
    brief_lists = Taste(FEATURES, {0: -1.0, 1: 1.0}, np.array([-1.0, 1.0, 0]))
    assert chosen_prompts(brief_lists) == ["How do I boil rice?"]
