"""People's text as safe HTML: Markdown, code and maths, with nothing that runs, links or loads."""

import re
from functools import lru_cache
from html import escape, unescape
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup

# A single dollar is money far more often than maths.
MATHS = re.compile(
    r"\$\$(?P<dollars>.{1,2000}?)\$\$"
    r"|\\\[(?P<brackets>.{1,2000}?)\\\]"
    r"|\\\((?P<inline>.{1,2000}?)\\\)",
    re.DOTALL,
)
# Markdown would read "2*3 and 4*5", or "__init__", as emphasis, and drop the signs.
LITERAL = re.compile(r"(?<=[A-Za-z0-9)])\*{1,2}(?=[A-Za-z0-9(])|__[a-z]+__")
MATHML_TAG = re.compile(
    "math|m(?:row|i|n|o|text|space|frac|sqrt|root|style|padded"
    "|sub|sup|subsup|under|over|underover|table|tr|td)"
)
MATHML_ATTRIBUTES = {
    "display",
    "mathvariant",
    "stretchy",
    "fence",
    "form",
    "accent",
    "linethickness",
    "columnalign",
}
# Beyond this, parsing would hold up the next pair, so the text is shown plain.
LONGEST_MARKDOWN = 50_000


def _maths_rule(state: StateInline, silent: bool) -> bool:
    match = MATHS.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.info = match.lastgroup or ""
        token.content = match[token.info]
        token.markup = match[0]
    state.pos = match.end()
    return True


def _literal_rule(state: StateInline, silent: bool) -> bool:
    match = LITERAL.match(state.src, state.pos)
    if match:
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return bool(match)


def _mathml(element: Element) -> str:
    """Write out only known tags and attributes, as LaTeX can carry links, styles and raw text."""
    tag = element.tag if MATHML_TAG.fullmatch(element.tag) else "mrow"
    attributes = "".join(
        f' {name}="{escape(value)}"' for name, value in element.items() if name in MATHML_ATTRIBUTES
    )
    text = escape(unescape(element.text or ""))
    children = "".join(map(_mathml, element))
    return f"<{tag}{attributes}>{text}{children}</{tag}>"


def _render_maths(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    token = tokens[index]
    try:
        return _mathml(
            convert_to_element(
                token.content, display="inline" if token.info == "inline" else "block"
            )
        )
    except Exception:  # The converter has an exception for each way that LaTeX can be wrong.
        return escape(token.markup)


def _render_text(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """Line breaks, indentation and runs of spaces are kept, where Markdown would fold them."""
    text = escape(tokens[index].content.replace("\t", "    "))
    return re.sub(r"(?<=[\n ]) ", "&nbsp;", text).replace("\n", "<br>")


def _render_block(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    tokens[index].attrSet("dir", "auto")
    return renderer.renderToken(tokens, index, options, env)


def _render_item(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    """A numbered item keeps its own number, so a countdown is not renumbered."""
    if tokens[index].info:
        tokens[index].attrSet("value", tokens[index].info)
    return renderer.renderToken(tokens, index, options, env)


_markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
# Each of these would hide something written: an address, an entity, a backslash, a break or a rule.
_markdown.disable(
    ["link", "image", "autolink", "reference", "entity", "escape", "newline", "lheading"]
)
_markdown.inline.ruler.before("escape", "maths", _maths_rule)
_markdown.inline.ruler.before("emphasis", "literal", _literal_rule)
_markdown.add_render_rule("maths", _render_maths)
_markdown.add_render_rule("list_item_open", _render_item)
_markdown.add_render_rule("text", _render_text)
for _block in (
    "paragraph_open",
    "heading_open",
    "bullet_list_open",
    "ordered_list_open",
    "blockquote_open",
):
    _markdown.add_render_rule(_block, _render_block)


@lru_cache(maxsize=2_048)
def rich(text: str) -> Markup:
    if not text.strip():
        return Markup('<p class="muted">(empty response)</p>')
    if len(text) > LONGEST_MARKDOWN:
        return Markup('<p class="verbatim" dir="auto">{}</p>').format(text)
    return Markup(_markdown.render(text))
