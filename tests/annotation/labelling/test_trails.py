import random

from annotation.labelling import people
from annotation.labelling.history import Trail
from annotation.labelling.queues import Undo, Vote
from annotation.labelling.standing import Standing
from benchmarks.instruments.studies import store_click
from storage import labels


def as_lists(choices):
    return {name: column.tolist() for name, column in vars(choices).items()}


def test_the_trail_in_memory_always_says_what_the_study_says(space):
    study = space.study
    queues = space.queues
    study.change_settings(repeat_every=3, check_every=7)
    person = people.join(study, "Ada")
    rng = random.Random(0)
    for step in range(60):
        screen = queues.screen(person)
        showing = screen.card.showing
        history = queues.history(person)
        if history and rng.random() < 0.2:
            showing = rng.choice(history).showing
        choice = rng.choice(["pick", "pick", "pick", "tie", "both_bad", "skip", "undo"])
        if choice == "undo":
            store_click(queues, person, Undo(screen.last_turn))
        else:
            index = step % 2 if choice == "pick" else None
            store_click(queues, person, Vote(showing.id, showing.turn, choice, index, "Hm."))

        trail = queues.trails.of(person.id)
        afresh = Trail.of(labels.showings(study, person.id), trail.items)
        assert trail.rows.tolist() == afresh.rows.tolist()
        assert trail.shown.tolist() == afresh.shown.tolist()
        in_memory = Standing(trail, study.settings).choices(person.id)
        stored = labels.choices(study, study.questionnaire, person.id)
        assert as_lists(in_memory) == as_lists(stored)
    assert len(stored) > 10
