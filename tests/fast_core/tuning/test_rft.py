from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.instruments import one_go
from fast_core.data import Decoding, Sample, ask, silent
from fast_core.models import sampling
from fast_core.tuning import planning, ranking, rft, training
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import PRESETS, TrainingPrompt, TuningProgress

PICK = "They purr when calm and content."
PROMPTS = [TrainingPrompt(ask("Why?"), PICK), TrainingPrompt(ask("How?"), None, held_out=True)]
SHORT_RUN = replace(PRESETS["quick"], epochs=1, decoding=Decoding(max_tokens=5))


@pytest.fixture
def plan(toy, brevity):
    return TuningPlan(model=toy, reward=brevity, prompts=PROMPTS, preset=SHORT_RUN, seed=0)


@pytest.fixture
def refining(plan, toy_model, tmp_path_factory):
    """The same plan, from an adapter that changes the model, on fewer layers and of other rank."""
    start = tmp_path_factory.mktemp("start")
    with toy_model.fresh_adapter(rank=4, seed=1, layers=["q_proj", "down_proj"]) as adapter:
        for parameter in toy_model.adapter_parameters(adapter):
            parameter.data.normal_(std=0.2)
        toy_model.save_adapter(adapter, start)
    return replace(plan, start=str(start))


def same_weights(first, second):
    """For each matrix, whether it is the same in both adapters' folders."""
    one, other = (load_file(f"{folder}/adapter_model.safetensors") for folder in (first, second))
    assert one.keys() == other.keys()
    return {torch.equal(one[name], other[name]) for name in one}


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
        preset=replace(PRESETS["quick"], rounds=2, decoding=Decoding(max_tokens=48), batch_size=1),
        seed=0,
    )
    before, *_, after = one_go.tune(backend, plan, tmp_path, silent).rounds
    assert after.reward > before.reward

    # Several, as one sample says little after so few steps.
    unseen = ("wash a wool jumper", "fix a flat tyre", "paint a door", "train for a race")
    prompts = [real_model.encode_prompt(ask(f"How do I {topic}?")) for topic in unseen]
    adapter = real_model.load_adapter(tmp_path)
    tuned = sampling.sample(real_model, prompts, Decoding(80), seed=0, adapter=adapter)
    real_model.drop_adapter(adapter)
    base = sampling.sample(real_model, prompts, Decoding(80), seed=0)
    assert sum(sample.finished for sample in tuned) > sum(sample.finished for sample in base)
    tuned_words, base_words = ([len(one.text.split()) for one in side] for side in (tuned, base))
    assert min(tuned_words) > 3
    assert sum(tuned_words) < sum(base_words) / 1.5


def test_progress_only_rises_and_carries_the_rounds_and_a_servers_cost(
    backend, plan, tmp_path, monkeypatch
):
    monkeypatch.setattr(rft, "most_server_tokens", lambda *_: 12_345)
    reported = []
    tuned = one_go.tune(backend, plan, tmp_path, reported.append)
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
    one_go.tune(backend, replace(plan, preset=preset), tmp_path, silent)
    expected = {ask("Why?"), ask("How?")}
    if hinted:
        expected.add(ranking.steer(ask("Why?"), plan.reward.preferences()))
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
    tuned = one_go.tune(backend, plan, tmp_path, silent)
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
    monkeypatch.setattr(planning, "best_round", lambda rounds: rounds[1])
    tuned = one_go.tune(backend, plan, tmp_path, silent)
    assert (tuned.kept, tuned.prompts, tuned.held_out) == (1, 1, 1)
    assert trained_prompts == [toy_model.encode_prompt(ask("Why?"))] * 2
    assert tuned.rounds[0].drift == 0 != tuned.rounds[1].drift

    adapter = toy_model.load_adapter(tmp_path)
    saved = toy_model.adapter_parameters(adapter)
    toy_model.drop_adapter(adapter)
    is_saved = [all(map(torch.equal, saved, weights)) for weights in weights_after_round]
    assert is_saved == [True, False]


def test_people_share_the_first_rounds_samples_for_the_preferences_they_share(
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
        return one_go.tune(backend, replace(plan, reward=reward), tmp_path, silent)

    backend.clear_caches()
    monkeypatch.setattr(sampling, "sample", sample)
    tune(-2, 1.5)
    with_cache = tune(-2, -1.5)
    assert base_batch_sizes == [4, 1]  # Only "no list" was new.
    backend.clear_caches()
    assert tune(-2, -1.5).rounds[1].reward == pytest.approx(with_cache.rounds[1].reward, abs=1e-4)


@pytest.mark.parametrize("kept", [0, 1])
def test_a_refinement_moves_every_matrix_and_one_that_is_not_kept_none(
    backend, refining, tmp_path, monkeypatch, kept
):
    monkeypatch.setattr(backend.models, "base_samples", None)  # They are not the adapter's.
    monkeypatch.setattr(planning, "best_refinement", lambda rounds: rounds[kept])
    tuned = one_go.tune(backend, refining, tmp_path, silent)
    assert (tuned.from_folded, tuned.kept) == (True, kept)
    assert tuned.rounds[0].drift != 0
    assert same_weights(refining.start, tmp_path) == {kept == 0}


def test_each_round_counts_the_validation_prompts_on_which_it_beats_the_first(
    backend, plan, tmp_path, monkeypatch
):
    rewards = iter(np.array([[1.0, 1, 1, 1], [9, 0, 0, 1], [2, 2, 2, 0]]))
    winner = ranking.Ranked([Sample(PICK, finished=True)], np.array([1.5]))
    monkeypatch.setattr(ranking, "rank", lambda *arguments, **options: [winner])
    monkeypatch.setattr(ranking.RewardModel, "rate", lambda *arguments: next(rewards))
    prompts = [PROMPTS[0], *[PROMPTS[1]] * 4]
    tuned = one_go.tune(backend, replace(plan, prompts=prompts), tmp_path, silent)
    assert [measured.wins for measured in tuned.rounds] == [None, 0.375, 0.75]


@pytest.mark.parametrize(("start", "kept"), [("plan", 2), ("refining", 1)])
def test_step_by_step_from_checkpoints_gives_what_one_go_does(
    backend, request, tmp_path, monkeypatch, start, kept
):
    plan = request.getfixturevalue(start)
    for choice in ("best_round", "best_refinement"):
        monkeypatch.setattr(planning, choice, lambda rounds: rounds[: kept + 1][-1])
    in_one_go = one_go.tune(backend, plan, tmp_path / "whole", silent)

    checkpoint = None
    results = []
    for step in range(plan.steps):
        results.append(rft.tune_step(backend, plan, checkpoint, tmp_path / str(step), silent))
        checkpoint = tmp_path / str(step)
    assert results == [None, None, in_one_go]
    assert same_weights(tmp_path / "whole", checkpoint) == {True}


def test_a_second_attempt_draws_new_samples_and_the_same_validation(
    backend, refining, tmp_path, monkeypatch
):
    seeds_by_call = []
    real_sample = sampling.sample

    def sample(model, prompts, decoding, seeds, adapter, report):
        seeds_by_call.append(seeds)
        return real_sample(model, prompts, decoding, seeds, adapter, report)

    monkeypatch.setattr(sampling, "sample", sample)
    for attempt in (0, 1):
        plan = replace(refining, attempt=attempt)
        rft.tune_step(backend, plan, None, tmp_path / str(attempt), silent)
    first, second = seeds_by_call
    assert set(first) & set(second) == {first[0]}
