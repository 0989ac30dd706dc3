"""Everything that can be asked of the model worker.

A task is plain data with the type of its result. It is built in the web process, and its `run` is
called in the worker, on this machine or on a Ray node. `run` imports what it needs itself, so that
building a task loads no model library.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

import numpy as np

from fast_core.comparison.plans import Case, Outcome
from fast_core.data import Decoding, Machine, Prompt, Rated, Report, Response, Sample, Speeds
from fast_core.features import Feature
from fast_core.models.engine import EngineFacts, Request, as_much_as_fits
from fast_core.tuning import guard, ranking
from fast_core.tuning.guard import GuardResult
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import Tuned
from fast_core.tuning.ranking import Ranked, RewardModel
from fast_core.tuning.style_model import TrainingSet

if TYPE_CHECKING:
    from fast_core.scoring.local_backend import LocalBackend

Result = TypeVar("Result")


class Task(ABC, Generic[Result]):
    instant: ClassVar[bool] = False  # Then it runs between two steps of any other.

    @abstractmethod
    def run(self, backend: "LocalBackend", report: Report) -> Result: ...

    def folders(self) -> list[str]:
        """The folders that the task reads or makes. A Ray node shares no disk, so they travel."""
        return []

    def with_folders(self, moved: Mapping[str, str]) -> Self:
        """The same task, with each of its folders in a new place."""
        return self


@dataclass(frozen=True)
class DescribeMachine(Task[Machine]):
    def run(self, backend: "LocalBackend", report: Report) -> Machine:
        return backend.models.machine


@dataclass(frozen=True)
class MeasureSpeed(Task[Speeds]):
    model: str  # It answers and rates.
    tuned_model: str
    seconds: float  # For each kind of work.

    def run(self, backend: "LocalBackend", report: Report) -> Speeds:
        from fast_core.evaluation import speed

        engine = backend.models.engine(self.model, report)
        tuned = backend.models.language_model(self.tuned_model, report)
        return speed.measure(engine, tuned, self.seconds, report)


@dataclass(frozen=True)
class DescribeEngine(Task[EngineFacts]):
    instant = True
    model: str  # Or "" for that of the caller's server.

    def run(self, backend: "LocalBackend", report: Report) -> EngineFacts:
        return backend.models.facts(self.model, report)


@dataclass(frozen=True)
class Embed(Task[Rated]):
    model: str
    texts: Sequence[str]

    def run(self, backend: "LocalBackend", report: Report) -> Rated:
        return backend.embed(self.model, self.texts, report)


@dataclass(frozen=True)
class Judge(Task[Rated]):
    features: Sequence[Feature]
    responses: Sequence[Response]

    def run(self, backend: "LocalBackend", report: Report) -> Rated:
        return backend.judge(self.features, self.responses, report)


@dataclass(frozen=True)
class Choose(Task[np.ndarray]):
    """The probability that the reply to each request is each of the digits 1 to `count`."""

    model: str
    requests: Sequence[str]
    count: int

    def run(self, backend: "LocalBackend", report: Report) -> np.ndarray:
        return backend.choose(self.model, self.requests, self.count, report)


@dataclass(frozen=True)
class MeasureContext(Task[int]):
    """Load a model, fetching it if need be, and say how many tokens it holds."""

    model: str

    def run(self, backend: "LocalBackend", report: Report) -> int:
        return backend.context(self.model, report)


@dataclass(frozen=True)
class Complete(Task[str]):
    model: str
    request: str
    max_tokens: int

    def run(self, backend: "LocalBackend", report: Report) -> str:
        return backend.complete(self.model, self.request, self.max_tokens, report)


@dataclass(frozen=True)
class MeasurePrompt(Task[tuple[int, bool]]):
    """How many tokens the model is given, and whether the prompt had to be cut."""

    instant = True  # So that the `Write` which follows can join the next batch.
    model: str
    prompt: Prompt
    answer_tokens: int

    def run(self, backend: "LocalBackend", report: Report) -> tuple[int, bool]:
        engine = backend.models.engine(self.model, report)
        fitted = as_much_as_fits(engine, self.prompt, self.answer_tokens)
        return engine.count_tokens(fitted), fitted != self.prompt


@dataclass(frozen=True)
class Write(Task[list[Sample]]):
    """Answer a few prompts side by side, reporting `Drafts` as they grow."""

    model: str
    requests: Sequence[Request]
    decoding: Decoding
    seed: int | list[int]  # For all the requests, or one for each.
    most_rows: int = 0  # Other people's requests may join it, up to so many in all.

    @property
    def row_seeds(self) -> list[int]:
        return [self.seed] * len(self.requests) if isinstance(self.seed, int) else self.seed

    def run(self, backend: "LocalBackend", report: Report) -> list[Sample]:
        engine = backend.models.engine(self.model, report)
        fitted = [
            (as_much_as_fits(engine, prompt, self.decoding.max_tokens), adapter)
            for prompt, adapter in self.requests
        ]
        return engine.stream(fitted, self.decoding, self.row_seeds, report)

    def folders(self) -> list[str]:
        return [folder for _, folder in self.requests if folder]

    def with_folders(self, moved: Mapping[str, str]) -> Self:
        requests = [(prompt, moved[folder] if folder else None) for prompt, folder in self.requests]
        return replace(self, requests=requests)


@dataclass(frozen=True)
class SampleMany(Task[list[Sample]]):
    model: str
    prompts: Sequence[Prompt]
    decoding: Decoding
    seed: int

    def run(self, backend: "LocalBackend", report: Report) -> list[Sample]:
        return ranking.sample_many(
            backend, self.model, self.prompts, self.decoding, self.seed, report
        )


@dataclass(frozen=True)
class BestOf(Task[Ranked]):
    model: str
    prompt: Prompt
    reward: RewardModel
    count: int
    decoding: Decoding
    seed: int

    def run(self, backend: "LocalBackend", report: Report) -> Ranked:
        [best] = ranking.best_of(
            backend,
            self.model,
            [self.prompt],
            self.reward,
            count=self.count,
            decoding=self.decoding,
            seed=self.seed,
            report=report,
        )
        return best


@dataclass(frozen=True)
class RateAnswers(Task[tuple[np.ndarray, list[GuardResult]]]):
    """Each answer's reward, and the guard's verdict on it alone."""

    reward: RewardModel
    responses: Sequence[Response]

    def run(self, backend: "LocalBackend", report: Report) -> tuple[np.ndarray, list[GuardResult]]:
        verdicts = guard.check(self.responses, self.reward.embedder, backend, report)
        return self.reward.rate(self.responses, backend, report), verdicts


@dataclass(frozen=True)
class Tune(Task[Tuned | None]):
    """Take one step of a tuning run. Only the last has a result."""

    plan: TuningPlan
    checkpoint: str | None  # The folder of the step before.
    folder: str  # Where the next checkpoint is written, or at last the adapter.

    def run(self, backend: "LocalBackend", report: Report) -> Tuned | None:
        from fast_core.tuning import rft

        checkpoint = Path(self.checkpoint) if self.checkpoint else None
        return rft.tune_step(backend, self.plan, checkpoint, Path(self.folder), report)

    def folders(self) -> list[str]:
        return [folder for folder in (self.plan.start, self.checkpoint, self.folder) if folder]

    def with_folders(self, moved: Mapping[str, str]) -> Self:
        return replace(
            self,
            plan=replace(self.plan, start=moved[self.plan.start] if self.plan.start else None),
            checkpoint=moved[self.checkpoint] if self.checkpoint else None,
            folder=moved[self.folder],
        )


@dataclass(frozen=True)
class TrainStyleModel(Task[None]):
    """Take the style model's training from one checkpoint's folder to the next."""

    training_set: TrainingSet
    first_step: int
    stop_step: int
    start: str | None
    end: str

    def run(self, backend: "LocalBackend", report: Report) -> None:
        from fast_core.tuning import style_training

        model = backend.models.language_model(self.training_set.model, report)
        steps = range(self.first_step, self.stop_step)
        start = Path(self.start) if self.start else None
        style_training.train(model, self.training_set, steps, start, Path(self.end), report)

    def folders(self) -> list[str]:
        return [self.start, self.end] if self.start else [self.end]

    def with_folders(self, moved: Mapping[str, str]) -> Self:
        return replace(self, start=moved[self.start] if self.start else None, end=moved[self.end])


@dataclass(frozen=True)
class Merge(Task[None]):
    """Write a whole model with an adapter merged into it."""

    model: str
    adapter: str
    folder: str

    def run(self, backend: "LocalBackend", report: Report) -> None:
        from fast_core.models import adapters

        backend.models.language_model(self.model, report)  # Fetches it, or says why it cannot.
        adapters.merge(self.model, Path(self.adapter), Path(self.folder), report)

    def folders(self) -> list[str]:
        return [self.adapter, self.folder]

    def with_folders(self, moved: Mapping[str, str]) -> Self:
        return replace(self, adapter=moved[self.adapter], folder=moved[self.folder])


@dataclass(frozen=True)
class RunMethod(Task[Outcome]):
    """Run one method of the comparison for one person."""

    method: str
    case: Case

    def run(self, backend: "LocalBackend", report: Report) -> Outcome:
        from fast_core.comparison import methods

        return methods.run_method(backend, self.method, self.case, report)
