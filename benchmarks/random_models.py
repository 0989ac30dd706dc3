"""A chat model and an embedder with random weights, made with no hub. They are for speed and parity, not sense."""

import json
from dataclasses import astuple
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoModel, AutoModelForCausalLM, BertConfig, PreTrainedTokenizerFast, Qwen3Config

from annotation.labelling import built_in
from fast_core.features import catalogue
from fast_core.scoring.rating import template

_NAMES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
QWEN3_4B = dict(zip(_NAMES, (2560, 9728, 36, 32, 8), strict=True)) | {"head_dim": 128, "vocab_size": 151_936}
# Weights this large make a tiny model's output depend on its input.
TOY = dict(zip(_NAMES, (32, 64, 2, 4, 2), strict=True)) | {"head_dim": 8, "initializer_range": 0.3}
LETTERS = str.maketrans("0123456789", "abcdefghij")
CHAT = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def tokenizer(size: int = 0) -> PreTrainedTokenizerFast:
    """Learned from the built-in texts, and filled up to `size` with made-up words so that every token has a text."""
    texts = [text for name in built_in.LABELLED for q in built_in.questions(name) for text in q["responses"]]
    learned = ByteLevelBPETokenizer()
    learned.train_from_iterator(
        [*texts, template("judge"), *(str(astuple(feature)) for feature in catalogue(""))],
        min_frequency=1,
        special_tokens=["<|start|>", "<|end|>"],
        show_progress=False,
    )
    whole = json.loads(learned.to_str())
    whole["model"]["vocab"] |= {f"Ġzq{str(i).translate(LETTERS)}": i for i in range(len(whole["model"]["vocab"]), size)}
    whole["model"]["ignore_merges"] = True  # So that a made-up word is read back as the one token that it was.
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(whole)),
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=CHAT,
    )


def write(folder: Path, shape: dict, kind: type = Qwen3Config) -> tuple[str, str]:
    """The folders of the language model and of the embedder."""
    torch.manual_seed(0)
    words, model, embedder = tokenizer(shape.get("vocab_size", 0)), folder / "model", folder / "embedder"
    config = kind(**{"vocab_size": len(words)} | shape, eos_token_id=words.eos_token_id, tie_word_embeddings=True)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(model)
    encoder = BertConfig(vocab_size=len(words), hidden_size=64, num_hidden_layers=1, num_attention_heads=2)
    AutoModel.from_config(encoder).save_pretrained(embedder)
    for place in (model, embedder):
        words.save_pretrained(place)
    SentenceTransformer(str(embedder), local_files_only=True).save(str(embedder), create_model_card=False)
    return str(model), str(embedder)
