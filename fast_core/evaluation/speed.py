"""Time each kind of a model's work for a few seconds, on this machine."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from fast_core.data import Decoding, Drafts, Progress, Report, Response, Sample, Speeds, ask, silent
from fast_core.features import catalogue
from fast_core.models.engine import Engine
from fast_core.models.language_model import LanguageModel
from fast_core.scoring import scorers
from fast_core.tuning import training

ROWS = {"cpu": 4, "mps": 4, "cuda": 64}
JUDGED_FEATURES = 4
WARM_UP_SHARE = 0.1
PROMPT = ask("Describe, at length, how a loaf of bread is made.")
RATED = "Mix the flour with water and yeast, let it rise, then shape it and bake it. "
ANSWER = RATED * 8


class _TimeIsUp(Exception):
    pass


def measure(engine: Engine, model: LanguageModel, seconds: float, report: Report) -> Speeds:
    """Time each of the four kinds for so many seconds. `model` is the one that is trained."""
    features = catalogue("")[:JUDGED_FEATURES]
    tokens = training.answer_tokens(model, Sample(ANSWER, finished=True), longest=len(ANSWER))
    example = training.Example(model.encode_prompt(PROMPT), (tokens,))
    numbers = count()

    # Each does some work and says how much. Writing can take long, so it is given a deadline.
    def write(rows: int, deadline: float) -> int:
        written = 0

        def note(progress: Progress) -> None:
            nonlocal written
            if isinstance(progress, Drafts):
                written = sum(sample.tokens for sample in progress.samples)
            if written and time.perf_counter() > deadline:
                raise _TimeIsUp

        with suppress(_TimeIsUp):
            engine.stream([(PROMPT, None)] * rows, Decoding(), range(rows), note)
        return written

    def rate(_deadline: float) -> int:
        unseen = Response(PROMPT, f"{next(numbers)}. {RATED}")  # An engine may keep what it read.
        return scorers.judge_with(engine, features, [unseen], silent).values.size

    def train(adapter: str, _deadline: float) -> int:
        training.train(model, adapter, [example], training.Schedule(1, 1, 1e-4, 0), silent)
        return example.size

    def a_second(name: str, work: Callable[[float], int]) -> float:
        report(Progress(f"Timing {name}"))
        work(time.perf_counter() + WARM_UP_SHARE * seconds)
        started = time.perf_counter()
        done = 0
        while time.perf_counter() < started + seconds:
            done += work(started + seconds)
        return done / (time.perf_counter() - started)

    with model.fresh_adapter(rank=8, seed=0) as adapter:
        return Speeds(
            answer_tokens=a_second("one answer", partial(write, 1)),
            sampled_tokens=a_second("a batch of answers", partial(write, ROWS[model.device])),
            ratings=a_second("judging", rate),
            trained_tokens=a_second("training", partial(train, adapter)),
        )
