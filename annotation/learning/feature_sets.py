"""Change the features. Every change makes a new version.

A rule or the examples decide most features' scores, while a profile quotes the descriptions. If
only one of the two is turned round, every profile states the opposite of its labels.
"""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from annotation.learning import feature_history, methods, steps
from annotation.learning.backend import CachingBackend
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.discovery import first_round
from fast_core.discovery.first_round import stock
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.scoring.scorers import unit
from storage import features
from storage.features import FeatureSet
from storage.study import Study

Embed = Callable[[Sequence[str]], np.ndarray]

OPPOSED = -0.15  # Two directions from low to high point opposite ways below this cosine.
REVERSED = " (reversed)"


def default_question(high: str) -> str:
    return f"Is the answer {high}?"


def _are_swapped(first: Feature, second: Feature) -> bool:
    """Whether one's description of an end is, word for word, the other's of the opposite end."""
    return (
        first.low.casefold() == second.high.casefold()
        or first.high.casefold() == second.low.casefold()
    )


def _are_opposed(first: Feature, second: Feature, embed: Embed) -> bool:
    """Whether the descriptions point opposite ways, in the same words or in others."""
    if _are_swapped(first, second):
        return True
    if first.low == second.low or first.high == second.high:
        return False
    first_low, first_high, low, high = unit(embed([first.low, first.high, second.low, second.high]))
    return bool(unit(first_high - first_low) @ unit(high - low) < OPPOSED)


def _examples_lean(old: Feature, new: Feature) -> int:
    """How many more of the examples stayed at their end than crossed to the other."""

    def shared(first: Sequence[str], second: Sequence[str]) -> int:
        return len(set(first) & set(second))

    stayed = shared(old.low_examples, new.low_examples)
    stayed += shared(old.high_examples, new.high_examples)
    crossed = shared(old.low_examples, new.high_examples)
    crossed += shared(old.high_examples, new.low_examples)
    return stayed - crossed


def aligned(old: Feature, new: Feature, first: Feature, embed: Embed) -> Feature:
    """Finish an edit that turns only part of a feature round, or refuse it.

    `first` is the earliest wording of the old feature's scores, and so is known to fit them.
    """
    reworded = (new.low, new.high) != (old.low, old.high)
    turned = reworded and _are_opposed(first, new, embed)
    lean = _examples_lean(old, new)
    if turned and old.has_fixed_scores:
        raise StudioError(
            f"{old.name} is computed by a fixed rule, from “{first.low}” up to “{first.high}”, "
            "so its ends cannot change places. A negative weight means a liking for the low end."
        )
    if turned and lean > 0:
        new = replace(new, low_examples=new.high_examples, high_examples=new.low_examples)
    elif lean < 0 and not reworded:
        new = replace(new, low=new.high, high=new.low)
        turned = True

    if new.question == old.question and (turned or old.question == default_question(old.high)):
        new = replace(new, question=default_question(new.high))
    if turned and new.name == old.name:  # Charts show the name alone, with "more" and "less".
        name = old.name.removesuffix(REVERSED)
        new = replace(new, name=name + REVERSED if name == old.name else name)
    return new


def check_imported(features: Sequence[Feature]) -> None:
    """Refuse a built-in or catalogue feature whose descriptions alone were swapped in a file."""
    for feature in features:
        for original in stock(feature.model):
            if original.key == feature.key and _are_swapped(original, feature):
                raise StudioError(
                    f"The low and high ends of {feature.name!r} are swapped, but its scores would "
                    f"still rise towards “{original.high}”. Swap them back."
                )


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

    def changed(self, **changes: Any) -> "Wording":
        """With these fields in place of its own, but for any that is None."""
        given = {name: value for name, value in changes.items() if value is not None}
        for name in given.keys() & {"low_examples", "high_examples"}:
            texts = [given[name]] if isinstance(given[name], str) else given[name]
            given[name] = tuple(text for text in texts if text.strip())
        return replace(self, **given)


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
    question = wording.question.strip() or default_question(high)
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


def _with_scorer(
    study: LiveStudy, client: ModelClient, feature: Feature, current: Sequence[Feature]
) -> Feature:
    """Score it by its words or examples. In a large study a probe does so, if it agrees."""
    method = methods.beside(current, client.options, study.settings.seed)
    feature = method.assign(feature)
    questions = steps.questions_in_use(study, study.questionnaire)
    backend = CachingBackend(study, client)
    [probed] = first_round.with_probes([feature], questions, method, backend, client.report)
    return probed or feature


def add(study: LiveStudy, client: ModelClient, wording: Wording) -> FeatureSet:
    feature = _with_scorer(study, client, Feature(**asdict(_checked(wording))), _current(study))
    with study.editing_features:
        current = _current(study)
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
        if old.has_fixed_scores and new.high_examples:
            raise StudioError(
                "This feature is computed by a fixed rule, so it takes no examples. Add a new one."
            )
        if new == old:
            return replace(history[-1], notes=("Nothing was changed.",))

        def embed(texts: Sequence[str]) -> np.ndarray:
            embedder = methods.embedder_of(current, client.options)
            return CachingBackend(study, client).embed(embedder, texts, client.report).values

        new = aligned(old, new, feature_history.first_wording(history, old), embed)
        by_words = old.by_classifier or (old.fitted_to and not old.has_fixed_scores)
        if by_words and new.ends != old.ends:
            if old.by_classifier and not client.options.scorer:  # It keeps its scorer.
                client = replace(client, options=replace(client.options, scorer=old.scorer))
            new = _with_scorer(study, client, new, current)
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
