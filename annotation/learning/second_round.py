"""Find names for the tastes that only the nameless patterns carry.

A model is shown the most typical picks of such a taste. What it proposes is scored and
filtered like any proposal, and is kept only if that person's verdict then states it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from annotation.learning import methods, steps
from annotation.learning.analysis import Analysis
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import Fitted
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.discovery import first_round, proposals
from fast_core.errors import StudioError
from fast_core.features import Feature, with_unique_names
from fast_core.reward.verdict import stated_likings
from fast_core.scoring import scorers
from storage import features
from storage.features import FeatureSet

MOST_PEOPLE = 3  # Each takes about a minute and a half on two cores.
PICKS_SHOWN = 8


def discover_again(study: LiveStudy, client: ModelClient, analysis: Analysis) -> FeatureSet:
    scored = analysis.scored
    if not len(analysis.counted.without_ties()):
        raise StudioError(
            "A second round learns from people's picks, and there are none yet. Label first."
        )
    added: list[Feature] = []
    tried = list(islice(_with_unnamed_tastes(analysis), MOST_PEOPLE))
    for fitted in tried:
        added += _names_for(study, client, fitted, added)
    if not added:
        reason = "No proposal passed the checks" if tried else "Nobody has a taste with no name"
        return replace(scored.feature_set, notes=(f"{reason}, so no feature was added.",))

    with study.editing_features:
        current = (features.load(study) or scored.feature_set).features
        keys = {feature.key for feature in current}
        changed = with_unique_names([*current, *(new for new in added if new.key not in keys)])
        names = ", ".join(feature.name for feature in added)
        notes = [f"The second round added: {names}.", f"Proposed by {client.model_and_device}."]
        return features.save(study, changed, notes)


def _with_unnamed_tastes(analysis: Analysis) -> Iterator[Fitted]:
    """Those with the most labels come first."""
    for person_id in sorted(analysis.population.people, key=lambda one: -len(analysis.rows[one])):
        fitted = Fitted.as_analysed(analysis, person_id)
        if fitted.has_unnamed_taste:
            yield fitted


def _names_for(
    study: LiveStudy, client: ModelClient, fitted: Fitted, added: Sequence[Feature]
) -> list[Feature]:
    scored = fitted.scored
    questionnaire = scored.questionnaire
    backend = CachingBackend(study, client)
    typical = fitted.typical_picks(PICKS_SHOWN)
    proposed = proposals.from_contrast(
        list(typical), list(typical.values()), client.model, backend, client.report
    )

    method = methods.beside(scored.features, client.options, fitted.analysis.seed)
    passed = first_round.tested(
        [replace(method.assign(feature), from_labels=True) for feature in proposed],
        [*(feature for feature in scored.features if feature.named), *added],
        steps.questions_in_use(study, questionnaire),
        method,
        backend,
        client.report,
    )
    every = [*scored.features, *passed]
    scores = backend.score_study(passed, questionnaire.responses, scored.in_use).values
    z = np.hstack([scored.z, scorers.scale(passed, scores)(scores)])
    stated = [every[one.column] for one in stated_likings(every, z, fitted.choices)]
    return [feature for feature in stated if feature in passed]
