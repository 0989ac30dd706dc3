"""The caches of scores and embeddings. Both are keyed by content, so neither goes stale."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fast_core.scoring import Rated
from storage.database import insert
from storage.study import Study


def load(study: Study, keys: Sequence[int], response_ids: np.ndarray) -> Rated:
    """Load scores: a row per response and a column per feature key, NaN where there is none yet."""
    distinct_ids, row_of_id = np.unique(response_ids, return_inverse=True)
    distinct_keys, column_of_key = np.unique(np.array(keys, dtype=np.int64), return_inverse=True)
    rows = pa.table({"response_id": distinct_ids, "row": np.arange(len(distinct_ids))})
    columns = pa.table({"feature_key": distinct_keys, "col": np.arange(len(distinct_keys))})
    with study.cursor() as cursor:
        cursor.register("wanted", rows)
        cursor.register("keys", columns)
        stored = cursor.execute(
            'SELECT "row", col, value, cut FROM scores '
            "JOIN keys USING (feature_key) JOIN wanted USING (response_id)"
        ).fetchnumpy()
    values = np.full((len(distinct_ids), len(distinct_keys)), np.nan, np.float32)
    values[stored["row"], stored["col"]] = stored["value"]
    cut = np.zeros(len(distinct_ids), bool)
    cut[stored["row"][stored["cut"]]] = True
    return Rated(values=values[row_of_id][:, column_of_key], cut=cut[row_of_id])


def save(
    study: Study, keys: Sequence[int], response_ids: np.ndarray, rated: Rated, device: str
) -> None:
    columns = {
        "feature_key": np.tile(np.array(keys, dtype=np.int64), len(response_ids)),
        "response_id": np.repeat(response_ids, len(keys)),
        "value": rated.values.ravel(),
        "cut": np.repeat(rated.cut, len(keys)),
        "device": pa.repeat(device, rated.values.size),
    }
    with study.transaction() as cursor:
        insert(cursor, "scores", columns)


def devices(study: Study, keys: Sequence[int]) -> list[str]:
    """The devices on which these features' scores were computed."""
    query = (
        "SELECT DISTINCT device FROM scores "
        "WHERE feature_key IN (SELECT unnest(?::BIGINT[])) ORDER BY device"
    )
    return [device for (device,) in study.rows(query, [list(keys)])]


def load_embeddings(study: Study, ids: Sequence[int]) -> dict[int, tuple[np.ndarray, bool]]:
    """Each stored text's vector, and whether the text was cut, by its id."""
    with study.cursor() as cursor:
        cursor.register("wanted", pa.table({"id": pa.array(set(ids), pa.int64())}))
        cursor.execute("SELECT id, vector, cut FROM embeddings JOIN wanted USING (id)")
        rows = cursor.fetchall()
    return {text_id: (np.frombuffer(vector, "<f4"), cut) for text_id, vector, cut in rows}


def save_embeddings(study: Study, ids: Sequence[int], embedded: Rated) -> None:
    vectors = [vector.tobytes() for vector in embedded.values.astype("<f4")]
    with study.transaction() as cursor:
        insert(cursor, "embeddings", {"id": list(ids), "vector": vectors, "cut": embedded.cut})
