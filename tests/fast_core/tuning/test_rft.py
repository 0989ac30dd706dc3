from dataclasses import replace

import numpy as np
import pytest
import torch

from fast_core.data import Decoding, Sample, ask, silent
from fast_core.models import sampling
from fast_core.tuning import generation, guards, ranking, rft, training
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import PRESETS, TrainingPrompt, TuningProgress

PICK = "They purr when calm and content."
PROMPTS = [TrainingPrompt(ask("Why?"), PICK), TrainingPrompt(ask("How?"), None, held_out=True)]
SHORT_RUN = replace(PRESETS["quick"], epochs=1, decoding=Decoding(max_tokens=5))


@pytest.fixture
def plan(toy, brevity):
    return TuningPlan(model=toy, reward=brevity, prompts=PROMPTS, preset=SHORT_RUN, seed=0)


def test_tuning_for_brevity_shortens_answers_to_unseen_prompts_with_no_hint(
    backend, real_model, brevity, tmp_path
):
    topics = (
        "make bread",
        "learn to swim",
        "save money",
        "sleep better",
        "grow herbs",
        "clean an oven",
    )
    plan = TuningPlan(
        model=real_model.name,
        reward=brevity,
        prompts=[TrainingPrompt(ask(f"How do I {topic}?"), None) for topic in topics],
        preset=replace(PRESETS["quick"], rounds=1, decoding=Decoding(max_tokens=48), batch_size=1),
        seed=0,
    )
    before, after = rft.tune(backend, plan, tmp_path, silent).rounds
    assert after.reward > before.reward

    unseen = ask("How do I wash a wool jumper?")
    requests = [(unseen, str(tmp_path)), (unseen, None)]
    tuned, base = generation.write(backend, plan.model, requests, Decoding(80), 0, silent)
    assert tuned.finished
    assert 3 < len(tuned.text.split()) < len(base.text.split()) / 1.5


def test_progress_only_rises_and_carries_the_rounds_and_a_servers_cost(
    backend, plan, tmp_path, monkeypatch
):
    monkeypatch.setattr(rft, "most_server_tokens", lambda plan: 12_345)
    reported = []
    tuned = rft.tune(backend, plan, tmp_path, reported.append)
    assert all(step.stage.endswith(" (up to 12,345 server tokens in all)") for step in reported)

    steps = [step for step in reported if isinstance(step, TuningProgress)]
    done = [step.done for step in steps]
    assert done == sorted(done)
    assert done[-1] == steps[-1].total
    assert {len(step.rounds) for step in steps} >= {1, 2, 3}
    assert steps[-1].rounds == tuned.rounds


@pytest.mark.parametrize(("name", "hinted"), [("quick", True), ("paper", False)])
def test_only_the_quick_preset_hints(backend, toy_model, plan, tmp_path, monkeypatch, name, hinted):
    encoded = set()
    real_encode = toy_model.encode_prompt

    def encode_prompt(prompt):
        encoded.add(prompt)
        return real_encode(prompt)

    monkeypatch.setattr(toy_model, "encode_prompt", encode_prompt)
    preset = replace(PRESETS[name], rounds=2, epochs=1, decoding=SHORT_RUN.decoding)
    rft.tune(backend, replace(plan, preset=preset), tmp_path, silent)
    expected = {ask("Why?"), ask("How?")}
    if hinted:
        expected.add(ranking.steer(ask("Why?"), plan.reward.wishes()))
    assert encoded == expected


def test_the_pick_competes_in_the_first_round_and_the_winner_in_the_next(
    backend, plan, tmp_path, monkeypatch
):
    incumbents = []
    winner = Sample("It is soothing.", finished=True)

    def rank(*arguments, **options):
        incumbents.append(options["incumbents"])
        return [ranking.Ranked([winner], np.array([1.5]))]

    monkeypatch.setattr(ranking, "rank", rank)
    tuned = rft.tune(backend, plan, tmp_path, silent)
    assert incumbents == [[Sample(PICK, finished=True)], [winner]]
    assert [measured.winners_reward for measured in tuned.rounds] == [1.5, 1.5, None]


def test_validation_prompts_are_not_trained_on_and_the_best_round_is_the_one_saved(
    backend, toy_model, plan, tmp_path, monkeypatch
):
    trained_prompts = []
    weights_after_round = []
    real_train = training.train

    def train(model, adapter, examples, *arguments):
        real_train(model, adapter, examples, *arguments)
        trained_prompts.extend(example.prompt for example in examples)
        weights_after_round.append([weight.clone() for weight in model.adapter_parameters(adapter)])

    monkeypatch.setattr(training, "train", train)
    monkeypatch.setattr(guards, "best_round", lambda rounds: rounds[1])
    tuned = rft.tune(backend, plan, tmp_path, silent)
    assert (tuned.kept, tuned.prompts, tuned.held_out) == (1, 1, 1)
    assert trained_prompts == [toy_model.encode_prompt(ask("Why?"))] * 2
    assert tuned.rounds[0].drift == 0 != tuned.rounds[1].drift

    adapter = toy_model.load_adapter(tmp_path)
    saved = toy_model.adapter_parameters(adapter)
    toy_model.drop_adapter(adapter)
    is_saved = [all(map(torch.equal, saved, weights)) for weights in weights_after_round]
    assert is_saved == [True, False]


def test_people_share_the_first_rounds_samples_for_the_wishes_they_share(
    backend, plan, tmp_path, monkeypatch
):
    base_batch_sizes = []
    real_sample = sampling.sample

    def sample(model, prompts, decoding, seed, adapter=None, report=silent):
        if adapter is None:
            base_batch_sizes.append(len(prompts))
        return real_sample(model, prompts, decoding, seed, adapter, report)

    def tune(*weights):
        reward = replace(plan.reward, weights=np.array(weights))
        return rft.tune(backend, replace(plan, reward=reward), tmp_path, silent)

    backend.clear_caches()
    monkeypatch.setattr(sampling, "sample", sample)
    tune(-2, 1.5)
    with_cache = tune(-2, -1.5)
    assert base_batch_sizes == [4, 1]  # Only "no list" was new.
    backend.clear_caches()
    assert tune(-2, -1.5).rounds[1].reward == pytest.approx(with_cache.rounds[1].reward, abs=1e-4)
