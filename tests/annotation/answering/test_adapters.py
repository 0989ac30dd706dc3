"""Refining, resuming and downloading, on the toy models."""

import json
import shutil
import time
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from annotation import Studio
from annotation.answering import adapters, previews, tuning_jobs
from annotation.answering.adapters import Checkpoints, Tuning
from annotation.display.templates import html
from annotation.labelling import people
from annotation.learning.person_fit import Fitted
from annotation.runtime import tasks
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.data import Decoding, Progress, ask, silent
from fast_core.errors import Cancelled, StudioError
from fast_core.models.engine import Server
from fast_core.tuning import style_model
from fast_core.tuning.presets import PRESETS, Round

START = Round(number=0, reward=1.0, words=40, finished=1.0, winners_reward=None)
BETTER = replace(START, number=1, reward=2.0)
TUNING = Tuning(
    folder="",
    model="toy",
    device="cpu",
    preset="quick",
    seed=0,
    prompts=4,
    cut=0,
    rounds=(START, BETTER),
    out_of_date=(),
    kept=BETTER,
    held_out=2,
    warnings=(),
    distilled=0,
)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    for name in list(PRESETS):
        preset = replace(
            PRESETS[name],
            prompts=2,
            validation_prompts=2,
            rounds=2,
            epochs=1,
            plain_samples=2,
            decoding=Decoding(max_tokens=6),
        )
        monkeypatch.setitem(PRESETS, name, preset)


@pytest.fixture
def trainable(monkeypatch, toy_space):
    """A study that can have a style model, which takes a few steps to teach."""
    monkeypatch.setattr(style_model, "FEWEST_RESPONSES", 8)
    monkeypatch.setattr(style_model, "MOST_CHARACTERS", 0)
    monkeypatch.setattr(style_model, "EPOCHS", 1)
    toy_space.caches.scored = None
    toy_space.analyse(toy_space.client())
    return toy_space


@pytest.fixture
def ada(trainable, label, brief):
    return label(trainable, "Ada", 20, brief)


@pytest.fixture
def steps(monkeypatch):
    """Every tuning task that is run."""
    taken = []
    real_run = ModelClient.run

    def run(client, task, report=None):
        if isinstance(task, tasks.Tune):
            taken.append(task)
        return real_run(client, task, report)

    monkeypatch.setattr(ModelClient, "run", run)
    return taken


@pytest.fixture
def after_one_round(monkeypatch):
    """after_one_round(space, person) starts a job, and holds it there until it is stopped."""

    def start(space, person):
        real_run = ModelClient.run

        def run(client, task, report=None):
            while isinstance(task, tasks.Tune) and task.checkpoint:
                client.report(Progress("Held"))
                time.sleep(0.01)
            return real_run(client, task, report)

        with monkeypatch.context() as patch:
            patch.setattr(ModelClient, "run", run)
            job = tuning_jobs.start(space, space.client(), person, None)
            while job.progress.stage != "Held":
                assert not job.outcome.done(), job.outcome.exception()
                time.sleep(0.01)
        return job

    return start


def tune(space, name, preset=None):
    [tuning] = Studio.within(space).tune_many([name], preset)
    return tuning


def weights_in(folder):
    return Path(folder, "adapter_model.safetensors").read_bytes()


def download(space, name, folder):
    """Return the profile and the card."""
    Studio.within(space).download(name, str(folder))
    return json.loads((folder / "profile.json").read_text()), (folder / "README.md").read_text()


def tune_tab(space, person):
    view = tuning_jobs.view(space, person)
    return html("answers.tuning", view.running, view.last_job, view.adapter, view.can_fold, "")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, ""),
        ({"from_folded": True}, ""),
        ({"from_folded": True, "kept": START}, "did not clearly beat the folded one"),
        ({"kept": replace(BETTER, reward=1.0)}, "did no better than the base model"),
        ({"warnings": ("answers loop",)}, "has a fault: answers loop"),
        ({"out_of_date": ("the labels have changed",)}, ""),
        ({"superseded": True}, "is out of date"),
    ],
)
def test_an_adapter_is_passed_over_for_what_was_measured(changes, reason):
    assert replace(TUNING, **changes).passed_over == reason


def test_tuning_teaches_first_and_a_refinement_that_gains_nothing_leaves_the_folded_adapter(
    trainable, ada, label, brief, monkeypatch, tmp_path
):
    space = trainable
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], rate=0.0))
    job = tuning_jobs.start(space, space.client(), ada, None)
    tuning = job.follow(silent)
    assert "Training the style model" in space.study.job_log(job.id).read_text()
    assert (tuning.from_folded, tuning.kept.number) == (True, 0)
    assert "the folded adapter, unchanged" in tuning.caption
    assert "kept as it was" in tune_tab(space, ada)
    assert not space.study.checkpoint_folder(ada.id).exists()

    profile, card = download(space, "Ada", tmp_path / "measured")
    assert (profile["made"], profile["tuning"]["kept"]["number"]) == ("folded", 0)
    assert "its own samples" not in card

    label(space, ada, 1, brief)
    newer, card = download(space, "Ada", tmp_path / "newer")
    assert (newer["made"], newer["labels"], newer["tuning"]["kept"]) == ("folded", 21, None)
    assert (newer.keys(), newer["tuning"].keys()) == (profile.keys(), profile["tuning"].keys())
    assert "did not clearly beat" in card


def test_a_run_from_the_base_model_says_why(trainable, ada, label, monkeypatch):
    paper = tune(trainable, "Ada", "paper")
    assert "It started from the base model. " in paper.caption
    label(trainable, "Bo", 1)
    monkeypatch.setattr(Fitted, "taste", None)
    assert "from the base model, as no clear taste" in tune(trainable, "Bo").caption
    assert not (trainable.study.folder / "style-models").exists()
    monkeypatch.setattr(style_model, "FEWEST_RESPONSES", 1_000)
    assert "from the base model, as the study has fewer" in tune(trainable, "Ada").caption


def test_a_stopped_job_goes_on_when_the_app_starts_and_ends_as_an_unbroken_one(
    trainable, ada, open_space, serve, after_one_round, steps, monkeypatch, tmp_path
):
    job = after_one_round(trainable, ada)
    Studio.within(trainable).backup(str(tmp_path / "backup.zip"))
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert not [name for name in backup.namelist() if "checkpoints" in name]
    trainable.close()
    assert "goes on when the app next starts" in str(job.outcome.exception())

    moved = open_space(shutil.copytree(trainable.study.folder, tmp_path / "moved"))
    steps.clear()
    monkeypatch.setattr(Workspace, "prepare_ahead", lambda *arguments: None)
    moved.options = trainable.options
    serve(moved)
    [job] = moved.jobs.active(ada.id)
    resumed = job.follow(silent)
    assert [Path(step.checkpoint).name for step in steps] == ["round-1", "round-2"]
    assert tuning_jobs.resume(moved) == []

    original = open_space(trainable.study.folder, trainable.options)
    Checkpoints(original.study, ada.id).discard()
    unbroken = tune(original, "Ada")
    assert unbroken.rounds == resumed.rounds
    assert weights_in(unbroken.folder) == weights_in(resumed.folder)

    steps.clear()
    assert tune(original, "Ada").rounds[0].reward == pytest.approx(unbroken.rounds[0].reward)
    assert {step.plan.attempt for step in steps} == {1}


@pytest.mark.parametrize(("who", "resumes"), [("Ada", False), ("Bo", True)])
def test_only_a_persons_own_new_labels_make_tuning_start_again(
    trainable, ada, label, after_one_round, steps, who, resumes
):
    job = after_one_round(trainable, ada)
    trainable.jobs.interrupt()
    with pytest.raises(Cancelled):
        job.follow(silent)
    label(trainable, ada if who == "Ada" else who, 3)
    steps.clear()
    assert tune(trainable, "Ada").out_of_date == ()
    assert (steps[0].checkpoint is not None) == resumes


def test_cancelling_or_erasing_leaves_nothing_to_resume(trainable, ada, after_one_round):
    space = trainable
    folder = space.study.checkpoint_folder(ada.id)
    space.jobs.cancel(after_one_round(space, ada))
    assert not folder.exists()

    job = after_one_round(space, ada)
    space.jobs.interrupt()
    assert isinstance(job.outcome.exception(), Cancelled)
    assert folder.exists()
    people.erase(space.study, space.jobs, space.queues.histories, ada)
    assert not folder.exists()


def test_an_adapter_is_folded_for_download_and_plain_peft_reads_it_as_we_do(
    trainable, ada, label, toy, tmp_path, faulty
):
    import torch
    from peft import AutoPeftModelForCausalLM

    from fast_core.models.language_model import LanguageModel

    space = trainable
    folder = tmp_path / "ada"
    with pytest.raises(StudioError, match="Ada has no adapter yet, and there is no style model"):
        download(space, "Ada", folder)
    assert "adapter.zip" not in tune_tab(space, ada)

    Studio.within(space).teach()
    assert "adapter.zip" in tune_tab(space, ada)
    with mock.patch.object(
        space, "options", replace(space.options, server=Server(faulty.url, "sage"))
    ):
        assert "adapter.zip" in tune_tab(space, ada)
        assert Studio.within(space).generate("Ada", "Tea?", "adapter").route == "adapter"
    profile, card = download(space, "Ada", folder)
    assert (profile["made"], profile["labels"], profile["tuning"]["model"]) == ("folded", 20, toy)
    assert "has not been tuned" in card
    assert "shown by their picks" in card

    length = space.caches.scored.features[0]
    previews.set_sliders(space.study, ada, {length.key: 2.0})
    _, moved = download(space, "Ada", tmp_path / "moved")
    assert f"{length.high} (set by hand)" in moved.replace("\\", "")
    assert f"| Length | +2.00 | {length.high} | set by hand |" in moved
    assert length.low not in moved
    previews.reset_sliders(space.study, ada)

    whole = tmp_path / "whole"
    Studio.within(space).download("Ada", str(whole), merged=True)
    assert {"model.safetensors", "config.json", "tokenizer.json"} < {
        f.name for f in whole.iterdir()
    }
    prompt = Studio.within(space).prompt(ada.name)
    assert f'SYSTEM """{prompt}"""' in (whole / "Modelfile").read_text()
    # The toy is a Qwen3, which Ollama cannot read from safetensors.
    assert (whole / "Modelfile").read_text().startswith("FROM ./model.gguf\n")
    assert "--outfile model.gguf\nollama create" in (whole / "README.md").read_text()

    ours = LanguageModel(toy, replace(space.client().machine, device="cpu", dtype="float32"))
    inputs = ours.pad_left([ours.encode_prompt(ask("How do I make tea?"))])
    with torch.no_grad():
        base = ours.forward(None, **inputs).logits
        folded = ours.forward(ours.load_adapter(folder), **inputs).logits
        plain = AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        assert torch.allclose(plain(**inputs).logits, folded, atol=1e-5)
    assert not torch.allclose(base, folded, atol=1e-4)

    newcomer = people.join(space.study, "Bo")
    assert "adapter.zip" not in tune_tab(space, newcomer)
    label(space, newcomer, 1)
    with pytest.raises(StudioError, match="No clear taste"):
        download(space, "Bo", tmp_path / "bo")

    space.options = replace(space.options, model="another/model")
    with pytest.raises(StudioError, match="no style model has been trained for another/model"):
        download(space, "Ada", tmp_path / "another")


def test_an_adapter_stays_in_use_until_most_labels_are_newer_than_it(trainable, ada, label, brief):
    tune(trainable, "Ada", "paper")
    label(trainable, ada, 1, brief)
    tuning = adapters.latest(trainable.study, ada)
    assert (bool(tuning.out_of_date), tuning.superseded) == (True, False)
    label(trainable, ada, 20, brief)
    assert adapters.latest(trainable.study, ada).superseded
