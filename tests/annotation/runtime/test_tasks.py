import subprocess
import sys
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from annotation.runtime import tasks, wire
from annotation.runtime.worker import Call
from fast_core.comparison.plans import PLANS, Case, Pick, Setting
from fast_core.data import Decoding, Question, Response, ask
from fast_core.models.engine import Server
from fast_core.scoring.measured import MEASURED
from fast_core.scoring.scale import Scale
from fast_core.tuning.planning import TuningPlan
from fast_core.tuning.presets import PRESETS, TrainingPrompt
from fast_core.tuning.ranking import RewardModel
from fast_core.tuning.skipping import SkippingReward
from fast_core.tuning.style_model import TrainingSet

PROMPT = ask("Tea?")
FEATURES = tuple(MEASURED[:2])
RESPONSES = [Response(PROMPT, "Yes."), Response(PROMPT, "No.")]
REWARD = RewardModel(FEATURES, Scale(np.zeros(2), np.ones(2)), np.array([1.0, -1.0]), "embedder")
TRAINING = [TrainingPrompt(PROMPT, "Yes.")]
SETTING = Setting("model", "embedder", PLANS["smoke"].effort, seed=1)
CASE = Case(
    SETTING,
    [Pick(PROMPT, ("Yes.", "No."), 0)],
    [Question(PROMPT, ())],
    SkippingReward(REWARD, np.eye(2)),
    TRAINING,
)
WRITE = tasks.Write("model", [(PROMPT, "ada"), (PROMPT, None), (PROMPT, "bo")], Decoding(), 1)
TUNE = tasks.Tune(TuningPlan("model", REWARD, TRAINING, PRESETS["quick"], seed=1), None, "new")
MERGE = tasks.Merge("model", "ada", "new")
WITHOUT_FOLDERS = [
    tasks.DescribeMachine(),
    tasks.MeasureSpeed("model", "model", 1.0),
    tasks.DescribeEngine("model"),
    tasks.Embed("model", ["Yes."]),
    tasks.Judge(FEATURES, RESPONSES),
    tasks.Choose("model", ["One or two?"], 2),
    tasks.MeasureContext("model"),
    tasks.Complete("model", "Name one.", 8),
    tasks.MeasurePrompt("model", PROMPT, 5),
    tasks.SampleMany("model", [PROMPT], Decoding(), 1),
    tasks.BestOf("model", PROMPT, REWARD, 4, Decoding(), 1),
    tasks.RateAnswers(REWARD, RESPONSES),
    tasks.RunMethod("sft", CASE),
]
TEACH = tasks.TrainStyleModel(
    TrainingSet("model", (1, 2), RESPONSES, np.eye(2), epochs=2), 1, 2, "ada", "new"
)
EVERY_TASK = [WRITE, TUNE, TEACH, MERGE, *WITHOUT_FOLDERS]
MOVED = {"ada": "node/0", "bo": "node/1", "new": "node/2", "model": "node/3"}


def name_of(task):
    return type(task).__name__


def assert_same(value, expected):
    """Compare types and values all the way down, which `==` cannot do past an array."""
    assert type(value) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(value, field.name), getattr(expected, field.name))
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(value, expected, strict=True)
    elif isinstance(expected, list | tuple):
        for item, expected_item in zip(value, expected, strict=True):
            assert_same(item, expected_item)
    else:
        assert value == expected


def test_every_kind_of_task_has_an_example_here():
    assert {type(task) for task in EVERY_TASK} == set(tasks.Task.__subclasses__())


@pytest.mark.parametrize("task", EVERY_TASK, ids=name_of)
def test_a_task_survives_the_wire(task):
    call = Call(task, priority=2, server=Server("http://127.0.0.1/v1", "sage", "key"))
    assert_same(wire.loads(wire.dumps(call)), call)


def test_writing_moves_its_adapters_and_nothing_else():
    assert WRITE.folders() == ["ada", "bo"]
    requests = [(PROMPT, "node/0"), (PROMPT, None), (PROMPT, "node/1")]
    assert WRITE.with_folders(MOVED) == replace(WRITE, requests=requests)


def test_tuning_moves_its_new_adapter_and_nothing_else():
    assert TUNE.folders() == ["new"]
    assert_same(TUNE.with_folders(MOVED), replace(TUNE, folder="node/2"))


def test_a_later_step_of_refining_moves_its_start_and_its_checkpoint_too():
    def later_step(start, checkpoint, folder):
        return tasks.Tune(replace(TUNE.plan, start=start), checkpoint, folder)

    task = later_step("ada", "bo", "new")
    assert task.folders() == ["ada", "bo", "new"]
    assert_same(task.with_folders(MOVED), later_step(*map(MOVED.get, task.folders())))


def test_teaching_moves_both_its_checkpoints():
    assert TEACH.folders() == ["ada", "new"]
    assert_same(TEACH.with_folders(MOVED), replace(TEACH, start="node/0", end="node/2"))


def test_merging_moves_its_adapter_and_its_model():
    assert MERGE.folders() == ["ada", "new"]
    assert MERGE.with_folders(MOVED) == replace(MERGE, adapter="node/0", folder="node/2")


@pytest.mark.parametrize("task", WITHOUT_FOLDERS, ids=name_of)
def test_no_other_task_has_a_folder_to_move(task):
    assert task.folders() == []
    assert_same(task.with_folders(MOVED), task)


@pytest.mark.slow
def test_the_web_process_builds_every_task_without_importing_torch(pytestconfig):
    program = """
import sys
import app, annotation.cli.main, annotation.cli.serving, annotation.pages.server
from annotation.runtime import wire
print(len(wire.loads(sys.stdin.read())), "torch" in sys.modules)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=wire.dumps(EVERY_TASK), cwd=pytestconfig.rootpath
    )
    assert printed.decode().split() == [str(len(EVERY_TASK)), "False"]
