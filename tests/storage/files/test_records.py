"""Preference records, checked against the trainer that they are for."""

import math

from fast_core.data import Message, Row, ask
from storage.files import preference_records, read_rows, write_records

CHAT = (Message("system", "Be brief."), *ask("Name a bird."))
ROWS = [
    Row(CHAT, ("Cod.", "Wren.", ""), "Ann", "pick", 1),
    Row(ask("Name a fish."), ("Cod.", "Wren."), None, "pick", 0),
    Row(ask("Name a tree."), ("Oak.", "Elm."), "Ann", "tie"),
    Row(ask("Name a town.")),
]


def test_each_rejected_response_of_a_pick_gives_a_record(tmp_path):
    write_records(tmp_path / "pairs.jsonl", preference_records(ROWS))
    assert read_rows(tmp_path / "pairs.jsonl").rows == (
        Row(CHAT, ("Wren.", "Cod."), "Ann", "pick", 0),
        Row(CHAT, ("Wren.", ""), "Ann", "pick", 0),
        ROWS[1],
    )


def test_trl_trains_on_the_export_unchanged(tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import DPOConfig, DPOTrainer

    write_records(tmp_path / "pairs.jsonl", preference_records(ROWS))
    dataset = Dataset.from_json(str(tmp_path / "pairs.jsonl"), cache_dir=str(tmp_path / "cache"))
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    trainer = DPOTrainer(
        LlamaForCausalLM(config),
        ref_model=LlamaForCausalLM(config),
        args=DPOConfig(str(tmp_path / "run"), max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no"),
        train_dataset=dataset,
        processing_class=tokenizer,
    )
    assert len(trainer.train_dataset) == 3
    assert "Wren." in tokenizer.decode(trainer.train_dataset[0]["chosen_ids"])
    assert math.isfinite(trainer.train().training_loss)
