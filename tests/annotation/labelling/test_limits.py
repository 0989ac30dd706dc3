from contextlib import ExitStack

import pytest

from annotation.labelling import limits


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
