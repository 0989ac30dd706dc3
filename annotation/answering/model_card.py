"""A person's adapter as something to take away: a standard PEFT folder, a model card and their profile."""

import json
import shutil
import tempfile
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from annotation.answering import adapters
from annotation.benchmark.tables import as_text
from annotation.learning import profiles
from annotation.workspace import Workspace
from fast_core.errors import StudioError
from storage import profiles as stored
from storage.people import Person

WEIGHTS_SHOWN = 8


def _files(space: Workspace, person: Person) -> tuple[Path, dict[str, str]]:
    """The adapter's folder, and the texts that go beside it. They describe the profile that it was tuned from."""
    tuning, adapter = adapters.latest(space, person), stored.latest_adapter(space.study, person.id)
    if tuning is None or adapter is None:
        raise StudioError(f"{person.name} has no adapter yet. Tune first.")
    saved = profiles.saved(space, person.id, adapter.profile_id)
    weights, by_hand = profiles.saved_weights(space, saved), adapter.weights != saved.weights
    profile = {
        "person": person.name,
        "labels": len(saved.label_ids),
        "method": saved.method,
        "feature_set": saved.feature_set,
        "weights": [asdict(weight) for weight in weights],
        "corrected_by_hand": by_hand,
        "tuning": {name: value for name, value in asdict(tuning).items() if name != "folder"},
    }
    remarks = [
        tuning.caption,
        *["The person corrected some of the weights below by hand before tuning."] * by_hand,
        *(f"Warning: after tuning, {warning}." for warning in tuning.warnings),
        *(f"It was out of date when downloaded: {reason}." for reason in tuning.out_of_date),
    ]
    card = (
        files("assets")
        .joinpath("templates/model-card.md")
        .read_text("utf-8")
        .format(
            base=json.dumps(tuning.model),
            person=as_text(person.name),
            labels=len(saved.label_ids),
            remarks=as_text(" ".join(remarks)),
            weights="\n".join(
                f"| {as_text(w.feature)} | {w.weight:+.2f} | {as_text(w.prefers)} |" for w in weights[:WEIGHTS_SHOWN]
            ),
        )
    )
    return Path(tuning.folder), {"README.md": card, "profile.json": json.dumps(profile, indent=2)}


def write(space: Workspace, person: Person, path: Path) -> None:
    """A new folder, or a zip file if the path ends so. It appears whole or not at all."""
    source, texts = _files(space, person)
    if path.exists():
        raise StudioError(f"{path} already exists. Name a new folder or zip file.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            made = Path(shutil.copytree(source, Path(scratch, "adapter")))
            for name, text in texts.items():
                (made / name).write_text(text, "utf-8")
            if path.suffix.lower() == ".zip":
                made = Path(shutil.make_archive(str(made), "zip", scratch, made.name))
            made.rename(path)
    except OSError as error:
        raise StudioError(f"Could not write {path}: {error}.") from None
