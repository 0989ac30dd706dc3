"""A study's tables, as records or as a file. Every row of a result says what it rests on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from annotation.learning import evaluating, profiles
from annotation.learning.analysis import Analysis, Scored
from annotation.learning.person_fit import Fitted
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from annotation.workspace import Workspace
from fast_core.data import Metadata, prompt_text
from fast_core.errors import StudioError
from fast_core.evaluation import population
from fast_core.evaluation.accuracy import Estimate
from fast_core.evaluation.population import shared_weights
from storage import exporting, imported_feedback, people
from storage.files import preference_records, row_record, write_records
from storage.files.metadata import as_columns
from storage.files.writing import with_kept

Record = dict[str, object]

# The tables, and the columns that each has when it has no rows.
RESULT_FIELDS = {
    "weights": ("annotator", "feature", "weight"),
    "evaluation": ("labels", "method", "accuracy"),
    "population": ("feature", "mean", "spread"),
    "groups": ("annotator", "group", "likes"),
    "personal": ("names", "personal", "pooled"),
    "models": ("model", "annotator", "win_rate"),
    "predictions": ("annotator", "prompt", "p_picked"),
}

TABLES = (
    *("labels", "preferences", "questions", "consents", "features", "scores"),
    *RESULT_FIELDS,
)
# The columns of a table with no rows.
LABEL_FIELDS = ("annotator", "prompt", "response_a", "response_b", "choice")
PREFERENCE_FIELDS = ("prompt", "chosen", "rejected")


def _result_records(
    study: LiveStudy, client: ModelClient, analysis: Analysis, table: str
) -> list[Record]:
    makers: dict[str, Callable[[], Iterator[Record]]] = {
        "weights": lambda: _weights(study, client, analysis),
        "evaluation": lambda: _evaluation(study, client, analysis),
        "population": lambda: _population(analysis),
        "groups": lambda: _groups(analysis),
        "personal": lambda: _personal(client, analysis),
        "models": lambda: _models(study, analysis),
        "predictions": lambda: _predictions(client, analysis),
    }
    provenance = analysis.scored.provenance | {"fingerprint": analysis.fingerprint}
    return [row | provenance for row in makers[table]()]


def estimate_columns(**estimates: Estimate | None) -> Record:
    """Each estimate as NAME, NAME_low and NAME_high."""
    row: Record = {}
    for name, estimate in estimates.items():
        row[name] = estimate and estimate.value
        row[f"{name}_low"] = estimate and estimate.low
        row[f"{name}_high"] = estimate and estimate.high
    return row


def _weights(study: LiveStudy, client: ModelClient, analysis: Analysis) -> Iterator[Record]:
    for fitted in Fitted.each(study, client, analysis, analysis.people.values()):
        person = fitted.person
        for weight in profiles.learned_weights(fitted):
            yield {
                "annotator": person.name,
                **asdict(weight),
                "labels": len(fitted.label_ids),
                "method": analysis.method,
                "simulated": person.origin == "simulated",
                "excluded": person.excluded,
            }


def _evaluation(study: LiveStudy, client: ModelClient, analysis: Analysis) -> Iterator[Record]:
    evaluation = evaluating.evaluate(study, client, analysis)
    about = {name: getattr(evaluation, name) for name in ("people", "tested", "splits", "seed")}
    for result in evaluation.results:
        figures = estimate_columns(
            accuracy=result.accuracy, over_longer=result.over_longer, log_loss=result.log_loss
        )
        yield {"labels": result.labels, "method": result.method, **figures, **about}


def _population(analysis: Analysis) -> Iterator[Record]:
    evaluating.counted_labels(analysis)
    for shared in shared_weights(analysis.scored.features, analysis.population):
        figures = estimate_columns(mean=shared.mean, spread=shared.spread)
        yield {"feature": shared.feature, **figures, "prefers": shared.prefers}


def _groups(analysis: Analysis) -> Iterator[Record]:
    for number, group in enumerate(evaluating.groups_of(analysis), 1):
        for name in group.people:
            yield {
                "annotator": name,
                "group": number,
                "likes": group.likes,
                "stability": group.stability,
            }


def _personal(client: ModelClient, analysis: Analysis) -> Iterator[Record]:
    texts = analysis.scored.first_round_texts
    if comparison := population.compare_with_pooled(
        texts, analysis.counted, analysis.seed, client.report
    ):
        for names, gain in (("true", comparison.named), ("shuffled", comparison.shuffled)):
            yield {"names": names, **estimate_columns(**vars(gain)), "tested": comparison.tested}


def _models(study: LiveStudy, analysis: Analysis) -> Iterator[Record]:
    for rate in evaluating.models_of(study, analysis):
        reasons: Record = {}
        for number, reason in enumerate(rate.reasons, 1):
            reasons |= {
                f"reason_{number}": reason.feature,
                f"reason_{number}_log_odds": reason.log_odds,
            }
        overall = estimate_columns(win_rate=rate.win_rate)
        yield {"model": rate.model, "annotator": None, "labels": rate.labels, **overall, **reasons}
        for name, own in rate.by_person.items():
            figures = estimate_columns(win_rate=own.win_rate)
            yield {"model": rate.model, "annotator": name, "labels": own.labels, **figures}


def _predictions(client: ModelClient, analysis: Analysis) -> Iterator[Record]:
    questionnaire = analysis.scored.questionnaire
    forecasts = population.forecast(
        analysis.scored.first_round_texts,
        evaluating.counted_labels(analysis),
        analysis.seed,
        client.report,
    )
    picks = forecasts.picks
    for row, chosen in enumerate(picks.chosen.tolist()):
        places = picks.shown[row][picks.present[row]]
        shown = [questionnaire.responses[place] for place in places]
        yield {
            "annotator": analysis.people[int(picks.person[row])].name,
            "prompt": prompt_text(shown[0].prompt),
            "group": questionnaire.group_names[questionnaire.owner[places[0]]],
            "responses": [response.text for response in shown],
            "chosen_index": chosen,
            "chances": forecasts.personal[row, : len(shown)].tolist(),
            "p_picked": float(forecasts.personal[row, chosen]),
            "p_picked_pooled": float(forecasts.pooled[row, chosen]),
            "fold": int(forecasts.fold[row]),
            "chosen_to_be_hard": not picks.unbiased[row],
        }


def fields_of(table: str) -> tuple[str, ...]:
    if table == "preferences":
        return PREFERENCE_FIELDS
    if table == "consents":
        return people.CONSENT_FIELDS
    return RESULT_FIELDS.get(table, LABEL_FIELDS)


def records(space: Workspace, client: ModelClient, table: str) -> list[Record]:
    """A table's rows. Only the tables that need scores run any model."""
    study = space.study
    match table:
        case "labels" | "preferences":
            with study.importing:
                rows = exporting.label_rows(study)
            if table == "preferences":
                left_out = {"excluded", "question_retired", "import_undone"}
                return preference_records(row for row, about in rows if not left_out & about.keys())
            private = imported_feedback.label_rows(study)
            ours = [row_record(row) | about for row, about in rows]
            ours += [row_record(row) for row, _ in private]
            kept = [as_columns(row.kept or Metadata()) for row, _ in rows]
            return with_kept(ours, kept + [columns for _, columns in private])
        case "questions":
            with study.importing:
                questions = exporting.question_rows(study, study.questionnaire)
            kept = [as_columns(row.kept or Metadata()) for row in questions]
            return with_kept([*map(row_record, questions)], kept)
        case "consents":
            return people.consent_records(study)
        case "features":
            scored = space.analyse(client).scored
            return [asdict(feature) | scored.provenance for feature in scored.features]
        case "scores":
            return _score_records(study, space.analyse(client).scored)
    if table in RESULT_FIELDS:
        return _result_records(study, client, space.analyse(client), table)
    raise StudioError(f"There is no table called {table!r}. Choose one of: {', '.join(TABLES)}.")


def _score_records(study: LiveStudy, scored: Scored) -> list[Record]:
    questionnaire = scored.questionnaire
    kept_by_response = {}
    for members, row in zip(
        questionnaire.members, exporting.every_question(study, questionnaire), strict=True
    ):
        kept = row.kept or Metadata()
        for place, about in zip(members, kept.of_responses, strict=True):
            kept_by_response[place] = kept.of_question | kept.of_row | about

    provenance = scored.provenance
    columns = [f"score: {feature.name}" for feature in scored.features]
    rows: list[Record] = []
    for place, response in enumerate(questionnaire.responses):
        scores = [None if math.isnan(score) else score for score in scored.scores[place].tolist()]
        ours = {
            "prompt": prompt_text(response.prompt),
            "response": response.text,
            "written_by": questionnaire.authors[place],
            "in_study": bool(questionnaire.asked[place]),
            **provenance,
            **dict(zip(columns, scores, strict=True)),
        }
        theirs = kept_by_response[place]
        rows.append(ours | {f"kept.{k}" if k in ours else k: value for k, value in theirs.items()})
    return rows


def write(
    space: Workspace, client: ModelClient, table: str, path: Path, replace: bool = False
) -> int:
    """Write a table in the format that the extension names, and count its rows."""
    rows = records(space, client, table)
    with space.study.scratch.publishing(path, replace) as draft:
        write_records(draft, rows, fields_of(table))
    return len(rows)
