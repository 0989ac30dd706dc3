"""One loaded chat model with any number of LoRA adapters."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, DynamicLayer

from fast_core.data import Machine, Message, Prompt, ask
from fast_core.errors import StudioError
from fast_core.models.adapters import CONFIG_FILE, WEIGHTS_FILE, LowRank, Mixture
from fast_core.models.device import MemoryBudget
from fast_core.models.engine import CutsToFit
from fast_core.models.recent import Recent
from fast_core.models.targets import target_modules

MARK = "MARK"
# Granite's and Llama's templates write today's date into the prompt. Then no answer could be
# repeated tomorrow, and an adapter would answer under another prompt than it was trained on.
FIXED_DATE = datetime(2025, 1, 1)
TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")

RESIDENT_ADAPTERS = 16

# What a pass runs under: an adapter that can be trained, by name; some that only answer; or none.
Adapter = str | Mixture | None


def alternating(prompt: Prompt) -> Prompt:
    """The same words as turns of the user and the assistant alone, starting with the user."""
    turns: list[Message] = []
    for turn in prompt:
        role = "assistant" if turn.role == "assistant" and turns else "user"
        if turns and turns[-1].role == role:
            turns[-1] = Message(role, f"{turns[-1].content}\n\n{turn.content}")
        else:
            turns.append(Message(role, turn.content))
    return tuple(turns)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._template = TODAY.sub(
            lambda call: repr(FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template()
        )
        try:  # Some refuse a system turn, and some drop it without a word.
            self._takes_system = MARK in self._applied((Message("system", MARK), *ask("?")))
        except TemplateError:
            self._takes_system = False

    def _applied(self, prompt: Prompt, for_an_answer: bool = True) -> str:
        turns = [{"role": turn.role, "content": turn.content} for turn in prompt]
        return self._tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=for_an_answer,
            enable_thinking=False,
            chat_template=self._template,
        )

    def up_to_the_answer(self, prompt: Prompt) -> str:
        has_system = any(turn.role == "system" for turn in prompt)
        forms = [prompt] if self._takes_system or not has_system else []
        for form in [*forms, alternating(prompt)]:
            try:
                return self._applied(form)
            except TemplateError as error:
                refusal = error
        raise StudioError(f"The model's chat template refuses this conversation: {refusal}")

    def after_an_answer(self) -> str:
        exchange = (*ask("?"), Message("assistant", MARK))
        return self._applied(exchange, for_an_answer=False).rpartition(MARK)[2]


class LanguageModel(CutsToFit):
    def __init__(self, name: str, machine: Machine, local_files_only: bool = False) -> None:
        self.name = name
        self.device = machine.device
        options = {"local_files_only": local_files_only, "trust_remote_code": False}
        self.tokenizer = AutoTokenizer.from_pretrained(name, **options)
        if not self.tokenizer.chat_template:
            raise StudioError(
                f"The model {name} has no chat template. Choose an instruction-tuned model."
            )
        self.dtype = machine.dtype
        self.network = self._load_network(options)
        if self.fp16 and self._overflows():
            self.dtype = "bfloat16"  # An older card only emulates it, but it has fp32's range.
            del self.network  # The card may not hold both.
            self.network = self._load_network(options)
        # cuDNN plans attention anew for every length, which made training three times as slow.
        torch.backends.cuda.enable_cudnn_sdp(False)

        text_config = self.network.config.get_text_config()
        self.context: int = getattr(text_config, "max_position_embeddings", 4096)
        # Windowed and recurrent layers take no tree mask, so such a model reads texts one by one.
        layers = DynamicCache(config=self.network.config).layers
        self.shares_prefixes = all(type(layer) is DynamicLayer for layer in layers)
        self.memory_budget = self._estimate_memory_budget()
        self._template = ChatTemplate(self.tokenizer)
        self.end_of_turn = self._find_end_of_turn()
        self.stop_ids = self._find_stop_ids()
        self._control_tokens = self._find_control_tokens()
        self._layers = self._find_linear_layers()
        self._resident = Recent(RESIDENT_ADAPTERS)
        self._peft: Any = None
        self._active_adapter: str | None = None

    @property
    def fp16(self) -> bool:
        return self.dtype == "float16"

    def _load_network(self, options: dict[str, bool]) -> Any:
        network = AutoModelForCausalLM.from_pretrained(
            self.name, dtype=getattr(torch, self.dtype), use_safetensors=True, **options
        )
        return network.to(self.device).requires_grad_(False)

    def _overflows(self) -> bool:
        """Whether the activations are too large for the format, as Gemma 3's are for fp16."""
        trial = self.tokenizer("Rivers run to the sea.", return_tensors="pt")["input_ids"]
        return not self.network(input_ids=trial.to(self.device)).logits.isfinite().all()

    def _estimate_memory_budget(self) -> MemoryBudget:
        config = self.network.config.get_text_config()
        key_value_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = (
            getattr(config, "head_dim", 0) or config.hidden_size // config.num_attention_heads
        )
        bytes_across_layers = config.num_hidden_layers * self.network.dtype.itemsize
        # Rough figures, which `MemoryBudget.attempt` corrects.
        activation_bytes = 40 * config.hidden_size * bytes_across_layers
        logit_bytes = 12 * config.vocab_size
        return MemoryBudget(
            self.device,
            cached_token_bytes=2 * key_value_heads * head_size * bytes_across_layers,
            trained_token_bytes=activation_bytes + logit_bytes,
        )

    def _find_linear_layers(self) -> dict[str, torch.nn.Linear]:
        """Those that read text, by path: not the output layer, nor a tower for images or sound."""
        reading_text = set(self.network.get_decoder().modules())
        reading_text.discard(self.network.get_output_embeddings())
        return {
            path: module
            for path, module in self.network.named_modules()
            if isinstance(module, torch.nn.Linear) and module in reading_text
        }

    def _find_stop_ids(self) -> set[int]:
        declared = self.network.generation_config.eos_token_id
        if not isinstance(declared, list):
            declared = [declared]
        return {self.end_of_turn, self.tokenizer.eos_token_id, *declared} - {None}

    def _find_end_of_turn(self) -> int:
        """The control token that the template puts after an answer, declared as an end or not."""
        added = self.tokenizer.added_tokens_decoder
        after_answer = self._ids(self._template.after_an_answer())
        ends = [token for token in after_answer if token in added and added[token].special]
        return ends[0] if ends else self.tokenizer.eos_token_id

    def _find_control_tokens(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        escaped = [re.escape(token.content) for token in added if token.special]
        return re.compile("|".join(escaped) or "(?!)")  # With none, a pattern that never matches.

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _defuse(self, text: str) -> str:
        """Break up control tokens, so that a text cannot end its own turn."""
        return self._control_tokens.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def encode(self, text: str) -> list[int]:
        return self._ids(self._defuse(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True)

    def encode_prompt(self, prompt: Prompt, opening: str = "") -> list[int]:
        """Encode a conversation up to where the answer starts, and then the answer's `opening`."""
        defused = tuple(Message(turn.role, self._defuse(turn.content)) for turn in prompt)
        return self._ids(self._template.up_to_the_answer(defused) + opening)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        dtype = torch.float32 if values.dtype == np.float64 else None  # MPS has no float64.
        return torch.as_tensor(values, dtype=dtype).to(self.device)

    def pad_left(self, rows: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        """The network's inputs for a left-padded batch."""
        width = max(map(len, rows))
        ids = torch.full((len(rows), width), self.end_of_turn)
        # The mask comes from lengths: the padding token is also the one that ends an answer.
        mask = torch.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, width - len(row) :] = torch.tensor(row)
            mask[index, width - len(row) :] = 1
        return {
            "input_ids": ids.to(self.device),
            "attention_mask": mask.to(self.device),
            "position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0).to(self.device),
        }

    def forward(self, adapter: Adapter, **inputs: Any) -> Any:
        """Run the network under this adapter, or under none.

        Every pass names its adapter, so interleaved work never runs under someone else's.
        """
        name = adapter if isinstance(adapter, str) else None
        if name != self._active_adapter:
            self._activate(name)
        with ExitStack() as settings:
            if isinstance(adapter, Mixture):
                settings.enter_context(adapter.applied(self._layers))
            elif name and self.network.dtype != torch.float32 and self.device != "mps":
                # The adapter's weights stay in fp32, and its products are as narrow as the rest.
                settings.enter_context(torch.autocast(self.device, self.network.dtype))
                settings.enter_context(disable_input_dtype_casting(self.network))
            return self.network(**inputs)

    def _activate(self, adapter: str | None) -> None:
        if adapter is None:
            self._peft.base_model.disable_adapter_layers()
        else:
            self._peft.base_model.enable_adapter_layers()
            self._peft.set_adapter(adapter)
        self._active_adapter = adapter

    def new_adapter(self, rank: int, seed: int, layers: Sequence[str] = ()) -> str:
        """Add an untrained LoRA adapter, and return its name.

        It goes on the linear layers with these names if the model has them all, else on every one.
        """
        torch.manual_seed(seed)
        name_of = {path: path.rpartition(".")[2] for path in self._layers}
        has_them = layers and set(layers) <= set(name_of.values())
        paths = [path for path, name in name_of.items() if name in layers or not has_them]
        config = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules=target_modules(paths),
            task_type="CAUSAL_LM",
        )
        name = f"a{uuid.uuid4().hex}"
        if self._peft is None:
            self._peft = get_peft_model(self.network, config, adapter_name=name)
        else:
            self._peft.add_adapter(name, config)
        self._activate(name)
        return name

    @contextmanager
    def fresh_adapter(self, rank: int, seed: int, layers: Sequence[str] = ()) -> Iterator[str]:
        """A `new_adapter` that is dropped when the block ends."""
        adapter = self.new_adapter(rank, seed, layers)
        try:
            yield adapter
        finally:
            self.drop_adapter(adapter)

    def copy_adapter(self, adapter: str) -> LowRank:
        """The adapter as it stands, to answer with."""
        config = self._peft.peft_config[adapter]
        weights = get_peft_model_state_dict(
            self._peft, adapter_name=adapter, save_embedding_layers=False
        )
        return LowRank.of(weights, config.lora_alpha / config.r, self.device, self.network.dtype)

    def resident_adapter(self, folder: Path) -> LowRank:
        """The adapter in a PEFT folder, to answer with. The latest few stay on the device."""
        _check_adapter(folder)
        key = (folder, (folder / WEIGHTS_FILE).stat().st_mtime_ns)
        [adapter] = self._resident.values(
            [key], lambda _: [LowRank.read(folder, self.device, self.network.dtype)]
        )
        return adapter

    def load_adapter(self, folder: Path) -> str:
        """Add the adapter in a PEFT folder, to train it further, and return its name."""
        _check_adapter(folder)
        name = f"a{uuid.uuid4().hex}"
        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self.network, folder, adapter_name=name)
        else:
            self._peft.load_adapter(folder, adapter_name=name)
        self._activate(name)
        return name

    def adapter_parameters(self, adapter: str) -> list[torch.nn.Parameter]:
        return [
            parameter
            for path, parameter in self.network.named_parameters()
            if f".{adapter}." in path
        ]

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
            self._peft = None
            self._active_adapter = None


def _check_adapter(folder: Path) -> None:
    """Without this peft would fall back to a pickle, and failing midway leaves layers behind."""
    try:
        with safe_open(folder / WEIGHTS_FILE, "pt"):
            LoraConfig.from_json_file(folder / CONFIG_FILE)
    except (OSError, ValueError, SafetensorError):
        raise StudioError(f"The adapter {folder.name} is missing or damaged. Tune again.") from None
