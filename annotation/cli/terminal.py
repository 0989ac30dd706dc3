"""Results as text for a terminal, and progress as a bar on standard error."""

import re
import sys
import textwrap
from collections.abc import Sequence

from tqdm import tqdm

from annotation.answering.adapters import Tuning
from annotation.editing import StoredQuestion
from annotation.learning.evaluating import Evaluation, Findings
from annotation.learning.profiles import CHOICES, Profile, Weight, sources
from annotation.learning.steps import Scoring
from annotation.planning import Plan
from fast_core.data import Notice, Progress, Row, prompt_text
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.population import PersonalAgainstPooled
from fast_core.features import OTHER_PATTERNS
from fast_core.text import counted
from storage.features import FeatureSet
from storage.files import Reading
from storage.undoing import PastImport

PREVIEW_ROWS = 3
PREVIEW_CHARACTERS = 100
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str) -> None:
    """Print a result. People's text cannot send escape codes to the terminal."""
    print(CONTROLS.sub("\ufffd", text), flush=True)


def note(*lines: str) -> None:
    for line in lines:
        tqdm.write(CONTROLS.sub("\ufffd", line), file=sys.stderr)


def _new_bar(total: float) -> tqdm:
    shape = "{desc} {percentage:3.0f}%|{bar}| {remaining} left" if total else "{desc} {elapsed}"
    return tqdm(total=total or None, bar_format=shape, leave=False, smoothing=0, miniters=0)


class ProgressBar:
    """A bar on a terminal; a line for each stage when standard error is a file or a pipe."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._stages: set[str] = set()

    def __call__(self, progress: Progress) -> None:
        if isinstance(progress, Notice):
            note(progress.stage)
            return
        if not sys.stderr.isatty():
            if progress.stage not in self._stages:
                self._stages.add(progress.stage)
                note(f"{progress.stage}…")
            return
        if self._bar is None or self._bar.total != (progress.total or None):
            self.close()
            self._bar = _new_bar(progress.total)
        remark = f", {progress.remark}" if progress.remark else ""
        self._bar.set_description_str(
            CONTROLS.sub("\ufffd", progress.stage + remark), refresh=False
        )
        self._bar.update(min(progress.done, progress.total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row_lines(row: Row) -> list[str]:
    if row.chosen_index is not None:
        label = f"response {row.chosen_index + 1}"
    else:
        label = row.choice or "none"
    lines = [
        f"prompt: {prompt_text(row.prompt)[:PREVIEW_CHARACTERS]!r}",
        f"label: {label}, by {row.annotator or 'nobody'}",
    ]
    for number, text in enumerate(row.responses, 1):
        lines.append(f"response {number}: {text[:PREVIEW_CHARACTERS]!r}")
    return lines


def imports(past: Sequence[PastImport]) -> str:
    rows: list[Sequence[str]] = [
        ("number", "when (UTC)", "questions", "responses", "labels", "edits", "from")
    ]
    for one in past:
        counts = [f"{count:,}" for count in (one.questions, one.responses, one.labels, one.edits)]
        source = f"{one.source}, with features" if one.features else one.source
        rows.append((str(one.number), one.imported_at, *counts, source))
    return table(rows)


def question(stored: StoredQuestion) -> str:
    prompt, _, *responses = _row_lines(Row(stored.prompt, stored.responses))
    return "\n".join([prompt, *responses])


def preview(reading: Reading) -> str:
    if not reading.rows:
        names = ", ".join(feature.name for feature in reading.features)
        return f"{counted(len(reading.features), 'feature')}; {reading.format}.\n{names}"
    columns = ", ".join(f"{field} ← {column}" for field, column in reading.columns.items())
    lines = [
        f"{counted(len(reading.rows), 'row')} of {reading.format}, read as {reading.reader}.",
        f"{counted(reading.labels, 'label')} by {counted(reading.people, 'person', 'people')}.",
        f"Columns: {columns}",
        *reading.remarks,
    ]
    if reading.features:
        lines.append(
            f"{counted(len(reading.features), 'feature')}, to take the place of the study's."
        )
    for row in reading.rows[:PREVIEW_ROWS]:
        lines += ["", *_row_lines(row)]
    return "\n".join(lines)


def features(feature_set: FeatureSet) -> str:
    rows = [("feature", "source", "scorer", "low → high")]
    for feature in feature_set.features:
        if feature.named:
            ends = f"{feature.low} → {feature.high}"
            rows.append((feature.name, feature.origin, feature.scorer, ends))
    if nameless := sum(not feature.named for feature in feature_set.features):
        rows.append((f"{OTHER_PATTERNS} ({nameless})", "embedding direction", "embedding", ""))
    return f"Feature set {feature_set.version}\n{table(rows)}"


def feature_history(history: Sequence[FeatureSet]) -> str:
    rows = [("version", "features", "change")]
    for feature_set in history:
        change = " ".join(feature_set.notes[:1])
        rows.append((str(feature_set.version), str(len(feature_set.features)), change))
    return table(rows)


def scores(scoring: Scoring) -> str:
    return (
        f"{counted(scoring.responses, 'response')} scored on "
        f"{counted(scoring.features, 'feature')} "
        f"(set {scoring.feature_set}) by {scoring.scored_by}. "
        f"{counted(scoring.cut, 'was', 'were')} cut for the model; all are stored whole."
    )


def _interval(weight: Weight) -> str:
    return "none" if weight.low is None else f"{weight.low:+.2f} to {weight.high:+.2f}"


def weights(profile: Profile) -> str:
    rows = [("feature", "weight", "90% interval", "prefers", "evidence")]
    for weight in profile.named_weights:
        name = f"{weight.feature} (private)" if weight.private else weight.feature
        figures = f"{weight.weight:+.2f}", _interval(weight)
        rows.append((name, *figures, weight.prefers, sources(weight.evidence)))
    verdict = profile.verdict
    held_out = profile.held_out
    if held_out.picks:
        verdict += (
            f" Picks forecast from earlier labels: {held_out.right:g} of {held_out.picks}; "
            f"guessing: {held_out.guessing_right:.1f}; "
            f"the longer one wins: {held_out.longer_right:g}."
        )
    for liking in profile.likes:
        others = f", along with {', '.join(liking.along_with)}" if liking.along_with else ""
        verdict += f"\nLikes: {liking.prefers} ({liking.feature}{others})"
        choices = CHOICES[liking.source]
        verdict += f", in {liking.agreed} of the {liking.differed} {choices} where it differed"
    for statement in profile.statements:
        verdict += f"\nIn their own words: {statement.text}"
    for preference in profile.set_by_hand:
        verdict += f"\nSet by hand: {preference}"
    for text in profile.typical_picks:
        verdict += f"\nA typical pick: {textwrap.shorten(text, 200)}"
    return (
        f"{profile.person}: {counted(profile.labels, 'label')}, {profile.method} fit, "
        f"prior from {counted(profile.others, 'other person', 'other people')}.\n"
        f"Feature set {profile.feature_set}, scored by {profile.scored_by}.\n"
        f"{verdict}\n\n{table(rows)}\n\n{profile.fingerprint}"
    )


def rounds(tuning: Tuning) -> list[str]:
    lines = [
        f"After {counted(measured.number, 'round')}: reward {measured.reward:+.2f}, "
        f"{measured.words:.0f} words, {measured.repetition:.0%} repeated, "
        f"drift {measured.drift:.2f}."
        for measured in tuning.rounds
    ]
    lines += [f"WARNING: tuning made things worse: {warning}." for warning in tuning.warnings]
    return lines


def _with_interval(estimate: Estimate, shape: str, scale: float = 1) -> str:
    value, low, high = (scale * number for number in (estimate.value, estimate.low, estimate.high))
    return f"{value:{shape}} ({low:{shape}} to {high:{shape}})"


def accuracies(evaluation: Evaluation) -> str:
    rows = [("labels", "method", "accuracy", "points over longer", "log loss")]
    for result in evaluation.results:
        rows.append(
            (
                str(result.labels),
                result.method,
                _with_interval(result.accuracy, ".1%"),
                _with_interval(result.over_longer, "+.1f", scale=100),
                _with_interval(result.log_loss, ".3f"),
            )
        )
    return f"{evaluation.caption}\n\n{table(rows)}\n\n{evaluation.fingerprint}"


def _personal_against_pooled(comparison: PersonalAgainstPooled) -> str:
    rows = [("names", "personal", "pooled", "points gained", "change in log loss")]
    for title, gain in (("true", comparison.named), ("shuffled", comparison.shuffled)):
        rows.append(
            (
                title,
                f"{gain.personal.value:.1%}",
                f"{gain.pooled.value:.1%}",
                _with_interval(gain.accuracy, "+.1f", scale=100),
                _with_interval(gain.log_loss, "+.3f"),
            )
        )
    picks = counted(comparison.tested, "held-out pick")
    return f"{comparison.verdict} On {picks}:\n{table(rows)}"


def population(findings: Findings) -> str:
    features = [("feature", "mean weight", "spread between people", "prefers")]
    for shared in findings.features:
        spread = _with_interval(shared.spread, ".2f") if shared.spread else "too few people"
        features.append(
            (shared.feature, _with_interval(shared.mean, "+.2f"), spread, shared.prefers)
        )
    groups = [
        f"Group {number}, {len(group.people):,} people: {group.likes} "
        f"(stability {group.stability:.2f})\n"
        f"  Typical of its taste: {textwrap.shorten(group.typical, 200)}"
        for number, group in enumerate(findings.groups, 1)
    ]
    parts = [findings.caption, table(features), "\n".join(groups) or "No groups hold up."]
    if findings.personal:
        parts.append(_personal_against_pooled(findings.personal))
    if findings.models:
        models = [("model", "labels", "win rate", "log-odds from")]
        for rate in findings.models:
            why = ", ".join(f"{reason.feature} {reason.log_odds:+.2f}" for reason in rate.reasons)
            models.append(
                (rate.model, f"{rate.labels:,}", _with_interval(rate.win_rate, ".0%"), why)
            )
        parts.append(table(models))
    return "\n\n".join([*parts, findings.fingerprint])


def plan(planned: Plan) -> str:
    rows = [("people", "labels each", "power", "margin", "own taste named")]
    for design in planned.designs:
        power, named = (_with_interval(share, ".0%") for share in (design.power, design.named))
        rows.append((str(design.people), str(design.labels), power, f"{design.margin:.2f}", named))
    return f"{planned.advice}\n\n{table(rows)}\n\n{planned.caption}"
