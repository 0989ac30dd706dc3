from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from annotation import editing, importing
from annotation.labelling import people
from annotation.labelling.queues import Undo, Vote
from benchmarks.instruments.studies import store_click
from fast_core.data import Row, ask
from fast_core.errors import StudioError
from fast_core.reward.farm import TIE
from storage import labels
from storage.database import NotSaved
from storage.people import Completion, consent_records
from storage.study import now


def vote(space, person, card, choice="pick", index=0, comment=""):
    chosen_index = index if choice == "pick" else None
    presentation = card.presentation
    outcome = store_click(
        space.queues,
        person,
        Vote(presentation.id, presentation.turn, choice, chosen_index, comment),
    )
    return outcome == "saved"


def card_of(space, person):
    return space.queues.screen(person).card


def stored_choices(space):
    return [choice for (choice,) in space.study.rows("SELECT choice FROM labels ORDER BY id")]


def reasons_shown(space, person):
    return [presentation.reason for presentation in labels.presentations(space.study, person.id)]


def add_rows(space, *rows):
    importing.add_rows(space, rows)


@pytest.fixture
def ada(space):
    return people.join(space.study, "Ada")


def test_a_restart_resumes_on_the_same_pair_with_the_same_sides(space, ada, label, open_space):
    label(space, ada, 3)
    before = space.queues.screen(ada)
    space.close()
    after = open_space(space.study.folder).queues.screen(ada)
    assert after.card == before.card
    assert after.done == 3


def test_many_copies_of_one_vote_store_one_label(space, ada):
    card = card_of(space, ada)
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda _: vote(space, ada, card), range(8)))
    assert not vote(space, ada, card, index=1)  # From a second tab, too late.
    assert stored_choices(space) == ["pick"]


def test_undo_reaches_skips_and_earlier_labels_and_counts_once(space, ada):
    first = card_of(space, ada)
    vote(space, ada, first)
    second = card_of(space, ada)
    vote(space, ada, second, "skip")
    for expected in (second, first):
        turn = space.queues.screen(ada).last_turn
        store_click(space.queues, ada, Undo(turn))
        store_click(space.queues, ada, Undo(turn))
        assert card_of(space, ada).responses == expected.responses
    assert not vote(space, ada, first)  # A delayed copy of the vote that was undone.
    assert stored_choices(space) == ["pick", "skip", "undone", "undone"]


def test_a_changed_label_counts_once_and_its_history_is_kept(space, ada, label):
    label(space, ada, 3)
    oldest = space.queues.history(ada)[-1]
    vote(space, ada, oldest, "both_bad", comment="neither")
    assert space.queues.history(ada)[-1].presentation.comment == "neither"
    assert labels.choices(space.study, space.study.questionnaire).chosen[0] == TIE
    assert space.queues.screen(ada).done == 3
    assert len(stored_choices(space)) == 4


def test_nobody_can_vote_on_a_pair_shown_to_somebody_else(space, ada):
    with pytest.raises(StudioError, match="not shown to you"):
        vote(space, people.join(space.study, "Bo"), card_of(space, ada))
    with pytest.raises(StudioError, match="does not match"):
        vote(space, ada, card_of(space, ada), index=2)


def test_a_fixed_questionnaire_is_the_same_for_all_but_for_the_sides(space, label):
    space.study.change_settings(order="fixed")
    adas = space.queues.history(label(space, "Ada", 12))
    bos = space.queues.history(label(space, "Bo", 12))
    assert [set(card.responses) for card in adas] == [set(card.responses) for card in bos]
    assert [card.responses for card in adas] != [card.responses for card in bos]
    assert len({card.prompt for card in adas}) == 12


def test_chosen_pairs_keep_a_random_share(space, ada, label):
    label(space, ada, 10)
    assert reasons_shown(space, ada) == (["chosen"] * 4 + ["random"]) * 2


def test_labelling_works_before_there_are_features(empty, label):
    importing.add_everyday(empty)
    assert reasons_shown(empty, label(empty, "Ada", 3)) == ["random"] * 3


def test_all_of_a_questions_responses_can_be_shown_and_learned_from(space, ada, label):
    space.study.change_settings(show="all")
    label(space, ada, 8)
    screen = space.queues.screen(ada)
    assert len(screen.card.responses) == 4
    assert screen.total == 48
    assert screen.scored.features[screen.posterior.weights.argmax()].name == "Length"
    assert screen.posterior.weights.max() > 0.5


def test_a_quota_finishes_the_queue_and_skips_do_not_count_towards_it(space, ada, label):
    space.study.change_settings(quota=2)
    vote(space, ada, card_of(space, ada), "skip")
    label(space, ada, 1)
    assert not space.queues.may_see_profile(ada)
    label(space, ada, 1)
    screen = space.queues.screen(ada)
    assert screen.state == "finished"
    assert space.queues.may_see_profile(ada)
    store_click(space.queues, ada, Undo(screen.last_turn))
    assert space.queues.screen(ada).state == "label"


def test_one_persons_work_does_not_empty_anothers_queue(empty, label):
    add_rows(empty, Row(ask("Tea?"), ("a", "bb", "ccc")))
    assert empty.queues.screen(label(empty, "Ada", 3)).state == "finished"
    assert empty.queues.screen(people.join(empty.study, "Bo")).total == 3


def test_skipping_everything_earns_no_completion_code(empty):
    add_rows(empty, Row(ask("Tea?"), ("a", "bb", "ccc")))
    empty.study.change_settings(completion_code="DONE", hide_profiles=True)
    ada = people.join(empty.study, "Ada")
    while card := card_of(empty, ada):
        vote(empty, ada, card, "skip")
    assert empty.queues.screen(ada).state == "finished"
    assert empty.queues.screen(ada).short_of_code == 2
    assert empty.queues.screen(ada).completion is None
    assert not empty.queues.may_see_profile(ada)  # They are sent back to answer more.
    for earlier in empty.queues.history(ada)[:2]:
        vote(empty, ada, earlier)
    assert empty.queues.screen(ada).short_of_code == 0
    assert empty.queues.screen(ada).completion == Completion("DONE", "")
    empty.study.change_settings(code_percent=100)
    assert empty.queues.screen(ada).short_of_code == 1


def test_a_completion_code_once_earned_stays(empty, label, open_space):
    study = empty.study
    add_rows(empty, *(Row(ask(f"Question {n}?"), ("Yes.", "No, thanks.")) for n in range(6)))
    study.change_settings(quota=2, check_every=0, completion_code="FIRTS")
    ada = label(empty, "Ada", 2)
    bo = label(empty, "Bo", 1)

    def place(person):
        screen = empty.queues.screen(person)
        return screen.state, screen.completion and screen.completion.code

    study.change_settings(completion_code="FIRST")
    assert place(ada) == ("finished", "FIRST")
    question = study.questionnaire.prompts.index(empty.queues.history(ada)[0].prompt)
    editing.set_retired(empty, study.questionnaire.question_ids[question], True)
    assert place(ada) == ("label", "FIRST")
    study.change_settings(quota=4, completion_code="SECOND")
    assert place(ada) == ("label", "FIRST")
    assert place(bo) == ("label", None)

    empty.close()
    empty = open_space(study.folder)
    assert place(ada) == ("label", "FIRST")
    assert place(label(empty, ada, 3)) == ("finished", "SECOND")


@pytest.mark.parametrize(("quota", "skips"), [(1, 0), (2, 0), (5, 0), (8, 4), (25, 0)])
def test_nobody_finishes_a_quota_without_an_attention_check(empty, quota, skips):
    add_rows(empty, *(Row(ask(f"Question {n}?"), ("Yes.", "No.")) for n in range(8)))
    empty.study.change_settings(quota=quota)
    ada = people.join(empty.study, "Ada")
    for choice in ["skip"] * skips + ["pick"] * 10:
        if card := card_of(empty, ada):
            vote(empty, ada, card, choice)
    assert empty.queues.screen(ada).state == "finished"
    assert reasons_shown(empty, ada).count("check") == 1


def test_the_first_answer_to_a_check_counts_whatever_follows(empty):
    add_rows(empty, Row(ask("Tea?"), ("Yes.", "No.")))
    empty.study.change_settings(quota=1)
    ada = people.join(empty.study, "Ada")

    def checks():
        tally = labels.tallies(empty.study)[ada.id]
        return tally.checks_passed, tally.checks

    right = card_of(empty, ada).presentation.response_ids.index(labels.CHECK_RIGHT)
    vote(empty, ada, card_of(empty, ada), index=1 - right)
    store_click(empty.queues, ada, Undo(empty.queues.screen(ada).last_turn))
    assert checks() == (0, 1)
    vote(empty, ada, card_of(empty, ada), index=right)
    assert checks() == (0, 1)


def test_a_new_comment_keeps_the_time_that_the_choice_took(space, ada, label):
    [card] = space.queues.history(label(space, ada, 1, seconds=7.0))
    presentation = card.presentation
    store_click(
        space.queues,
        ada,
        Vote(presentation.id, presentation.turn, "pick", presentation.chosen_index, "Hm.", 1),
    )
    assert space.study.rows("SELECT comment, seconds FROM current_labels") == [("Hm.", 7.0)]


def test_the_count_runs_to_the_next_dozen_and_pauses_at_the_first(space, ada, label):
    def place():
        screen = space.queues.screen(ada)
        return screen.done, screen.goal, screen.at_first_goal

    label(space, ada, 11)
    assert place() == (11, 12, False)
    label(space, ada, 1)
    assert place() == (12, 24, True)
    vote(space, ada, card_of(space, ada), "skip")
    assert place() == (12, 24, False)
    label(space, ada, 1)
    store_click(space.queues, ada, Undo(space.queues.screen(ada).last_turn))
    assert place() == (12, 24, False)
    label(space, ada, 12)
    assert place() == (24, 36, False)


@pytest.mark.parametrize(("setting", "goal"), [({"quota": 30}, 30), ({"hide_profiles": True}, 288)])
def test_a_plain_page_counts_the_whole_task_and_never_pauses(space, ada, label, setting, goal):
    space.study.change_settings(**setting)
    screen = space.queues.screen(label(space, ada, 12))
    assert (screen.goal, screen.at_first_goal) == (goal, False)


def test_nobody_finishes_while_responses_are_still_being_written(empty, label):
    add_rows(empty, Row(ask("Tea?"), ("a", "bb")), Row(ask("Coffee?")))
    assert empty.queues.screen(label(empty, "Ada", 1)).state == "waiting"


def test_a_closed_study_takes_no_label_until_it_reopens(space, ada):
    card = card_of(space, ada)
    space.study.change_settings(open=False)
    assert space.queues.screen(ada).state == "closed"
    with pytest.raises(StudioError, match="closed"):
        vote(space, ada, card)
    with pytest.raises(StudioError, match="closed"):
        people.join(space.study, "Bo")
    space.study.change_settings(open=True)
    assert vote(space, ada, card)


def test_consent_is_needed_to_join_and_again_when_its_text_changes(space, ada):
    for text in ("We keep your labels.", "We publish your labels."):
        space.study.change_settings(consent=text)
        with pytest.raises(StudioError, match="consent"):
            people.join(space.study, "Bo")
        assert space.queues.screen(ada).state == "consent"
        people.consent(space.study, ada, space.study.settings.consent_id)
        assert space.queues.screen(ada).state == "label"


def test_each_consent_is_kept_with_its_text_and_time(empty):
    study = empty.study
    study.change_settings(consent="We keep your labels.")
    before = f"{now():%Y-%m-%dT%H:%M:%SZ}"
    ada = people.join(study, "Ada", "W1", study.settings.consent_id)
    study.change_settings(consent="We publish your labels.")
    for _ in range(2):  # As when the reply is lost.
        people.consent(study, ada, study.settings.consent_id)
    records = consent_records(study)
    assert all(before <= record.pop("agreed_at") for record in records)
    assert records == [
        {"annotator": "Ada", "worker_id": "W1", "consent": "We keep your labels."},
        {"annotator": "Ada", "worker_id": "W1", "consent": "We publish your labels."},
    ]


def test_consent_to_an_earlier_text_is_not_stored(space, ada):
    space.study.change_settings(consent="We keep your labels.")
    seen = space.study.settings.consent_id
    space.study.change_settings(consent="We publish your labels.")
    with pytest.raises(StudioError, match="has just changed"):
        people.join(space.study, "Bo", agreed_to=seen)
    with pytest.raises(StudioError, match="has just changed"):
        people.consent(space.study, ada, seen)
    assert consent_records(space.study) == []


def test_a_steady_person_is_told_when_labels_stop_helping(space, ada, label):
    label(space, ada, 10)
    assert not space.queues.screen(ada).settled
    label(space, ada, 40)
    assert space.queues.screen(ada).settled


def test_own_questions_take_the_built_in_ones_place(space, ada, label):
    label(space, ada, 2)
    card_of(space, ada)  # A built-in pair is on their screen when the import comes.
    add_rows(space, Row(ask("Tea?"), ("Yes.", "No, thanks.")))
    screen = space.queues.screen(ada)
    assert screen.card.prompt == ask("Tea?")
    assert (screen.done, screen.total) == (0, 1)
    assert len(space.queues.history(ada)) == 2


def test_a_round_is_one_commit_and_one_persons_bad_click_is_theirs_alone(counted, monkeypatch):
    ada, bo, cy = everybody = [people.join(counted.study, name) for name in ("Ada", "Bo", "Cy")]
    shown = {
        one: screen.card.presentation.id
        for one, screen in counted.queues.screens(everybody).items()
    }
    clicks = {
        ada: Vote(shown[ada], 0, "pick", 1, "Mine."),
        bo: Vote(shown[ada], 0, "pick", 0),
        cy: Vote(shown[cy], 0, "tie"),
    }
    with monkeypatch.context() as patch:
        patch.setattr(counted.study, "write", Mock(side_effect=NotSaved(OSError())))
        with pytest.raises(NotSaved):
            counted.queues.take(clicks)
    assert counted.queues.screen(ada).done == 0

    write = Mock(wraps=counted.study.write)
    monkeypatch.setattr(counted.study, "write", write)
    outcomes = counted.queues.take(clicks)
    assert write.call_count == 1
    assert outcomes[ada] == outcomes[cy] == "saved"
    assert "not shown to you" in str(outcomes[bo])
    stored = counted.study.rows("SELECT person_id, choice, chosen_index, comment FROM labels")
    assert stored == [(ada.id, "pick", 1, "Mine."), (cy.id, "tie", None, "")]
