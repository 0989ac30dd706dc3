"""Remove people from a study, with every row and file of theirs."""

from collections.abc import Sequence

from storage import people, scratch
from storage.study import BACKUPS, Erasure, Study


def erase(study: Study, person_id: int) -> None:
    """Remove every trace of a person from the study's folder."""
    try:
        with study.erasing() as erasure:
            # These may have the person in them. They go first, as no row would lead to them later.
            for copy in [*study.folder.glob(f"{BACKUPS}/format-*.zip"), study.scratch.uploads]:
                scratch.remove(copy)
            remove_people(study, erasure, [person_id])
    finally:
        people.forget(study)


def remove_people(study: Study, erasure: Erasure, person_ids: Sequence[int]) -> None:
    """Delete people from every table that has a `person_id`, and their files from the folder."""
    if not person_ids:
        return
    theirs = f"IN ({', '.join(str(int(person_id)) for person_id in person_ids)})"
    cursor = erasure.cursor
    for (id_,) in cursor.execute(f"SELECT id FROM adapters WHERE person_id {theirs}").fetchall():
        erasure.files.append(study.adapter_folder(id_))
    for (id_,) in cursor.execute(f"SELECT id FROM jobs WHERE person_id {theirs}").fetchall():
        erasure.files.append(study.job_log(id_))
    erasure.files.extend(map(study.checkpoint_folder, person_ids))

    cursor.execute(
        "SELECT DISTINCT table_name FROM duckdb_columns() JOIN duckdb_tables() t "
        "USING (table_name) WHERE column_name = 'person_id' AND NOT t.temporary"
    )
    for (table,) in cursor.fetchall():
        cursor.execute(f"DELETE FROM {table} WHERE person_id {theirs}")
    cursor.execute("DELETE FROM benchmark")
    cursor.execute(f"DELETE FROM people WHERE id {theirs}")
