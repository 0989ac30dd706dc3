"""Which models do new work and where they run, and one caller's way to ask them."""

import os
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from annotation.runtime import tasks, worker
from annotation.runtime.worker import Call, Priority, Worker
from fast_core.data import Machine, Report, silent
from fast_core.errors import StudioError
from fast_core.features import SCORER_VERSIONS, Scorer
from fast_core.models.engine import KEY_VARIABLE, EngineFacts, Server

if TYPE_CHECKING:
    from annotation.runtime.cluster import Cluster

File = str | PathLike[str]
SCORERS = [name for name in SCORER_VERSIONS if name != "measured"]  # Counting is never a choice.

Result = TypeVar("Result")


def model_name(name: File | None) -> str | None:
    """Make a local folder absolute, so that it means the same to the app and on the next run."""
    if not name:
        return None
    if Path(name).is_dir():
        return str(Path(name).resolve())
    return str(name)


@dataclass(frozen=True)
class Options:
    model: str | None = None
    embedder: str | None = None
    scorer: Scorer | None = None
    discovery: Literal["catalogue", "model"] | None = None
    server: Server | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        known_scorer = self.scorer in (None, *SCORERS)
        known_discovery = self.discovery in (None, "catalogue", "model")
        if not (known_scorer and known_discovery):
            raise StudioError(
                f"The scorer must be one of {', '.join(SCORERS)}, "
                "and the discovery catalogue or model."
            )

    @property
    def route(self) -> Literal["catalogue", "model"]:
        """A model's proposals have no examples, so an embedder alone could hardly score them."""
        return self.discovery or ("catalogue" if self.scorer == "embedding" else "model")

    @classmethod
    def from_flags(
        cls,
        *,
        model: File | None,
        embedder: File | None,
        scorer: Scorer | None,
        discovery: Literal["catalogue", "model"] | None,
        server: str | None,
        server_model: str | None,
        ray: str | None,
    ) -> Self:
        named_server = None
        if server or server_model:
            # The key comes from the environment, which keeps it out of shell history and `ps`.
            key = os.environ.get(KEY_VARIABLE, "").strip()
            named_server = Server(server or "", server_model or "", key)
        return cls(
            model=model_name(model),
            embedder=model_name(embedder),
            scorer=scorer,
            discovery=discovery,
            server=named_server,
            ray=ray,
        )

    def over(self, app: "Options") -> "Options":
        """Lay a command's options over those of the running app that it goes through."""
        if self.ray and self.ray != app.ray:
            raise StudioError(
                "The app that holds this study was not started with that --ray. Restart it with it."
            )
        return replace(app, **{name: value for name, value in vars(self).items() if value})


def _cluster(address: str) -> "Cluster":
    try:
        from annotation.runtime.cluster import Cluster
    except ImportError:
        raise StudioError(
            '--ray needs Ray. Install it with `pip install ".[ray]"` in the checkout.'
        ) from None
    return Cluster(address)


def _local_workers(log: Path, scratch: Path) -> Worker | worker.Workers:
    cards = worker.cards()
    environment = {"TMPDIR": str(scratch)}
    return worker.Workers(log, cards, environment) if len(cards) > 1 else Worker(log, environment)


class ModelHost:
    """The local workers or a Ray cluster, and what it has said about itself so far."""

    def __init__(self, log: Path, scratch: Path, ray_address: str | None = None) -> None:
        self.worker = _cluster(ray_address) if ray_address else _local_workers(log, scratch)
        self.machine: Machine | None = None
        self.engines: dict[Options, EngineFacts] = {}  # The one that answers under each.

    def close(self) -> None:
        self.worker.close()


@dataclass(frozen=True)
class ModelClient:
    """One caller's use of the host: which models, how urgently, and where progress goes."""

    host: ModelHost
    options: Options
    report: Report = silent
    priority: Priority = Priority.SHARED
    person: int | None = None  # Whose typed prompt it is.

    def run(self, task: tasks.Task[Result], report: Report | None = None) -> Result:
        """Run a task in the worker and wait for its result."""
        priority = Priority.INSTANT if task.instant else self.priority
        call = Call(task, int(priority), self.options.server, self.person)
        return self.host.worker.call(call, report or self.report)

    def for_job(self, report: Report, priority: Priority = Priority.SHARED) -> Self:
        """The same models, for a job that reports to its own log and not to this caller."""
        return replace(self, report=report, priority=priority)

    @property
    def without_server(self) -> Self:
        return replace(self, options=replace(self.options, server=None))

    @property
    def machine(self) -> Machine:
        if self.host.machine is None:
            self.host.machine = self.run(tasks.DescribeMachine())
        return self.host.machine

    @property
    def engine(self) -> EngineFacts:
        """The engine that answers: the server's if there is one, or else this machine's."""
        options = self.options
        if options not in self.host.engines:
            name = "" if options.server else options.model or self.machine.default_model
            self.host.engines[options] = self.engine_of(name)
        return self.host.engines[options]

    def engine_of(self, model: str) -> EngineFacts:
        return self.run(tasks.DescribeEngine(model))

    @property
    def model(self) -> str:
        """The language model that discovers, judges and writes with no adapter."""
        return self.engine.name

    @property
    def tuned_model(self) -> str:
        """The language model that adapters are trained for."""
        return self.without_server.engine.adapts or self.machine.tuned_model

    @property
    def other_tuned_model(self) -> str:
        """The same if the engine that answers cannot run its adapters, and otherwise empty."""
        return "" if self.engine.adapts == self.tuned_model else self.tuned_model

    def device_of(self, model: str) -> str:
        return self.engine_of(model).device

    @property
    def model_and_device(self) -> str:
        return f"{self.model} on {self.device_of(self.model)}"

    @property
    def capable(self) -> bool:
        """Whether `model` is taken to be strong enough to judge features."""
        return bool(self.options.server) or self.machine.capable
