"""Take from a study what may be shared: the labels of the people who count, under pseudonyms."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from annotation.doctor import software
from annotation.kit.data import Facts, KitData, KitLabel, KitResponse
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.evaluating import counted_labels
from annotation.runtime.live_study import LiveStudy
from fast_core.reward.farm import TIE
from storage import exporting, features, labels


def gather(study: LiveStudy, analysis: Analysis) -> KitData:
    return KitData(
        labels=_labels(study, analysis),
        facts=_facts(study, analysis),
        features=[
            replace(feature, model=_without_folders(feature.model), direction="")
            for feature in analysis.scored.features
        ],
        responses=_responses(analysis.scored),
    )


def _without_folders(model: str) -> str:
    """The path of a local model may hold its owner's name."""
    return Path(model).name if Path(model).is_absolute() else model


def _facts(study: LiveStudy, analysis: Analysis) -> Facts:
    scored = analysis.scored
    counting = analysis.population.people
    tallies = [tally for person, tally in labels.tallies(study).items() if person in counting]
    left_out = [person for person in analysis.labelled_people if person.excluded]
    return Facts(
        title=study.settings.title,
        seed=analysis.seed,
        software=software(),
        fingerprint=analysis.fingerprint,
        feature_set=scored.feature_set.version,
        proposed_by=_without_folders(_proposer(study, scored)),
        embedder=_without_folders(scored.embedder),
        devices=scored.devices,
        cut=scored.cut,
        unrated=scored.unrated,
        consented=sum(analysis.people[person].consent is not None for person in counting),
        skips=sum(tally.skips for tally in tallies),
        checks=sum(tally.checks for tally in tallies),
        checks_passed=sum(tally.checks_passed for tally in tallies),
        people_left_out=len(left_out),
        labels_left_out=sum(len(analysis.rows[person.id]) for person in left_out),
        questions_retired=int(scored.questionnaire.retired.sum()),
    )


def _proposer(study: LiveStudy, scored: Scored) -> str:
    """The model named by the last discovery that found any of today's proposed features."""
    proposed = {one.identity for one in scored.features if one.source == "language model"}
    for version in reversed(features.history(study)):
        found = re.match(r"Discovered on .* proposed by (.*)\.$", "".join(version.notes[:1]))
        if found and proposed & {feature.identity for feature in version.features}:
            return found[1]
    return ""


def _responses(scored: Scored) -> list[KitResponse]:
    questionnaire = scored.questionnaire
    return [
        KitResponse(
            response=place,
            question=int(questionnaire.owner[place]),
            group=int(questionnaire.groups[place]),
            prompt=questionnaire.responses[place].prompt,
            text=questionnaire.responses[place].text,
            written_by=_without_folders(questionnaire.authors[place] or "") or None,
            z=tuple(scored.z[place].tolist()),
        )
        for place in np.flatnonzero(scored.in_use).tolist()
    ]


def _labels(study: LiveStudy, analysis: Analysis) -> list[KitLabel]:
    choices = counted_labels(analysis)
    people, places = np.unique(choices.person, return_inverse=True)
    digits = len(str(len(people)))
    sources = exporting.label_sources(study)
    models = exporting.models_by_label(study, analysis.scored.questionnaire)
    rows = []
    for row, label in enumerate(choices.label.tolist()):
        shown = tuple(place for place in choices.shown[row].tolist() if place >= 0)
        rows.append(
            KitLabel(
                label=label,
                participant=f"P{places[row] + 1:0{digits}}",
                shown=shown,
                picked=None if choices.chosen[row] == TIE else shown[choices.chosen[row]],
                source=sources[label],
                chosen_to_be_hard=not choices.unbiased[row],
                models=tuple(models.get(label, ())),
            )
        )
    return rows
