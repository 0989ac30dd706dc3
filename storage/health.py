"""Look for what should never be true of a study."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from storage.study import Study

# Each fault, and the rows that have it.
RULES = {
    "labels belong to no showing": (
        "labels l ANTI JOIN showings s ON s.id = showing_id AND s.person_id = l.person_id"
    ),
    "showings belong to nobody": "showings ANTI JOIN people p ON p.id = person_id",
    "shown responses are missing": (
        "(SELECT unnest(response_ids) AS id FROM showings WHERE reason <> 'check') "
        "ANTI JOIN responses USING (id)"
    ),
    "responses belong to no question": "responses ANTI JOIN questions q ON q.id = question_id",
    "label ids are used twice": "(SELECT id FROM labels GROUP BY id HAVING count(*) > 1)",
}


def _adapter_is_whole(folder: Path) -> bool:
    try:
        with safe_open(folder / "adapter_model.safetensors", "numpy"):
            return (folder / "adapter_config.json").is_file()
    except (OSError, SafetensorError):
        return False


def faults(study: Study) -> list[str]:
    """Describe what is true of a study and never should be."""
    counts = {fault: study.value(f"SELECT count(*) FROM {rows}") for fault, rows in RULES.items()}
    damaged = 0
    for (adapter_id,) in study.rows("SELECT id FROM adapters"):
        if not _adapter_is_whole(study.adapter_folder(adapter_id)):
            damaged += 1
    counts["adapters have missing or damaged files"] = damaged
    return [f"{count:,} {fault}" for fault, count in counts.items() if count]
