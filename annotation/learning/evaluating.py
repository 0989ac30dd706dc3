"""Measure a study's profiles on held-out labels, and predict choices on rows from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annotation.labelling import people
from annotation.learning import feature_sets, profiles, steps
from annotation.workspace import Work
from fast_core.data import Response, Row
from fast_core.discovery import second_round
from fast_core.errors import StudioError
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Result, Texts
from fast_core.reward.farm import Choices
from fast_core.reward.population import Start
from storage import people as stored
from storage.importing import UNNAMED


@dataclass(frozen=True)
class Evaluation:
    results: tuple[Result, ...]
    people: int
    tested: int  # Held-out picks.
    groups: int
    splits: int
    seed: int
    feature_set: int
    second_round: bool  # Whether it was run again inside each split.
    scored_by: str

    @property
    def caption(self) -> str:
        again = " Each split had its own second round, from the catalogue and the counts." * self.second_round
        return (
            f"Mean over {self.people:,} people of {self.tested:,} held-out picks in {self.groups:,} groups; "
            f"{self.splits} splits by group, seed {self.seed}. Each person trains on up to the labels shown. "
            f"Intervals are 95%. Feature set {self.feature_set}, scored by {self.scored_by}.{again}"
        )


@dataclass(frozen=True)
class Prediction:
    annotator: str
    p_a: float  # The chance that the first response is picked, given that one is.
    chances: tuple[float, ...]
    labels: int  # The person's own. With none, the prediction is what the other people prefer.
    method: str
    scored_by: str
    cut: bool


def evaluate(work: Work) -> Evaluation:
    analysis = steps.analyse(work)
    scored, seed = analysis.scored, work.space.settings.seed
    embeddings = work.embed(scored.embedder, [r.text for r in scored.questionnaire.responses], work.report).values
    first = [scored.features[column] for column in scored.blind]
    texts = replace(scored.blind_texts, embeddings=embeddings.astype(float))
    again = len(first) < len(scored.features)  # Then each split has a second round of its own.
    spare, spare_z = feature_sets.spare_features(work, scored) if again else ([], None)

    def refine(train: Choices) -> Texts:
        if spare_z is None:
            return texts
        found = second_round.missing_features(texts.z, spare_z, *second_round.surprises(texts.z, train, texts.start))
        start = Start.of(first + [spare[column] for column in found])
        return replace(texts, z=np.hstack([texts.z, spare_z[:, found]]), start=start)

    results, test = accuracy.evaluate(texts, analysis.counted, seed=seed, refine=refine, report=work.report)
    people_count, groups = (len(np.unique(ids)) for ids in (test.person, test.group))
    made = seed, scored.feature_set.version, again, scored.scored_by
    return Evaluation(results, people_count, len(test), groups, min(accuracy.SPLITS, groups), *made)


def predict(work: Work, rows: Sequence[Row]) -> list[Prediction]:
    for number, row in enumerate(rows, 1):
        if len(row.responses) < 2:
            raise StudioError(f"Row {number} has fewer than two responses. Give response_a and response_b.")
    everybody = stored.annotators(work.space.study)
    by_id, in_files = {person.id: person for person in everybody}, stored.by_file_name(work.space.study)
    names = dict.fromkeys(row.annotator or UNNAMED for row in rows)
    named = {name: by_id[in_files[name]] if name in in_files else people.match(everybody, name) for name in names}
    if not any(named.values()):  # A few newcomers are normal; nobody known means the wrong file or study.
        people.find(work.space, next(iter(named)))
    analysis = steps.analyse(work)
    if not len(analysis.choices):
        profiles.require_labels(work.space, next(filter(None, named.values())))

    scored = analysis.scored
    rated = work.score(scored.features, [Response(row.prompt, text) for row in rows for text in row.responses])
    ids = {name: person.id if person else -1 for name, person in named.items()}
    owns = {name: analysis.own(person_id) for name, person_id in ids.items()}
    beliefs = {name: analysis.fit(ids[name], own) for name, own in owns.items()}
    bounds = np.cumsum([len(row.responses) for row in rows])[:-1]
    predictions = []
    for row, z, cut in zip(
        rows, np.split(scored.scale(rated.values), bounds), np.split(rated.cut, bounds), strict=True
    ):
        name = row.annotator or UNNAMED
        chances = tuple(beliefs[name].chances_among(z).tolist())
        made = len(owns[name]), analysis.method, scored.scored_by, bool(cut.any())
        predictions.append(Prediction(name, chances[0], chances, *made))
    return predictions
