"""A study's style model: train it once, in stretches, and fold anybody's adapter from it.

It lives in a folder of the study that is named for its base model and for all that it was trained
from. So one that is out of date, or was made for another base model, is simply not found.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from annotation.learning.analysis import Scored
from annotation.runtime import tasks
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Progress, content_id
from fast_core.errors import StudioError
from fast_core.tuning.style_model import (
    FEWEST_RESPONSES,
    STEPS_PER_SAVE,
    WEIGHTS_FILE,
    TrainingSet,
    fold,
    style_columns,
    training_set_from,
)
from fast_core.tuning.taste import Taste
from storage.study import STYLE_MODELS, Study

TOO_FEW = f"the study has fewer than {FEWEST_RESPONSES} responses to train a style model on"


@dataclass(frozen=True)
class TrainedStyleModel:
    model: str
    responses: int
    features: int


@dataclass(frozen=True)
class StyleModel:
    """The style model that a study should have now, whether or not it has been trained."""

    training_set: TrainingSet
    folder: Path
    columns: list[int]  # The features that it is conditioned on.

    @property
    def ready(self) -> bool:
        return (self.folder / WEIGHTS_FILE).exists()

    def checkpoint(self, step: int) -> Path:
        """The folder for the state after so many steps."""
        return (
            self.folder if step == self.training_set.steps else self.folder.with_suffix(f".{step}")
        )

    def steps_done(self) -> int:
        saved = [
            step for step in range(self.training_set.steps + 1) if self.checkpoint(step).exists()
        ]
        return max(saved, default=0)

    def others(self) -> list[Path]:
        """The folders of other style models for the same base model, and of checkpoints."""
        model_id, _, _ = self.folder.name.partition("_")
        return [path for path in self.folder.parent.glob(f"{model_id}_*") if path != self.folder]

    def fold_into(self, taste: Taste, folder: Path) -> None:
        fold(self.folder, self.training_set.model, taste.target[self.columns], folder)


def wanted(study: Study, scored: Scored, model: str) -> StyleModel | None:
    """Describe the study's style model for this base model, or None if it can have none."""
    training_set = training_set_from(
        scored.for_tuning, scored.training_rows, scored.features, scored.z, model
    )
    if training_set is None:
        return None
    folder = study.folder / STYLE_MODELS / f"{content_id(model):016x}_{training_set.key}"
    return StyleModel(training_set, folder, style_columns(scored.features))


def trained(study: Study, scored: Scored, model: str) -> StyleModel | None:
    """The style model for this base model, if it is ready to be folded."""
    style_model = wanted(study, scored, model)
    return style_model if style_model and style_model.ready else None


def why_not_ready(style_model: StyleModel | None) -> str:
    if style_model is None:
        return TOO_FEW
    if done := style_model.steps_done():
        return f"the style model is {done / style_model.training_set.steps:.0%} trained"
    if style_model.others():
        return "the style model is out of date, as the features or the responses have changed"
    return f"no style model has been trained for {style_model.training_set.model}"


def require(study: Study, scored: Scored, model: str) -> StyleModel:
    style_model = wanted(study, scored, model)
    if style_model is None:
        raise StudioError(f"There is no style model, as {TOO_FEW}. Use the steered route, or tune.")
    return style_model


def train(study: LiveStudy, client: ModelClient, style_model: StyleModel) -> TrainedStyleModel:
    """Finish training a style model, from wherever it was left. Several callers share the work."""
    training_set = style_model.training_set
    while not style_model.ready:
        if study.training_style_model.acquire(timeout=0.3):
            try:
                _train_a_stretch(client, style_model)
            finally:
                study.training_style_model.release()
        else:  # Reporting lets this caller be cancelled while it waits.
            done = style_model.steps_done()
            client.report(Progress("Training the style model", done, training_set.steps))
    return TrainedStyleModel(
        model=training_set.model,
        responses=len(training_set.responses),
        features=len(training_set.feature_keys),
    )


def _train_a_stretch(client: ModelClient, style_model: StyleModel) -> None:
    done = style_model.steps_done()
    stop = min(done + STEPS_PER_SAVE, style_model.training_set.steps)
    if done == stop:
        return
    start = style_model.checkpoint(done) if done else None
    unfinished = style_model.folder.with_suffix(".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    client.run(
        tasks.TrainStyleModel(
            training_set=style_model.training_set,
            first_step=done,
            stop_step=stop,
            start=str(start) if start else None,
            end=str(unfinished),
        )
    )
    unfinished.rename(style_model.checkpoint(stop))  # Only a whole checkpoint gets its name.
    if style_model.ready:
        for outdated in style_model.others():
            shutil.rmtree(outdated)
    elif start:
        shutil.rmtree(start, ignore_errors=True)  # Undoing an import may have taken it.
