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
    return tuple(Message(role, content) for role, content in json.loads(stored))


def set_id(response_ids: Iterable[int]) -> int:
    """The id of a set of responses, which is the same in any order."""
    return content_id(sorted(response_ids))


@dataclass(frozen=True, eq=False)
class Questionnaire:
    """All of a study's prompts and responses.

    Responses are numbered by their place here, and every score matrix has its rows in this order.
    """

    prompts: list[Prompt]
    question_ids: list[int]
    retired: np.ndarray  # Whether the researcher has retired each prompt. Its labels do not count.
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
        questions = []
        for prompt, members in zip(self.prompts, self.members, strict=True):
            texts = tuple(self.responses[place].text for place in members)
            questions.append(Question(prompt, texts))
        return questions

    @cached_property
    def asked(self) -> np.ndarray:
        """Which responses are put to people. The built-in ones give way once there are others."""
        built_in = np.array([author == BUILT_IN for author in self.authors], dtype=bool)
        return (built_in if built_in.all() else ~built_in) & ~self.retired[self.owner]

    @cached_property
    def asked_questions(self) -> list[Question]:
        return [self.questions[owner] for owner in np.unique(self.owner[self.asked])]

    @cached_property
    def in_study(self) -> list[int]:
        """The places of the prompts that are asked, or will be once they have responses."""
        return [
            place
            for place, members in enumerate(self.members)
            if not self.retired[place] and (not members or self.asked[members].any())
        ]

    @cached_property
    def awaits_responses(self) -> bool:
        return not all(self.members[place] for place in self.in_study)

    @cached_property
    def groups(self) -> np.ndarray:
        """Each response's group as a number. A prompt with no group is a group of its own."""
        numbers: dict[object, int] = {}
        by_prompt = []
        for place, name in enumerate(self.group_names):
            key = place if name is None else name
            by_prompt.append(numbers.setdefault(key, len(numbers)))
        return np.array(by_prompt, dtype=int)[self.owner]

    @cached_property
    def content_id(self) -> int:
        """An id of all the texts as they are now. An edited text keeps its own id, but not this."""
        return content_id(
            [content_id(response.prompt, response.text) for response in self.responses]
        )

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
        ids = pc.list_flatten(id_lists).to_numpy()
        ranks = np.searchsorted(self.ids, ids, sorter=self._by_id)
        matrix[np.arange(matrix.shape[1]) < sizes[:, None]] = self._by_id[ranks]
        return matrix


def load(study: Study, with_undone: bool = False) -> Questionnaire:
    """Texts of an undone import stay while labels rest on them, but only an export needs them."""

    def query(columns: str, table: str, in_study: str) -> str:
        return f"SELECT {columns} FROM {table} WHERE {with_undone} OR {in_study} ORDER BY rowid"

    whole_set = (
        "id NOT IN (SELECT id FROM (SELECT id, unnest(response_ids) AS response "
        "FROM response_sets) WHERE response IN (FROM undone_responses))"
    )
    of_questions = query("id, prompt, retired, group_name", "questions", "NOT undone")
    of_responses = query(
        "id, question_id, text, author", "responses", "id NOT IN (FROM undone_responses)"
    )
    with study.cursor() as cursor:
        cursor.begin()  # One snapshot, in case an import lands meanwhile.
        questions = cursor.sql(of_questions).to_arrow_table().to_pydict()
        responses = cursor.sql(of_responses).to_arrow_table().to_pydict()
        sets = cursor.sql(query("response_ids", "response_sets", whole_set)).to_arrow_table()
    prompts = list(map(load_prompt, questions["prompt"]))
    places = {question: place for place, question in enumerate(questions["id"])}
    owners = [places[question] for question in responses["question_id"]]
    return Questionnaire(
        prompts=prompts,
        question_ids=questions["id"],
        retired=np.array(questions["retired"], dtype=bool),
        group_names=questions["group_name"],
        responses=[
            Response(prompts[owner], text)
            for owner, text in zip(owners, responses["text"], strict=True)
        ],
        authors=responses["author"],
        ids=np.array(responses["id"], dtype=np.int64),
        owner=np.array(owners, dtype=int),
        _sets=sets["response_ids"],
    )
