"""Make features of an imported column that holds a score, or some tags, for each response.

The file's own values are the scores. A response that it has none for, such as a new answer, is
scored by a probe if one agrees with the file, and otherwise counts as average.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from annotation.learning import methods
from annotation.learning.backend import CachingBackend
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Rated, content_id, response_id
from fast_core.errors import StudioError
from fast_core.features import CONTENT, Feature, packed, statement, with_unique_names
from fast_core.scoring import probes
from storage import features
from storage.features import FROM_FILE, FeatureSet
from storage.files.conversations import parsed
from storage.metadata import MetadataColumns

MOST_TAGS = 24
LONGEST_TAG = 60  # Characters.
MOST_PROBED = 2_000  # Responses.


def add(study: LiveStudy, client: ModelClient, current: FeatureSet, column: str) -> FeatureSet:
    questionnaire = study.questionnaire
    by_id = MetadataColumns(study).by_response(column)
    rows = [row for row, one in enumerate(questionnaire.ids.tolist()) if one in by_id]
    if not rows:
        raise StudioError(
            f"No import has a column called {column!r} with a value for each response. Give a list "
            f"as long as the row's responses, or the columns {column}_a and {column}_b."
        )
    # A probe is tested on the last rows, so they are in a random order of questions.
    rank = np.random.default_rng(study.settings.seed).permutation(len(questionnaire.responses))
    rows.sort(key=lambda row: (rank[questionnaire.owner[row]], rank[row]))
    responses = [questionnaire.responses[row] for row in rows]
    scores_of = _read(column, [by_id[one] for one in questionnaire.ids[rows].tolist()])

    embedder = methods.embedder_of(current.features, client.options)
    texts = [response.text for response in responses[:MOST_PROBED]]
    embeddings = CachingBackend(study, client).embed(embedder, texts, client.report).values
    owner = questionnaire.owner[rows[:MOST_PROBED]]
    added = [
        _with_probe(replace(feature, model=embedder), column, scores, embeddings, owner)
        for feature, scores in scores_of.items()
    ]
    ids, first = np.unique([response_id(response) for response in responses], return_index=True)
    given = Rated(np.column_stack([*scores_of.values()])[first], np.zeros(len(ids), dtype=bool))

    with study.editing_features:
        keys = [feature.key for feature in added]
        features.save_scores(study, keys, ids, given, FROM_FILE, replacing=True)
        names = {feature.name.casefold() for feature in added}
        latest = (features.load(study) or current).features
        others = [feature for feature in latest if feature.name.casefold() not in names]
        note = f"Added {', '.join(feature.name for feature in added)}, from the column {column}."
        return features.save(study, with_unique_names([*others, *added]), [note])


def _with_probe(
    feature: Feature, column: str, scores: np.ndarray, embeddings: np.ndarray, owner: np.ndarray
) -> Feature:
    probe = probes.fit(embeddings, scores[: len(owner)], owner)
    average = packed(np.zeros(embeddings.shape[1]))
    otherwise = "a probe" if probe.agrees else "the average, as no probe agrees with it"
    # The digest keeps two columns' scores apart where their directions are alike.
    digest = content_id(feature.name, scores.tolist()) % 16**8
    return replace(
        feature,
        direction=probe.direction if probe.agrees else average,
        fitted_to=f"the column {column} ({digest:08x}) where it has a value, and else {otherwise}",
    )


def _read(column: str, values: list[object]) -> Mapping[Feature, np.ndarray]:
    """One feature for a column of numbers, or one for each tag, with standardised scores."""
    values = [parsed(value) for value in values]
    numbers = [_number(value) for value in values]
    if None not in numbers:
        words = " ".join(column.replace("_", " ").split())
        feature = replace(statement(f"is high in {words}", "file"), name=words.capitalize())
        feature = replace(feature, low=f"{CONTENT}is low in {words}")
        scores_of = {feature: np.array(numbers, dtype=float)}
    else:
        tags = [_tags(value) for value in values]
        every = Counter(tag for some in tags for tag in some)
        if len(every) > MOST_TAGS or max(map(len, every), default=0) > LONGEST_TAG:
            raise StudioError(
                f"The column {column!r} holds {len(every):,} different texts. It must hold only "
                f"numbers, or at most {MOST_TAGS} tags of up to {LONGEST_TAG} characters."
            )
        scores_of = {
            statement(f"is about {tag}", "file"): np.array([tag in some for some in tags], float)
            for tag in sorted(every)
        }
    varied = {
        feature: (scores - scores.mean()) / scores.std()
        for feature, scores in scores_of.items()
        if np.ptp(scores) > 0
    }
    if not varied:
        raise StudioError(f"The column {column!r} is the same for every response.")
    return varied


def _number(value: object) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _tags(value: object) -> set[str]:
    items = value if isinstance(value, list) else re.split("[,;|]", str(value))
    return {" ".join(str(item).lower().split()) for item in items} - {""}
