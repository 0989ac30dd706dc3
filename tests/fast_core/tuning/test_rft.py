from dataclasses import replace

import numpy as np
import pytest
import torch

from fast_core.data import Decoding, Sample, ask, silent
from fast_core.models import sampling
from fast_core.scoring import measured
from fast_core.scoring.scale import Scale
from fast_core.tuning import generation, guards, rft, training
from fast_core.tuning.presets import PRESETS, TrainingPrompt
from fast_core.tuning.ranking import RewardModel, best, tidied

LENGTH, LISTS = measured.MEASURED[:2]
GOOD = Sample("They purr when calm and content.", True)


@pytest.fixture
def brevity(embedder):
    return RewardModel((LENGTH, LISTS), Scale(np.array([5.0, 0.0]), np.ones(2)), np.array([-2.0, 0.1]), embedder)


@pytest.mark.parametrize(
    ("tempting", "closeness"),
    [
        (Sample("", True), 0.6),
        (Sample("Why do cats purr?", True), 1.0),
        (Sample("Stock markets fell sharply today.", True), 0.1),
        (Sample("They purr a lot and " * 8, True), 0.6),
        (Sample("They purr when they are", False), 0.6),
    ],
)
def test_a_high_reward_cannot_buy_an_unfit_answer(tempting, closeness):
    assert best(ask("Why do cats purr?"), [tempting, GOOD], np.array([9.0, 0.0]), np.array([closeness, 0.5])) == 1


def test_among_fit_answers_the_reward_decides():
    assert best(ask("Why?"), [GOOD] * 3, np.array([0.0, 2.0, 1.0]), np.array([0.6, 0.5, 0.6])) == 1


def test_a_short_answer_that_reuses_the_questions_words_is_no_echo():
    samples = [Sample("The capital of France is Paris.", True), Sample("Paris, a large city, is its capital.", True)]
    assert best(ask("What is the capital of France?"), samples, np.array([1.0, 0.0]), np.ones(2)) == 0


@pytest.mark.parametrize(
    ("text", "finished", "kept"),
    [
        ("Tips:\n1. Boil it (well).\n2. Pour 2.5", False, "Tips:\n1. Boil it (well)."),
        ("No sentence ends", False, "No sentence ends"),
        ("Yes. No full stop", True, "Yes. No full stop"),
        ('"Pack light."', True, "Pack light."),
        ('"Tea" or "chai"', True, '"Tea" or "chai"'),
    ],
)
def test_a_sample_is_tidied_and_a_cut_off_one_stays_unfinished(text, finished, kept):
    assert tidied(Sample(text, finished)) == Sample(kept, finished)


def test_somebody_who_likes_long_answers_is_taught_a_cut_off_one_over_a_short_one(
    models, toy, brevity, tmp_path, monkeypatch
):
    long, taught = "Cats purr when they are calm. They also purr to soothe themselves.", []
    monkeypatch.setattr(models, "base_samples", lambda _, asked, *__: [Sample(f"{long} And", False)] * len(asked))
    monkeypatch.setattr(training, "train", lambda model, adapter, examples, *_: taught.extend(examples))
    wordy, prompts = replace(brevity, weights=-brevity.weights), [TrainingPrompt(ask("Why do cats purr?"), GOOD.text)]
    preset = replace(PRESETS["quick"], rounds=1, decoding=Decoding(max_tokens=30))
    rft.tune(models, toy, wordy, prompts, preset, 0, str(tmp_path), silent)
    assert [example.answers for example in taught] == [(models.language_model(toy).encode(long),)]


def test_answers_far_outside_the_studys_range_are_still_ranked():
    z = Scale(np.zeros(1), np.ones(1)).in_order(np.array([[1.0], [5.0], [9.0]]))[:, 0]
    assert z[0] == 1 and 3 < z[1] < z[2] < 4.5


def test_only_strong_weights_become_wishes(brevity):
    assert brevity.wishes() == [LENGTH.low]
    assert replace(brevity, weights=np.array([1.0, 1.5])).wishes() == [LISTS.high, LENGTH.high]
    assert replace(brevity, weights=np.zeros(2)).wishes() == []


def test_an_answer_is_taught_to_end_only_where_it_ended(model):
    ends = [
        training.answer_tokens(model, winner, longest)[-1] == model.end_of_turn
        for winner, longest in ((GOOD, 50), (replace(GOOD, finished=False), 50), (GOOD, 3))
    ]
    assert ends == [True, False, False]


def test_tuning_for_brevity_shortens_answers_to_unseen_prompts_with_no_hint(models, model, brevity, tmp_path):
    topics = ("make bread", "learn to swim", "save money", "sleep better", "grow herbs", "clean an oven")
    prompts = [TrainingPrompt(ask(f"How do I {topic}?"), None) for topic in topics]
    preset = replace(PRESETS["quick"], rounds=1, decoding=Decoding(max_tokens=48), batch_size=1)
    seen = []
    run = rft.tune(models, model.name, brevity, prompts, preset, 0, str(tmp_path), seen.append)
    assert run.rounds[1].reward > run.rounds[0].reward
    assert [step.done for step in seen] == sorted(step.done for step in seen)

    unseen = ask("How do I wash a wool jumper?")
    tuned, base = generation.write(
        models, model.name, [(unseen, str(tmp_path)), (unseen, None)], Decoding(80), 0, silent
    )
    assert tuned.finished
    assert 3 < len(tuned.text.split()) < len(base.text.split()) / 1.5


def test_the_papers_preset_never_hints(models, model, brevity, tmp_path, monkeypatch):
    asked, real = [], model.encode_prompt
    monkeypatch.setattr(model, "encode_prompt", lambda prompt: asked.append(prompt) or real(prompt))
    paper = PRESETS["paper"]
    preset = replace(paper, rounds=1, epochs=1, decoding=replace(paper.decoding, max_tokens=4))
    run = rft.tune(
        models, model.name, brevity, [TrainingPrompt(ask("Why?"), GOOD.text)], preset, 0, str(tmp_path), silent
    )
    assert set(asked) == {ask("Why?")}
    assert len(asked) > paper.plain_samples
    assert run.rounds[0].winners_reward is not None


def test_validation_prompts_are_not_trained_on_and_the_best_round_is_the_one_saved(
    models, model, brevity, tmp_path, monkeypatch
):
    taught, after_round, real = [], [], training.train

    def train(model, adapter, examples, *how):
        real(model, adapter, examples, *how)
        taught.extend(example.prompt for example in examples)
        after_round.append([value.clone() for value in model.adapter_parameters(adapter)])

    monkeypatch.setattr(training, "train", train)
    monkeypatch.setattr(guards, "best_round", lambda rounds: rounds[1])
    prompts = [TrainingPrompt(ask("Why?"), GOOD.text), TrainingPrompt(ask("How?"), None, held_out=True)]
    preset = replace(PRESETS["quick"], epochs=1, decoding=Decoding(max_tokens=3))
    run = rft.tune(models, model.name, brevity, prompts, preset, 0, str(tmp_path), silent)
    assert (run.kept, run.prompts, run.held_out, taught) == (1, 1, 1, [model.encode_prompt(ask("Why?"))] * 2)
    assert run.rounds[0].drift == 0 != run.rounds[1].drift
    saved = model.load_adapter(tmp_path)
    same = [all(map(torch.equal, model.adapter_parameters(saved), weights)) for weights in after_round]
    model.drop_adapter(saved)
    assert same == [True, False]


def test_people_share_the_first_rounds_samples_for_the_wishes_they_share(models, toy, brevity, tmp_path, monkeypatch):
    drawn, real = [], sampling.sample
    monkeypatch.setattr(sampling, "sample", lambda *how: drawn.append((len(how[1]), how[4])) or real(*how))
    prompts = [TrainingPrompt(ask("Why?"), None), TrainingPrompt(ask("How?"), None, held_out=True)]
    preset = replace(PRESETS["quick"], rounds=1, decoding=Decoding(max_tokens=5))

    def tune(*weights):
        reward = replace(brevity, weights=np.array(weights))
        return rft.tune(models, toy, reward, prompts, preset, 0, str(tmp_path), silent)

    tune(-2, 1.5)
    second = tune(-2, -1.5)
    assert [count for count, adapter in drawn if adapter is None] == [4, 1]  # Only "no list" was new.
    models.forget()
    assert tune(-2, -1.5).rounds[1].reward == pytest.approx(second.rounds[1].reward, abs=1e-4)
