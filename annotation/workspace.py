"""Open a study together with all that works on it, and close them again.

Only the commands and the service are given the whole. Everything below takes the parts it uses.
"""

from pathlib import Path

from annotation.labelling.clicks import Clicks
from annotation.labelling.queues import Queues
from annotation.learning import steps
from annotation.learning.analysis import Analysis
from annotation.learning.caches import Caches
from annotation.operations import background
from annotation.runtime.client import ModelClient, ModelHost
from annotation.runtime.jobs import STOPPED, Jobs
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.options import Options
from annotation.runtime.worker import Priority
from fast_core.data import Progress, Report, silent
from fast_core.errors import Cancelled
from storage.scratch import SCRATCH
from storage.study import LOGS


class Workspace:
    def __init__(self, folder: Path, options: Options | None = None, create: bool = False) -> None:
        self.options = options or Options()
        # The host comes first, so that a cluster which is out of reach leaves no new study behind.
        log = folder.resolve() / LOGS / "worker.log"
        self.host = ModelHost(log, folder.resolve() / SCRATCH, self.options.ray)
        try:
            self.study = LiveStudy(folder, create)
        except BaseException:
            self.host.close()
            raise
        self.jobs = Jobs(self.study, self.host.worker.width)
        self.stopping = False  # While it is set, whoever waits for an answer is told so.
        self.clicks = Clicks()
        self.caches = Caches(give_way=self.clicks.give_way)
        self.queues = Queues(self.study, self.caches)

    def client(self, report: Report = silent, priority: Priority = Priority.SHARED) -> ModelClient:
        def unless_stopping(progress: Progress) -> None:
            if self.stopping:
                raise Cancelled(STOPPED)
            report(progress)

        return ModelClient(self.host, self.options, unless_stopping, priority)

    def analyse(self, client: ModelClient) -> Analysis:
        """Run whichever of steps 1 to 3 are missing."""
        return steps.analyse(self.study, self.caches, client)

    def prepare_ahead(self, client: ModelClient) -> None:
        """After the questions or the features changed: if pages are up, catch up behind them."""
        background.prepare(self.study, self.caches, self.jobs, client)

    def close(self) -> None:
        self.caches.ahead_of_need = False
        self.jobs.close()
        self.host.close()
        self.study.close()
