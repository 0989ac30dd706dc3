from contextlib import ExitStack

import pytest

from annotation.labelling import limits
from annotation.labelling.limits import Clicks
from fast_core.errors import Busy


def test_a_rate_starts_again_after_a_minute_however_often_it_refused(monkeypatch):
    seconds = 0
    monkeypatch.setattr(limits.time, "monotonic", lambda: seconds)
    rate = limits.Rate(1, "No")
    rate.count("Ada")
    seconds = 59
    with pytest.raises(limits.TooMany):
        rate.count("Ada")
    seconds = 61
    rate.count("Ada")


def test_answers_under_way_are_limited_for_each_person_and_in_all():
    under_way = limits.AnswersUnderWay()
    with ExitStack() as waiting:
        for person in range(limits.ANSWERS_IN_ALL // limits.ANSWERS_A_PERSON):
            for _ in range(limits.ANSWERS_A_PERSON):
                waiting.enter_context(under_way.one_more(person))
            with pytest.raises(limits.TooMany):
                waiting.enter_context(under_way.one_more(person))
        with pytest.raises(limits.TooMany):
            waiting.enter_context(under_way.one_more(99))
    with under_way.one_more(0):
        pass


def test_a_profile_page_is_rate_limited_and_told_busy_when_its_turn_does_not_come(
    counted, label, monkeypatch
):
    ada = label(counted, "Ada", 3)
    monkeypatch.setattr(limits, "VIEWS_A_MINUTE", 2)
    monkeypatch.setattr(limits, "PROFILE_WAIT_SECONDS", 0.01)
    counted.clicks = Clicks()
    counted.analyse(counted.client())

    def labels():
        with counted.fitted_in_turn(ada) as fitted:
            return len(fitted.choices)

    with counted.clicks.fitting(person_id=99), pytest.raises(Busy):
        labels()
    assert labels() == 3
    with pytest.raises(limits.TooMany):
        labels()
