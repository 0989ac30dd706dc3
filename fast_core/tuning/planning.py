"""Decide what a tuning run trains on, and which of its rounds to keep. It needs no torch.

They look at the model's own answers to validation prompts, and mostly at things that the reward
cannot buy.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fast_core.data import Prompt, Response
from fast_core.models import engine
from fast_core.reward.farm import TIE, Choices
from fast_core.scoring import scorers
from fast_core.tuning.presets import Preset, Round, TrainingPrompt
from fast_core.tuning.ranking import MOST_REPETITION, RELEVANT_SHARE, Reward, RewardModel
from fast_core.tuning.skipping import SkippingReward

COVARIANCE_RESPONSES = 4_000  # Enough to tell how features vary together.
# A folded adapter's two matrices are both trained already, so a step moves their product further
# than in a new adapter, whose B is zero. And a few winners should not undo what it has learned.
REFINING_RATE_SHARE = 0.25

MOST_DRIFT = 2.0  # Nats a token. An answer this unlikely under the base model is seldom English.
REPETITION_RISE = 0.1
LENGTH_GROWTH = 2.0
FINISHED_FALL = 0.4


@dataclass(frozen=True)
class ScoredResponses:
    """A study's prompts and responses. The arrays have a row per response."""

    prompts: Sequence[Prompt]
    responses: Sequence[Response]
    owner: np.ndarray  # The index of its prompt.
    asked: np.ndarray  # Whether it is part of the questionnaire.
    scores: np.ndarray  # A column per feature.


@dataclass(frozen=True)
class TuningPlan:
    """Everything that a tuning run needs."""

    model: str
    reward: Reward
    prompts: Sequence[TrainingPrompt]
    preset: Preset
    seed: int
    start: str | None = None  # The folder of a folded adapter to refine. None is the base model.
    attempt: int = 0  # Each draws other samples to train on. Validation's draws stay the same.

    @property
    def rate(self) -> float:
        return self.preset.rate * REFINING_RATE_SHARE if self.start else self.preset.rate

    @property
    def steps(self) -> int:
        """One for each round, and one to check the last."""
        return self.preset.rounds + 1


def plan_tuning(
    *,
    model: str,
    study: ScoredResponses,
    labels: Choices,
    reward: RewardModel,
    preset: Preset,
    seed: int,
    start: str | None = None,
    attempt: int = 0,
) -> TuningPlan:
    """Plan one person's run from their labels and their reward over all the study's features."""
    ranked = ranked_prompts(study, labels, reward, preset, seed)
    return TuningPlan(
        model=model,
        reward=tuning_reward(study, reward, range(len(reward.features))),
        prompts=_split_off_validation(ranked, preset),
        preset=preset,
        seed=seed,
        start=start,
        attempt=attempt,
    )


def ranked_prompts(
    study: ScoredResponses,
    labels: Choices,
    reward: RewardModel,
    preset: Preset,
    seed: int,
    *,
    labelled_only: bool = False,
) -> list[TrainingPrompt]:
    """Order the study's prompts by how good they are to train on.

    Those that fit the preset come first. Among them, those with a pick come first, highest
    reward first, and the rest follow in random order.
    """
    rewards = reward.scale(study.scores) @ reward.weights
    picks = labels[labels.chosen != TIE]
    picked_rows = picks.shown[np.arange(len(picks)), picks.chosen].tolist()
    best_pick: dict[int, int] = {}  # From a prompt's index to the row of its highest-reward pick.
    for row in sorted(picked_rows, key=lambda row: rewards[row]):
        best_pick[int(study.owner[row])] = row

    def sort_key(index: int) -> tuple[bool, float]:
        characters = sum(len(turn.content) for turn in study.prompts[index])
        too_long = characters > engine.CHARACTERS_PER_TOKEN * preset.prompt_tokens
        if index in best_pick:
            return too_long, -rewards[best_pick[index]]
        return too_long, np.inf

    usable = set(best_pick)
    if not labelled_only:
        usable.update(study.owner[study.asked].tolist())
    shuffled = sorted(usable)
    random.Random(seed).shuffle(shuffled)

    ranked = []
    for index in sorted(shuffled, key=sort_key):
        chosen = study.responses[best_pick[index]].text if index in best_pick else None
        ranked.append(TrainingPrompt(study.prompts[index], chosen))
    return ranked


def _split_off_validation(ranked: list[TrainingPrompt], preset: Preset) -> list[TrainingPrompt]:
    """Keep the best prompts for training, and mark the next best as held out.

    A study with no prompts to spare gives up one in five at most.
    """
    spare = max(len(ranked) - preset.prompts, len(ranked) // 5)
    validation_count = min(preset.validation_prompts, spare)
    training_count = min(preset.prompts, len(ranked) - validation_count)
    validation = ranked[training_count : training_count + validation_count]
    return ranked[:training_count] + [replace(item, held_out=True) for item in validation]


def tuning_reward(
    study: ScoredResponses, reward: RewardModel, columns: Sequence[int]
) -> RewardModel | SkippingReward:
    """Restrict the reward to these features. If a judge rates any, it skips needless ratings."""
    restricted = reward.only(columns)
    if not any(feature.judged for feature in restricted.features):
        return restricted
    rows = np.flatnonzero(study.asked)[:COVARIANCE_RESPONSES]
    return SkippingReward.of(restricted, study.scores[rows][:, list(columns)], study.owner[rows])


def most_server_tokens(plan: TuningPlan, is_metered: Callable[[str], bool]) -> int:
    """How many tokens a served judge is sent if no candidate is ruled out early; else zero."""
    if not isinstance(plan.reward, SkippingReward):
        return 0
    judged = [plan.reward.full.features[column] for column in plan.reward.needed]
    if not any(is_metered(feature.model) for feature in judged if feature.scorer == "judge"):
        return 0
    preset = plan.preset
    longest_answer = "x" * engine.CHARACTERS_PER_TOKEN * preset.decoding.max_tokens
    one_answer_each = [Response(item.prompt, longest_answer) for item in plan.prompts]
    candidates = preset.plain_samples + preset.steered_samples + 1  # With the last winner.
    return scorers.tokens_to_rate(judged, one_answer_each) * preset.rounds * candidates


def new_faults(start: Round, tuned: Round) -> list[str]:
    """List what is plainly worse after a round than it was before any."""
    messages = []
    if (tuned.repetition or 0) > max((start.repetition or 0) + REPETITION_RISE, MOST_REPETITION):
        messages.append("answers repeat themselves more")
    if (tuned.closeness or 0) < RELEVANT_SHARE * (start.closeness or 0):
        messages.append("answers stray from the prompt")
    if (tuned.drift or 0) - (start.drift or 0) > MOST_DRIFT:
        messages.append("the model has drifted far from its base")
    return messages


def best_round(rounds: Sequence[Round]) -> Round:
    """Of the trained rounds with fewest faults, the one with the highest reward."""
    start, *trained = rounds
    return max(trained, key=lambda tuned: (-len(new_faults(start, tuned)), tuned.reward))


def best_refinement(rounds: Sequence[Round]) -> Round:
    """Of the rounds that beat the first with no new fault, the best. With none, the first itself.

    A round has to win on most prompts as well as on average, as one lucky answer moves the mean.
    """
    start, *trained = rounds
    better = [
        tuned
        for tuned in trained
        if tuned.reward > start.reward
        and (tuned.wins or 0) > 0.5
        and not tuning_warnings(start, tuned)
    ]
    return max(better, key=lambda tuned: tuned.reward, default=start)


def tuning_warnings(start: Round, kept: Round) -> tuple[str, ...]:
    """List what to tell the person about the round that was kept."""
    messages = []
    if kept.reward < start.reward:
        messages.append("the reward fell")
    if kept.words > LENGTH_GROWTH * start.words and kept.finished < start.finished - FINISHED_FALL:
        messages.append("answers grew to more than twice their length and seldom end")
    return (*messages, *new_faults(start, kept))
