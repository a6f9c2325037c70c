"""What catalogues and pages say about their own texts: states, contexts, accelerators, literals and languages."""

import json
import re

import pytest
from support.documents import polib, shout, translated

from gtrans_plugin import InputError
from gtrans_plugin.corpus.formats import read_as_written
from gtrans_plugin.documents import format_of, read_document
from gtrans_plugin.inference.memory import OTHER_CONTEXT, Memory

PAIR = ("de", "en")


def xliff(unit, language="de"):
    file = f'<file source-language="{language}" target-language="en"><trans-unit>{unit}</trans-unit></file>'
    return f'<xliff xmlns:sdl="urn:sdl">{file}</xliff>'


def message(text, result, format):
    """The model's input and what is written."""
    files = {"json": json.dumps([text]), "po": f'msgid "{text}"\nmsgstr ""\n'}
    document = read_document(files.get(format) or xliff(f"<source><![CDATA[{text}]]></source>"), format, PAIR)
    data = document.write([result]).decode()
    if format == "xliff":
        return document.segments[0], re.search("<target [^>]*>(.*)</target>", data)[1].replace("&amp;", "&")
    return document.segments[0], json.loads(data)[0] if format == "json" else polib.pofile(data)[0].msgstr


@pytest.mark.parametrize(
    ("first", "definition", "expected"),
    [("Mine", "", "Mine"), ("", 'locked="true"', ""), ("", 'conf="Translated"', ""), ("", "", "HUND")],
)
def test_each_segment_of_a_unit_has_its_own_state(first, definition, expected):
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format
    unit = f"<source>Hund Frau</source><seg-source>{marks('Hund', 'Frau')}</seg-source>"
    unit += f'<target>{marks(first, "")}</target><sdl:seg-defs><sdl:seg id="1" {definition}/><sdl:seg id="2"/>'
    result = translated(xliff(unit + "</sdl:seg-defs>"), format_of("a.sdlxliff"), shout).decode()
    assert re.findall('mid="."/?>([^< ]*)', result) == ["Hund", "Frau", expected, "FRAU"]
    assert '<sdl:seg id="2" conf="Draft" origin="mt"/>' in result


@pytest.mark.parametrize("format", ["po", "json", "xliff"])
@pytest.mark.parametrize(
    ("text", "shown", "result", "expected"),
    [
        ("_File", "File", "Datei", "_Datei"),
        ("&Delete file", "Delete file", "Die Datei", "&Die Datei"),
        ("Con&figuration", "Configuration", "Konfiguration", "Kon&figuration"),
        ("Save &As...", "Save As...", "Dies & das...", "Dies && d&as..."),
        ("E_xit %s", "Exit %s", "%s zu", "%s _zu"),
        ("&Open...", "Open...", "開く...", "開く(&O)..."),
        ("開く(&O)", "開く", "Open", "&Open"),
        *((text, text, "x", "x") for text in ("R&D", "a & b", "A&nbsp;b", "_private", "snake_case", "A && B")),
        *((text, text, "x", "x") for text in ("_GNU_SOURCE", "See a.de/?a=1&b=2", "Use _Bool here.", "_Very_ good")),
    ],
)
def test_an_accelerator_is_taken_out_and_put_back_once(format, text, shown, result, expected):
    assert message(text, result, format) == (shown, expected)


@pytest.mark.parametrize(
    ("text", "shown", "result", "expected"),
    [
        ("Use '{' and '}' here", "Use {x1} and {x2} here", "Nimm {x1} und {x2}'s", "Nimm '{' und '}'\u2019s"),
        (
            "{n, plural, other {No '{x}' '#' in #}}",
            "No {x1} {x2} in {x3}",
            "{x3} {x2} {x1} da",
            "{n, plural, other {# '#' '{x}' da}}",
        ),
        ("Can''t open ''{x}''", "Can't open '{x}'", "L'ami '{x}'", "L''ami ''{x}''"),
        ("De l'{x} ou d'ici", "De l'{x} ou d'ici", "From {x}", "From {x}"),
    ],
)
def test_quoted_literals_stay_literal(text, shown, result, expected):
    assert message(text, result, "json") == (shown, expected)


@pytest.mark.parametrize("format", ["po", "json", "xliff"])
@pytest.mark.parametrize(
    ("end", "cause"),
    [("{b}", "a { is never closed"), ("{b}}}", "a } closes nothing"), ("b}", "each branch of a plural")],
)
def test_a_broken_choice_gets_its_line_and_cause(format, end, cause):
    with pytest.raises(InputError, match=re.escape(f"line 1: a broken ICU message: {cause}")):
        message("{n, plural, one {a} other " + end, "x", format)


def remembered(data, format, memory):
    document = read_document(data, format, PAIR)
    document = document.with_approvals(memory.approvals(document.messages))
    data, entries = document.write_with_doubts(list(map(shout, document.segments)))
    return data.decode(), [entry.reasons for entry in entries]


def test_the_memory_prefers_the_same_context_and_doubts_another(tmp_path):
    entry = 'msgctxt "{}"\nmsgid "Bank"\nmsgstr "{}"\n\n'.format
    (path := tmp_path / "a.po").write_text(entry("money", "Bank") + entry("seat", "Bench"))
    memory = Memory(read_as_written((path,), PAIR[::-1], None))
    text, reasons = remembered(entry("seat", "") + entry("river", ""), "po", memory)
    assert ([one.msgstr for one in polib.pofile(text)], reasons) == (["Bench", "Bank"], [[], [OTHER_CONTEXT]])


def test_the_memory_matches_a_whole_message_before_it_is_taken_apart(tmp_path):
    source, target = "{n, plural, other {# Hunde}} da", "{n, plural, other {# pups}} here"
    memory = Memory([(source, target), ("Lies <b>das</b>", "<b>This</b> is <to> read"), ("Ein <b>Hund</b>", "A dog")])
    assert remembered(json.dumps([source]), "json", memory) == (json.dumps([target]), [[]])
    page = remembered("<p>Lies <b>das</b><p>Ein <b>Hund</b>", "html", memory)[0]
    assert page == "<p><b>This</b> is &lt;to&gt; read<p>EIN <b>HUND</b>"
    source, target = '<source>Lies <g id="1">das</g> <x id="2"/></source>', '<x id="2"/> read <g id="1">it</g></target>'
    (path := tmp_path / "a.xlf").write_text(xliff(f"{source}<target>{target}"))
    assert target in remembered(xliff(source), "xliff", Memory(read_as_written((path,), PAIR, None)))[0]


@pytest.mark.parametrize(
    ("format", "data"),
    [
        ("xliff", xliff("<source>Chien</source>", "fr")),
        ("xliff", '<xliff version="2.0" srcLang="fr"/>'),
        ("html", '<html lang="fr">Chien'),
        ("json", '{"@@locale": "fr"}'),
        ("vtt", "WEBVTT\nLanguage: fr\n\n00:01.000 --> 00:02.000\nChien\n"),
        ("po", 'msgid ""\nmsgstr "X-Source-Language: fr\\n"'),
    ],
)
def test_another_source_language_is_refused(format, data):
    with pytest.raises(InputError, match="declares the language fr, but the model translates from de"):
        read_document(data, format, PAIR)


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        ("html", '<div lang="fr">un <p lang="de">ein</p></div>', '<div lang="fr">un <p lang="en">EIN</p></div>'),
        ("html", 'ein <i lang="fr" title="un">un</i>', 'EIN <i lang="fr" title="un">un</i>'),
        ("html", '<optgroup label="ein">', '<optgroup label="EIN">'),
        ("markdown", 'ein <i lang="fr">un</i>', 'EIN <i lang="fr">un</i>'),
        ("markdown", "(a-b)=\n# ein\n\n(c)=\nein {ref}`c`", "(a-b)=\n# EIN\n\n(c)=\nEIN {ref}`c`"),
        (
            "vtt",
            "WEBVTT\nLanguage: de\n\n00:01.000 --> 00:02.000\nein",
            "WEBVTT\nLanguage: en\n\n00:01.000 --> 00:02.000\nEIN",
        ),
    ],
)
def test_languages_and_labels(format, text, expected):
    assert translated(text, format, shout).decode() == expected


def test_utf_32_is_known_by_its_mark():
    assert translated("Hund".encode("utf-32"), "text", shout) == "HUND".encode("utf-32")


def test_a_word_that_may_be_a_name_or_hold_an_accelerator_is_flagged():
    document = read_document('["Show _hidden files", "Show snake_case files"]', "json", PAIR)
    assert [bool(entry.reasons) for entry in document.write_with_doubts(["a", "b"]).entries] == [True, False]
