"""Answers are shown as they were written, on a phone's screen."""

import pytest

from annotation import importing
from annotation.labelling import people
from fast_core.data import Row, ask

pytestmark = pytest.mark.xdist_group("rendering")

ANSWERS = {
    "aligned": r"$$\begin{aligned} 2x + 3 &= 7 \\ 2x &= 4 \\ x &= 2 \end{aligned}$$",
    "signs": "So:\n$$\na\n- b%\n+ c\n$$",
    "marks": r"\(\cancel{x}\) \(\boxed{y}\) \(a \not= b\)",
    "broken": r"Try \(\frac{1}{\nosuch} <b>\) here.",
    "hostile": r"\(\href{//example.invalid}{x}\) \(\includegraphics{//example.invalid/x}\)",
    "long maths": r"It is \(\frac{" + "+".join(f"x_{{{n}}}" for n in range(40)) + r"}{2}\).",
    "table": "|" + "Subscription|" * 6 + "\n" + "|-" * 6 + "|\n|" + "$1,250.00|" * 6,
    "arabic": "|الاسم|السعر|\n|-|-|\n|شاي|5|\n\n> مرحبا بالعالم",
    "hebrew": "Python היא שפה שבה כותבים `print(x);` כדי להדפיס",
    "markdown": "## Tea\n\n- **Boil** the `water`\n- Wait \\(t^2\\)",
}
CARD = ".response.current"
DRAWN = f"{CARD} .katex-html"
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def link(space, site, label):
    """That of somebody with a long name, who has picked each of the answers."""
    rows = [Row(ask(f"Case {name}?"), (text, "No.")) for name, text in ANSWERS.items()]
    importing.add_rows(space, rows)
    space.study.change_settings(repeat_every=0, check_every=0)
    person = people.join(space.study, "W" * 60)
    label(space, person, len(rows))
    importing.add_rows(space, [Row(ask("Left over?"), ("Yes.", "No."))])
    return site.link(person.secret)


@pytest.fixture(scope="module")
def phone(window, link):
    window.resize(390, 800)
    window.open(link)
    window.click("#history")
    return window


@pytest.fixture
def show(phone):
    """show(name) opens that answer from History."""

    def open_case(name):
        phone.sees(".history", f"Case {name}?")
        items = phone.js("[...document.querySelectorAll('.history li')].map((li) => li.innerText)")
        number = next(n for n, item in enumerate(items, 1) if f"Case {name}?" in item)
        phone.click(f".history li:nth-child({number}) button")
        phone.wait(f"$('{CARD}') && !$('[data-tex]') && document.fonts.status == 'loaded'")
        assert phone.js(FITS)

    yield open_case
    phone.click(".vote-bar [data-get=history]")


def places_of(phone, selector, words):
    """The rectangle of each element whose text is just these words."""
    return phone.js(
        f"[...document.querySelectorAll({selector!r})].filter((e) => e.textContent == {words!r})"
        ".map((e) => e.getBoundingClientRect().toJSON())"
    )


def style(phone, selector, name):
    return phone.js(f"getComputedStyle($({selector!r})).{name}")


def scrolls_to_its_end(phone, selector):
    phone.wait(f"$({selector!r}).tabIndex == 0")
    return phone.js(f"($({selector!r}).scrollLeft = 1e5, $({selector!r}).scrollLeft > 50)")


def test_aligned_equations_stand_one_under_another(phone, show):
    show("aligned")
    assert "&" not in phone.text(DRAWN)
    signs = places_of(phone, f"{DRAWN} .mrel", "=")
    assert len({round(sign["top"]) for sign in signs}) == 3
    assert len({round(sign["left"]) for sign in signs}) == 1


def test_lines_of_maths_keep_their_signs(phone, show):
    show("signs")
    assert phone.js(f"$('{DRAWN}').textContent") == "a−b%+c"
    assert not phone.js(f"$('{CARD} li')")


def test_cancel_boxed_and_not_are_drawn(phone, show):
    show("marks")
    assert phone.js(f"box('{DRAWN} svg line').width") > 3
    assert style(phone, f"{DRAWN} .fbox", "borderTopStyle") == "solid"
    [stroke] = places_of(phone, f"{DRAWN} .rlap .inner", "\ue020")
    [equals] = places_of(phone, f"{DRAWN} .mrel", "=")
    assert abs(stroke["left"] - equals["left"]) < 2


def test_maths_that_cannot_be_rendered_shows_its_source(phone, show):
    show("broken")
    assert phone.text(f"{CARD} .rich").strip() == ANSWERS["broken"]


def test_maths_links_and_loads_nothing(phone, show):
    show("hostile")
    assert not phone.js(f"$('{CARD} :is(a, img, [href], [src])')")
    assert phone.text(f"{CARD} .rich").strip() == ANSWERS["hostile"]


def test_long_inline_maths_can_be_scrolled_to(phone, show):
    show("long maths")
    assert scrolls_to_its_end(phone, f"{CARD} .rich")
    assert phone.js(f"box('{DRAWN} .mfrac').right <= innerWidth")


def test_a_table_scrolls_sideways_and_breaks_no_word(phone, show):
    show("table")
    assert scrolls_to_its_end(phone, f"{CARD} table")
    for cell in ("th", "td"):
        assert phone.js(f"box('{CARD} {cell}').height") < 40  # One line.


def test_an_arabic_table_and_quote_run_from_the_right(phone, show):
    show("arabic")
    assert phone.js(f"box('{CARD} th').left > box('{CARD} th + th').left")
    assert style(phone, f"{CARD} blockquote", "borderRightWidth") == "3px"


def test_hebrew_that_starts_in_english_runs_from_the_right_and_its_code_does_not(phone, show):
    show("hebrew")
    assert style(phone, f"{CARD} .rich p", "direction") == "rtl"
    assert style(phone, f"{CARD} code", "direction") == "ltr"
    assert style(phone, f"{CARD} code", "unicodeBidi") == "isolate"


def test_history_shows_words_and_maths_and_no_markdown(phone):
    phone.sees(".history", "Tea Boil the water Wait")
    phone.wait("$('.history .katex') && !$('[data-tex]')")
    assert not {"#", "*", "`"} & set(phone.text(".history"))
    assert phone.js(FITS)


def test_a_long_name_and_a_phone_on_its_side_leave_room_for_the_text(phone):
    phone.click("[data-get=place]")
    phone.sees(".who", "WWW")
    assert phone.js(f"box('#plain').right <= innerWidth && {FITS}")
    phone.resize(740, 340)
    assert {style(phone, bar, "position") for bar in (".vote-bar", ".pick")} == {"static"}
    assert phone.js(f"box('.response').top < innerHeight - 100 && {FITS}")
    phone.resize(390, 800)
    phone.click("#history")
