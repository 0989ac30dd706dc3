"""Tell the maths in a text from its prices, citations and code.

A formula that is missed is shown as its source, but prose that is taken for one loses its
delimiters and its spaces. So whatever is in doubt is prose.
"""

import re

MARGIN = r"[ \t>]*+(?:(?:[-*+]|\d+[.)])[ \t]+)?"  # Before the text of a line.
ENVIRONMENT = r"(?:equation|align|gather)\*?"
# No formula holds its own opening mark, so that a text of unclosed ones is still read only once.
CODE_OR_MATHS = re.compile(
    rf"""
      (?P<fenced>^{MARGIN}(?P<fence>```(?=[^`\n]*$)|~~~).*?(?:^[ \t>]*(?P=fence)|\Z))
    | (?P<code>`[^`\n]+`)
    | (?<![\\$])\$\$ (?P<dollars>(?:\\.|[^\\$`]){{1,2000}}+) \$\$(?!\$)
    | (?<!\\)\\\[ (?P<brackets>(?:\\[^][]|[^\\`]){{1,2000}}+) \\\]
    | (?<!\\)\\\( (?P<parentheses>(?:\\[^()]|[^\\`]){{1,2000}}+) \\\)
    | (?P<environment>\\begin\{{(?P<name>{ENVIRONMENT})\}}
        (?:(?!\\(?:begin|end)\{{{ENVIRONMENT}\}})[^`]){{1,2000}}+ \\end\{{(?P=name)\}})
    # Pandoc's rule: the dollars touch the formula, and the second starts no price or variable.
    | (?<![\\$0-9A-Za-z])\$ (?=[-+\w\\(\[{{|]) (?P<dollar>(?:\\[^\n]|[^\\$`\n]){{1,2000}}+)
        (?<![\s(\[/"])\$(?![$0-9A-Za-z_({{])
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
INLINE = ("parentheses", "dollar")
SIGN = re.compile(r"[\\^_=+<>{]")
LETTERS = re.compile(r"[^\W\d]{2}")
# What lies between the dollars of two prices: a word of a sentence, or the end of a table's cell.
BETWEEN_PRICES = re.compile(r" [^\W\d]{3,} |^[\d,. ]+\|[^|]*$")


def _reads_as_maths(kind: str, tex: str) -> bool:
    if kind == "dollar" and "\\text" not in tex and BETWEEN_PRICES.search(tex):
        return False
    if SIGN.search(tex):
        return True
    if not re.search(r"\w", tex):
        return False
    # These are also Markdown's way to write a bracket, which then touches its text, as in \[1\].
    if kind in ("brackets", "parentheses") and (tex[0] == " " or "\n" in tex):
        return True
    is_prose = LETTERS.search(tex) and not re.fullmatch(r"[!-~]+", tex)
    return kind != "brackets" and not is_prose


def tex_of(match: re.Match[str]) -> str | None:
    """The formula in a match of `CODE_OR_MATHS`, if it is one."""
    kind = match.lastgroup or ""
    tex = match[kind]
    if kind in ("fenced", "code") or not _reads_as_maths(kind, tex):
        return None
    if "\n" not in tex:
        return tex
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    # Two prices in a list or a table, each "$$", neither start a line nor stand alone on one.
    if kind == "dollars" and not (re.fullmatch(MARGIN, before) or tex.rstrip(" \t>")[-1] == "\n"):
        return None
    return re.sub(r"\n[ \t]*>", "\n", tex) if before.lstrip().startswith(">") else tex
