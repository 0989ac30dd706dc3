"""Look for what should never be true of a study."""

from safetensors import SafetensorError, safe_open

from storage.study import Study

# Each query counts the rows that break one rule.
RULES = {
    "labels belong to no showing": "labels l ANTI JOIN showings s ON s.id = showing_id AND s.person_id = l.person_id",
    "showings belong to nobody": "showings ANTI JOIN people p ON p.id = person_id",
    "shown responses are missing": "(SELECT unnest(response_ids) AS id FROM showings WHERE reason <> 'check') "
    "ANTI JOIN responses USING (id)",
    "responses belong to no question": "responses ANTI JOIN questions q ON q.id = question_id",
    "label ids are used twice": "(SELECT id FROM labels GROUP BY id HAVING count(*) > 1)",
}


def _is_whole(study: Study, adapter_id: str) -> bool:
    folder = study.adapter_folder(adapter_id)
    try:
        with safe_open(folder / "adapter_model.safetensors", "numpy"):
            return (folder / "adapter_config.json").is_file()
    except (OSError, SafetensorError):
        return False


def faults(study: Study) -> list[str]:
    counts = {fault: study.rows(f"SELECT count(*) FROM {rows}")[0][0] for fault, rows in RULES.items()}
    adapters = study.rows("SELECT id FROM adapters")
    counts["adapters have missing or damaged files"] = sum(not _is_whole(study, own) for (own,) in adapters)
    return [f"{count:,} {fault}" for fault, count in counts.items() if count]
