"""Each parser that we wrote gives a sound result or an `InputError`, whatever it reads.

They are seeded and quick. `GTRANS_FUZZ_SECONDS=600` gives each that long, with fresh random input.
"""

import csv
import io
import json
from contextlib import suppress
from itertools import pairwise
from xml.sax.saxutils import escape

from hypothesis import strategies as st
from support.fuzzing import fuzzed, saved, soup
from support.stand_ins import lexicon

from gtrans_plugin import InputError
from gtrans_plugin.analysis.translations import read_translations
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.inference.moses import Entry, phrase_pairs
from gtrans_plugin.store.folder import open_folder
from gtrans_plugin.text.glossary import Glossary
from gtrans_plugin.text.languages import split_pair
from gtrans_plugin.text.lines import read_exact_lines, read_lines, tidy
from gtrans_plugin.text.masking import Masked
from gtrans_plugin.text.sentences import split_sentences
from gtrans_plugin.text.spans import mark, unspellable_words
from gtrans_plugin.text.symbols import Symbols
from gtrans_plugin.training.config import read_settings
from gtrans_plugin.training.launch import parse_record

LANGUAGES = ("de", "en")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["de", "en", "nfc", "a\0", "..", "", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["de", "en", "translation", "beam", "", "a\0"]), inner)
    ),
    max_leaves=5,
)
PAIRS = st.lists(
    st.tuples(*[st.text("ab\",;<&' é中", max_size=6).map(lambda text: tidy(f"x{text}x"))] * 2), min_size=1, max_size=4
)
MARKED = soup(
    "<b>",
    "</b>",
    "<a b=",
    ">",
    "{x}",
    "{{",
    "%s",
    "http://",
    "www.",
    "a@b.c",
    ". ",
    "。",
    "🐕",
    "\u200d",
    "⟦0⟧",
    "Ł",
    "A",
    "5",
).map(tidy)


@fuzzed(st.binary(max_size=12) | soup("\r", "\n", "\r\n", "\ufeff", "\x85", "\u2028").map(str.encode))
def test_lines_join_to_their_file(content):
    with suppress(InputError):
        assert "".join(read_exact_lines(saved("a", content))).encode().rstrip(b"\n") == content.rstrip(b"\n")
        assert all(len(line.splitlines()) <= 1 for line in read_lines(saved("a", content)))


def assert_sound(name, content, columns=None):
    with suppress(InputError):
        for pair in read_corpus(str(saved(name, content)), LANGUAGES, columns):
            assert len(pair) == 2 and all(
                side.encode().split(b" ") == side.encode().split() or not side for side in pair
            )


@fuzzed(
    soup("\t", ",", ";", '"', "\r\n", "de", "en", "id", "1"),
    st.sampled_from(["a.tsv", "a.csv"]),
    st.none() | soup(",", "1", "2", "de", "²", size=4),
    PAIRS,
)
def test_tables(content, name, columns, pairs):
    assert_sound(name, content, columns)
    csv.writer(table := io.StringIO()).writerows([LANGUAGES, *pairs])
    assert list(read_corpus(str(saved("b.csv", table.getvalue())), LANGUAGES)) == pairs


@fuzzed(st.lists(VALUES.map(json.dumps) | soup("{", "}", '"de":', '"x"', ","), max_size=3).map("\n".join), PAIRS)
def test_json_lines(content, pairs):
    assert_sound("a.jsonl", content)
    assert_sound("a.json", content)
    lines = "\n".join(json.dumps(dict(zip(LANGUAGES, pair, strict=True))) for pair in pairs)
    assert list(read_corpus(str(saved("b.jsonl", lines)), LANGUAGES)) == pairs


@fuzzed(
    soup(
        "<ph>x</ph>",
        "<hi>y</hi>",
        "<!--c-->",
        "&amp;",
        "&x;",
        "<![CDATA[<]]>",
        "<?p?>",
        "</seg></tuv><tuv><seg>",
        size=6,
    ),
    soup("de", "-", "DE", "_", "x", size=3),
    PAIRS,
)
def test_tmx(segment, tag, pairs):
    def memory(units):
        unit = '<tu><tuv xml:lang="{}"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>'
        return f"<tmx><body>{''.join(unit.format(*one) for one in units)}</body></tmx>"

    assert_sound("a.tmx", memory([(tag, segment, "x"), ("de", segment, segment)]))
    written = memory(("de", escape(source), escape(target)) for source, target in pairs)
    assert list(read_corpus(str(saved("b.tmx", written)), LANGUAGES)) == pairs


@fuzzed(soup("|||", " ||| ", "0.5", "1e", "nan", "\r\n", "\t"))
def test_moses(content):
    with suppress(InputError):
        assert str(Entry(content, "here")) == content
    with suppress(InputError):
        assert all(source and target for source, target in phrase_pairs(saved("table", content)))


@fuzzed(MARKED, MARKED, st.booleans())
def test_spans_come_back_whatever_the_model_writes(line, translation, has_placeholders):
    marked = mark(line)
    spans = marked.with_spans(unspellable_words(marked, str.isascii)).spans
    assert all(line[span.start : span.end] == span.output for span in spans)
    assert all(first.end <= second.start for first, second in pairwise(spans))
    restored, _ = Masked(line, spans, has_placeholders).restore(translation)
    assert all(span.output in restored.text for span in spans)


@fuzzed(MARKED, st.sampled_from(["de", "zh", "ar", None]))
def test_sentences_join_to_their_line(line, language):
    assert "".join(one.text for one in split_sentences(mark(line), lexicon(language))) == line


@fuzzed(st.lists(st.tuples(soup("A", "中", "İ", "-", size=3), st.just("x")), max_size=3), soup("A", "中", "İ", "-"))
def test_glossary_terms_never_overlap(terms, line):
    with suppress(InputError):
        found = list(Glossary([(number, *term) for number, term in enumerate(terms)], "terms").find(line))
        edges = [edge for span in found for edge in (span.start, span.end)]
        assert edges == sorted(edges) and all(0 <= edge <= len(line) for edge in edges)


@fuzzed(soup("-", "pt", "BR", "Hant", "419", "_", size=7))
def test_a_language_pair_joins_again(pair):
    with suppress(InputError):
        assert "-".join(split_pair(pair)) == pair


@fuzzed(
    st.dictionaries(
        st.sampled_from(["version", "files", "text", "decoding", "task", "source_languages", "x"]), VALUES, max_size=2
    )
)
def test_a_folders_description(changes):
    path = saved("gtrans.json", json.dumps({"version": 1, "architecture": "a", "task": "b"} | changes))
    with suppress(InputError):
        description = open_folder(path.parent)
        assert isinstance(description.decoding.beam, int) and isinstance(description.task, str)


@fuzzed(
    soup(
        "minutes: ",
        "plan: ",
        "corpora: ",
        "valid: ",
        "lr",
        ": ",
        "[",
        "]",
        "{",
        "}",
        "? ",
        "- ",
        "&a ",
        "*a",
        "1e9",
        "!!",
        "\n  ",
        size=10,
    )
)
def test_a_config(content):
    with suppress(InputError):
        found = read_settings(saved("config.yaml", content))
        assert all(isinstance(one, str) for one in found.corpora) and (found.minutes or 1) > 0


@fuzzed(
    soup("D-0\t", "D-1\t", "D-", "9" * 3000, "-0.5\t", "\t", "▁", "H-0\t"),
    st.dictionaries(st.sampled_from(["valid_loss", "a"]), VALUES),
)
def test_fairseqs_outputs(content, record):
    with suppress(InputError):
        assert len(read_translations(saved("out", content))) <= len(content)
    for line in (content, json.dumps(record)):
        assert all(type(value) is float for value in (parse_record(f"| INFO | valid | {line}", "valid") or {}).values())


@fuzzed(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1, max_size=3), unique=True, max_size=5
    )
)
def test_a_dictionary_is_read_as_fairseq_reads_it(symbols):
    from fairseq.data import Dictionary

    dictionary = Dictionary()
    for symbol in symbols:
        dictionary.add_symbol(symbol)
    dictionary.save(str(path := saved("dict.txt", "")))
    assert Symbols(path).symbols == Dictionary.load(str(path)).symbols
