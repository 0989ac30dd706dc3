"""Results as text for a terminal, and progress as a bar on standard error."""

import re
import sys
from collections.abc import Sequence

from tqdm import tqdm

from annotation.answering.adapters import Tuning
from annotation.commands import Scoring
from annotation.learning.evaluating import Evaluation
from annotation.learning.profiles import Profile
from fast_core.data import Progress, prompt_text
from storage.features import FeatureSet
from storage.files import Reading

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str) -> None:
    """A result. People's text cannot send escape codes to the terminal."""
    print(CONTROLS.sub("\ufffd", text), flush=True)


def note(*lines: str) -> None:
    for line in lines:
        tqdm.write(CONTROLS.sub("\ufffd", line), file=sys.stderr)


class ProgressBar:
    """A bar on a terminal; a line for each stage when standard error is a file or a pipe."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._stages: set[str] = set()

    def __call__(self, progress: Progress) -> None:
        if not sys.stderr.isatty():
            if progress.stage not in self._stages:
                self._stages.add(progress.stage)
                note(f"{progress.stage}…")
            return
        if self._bar is None or self._bar.total != (progress.total or None):
            self.close()
            shape = "{desc} {percentage:3.0f}%|{bar}| {remaining} left" if progress.total else "{desc} {elapsed}"
            self._bar = tqdm(total=progress.total or None, bar_format=shape, leave=False, smoothing=0, miniters=0)
        remark = f", {progress.detail}" if isinstance(progress.detail, str) else ""
        self._bar.set_description_str(CONTROLS.sub("\ufffd", progress.stage + remark), refresh=False)
        self._bar.update(min(progress.done, progress.total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def reading(found: Reading, rows: int = 0) -> str:
    columns = ", ".join(f"{field} ← {column}" for field, column in found.columns.items())
    lines = [f"{len(found.rows):,} rows; {found.format}; {found.shape}.", f"Columns: {columns}"]
    for row in found.rows[:rows]:
        choice = f"response {row.chosen_index + 1}" if row.chosen_index is not None else row.choice or "none"
        lines += ["", f"prompt: {prompt_text(row.prompt)[:100]!r}", f"label: {choice}, by {row.annotator or 'nobody'}"]
        lines += [f"response {number}: {text[:100]!r}" for number, text in enumerate(row.responses, 1)]
    return "\n".join(lines)


def feature_set(found: FeatureSet) -> str:
    rows = [(f.name, f.origin, f.scorer, f"{f.low} → {f.high}") for f in found.features]
    return f"Feature set {found.version}\n" + table([("feature", "source", "scorer", "low → high"), *rows])


def scoring(result: Scoring) -> str:
    return (
        f"{result.responses:,} responses scored on {result.features} features (set {result.feature_set}) by "
        f"{result.scored_by}. {result.cut:,} were cut for the model; all are stored whole."
    )


def profile(found: Profile) -> str:
    rows = [
        (w.feature, f"{w.weight:+.2f}", "none" if w.low is None else f"{w.low:+.2f} to {w.high:+.2f}", w.prefers)
        for w in found.weights
    ]
    held = found.held_out
    accuracy = (
        f" Held-out picks predicted: {held.right:g} of {held.picks}; the longer one wins: {held.longer_right:g}."
        if held.picks
        else ""
    )
    return (
        f"{found.person}: {found.labels} labels, {found.method} fit, prior from {found.others} other people.\n"
        f"Feature set {found.feature_set}, scored by {found.scored_by}.\n{found.verdict}{accuracy}\n\n"
        + table([("feature", "weight", "90% interval", "leans to"), *rows])
    )


def rounds(tuning: Tuning) -> list[str]:
    lines = [
        f"After {r.number} rounds: reward {r.reward:+.2f}, {r.words:.0f} words, "
        f"{r.repetition:.0%} repeated, drift {r.drift:.2f}."
        for r in tuning.rounds
    ]
    return lines + [f"WARNING: tuning made things worse: {warning}." for warning in tuning.warnings]


def evaluation(found: Evaluation) -> str:
    rows = [
        (
            str(r.labels),
            r.method,
            f"{r.accuracy.value:.1%} ({r.accuracy.low:.1%} to {r.accuracy.high:.1%})",
            f"{100 * r.over_longer.value:+.1f} ({100 * r.over_longer.low:+.1f} to {100 * r.over_longer.high:+.1f})",
            f"{r.log_loss.value:.3f} ({r.log_loss.low:.3f} to {r.log_loss.high:.3f})",
        )
        for r in found.results
    ]
    return f"{found.caption}\n\n" + table([("labels", "method", "accuracy", "points over longer", "log loss"), *rows])
