"""Nothing but a meant click is a vote, and nothing typed is lost."""

from itertools import count

import pytest

from annotation import importing
from annotation.labelling import people
from fast_core.data import Row, ask

pytestmark = pytest.mark.xdist_group("picking")

NUMBERS = count(1)
LONG = "A line.\n\n" * 60


@pytest.fixture(scope="module")
def loaded(window, space, site):
    rows = [Row(ask(f"Question {n}?"), (f"Yes. {LONG}", f"No. {LONG}")) for n in range(7)]
    importing.add_rows(space, rows)
    space.study.change_settings(repeat_every=0, check_every=0)
    window.resize(1000, 700)
    person = people.join(space.study, f"Person {next(NUMBERS)}")
    window.open(site.link(person.secret))
    return person


@pytest.fixture
def stored(window, space, loaded):
    """stored() gives the current labels. Each test starts with none, and its own are undone."""
    query = (
        "SELECT choice, comment FROM current_labels WHERE person_id = ? ORDER BY presentation_id"
    )
    window.sees("#count", "0 of 7")
    yield lambda: space.study.rows(query, [loaded.id])
    while space.queues.screen(loaded).last_turn:
        window.click("#undo")
        window.sees("#saved", "Undone")


def test_space_after_a_mouse_pick_scrolls_and_casts_no_vote(window, stored):
    assert window.js("box('#pick-0').left > box('.response').left")
    assert window.js("box('#pick-1').left > box('.response').right")
    assert window.js("box('#pick-0').bottom < innerHeight")
    window.click("#pick-1")
    window.sees("#count", "1 of 7")
    top = window.js("scrollY")
    window.press(" \n")
    window.wait(f"scrollY > {top} + 100")
    window.press("t")
    window.sees("#saved", "Tie")
    assert stored() == [("pick", ""), ("tie", "")]


def test_undo_keeps_the_total_and_brings_back_a_changed_label_and_a_comment(window, stored):
    window.click("#comment")
    window.press("stiff\n")
    for key, place in (("a", "1 of 7"), ("b", "2 of 7")):
        window.press(key)
        window.sees("#count", place)
    window.click("#history")
    window.click(".history li:last-child button")
    window.sees("#screen", "Change an earlier pick")
    window.press("x")
    window.sees("#saved", "Both bad")
    assert stored() == [("both_bad", "stiff"), ("pick", "")]

    window.press("u")
    window.sees("#saved", "your earlier choice")
    assert stored() == [("pick", "stiff"), ("pick", "")]
    for place in ("1 of 7", "0 of 7"):
        window.press("u")
        window.sees("#count", place)
    assert window.js("$('#comment').value") == "stiff"


def test_back_from_history_returns_to_the_pair_and_its_typed_comment(window, stored):
    window.click("#comment")
    window.press("half a tho")
    typed = window.js("$('#comment').value")
    assert "half a tho" in typed
    window.click("#history")
    window.sees("#screen", "Your picks")
    window.back()
    window.sees("#count", "0 of 7")
    assert window.js("$('#comment').value") == typed
    assert stored() == []


def test_a_second_person_at_the_same_browser_starts_afresh(window, space, loaded):
    window.click(".who button")
    window.click("#leave")
    window.wait("$('#name') && $('#name') == document.activeElement")
    name = f"Person {next(NUMBERS)}"
    window.press(f"{name}\n")
    window.sees(".who", name)
    assert space.study.person_named(name).id != loaded.id
