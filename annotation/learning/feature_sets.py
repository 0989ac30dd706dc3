"""Look into the features, and change them. Every change makes a new version."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import compress

import numpy as np

from annotation.learning import feature_ends, feature_history, steps
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.backend import CachingBackend
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.options import Options
from fast_core.data import Question, Response
from fast_core.discovery import first_round, names, proposals, second_round
from fast_core.errors import StudioError
from fast_core.features import Feature, with_unique_names
from fast_core.reward.farm import TIE, Choices
from fast_core.scoring import scale
from storage import features
from storage.features import FeatureSet
from storage.study import Study

# In a model's second round: the wrongly predicted picks that it reads, and the features it names.
MISSED_SHOWN = 12
PROPOSED = 10


@dataclass(frozen=True)
class Wording:
    """A feature as a researcher types it."""

    name: str
    question: str
    low: str
    high: str
    low_examples: tuple[str, ...] = ()
    high_examples: tuple[str, ...] = ()

    @classmethod
    def of(cls, feature: Feature) -> "Wording":
        return cls(**{field.name: getattr(feature, field.name) for field in fields(cls)})


def column_of(listed: Sequence[Feature], name: str | None, kind: str = "feature") -> int:
    """Find a feature by its name, in any letter case."""
    if name is None:
        raise StudioError(f"Choose a {kind} first.")
    for column, feature in enumerate(listed):
        if feature.name.strip().casefold() == name.strip().casefold():
            return column
    known = [feature.name for feature in listed]
    nearest = difflib.get_close_matches(name, known) or known[:5]
    way_out = f" Try one of: {', '.join(map(repr, nearest))}." if nearest else ""
    raise StudioError(f"There is no {kind} called {name!r}.{way_out}")


def extremes(scored: Scored, column: int, count: int = 2) -> tuple[list[Response], list[Response]]:
    """The lowest- and the highest-scoring responses."""
    responses = scored.questionnaire.responses
    rows = np.flatnonzero(scored.in_use)
    rows = rows[~np.isnan(scored.scores[rows, column])]
    rising = rows[np.argsort(scored.scores[rows, column], kind="stable")]
    lowest = [responses[row] for row in rising[:count]]
    highest = [responses[row] for row in rising[::-1][:count]]
    return lowest, highest


def correlations(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Among responses to the same prompt: between the features, and of each with length."""
    length = np.log(scored.questionnaire.lengths + 20)
    centred = scale.within_prompts(np.c_[scored.z, length], scored.questionnaire.owner)
    matrix = scale.correlations(centred)
    return matrix[:-1, :-1], matrix[-1, :-1]


def example_lines(feature: Feature) -> tuple[str, str]:
    """The low and the high end's examples for a text box, one a line."""

    def lines(examples: Sequence[str]) -> str:
        return "\n".join(" ".join(text.split()) for text in examples)

    return lines(feature.low_examples), lines(feature.high_examples)


def _history(study: Study) -> list[FeatureSet]:
    history = features.history(study)
    if not history or not history[-1].features:
        raise StudioError("The features are not ready yet. Try again when discovery has finished.")
    return history


def _current(study: Study) -> list[Feature]:
    return list(_history(study)[-1].features)


def _checked(wording: Wording) -> Wording:
    """Tidy a wording, or refuse it."""
    name = " ".join(wording.name.split())
    low = wording.low.strip()
    high = wording.high.strip()
    question = wording.question.strip() or feature_ends.default_question(high)
    examples = [*wording.low_examples, *wording.high_examples]
    if not (name and low and high) or low.casefold() == high.casefold():
        raise StudioError(
            "A feature needs a name, and different descriptions of its low and its high end."
        )
    if bool(wording.low_examples) != bool(wording.high_examples):
        raise StudioError("Give examples for both ends, or for neither.")
    if examples and set(wording.low_examples) == set(wording.high_examples):
        raise StudioError("The two ends need different examples.")
    try:
        "".join([name, question, low, high, *examples]).encode()
    except UnicodeEncodeError:
        raise StudioError("A text holds bytes that are not UTF-8. Type it again.") from None
    return replace(wording, name=name, question=question, low=low, high=high)


def _check_distinct(feature: Feature, others: Sequence[Feature]) -> None:
    for other in others:
        if other.name.casefold() == feature.name.casefold():
            raise StudioError(
                f"There is already a feature called {other.name!r}. Choose another name."
            )
        if other.key == feature.key:
            raise StudioError(
                f"{other.name!r} is already rated in exactly this way. "
                "Change the ends or the examples."
            )


def add(study: LiveStudy, options: Options, wording: Wording) -> FeatureSet:
    with study.editing_features:
        current = _current(study)
        method = first_round.Method.of(current, steps.embedder_of(current, options))
        feature = method.assign(Feature(**asdict(_checked(wording))))
        _check_distinct(feature, current)
        return features.save(study, [*current, feature], [f"Added {feature.name}."])


def _with_whole_examples(new: Feature, old: Feature) -> Feature:
    """Give back the line breaks that a text box takes from a feature's examples."""
    if example_lines(new) == example_lines(old):
        return replace(new, low_examples=old.low_examples, high_examples=old.high_examples)
    whole = {" ".join(text.split()): text for text in (*old.low_examples, *old.high_examples)}
    return replace(
        new,
        low_examples=tuple(whole.get(text, text) for text in new.low_examples),
        high_examples=tuple(whole.get(text, text) for text in new.high_examples),
    )


def _edit_note(old: Feature, new: Feature) -> str:
    if replace(old, name=new.name) == new:
        return f"Renamed {old.name} to {new.name}."
    called = "" if new.name == old.name else f", now called {new.name}"
    if new.key != old.key:
        return f"Changed {old.name}{called}. It gets new scores."
    note = f"Reworded {old.name}{called}."
    if (new.low, new.high) != (old.low, old.high):
        note += f" Its scores stay, so “{new.high}” is the end that was “{old.high}”."
    return note


def edit(study: LiveStudy, client: ModelClient, name: str | None, wording: Wording) -> FeatureSet:
    """Reword a feature, which keeps its place in the set."""
    with study.editing_features:
        history = _history(study)
        current = list(history[-1].features)
        column = column_of(current, name)
        old = current[column]
        new = _with_whole_examples(replace(old, **asdict(_checked(wording))), old)
        if old.measure and new.high_examples:
            raise StudioError(
                "This feature is computed by a fixed rule, so it takes no examples. Add a new one."
            )
        if new == old:
            return replace(history[-1], notes=("Nothing was changed.",))

        def embed(texts: Sequence[str]) -> np.ndarray:
            embedder = steps.embedder_of(current, client.options)
            return CachingBackend(study, client).embed(embedder, texts, client.report).values

        new = feature_ends.aligned(old, new, feature_history.first_wording(history, old), embed)
        _check_distinct(new, current[:column] + current[column + 1 :])
        current[column] = new if new.key == old.key else replace(new, source="researcher")
        return features.save(study, current, [_edit_note(old, new)])


def drop(study: LiveStudy, name: str | None) -> FeatureSet:
    with study.editing_features:
        current = _current(study)
        dropped = current.pop(column_of(current, name))
        if not current:
            raise StudioError(
                "A study needs at least one feature. Add another before dropping this one."
            )
        return features.save(study, current, [f"Dropped {dropped.name}."])


def bring_back(study: LiveStudy, name: str | None) -> FeatureSet:
    """Add a feature that the study once had, as it was last worded."""
    with study.editing_features:
        history = _history(study)
        current = history[-1].features
        former = feature_history.former_features(history)
        feature = former[column_of(former, name, "dropped feature")]
        _check_distinct(feature, current)
        return features.save(study, [*current, feature], [f"Brought back {feature.name}."])


def _restore(study: LiveStudy, old: FeatureSet) -> FeatureSet:
    if steps.outgrown(old, study.questionnaire):  # Or discovery would replace it at once.
        old = replace(old, responses=None)
    return features.restore(study, old)


def go_back(study: LiveStudy, version: int) -> FeatureSet:
    """Make a copy of an earlier version the latest."""
    with study.editing_features:
        history = _history(study)
        latest = history[-1]
        old = next((one for one in history if one.version == version and one.features), None)
        if old is None:
            raise StudioError(f"Choose one of the feature sets listed, from 1 to {latest.version}.")
        if old.features == latest.features:
            return replace(latest, notes=("The study has those features already.",))
        return _restore(study, old)


def undo(study: LiveStudy) -> FeatureSet:
    """Take back the latest change that still stands, whoever or whatever made it."""
    with study.editing_features:
        change = feature_history.last_change(_history(study))
        if change is None:
            raise StudioError("There is no change to the features to undo.")
        restored = _restore(study, change.before)
        return replace(restored, notes=(" ".join(["Undone:", *change.after.notes[:1]]),))


def spare_features(backend: CachingBackend, scored: Scored) -> tuple[list[Feature], np.ndarray]:
    """The built-in and catalogue features that the first round had no place for, and their z."""
    responses = scored.questionnaire.responses
    stock = first_round.stock(scored.embedder, responses)
    z = backend.z(stock, responses)
    borne_out = names.borne_out(stock, z, responses, scored.questionnaire.owner)
    taken_names = {feature.name for feature in scored.first_round_features}
    taken_keys = {feature.key for feature in scored.first_round_features}
    columns = [
        column
        for column, feature in enumerate(stock)
        if borne_out[column] and feature.name not in taken_names and feature.key not in taken_keys
    ]
    return [stock[column] for column in columns], z[:, columns]


def _proposed_features(
    backend: CachingBackend, scored: Scored, missed: Choices, seed: int
) -> list[Feature]:
    """Have the model name what the current features miss in these picks."""
    responses = scored.questionnaire.responses
    questions = []
    for shown in missed.shown:
        texts = tuple(responses[row].text for row in shown if row >= 0)
        questions.append(Question(responses[shown[0]].prompt, texts))
    client = backend.client
    proposed = proposals.from_questions(
        questions, client.model, PROPOSED, seed, backend, client.report, scored.features
    )
    method = first_round.Method.of(scored.features, scored.embedder)
    return [method.assign(feature) for feature in proposed]


def discover_again(study: LiveStudy, client: ModelClient, analysis: Analysis) -> FeatureSet:
    """The second round: add features that explain the picks which the current ones get wrong."""
    scored = analysis.scored
    counted = analysis.counted
    if (counted.chosen != TIE).sum() < 2:
        raise StudioError(
            "A second round learns from people's picks, and there are none yet. Label first."
        )
    backend = CachingBackend(study, client)
    picks, residuals = second_round.pick_residuals(scored.z, counted, scored.texts.start)
    spare, spare_z = spare_features(backend, scored)
    if client.discovery == "model":
        missed = picks[np.argsort(-residuals.max(axis=1))[:MISSED_SHOWN]]
        proposed = _proposed_features(backend, scored, missed, study.settings.seed)
        responses = scored.questionnaire.responses
        proposed_z = backend.z(proposed, responses)
        borne_out = names.borne_out_by_asking(
            proposed,
            proposed_z,
            responses,
            scored.questionnaire.owner,
            client.model,
            backend,
            client.report,
        )
        spare += compress(proposed, borne_out)
        spare_z = np.hstack([spare_z, proposed_z[:, borne_out]])

    columns = second_round.missing_features(scored.z, spare_z, picks, residuals)
    added = [replace(spare[column], from_labels=True) for column in columns]
    if not added:
        note = "No other feature explains the wrong picks, so none was added."
        return replace(scored.feature_set, notes=(note,))
    added_names = ", ".join(feature.name for feature in added)
    with study.editing_features:
        current = _current(study)
        keys = {feature.key for feature in current}
        changed = with_unique_names([*current, *(new for new in added if new.key not in keys)])
        note = f"Second round on {len(picks)} picks added: {added_names}."
        return features.save(study, changed, [note])
