from dataclasses import replace

import pytest
from markupsafe import Markup

from annotation import Studio
from annotation.answering import answers, previews
from annotation.answering.previews import Previews
from annotation.display.templates import html
from annotation.labelling import people
from annotation.labelling.queues import Vote
from benchmarks.instruments.studies import store_click
from fast_core.data import Response, ask
from fast_core.scoring import measured


def test_the_reasons_count_the_picks_behind_each_preference(space, label, brief, result_of):
    person = label(space, label(space, "Ada", 13, brief), 1, len)
    analysis = space.analyse(space.client())
    comparison = result_of(Previews(space, in_room=True).reveal(person))
    reason = comparison.reasons[0]
    assert (reason.preference, reason.shows) == ("very brief, one short sentence", True)
    assert len(comparison.personal.text) < len(comparison.base.text)
    assert reason.differed - 1 <= reason.agreed <= 13
    assert f"{reason.agreed} of {reason.differed} picks" in html(
        "answers.compared", comparison, True
    )

    [length] = [feature for feature in analysis.scored.features if feature.name == "Length"]
    previews.set_sliders(space.study, person, {length.key: 3.0})
    reason = result_of(Previews(space, in_room=True).reveal(person)).reasons[0]
    assert (reason.preference, reason.by_hand) == ("long and thorough", True)


@pytest.mark.parametrize(("sentences", "ticked"), [(1, True), (5, False)])
def test_brevity_is_ticked_for_a_brief_answer_and_not_for_one_that_is_only_briefer(
    counted, label, brief, sentences, ticked
):
    person = label(counted, "Ada", 12, brief)
    analysis = counted.analyse(counted.client())
    scored = analysis.scored
    answer = Response(
        ask("Tea?"), "Steep the leaves in boiling water for four minutes. " * sentences
    )
    [z] = scored.scale(measured.measure(scored.features, [answer]))
    reason = answers.reasons(counted.fitted(person), z)[0]
    assert (reason.preference, reason.shows) == ("very brief, one short sentence", ticked)
    opening = "It" if ticked else "It falls short of an answer that"
    said = Markup(html("answers.reasons", [reason])).striptags()
    assert said.startswith(f"{opening} is very brief, one short sentence")


def test_an_answer_that_is_the_ordinary_one_says_why(space, label, brief, result_of):
    person = label(space, "Ada", 12, brief)
    comparison = result_of(Previews(space, in_room=True).reveal(person))
    assert "ordinary answer too" not in html("answers.compared", comparison, True)
    for route, why in (
        ("base", "no clear taste"),
        ("best-of-n", "suits you better"),
        ("adapter", "same words"),
    ):
        same = replace(comparison, personal=replace(comparison.base, route=route))
        assert why in html("answers.compared", same, True)


def test_with_no_clear_taste_every_route_gives_the_plain_answer(toy_space, label, brief, result_of):
    person = label(toy_space, "Ada", 1, brief)
    comparison = result_of(Previews(toy_space, in_room=False).reveal(person))
    assert (comparison.personal.route, comparison.reasons) == ("base", [])
    for route in ("steered", "best-of-n"):
        answer = Studio.within(toy_space).generate("Ada", "Tea?", route)
        assert answer.route == "base"


def test_the_bars_firm_up_with_picks_and_know_nothing_of_the_pair_on_screen(counted, label, brief):
    def bars(person):
        return counted.queues.screen(person).bars

    person = people.join(counted.study, "Ada")
    before = bars(person)
    after = bars(label(counted, person, 12, brief))
    assert not any(bar.clear for bar in before)
    assert (after[0].feature, after[0].clear) == ("Length", True)
    assert after[0].low < after[0].position < after[0].high < 0
    assert after[0].high - after[0].low < before[0].high - before[0].low

    presentation = counted.queues.screen(person).card.presentation
    store_click(counted.queues, person, Vote(presentation.id, presentation.turn, "skip"))
    assert bars(person) == after
