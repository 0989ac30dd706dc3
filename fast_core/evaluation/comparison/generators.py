"""The ways to answer unseen prompts for a person: by prompting, by training on their picks, or by a reward."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fast_core.data import Message, Prompt, Report, Sample, prompt_text
from fast_core.evaluation.comparison import algorithms
from fast_core.evaluation.comparison.cases import Commission, Made, Pick
from fast_core.evaluation.comparison.tuned_reward import TunedReward
from fast_core.models import sampling
from fast_core.models.language_model import LanguageModel
from fast_core.models.loaded import Models
from fast_core.scoring.rating import template
from fast_core.scoring.scorers import unit
from fast_core.tuning import generation, training
from fast_core.tuning.ranking import Reward, steer
from fast_core.tuning.rft import Algorithm, Run
from fast_core.tuning.training import Example, Schedule, answer_tokens

Generator = Callable[[Models, Commission, Report], Made]
RETRIEVED, SHOT_TOKENS = 3, 256


def _answer(
    model: LanguageModel, job: Commission, prompts: Sequence[Prompt], report: Report, adapter: str | None = None
) -> Made:
    """Every method decodes alike, and from the same random draws for the same test prompt."""
    requests, seeds = [model.encode_prompt(p) for p in prompts], [job.setting.seed + i for i in range(len(prompts))]
    answers = sampling.sample(model, requests, job.setting.effort.decoding, seeds, adapter, report)
    trained = model.adapter_parameters(adapter) if adapter else []
    return Made(answers=tuple(answers), parameters=sum(value.numel() for value in trained))


def _load(models: Models, job: Commission, report: Report) -> tuple[LanguageModel, list[Prompt]]:
    model = models.language_model(job.setting.model, report)
    return model, [model.fit_prompt(prompt, generation.PROMPT_TOKENS) for prompt in job.prompts]


def zero_shot(models: Models, job: Commission, report: Report) -> Made:
    model, prompts = _load(models, job, report)
    return _answer(model, job, prompts, report)


def _after_shots(model: LanguageModel, shots: Sequence[Pick], prompt: Prompt) -> Prompt:
    """The person's picks as earlier turns of the conversation, as many as fit."""
    turns = [
        Message(role, model.shorten(text, SHOT_TOKENS))
        for shot in shots
        for role, text in (("user", prompt_text(shot.prompt)), ("assistant", shot.text))
    ]
    while turns and len(model.encode_prompt((*turns, *prompt))) > model.context * 3 // 4:
        del turns[:2]
    system = [turn for turn in prompt if turn.role == "system"]
    return (*system, *turns, *(turn for turn in prompt if turn.role != "system"))


def retrieval(models: Models, job: Commission, report: Report) -> Made:
    model, prompts = _load(models, job, report)
    texts = [prompt_text(prompt) for prompt in (*job.prompts, *(pick.prompt for pick in job.picks))]
    asked, known = np.split(unit(models.embed(job.setting.embedder, texts, report).values), [len(prompts)])
    nearest = np.argsort(asked @ known.T)[:, -RETRIEVED:]
    shown = [_after_shots(model, [job.picks[i] for i in row], p) for row, p in zip(nearest, prompts, strict=True)]
    return _answer(model, job, shown, report)


def many_shot(models: Models, job: Commission, report: Report) -> Made:
    model, prompts = _load(models, job, report)
    return _answer(model, job, [_after_shots(model, job.picks, prompt) for prompt in prompts], report)


def profile_prompt(models: Models, job: Commission, report: Report) -> Made:
    model, prompts = _load(models, job, report)
    made = _answer(model, job, [steer(prompt, job.farm.wishes()) for prompt in prompts], report)
    return replace(made, parameters=len(job.farm.weights))


def oracle(models: Models, job: Commission, report: Report) -> Made:
    model, prompts = _load(models, job, report)
    told = [
        (*prompt[:-1], Message(last.role, template("oracle").format(persona=job.persona, request=last.content)))
        for prompt in prompts
        for last in prompt[-1:]
    ]
    return _answer(model, job, told, report)


def offline(with_rejected: bool, models: Models, job: Commission, report: Report) -> Made:
    """SFT on the person's picks, or DPO on each pick against one of the responses that it beat."""
    (model, prompts), effort, seed = _load(models, job, report), job.setting.effort, job.setting.seed
    preset, rng, examples = effort.tuning, random.Random(seed), []
    for pick in job.picks:
        rejected = [text for text in pick.shown if text != pick.text] or [""]
        texts = [pick.text, rng.choice(rejected)] if with_rejected else [pick.text]
        answers = (answer_tokens(model, Sample(text, True), 2 * preset.decoding.max_tokens) for text in texts)
        examples.append(Example(model.encode_prompt(model.fit_prompt(pick.prompt, preset.prompt_tokens)), (*answers,)))
    if with_rejected:
        examples = algorithms.with_dpo_loss(model, examples, report)
    with model.fresh_adapter(preset.rank, seed) as adapter:
        schedule = Schedule(effort.offline_epochs, preset.batch_size, preset.rate, seed)
        training.train(model, adapter, examples, schedule, report)
        return _answer(model, job, prompts, report, adapter)


def best_of_n(models: Models, job: Commission, reward: Reward, report: Report) -> Made:
    setting, effort = job.setting, job.setting.effort
    how = effort.best_of, effort.decoding, setting.seed, report, effort.tuning.tidy
    return Made(answers=tuple(generation.best_of(models, setting.model, job.prompts, reward, *how)))


def online(
    algorithm: Callable[[LanguageModel, str], Algorithm],
    models: Models,
    job: Commission,
    reward: Reward,
    report: Report,
) -> Made:
    (model, prompts), preset, seed = _load(models, job, report), job.setting.effort.tuning, job.setting.seed
    with model.fresh_adapter(preset.rank, seed) as adapter:
        run = Run(models, model, adapter, reward, preset, seed, algorithm(model, adapter))
        tuned = run.rounds(job.training, report)
        return replace(_answer(model, job, prompts, report, adapter), tuned=tuned)


def _with_reward(kind: str, method: Callable[..., Made], models: Models, job: Commission, report: Report) -> Made:
    tuned = TunedReward(job.setting, job.picks, False, models.machine.device, report) if kind == "rm" else None
    made = method(models, job, tuned or job.farm, report)
    return replace(made, parameters=made.parameters + (tuned.parameters if tuned else len(job.farm.weights)))


_REWARD_DRIVEN: dict[str, Callable[..., Made]] = {
    "best-of-n": best_of_n,
    "rft": partial(online, algorithms.rft),
    "online-dpo": partial(online, algorithms.online_dpo),
    "ppo": partial(online, algorithms.ppo),
}
GENERATORS: dict[str, Generator] = {
    "zero-shot": zero_shot,
    "retrieval": retrieval,
    "many-shot": many_shot,
    "profile-prompt": profile_prompt,
    "oracle": oracle,
    "sft": partial(offline, False),
    "dpo": partial(offline, True),
    **{
        f"{name}-{kind}": partial(_with_reward, kind, method)
        for name, method in _REWARD_DRIVEN.items()
        for kind in ("farm", "rm")
    },
}
