"""Fill the HTML templates in `assets/templates`. Every value is escaped unless it is `Markup`."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote

import jinja2
import segno
from markupsafe import Markup

from annotation.display.markup import direction, excerpt, rich
from annotation.learning.profiles import CHOICES, sources
from fast_core.assets import ASSETS
from fast_core.data import MAX_COMMENT, MAX_NAME, prompt_text
from fast_core.features import predicate
from fast_core.text import counted


def asset(name: str) -> str:
    return ASSETS.joinpath("web", name).read_text("utf-8")


def _qr(address: str) -> Markup:
    return Markup(
        segno.make(address).svg_inline(
            omitsize=True, light="#fff", border=3, title="QR code of the link"
        )
    )


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "rich": rich,
    "excerpt": excerpt,
    "direction": lambda text: direction(text) or "auto",
    "counted": counted,
    "predicate": predicate,
    "sources": sources,
    "qr": _qr,
    "url_part": lambda text: quote(text, safe=""),
    "prompt_text": prompt_text,
    "percent": "{:.0%}".format,
    "signed": "{:+.2f}".format,
    "number": lambda number: f"{number:,.1f}".removesuffix(".0"),
}
_environment.globals |= {"MAX_COMMENT": MAX_COMMENT, "MAX_NAME": MAX_NAME, "CHOICES": CHOICES}
# Wraps a macro whose arguments are texts or numbers, and which is drawn at every click.
_environment.globals["remembered"] = lru_cache(maxsize=2_048)


def html(macro: str, *arguments: Any, **keywords: Any) -> str:
    """`html("profile.summary", ...)` calls the macro `summary` in `profile.html`."""
    file, name = macro.split(".")
    return str(
        getattr(_environment.get_template(f"{file}.html").module, name)(*arguments, **keywords)
    )
