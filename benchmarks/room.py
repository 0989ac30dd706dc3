"""The real app as a process of its own, and its visitors: a browser, or scripts on its routes."""

import random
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
from playwright.sync_api import Browser, Playwright

from annotation.learning import built_in
from fast_core.data import Row, ask
from run import find_chromium
from storage.study import Study, faults

APP = [sys.executable, str(Path(__file__).parents[1] / "app.py")]
CARD = re.compile(r'data-presentation="(\d+)" data-turn="(\d+)"')
BUSY = 503
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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
            assert process.stdout
            url = process.stdout.readline().split()[-1]
            researcher = process.stdout.readline().split()[-1]
            yield App(process, url, researcher)
        finally:
            process.terminate()


def launch_browser(playwright: Playwright) -> Browser:
    """Start the machine's own Chromium, or else Playwright's."""
    return playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_BROWSER)


def wait_for_features(url: str) -> None:
    while "Getting features ready" in httpx.get(f"{url}api/status", timeout=60).json()["html"]:
        time.sleep(0.5)


def card_in(reply: dict) -> tuple[int, int] | None:
    """The presentation that a reply puts on screen, and its turn."""
    match = CARD.search(reply.get("html", ""))
    return (int(match[1]), int(match[2])) if match else None


def ballot(presentation: int, turn: int) -> dict:
    side = presentation * 7 % 3 % 2
    return {
        "presentation": presentation,
        "turn": turn,
        "choice": "pick",
        "chosen_index": side,
        "seconds": 2,
    }


@dataclass
class Annotator:
    """Picks sides blindly, and notes each presentation whose label the app said was saved."""

    client: httpx.Client
    card: tuple[int, int] = (0, 0)  # The presentation on their screen, and its turn.
    acknowledged: list[int] = field(default_factory=list)

    @classmethod
    def join(cls, url: str, name: str) -> "Annotator":
        # The app has no TLS, and loading certificates for each annotator is slow.
        client = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)
        annotator = cls(client)
        annotator.see(client.post("api/join", json={"name": name}).raise_for_status().json())
        return annotator

    def see(self, reply: dict) -> None:
        self.card = card_in(reply) or self.card

    def ballot(self) -> dict:
        return ballot(*self.card)

    def vote(self) -> dict:
        presentation, _ = self.card
        while (response := self.client.post("api/vote", json=self.ballot())).status_code == BUSY:
            time.sleep(0.5)
        reply = response.json()
        if reply.get("saved") and presentation not in self.acknowledged[-1:]:
            self.acknowledged.append(presentation)
        self.see(reply)
        return reply


def rows(count: int, people: int = 50) -> list[Row]:
    """Label the built-in questions by script. Nobody has a pair twice until the pairs run out."""
    pairs = []
    for question in built_in.questions("everyday"):
        responses = question["responses"]
        for first in range(4):
            for second in range(first):
                pairs.append((ask(question["prompt"]), (responses[first], responses[second])))

    rng = random.Random(0)
    labelled = []
    for number in range(count):
        turn, person = divmod(number, people)
        prompt, pair = pairs[(turn + 7 * person) % len(pairs)]
        labelled.append(
            Row(prompt, pair, f"script {person}", choice="pick", chosen_index=rng.randrange(2))
        )
    return labelled


def lost_or_doubled(folder: Path, acknowledged: Sequence[int]) -> list[object]:
    """Open the study, and return what is wrong with it or with these presentations' labels."""
    with closing(Study(folder)) as study:
        stored = Counter(
            presentation for (presentation,) in study.rows("SELECT presentation_id FROM labels")
        )
        wrong = [
            (presentation, stored[presentation])
            for presentation in acknowledged
            if stored[presentation] != 1
        ]
        return [*faults(study), *wrong]
