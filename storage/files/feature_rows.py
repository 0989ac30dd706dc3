"""Read a file of features, as the export writes it or as somebody types it."""

from dataclasses import fields, replace

from pydantic import TypeAdapter, ValidationError

from fast_core.errors import StudioError
from fast_core.features import Feature, Scorer
from fast_core.scoring.measured import RULES
from storage.files.conversations import parsed
from storage.files.table import BadRow, Record, Table, check_text, compact, is_blank, quote

_FIELDS = {compact(field.name): field.name for field in fields(Feature)}
_SCORER_OF_RULE: dict[str, Scorer] = dict.fromkeys(RULES, "measured")
_SCORER_OF_RULE["relevance"] = "embedding"
_FEATURE = TypeAdapter(Feature)


def holds_features(table: Table) -> bool:
    names = set(map(compact, table.header))
    if {"feature", "weight", "low", "high", "prefers"} <= names:
        raise StudioError(
            "it holds people's weights, which are worked out and never imported. "
            "Import the study's `labels` and `features` tables."
        )
    return names >= {"question", "low", "high"}


def read_features(table: Table) -> tuple[Feature, ...]:
    features: list[Feature] = []
    for place, record in table.records:
        try:
            if isinstance(record, BadRow):
                raise record
            feature = _feature(record)
            if feature.name.casefold() in (other.name.casefold() for other in features):
                raise BadRow(f"there is a second feature called {quote(feature.name)}.")
            if feature.key in (other.key for other in features):
                raise BadRow(f"{quote(feature.name)} is rated exactly as an earlier feature is.")
        except BadRow as fault:
            raise StudioError(f"at {place}, {fault} Correct the row.") from fault
        features.append(feature)
    return tuple(features)


def _feature(record: Record) -> Feature:
    given = {
        field: value
        for name, value in record.items()
        if (field := _FIELDS.get(compact(name))) and not is_blank(value)
    }
    for end in {"low_examples", "high_examples"} & given.keys():
        items = parsed(given[end])
        given[end] = items if isinstance(items, list) else [given[end]]
    check_text(str(given))
    try:
        feature = _FEATURE.validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadRow(f"the feature's {problem['loc'][0]} is wrong. {problem['msg']}.") from None
    if feature.measure or feature.scorer == "measured":
        if feature.measure not in _SCORER_OF_RULE:
            raise BadRow(f"this version has no rule called {quote(feature.measure)}.")
        feature = replace(feature, scorer=_SCORER_OF_RULE[feature.measure])
    if feature.low == feature.high or bool(feature.low_examples) != bool(feature.high_examples):
        raise BadRow("a feature needs two different ends, and examples for both or for neither.")
    return feature
