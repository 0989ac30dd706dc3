from dataclasses import replace

import numpy as np
import pytest

from annotation.answering import answers, pool
from annotation.answering.answers import DECODING
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from fast_core.data import Drafts, Sample, ask
from fast_core.errors import StudioError
from fast_core.tuning.ranking import Ranked
from fast_core.tuning.sense import Ruling, Verdict
from storage.answers import Pooled


def test_every_route_answers_and_says_what_made_it(space, label, brief, toy):
    person = label(space, "Ada", 12, brief)
    client = space.client()
    analysis = space.analyse(client)
    typed = ask("How do I make tea?")

    def write(client, prompt, route=None):
        [answer] = answers.write(space.study, client, analysis, person, prompt, route)
        assert answer.text
        assert f"{client.model} on {client.machine}" in answer.caption
        return answer

    with pytest.raises(StudioError, match="no adapter yet"):
        write(client, typed, "adapter")
    assert write(client, pool.prompts(analysis.scored)[0], "pool").route == "pool"
    favourites = write(client, typed)
    assert favourites.route == "favourites"
    steered = write(client, typed, "steered")
    assert steered.route == "steered"
    assert not steered.prompt_cut
    assert favourites.prompt_tokens > steered.prompt_tokens

    toy_client = replace(client, options=replace(space.options, model=toy))
    assert write(toy_client, typed, "best-of-n").route == "best-of-n"
    assert 1_500 < write(toy_client, ask("word " * 1_500)).prompt_tokens < 2_048
    assert write(toy_client, ask("word " * 3_000)).prompt_cut


def test_an_answer_that_copies_its_example_is_never_shown_and_is_written_again(
    toy_space, label, brief, monkeypatch
):
    person = label(toy_space, "Ada", 12, brief)
    analysis = toy_space.analyse(toy_space.client())
    really_call = toy_space.host.worker.call

    def parrot(call, report):
        """Stand in for a model that repeats the last example, word by word, if it has one."""
        if not isinstance(call.task, tasks.Write):
            return really_call(call, report)
        [(prompt, _)] = call.task.requests
        text = prompt[-2].content if len(prompt) > 2 else "Boil the water first."
        for end in range(1, len(text.split()) + 1):
            report(Drafts("Writing", samples=(Sample(" ".join(text.split()[:end]), False),)))
        return [Sample(text, True)]

    monkeypatch.setattr(toy_space.host.worker, "call", parrot)
    reports = []
    client = toy_space.client(reports.append)
    [answer] = answers.write(toy_space.study, client, analysis, person, ask("Tea?"), "favourites")
    assert answer.text == "Boil the water first."
    assert "began to copy" in answer.how
    drafts = [report.answers[0].text for report in reports if isinstance(report, answers.Writing)]
    assert "" in drafts
    assert all(answer.text.startswith(draft) for draft in drafts)


def test_a_pooled_answer_says_when_the_guard_overruled_the_profile(counted):
    scored = counted.analyse(counted.client()).scored
    prompt = ask("Why do cats purr?")
    texts = ("They purr when calm and content.", "Bananas are rich in potassium.")
    scores = np.zeros((2, len(scored.features)))
    scores[1, 0] = 1
    verdicts = (Verdict(), Verdict("is off the question", 0.6))
    pooled = tuple(Pooled(prompt, text, True, "", "model", "cpu") for text in texts)
    scored = replace(scored, pool=pooled, pool_scores=scores, pool_verdicts=verdicts)
    weights = np.ones(len(scored.features))

    overruled, _ = answers.from_pool(pool.pick(scored, prompt, weights))
    left_alone, _ = answers.from_pool(pool.pick(scored, prompt, -weights))
    assert overruled.text == left_alone.text == texts[0]
    assert overruled.how.endswith("was passed over, as it is off the question")
    assert "passed over" not in left_alone.how


def test_the_best_of_n_says_when_the_guard_overruled_the_profile(counted, label, monkeypatch):
    person = label(counted, "Ada", 4)
    client = counted.client()
    analysis = counted.analyse(client)
    results = {
        tasks.BestOf: Ranked([Sample("Calm.", True)], np.zeros(1), Ruling("repeats itself")),
        tasks.MeasurePrompt: (5, False),
        tasks.DescribeMachine: "cpu",
    }
    monkeypatch.setattr(ModelClient, "run", lambda _, task: results[type(task)])
    [answer] = answers.write(counted.study, client, analysis, person, ask("Why?"), "best-of-n")
    assert answer.text == "Calm."
    assert answer.how.endswith("was passed over, as it repeats itself")


def test_one_answer_is_drawn_cooler_than_the_samples_of_a_best_of_n(counted, label, monkeypatch):
    person = label(counted, "Ada", 4)
    client = counted.client()
    analysis = counted.analyse(client)
    samples = [Sample("Calm.", True)]
    results = {
        tasks.Write: samples,
        tasks.BestOf: Ranked(samples, np.zeros(1), Ruling()),
        tasks.MeasurePrompt: (5, False),
        tasks.DescribeMachine: "cpu",
    }
    ran = {}

    def run(_, task, report=None):
        ran[type(task)] = task
        return results[type(task)]

    monkeypatch.setattr(ModelClient, "run", run)
    monkeypatch.setattr(answers, "DECODING", DECODING)  # The app's own, not the tests' short one.
    for route in ("steered", "best-of-n"):
        answers.write(counted.study, client, analysis, person, ask("Why?"), route)
    assert ran[tasks.Write].decoding.temperature < ran[tasks.BestOf].decoding.temperature
