"""Write a Granite or SmolLM2 model as a quantised GGUF file, with llama.cpp's own `gguf` library.

One tensor is in memory at a time, so this needs far less memory than the model does.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Quantisation
from safetensors import safe_open

ROWS_AT_ONCE = 2_048


def convert(folder: Path, path: Path, quantisation: str) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, config["model_type"])
    _add_architecture(writer, config)
    _add_tokeniser(writer, folder, config)

    # The file opens with a table of every tensor, so their sizes are needed before their values.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = []
    for file in sorted(folder.glob("model*.safetensors")):
        with safe_open(file, "pt") as weights:
            for key in weights.keys():  # noqa: SIM118  It is no dict.
                shape = weights.get_slice(key).get_shape()
                kind = _kind(key, shape, Quantisation[quantisation])
                stored = gguf.quant_shape_to_byte_shape(shape, kind)
                name = names.get_name(key, try_suffixes=(".weight",))
                assert name, f"llama.cpp has no name for {key}"
                writer.add_tensor_info(name, stored, np.dtype("u1"), int(np.prod(stored)), kind)
                tensors.append((file, key, kind))

    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for file, key, kind in tensors:
            with safe_open(file, "pt") as weights:  # Opened anew, so what was read is let go.
                weight = _in_llama_order(key, weights.get_tensor(key), config)
                parts = [part.float().numpy() for part in weight.split(ROWS_AT_ONCE)]
            writer.write_tensor_data(np.concatenate([gguf.quantize(one, kind) for one in parts]))
    finally:
        writer.close()


def _kind(key: str, shape: list[int], wanted: Quantisation) -> Quantisation:
    """Norms stay whole. The embeddings also give the logits, which suffer most from rounding."""
    if len(shape) == 1:
        return Quantisation.F32
    return Quantisation.Q8_0 if "embed_tokens" in key and wanted == Quantisation.Q4_0 else wanted


def _in_llama_order(key: str, weight: torch.Tensor, config: dict[str, Any]) -> torch.Tensor:
    """llama.cpp rotates neighbouring dimensions of a head, where transformers rotates halves."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if count := heads.get(key.split(".")[-2]):
        return weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
    return weight


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokeniser(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokeniser = json.loads((folder / "tokenizer.json").read_bytes())
    control = {token["content"]: token["id"] for token in tokeniser["added_tokens"]}
    ids = tokeniser["model"]["vocab"] | control
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("starcoder")  # Both families split text as StarCoder does.
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    gguf.SpecialVocab(folder, load_merges=True, special_token_types=["eos"]).add_to_gguf(writer)
