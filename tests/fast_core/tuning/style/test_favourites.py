import numpy as np

from fast_core.data import Response, ask
from fast_core.features import Feature
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.style import favourites
from fast_core.tuning.style.taste import Taste

FEATURES = [
    Feature("Length", "", "brief", "long", measure="length"),
    Feature("Lists", "", "prose", "a list", measure="lists"),
    Feature("Formality", "", "casual", "formal"),
]
BRIEF = Taste(FEATURES, {0: -1.0}, np.array([-1.0, -0.4, 0]))
# The briefest is a list, and the next two are both formal.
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
    return [one.prompt[0].content for one in favourites.choose_examples(study, z, taste)]


def test_examples_agree_in_what_is_wanted_and_differ_in_the_rest():
    scores = [SCORED[prompt] for prompt in chosen_prompts(BRIEF)]
    assert [length < 0 for length, _, _ in scores] == [True, True]
    assert sorted(formality for _, _, formality in scores) == [-1, 1]


def test_a_direct_answer_is_shown_before_a_better_liked_quip():
    features = [FEATURES[2], Feature("On topic", "", "wide", "close", measure="relevance")]
    casual = Taste(features, {0: -1.0}, np.array([-1.0, 0]))
    quips = {f"Quip {number}": (-1.0, -0.5) for number in range(8)}
    direct = {f"Direct {number}": (-0.5, 1.5) for number in range(8)}
    chosen = chosen_prompts(casual, scored=quips | direct | {"Formal": (1.0, 3.0)})
    assert [prompt.split()[0] for prompt in chosen] == ["Direct", "Direct"]


def test_the_second_example_keeps_the_first_wish_and_is_free_of_those_that_go_with_it():
    features = [Feature("Ease", "", "hard", "easy"), Feature("Exclamations", "", "calm", "lively")]
    easy_and_lively = Taste(features, {0: 1.0, 1: 1.0}, np.array([1.0, 1.0]))
    scored = {"Breezy": (1, 1), "Breezier": (1.2, 1.2), "Sober": (0.5, -1), "Dense": (-1, -1)}
    assert chosen_prompts(easy_and_lively, scored=scored) == ["Breezy", "Sober"]


def test_no_example_is_a_list_unless_lists_are_wanted():
    assert "How do I boil rice?" not in chosen_prompts(BRIEF)
    brief_lists = Taste(FEATURES, {0: -1.0, 1: 1.0}, np.array([-1.0, 1.0, 0]))
    assert chosen_prompts(brief_lists) == ["How do I boil rice?"]


def test_somebody_who_wants_only_length_is_shown_no_short_example():
    assert chosen_prompts(Taste(FEATURES, {0: 1.3}, np.array([1.3, -0.4, 0]))) == []
