"""Prompts, questions and labels as plain values. Nothing here knows where they are kept."""

import hashlib
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

Choice = Literal["pick", "tie", "both_bad", "skip"]
FeedbackKind = Literal["edit", "retry", "pick", "thumb", "rating", "statement"]

MAX_NAME = 60
MAX_WORKER_ID = 128
MAX_COMMENT = 2_000
MAX_STATEMENT = 500
# Unicode calls these letters and symbols, but they are drawn as empty space.
_FILLERS = "\u115f\u1160\u3164\uffa0\u2800"


@dataclass(frozen=True, slots=True)
class Message:
    role: str  # "system", "user" or "assistant"
    content: str


Prompt = tuple[Message, ...]


Columns = dict[str, object]  # Values by their columns' names, in the types that JSON has.


@dataclass(frozen=True, slots=True)
class Metadata:
    """The rest of a researcher's row. It goes back out in exports, and no annotator sees it."""

    of_question: Columns = field(default_factory=dict)
    of_responses: tuple[Columns, ...] = ()
    of_row: Columns = field(default_factory=dict)
    id: str = ""  # Their own, by which they can name its question.
    id_column: str = ""
    is_personal: bool = False  # Whether the row is one person's, and not just a question.
    excluded: bool = False  # That person is left out of the analyses.
    undone: bool = False  # The import of its responses was undone.
    retired: bool = False  # The question is.


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a file: a prompt, with or without responses, with or without a label."""

    prompt: Prompt
    responses: tuple[str, ...] = ()
    annotator: str | None = None
    choice: Choice | None = None
    chosen_index: int | None = None  # Set exactly when the choice is "pick".
    group: str | None = None
    comment: str = ""
    kept: Metadata | None = field(default=None, compare=False)
    withdrawn: bool = False  # It takes its person's label back, and has none.
    private: FeedbackKind | None = None  # If set, it is its person's feedback, and no question.
    rating: float | None = None  # Of its only response.

    @property
    def is_feedback(self) -> bool:
        """Whether it is private, and says something. One that says nothing is not stored."""
        says = self.choice not in (None, "skip") or self.rating is not None
        return bool(self.private) and not self.withdrawn and (says or self.private == "statement")


@dataclass(frozen=True, slots=True)
class Feedback:
    """What a person made of answers in a conversation of their own. It is private to them.

    Several answers are compared with each other, and a single one with the person's usual rating.
    A statement has only its prompt, which holds the person's words.
    """

    kind: FeedbackKind
    prompt: Prompt
    answers: tuple[str, ...] = ()
    ratings: tuple[float, ...] = ()  # One for each answer. More is better.

    @classmethod
    def preferring(cls, kind: FeedbackKind, prompt: Prompt, better: str, worse: str) -> "Feedback":
        return cls(kind, prompt, (better, worse), (1.0, 0.0))

    @property
    def key(self) -> int:
        """What it is about. Later feedback about the same takes its place."""
        rated = zip(self.answers, self.ratings, strict=True)
        about = [answer for answer, rating in rated if self.kind != "edit" or not rating]
        return content_id(self.kind, question_id(self.prompt), *sorted(about))


@dataclass(frozen=True, slots=True)
class Response:
    prompt: Prompt
    text: str


@dataclass(frozen=True, slots=True)
class Question:
    prompt: Prompt
    responses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Sample:
    text: str
    finished: bool  # False when the token limit stopped it.
    tokens: int = field(default=0, compare=False)  # How many the model drew, if it drew this.


@dataclass(frozen=True, slots=True)
class Decoding:
    max_tokens: int = 320
    temperature: float = 0.7  # Zero decodes greedily.
    top_k: int = 20  # Zero keeps every token.
    top_p: float = 0.8
    repetition_penalty: float = 1.1


@dataclass(frozen=True)
class Rated:
    """A row of values per text, and which texts had to be cut to fit the model."""

    values: np.ndarray
    cut: np.ndarray


@dataclass(frozen=True, slots=True)
class Machine:
    device: str
    dtype: str
    default_model: str  # It answers, writes candidates and proposes features.
    tuned_model: str  # Adapters are trained for this one.
    capable: bool  # Whether the default model is strong enough to discover and judge features.
    unused_gpu: str = ""  # Why the CPU does the work, on a machine that has an NVIDIA card.

    def __str__(self) -> str:
        if self.unused_gpu:
            return f"{self.device}, {self.dtype} (the GPU is not used: {self.unused_gpu})"
        return f"{self.device}, {self.dtype}"


@dataclass(frozen=True)
class Speeds:
    """How many of each a model does in a second."""

    answer_tokens: float  # Of one answer.
    sampled_tokens: float  # Over a batch.
    ratings: float
    trained_tokens: float


@dataclass(frozen=True, slots=True)
class Progress:
    stage: str
    done: float = 0
    total: float = 0  # Zero when the amount of work is not known.
    remark: str = ""  # Shown after the stage, such as "120 MB so far".


@dataclass(frozen=True, slots=True)
class Drafts(Progress):
    """The progress of writing: each answer as far as it has got."""

    samples: tuple[Sample, ...] = ()


@dataclass(frozen=True, slots=True)
class Notice(Progress):
    """Something to know before the work goes on. A terminal keeps it in view."""


Report = Callable[[Progress], None]


def silent(progress: Progress) -> None:
    """A report for callers that show no progress."""


def within(report: Report, stage: str, done: float, span: float, total: float) -> Report:
    """Present a step's progress as the stretch from `done` to `done + span` of a larger task."""

    def report_step(step: Progress) -> None:
        report(Progress(stage, done + span * step.done / (step.total or 1), total, step.remark))

    return report_step


def part_of(report: Report, done: int, size: int, total: int) -> Report:
    """Present progress on `size` items as progress on `total`, keeping the step's own stage."""

    def report_step(step: Progress) -> None:
        if step.total:
            step = replace(step, done=done + size * step.done / step.total, total=total)
        report(step)

    return report_step


def ask(text: str) -> Prompt:
    """The prompt made of one user turn."""
    return (Message("user", text),)


def prompt_text(prompt: Prompt) -> str:
    """A prompt as one text, with the speakers named when there are several turns."""
    if len(prompt) == 1:
        return prompt[0].content
    return "\n\n".join(f"{turn.role.capitalize()}: {turn.content}" for turn in prompt)


def content_id(*parts: object) -> int:
    """A 63-bit id that depends on the parts' text alone."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        text = str(part).encode()
        digest.update(b"%d:%b" % (len(text), text))
    return int.from_bytes(digest.digest()) >> 1


def question_id(prompt: Prompt) -> int:
    texts: list[str] = []
    for turn in prompt:
        texts += [turn.role, turn.content]
    return content_id(*texts)


def response_id(response: Response) -> int:
    return content_id(question_id(response.prompt), response.text)


def is_blank(text: str) -> bool:
    """Whether nothing of a text can be seen: it has no letter, digit, punctuation or symbol."""
    return not any(
        unicodedata.category(character)[0] in "LNPS" and character not in _FILLERS
        for character in text
    )
