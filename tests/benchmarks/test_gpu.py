import subprocess
import sys
from pathlib import Path

ON_A_BARE_MACHINE = """
import sys
from dataclasses import replace
from pathlib import Path

for package in ("cachetools", "datasets", "duckdb", "gradio", "openai", "pydantic",
                "sentence_transformers", "sklearn", "trl"):
    sys.modules[package] = None

from benchmarks import gpu
from benchmarks.instruments import plain
from fast_core.tuning import style_model

gpu.STUDY_PROMPTS = 2
plain.FEATURES = 4
style_model.EPOCHS = 1
style_model.BATCH_SIZE = 8
decoding = replace(gpu.PAPER.decoding, max_tokens=8)
small = replace(gpu.PAPER, rounds=1, epochs=1, plain_samples=2, decoding=decoding)
parts = gpu.Parts(sys.argv[1], Path(sys.argv[2]), small)
for part in gpu.PARTS:
    getattr(parts, part)()
"""


def test_every_part_runs_with_only_torch_transformers_and_peft(toy, tmp_path):
    command = [sys.executable, "-c", ON_A_BARE_MACHINE, toy, tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count(" times.") == 6
    assert "the paper's settings" in run.stdout
    assert "the style model" in run.stdout
