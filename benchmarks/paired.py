"""Our judge and our tuning, each beside the plain way of doing the same work: same model, same inputs.

    python -m benchmarks.paired [--random-4b] [PART ...]

Parts are judge, server, scale, rft and people. With --random-4b the model has random weights in the shape of
Qwen3-4B and nothing is downloaded; that is for a GPU, where the part `paper` times one whole run as well.
"""

import argparse
import gc
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import torch

from annotation.labelling import built_in
from benchmarks import llama_server, plain, public_data, random_models
from benchmarks.memory import peak_memory
from fast_core.data import Response, ask, silent
from fast_core.features import Feature, catalogue
from fast_core.models.loaded import Models
from fast_core.scoring import judge, scorers
from fast_core.scoring.scorers import Rated
from fast_core.tuning import rft
from fast_core.tuning.presets import PRESETS, Preset, TrainingPrompt
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward

FEATURES, PEOPLE_REPLAYED = 40, 200


def timed(work: Callable):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def say(what: str, slow: float, ours: float, more: str = "") -> None:
    print(f"{what}: {slow:.1f} s against our {ours:.1f} s, {slow / ours:.2f} times. {more}", flush=True)


class Pairs:
    def __init__(self, scratch: Path, random_4b: bool) -> None:
        self.models, self.scratch = Models(), scratch
        self.name, self.embedder = self.models.machine.default_model, "sentence-transformers/all-MiniLM-L6-v2"
        if random_4b:
            self.name, self.embedder = random_models.write(scratch, random_models.QWEN3_4B)
        self.model, self.large = self.models.language_model(self.name), self.models.machine.device == "cuda"
        described = catalogue("")
        picked = np.random.default_rng(0).choice(len(described), FEATURES, replace=False)
        self.features = [replace(described[i], scorer="judge", model=self.name) for i in picked]
        self.questions = built_in.questions("explain")
        self.models.embed(self.embedder, ["Loaded."], silent)
        self.rate(self.features[:2], [Response(ask("Warm?"), "Yes.")])
        print(f"{self.name} on {self.models.machine}, {FEATURES} features", flush=True)

    def rate(self, features: Sequence[Feature], responses: Sequence[Response]) -> np.ndarray:
        return judge.rate(self.model, features, responses, silent).values

    @cached_property
    def plain(self) -> plain.PlainJudge:
        return plain.PlainJudge(self.models, self.model, plain.stock_network(self.model))

    @cached_property
    def mtbench(self) -> tuple[list[Response], np.ndarray, float]:
        """Responses evenly spread over the set's range of lengths, our ratings, and how long they took."""
        rows, count = public_data.records("mtbench"), 200 if self.large else 4
        every = sorted(
            {(row["prompt"], row["response_a"]) for row in rows}, key=lambda pair: (len("".join(pair)), pair)
        )
        responses = [
            Response(ask(p), t) for p, t in (every[(2 * i + 1) * len(every) // (2 * count)] for i in range(count))
        ]
        return responses, *timed(lambda: self.rate(self.features, responses))

    def judge(self) -> None:
        (responses, ours, seconds), backend = self.mtbench, self.plain
        theirs, slow = timed(lambda: backend.judge(self.features, responses, silent).values)
        say(
            f"plain judge, {len(responses)} responses", slow, seconds, f"Largest gap {np.abs(ours - theirs).max():.1e}."
        )

    def server(self) -> None:
        """The server gets its best case: token ids, one token to write, and each response's questions in turn."""
        responses, _, seconds = self.mtbench
        if not shutil.which(program := "vllm" if self.large else "llama-server"):
            print(f"{program} is not on the PATH, so it was not measured.")
            return
        if self.large:
            running = llama_server.serve(["vllm", "serve", self.name, "--gpu-memory-utilization", "0.5"])
        else:
            running = llama_server.llama_server(self.name, self.scratch, "--parallel", "1")

        asked = [plain.requests(self.model, self.features, [response]) for response in responses]

        def ask_all(requests: list[list[int]]) -> None:
            for tokens in requests:
                body = {"model": self.name, "prompt": tokens, "max_tokens": 1, "logprobs": 20, "temperature": 0}
                client.post("/v1/completions", json=body).raise_for_status()

        pool = ThreadPoolExecutor(64 if self.large else 1)
        with running as url, httpx.Client(base_url=url, timeout=600, trust_env=False) as client, pool:
            ask_all([[5, 6, 7]])
            _, slow = timed(lambda: list(pool.map(ask_all, asked)))
        say(f"{program}, {len(responses)} responses", slow, seconds)

    @cached_property
    def study(self) -> tuple[list[Response], np.ndarray]:
        """Rate a study, and first a tenth of it, which is also the part `scale`."""
        asked = self.questions[: 100 if self.large else 10]
        responses = [Response(ask(q["prompt"]), text) for q in asked for text in q["responses"][:3]]
        measured = []
        for part in (responses[::10], responses):
            if self.large:
                torch.cuda.reset_peak_memory_stats()
            with peak_memory() as peak:
                scores, seconds = timed(lambda part=part: self.rate(self.features, part))
            used = torch.cuda.max_memory_allocated() if self.large else peak()
            measured.append(f"{len(part)} responses in {seconds:.1f} s and {used / 1e9:.2f} GB")
        print(*measured, sep="; ", flush=True)
        return responses, scores

    def scale(self) -> None:
        self.study  # noqa: B018

    def person(self, number: int) -> SkippingReward:
        """A simulated person, who cares a lot about three features and a little about all."""
        (responses, scores), rng = self.study, np.random.default_rng(number)
        weights = rng.normal(0, 0.12, FEATURES)
        weights[rng.choice(FEATURES, 3, replace=False)] += rng.choice([-1, 1], 3)
        full = RewardModel(tuple(self.features), scorers.scale(self.features, scores), weights, self.embedder)
        embeddings = self.models.embed(self.embedder, [response.text for response in responses], silent).values
        return SkippingReward.of(full, scores, embeddings, np.arange(len(scores)) // 3)

    def prompts(self, count: int) -> list[TrainingPrompt]:
        """To train on, and one more to validate on. None of them is in `study` on a CPU."""
        own = [TrainingPrompt(ask(q["prompt"]), min(q["responses"], key=len)) for q in self.questions[-count - 1 :]]
        return [*own[:-1], replace(own[-1], held_out=True)]

    def tune(self, models: Models, reward: SkippingReward, prompts: Sequence[TrainingPrompt], preset: Preset) -> None:
        with tempfile.TemporaryDirectory() as folder:
            rft.tune(models, self.name, reward, prompts, preset, 0, folder, silent)

    def rft(self) -> None:
        paper, reward, backend = PRESETS["paper"], self.person(0), self.plain
        rounds, tokens = (2, 256) if self.large else (1, 64)
        preset = replace(paper, rounds=rounds, decoding=replace(paper.decoding, max_tokens=tokens))
        prompts = self.prompts(10 if self.large else 2)
        self.models.forget()
        _, seconds = timed(lambda: self.tune(self.models, reward, prompts, preset))
        self.models.forget()
        pools, slow = timed(lambda: plain.rft(backend, reward.full, prompts[:-1], preset))
        say(f"plain RFT, {len(prompts) - 1} prompts, {preset.rounds} rounds of {preset.plain_samples}", slow, seconds)

        # The plain side's ratings are replayed to many people, so both rankers see identical samples.
        column, asked, same = {feature.key: i for i, feature in enumerate(self.features)}, [], []

        def replay(features: Sequence[Feature], responses: Sequence[Response], report: object) -> Rated:
            values = np.array([backend.rated[response][[column[f.key] for f in features]] for response in responses])
            asked.append(values.size)
            return Rated(values, np.zeros(len(responses), bool))

        replayed = SimpleNamespace(judge=replay, embed=self.models.embed)
        for person in map(self.person, range(PEOPLE_REPLAYED)):
            for pool in pools:
                ours = person.rate(pool, replayed, silent, np.zeros(len(pool))).argmax()
                whole = person.full.scale.in_order(np.array([backend.rated[r] for r in pool])) @ person.weights
                same.append(pool[ours] == pool[whole.argmax()])
        share = sum(asked) / (PEOPLE_REPLAYED * FEATURES * sum(map(len, pools)))
        print(f"same winner: {np.mean(same):.1%} of {len(pools)} pools × {PEOPLE_REPLAYED} people, {share:.0%} rated")

    def people(self) -> None:
        """Each side loads its models as often as it has to. Starting Python is left out of both."""
        quick = PRESETS["quick"]
        preset = quick if self.large else replace(quick, decoding=replace(quick.decoding, max_tokens=32))
        prompts, rewards = self.prompts(16 if self.large else 1), [self.person(number) for number in range(8)]

        together, slow, ours = Models(), 0.0, 0.0
        for reward in rewards:  # In turns, so that a machine whose speed drifts treats both sides alike.
            slow += timed(partial(self.tune, Models(), reward, prompts, preset))[1]
            gc.collect()
            ours += timed(partial(self.tune, together, reward, prompts, preset))[1]
        say("eight people separately", slow, ours)

    def paper(self) -> None:
        reward = self.person(0)
        self.models.forget()
        _, seconds = timed(lambda: self.tune(self.models, reward, self.prompts(50), PRESETS["paper"]))
        print(f"one person at the paper's settings, 50 prompts: {seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["judge", "server", "scale", "rft", "people"])
    parser.add_argument("--random-4b", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = Pairs(Path(scratch), given.random_4b)
        for part in given.parts:
            if part in ("judge", "server") and not (public_data.FOLDER / "mtbench.jsonl.gz").exists():
                print(f"{part} needs MT-Bench in FAST_STUDIO_DATA, so it was not measured.")
            else:
                getattr(pairs, part)()


if __name__ == "__main__":
    main()
