"""The methods paragraph. A sentence is there only if what it describes really ran."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from annotation.kit.data import KitData
from annotation.kit.results import Results
from fast_core.evaluation.accuracy import RESAMPLES, SPLITS
from fast_core.evaluation.groups import FEWEST_LABELS, STABLE
from fast_core.features import Feature
from fast_core.reward.population import MOST_LABELS
from fast_core.scoring.scale import Z_LIMIT
from fast_core.text import counted
from storage.exporting import MODEL_LABELLED
from storage.questions import BUILT_IN


class Sentence(NamedTuple):
    text: str  # With no full stop, as citations go before that.
    cites: tuple[str, ...] = ()  # Keys of `references.toml`.


LABEL_SOURCES = {
    MODEL_LABELLED: "given by a language model in the role of a persona, and not by a person",
    "imported": "imported from files",
    "fixed": "given in the app on a fixed questionnaire",
    "random": "given in the app on responses drawn at random",
    "chosen": "given in the app on responses chosen to be informative about the participant",
    "repeated": "given in the app on responses shown a second time",
}
FEATURE_SOURCES = {
    "built in": "built into the software",
    "catalogue": "from the software's catalogue",
    "embedding direction": "unnamed directions among the responses' embeddings",
    "language model": "proposed by a language model",
    "researcher": "written by the researchers",
    "file": "from imported columns",
}


def _listed(parts: Iterable[str]) -> str:
    *firsts, last = parts
    return f"{', '.join(firsts)}{',' * (len(firsts) > 1)} and {last}" if firsts else last


def _shares(kinds: Iterable[str]) -> str:
    """Such as "3 imported from files and 1 given in the app"."""
    return _listed(f"{count:,} {kind}" for kind, count in Counter(kinds).most_common())


def _span(counts: np.ndarray) -> str:
    least, most = counts.min(), counts.max()
    return f"{most:,}" if least == most else f"{least:,} to {most:,}"


def _labels(data: KitData) -> Iterator[Sentence]:
    facts, choices = data.facts, data.choices
    each = np.bincount(choices.person)
    yield Sentence(
        f"We analysed {counted(len(choices), 'label')} from "
        f"{counted(len(each), 'participant')} ({_span(each)} each; median {np.median(each):g})"
    )
    yield Sentence(
        f"Each label was a choice among {_span(choices.shown_count)} responses to one prompt, from "
        f"a set of {counted(len(data.responses), 'response')} to "
        f"{counted(len({one.question for one in data.responses}), 'prompt')}"
    )
    if authors := [one.written_by for one in data.responses if one.written_by]:
        writers = _shares(
            "built into the software" if name == BUILT_IN else f"from {name}" for name in authors
        )
        yield Sentence(f"Models wrote {counted(len(authors), 'response')}: {writers}")
    sources = [LABEL_SOURCES.get(label.source, label.source) for label in data.labels]
    if len(set(sources)) == 1:
        yield Sentence(f"All labels were {sources[0]}")
    else:
        yield Sentence(f"There were labels of several kinds: {_shares(sources)}")
    if ties := len(choices) - len(choices.without_ties()):
        yield Sentence(f"They included {counted(ties, 'tie')}, counting “both bad” as a tie")
    if facts.consented:
        yield Sentence(f"Consent was recorded for {counted(facts.consented, 'participant')}")
    if facts.checks:
        checks = counted(facts.checks, "attention check")
        yield Sentence(f"Participants passed {facts.checks_passed:,} of {checks}")
    people = counted(facts.people_left_out, "further participant")
    left_out = {
        f"{people} with {counted(facts.labels_left_out, 'label')}": facts.people_left_out,
        f"{counted(facts.questions_retired, 'retired prompt')}": facts.questions_retired,
        counted(facts.skips, "skipped item"): facts.skips,
    }
    some = [words for words, count in left_out.items() if count]
    yield Sentence(f"We excluded {_listed(some)}" if some else "Nobody was excluded")


def _scorer(feature: Feature) -> str:
    if feature.source == "file":
        return "the imported values"
    if feature.fitted_to:
        return feature.fitted_to.split(" with held-out")[0] + f" on embeddings from {feature.model}"
    return {
        "measured": "counting",
        "embedding": f"embeddings from {feature.model}",
        "entailment": f"the entailment model {feature.model}",
        "judge": f"the ratings of {feature.model}",
    }[feature.scorer]


def _features(data: KitData) -> Iterator[Sentence]:
    facts, features = data.facts, data.features
    sources = FEATURE_SOURCES.copy()
    if facts.proposed_by:
        sources["language model"] = f"proposed by {facts.proposed_by}"
    yield Sentence(
        f"Following FaST, we described each response by {counted(len(features), 'feature')}: "
        + _shares(sources[feature.source] for feature in features),
        ("thonet2025",),
    )
    if second_round := sum(feature.from_labels for feature in features):
        yield Sentence(
            f"Of these, {second_round:,} came from a second round that read the labels, so "
            "held-out accuracy leaves them out, and tests of their weights are too lenient"
        )
    uses_embeddings = any(feature.scorer == "embedding" for feature in features)
    yield Sentence(
        f"Of the features, we scored {_shares(f'by {_scorer(one)}' for one in features)} "
        f"(device: {_listed(facts.devices)})",
        ("reimers2019",) * uses_embeddings,
    )
    if facts.cut:
        yield Sentence(f"A scorer read only the start of {counted(facts.cut, 'long response')}")
    if facts.unrated:
        yield Sentence(f"Missing scores of {counted(facts.unrated, 'response')} counted as average")
    yield Sentence(
        f"Scores were standardised and clipped at {Z_LIMIT:g} standard deviations. We modelled "
        "choices by a multinomial logit that allows ties, with a weight for each participant and "
        "feature, under a hierarchical Gaussian prior that was learned from the labels",
        ("bradley1952", "davidson1970"),
    )


def _analyses(data: KitData, results: Results) -> Iterator[Sentence]:
    if len(data.labels) > MOST_LABELS:
        yield Sentence(
            "The prior and the mean weights rest on each participant's first labels only, "
            f"{MOST_LABELS:,} in all at most"
        )
    if results.weights:
        yield Sentence(
            "For each named feature, we estimated the mean weight and its standard deviation "
            "between participants by a random-effects meta-analysis with restricted maximum "
            "likelihood",
            ("viechtbauer2005",),
        )
        yield Sentence(
            "We tested means by Wald tests and standard deviations by likelihood ratio tests, and "
            f"adjusted each family of {counted(len(results.weights), 'p-value')} by Holm's method",
            ("holm1979",),
        )
    if results.curve:
        tested = results.tested
        folds = min(SPLITS, len(set(tested.group)))
        yield Sentence(
            f"We measured accuracy on {counted(len(tested), 'held-out pick')} in "
            f"{counted(folds, 'fold')}, with no response shared between training and test, and "
            f"with the prior learned again in each fold. One baseline was a probe on "
            f"embeddings from {data.facts.embedder}"
        )
        if not data.choices.unbiased.all():
            yield Sentence("Labels on responses chosen to be informative were not tested on")
        yield Sentence(
            "Accuracies are means over participants, with intervals from "
            f"{RESAMPLES} resamples of both participants and groups of responses, widened where "
            "need be to those of Agresti and Coull",
            ("owen2007", "agresti1998"),
        )
    if len(results.places):
        yield Sentence(
            f"We clustered the {len(results.places):,} participants who had at least "
            f"{FEWEST_LABELS} labels by Ward's method, and kept a clustering only if it was "
            f"tighter than that of Gaussian noise and each cluster had a bootstrap Jaccard "
            f"stability of at least {STABLE}",
            ("ward1963", "hennig2007"),
        )
    if results.alpha:
        yield Sentence(
            "Agreement is Krippendorff's nominal alpha, with picks taken to fall on each position "
            "equally often by chance",
            ("krippendorff2018",),
        )


def about_the_data(data: KitData) -> str:
    return " ".join(f"{sentence.text}." for sentence in [*_labels(data), *_features(data)])


def paragraph(data: KitData, results: Results) -> list[Sentence]:
    facts = data.facts
    return [
        *_labels(data),
        *_features(data),
        *_analyses(data, results),
        Sentence("Intervals are 95%, and are not adjusted for multiple comparisons"),
        Sentence(f"The analyses ran with {facts.software}, and the seed {facts.seed}"),
    ]
