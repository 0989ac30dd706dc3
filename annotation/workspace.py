"""An open study with what this process keeps beside it (`Workspace`), and one caller's use of it (`Work`)."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from annotation.labelling.clicks import Clicks
from annotation.labelling.limits import Answering
from annotation.labelling.trails import Trails
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.score_cache import Rater, cached_scores, part_of
from annotation.runtime.jobs import Jobs, Running
from annotation.runtime.options import Options
from annotation.runtime.worker import Call, Priority, Worker
from fast_core.data import Machine, Progress, Report, Response, content_id, silent
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.models import served
from fast_core.scoring import scorers
from fast_core.scoring.scorers import Rated
from storage import profiles, questions, scores, settings
from storage.study import Study

if TYPE_CHECKING:
    from annotation.runtime.cluster import Cluster

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
EMBED_CHUNK, JUDGE_CHUNK = 1_024, 16  # Texts between two saves.


def _worker(folder: Path, address: str | None) -> "Worker | Cluster":
    if not address:
        return Worker(folder.resolve() / "logs" / "worker.log")
    try:
        from annotation.runtime.cluster import Cluster
    except ImportError:
        raise StudioError('--ray needs Ray. Install it with `pip install ".[ray]"` in the checkout.') from None
    return Cluster(address)


class Workspace:
    def __init__(self, folder: Path, options: Options | None = None, create: bool = False) -> None:
        self.options = options or Options()
        self.worker = _worker(folder, self.options.ray)
        try:
            self.study = Study(folder, create)
        except BaseException:
            self.worker.close()
            raise
        self.jobs = Jobs(self.study, self.worker.width)
        self.trails, self.answering, self.clicks = Trails(self.study), Answering(), Clicks()
        self.settings = settings.load(self.study)
        self.questionnaire = questions.load(self.study)
        self.machine: Machine | None = None  # Known once the worker has been asked.
        self.served_names: dict[served.Server, str] = {}
        self.scored: Scored | None = None
        self.analysis: Analysis | None = None
        self.settled: dict[int, tuple[int, bool]] = {}  # By person: when it was last judged, and the verdict.
        self.revision = 0  # Raised whenever a label or a person changes.
        self.serving = False  # Whether pages are up, and so slow steps should be run ahead of need.
        self.preparing = threading.RLock()
        self.fitting, self.importing, self.editing = threading.Lock(), threading.Lock(), threading.Lock()
        self.turns: dict[int, threading.RLock] = defaultdict(threading.RLock)  # A person's tabs take turns.
        profiles.remove_unfinished_adapters(self.study)

    def change_settings(self, **changes: Any) -> None:
        self.settings = settings.change(self.study, **changes)
        self.revision += 1

    def work(self, report: Report = silent, priority: Priority = Priority.SHARED) -> "Work":
        return Work(self, self.options, report, priority)

    def close(self) -> None:
        self.serving = False
        self.jobs.close()
        self.worker.close()
        self.study.close()


@dataclass(frozen=True)
class Work:
    """One caller's use of a workspace: which models, how urgently, and where progress goes.

    It is also the web process's `Backend`: it asks the worker, and keeps embeddings in the study.
    """

    space: Workspace
    options: Options
    report: Report
    priority: Priority

    def call(self, task: str, *arguments: object, report: Report | None = None, folders: Sequence[str] = ()) -> Any:
        call = Call(task, arguments, int(self.priority), self.options.server, tuple(folders))
        return self.space.worker.call(call, report or self.report)

    def as_job(
        self,
        kind: str,
        task: Callable[["Work"], Any],
        priority: Priority = Priority.SHARED,
        person_id: int | None = None,
    ) -> Running:
        return self.space.jobs.submit(
            kind, lambda report: task(Work(self.space, self.options, report, priority)), person_id
        )

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """One caller at a time changes the shared branch. The others keep reporting, and so can be cancelled."""
        while not self.space.preparing.acquire(timeout=0.3):
            self.report(Progress("Waiting for the features"))
        try:
            yield
        finally:
            self.space.preparing.release()

    @property
    def machine(self) -> Machine:
        if self.space.machine is None:
            self.space.machine = self.call("machine")
        return self.space.machine

    @property
    def local_model(self) -> str:
        """The one that is tuned."""
        return self.options.model or self.machine.default_model

    @property
    def model(self) -> str:
        """The one that discovers, judges and writes with no adapter."""
        server, names = self.options.server, self.space.served_names
        if server and server not in names:
            names[server] = self.call("served_name")
        return names[server] if server else self.local_model

    def device_of(self, model: str) -> str:
        return served.DEVICE if served.is_served(model) else str(self.machine)

    @property
    def capable(self) -> bool:
        """Whether `model` is taken to be strong enough to discover and judge features."""
        return bool(self.options.server) or self.machine.capable

    @property
    def discovery(self) -> Literal["catalogue", "model"]:
        return self.options.discovery or ("model" if self.capable else "catalogue")

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        id_of = {text: content_id(model, text) for text in dict.fromkeys(texts)}
        known = scores.load_embeddings(self.space.study, list(id_of.values()))
        missing = [text for text, text_id in id_of.items() if text_id not in known]
        for start in range(0, len(missing), EMBED_CHUNK):
            part = missing[start : start + EMBED_CHUNK]
            embedded = self.call("embed", model, part, report=part_of(report, start, len(part), len(missing)))
            scores.save_embeddings(self.space.study, [id_of[text] for text in part], embedded)
            known.update(
                zip((id_of[text] for text in part), zip(embedded.values, embedded.cut, strict=True), strict=True)
            )
        found = [known[id_of[text]] for text in texts]
        return Rated(np.array([vector for vector, _ in found]), np.array([cut for _, cut in found], dtype=bool))

    def judge(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
        """Ratings are the dearest scores, so they are cached here, whoever asks: discovery does too."""
        rater = Rater(
            lambda these, those, progress: self.call("judge", these, those, report=progress),
            lambda: served.DEVICE if served.is_served(features[0].model) else self.machine.device,
            JUDGE_CHUNK,
            self.space.worker.width,
        )
        return cached_scores(self.space.study, features, responses, rater, report)

    def choose(self, model: str, requests: Sequence[str], count: int, report: Report) -> np.ndarray:
        return self.call("choose", model, requests, count, report=report)

    def context(self, model: str, report: Report) -> int:
        return self.call("context", model, report=report)

    def complete(self, model: str, request: str, opening: str, max_tokens: int, report: Report) -> str:
        return self.call("complete", model, request, opening, max_tokens, report=report)

    def score(self, features: Sequence[Feature], responses: Sequence[Response]) -> Rated:
        """Scores from the study's cache, rating only what it lacks."""
        values, cut = np.zeros((len(responses), len(features)), np.float32), np.zeros(len(responses), bool)
        for scorer in dict.fromkeys(feature.scorer for feature in features):
            columns = [i for i, feature in enumerate(features) if feature.scorer == scorer]
            group = [features[i] for i in columns]
            if scorer == "judge":
                rated = scorers.score(group, responses, self, self.report)
            else:
                rater = Rater(
                    lambda these, those, progress: scorers.score(these, those, self, progress),
                    (lambda: "cpu") if scorer == "measured" else (lambda: self.machine.device),
                    EMBED_CHUNK,
                    self.space.worker.width,
                )
                rated = cached_scores(self.space.study, group, responses, rater, self.report)
            values[:, columns] = rated.values
            cut |= rated.cut
        return Rated(values, cut)
