"""Reading CoNLL files, and cutting raw text into a tagger's words."""

import gzip

import pytest
from support.fuzzing import fuzzed, saved, soup

from gtrans_plugin import InputError
from gtrans_plugin.text.conll import read_conll
from gtrans_plugin.text.lines import tidy
from gtrans_plugin.text.spans import words_and_marks

CLEAN = "Ada\tB-PER\n#\tO\n\n\u00a0\tO\n"
SENTENCES = [(["Ada", "#"], ["B-PER", "O"]), (["\u00a0"], ["O"])]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", " NN\tI-NP ").replace("\n", " \n"),
        "\n" + CLEAN.replace("\n\n", "\n\t\n\n") + "\n\n",
        "-DOCSTART- -X- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n"),
    ],
)
def test_each_way_of_saving_gives_the_same_sentences(text):
    for path in (saved("a.conll", text), saved("a.conll.gz", gzip.compress(text.encode()))):
        assert [(one.words, one.labels) for one in read_conll(path)] == SENTENCES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tO\n\nb\t\n", "line 3: 'b' has no label"),
        ("a NN O\nb NN\n", "line 2: 2 columns, but line 1 has 3"),
        ("\na NN\nb NN O\n", "line 3: 3 columns, but line 2 has 2"),
        ("a\tO\nNew York\tB-LOC\n", "line 2: 3 columns"),
        ("# sent_id = 1\n", "line 1: this is CoNLL-U"),
        ("1\tAda" + "\t_" * 8, "line 1: this is CoNLL-U"),
    ],
)
def test_a_doubtful_line_is_named(text, message):
    with pytest.raises(InputError, match=f"a.conll, {message}"):
        list(read_conll(saved("a.conll", text)))


def test_text_to_be_labelled_needs_no_labels():
    found = list(read_conll(saved("a.conll", "a\nb O\n\n\nc\n"), labelled=False))
    assert found == [(1, ["a", "b"], []), (5, ["c"], [])]


@fuzzed(soup("\t", " O\n", "\r\n", "-DOCSTART-", "# ", "\ufeff"))
def test_every_word_that_is_read_has_one_label(text):
    try:
        sentences = list(read_conll(saved("a.conll", text)))
    except InputError as error:
        assert "a.conll, line " in str(error)
    else:
        assert all(len(one.words) == len(one.labels) > 0 and all(one.labels) for one in sentences)


def test_punctuation_leaves_a_word_but_a_link_stays_whole():
    line = "@ada_l: don't (re-)visit Zürich, or https://a.org/x?y=1. #3.5👩‍🔬東京"
    words = "@ada_l : don't ( re - ) visit Zürich , or https://a.org/x?y=1 . #3.5 👩‍🔬 東 京"
    assert words_and_marks(line) == words.split()


@fuzzed(soup("<a b=c>", "http://", "@", "'", ".", "\u0301", "\u200d", "🐕", "東"))
def test_the_words_hold_every_character_once(text):
    assert "".join(words_and_marks(tidy(text))) == tidy(text).replace(" ", "")
