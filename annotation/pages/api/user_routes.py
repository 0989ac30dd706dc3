"""A product's users: their feedback, picks, profile and sliders, reranking, and links."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Path

from annotation import users
from annotation.answering import previews, reranking
from annotation.answering.reranking import Ranking
from annotation.labelling import people
from annotation.labelling.limits import Rate
from annotation.labelling.queues import AfterClick, Vote
from annotation.labelling.standing import Screen
from annotation.learning import feature_sets, private_features, profiles
from annotation.learning.profiles import Profile
from annotation.pages.access import Site
from annotation.pages.api import bodies
from annotation.pages.voting import DISK_FULL
from fast_core.data import Prompt
from fast_core.errors import BadField, Conflict, StudioError, Unavailable
from storage import feedback
from storage.people import Person

CALLS_A_MINUTE = 600  # For one user.


@dataclass(frozen=True)
class LiveProfile(Profile):
    learning: bool  # Whether a model has yet to read some of their feedback.


def _messages(prompt: Prompt) -> list[dict[str, str]]:
    return [asdict(turn) for turn in prompt]


def _place(screen: Screen) -> bodies.Place:
    pair = None
    if card := screen.card:
        pair_id = f"{card.presentation.id}-{card.presentation.turn}"
        pair = bodies.Pair(
            id=pair_id, messages=_messages(card.prompt), answers=list(card.responses)
        )
    return bodies.Place(state=screen.state, picks=screen.done, pair=pair)


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/users/{id}")
    space, study = site.space, site.study
    calls = Rate(CALLS_A_MINUTE, "There are too many calls for this user")

    async def user_id(encoded: Annotated[str, Path(alias="id")]) -> str:
        try:
            decoded = unquote(encoded, errors="strict")
        except UnicodeDecodeError:
            raise BadField("id", "it is not UTF-8.") from None
        calls.count(decoded)
        return decoded

    Id = Annotated[str, Depends(user_id)]

    def known(name: Id) -> Person:
        return users.find(study, name)

    Known = Annotated[Person, Depends(known)]

    @routes.put("")
    def create_user(name: Id) -> bodies.User:
        """Create a user, unless they exist. The id is your own, and is their name in the study."""
        return bodies.User(id=name, created=users.find_or_create(study, name)[1])

    @routes.delete("")
    def delete_user(person: Known) -> bodies.Deleted:
        """Erase a user for good, with their labels, feedback, profiles and adapters."""
        people.erase(study, space.jobs, space.queues.histories, person)
        return bodies.Deleted(id=person.name)

    @routes.post("/feedback")
    def give_feedback(name: Id, body: bodies.FeedbackBody) -> bodies.Stored:
        """Record an edit, retry, thumb, rating or statement. It creates the user if need be.

        Sent twice, it counts once. A new edit, thumb or rating of an answer replaces the last.
        """
        given = body.feedback
        person, _ = users.find_or_create(study, name)
        feedback_id, is_new = users.give(space, person, given)
        return bodies.Stored(id=feedback_id, kind=given.kind, created=is_new)

    @routes.get("/feedback")
    def list_feedback(person: Known, after: int = 0) -> dict[str, Any]:
        """List up to 100 pieces of a user's feedback, oldest first. `?after=ID` gives the next."""
        later = [entry.id for entry in feedback.entries(study, person.id) if entry.id > after]
        given = feedback.whole(study, person.id, later[:100])
        data = [
            {
                "id": id_,
                "kind": one.kind,
                "messages": _messages(one.prompt),
                "answers": one.answers,
                "ratings": one.ratings,
            }
            for id_, one in given.items()
        ]
        return {"data": data, "has_more": len(later) > 100}

    @routes.delete("/feedback/{feedback_id}")
    def remove_feedback(
        person: Known, feedback_id: Annotated[int, Path(ge=0, lt=2**63)]
    ) -> bodies.Deleted:
        """Remove a statement, or any other piece of feedback."""
        feedback.remove(study, person.id, feedback_id)
        return bodies.Deleted(id=feedback_id)

    @routes.get("/profile")
    def profile(person: Known) -> LiveProfile:
        """Say what the user likes, and why. While `learning` is true, more may follow."""
        fitted = users.fitted(space, person)
        described = profiles.describe(fitted)
        learning = private_features.is_behind(fitted.feedback, space.options)
        if learning and (failure := space.feedback_queue.failure):
            described = replace(described, warnings=(*described.warnings, failure))
        return LiveProfile(**vars(described), learning=learning)

    @routes.get("/prompt")
    def prompt(person: Known) -> bodies.SystemPrompt:
        """Give the user's taste and their own words as a system prompt, for any model."""
        return bodies.SystemPrompt(prompt=users.fitted(space, person).system_prompt())

    @routes.post("/sliders")
    def move_slider(person: Known, body: bodies.SliderBody) -> bodies.SystemPrompt:
        """Set one weight by hand. Above zero asks for more of the feature, and below for less."""
        named = [feature for feature in users.fitted(space, person).features if feature.named]
        try:
            feature = named[feature_sets.column_of(named, body.feature[:200])]
        except StudioError as error:
            raise BadField("feature", str(error)) from None
        previews.set_sliders(study, person, {feature.key: body.weight})
        return prompt(person)

    @routes.post("/rerank")
    def rerank(person: Known, body: bodies.RerankBody) -> Ranking:
        """Order your candidates by the user's stated taste, with the reasons. Nothing is stored."""
        for index, text in enumerate(body.candidates):
            users.check_answer(f"candidates.{index}", text)
        fitted = users.fitted(space, person)
        with space.answers_under_way.one_more(person.id):
            return reranking.rerank(space.client_of(person), fitted, body.prompt, body.candidates)

    @routes.get("/pair")
    def next_pair(person: Known) -> bodies.Place:
        """Give the user's next pair from the questionnaire. It stays until they pick."""
        return _place(space.queues.screen(person))

    @routes.post("/picks", response_model=bodies.Place)
    async def pick(person: Known, body: bodies.PickBody) -> object:
        """Record a pick, and give the next pair. Sent twice, it counts once."""
        presentation, turn = map(int, body.pair.split("-"))
        if isinstance(body.choice, int):
            vote = Vote(presentation, turn, "pick", body.choice)
        else:
            vote = Vote(presentation, turn, body.choice)
        after: AfterClick = await site.voting.click(person, vote, lambda after: after)
        if after.outcome == "out of date":
            raise Conflict("pair: it has another answer already, which stands.")
        if after.next is None:
            raise Unavailable(DISK_FULL)
        return _place(after.next)

    @routes.post("/link")
    def link(name: Id, body: bodies.LinkBody | None = None) -> bodies.SignedLink:
        """Make a link that shows the picker in a frame, and create the user if need be.

        When the picks are done, the frame posts `{"type": "fast-studio:done"}` to your page.
        """
        body = body or bodies.LinkBody()
        person, _ = users.find_or_create(study, name)
        expires_at = int(time.time()) + body.expires_in
        signed = users.Link(person, expires_at, space.queues.screen(person).done + body.picks)
        return bodies.SignedLink(
            url=f"{site.url}/embed/{signed.token(study)}", expires_at=expires_at
        )

    return routes
