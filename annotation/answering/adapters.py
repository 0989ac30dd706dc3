"""Tune a person's adapter as a job, and say whether the one they have is up to date."""

import random
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.learning import profiles, steps
from annotation.learning.analysis import Scored
from annotation.runtime.jobs import Running
from annotation.runtime.worker import Priority
from annotation.workspace import Work, Workspace
from fast_core.data import Progress, Response
from fast_core.errors import StudioError
from fast_core.models import served
from fast_core.reward.farm import TIE, Choices
from fast_core.tuning.presets import PRESETS, Preset, Round, TrainingPrompt, default_preset
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward
from storage import features
from storage import profiles as stored
from storage.people import Person
from storage.profiles import Adapter

MOST_DISTILLED = 4_000  # Responses that the heads learn from.


@dataclass(frozen=True)
class Tuning:
    folder: str  # A standard PEFT adapter.
    model: str
    device: str
    preset: str
    seed: int
    prompts: int
    cut: int  # Prompts and answers that were shortened for the model.
    rounds: tuple[Round, ...]
    out_of_date: tuple[str, ...]  # The reasons, if it is.
    kept: Round  # The round that the adapter is from.
    held_out: int  # Validation prompts that it was not trained on.
    warnings: tuple[str, ...]  # What tuning made worse.
    distilled: int  # Judged features for which a distilled head stood in.

    @property
    def caption(self) -> str:
        checked = f"{self.held_out} held-out prompts" if self.held_out else "its training prompts"
        return (
            f"Tuned {self.model} on {self.device}: {self.preset} preset, {self.prompts} prompts, seed {self.seed}; "
            f"{self.cut} texts were cut for the model. Round {self.kept.number} was kept, as measured on {checked}."
        ) + f" A distilled head stood in for the judge on {self.distilled} features." * bool(self.distilled)


def start(work: Work, person: Person, preset: str | None = None) -> Running:
    if preset and preset not in PRESETS:
        raise StudioError(f"There is no preset called {preset!r}. Choose {' or '.join(PRESETS)}.")
    profiles.require_labels(work.space, person)
    return work.as_job("tune", lambda job: _tune(job, person, preset), Priority.TUNING, person.id)


def _tune(work: Work, person: Person, preset: str | None) -> Tuning | None:
    space, analysis = work.space, steps.analyse(work)
    preset, seed = preset or default_preset(work.machine), space.settings.seed
    own, belief = profiles.fitted(space, analysis, person)
    weights = profiles.with_corrections(space, analysis.scored.features, person, belief.weights)
    if not weights.any():
        raise StudioError(f"All of {person.name}'s weights are zero, so there is nothing to tune for. Label more.")
    prompts = _with_validation(ranked_prompts(analysis.scored, own, weights, PRESETS[preset], seed), PRESETS[preset])

    # The folder gets its real name, and then its row, only when it is whole.
    adapter_id = uuid.uuid4().hex
    folder = space.study.adapter_folder(adapter_id)
    partial, reward = folder.with_suffix(".partial"), tuning_reward(work, analysis.scored, weights, range(len(weights)))
    bill = _bill(reward, prompts, PRESETS[preset])

    def report(step: Progress) -> None:
        work.report(replace(step, stage=step.stage + bill))

    try:
        given = work.local_model, reward, prompts, PRESETS[preset], seed, str(partial)
        run = work.call("tune", *given, report=report, folders=[str(partial)])
        if isinstance(reward, SkippingReward):
            run = replace(run, distilled=len(reward.heads.columns))
        profile_id = profiles.save(space, analysis, person, own, belief)
        made = work.local_model, str(work.machine), preset, seed
        partial.rename(folder)
        stored.save_adapter(space.study, Adapter(adapter_id, person.id, profile_id, weights.tolist(), *made, run))
    except BaseException:
        for unfinished in (partial, folder):
            shutil.rmtree(unfinished, ignore_errors=True)
        raise
    return latest(space, person)


def tuning_reward(
    work: Work, scored: Scored, weights: np.ndarray, columns: Sequence[int]
) -> RewardModel | SkippingReward:
    """The reward on these features. Where a judge rates any, it is one that spares the judge."""
    reward, questionnaire = scored.reward_model(weights).only(columns), scored.questionnaire
    if all(feature.scorer != "judge" for feature in reward.features):
        return reward
    rows = np.flatnonzero(questionnaire.asked)[:MOST_DISTILLED]
    embeddings = work.embed(scored.embedder, [questionnaire.responses[row].text for row in rows], work.report).values
    return SkippingReward.of(reward, scored.scores[rows][:, columns], embeddings, questionnaire.owner[rows])


def _bill(reward: RewardModel | SkippingReward, prompts: Sequence[TrainingPrompt], preset: Preset) -> str:
    """What a served judge will be sent if no candidate is ruled out early."""
    asked = [reward.full.features[i] for i in reward.needed] if isinstance(reward, SkippingReward) else []
    if not any(served.is_served(feature.model) for feature in asked):
        return ""
    longest = "x" * served.CHARACTERS_PER_TOKEN * preset.decoding.max_tokens
    each = served.tokens_to_rate(asked, [Response(item.prompt, longest) for item in prompts])
    return (
        f" (up to {each * preset.rounds * (preset.plain_samples + preset.steered_samples + 1):,} server tokens in all)"
    )


def _with_validation(ranked: list[TrainingPrompt], preset: Preset) -> list[TrainingPrompt]:
    """The next best prompts are held out. A small study spares one in five at most."""
    spare = min(preset.validation_prompts, max(len(ranked) - preset.prompts, len(ranked) // 5))
    count = min(preset.prompts, len(ranked) - spare)
    return ranked[:count] + [replace(item, held_out=True) for item in ranked[count : count + spare]]


def ranked_prompts(
    scored: Scored, own: Choices, weights: np.ndarray, preset: Preset, seed: int, labelled_only: bool = False
) -> list[TrainingPrompt]:
    """Prompts that fit the preset come first, and among them those with the person's most telling picks."""
    questionnaire, rewards = scored.questionnaire, scored.z @ weights
    picks = own[own.chosen != TIE]
    picked = sorted(picks.shown[np.arange(len(picks)), picks.chosen].tolist(), key=rewards.__getitem__)
    favourite = {int(questionnaire.owner[place]): place for place in picked}

    def rank(owner: int) -> tuple[bool, float]:
        too_long = (
            sum(len(turn.content) for turn in questionnaire.prompts[owner])
            > served.CHARACTERS_PER_TOKEN * preset.prompt_tokens
        )
        return too_long, -rewards[favourite[owner]] if owner in favourite else np.inf

    owners = sorted({*favourite, *([] if labelled_only else questionnaire.owner[questionnaire.asked].tolist())})
    random.Random(seed).shuffle(owners)
    return [
        TrainingPrompt(
            questionnaire.prompts[owner], questionnaire.responses[favourite[owner]].text if owner in favourite else None
        )
        for owner in sorted(owners, key=rank)
    ]


def latest(space: Workspace, person: Person) -> Tuning | None:
    adapter = stored.latest_adapter(space.study, person.id)
    if adapter is None:
        return None
    saved = profiles.saved(space, person.id, adapter.profile_id)
    changes = profiles.what_changed(space, saved)
    feature_set = features.load(space.study, saved.feature_set)
    assert feature_set
    wanted = profiles.with_corrections(space, feature_set.features, person, np.array(saved.weights)).tolist()
    changes += ["the sliders have moved"] * (wanted != adapter.weights)
    folder, run = str(space.study.adapter_folder(adapter.id)), adapter.run
    made = adapter.model, adapter.device, adapter.preset, adapter.seed
    guarded = run.rounds[run.kept], run.held_out, run.warnings, run.distilled
    return Tuning(folder, *made, run.prompts, run.cut, run.rounds, tuple(changes), *guarded)
