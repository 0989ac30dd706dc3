"""Step 4: sample answers, rank them by the reward, train on the ranking, and repeat.

What is learned from a ranking is the `Algorithm`'s business. FaST's is rejection-sampling fine-tuning (RFT).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fast_core.data import Progress, Prompt, Report, Response, Sample, within
from fast_core.models import sampling
from fast_core.models.language_model import LanguageModel
from fast_core.models.loaded import Models
from fast_core.scoring import measured
from fast_core.tuning import guards, ranking, training
from fast_core.tuning.presets import Preset, Round, TrainingPrompt, Tuned
from fast_core.tuning.ranking import Ranked, Reward, steer
from fast_core.tuning.training import Example, Schedule, answer_tokens

EPOCH_COST = 1.2  # An epoch takes about as long as this many samples a prompt. Only the progress bar cares.


@dataclass(frozen=True)
class Pool:
    """One prompt's candidates as tokens, best first, with their rewards."""

    prompt: list[int]
    answers: list[list[int]]
    rewards: np.ndarray


@dataclass(frozen=True)
class Algorithm:
    teach: Callable[[Sequence[Pool], Report], list[Example]]
    winners_only: bool = False  # Then only the first of each pool need be found.
    on_policy: bool = False  # Then every candidate is the model's own answer to the plain prompt.
    parameters: tuple[torch.nn.Parameter, ...] = ()  # Trained beside the adapter.


RFT = Algorithm(lambda pools, report: [Example(pool.prompt, (pool.answers[0],)) for pool in pools], winners_only=True)


def tune(
    models: Models,
    name: str,
    reward: Reward,
    prompts: Sequence[TrainingPrompt],
    preset: Preset,
    seed: int,
    folder: str,
    report: Report,
) -> Tuned:
    """Train a new adapter for the model `name` by RFT, and write it to `folder`."""
    model = models.language_model(name, report)
    with model.fresh_adapter(preset.rank, seed) as adapter:
        tuned = Run(models, model, adapter, reward, preset, seed, RFT).rounds(prompts, report)
        model.save_adapter(adapter, Path(folder))
    return tuned


@dataclass(frozen=True)
class Run:
    models: Models
    model: LanguageModel
    adapter: str
    reward: Reward
    preset: Preset
    seed: int
    algorithm: Algorithm

    def rounds(self, given: Sequence[TrainingPrompt], report: Report) -> Tuned:
        """Train the adapter in place, and leave it as it was after its best round on the validation prompts."""
        model, preset, algorithm = self.model, self.preset, self.algorithm
        prompts, held_out = ([item for item in given if item.held_out == side] for side in (False, True))
        validation = [item.prompt for item in held_out or prompts[: preset.validation_prompts]]
        carried = [[] if p.chosen is None or algorithm.on_policy else [Sample(p.chosen, True)] for p in prompts]
        plain = [self._encoded(item.prompt) for item in prompts]
        cut: set[object] = {p.prompt for p in prompts if model.fit_prompt(p.prompt, preset.prompt_tokens) != p.prompt}
        longest, parameters = 2 * preset.decoding.max_tokens, model.adapter_parameters(self.adapter)

        rounds: list[Round] = []
        samples, span = preset.plain_samples + preset.steered_samples, EPOCH_COST * preset.epochs
        total = preset.rounds * (samples + span) + 1

        def progress(step: str, offset: float, size: float) -> Report:
            stage = f"Round {number + 1} of {preset.rounds}" if number < preset.rounds else "Checking the result"
            return within(report, f"{stage}: {step}", number * (samples + span) + offset, size, total, tuple(rounds))

        for number in range(preset.rounds + 1):
            last = number == preset.rounds  # This pass only measures what the last training did.
            asked, cost = ([], 1) if last else ([item.prompt for item in prompts], samples)
            checked, drawn = self._sample(number, validation, asked, progress("sampling", 0, cost))
            ranking_progress = progress("ranking", cost, 0)
            rounds.append(self._measure(number, validation, checked, ranking_progress))
            if number and guards.best_round(rounds).number == number:
                kept = [value.detach().clone() for value in parameters]
            if last:
                break

            if preset.tidy and not algorithm.on_policy:
                drawn = [list(map(ranking.tidied, own)) for own in drawn]
            # Every sample is ranked, and later learned, as an answer to the prompt without its hint.
            candidates = [own + earlier for own, earlier in zip(drawn, carried, strict=True)]
            ranked = self._rank(asked, candidates, ranking_progress)
            rounds[-1] = replace(rounds[-1], winners_reward=float(np.mean([pool.rewards[0] for pool in ranked])))
            carried = [[] if algorithm.on_policy else pool.samples[:1] for pool in ranked]
            cut |= {pool.samples[0].text for pool in ranked if len(model.encode(pool.samples[0].text)) > longest}
            pools = [
                Pool(ids, [answer_tokens(model, sample, longest) for sample in pool.samples], pool.rewards)
                for ids, pool in zip(plain, ranked, strict=True)
            ]
            if examples := algorithm.teach(pools, ranking_progress):
                batch_size = preset.batch_size * -(-len(examples) // len(pools))
                schedule = Schedule(preset.epochs, batch_size, preset.rate, self.seed + number)
                trained = progress("training", cost, span)
                training.train(model, self.adapter, examples, schedule, trained, algorithm.parameters)

        for value, saved in zip(parameters, kept, strict=True):
            value.data.copy_(saved)
        report(Progress("Saving the adapter", total, total, tuple(rounds)))
        best = guards.best_round(rounds)
        warnings = guards.warnings(rounds[0], best)
        return Tuned(tuple(rounds), len(prompts), len(cut), best.number, len(held_out), warnings)

    def _encoded(self, prompt: Prompt, hint: Sequence[str] = ()) -> list[int]:
        return self.model.encode_prompt(steer(self.model.fit_prompt(prompt, self.preset.prompt_tokens), hint))

    def _hints(self, number: int) -> list[list[str]]:
        """A hint for each sample of a prompt. A small model follows one wish better than three.

        The first round's name one feature each, so that people who share a wish share its samples.
        """
        wishes, count = [] if self.algorithm.on_policy else self.reward.wishes(), self.preset.steered_samples
        single = [[wish] for wish in wishes] or [[]]
        choices = [single[0], wishes] if number else single
        return [*[[]] * self.preset.plain_samples, *(choices[i % len(choices)] for i in range(count))]

    def _sample(
        self, number: int, validation: Sequence[Prompt], prompts: Sequence[Prompt], report: Report
    ) -> tuple[list[Sample], list[list[Sample]]]:
        """An answer to each validation prompt, from the same draws in every round, and each prompt's candidates."""
        hints, decoding = self._hints(number), self.preset.decoding
        checks = [self._encoded(prompt) for prompt in validation]
        requests = [self._encoded(prompt, hint) for prompt in prompts for hint in hints]
        seeds = sampling.row_seeds(checks, -1 - self.seed) + sampling.row_seeds(requests, self.seed + 10_000 * number)
        if number:
            drawn = sampling.sample(self.model, checks + requests, decoding, seeds, self.adapter, report)
        else:  # An untrained adapter changes nothing.
            drawn = self.models.base_samples(self.model, checks + requests, decoding, seeds, report)
        return drawn[: len(checks)], [drawn[i : i + len(hints)] for i in range(len(checks), len(drawn), len(hints))]

    def _rank(self, prompts: Sequence[Prompt], candidates: Sequence[list[Sample]], report: Report) -> list[Ranked]:
        how = self.preset.tidy and self.algorithm.on_policy, self.algorithm.winners_only
        return ranking.rank(self.reward, prompts, candidates, self.models, report, *how)

    def _measure(self, number: int, prompts: Sequence[Prompt], samples: Sequence[Sample], report: Report) -> Round:
        responses = [Response(prompt, sample.text) for prompt, sample in zip(prompts, samples, strict=True)]
        words = [measured.words(sample.text) for sample in samples]
        return Round(
            number,
            reward=float(self.reward.rate(responses, self.models, report).mean()),
            words=float(np.mean([len(own) for own in words])),
            finished=float(np.mean([sample.finished for sample in samples])),
            winners_reward=None,
            repetition=float(np.mean([measured.repetition(own) for own in words])),
            closeness=float(ranking.closeness(self.reward.embedder, responses, self.models, report).mean()),
            drift=self._drift(prompts, samples, report) if number else 0.0,
        )

    def _drift(self, prompts: Sequence[Prompt], samples: Sequence[Sample], report: Report) -> float:
        """The mean of log p(token) - log p_base(token) over the model's own answers: an estimate of their KL."""
        examples = [
            Example(self._encoded(prompt), (answer_tokens(self.model, sample, self.preset.decoding.max_tokens),))
            for prompt, sample in zip(prompts, samples, strict=True)
        ]
        tuned, base = (
            torch.cat([answer.log_chances for [answer] in training.read(self.model, adapter, examples, report)])
            for adapter in (self.adapter, None)
        )
        return (tuned - base).mean().item()
