from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.pages.charts.person import waterfall
from annotation.pages.markup import MATHML_ATTRIBUTES, MATHML_TAG, rich

TAGS = {"p", "br", "hr", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6"}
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
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.attributes = set()
        self.text = ""
        self.feed(str(rich(text)))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}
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
        (r"so \(\frac{1}{2}\)", "mfrac"),
        ("$$\nx^2\n$$", "msup"),
        (r"\[\sqrt{2}\]", "msqrt"),
    ],
)
def test_markdown_and_real_maths_are_rendered(text, tag):
    assert tag in Parsed(text).tags


def test_a_countdown_keeps_its_numbers():
    assert '<li value="2">' in rich("3. ready\n2. steady\n1. go")


def test_each_paragraph_finds_its_own_direction():
    assert rich("שלום\n\nHello").count('dir="auto"') == 2


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12))
def test_no_text_can_make_a_tag_that_runs_or_loads(pieces):
    parsed = Parsed("".join(pieces))
    assert all(tag in TAGS or MATHML_TAG.fullmatch(tag) for tag in parsed.tags)
    assert parsed.attributes <= {"dir", "class", "start", "value", "style", *MATHML_ATTRIBUTES}


def test_chart_labels_are_text():
    assert waterfall({"<a href=x>": 1.0}).layout.yaxis.ticktext[0] == "&lt;a href=x&gt;"
