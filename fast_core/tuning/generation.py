"""Write answers: streamed, from an adapter or a hint; as the best of N; or as varied samples for a pool."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from fast_core.data import Decoding, Progress, Prompt, Report, Sample, prompt_text
from fast_core.models import sampling, served
from fast_core.models.loaded import Models
from fast_core.tuning.ranking import Reward, rank, steer

PROMPT_TOKENS = 1_024


def write(
    models: Models,
    name: str,
    requests: Sequence[tuple[Prompt, str | None]],
    decoding: Decoding,
    seed: int,
    report: Report,
) -> list[Sample]:
    """Answer each (prompt, adapter folder) in turns of one token, reporting all the drafts as they grow."""
    if server := models.server_of(name, report):
        return server.sample([prompt for prompt, _ in requests], decoding, seed, report)
    model = models.language_model(name, report)
    with ExitStack() as loaded:
        streams = []
        for prompt, folder in requests:
            adapter = model.load_adapter(Path(folder)) if folder else None
            if adapter:
                loaded.callback(model.drop_adapter, adapter)
            ids = model.encode_prompt(model.fit_prompt(prompt, PROMPT_TOKENS))
            streams.append(sampling.steps(model, [ids], decoding, [seed], adapter))
        drafts = [Sample("", False)] * len(requests)
        for step in zip_longest(*streams):
            drafts = [
                sampling.as_sample(model, rows[0]) if rows else draft for rows, draft in zip(step, drafts, strict=True)
            ]
            report(Progress("Writing", detail=tuple(drafts)))
    return drafts


def sample_many(
    models: Models, name: str, prompts: Sequence[Prompt], decoding: Decoding, seed: int, report: Report
) -> list[Sample]:
    if server := models.server_of(name, report):
        return server.sample(prompts, decoding, seed, report)
    model = models.language_model(name, report)
    requests = [model.encode_prompt(model.fit_prompt(prompt, PROMPT_TOKENS)) for prompt in prompts]
    return sampling.sample(model, requests, decoding, seed, report=report)


def best_of(
    models: Models,
    name: str,
    prompts: Sequence[Prompt],
    reward: Reward,
    count: int,
    decoding: Decoding,
    seed: int,
    report: Report,
    prefer_finished: bool = True,
) -> list[Sample]:
    """Each prompt's best of `count` samples. Most are hinted, or a small model's would be too alike to choose among."""
    wishes = reward.wishes()
    hinted = [steer(prompt, wishes[: i % (len(wishes) + 1)]) for prompt in prompts for i in range(count)]
    samples = sample_many(models, name, hinted, decoding, seed, report)
    candidates = [samples[start : start + count] for start in range(0, len(samples), count)]
    ranked = rank(reward, prompts, candidates, models, report, prefer_finished, winners_only=True)
    return [pool.samples[0] for pool in ranked]


def prompt_size(models: Models, name: str, prompt: Prompt, report: Report) -> tuple[int, bool]:
    """How many tokens the model is given, and whether that is less than the whole prompt."""
    if served.is_served(name):
        return len(prompt_text(prompt)) // served.CHARACTERS_PER_TOKEN, False
    model = models.language_model(name, report)
    fitted = model.fit_prompt(prompt, PROMPT_TOKENS)
    return len(model.encode_prompt(fitted)), fitted != prompt
