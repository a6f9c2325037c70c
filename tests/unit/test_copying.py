"""Spans, glossaries and paragraphs, around stand-in models whose output is known exactly."""

import io
import re

import pytest
import sentencepiece
from fairseq.data import Dictionary
from hypothesis import given
from hypothesis import strategies as st

from gtrans_plugin import InputError
from gtrans_plugin.corpus.placeholder_examples import PlaceholderExamples
from gtrans_plugin.inference.lines import Lines
from gtrans_plugin.inference.sentences import Copier, Translation
from gtrans_plugin.text.codec import Codec
from gtrans_plugin.text.glossary import Glossary
from gtrans_plugin.text.lines import read_aligned
from gtrans_plugin.text.placeholders import PLACEHOLDER, PLACEHOLDERS
from gtrans_plugin.text.sentences import split_sentences
from gtrans_plugin.text.spans import literal_spans
from gtrans_plugin.text.subwords import learn_subwords
from gtrans_plugin.text.tokenizers import SentencePiece

ALPHABET = "abcdefghijklmnopqrstuvwxyzäöüß ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 .,!?'\"-():/@"
WORDS = {"Ein": "A", "Eine": "A", "ein": "a", "Hund": "dog", "Frau": "woman"}
WORDS |= {"läuft": "runs", "liest": "reads", "sieht": "sees"}


def codec(placeholders=False, normalization="nfc"):
    model = learn_subwords(iter([ALPHABET]), 0, 1, 1, "character", normalization, placeholders)
    tokenizer, dictionary = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model)), Dictionary()
    dictionary.add_from_file(io.StringIO("".join(f"{symbol} 1\n" for symbol in tokenizer.symbols[4:])))
    return Codec(tokenizer, dictionary)


UNTAUGHT, TAUGHT = codec(), codec(placeholders=True)


def word_by_word(text):
    """It stops after one sentence, and garbles links, as a small model does."""
    text = re.sub(r"\w+", lambda word: WORDS.get(word[0], word[0]), text.replace("://", " "))
    return re.split(r"(?<=[.!]) ", text)[0]


def lines_for(vocabulary, model=word_by_word, glossary=None, splits=True, count=1, copies=True):
    def search(sources):
        for place, (_, text) in enumerate(sources):
            assert vocabulary.can_spell(text) or not copies, text
            found = model(text)
            yield {place: [Translation(found, -1.0)] if isinstance(found, str) else found}

    terms = glossary and Glossary([(number, *pair) for number, pair in enumerate(glossary.items(), 1)], "terms.tsv")
    return Lines(search, Copier(vocabulary, vocabulary, copies, terms), "de", splits, count, are_samples=False)


def translate(line, vocabulary=TAUGHT, **options):
    return next(lines_for(vocabulary, **options).translate([line], 10, int))[0].text


@pytest.mark.parametrize(
    ("line", "spans"),
    [
        ("Siehe https://a.de/x?y=1&z=(2).", ["https://a.de/x?y=1&z=(2)"]),
        ("(www.a.de/b), dann", ["www.a.de/b"]),
        ("见https://a.cn/x的说明。", ["https://a.cn/x"]),
        ("An jo.ß+x@a-b.co.uk.", ["jo.ß+x@a-b.co.uk"]),
        ("{name} {0} {{ a.b }} ${x} %s %(n)d", ["{name}", "{0}", "{{ a.b }}", "${x}", "%s", "%(n)d"]),
        ('<a href="https://a.de">b</a><br/>', ['<a href="https://a.de">', "</a>", "<br/>"]),
        ("👩🏽‍🚒🇩🇪 ❤️ 1️⃣", ["👩🏽‍🚒", "🇩🇪", "❤️", "1️⃣"]),
        ("a < b und c > d, 50%der 3 # © @ x", []),
    ],
)
def test_what_is_a_span(line, spans):
    assert [span.output for span in literal_spans(line)] == spans


@pytest.mark.parametrize("vocabulary", [TAUGHT, UNTAUGHT], ids=["taught", "untaught"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ein Hund läuft. 🐕", "A dog runs. 🐕"),
        ("🐕 Ein Hund läuft.", "🐕 A dog runs."),
        ("Ein Hund 🐕 läuft.", "A dog 🐕 runs."),
        ("Eine Frau sieht Łukasz.", "A woman sees Łukasz."),
        ("Eine Frau sieht 5,99 € und €7.", "A woman sees 5,99 € und €7."),
        ("Eine Frau liest https://a.de/hund?x=1.", "A woman reads https://a.de/hund?x=1."),
        ("Eine Frau liest. https://a.de/hund", "A woman reads. https://a.de/hund"),
        ("Ein <b>Hund</b> sieht {hund}.", "A <b>dog</b> sees {hund}."),
        ("Eine Frau sieht <i>Hund</i>.", "A woman sees <i>dog</i>."),
        ("<b>Ein Hund</b> läuft.", "<b>A dog</b> runs."),
        ("<p>Ein Hund läuft.</p><p>Eine Frau liest.</p>", "<p>A dog runs.</p><p>A woman reads.</p>"),
        ("Ein Hund läuft. 🐕 Eine Frau liest 10⁶.", "A dog runs. 🐕 A woman reads 10⁶."),
        ("Ein Hund sieht ⟦2⟧.", "A dog sees ⟦2⟧."),
        ("Ein Hund sieht \u201eFrau\u201c \u2026", 'A dog sees "woman" ...'),
        ("Ein Hu\u00adnd\u200e läuft\u200b.", "A dog runs."),
        ("https://a.de/hund", "https://a.de/hund"),
        ("你好，世界！", "你好，世界！"),  # noqa: RUF001
        ("", ""),
    ],
)
def test_spans_come_out_as_written_in_their_place(line, expected, vocabulary):
    assert translate(line, vocabulary) == expected


def test_nfkc_changes_no_number():
    assert translate("Eine Frau sieht 10⁶ Hund.", codec(normalization="nfkc")) == "A woman sees 10⁶ dog."


def test_a_taught_model_moves_spans_and_its_mistakes_are_mended(caplog):
    line = "Łukasz sieht <b>Hund</b> bei {x}."
    assert translate(line, model=lambda _: "At ⟦4⟧ a ⟦2⟧ dog ⟦3⟧ meets ⟦1⟧.") == "At {x} a <b>dog</b> meets Łukasz."
    assert not caplog.messages
    assert translate(line, model=lambda _: "⟦1⟧ ⟦1⟧ sees ⟦3⟧ dog ⟦2⟧ ⟦7⟧ at.") == "Łukasz sees <b>dog</b> at {x}."
    assert caplog.messages == [
        "1 copied spans or terms were placed by their position in the source, the first in line 1"
    ]


def test_an_untaught_model_that_copies_by_itself_keeps_its_wording(caplog):
    assert translate("Ein Hund sieht a@b.de.", UNTAUGHT, model=lambda _: "a@b.de is seen.") == "a@b.de is seen."
    assert not caplog.messages
    translate("Ein Hund sieht Łukasz.", UNTAUGHT)
    assert "--placeholders" in caplog.messages[0]


def test_copying_can_be_switched_off():
    assert translate("Hund https://a.de 🐕", copies=False, model=lambda text: f"[{text}]") == "[Hund https://a.de 🐕]"


SPANS = ["https://a.de/x", "jo@b.de", "🐕", "👩🏽‍🚒", "{name}", "<b>", "</b>", "<br/>", "Łukasz", "7 €", "⟦3⟧"]


@given(
    parts=st.lists(st.sampled_from([*SPANS, "Hund", "läuft", "Frau.", "Ein", "(", ","]), max_size=25),
    output=st.lists(st.sampled_from([*PLACEHOLDERS, " ", " dog ", "."]), max_size=12).map("".join),
    vocabulary=st.sampled_from([TAUGHT, UNTAUGHT]),
)
def test_whatever_the_model_writes_each_span_comes_out_once(parts, output, vocabulary):
    found = translate(" ".join(parts), vocabulary, model=lambda _: " ".join(output.split()))
    assert [found.count(span) for span in SPANS] == [parts.count(span) for span in SPANS]
    assert set(PLACEHOLDER.findall(found)) <= {"⟦3⟧"}


@pytest.mark.parametrize("vocabulary", [TAUGHT, UNTAUGHT], ids=["taught", "untaught"])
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
    assert (
        translate(line, vocabulary, glossary={"hund": "hound", "läuft schnell": "sprints", "Frau": "woman"}) == expected
    )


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
        ("zh", ["你好。", "世界！", "他说。"]),  # noqa: RUF001
        (None, ["One ends. ", "Another starts."]),
    ],
)
def test_sentences(language, sentences):
    assert split_sentences("".join(sentences), language) == sentences


@given(
    st.lists(st.sampled_from([*SPANS, "Ja", "nein", ". ", "。", "!", " ", "好", "é", "\u2026"]), max_size=20).map(
        "".join
    )
)
def test_splitting_loses_nothing_and_cuts_no_span(line):
    line = " ".join(line.split())
    sentences = split_sentences(line, "de")
    assert "".join(sentences) == line
    assert [one.output for text in sentences for one in literal_spans(text)] == [s.output for s in literal_spans(line)]


def test_paragraphs_are_left_whole_with_one_warning_unless_the_caller_chooses(caplog):
    lines = ["Ein Hund läuft.", *["Ein Hund läuft. Eine Frau liest."] * 2]
    for splits, last, warnings in (
        (True, "A dog runs. A woman reads.", 0),
        (False, "A dog runs.", 0),
        (None, "A dog runs.", 1),
    ):
        finished = []
        found = list(lines_for(TAUGHT, splits=splits).translate(lines, 2, finished.append))
        assert (found[-1][0].text, len(caplog.messages), sum(finished)) == (last, warnings, 3)
    assert caplog.messages[0].startswith("line 2 seems to hold 2 sentences")


def test_unspaced_sentences_are_joined_without_a_space():
    assert translate("Ein Hund läuft. Eine Frau liest.", model=lambda _: "好。") == "好。好。"


def test_a_paragraphs_best_translations_are_the_best_combinations():
    options = {"Eins.": [("a.", -1), ("b.", -2), ("c.", -9)], "Zwei.": [("x.", -1), ("y.", -4), ("z.", -5)]}
    lines = lines_for(TAUGHT, lambda text: [Translation(*one) for one in options[text]], count=3)
    assert next(lines.translate(["Eins. Zwei."], 1, int)) == [("a. x.", -1), ("b. x.", -1.5), ("a. y.", -2.5)]


def test_lessons_mark_words_that_translate_each_other(text):
    pairs = list(read_aligned(text / "train.de", text / "train.en"))
    names = [
        (f"{source} Zoe{n} Rex{n % 40}", f"Dog{n % 40} {target} Zoe{n}")
        for n, (source, target) in enumerate(pairs[:400])
    ]
    lessons = PlaceholderExamples()
    assert list(lessons.watch(names)) == names
    taught = list(lessons)
    assert len(taught) == 40
    for source, target in taught:
        assert sorted(PLACEHOLDER.findall(source)) == sorted(PLACEHOLDER.findall(target)) != []
        assert ("Zoe" in source, "Rex" in source) == ("Zoe" in target, "Dog" in target)
    assert any("Rex" not in source for source, _ in taught) and any("Zoe" not in source for source, _ in taught)
