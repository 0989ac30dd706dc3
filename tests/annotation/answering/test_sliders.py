from annotation import Studio
from annotation.answering.previews import Previews, reset_sliders, set_sliders, sliders
from annotation.answering.writing import Writing
from annotation.runtime.wire import Finished


def test_sliders_change_the_rooms_answer_and_keep_what_was_learned(space, label, brief, result_of):
    study = space.study
    person = label(space, "Ada", 12, brief)
    in_room = Previews(space, in_room=True)

    def answers_length():
        previews = [result_of(in_room.numbered(person, number)) for number in range(2)]
        return sum(len(preview.personal.text) for preview in previews)

    short = answers_length()
    slider = sliders(space.fitted(person))[0]
    set_sliders(study, person, {slider.key: 3.0})
    moved = sliders(space.fitted(person))[0]
    assert (moved.feature, moved.learned, moved.value) == ("Length", slider.learned, 3.0)
    assert answers_length() > 1.5 * short
    reset_sliders(study, person)
    assert answers_length() == short


def test_outside_a_room_they_show_the_real_answer_and_write_nothing_twice(toy_space, label, brief):
    person = label(toy_space, "Ada", 12, brief)
    toy_space.analyse(toy_space.client())
    previews = Previews(toy_space, in_room=False)
    length = sliders(toy_space.fitted(person))[0]

    def preview():
        *steps, last = previews.numbered(person, 0)
        return last.result, any(isinstance(step, Writing) for step in steps)

    short, _ = preview()
    assert preview() == (short, False)

    outdated = previews.numbered(person, 1)
    next(outdated)
    set_sliders(toy_space.study, person, {length.key: 3.0})
    previews.stop(person)
    assert not any(isinstance(event, Finished) for event in outdated)

    long, _ = preview()
    asked = Studio.within(toy_space).generate("Ada", long.prompt[-1].content, None)
    assert "long and thorough" in asked.how
    assert long.personal.text == asked.text != short.personal.text
