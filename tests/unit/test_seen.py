"""The key by which sentences are compared, and the record of those that were trained on."""

import pytest

from gtrans_plugin import InputError
from gtrans_plugin.corpus.seen import SEEN_FILE, Seen, all_keys, sentence_hashes, sentence_key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A dog runs.", "a  DOG runs"),
        ("It's here!", "it \u2019s here ."),
        ("¿Dónde está?", "dónde está"),
        ("Die Straße", "DIE STRASSE…"),
        ("我有3本书。", "我 有 \uff13 本 书"),
        ("यह घर है।", "यह घर है"),
        ("هل أنت هنا؟\u200f", "هل أنت هنا"),
        ("ሰላም ነው።", "ሰላም ነው"),
        ("İyi k\u0131z.", "iyi KIZ"),
    ],
)
def test_case_spacing_and_punctuation_make_no_other_sentence(first, second):
    assert sentence_key(first) == sentence_key(second)


def test_letters_digits_and_accents_do():
    sentences = ["schon", "schön", "Room 1", "Room 2", "की", "का", "...", "?", ""]
    assert len(set(map(sentence_key, sentences))) == len(sentences)


def sentences(name, count):
    return [f"{name} sentence {number}." for number in range(count)]


def test_a_stored_record_misses_nothing_rarely_errs_and_is_small(tmp_path):
    Seen().with_sentences(sentences("old", 20_000)).write(tmp_path)
    Seen.read(tmp_path).with_sentences(sentences("old", 20_000) + sentences("new", 5)).write(tmp_path)
    record = Seen.read(tmp_path)
    assert record.is_complete and "OLD sentence 7" in record and "old sentence" not in record
    assert record.holds(sentence_hashes(sentences("old", 20_000) + sentences("new", 5))).all()
    assert record.holds(sentence_hashes(sentences("other", 50_000))).sum() <= 5
    stored = (tmp_path / SEEN_FILE).read_bytes()
    assert len(stored) < 2.4 * 20_000 and b"sentence" not in stored


def test_records_add_up_and_remember_a_gap(tmp_path):
    first, second = Seen().with_sentences(["One."]), Seen().with_sentences(["Two."])
    both = first + second + first
    assert "one" in both and "two" in both and len(both.layers) == 2 and both.is_complete
    (both + Seen.read(tmp_path)).write(tmp_path)
    assert not Seen.read(tmp_path).is_complete


def test_the_hashes_that_stored_records_hold_never_change():
    assert sentence_hashes(["A dog.", "Größe。"]).tolist() == [7430013961302487335, 823570123432583518]


def test_a_damaged_record_is_refused(tmp_path):
    (tmp_path / SEEN_FILE).write_text("text")
    with pytest.raises(InputError, match=r"seen\.npz is damaged"):
        Seen.read(tmp_path)


LONG, CHINESE = "Dr. Jones & his dog walked home.", "他们昨天晚上走路回家了。"


@pytest.mark.parametrize(
    ("sentence", "line"),
    [
        (LONG, f"<p>{LONG}</p>"),
        (LONG, 'Dr. Jones &amp; <a href="/a?b">his dog</a> walked home.'),
        (LONG, "Dr. Jones & [his dog](https://example.org/dog) walked home."),
        (LONG, f"<h1>News</h1><p>{LONG}</p>"),
        (LONG, f'"Is it late?" {LONG.upper()} It rained.'),
        (LONG, f"It rained.{LONG}"),
        (CHINESE, f"下雨了。{CHINESE}好。"),
        ("वह कल शाम को पैदल घर गया।", "हाँ। वह कल शाम को पैदल घर गया।"),
        ("Yes.", "<b>Yes</b>"),
    ],
)
def test_a_sentence_is_found_within_markup_and_among_others(sentence, line):
    assert all_keys(sentence) & all_keys(line)
    assert sentence in Seen().with_sentences([line]) and line in Seen().with_sentences([sentence])


@pytest.mark.parametrize(
    ("sentence", "line"),
    [("Yes.", f"Yes. {LONG}"), ("A man is playing a guitar.", "A man is playing a guitar on a stage."), ("<a>", "<b>")],
)
def test_a_short_sentence_or_a_part_of_one_is_not(sentence, line):
    assert not all_keys(sentence) & all_keys(line)
