"""The tuning loop: sample answers, rank them by the reward, train on the ranking, and repeat.

An `Algorithm` says what is learned from a ranking. FaST's is rejection-sampling fine-tuning (RFT),
which trains on each prompt's winner. A run starts from the base model, as in the paper, or refines
an adapter that was folded from a style model.
"""

import json
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from fast_core.data import Progress, Prompt, Report, Response, Sample, within
from fast_core.models import sampling
from fast_core.models.language_model import LanguageModel
from fast_core.scoring.local_backend import LocalBackend
from fast_core.text import repetition, words
from fast_core.tuning import planning, ranking, training
from fast_core.tuning.planning import TuningPlan, most_server_tokens
from fast_core.tuning.presets import Preset, Round, Tuned, TuningProgress
from fast_core.tuning.ranking import Ranked
from fast_core.tuning.training import Example, Schedule, answer_tokens

EPOCH_COST = 1.2  # For the progress bar: an epoch takes about as long as so many samples a prompt.
# What a checkpoint holds beside the adapter as it stands.
STATE_FILE = "state.json"
BEST_WEIGHTS_FILE = "best_weights.safetensors"


@dataclass(frozen=True)
class Candidates:
    """One prompt and its candidate answers as tokens, best first, with their rewards."""

    prompt: list[int]
    answers: list[list[int]]
    rewards: np.ndarray


@dataclass(frozen=True)
class Algorithm:
    """How a round's ranked candidates become training examples."""

    make_examples: Callable[[Sequence[Candidates], Report], list[Example]]
    winners_only: bool = False  # Then only each prompt's best candidate need be found.
    on_policy: bool = False  # Then candidates are as drawn: no hint, no trimming, no incumbent.
    extra_parameters: tuple[torch.nn.Parameter, ...] = ()  # Trained beside the adapter.


def _imitate_winners(rankings: Sequence[Candidates], report: Report) -> list[Example]:
    return [Example(candidates.prompt, (candidates.answers[0],)) for candidates in rankings]


RFT = Algorithm(_imitate_winners, winners_only=True)


def tune_step(
    backend: LocalBackend, plan: TuningPlan, checkpoint: Path | None, folder: Path, report: Report
) -> Tuned | None:
    """Take the step of an RFT run that follows a checkpoint, or with none, the first.

    The last of the plan's steps writes the adapter to `folder`, and returns the result. The others
    write the next checkpoint there.
    """
    report = with_server_cost(backend, plan, report)
    with open_loop(backend, plan, checkpoint, report) as loop:
        if len(loop.rounds) < plan.preset.rounds:
            loop.run_round(report)
            loop.save_checkpoint(folder)
            return None
        tuned = loop.finish(report)
        save_result(loop, plan, tuned, folder)
    return tuned


@contextmanager
def open_loop(
    backend: LocalBackend, plan: TuningPlan, checkpoint: Path | None, report: Report
) -> Iterator["TuningLoop"]:
    model = backend.models.language_model(plan.model, report)
    if saved := checkpoint or plan.start:
        adapter = model.load_adapter(Path(saved))
    else:
        adapter = model.new_adapter(plan.preset.rank, plan.seed)
    try:
        loop = TuningLoop(backend, model, adapter, plan, RFT)
        if checkpoint:
            loop.load_state(checkpoint)
        yield loop
    finally:
        model.drop_adapter(adapter)


def save_result(loop: "TuningLoop", plan: TuningPlan, tuned: Tuned, folder: Path) -> None:
    if plan.start and tuned.kept == 0:
        shutil.copytree(plan.start, folder, dirs_exist_ok=True)
    else:
        loop.model.save_adapter(loop.adapter, folder)


class TuningLoop:
    """One run of the loop on one adapter."""

    def __init__(
        self,
        backend: LocalBackend,
        model: LanguageModel,
        adapter: str,
        plan: TuningPlan,
        algorithm: Algorithm,
    ) -> None:
        self.backend = backend
        self.model = model
        self.adapter = adapter
        self.algorithm = algorithm
        self.reward = plan.reward
        self.preset = plan.preset
        self.seed = plan.seed
        self.attempt = plan.attempt
        self.rate = plan.rate
        self.refining = plan.start is not None
        self.longest_answer = 2 * plan.preset.decoding.max_tokens

        trained_on = [item for item in plan.prompts if not item.held_out]
        self.prompts = [item.prompt for item in trained_on]
        self.held_out = [item.prompt for item in plan.prompts if item.held_out]
        self.validation = self.held_out or self.prompts[: plan.preset.validation_prompts]

        self.rounds: list[Round] = []
        # The answer to beat for each prompt: at first the person's pick, then the last winner.
        self._incumbents = [
            None if item.chosen is None else Sample(item.chosen, finished=True)
            for item in trained_on
        ]
        self._winning_texts: list[str] = []  # Of every round.
        self._start_rewards: list[float] = []  # Of round 0's validation answers.
        self._best_weights: list[torch.Tensor] = []

    def run(self, report: Report) -> Tuned:
        """Train the adapter in place, and leave it as it was after its best round."""
        for _ in range(self.preset.rounds):
            self.run_round(report)
        return self.finish(report)

    def run_round(self, report: Report) -> None:
        number = len(self.rounds)
        progress = _ProgressBar(report, self.preset, self.rounds)

        # 1. Sample. The validation prompts ride along, to measure the adapter as it stands.
        answers, samples = self._sample(number, self.prompts, progress.sampling(number))
        self._validate(number, answers, progress.ranking(number))

        # 2. Rank by the reward.
        rankings = self._rank(samples, self._incumbents, progress.ranking(number))
        winners_reward = float(np.mean([ranked.rewards[0] for ranked in rankings]))
        self.rounds[-1] = replace(self.rounds[-1], winners_reward=winners_reward)
        winners = [ranked.samples[0] for ranked in rankings]
        self._incumbents = list(winners)
        self._winning_texts += [winner.text for winner in winners]

        # 3. Train on the ranking.
        examples = self._examples(rankings, progress.ranking(number))
        self._train(number, examples, progress.training(number))

    def finish(self, report: Report) -> Tuned:
        """Measure the last round, and put the adapter back as it was after the best."""
        last = self.preset.rounds
        progress = _ProgressBar(report, self.preset, self.rounds)
        answers, _ = self._sample(last, [], progress.sampling(last))
        self._validate(last, answers, progress.ranking(last))

        self._restore_best_weights()
        progress.finish()
        best = self._best_round()
        return Tuned(
            rounds=tuple(self.rounds),
            prompts=len(self.prompts),
            cut=self._count_cut(),
            kept=best.number,
            held_out=len(self.held_out),
            warnings=planning.tuning_warnings(self.rounds[0], best),
            from_folded=self.refining,
        )

    def save_checkpoint(self, folder: Path) -> None:
        """Write all that the next round needs. Each round has an optimiser of its own."""
        self.model.save_adapter(self.adapter, folder)
        best_weights = {str(place): weights for place, weights in enumerate(self._best_weights)}
        save_file(best_weights, folder / BEST_WEIGHTS_FILE)
        state = {
            "rounds": self.rounds,
            "incumbents": self._incumbents,
            "winning_texts": self._winning_texts,
            "start_rewards": self._start_rewards,
        }
        (folder / STATE_FILE).write_text(json.dumps(state, default=asdict))

    def load_state(self, checkpoint: Path) -> None:
        """Read what `save_checkpoint` wrote beside the adapter."""
        best_weights = load_file(checkpoint / BEST_WEIGHTS_FILE)
        self._best_weights = [best_weights[str(place)] for place in range(len(best_weights))]
        state = json.loads((checkpoint / STATE_FILE).read_text())
        self.rounds = [Round(**fields) for fields in state["rounds"]]
        self._incumbents = [Sample(**fields) for fields in state["incumbents"]]
        self._winning_texts = state["winning_texts"]
        self._start_rewards = state["start_rewards"]

    def _is_base_model(self, number: int) -> bool:
        """Whether the adapter changes nothing after so many rounds."""
        return number == 0 and not self.refining

    def _best_round(self) -> Round:
        if self.refining:
            return planning.best_refinement(self.rounds)
        return planning.best_round(self.rounds)

    def _encode(self, prompt: Prompt, hint: Sequence[str] = ()) -> list[int]:
        fitted = self.model.fit_prompt(prompt, self.preset.prompt_tokens)
        return self.model.encode_prompt(ranking.steer(fitted, hint))

    def _hints(self, number: int) -> list[list[str]]:
        """A hint, which is a list of preferences, for each of a prompt's samples in this round.

        A small model follows one preference better than three. The first round's hints name one
        each, so that people who share a preference share its samples.
        """
        preferences = [] if self.algorithm.on_policy else self.reward.preferences()
        choices = [preferences[:1], preferences]
        if number == 0 and preferences:
            choices = [[preference] for preference in preferences]
        plain: list[list[str]] = [[] for _ in range(self.preset.plain_samples)]
        return plain + [choices[i % len(choices)] for i in range(self.preset.steered_samples)]

    def _sample(
        self, number: int, prompts: Sequence[Prompt], report: Report
    ) -> tuple[list[Sample], list[list[Sample]]]:
        """Return an answer to each validation prompt, and the samples for each of `prompts`."""
        hints = self._hints(number)
        validation = [self._encode(prompt) for prompt in self.validation]
        training = [self._encode(prompt, hint) for prompt in prompts for hint in hints]
        # Validation has the same draws in every round, so that only the adapter differs.
        training_seed = self.seed + 10_000 * number + 1_000_000 * self.attempt
        seeds = sampling.row_seeds(validation, -1 - self.seed)
        seeds += sampling.row_seeds(training, training_seed)
        requests, decoding = validation + training, self.preset.decoding
        if self._is_base_model(number):  # Then these can come from the cache.
            drawn = self.backend.models.base_samples(self.model, requests, decoding, seeds, report)
        else:
            drawn = sampling.sample(self.model, requests, decoding, seeds, self.adapter, report)

        starts = range(len(validation), len(drawn), len(hints))
        samples = [drawn[start : start + len(hints)] for start in starts]
        return drawn[: len(validation)], samples

    def _rank(
        self, samples: list[list[Sample]], incumbents: Sequence[Sample | None], report: Report
    ) -> list[Ranked]:
        """Rank every sample as an answer to its prompt without the hint."""
        on_policy = self.algorithm.on_policy
        return ranking.rank(
            self.reward,
            self.prompts,
            samples,
            self.backend,
            report,
            trim=self.preset.trim_samples and not on_policy,
            winners_only=self.algorithm.winners_only,
            incumbents=() if on_policy else incumbents,
        )

    def _examples(self, rankings: Sequence[Ranked], report: Report) -> list[Example]:
        """Make the round's training examples, whose prompts have no hint either."""
        candidates = []
        for prompt, ranked in zip(self.prompts, rankings, strict=True):
            answers = [
                answer_tokens(self.model, sample, self.longest_answer) for sample in ranked.samples
            ]
            candidates.append(Candidates(self._encode(prompt), answers, ranked.rewards))
        return self.algorithm.make_examples(candidates, report)

    def _train(self, number: int, examples: Sequence[Example], report: Report) -> None:
        if not examples:
            return
        # The preset's batch size counts prompts, so that every algorithm takes as many steps.
        examples_per_prompt = math.ceil(len(examples) / len(self.prompts))
        schedule = Schedule(
            epochs=self.preset.epochs,
            batch_size=self.preset.batch_size * examples_per_prompt,
            rate=self.rate,
            seed=self.seed + number,
        )
        extra_parameters = self.algorithm.extra_parameters
        training.train(self.model, self.adapter, examples, schedule, report, extra_parameters)

    def _validate(self, number: int, answers: Sequence[Sample], report: Report) -> None:
        """Record the validation answers' figures, and the weights if they are the best so far."""
        responses = [
            Response(prompt, answer.text)
            for prompt, answer in zip(self.validation, answers, strict=True)
        ]
        rewards = self.reward.rate(responses, self.backend, report)
        closeness = ranking.closeness(self.reward.embedder, responses, self.backend, report)
        answer_words = [words(answer.text) for answer in answers]
        if number == 0:
            self._start_rewards = rewards.tolist()
        wins = (1 + np.sign(rewards - self._start_rewards).mean()) / 2
        self.rounds.append(
            Round(
                number=number,
                reward=float(rewards.mean()),
                words=float(np.mean([len(written) for written in answer_words])),
                finished=float(np.mean([answer.finished for answer in answers])),
                winners_reward=None,
                repetition=float(np.mean([repetition(written) for written in answer_words])),
                closeness=float(closeness.mean()),
                drift=0.0 if self._is_base_model(number) else self._drift(answers, report),
                wins=float(wins) if number else None,
            )
        )
        if number == 0 or self._best_round().number == number:
            parameters = self.model.adapter_parameters(self.adapter)
            self._best_weights = [parameter.detach().clone() for parameter in parameters]

    def _drift(self, answers: Sequence[Sample], report: Report) -> float:
        """Estimate the KL from the base model: the mean of log p(token) - log p_base(token)."""
        examples = []
        for prompt, answer in zip(self.validation, answers, strict=True):
            tokens = answer_tokens(self.model, answer, self.preset.decoding.max_tokens)
            examples.append(Example(self._encode(prompt), (tokens,)))

        def log_probs(adapter: str | None) -> torch.Tensor:
            outputs = training.evaluate(self.model, adapter, examples, report)
            return torch.cat([output.log_probs for [output] in outputs])

        return (log_probs(self.adapter) - log_probs(None)).mean().item()

    def _restore_best_weights(self) -> None:
        parameters = self.model.adapter_parameters(self.adapter)
        for parameter, best in zip(parameters, self._best_weights, strict=True):
            parameter.data.copy_(best)

    def _count_cut(self) -> int:
        """How many distinct training prompts and winners were too long to train on whole."""
        limit = self.preset.prompt_tokens
        prompts = set(self.prompts)
        texts = set(self._winning_texts)
        cut_prompts = sum(self.model.fit_prompt(prompt, limit) != prompt for prompt in prompts)
        cut_texts = sum(len(self.model.encode(text)) > self.longest_answer for text in texts)
        return cut_prompts + cut_texts


class _ProgressBar:
    """Gives each step of each round its stretch of one bar, measured in samples a prompt."""

    def __init__(self, report: Report, preset: Preset, measured_rounds: list[Round]) -> None:
        self._report = report
        self._measured_rounds = measured_rounds  # The loop's own list, which grows.
        self._round_count = preset.rounds
        self._sampling_cost = preset.plain_samples + preset.steered_samples
        self._training_cost = EPOCH_COST * preset.epochs
        self._round_cost = self._sampling_cost + self._training_cost
        self._total = preset.rounds * self._round_cost + 1  # The last check draws one sample.

    def sampling(self, number: int) -> Report:
        return self._step(number, "sampling", offset=0, span=self._samples_in(number))

    def ranking(self, number: int) -> Report:
        return self._step(number, "ranking", offset=self._samples_in(number), span=0)

    def training(self, number: int) -> Report:
        return self._step(number, "training", offset=self._sampling_cost, span=self._training_cost)

    def finish(self) -> None:
        self._send(Progress("Saving the adapter", self._total, self._total))

    def _samples_in(self, number: int) -> int:
        return self._sampling_cost if number < self._round_count else 1

    def _step(self, number: int, step: str, offset: float, span: float) -> Report:
        if number < self._round_count:
            stage = f"Round {number + 1} of {self._round_count}: {step}"
        else:
            stage = f"Checking the result: {step}"
        return within(self._send, stage, number * self._round_cost + offset, span, self._total)

    def _send(self, step: Progress) -> None:
        rounds = tuple(self._measured_rounds)
        self._report(TuningProgress(step.stage, step.done, step.total, step.remark, rounds=rounds))


def with_server_cost(backend: LocalBackend, plan: TuningPlan, report: Report) -> Report:
    """Add to every stage what a served judge may be sent, as a hosted one charges for it."""
    tokens = most_server_tokens(plan, lambda judge: backend.models.facts(judge, report).metered)
    if not tokens:
        return report

    def report_with_cost(step: Progress) -> None:
        report(replace(step, stage=f"{step.stage} (up to {tokens:,} server tokens in all)"))

    return report_with_cost
