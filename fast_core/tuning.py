"""Step 4: rejection-sampling fine-tuning (RFT). Sample, rank by the reward, train on the winners, repeat."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fast_core import measured, sampling
from fast_core.data import Progress, Report, Response, Sample, within
from fast_core.language_model import LanguageModel
from fast_core.models import Models
from fast_core.presets import Preset, Round, TrainingPrompt, Tuned
from fast_core.ranking import RewardModel, best, steer
from fast_core.training import Example, train

EPOCH_COST = 1.2  # An epoch takes about as long as this many samples a prompt. Only the progress bar cares.


def tune(
    models: Models,
    name: str,
    reward: RewardModel,
    prompts: Sequence[TrainingPrompt],
    preset: Preset,
    seed: int,
    folder: str,
    report: Report,
) -> Tuned:
    """Train a new adapter for the model `name` and write it to `folder`."""
    model = models.language_model(name, report)
    fitted = [model.fit_prompt(item.prompt, preset.prompt_tokens) for item in prompts]
    plain = [model.encode_prompt(prompt) for prompt in fitted]
    wishes = reward.wishes()
    # A small model follows one wish better than three, so every other hint is the strongest alone.
    hints = [wishes if i % 2 else wishes[:1] for i in range(preset.steered_samples)]
    carried = [[] if item.chosen is None else [Sample(item.chosen, True)] for item in prompts]
    cut = {item.prompt for item, prompt in zip(prompts, fitted, strict=True) if prompt != item.prompt}
    longest, cut_answers = 2 * preset.decoding.max_tokens, set()

    rounds: list[Round] = []
    round_cost = preset.plain_samples + len(hints) + EPOCH_COST * preset.epochs
    total = preset.rounds * round_cost + 1
    adapter = model.new_adapter(preset.rank, seed)
    try:
        for number in range(preset.rounds + 1):
            last = number == preset.rounds  # This pass only measures what the last training did.
            asked = [[]] if last else [*[[]] * preset.plain_samples, *hints]
            stage = "Checking the result" if last else f"Round {number + 1} of {preset.rounds}"
            start = number * round_cost
            requests = [model.encode_prompt(steer(prompt, hint)) for prompt in fitted for hint in asked]
            progress = within(report, f"{stage}: sampling", start, len(asked), total, tuple(rounds))
            drawn = sampling.sample(model, requests, preset.decoding, seed + 10_000 * number, adapter, progress)
            pools = [drawn[i * len(asked) : (i + 1) * len(asked)] + carried[i] for i in range(len(prompts))]

            # Every sample is ranked, and later learned, as an answer to the prompt without its hint.
            responses = [Response(item.prompt, s.text) for item, pool in zip(prompts, pools, strict=True) for s in pool]
            progress = within(report, f"{stage}: ranking", start + len(asked), 0, total, tuple(rounds))
            bounds = np.cumsum([len(pool) for pool in pools])[:-1]
            rewards, closeness = (np.split(part, bounds) for part in reward.rate(responses, models, progress))
            picks = [
                best(*parts, preset.prefer_finished) for parts in zip(fitted, pools, rewards, closeness, strict=True)
            ]
            rounds.append(
                _summary(number, pools, rewards, None if last else picks, 1 if last else preset.plain_samples)
            )
            if last:
                break

            carried = [[pool[pick]] for pool, pick in zip(pools, picks, strict=True)]
            cut_answers |= {winner.text for [winner] in carried if len(model.encode(winner.text)) > longest}
            examples = [example(model, ids, winner, longest) for ids, [winner] in zip(plain, carried, strict=True)]
            span = EPOCH_COST * preset.epochs
            train(
                model,
                adapter,
                examples,
                epochs=preset.epochs,
                batch_size=preset.batch_size,
                rate=preset.rate,
                seed=seed + number,
                report=within(report, f"{stage}: training", start + len(asked), span, total, tuple(rounds)),
            )
        report(Progress("Saving the adapter", total, total, tuple(rounds)))
        model.save_adapter(adapter, Path(folder))
    finally:
        model.drop_adapter(adapter)
    return Tuned(tuple(rounds), len(prompts), len(cut) + len(cut_answers))


def example(model: LanguageModel, prompt: list[int], winner: Sample, longest: int) -> Example:
    """An answer that was cut off, by the sampler or here, is not taught as if it ended there."""
    answer = model.encode(winner.text)
    ends = not answer or (winner.finished and len(answer) <= longest)
    return Example(prompt, answer[:longest] + [model.end_of_turn] * ends)


def _summary(
    number: int, pools: list[list[Sample]], rewards: list[np.ndarray], picks: list[int] | None, plain: int
) -> Round:
    own = [sample for pool in pools for sample in pool[:plain]]
    return Round(
        number,
        reward=float(np.mean([values[:plain] for values in rewards])),
        words=float(np.mean([len(measured.words(sample.text)) for sample in own])),
        finished=float(np.mean([sample.finished for sample in own])),
        winners_reward=float(np.mean([v[i] for v, i in zip(rewards, picks, strict=True)])) if picks else None,
    )
