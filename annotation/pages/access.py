"""Who is calling, and what they may do. Every route and every handler starts here.

A cookie holds either a person's secret or a worker id. Worker ids are known to others, so only
`Site.labeller` accepts one, and whatever goes through `Site.require` is closed to it.
"""

import inspect
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Literal, TypeVar
from urllib.parse import quote, unquote, urlsplit

import gradio as gr
from starlette.requests import Request
from starlette.responses import Response

from annotation import Studio, demo
from annotation.answering.previews import Previews
from annotation.labelling.people import returning_worker
from annotation.learning.person_fit import AboutPerson
from annotation.pages.voting import Voting
from annotation.runtime import wire
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.wire import Event
from annotation.workspace import Workspace
from fast_core.data import content_id
from fast_core.errors import StudioError
from storage import people
from storage.people import Person

Result = TypeVar("Result")
Role = Literal["annotator", "researcher"]
COOKIE = "HttpOnly; SameSite=Lax"
# The one kind that a browser keeps in another site's frame, and then for that site alone.
FRAMED_COOKIE = "HttpOnly; SameSite=None; Secure; Partitioned"
COOKIE_SECONDS = 365 * 24 * 3600
NEEDED = {
    "annotator": "Join under Pick first, or open your own link.",
    "researcher": "This is for the researcher. Open the link that the app printed when it started.",
}
WORKER_ID = "worker:"  # Starts a cookie that holds a worker id. No secret has a colon.
LABELLING_ONLY = (
    "A worker id only lets you go on picking. For this, open your own link or use the browser in "
    "which you joined. The researcher can send you a new link."
)


class Refused(StudioError):
    status = 403


def bears(request: Request, key: str) -> bool:
    """Whether a request carries this key."""
    header = request.headers.get("authorization", "")
    return secrets.compare_digest(header.encode(), f"Bearer {key}".encode())


def _is_framed(request: Request) -> bool:
    """Whether the page is in a frame, at an address that can have secure cookies."""
    # A browser says so itself only when it loads the frame. After that, `label.js` does.
    return request.headers.get("sec-fetch-dest") == "iframe" or "x-framed" in request.headers


@dataclass(frozen=True)
class Caller:
    person: Person
    has_secret: bool = True  # If not, they gave only this person's worker id.


@dataclass(frozen=True)
class Site:
    """An open study at an address. Every page and route is built from one."""

    space: Workspace
    url: str  # Where people reach the app, with no slash at the end.
    command_key: str
    demo: bool = False
    origins: tuple[str, ...] = ()  # The other sites whose scripts may call /v1.

    @property
    def study(self) -> LiveStudy:
        return self.space.study

    @property
    def studio(self) -> Studio:
        return Studio.within(self.space)

    @cached_property
    def previews(self) -> Previews:
        return Previews(self.space, in_room=self.demo)

    @cached_property
    def voting(self) -> Voting:
        return Voting(self.space)

    def streamed(self, operation: Callable[[Studio], Result]) -> Iterator[Event[Result]]:
        """Run an operation, and yield its progress and then how it ended."""
        return wire.events(lambda report: operation(Studio.within(self.space, report)))

    @property
    def prefix(self) -> str:
        return urlsplit(self.url).path

    @cached_property
    def id(self) -> str:
        return f"{content_id(people.researcher(self.study).secret):x}"[:10]

    def cookie(self, role: Role) -> str:
        """A role's cookie name. Browsers share cookies between ports, so it names the study."""
        return f"fast_{role}_{self.id}"

    def link(self, secret: str) -> str:
        return f"{self.url}/enter/{secret}"

    def sign_in(self, request: Request, response: Response, caller: Caller) -> Response:
        person = caller.person
        value = person.secret if caller.has_secret else WORKER_ID + quote(person.worker_id or "")
        if person.role == "annotator" and _is_framed(request):
            kind = FRAMED_COOKIE
        elif "https" in (request.url.scheme, request.headers.get("x-forwarded-proto")):
            kind = f"{COOKIE}; Secure"
        else:
            kind = COOKIE
        self._set_cookie(response, person.role, value, COOKIE_SECONDS, kind)
        return response

    def sign_out(self, response: Response) -> Response:
        for kind in (COOKIE, FRAMED_COOKIE):
            self._set_cookie(response, "annotator", "", 0, kind)
        return response

    def _set_cookie(
        self, response: Response, role: Role, value: str, seconds: int, kind: str
    ) -> None:
        """Written out, as Starlette sets a partitioned cookie only on Python 3.14."""
        cookie = f"{self.cookie(role)}={value}; Max-Age={seconds}; Path={self.prefix or '/'}"
        response.headers.append("set-cookie", f"{cookie}; {kind}")

    def caller(self, cookies: Mapping[str, str], role: Role) -> Person | None:
        """The person whose secret the caller has."""
        secret = cookies.get(self.cookie(role))
        person = people.by_secret(self.study, secret) if secret else None
        return person if person and person.role == role else None

    def labeller(self, cookies: Mapping[str, str]) -> Caller | None:
        """The annotator for whom the caller may label, by their secret or by their worker id."""
        value = cookies.get(self.cookie("annotator"), "")
        has_secret = not value.startswith(WORKER_ID)
        if has_secret:
            person = self.caller(cookies, "annotator")
        else:
            person = returning_worker(self.study, unquote(value.removeprefix(WORKER_ID)))
        return Caller(person, has_secret) if person else None

    def has_left(self, person: Person) -> bool:
        """Whether this is a demo, and they belong to an earlier room of it."""
        return (
            self.demo and person.role == "annotator" and demo.has_left(self.study.settings, person)
        )

    def require(self, cookies: Mapping[str, str], role: Role, any_room: bool = False) -> Person:
        person = self.caller(cookies, role)
        if person is None:
            by_worker_id = role == "annotator" and self.labeller(cookies)
            raise Refused(LABELLING_ONLY if by_worker_id else NEEDED[role])
        if self.has_left(person) and not any_room:
            raise Refused("The presenter has started a fresh room. Join it under Pick.")
        return person

    def require_labeller(self, cookies: Mapping[str, str]) -> Caller:
        caller = self.labeller(cookies)
        if caller and not self.has_left(caller.person):
            return caller
        return Caller(self.require(cookies, "annotator"))  # Which says why not.

    def require_profile(self, person: Person) -> None:
        if not self.space.queues.may_see_profile(person):
            raise Refused(
                "Your profile opens once you have finished labelling, so that it cannot sway you."
            )

    def handler(
        self, role: Role, fallback: Callable[[StudioError], Any] | None = None
    ) -> Callable[[Callable], Callable]:
        """Make a Gradio handler that checks the role first. An annotator's also gets the person.

        A `StudioError` becomes a toast, or is passed to `fallback`, which draws it into the page.
        """

        worded = _in_second_person if role == "annotator" else nullcontext

        def arguments(request: gr.Request, inputs: tuple) -> tuple:
            person = self.require(dict(request.cookies), role)
            if role == "researcher":
                return inputs
            self.require_profile(person)
            return (person, *inputs)

        def decorate(function: Callable) -> Callable:
            def once(request: gr.Request, *inputs: Any) -> Any:
                with _as_toast():
                    try:
                        with worded():
                            return function(*arguments(request, inputs))
                    except StudioError as error:
                        if fallback is None:
                            raise
                        return fallback(error)

            def repeatedly(request: gr.Request, *inputs: Any) -> Iterator[Any]:
                with _as_toast():
                    try:
                        with worded():
                            yield from function(*arguments(request, inputs))
                    except StudioError as error:
                        if fallback is None:
                            raise
                        yield fallback(error)

            wrapper = repeatedly if inspect.isgeneratorfunction(function) else once
            wrapper.__name__ = function.__name__
            return wrapper

        return decorate


@contextmanager
def _in_second_person() -> Iterator[None]:
    try:
        yield
    except AboutPerson as error:
        raise StudioError(error.to_them) from None


@contextmanager
def _as_toast() -> Iterator[None]:
    try:
        yield
    except StudioError as error:  # Gradio shows a toast's text as HTML.
        raise gr.Error(escape(str(error)), title="Not done", print_exception=False) from None
