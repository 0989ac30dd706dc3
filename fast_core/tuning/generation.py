"""Draw many samples at once, and choose the best of N."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fast_core.data import Decoding, Prompt, Report, Sample
from fast_core.tuning.ranking import Ranked, Reward, rank, steer

if TYPE_CHECKING:
    from fast_core.scoring.local_backend import LocalBackend

PROMPT_TOKENS = 1_024  # Where many are sampled at once.


def sample_many(
    backend: "LocalBackend",
    model: str,
    prompts: Sequence[Prompt],
    decoding: Decoding,
    seed: int,
    report: Report,
) -> list[Sample]:
    """Draw one sample for each prompt, with no adapter."""
    engine = backend.models.engine(model, report)
    fitted = [engine.fit_prompt(prompt, PROMPT_TOKENS) for prompt in prompts]
    return engine.sample(fitted, decoding, seed, report)


def best_of(
    backend: "LocalBackend",
    model: str,
    prompts: Sequence[Prompt],
    reward: Reward,
    *,
    count: int,
    decoding: Decoding,
    seed: int,
    report: Report,
    trim: bool = True,
) -> list[Ranked]:
    """Rank `count` samples for each prompt, and keep the best alone.

    The samples are hinted with no wish, one, two and so on in turn, as a small model's plain
    samples are too alike to choose among.
    """
    wishes = reward.wishes()
    hints = [wishes[: i % (len(wishes) + 1)] for i in range(count)]
    hinted = [steer(prompt, hint) for prompt in prompts for hint in hints]
    drawn = sample_many(backend, model, hinted, decoding, seed, report)
    samples = [drawn[start : start + count] for start in range(0, len(drawn), count)]
    return rank(reward, prompts, samples, backend, report, trim=trim, winners_only=True)
