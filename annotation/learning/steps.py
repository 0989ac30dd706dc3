"""Steps 1 to 3 for a whole study. Each runs whichever earlier ones are missing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annotation.learning import candidates
from annotation.learning.analysis import Analysis, Scored
from annotation.workspace import EMBEDDER, Work, Workspace
from fast_core.data import Progress, Response
from fast_core.discovery import first_round
from fast_core.discovery.proposals import NoProposals
from fast_core.errors import Unavailable
from fast_core.features import Feature, relevance, with_unique_names
from fast_core.models import served
from fast_core.reward.population import fit_population
from fast_core.scoring import scorers
from storage import answers, features, labels, people, scores
from storage.features import FeatureSet


def discover(work: Work) -> FeatureSet:
    """Find features afresh. Those that a researcher added are kept."""
    space = work.space
    with work.preparing():
        candidates.write_missing(work)
        questionnaire, previous = space.questionnaire, features.load(space.study)
        first_round.usable(questionnaire.asked_questions)
        method, notes = _method(work)
        try:
            found = first_round.discover(questionnaire.asked_questions, method, work, work.report)
        except NoProposals:
            if work.options.discovery:
                raise
            notes.append(f"{method.model} named no usable feature, so the catalogue was used.")
            method = replace(method, route="catalogue")
            found = first_round.discover(questionnaire.asked_questions, method, work, work.report)
        source = f"proposed by {method.model}" if method.route == "model" else "from the catalogue and embeddings"
        notes.insert(0, f"Discovered on {work.machine}, seed {method.seed}: counted features, and features {source}.")
        added = [f for f in previous.features if f.source == "researcher"] if previous else []
        found = with_unique_names([*found, *(f for f in added if f.key not in {g.key for g in found})])
        if previous and previous == FeatureSet(previous.version, found, tuple(notes), len(questionnaire.responses)):
            return previous
        return features.save(space.study, found, notes, len(questionnaire.responses))


def _method(work: Work) -> tuple[first_round.Method, list[str]]:
    options, notes = work.options, []
    judge = ""
    if options.scorer == "judge" or (work.capable and not options.scorer):
        work.report(Progress("Checking the judge on known pairs"))
        right = scorers.check_judge(work.model, work, work.report)
        notes.append(f"The judge {work.model} put {right:.0%} of known pairs in the right order (chance is 50%).")
        if work.model.endswith(served.WITHOUT_CHANCES):
            notes.append("The server gives no log-probabilities, so its ratings are whole numbers, which are coarser.")
        judge = work.model if options.scorer or right >= scorers.TRUSTED_JUDGE else ""
        if right < scorers.TRUSTED_JUDGE:
            outcome = "Its scores are used as asked; do not trust them." if judge else "The embedder scores instead."
            notes.append(f"That fails the check. {outcome}")
    # A model's proposals come with no examples, and without a judge they could hardly be scored.
    route = work.discovery if judge or options.discovery else "catalogue"
    embedder = options.embedder or EMBEDDER
    return first_round.Method(embedder, route, work.model, judge, seed=work.space.settings.seed), notes


def embedder_of(work: Work, current: Sequence[Feature]) -> str:
    """A study keeps the embedder that its features were found with."""
    return next((f.model for f in current if f.scorer == "embedding"), work.options.embedder or EMBEDDER)


def score(work: Work) -> Scored:
    space = work.space
    with work.preparing():
        candidates.write_missing(work)
        questionnaire, feature_set = space.questionnaire, features.load(space.study)
        # Features found before most of the questions arrived describe some other questionnaire.
        if feature_set is None or (
            feature_set.responses and questionnaire.asked[: feature_set.responses].sum() < questionnaire.asked.sum() / 2
        ):
            feature_set = discover(work)
        pool, held = tuple(answers.pool(space.study)), space.scored
        if held and held.questionnaire is questionnaire and (held.feature_set, held.pool) == (feature_set, pool):
            return held
        current = feature_set.features
        embedder = embedder_of(work, current)
        rated = work.score(current, questionnaire.responses)
        pooled = work.score([*current, relevance(embedder)], [Response(a.prompt, a.text) for a in pool])
        devices = tuple(scores.devices(space.study, [feature.key for feature in current]))
        cut = int(rated.cut.sum())
        space.scored = Scored(feature_set, questionnaire, rated.values, cut, embedder, devices, pool, pooled.values)
        return space.scored


def analyse(work: Work) -> Analysis:
    """Up to date with every label."""
    score(work)
    work.report(Progress("Fitting profiles"))
    return refit(work.space)


def refit(space: Workspace) -> Analysis:
    with space.fitting:
        scored, revision, held = space.scored, space.revision, space.analysis
        assert scored
        if held and held.scored is scored and held.revision == revision:
            return held
        everybody = {person.id: person for person in people.annotators(space.study)}
        choices = labels.choices(space.study, scored.questionnaire)
        choices = choices[np.isin(choices.person, list(everybody))]
        counted = choices[np.isin(choices.person, [person.id for person in everybody.values() if person.counts])]
        population = fit_population(scored.z, counted, scored.texts.start, space.clicks.give_way)
        analysis = Analysis(scored, everybody, choices, population, space.settings.fit, revision)
        if space.serving:
            analysis.beliefs  # noqa: B018  Computed here, so that no page waits for it.
        space.analysis = analysis
        return analysis


def ready(space: Workspace) -> Analysis:
    """The latest analysis, for a page that must not wait for a model."""
    if space.analysis is None:
        raise Unavailable("The features are not ready yet. Labelling works meanwhile; this page will follow.")
    return space.analysis
