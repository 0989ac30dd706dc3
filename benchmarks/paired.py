"""Our judge and our tuning, each beside the plain way of doing the same work on the same inputs.

    python -m benchmarks.paired [PART ...]

Parts are judge, server, scale, rft and people. They use this machine's trainable model.
"""

import argparse
import gc
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import torch

from annotation.learning import built_in
from benchmarks import llama_server
from benchmarks.instruments import one_go, plain, public_data
from benchmarks.instruments.memory import peak_memory
from benchmarks.instruments.plain import FEATURES, print_pair
from fast_core.data import Rated, Report, Response, ask, silent
from fast_core.features import Feature
from fast_core.models.torch_engine import TorchEngine
from fast_core.scoring import scorers
from fast_core.scoring.local_backend import LocalBackend
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import PRESETS, Preset, TrainingPrompt
from fast_core.tuning.skipping import SkippingReward

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RESPONSES_A_PROMPT = 3
PEOPLE_REPLAYED = 200
PARTS = ["judge", "server", "scale", "rft", "people"]


@dataclass
class Stopwatch:
    seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started


@dataclass(frozen=True)
class Judged:
    """Responses, our judge's ratings of them, and the time that took."""

    responses: Sequence[Response]
    ratings: np.ndarray
    seconds: float


class Pairs:
    """Each public method is a part."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.backend = LocalBackend()
        machine = self.backend.models.machine
        self.on_gpu = machine.device == "cuda"
        self.name = machine.tuned_model
        self.model = self.backend.models.language_model(self.name)
        self.features = plain.judged_features(self.name)
        self.questions = built_in.questions("explain")

        # Warm both models up before any clock starts.
        self.backend.embed(EMBEDDER, ["Loaded."], silent)
        scorers.judge_with(
            TorchEngine(self.model), self.features[:2], [Response(ask("Warm?"), "Yes.")], silent
        )
        print(f"{self.name} on {machine}, {FEATURES} features", flush=True)

    def judge(self) -> None:
        """Our judge against one prompt for each response and feature."""
        ours = self._mtbench
        plain_judge = self._plain_judge
        theirs = Stopwatch()
        with theirs.running():
            ratings = plain_judge.judge(self.features, ours.responses, silent).values
        title = f"plain judge, {len(ours.responses)} responses"
        gap = np.abs(ours.ratings - ratings).max()
        print_pair(title, theirs.seconds, ours.seconds, f"Largest gap {gap:.1e}.")

    def server(self) -> None:
        """Our judge against a server.

        The server gets its best case: token ids, one token to write, and each response's questions
        in turn.
        """
        program = "vllm" if self.on_gpu else "llama-server"
        if not shutil.which(program):
            print(f"{program} is not on the PATH, so it was not measured.")
            return
        ours = self._mtbench
        if self.on_gpu:
            command = ["vllm", "serve", self.name, "--gpu-memory-utilization", "0.5"]
            server = llama_server.serve(command)
        else:
            server = llama_server.llama_server(self.name, self.scratch, "--parallel", "1")
        requests_by_response = [
            plain.requests(self.model, self.features, [response]) for response in ours.responses
        ]

        def send(requests: list[list[int]]) -> None:
            options = {"model": self.name, "max_tokens": 1, "logprobs": 20, "temperature": 0}
            for tokens in requests:
                client.post("/v1/completions", json=options | {"prompt": tokens}).raise_for_status()

        theirs = Stopwatch()
        with (
            server as url,
            httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
            ThreadPoolExecutor(64 if self.on_gpu else 1) as executor,
        ):
            send([[5, 6, 7]])
            with theirs.running():
                list(executor.map(send, requests_by_response))
        print_pair(f"{program}, {len(ours.responses)} responses", theirs.seconds, ours.seconds)

    def scale(self) -> None:
        """Our judge's time and memory on a tenth of a study, and on all of it."""
        for responses in (self._study_responses[::10], self._study_responses):
            if self.on_gpu:
                torch.cuda.reset_peak_memory_stats()
            with peak_memory() as peak:
                judged = self._judge(responses)
            gigabytes = (torch.cuda.max_memory_allocated() if self.on_gpu else peak()) / 1e9
            cost = f"{judged.seconds:.1f} s and {gigabytes:.2f} GB"
            print(f"{len(responses)} responses in {cost}", flush=True)
        self._study = judged  # Later parts need not rate it again.

    def rft(self) -> None:
        """Our tuning against the plain judge, `generate` and transformers' trainer."""
        paper = PRESETS["paper"]
        decoding = replace(paper.decoding, max_tokens=256 if self.on_gpu else 64)
        preset = replace(paper, rounds=2 if self.on_gpu else 1, decoding=decoding)
        prompts = self._prompts(10 if self.on_gpu else 2)
        trained_on = prompts[:-1]
        reward = self._person(0)
        plain_judge = self._plain_judge

        ours = Stopwatch()
        self.backend.clear_caches()
        with ours.running():
            self._tune(self.backend, reward, prompts, preset)
        theirs = Stopwatch()
        self.backend.clear_caches()
        with theirs.running():
            contests = plain.rft(plain_judge, reward.full, trained_on, preset)
        size = f"{len(trained_on)} prompts, {preset.rounds} rounds of {preset.plain_samples}"
        print_pair(f"plain RFT, {size}", theirs.seconds, ours.seconds)
        self._compare_winners(contests, plain_judge.ratings)

    def people(self) -> None:
        """Eight people in one process against eight runs that each load their models.

        Starting Python is left out of both.
        """
        preset = PRESETS["quick"]
        if not self.on_gpu:
            preset = replace(preset, decoding=replace(preset.decoding, max_tokens=32))
        prompts = self._prompts(16 if self.on_gpu else 1)
        rewards = [self._person(number) for number in range(8)]
        shared_backend = LocalBackend()
        separately = Stopwatch()
        together = Stopwatch()
        for reward in rewards:  # In turns, so that a machine whose speed drifts treats both alike.
            with separately.running():
                self._tune(LocalBackend(), reward, prompts, preset)
            gc.collect()
            with together.running():
                self._tune(shared_backend, reward, prompts, preset)
        print_pair("eight people separately", separately.seconds, together.seconds)

    def _judge(self, responses: Sequence[Response]) -> Judged:
        stopwatch = Stopwatch()
        with stopwatch.running():
            ratings = scorers.judge_with(
                TorchEngine(self.model), self.features, responses, silent
            ).values
        return Judged(responses, ratings, stopwatch.seconds)

    @cached_property
    def _plain_judge(self) -> plain.PlainJudge:
        return plain.PlainJudge(self.backend, self.model, plain.stock_network(self.model))

    @cached_property
    def _mtbench(self) -> Judged:
        """Responses evenly spread over MT-Bench's range of lengths."""
        pairs = {(row["prompt"], row["response_a"]) for row in public_data.records("mtbench")}
        by_length = sorted(pairs, key=lambda pair: (len("".join(pair)), pair))
        count = 200 if self.on_gpu else 4
        spread = [by_length[(2 * i + 1) * len(by_length) // (2 * count)] for i in range(count)]
        return self._judge([Response(ask(prompt), text) for prompt, text in spread])

    @cached_property
    def _study_responses(self) -> list[Response]:
        responses = []
        for question in self.questions[: 100 if self.on_gpu else 10]:
            texts = question["responses"][:RESPONSES_A_PROMPT]
            responses += [Response(ask(question["prompt"]), text) for text in texts]
        return responses

    @cached_property
    def _study(self) -> Judged:
        return self._judge(self._study_responses)

    def _person(self, number: int) -> SkippingReward:
        scores = self._study.ratings
        owner = np.arange(len(scores)) // RESPONSES_A_PROMPT
        return plain.person(number, self.features, scores, owner, EMBEDDER)

    def _prompts(self, count: int) -> list[TrainingPrompt]:
        """So many prompts to train on, then one to validate on. On a CPU, none is in the study."""
        prompts = [
            TrainingPrompt(ask(question["prompt"]), chosen=min(question["responses"], key=len))
            for question in self.questions[-count - 1 :]
        ]
        return [*prompts[:-1], replace(prompts[-1], held_out=True)]

    def _tune(
        self,
        backend: LocalBackend,
        reward: SkippingReward,
        prompts: Sequence[TrainingPrompt],
        preset: Preset,
    ) -> None:
        plan = TuningPlan(model=self.name, reward=reward, prompts=prompts, preset=preset, seed=0)
        with tempfile.TemporaryDirectory() as folder:
            one_go.tune(backend, plan, Path(folder), silent)

    def _compare_winners(
        self, contests: Sequence[Sequence[Response]], ratings: dict[Response, np.ndarray]
    ) -> None:
        """Replay the plain side's ratings to many people, to see what skipping changes."""
        column_of = {feature.key: column for column, feature in enumerate(self.features)}
        ratings_asked = 0

        def replay(
            features: Sequence[Feature], responses: Sequence[Response], report: Report
        ) -> Rated:
            nonlocal ratings_asked
            columns = [column_of[feature.key] for feature in features]
            values = np.array([ratings[response][columns] for response in responses])
            ratings_asked += values.size
            return Rated(values, np.zeros(len(responses), bool))

        backend = SimpleNamespace(judge=replay)
        same_winner = []
        for person in map(self._person, range(PEOPLE_REPLAYED)):
            for candidates in contests:
                raced = person.rate(candidates, backend, contests=np.zeros(len(candidates)))
                scores = np.array([ratings[response] for response in candidates])
                exact = person.full.scale.soft_clipped(scores) @ person.weights
                same_winner.append(candidates[int(raced.argmax())] == candidates[exact.argmax()])
        share_rated = ratings_asked / (PEOPLE_REPLAYED * FEATURES * sum(map(len, contests)))
        print(
            f"same winner: {np.mean(same_winner):.1%} of {len(contests)} rankings × "
            f"{PEOPLE_REPLAYED} people, {share_rated:.0%} rated"
        )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=PARTS)
    arguments = parser.parse_args()
    has_mtbench = (public_data.FOLDER / "mtbench.jsonl.gz").exists()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = Pairs(Path(scratch))
        for part in arguments.parts:
            if part in ("judge", "server") and not has_mtbench:
                print(f"{part} needs MT-Bench in FAST_STUDIO_DATA, so it was not measured.")
            else:
                getattr(pairs, part)()


if __name__ == "__main__":
    main()
