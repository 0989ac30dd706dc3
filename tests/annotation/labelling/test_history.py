import random

from annotation.labelling import people
from annotation.labelling.history import History
from annotation.labelling.queues import Undo, Vote
from annotation.labelling.standing import Standing
from benchmarks.instruments.studies import store_click
from storage import labels


def as_lists(choices):
    return {name: column.tolist() for name, column in vars(choices).items()}


def test_the_history_in_memory_always_says_what_the_study_says(space):
    study = space.study
    queues = space.queues
    study.change_settings(repeat_every=3, check_every=7)
    person = people.join(study, "Ada")
    rng = random.Random(0)
    for step in range(60):
        screen = queues.screen(person)
        presentation = screen.card.presentation
        history = queues.history(person)
        if history and rng.random() < 0.2:
            presentation = rng.choice(history).presentation
        choice = rng.choice(["pick", "pick", "pick", "tie", "both_bad", "skip", "undo"])
        if choice == "undo":
            store_click(queues, person, Undo(screen.last_turn))
        else:
            index = step % 2 if choice == "pick" else None
            store_click(
                queues, person, Vote(presentation.id, presentation.turn, choice, index, "Hm.")
            )

        history = queues.histories.of(person.id)
        afresh = History.of(labels.presentations(study, person.id), history.items)
        assert history.rows.tolist() == afresh.rows.tolist()
        assert history.shown.tolist() == afresh.shown.tolist()
        in_memory = Standing(history, study.settings).choices(person.id)
        stored = labels.choices(study, study.questionnaire, person.id)
        assert as_lists(in_memory) == as_lists(stored)
    assert len(stored) > 10
