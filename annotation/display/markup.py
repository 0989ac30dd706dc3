"""People's text as safe HTML: Markdown, code and maths, with nothing that runs, links or loads.

Maths is only marked here, and stands as its source until `maths.js` renders it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

# A single dollar is money far more often than maths, and so is a run of three.
MATHS = re.compile(
    r"(?<!\$)\$\$(?P<dollars>(?:\\\$|[^$]){1,2000}?)\$\$(?!\$)"
    r"|\\\[(?P<brackets>.{1,2000}?)\\\]"
    r"|(?P<environment>\\begin\{(?P<name>(?:equation|align|gather)\*?)\}.{1,2000}?\\end\{(?P=name)\})"
    r"|\\\((?P<inline>.{1,2000}?)\\\)",
    re.DOTALL,
)
CODE = r"^[ \t>]*(?P<fence>```|~~~).*?(?:^[ \t>]*(?P=fence)|\Z)|`[^`\n]+`"
CODE_OR_MATHS = re.compile(f"(?P<code>{CODE})|{MATHS.pattern}", re.DOTALL | re.MULTILINE)
MARGIN = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?")  # Before the text of a line.
# These stand in for a line break and a bar inside maths, where Markdown would see a list or a cell.
# Unicode keeps them for a program's own use.
BREAK = "\ufdd0"
BAR = "\ufdd1"
# Markdown would read "2*3 and 4*5", or "__init__", as emphasis, and drop the signs.
LITERAL = re.compile(r"(?<=[A-Za-z0-9)])\*{1,2}(?=[A-Za-z0-9(])|__[a-z]+__")
RIGHT_TO_LEFT_SHARE = 0.4  # Of the words. Hebrew and Arabic borrow far more names than they lend.
DIRECTED_BLOCKS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "blockquote", "table"}
# Beyond this, parsing would hold up the next pair, so the text is shown plain.
LONGEST_MARKDOWN = 50_000


def direction(text: str) -> str | None:
    """The way that most of a text's words run, which its first word may not. None with no words."""
    initials = [unicodedata.bidirectional(word[0]) for word in re.findall(r"[^\W\d_]+", text)]
    if not initials:
        return None
    right_to_left = initials.count("R") + initials.count("AL")
    return "rtl" if right_to_left >= RIGHT_TO_LEFT_SHARE * len(initials) else "ltr"


def _shielded(match: re.Match[str]) -> str:
    """Hide a formula's line breaks and bars from Markdown's block rules."""
    source = match[0]
    if match["code"]:
        return source
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    # Two prices in a list or a table, each "$$", neither start a line nor stand alone on one.
    if match["dollars"] and not MARGIN.fullmatch(before):
        closes_alone = re.search(r"\n[ \t>]*\$\$$", source)
        is_cell_of_prices = re.match(r"\$\$\s*\|\s", source)
        if ("\n" in source and not closes_alone) or is_cell_of_prices:
            return source
    if before.lstrip().startswith(">"):
        source = re.sub(r"\n[ \t]*>", "\n", source)
    return source.replace("\n", BREAK).replace("|", BAR)


def _unshielded(text: str) -> str:
    return text.replace(BREAK, "\n").replace(BAR, "|")


def _shield_maths(state: StateCore) -> None:
    state.src = CODE_OR_MATHS.sub(_shielded, state.src)


def _set_directions(state: StateCore) -> None:
    """Give each block the direction of its own prose, code and maths aside."""
    opened: list[tuple[Token, list[str]]] = []
    for token in state.tokens:
        if token.nesting == 1:
            opened.append((token, []))
        elif token.nesting == -1:
            block, prose = opened.pop()
            if block.tag in DIRECTED_BLOCKS and (way := direction(" ".join(prose))):
                block.attrSet("dir", way)
        else:
            texts = [child.content for child in token.children or () if child.type == "text"]
            for _, prose in opened:
                prose += texts


def _maths_rule(state: StateInline, silent: bool) -> bool:
    match = MATHS.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.info = "inline" if match["inline"] else "display"
        token.content = match["inline"] or match["dollars"] or match["brackets"] or match[0]
        token.markup = match[0]
    state.pos = match.end()
    return True


def _literal_rule(state: StateInline, silent: bool) -> bool:
    match = LITERAL.match(state.src, state.pos)
    if match:
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return bool(match)


def _maths_span(token: Token, mode: str) -> str:
    tex = escape(token.content)
    return f'<span class="maths {mode}" data-tex="{tex}">{escape(token.markup)}</span>'


def _render_maths(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return _maths_span(tokens[index], tokens[index].info)


def _render_text(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """Line breaks, indentation and runs of spaces are kept, where Markdown would fold them."""
    text = escape(tokens[index].content.replace("\t", "    "))
    return re.sub(r"(?<=[\n ]) ", "&nbsp;", text).replace("\n", "<br>")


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
_markdown.core.ruler.after("normalize", "shield_maths", _shield_maths)
_markdown.core.ruler.push("directions", _set_directions)
_markdown.inline.ruler.before("escape", "maths", _maths_rule)
_markdown.inline.ruler.before("emphasis", "literal", _literal_rule)
_markdown.add_render_rule("maths", _render_maths)
_markdown.add_render_rule("list_item_open", _render_item)
_markdown.add_render_rule("text", _render_text)


@lru_cache(maxsize=2_048)
def rich(text: str) -> Markup:
    if not text.strip():
        return Markup('<p class="muted">(empty response)</p>')
    if len(text) > LONGEST_MARKDOWN:
        return Markup('<p class="verbatim" dir="auto">{}</p>').format(text)
    return Markup(_unshielded(_markdown.render(text)))


def excerpt(text: str, length: int = 140) -> Markup:
    """The start of a text on one line: its words and its maths, with none of Markdown's signs."""
    pieces = []
    for block in _markdown.parse(text[:LONGEST_MARKDOWN]):
        for token in block.children or [block]:
            if length > 0 and token.type == "maths":
                pieces.append(_maths_span(token, "inline"))
            elif length > 0:
                cut = len(token.content) > length
                pieces.append(escape(token.content[:length]) + ("…" if cut else ""))
            length -= len(token.content)
        pieces.append(" ")
    return Markup(" ".join(_unshielded("".join(pieces)).split()) or "(empty response)")
