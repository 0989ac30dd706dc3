import pytest

from annotation import commands
from annotation.answering import blind_test, examples
from fast_core.errors import StudioError


def test_a_trial_holds_the_answer_that_the_person_would_get_by_asking(
    toy_space, label, brief, examples_for
):
    trial = blind_test.current(
        examples_for(toy_space, label(toy_space, "Ada", 12, brief), pooled=False)
    ).trial
    asked = commands.generate(toy_space, toy_space.client(), "Ada", trial.prompt, None)
    assert (
        trial.answers[trial.personal_index] == asked.text != trial.answers[1 - trial.personal_index]
    )

    with pytest.raises(StudioError, match="nothing to test"):
        blind_test.current(examples_for(toy_space, label(toy_space, "Bo", 1), pooled=False))


def test_a_blind_test_counts_each_prompt_once(space, label, brief, examples_for):
    study = space.study
    person = label(space, "Ada", 12, brief)
    own = examples_for(space, person, pooled=True)
    open_prompts, blind_prompts = examples.prompts(study, own.analysis, pooled=True)

    outcomes = []  # A tie, and then wins.
    while trial := blind_test.current(own).trial:
        reloaded = blind_test.current(own).trial
        assert reloaded == trial  # The sides too.
        assert trial.prompt not in open_prompts
        if outcomes:
            blind_test.answer(study, person, trial.id, trial.personal_index)
            outcomes.append(1.0)
        else:
            blind_test.answer(study, person, trial.id, None)
            outcomes.append(0.5)
        blind_test.answer(study, person, trial.id, 1 - trial.personal_index)  # Too late to count.

    test = blind_test.current(own)
    assert test.taken == len(outcomes) > 1
    assert test.taken + test.same == len(blind_prompts) == 4
    assert test.wins.value == sum(outcomes) / len(outcomes)
    assert test.wins.low < test.wins.value < test.wins.high
