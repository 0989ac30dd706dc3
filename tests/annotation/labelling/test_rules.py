"""Two devices click at random, and the export must hold what a plain list of clicks says."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from annotation import importing
from annotation.labelling import people
from annotation.labelling.queues import Undo, Vote
from benchmarks.instruments.studies import store_click
from fast_core.data import Row, ask
from storage import exporting, labels

QUESTIONS = 14
STEPS = 120


@dataclass(frozen=True)
class Click:
    presentation: int
    pair: frozenset
    answer: tuple  # The choice, the text that was picked, and the comment.
    passes: bool  # Whether it skipped a repeat when that was asked.


class Model:
    """The clicks that stand, oldest first. An undo removes the last."""

    def __init__(self):
        self.clicks = []
        self.touched = Counter()  # How often each presentation was voted on or undone.
        self.last_undone = None  # If the very last thing stored was an undo, its click.

    def current(self):
        passes_first = sorted(self.clicks, key=lambda click: not click.passes)
        return {click.pair: click for click in passes_first}

    def stands(self, click):
        current = self.current()[click.pair]
        return current is click or current.answer[0] == click.answer[0] == "skip"

    def last_on(self, presentation):
        return next(
            (click for click in self.clicks[::-1] if click.presentation == presentation), None
        )

    def vote(self, card, touched_then, answer):
        presentation = card.presentation.id
        pair = frozenset(card.responses)
        last = self.last_on(presentation)
        is_live = last is None or self.stands(last)
        if is_live and self.touched[presentation] == touched_then:
            passes = card.presentation.reason == "repeated" and answer[0] == "skip" and last is None
            last = Click(presentation, pair, answer, passes)
            self.clicks.append(last)
            self.touched[presentation] += 1
            self.last_undone = None
        elif last is None or last.answer != answer or not (is_live or last.passes):
            return "out of date"
        return "saved" if self.stands(last) else "earlier stands"

    def undo(self, click):
        if self.clicks and self.clicks[-1] is click:
            self.last_undone = self.clicks.pop()
            self.touched[click.presentation] += 1
        elif self.last_undone is not click:
            return "out of date"
        return "restored" if self.last_on(click.presentation) else "undone"


class Device:
    """It knows only what it was last sent."""

    def __init__(self, queues, person, model):
        self.queues = queues
        self.person = person
        self.model = model
        self.reload()

    def reload(self):
        self.screen = self.queues.screen(self.person)
        self.undoable = self.model.clicks[-1] if self.model.clicks else None
        self.show(self.screen.card)

    def show(self, card):
        self.card = card
        self.touched = card and self.model.touched[card.presentation.id]

    def vote(self, rng, times):
        choice = rng.choice(["pick", "pick", "pick", "tie", "skip", "skip"])
        index = rng.randrange(2) if choice == "pick" else None
        comment = rng.choice(["", "Hm."])
        answer = choice, None if index is None else self.card.responses[index], comment
        presentation = self.card.presentation
        for _ in range(times):
            said = store_click(
                self.queues,
                self.person,
                Vote(presentation.id, presentation.turn, choice, index, comment),
            )
            assert said == self.model.vote(self.card, self.touched, answer)
        self.reload()
        return said

    def undo(self, times):
        for _ in range(times):
            said = store_click(self.queues, self.person, Undo(self.screen.last_turn))
            assert said == self.model.undo(self.undoable)
        undone = self.undoable
        self.reload()
        if said == "undone":
            assert self.card.presentation.id == undone.presentation
            assert self.card.presentation.comment == undone.answer[2]
        return said


def exported(study):
    answers = {}
    for row, _ in exporting.label_rows(study):
        picked = None if row.chosen_index is None else row.responses[row.chosen_index]
        answers[frozenset(row.responses)] = row.choice, picked, row.comment
    return answers


@pytest.mark.parametrize("seed", range(3))
def test_the_export_holds_what_the_person_meant(empty, seed):
    study = empty.study
    queues = empty.queues
    rows = [Row(ask(f"Question {n}?"), (f"Yes {n}.", f"No {n}.")) for n in range(QUESTIONS)]
    importing.add_rows(empty, rows)
    study.change_settings(repeat_every=1, check_every=0, seed=seed)
    person = people.join(study, "Ada")
    model = Model()
    devices = [Device(queues, person, model) for _ in range(2)]
    rng = random.Random(seed)
    outcomes = set()

    for _ in range(STEPS):
        device = devices[rng.random() < 0.25]
        times = rng.choice([1, 1, 2])  # Twice, as when the first reply is lost.
        action = rng.choice(["vote"] * 6 + ["undo", "undo", "history", "history", "restart"])
        if action == "vote" and device.card:
            outcomes.add(device.vote(rng, times))
        elif action == "undo" and device.undoable:
            outcomes.add(device.undo(times))
        elif action == "history" and (history := queues.history(person)):
            device.reload()
            repeats = [card for card in history if card.presentation.reason == "repeated"]
            device.show(rng.choice(history + 5 * repeats))
        else:
            queues.histories.forget()
            device.reload()

        meant = {pair: click.answer for pair, click in model.current().items()}
        assert exported(study) == meant
        skipped = sum(choice == "skip" for choice, _, _ in meant.values())
        screen = queues.screen(person)
        assert (screen.done, screen.total) == (len(meant) - skipped, QUESTIONS - skipped)
    assert labels.tallies(study)[person.id].labels == screen.done
    assert outcomes >= {"saved", "undone", "restored", "out of date"}


def test_no_answer_is_said_to_stand_once_it_was_withdrawn(empty, label):
    importing.add_everyday(empty)
    empty.study.change_settings(repeat_every=6, check_every=0)
    queues = empty.queues
    ada = label(empty, "Ada", 6)
    repeat = queues.screen(ada).card
    [first] = [card for card in queues.history(ada) if {*card.responses} == {*repeat.responses}]
    for card in (first, repeat):
        skip = Vote(card.presentation.id, card.presentation.turn, "skip")
        assert store_click(queues, ada, skip) == "saved"
    assert queues.screen(ada).done == 5


def test_skipping_a_repeat_keeps_the_answer_and_changing_it_to_a_skip_withdraws_it(empty, label):
    importing.add_everyday(empty)
    empty.study.change_settings(repeat_every=6, check_every=0)
    queues = empty.queues
    ada = label(empty, "Ada", 6)

    def skip(card):
        said = store_click(queues, ada, Vote(card.presentation.id, card.presentation.turn, "skip"))
        return said, exported(empty.study)[frozenset(card.responses)][0]

    def undo():
        return store_click(queues, ada, Undo(queues.screen(ada).last_turn))

    assert skip(queues.screen(ada).card) == ("earlier stands", "pick")
    assert undo() == "undone"
    label(empty, ada, 1)
    repeat = queues.history(ada)[0]
    assert repeat.presentation.reason == "repeated"
    assert skip(repeat) == ("saved", "skip")
    assert queues.screen(ada).done == 5
    assert undo() == "restored"
    assert queues.screen(ada).done == 6
