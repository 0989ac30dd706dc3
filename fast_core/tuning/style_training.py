"""Train the style model: one LoRA whose rank components are gated by a response's own scores c.

    y = Wx + 2·B((Ax) ⊙ (1 + cG))

A, B and G are trained by SFT on the study's responses. Training goes in stretches, each from the
last one's folder, so that it can be stopped and taken up again.
"""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from fast_core.data import Progress, Report, Sample
from fast_core.models.language_model import LanguageModel
from fast_core.tuning import training
from fast_core.tuning.style_model import LAYERS, OPTIMISER_FILE, RANK, WEIGHTS_FILE, TrainingSet
from fast_core.tuning.training import Example, answer_tokens

RATE = 1e-3
GATE_SPREAD = 1.7  # The standard deviation of cG at the start, however many features there are.
LONGEST_TOKENS = 768


class _GatedAdapter:
    """Adds the gates to a fresh LoRA adapter. `scores` is the c of the next pass."""

    def __init__(self, model: LanguageModel, adapter: str, feature_count: int) -> None:
        self.scores = torch.zeros(feature_count, device=model.device)
        self.parameters: dict[str, torch.nn.Parameter] = {}
        for path, layer in model.network.named_modules():
            if adapter in getattr(layer, "lora_A", ()):
                spread = GATE_SPREAD / math.sqrt(feature_count)
                gates = spread * torch.randn(feature_count, RANK)
                self.parameters[f"{path}.G"] = torch.nn.Parameter(gates.to(model.device))
                self.parameters[f"{path}.A"] = layer.lora_A[adapter].weight
                self.parameters[f"{path}.B"] = layer.lora_B[adapter].weight
                # The hook goes when the adapter is dropped, with the module that it is on.
                layer.lora_A[adapter].register_forward_hook(partial(self._gate, f"{path}.G"))

    def _gate(self, name: str, _module: object, _inputs: object, ax: torch.Tensor) -> torch.Tensor:
        return ax * (1 + self.scores @ self.parameters[name]).to(ax.dtype)


def train(
    model: LanguageModel,
    training_set: TrainingSet,
    steps: range,
    start: Path | None,
    end: Path,
    report: Report,
) -> None:
    """Take these training steps from the state in the folder `start`, and write that of `end`."""
    with model.fresh_adapter(RANK, seed=0, layers=LAYERS) as adapter:
        gated = _GatedAdapter(model, adapter, len(training_set.feature_keys))
        parameters = list(gated.parameters.values())
        optimiser = training.Optimiser(parameters, RATE, model.fp16)
        if start:
            _load(gated, optimiser.adamw, start)

        def compute_gradient(rows: Sequence[int], progress: Progress) -> None:
            optimiser.adamw.zero_grad()
            # One at a time, as even a shared prompt reads differently under each c.
            for row in rows:
                report(progress)
                gated.scores = model.tensor(training_set.z[row])
                [[output]] = training.forward(model, adapter, [_example(model, training_set, row)])
                optimiser.backward(training.imitation(output) / len(rows))

        batches = training_set.batches()
        for step in steps:
            progress = Progress("Training the style model", step, training_set.steps)
            model.memory_budget.attempt(partial(compute_gradient, batches[step], progress))
            optimiser.step(share_done=step / training_set.steps)
        _save(gated, optimiser.adamw if steps.stop < training_set.steps else None, end)


def _example(model: LanguageModel, training_set: TrainingSet, row: int) -> Example:
    response = training_set.responses[row]
    answer = answer_tokens(model, Sample(response.text, finished=True), LONGEST_TOKENS)
    return Example(model.encode_prompt(response.prompt), (answer,))


def _save(gated: _GatedAdapter, optimiser: torch.optim.Optimizer | None, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: value.detach().float() for name, value in gated.parameters.items()}
    save_file(weights, folder / WEIGHTS_FILE)
    if optimiser:
        moments = {
            f"{name}/{moment}": value
            for name, parameter in gated.parameters.items()
            for moment, value in optimiser.state[parameter].items()
        }
        save_file(moments, folder / OPTIMISER_FILE)


def _load(gated: _GatedAdapter, optimiser: torch.optim.Optimizer, folder: Path) -> None:
    device = str(gated.scores.device)
    for name, value in load_file(folder / WEIGHTS_FILE, device).items():
        gated.parameters[name].data.copy_(value)
    for key, value in load_file(folder / OPTIMISER_FILE, device).items():
        name, moment = key.split("/")
        optimiser.state[gated.parameters[name]][moment] = value
