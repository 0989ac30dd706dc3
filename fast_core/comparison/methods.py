"""The methods that run a model, each as a function of one `Run`.

A predictor gives the chances of each question's responses, and a generator an answer to each.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress

import numpy as np
import torch
from scipy import special

from fast_core.comparison import algorithms
from fast_core.comparison.plans import Case, Cost, Meter, Outcome, Pick
from fast_core.comparison.reward_model import TunedReward
from fast_core.data import Message, Prompt, Report, Response, Sample, prompt_text
from fast_core.models import sampling
from fast_core.models.language_model import LanguageModel
from fast_core.scoring.local_backend import LocalBackend
from fast_core.scoring.scorers import template, unit
from fast_core.tuning import training
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import Tuned
from fast_core.tuning.ranking import PROMPT_TOKENS, Reward, best_of, steer
from fast_core.tuning.rft import Algorithm, TuningLoop
from fast_core.tuning.training import Example, Schedule, answer_tokens

RETRIEVED = 3  # Picks that retrieval shows.
SHOT_TOKENS = 256  # For the prompt of a pick that is shown, and again for its response.
# For many-shot prompting:
MOST_OPTIONS = 9  # Each is named by one digit.
TEXT_CHARACTERS = 1_200
MOST_CONTEXT_TOKENS = 32_000
CHARACTERS_PER_TOKEN = 3  # On the low side, so that the request fits.


@dataclass
class Run:
    """One method at work on one case. The method adds up the parameters that it trains."""

    backend: LocalBackend
    case: Case
    report: Report
    parameters: int = 0
    tuned: Tuned | None = None

    @cached_property
    def model(self) -> LanguageModel:
        return self.backend.models.language_model(self.case.setting.model, self.report)

    @cached_property
    def prompts(self) -> list[Prompt]:
        return [self.model.fit_prompt(one.prompt, PROMPT_TOKENS) for one in self.case.questions]

    def answer(self, prompts: Sequence[Prompt], adapter: str | None = None) -> list[Sample]:
        """Every method decodes alike, from the same draws for the same question."""
        setting = self.case.setting
        if adapter:
            self.parameters += sum(one.numel() for one in self.model.adapter_parameters(adapter))
        encoded = [*map(self.model.encode_prompt, prompts)]
        seeds = range(setting.seed, setting.seed + len(prompts))
        decoding = setting.effort.decoding
        return sampling.sample(self.model, encoded, decoding, seeds, adapter, self.report)


def farm(run: Run) -> Reward:
    assert run.case.farm
    run.parameters += len(run.case.farm.weights)
    return run.case.farm


def reward_model(run: Run, lora: bool = False) -> Reward:
    device = run.backend.models.machine.device
    reward = TunedReward(
        run.case.setting, run.case.picks, lora=lora, device=device, report=run.report
    )
    run.parameters += reward.parameters
    return reward


# Predictors


def by_reward_model(run: Run, lora: bool) -> list[np.ndarray]:
    reward = reward_model(run, lora)
    chances = []
    for question in run.case.questions:
        responses = [Response(question.prompt, text) for text in question.responses]
        chances.append(special.softmax(reward.rate(responses, run.backend, run.report)))
    return chances


def by_many_shots(run: Run) -> list[np.ndarray]:
    """Show the language model as many of the person's picks as fit, and ask for the next."""

    def numbered(prompt: Prompt, texts: Sequence[str]) -> str:
        options = [
            f"{n}. {text[:TEXT_CHARACTERS]}" for n, text in enumerate(texts[:MOST_OPTIONS], 1)
        ]
        return "\n".join([f"Request: {prompt_text(prompt)[-TEXT_CHARACTERS:]}", *options])

    shots = [
        f"{numbered(pick.prompt, pick.shown)}\nThey picked number {pick.chosen + 1}."
        for pick in run.case.picks
        if pick.chosen < MOST_OPTIONS
    ]
    asked = [numbered(question.prompt, question.responses) for question in run.case.questions]
    room = CHARACTERS_PER_TOKEN * min(run.model.context, MOST_CONTEXT_TOKENS) - max(map(len, asked))
    examples = "\n\n".join(compress(shots, np.cumsum([*map(len, shots)]) <= room))
    requests = [template("many-shot").format(examples=examples, question=one) for one in asked]
    counts = [len(question.responses) for question in run.case.questions]
    digits = run.backend.choose(
        run.model.name, requests, min(max(counts), MOST_OPTIONS), run.report
    )
    # Any further options have no digit to name, and get the mean of those that have.
    mass = np.pad(digits, ((0, 0), (0, max(counts))), mode="mean") + 1e-12
    return [row[:count] / row[:count].sum() for row, count in zip(mass, counts, strict=True)]


PREDICTORS: dict[str, Callable[[Run], list[np.ndarray]]] = {
    "many-shot-choice": by_many_shots,
    "rm-lora": partial(by_reward_model, lora=True),
    "rm-whole": partial(by_reward_model, lora=False),
}


# Generators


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


def zero_shot(run: Run) -> list[Sample]:
    return run.answer(run.prompts)


def retrieval(run: Run) -> list[Sample]:
    """Show the picks whose prompts are nearest to the one to answer, the nearest last."""
    case = run.case
    texts = [prompt_text(one.prompt) for one in case.questions]
    texts += [prompt_text(pick.prompt) for pick in case.picks]
    vectors = unit(run.backend.embed(case.setting.embedder, texts, run.report).values)
    asked, picked = np.split(vectors, [len(case.questions)])
    nearest = [[case.picks[i] for i in row] for row in np.argsort(asked @ picked.T)[:, -RETRIEVED:]]
    return run.answer([*map(partial(_after_shots, run.model), nearest, run.prompts)])


def many_shot(run: Run) -> list[Sample]:
    return run.answer([_after_shots(run.model, run.case.picks, prompt) for prompt in run.prompts])


def profile_prompt(run: Run) -> list[Sample]:
    preferences = farm(run).preferences()
    return run.answer([steer(prompt, preferences) for prompt in run.prompts])


def oracle(run: Run) -> list[Sample]:
    """Tell the model who the person is."""

    def told(last: Message) -> Message:
        return Message(
            last.role, template("oracle").format(persona=run.case.persona, request=last.content)
        )

    return run.answer([(*prompt[:-1], told(prompt[-1])) for prompt in run.prompts])


def offline(run: Run, dpo: bool) -> list[Sample]:
    """SFT on the person's picks, or DPO on each pick against one of the responses that it beat."""
    model, seed, effort = run.model, run.case.setting.seed, run.case.setting.effort
    preset = effort.tuning
    longest = 2 * preset.decoding.max_tokens
    rng = random.Random(seed)
    examples = []
    for pick in run.case.picks:
        texts = [pick.text, rng.choice(pick.beaten or [""])] if dpo else [pick.text]
        prompt = model.encode_prompt(model.fit_prompt(pick.prompt, preset.prompt_tokens))
        answers = [answer_tokens(model, Sample(text, finished=True), longest) for text in texts]
        examples.append(Example(prompt, tuple(answers)))
    if dpo:
        examples = algorithms.with_dpo_loss(model, examples, run.report)
    schedule = Schedule(effort.offline_epochs, preset.batch_size, preset.rate, seed)
    with model.fresh_adapter(preset.rank, seed) as adapter:
        training.train(model, adapter, examples, schedule, run.report)
        return run.answer(run.prompts, adapter)


def best_of_n(run: Run, reward: Callable[[Run], Reward]) -> list[Sample]:
    setting = run.case.setting
    rankings = best_of(
        run.backend,
        setting.model,
        [question.prompt for question in run.case.questions],
        reward(run),
        count=setting.effort.best_of,
        decoding=setting.effort.decoding,
        seed=setting.seed,
        report=run.report,
        trim=setting.effort.tuning.trim_samples,
    )
    return [ranked.samples[0] for ranked in rankings]


def online(
    run: Run, reward: Callable[[Run], Reward], algorithm: Callable[[LanguageModel, str], Algorithm]
) -> list[Sample]:
    """Tune an adapter in the app's own loop, and answer with it."""
    setting = run.case.setting
    plan = TuningPlan(
        setting.model, reward(run), run.case.training, setting.effort.tuning, setting.seed
    )
    with run.model.fresh_adapter(plan.preset.rank, plan.seed) as adapter:
        loop = TuningLoop(run.backend, run.model, adapter, plan, algorithm(run.model, adapter))
        run.tuned = loop.run(run.report)
        return run.answer(run.prompts, adapter)


GENERATORS: dict[str, Callable[[Run], list[Sample]]] = {
    "zero-shot": zero_shot,
    "retrieval": retrieval,
    "many-shot": many_shot,
    "profile-prompt": profile_prompt,
    "oracle": oracle,
    "sft": partial(offline, dpo=False),
    "dpo": partial(offline, dpo=True),
    "best-of-n-farm": partial(best_of_n, reward=farm),
    "best-of-n-rm": partial(best_of_n, reward=reward_model),
    "rft-farm": partial(online, reward=farm, algorithm=algorithms.rft),
    "rft-rm": partial(online, reward=reward_model, algorithm=algorithms.rft),
    "online-dpo-farm": partial(online, reward=farm, algorithm=algorithms.online_dpo),
    "online-dpo-rm": partial(online, reward=reward_model, algorithm=algorithms.online_dpo),
    "ppo-farm": partial(online, reward=farm, algorithm=algorithms.ppo),
    "ppo-rm": partial(online, reward=reward_model, algorithm=algorithms.ppo),
}


def run_method(backend: LocalBackend, method: str, case: Case, report: Report) -> Outcome:
    """Loading a model is not timed, and no method gains from what an earlier one cached."""
    backend.embed(case.setting.embedder, [""], report)
    if method in GENERATORS or method == "many-shot-choice":
        backend.context(case.setting.model, report)
    backend.clear_caches()
    run = Run(backend, case, report)
    on_gpu = backend.models.machine.device == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    with Meter() as meter:
        chances = [row.tolist() for row in PREDICTORS[method](run)] if method in PREDICTORS else []
        answers = GENERATORS[method](run) if method in GENERATORS else []
    gigabytes = torch.cuda.max_memory_allocated() / 1e9 if on_gpu else meter.gigabytes
    return Outcome(Cost(run.parameters, meter.seconds, gigabytes), chances, answers, run.tuned)
