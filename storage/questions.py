"""The study's questions and responses, read into memory as one value."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fast_core.data import Message, Prompt, Question, Response, content_id
from storage.study import Study

BUILT_IN = "built in (model-written)"  # The author of the questionnaire that ships with the app.


def dump_prompt(prompt: Prompt) -> str:
    return json.dumps([[turn.role, turn.content] for turn in prompt], ensure_ascii=False)


def load_prompt(stored: str) -> Prompt:
    return tuple(Message(*turn) for turn in json.loads(stored))


def set_id(response_ids: Iterable[int]) -> int:
    return content_id(sorted(response_ids))


@dataclass(frozen=True, eq=False)
class Questionnaire:
    """Responses are numbered by their place here, and every score matrix has its rows in this order."""

    prompts: list[Prompt]
    group_names: list[str | None]
    responses: list[Response]
    authors: list[str | None]  # The model that wrote a response, where this app had it written.
    ids: np.ndarray
    owner: np.ndarray  # Each response's place in `prompts`.
    _sets: pa.ChunkedArray

    @cached_property
    def sets(self) -> np.ndarray:
        return self.places(self._sets)

    @cached_property
    def members(self) -> list[list[int]]:
        """The responses to each prompt."""
        members: list[list[int]] = [[] for _ in self.prompts]
        for place, owner in enumerate(self.owner.tolist()):
            members[owner].append(place)
        return members

    @cached_property
    def questions(self) -> list[Question]:
        return [
            Question(prompt, tuple(self.responses[place].text for place in members))
            for prompt, members in zip(self.prompts, self.members, strict=True)
        ]

    @cached_property
    def asked(self) -> np.ndarray:
        """Which responses are put to people. The built-in ones retire once a study has questions of its own."""
        own = np.array([author != BUILT_IN for author in self.authors], dtype=bool)
        return own if own.any() else ~own

    @cached_property
    def asked_questions(self) -> list[Question]:
        return [self.questions[owner] for owner in np.unique(self.owner[self.asked])]

    @cached_property
    def groups(self) -> np.ndarray:
        """Each response's group as a number. A prompt with no group is a group of its own."""
        numbers: dict[object, int] = {}
        keys = [place if name is None else name for place, name in enumerate(self.group_names)]
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=int)[self.owner]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(response.text) for response in self.responses])

    @cached_property
    def place(self) -> dict[int, int]:
        return {response_id: place for place, response_id in enumerate(self.ids.tolist())}

    @cached_property
    def _by_id(self) -> np.ndarray:
        return np.argsort(self.ids)

    def places(self, id_lists: pa.ChunkedArray) -> np.ndarray:
        """Lists of response ids as a matrix of places, padded with -1."""
        sizes = pc.list_value_length(id_lists).to_numpy()
        matrix = np.full((len(sizes), sizes.max(initial=2)), -1)
        found = np.searchsorted(self.ids, pc.list_flatten(id_lists).to_numpy(), sorter=self._by_id)
        matrix[np.arange(matrix.shape[1]) < sizes[:, None]] = self._by_id[found]
        return matrix


def load(study: Study) -> Questionnaire:
    with study.cursor() as cursor:
        cursor.begin()  # One snapshot, in case an import lands meanwhile.
        questions = cursor.execute("SELECT id, prompt, group_name FROM questions ORDER BY rowid").fetchall()
        responses = cursor.execute("SELECT id, question_id, text, author FROM responses ORDER BY rowid").fetchall()
        sets = cursor.sql("SELECT response_ids FROM response_sets ORDER BY rowid").to_arrow_table()
    place = {row[0]: i for i, row in enumerate(questions)}
    prompts = [load_prompt(row[1]) for row in questions]
    return Questionnaire(
        prompts,
        [row[2] for row in questions],
        [Response(prompts[place[row[1]]], row[2]) for row in responses],
        [row[3] for row in responses],
        np.array([row[0] for row in responses], dtype=np.int64),
        np.array([place[row[1]] for row in responses], dtype=int),
        sets.column(0),
    )
