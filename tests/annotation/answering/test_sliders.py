from annotation import commands
from annotation.answering import sliders
from annotation.service import Finished, Service, Writing


def test_sliders_change_the_pools_answer_and_keep_what_was_learned(
    space, label, brief, examples_for
):
    study = space.study
    person = label(space, "Ada", 12, brief)
    analysis = space.analyse(space.client())

    def answers_length():
        previews = [
            examples_for(space, person, pooled=True).numbered(number) for number in range(2)
        ]
        return sum(len(preview.personal.text) for preview in previews)

    short = answers_length()
    slider = sliders.sliders(study, analysis, person)[0]
    sliders.correct(study, person, {slider.key: 3.0})
    moved = sliders.sliders(study, analysis, person)[0]
    assert (moved.feature, moved.learned, moved.value) == ("Length", slider.learned, 3.0)
    assert answers_length() > 1.5 * short
    sliders.reset(study, person)
    assert answers_length() == short


def test_outside_a_room_they_show_the_real_answer_and_write_nothing_twice(toy_space, label, brief):
    person = label(toy_space, "Ada", 12, brief)
    toy_space.analyse(toy_space.client())
    personal = Service(toy_space).personal
    length = personal.sliders(person, in_room=False).sliders[0]

    def preview():
        *steps, last = personal.preview(person, 0, in_room=False)
        return last.result, any(isinstance(step, Writing) for step in steps)

    short, _ = preview()
    assert preview() == (short, False)

    outdated = personal.preview(person, 1, in_room=False)
    next(outdated)
    personal.move_slider(person, length.key, 3.0)
    assert not any(isinstance(event, Finished) for event in outdated)

    long, _ = preview()
    asked = commands.generate(toy_space, toy_space.client(), "Ada", long.prompt, None)
    assert "long and thorough" in asked.how
    assert long.personal.text == asked.text != short.personal.text
