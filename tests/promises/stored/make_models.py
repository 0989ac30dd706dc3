"""Write models.zip: a tiny chat model and a tiny embedder, laid out as a Hugging Face cache.

The stored adapters were tuned on these very weights, so the file is never written again.
"""

import json
import shutil
import tempfile
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors
from transformers import (
    BertConfig,
    BertModel,
    PreTrainedTokenizerFast,
    Qwen3Config,
    Qwen3ForCausalLM,
)

HERE = Path(__file__).parent
REVISION = "0" * 40
TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def snapshot(cache, name):
    repository = cache / f"models--fast-studio-tests--{name}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(REVISION)
    return repository / "snapshots" / REVISION


def learn_tokenizer(texts):
    learned = ByteLevelBPETokenizer()
    learned.train_from_iterator(texts, vocab_size=600, special_tokens=["<|start|>", "<|end|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(learned.to_str()),
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=TEMPLATE,
    )


def train_chat_model(tokenizer, texts):
    """It learns to write short answers and to end them, which keeps the tests quick."""
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        eos_token_id=tokenizer.eos_token_id,
        tie_word_embeddings=True,
    )
    model = Qwen3ForCausalLM(config)
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(250):
        optimiser.zero_grad()
        model(batch.input_ids, batch.attention_mask, labels=labels).loss.backward()
        optimiser.step()
    return model


def main(cache):
    torch.manual_seed(0)
    rows = map(json.loads, (HERE.parent / "labels.jsonl").read_text().splitlines())
    texts = sorted(
        {
            f"<|start|>user\n{row['prompt']}<|end|>\n<|start|>assistant\n{row['response_a']}<|end|>"
            for row in rows
        }
    )
    tokenizer = learn_tokenizer(texts)
    chat = snapshot(cache, "chat")
    train_chat_model(tokenizer, texts).save_pretrained(chat)
    tokenizer.save_pretrained(chat)

    embedder = snapshot(cache, "embedder")
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    BertModel(config).save_pretrained(embedder)
    # As with a real embedder, even an empty text has a token.
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|start|> $A", special_tokens=[("<|start|>", 0)]
    )
    tokenizer.save_pretrained(embedder)
    loaded = SentenceTransformer(str(embedder), local_files_only=True)
    loaded.save(str(embedder), create_model_card=False)
    shutil.make_archive(str(HERE / "models"), "zip", cache)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
