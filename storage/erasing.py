"""Remove people from a study, and any file that a stop left without its row."""

from collections.abc import Iterable, Sequence

from fast_core.data import content_id
from storage import people, scratch
from storage.database import Cursor, insert
from storage.files.rows import as_name
from storage.scratch import remove
from storage.study import ADAPTERS, BACKUPS, CHECKPOINTS, LOGS, STYLE_MODELS, Erasure, Study


def erase(study: Study, person_id: int) -> None:
    """Remove every trace of a person from the study's folder."""
    try:
        with study.erasing() as erasure:
            # These may have the person in them. They go first, as no row would lead to them later.
            remove_upgrade_backups(study)
            scratch.remove(study.scratch.uploads)
            _note_rows(erasure.cursor, person_id)
            remove_people(study, erasure, [person_id])
            remove_undone_texts(erasure.cursor)
    finally:
        people.forget(study)


def remove_upgrade_backups(study: Study) -> None:
    for backup in study.folder.glob(f"{BACKUPS}/format-*.zip"):
        scratch.remove(backup)


def remove_undone_texts(cursor: Cursor) -> None:
    """Delete the texts of undone imports, except those that a label still rests on."""
    shown = "SELECT unnest(response_ids) FROM presentations"
    for rows in (
        "presentations WHERE id IN "
        "(FROM undone_presentations EXCEPT SELECT presentation_id FROM labels)",
        "questions WHERE undone "
        f"AND id NOT IN (SELECT question_id FROM responses WHERE id IN ({shown}))",
        "responses WHERE question_id NOT IN (SELECT id FROM questions) "
        f"OR undone AND id NOT IN ({shown})",
        "response_sets WHERE id IN (SELECT id FROM (SELECT id, unnest(response_ids) AS response "
        "FROM response_sets) WHERE response NOT IN (SELECT id FROM responses))",
        "edits WHERE kind NOT IN ('excluded', 'withdrawn') "
        "AND target NOT IN (SELECT id FROM questions UNION SELECT id FROM responses)",
    ):
        cursor.execute(f"DELETE FROM {rows}")


def _note_rows(cursor: Cursor, person_id: int) -> None:
    """Keep a hash of the name and the responses of each label, and of a click's time too.

    So a file that has the person's labels is known again, and one of a namesake's is not.
    """
    cursor.execute(
        """
        SELECT DISTINCT unnest([p.name, p.imported_as]), s.set_id,
               CASE WHEN s.row_id IS NULL THEN strftime(l.created_at, '%Y-%m-%dT%H:%M:%S') END
        FROM labels l JOIN presentations s ON s.id = l.presentation_id
        JOIN people p ON p.id = l.person_id
        WHERE p.id = ? AND (s.row_id IS NULL OR p.origin IN ('imported', 'api'))
        """,
        [person_id],
    )
    rows = cursor.fetchall()
    digests = {content_id(as_name(name), set_id, time or "") for name, set_id, time in rows if name}
    cursor.execute(
        "SELECT DISTINCT coalesce(imported_as, name), key FROM feedback "
        "JOIN people p ON p.id = person_id WHERE p.id = ?",
        [person_id],
    )
    digests |= {content_id(as_name(name), key, "") for name, key in cursor.fetchall()}
    insert(cursor, "erased", {"digest": sorted(digests)})


def erased_among(cursor: Cursor, rows: Iterable[tuple[str, int, str]]) -> list[str]:
    """The names under which these rows are an erased person's.

    Each is a name, the id of what was judged, and the time of its click if it has one.
    """
    digests = {digest for (digest,) in cursor.execute("SELECT digest FROM erased").fetchall()}
    names = {
        name
        for name, judged, clicked_at in (rows if digests else ())
        for time in {"", clicked_at}
        if content_id(name, judged, time) in digests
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


def remove_all(study: Study) -> None:
    """Call this when the study has just been opened, and nothing is being written."""
    needed = {study.adapter_folder(id_) for (id_,) in study.rows("SELECT id FROM adapters")}
    needed |= {study.checkpoint_folder(id_) for (id_,) in study.rows("SELECT id FROM people")}
    needed |= {study.job_log(id_) for (id_,) in study.rows("SELECT id FROM jobs")}
    patterns = (f"{ADAPTERS}/*", f"{CHECKPOINTS}/*", f"{LOGS}/job-*", f"{STYLE_MODELS}/*.partial")
    for pattern in patterns:
        for path in set(study.folder.glob(pattern)) - needed:
            remove(path)
