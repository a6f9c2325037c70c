"""Each result is checked against its source, and is repaired or else flagged, however bad the model is."""

import pickle
import random
import re
import sys
import zlib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stand_ins import codec, lexicon, lines_for, result, translate, word_by_word

from gtrans_plugin.inference.results import Translation
from gtrans_plugin.text.casing import count_casing
from gtrans_plugin.text.lexicon import Lexicon
from gtrans_plugin.text.placeholders import PLACEHOLDER


def says(*hypotheses):
    """A model that gives these at first, and translates faithfully once something is hidden from it."""
    return lambda text: word_by_word(text) if "⟦" in text else list(hypotheses)


@pytest.mark.parametrize(
    ("source", "translation", "pair"),
    [
        ("Ein Hund sieht 1.000,5 Hunde.", "A dog sees 1,000.5 dogs.", ("de", "en")),
        ("Ein Hund sieht 12 500 Hunde.", "A dog sees 12500 dogs.", ("de", "en")),
        ("Ein Hund sieht 3 Hunde.", "A dog sees three dogs.", ("de", "en")),
        ("Ein Hund sieht zwölf Hunde.", "A dog sees 12 dogs.", ("de", "en")),
        ("Ein Hund sieht die 21. Frau.", "A dog sees the twenty-first woman.", ("de", "en")),
        ("Ein Hund läuft am 05.12.2020 um 15.30.", "A dog runs on 12/5/2020 at 3:30 p.m.", ("de", "en")),
        ("Ein Hund sieht 47 Hunde.", "سگ ۴۷ سگ را می‌بیند.", ("de", "fa")),
        ("Ein Hund sieht 30.000 Hunde.", "一只狗看见3万只狗。", ("de", "zh")),
    ],
)
def test_a_targets_own_way_to_write_a_number_is_no_fault(source, translation, pair):
    found = result(source, says(translation), pair=pair)
    assert (found.text, found.reasons) == (translation, [])


@pytest.mark.parametrize(
    ("number", "wrong"),
    [
        ("386", ["A dog sees 3866 dogs."]),
        ("47", ["A dog sees 4 dogs."]),
        ("2007", ["A dog sees 207s dogs."]),
        ("47", ["A dog sees four dogs.", "A dog sees 47 dogs."]),
        ("47", ["A dog sees many dogs."]),
        ("030-555-1234", ["A dog sees 0555524 dogs."]),
        ("-5", ["A dog sees 5 dogs."]),
        ("3", ["A dog sees 3 3 dogs."]),
        ("3", ["A dog sees twenty-three dogs."]),
        ("1999", ["A dog sees 1999 dogs 2004."]),
    ],
)
def test_a_wrong_number_is_repaired(number, wrong):
    found = result(f"Ein Hund sieht {number} Hunde.", says(*wrong))
    assert (found.text, found.reasons) == (f"A dog sees {number} dogs.", [])


@pytest.mark.parametrize(
    ("pair", "amount", "written", "expected"),
    [
        (("de", "en"), "1.500", "1.500", "1,500"),
        (("de", "en"), "-1.000,5", "-1.000,5", "-1,000.5"),
        (("de", "en"), "3,14", "314", "3.14"),
        (("de", "en"), "15.30", "15.30", "15.30"),
        (("de", "en"), "192.168.100.200", "192.168.100.200", "192.168.100.200"),
        (("de", "fr"), "1.500", "1.500", "1.500"),
        (("en", "fr"), "2,048", "2,048", "2\u202f048"),
        (("en", "de"), "3.142", "3.142", "3,142"),
        (("en", "de"), "3.11", "3.11", "3.11"),
        (("de", "xx"), "1.500", "1.500", "1.500"),
        (("de", "en"), "20 km", "20", "20 km"),
        (("de", "en"), "20 km", "20 kilometres", "20 kilometres"),
        (("de", "en"), "2 Milliarden", "2", "2 billion"),
        (("de", "en"), "2 Milliarden", "2 million", "2 billion"),
        (("de", "en"), "2 Milliarden", "2bn", "2bn"),
        (("de", "en"), "3 Millionen", "3 Millionen", "3 million"),
        (("en", "de"), "2 billion", "2 Billionen", "2 Milliarden"),
        (("en", "es"), "2 billion", "2 mil millones", "2 mil millones"),
    ],
)
def test_an_amount_means_the_same_to_the_targets_reader(pair, amount, written, expected):
    found = result(f"A sieht {amount} und.", says(f"A sees {written} and."), pair=pair)
    assert (found.text, found.reasons) == (f"A sees {expected} and.", [])


def test_a_number_with_two_readings_is_flagged():
    assert "thousands or thousandths" in result("Ein Hund sieht 1,500 Hunde.").reasons[0]


@pytest.mark.parametrize(
    ("source", "wrong", "expected"),
    [
        ("Ein Hund (mit Buch) läuft.", "A dog (with book runs.", "A dog (with book) runs."),
        ("Ein Hund (mit Buch und Frau) läuft.", "A dog (a) runs with woman.", "A dog (with book and woman) runs."),
        ('Ein Hund liest "Buch" mit Frau.', "A dog reads book with woman.", 'A dog reads "book" with woman.'),
        ("Ein <b>Hund %s</b> liest.", "A ⟦1⟧ ⟦2⟧ dog reads.", "A <b>dog %s</b> reads."),
        ("Ein <b>Hund</b> liest mit Frau.", "⟦1⟧ A dog reads with woman ⟦2⟧.", "A <b>dog</b> reads with woman."),
        ("Ein <b>Hund</b> läuft.", "A ⟦1⟧ ⟦2⟧ dog runs.", "A <b>dog</b> runs."),
    ],
)
def test_what_marks_enclose_stays_between_them(source, wrong, expected):
    def model(text):
        return (
            wrong if text.startswith("Ein") and len(text.split()) > 3 and text.count("⟦") != 1 else word_by_word(text)
        )

    assert translate(source, model) == expected


def test_a_result_that_is_only_its_field_has_lost_its_word():
    assert translate("Liest {name}?", lambda _: ["⟦1⟧?", "Reads ⟦1⟧?"]) == "Reads {name}?"


def test_quoted_speech_is_a_sentence_of_its_own():
    shown = []
    found = translate('Eine Frau liest: "Ein Hund läuft."', lambda text: shown.append(text) or word_by_word(text))
    assert (found, shown) == ('A woman reads: "A dog runs."', ["Eine Frau liest:", "Ein Hund läuft."])


@pytest.mark.parametrize("code", ["%1", "%L1", "$(file)", "&lt;name&gt;", "[--]", "[<path>...]", "\x1b[31mdog\x1b[0m"])
def test_a_code_is_not_changed_by_what_the_model_writes_beside_it(code):
    found = translate(f"Frau liest {code.replace('dog', 'Hund')}.")
    assert found == f"Woman reads {code}."
    assert translate("Frau liest %1 mit Buch", lambda _: "Woman reads ⟦1⟧$ with book") == "Woman reads %1 with book"


def test_a_word_after_a_title_is_a_name():
    assert translate("Herr Kind sieht eine Frau.", says("Mr child sees a woman.")) == "Herr Kind sees a woman."
    assert translate("Hund sieht eine Frau Buch lesen.", says("Dog sees a woman read a book.")).endswith("a book.")


def test_hypotheses_that_are_mended_into_one_text_give_way_to_others():
    lines = lines_for(says("A dog sees 4 dogs.", "A dog sees 47 dogs.", "One dog sees 47 dogs."), count=2)
    found = next(lines.translate(["Ein Hund sieht 47 Hunde."], 1, int))
    assert [one.text for one in found] == ["A dog sees 47 dogs.", "One dog sees 47 dogs."]


def test_capitals_reach_a_term_and_spare_an_acronym():
    shown = []
    model = lambda text: shown.append(text) or word_by_word(text)  # noqa: E731
    assert translate("EIN HUND LIEST MIT FTP.", model, glossary={"Hund": "hound"}) == "A HOUND READS WITH FTP."
    assert shown[0] == "Ein Hund liest mit FTP."


def test_a_number_that_may_stand_for_an_unknown_languages_word_is_flagged_and_stays():
    found = result("psy su tam dwanace.", lambda _: "there are 12 dogs.", pair=("hsb", "en"))
    assert (found.text, found.reasons) == ("there are 12 dogs.", ["the number “12” is not in the source"])


@pytest.mark.parametrize(
    ("source", "hypotheses", "expected"),
    [
        ("Frau %s sieht %d Hunde", ["⟦2⟧ dogs see woman ⟦1⟧", "Woman ⟦1⟧ sees ⟦2⟧ dogs"], "Woman %s sees %d dogs"),
        ("Frau %s sieht %d Hunde", ["⟦2⟧ dogs see woman ⟦1⟧"], "%2$d dogs see woman %1$s"),
        ("Frau %s sieht Hund %s", ["Dog ⟦2⟧ sees woman ⟦1⟧"], "Dog %2$s sees woman %1$s"),
        ("Frau %.*s sieht %d Hunde", ["⟦2⟧ dogs see woman ⟦1⟧"], "%3$d dogs see woman %2$.*1$s"),
        ("Frau {} sieht {:d} Hunde", ["⟦2⟧ dogs see woman ⟦1⟧"], "{1:d} dogs see woman {0}"),
        ("Frau %(a)s sieht %(b)d Hunde", ["⟦2⟧ dogs see woman ⟦1⟧"], "%(b)d dogs see woman %(a)s"),
        ("Frau %s sieht Hunde", ["Woman ⟦1⟧ sees %d dogs % <b>"], "Woman %s sees dogs"),
        ("Frau %s sieht Hunde.", ["Woman ⟦1⟧ sees (⟦1⟧) dogs ⟦3⟧."], "Woman %s sees dogs."),
        (
            "<a>Frau</a> mit <b>Hund</b> hier",
            ["⟦1⟧ Woman ⟦3⟧ with ⟦2⟧ dog ⟦4⟧ here"],
            "<a>Woman</a> with <b>dog</b> here",
        ),
    ],
)
def test_fields_keep_their_order_or_get_numbers_and_tags_nest(source, hypotheses, expected):
    found = result(source, lambda _: hypotheses)
    assert (found.text, found.reasons) == (expected, [])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("EIN HUND LÄUFT MIT {name} UND STRASSE.", "A DOG RUNS WITH {name} AND STREET."),
        ("Ein Hund Läuft Mit Frau.", "A Dog Runs With Woman."),
        ("ein hund läuft mit frau.", "a dog runs with woman."),
        ("eine Frau liest.", "a woman reads."),
        ("HUND", "DOG"),
        ("hund", "dog"),
    ],
)
def test_any_letter_case_is_translated_as_ordinary_text_and_comes_back(source, expected):
    assert translate(source) == expected


def test_fields_are_numbered_through_the_whole_text():
    def model(text):
        return "⟦2⟧ dogs see woman ⟦1⟧." if "Frau" in text else word_by_word(text)

    found = translate("Hund %c läuft. Frau %s sieht %d Hunde. %u\n  Hund %x liest.\n", model)
    assert found == "Dog %1$c runs. %3$d dogs see woman %2$s. %4$u\n  Dog %5$x reads.\n"


def test_lost_brackets_are_put_back():
    lines = lines_for(says("A dog runs with book"), codec(True, extra="[]"))
    assert next(lines.translate(["Ein Hund läuft [mit Buch]"], 1, int))[0].text == "A dog runs [with book]"


def test_a_message_in_lower_case_keeps_the_targets_nouns():
    assert translate("dog with book", lambda _: "Hund mit Buch", pair=("en", "de")) == "Hund mit Buch"


def test_the_stored_words_hold_no_rare_one():
    sentences = [f"Ein Hund sieht die Frau Nummer {number}." for number in range(5)]
    casing = count_casing([*sentences, *["Ein Hund sieht Geheimrat Quax."] * 9, "EIN HUND SIEHT QUAX."])
    assert casing.words == ["Frau", "Hund", "Nummer", "die", "ein", "sieht"]


def test_without_stored_words_the_vocabulary_tells_the_usual_form():
    assert Lexicon(codec(), "de", None).usual("EINE") == "eine"
    assert (lexicon("tr").upper("için"), lexicon("tr").lower("IŞIK")) == ("İÇİN", "\u0131ş\u0131k")


@pytest.mark.parametrize("wrong", ["A dog sees Onna.", "A dog sees anna.", "A dog sees a canvas."])
def test_a_mangled_name_is_copied(wrong):
    assert translate("Ein Hund sieht Anna.", says((wrong, -0.5))) == "A dog sees Anna."


@pytest.mark.parametrize(
    ("source", "translation", "pair"),
    [
        ("Ein Hund sieht Anna.", "Собака видит Анну.", ("de", "ru")),
        ("Ein Hund sieht Anna.", "Pes vidi Annu.", ("de", "cs")),
        ("Ein Hund sieht eine Taube.", "A dog sees a pigeon.", ("de", "en")),
        ("Ein Hund sieht Tauben.", "A dog sees pigeons.", ("de", "en")),
    ],
)
def test_another_script_an_ending_and_a_translated_noun_are_no_mangled_names(source, translation, pair):
    found = result(source, says(translation), pair=pair)
    assert (found.text, found.reasons) == (translation, [])


def forgetful(text):
    words = word_by_word(text).split()
    return " ".join(words if len(words) < 28 else words[:10]) + "."


@pytest.mark.parametrize("clauses", [8, 31, 225])
def test_a_long_text_without_a_full_stop_is_translated_whole(clauses):
    found = result(" und ".join(["eine Frau liest"] * clauses), forgetful)
    assert (found.text, found.reasons) == (" and ".join(["a woman reads"] * clauses), [])


def test_a_text_beyond_the_models_limit_goes_in_pieces_or_is_flagged():
    line, options = "Ein Hund läuft, eine Frau liest, ein Hund sieht ein Buch.", {"fits": lambda text: len(text) < 26}
    model = lambda text: word_by_word(text[:26])  # noqa: E731
    assert translate(line, model, **options) == "A dog runs, a woman reads, a dog sees a book."
    assert "read only its start" in result(line, model, checks=False, **options).reasons[0]


@pytest.mark.parametrize(
    ("source", "hypotheses", "expected"),
    [
        ("Ein Hund läuft.", ["A dog runs runs runs runs.", "A dog is running."], "A dog is running."),
        ("Ein Hund läuft.", ["A dog runs and runs and runs and runs."], "A dog runs and runs."),
        ("Hund", ["Dogs dog."], "Dog"),
        ("Hundebuch", ["A dog book book."], "Dog book"),
        ("Frau", ["A woman in a red dress", "Woman"], "Woman"),
    ],
)
def test_a_loop_and_a_doubled_word_are_repaired(source, hypotheses, expected):
    assert translate(source, lambda _: hypotheses) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("    Ein Hund läuft.  ", "    A dog runs.  "),
        ("\t- Ein Hund läuft.\r", "\t- A dog runs.\r"),
        ("• [x] Ein Hund läuft.", "• [x] A dog runs."),
        ("2. Ein Hund läuft.", "2. A dog runs."),
        ("-f     Ein Hund\tEine  Frau", "-f     A dog\tA woman"),
        *((line, line) for line in ("17", "3.14", "...", "  ", "- - -", "(1 + 2) * 3")),
    ],
)
def test_the_layout_is_kept(source, expected):
    assert translate(source) == expected


def test_doubts_have_their_reasons_and_lower_the_confidence():
    good, unsure = (result("Ein Hund läuft.", lambda _, score=score: [("A dog runs.", score)]) for score in (-0.1, -2))
    assert (good.reasons, unsure.reasons) == (
        [],
        ["the model is unsure"],
    ) and good.confidence > 0.4 > 0.1 > unsure.confidence
    unread = result("Собака бежит по снегу.")
    assert unread.reasons == ["the model does not know this script"] and unread.confidence < 0.3
    assert result("Ein Hund sieht eine Frau mit Buch.", lambda _: "").reasons[0] == "the translation is far too short"


def test_a_result_is_still_a_pair():
    text, score = found = pickle.loads(pickle.dumps(Translation("a", -1.0, 0.5, ["why"])))
    assert (text, score, found.confidence, found.reasons) == ("a", -1.0, 0.5, ["why"])


NUMBERS, FIELDS = ["7", "47", "386", "2,5"], ["%s", "%d", "{x}", "<b>", "</b>", "--all", "a_b", "@jo"]
JUNK = ["dog", "the", "runs.", "dog dog dog", "9", "38", "47", "%s", "%u", "<i>", "⟦1⟧", "⟦2⟧", "⟦8⟧", ",", "ha" * 9]


def bad_model(seed):
    """It drops, repeats, invents and shuffles. A text always gets the same hypotheses."""

    def model(text):
        draw, words = random.Random(zlib.crc32(text.encode()) + seed), word_by_word(text).split()
        hypotheses = []
        for _ in range(draw.randint(1, 3)):
            kept = [word for word in words if draw.random() < 0.8] * draw.choice([0, 1, 1, 1, 1, 4])
            kept += draw.choices(JUNK, k=draw.choice([0, 0, 1, 3]))
            hypotheses.append(" ".join(draw.sample(kept, len(kept)) if draw.random() < 0.3 else kept))
        return hypotheses

    return model


@given(
    words=st.lists(
        st.sampled_from([*NUMBERS, *FIELDS, *["Ein", "Hund", "läuft", "Frau", "liest.", "und", "mit,"] * 2]),
        max_size=30,
    ),
    margins=st.tuples(st.sampled_from(["", "  ", "\t", "- ", "  • "]), st.sampled_from(["", " ", "  \t"])),
    is_taught=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_whatever_the_model_writes_each_promise_holds_or_the_line_is_flagged(words, margins, is_taught, seed):
    source = " ".join(["Eine Frau", *words])
    found = result(source.join(margins), bad_model(seed), codec(is_taught))
    assert found.text.startswith(margins[0]) and found.text.endswith(margins[1]) and 0 <= found.confidence <= 1
    assert not PLACEHOLDER.search(found.text)
    text = re.sub(r"(?<=%)\d+\$", "", found.text)
    assert [text.count(field) for field in (*FIELDS, "%u", "<i>")] == [*map(source.count, FIELDS), 0, 0]
    if not found.reasons:
        assert Counter(re.findall(r"\d+(?:\.\d+)?", text)) == Counter(
            re.findall(r"\d+(?:\.\d+)?", source.replace("2,5", "2.5"))
        )
        numbered = re.findall(r"%(\d+)\$([sd])", found.text)
        in_order = [kind for _, kind in sorted(numbered, key=lambda one: int(one[0]))] or re.findall(r"%([sd])", text)
        assert in_order == re.findall(r"%([sd])", source)
        assert 0.4 * len(source) - 20 < len(text) < 2.5 * len(source) + 30
        assert "hahaha" not in text


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\n"), max_size=40), st.integers(0, 99))
def test_any_text_gives_one_line(line, seed):
    assert "\n" not in translate(line, bad_model(seed))


HOSTILE = [
    "Ein Hund läuft. ",
    "Hund ",
    "a",
    ". ",
    "a.",
    '„a" (',
    "a (b) ",
    "<b>a ",
    "<a b=",
    "{a,{",
    "a %s ",
    "a 1,",
    "好",
    "a_",
    " \ta",
]


@pytest.mark.parametrize("unit", HOSTILE)
def test_the_work_grows_in_line_with_the_length(unit):
    """It counts Python's calls, and the patterns' time is measured in `benchmarks/quality/faithful.py`."""

    def calls(size):
        count = 0

        def note(*_):
            nonlocal count
            count += 1

        lines = lines_for()
        sys.setprofile(note)
        try:
            next(lines.translate([unit * (size // len(unit))], 1, int))
        finally:
            sys.setprofile(None)
        return count

    assert calls(6000) < 3.8 * calls(2000)
