from dataclasses import replace

import numpy as np
import pytest

from fast_core.data import Response, ask
from fast_core.models.engine import is_served
from fast_core.reward.farm import TIE
from fast_core.tuning import planning
from fast_core.tuning.presets import PRESETS, TrainingPrompt
from fast_core.tuning.skipping import SkippingReward

QUICK = PRESETS["quick"]


def study_of(prompt_count):
    """Two responses a prompt, each longer than the last. The first prompt is too long to fit."""
    prompts = [ask("Long " * 200), *(ask(f"Prompt {i}") for i in range(1, prompt_count))]
    rows = np.arange(2 * prompt_count)
    return planning.ScoredResponses(
        prompts=prompts,
        responses=[Response(prompts[row // 2], f"Response {row}") for row in rows],
        owner=rows // 2,
        asked=np.ones(len(rows), bool),
        scores=np.stack([5 + rows / 100, rows % 2], axis=1),
    )


@pytest.fixture
def labels(choices_of):
    """Picks of responses 0, 5, 3 and 2, and a tie on the fourth prompt."""
    return choices_of([[0, 1], [4, 5], [2, 3], [2, 3], [6, 7]], [0, 1, 1, 0, TIE])


@pytest.fixture
def plan(labels, brevity):
    def make(prompt_count, reward=brevity):
        study = study_of(prompt_count)
        return planning.plan_tuning(
            model="model", study=study, labels=labels, reward=reward, preset=QUICK, seed=0
        )

    return make


def test_the_best_picks_come_first_and_a_prompt_that_is_too_long_last(labels, brevity):
    study = study_of(6)
    study.asked[10:] = False
    reward = replace(brevity, weights=np.array([-1.0, 0.0]))
    picked = [
        TrainingPrompt(study.prompts[1], "Response 2"),
        TrainingPrompt(study.prompts[2], "Response 5"),
        TrainingPrompt(study.prompts[0], "Response 0"),
    ]
    assert planning.ranked_prompts(study, labels, reward, QUICK, 0, labelled_only=True) == picked

    ranked = planning.ranked_prompts(study, labels, reward, QUICK, 0)
    assert ranked[:2] + ranked[4:] == picked
    assert set(ranked[2:4]) == {TrainingPrompt(study.prompts[i], None) for i in (3, 4)}


@pytest.mark.parametrize(
    ("prompt_count", "training", "held_out"), [(4, 4, 0), (10, 8, 2), (21, 16, 5), (40, 16, 6)]
)
def test_a_small_study_holds_out_one_prompt_in_five(plan, prompt_count, training, held_out):
    prompts = plan(prompt_count).prompts
    assert [item.held_out for item in prompts] == [False] * training + [True] * held_out
    assert len({item.prompt for item in prompts}) == len(prompts)


def test_only_a_judge_is_spared_and_only_a_served_one_has_a_cost(plan, brevity):
    def judged_by(model):
        length, lists = brevity.features
        judged = replace(length, scorer="judge", measure="", model=model)
        return plan(10, replace(brevity, features=(judged, lists)))

    assert not isinstance(plan(10).reward, SkippingReward)
    assert isinstance(judged_by("local").reward, SkippingReward)
    assert planning.most_server_tokens(plan(10), is_served) == 0
    assert planning.most_server_tokens(judged_by("local"), is_served) == 0
    answer_tokens = 10 * 2 * 4 * 144  # Prompts, rounds, candidates, and tokens in each.
    tokens = planning.most_server_tokens(judged_by("sage (served)"), is_served)
    assert answer_tokens < tokens < 2 * answer_tokens
