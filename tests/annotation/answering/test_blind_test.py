import pytest

from annotation import Studio
from annotation.answering.previews import Previews
from fast_core.errors import StudioError
from storage.answers import answer_trial


def test_a_trial_holds_the_answer_that_the_person_would_get_by_asking(
    toy_space, label, brief, result_of
):
    previews = Previews(toy_space, in_room=False)
    trial = result_of(previews.blind_test(label(toy_space, "Ada", 12, brief))).trial
    asked = Studio.within(toy_space).generate("Ada", trial.prompt[-1].content)
    assert (
        trial.answers[trial.personal_index] == asked.text != trial.answers[1 - trial.personal_index]
    )
    with pytest.raises(StudioError, match="nothing to test"):
        result_of(previews.blind_test(label(toy_space, "Bo", 1)))


def test_a_blind_test_counts_each_prompt_once(space, label, brief, result_of):
    study = space.study
    person = label(space, "Ada", 12, brief)
    previews = Previews(space, in_room=True)
    open_prompts, blind_prompts = previews.prompts()

    outcomes = []  # A tie, and then wins.
    while trial := result_of(previews.blind_test(person)).trial:
        reloaded = result_of(previews.blind_test(person)).trial
        assert reloaded == trial  # The sides too.
        assert trial.prompt not in open_prompts
        if outcomes:
            answer_trial(study, person.id, trial.id, trial.personal_index)
            outcomes.append(1.0)
        else:
            answer_trial(study, person.id, trial.id, None)
            outcomes.append(0.5)
        answer_trial(study, person.id, trial.id, 1 - trial.personal_index)  # Too late to count.

    test = result_of(previews.blind_test(person))
    assert test.taken == len(outcomes) > 1
    assert test.taken + test.same == len(blind_prompts) == 4
    assert test.wins.value == sum(outcomes) / len(outcomes)
    assert test.wins.low < test.wins.value < test.wins.high
