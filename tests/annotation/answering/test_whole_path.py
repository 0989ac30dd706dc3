"""From labels to a downloaded adapter on the smallest real model, as a CPU's defaults do it.

A quantised model answers through llama.cpp, and another is trained in torch.
"""

import re
from dataclasses import replace

from annotation import Studio
from annotation.answering import adapters
from fast_core.data import Decoding, Notice, ask
from fast_core.models.downloading import TRIAL
from fast_core.tuning.presets import PRESETS

TEA = ask("How do I make tea?")


def test_tuning_says_what_it_trains_and_its_adapter_runs_by_its_own_cards_code(
    space, label, brief, monkeypatch, tmp_path, capsys
):
    small = TRIAL.repository
    space.host.machine = replace(
        space.client().machine, default_model=TRIAL.name, tuned_model=small
    )
    space.options = replace(space.options, model=None)
    preset = replace(PRESETS["quick"], prompts=2, validation_prompts=1, rounds=1, rate=5e-3)
    monkeypatch.setitem(PRESETS, "quick", replace(preset, decoding=Decoding(max_tokens=12)))
    label(space, "Ada", 12, brief)

    reports = []
    [tuning] = Studio.within(space, reports.append).tune_many(["Ada"], None)
    [notice] = [report.stage for report in reports if isinstance(report, Notice)]
    assert f"this trains {small}." in notice
    assert (tuning.model, len(tuning.rounds)) == (small, 2)

    monkeypatch.setattr(adapters.Tuning, "passed_over", "")  # However good it is.
    best = Studio.within(space).generate("Ada", TEA[-1].content, None)
    assert (best.route, best.model) == ("steered", TRIAL.name)
    assert best.device.endswith("llama.cpp")
    assert f"is for another model, {small}" in best.how
    greedy = Decoding(max_tokens=8, temperature=0, repetition_penalty=1)
    monkeypatch.setattr("annotation.answering.answers.DECODING", greedy)
    adapted = Studio.within(space).generate("Ada", TEA[-1].content, "adapter")
    assert (adapted.route, adapted.model) == ("adapter", small)

    folder = tmp_path / "ada"
    Studio.within(space).download("Ada", str(folder))
    [code] = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    exec(code.replace("path/to/this/folder", folder.as_posix()).replace("=200", "=8"), ran := {})
    assert ran["model"].peft_config["default"].base_model_name_or_path == small
    assert capsys.readouterr().out.split()[:2] == adapted.text.split()[:2]
