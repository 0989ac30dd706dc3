from dataclasses import replace

import pytest

from fast_core.data import Response, ask, silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.models.engine import Server
from fast_core.scoring import scorers

RESPONSES = [
    Response(ask("How do I boil an egg?"), text) for text in ("Boil it.", "Wait. " * 1_100)
]


@pytest.fixture
def features(toy):
    humour = Feature("Humour", "How funny is it?", "serious", "funny", scorer="judge", model=toy)
    return [humour, replace(humour, question="How silly is it?")]


@pytest.fixture
def judged(backend, monkeypatch):
    """The features and responses of each call that reaches the judge."""
    calls = []
    real_rate = scorers.judge_with

    def rate(model, features, responses, report):
        calls.append((features, responses))
        return real_rate(model, features, responses, report)

    backend.clear_caches()
    monkeypatch.setattr(scorers, "judge_with", rate)
    return calls


def test_ratings_do_not_depend_on_the_batch_and_are_not_made_twice(backend, features, judged):
    together = backend.judge(features, RESPONSES, silent).values
    assert together.std() > 0.01
    backend.clear_caches()
    for response in RESPONSES:
        backend.judge(features[:1], [response], silent)

    judged.clear()
    repeated = backend.judge(features, RESPONSES * 2, silent)
    assert judged == [(features[1:], RESPONSES)]
    tolerance = 1e-3 if backend.models.machine.dtype == "float32" else 0.1
    assert repeated.values[2:] == pytest.approx(together, abs=tolerance)
    assert repeated.cut.tolist() == [False, True, False, True]


def test_a_caller_with_a_server_shares_the_ratings_but_not_the_server(backend, features, judged):
    backend.using(Server("http://127.0.0.1/v1", "unused")).judge(features, RESPONSES[:1], silent)
    backend.judge(features, RESPONSES[:1], silent)
    assert len(judged) == 1
    with pytest.raises(StudioError, match="Give its address"):
        backend.models.engine("unused (served)", silent)
