"""The slow sides of the paired benchmarks: the judge and RFT, plainly in transformers and TRL."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import cast

import numpy as np
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from fast_core.data import Prompt, Rated, Report, Response, Sample, ask, prompt_text, silent
from fast_core.features import Feature
from fast_core.models.language_model import LanguageModel
from fast_core.scoring import judge, rating
from fast_core.scoring.scorers import Backend
from fast_core.tuning.presets import Preset, TrainingPrompt
from fast_core.tuning.ranking import RewardModel, rank

BATCH = {"cpu": 8, "mps": 8, "cuda": 64}


def requests(
    model: LanguageModel, features: Sequence[Feature], responses: Sequence[Response]
) -> list[list[int]]:
    """One whole request for each response and feature, as tokens."""
    opening, _ = judge.digit_tokens(model, "Rating", 5)
    encoded = []
    for response in responses:
        prompt = model.shorten(prompt_text(response.prompt), rating.PROMPT_TOKENS)
        text = model.shorten(response.text, rating.RESPONSE_TOKENS)
        for feature in features:
            encoded.append(model.encode_prompt(ask(rating.request(prompt, text, feature)), opening))
    return encoded


def stock_network(model: LanguageModel) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(model.name, dtype=model.network.dtype).to(
        model.device
    )


@dataclass
class PlainJudge:
    """A `Backend` whose judge reads one prompt for each response and feature."""

    embedding_backend: Backend
    model: LanguageModel
    network: torch.nn.Module
    ratings: dict[Response, np.ndarray] = field(default_factory=dict)  # All that it has made.

    def embed(self, model: str, texts: Sequence[str], report: Report) -> Rated:
        return self.embedding_backend.embed(model, texts, report)

    @torch.no_grad()
    def judge(
        self, features: Sequence[Feature], responses: Sequence[Response], report: Report
    ) -> Rated:
        encoded = requests(self.model, features, responses)
        _, digits = judge.digit_tokens(self.model, "Rating", 5)
        batch_size = BATCH[self.model.device]
        probabilities = []
        for start in range(0, len(encoded), batch_size):
            inputs = self.model.pad_left(encoded[start : start + batch_size])
            logits = self.network(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
            probabilities.append(logits.float().softmax(dim=1)[:, digits].cpu().numpy())
        values = rating.expected_rating(np.concatenate(probabilities)).reshape(len(responses), -1)
        self.ratings.update(zip(responses, values, strict=True))
        return Rated(values, np.zeros(len(responses), bool))


def rft(
    backend: PlainJudge, reward: RewardModel, items: Sequence[TrainingPrompt], preset: Preset
) -> list[list[Response]]:
    """Run the paper's loop with no validation, and return the candidates of every ranking."""
    model = backend.model
    config = LoraConfig(
        r=preset.rank,
        lora_alpha=2 * preset.rank,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    policy = get_peft_model(stock_network(model), config)
    prompts = [item.prompt for item in items]
    winners = []
    for item in items:
        assert item.chosen is not None
        winners.append(Sample(item.chosen, finished=True))
    rater = cast(Backend, backend)  # Ranking only embeds and judges.
    contests = []
    for number in range(preset.rounds):
        torch.manual_seed(number)
        samples = _generate(model, policy, prompts, preset)
        rankings = rank(reward, prompts, samples, rater, silent, trim=False, incumbents=winners)
        winners = [ranked.samples[0] for ranked in rankings]
        _train(model, policy, prompts, winners, preset)
        for prompt, ranked in zip(prompts, rankings, strict=True):
            contests.append([Response(prompt, sample.text) for sample in ranked.samples])
    return contests


def _generate(
    model: LanguageModel, policy: PeftModel, prompts: Sequence[Prompt], preset: Preset
) -> list[list[Sample]]:
    inputs = model.pad_left([model.encode_prompt(prompt) for prompt in prompts])
    output = policy.eval().generate(
        inputs["input_ids"],
        attention_mask=inputs["attention_mask"],
        do_sample=True,
        use_cache=True,
        num_return_sequences=preset.plain_samples,
        max_new_tokens=preset.decoding.max_tokens,
        temperature=preset.decoding.temperature,
        top_k=preset.decoding.top_k,
        top_p=preset.decoding.top_p,
    )
    samples = [
        Sample(model.decode(tokens).strip(), finished=model.end_of_turn in tokens)
        for tokens in output[:, inputs["input_ids"].shape[1] :].tolist()
    ]
    count = preset.plain_samples
    return [samples[start : start + count] for start in range(0, len(samples), count)]


def _train(
    model: LanguageModel,
    policy: torch.nn.Module,
    prompts: Sequence[Prompt],
    winners: Sequence[Sample],
    preset: Preset,
) -> None:
    rows = []
    for prompt, winner in zip(prompts, winners, strict=True):
        turns = [asdict(turn) for turn in prompt]
        rows.append(
            {"prompt": turns, "completion": [{"role": "assistant", "content": winner.text}]}
        )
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
        trainer = SFTTrainer(
            policy,
            settings,
            train_dataset=Dataset.from_list(rows),
            processing_class=model.tokenizer,
        )
        trainer.train()
