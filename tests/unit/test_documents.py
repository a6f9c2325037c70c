"""Each format of document: what is translated, what stays, and that no translation can break the file."""

import codecs
import gzip
import io
import json
import re
import shutil
import subprocess
import zipfile
from html import escape
from pathlib import Path

import lxml.html
import pytest
from hypothesis import given, settings
from support.commands import ROOT
from support.documents import SAMPLES, TEXTS, MarkdownIt, docx, polib, shout, skeleton, translated
from support.fuzzing import soup
from support.stand_ins import translate

from gtrans_plugin import InputError
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.documents import choose_format, format_of, read_document

GERMAN = ("de", "de")
SIGNS = ["<", ">", "</b>", "<script>", "&", "&amp;", '"', "'", "\\", "*", "_", "`", "[", "](x)", "|", "#", "- ", "1. "]
SIGNS += [
    "\n\n",
    "\r",
    "\t",
    "{",
    "}",
    "=",
    "@",
    ";",
    " --> ",
    "]]>",
    "\0",
    "{\\an8}",
    "!",
    "~~",
    "---",
    "%s",
    " Wort ",
]
SYMBOLS = [form.format(number) for form in ("<g{}>", "</g{}>", "<x{}/>", "{{x{}}}") for number in (1, 2, 3, 4)]


def in_english(name, data=None, **options):
    return translated(SAMPLES[name] if data is None else data, format_of(name), translate, **options).decode()


def segments(data, format):
    return read_document(data, format, ("de", "en")).segments


def changed(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def test_html():
    assert in_english("a.html") == changed(
        TEXTS["a.html"],
        *('lang="de"', 'lang="en"', "<title>Ein Hund", "<title>A dog", "<h1>Ein Hund", "<h1>A dog"),
        *("Eine <a", "A <a", "'Ein Buch'>Frau</a> liest\n  ein", '"A book">woman</a> reads a'),
        *("<i>Buch</i></b> &uuml;", "<i>book</i></b> ü", "<li>Hund", "<li>Dog", "Eine Frau", "A woman"),
        *("disabled>Hund", "disabled>Dog", '"a">Hund', '"a">Dog', '"b">Frau', '"b">Woman'),
    )


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("Ein <b>Hund</b> a < b", ["Ein <g1>Hund</g1> a < b"]),
        ("<td><b>Ein Hund</b></td>", ["Ein Hund"]),
        ("Ein Hund läuft<br>durch den<br>Schnee.<br>Berlin", ["Ein Hund läuft durch den Schnee.<x1/>\nBerlin"]),
        ("<div translate=no>a <p translate=yes>Hund</p> b</div><p class=notranslate>c<p>Frau", ["Hund", "Frau"]),
        ("<p>Schreib &lt;g1&gt; an {{ user|f('<') }}", ["Schreib {x1} an {x2}"]),
        ("<pre>Hund</pre><textarea>Hund</textarea><svg><title>Hund</title></svg>", []),
    ],
)
def test_the_segments_of_html(page, expected):
    assert segments(page, "html") == expected
    assert translated(page, "html").decode() == page


def test_markdown():
    assert in_english("a.md") == changed(
        TEXTS["a.md"],
        *("# 1. Ein Hund", "# 1. A dog", "Ein **Hund** läuft mit", "A **dog** runs with", "und einem\n[Buch]"),
        *("and einem\n[book]", "[Berlin] und", "[Berlin][Berlin] and", "Eine Frau liest\n>   ein Buch."),
        *("A woman reads\n>   a book.", "| Hund | Frau |", "| Dog | Woman |", "ein \\| Hund", "a \\| dog"),
        *("![Ein Buch]", "![A book]", "<summary>Ein Buch", "<summary>A book", ": Ein Buch.", ": A book."),
    )


@pytest.mark.parametrize(
    ("source", "result", "expected"),
    [
        ("Ein **Hund** da", "一只<g1>“狗”</g1>在", "一只<strong>“狗”</strong>在"),
        ("Ein *Hund* da", "A<g1> dog </g1>here", "A *dog* here"),
        ("Hund", "- a *dog* <b>", "\\- a \\*dog\\* \\<b>"),
        ("Hund", "a_b [c] 2 * 3", "a_b [c] 2 * 3"),
        ("> [!NOTE]\n> Ein Hund", "A dog", "> [!NOTE]\n> A dog"),
        ("+++\na = 'b'\n+++\nHund $a_b$ {{< x y >}}", "{x1} dog", "+++\na = 'b'\n+++\n$a_b$ dog {{< x y >}}"),
        ("Ein\nHund\n===", "Dog", "Dog\n==="),
    ],
)
def test_what_is_written_into_markdown(source, result, expected):
    assert translated(source, "markdown", lambda _: result).decode() == expected


def test_po():
    assert in_english("a.po") == changed(
        TEXTS["a.po"],
        *('#, c-format\nmsgid "Ein', '#, fuzzy, c-format\nmsgid "Ein', '#, c-format\nmsgid "%d'),
        *('#, fuzzy, c-format\nmsgid "%d', '\\n"\nmsgstr ""', '\\n"\nmsgstr "A dog runs with \\"%s\\".\\n"'),
        *("#| msgid", "#, fuzzy\n#| msgid", '"Buch"\nmsgstr ""', '"Buch"\nmsgstr "Book"'),
        *('[0] ""', '[0] "%d dog"', '[1] ""', '[1] "%d dogs"'),
    )


def msgfmt(data):
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt")
    result = subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", "-", "-"], input=data, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("de", ["ONE DOG", "%d DOGS"]),
        ("ja", ["%d DOGS"]),
        ("ru", ["%d DOGS"] * 3),
        ("cs", ["ONE DOG", *["%d DOGS"] * 2]),
    ],
)
def test_a_template_gets_its_languages_header_and_plurals(language, forms):
    header = "Content-Type: text/plain; charset=CHARSET\\nPlural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"
    entry = '#, c-format\nmsgid "one dog"\nmsgid_plural "%d dogs"\nmsgstr[0] ""\nmsgstr[1] ""'
    for template in (f'#, fuzzy\nmsgid ""\nmsgstr "{header}"\n\n{entry}', entry):
        result = translated(template, "po", shout, ("en", language))
        catalogue = polib.mofile(msgfmt(result))
        assert (list(catalogue[0].msgstr_plural.values())[: len(forms)], catalogue.metadata["Language"]) == (
            forms,
            language,
        )


@pytest.mark.parametrize(
    ("flag", "result", "expected", "is_doubted"),
    [
        ("c-format", "%2$d in %1$s", "%2$d in %1$s", False),
        ("python-format", "%2$d in %1$s", "%s in %d", True),
        ("c-format", "%d in %s", "%s hat %d", True),
        ("c-format", "%s 5% %d", "%s hat %d", True),
    ],
)
def test_a_format_string_never_crashes_its_program(flag, result, expected, is_doubted):
    document = read_document(f'#, {flag}\nmsgid "%s hat %d"\nmsgstr ""\n', "po", ("de", "en"))
    data, (entry,) = document.write_with_doubts([result])
    assert (polib.mofile(msgfmt(data))[0].msgstr, bool(entry.reasons)) == (expected, is_doubted)


def test_a_wrapped_message_is_translated_whole_and_rare_characters_survive():
    lines = ["This message is long enough to be wrapped by", "its author.", "  -a  \\a\\033[1m\u2028bold", ""]
    text = 'msgid "{}"\nmsgstr ""\n'.format("\\n".join(lines))
    assert segments(text, "po")[0].startswith("This message is long enough to be wrapped by its author.\n  -a")
    (entry,) = polib.mofile(msgfmt(translated(text, "po", str.upper)))
    assert entry.msgstr == entry.msgid.upper()


def test_xliff():
    target = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    assert in_english("1.xlf") == changed(
        TEXTS["1.xlf"].replace("b></", "b&gt;</"),
        *('original="a"', 'original="a" target-language="en"', "  <note>"),
        f'  {target}A <g id="1">dog</g> runs with <x id="2" equiv-text="{{0}}"/>.</target>\n  <note>',
        *("<target/>", f'{target}A <bpt id="1">&lt;b&gt;</bpt>woman<ept id="1">&lt;/b&gt;</ept> reads.</target>'),
    )
    assert in_english("2.xlf") == changed(
        TEXTS["2.xlf"],
        *(
            '"de"',
            '"de" trgLang="en"',
            '"1"><segment>',
            '"1"><segment state="translated" subState="gtrans:needs-review">',
        ),
        *("/>.</source>", '/>.</source><target>A <pc id="1">dog</pc> runs with <ph id="2"/>.</target>'),
    )


def test_subtitles():
    whole = "Ein Hund läuft mit einer <g1>Frau</g1> und einem Buch."
    assert segments(SAMPLES["a.srt"], "srt") == [whole, "- Eine Frau", "- Ein Hund"]
    assert in_english("a.srt") == changed(
        TEXTS["a.srt"],
        *(
            "Ein Hund läuft",
            "A dog runs with",
            "mit einer <b>Frau</b>\nund einem Buch",
            "einer <b>woman</b>\nand einem book",
        ),
        *("- Eine Frau\n- Ein Hund", "- A woman\n- A dog"),
    )
    expected = changed(
        TEXTS["a.vtt"],
        "Ein Hund läuft",
        "A dog runs with",
        "mit <c.red>Frau</c> &amp; Buch",
        "<c.red>woman</c> &amp; book",
    )
    assert in_english("a.vtt") == expected


@pytest.mark.parametrize(
    ("result", "lines"),
    [
        ("<g1>aa bb cc</g1>", ["<i><b>aa</b></i>", "{\\an8}<b>bb</b>", "<b>cc</b>"]),
        ("<g1>Yes</g1>", ["<i><b>Yes</b></i>", "{\\an8}<b>Yes</b>"]),
        ("狗和<g1>女人</g1>在跑。", ["<i>狗和<b>女</b></i>", "{\\an8}<b>人</b>在", "跑。"]),
    ],
)
def test_a_sentence_is_shared_out_among_its_cues(result, lines):
    text = translated(TEXTS["a.srt"].partition("\n7")[0], "srt", lambda _: result).decode()
    assert [line for line in text.splitlines() if line and not line[0].isdigit()] == lines


def test_json():
    assert in_english("a.json") == changed(
        TEXTS["a.json"],
        *('"de"', '"en"', "Ein Hund läuft", "A dog runs", "Frau {name}", "Woman {name}", ': "Buch"', ': "Book"'),
        *("Frau und", "Woman and", "{Buch} one {# Hund}", "{Book} one {# dog}", "{# Hunde} other {Hunde}"),
        "{# dogs} other {Dogs}",
    )
    assert json.loads(translated('["Der {name}"]', "json", lambda _: "L'{name} {x} }")) == ["L\u2019{name} x "]
    assert segments('["pt-BR", "$t(a.b) Hund $USER$ @:c.d"]', "json") == ["{x1} Hund {x2} {x3}"]


def test_tables():
    assert in_english("a.csv") == changed(
        TEXTS["a.csv"], 'Ein Hund, eine ""Frau', 'A dog, a ""woman', "Hund läuft", "Dog runs"
    )
    assert in_english("a.tsv") == 'id\tde\n1\tA "dog" runs\n2\tWoman\n'
    assert in_english("a.csv", column="hund") == changed(TEXTS["a.csv"], ';"Hund"', ';"Dog"', ";Buch", ";Book")
    assert in_english("a.csv", "Hund,Hund\n", column="2") == "Hund,Dog\n"
    assert in_english("a.csv", "Titel\nde,x\nHund,Hund") == "Titel\nde,x\nDog,Hund"
    assert translated("de\nHund\n", "csv", lambda _: "=1+1, ok") == b'de\n"\'=1+1, ok"\n'


def test_docx():
    document = docx.Document(io.BytesIO(translated(SAMPLES["a.docx"], "docx", translate)))
    (paragraph,) = document.paragraphs
    assert (paragraph.text, paragraph.style.name) == ("A dog runs with woman.", "Quote")
    assert [run.text for run in paragraph.runs if run.bold] == ["dog"]
    assert [(link.text, link.fragment) for link in paragraph.hyperlinks] == [("woman", "Hund")]
    assert document.tables[0].cell(0, 1).text == "Book\tDog"
    header = document.sections[0].header.paragraphs[0]
    assert (header.text, len(header._p.xpath(".//w:fldChar | .//w:instrText"))) == ("Book Hund", 4)


@pytest.mark.parametrize("name", [name for name in TEXTS if format_of(name) not in ("po", "xliff")])
def test_a_translator_that_changes_nothing_gives_the_same_file(name):
    assert translated(SAMPLES[name], format_of(name), str, GERMAN) == SAMPLES[name]


@pytest.mark.parametrize("format", ["text", "html", "markdown", "srt", "vtt", "json", "csv", "tsv"])
@settings(max_examples=40)
@given(soup(*SIGNS, *SYMBOLS, "<b>", "<p>", "<br>", "<code>", "**", "> ", "{n, plural, one {", "\r\n", "Ein Hund"))
def test_any_file_comes_back_the_same_or_is_refused(format, text):
    frames = {
        "srt": "1\n0:0:1,0 --> 0:0:2,0\n",
        "vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n",
        "csv": "de\n",
        "tsv": "de\n",
    }
    data = (json.dumps({"a": text}) if format == "json" else frames.get(format, "") + text).encode()
    try:
        document = read_document(data, format, GERMAN, "the file")
    except InputError as error:
        assert str(error).startswith("the file")
        return
    assert document.write(document.segments) == data
    read_document(document.write(list(map(shout, document.segments))), format, GERMAN)


@settings(max_examples=30)
@given(soup(*(sign for sign in SIGNS if sign not in "\0\r"), *SYMBOLS).filter(lambda text: text.isprintable() and text))
def test_any_text_comes_back_the_same_from_a_catalogue_or_word(text):
    catalogue = polib.POFile()
    catalogue.append(polib.POEntry(msgid=text))
    assert polib.pofile(translated(str(catalogue), "po").decode())[0].msgstr == text
    unit = f"<xliff><file><trans-unit><source>{escape(text)}</source></trans-unit></file></xliff>"
    assert lxml.etree.fromstring(translated(unit, "xliff")).findtext(".//target") == text
    document = docx.Document(io.BytesIO(SAMPLES["a.docx"]))
    document.add_paragraph(text)
    document.save(file := io.BytesIO())
    assert (
        docx.Document(io.BytesIO(translated(file.getvalue(), "docx", str, GERMAN))).element.xml == document.element.xml
    )


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(soup(*SIGNS, *SYMBOLS))
def test_no_translation_changes_a_documents_structure(name, result):
    format = format_of(name)
    found, expected = (translated(SAMPLES[name], format, change) for change in (lambda _: result, shout))
    assert skeleton(found, format) == skeleton(expected, format)


@pytest.mark.parametrize(
    ("result", "expected", "is_guessed"),
    [
        ("<g2>c</g2> b <g1>a</g1>", "<i>c</i> b <b>a</b>", False),
        ("aa bb cc", "<b>aa</b> bb <i>cc</i>", True),
        ("<g1>a <g2>b</g1> c</g2>", "<b>a</b> b <i>c</i>", True),
        ("<g1></g1>aa bb <g2>cc</g2></g2><g7>", "<b>aa</b> bb <i>cc</i>", True),
        ("", "<b>ein</b> und <i>aus</i>", True),
    ],
)
def test_lost_or_tangled_markup_is_mended_and_flagged(result, expected, is_guessed):
    document = read_document("<b>ein</b> und <i>aus</i>", "html", ("de", "en"))
    data, (entry,) = document.write_with_doubts([result])
    assert (data.decode(), bool(entry.reasons)) == (expected, is_guessed)


def test_pairs_that_mending_would_leave_empty_are_placed_anew():
    result = translated(
        "<b>ein</b> <i>zwei <u>drei</u></i> und", "html", lambda _: "<g3><g2><g1>aa bb cc</g1></g2></g3> dd"
    )
    assert result == b"<b>aa</b> <i>bb <u>cc</u></i> dd"


def test_a_code_that_crosses_an_element_cannot_tear_it():
    source = '<bx id="1"/>Ein <g>Hund<ex id="1"/> und</g> Frau'
    unit = f"<xliff><file><trans-unit><source>{source}</source></trans-unit></file></xliff>"
    assert segments(unit, "xliff") == ["Ein <g1>Hund<x2/> und</g1> Frau"]


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_file_is_written_as_it_was_saved(name, line_end, mark, encoding):
    clean = translated(SAMPLES[name], format_of(name), shout).decode().replace("\n", line_end)
    saved = mark + TEXTS[name].replace("\n", line_end).encode(encoding)
    expected = clean.encode() if name == "a.po" else mark + clean.encode(encoding)  # msgfmt takes no mark
    assert translated(saved, format_of(name), shout) == expected


@pytest.mark.parametrize("name", ["a.html", "a.po", "1.xlf", "2.xlf"])
def test_a_declared_encoding_is_read_and_loses_no_character(name):
    text = TEXTS[name].replace("UTF-8", "ISO-8859-1").replace("<head>", '<head><meta charset="ISO-8859-1">')
    data, format = text.encode("latin-1"), format_of(name)
    assert segments(data, format) == segments(SAMPLES[name], format)
    assert "LÄUFT".encode("latin-1") in translated(data, format, lambda text: shout(text) + " LÄUFT")
    result = translated(data, format, lambda text: text + " ř")
    assert ("ř" in polib.mofile(msgfmt(result))[0].msgstr_plural[0]) if format == "po" else (b"&#345;" in result)


def archive(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as packed:
        packed.writestr("word/document.xml", content)
    return file.getvalue()


LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha">\n<!ENTITY b "&a;&a;">]><xliff>&b;</xliff>'
BROKEN = [
    ("html", "<p>a\n<a href='b>c</a>", "line 2: a tag, a quotation or a comment is never closed"),
    ("html", b"<p>a\n\xe4", "line 2: not UTF-8"),
    ("html", b"<meta charset=zip>", "unknown encoding 'zip'"),
    ("po", 'msgid "a"\nmsgstr ""\n\nmsgid "b\nmsgstr ""', "line 4: not PO"),
    ("po", 'msgid "a"\nmsgstr ""\nmsgid "b"\n', "line 3: not PO: the entry has no msgstr"),
    ("po", 'msgid "a"\nmsgstr ""\nmsgstr ""', "line 3: not PO: a keyword is missing or out of order"),
    ("po", 'msgid "a"\n# b\nmsgid "b"\nmsgstr ""', "line 1: not PO: the entry has no msgstr"),
    ("po", 'msgid ""\nmsgstr "Language: fr\\n"', "it is for the language fr, but the model translates into en"),
    ("xliff", '<?xml version="1.0"?>\n<xliff>\n<file></xliff>', "line 3: not well-formed XML"),
    ("xliff", "<html/>", "line 1: not XLIFF"),
    ("xliff", LAUGHS, "line 1: it declares the entity &a;"),
    ("xliff", "<!-- <a> -->" + LAUGHS, "it declares the entity &a;"),
    ("srt", "\nHund\n", "line 2: not SRT"),
    ("srt", TEXTS["a.srt"].replace("02,600", "xx"), "line 6: these times cannot be read"),
    ("vtt", TEXTS["a.srt"], "line 1: not WebVTT"),
    ("vtt", TEXTS["a.vtt"].replace("02.600", "02,600"), "line 12: these times cannot be read"),
    ("json", '{"a": "b",\n}', "not JSON"),
    ("json", "[" * 5000, "nested too deeply"),
    ("csv", "a,b\nHund,Frau\n", "line 1: the column to translate is not known; give --column with one of 'a', 'b'"),
    ("csv", 'de,b\n"Hund,Frau\n', "line 2: not CSV"),
    ("csv", "de,b\nHund, Frau,1\n", "line 2: 3 columns, where the table has 2"),
    ("docx", b"PK", "not a whole Word document"),
    ("docx", archive("<a>\n<b></a>"), "word/document.xml, line 2: not well-formed"),
    ("docx", archive(LAUGHS), "entities are not expanded"),
    ("docx", archive(" " * 200_000), "it expands past the limit of 100,000 bytes"),
    ("docx", archive("<a/>", zipfile.ZIP_BZIP2), "packed in a way that Word does not use"),
    ("markdown", "a" * 200_000, "over the limit of 100,000 bytes"),
]


@pytest.mark.parametrize(("format", "data", "message"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_file_gets_its_line_and_cause(format, data, message):
    with pytest.raises(InputError, match=f"^the file.*{re.escape(message)}"):
        read_document(data, format, ("de", "en"), "the file", max_bytes=100_000)


def test_the_format_follows_the_extension():
    names = ["A.PO", "a.pot.gz", "news.de", "a.txt", "po"]
    assert [choose_format(Path(name), None) for name in names] == ["po", "po", "text", "text", "text"]
    assert choose_format(Path("a.yaml"), "text") == choose_format(None, None) == "text"
    with pytest.raises(InputError, match=r"\.yaml files are not read.*--format text"):
        choose_format(Path("a.yaml"), None)


def test_catalogues_are_corpora_without_their_unfinished_entries(tmp_path):
    def pairs(name, data, languages=("de", "en")):
        (tmp_path / name).write_bytes(data)
        return list(read_corpus(str(tmp_path / name), languages))

    for name in ("a.po", "1.xlf", "2.xlf"):
        assert pairs(name, in_english(name).encode()) == [("Frau", "Lady")]
        assert pairs(name + ".gz", gzip.compress(SAMPLES[name]), ("en", "de")) == [("Lady", "Frau")]
        with pytest.raises(InputError, match="language"):
            pairs(name, SAMPLES[name], ("fr", "it"))
    approved = in_english("1.xlf").replace("needs-review-translation", "final").encode()
    assert pairs("1.xlf", approved)[:2] == [
        ("Ein Hund läuft mit {0}.", "A dog runs with {0}."),
        ("Eine Frau liest.", "A woman reads."),
    ]
    approved = in_english("a.po").replace("fuzzy", "no-wrap").encode()
    assert ("%d Hunde", "%d dogs") in pairs("a.po", approved)
    assert sorted(pairs("a.mo", msgfmt(approved))) == sorted(pairs("a.po", approved))
    with pytest.raises(InputError, match="not a whole MO file"):
        pairs("a.mo", msgfmt(approved)[:40])


@pytest.mark.parametrize("page", ["README.md", "docs/translate.md", "docs/train.md", "docs/development.md"])
def test_this_projects_manual(page):
    def shown(html):
        root = lxml.html.fromstring(html)
        kept = [(one.tag, one.get("href"), one.text if one.tag == "code" else "") for one in root.iter("*")]
        return kept, root.text_content().upper().split()

    data, render = (ROOT / page).read_bytes(), MarkdownIt().enable("table").render
    for source, format, as_html in ((data, "markdown", render), (render(data.decode()).encode(), "html", str)):
        assert translated(source, format) == source
        result = translated(source, format, shout)
        assert shown(as_html(result.decode())) == shown(as_html(source.decode()))
        assert all(text == shout(text) for text in segments(result, format))


def emptied(catalogue):
    for entry in catalogue:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    catalogue.wrapwidth = 0
    return str(catalogue).encode(catalogue.encoding)


def assert_filled_with_its_sources(data):
    catalogue = polib.mofile(msgfmt(translated(data, "po", str, ("en", "de"))))
    assert len(catalogue) > 100
    assert all(one.msgid == (one.msgstr or one.msgstr_plural[0]) for one in catalogue)
    msgfmt(translated(data, "po", shout, ("en", "de")))


def test_gits_catalogue(real_data):
    data = gzip.decompress((real_data / "software/git.de.po.gz").read_bytes())
    assert translated(data, "po", str, ("en", "de")) == data
    assert_filled_with_its_sources(emptied(polib.pofile("\n\n".join(data.decode().split("\n\n")[::5]))))


@pytest.mark.parametrize("name", ["grep", "bash"])
def test_debians_catalogues(name):
    if not (path := Path(f"/usr/share/locale/de/LC_MESSAGES/{name}.mo")).exists():
        pytest.skip(f"needs the German catalogue of {name}")
    catalogue = polib.pofile(subprocess.run(["msgunfmt", path], capture_output=True, text=True).stdout)
    assert len(list(read_corpus(str(path), ("en", "de")))) >= 0.95 * len(catalogue)
    assert_filled_with_its_sources(emptied(catalogue))


def test_the_help_strings_as_xliff(real_data):
    def words(element):
        return [" ".join(one.itertext()).upper().split() for one in element.iter()]

    strings = json.loads(gzip.decompress((real_data / "software/ende_en_dev.json.gz").read_bytes()))["text"].values()
    marked = [re.sub(r"<(/?)\w+>", r"<\1g>", text) for text in strings if "<" in text]
    units = "".join(f"<trans-unit><source>{text}</source></trans-unit>" for text in marked)
    root = lxml.etree.fromstring(translated(f"<xliff><file>{units}</file></xliff>", "xliff", shout))
    assert len(marked) > 500
    for source, target in root.iter("trans-unit"):
        assert words(source) == words(target)


def test_the_benchmark_tells_right_words_from_wrong_ones():
    from benchmarks.quality.documents import figures

    results = ["Auf <b>Sichern</b> klicken", "Auf <b>speichere</b> klicken", "<b>Auf</b> speichere", "<b>Auf"]
    found = figures(["Click <b>Save</b>"] * 4, results, ["Auf <b>Sichern</b>", *["Auf <b>Speichern</b>"] * 3])
    assert (found["matching"], found["right"], found["exact"]) == (75, 50, 25)
