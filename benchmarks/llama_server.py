"""A real `llama-server` on loopback, serving the very weights that transformers loads."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

PROGRAM = shutil.which("llama-server")


def convert(name: str, path: Path) -> None:
    """Write a SmolLM2 model as GGUF, in fp32."""
    import gguf  # A GPU machine that runs vLLM need not have it.

    folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer_config = json.loads((folder / "tokenizer_config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [
        gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens
    ]
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, weight in load_file(folder / "model.safetensors").items():
        # llama.cpp rotates neighbouring dimensions, where transformers rotates halves.
        if count := heads.get(key.split(".")[-2]):
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        tensor_name = names.get_name(key, try_suffixes=(".weight",))
        assert tensor_name, f"llama.cpp has no name for {key}"
        writer.add_tensor(tensor_name, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _is_up(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


@contextmanager
def serve(command: list[str]) -> Iterator[str]:
    """Run a server that takes --host and --port and has /health, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                if _is_up(url):
                    yield url
                    return
                time.sleep(0.2)
            raise RuntimeError(f"{command[0]} stopped with exit code {process.returncode}")
        finally:
            with suppress(psutil.NoSuchProcess):
                # vLLM starts an engine process of its own.
                children = psutil.Process(process.pid).children(recursive=True)
                for started in [*children, process]:
                    started.kill()


@contextmanager
def llama_server(name: str, scratch: Path, *flags: str) -> Iterator[str]:
    """Convert the named model, serve it, and yield the server's address."""
    assert PROGRAM, "llama-server is not on the PATH"
    path = scratch / "model.gguf"
    convert(name, path)
    with serve([PROGRAM, "--model", str(path), "--offline", "--ctx-size", "4096", *flags]) as url:
        yield url
