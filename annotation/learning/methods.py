"""Choose the models that propose a study's features and score them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annotation.learning import built_in
from annotation.learning.backend import CachingBackend
from annotation.runtime.options import Options
from fast_core.data import Progress, Question, Rated, response_id
from fast_core.discovery import first_round
from fast_core.discovery.first_round import Method
from fast_core.errors import StudioError
from fast_core.features import Feature, Scorer
from fast_core.models import engine
from fast_core.scoring import judge_check
from storage.features import save_scores

EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
# This one is seven times as fast, and the catalogue's checks were set with it.
QUICK_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_CHARACTERS = 1_000_000  # For the slower one, which reads so many in five minutes on two cores.


def embedder_of(current: Sequence[Feature], options: Options, default: str = QUICK_EMBEDDER) -> str:
    """The embedder that these features were found with, which the study then keeps."""
    for feature in current:
        if feature.scorer == "embedding":
            return feature.model
    return options.embedder or default


def _scorer_without_judge(options: Options) -> Scorer:
    return options.scorer if options.scorer and options.scorer != "judge" else "entailment"


def beside(current: Sequence[Feature], options: Options, seed: int) -> Method:
    """How to score a feature that joins these: by their judge, if they have one."""
    method = Method(embedder_of(current, options), scorer=_scorer_without_judge(options), seed=seed)
    for feature in current:
        if feature.scorer == "judge":
            return replace(method, scorer="judge", judge=feature.model)
    return method


def for_discovery(
    backend: CachingBackend, questions: Sequence[Question], keep: Sequence[Feature], seed: int
) -> tuple[Method, list[str]]:
    """Choose what proposes features and what rates them, with notes on that choice."""
    client = backend.client
    options = client.options
    characters = sum(len(text) for question in questions for text in question.responses)
    is_quick = options.route == "catalogue" or characters > MOST_CHARACTERS
    embedder = embedder_of(keep, options, QUICK_EMBEDDER if is_quick else EMBEDDER)
    method = Method(embedder, options.route, scorer=_scorer_without_judge(options), seed=seed)

    if not (options.scorer or options.discovery) and (shipped := built_in.shipped_for(questions)):
        _store_scores(backend, shipped)
        note = "The proposals and their scores came with the questionnaire."
        return replace(method, model=shipped.model, proposed=shipped.features), [note]

    method = replace(method, model=client.model)
    if options.scorer == "judge" or (client.capable and not options.scorer):
        return _with_judge_if_it_passes(method, backend, questions)
    return method, []


def _store_scores(backend: CachingBackend, shipped: built_in.Shipped) -> None:
    ids = np.array([response_id(response) for response in shipped.responses])
    rated = Rated(shipped.scores, cut=np.zeros(len(ids), dtype=bool))
    keys = [feature.key for feature in shipped.features]
    save_scores(backend.study, keys, ids, rated, shipped.device, replacing=True)


def _with_judge_if_it_passes(
    method: Method, backend: CachingBackend, questions: Sequence[Question]
) -> tuple[Method, list[str]]:
    """Try the model on known pairs. It is the judge if it passes or was asked for."""
    client = backend.client
    client.report(Progress("Checking the judge on known pairs"))
    responses, owner = first_round.sample(questions, first_round.MAX_RESPONSES, method.seed)
    instead = "The entailment model scores instead."
    try:
        check = judge_check.check_judge(client.model, responses, owner, backend, client.report)
    except StudioError as error:
        if client.options.scorer or engine.CANNOT_JUDGE not in str(error):
            raise
        return method, [f"The replies of {client.model} hold no rating. {instead}"]
    notes = [f"The judge {client.model} put {check}.", *client.engine.remarks]
    if not check.passed:
        if not client.options.scorer:
            return method, [*notes, f"That fails the check. {instead}"]
        notes.append("That fails the check. Its scores are used as asked; do not trust them.")
    return replace(method, scorer="judge", judge=client.model), notes
