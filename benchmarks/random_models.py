"""A chat model and an embedder with random weights, made with no hub, for speed and parity."""

import json
from dataclasses import astuple
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    BertConfig,
    PreTrainedTokenizerFast,
    Qwen3Config,
)

from fast_core.assets import ASSETS
from fast_core.features import catalogue
from fast_core.scoring.scorers import template

QWEN3_4B = {
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
}
FEATURE_FIELDS = 11  # A new field must not change the tokeniser, and with it every random answer.
TOY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2_048,
    "initializer_range": 0.3,  # Weights this large make a tiny model's output depend on its input.
}
LETTERS = str.maketrans("0123456789", "abcdefghij")
CHAT = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def questions(name: str) -> list[dict]:
    """A built-in questionnaire, read without the app's own packages."""
    lines = ASSETS.joinpath(f"questionnaires/{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def tokenizer(size: int = 0) -> PreTrainedTokenizerFast:
    """Train a tokeniser on the built-in texts.

    Made-up words fill it up to `size`, so that every token has a text.
    """
    texts = []
    for name in ("adventure", "explain"):
        for question in questions(name):
            texts += question["responses"]
    texts.append(template("judge"))
    texts += [str(astuple(feature)[:FEATURE_FIELDS]) for feature in catalogue("")]
    learned = ByteLevelBPETokenizer()
    learned.train_from_iterator(
        texts, min_frequency=1, special_tokens=["<|start|>", "<|end|>"], show_progress=False
    )
    definition = json.loads(learned.to_str())
    vocabulary = definition["model"]["vocab"]
    for token in range(len(vocabulary), size):
        vocabulary[f"Ġzq{str(token).translate(LETTERS)}"] = token
    definition["model"]["ignore_merges"] = True  # So that a made-up word is read as one token.
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(definition)),
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=CHAT,
    )


def write(folder: Path, shape: dict, kind: type = Qwen3Config) -> str:
    """Write a language model of this shape, and return its folder."""
    torch.manual_seed(0)
    own_tokenizer = tokenizer(shape.get("vocab_size", 0))
    vocab_size = len(own_tokenizer)

    model = folder / "model"
    config = kind(
        **{"vocab_size": vocab_size} | shape,
        eos_token_id=own_tokenizer.eos_token_id,
        tie_word_embeddings=True,
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(model)
    own_tokenizer.save_pretrained(model)
    return str(model)


def write_embedder(folder: Path) -> None:
    from sentence_transformers import SentenceTransformer  # A bare GPU machine does without it.

    torch.manual_seed(0)
    own_tokenizer = tokenizer()
    encoder = BertConfig(
        vocab_size=len(own_tokenizer), hidden_size=64, num_hidden_layers=1, num_attention_heads=2
    )
    AutoModel.from_config(encoder).save_pretrained(folder)
    own_tokenizer.save_pretrained(folder)
    sentence_model = SentenceTransformer(str(folder), local_files_only=True)
    sentence_model.save(str(folder), create_model_card=False)
