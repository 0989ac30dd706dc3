"""A kit's tables, as values. A table that the study is too small for has no rows, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass

from annotation.kit.data import KitData
from annotation.kit.results import Results
from annotation.learning.evaluating import NO_LIKES
from fast_core.evaluation.accuracy import LONGER, OURS, PAPER, SHUFFLED, Estimate
from fast_core.evaluation.checks import FEWEST_UNITS, win_rate
from fast_core.evaluation.groups import FEWEST_LABELS, SMALLEST_GROUP
from fast_core.evaluation.population import FEWEST_FOR_SPREAD
from fast_core.text import counted

Cell = str | float | Estimate | None
P_VALUE = "p"

TOO_SMALL = "The study is too small for this: it takes "
NO_WEIGHTS = f"{TOO_SMALL}{FEWEST_FOR_SPREAD} participants, and a feature with a name."
NO_CURVE = f"{TOO_SMALL}a participant with picks in two sets that share no response."
NO_MAP = f"{TOO_SMALL}{2 * SMALLEST_GROUP} participants with {FEWEST_LABELS} labels each."
NO_GROUPS = "No grouping of the participants was both tighter than chance and stable."
INTERVALS = "Brackets hold 95% intervals."
# In somebody else's paper, "ours" and "the paper's" would mislead.
METHODS = {OURS: "personal profiles", PAPER: "FaST's own fit", SHUFFLED: "profiles on random picks"}


@dataclass(frozen=True)
class Column:
    key: str  # In the CSV file.
    title: str
    shape: str = ""  # The format of its numbers, or P_VALUE. Words have none.
    wraps: bool = True


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    if_empty: str

    @property
    def printed(self) -> list[list[str]]:
        shapes = [column.shape for column in self.columns]
        return [[*map(_printed, row, shapes)] for row in self.rows]


def _printed(cell: Cell, shape: str) -> str:
    if cell is None or isinstance(cell, str):
        return cell or "–"
    if isinstance(cell, Estimate):
        ends = f"{_printed(cell.low, shape)}, {_printed(cell.high, shape)}".replace("%", "")
        return f"{_printed(cell.value, shape)} [{ends}]"
    if shape == P_VALUE:
        return "<0.001" if cell < 0.001 else f"{cell:.3f}"
    return format(cell, shape).replace("-", "−")


def _agreement(results: Results) -> Table:
    return Table(
        "agreement",
        f"Agreement between participants. {INTERVALS}",
        [Column("measure", "Measure"), Column("alpha", "Value", ".2f")],
        [("Krippendorff's alpha", results.alpha)] if results.alpha else [],
        f"{TOO_SMALL}{FEWEST_UNITS} sets of responses that two participants each chose among.",
    )


def _features(data: KitData) -> Table:
    named = [feature for feature in data.features if feature.named]
    return Table(
        "features",
        f"The named features. The model also used {len(data.features) - len(named):,} unnamed.",
        [
            Column("feature", "Feature"),
            Column("high", "High end"),
            Column("source", "Source", wraps=False),
            Column("scorer", "Scorer", wraps=False),
        ],
        [(one.name, one.high, one.origin, one.scorer) for one in named],
        "No feature has a name.",
    )


def _weights(results: Results) -> Table:
    return Table(
        "weights",
        "Weights, in log-odds of being picked for each standard deviation of a feature: their "
        f"mean, and their standard deviation (SD) between participants. {INTERVALS} Each column of "
        "p-values is adjusted by Holm's method for the number of rows; the intervals are not.",
        [
            Column("feature", "Feature"),
            Column("mean", "Mean", "+z.2f"),
            Column("mean_p_holm", "p", P_VALUE),
            Column("spread", "SD", ".2f"),
            Column("spread_p_holm", "p", P_VALUE),
        ],
        [(row.feature, row.mean, row.mean_p, row.spread, row.spread_p) for row in results.weights],
        NO_WEIGHTS,
    )


def _accuracy(results: Results) -> Table:
    return Table(
        "accuracy",
        f"Held-out accuracy when each participant trains on up to so many labels. {INTERVALS}",
        [
            Column("labels", "Labels", ",d"),
            Column("method", "Method"),
            Column("accuracy", "Accuracy", ".1%"),
            Column("over_longer", "Gain over longer", "+z.1%"),
            Column("log_loss", "Log loss", ".3f"),
        ],
        [
            (
                row.labels,
                METHODS.get(row.method, row.method),
                row.accuracy,
                None if row.method == LONGER else row.over_longer,
                row.log_loss,
            )
            for row in results.curve
        ],
        NO_CURVE,
    )


def _personal(results: Results) -> Table:
    caption = "Held-out accuracy of personal profiles against one pooled model."
    rows = []
    if comparison := results.personal:
        caption += (
            f" {comparison.verdict} There were {counted(comparison.tested, 'pick')}. With the "
            f"names shuffled there is nothing personal to learn. {INTERVALS}"
        )
        for names, gain in (("true", comparison.named), ("shuffled", comparison.shuffled)):
            rows.append((names, gain.personal, gain.pooled, gain.accuracy))
    return Table(
        "personal",
        caption,
        [
            Column("names", "Names"),
            Column("personal", "Personal", ".1%"),
            Column("pooled", "Pooled", ".1%"),
            Column("gain", "Gain", "+z.1%"),
        ],
        rows,
        f"{TOO_SMALL}two participants with picks in two groups of responses.",
    )


def _groups(results: Results) -> Table:
    return Table(
        "groups",
        "Groups of like taste. Stability is a group's mean Jaccard overlap with its match when "
        f"participants are resampled. {INTERVALS}",
        [
            Column("group", "Group", "d"),
            Column("people", "Participants", ",d"),
            Column("share", "Share", ".0%"),
            Column("stability", "Stability", ".2f"),
            Column("likes", "Prefers"),
        ],
        [
            (
                number,
                len(group.rows),
                win_rate(len(group.rows), len(results.places)),
                group.stability,
                "; ".join(group.likes) or NO_LIKES,
            )
            for number, group in enumerate(results.groups, 1)
        ],
        NO_GROUPS if len(results.places) else NO_MAP,
    )


def _models(results: Results) -> Table:
    return Table(
        "models",
        f"Each model's wins against the others, with ties as half. {INTERVALS}",
        [
            Column("model", "Model"),
            Column("labels", "Labels", ",d"),
            Column("win_rate", "Win rate", ".1%"),
        ],
        [(rate.model, rate.labels, rate.win_rate) for rate in results.models],
        "No label says which models wrote its responses.",
    )


def tables(data: KitData, results: Results) -> list[Table]:
    makers = (_agreement, _weights, _accuracy, _personal, _groups, _models)
    return [_features(data), *(make(results) for make in makers)]
