"""Tune a person's adapter from checkpoint to checkpoint, store it, and say if it is worth using.

A person's folder holds what they asked for, the run as it was planned, the folded adapter that it
starts from, and its last finished round. Each appears whole or not at all.
"""

import json
import shutil
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from annotation.answering import style_models
from annotation.answering.style_models import StyleModel
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.learning.person_fit import (
    Fitted,
    corrections_by_column,
    label_ids,
    with_corrections,
)
from annotation.runtime import tasks, wire
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Progress, Report, content_id
from fast_core.errors import StudioError
from fast_core.text import counted
from fast_core.tuning.planning import TuningPlan, plan_tuning
from fast_core.tuning.presets import PRESETS, REFINING_PRESETS, Round, Tuned, TuningProgress
from storage import profiles as stored
from storage.people import Person
from storage.profiles import Adapter
from storage.study import Study

CHECKPOINT_VERSION = (
    3  # Part of a run's key. Raise it when tuning changes, or a class that is saved here.
)


@dataclass(frozen=True)
class Request:
    preset: str
    model: str | None  # None leaves it to the app.


@dataclass(frozen=True)
class Run:
    plan: TuningPlan
    profile_id: int
    weights: list[float]  # The profile's, with the person's corrections.
    why_not_folded: str
    taste: str  # What they want, in words.


class Checkpoints:
    """One person's."""

    def __init__(self, study: Study, person_id: int) -> None:
        self._folder = study.checkpoint_folder(person_id)
        self._request_file = self._folder / "request.json"
        self._run_folder = self._folder / "run"
        self.start = self._run_folder / "start"  # For the folded adapter.

    def request(self) -> Request | None:
        """What the person's unfinished job was asked for, if they have one."""
        try:
            # Only its values are read: the file also names the class, which was once elsewhere.
            return Request(*json.loads(self._request_file.read_bytes())["dataclass"][-1])
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return None

    def save_request(self, request: Request) -> None:
        _write_whole(self._request_file, wire.dumps(request))

    def run(self, key: int) -> Run | None:
        """The run that was saved under this key. One with another key is of no use."""
        path = self._run_file(key)
        if not path.exists():
            return None
        run: Run = wire.loads(path.read_bytes())
        if run.plan.start:  # The study's folder may have moved.
            return replace(run, plan=replace(run.plan, start=str(self.start)))
        return run

    def save_run(self, key: int, run: Run) -> None:
        _write_whole(self._run_file(key), wire.dumps(run))

    def _run_file(self, key: int) -> Path:
        return self._run_folder / f"{key:016x}.json"

    def after(self, rounds: int) -> Path:
        """The folder for the state after so many rounds."""
        return self._run_folder / f"round-{rounds}"

    def rounds_done(self, plan: TuningPlan) -> int:
        saved = [rounds for rounds in range(plan.steps) if self.after(rounds).exists()]
        return max(saved, default=0)

    def keep_round(self, rounds: int, folder: Path) -> None:
        """Move a finished round's folder here, in place of the one before."""
        folder.rename(self.after(rounds))
        shutil.rmtree(self.after(rounds - 1), ignore_errors=True)

    def discard_run(self) -> None:
        if self._run_folder.exists():
            for path in self._run_folder.glob("*.json"):  # First, so that no part is resumed.
                path.unlink()
            shutil.rmtree(self._run_folder)

    def discard(self) -> None:
        self._request_file.unlink(missing_ok=True)
        self.discard_run()
        shutil.rmtree(self._folder, ignore_errors=True)


def _write_whole(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise StudioError(f"Could not save the tuning job: {error.strerror}.") from None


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
    from_folded: bool = False  # Whether round 0 is their folded adapter, and not the base model.
    why_not_folded: str = ""  # If the preset would have started from it.
    superseded: bool = False  # Whether the sliders have moved, or most labels are newer than it.

    @property
    def left_as_folded(self) -> bool:
        """Whether no round beat the folded adapter, so that this is that adapter unchanged."""
        return self.from_folded and self.kept.number == 0

    @property
    def shortcoming(self) -> str:
        """How this adapter fell short on the validation prompts, or "" if it did not."""
        if self.left_as_folded:
            return "did not clearly beat the folded one"
        if self.kept.reward <= self.rounds[0].reward:
            return "did no better than the base model"
        if self.warnings:
            return f"has a fault: {' and '.join(self.warnings)}"
        return ""

    @property
    def passed_over(self) -> str:
        """Why a freshly folded adapter is to be preferred to this one, or "" if it is not."""
        return self.shortcoming or ("is out of date" if self.superseded else "")

    @property
    def caption(self) -> str:
        checked = (
            counted(self.held_out, "held-out prompt") if self.held_out else "its training prompts"
        )
        start = "the folded adapter" if self.from_folded else "the base model"
        if self.why_not_folded:
            start += f", as {self.why_not_folded}"
        sentences = [
            f"Tuned {self.model} on {self.device}: {self.preset} preset, "
            f"{counted(self.prompts, 'prompt')}, seed {self.seed}; "
            f"{counted(self.cut, 'text was', 'texts were')} cut for the model.",
            f"It started from {start}.",
        ]
        if self.left_as_folded:
            sentences.append(
                f"No round beat that on {checked} without a new fault, "
                "so this is the folded adapter, unchanged."
            )
        else:
            sentences.append(f"Round {self.kept.number} was kept, as measured on {checked}.")
        if self.distilled:
            sentences.append(
                f"A distilled head stood in for the judge on {counted(self.distilled, 'feature')}."
            )
        return " ".join(sentences)


def tune(
    study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person, preset: str
) -> Tuning:
    """Have the worker tune for a person, or go on with their interrupted run; store the adapter."""
    run = _resumed_or_new_run(study, client, analysis, person, preset)
    plan = run.plan

    # The folder gets its real name, and then its row, only when it is whole.
    adapter_id = uuid.uuid4().hex
    folder = study.adapter_folder(adapter_id)
    unfinished = folder.with_suffix(".partial")
    try:
        tuned = _take_remaining_steps(client, plan, Checkpoints(study, person.id), unfinished)
        adapter = Adapter(
            id=adapter_id,
            person_id=person.id,
            profile_id=run.profile_id,
            weights=run.weights,
            model=run.plan.model,
            device=client.device_of(plan.model),
            preset=preset,
            seed=run.plan.seed,
            run=replace(tuned, why_not_folded=run.why_not_folded, taste=run.taste),
        )
        unfinished.rename(folder)
        stored.save_adapter(study, adapter)
    except BaseException:
        shutil.rmtree(unfinished, ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return describe(study, person, adapter)


def _resumed_or_new_run(
    study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person, preset: str
) -> Run:
    scored = analysis.scored
    refines = preset in REFINING_PRESETS
    style_model = style_models.wanted(study, scored, client.tuned_model) if refines else None
    if style_model and Fitted.of(study, analysis, person).without_private().taste:
        style_models.train(study, client, style_model)
    # They may have labelled more meanwhile.
    fitted = Fitted.of(study, analysis, person).without_private()
    taste, weights = fitted.taste, fitted.weights
    saved = Checkpoints(study, person.id)
    key = _run_key(study, client, fitted, preset, style_model)
    if run := saved.run(key):
        return run
    saved.discard_run()

    if not weights.any():
        raise StudioError(
            f"All of {person.name}'s weights are zero, so there is nothing to tune for. Label more."
        )
    start = None
    why_not_folded = ""
    if style_model and style_model.ready and taste:
        style_model.fold_into(taste, saved.start)
        start = str(saved.start)
    elif refines:
        why_not_folded = "no clear taste had shown" if style_model else style_models.TOO_FEW
    plan = plan_tuning(
        model=client.tuned_model,
        study=scored.for_tuning,
        labels=fitted.choices,
        reward=fitted.reward,
        preset=PRESETS[preset],
        seed=study.settings.seed,
        start=start,
        attempt=stored.count_adapters(study, person.id),
    )
    run = Run(
        plan=plan,
        profile_id=profiles.save(study, fitted),
        weights=weights.tolist(),
        why_not_folded=why_not_folded,
        taste=taste.with_origins if taste else "",
    )
    saved.save_run(key, run)
    return run


def _run_key(
    study: LiveStudy,
    client: ModelClient,
    fitted: Fitted,
    preset: str,
    style_model: StyleModel | None,
) -> int:
    """Name all that a run is planned from, but the prior.

    That moves with everybody's labels, so in a busy study no run could be resumed.
    """
    analysis, person_id = fitted.analysis, fitted.person.id
    return content_id(
        CHECKPOINT_VERSION,
        client.tuned_model,
        PRESETS[preset],
        study.settings.seed,
        stored.count_adapters(study, person_id),
        style_model.folder.name if style_model else None,
        analysis.scored.feature_set.version,
        len(analysis.scored.scores),
        analysis.method,
        fitted.label_ids,
        sorted(stored.corrections(study, person_id).items()),
    )


def _take_remaining_steps(
    client: ModelClient, plan: TuningPlan, saved: Checkpoints, folder: Path
) -> Tuned:
    """Run a task for each round, and a last one that leaves the adapter in `folder`."""
    report = _on_one_bar(client.report)
    while True:
        done = saved.rounds_done(plan)
        checkpoint = str(saved.after(done)) if done else None
        if tuned := client.run(tasks.Tune(plan, checkpoint, str(folder)), report):
            return tuned
        saved.keep_round(done + 1, folder)


def _on_one_bar(report: Report) -> Report:
    """Keep the bar and the rounds so far while the next task waits for the model."""
    latest: TuningProgress | None = None

    def report_on_one_bar(progress: Progress) -> None:
        nonlocal latest
        if isinstance(progress, TuningProgress):
            latest = progress
        report(replace(latest, stage=progress.stage) if latest else progress)

    return report_on_one_bar


def latest(study: LiveStudy, person: Person) -> Tuning | None:
    adapter = stored.latest_adapter(study, person.id)
    return describe(study, person, adapter) if adapter else None


def describe(study: LiveStudy, person: Person, adapter: Adapter) -> Tuning:
    profile = profiles.saved(study, person.id, adapter.profile_id)
    changes = profiles.what_changed(study, profile)
    features = profiles.saved_features(study, profile)
    wanted = with_corrections(profile.weights, corrections_by_column(study, features, person))
    sliders_moved = wanted.tolist() != adapter.weights
    if sliders_moved:
        changes.append("the sliders have moved")
    tuned_on = np.isin(label_ids(study, person.id), profile.label_ids)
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
        from_folded=run.from_folded,
        why_not_folded=run.why_not_folded,
        superseded=sliders_moved or bool(2 * tuned_on.sum() < len(tuned_on)),
    )
