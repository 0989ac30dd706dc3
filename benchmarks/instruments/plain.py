"""The slow sides of the paired benchmarks: the judge and RFT, plainly in transformers and peft."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, DataCollatorForSeq2Seq, Trainer, TrainingArguments

from fast_core.data import (
    Decoding,
    Prompt,
    Rated,
    Report,
    Response,
    Sample,
    ask,
    prompt_text,
    silent,
)
from fast_core.features import Feature, catalogue
from fast_core.models.language_model import LanguageModel
from fast_core.models.torch_engine import digit_tokens
from fast_core.scoring import scorers
from fast_core.scoring.scorers import Backend
from fast_core.tuning.presets import Preset, TrainingPrompt
from fast_core.tuning.ranking import RewardModel, rank
from fast_core.tuning.skipping import SkippingReward

BATCH = {"cpu": 8, "mps": 8, "cuda": 64}
FEATURES = 40
NO_LOSS = -100


def print_pair(title: str, theirs: float, ours: float, remark: str = "") -> None:
    times = f"{theirs:.1f} s against our {ours:.1f} s, {theirs / ours:.2f} times"
    print(f"{title}: {times}. {remark}", flush=True)


def judged_features(model: str) -> list[Feature]:
    described = catalogue("")
    picked = np.random.default_rng(0).choice(len(described), FEATURES, replace=False)
    return [replace(described[i], scorer="judge", model=model) for i in picked]


def person(
    number: int, features: Sequence[Feature], scores: np.ndarray, owner: np.ndarray, embedder: str
) -> SkippingReward:
    """A simulated person, who cares a lot about three features and a little about all."""
    rng = np.random.default_rng(number)
    weights = rng.normal(0, 0.12, len(features))
    weights[rng.choice(len(features), 3, replace=False)] += rng.choice([-1, 1], 3)
    full = RewardModel(tuple(features), scorers.scale(features, scores), weights, embedder)
    return SkippingReward.of(full, scores, owner)


def requests(
    model: LanguageModel, features: Sequence[Feature], responses: Sequence[Response]
) -> list[list[int]]:
    """One whole request for each response and feature, as tokens."""
    opening, _ = digit_tokens(model, "Rating", 5)
    encoded = []
    for response in responses:
        prompt = model.shorten(prompt_text(response.prompt), scorers.JUDGED_PROMPT_TOKENS)
        text = model.shorten(response.text, scorers.JUDGED_RESPONSE_TOKENS)
        for feature in features:
            request = scorers.rating_start(prompt, text) + scorers.rating_question(feature)
            encoded.append(model.encode_prompt(ask(request), opening))
    return encoded


def stock_network(model: LanguageModel) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(model.name, dtype=model.network.dtype).to(
        model.device
    )


def new_policy(model: LanguageModel, rank: int) -> PeftModel:
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    return get_peft_model(stock_network(model), config)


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
        _, digits = digit_tokens(self.model, "Rating", 5)
        batch_size = BATCH[self.model.device]
        probabilities = []
        for start in range(0, len(encoded), batch_size):
            inputs = self.model.pad_left(encoded[start : start + batch_size])
            logits = self.network(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
            probabilities.append(logits.float().softmax(dim=1)[:, digits].cpu().numpy())
        values = scorers.expected_rating(np.concatenate(probabilities)).reshape(len(responses), -1)
        self.ratings.update(zip(responses, values, strict=True))
        return Rated(values, np.zeros(len(responses), bool))


def rft(
    backend: PlainJudge, reward: RewardModel, items: Sequence[TrainingPrompt], preset: Preset
) -> list[list[Response]]:
    """Run the paper's loop with no validation, and return the candidates of every ranking."""
    model = backend.model
    policy = new_policy(model, preset.rank)
    prompts = [item.prompt for item in items]
    winners = []
    for item in items:
        assert item.chosen is not None
        winners.append(Sample(item.chosen, finished=True))
    rater = cast(Backend, backend)  # Ranking only embeds and judges.
    contests = []
    for number in range(preset.rounds):
        torch.manual_seed(number)
        samples = generate(model, policy, prompts, preset.plain_samples, preset.decoding)
        rankings = rank(reward, prompts, samples, rater, silent, trim=False, incumbents=winners)
        winners = [ranked.samples[0] for ranked in rankings]
        _train(model, policy, prompts, winners, preset)
        for prompt, ranked in zip(prompts, rankings, strict=True):
            contests.append([Response(prompt, sample.text) for sample in ranked.samples])
    return contests


def generate(
    model: LanguageModel,
    policy: PeftModel,
    prompts: Sequence[Prompt],
    count: int,
    decoding: Decoding,
) -> list[list[Sample]]:
    """Draw so many samples for each prompt."""
    inputs = model.pad_left([model.encode_prompt(prompt) for prompt in prompts])
    output = policy.eval().generate(
        inputs["input_ids"],
        attention_mask=inputs["attention_mask"],
        do_sample=True,
        use_cache=True,
        num_return_sequences=count,
        max_new_tokens=decoding.max_tokens,
        temperature=decoding.temperature,
        top_k=decoding.top_k,
        top_p=decoding.top_p,
    )
    samples = [
        Sample(model.decode(tokens).strip(), finished=model.end_of_turn in tokens)
        for tokens in output[:, inputs["input_ids"].shape[1] :].tolist()
    ]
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
        asked = model.encode_prompt(prompt)
        answer = [*model.encode(winner.text), model.end_of_turn]
        rows.append({"input_ids": asked + answer, "labels": [NO_LOSS] * len(asked) + answer})
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            scratch,
            num_train_epochs=preset.epochs,
            per_device_train_batch_size=preset.batch_size,
            learning_rate=preset.rate,
            bf16=model.network.dtype == torch.bfloat16,
            use_cpu=model.device == "cpu",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        collator = DataCollatorForSeq2Seq(model.tokenizer)
        Trainer(policy, settings, data_collator=collator, train_dataset=rows).train()
