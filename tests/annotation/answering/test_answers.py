from dataclasses import replace

import numpy as np
import pytest

from annotation.answering import answers, candidates
from annotation.answering.answers import DECODING, Answerer
from annotation.learning.person_fit import Fitted
from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from fast_core.data import Sample, ask
from fast_core.errors import StudioError
from fast_core.models.engine import EngineFacts
from fast_core.tuning.guard import GuardResult, Ruling
from fast_core.tuning.ranking import Ranked
from storage.answers import Candidate


def test_every_route_answers_and_says_what_made_it(space, label, brief, toy):
    person = label(space, "Ada", 12, brief)
    client = space.client()
    analysis = space.analyse(client)
    typed = ask("How do I make tea?")

    def write(client, prompt, route=None):
        [answer] = Answerer(space.study, client, Fitted.of(space.study, analysis, person)).write(
            prompt, route
        )
        assert answer.text
        assert f"{client.model} on {client.machine}" in answer.caption
        return answer

    with pytest.raises(StudioError, match="no adapter yet"):
        write(client, typed, "adapter")
    with pytest.raises(StudioError, match="Choose one of: steered, adapter, best-of-n"):
        write(client, typed, "favourites")
    prepared = candidates.prompts(analysis.scored)[0]
    assert "written ahead" in write(client, prepared, "best-of-n").how
    steered = write(client, typed)
    assert (steered.route, steered.prompt_cut) == ("steered", False)
    assert steered.how == "Asked for an answer that is very brief, one short sentence"

    toy_client = replace(client, options=replace(space.options, model=toy))
    assert (
        "8 samples" in write(toy_client, prepared, "best-of-n").how
    )  # Those written ahead are another's.
    assert 1_500 < write(toy_client, ask("word " * 1_500)).prompt_tokens < 2_048
    assert write(toy_client, ask("word " * 3_000)).prompt_cut


def test_a_written_answer_says_when_the_guard_overruled_the_profile(counted, label):
    fitted = counted.fitted(label(counted, "Ada", 1))
    scored = counted.analyse(counted.client()).scored
    prompt = ask("Why do cats purr?")
    texts = ("They purr when calm and content.", "Bananas are rich in potassium.")
    scores = np.zeros((2, len(scored.features)))
    scores[1, 0] = 1
    verdicts = (GuardResult(), GuardResult("is off the question", 0.6))
    written = tuple(Candidate(prompt, text, True, "", "model", "cpu") for text in texts)
    scored = replace(scored, candidates=written, candidate_scores=scores, candidate_checks=verdicts)
    fitted = replace(fitted, analysis=replace(fitted.analysis, scored=scored))

    def answer(weight):
        by_hand = dict.fromkeys(range(len(scored.features)), weight)
        return answers.from_candidates(replace(fitted, by_hand=by_hand), prompt).personal

    overruled, left_alone = answer(1), answer(-1)
    assert overruled.text == left_alone.text == texts[0]
    assert overruled.how.endswith("was passed over, as it is off the question")
    assert "passed over" not in left_alone.how


def test_the_best_of_n_says_when_the_guard_overruled_the_profile(counted, label, monkeypatch):
    person = label(counted, "Ada", 14)
    client = counted.client()
    analysis = counted.analyse(client)
    results = {
        tasks.BestOf: Ranked([Sample("Calm.", True)], np.zeros(1), Ruling("repeats itself")),
        tasks.MeasurePrompt: (5, False),
        tasks.DescribeEngine: EngineFacts("model", "cpu"),
    }
    monkeypatch.setattr(ModelClient, "run", lambda _, task: results[type(task)])
    [answer] = Answerer(counted.study, client, Fitted.of(counted.study, analysis, person)).write(
        ask("Why?"), "best-of-n"
    )
    assert answer.text == "Calm."
    assert answer.how.endswith("was passed over, as it repeats itself")


def test_one_answer_is_drawn_cooler_than_the_samples_of_a_best_of_n(counted, label, monkeypatch):
    person = label(counted, "Ada", 14)
    client = counted.client()
    analysis = counted.analyse(client)
    samples = [Sample("Calm.", True)]
    results = {
        tasks.Write: samples,
        tasks.BestOf: Ranked(samples, np.zeros(1), Ruling()),
        tasks.MeasurePrompt: (5, False),
        tasks.DescribeEngine: EngineFacts("model", "cpu"),
    }
    ran = {}

    def run(_, task, report=None):
        ran[type(task)] = task
        return results[type(task)]

    monkeypatch.setattr(ModelClient, "run", run)
    monkeypatch.setattr(answers, "DECODING", DECODING)  # The app's own, not the tests' short one.
    for route in ("steered", "best-of-n"):
        Answerer(counted.study, client, Fitted.of(counted.study, analysis, person)).write(
            ask("Why?"), route
        )
    assert ran[tasks.Write].decoding.temperature < ran[tasks.BestOf].decoding.temperature


def test_a_cut_answer_in_the_candidates_loses_to_any_whole_one(counted):
    scored = counted.analyse(counted.client()).scored
    prompt = ask("Why do cats purr?")
    written = tuple(Candidate(prompt, "They", whole, "", "model", "cpu") for whole in (True, False))
    scores = np.outer([0, 1], np.ones(len(scored.features)))
    scored = replace(
        scored, candidates=written, candidate_scores=scores, candidate_checks=(GuardResult(),) * 2
    )
    assert candidates.pick(scored, prompt, np.ones(len(scored.features))).personal.finished


def test_the_candidates_is_saved_as_it_is_written_and_only_what_is_not_whole_is_written_again(
    toy_space, monkeypatch
):
    really_run = ModelClient.run
    asked = []

    def run(client, task, report=None):
        if not isinstance(task, tasks.SampleMany):
            return really_run(client, task, report)
        asked.append(len(task.prompts))
        if len(asked) == 3:
            raise StudioError("Stopped.")
        return [Sample("Yes.", finished=(len(asked), row) != (1, 0)) for row in range(asked[-1])]

    def fill():
        candidates.fill(toy_space.study, toy_space.caches, toy_space.client(), DECODING)

    monkeypatch.setattr(ModelClient, "run", run)
    with pytest.raises(StudioError, match="Stopped"):
        fill()
    fill()
    scored = toy_space.caches.scored
    assert asked[:5] == [6, 6, 6, 1, 6]
    assert [answer.finished for answer in scored.candidates] == [True] * 6 * len(
        candidates.hints(scored)
    )
