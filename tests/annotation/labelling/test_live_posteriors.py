import random

import numpy as np
import pytest

from annotation.labelling import people
from annotation.labelling.queues import Undo, Vote
from benchmarks.instruments.studies import store_click
from storage import labels


def pick_shorter(screen, rng):
    """With a slip in five."""
    card = screen.card
    shorter = card.responses.index(min(card.responses, key=len))
    return Vote(
        card.presentation.id, card.presentation.turn, "pick", abs(shorter - (rng.random() < 0.2))
    )


def errors_from_a_fresh_fit(space, person, screen):
    """How far each weight lies from that of a fit from cold, in standard errors."""
    choices = labels.choices(space.study, space.study.questionnaire, person.id)
    fresh = space.caches.analysis.fit(person.id, choices)
    return np.abs(screen.posterior.weights - fresh.weights) / fresh.errors


@pytest.mark.parametrize(("crowd", "leeway"), [(1, 0.35), (6, 0.7)])
def test_a_posterior_that_is_kept_up_stays_close_to_one_fitted_afresh(counted, crowd, leeway):
    rng = random.Random(0)
    everybody = [people.join(counted.study, f"Person {number}") for number in range(crowd)]
    queues = counted.queues
    screens = queues.screens(everybody)
    for _ in range(30):
        queues.take({person: pick_shorter(screens[person], rng) for person in everybody})
        screens = queues.screens(everybody)
        watched = everybody[-1]
        assert errors_from_a_fresh_fit(counted, watched, screens[watched]).max() < leeway


def test_an_undone_label_leaves_the_posterior_at_once(counted, label, brief):
    ada = label(counted, "Ada", 21, brief)
    for _ in range(3):
        store_click(counted.queues, ada, Undo(counted.queues.screen(ada).last_turn))
        assert errors_from_a_fresh_fit(counted, ada, counted.queues.screen(ada)).max() < 0.1
