"""The ways to answer unseen prompts for a person: by prompting, by their picks, or by a reward."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fast_core.data import Message, Prompt, Report, Sample, prompt_text
from fast_core.evaluation.comparison import algorithms
from fast_core.evaluation.comparison.cases import Commission, Generation, Pick
from fast_core.evaluation.comparison.tuned_reward import TunedReward
from fast_core.models import sampling
from fast_core.models.language_model import LanguageModel
from fast_core.scoring.local_backend import LocalBackend
from fast_core.scoring.rating import template
from fast_core.scoring.scorers import unit
from fast_core.tuning import generation, training
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.ranking import Reward, steer
from fast_core.tuning.rft import Algorithm, TuningLoop
from fast_core.tuning.training import Example, Schedule, answer_tokens

Generator = Callable[[LocalBackend, Commission, Report], Generation]
RewardDriven = Callable[[LocalBackend, Commission, Reward, Report], Generation]
RETRIEVED = 3  # Picks that retrieval shows.
SHOT_TOKENS = 256  # For the prompt of a pick that is shown, and again for its response.


def _load(
    backend: LocalBackend, commission: Commission, report: Report
) -> tuple[LanguageModel, list[Prompt]]:
    """Return the model, and the prompts to answer, cut to fit it."""
    model = backend.models.language_model(commission.setting.model, report)
    prompts = [model.fit_prompt(prompt, generation.PROMPT_TOKENS) for prompt in commission.prompts]
    return model, prompts


def _answer(
    model: LanguageModel,
    commission: Commission,
    prompts: Sequence[Prompt],
    report: Report,
    adapter: str | None = None,
) -> Generation:
    """Answer the prompts. Every method decodes alike, from the same draws for the same prompt."""
    setting = commission.setting
    requests = [model.encode_prompt(prompt) for prompt in prompts]
    seeds = [setting.seed + index for index in range(len(prompts))]
    answers = sampling.sample(model, requests, setting.effort.decoding, seeds, adapter, report)
    trained = model.adapter_parameters(adapter) if adapter else []
    return Generation(tuple(answers), parameters=sum(parameter.numel() for parameter in trained))


def _after_shots(model: LanguageModel, shots: Sequence[Pick], prompt: Prompt) -> Prompt:
    """Put the person's picks before the prompt as earlier turns, as many of the last as fit."""
    turns = []
    for shot in shots:
        turns.append(Message("user", model.shorten(prompt_text(shot.prompt), SHOT_TOKENS)))
        turns.append(Message("assistant", model.shorten(shot.text, SHOT_TOKENS)))
    while turns and len(model.encode_prompt((*turns, *prompt))) > model.context * 3 // 4:
        del turns[:2]
    system = [turn for turn in prompt if turn.role == "system"]
    conversation = [turn for turn in prompt if turn.role != "system"]
    return (*system, *turns, *conversation)


def zero_shot(backend: LocalBackend, commission: Commission, report: Report) -> Generation:
    model, prompts = _load(backend, commission, report)
    return _answer(model, commission, prompts, report)


def retrieval(backend: LocalBackend, commission: Commission, report: Report) -> Generation:
    """Show the picks whose prompts are nearest to the one to answer, the nearest last."""
    model, prompts = _load(backend, commission, report)
    texts = [prompt_text(prompt) for prompt in commission.prompts]
    texts += [prompt_text(pick.prompt) for pick in commission.picks]
    vectors = unit(backend.embed(commission.setting.embedder, texts, report).values)
    prompt_vectors, pick_vectors = np.split(vectors, [len(prompts)])
    nearest = np.argsort(prompt_vectors @ pick_vectors.T)[:, -RETRIEVED:]
    with_shots = []
    for prompt, indices in zip(prompts, nearest, strict=True):
        shots = [commission.picks[index] for index in indices]
        with_shots.append(_after_shots(model, shots, prompt))
    return _answer(model, commission, with_shots, report)


def many_shot(backend: LocalBackend, commission: Commission, report: Report) -> Generation:
    """Show as many of the picks as fit."""
    model, prompts = _load(backend, commission, report)
    with_shots = [_after_shots(model, commission.picks, prompt) for prompt in prompts]
    return _answer(model, commission, with_shots, report)


def profile_prompt(backend: LocalBackend, commission: Commission, report: Report) -> Generation:
    """Hint with the profile's strongest wishes."""
    model, prompts = _load(backend, commission, report)
    hinted = [steer(prompt, commission.farm.wishes()) for prompt in prompts]
    generated = _answer(model, commission, hinted, report)
    return replace(generated, parameters=len(commission.farm.weights))


def oracle(backend: LocalBackend, commission: Commission, report: Report) -> Generation:
    """Tell the model who the person is."""
    model, prompts = _load(backend, commission, report)
    with_persona = []
    for prompt in prompts:
        last = prompt[-1]
        request = template("oracle").format(persona=commission.persona, request=last.content)
        with_persona.append((*prompt[:-1], Message(last.role, request)))
    return _answer(model, commission, with_persona, report)


def offline(
    backend: LocalBackend, commission: Commission, report: Report, *, dpo: bool
) -> Generation:
    """SFT on the person's picks, or DPO on each pick against one of the responses that it beat."""
    model, prompts = _load(backend, commission, report)
    seed = commission.setting.seed
    effort = commission.setting.effort
    preset = effort.tuning
    longest = 2 * preset.decoding.max_tokens
    rng = random.Random(seed)

    examples = []
    for pick in commission.picks:
        texts = [pick.text]
        if dpo:
            rejected = [text for text in pick.shown if text != pick.text]
            texts.append(rng.choice(rejected or [""]))
        prompt = model.encode_prompt(model.fit_prompt(pick.prompt, preset.prompt_tokens))
        answers = [answer_tokens(model, Sample(text, finished=True), longest) for text in texts]
        examples.append(Example(prompt, tuple(answers)))
    if dpo:
        examples = algorithms.with_dpo_loss(model, examples, report)

    schedule = Schedule(
        epochs=effort.offline_epochs, batch_size=preset.batch_size, rate=preset.rate, seed=seed
    )
    with model.fresh_adapter(preset.rank, seed) as adapter:
        training.train(model, adapter, examples, schedule, report)
        return _answer(model, commission, prompts, report, adapter)


def best_of_n(
    backend: LocalBackend, commission: Commission, reward: Reward, report: Report
) -> Generation:
    setting = commission.setting
    rankings = generation.best_of(
        backend,
        setting.model,
        commission.prompts,
        reward,
        count=setting.effort.best_of,
        decoding=setting.effort.decoding,
        seed=setting.seed,
        report=report,
        trim=setting.effort.tuning.trim_samples,
    )
    return Generation(tuple(ranked.samples[0] for ranked in rankings))


def online(
    make_algorithm: Callable[[LanguageModel, str], Algorithm],
    backend: LocalBackend,
    commission: Commission,
    reward: Reward,
    report: Report,
) -> Generation:
    """Tune an adapter by sampling, ranking and training, then answer with it."""
    model, prompts = _load(backend, commission, report)
    setting = commission.setting
    plan = TuningPlan(
        model=setting.model,
        reward=reward,
        prompts=commission.training,
        preset=setting.effort.tuning,
        seed=setting.seed,
    )
    with model.fresh_adapter(plan.preset.rank, plan.seed) as adapter:
        algorithm = make_algorithm(model, adapter)
        tuned = TuningLoop(backend, model, adapter, plan, algorithm).run(report)
        generated = _answer(model, commission, prompts, report, adapter)
    return replace(generated, tuned=tuned)


def _with_farm(
    method: RewardDriven, backend: LocalBackend, commission: Commission, report: Report
) -> Generation:
    generated = method(backend, commission, commission.farm, report)
    return replace(generated, parameters=generated.parameters + len(commission.farm.weights))


def _with_reward_model(
    method: RewardDriven, backend: LocalBackend, commission: Commission, report: Report
) -> Generation:
    device = backend.models.machine.device
    reward = TunedReward(
        commission.setting, commission.picks, lora=False, device=device, report=report
    )
    generated = method(backend, commission, reward, report)
    return replace(generated, parameters=generated.parameters + reward.parameters)


_rft = partial(online, algorithms.rft)
_online_dpo = partial(online, algorithms.online_dpo)
_ppo = partial(online, algorithms.ppo)

GENERATORS: dict[str, Generator] = {
    "zero-shot": zero_shot,
    "retrieval": retrieval,
    "many-shot": many_shot,
    "profile-prompt": profile_prompt,
    "oracle": oracle,
    "sft": partial(offline, dpo=False),
    "dpo": partial(offline, dpo=True),
    "best-of-n-farm": partial(_with_farm, best_of_n),
    "best-of-n-rm": partial(_with_reward_model, best_of_n),
    "rft-farm": partial(_with_farm, _rft),
    "rft-rm": partial(_with_reward_model, _rft),
    "online-dpo-farm": partial(_with_farm, _online_dpo),
    "online-dpo-rm": partial(_with_reward_model, _online_dpo),
    "ppo-farm": partial(_with_farm, _ppo),
    "ppo-rm": partial(_with_reward_model, _ppo),
}
