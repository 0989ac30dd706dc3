"""The baseline reward: a text encoder with a scalar head, fine-tuned on one person's picks."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoTokenizer

from fast_core.comparison.plans import Pick, Setting
from fast_core.data import Progress, Report, Response, prompt_text, silent
from fast_core.models.device import MemoryBudget
from fast_core.scoring.scorers import Backend
from fast_core.tuning import training
from fast_core.tuning.training import Schedule, optimise

WHOLE_RATE = 1e-4
LORA_RATE = 1e-3
HEAD_RATE = 5e-3
BATCH_SIZE = 4
TEXTS_PER_PASS = 8
MOST_TOKENS = 384


class TunedReward:
    """A `Reward` that is trained as it is made: all its weights, or with `lora` an adapter."""

    def __init__(
        self, setting: Setting, picks: Sequence[Pick], *, lora: bool, device: str, report: Report
    ) -> None:
        self.embedder = setting.embedder
        self._device = device
        self._rate = LORA_RATE if lora else WHOLE_RATE

        torch.manual_seed(setting.seed)
        # The study's embedder is on disk by now: it has scored the responses.
        options = {"local_files_only": True, "trust_remote_code": False}
        self._tokenizer = AutoTokenizer.from_pretrained(setting.embedder, **options)
        network = AutoModel.from_pretrained(
            setting.embedder, dtype=torch.float32, use_safetensors=True, **options
        )
        self._head = torch.nn.Linear(network.config.hidden_size, 1, bias=False, device=device)
        torch.nn.init.zeros_(self._head.weight)
        if lora:
            config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
            network = get_peft_model(network, config)
        self._network = network.to(device)

        trained = [self._head.weight]
        trained += [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.parameters = sum(parameter.numel() for parameter in trained)
        schedule = Schedule(
            epochs=setting.effort.reward_epochs,
            batch_size=BATCH_SIZE,
            rate=self._rate,
            seed=setting.seed,
        )
        # A pass is always one pick, so the budget sizes nothing. It words running out of memory.
        memory_budget = MemoryBudget(device, cached_token_bytes=1, trained_token_bytes=1)
        optimise(trained, picks, self._losses, schedule, memory_budget, report)

    def _losses(self, batch: Sequence[Pick]) -> Iterator[torch.Tensor]:
        for pick in batch:
            rewards = self._rewards([Response(pick.prompt, text) for text in pick.shown])
            yield training.choice_loss(rewards, pick.chosen)

    def _rewards(self, responses: Sequence[Response]) -> torch.Tensor:
        """Apply the head to the mean state of each response's tokens, which see the prompt."""
        inputs = self._tokenizer(
            [prompt_text(response.prompt) for response in responses],
            [response.text or " " for response in responses],
            padding=True,
            truncation=True,
            max_length=min(MOST_TOKENS, self._tokenizer.model_max_length),
            return_tensors="pt",
        )
        in_response = []
        for row in range(len(responses)):
            in_response.append([segment == 1 for segment in inputs.sequence_ids(row)])
        mask = torch.tensor(in_response, device=self._device)[..., None]
        states = self._network(**inputs.to(self._device)).last_hidden_state
        mean_state = (states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
        # Adam's steps ignore a gradient's size, so scaling the output gives the head its own rate.
        return self._head(mean_state)[:, 0] * HEAD_RATE / self._rate

    def rate(
        self,
        responses: Sequence[Response],
        backend: Backend,
        report: Report = silent,
        contests: np.ndarray | None = None,
    ) -> np.ndarray:
        rewards: list[float] = []
        for start in range(0, len(responses), TEXTS_PER_PASS):
            report(Progress("Rewarding answers", start, len(responses)))
            with torch.no_grad():
                rewards += self._rewards(responses[start : start + TEXTS_PER_PASS]).tolist()
        return np.array(rewards)

    def preferences(self) -> list[str]:
        """Return no preferences: it cannot say what it likes, so its samples get no hint."""
        return []
