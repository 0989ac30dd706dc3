"""The picker in another site's frame. Its signed link is all that it takes, so it needs no cookie.

The link opens the pairs and nothing else: no profile, no history and no feedback.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends
from fastapi.responses import HTMLResponse, Response
from markupsafe import Markup

from annotation.display.templates import asset, html
from annotation.labelling import people
from annotation.labelling.queues import Undo, Vote
from annotation.labelling.standing import Screen
from annotation.pages.access import Site
from annotation.pages.voting import VoteBody, for_the_page
from annotation.pages.widgets import maths_script
from annotation.users import BadLink, Link

STYLES = ("style.css", "label.css", "standalone.css")


def router(site: Site) -> APIRouter:
    routes = APIRouter(prefix="/embed/{token}")
    space, study = site.space, site.study

    def link_of(token: str) -> Link:
        return Link.of(study, token)

    Signed = Annotated[Link, Depends(link_of)]

    def drawn(link: Link, screen: Screen) -> dict[str, Any]:
        if screen.done >= link.picks:
            screen = replace(screen, state="finished")
        goal = min(link.picks, screen.total)
        return {"state": screen.state, "html": html("label.embedded", screen, goal, study.settings)}

    def place_of(link: Link) -> dict[str, Any]:
        with space.clicks.viewing(link.person.id):
            return drawn(link, space.queues.screen(link.person))

    @routes.get("")
    def page(token: str) -> Response:
        try:
            Link.of(study, token)
        except BadLink as error:
            return HTMLResponse(html("parts.refusal", str(error)), 403)
        styles = Markup("\n".join(map(asset, STYLES)))
        scripts = [
            Markup(one) for one in (maths_script(site), asset("label.js"), asset("embed.js"))
        ]
        return HTMLResponse(
            html("label.embedded_page", styles, scripts), headers={"cache-control": "no-store"}
        )

    @routes.get("/api/place")
    def place(link: Signed) -> dict[str, Any]:
        return place_of(link)

    @routes.post("/api/consent")
    def consent(link: Signed, agreed_to: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        people.consent(study, link.person, agreed_to)
        return place_of(replace(link, person=study.person(link.person.id)))

    @routes.post("/api/vote")
    async def vote(link: Signed, body: VoteBody) -> dict[str, Any]:
        return await site.voting.click(
            link.person, Vote(**vars(body)), for_the_page(partial(drawn, link))
        )

    @routes.post("/api/undo")
    async def undo(link: Signed, turn: Annotated[int, Body(embed=True)]) -> dict[str, Any]:
        return await site.voting.click(link.person, Undo(turn), for_the_page(partial(drawn, link)))

    return routes
