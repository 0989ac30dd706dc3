"""People's text as safe HTML: Markdown, code and maths, with nothing that runs, links or loads.

People judge what they see, so a character either is shown or becomes formatting in its own place.
Maths is only marked here, and stands as its source until `maths.js` renders it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup

from annotation.display import formulas

# Markdown would drop the signs of ">>> x", ">= 5", "# C #" and "___".
LITERAL = re.compile(r">(?![ \t]|$)|#(?=[ \t]*$)|(?<!\w)_(?=[ \t]*_)", re.MULTILINE)
# Stars are emphasis only around words, and not in "2*3*4", "z^*", "count(*)" or "/* this */".
OPENING_STARS = re.compile(r"(?<![0-9A-Za-z)\]}^_.\\/])\*++(?![\s,;:)\]/]|\.\w|$)")
CLOSING_STARS = re.compile(r"(?<=[^\s(\[{^\\/])\*++(?![0-9A-Za-z(])")
BAR = re.compile(r"(?<!\\)\|")
# The number of a piece that is hidden from Markdown, which has by then replaced any other NUL.
HIDDEN = re.compile(r"\0(\d+)\0")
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


def _hide(state: StateCore) -> None:
    """Take out formulas and literal signs, in which Markdown would see lists, cells or quotes."""
    hidden = state.env["hidden"] = []

    def number(token: Token) -> str:
        hidden.append(token)
        return f"\0{len(hidden) - 1}\0"

    def sign(match: re.Match[str]) -> str:
        return number(Token("text", "", 0, content=match[0], markup=match[0]))

    def code_or_maths(match: re.Match[str]) -> str:
        if tex := formulas.tex_of(match):
            mode = "inline" if match.lastgroup in formulas.INLINE else "display"
            return number(Token("maths", "", 0, content=tex, markup=match[0], info=mode))
        return BAR.sub(sign, match[0]) if match["code"] else match[0]

    state.src = LITERAL.sub(sign, formulas.CODE_OR_MATHS.sub(code_or_maths, state.src))


def _put_back(state: StateCore) -> None:
    hidden = state.env["hidden"]

    def as_written(text: str) -> str:
        return HIDDEN.sub(lambda match: hidden[int(match[1])].markup, text)

    def pieces(token: Token) -> list[Token]:
        if token.type != "text":
            token.content = as_written(token.content)
            return [token]
        return [
            hidden[int(part)] if position % 2 else Token("text", "", 0, content=part)
            for position, part in enumerate(HIDDEN.split(token.content))
        ]

    for block in state.tokens:
        block.content, block.info = as_written(block.content), as_written(block.info)
        if block.children:
            block.children = [piece for child in block.children for piece in pieces(child)]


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


def _stars_rule(state: StateInline, silent: bool) -> bool:
    """Emphasis by stars alone, as underscores are far more often part of a name."""
    start, earlier = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    opens = bool(OPENING_STARS.match(state.src, start))
    closes = bool(CLOSING_STARS.match(state.src, start))
    for star in state.delimiters[earlier:]:
        star.open, star.close = opens, closes
    return True


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()


def _table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A row's spare bars and cells stay in its last cell, where Markdown would drop them."""
    if not table(state, start, end, True):
        return False
    if silent:
        return True
    columns = state.env["columns"] = len(_line(state, start + 1).strip("|").split("|"))
    earlier = len(state.tokens)
    table(state, start, end, False)
    cells = [token for token in state.tokens[earlier:] if token.type == "inline"]
    for number, last in enumerate(cells[2 * columns - 1 :: columns], start + 2):
        written = BAR.split(re.sub(r"^\||(?<!\\)\|$", "", _line(state, number)))
        last.content = "|".join(written[columns - 1 :]).replace("\\|", "|").strip()
    return True


def _table_end_rule(state: StateBlock, number: int, end: int, silent: bool) -> bool:
    """A line with no bar is no row. Nor is a very short one, or padding would take squared time."""
    if not silent or state.parentType != "table":
        return False
    line = _line(state, number)
    return "|" not in line or len(line) < state.env["columns"]


def _maths_span(token: Token, mode: str) -> str:
    tex = escape(token.content)
    return f'<span class="maths {mode}" data-tex="{tex}">{escape(token.markup)}</span>'


def _render_maths(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return _maths_span(tokens[index], tokens[index].info)


def _render_text(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """Line breaks, indentation and runs of spaces are kept, where Markdown would fold them."""
    text = escape(tokens[index].content.replace("\t", "    "))
    if index and tokens[index - 1].info == "display":  # Such a formula ends its line by itself.
        text = text.removeprefix("\n")
    return re.sub(r"(?<=[\n ]) ", "&nbsp;", text).replace("\n", "<br>")


def _render_item(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    """An item keeps its number, as in a countdown or a year, and its sign among pros and cons."""
    item = tokens[index]
    if item.info or env["has_plus"]:
        marker = item.info + item.markup
        room = max(len(marker) - 2, 0)
        item.attrSet("style", f"list-style-type: '{marker} '; margin-inline-start: {room}ch")
    return renderer.renderToken(tokens, index, options, env)


def _render_fence(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """What follows the opening marks is shown too: it may be a file's name, or the code itself."""
    info, code = tokens[index].info.strip(), tokens[index].content
    title = f'<span class="tag">{escape(info)}</span>\n' if info else ""
    return f"<pre>{title}<code>{escape(code)}</code></pre>\n"


_markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
# Each of these would hide something written: an address, an entity, a backslash, a break or a rule.
_markdown.disable(
    ["link", "image", "autolink", "reference", "entity", "escape", "newline", "lheading"]
)
_markdown.core.ruler.after("normalize", "hide", _hide)
_markdown.core.ruler.push("put_back", _put_back)
_markdown.core.ruler.push("directions", _set_directions)
_markdown.block.ruler.at("table", _table_rule, {"alt": ["paragraph"]})
# A table asks the rules that end a quote whether it has ended.
_markdown.block.ruler.after("table", "table_end", _table_end_rule, {"alt": ["blockquote"]})
_markdown.inline.ruler.at("emphasis", _stars_rule)
_markdown.add_render_rule("maths", _render_maths)
_markdown.add_render_rule("list_item_open", _render_item)
_markdown.add_render_rule("fence", _render_fence)
_markdown.add_render_rule("text", _render_text)


@lru_cache(maxsize=2_048)
def rich(text: str) -> Markup:
    if not text.strip():
        return Markup('<p class="muted">(empty response)</p>')
    text = text.replace("\0", "\ufffd")  # A browser would drop it.
    tokens = _markdown.parse(text) if len(text) <= LONGEST_MARKDOWN else []
    # The parser drops whatever is nested deeper than its limit.
    if not tokens or max(token.level for token in tokens) + 1 >= _markdown.options["maxNesting"]:
        return Markup('<p class="verbatim" dir="auto">{}</p>').format(text)
    env = {"has_plus": any(token.markup == "+" for token in tokens)}
    return Markup(_markdown.renderer.render(tokens, _markdown.options, env))


def excerpt(text: str, length: int = 140) -> Markup:
    """The start of a text on one line: its words and its maths, with none of Markdown's signs."""
    pieces = []
    for block in _markdown.parse(text[:LONGEST_MARKDOWN]):
        if block.type == "list_item_open" and block.info:
            block.content = block.info + block.markup
        for token in block.children or [block]:
            if length > 0 and token.type == "maths":
                pieces.append(_maths_span(token, "inline"))
            elif length > 0:
                pieces.append(escape(token.content[:length]))
            length -= len(token.content)
        pieces.append(" ")
    start = " ".join("".join(pieces).split()) + ("…" if length < 0 else "")
    return Markup(start or escape(text.strip()[:length]) or "(empty response)")
