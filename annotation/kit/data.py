"""All that a kit's numbers rest on, and its files. Only what is listed here can get into a kit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from fast_core.data import Prompt
from fast_core.errors import StudioError
from fast_core.evaluation.accuracy import Texts
from fast_core.features import Feature
from fast_core.reward.farm import TIE, Choices
from fast_core.reward.population import Hyperprior
from fast_core.scoring.scale import covariance_within_prompts
from fast_core.tuning.planning import COVARIANCE_RESPONSES
from storage.files import write_records

Record = TypeVar("Record")
Number = Annotated[int, Field(ge=0, lt=10_000_000)]


@dataclass(frozen=True)
class Facts:
    """What the labels and responses themselves do not show."""

    title: str
    seed: Annotated[int, Field(ge=0)]
    software: str
    fingerprint: str
    feature_set: int
    proposed_by: str  # The language model that proposed features, if one did.
    embedder: str
    devices: tuple[str, ...]
    cut: int  # Responses that a model read only in part.
    unrated: int
    # Of the people who count:
    consented: int
    skips: int
    checks: int
    checks_passed: int
    # What is in no analysis, and not in the kit:
    people_left_out: int
    labels_left_out: int
    questions_retired: int


@dataclass(frozen=True)
class KitResponse:
    response: Number
    question: Number
    group: Number
    prompt: Prompt
    text: str
    written_by: str | None
    z: tuple[FiniteFloat, ...]


@dataclass(frozen=True)
class KitLabel:
    label: int
    participant: Annotated[str, Field(pattern=r"^P\d+$")]
    shown: Annotated[tuple[Number, ...], Field(min_length=2)]
    picked: int | None  # One of `shown`, or None for a tie.
    source: str
    chosen_to_be_hard: bool
    models: tuple[str | None, ...]  # Of `shown`, if the label names two or more.


@dataclass(frozen=True)
class KitData:
    facts: Facts
    features: list[Feature]
    responses: list[KitResponse]
    labels: list[KitLabel]

    @cached_property
    def participants(self) -> list[str]:
        return sorted({label.participant for label in self.labels})

    @cached_property
    def choices(self) -> Choices:
        """A person is a place in `participants`."""
        person = {name: place for place, name in enumerate(self.participants)}
        shown = np.full((len(self.labels), max(len(one.shown) for one in self.labels)), -1)
        for row, label in zip(shown, self.labels, strict=True):
            row[: len(label.shown)] = label.shown
        chosen = [TIE if one.picked is None else one.shown.index(one.picked) for one in self.labels]
        return Choices(
            shown=shown,
            chosen=np.array(chosen),
            person=np.array([person[label.participant] for label in self.labels]),
            group=self._by_number([one.group for one in self.responses])[shown[:, 0]],
            unbiased=np.array([not label.chosen_to_be_hard for label in self.labels]),
            label=np.array([label.label for label in self.labels]),
        )

    @cached_property
    def z(self) -> np.ndarray:
        return self._by_number([response.z for response in self.responses])

    @cached_property
    def covariance(self) -> np.ndarray:
        first = self.responses[:COVARIANCE_RESPONSES]
        owner = np.array([response.question for response in first])
        return covariance_within_prompts(np.array([response.z for response in first]), owner)

    def first_round_texts(self, embeddings: np.ndarray) -> Texts:
        """For held-out figures, with none of the features that have seen labels."""
        unseen = [not feature.from_labels for feature in self.features]
        return Texts(
            z=self.z[:, unseen],
            start=Hyperprior.of([feature for feature in self.features if not feature.from_labels]),
            lengths=self._by_number([len(response.text) for response in self.responses]),
            embeddings=self._by_number(embeddings.astype(float)),
        )

    def _by_number(self, values: list | np.ndarray) -> np.ndarray:
        """Responses keep the study's numbers, so that random splits fall as they do there."""
        numbers = [response.response for response in self.responses]
        given = np.asarray(values)
        spread = np.zeros((max(numbers) + 1, *given.shape[1:]), given.dtype)
        spread[numbers] = given
        return spread


def write(data: KitData, embeddings: np.ndarray, folder: Path) -> None:
    """`embeddings` has a row for each response. Only one baseline reads them."""
    folder.mkdir()
    (folder / "study.json").write_bytes(TypeAdapter(Facts).dump_json(data.facts, indent=2))
    _write_lines(folder / "features.jsonl", data.features)
    _write_lines(folder / "responses.jsonl", data.responses)
    _write_lines(folder / "labels.jsonl", data.labels)
    np.save(folder / "embeddings.npy", embeddings)


def _write_lines(path: Path, records: Sequence[Any]) -> None:
    write_records(path, [*map(asdict, records)])


def read(folder: Path) -> tuple[KitData, np.ndarray]:
    try:
        [facts] = _read(folder / "study.json", Facts)
        data = KitData(
            facts,
            features=_read(folder / "features.jsonl", Feature),
            responses=_read(folder / "responses.jsonl", KitResponse),
            labels=_read(folder / "labels.jsonl", KitLabel),
        )
        embeddings = np.load(folder / "embeddings.npy")
    except OSError as error:
        raise StudioError(
            f"Cannot read {error.filename}: {error.strerror}. Name a folder that `kit` wrote."
        ) from None
    except (ValueError, EOFError):
        raise StudioError(f"{folder / 'embeddings.npy'} is not a NumPy array.") from None
    if fault := _mismatch(data, embeddings):
        raise StudioError(f"The files in {folder} do not belong together: {fault}.")
    return data, embeddings


def _read(path: Path, kind: type[Record]) -> list[Record]:
    content = path.read_bytes()
    adapter = TypeAdapter(kind)
    records = []
    for number, line in enumerate(
        content.splitlines() if path.suffix == ".jsonl" else [content], 1
    ):
        try:
            records += [adapter.validate_json(line)] if line.strip() else []
        except ValidationError as error:
            problem = error.errors()[0]
            field = "".join(f", {part}" for part in problem["loc"])
            raise StudioError(f"{path}, record {number}{field}: {problem['msg']}.") from None
    if not records:
        raise StudioError(f"{path} is empty.")
    return records


def _mismatch(data: KitData, embeddings: np.ndarray) -> str:
    if embeddings.shape[:-1] != (len(data.responses),):
        return "there is not one embedding for each response"
    if any(len(response.z) != len(data.features) for response in data.responses):
        return "a response does not have one z for each feature"
    numbers = {response.response for response in data.responses}
    for label in data.labels:
        if not numbers.issuperset(label.shown) or label.picked not in (None, *label.shown):
            return f"label {label.label} names a response that is missing or was not shown"
    return ""
