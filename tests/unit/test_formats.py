"""Pairs from each file format."""

import csv
import gzip
import io
import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtrans_plugin import InputError
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.corpus.tables import read_table
from gtrans_plugin.text.lines import tidy

EN_FR = ("en", "fr")
PAIRS = [("Go.", "Va !"), ('"Hello", Tom said.', "« Bonjour », dit Tom."), ("Tea & coffee; 1 < 2", "Thé et café")]


def write(folder, name, content):
    content = content if isinstance(content, bytes) else content.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


def read(folder, name, content, columns=None, languages=EN_FR):
    return list(read_corpus(str(write(folder, name, content)), languages, columns))


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def as_json(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def unit(**segments):
    variants = (f'<tuv xml:lang="{tag.replace("_", "-")}"><seg>{text}</seg></tuv>' for tag, text in segments.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def as_tmx(*units, doctype=""):
    return f'<?xml version="1.0"?>{doctype}\n<tmx version="1.4"><header/><body>\n{"".join(units)}</body></tmx>\n'


WRITERS = {
    "plain.txt": as_tsv,
    "header.tsv": lambda pairs: as_tsv([EN_FR, *pairs]),
    "header.csv": lambda pairs: as_csv([EN_FR, *pairs]),
    "semicolons.CSV": lambda pairs: as_csv([EN_FR, *pairs], delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs.csv": lambda pairs: as_csv([EN_FR, *pairs], delimiter="\t"),
    "flat.jsonl": lambda pairs: as_json({"fr": fr, "id": 1, "en": en} for en, fr in pairs),
    "nested.json": lambda pairs: as_json({"id": "1", "translation": {"en": en, "fr": fr}} for en, fr in pairs),
    "memory.tmx": lambda pairs: as_tmx(*(unit(fr_FR=escape(fr), EN=escape(en)) for en, fr in pairs)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_pairs_however_it_is_saved(tmp_path, name):
    content = WRITERS[name](PAIRS)
    for saved in (content, content.rstrip(), content.replace("\n", "\r"), "\ufeff" + content.replace("\n", "\r\n\r\n")):
        assert read(tmp_path, name, saved) == read(tmp_path, f"{name}.gz", saved) == PAIRS


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text("ab é,;|\"'\\<&你", min_size=1).map(tidy).filter(bool)] * 2), max_size=4))
def test_any_text_survives_each_format(tmp_path_factory, pairs):
    for name, writer in WRITERS.items():
        assert read(tmp_path_factory.getbasetemp(), name, writer(PAIRS + pairs)) == PAIRS + pairs


def test_a_prefix_wins_over_a_file_of_its_name(tmp_path):
    write(tmp_path, "all.en", "Go.\n")
    write(tmp_path, "all.fr.gz", "Va !\n")
    assert read(tmp_path, "all", "other\ttext\n") == [("Go.", "Va !")]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a,b\nc,d\n", None),
        ("a;b;;\nc;d;;\n;;;\n", None),
        (",a,b\n,c,d\n", None),
        ('sep=;\na; "b"\nc;d\n', None),
        ("French,English\nb,a\nd,c\n", None),
        ("fra_Latn,eng_Latn\nb,a\nd,c\n", None),
        ("Terms\n\nen-US,de,fr_FR\na,x,b\nen-US,de,fr_FR\nc,y,d\n", None),
        ("SOURCELANG,TARGETSTRING,SOURCESTRING\nen,b,a\nen,d,c\n", None),
        ("en,en_notes,French (fr)\na,x,b\nc,y,d\n", None),
        ("Answer,Question\nb,a\nd,c\n", "question, ANSWER"),
        ("target,source\na,b\nc,d\n", "1,2"),
        ("id,one,other\n1,a,b\n2,c,d\n", "2,3"),
        ("b,x,a\nd,y,c\n", "3,1"),
        ("en,fr,a,b\nen,fr,c,d\n", "3,4"),
        ("en,fr\nen,fr\na,b\nc,d\n", None),
        ("Term,Translation\na,b\nc,d\n", None),
    ],
)
def test_the_header_and_the_columns_are_found(tmp_path, content, columns):
    assert read(tmp_path, "t.csv", content, columns) == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    "first", [("source", "source"), ("sentence", "phrase"), ("English", "anglais"), ("no", "de"), ('"Go"', '"Va"')]
)
def test_a_first_row_that_resembles_a_header_is_a_pair(tmp_path, first):
    assert read(tmp_path, "t.tsv", as_tsv([first, ("a", "b")])) == [first, ("a", "b")]


def test_a_row_has_the_number_of_its_first_line(tmp_path):
    path = write(tmp_path, "t.csv", 'en,fr\n\n"a\nb",c\nd,\n')
    assert list(read_table(path, EN_FR, None)) == [(3, "a b", "c"), (5, "d", "")]


def test_a_csv_file_without_a_header_is_parted_where_its_rows_agree(tmp_path):
    assert read(tmp_path, "t.csv", "Yes, Tom;Oui, Tom\nNo;Non\n") == [("Yes, Tom", "Oui, Tom"), ("No", "Non")]


def test_json_keys_are_picked_by_name_or_number_and_null_is_empty(tmp_path):
    content = as_json([{"id": 1, "q": "a", "r": "b"}, {"r": None, "q": "c"}])
    assert (
        read(tmp_path, "t.jsonl", content, "q,r")
        == read(tmp_path, "t.jsonl", content, "2,3")
        == [("a", "b"), ("c", "")]
    )


def test_tmx_codes_are_not_text(tmp_path):
    marked = "<bpt>&lt;b></bpt>Go<ept>&lt;/b></ept> <hi>n<ph>{1}<sub>note</sub></ph>ow</hi><!-- c --><it>x</it>&#33;"
    content = as_tmx(unit(en=marked, fr="<![CDATA[a<b]]>"), unit(en="Alone"), doctype='<!DOCTYPE tmx SYSTEM "t.dtd">')
    old = content.replace("xml:lang", "lang").replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"')
    for saved in (content, content.encode("utf-16"), old):
        assert read(tmp_path, "t.tmx", saved) == [("Go now!", "a<b"), ("Alone", "")]


@pytest.mark.parametrize(
    ("languages", "pair"),
    [(("en", "pt-BR"), ("a", "c")), (("pt_pt", "fr-FR"), ("d", "e")), (("en-GB", "en"), ("b", "a"))],
)
def test_the_closest_tmx_tag_is_taken(tmp_path, languages, pair):
    content = as_tmx(unit(en_GB="b", en="a", pt_BR="c", pt_PT="d", fr="e"))
    assert read(tmp_path, "t.tmx", content, languages=languages) == [pair]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("t.tsv", "a\tb\n\nalone\n", None, "t.tsv, line 3: one column"),
        ("t.csv", "alone\na,b\n", None, "t.csv, line 1: one column"),
        ("t.txt", "a,b\n", None, "t.txt, line 1: one column.*must end in .csv"),
        ("t.csv", "en,fr\nYes, Tom,Oui\n", None, "t.csv, line 2: 3 columns.*a comma within its text"),
        ("t.csv", 'en,fr\na,"b\nc,d\n', None, "t.csv, line 2: not CSV.*quotation marks"),
        ("t.csv", "a, b;c\n", None, "a comma or a semicolon.*add a header"),
        ("t.tsv", 'a\tb\n"Say ""no"""\tc\n', None, "quoted as in CSV"),
        ("t.tsv", '"a"\t"b"\n' * 3, None, "quoted as in CSV"),
        ("t.tsv", "a\tb\tCC-BY\n", None, "line 1: cannot tell which of 'a', 'b', 'CC-BY' are en and fr.*--columns"),
        ("t.csv", "en,fr-FR,fr-CA\na,b,c\n", None, "cannot tell which"),
        ("t.csv", "source,text,translation\nweb,a,b\n", None, "cannot tell which"),
        ("t.csv", "en,de\na,b\n", None, "cannot tell which of 'en', 'de'"),
        ("t.csv", "en,fr\na,b\n", "en,french", "--columns en,french does not pick two of 'en', 'fr'"),
        ("t.csv", "a,b\n", "1,3", "--columns 1,3 does not pick two"),
        *[("t.csv", "a,b\n", columns, "give two different") for columns in ("1", "0,1", "a,a", "1,2,3", "")],
        ("t.csv", "en,fr\n", None, "t.csv holds no pair"),
        ("t.csv", "\n", None, "t.csv is empty"),
        ("t.csv", "a,b\nthé,c\n".encode("latin-1"), None, "t.csv, line 2: not UTF-8"),
        ("t.json", '[{"en": "a", "fr": "b"}]', None, "line 1: not an object; each line must be"),
        ("t.jsonl", '{"en": "a", "fr": "b"}\n{"en": "a",\n', None, "t.jsonl, line 2: Expecting"),
        ("t.jsonl", '{"en": "a", "fr": "b"}\n{"en": "a"}\n', None, "line 2: holds 'en', where a source and a target"),
        ("t.jsonl", '{"q": "a", "r": "b"}\n{"q": "a", "note": "c"}\n', "1,2", "line 2: .* does not pick two"),
        ("t.jsonl", '{"en": "a", "fr": ["b"]}', None, "line 1: 'fr' holds .*not text"),
        ("t.jsonl", '{"en": "\\ud83d", "fr": "b"}', None, "line 1: 'en' holds .*not text"),
        ("t.jsonl", "[" * 100_000, None, "t.jsonl, line 1"),
        ("t.tmx", as_tmx(unit(en="a", de="b")), None, "no unit in both en and fr: its languages are de, en"),
        ("t.tmx", as_tmx(unit(en="a", fr_FR="b", fr_CA="c")), None, "line 3: fr may be fr-FR or fr-CA"),
        ("t.tmx", as_tmx(unit(en="a & b", fr="c")), None, "t.tmx: not well-formed XML.*line 3"),
        ("t.tmx", as_tmx(unit(en="a", fr="b"))[:-9], None, "t.tmx: not well-formed XML"),
        ("t.tmx", as_tmx(unit(en="&nbsp;", fr="b"), doctype='<!DOCTYPE tmx SYSTEM "t.dtd">'), None, "nbsp"),
        ("t.tmx", as_tmx(unit(en="&e9;", fr="b"), doctype=f'<!DOCTYPE tmx [<!ENTITY e0 "a">{LAUGHS}]>'), None, "entit"),
        (
            "t.tmx",
            as_tmx(unit(en="&e;", fr="b"), doctype='<!DOCTYPE tmx [<!ENTITY e SYSTEM "x">]>'),
            None,
            "entity &e;",
        ),
        ("t.xlsx", "PK", None, ".xlsx is not read"),
        ("t.en", "a\n", None, "one language's file; give the prefix"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content, columns)


def test_tico19(real_data):
    memory = list(read_corpus(str(real_data / "tico19/all.en-pt-BR.tmx.gz"), ("en", "pt")))
    assert len(memory) == 3071 and all(map(all, memory))
    for columns in (None, "6,7", "sourceString,targetString"):
        terms = list(read_table(real_data / "tico19/g_en_fr-FR.csv", EN_FR, columns))
        assert len(terms) == 336 and terms[0] == (2, "contagious", "contagieux")
