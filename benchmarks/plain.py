"""The slow sides of the paired benchmarks: the judge and RFT done the obvious way, in transformers and TRL."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from fast_core.data import Report, Response, Sample, ask, prompt_text, silent
from fast_core.features import Feature
from fast_core.models.language_model import LanguageModel
from fast_core.models.loaded import Models
from fast_core.scoring import judge, rating
from fast_core.scoring.scorers import Rated
from fast_core.tuning.presets import Preset, TrainingPrompt
from fast_core.tuning.ranking import RewardModel, rank

BATCH = {"cpu": 8, "mps": 8, "cuda": 64}


def requests(model: LanguageModel, features: Sequence[Feature], responses: Sequence[Response]) -> list[list[int]]:
    opening, _ = judge.digit_tokens(model, "Rating", 5)
    return [
        model.encode_prompt(ask(rating.request(prompt, text, feature)), opening)
        for response in responses
        for prompt in [model.shorten(prompt_text(response.prompt), rating.PROMPT_TOKENS)]
        for text in [model.shorten(response.text, rating.RESPONSE_TOKENS)]
        for feature in features
    ]


def stock_network(model: LanguageModel) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(model.name, dtype=model.network.dtype).to(model.device)


@dataclass
class PlainJudge:
    """A `Backend` whose judge reads one prompt for each response and feature. It notes every rating."""

    models: Models
    model: LanguageModel
    network: torch.nn.Module
    rated: dict[Response, np.ndarray] = field(default_factory=dict)

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        return self.models.embed(model, texts, report)

    @torch.no_grad()
    def judge(self, features: Sequence[Feature], responses: Sequence[Response], report: Report) -> Rated:
        asked, digits = requests(self.model, features, responses), judge.digit_tokens(self.model, "Rating", 5)[1]
        size, mass = BATCH[self.model.device], []
        for start in range(0, len(asked), size):
            inputs = self.model.pad_left(asked[start : start + size])
            logits = self.network(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
            mass.append(logits.float().softmax(dim=1)[:, digits].cpu().numpy())
        values = rating.expected_rating(np.concatenate(mass)).reshape(len(responses), -1)
        self.rated.update(zip(responses, values, strict=True))
        return Rated(values, np.zeros(len(responses), bool))


def rft(
    backend: PlainJudge, reward: RewardModel, prompts: Sequence[TrainingPrompt], preset: Preset
) -> list[list[Response]]:
    """The paper's loop with `generate` and `SFTTrainer`, and no validation. Returns every pool that it ranked."""
    model, decoding, ranked = backend.model, preset.decoding, []
    config = LoraConfig(r=preset.rank, lora_alpha=2 * preset.rank, target_modules="all-linear", task_type="CAUSAL_LM")
    policy = get_peft_model(stock_network(model), config)
    asked, winners = [item.prompt for item in prompts], [Sample(item.chosen, True) for item in prompts]
    for number in range(preset.rounds):
        torch.manual_seed(number)
        inputs = model.pad_left([model.encode_prompt(prompt) for prompt in asked])
        output = policy.eval().generate(
            inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            do_sample=True,
            use_cache=True,
            num_return_sequences=preset.plain_samples,
            max_new_tokens=decoding.max_tokens,
            **{name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p")},
        )
        drawn = output[:, inputs["input_ids"].shape[1] :].unflatten(0, (len(asked), -1)).tolist()
        pools = [
            [*(Sample(model.decode(tokens).strip(), model.end_of_turn in tokens) for tokens in own), winner]
            for own, winner in zip(drawn, winners, strict=True)
        ]
        winners = [pool.samples[0] for pool in rank(reward, asked, pools, backend, silent, prefer_finished=False)]
        ranked += [[Response(prompt, s.text) for s in pool] for prompt, pool in zip(asked, pools, strict=True)]
        rows = [
            {"prompt": [asdict(turn) for turn in prompt], "completion": [{"role": "assistant", "content": winner.text}]}
            for prompt, winner in zip(asked, winners, strict=True)
        ]
        with tempfile.TemporaryDirectory() as scratch:
            settings = SFTConfig(
                scratch,
                num_train_epochs=preset.epochs,
                per_device_train_batch_size=preset.batch_size,
                learning_rate=preset.rate,
                bf16=model.network.dtype == torch.bfloat16,
                use_cpu=model.device == "cpu",
                gradient_checkpointing=False,
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            SFTTrainer(
                policy, settings, train_dataset=Dataset.from_list(rows), processing_class=model.tokenizer
            ).train()
    return ranked
