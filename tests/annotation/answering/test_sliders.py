from annotation.answering import sliders


def test_sliders_change_the_pools_answer_and_keep_what_was_learned(space, label, brief):
    study = space.study
    person = label(space, "Ada", 12, brief)
    analysis = space.analyse(space.client())

    def answers_length():
        previews = [sliders.preview(study, analysis, person, number) for number in range(2)]
        return sum(len(preview.personal.text) for preview in previews)

    short = answers_length()
    slider = sliders.sliders(study, analysis, person)[0]
    sliders.correct(study, person, {slider.key: 3.0})
    moved = sliders.sliders(study, analysis, person)[0]
    assert (moved.feature, moved.learned, moved.value) == ("Length", slider.learned, 3.0)
    assert answers_length() > 1.5 * short
    sliders.reset(study, person)
    assert answers_length() == short
