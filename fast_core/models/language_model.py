"""One loaded chat model with any number of LoRA adapters. It knows nothing of rewards or people."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, DynamicLayer

from fast_core.data import Machine, Message, Prompt
from fast_core.errors import StudioError
from fast_core.models import cpu_kernels
from fast_core.models.memory import MemoryBudget

EXCHANGES_KEPT = 2  # Of a conversation that is too long for the model.


class LanguageModel:
    def __init__(self, name: str, machine: Machine, local_files_only: bool = False) -> None:
        self.name, self.device = name, machine.device
        options = {"local_files_only": local_files_only, "trust_remote_code": False}
        self.tokenizer = AutoTokenizer.from_pretrained(name, **options)
        if not self.tokenizer.chat_template:
            raise StudioError(f"The model {name} has no chat template. Choose an instruction-tuned model.")
        self.network = AutoModelForCausalLM.from_pretrained(
            name, dtype=getattr(torch, machine.dtype), use_safetensors=True, **options
        ).to(self.device)
        self.network.requires_grad_(False)
        cpu_kernels.speed_up(self.network)
        self.context: int = getattr(self.network.config, "max_position_embeddings", 4096)
        # Windowed and recurrent layers cannot be told what to attend to, so such a model reads texts one by one.
        layers = DynamicCache(config=self.network.config).layers
        self.shares_prefixes = all(type(layer) is DynamicLayer for layer in layers)
        self.memory_budget = self._estimate_memory_budget()
        declared = self.network.generation_config.eos_token_id
        declared = declared if isinstance(declared, list) else [declared]
        self.stop_ids = {self.tokenizer.eos_token_id, *declared} - {None}
        self.end_of_turn = self._find_end_of_turn()
        markers = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        self._peft: Any = None
        self._active: str | None = None

    def _estimate_memory_budget(self) -> MemoryBudget:
        config, size = self.network.config.get_text_config(), self.network.dtype.itemsize
        width, layers, heads = config.hidden_size, config.num_hidden_layers, config.num_attention_heads
        cached = 2 * getattr(config, "num_key_value_heads", heads) * (getattr(config, "head_dim", 0) or width // heads)
        trained = 40 * width * layers * size + 12 * config.vocab_size  # A rough figure; `MemoryBudget.attempt` corrects it.
        return MemoryBudget(self.device, cached * layers * size, trained)

    def _find_end_of_turn(self) -> int:
        """The stop token that the chat template puts after an answer, which need not be its EOS."""
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "ANSWER"}]
        tail = self.tokenizer.apply_chat_template(turns, tokenize=False).rpartition("ANSWER")[2]
        ends = [token for token in self._ids(tail) if token in self.stop_ids]
        return ends[0] if ends else self.tokenizer.eos_token_id

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _defuse(self, text: str) -> str:
        """Break up control tokens, so that a text cannot end its own turn."""
        return self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def encode(self, text: str) -> list[int]:
        return self._ids(self._defuse(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True)

    def shorten(self, text: str, limit: int) -> str:
        """The text itself if it fits in `limit` tokens, else its start and its end."""
        tokens = self.encode(text)
        if len(tokens) <= limit:
            return text
        return f"{self.decode(tokens[: limit // 2])} […] {self.decode(tokens[-(limit // 2) :])}"

    def encode_prompt(self, prompt: Prompt, opening: str = "") -> list[int]:
        """The conversation up to the answer's first token, or up to the end of its given `opening`."""
        turns = [{"role": turn.role, "content": self._defuse(turn.content)} for turn in prompt]
        text = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return self._ids(text + opening)

    def fit_prompt(self, prompt: Prompt, limit: int) -> Prompt:
        """Cut a conversation to about `limit` tokens: old exchanges go, then the middles of the longest turns."""
        if sum(len(self.encode(turn.content)) for turn in prompt) <= limit:
            return prompt
        starts = [i for i, turn in enumerate(prompt) if turn.role == "user"][-EXCHANGES_KEPT:]
        kept = [turn for i, turn in enumerate(prompt) if turn.role == "system" or i >= min(starts, default=0)]
        sizes = sorted(len(self.encode(turn.content)) for turn in kept)
        # Short turns stay whole, and the long ones share what is left.
        share = max((limit - sum(sizes[:i])) // (len(sizes) - i) for i in range(len(sizes)))
        return tuple(Message(turn.role, self.shorten(turn.content, max(share, 8))) for turn in kept)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, device=self.device)

    def pad_left(self, rows: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        width = max(map(len, rows))
        ids = torch.tensor([[self.end_of_turn] * (width - len(row)) + list(row) for row in rows])
        # The mask comes from lengths: the padding token is also the one that ends an answer.
        mask = (torch.arange(width) >= torch.tensor([[width - len(row)] for row in rows])).long()
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
        return {name: tensor.to(self.device) for name, tensor in inputs.items()}

    def forward(self, adapter: str | None, **inputs: Any) -> Any:
        """Every pass names its adapter, so interleaved work never runs under someone else's."""
        if adapter != self._active:
            self._activate(adapter)
        return self.network(**inputs)

    def _activate(self, adapter: str | None) -> None:
        if adapter is None:
            self._peft.base_model.disable_adapter_layers()
        else:
            self._peft.base_model.enable_adapter_layers()
            self._peft.set_adapter(adapter)
        self._active = adapter

    def new_adapter(self, rank: int, seed: int) -> str:
        torch.manual_seed(seed)
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=self._linear(), task_type="CAUSAL_LM")
        name = f"a{uuid.uuid4().hex}"
        if self._peft is None:
            self._peft = get_peft_model(self.network, config, adapter_name=name)
        else:
            self._peft.add_adapter(name, config)
        self._activate(name)
        return name

    @contextmanager
    def fresh_adapter(self, rank: int, seed: int) -> Iterator[str]:
        adapter = self.new_adapter(rank, seed)
        try:
            yield adapter
        finally:
            self.drop_adapter(adapter)

    def _linear(self) -> list[str]:
        """The names of all linear layers but the output, whether or not an adapter wraps them yet."""
        output = self.network.get_output_embeddings()
        return sorted(
            {
                path.removesuffix(".base_layer").rpartition(".")[2]
                for path, module in self.network.named_modules()
                if isinstance(module, torch.nn.Linear) and module is not output and ".lora_" not in path
            }
        )

    def load_adapter(self, folder: Path) -> str:
        try:  # Checked first: peft would fall back to a pickle, and a failure midway leaves its layers behind.
            with safe_open(folder / "adapter_model.safetensors", "pt"):
                LoraConfig.from_json_file(folder / "adapter_config.json")
        except (OSError, ValueError, SafetensorError):
            raise StudioError(f"The adapter {folder.name} is missing or damaged. Tune again.") from None
        name = f"a{uuid.uuid4().hex}"
        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self.network, folder, adapter_name=name)
        else:
            self._peft.load_adapter(folder, adapter_name=name)
        self._activate(name)
        return name

    def adapter_parameters(self, adapter: str) -> list[torch.nn.Parameter]:
        return [value for path, value in self.network.named_parameters() if f".{adapter}." in path]

    def save_adapter(self, adapter: str, folder: Path) -> None:
        """Write a standard PEFT folder."""
        self._peft.save_pretrained(folder, selected_adapters=[adapter], save_embedding_layers=False)
        for file in (folder / adapter).iterdir():
            file.rename(folder / file.name)
        (folder / adapter).rmdir()
        (folder / "README.md").unlink(missing_ok=True)  # peft's model card is an unfilled template.

    def drop_adapter(self, adapter: str) -> None:
        others = [name for name in self._peft.peft_config if name != adapter]
        if others:
            self._activate(others[0])
            self._peft.delete_adapter(adapter)
        else:
            self.network = self._peft.unload()
            self._peft = self._active = None
