"""Pairs from each file format."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langcodes import Language
from support.corpora import WRITERS, as_csv, as_json, as_tmx, as_tsv, unit, write

from gtrans_plugin import InputError
from gtrans_plugin.corpus import tmx
from gtrans_plugin.corpus.formats import describe_corpus, read_corpus, read_pairs
from gtrans_plugin.corpus.tables import read_glossary, read_table
from gtrans_plugin.text.lines import tidy

EN_FR = ("en", "fr")
PAIRS = [("Go.", "Va !"), ('"Hello", Tom said.', "« Bonjour », dit Tom."), ("Tea & coffee; 1 < 2", "Thé et café")]


def read(folder, name, content, columns=None, languages=EN_FR):
    return list(read_corpus(str(write(folder, name, content)), languages, columns))


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_pairs_however_it_is_saved(tmp_path, name):
    content = WRITERS[name](PAIRS)
    for saved in (content, content.rstrip(), content.replace("\n", "\r"), "\ufeff" + content.replace("\n", "\r\n\r\n")):
        assert read(tmp_path, name, saved) == read(tmp_path, f"{name}.gz", saved) == PAIRS


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text("ab é,;|\"'\\<&你", min_size=1).map(tidy).filter(bool)] * 2), max_size=4))
def test_any_text_survives_each_format(tmp_path_factory, pairs):
    for name, writer in WRITERS.items():
        if name in ("plain.txt", "header.tsv") and any('""' in side for pair in pairs for side in pair):
            continue  # such text cannot be told from a spreadsheet's quoting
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
        ("Unnamed: 0,fr,en,score\n0,b,a,0.5\n1,d,c,1e-3\n", None),
        ("id,one,other\n1,a,b\n2,c,d\n", None),
        ("0,1\na,b\nc,d\n", None),
        ("7,a,70,b\n8,c,80,d\n", None),
        ("source,English\nb,a\nd,c\n", None),
        ("translation,en\nb,a\nd,c\n", None),
        ("msgstr,msgid\nb,a\nd,c\n", None),
        ("译文,原文\nb,a\nd,c\n", None),
        ("Zieltext,Ausgangstext\nb,a\nd,c\n", None),
        ("output,input\nb,a\nd,c\n", None),
    ],
)
def test_the_header_and_the_columns_are_found(tmp_path, content, columns):
    assert read(tmp_path, "t.csv", content, columns) == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        ("English,Yoruba", ("yo", "en")),
        ("eng,swe", ("sv", "en")),
        ("en,sv", ("swe", "eng_Latn")),
        ("Englisch,Deutsch", ("de", "en")),
        ("English (US),German (Germany)", ("de", "en")),
        ("Source (English),Target (German)", ("de", "en")),
        ("Englischer Satz,Deutscher Satz", ("de", "en")),
        ("translation.en,translation.de", ("de", "en")),
        ("en_sent,de_sent", ("de", "en")),
        ("英语,中文", ("cmn_Hans", "en")),
        ("Deutsch,Obersorbisch", ("hsb", "de")),
        ("English,Norwegian", ("nb", "en")),
        ("English (UK),English (United States)", ("en-US", "en-GB")),
        ("Chinese (Traditional),Chinese (Simplified)", ("zh-CN", "zh_TW")),
        ("Portuguese,Brazilian Portuguese", ("pt-BR", "pt")),
        ("plain,legalese", ("legalese", "plain")),
        ("English,Our dialect", ("xx", "en")),
        ("Meaning,Yorùbá", ("yo", "en")),
    ],
)
def test_columns_are_found_by_their_languages(tmp_path, header, languages):
    names = header.split(",")
    for name, content in (
        ("t.csv", as_csv([names, "ba", "dc"])),
        ("t.tsv", as_tsv([names, "ba", "dc"])),
        ("t.jsonl", as_json({"id": 1, **dict(zip(names, row, strict=True))} for row in ("ba", "dc"))),
    ):
        assert read(tmp_path, name, content, languages=languages) == [("a", "b"), ("c", "d")]
        assert read(tmp_path, name, content, languages=languages[::-1]) == [("b", "a"), ("d", "c")]


def test_every_language_is_known_by_its_english_its_german_and_its_own_name(tmp_path):
    codes = "am ar az bn cs cy el eu fa fi ha he hi hsb id ig ja ka km ko mi ml my ne ps ru so sw ta th uk vi yo zu"
    for code in codes.split():
        for naming in ("en", "de", code):
            name = Language.get(code).display_name(naming)
            rows = [("Note", "English", name), "xba"]
            assert read(tmp_path, "t.tsv", as_tsv(rows), languages=(code, "en")) == [("a", "b")], name


@pytest.mark.parametrize(
    "first",
    [
        ("source", "source"),
        ("sentence", "phrase"),
        ("target", "cible"),
        ("English", "anglais"),
        ("French", "Française"),
        ("French translation", "Traduction française"),
        ("French is hard", "Le français est dur"),
        ("Frenchman", "Français"),
        ("no", "de"),
        ('"Go"', '"Va"'),
    ],
)
def test_a_first_row_that_resembles_a_header_is_a_pair(tmp_path, first):
    assert read(tmp_path, "t.tsv", as_tsv([first, ("a", "b")])) == [first, ("a", "b")]


def test_a_header_that_could_be_a_pair_is_not_dropped_in_silence(tmp_path, caplog):
    content, languages = "Polish\tpolerować\na\tb\n", ("en", "pl")
    assert read(tmp_path, "t.tsv", content, languages=languages) == [("b", "a")]
    assert "line 1 calls them 'polerować' and 'Polish'. If that line is a pair, give --columns" in caplog.text
    assert read(tmp_path, "t.tsv", content, "1,2", languages) == [("Polish", "polerować"), ("a", "b")]
    with pytest.raises(InputError, match="line 1: 'Hi' may be a word, or a header that puts hi first"):
        read(tmp_path, "t.tsv", "Hi\tनमस्ते\na\tb\n", languages=("en", "hi"))


def test_a_corpus_is_shown_with_its_direction_and_how_it_was_found(tmp_path):
    path = write(tmp_path, "t.csv", "French,English\nSeul,\nVa \x1b!,Go.\n")
    assert describe_corpus(str(path), EN_FR).splitlines() == [
        f"{path}: en is column 2 and fr is column 1; the header in line 1 calls them 'English' and 'French'. "
        "The first pair is in line 3:",
        "  from en: Go.",
        "  into fr: Va !",
    ]
    assert "en is column 1 and fr is column 2; no header" in describe_corpus(str(write(tmp_path, "t", "a\tb")), EN_FR)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("t.csv", 'en,fr\n\n"a\nb",c\nd,\n', [3, 5]),
        ("t.tsv", 'x\ty\n\n"a\nb"\tc\nd\te\n', [1, 3, 5]),
        ("t.jsonl", '\n{"en": "a", "fr": "b"}\n', [2]),
        ("t.json", json.dumps([{"en": "a", "fr": "b"}] * 2, indent=1), [2, 6]),
        ("t.json", json.dumps([{"en": "a", "fr": "b"}] * 2), [1, 2]),
        ("t.tmx", as_tmx(unit(en="a", fr="b"), "\n" * 70_000, unit(en="a", fr="b")), [3, 70_004]),
    ],
    ids=range(6),
)
def test_a_pair_has_its_files_own_line(tmp_path, name, content, lines):
    path = write(tmp_path, name, content)
    assert [line for line, _, _ in read_pairs(str(path), EN_FR)] == lines


BARE = [(f"Room {n}.", f"Chambre {n}.") for n in range(300)]


@pytest.mark.parametrize(
    ("saved", "pair"),
    [
        ('"Say ""no""."\tNon.', ('Say "no".', "Non.")),
        ('"Yes, Tom."\t"Oui, Tom."', ("Yes, Tom.", "Oui, Tom.")),
        ('"Two\nlines"\t"Un\tonglet"', ("Two lines", "Un onglet")),
        ('"Why?" "Work."\t"Pourquoi ?""Le travail."', ('"Why?" "Work."', '"Pourquoi ?""Le travail."')),
        ('"Go."\t« Va. »', ('"Go."', "« Va. »")),
        ('"Yes, Tom."\tOui, Tom.', ('"Yes, Tom."', "Oui, Tom.")),
        ('"Say ""no""."\tUn écran de 5" et un de 7"', ('Say "no".', 'Un écran de 5" et un de 7"')),
    ],
)
def test_a_spreadsheets_quoting_is_told_from_the_texts_anywhere_in_a_tsv_file(tmp_path, saved, pair):
    assert read(tmp_path, "t.tsv", f"{as_tsv(BARE)}{saved}\n{as_tsv(BARE)}") == [*BARE, pair, *BARE]


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        (
            ("", "translation"),
            lambda n, en, fr: (n, str({"en": en, "fr": fr})),
            "fr is not text: it holds dictionaries",
        ),
        (("", "text"), lambda n, en, fr: (n, en), "is not text: it holds numbers"),
        (("key", "text"), lambda n, en, fr: (f"doc-{n}", en), "is not text: it holds ids, such as 'doc-0'"),
    ],
)
def test_a_column_that_is_not_text_is_refused_unless_it_is_picked(tmp_path, header, row, cause):
    content = as_csv([header, *(row(n, *pair) for n, pair in enumerate(BARE))])
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "t.csv", content)
    assert read(tmp_path, "t.csv", content, "1,2")[-1] == tuple(map(str, row(299, *BARE[-1])))


def test_a_first_row_that_is_unlike_the_others_is_shown_with_the_next(tmp_path):
    shown = describe_corpus(str(write(tmp_path, "t.csv", as_csv([("col_b", "col_a"), *BARE]))), EN_FR)
    assert "If it is a header" in shown and shown.endswith("line 2:\n  from en: Room 0.\n  into fr: Chambre 0.")
    for pairs in (BARE, [("dog", "chien")] * 9):
        assert "next pair" not in describe_corpus(str(write(tmp_path, "t.csv", as_csv(pairs))), EN_FR)


def test_quoted_rows_may_have_a_typed_header(tmp_path):
    assert read(tmp_path, "t.tsv", 'en\tfr\n"a"\t"b"\n"c"\t"d"\n') == [("a", "b"), ("c", "d")]


def test_one_quotation_does_not_make_a_plain_file_a_spreadsheets(tmp_path):
    write(tmp_path, "text.en", 'Go.\n"The dog, the cow"\n')
    write(tmp_path, "text.fr", "Va !\nLe chien\n")
    assert list(read_corpus(str(tmp_path / "text"), EN_FR))[1] == ('"The dog, the cow"', "Le chien")


def test_a_quotation_of_several_rows_does_not_join_them(tmp_path):
    pairs = [('"Come in.', "« Entre."), ('Sit down."', "Assieds-toi. »")]
    assert read(tmp_path, "t.tsv", as_tsv(pairs)) == pairs


@pytest.mark.parametrize(
    "column",
    [
        lambda name, lines: as_tsv([line] for line in lines),
        lambda name, lines: as_csv([line] for line in lines),
        lambda name, lines: as_csv([line] for line in [name, *lines]),
        lambda name, lines: as_csv([("", name), *enumerate(lines)]),
        lambda name, lines: as_csv([("", 0), *enumerate(lines)]),
    ],
)
def test_two_files_may_each_be_a_saved_column(tmp_path, column):
    pairs = [*BARE, *PAIRS * 3, ("", "Seul"), ('"Go."', "Va.")]
    for language, lines in zip(EN_FR, zip(*pairs, strict=True), strict=True):
        write(tmp_path, f"text.{language}", column(language, lines))
    found = list(read_pairs(str(tmp_path / "text"), EN_FR))
    assert [pair[1:] for pair in found] == pairs
    assert found[-1][0] == len((tmp_path / "text.en").read_text("utf-8").splitlines())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", '# Animals\tand "more\n#\ndog\tchien\t# or chienne\n#cats\n#dog\t#chien\n'),
        ("t.csv", '# Animals, "big and small\nFrançais,Anglais\nchien,dog\n  # cats, later\n#chien,#dog\n'),
        ("t.tsv", "# fr\ten\nchien\tdog\n#chien\t#dog\n"),
    ],
)
def test_a_glossary_may_have_comments(tmp_path, name, content):
    terms = read_glossary(write(tmp_path, name, content), EN_FR, None)
    assert [term[1:] for term in terms] == [("dog", "chien"), ("#dog", "#chien")]


def test_a_csv_file_without_a_header_is_parted_where_its_rows_agree(tmp_path):
    assert read(tmp_path, "t.csv", "Yes, Tom;Oui, Tom\nNo;Non\n") == [("Yes, Tom", "Oui, Tom"), ("No", "Non")]


def test_json_keys_are_picked_by_name_or_number_and_null_is_empty(tmp_path):
    content = as_json([{"id": 1, "q": "a", "r": "b"}, {"r": None, "q": "c"}, {"r": float("nan"), "q": 17}])
    assert (
        read(tmp_path, "t.jsonl", content, "q,r")
        == read(tmp_path, "t.jsonl", content, "2,3")
        == [("a", "b"), ("c", ""), ("17", "")]
    )


def test_tmx_codes_are_not_text(tmp_path):
    marked = "<bpt>&lt;b></bpt>Go<ept>&lt;/b></ept> <hi>n<bpt>{1}<sub>note</sub></bpt>ow</hi><!-- c --><it>x</it>&#33;"
    content = as_tmx(unit(en=marked, fr="<![CDATA[a<b]]>"), unit(en="Alone"), doctype='<!DOCTYPE tmx SYSTEM "t.dtd">')
    old = content.replace("xml:lang", "lang").replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"')
    for saved in (content, content.encode("utf-16"), old):
        assert read(tmp_path, "t.tmx", saved) == [("Go now!", "a<b"), ("Alone", "")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("First line<ph>&lt;br/&gt;</ph>second line, <ph>{0}</ph> files", "First line second line, {0} files"),
        ('One.<ph type="lb"/>Two.<ph>\\line </ph>Three.<ph>\\n</ph>Four.', "One. Two. Three. Four."),
        ("One.<ept>&lt;/li></ept><bpt>&lt;li></bpt>Two.", "One. Two."),
        ("<ph>%1$s</ph> of <ph>{{count}}</ph><ph>&amp;nbsp;</ph>km", "%1$s of {{count}} km"),
        ('<ph>&lt;mq:rxt displaytext="1" val="{name}" /></ph> left', "{name} left"),
        ('Press<ph x="1"/>or<ph>&lt;img src="a"/></ph>.', "Press or."),
        ("H<ph>&lt;sub></ph>2<ph>&lt;/sub></ph>O <ph>{\\b </ph>now<ph>}</ph>", "H2O now"),
        ("Donau&#x1F;schiff&#xB;e&#30;mail\x0cend\x01&#x0;&#x10FFFD;", "Donauschiff e-mail end\U0010fffd"),
    ],
)
def test_tmx_breaks_fields_and_control_characters(tmp_path, monkeypatch, segment, text):
    monkeypatch.setattr(tmx, "CHUNK_CHARACTERS", 5)
    content = as_tmx(unit(en=segment, fr="Привет"))
    for saved in (content, content.encode("utf-16"), content.replace('"?>', '" encoding="koi8-r"?>').encode("koi8-r")):
        assert read(tmp_path, "t.tmx", saved) == [(text, "Привет")]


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
        ("t.csv", "German,Dutch\na,b\n", None, "cannot tell which of 'German', 'Dutch' are en and fr"),
        ("t.csv", "English,Dutch\na,b\n", None, "cannot tell which"),
        ("t.jsonl", '{"question": "a", "answer": "b"}', None, "cannot tell which"),
        ("t.tmx", "", None, "t.tmx: not well-formed XML"),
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
        ("t.json", '[{"en": "a", "fr": "b"},\n{"en": "a"', None, "t.json, line 2: not JSON"),
        ("t.json", '[{"en": "a", "fr": "b"},\n"c"]', None, 'line 2: "c" is not an object'),
        ("t.json", '{"en": ["a", "b"], "fr": ["c"]}', None, "'en' holds .*not text"),
        ("t.json", "[]", None, "t.json is empty"),
        ("t.jsonl", '{"en": "a", "fr": "b"}\n{"en": "a",\n', None, "t.jsonl, line 2: Expecting"),
        ("t.jsonl", '{"en": "a", "fr": "b"}\n{"en": "a"}\n', None, "line 2: has no key 'fr'"),
        ("t.jsonl", '{"q": "a", "r": "b"}\n{"q": "a", "note": "c"}\n', "1,2", "line 2: has no key 'r'"),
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
