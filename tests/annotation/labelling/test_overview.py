from annotation.labelling import people
from annotation.labelling.people import overview
from annotation.labelling.queues import Vote
from annotation.labelling.standing import CHECK_TEXTS
from benchmarks.instruments.studies import store_click
from storage.labels import CHECK_RIGHT, CHECK_WRONG


def careful(sign):
    """The taste of somebody who passes every check, and picks by length."""
    return lambda text: (text == CHECK_TEXTS[CHECK_RIGHT], sign * len(text), text)


def test_carelessness_is_flagged_and_disagreement_is_not(space, label):
    study = space.study
    study.change_settings(order="fixed", repeat_every=6, check_every=10)
    label(space, "long", 30, careful(1))
    label(space, "short", 30, careful(-1))
    masher = people.join(study, "masher")
    for _ in range(30):
        presentation = space.queues.screen(masher).card.presentation
        index = (
            presentation.response_ids.index(CHECK_WRONG) if presentation.reason == "check" else 0
        )
        store_click(
            space.queues,
            masher,
            Vote(presentation.id, presentation.turn, "pick", index, seconds=0.2),
        )

    long, short, careless = overview(study).annotators
    assert long.flags == short.flags == ()
    assert long.tally.labels == 24
    assert long.tally.consistent == long.tally.repeats == 4
    assert long.tally.checks_passed == 2
    assert careless.flags == (
        "too fast to read",
        "keeps to one side",
        "contradicts own repeats",
        "failed a check",
    )

    people.set_excluded(study, masher, True)
    assert overview(study).alpha < -0.8
    in_prior = space.analyse(space.client()).population.people
    assert set(in_prior) == {long.person.id, short.person.id}
