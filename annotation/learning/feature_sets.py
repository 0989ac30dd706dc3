"""Look into the features, and change them. Every change makes a new version; only new scores are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.learning import steps
from annotation.learning.analysis import Scored
from annotation.operations import background
from annotation.workspace import Work, Workspace
from fast_core.data import Question, Response
from fast_core.discovery import first_round, proposals, second_round
from fast_core.errors import StudioError
from fast_core.features import Feature, with_unique_names
from fast_core.reward.farm import TIE
from fast_core.scoring.scorers import scale
from storage import features
from storage.features import FeatureSet

MISSED_SHOWN, PROPOSED = 12, 10  # For a model's second round.


@dataclass(frozen=True)
class Wording:
    """A feature as a researcher types it."""

    name: str
    question: str
    low: str
    high: str
    low_examples: tuple[str, ...] = ()
    high_examples: tuple[str, ...] = ()


def column_of(described: Sequence[Feature], name: str | None) -> int:
    for column, feature in enumerate(described):
        if feature.name == name:
            return column
    raise StudioError("Choose one of the current features first.")


def extremes(scored: Scored, column: int, count: int = 2) -> tuple[list[Response], list[Response]]:
    """The lowest- and the highest-scoring responses."""
    questionnaire = scored.questionnaire
    asked = np.flatnonzero(questionnaire.asked)
    order = asked[np.argsort(scored.scores[asked, column], kind="stable")]
    low, high = ([questionnaire.responses[i] for i in end[:count]] for end in (order, order[::-1]))
    return low, high


def correlations(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Among responses to the same prompt: between the features, and of each with length."""
    length = np.log(scored.questionnaire.lengths + 20)
    matrix = first_round.correlations(first_round.within_prompts(np.c_[scored.z, length], scored.questionnaire.owner))
    return matrix[:-1, :-1], matrix[-1, :-1]


def example_lines(feature: Feature) -> tuple[str, ...]:
    """Each end's examples for a text box, one a line."""
    return tuple(
        "\n".join(" ".join(text.split()) for text in end) for end in (feature.low_examples, feature.high_examples)
    )


def _current(space: Workspace) -> tuple[Feature, ...]:
    feature_set = features.load(space.study)
    if feature_set is None:
        raise StudioError("The features are not ready yet. Try again when discovery has finished.")
    return feature_set.features


def _checked(wording: Wording, others: Sequence[Feature]) -> dict:
    fields = vars(wording) | {name: getattr(wording, name).strip() for name in ("name", "question", "low", "high")}
    if not (fields["name"] and fields["low"] and fields["high"]) or fields["low"] == fields["high"]:
        raise StudioError("A feature needs a name, and different descriptions of its low and its high end.")
    if bool(wording.low_examples) != bool(wording.high_examples):
        raise StudioError("Give examples for both ends, or for neither.")
    if any(other.name.casefold() == fields["name"].casefold() for other in others):
        raise StudioError(f"There is already a feature called {fields['name']!r}. Choose another name.")
    return fields | {"question": fields["question"] or f"Is the answer {fields['high']}?"}


def _save(work: Work, changed: Sequence[Feature], note: str) -> FeatureSet:
    if len({feature.key for feature in changed}) < len(changed):
        raise StudioError("Another feature is already rated in exactly this way. Change the ends or the examples.")
    saved = features.save(work.space.study, changed, [note])
    background.prepare(work)
    return saved


def add(work: Work, wording: Wording) -> FeatureSet:
    with work.space.editing:
        current = _current(work.space)
        feature = first_round.Method.of(current, steps.embedder_of(work, current)).assign(
            Feature(**_checked(wording, current))
        )
        return _save(work, [*current, feature], f"Added {feature.name}.")


def edit(work: Work, name: str | None, wording: Wording) -> FeatureSet:
    with work.space.editing:
        current = list(_current(work.space))
        column = column_of(current, name)
        old = current[column]
        new = replace(old, **_checked(wording, current[:column] + current[column + 1 :]))
        if example_lines(new) == example_lines(old):  # Only their line breaks differ, lost in the text box.
            new = replace(new, low_examples=old.low_examples, high_examples=old.high_examples)
        if old.measure and new.high_examples:
            raise StudioError("This feature is computed by a fixed rule, so it takes no examples. Add a new one.")
        current[column] = new if new.key == old.key else replace(new, source="researcher")
        return _save(work, current, f"Edited {old.name}.")


def drop(work: Work, name: str | None) -> FeatureSet:
    with work.space.editing:
        current = list(_current(work.space))
        del current[column_of(current, name)]
        if not current:
            raise StudioError("A study needs at least one feature. Add another before dropping this one.")
        return _save(work, current, f"Dropped {name}.")


def spare_features(work: Work, scored: Scored) -> tuple[list[Feature], np.ndarray]:
    """The built-in and catalogue features that the first round left out, and their z."""
    held = {feature.name for feature in scored.features if not feature.from_labels}
    keys = {feature.key for feature in scored.features if not feature.from_labels}
    spare = [f for f in first_round.stock(scored.embedder) if f.name not in held and f.key not in keys]
    scores = work.score(spare, scored.questionnaire.responses).values
    return spare, scale(spare, scores)(scores)


def discover_again(work: Work) -> FeatureSet:
    """The second round: add features that explain the picks which the current ones get wrong."""
    analysis = steps.analyse(work)
    scored, responses = analysis.scored, analysis.scored.questionnaire.responses
    counted = analysis.counted
    if (counted.chosen != TIE).sum() < 2:
        raise StudioError("A second round learns from people's picks, and there are none yet. Label first.")
    picks, surprise = second_round.surprises(scored.z, counted, scored.texts.start)
    spare, z = spare_features(work, scored)
    if work.discovery == "model":
        worst = picks.shown[np.argsort(-surprise.max(axis=1))[:MISSED_SHOWN]]
        missed = [Question(responses[row[0]].prompt, tuple(responses[i].text for i in row if i >= 0)) for row in worst]
        seed, rater = work.space.settings.seed, first_round.Method.of(scored.features, scored.embedder)
        proposed = proposals.from_questions(missed, work.model, PROPOSED, seed, work, work.report, scored.features)
        spare += (proposed := [rater.assign(feature) for feature in proposed])
        scores = work.score(proposed, responses).values
        z = np.hstack([z, scale(proposed, scores)(scores)])
    found = [replace(spare[i], from_labels=True) for i in second_round.missing_features(scored.z, z, picks, surprise)]
    if not found:
        return replace(scored.feature_set, notes=("No other feature explains the wrong picks, so none was added.",))
    with work.space.editing:
        note = f"Second round on {len(picks)} picks added: {', '.join(feature.name for feature in found)}."
        return _save(work, with_unique_names([*_current(work.space), *found]), note)
