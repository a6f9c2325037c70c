"""Spans, glossaries and paragraphs, around stand-in models whose output is known exactly."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stand_ins import codec, lexicon, lines_for, result, translate, word_by_word

from gtrans_plugin import InputError
from gtrans_plugin.text.glossary import Glossary
from gtrans_plugin.text.placeholders import PLACEHOLDER, PLACEHOLDERS
from gtrans_plugin.text.sentences import split_sentences
from gtrans_plugin.text.spans import mark

UNTAUGHT, TAUGHT = codec(), codec(placeholders=True)
either_vocabulary = pytest.mark.parametrize("vocabulary", [TAUGHT, UNTAUGHT], ids=["taught", "untaught"])
LONG_TAG = f'<img alt="a > b" src="data:{"x" * 3000}" hidden>'


@pytest.mark.parametrize(
    ("line", "spans"),
    [
        ("Siehe https://a.de/x?y=1&z=(2).", ["https://a.de/x?y=1&z=(2)"]),
        ("(www.a.de/b), dann", ["www.a.de/b"]),
        ("见https://a.cn/x的说明。", ["https://a.cn/x"]),
        ("An jo.ß+x@a-b.co.uk.", ["jo.ß+x@a-b.co.uk"]),
        ("{name} {0} {{ a.b }} ${x} %s %(n)d", ["{name}", "{0}", "{{ a.b }}", "${x}", "%s", "%(n)d"]),
        (
            "%.2f %5d %ld %.*s %-10s %2$s %% %<PRIu64>.",
            ["%.2f", "%5d", "%ld", "%.*s", "%-10s", "%2$s", "%%", "%<PRIu64>"],
        ),
        ("Es sind {n, number, integer} und %1 in %PATH%.", ["{n, number, integer}", "%1", "%PATH%"]),
        ('<a href="https://a.de">b</a><br/>', ['<a href="https://a.de">', "</a>", "<br/>"]),
        (f"Ein {LONG_TAG} Hund", [LONG_TAG]),
        ("👩🏽‍🚒🇩🇪 ❤️ 1️⃣", ["👩🏽‍🚒", "🇩🇪", "❤️", "1️⃣"]),
        ("[X20X] #winterhund, @lena_k und ....... im", ["[X20X]", "#winterhund", "@lena_k", "......."]),
        (
            "Mit --dry-run oder -f in /usr/bin/x, ~/a und C:\\b\\c.",
            ["--dry-run", "-f", "/usr/bin/x", "~/a", "C:\\b\\c"],
        ),
        ("max_size, getName, run(), a::b, notes.txt.", ["max_size", "getName", "run()", "a::b", "notes.txt"]),
        ("a < b und c > d, 50%der 3 # © @ x", []),
        ("Er/sie z.B. im T-Shirt - so...und <dein Name> 5% mehr, Schnee.Eine LehrerInnen 3.14", []),
    ],
)
def test_what_is_a_span(line, spans):
    assert [span.output for span in mark(line).spans] == spans


@either_vocabulary
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ein Hund läuft. 🐕", "A dog runs. 🐕"),
        ("🐕 Ein Hund läuft.", "🐕 A dog runs."),
        ("Ein Hund 🐕 läuft.", "A dog 🐕 runs."),
        ("Eine Frau sieht Łukasz.", "A woman sees Łukasz."),
        ("Eine Frau sieht 5,99 € und €7.", "A woman sees 5.99 € and €7."),
        ("Eine Frau liest https://a.de/hund?x=1.", "A woman reads https://a.de/hund?x=1."),
        ("Eine Frau liest. https://a.de/hund", "A woman reads. https://a.de/hund"),
        ("Ein <b>Hund</b> sieht {hund}.", "A <b>dog</b> sees {hund}."),
        ("Eine Frau sieht <i>Hund</i>.", "A woman sees <i>dog</i>."),
        ("<b>Ein Hund</b> läuft.", "<b>A dog</b> runs."),
        ("<p>Ein Hund läuft.</p><p>Eine Frau liest.</p>", "<p>A dog runs.</p><p>A woman reads.</p>"),
        ("Ein Hund läuft. 🐕 Eine Frau liest 10⁶.", "A dog runs. 🐕 A woman reads 10⁶."),
        ("Ein Hund sieht ⟦2⟧.", "A dog sees ⟦2⟧."),
        ("Ein Hund sieht \u201eFrau\u201c \u2026", 'A dog sees "woman" …'),
        ("Ein Hu\u00adnd\u200e läuft\u200b.", "A dog runs."),
        ("https://a.de/hund", "https://a.de/hund"),
        ("你好，世界！", "你好，世界！"),  # noqa: RUF001
        ("", ""),
    ],
)
def test_spans_come_out_as_written_in_their_place(line, expected, vocabulary):
    assert translate(line, word_by_word, vocabulary) == expected


def test_the_branches_of_an_icu_field_are_translated():
    found = translate("Eine Frau sieht {n, plural, one {# Hund} other {# Hunde mit {x}}}.")
    assert found == "A woman sees {n, plural, one {# dog} other {# dogs with {x}}}."


def test_nfkc_changes_no_number():
    assert translate("Eine Frau sieht 10⁶ Hund.", word_by_word, codec(False, "nfkc")) == "A woman sees 10⁶ dog."


def test_a_taught_model_moves_spans_and_its_mistakes_are_mended():
    line = "Łukasz sieht <b>Hund</b> bei {x}."
    found = result(line, lambda _: "At ⟦4⟧ a ⟦2⟧ dog ⟦3⟧ meets ⟦1⟧.")
    assert (found.text, found.reasons) == ("At {x} a <b>dog</b> meets Łukasz.", [])
    found = result(line, lambda _: "⟦1⟧ ⟦1⟧ sees ⟦3⟧ dog ⟦2⟧ ⟦7⟧ at.")
    assert (found.text, found.reasons) == ("Łukasz sees <b>dog</b> at {x}.", ["the model gave “{x}” no place"])


def test_an_untaught_model_that_copies_by_itself_keeps_its_wording():
    found = result("Ein Hund sieht a@b.de.", lambda _: "a@b.de is seen.", UNTAUGHT)
    assert (found.text, found.reasons) == ("a@b.de is seen.", [])


def test_copying_can_be_switched_off():
    assert translate("Hund https://a.de 🐕", lambda text: f"[{text}]", copies=False) == "[Hund https://a.de 🐕]"


def test_a_users_pattern_is_kept_whole_even_across_a_link():
    line = "Ein Hund sieht Frau Buch-7 und ::Hund https://a.de:: mit Buch."
    found = translate(line, keep=[r"Buch-\d", "::.*::"])
    assert found == "A dog sees woman Buch-7 and ::Hund https://a.de:: with book."


SPANS = ["https://a.de/x", "jo@b.de", "🐕", "👩🏽‍🚒", "{name}", "<b>", "</b>", "<br/>", "Łukasz", "7 €", "⟦3⟧", "a_b"]


@given(
    parts=st.lists(st.sampled_from([*SPANS, "Hund", "läuft", "Frau.", "Ein", "(", ","]), max_size=25),
    output=st.lists(st.sampled_from([*PLACEHOLDERS, " ", " dog ", "."]), max_size=12).map("".join),
    vocabulary=st.sampled_from([TAUGHT, UNTAUGHT]),
)
def test_whatever_the_model_writes_each_span_comes_out_once(parts, output, vocabulary):
    found = translate(" ".join(parts), lambda _: " ".join(output.split()), vocabulary)
    assert [found.count(span) for span in SPANS] == [parts.count(span) for span in SPANS]
    assert set(PLACEHOLDER.findall(found)) <= {"⟦3⟧"}


@either_vocabulary
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ein Hund läuft.", "A hound runs."),
        ("Eine Frau sieht ein Hundehaus.", "A woman sees a Hundehaus."),
        ("Hund sieht Hund.", "Hound sees hound."),
        ("Ein HUND läuft schnell.", "A hound sprints."),
        ("Eine Frau liest https://a.de/hund.", "A woman reads https://a.de/hund."),
        ("Hund", "hound"),
    ],
)
def test_a_glossarys_terms_are_used(line, expected, vocabulary):
    glossary = {"hund": "hound", "läuft schnell": "sprints", "Frau": "woman"}
    assert translate(line, word_by_word, vocabulary, glossary=glossary) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, "Hund", "dog"), (4, "Hund", "hound")], "line 4: 'Hund' is 'hound' here, but 'dog' in line 1"),
        ([(2, "Hund", "")], "line 2: a term or its translation is empty"),
        ([(3, "a " * 21, "b")], "line 3: a term has at most 20 words"),
    ],
)
def test_a_bad_glossary_names_its_line(rows, message):
    with pytest.raises(InputError, match=f"terms.tsv, {message}"):
        Glossary(rows, "terms.tsv")


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Dr. Müller liest z. B. am 3. Mai. ", "Ja! ", "Wirklich?"]),
        ("de", ["Siehe https://a.de/x.Y und notes.TXT. ", "<b>Gut.</b> ", "🐕 Nein."]),
        ("de", ["Sie sieht ca. 5 Hunde in Nr. 3 spielen. ", "2 Katzen schlafen."]),
        ("de", ["„Ein Hund läuft. ", "Eine Frau liest!“ ", "(Ein Kind spielt. ", "Es lacht.)"]),
        ("de", ["„Wer ist da?“, fragt sie. ", "„Ich!“ ruft er."]),
        ("de", ["Er läuft im Schnee.", "Eine Frau liest."]),
        ("de", ["ein hund läuft z. b. hier. ", "frauen lesen."]),
        ("de", ["Ein Kind feiert seinen 5. Geburtstag. ", "Es ist 5. ", "Die Frau liest."]),
        ("el", ["Τι κάνεις; ", "Είμαι καλά."]),  # noqa: RUF001
        ("th", ["สุนัขวิ่งผ่านหิมะในสวน ", "ผู้หญิงอ่านหนังสือ 2 เล่ม"]),
        ("zh", ["你好。", "世界！", "他说：“好。”", "走吧。"]),  # noqa: RUF001
        (None, ["One ends. ", "Another starts."]),
    ],
)
def test_sentences(language, sentences):
    assert [one.text for one in split_sentences(mark("".join(sentences)), lexicon(language))] == sentences


@given(st.lists(st.sampled_from([*SPANS, "Ja", "nein", ". ", "。", "!", " ", "好", "é", "\u2026", '"']), max_size=20))
def test_splitting_loses_nothing_and_cuts_no_span(parts):
    line = mark(" ".join("".join(parts).split()))
    sentences = split_sentences(line, lexicon("de"))
    assert "".join(one.text for one in sentences) == line.text
    found = [one.text[span.start : span.end] for one in sentences for span in one.spans]
    assert found == [span.output for span in line.spans]


def test_a_paragraph_stays_whole_if_the_caller_says_so():
    lines = ["Ein Hund läuft.", *["Ein Hund läuft. Eine Frau liest."] * 2]
    for rules, last in (({}, "A dog runs. A woman reads."), ({"splits": False, "checks": False}, "A dog runs.")):
        finished = []
        found = list(lines_for(**rules).translate(lines, 2, finished.append))
        assert (found[-1][0].text, sum(finished)) == (last, 3)


def test_unspaced_sentences_are_joined_without_a_space():
    assert translate("Ein Hund läuft. Eine Frau liest.", lambda _: "好。") == "好。好。"


def test_a_paragraphs_best_translations_are_the_best_combinations():
    options = {"Hund.": [("A.", -1), ("B.", -2), ("C.", -9)], "Frau.": [("X.", -1), ("Y.", -4), ("Z.", -5)]}
    lines = lines_for(options.get, count=3)
    assert next(lines.translate(["Hund. Frau."], 1, int)) == [("A. X.", -1), ("B. X.", -1.5), ("A. Y.", -2.5)]
