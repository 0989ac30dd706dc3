"""The real app as a process of its own, and annotators who use it through the routes that a browser uses."""

import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx

from storage import health
from storage.study import Study

APP = [sys.executable, str(Path(__file__).parents[1] / "app.py")]
CARD = re.compile(r'data-showing="(\d+)" data-turn="(\d+)"')


class App(NamedTuple):
    process: subprocess.Popen
    url: str  # With a slash at the end.
    researcher: str  # Their link.


@contextmanager
def app(study: Path, *flags: str) -> Iterator[App]:
    command = [*APP, "--study", str(study), "--port", "0", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield App(
                process,
                process.stdout.readline().split()[-1],
                process.stdout.readline().split()[-1],
            )
        finally:
            process.terminate()


def wait_for_features(url: str) -> None:
    while "Getting features ready" in httpx.get(f"{url}api/status", timeout=60).json()["html"]:
        time.sleep(0.5)


@dataclass
class Annotator:
    """Picks sides blindly, and notes each showing on which the app said that a label was saved."""

    client: httpx.Client
    card: tuple[int, int] = (0, 0)
    acknowledged: list[int] = field(default_factory=list)

    @classmethod
    def join(cls, url: str, name: str) -> "Annotator":
        joined = cls(
            httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)
        )  # There is no TLS to load.
        joined.see(joined.client.post("api/join", json={"name": name}).raise_for_status().json())
        return joined

    def see(self, reply: dict) -> None:
        if found := CARD.search(reply.get("html", "")):
            self.card = int(found[1]), int(found[2])

    def ballot(self) -> dict:
        side = self.card[0] * 7 % 3 % 2
        return {
            "showing": self.card[0],
            "turn": self.card[1],
            "choice": "pick",
            "chosen_index": side,
            "seconds": 2,
        }

    def vote(self) -> dict:
        reply = self.client.post("api/vote", json=self.ballot()).json()
        if reply.get("saved") and self.card[0] not in self.acknowledged[-1:]:
            self.acknowledged.append(self.card[0])
        self.see(reply)
        return reply


def lost_or_doubled(folder: Path, acknowledged: Sequence[int]) -> list[object]:
    """Open the study, and return what is wrong with it or with these showings' labels."""
    with closing(Study(folder)) as study:
        stored = Counter(
            dict(study.rows("SELECT showing_id, count(*) FROM labels GROUP BY showing_id"))
        )
        return [
            *health.faults(study),
            *((showing, stored[showing]) for showing in acknowledged if stored[showing] != 1),
        ]
