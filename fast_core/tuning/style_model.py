"""The style model, as far as it needs no torch: its training set, and folding an adapter from it.

It is trained on the study's responses, each with its own standardised scores c, and on nobody's
labels. For a fixed c its gates are constants, so B·diag(gates) is an ordinary LoRA's B.
"""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from fast_core.data import Response, content_id, response_id
from fast_core.features import Feature
from fast_core.models.targets import target_modules
from fast_core.tuning.planning import ScoredResponses
from fast_core.tuning.ranking import steerable

VERSION = 1  # Part of a style model's key. Raise it when training changes.
FEWEST_RESPONSES = 96
MOST_CHARACTERS = 80_000  # Of prompts and responses together. It bounds training's time.
LONGEST_CHARACTERS = 2_000  # Of one prompt with its response.
EPOCHS = 2
BATCH_SIZE = 2
STEPS_PER_SAVE = 16

# In training the gates' constant is 1, which carries the manner of the study's own writers. All of
# it would make every answer as short and as full of lists as theirs, and none of it rambles.
STUDY_SHARE = 0.4
RANK = 16
LAYERS = ("down_proj", "o_proj", "q_proj", "v_proj")
WEIGHTS_FILE = "style_model.safetensors"
OPTIMISER_FILE = "optimiser.safetensors"


@dataclass(frozen=True)
class TrainingSet:
    model: str
    feature_keys: tuple[int, ...]
    responses: Sequence[Response]
    z: np.ndarray  # A row per response, and a column per key.
    epochs: int

    @property
    def key(self) -> str:
        """Names the style model that this makes. With any other training set, it is out of date."""
        ids = [response_id(response) for response in self.responses]
        return f"{content_id(VERSION, self.model, self.feature_keys, ids, self.epochs):016x}"

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.responses) / BATCH_SIZE)

    def batches(self) -> list[list[int]]:
        """The rows of every training step, in order."""
        batches = []
        for epoch in range(self.epochs):
            rows = random.Random(epoch).sample(range(len(self.responses)), len(self.responses))
            batches += [rows[i : i + BATCH_SIZE] for i in range(0, len(rows), BATCH_SIZE)]
        return batches


def style_columns(features: Sequence[Feature]) -> list[int]:
    """The features that a style model is conditioned on."""
    return [column for column, feature in enumerate(features) if steerable(feature)]


def _size(response: Response) -> int:
    return len(response.text) + sum(len(turn.content) for turn in response.prompt)


def training_rows(study: ScoredResponses) -> list[int]:
    """Choose the responses to train on: whole questions, in the study's order, while they fit.

    Responses to one prompt differ in style alone, which is what the model has to learn.
    """
    rows: list[int] = []
    characters = 0
    asked = np.flatnonzero(study.asked)
    for row in asked[np.argsort(study.owner[asked], kind="stable")].tolist():
        response = study.responses[row]
        if response.text.strip() and _size(response) <= LONGEST_CHARACTERS:
            characters += _size(response)
            if characters > MOST_CHARACTERS and len(rows) >= FEWEST_RESPONSES:
                break
            rows.append(row)
    return rows


def training_set_from(
    study: ScoredResponses, rows: list[int], features: Sequence[Feature], z: np.ndarray, model: str
) -> TrainingSet | None:
    """Gather the training set from the `training_rows`, or return None if they are too few."""
    columns = style_columns(features)
    if len(rows) < FEWEST_RESPONSES or not columns:
        return None
    return TrainingSet(
        model=model,
        feature_keys=tuple(features[column].key for column in columns),
        responses=[study.responses[row] for row in rows],
        z=z[np.ix_(rows, columns)],
        epochs=EPOCHS,
    )


def fold(style_model: Path, base_model: str, target: np.ndarray, folder: Path) -> None:
    """Write a standard PEFT folder."""
    weights = load_file(style_model / WEIGHTS_FILE)
    paths = [name.removesuffix(".G") for name in weights if name.endswith(".G")]
    folded = {}
    for path in paths:
        gates = STUDY_SHARE + target.astype(np.float32) @ weights[f"{path}.G"]
        folded[f"base_model.model.{path}.lora_A.weight"] = weights[f"{path}.A"]
        folded[f"base_model.model.{path}.lora_B.weight"] = weights[f"{path}.B"] * gates
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base_model,
        "r": RANK,
        "lora_alpha": 2 * RANK,
        "target_modules": target_modules(paths),
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(folded, folder / "adapter_model.safetensors", metadata={"format": "pt"})
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))
