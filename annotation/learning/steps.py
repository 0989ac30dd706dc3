"""Steps 1 to 3 for a whole study. Each runs whichever earlier ones are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.learning import feature_history, methods, missing_responses
from annotation.learning.analysis import Analysis, Caches, Scored
from annotation.learning.backend import CachingBackend
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Progress, Question, Response
from fast_core.discovery import first_round
from fast_core.errors import StudioError, Unavailable
from fast_core.features import Feature
from fast_core.reward.population import fit_population
from fast_core.tuning import guard
from storage import answers, features, labels, people
from storage.features import FeatureSet
from storage.questions import Questionnaire

# The first note of a set that serves until discovery has run. It is read back, so never reword it.
COUNTS_FIRST = "Only the counts are ready. The other features are being discovered."


@dataclass(frozen=True)
class Scoring:
    responses: int
    features: int
    feature_set: int
    cut: int  # Responses that were too long for a model to read whole. They are stored whole.
    scored_by: str
    notes: tuple[str, ...]

    @classmethod
    def of(cls, scored: Scored) -> "Scoring":
        return cls(
            responses=len(scored.scores),
            features=len(scored.features),
            feature_set=scored.feature_set.version,
            cut=scored.cut,
            scored_by=scored.scored_by,
            notes=(*scored.feature_set.notes, *scored.unrated_notes),
        )


@dataclass(frozen=True)
class Fit:
    people: int
    labels: int
    method: str
    scoring: Scoring


def in_use(study: LiveStudy, questionnaire: Questionnaire) -> np.ndarray:
    """Which responses the features are found and standardised on.

    These are the ones that are asked. The built-in ones are no longer asked once there are others,
    but stay in use if somebody labelled them, or those labels would lose their meaning.
    """
    not_retired = ~questionnaire.retired[questionnaire.owner]
    hidden = not_retired & ~questionnaire.asked
    if hidden.any() and hidden[labels.choices(study, questionnaire).shown[:, 0]].any():
        return not_retired
    return questionnaire.asked


def questions_in_use(study: LiveStudy, questionnaire: Questionnaire) -> list[Question]:
    places = np.unique(questionnaire.owner[in_use(study, questionnaire)])
    return [questionnaire.questions[place] for place in places]


def discover(
    study: LiveStudy, caches: Caches, client: ModelClient, keep: Sequence[Feature] = ()
) -> FeatureSet:
    """Step 1: find features afresh, or add to those in `keep`.

    What a researcher added, reworded or dropped stays so.
    """
    backend = CachingBackend(study, client)
    with caches.preparing(client.report):
        _write_missing(study, caches, client)
        questionnaire = study.questionnaire
        questions = questions_in_use(study, questionnaire)
        first_round.usable(questions)  # Refuses before any model is loaded.

        method, notes = methods.for_discovery(backend, questions, keep, study.settings.seed)
        discovered = first_round.discover(questions, method, backend, client.report)
        if method.route == "model":
            source = f"proposed by {method.model}"
        else:
            source = "from the catalogue and embeddings"
        origin = (
            f"Discovered on {client.machine}, seed {method.seed}: "
            f"counted features, and features {source}."
        )
        notes = [origin, *notes, *discovered.notes]
        found = discovered.features
        if keep:
            staying = _affordable(keep, questions, method, backend)
            found = first_round.beside(
                staying, found, questions, method.seed, backend, client.report
            )
            notes.append("The earlier features stay, as labels rest on them.")
            if gone := [f.name for f in keep if f.name not in {one.name for one in staying}]:
                notes.append(f"No probe could score these in so large a study: {', '.join(gone)}.")
        return _save_discovery(study, found, notes, len(questionnaire.responses))


def _affordable(
    keep: Sequence[Feature],
    questions: Sequence[Question],
    method: first_round.Method,
    backend: CachingBackend,
) -> list[Feature]:
    """The earlier features, with a probe for each proposal if the study has become large."""
    slow = [f for f in keep if f.by_classifier and f.source == "language model"]
    probed = first_round.with_probes(slow, questions, method, backend, backend.client.report)
    replaced = dict(zip(slow, probed, strict=True))
    return [*filter(None, (replaced.get(feature, feature) for feature in keep))]


def _write_missing(study: LiveStudy, caches: Caches, client: ModelClient) -> None:
    """Write responses for bare prompts. Any that the model fails do not hold up the rest."""
    if caches.written_for is study.questionnaire:
        return
    try:
        missing_responses.write_missing(study, client)
    except missing_responses.Unwritten:
        if not study.questionnaire.asked.any():
            raise
    caches.written_for = study.questionnaire


def _save_discovery(
    study: LiveStudy, discovered: Sequence[Feature], notes: list[str], responses: int
) -> FeatureSet:
    """Store the features with a researcher's edits, even those made while discovery ran."""
    with study.editing_features:
        history = features.history(study)
        merged = feature_history.with_edits(discovered, history)
        if merged != tuple(discovered):
            notes = [*notes, "What was added, reworded or dropped by hand stays so."]
        if history and history[-1].features == merged:
            latest = history[-1]
            found_alike = latest.responses == responses and latest.notes == tuple(notes)
            if found_alike or latest.responses is None:  # A new version outdates every profile.
                return replace(latest, notes=tuple(notes))
        return features.save(study, merged, notes, responses)


def outgrown(feature_set: FeatureSet, questionnaire: Questionnaire) -> bool:
    """Whether most of the responses arrived after these features were found."""
    if feature_set.responses is None:
        return False
    asked = questionnaire.asked
    return asked[: feature_set.responses].sum() < asked.sum() / 2


def _awaits_discovery(study: LiveStudy, feature_set: FeatureSet) -> bool:
    """Whether the last set that was found, and not edited, held only the counts."""
    if feature_set.responses is None:
        found = [one for one in features.history(study) if one.responses is not None]
        feature_set = found[-1] if found else feature_set
    return feature_set.notes[:1] == (COUNTS_FIRST,)


def current_features(study: LiveStudy, caches: Caches, client: ModelClient) -> FeatureSet:
    """The latest features, after step 1 if there are none or the study has outgrown them."""
    feature_set = features.load(study)
    is_partial = feature_set is None or _awaits_discovery(study, feature_set)
    if feature_set and not is_partial and not outgrown(feature_set, study.questionnaire):
        return feature_set
    with caches.preparing(client.report):
        if features.load(study) != feature_set:  # Somebody else found them meanwhile.
            return current_features(study, caches, client)
        keep: Sequence[Feature] = ()
        if feature_set and not is_partial and features.has_labels_resting(study, feature_set):
            keep = feature_set.features
        found = discover(study, caches, client, keep)
        # An import may have landed meanwhile, and scoring it on these would waste minutes.
        is_stale = outgrown(found, study.questionnaire)
        return current_features(study, caches, client) if is_stale else found


def count_first(study: LiveStudy, caches: Caches, client: ModelClient) -> None:
    """If a model has yet to propose the features, fit on the counts, which take no time."""
    with caches.preparing(client.report):
        questionnaire = study.questionnaire
        questions = questions_in_use(study, questionnaire)
        feature_set = features.load(study)
        if client.options.route != "model" or not any(len(set(q.responses)) > 1 for q in questions):
            return
        if feature_set is None or (
            outgrown(feature_set, questionnaire)
            and not features.has_labels_resting(study, feature_set)
        ):
            counts = first_round.counts(questions, study.settings.seed)
            if not counts:
                return
            feature_set = _save_discovery(
                study, counts, [COUNTS_FIRST], len(questionnaire.responses)
            )
        if _awaits_discovery(study, feature_set):
            _score_on(feature_set, study, caches, client, ask_again=False)
            refit(study, caches)


def score(study: LiveStudy, caches: Caches, client: ModelClient, ask_again: bool = True) -> Scored:
    """Step 2: rate the questionnaire and the candidates on the current features.

    Without `ask_again`, the scores in memory will do even if some ratings are missing.
    """
    with caches.preparing(client.report):
        _write_missing(study, caches, client)
        if not study.questionnaire.asked.any():
            raise StudioError("The study has no questions to score. Import some first.")
        return _score_on(current_features(study, caches, client), study, caches, client, ask_again)


def _score_on(
    feature_set: FeatureSet, study: LiveStudy, caches: Caches, client: ModelClient, ask_again: bool
) -> Scored:
    questionnaire = study.questionnaire
    candidates = tuple(answers.candidates(study))
    used = in_use(study, questionnaire)

    cached = caches.scored
    if (
        cached
        and cached.questionnaire is questionnaire
        and cached.feature_set == feature_set
        and cached.candidates == candidates
        and np.array_equal(cached.in_use, used)
        and not (ask_again and cached.unrated)
    ):
        return cached

    backend = CachingBackend(study, client)
    current = feature_set.features
    embedder = methods.embedder_of(current, client.options)
    rated = backend.score_study(current, questionnaire.responses, used)
    written = [Response(answer.prompt, answer.text) for answer in candidates]
    caches.scored = Scored(
        feature_set=feature_set,
        questionnaire=questionnaire,
        in_use=used,
        scores=rated.values,
        cut=int(rated.cut.sum()),
        embedder=embedder,
        devices=tuple(features.score_devices(study, [feature.key for feature in current])),
        candidates=candidates,
        candidate_scores=backend.score(current, written).values,
        candidate_checks=tuple(guard.check(written, embedder, backend, client.report)),
    )
    return caches.scored


def analyse(study: LiveStudy, caches: Caches, client: ModelClient) -> Analysis:
    """Steps 1 to 3, up to date with every label."""
    score(study, caches, client, ask_again=False)
    client.report(Progress("Fitting profiles"))
    return refit(study, caches)


def refit(study: LiveStudy, caches: Caches) -> Analysis:
    """Step 3 alone: learn the prior from everybody's labels, on the scores already cached."""
    with caches.fitting:
        scored = caches.scored
        if scored is None:
            raise Unavailable("An import was undone meanwhile. Try again.")
        revision = study.revision  # Read first, so that a label arriving meanwhile is refitted.
        cached = caches.analysis
        if cached and cached.scored is scored and cached.revision == revision:
            return cached

        everybody = {person.id: person for person in people.annotators(study)}
        choices = labels.choices(study, scored.questionnaire)
        choices = choices[np.isin(choices.person, list(everybody))]
        counted_ids = [person.id for person in everybody.values() if person.counts]
        counted = choices[np.isin(choices.person, counted_ids)]
        analysis = Analysis(
            scored=scored,
            people=everybody,
            choices=choices,
            population=fit_population(scored.z, counted, scored.texts.start, caches.give_way),
            method=study.settings.fit,
            seed=study.settings.seed,
            revision=revision,
            give_way=caches.give_way,
        )
        if caches.ahead_of_need:
            analysis.posteriors  # noqa: B018  Computed here, so that no page waits for it.
        caches.analysis = analysis
        return analysis
