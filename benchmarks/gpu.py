"""Our GPU path beside the plain way, on random weights in the shape of Qwen3-4B.

It needs torch, transformers and peft alone, and downloads nothing. Random weights never stop an
answer, so every one runs to its limit.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import random_models
from benchmarks.instruments import one_go, plain
from fast_core.data import Decoding, Progress, Rated, Report, Response, ask, content_id, silent
from fast_core.models import sampling
from fast_core.scoring import scorers
from fast_core.scoring.local_backend import LocalBackend
from fast_core.tuning import style_model, style_training
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import PRESETS, Preset, TrainingPrompt
from fast_core.tuning.skipping import SkippingReward

PARTS = ["decoding", "people", "judging", "pipeline", "style", "paper"]
PAPER = PRESETS["paper"]
STUDY_PROMPTS = 20
STYLE_FEATURES = 32


class NoEmbedder(LocalBackend):
    """Gives every text a random vector, as there is no embedder to load."""

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        vectors = [np.random.default_rng(content_id(text)).random(8) for text in texts]
        return Rated(np.array(vectors), np.zeros(len(texts), bool))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


class Parts:
    """Each public method is a part."""

    def __init__(self, name: str, scratch: Path, paper: Preset = PAPER) -> None:
        self.scratch = scratch
        self.preset = paper
        self.backend = NoEmbedder()
        self.model = self.backend.models.language_model(name)
        self.engine = self.backend.models.engine(name, silent)
        self.features = plain.judged_features(name)
        self.questions = random_models.questions("explain")
        warm_up = partial(self._write, [None], Decoding(max_tokens=4))
        print(f"{self.backend.models.machine}; first use took {seconds(warm_up):.1f} s", flush=True)

    def decoding(self) -> None:
        """Sampling under an adapter, against `generate` under the same."""
        policy = plain.new_policy(self.model, self.preset.rank)
        decoding = replace(self.preset.decoding, max_tokens=self.preset.decoding.max_tokens // 2)
        plain.generate(self.model, policy, [ask("Warm?")], 1, replace(decoding, max_tokens=2))
        with self.model.fresh_adapter(self.preset.rank, seed=0) as adapter:
            for prompt_count, each in ((1, 1), (16, 3), (50, 10)):
                prompts = [item.prompt for item in self._prompts(prompt_count)]
                rows = [self.model.encode_prompt(prompt) for prompt in prompts] * each
                theirs = seconds(
                    partial(plain.generate, self.model, policy, prompts, each, decoding)
                )
                ours = seconds(partial(sampling.sample, self.model, rows, decoding, 0, adapter))
                plain.print_pair(f"{len(rows)} × {decoding.max_tokens} tokens", theirs, ours)

    def people(self) -> None:
        """Eight people's answers in one batch, against one after another."""
        folders = [str(self.scratch / f"person-{number}") for number in range(8)]
        for seed, folder in enumerate(folders):
            with self.model.fresh_adapter(self.preset.rank, seed) as adapter:
                self.model.save_adapter(adapter, Path(folder))
            self.model.resident_adapter(Path(folder))
        decoding = Decoding(max_tokens=self.preset.decoding.max_tokens // 2)
        in_turn = sum(seconds(partial(self._write, [folder], decoding)) for folder in folders)
        together = seconds(partial(self._write, folders, decoding))
        plain.print_pair("eight people's answers in turn", in_turn, together)

    def judging(self) -> None:
        """Our judge against one prompt for each response and feature."""
        responses = self._study_responses
        ratings = self._study_ratings  # It warms ours up too.
        theirs = seconds(partial(self._plain_judge.judge, self.features, responses, silent))
        ours = seconds(partial(scorers.judge_with, self.engine, self.features, responses, silent))
        gaps = np.abs([self._plain_judge.ratings[one] for one in responses] - ratings)
        remark = f"Ratings differ by {gaps.mean():.3f} on average, and {gaps.max():.3f} at most."
        plain.print_pair(f"judging {len(responses)} responses", theirs, ours, remark)

    def pipeline(self) -> None:
        """One round of the paper's tuning on four prompts. Only our side validates."""
        preset = replace(self.preset, rounds=1)
        prompts = self._prompts(4, held_out=1)
        ours = self._tune(prompts, preset, silent)
        plain_rft = partial(plain.rft, self._plain_judge, self._reward.full, prompts[:-1], preset)
        plain.print_pair("one round on 4 prompts", seconds(plain_rft), ours)

    def paper(self) -> None:
        """One whole run at the paper's settings."""
        self._reward.preferences()  # The study is rated before the clock starts.
        since = time.perf_counter()
        spent = dict.fromkeys(("sampling", "ranking", "training"), 0.0)
        step = "sampling"

        def account(progress: Progress) -> None:
            nonlocal step, since
            spent[step] += time.perf_counter() - since
            since = time.perf_counter()
            step = next((name for name in spent if progress.stage.endswith(name)), step)

        prompts = self._prompts(50, held_out=self.preset.validation_prompts)
        total = self._tune(prompts, self.preset, account)
        steps = ", ".join(f"{name} {taken:.0f}" for name, taken in spent.items())
        print(f"the paper's settings on 50 prompts: {total:.0f} s ({steps})", flush=True)

    def style(self) -> None:
        """Teaching the everyday questionnaire's style model, with the app's checkpoints."""
        responses = _responses(random_models.questions("everyday"))
        z = np.random.default_rng(0).normal(size=(len(responses), STYLE_FEATURES))
        keys = tuple(range(STYLE_FEATURES))
        trained = style_model.TrainingSet(self.model.name, keys, responses, z, style_model.EPOCHS)
        total = 0.0
        start = None
        for first in range(0, trained.steps, style_model.STEPS_PER_SAVE):
            steps = range(first, min(first + style_model.STEPS_PER_SAVE, trained.steps))
            end = self.scratch / f"style-{first}"
            total += seconds(
                partial(style_training.train, self.model, trained, steps, start, end, silent)
            )
            start = end
        print(f"the style model, from {len(responses)} responses: {total:.0f} s", flush=True)

    def _write(self, folders: Sequence[str | None], decoding: Decoding) -> None:
        requests = [(ask("Why is the sky blue?"), folder) for folder in folders]
        self.backend.models.engine(self.model.name, silent).stream(
            requests, decoding, range(len(folders)), silent
        )

    def _prompts(self, count: int, held_out: int = 0) -> list[TrainingPrompt]:
        return [
            TrainingPrompt(ask(question["prompt"]), question["responses"][0], number >= count)
            for number, question in enumerate(self.questions[: count + held_out])
        ]

    def _tune(self, prompts: Sequence[TrainingPrompt], preset: Preset, report: Report) -> float:
        plan = TuningPlan(self.model.name, self._reward, prompts, preset, seed=0)
        self.backend.clear_caches()
        with tempfile.TemporaryDirectory() as folder:
            return seconds(partial(one_go.tune, self.backend, plan, Path(folder), report))

    @cached_property
    def _plain_judge(self) -> plain.PlainJudge:
        return plain.PlainJudge(self.backend, self.model, plain.stock_network(self.model))

    @cached_property
    def _study_responses(self) -> list[Response]:
        return _responses(self.questions[-STUDY_PROMPTS:])

    @cached_property
    def _study_ratings(self) -> np.ndarray:
        return scorers.judge_with(self.engine, self.features, self._study_responses, silent).values

    @cached_property
    def _reward(self) -> SkippingReward:
        prompts = [response.prompt for response in self._study_responses]
        owner = np.array([prompts.index(prompt) for prompt in prompts])
        return plain.person(0, self.features, self._study_ratings, owner, embedder="")


def _responses(questions: Sequence[dict]) -> list[Response]:
    return [Response(ask(one["prompt"]), text) for one in questions for text in one["responses"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device here.")
        return
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(random_models.write(Path(scratch), random_models.QWEN3_4B), Path(scratch))
        for part in flags.parts:
            getattr(parts, part)()


if __name__ == "__main__":
    main()
