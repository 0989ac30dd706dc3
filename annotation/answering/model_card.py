"""A person's adapter to take away: a standard PEFT folder, a model card and their profile.

The card and the profile describe what the adapter was tuned from, not what is current.
"""

import json
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from annotation.answering import adapters
from annotation.answering.adapters import Tuning
from annotation.learning import profiles
from annotation.learning.profiles import Weight
from annotation.runtime.live_study import LiveStudy
from fast_core.assets import ASSETS
from fast_core.errors import StudioError
from fast_core.text import as_markdown
from storage import profiles as stored
from storage.people import Person

WEIGHTS_SHOWN = 8


@dataclass(frozen=True)
class _Provenance:
    """The keys of `profile.json`."""

    person: str
    labels: int
    method: str
    feature_set: int
    weights: tuple[Weight, ...]
    corrected_by_hand: bool
    tuning: Tuning


def _provenance(study: LiveStudy, person: Person) -> _Provenance:
    adapter = stored.latest_adapter(study, person.id)
    if adapter is None:
        raise StudioError(f"{person.name} has no adapter yet. Tune first.")
    profile = profiles.saved(study, person.id, adapter.profile_id)
    return _Provenance(
        person=person.name,
        labels=len(profile.label_ids),
        method=profile.method,
        feature_set=profile.feature_set,
        weights=profiles.saved_weights(study, profile),
        corrected_by_hand=adapter.weights != profile.weights,
        tuning=adapters.describe(study, person, adapter),
    )


def _profile_json(provenance: _Provenance) -> str:
    fields = asdict(provenance)
    del fields["tuning"]["folder"]  # A path on the machine that holds the study.
    return json.dumps(fields, indent=2)


def _card(provenance: _Provenance) -> str:
    tuning = provenance.tuning
    remarks = [tuning.caption]
    if provenance.corrected_by_hand:
        remarks.append("The person corrected some of the weights below by hand before tuning.")
    remarks += [f"Warning: after tuning, {warning}." for warning in tuning.warnings]
    remarks += [f"It was out of date when downloaded: {reason}." for reason in tuning.out_of_date]
    table_rows = [
        f"| {as_markdown(weight.feature)} | {weight.weight:+.2f} | {as_markdown(weight.prefers)} |"
        for weight in provenance.weights[:WEIGHTS_SHOWN]
    ]
    template = ASSETS.joinpath("templates/model-card.md").read_text("utf-8")
    return template.format(
        base=json.dumps(tuning.model),
        person=as_markdown(provenance.person),
        labels=provenance.labels,
        remarks=as_markdown(" ".join(remarks)),
        weights="\n".join(table_rows),
    )


def write(study: LiveStudy, person: Person, path: Path) -> None:
    """Write a new folder, or a zip file if the path ends so. It appears whole or not at all."""
    provenance = _provenance(study, person)
    if path.exists():
        raise StudioError(f"{path} already exists. Name a new folder or zip file.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            copy = Path(shutil.copytree(provenance.tuning.folder, Path(scratch, "adapter")))
            (copy / "README.md").write_text(_card(provenance), "utf-8")
            (copy / "profile.json").write_text(_profile_json(provenance), "utf-8")
            if path.suffix.lower() == ".zip":
                copy = Path(shutil.make_archive(str(copy), "zip", scratch, copy.name))
            copy.rename(path)
    except OSError as error:
        raise StudioError(f"Could not write {path}: {error}.") from None
