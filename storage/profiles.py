"""Saved profiles, the adapters tuned from them, and people's corrections to their weights."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import pyarrow as pa
from pydantic import TypeAdapter

from fast_core.tuning.presets import Tuned
from storage import people
from storage.database import insert
from storage.study import Study, now


@dataclass(frozen=True)
class SavedProfile:
    person_id: int
    feature_set: int
    method: str
    label_ids: list[int]
    others: int
    weights: list[float]
    intervals: list[list[float | None]]
    centre: list[float]
    deviation: list[float]
    id: int = 0
    created_at: datetime | None = None


@dataclass(frozen=True)
class Adapter:
    id: str
    person_id: int
    profile_id: int
    weights: list[float]
    model: str
    device: str
    preset: str
    seed: int
    run: Tuned


RUN = TypeAdapter(Tuned)
PROFILE_COLUMNS = [column.name for column in fields(SavedProfile)]
ADAPTER_COLUMNS = [column.name for column in fields(Adapter)]


def save(study: Study, profiles: Sequence[SavedProfile]) -> None:
    """Store the profiles of those people who are still in the study."""
    with study.transaction() as cursor:
        present = people.ids(cursor)
        profiles = [profile for profile in profiles if profile.person_id in present]
        columns = {"created_at": pa.repeat(now(), len(profiles))}
        for name in PROFILE_COLUMNS:
            if name not in ("id", "created_at"):
                columns[name] = [getattr(profile, name) for profile in profiles]
        insert(cursor, "profiles", columns)


def history(study: Study, person_id: int) -> list[SavedProfile]:
    """A person's saved profiles, newest first."""
    records = study.records(
        f"SELECT {', '.join(PROFILE_COLUMNS)} FROM profiles WHERE person_id = ? ORDER BY id DESC",
        [person_id],
    )
    return [SavedProfile(**record) for record in records]


def save_adapter(study: Study, adapter: Adapter) -> None:
    record = asdict(adapter)
    record["run"] = json.dumps(record["run"])
    record["created_at"] = now()
    placeholders = ", ".join("?" for _ in record)
    study.write(
        f"INSERT INTO adapters ({', '.join(record)}) VALUES ({placeholders})", list(record.values())
    )


def count_adapters(study: Study, person_id: int) -> int:
    query = "SELECT count(*) FROM adapters WHERE person_id = ?"
    [(count,)] = study.rows(query, [person_id])
    return count


def latest_adapter(study: Study, person_id: int) -> Adapter | None:
    records = study.records(
        f"SELECT {', '.join(ADAPTER_COLUMNS)} FROM adapters "
        "WHERE person_id = ? ORDER BY created_at DESC LIMIT 1",
        [person_id],
    )
    if not records:
        return None
    [record] = records
    record["run"] = RUN.validate_json(record["run"])
    return Adapter(**record)


def corrections(study: Study, person_id: int) -> dict[int, float]:
    """The weights that a person set by hand, by feature key."""
    query = "SELECT feature_key, weight FROM corrections WHERE person_id = ?"
    return dict(study.rows(query, [person_id]))


def set_corrections(study: Study, person_id: int, weights: Mapping[int, float]) -> None:
    columns = {
        "person_id": [person_id] * len(weights),
        "feature_key": list(weights),
        "weight": list(weights.values()),
    }
    with study.transaction() as cursor:
        cursor.execute("DELETE FROM corrections WHERE person_id = ?", [person_id])
        if person_id in people.ids(cursor):
            insert(cursor, "corrections", columns)
