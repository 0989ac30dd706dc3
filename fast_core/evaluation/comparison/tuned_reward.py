"""The baseline reward: a text encoder with a scalar head, fine-tuned on one person's picks, whole or by LoRA."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoTokenizer

from fast_core.data import Progress, Report, Response, prompt_text, silent
from fast_core.evaluation.comparison.cases import Pick, Setting
from fast_core.models.memory import Room
from fast_core.scoring.scorers import Backend
from fast_core.tuning import losses
from fast_core.tuning.training import Schedule, descend

WHOLE_RATE, LORA_RATE, HEAD_RATE = 1e-4, 1e-3, 5e-3
BATCH_SIZE, TEXTS_PER_PASS, MOST_TOKENS = 4, 8, 384


class TunedReward:
    def __init__(self, setting: Setting, picks: Sequence[Pick], lora: bool, device: str, report: Report) -> None:
        self.embedder, self._device = setting.embedder, device
        torch.manual_seed(setting.seed)
        # The study's embedder is on disk by now: it has scored the responses.
        options = {"local_files_only": True, "trust_remote_code": False}
        self._tokenizer = AutoTokenizer.from_pretrained(setting.embedder, **options)
        network = AutoModel.from_pretrained(setting.embedder, dtype=torch.float32, use_safetensors=True, **options)
        self._head = torch.nn.Linear(network.config.hidden_size, 1, bias=False, device=device)
        torch.nn.init.zeros_(self._head.weight)
        if lora:
            network = get_peft_model(network, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
        self._network = network.to(device)
        self._rate = LORA_RATE if lora else WHOLE_RATE
        trained = [self._head.weight, *(value for value in network.parameters() if value.requires_grad)]
        self.parameters = sum(value.numel() for value in trained)
        schedule = Schedule(setting.effort.reward_epochs, BATCH_SIZE, self._rate, setting.seed)
        descend(trained, picks, self._losses, schedule, Room(device, 1, 1), report)

    def _losses(self, batch: Sequence[Pick]) -> Iterator[torch.Tensor]:
        for pick in batch:
            yield losses.choice(self._rewards([Response(pick.prompt, text) for text in pick.shown]), pick.chosen)

    def _rewards(self, responses: Sequence[Response]) -> torch.Tensor:
        """The head reads the mean of the response's tokens, which have seen the prompt."""
        prompts, texts = [prompt_text(r.prompt) for r in responses], [r.text or " " for r in responses]
        limit = min(MOST_TOKENS, self._tokenizer.model_max_length)
        inputs = self._tokenizer(prompts, texts, padding=True, truncation=True, max_length=limit, return_tensors="pt")
        own = torch.tensor([[part == 1 for part in inputs.sequence_ids(i)] for i in range(len(texts))])
        own = own.to(self._device)[..., None]
        states = self._network(**inputs.to(self._device)).last_hidden_state
        # Adam's steps ignore a gradient's size, so scaling the output gives the new head a higher rate.
        return self._head((states * own).sum(dim=1) / own.sum(dim=1).clamp(min=1))[:, 0] * HEAD_RATE / self._rate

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

    def wishes(self) -> list[str]:
        """It cannot say what it likes, so its samples get no hint."""
        return []
