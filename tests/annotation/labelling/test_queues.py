import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from annotation.labelling import people, queues, trails
from annotation.labelling.overview import overview
from annotation.learning import steps
from annotation.operations import transfer
from fast_core.data import Row, ask
from fast_core.errors import StudioError
from storage import labels


def vote(space, person, card, choice="pick", index=0, **more):
    index = index if choice == "pick" else None
    return queues.vote(space, person, card.showing.id, card.showing.turn, choice, index, **more)


def card(space, person):
    return queues.place(space, person).card


def stored(space):
    return [choice for (choice,) in space.study.rows("SELECT choice FROM labels ORDER BY id")]


@pytest.fixture
def ada(space):
    return people.join(space, "Ada")


def test_a_restart_resumes_on_the_same_pair_with_the_same_sides(space, label, open_space):
    person = label(space, "Ada", 3)
    before = queues.place(space, person)
    space.close()
    after = queues.place(open_space(space.study.folder), person)
    assert (after.card, after.done) == (before.card, 3)


def test_many_copies_of_one_vote_store_one_label(space, ada):
    shown = card(space, ada)
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda _: vote(space, ada, shown), range(8)))
    assert not vote(space, ada, shown, index=1)  # From a second tab, too late.
    assert stored(space) == ["pick"]


def test_undo_reaches_skips_and_earlier_labels_and_counts_once(space, ada):
    first = card(space, ada)
    vote(space, ada, first)
    second = card(space, ada)
    vote(space, ada, second, "skip")
    for expected in (second, first):
        turn = queues.place(space, ada).last_turn
        queues.undo(space, ada, turn)
        queues.undo(space, ada, turn)
        assert card(space, ada).responses == expected.responses
    assert not vote(space, ada, first)  # A delayed copy of the vote that was undone.
    assert stored(space) == ["pick", "skip", "undone", "undone"]


def test_a_changed_label_counts_once_and_its_history_is_kept(space, ada, label):
    label(space, ada, 3)
    oldest = queues.history(space, ada)[-1]
    vote(space, ada, oldest, "both_bad", comment="neither")
    assert queues.history(space, ada)[-1].showing.comment == "neither"
    assert labels.choices(space.study, space.questionnaire).chosen[0] == -1
    assert (queues.place(space, ada).done, len(stored(space))) == (3, 4)


def test_nobody_can_vote_on_a_pair_shown_to_somebody_else(space, ada):
    with pytest.raises(StudioError, match="not shown to you"):
        vote(space, people.join(space, "Ada"), card(space, ada))
    with pytest.raises(StudioError, match="does not match"):
        vote(space, ada, card(space, ada), index=2)


def test_a_fixed_questionnaire_is_the_same_for_all_but_for_the_sides(space, label):
    space.change_settings(order="fixed")
    first, second = (queues.history(space, label(space, name, 12)) for name in ("Ada", "Bo"))
    assert [set(c.responses) for c in first] == [set(c.responses) for c in second]
    assert [c.responses for c in first] != [c.responses for c in second]
    assert len({c.prompt for c in first}) == 12


def test_chosen_pairs_keep_a_random_share(space, label):
    reasons = [
        showing.reason for showing in labels.showings(space.study, label(space, "Ada", 10).id)
    ]
    assert reasons == (["chosen"] * 4 + ["random"]) * 2


def test_labelling_works_before_there_are_features(empty, label):
    transfer.add_built_in(empty)
    assert {
        showing.reason for showing in labels.showings(empty.study, label(empty, "Ada", 3).id)
    } == {"random"}


def test_all_of_a_questions_responses_can_be_shown_and_learned_from(space, label):
    space.change_settings(show="all")
    place = queues.place(space, label(space, "Ada", 8))
    assert (len(place.card.responses), place.total) == (4, 48)
    assert place.features[place.belief.weights.argmax()].name == "Length"


def test_a_quota_finishes_the_queue_and_skips_do_not_count_towards_it(space, ada, label):
    space.change_settings(quota=2, hide_profiles=True)
    vote(space, ada, card(space, ada), "skip")
    assert not queues.may_see_profile(space, label(space, ada, 1))
    place = queues.place(space, label(space, ada, 1))
    assert (place.state, queues.may_see_profile(space, ada)) == ("finished", True)
    queues.undo(space, ada, place.last_turn)
    assert queues.place(space, ada).state == "label"


def test_one_persons_work_does_not_empty_anothers_queue(empty, label):
    transfer.add_rows(empty, [Row(ask("Tea?"), ("a", "bb", "ccc"))])
    assert queues.place(empty, label(empty, "Ada", 3)).state == "finished"
    assert queues.place(empty, people.join(empty, "Bo")).total == 3


def test_skipping_everything_earns_no_completion_code(empty):
    transfer.add_rows(empty, [Row(ask("Tea?"), ("a", "bb", "ccc"))])
    ada = people.join(empty, "Ada")
    while shown := card(empty, ada):
        vote(empty, ada, shown, "skip")
    assert (queues.place(empty, ada).state, queues.place(empty, ada).earned) == ("finished", False)
    for earlier in queues.history(empty, ada)[:2]:
        vote(empty, ada, earlier)
    assert queues.place(empty, ada).earned


def test_nobody_finishes_while_responses_are_still_being_written(empty, label):
    transfer.add_rows(empty, [Row(ask("Tea?"), ("a", "bb")), Row(ask("Coffee?"))])
    assert queues.place(empty, label(empty, "Ada", 1)).state == "waiting"


def test_a_closed_study_takes_no_label_until_it_reopens(space, ada):
    shown = card(space, ada)
    space.change_settings(open=False)
    assert queues.place(space, ada).state == "closed"
    for attempt in (lambda: vote(space, ada, shown), lambda: people.join(space, "Bo")):
        with pytest.raises(StudioError, match="closed"):
            attempt()
    space.change_settings(open=True)
    assert vote(space, ada, shown)


def test_consent_is_needed_to_join_and_again_when_its_text_changes(space, ada):
    space.change_settings(consent="We keep your labels.")
    with pytest.raises(StudioError, match="consent"):
        people.join(space, "Bo")
    assert queues.place(space, ada).state == "consent"
    people.consent(space, ada)
    assert queues.place(space, ada).state == "label"


def test_a_steady_person_is_told_when_labels_stop_helping(space, label):
    person = label(space, "Ada", 10)
    assert not queues.place(space, person).settled
    assert queues.place(space, label(space, person, 40)).settled


def test_own_questions_take_the_built_in_ones_place(space, label):
    person = label(space, "Ada", 2)
    card(space, person)  # A built-in pair is on their screen when the import comes.
    transfer.add_rows(space, [Row(ask("Tea?"), ("Yes.", "No, thanks."))])
    place = queues.place(space, person)
    assert (place.card.prompt, place.done, place.total) == (ask("Tea?"), 0, 1)
    assert len(queues.history(space, person)) == 2


def test_carelessness_is_flagged_and_disagreement_is_not(space, label):
    space.change_settings(order="fixed", repeat_every=6, check_every=10)
    for name, sign in (("long", 1), ("short", -1)):
        label(
            space,
            name,
            30,
            lambda text, sign=sign: (text == "Please choose this answer.", sign * len(text), text),
        )
    masher = people.join(space, "masher")
    for _ in range(30):
        shown = card(space, masher)
        wrong = (
            shown.showing.response_ids.index(labels.CHECK_WRONG)
            if shown.showing.reason == "check"
            else 0
        )
        vote(space, masher, shown, index=wrong, seconds=0.2)
    state = overview(space)
    long, short, careless = state.annotators
    assert long.flags == short.flags == ()
    assert (
        long.tally.labels,
        long.tally.consistent,
        long.tally.repeats,
        long.tally.checks_passed,
    ) == (24, 4, 4, 2)
    assert careless.flags == (
        "too fast to read",
        "keeps to one side",
        "contradicts own repeats",
        "failed a check",
    )
    people.set_excluded(space, masher, True)
    assert overview(space).alpha < -0.8
    assert masher.id not in steps.analyse(space.work()).population.people


def test_the_trail_in_memory_always_says_what_the_study_says(space):
    space.change_settings(repeat_every=3, check_every=7)
    person, rng = people.join(space, "Ada"), random.Random(0)
    for step in range(60):
        place = queues.place(space, person)
        earlier = queues.history(space, person)
        showing = (rng.choice(earlier) if earlier and rng.random() < 0.2 else place.card).showing
        choice = rng.choice(["pick", "pick", "pick", "tie", "both_bad", "skip", "undo"])
        if choice == "undo":
            queues.undo(space, person, place.last_turn)
        else:
            queues.vote(
                space,
                person,
                showing.id,
                showing.turn,
                choice,
                step % 2 if choice == "pick" else None,
                "Hm.",
            )
        trail = space.trails.of(person.id)
        assert trail == labels.showings(space.study, person.id)
        ours, stored = (
            trails.choices(trail, space.questionnaire, person.id),
            labels.choices(space.study, space.questionnaire, person.id),
        )
        assert {name: part.tolist() for name, part in vars(ours).items()} == {
            name: part.tolist() for name, part in vars(stored).items()
        }
    assert len(stored) > 10
