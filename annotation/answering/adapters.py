"""Tune a person's adapter and store it, and say whether the one they have is up to date."""

import shutil
import uuid
from dataclasses import dataclass

import numpy as np

from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.errors import StudioError
from fast_core.tuning.planning import plan_tuning
from fast_core.tuning.presets import PRESETS, Round, default_preset
from storage import profiles as stored
from storage.people import Person
from storage.profiles import Adapter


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
    distilled: int  # See `Tuned.distilled`.

    @property
    def passed_over(self) -> str:
        """Why this adapter is not the best available answer, or "" if it is."""
        if self.warnings or self.kept.reward <= self.rounds[0].reward:
            return "did no better than what it started from"
        return "is out of date" if self.out_of_date else ""

    @property
    def caption(self) -> str:
        checked = f"{self.held_out} held-out prompts" if self.held_out else "its training prompts"
        caption = (
            f"Tuned {self.model} on {self.device}: {self.preset} preset, {self.prompts} prompts, "
            f"seed {self.seed}; {self.cut} texts were cut for the model. "
            f"Round {self.kept.number} was kept, as measured on {checked}."
        )
        if self.distilled:
            caption += f" A distilled head stood in for the judge on {self.distilled} features."
        return caption


def check_tunable(study: LiveStudy, person: Person, preset: str | None) -> None:
    """Refuse at once what would only fail later, as a job."""
    if preset and preset not in PRESETS:
        raise StudioError(f"There is no preset called {preset!r}. Choose {' or '.join(PRESETS)}.")
    profiles.require_labels(study, person)


def tune(
    study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person, preset: str | None
) -> Tuning:
    """Gather a person's labels and weights, have the worker tune on them, and store the adapter."""
    scored = analysis.scored
    preset = preset or default_preset(client.machine)
    fitted = profiles.fit(study, analysis, person)
    weights = profiles.with_corrections(study, scored.features, person, fitted.belief.weights)
    if not weights.any():
        raise StudioError(
            f"All of {person.name}'s weights are zero, so there is nothing to tune for. Label more."
        )
    plan = plan_tuning(
        model=client.local_model,
        study=scored.for_tuning,
        labels=fitted.choices,
        reward=scored.reward_model(weights),
        preset=PRESETS[preset],
        seed=study.settings.seed,
    )

    # The folder gets its real name, and then its row, only when it is whole.
    adapter_id = uuid.uuid4().hex
    folder = study.adapter_folder(adapter_id)
    unfinished = folder.with_suffix(".partial")
    try:
        run = client.run(tasks.Tune(plan, str(unfinished)))
        adapter = Adapter(
            id=adapter_id,
            person_id=person.id,
            profile_id=profiles.save(study, analysis, fitted),
            weights=weights.tolist(),
            model=plan.model,
            device=str(client.machine),
            preset=preset,
            seed=plan.seed,
            run=run,
        )
        unfinished.rename(folder)
        stored.save_adapter(study, adapter)
    except BaseException:
        shutil.rmtree(unfinished, ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return describe(study, person, adapter)


def latest(study: LiveStudy, person: Person) -> Tuning | None:
    adapter = stored.latest_adapter(study, person.id)
    return describe(study, person, adapter) if adapter else None


def describe(study: LiveStudy, person: Person, adapter: Adapter) -> Tuning:
    profile = profiles.saved(study, person.id, adapter.profile_id)
    changes = profiles.what_changed(study, profile)
    features = profiles.saved_features(study, profile)
    wanted = profiles.with_corrections(study, features, person, np.array(profile.weights))
    if wanted.tolist() != adapter.weights:
        changes.append("the sliders have moved")
    run = adapter.run
    return Tuning(
        folder=str(study.adapter_folder(adapter.id)),
        model=adapter.model,
        device=adapter.device,
        preset=adapter.preset,
        seed=adapter.seed,
        prompts=run.prompts,
        cut=run.cut,
        rounds=run.rounds,
        out_of_date=tuple(changes),
        kept=run.rounds[run.kept],
        held_out=run.held_out,
        warnings=run.warnings,
        distilled=run.distilled,
    )
