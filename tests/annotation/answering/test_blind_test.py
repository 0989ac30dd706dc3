from annotation.answering import blind_test, pool


def test_a_blind_test_counts_each_prompt_once(space, label, brief):
    study = space.study
    person = label(space, "Ada", 12, brief)
    analysis = space.analyse(space.client())
    open_prompts, blind_prompts = pool.open_and_blind(analysis.scored)

    outcomes = []  # A tie, and then wins.
    while trial := blind_test.current(study, analysis, person).trial:
        reloaded = blind_test.current(study, analysis, person).trial
        assert reloaded == trial  # The sides too.
        assert trial.prompt not in open_prompts
        if outcomes:
            blind_test.answer(study, person, trial.id, trial.personal_index)
            outcomes.append(1.0)
        else:
            blind_test.answer(study, person, trial.id, None)
            outcomes.append(0.5)
        blind_test.answer(study, person, trial.id, 1 - trial.personal_index)  # Too late to count.

    test = blind_test.current(study, analysis, person)
    assert test.taken == len(outcomes) > 1
    assert test.taken + test.same == len(blind_prompts) == 4
    assert test.wins.value == sum(outcomes) / len(outcomes)
    assert test.wins.low < test.wins.value < test.wins.high
