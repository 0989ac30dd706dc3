"""Tastes in content, with the default models: whether they are named, predicted and followed.

Intervals are 95%. A study's cost is printed when it is discovered.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from annotation import Studio, importing
from annotation.answering import answers
from annotation.cli import terminal
from annotation.labelling import people
from annotation.learning import built_in, evaluating, profiles
from annotation.learning.analysis import Analysis
from annotation.learning.backend import CachingBackend
from annotation.learning.person_fit import Fitted
from annotation.runtime import tasks
from annotation.workspace import Workspace
from benchmarks.instruments import public_data, tagged
from benchmarks.instruments.studies import opened
from benchmarks.instruments.tagged import Tagged
from fast_core.data import Response, Row, ask, silent
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Estimate, Texts
from fast_core.evaluation.checks import win_rate
from fast_core.features import statement
from fast_core.reward.farm import Choices
from fast_core.reward.population import Hyperprior
from fast_core.tuning import prompting
from fast_core.tuning.taste import taste_of
from storage.files import read_rows
from storage.people import Person

PEOPLE_A_TAG = 20
RANDOM_CLICKERS = 200
MEANS_THE_TAG = 0.75  # The AUC at which a stated feature's scores are taken to.
CHECKER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"  # It takes no part in making an answer.
ANSWER_TOKENS = 100
UNRELATED = ("How do I fill in my tax return?", "Why is the sky blue?")
NAMED = "named features alone"
LARGE = 20_000  # Responses.


def per_cent(estimate: Estimate) -> str:
    return f"{100 * estimate.value:.1f} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})"


def share(outcomes: list[bool]) -> str:
    return f"{per_cent(win_rate(sum(outcomes), len(outcomes)))} of {len(outcomes)}"


def somebody(space: Workspace) -> Person:
    return people.join(space.study, f"Scripted {len(space.analyse(space.client()).people)}")


def naming(studies: Path) -> None:
    for world in map(Tagged, tagged.FILES):
        with opened(studies, world.name, world.rows) as space:
            person = somebody(space)
            analysis = space.analyse(space.client())
            print(world.name, [f.high for f in analysis.scored.features if f.is_content])
            for presentation in tagged.PRESENTATIONS:
                _name(world, analysis, person, presentation)


def _name(world: Tagged, analysis: Analysis, person: Person, presentation: str) -> None:
    rng = np.random.default_rng(0)
    scored = analysis.scored

    def profile_of(liked: np.ndarray) -> profiles.Profile:
        own = tagged.alone(analysis, person, tagged.picks(analysis, liked, presentation, rng))
        return profiles.describe(Fitted.as_analysed(own, 0))

    named: list[bool] = []
    wrong: list[bool] = []
    for tag in world.about["tags"]:
        liked = world.has(tag, analysis)
        columns = zip(scored.features, scored.scores.T, strict=True)
        auc = {feature.name: roc_auc_score(liked, scores) for feature, scores in columns}
        told = Counter[str]()
        for _ in range(PEOPLE_A_TAG):
            found = profile_of(liked)
            aucs = [auc[one.feature] if one.more else 1 - auc[one.feature] for one in found.likes]
            right = [value >= MEANS_THE_TAG for value in aucs]
            named.append(any(right[:1]))
            wrong.append(not all(right))
            told[f"{found.likes[0].prefers} ({aucs[0]:.2f})" if aucs else found.verdict] += 1
        print(f"    {tag}: {dict(told.most_common())}")
    nothing = np.zeros(len(scored.z), dtype=bool)
    clickers = [profile_of(nothing) for _ in range(RANDOM_CLICKERS)]
    misled = [bool(found.likes or found.typical_picks) for found in clickers]
    print(
        f"  {presentation}: named {share(named)}; told a wrong taste {share(wrong)}; "
        f"random clickers told any {share(misled)}",
        flush=True,
    )


def second_round(studies: Path) -> None:
    """One person for each tag labels a copy of the study. New people then meet what it found."""
    world = Tagged("advice")
    with opened(studies, world.name, world.rows) as space:
        folder = space.study.folder
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder, Path(scratch, world.name))
        with opened(Path(scratch), world.name, world.rows) as space:
            analysis = space.analyse(space.client())
            responses = analysis.scored.questionnaire.responses
            rng = np.random.default_rng(1)
            rows = []
            for tag in world.about["tags"]:
                own = tagged.picks(analysis, world.has(tag, analysis), tagged.PRESENTATIONS[0], rng)
                for shown, chosen in zip(own.shown, own.chosen.tolist(), strict=True):
                    texts = tuple(responses[row].text for row in shown)
                    rows.append(Row(responses[shown[0]].prompt, texts, tag, "pick", chosen))
            importing.add_rows(space, rows)
            print(*Studio.within(space).discover(second_round=True).notes, flush=True)
            _name(world, space.analyse(space.client()), somebody(space), tagged.PRESENTATIONS[0])


def answering(studies: Path) -> None:
    """Each tag's person gets the steered route's answers, which are printed to be read."""
    for world in map(Tagged, tagged.FILES):
        with opened(studies, world.name, world.rows) as space:
            _answer(world, space)


def _answer(world: Tagged, space: Workspace) -> None:
    client = space.client()
    analysis = space.analyse(client)
    scored = analysis.scored
    questions = [*world.about["new_prompts"][:4], *UNRELATED]
    decoding = replace(answers.DECODING, max_tokens=ANSWER_TOKENS)

    def answered(preferences: list[str]) -> list[Response]:
        prompts = [prompting.with_style(ask(question), preferences) for question in questions]
        samples = client.run(tasks.SampleMany(client.model, prompts, decoding, 0))
        return [Response(ask(q), one.text) for q, one in zip(questions, samples, strict=True)]

    plain = answered([])
    outcomes: dict[str, list[bool]] = {}
    for tag, sentence in world.about["tags"].items():
        liked = world.has(tag, analysis)
        choices = tagged.picks(analysis, liked, tagged.PRESENTATIONS[0], np.random.default_rng(0))
        likings = scored.likings(choices)
        taste = taste_of(scored.features, likings, scored.scale, scored.covariance, {})
        personal = answered(taste.preferences) if taste else plain
        check = statement(sentence.removeprefix("This text ").rstrip("."), "researcher")
        check = replace(check, scorer="entailment", model=CHECKER)
        for kind, responses in (("personal", personal), ("plain", plain)):
            has_tag = CachingBackend(space.study, client).score([check], responses).values[:, 0] > 0
            for question, has in zip(questions, has_tag.tolist(), strict=True):
                asked = "unrelated" if question in UNRELATED else "new"
                outcomes.setdefault(f"{kind} answers to {asked} prompts", []).append(has)
        print(f"  {tag}: {taste.preferences if taste else 'no clear taste'}")
        for response in personal:
            print(f"    {response.prompt[0].content[:30]}… {' '.join(response.text.split())[:220]}")
    for kind, found in outcomes.items():
        print(f"{world.name}: {kind} that have the tag: {share(found)}", flush=True)


def predicting(studies: Path) -> None:
    with opened(studies, "adventure", built_in.labelled_rows("adventure")) as space:
        _predict("adventure", space.analyse(space.client()), (16, 32, 128))
    print(public_data.VOTES_CREDITS)
    for name in public_data.VOTES:
        with opened(studies, name, read_rows(public_data.path(name)).rows) as space:
            analysis = space.analyse(space.client())
            _predict(name, analysis, (16,))
            print(
                terminal.population(evaluating.findings_of(space.study, analysis, silent)),
                flush=True,
            )


def _predict(name: str, analysis: Analysis, sizes: tuple[int, ...]) -> None:
    scored = analysis.scored
    named_start = Hyperprior.of([feature for feature in scored.features if feature.named])

    def by_named(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
        named = replace(texts, z=texts.z[:, scored.named], start=named_start)
        return accuracy.ours(named, train, test)

    methods = {key: accuracy.METHODS[key] for key in (accuracy.OURS, accuracy.LONGER)}
    methods |= {accuracy.EVERYBODY: accuracy.everybody, NAMED: by_named}
    results, _ = accuracy.evaluate(scored.texts, analysis.counted, sizes=sizes, methods=methods)
    for result in results:
        print(f"{name}, {result.labels} labels, {result.method}: {per_cent(result.accuracy)}")


def large(studies: Path) -> None:
    """Each response joins the start of one free-time response to the end of another."""
    rows = Tagged("free-time").rows
    words = [text.split() for row in rows for text in row.responses]
    texts = [" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a in words for b in words]
    drawn = np.random.default_rng(0).permutation(len(texts))[:LARGE].reshape(-1, 4)
    prompts = islice(cycle(row.prompt[0].content for row in rows), len(drawn))
    many = [
        Row(ask(f"{prompt} ({number})"), tuple(texts[place] for place in places))
        for number, (prompt, places) in enumerate(zip(prompts, drawn, strict=True))
    ]
    with opened(studies, "large", many) as space:
        feature_set = space.analyse(space.client()).scored.feature_set
        print(*feature_set.notes, *(f.rated_by for f in feature_set.features if f.fitted_to))


PARTS = {part.__name__: part for part in (naming, second_round, answering, predicting, large)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--studies", type=Path, default=Path("benchmark-studies"), help="kept here")
    flags = parser.parse_args()
    threadpool_limits(1)
    for name in flags.parts:
        PARTS[name](flags.studies)


if __name__ == "__main__":
    main()
