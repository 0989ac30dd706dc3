"""Do the slow work on one person's feedback: score it, and look for features in it.

A study's features come from its questionnaire, and may say nothing of what a person asks about. So
if their liked answers differ from the rest in meaning, a model is asked what those have in common.
The features that it proposes are theirs alone.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annotation.learning import feedback, methods
from annotation.learning.analysis import Scored
from annotation.learning.backend import WorkerBackend
from annotation.learning.feedback import ScoredFeedback
from annotation.runtime.options import Options
from annotation.runtime.worker import ModelClient
from fast_core.data import Response
from fast_core.discovery import proposals
from fast_core.features import Feature
from fast_core.reward.feedback import p_value_of_any_taste, unexplained
from fast_core.reward.verdict import FEWEST_PICKS
from fast_core.scoring import measured
from storage import feedback as stored
from storage.study import Study

GROWTH = 1.25  # The search runs again once a person has so many times as much feedback.
WORTH_A_SEARCH = 0.2  # A p-value. It only saves the model's time, as the verdict tests the result.
ANSWERS_SHOWN = 8


def is_behind(own: ScoredFeedback, options: Options) -> bool:
    """Whether `catch_up` has anything to do."""
    return not own.is_scored or _search_is_due(own, options)


def _search_is_due(own: ScoredFeedback, options: Options) -> bool:
    has_grown = len(own.entries) >= max(GROWTH * own.searched_at, FEWEST_PICKS)
    return options.route == "model" and has_grown


def catch_up(study: Study, client: ModelClient, scored: Scored, person_id: int) -> None:
    own = feedback.scored_in_full(study, client, scored, person_id)
    if not _search_is_due(own, client.options):
        return
    given = stored.whole(study, person_id, [entry.id for entry in own.recent])
    if len(given) < len(own.recent):  # Some was removed meanwhile.
        return
    found = _search(own, feedback.excerpts(list(given.values())), client)
    stored.save_features(study, person_id, found, [entry.id for entry in own.entries])
    feedback.scored_in_full(study, client, scored, person_id)


def _search(own: ScoredFeedback, answers: Sequence[Response], client: ModelClient) -> list[Feature]:
    """The person's features from now on: those that are stated already, and any new proposals."""
    method = methods.beside(own.scored.features, client.options, seed=0)
    earlier = [feature for feature in own.private if not feature.measure]
    if method.scorer == "entailment" and not measured.is_english(answers):
        return earlier
    backend = WorkerBackend(client)
    texts = [answer.text for answer in answers]
    embeddings = backend.embed(own.scored.embedder, texts, client.report).values

    # One of the study's own topics may be only a loose name for the taste, so it settles nothing.
    shared = len(own.scored.features)
    settled = [
        one.column
        for one in own.likings
        if one.column >= shared or own.features[one.column].measure
    ]
    meaning = own.contrasts_in(embeddings)
    left = unexplained(meaning.differences, own.contrasts.differences[:, settled])
    if p_value_of_any_taste(replace(meaning, differences=left)) > WORTH_A_SEARCH:
        return earlier

    stated = [own.private[column - shared] for column in settled if column >= shared]
    found = [feature for feature in stated if not feature.measure]
    typical = np.argsort(-embeddings @ (meaning.liking @ left))
    for end in (typical, typical[::-1]):  # What they like, and failing that, what they dislike.
        shown = [texts[row] for row in end[: min(ANSWERS_SHOWN, len(texts) // 2)]]
        taken = {feature.high for feature in (*own.scored.features, *found)}
        proposed = proposals.in_common(shown, client.model, backend, client.report)
        new = [method.assign(feature) for feature in proposed if feature.high not in taken]
        found += new
        scores = np.hstack([own.scores, backend.score(new, answers).values])
        tried = replace(own, private=(*own.private, *new), scores=scores)
        if any(one.column >= len(own.features) for one in tried.likings):
            break
    return found
