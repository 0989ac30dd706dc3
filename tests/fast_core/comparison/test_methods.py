from dataclasses import replace

import numpy as np
import pytest

from fast_core.comparison import methods, plans
from fast_core.comparison.baselines import BASELINES
from fast_core.comparison.plans import Case, Setting
from fast_core.data import Decoding, Question, Sample, ask, silent
from fast_core.models import sampling
from fast_core.tuning import training
from fast_core.tuning.presets import PRESETS, TrainingPrompt

PROMPT = ask("Why do cats purr?")
WHOLE = "Cats purr when they are calm. They also purr to soothe themselves."
CUT_OFF = Sample(f"{WHOLE} And", finished=False)
SHORT = Sample("Cats purr when content.", finished=True)


def test_every_named_method_exists():
    assert [*BASELINES, *methods.PREDICTORS] == list(plans.PREDICTORS)
    assert list(methods.GENERATORS) == list(plans.GENERATORS)


@pytest.fixture
def generate(backend, toy, toy_model, brevity, monkeypatch):
    """generate(method, preset), for a lover of long answers whose samples are cut off or short.

    Returns the answers, and the first answer of each example that was trained on.
    """
    trained_on = []

    def sample(model, prompts, *arguments, **options):
        return [[CUT_OFF, SHORT][row % 2] for row in range(len(prompts))]

    def train(model, adapter, examples, *arguments):
        trained_on.extend(example.answers[0] for example in examples)

    monkeypatch.setattr(sampling, "sample", sample)
    monkeypatch.setattr(training, "train", train)

    def run(method, preset_name):
        preset = replace(
            PRESETS[preset_name],
            rounds=1,
            plain_samples=2,
            steered_samples=0,
            decoding=Decoding(64),
        )
        effort = replace(plans.PLANS["smoke"].effort, tuning=preset)
        case = Case(
            setting=Setting(model=toy, embedder=brevity.embedder, effort=effort, seed=0),
            picks=[],
            farm=replace(brevity, weights=np.array([2.0, 0.0])),
            training=[TrainingPrompt(PROMPT, chosen=None)],
            questions=[Question(PROMPT, ())],
        )
        return methods.run_method(backend, method, case, silent).answers, trained_on

    yield run
    backend.clear_caches()  # They hold the made-up samples.


@pytest.mark.parametrize(("preset", "text"), [("quick", WHOLE), ("paper", CUT_OFF.text)])
def test_best_of_n_returns_a_cut_off_winner_trimmed_as_the_preset_says(generate, preset, text):
    answers, _ = generate("best-of-n-farm", preset)
    assert answers == [Sample(text, finished=False)]


@pytest.mark.parametrize("method", ["rft-farm", "online-dpo-farm"])
@pytest.mark.parametrize(("preset", "text"), [("quick", WHOLE), ("paper", CUT_OFF.text)])
def test_a_cut_off_winner_is_learned_trimmed_as_the_preset_says_and_with_no_end(
    generate, toy_model, method, preset, text
):
    _, trained_on = generate(method, preset)
    assert trained_on == [toy_model.encode(text)]


def test_ppo_learns_from_its_samples_as_they_were_drawn(generate, toy_model):
    _, trained_on = generate("ppo-farm", "quick")
    short = [*toy_model.encode(SHORT.text), toy_model.end_of_turn]
    assert trained_on == [toy_model.encode(CUT_OFF.text), short]
