"""LoRA adapters that only answer: several in one batch, or one merged into a model's weights.

The adapters are laid side by side along their rank, and a row's gates open its own part alone:

    y = Wx + B((Ax) ⊙ gates)

That is three operations a layer however many people there are, where peft's own mixed batches take
a few for each adapter. Training is still peft's.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from peft import PeftModel
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModelForCausalLM

from fast_core.data import Progress, Report

WEIGHTS_FILE = "adapter_model.safetensors"
CONFIG_FILE = "adapter_config.json"

WEIGHTS_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True, eq=False)
class LowRank:
    """An adapter's matrices by the path of their layer. `up` is B times LoRA's scale."""

    down: dict[str, Tensor]
    up: dict[str, Tensor]

    @classmethod
    def of(
        cls, peft_weights: Mapping[str, Tensor], scale: float, device: str, dtype: torch.dtype
    ) -> "LowRank":
        """Copy the weights, which have the names that they have in a PEFT folder."""
        down = {}
        up = {}
        for name, weight in peft_weights.items():
            path, _, matrix = name.removeprefix("base_model.model.").rpartition(".lora_")
            if matrix == "A.weight":
                down[path] = weight.detach().to(device, dtype, copy=True)
            else:
                up[path] = (scale * weight.detach().to(device)).to(dtype)
        return cls(down, up)

    @classmethod
    def read(cls, folder: Path, device: str, dtype: torch.dtype) -> "LowRank":
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        scale = config["lora_alpha"] / config["r"]
        return cls.of(load_file(folder / WEIGHTS_FILE), scale, device, dtype)

    @property
    def rank(self) -> int:
        return len(next(iter(self.down.values())))


@dataclass(frozen=True)
class Mixture:
    joined: LowRank
    gates: Tensor  # Rows × 1 × the joined rank.

    @classmethod
    def of(cls, adapters: Sequence[LowRank | None]) -> "Mixture":
        """Join the adapters of a batch's rows. None is the base model."""
        distinct = [adapter for adapter in dict.fromkeys(adapters) if adapter]
        # For each layer that any of them changes, one that does, to take its sizes from.
        models = {path: adapter for adapter in distinct for path in adapter.down}
        down = {}
        up = {}
        for path, model in models.items():
            matrices = [_matrices(adapter, path, like=model) for adapter in distinct]
            down[path] = torch.cat([a for a, _ in matrices])
            up[path] = torch.cat([b for _, b in matrices], dim=1)
            if down[path].is_cpu:  # There, so small a product is thrice as fast in fp32, by rows.
                down[path] = down[path].float()
                up[path] = up[path].float().T.contiguous().T

        owners = [adapter for adapter in distinct for _ in range(adapter.rank)]
        gates = torch.tensor([[[owner is adapter for owner in owners]] for adapter in adapters])
        return cls(LowRank(down, up), gates.to(next(iter(down.values()), gates)))

    def of_rows(self, rows: Sequence[int]) -> "Mixture":
        return replace(self, gates=self.gates[list(rows)])

    @contextmanager
    def applied(self, layers: Mapping[str, torch.nn.Module]) -> Iterator[None]:
        with ExitStack() as hooks:
            for path in self.joined.down:
                hooks.enter_context(layers[path].register_forward_hook(partial(self._add, path)))
            yield

    def _add(self, path: str, _layer: object, inputs: tuple[Tensor], output: Tensor) -> None:
        down, up = self.joined.down[path], self.joined.up[path]
        low = (inputs[0].to(down.dtype) @ down.T) * self.gates
        if output.dtype == low.dtype:
            output.view(-1, output.shape[-1]).addmm_(low.flatten(0, -2), up.T)
        else:
            output += low @ up.T


def _matrices(adapter: LowRank, path: str, like: LowRank) -> tuple[Tensor, Tensor]:
    """The adapter's A and B at this layer, which are zero if it leaves the layer alone."""
    if path in adapter.down:
        return adapter.down[path], adapter.up[path]
    down = like.down[path]
    up = like.up[path]
    return down.new_zeros(adapter.rank, down.shape[1]), up.new_zeros(len(up), adapter.rank)


def merge(name: str, adapter: Path, folder: Path, report: Report) -> None:
    """The model is read anew onto the CPU, so the one that is answering stays as it is."""
    report(Progress("Merging the adapter into the model"))
    base = AutoModelForCausalLM.from_pretrained(
        name, dtype="auto", use_safetensors=True, local_files_only=True, trust_remote_code=False
    )
    PeftModel.from_pretrained(base, adapter).merge_and_unload().save_pretrained(folder)

    # The publisher's own configuration and tokeniser. transformers would write them in its newest
    # form, and Ollama would then miss settings such as the base of the position encoding.
    source = Path(name)
    if not source.is_dir():
        source = Path(str(try_to_load_from_cache(name, "config.json"))).parent
    for file in source.iterdir():
        if file.suffix in (".json", ".jinja", ".model", ".txt") and file.name != WEIGHTS_INDEX:
            shutil.copyfile(file, folder / file.name)
