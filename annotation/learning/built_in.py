"""The questionnaires that ship with the app, and the personas who labelled two of them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from annotation.runtime.options import File
from fast_core.assets import ASSETS
from fast_core.comparison.judging import Persona
from fast_core.data import Prompt, Question, Response, Row, ask
from fast_core.errors import StudioError
from fast_core.features import Feature, from_dict
from storage.exporting import MODEL_LABELLED

PREFIX = "builtin:"
LABELLED = ("adventure", "explain")
UNLABELLED = ("everyday", "adventure")  # A new study is one of these. They ship with features.


@dataclass(frozen=True)
class Shipped:
    """What a model proposed for a questionnaire, as `benchmarks.built_in_features` wrote it."""

    model: str
    device: str
    features: tuple[Feature, ...]
    responses: list[Response]
    scores: np.ndarray


def _text(name: str) -> str:
    return ASSETS.joinpath("questionnaires", name).read_text("utf-8")


def questions(name: str) -> list[dict]:
    return [json.loads(line) for line in _text(f"{name}.jsonl").splitlines()]


def unseen_prompts() -> list[Prompt]:
    """Prompts on topics that the everyday questionnaire leaves out."""
    return [ask(line) for line in _text("everyday-unseen.txt").splitlines()]


def author(name: str) -> str:
    return f"the {name} questionnaire (model-written)"


def parse_personas(text: str | bytes) -> dict[str, Persona]:
    try:
        return TypeAdapter(dict[str, Persona]).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        where = " → ".join(map(str, problem["loc"])) or "the top"
        raise StudioError(
            f"The personas could not be read: {problem['msg']} at {where}. "
            "They are JSON like "
            '{"Ada": {"description": "Likes it short.", "counts": {"words": -1}}}.'
        ) from None


def read_personas(given: File | Mapping[str, Mapping]) -> dict[str, Persona]:
    text = json.dumps(dict(given)) if isinstance(given, Mapping) else Path(given).read_bytes()
    return parse_personas(text)


def personas(name: str) -> dict[str, Persona]:
    return parse_personas(_text(f"{name}-personas.json"))


def labelled_rows(name: str) -> list[Row]:
    if name not in LABELLED:
        known = " or ".join(PREFIX + known for known in LABELLED)
        raise StudioError(f"There is no built-in study called {name!r}. Choose {known}.")
    names = list(personas(name))
    rows = []
    for question in questions(name):
        for persona, chosen in zip(names, question["choices"], strict=True):
            rows.append(
                Row(
                    prompt=ask(question["prompt"]),
                    responses=tuple(question["responses"]),
                    annotator=persona,
                    choice="pick",
                    chosen_index=chosen,
                    comment=MODEL_LABELLED,
                )
            )
    return rows


def unlabelled_rows(name: str) -> list[Row]:
    return [
        Row(ask(question["prompt"]), tuple(question["responses"])) for question in questions(name)
    ]


def shipped_for(asked: Sequence[Question]) -> Shipped | None:
    """The features of the built-in questionnaire that has exactly these responses, if one does."""
    theirs = {Response(question.prompt, text) for question in asked for text in question.responses}
    for name in UNLABELLED:
        ours = [
            Response(row.prompt, text) for row in unlabelled_rows(name) for text in row.responses
        ]
        if theirs == set(ours):
            made = json.loads(_text(f"{name}-features.json"))
            features = tuple(map(from_dict, made["features"]))
            scores = np.array(made["scores"], np.float32).reshape(len(features), len(ours)).T
            return Shipped(made["model"], made["device"], features, ours, scores)
    return None
