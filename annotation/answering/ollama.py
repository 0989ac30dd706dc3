"""What Ollama needs to run a merged model: its Modelfile, and for some models a step before it."""

import json
from pathlib import Path

from annotation.answering.answers import DECODING

# Ollama reads these from safetensors. Others, such as Qwen3 and Granite, it takes only as GGUF.
IMPORTED_AS_THEY_ARE = ("llama", "mistral", "gemma", "gemma2", "gemma3", "phi3", "qwen2")
GGUF_FILE = "model.gguf"
CONVERT = f"""\
# Ollama needs this architecture as GGUF. The script comes with llama.cpp's source.
python path/to/llama.cpp/convert_hf_to_gguf.py . --outfile {GGUF_FILE}
"""


def needs_converting(model: Path) -> bool:
    config = json.loads((model / "config.json").read_bytes())
    return config["model_type"] not in IMPORTED_AS_THEY_ARE


def modelfile(model: Path, system_prompt: str) -> str:
    """The recipe for the model in this folder, with the app's sampling and any system prompt."""
    lines = [
        f"FROM ./{GGUF_FILE}" if needs_converting(model) else "FROM .",
        f"PARAMETER temperature {DECODING.temperature}",
        f"PARAMETER top_p {DECODING.top_p}",
        f"PARAMETER top_k {DECODING.top_k}",
        f"PARAMETER repeat_penalty {DECODING.repetition_penalty}",
    ]
    if system_prompt:
        # A Modelfile cannot escape a quote, and three would end the text.
        lines.append('SYSTEM """{}"""'.format(system_prompt.replace('"', "'")))
    return "\n".join(lines) + "\n"
