"""The paper's route to features: a language model reads the questionnaire and names them."""

import random
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import json_repair

from fast_core.data import Question, Report, prompt_text
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.scoring.rating import template
from fast_core.scoring.scorers import Backend

CALL_TOKENS, BYTES_PER_TOKEN = 24_000, 3  # A longer call takes more memory than it is worth.
MAX_CALLS = 6
TEXT_CHARACTERS, RESPONSES_READ = 800, 6
TOKENS_PER_FEATURE = 70
FIELDS = ("name", "question", "low", "high")


class NoProposals(StudioError):
    pass


def from_questions(
    questions: Sequence[Question],
    model: str,
    count: int,
    seed: int,
    backend: Backend,
    report: Report,
    known: Sequence[Feature] = (),
) -> list[Feature]:
    """One call at temperature 0, or several, merged, when the questionnaire is too long for one.

    With `known` features, the model is told that they fell short on these questions.
    """
    wording, shape = (
        template("discover-missed" if known else "discover"),
        template("feature-format").format(count=count),
    )
    names = ", ".join(feature.name for feature in known)
    replies = []
    room = BYTES_PER_TOKEN * min(backend.context(model, report) // 2, CALL_TOKENS)
    for part in _parts(questions, room, random.Random(seed))[:MAX_CALLS]:
        request = wording.format(questions=part, count=count, format=shape, known=names).strip()
        replies.append(backend.complete(model, request, '[{"name": "', TOKENS_PER_FEATURE * count, report))

    merged: dict[str, Feature] = {}
    for rank in zip_longest(*map(parse, replies)):
        for feature in filter(None, rank):
            merged.setdefault(feature.name.casefold(), feature)
    if not merged:
        raise NoProposals(
            f"{model} named no usable feature; its reply began {replies[0][:120]!r}. "
            "Choose a stronger model with --model, or use --discovery catalogue."
        )
    return list(merged.values())[: 2 * count]


def _parts(questions: Sequence[Question], room: int, shuffler: random.Random) -> list[str]:
    parts = [""]
    for question in questions:
        texts = shuffler.sample(question.responses, min(len(question.responses), RESPONSES_READ))
        answers = (f"Answer {number}: {text[:TEXT_CHARACTERS]}" for number, text in enumerate(texts, 1))
        block = "\n".join([f"Request: {prompt_text(question.prompt)[-TEXT_CHARACTERS:]}", *answers]) + "\n\n"
        if parts[-1] and len((parts[-1] + block).encode()) > room:
            parts.append("")
        parts[-1] += block
    return [part.strip() for part in parts]


def parse(reply: str) -> list[Feature]:
    """Every whole feature in a reply, which may be fenced, chatty or cut off."""
    try:
        found = list(_objects(json_repair.loads(reply[: reply.rfind("}") + 1])))
    except (ValueError, RecursionError):
        return []
    features = []
    for item in found:
        values = [" ".join(item[key].split())[:200] for key in FIELDS if isinstance(item.get(key), str)]
        if len(values) == len(FIELDS) and all(values) and values[2] != values[3]:
            name, question, low, high = (value.encode(errors="replace").decode() for value in values)
            features.append(Feature(name[:40], question, low.rstrip("."), high.rstrip("."), source="language model"))
    return features


def _objects(value: object) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
