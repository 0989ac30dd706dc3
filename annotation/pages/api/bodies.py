"""What the routes under /v1/users take and give. The manual at /v1/docs is drawn from these."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from annotation import users
from annotation.answering.answers import PROMPT_LENGTH
from annotation.answering.previews import SLIDER_LIMIT
from annotation.pages.api.chat_request import Turn, as_prompt
from fast_core.data import Feedback, Prompt
from fast_core.errors import BadField

MOST_CANDIDATES = 64
LONGEST_LINK_SECONDS = 7 * 24 * 3600
THUMBS = {"up": 1.0, "down": -1.0}

# JSON can hold half a character, which nothing can store.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]
Messages = Annotated[list[Turn], Field(max_length=1_000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # Or a misspelt field would be lost in silence.


def _prompt(messages: Messages | None) -> Prompt:
    prompt = as_prompt(messages or [])
    if not 0 < sum(len(turn.content) for turn in prompt) <= PROMPT_LENGTH:
        raise BadField("messages", f"they need 1 to {PROMPT_LENGTH:,} characters of text in all.")
    return prompt


class FeedbackBody(Body):
    messages: Messages | None = Field(
        None, description="The conversation up to the answer. Only its text is kept."
    )
    answer: Text | None = Field(None, description="The answer that the feedback is on.")
    edited: Text | None = Field(None, description="The user's version, which is preferred to it.")
    discarded: Text | None = Field(
        None, description="Another try, which the user threw away to keep the answer."
    )
    thumb: Literal["up", "down"] | None = Field(
        None, description="It counts against the user's other thumbs."
    )
    rating: float | None = Field(
        None,
        ge=-1e6,
        le=1e6,
        strict=True,
        description="More is better, on any one scale. It counts against the user's other ratings.",
    )
    statement: Text | None = Field(
        None, description="The user's own words, sent with no other field."
    )

    @property
    def feedback(self) -> Feedback:
        kinds = ("edited", "discarded", "thumb", "rating", "statement")
        given = [name for name in kinds if getattr(self, name) is not None]
        if len(given) != 1:
            raise BadField(
                (given or kinds)[len(given) > 1], f"send exactly one of {', '.join(kinds)}."
            )
        if self.statement is not None:
            if self.messages or self.answer:
                raise BadField("statement", "it is sent with no messages and no answer.")
            return users.statement(self.statement)
        prompt, answer = _prompt(self.messages), users.check_answer("answer", self.answer or "")
        if self.edited is not None:
            return Feedback.preferring(
                "edit", prompt, users.check_answer("edited", self.edited, answer), answer
            )
        if self.discarded is not None:
            return Feedback.preferring(
                "retry", prompt, answer, users.check_answer("discarded", self.discarded, answer)
            )
        if self.rating is not None:
            return Feedback("rating", prompt, (answer,), (self.rating,))
        return Feedback("thumb", prompt, (answer,), (THUMBS[str(self.thumb)],))


class PickBody(Body):
    pair: str = Field(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$", description="The id of the pair.")
    choice: Annotated[int, Field(ge=0, strict=True)] | Literal["tie", "both_bad", "skip"] = Field(
        description="The index of the answer that was picked, counted from 0, or why none was."
    )


class SliderBody(Body):
    feature: str = Field(description="A feature's name, as in the profile.")
    weight: float | None = Field(
        ge=-SLIDER_LIMIT,
        le=SLIDER_LIMIT,
        description=f"From -{SLIDER_LIMIT:g} to {SLIDER_LIMIT:g}, "
        "or null to go back to what was learned.",
    )


class RerankBody(Body):
    messages: Messages = Field(description="The conversation that the candidates answer.")
    candidates: list[Text] = Field(
        min_length=1, max_length=MOST_CANDIDATES, description="The answers to put in order."
    )

    @property
    def prompt(self) -> Prompt:
        return _prompt(self.messages)


class LinkBody(Body):
    picks: int = Field(
        default=12, ge=1, le=1_000, description="How many more picks to ask for. By default 12."
    )
    expires_in: int = Field(
        default=3600, ge=1, le=LONGEST_LINK_SECONDS, description="In seconds. By default an hour."
    )


class User(BaseModel):
    id: str
    created: bool = Field(description="False if the user was there already.")


class Deleted(BaseModel):
    id: str | int
    deleted: bool = True


class Stored(BaseModel):
    id: int = Field(description="By which it can be removed.")
    kind: str
    created: bool = Field(description="False if this very feedback stood already.")


class Pair(BaseModel):
    id: str
    messages: list[dict[str, str]]
    answers: list[str]


class Place(BaseModel):
    state: str = Field(
        description="label, finished, waiting, closed, or consent, which is given by a link."
    )
    picks: int = Field(description="How many the user has made.")
    pair: Pair | None = Field(description="The one to show next, while the state is label.")


class SystemPrompt(BaseModel):
    prompt: str = Field(description="Empty while the user has no clear taste and no statement.")


class SignedLink(BaseModel):
    url: str = Field(description="The source of an iframe.")
    expires_at: int = Field(description="In seconds since 1970.")
