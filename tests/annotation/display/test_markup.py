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


@pytest.mark.parametrize(
    "text",
    [
        "one\ntwo",
        "for i in range(3):\n    print(i)",
        'Use a <for> loop, or "while" &amp; so on.',
        "2*3 + 4*5 is not x**2*(a+b)*c",
        r"\\server\share\_tmp, \d+\.\d+ and __init__",
        "It costs $5 and $10.",
        "From $$ to $$$ or $$$$.",
        "![cat](https://example.org/cat.png) and [a link](https://example.org)",
        "[1]: https://example.org",
        "{{ name }} ${name}",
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
    ],
)
def test_markdown_is_rendered(text, tag):
    assert tag in Parsed(text).tags


def test_a_countdown_keeps_its_numbers():
    assert '<li value="2">' in rich("3. ready\n2. steady\n1. go")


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


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12))
def test_no_text_can_make_a_tag_that_runs_or_loads(pieces):
    parsed = Parsed("".join(pieces))
    assert set(parsed.tags) <= TAGS
    assert parsed.attributes <= {"dir", "class", "start", "value", "style", "data-tex"}
    assert set(Parsed("".join(pieces), excerpt).tags) <= {"span"}


def test_chart_labels_are_text():
    assert waterfall({"<a href=x>": 1.0}).layout.yaxis.ticktext[0] == "&lt;a href=x&gt;"
