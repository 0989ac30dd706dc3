"""The caches of scores and embeddings. Both are keyed by content, so nothing in them goes stale."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fast_core.scoring.scorers import Rated
from storage.database import insert
from storage.study import Study


def load(study: Study, keys: Sequence[int], response_ids: np.ndarray) -> Rated:
    """A row per response and a column per feature key, NaN where there is no score yet."""
    distinct, place = np.unique(response_ids, return_inverse=True)
    columns, column = np.unique(np.array(keys, dtype=np.int64), return_inverse=True)
    values, cut = np.full((len(distinct), len(columns)), np.nan, np.float32), np.zeros(len(distinct), bool)
    with study.cursor() as cursor:
        cursor.register("wanted", pa.table({"response_id": distinct, "row": np.arange(len(distinct))}))
        cursor.register("keys", pa.table({"feature_key": columns, "col": np.arange(len(columns))}))
        found = cursor.execute(
            'SELECT "row", col, value, cut FROM scores JOIN keys USING (feature_key) JOIN wanted USING (response_id)'
        ).fetchnumpy()
    values[found["row"], found["col"]] = found["value"]
    cut[found["row"][found["cut"]]] = True
    return Rated(values[place][:, column], cut[place])


def save(study: Study, keys: Sequence[int], response_ids: np.ndarray, rated: Rated, device: str) -> None:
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
    query = "SELECT DISTINCT device FROM scores WHERE feature_key IN (SELECT unnest(?::BIGINT[])) ORDER BY 1"
    return [device for (device,) in study.rows(query, [list(keys)])]


def load_embeddings(study: Study, ids: Sequence[int]) -> dict[int, tuple[np.ndarray, bool]]:
    with study.cursor() as cursor:
        cursor.register("wanted", pa.table({"id": pa.array(set(ids), pa.int64())}))
        rows = cursor.execute("SELECT id, vector, cut FROM embeddings JOIN wanted USING (id)").fetchall()
    return {text_id: (np.frombuffer(vector, "<f4"), cut) for text_id, vector, cut in rows}


def save_embeddings(study: Study, ids: Sequence[int], embedded: Rated) -> None:
    vectors = [vector.tobytes() for vector in embedded.values.astype("<f4")]
    with study.transaction() as cursor:
        insert(cursor, "embeddings", {"id": list(ids), "vector": vectors, "cut": embedded.cut})
