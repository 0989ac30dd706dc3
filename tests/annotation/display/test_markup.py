import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.display.markup import excerpt, rich
from annotation.display.person_charts import waterfall

TAGS = {"p", "br", "hr", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6", "span"}
PIECES = [
    "<script>",
    "<img src=x onerror=f()>",
    "![i](//e.test/i)",
    "[l](javascript:f())",
    "<https://e.test>",
    "$$",
    r"\(",
    r"\)",
    r"\href{u}{t}",
    r"\text{<b>}",
    r"\style{x}{y}",
    "```",
    "\n",
    "\n\n",
    "|a|b|\n|-|:-|\n",
    '"',
    "&lt;",
]

MARGINS = ["", "", "", "    ", "> ", ">", "- ", "* ", "+ ", "007. ", "2) ", "## ", "|", "> " * 21]
SIGNS = [*"*_`$|#>\\~-: \0\ufdd0", "**", "__", "~~", "```", "$$", r"\|", r"\[", r"\]", "x^2", "\t"]
LINES = st.builds(
    str.__add__,
    st.sampled_from(MARGINS),
    st.lists(st.sampled_from([*SIGNS, *PIECES, "one", " two ", "3"]), max_size=6).map("".join),
) | st.sampled_from(["", "a|b\n-|-", "```", "```py", "---", "___", "|1|2|3|", '[1]: /u "title"'])
# All that may be missing from the screen: the marks that each tag stands for, at its two ends.
MARKS = {
    "em": (r"\*", r"\*"),
    "strong": (r"\*\*", r"\*\*"),
    "s": ("~~", "~~"),
    "code": ("`+", "`+"),
    "pre": ("(?:`{3,}|~{3,})?", "(?:`{3,}|~{3,})?"),
    "li": ("[-*]", ""),
    "hr": (r"(?:-{3,}|\*{3,})", ""),
    "blockquote": (">", ""),
    "th": (r"\|?", r"\|?"),
    "td": (r"\|?", r"\|?"),
    "thead": ("", "[-:|]+"),
} | {f"h{level}": ("#" * level, "") for level in range(1, 7)}
# Each holds a sign that Markdown or TeX would take as its own.
EXPRESSIONS = r"""
    __init_subclass__ __all__ _private_ snake_case_ ___ 2*3*4 x**2*(a+b)*c z^* w^*, a^*b *args
    **kwargs *.py **/*.js count(*) /* */ \*not\* \_ \\server\share \d+\.\d+ &amp; &#35;
    $5 $5.50, $5-$10 $5/$6 5$ US$5 ($) $HOME/$USER ${a}/${b} $(pwd) \$5 $$$ \[1\] \[2,3\] \[sic\]
    [a](/b) ![a](/b) [1]: <https://e.test> <b> >>> >=5 a|b C#
""".split()  # noqa: SIM905


class Marked(HTMLParser):
    """`pattern` matches the texts, less their white space, that a rendering is a true view of."""

    def __init__(self, text):
        super().__init__()
        self.open = []
        self.pattern = ""
        self.feed(str(rich(text)).replace("<br>", "<br />"))

    def add(self, pattern):
        # A quote's mark comes again on each of its lines.
        self.pattern += pattern + ">*" * ("blockquote" in self.open)

    def marks(self, tag):
        return ("", "") if "pre" in self.open else MARKS.get(tag, ("", ""))

    def handle_starttag(self, tag, attrs):
        shown = re.search(r"list-style-type: '(.+) '", dict(attrs).get("style", ""))
        opening = re.escape(shown[1]) if shown else self.marks(tag)[0]
        self.open.append(tag)
        self.add(opening)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.add(self.marks(tag)[1])

    def handle_data(self, data):
        in_table = "table" in self.open
        for piece in re.split(r"\s+", data):
            self.add(re.escape(piece).replace(r"\|", r"\\?\|" if in_table else r"\|"))


class Parsed(HTMLParser):
    def __init__(self, text, render=rich):
        super().__init__()
        self.tags = []
        self.attributes = set()
        self.text = ""
        self.maths = []
        self.directions = []
        self.feed(str(render(text)))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}
        self.maths += [value for name, value in attrs if name == "data-tex"]
        self.directions += [(tag, value) for name, value in attrs if name == "dir"]
        if tag == "br":
            self.text += "\n"

    def handle_data(self, data):
        self.text += data.replace("\xa0", " ")


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(LINES, min_size=1, max_size=6).map("\n".join).filter(str.strip))
def test_every_character_is_shown_or_is_the_mark_of_formatting_in_its_place(text):
    written = "".join(text.replace("\0", "\ufffd").split())
    assert re.fullmatch(Marked(text).pattern, written), rich(text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(EXPRESSIONS), min_size=1, max_size=8).map(" and ".join))
def test_names_sums_prices_and_citations_are_never_formatting(text):
    assert (Parsed(text).tags, Parsed(text).text.strip()) == (["p"], text)


@pytest.mark.parametrize(
    "text",
    [
        "one\ntwo",
        "for i in range(3):\n    print(i)",
        'Use a <for> loop, or "while" &amp; so on.',
        "From $$ to $$$ or $$$$.",
        "![cat](https://example.org/cat.png) and [a link](https://example.org)",
        "[1]: https://example.org",
        "{{ name }} ${name}",
        "Match .*a.* or (.*), (.*)",
        "- " * 12 + "deep",
    ],
)
def test_text_appears_as_written(text):
    assert Parsed(text).text.strip() == text


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("above\n---\nbelow", "hr"),
        ("- a\n- b", "li"),
        ("```py\nx = 1\n```", "pre"),
        ("It is (*very*) good.", "em"),
        ("**Cost:** $5", "strong"),
        ("这是**重点：**内容", "strong"),
        ("**$x$**", "strong"),
    ],
)
def test_markdown_is_rendered(text, tag):
    assert tag in Parsed(text).tags


def test_a_countdown_keeps_its_numbers_and_pros_and_cons_their_signs():
    assert re.findall(r"'(\S+) '", rich("+ fast\n- costly")) == ["+", "-"]
    assert re.findall(r"'(\S+) '", rich("3. ready\n2. steady\n1) go")) == ["3.", "2.", "1)"]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `a|b` | or |", ["a|b", "or"]),
        (r"| a\|b | or |", ["a|b", "or"]),
        ("| or | a | b |", ["or", "a | b"]),
        ("| $|x|$ | size |", ["$|x|$", "size"]),
        ("|$5|6$|", ["$5", "6$"]),
        ("| alone |\nA sentence.", ["alone", ""]),
    ],
)
def test_a_bar_stays_in_its_cell(row, cells):
    written = re.findall("<td>(.*)</td>", rich(f"|f|g|\n|-|-|\n{row}"))
    assert [re.sub("<.*?>", "", cell) for cell in written] == cells


def test_a_table_is_not_padded_beyond_the_size_of_its_text():
    text = "a|" * 200 + "\n" + "-|" * 200 + "\n|" * 200
    assert len(Parsed(text).tags) < len(text)


@pytest.mark.parametrize(
    ("text", "maths"),
    [
        (r"so \(\frac{1}{2}\) and \[\sqrt{2}\]", [r"\frac{1}{2}", r"\sqrt{2}"]),
        ("$$\na\n- b\n+ c\n\n1. d\n$$", ["\na\n- b\n+ c\n\n1. d\n"]),
        ("It is $$\na\n- b\n$$", ["\na\n- b\n"]),
        ("1. First\n   \\[a\n   - b\\]\n2. Then", ["a\n   - b"]),
        ("> $$\n> a\n> - b\n> $$", ["\n a\n - b\n "]),
        ("|f|g|\n|-|-|\n|\\(|x|\\)|$$|y|$$|", ["|x|", "|y|"]),
        ("\\begin{align}a\n- b\\end{align}", ["\\begin{align}a\n- b\\end{align}"]),
        (r"$$5\$$$", [r"5\$"]),
        ("$z^*$ and $w^*$", ["z^*", "w^*"]),
        ("Pay $5 for $n$ or $2n - 1$, so $P(A|B)$ is $10.", ["n", "2n - 1", "P(A|B)"]),
        (r"As \[1\] says, \[ 42 \] and \[a \\[2pt] b\]", [" 42 ", r"a \\[2pt] b"]),
        (r"From $$ to $$ \(or so\), $5 or 6$ in \[Your Town\]", []),
        ("    $x^2$ is indented code", []),
        ("- Cafe: $$\n- Bistro: $$", []),
        ("|a|b|\n|-|-|\n| $$ | $$ |\n| x | $$ |", []),
        ("```sh\necho $$\n```\nand\n```sh\n$$\n```", []),
        ("`$$` is the shell's id, and\n\n- `$$` again", []),
    ],
)
def test_a_formula_reaches_the_renderer_whole_and_nothing_else_does(text, maths):
    assert Parsed(text).maths == maths


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        ("שלום\n\nHello", [("p", "rtl"), ("p", "ltr")]),
        ("Python היא שפת תכנות", [("p", "rtl")]),
        ("שלום is how they say hello", [("p", "ltr")]),
        ("הריצו `pip install some long name` כאן", [("p", "rtl")]),
        ("> مرحبا بالعالم", [("blockquote", "rtl"), ("p", "rtl")]),
        ("|الاسم|السعر|\n|-|-|\n|شاي|5|", [("table", "rtl")]),
        ("12 + 3", []),
    ],
)
def test_a_block_runs_the_way_that_most_of_its_words_do(text, directions):
    assert Parsed(text).directions == directions


def test_an_excerpt_has_the_words_and_none_of_the_signs():
    parsed = Parsed("# Tea\n\n- **Boil** `it`\n- wait \\(t^2\\)\n\n" + "long " * 50, excerpt)
    assert parsed.text.startswith("Tea Boil it wait \\(t^2\\) long")
    assert parsed.text.endswith("…")
    assert len(parsed.text) < 160
    assert parsed.maths == ["t^2"]
    assert [excerpt(text) for text in ("42.", "---", " ")] == ["42.", "---", "(empty response)"]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12))
def test_no_text_can_make_a_tag_that_runs_or_loads(pieces):
    parsed = Parsed("".join(pieces))
    assert set(parsed.tags) <= TAGS
    assert parsed.attributes <= {"dir", "class", "start", "style", "data-tex"}
    assert set(Parsed("".join(pieces), excerpt).tags) <= {"span"}


def test_chart_labels_are_text():
    assert waterfall({"<a href=x>": 1.0}).layout.yaxis.ticktext[0] == "&lt;a href=x&gt;"
