"""The table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fast_core.data import Rated, Report, Response
from fast_core.features import Feature, Scorer
from fast_core.models.loaded import Models
from fast_core.scoring import entailment, judge


@dataclass(frozen=True)
class ModelScorer:
    """A scorer whose model reads each response anew for each feature. It runs in the worker."""

    rate: Callable[["Models", Sequence[Feature], Sequence[Response], Report], Rated]
    model: str  # The judge has none of its own: it is whichever language model is in use.
    true_above: float  # The score from which a statement counts as true of a response.


# To add a scorer, add it here, and name it in `Scorer` and `SCORER_VERSIONS` in `features`.
MODEL_SCORERS: dict[Scorer, ModelScorer] = {
    "entailment": ModelScorer(entailment.rate, entailment.MODEL, true_above=0.0),  # Even odds.
    "judge": ModelScorer(judge.by_judge, "", true_above=3.0),  # The middle rating.
}
