"""A person's best adapter to take away: a standard PEFT folder, a model card and their profile.

The card and the profile describe what the adapter was made from, not what is current.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from annotation.answering import adapters, style_models
from annotation.answering.adapters import Tuning
from annotation.answering.answers import DECODING
from annotation.learning import profiles
from annotation.learning.analysis import Analysis
from annotation.learning.person_fit import Fitted
from annotation.learning.profiles import Weight
from annotation.runtime import tasks
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.assets import ASSETS
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.text import as_markdown, counted
from fast_core.tuning.style_model import WEIGHTS_FILE
from storage import profiles as stored
from storage.people import Person
from storage.profiles import Adapter
from storage.scratch import AlreadyExists
from storage.study import STYLE_MODELS

# Ollama reads these from safetensors. Others, such as Qwen3 and Granite, it takes only as GGUF.
IMPORTED_AS_THEY_ARE = ("llama", "mistral", "gemma", "gemma2", "gemma3", "phi3", "qwen2")
GGUF_FILE = "model.gguf"
CONVERT = f"""\
# Ollama needs this architecture as GGUF. The script comes with llama.cpp's source.
python path/to/llama.cpp/convert_hf_to_gguf.py . --outfile {GGUF_FILE}
"""

WEIGHTS_SHOWN = 8
_FOLDED = (
    "folded it into this adapter from a style model, which was trained once, from the study's "
    "responses and nobody's choices"
)
HOW_MADE = {
    "folded": _FOLDED,
    "refined": f"{_FOLDED}. It then tuned the adapter on its own samples, ranked by that taste",
    "tuned": "tuned the model on its own samples, ranked by that taste",
}
# The keys of `tuning` in `profile.json`, for an adapter that no tuning run has touched.
_UNTUNED = {
    "device": "",
    "preset": "",
    "seed": 0,
    "prompts": 0,
    "cut": 0,
    "rounds": [],
    "out_of_date": [],
    "superseded": False,
    "kept": None,
    "held_out": 0,
    "warnings": [],
    "distilled": 0,
    "from_folded": True,
    "why_not_folded": "",
}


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


@dataclass(frozen=True)
class _Provenance:
    """The keys of `profile.json`."""

    person: str
    labels: int
    method: str
    feature_set: int
    weights: tuple[Weight, ...]
    corrected_by_hand: bool
    made: str  # One of HOW_MADE.
    tuning: dict[str, object]


@dataclass(frozen=True)
class _Download:
    model: str
    provenance: _Provenance
    remarks: list[str]  # For the card.
    by_hand: tuple[Weight, ...]  # The weights that sliders set, in place of the learned ones.
    write_adapter: Callable[[Path], object]  # To a new folder.


def _by_hand(
    features: Sequence[Feature], learned: Sequence[float], used: Sequence[float]
) -> tuple[Weight, ...]:
    moved = [column for column, weight in enumerate(used) if weight != learned[column]]
    values = np.array([used[column] for column in moved])
    no_intervals = [(None, None)] * len(moved)
    return profiles.weights_of([features[column] for column in moved], values, no_intervals)


def can_fold_now(space: Workspace, person: Person) -> bool:
    """Whether a page can offer a folded adapter, with no wait for the features."""
    analysis = space.caches.analysis
    return analysis is not None and _can_fold(space.study, space.client(), analysis, person)


def _can_fold(study: LiveStudy, client: ModelClient, analysis: Analysis, person: Person) -> bool:
    """Whether an adapter can be folded for this person now. They need have no labels."""
    if not _any_style_model(study):
        return False
    if style_models.trained(study, analysis.scored, client.tuned_model) is None:
        return False
    return Fitted.so_far(study, analysis, person).without_private().taste is not None


def _any_style_model(study: LiveStudy) -> bool:
    """Whether any is trained, even in part. Telling takes neither an analysis nor the worker."""
    return any(study.folder.glob(f"{STYLE_MODELS}/*/{WEIGHTS_FILE}"))


def _best_available(
    study: LiveStudy, client: ModelClient, analyse: Callable[[], Analysis], person: Person
) -> _Download:
    """The tuned adapter, unless there is none or it is passed over, and one can be folded."""
    adapter = stored.latest_adapter(study, person.id)
    if adapter is None:
        return _folded(study, client, analyse, person)

    tuning = adapters.describe(study, person, adapter)
    is_current_fold = tuning.left_as_folded and not tuning.out_of_date  # And has been measured.
    may_fold = tuning.passed_over and not is_current_fold and _any_style_model(study)
    if may_fold and _can_fold(study, client, analyse(), person):
        download = _folded(study, client, analyse, person)
        download.remarks.append(f"Their tuned adapter {tuning.passed_over}.")
        return download
    return _tuned(study, person, adapter, tuning)


def _folded(
    study: LiveStudy, client: ModelClient, analyse: Callable[[], Analysis], person: Person
) -> _Download:
    nothing_yet = f"{person.name} has no adapter yet"
    if not _any_style_model(study):
        raise StudioError(f"{nothing_yet}, and there is no style model to fold one. Tune first.")
    analysis = analyse()
    style_model = style_models.wanted(study, analysis.scored, client.tuned_model)
    if style_model is None or not style_model.ready:
        reason = style_models.why_not_ready(style_model)
        raise StudioError(f"{nothing_yet}, and {reason}. Tune first.")
    fitted = Fitted.of(study, analysis, person).without_private()
    taste = fitted.require_taste()
    features = analysis.scored.features
    learned, corrected = fitted.posterior.weights, fitted.weights
    model = style_model.training_set.model
    provenance = _Provenance(
        person=person.name,
        labels=len(fitted.label_ids),
        method=analysis.method,
        feature_set=analysis.scored.feature_set.version,
        weights=profiles.learned_weights(fitted),
        corrected_by_hand=corrected.tolist() != learned.tolist(),
        made="folded",
        tuning={"model": model} | _UNTUNED,
    )
    remarks = [
        f"It is folded for this taste: {taste.with_origins}.",
        "It has not been tuned, and its answers have not been measured.",
    ]
    return _Download(
        model=model,
        provenance=provenance,
        remarks=remarks,
        by_hand=_by_hand(features, learned.tolist(), corrected.tolist()),
        write_adapter=lambda folder: style_model.fold_into(taste, folder),
    )


def _tuned(study: LiveStudy, person: Person, adapter: Adapter, tuning: Tuning) -> _Download:
    profile = profiles.saved(study, person.id, adapter.profile_id)
    made = "tuned"
    if tuning.from_folded:
        made = "folded" if tuning.left_as_folded else "refined"
    tuning_fields = asdict(tuning)
    del tuning_fields["folder"]  # A path on the machine that holds the study.
    provenance = _Provenance(
        person=person.name,
        labels=len(profile.label_ids),
        method=profile.method,
        feature_set=profile.feature_set,
        weights=profiles.saved_weights(study, profile),
        corrected_by_hand=adapter.weights != profile.weights,
        made=made,
        tuning=tuning_fields,
    )
    remarks = [f"It was tuned for this taste: {adapter.run.taste}."] if adapter.run.taste else []
    remarks.append(tuning.caption)
    remarks += [f"Warning: after tuning, {warning}." for warning in tuning.warnings]
    remarks += [f"It was out of date when downloaded: {reason}." for reason in tuning.out_of_date]
    return _Download(
        model=tuning.model,
        provenance=provenance,
        remarks=remarks,
        by_hand=_by_hand(profiles.saved_features(study, profile), profile.weights, adapter.weights),
        write_adapter=lambda folder: shutil.copytree(tuning.folder, folder),
    )


def _card(download: _Download, folder: Path, merged: bool) -> str:
    provenance = download.provenance
    remarks = list(download.remarks)
    if provenance.corrected_by_hand:
        remarks.append("Before it was made, the person corrected some of the weights by hand.")
    moved = {weight.feature for weight in download.by_hand}
    learned = [one for one in provenance.weights if one.named and one.feature not in moved]
    table_rows = [
        f"| {as_markdown(one.feature)} | {one.weight:+.2f} | {as_markdown(one.prefers)} | {how} |"
        for how, some in (("set by hand", download.by_hand), ("fitted", learned[:WEIGHTS_SHOWN]))
        for one in some
    ]
    base = json.dumps(download.model)
    use = ASSETS.joinpath(f"templates/use-{'merged' if merged else 'adapter'}.md")
    answer = ASSETS.joinpath("templates/use-either.txt").read_text("utf-8").strip()
    convert = CONVERT if merged and needs_converting(folder) else ""
    template = ASSETS.joinpath("templates/model-card.md").read_text("utf-8")
    return template.format(
        base=base,
        library="transformers" if merged else "peft",
        use=use.read_text("utf-8").format(base=base, answer=answer, convert=convert).strip(),
        person=as_markdown(provenance.person),
        choices=counted(provenance.labels, "choice"),
        how_made=HOW_MADE[provenance.made],
        remarks=as_markdown(" ".join(remarks)),
        weights="\n".join(table_rows),
    )


def write(
    study: LiveStudy,
    client: ModelClient,
    analyse: Callable[[], Analysis],
    person: Person,
    path: Path,
    merged: bool = False,
) -> None:
    """Write a new folder, or a zip file if the path ends so. It appears whole or not at all.

    If `merged`, it holds a whole model, and a Modelfile for Ollama. Otherwise `analyse` is called
    only if an adapter may have to be folded.
    """
    if path.exists():
        raise AlreadyExists(path, "Name a new folder or zip file.")
    download = _best_available(study, client, analyse, person)
    profile_json = json.dumps(
        asdict(download.provenance) | {"set_by_hand": [*map(asdict, download.by_hand)]}, indent=2
    )
    with study.scratch.publishing(path) as draft:
        parts = Path(tempfile.mkdtemp(dir=draft.parent))
        copy = parts / "adapter"
        download.write_adapter(copy)
        if merged:
            adapter, copy = copy, parts / "model"
            client.run(tasks.Merge(download.model, str(adapter), str(copy)))
            system_prompt = Fitted.of(study, analyse(), person).without_private().system_prompt()
            (copy / "Modelfile").write_text(modelfile(copy, system_prompt), "utf-8")
        (copy / "README.md").write_text(_card(download, copy, merged), "utf-8")
        (copy / "profile.json").write_text(profile_json, "utf-8")
        if path.suffix.lower() == ".zip":
            copy = Path(shutil.make_archive(str(copy), "zip", parts, copy.name))
        copy.rename(draft)
