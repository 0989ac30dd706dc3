from fast_core.data import Sample
from fast_core.text import as_markdown, whole_sentences, words


def test_words_are_found_in_other_scripts():
    assert words("Don't 你好 नमस्ते दुनिया।") == ["don't", "你", "好", "नमस्ते", "दुनिया"]


def test_a_cut_off_sample_is_trimmed_to_its_last_full_sentence():
    assert whole_sentences(Sample("Boil it.\n\n**Next**\n1. Then", False)) == "Boil it."
    assert whole_sentences(Sample("Boil it. Then", True)) == "Boil it. Then"


def test_a_name_stays_one_line_of_text_in_markdown():
    assert as_markdown("*Ada* |\n<b>") == r"\*Ada\* \| \<b\>"
