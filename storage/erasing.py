"""Remove people from a study, with every row and file of theirs."""

from collections.abc import Iterable, Sequence

from fast_core.data import content_id
from storage import people, scratch
from storage.batches import Label
from storage.database import Cursor, insert
from storage.files.rows import as_name
from storage.study import BACKUPS, Erasure, Study


def erase(study: Study, person_id: int) -> None:
    """Remove every trace of a person from the study's folder."""
    try:
        with study.erasing() as erasure:
            # These may have the person in them. They go first, as no row would lead to them later.
            for copy in [*study.folder.glob(f"{BACKUPS}/format-*.zip"), study.scratch.uploads]:
                scratch.remove(copy)
            _note_rows(erasure.cursor, person_id)
            remove_people(study, erasure, [person_id])
    finally:
        people.forget(study)


def _note_rows(cursor: Cursor, person_id: int) -> None:
    """Keep a hash of the name and the responses of each label, and of a click's time too.

    So a file that has the person's labels is known again, and one of a namesake's is not.
    """
    cursor.execute(
        """
        SELECT DISTINCT unnest([p.name, p.imported_as]), s.set_id,
               CASE WHEN s.row_id IS NULL THEN strftime(l.created_at, '%Y-%m-%dT%H:%M:%S') END
        FROM labels l JOIN showings s ON s.id = l.showing_id JOIN people p ON p.id = l.person_id
        WHERE p.id = ? AND (s.row_id IS NULL OR p.origin = 'imported')
        """,
        [person_id],
    )
    rows = cursor.fetchall()
    digests = {content_id(as_name(name), set_id, time or "") for name, set_id, time in rows if name}
    insert(cursor, "erased", {"digest": sorted(digests)})


def erased_among(cursor: Cursor, labels: Iterable[Label]) -> list[str]:
    """The names under which these labels are an erased person's."""
    digests = {digest for (digest,) in cursor.execute("SELECT digest FROM erased").fetchall()}
    names = {
        label.name
        for label in (labels if digests else ())
        for time in {"", label.clicked_at}
        if content_id(label.name, label.item.set_id, time) in digests
    }
    return sorted(names)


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
