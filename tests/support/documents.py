"""A small document of each format, and readers of them that share nothing with the package's."""

import csv
import io
import json
import re

import lxml.etree
import lxml.html
import pytest

from gtrans_plugin.documents import read_document

docx, polib, srt, webvtt, markdown_it, footnote = (
    pytest.importorskip(name, reason="needs the documents extra and python-docx")
    for name in ("docx", "polib", "srt", "webvtt", "markdown_it", "mdit_py_plugins.footnote")
)
MarkdownIt, parse_xml, nsdecls = markdown_it.MarkdownIt, docx.oxml.parse_xml, docx.oxml.ns.nsdecls

HTML = """<!DOCTYPE html>
<html lang="de">
<head><title>Ein Hund</title><style>p > a { color: red }</style>
<script>if (a < b) document.write("<p>Hund</p>")</script></head>
<body><!-- Hund -->
<h1>Ein Hund im Schnee</h1><p class=x>Eine <a href="/?a=1&b=2"
  title='Ein Buch'>Frau</a> liest
  ein <b>großes <i>Buch</i></b> &uuml;ber <code>Hund()</code>.
<ul><li>Hund<li translate="no">Hund<li><img src="a.png" alt="Eine Frau"/></ul>
<button disabled>Hund</button> <span translate="no">Roter <b>Hund</b></span>
<nav><a href="a">Hund</a> | <a href="b">Frau</a></nav>
</body>
</html>
"""
MARKDOWN = """---
title: Hund
---
# 1. Ein Hund {#hund}

Ein **Hund** läuft mit `Hund()` und einem
[Buch](http://a.de/Hund_1 "Hund") durch [Berlin] und *Köln*.

> - [ ] Eine Frau liest
>   ein Buch.[^1]

| Hund | Frau |
|---|:-:|
| ein \\| Hund | ![Ein Buch](Buch.png) <kbd>Hund</kbd> |

```python
Hund = 1
```

<details><summary>Ein Buch</summary></details>

[Berlin]: http://a.de/Buch
[^1]: Ein Buch.
"""
PO = r"""# Ein Hund
msgid ""
msgstr ""
"Project-Id-Version: dogs 1\n"
"Language: en\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

#: a.c:1
#, c-format
msgid "Ein Hund läuft mit \"%s\".\n"
msgstr ""

#. Hund
#| msgid "alt"
msgctxt "Frau"
msgid "Buch"
msgstr ""

msgid "Frau"
msgstr "Lady"

#, c-format
msgid "%d Hund"
msgid_plural "%d Hunde"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Hunde"
#~ msgstr ""
"""
XLIFF_1 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file source-language="de" datatype="plaintext" original="a"><body>
<trans-unit id="1">
  <source>Ein <g id="1">Hund</g> läuft mit <x id="2" equiv-text="{0}"/>.</source>
  <note>Hund</note>
</trans-unit>
<trans-unit id="2"><source>Eine <bpt id="1">&lt;b></bpt>Frau<ept id="1">&lt;/b></ept> liest.</source><target/>
</trans-unit>
<trans-unit id="3"><source>Frau</source><target state="final">Lady</target></trans-unit>
<group translate="no"><trans-unit id="4"><source>Hund</source></trans-unit></group>
<trans-unit xmlns:mq="urn:mq" id="5" mq:locked="locked"><source>Buch</source></trans-unit>
</body></file>
</xliff>
"""
XLIFF_2 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="de"><file id="f">
<unit id="1"><segment><source>Ein <pc id="1">Hund</pc> läuft mit <ph id="2"/>.</source></segment></unit>
<unit id="2"><segment state="final"><source>Frau</source><target>Lady</target></segment></unit>
<unit id="3" translate="no"><segment><source>Hund</source></segment></unit>
</file></xliff>
"""
SRT = """1
00:00:01,000 --> 00:00:02,500
<i>Ein Hund läuft</i>

2
00:00:02,600 --> 00:00:04,000 X1:10
{\\an8}mit einer <b>Frau</b>
und einem Buch.

7
00:00:09,000 --> 00:00:10,000
- Eine Frau
- Ein Hund
"""
VTT = """WEBVTT - Hund

STYLE
::cue { color: red }

NOTE Ein Hund

Hund
00:01.000 --> 00:02.500 align:start
<v Frau>Ein Hund läuft

00:02.600 --> 00:04.000
mit <c.red>Frau</c> &amp; Buch.
"""
JSON = """{
  "@@locale": "de", "Hund": "Ein Hund läuft.", "price": 1.50,
  "list": ["Frau {name}", null, {"Buch": {"message": "Buch", "description": "Hund"}}],
  "n": "Frau und {n, plural, =0 {Buch} one {# Hund} other {{g, select, Frau {# Hunde} other {Hunde}}}}",
  "@n": {"description": "Hund"}
}
"""
CSV = 'id;German;Hund\n1;"Ein Hund, eine ""Frau""";"Hund"\n\n2;Hund läuft;Buch\n3;=Hund(1);\n'
TSV = 'id\tde\n1\tEin "Hund" läuft\n2\tFrau\n'


def word_document():
    document = docx.Document()
    paragraph = document.add_paragraph("Ein ", style="Quote")
    for part in ("Hu", "nd"):
        paragraph.add_run(part).bold = True
    paragraph.add_run(" läuft mit ")
    link = f'<w:hyperlink {nsdecls("w")} w:anchor="Hund"><w:r><w:t>Frau</w:t></w:r></w:hyperlink>'
    paragraph._p.append(parse_xml(link))
    paragraph.add_run(".")
    document.add_table(1, 2).cell(0, 1).text = "Buch\tHund"
    header = document.sections[0].header.paragraphs[0]
    header.text = "Buch "
    stages = [f'<w:fldChar w:fldCharType="{stage}"/>' for stage in ("begin", "separate", "end")]
    for part in (stages[0], "<w:instrText>TITLE</w:instrText>", stages[1], "<w:t>Hund</w:t>", stages[2]):
        header._p.append(parse_xml(f"<w:r {nsdecls('w')}>{part}</w:r>"))
    for style in list(document.styles.element):  # the template's are most of the file
        if style.get(docx.oxml.ns.qn("w:styleId")) not in ("Normal", "Quote", "Header"):
            style.getparent().remove(style)
    for key, relation in list(document.part.rels.items()):
        if relation.reltype.endswith("stylesWithEffects"):
            del document.part.rels[key]
    document.save(file := io.BytesIO())
    return file.getvalue()


TEXTS = {"a.html": HTML, "a.md": MARKDOWN, "a.po": PO, "1.xlf": XLIFF_1, "2.xlf": XLIFF_2, "a.srt": SRT, "a.vtt": VTT}
TEXTS |= {"a.json": JSON, "a.csv": CSV, "a.tsv": TSV}
SAMPLES = {name: text.encode() for name, text in TEXTS.items()} | {"a.docx": word_document()}


def translated(data, format, change=str, languages=("de", "en"), **options):
    document = read_document(data, format, languages, **options)
    return document.write([change(segment) for segment in document.segments])


def shout(text):
    """It changes every word, and no symbol or field."""
    return re.sub(r"<[^<>]*>|\{[^{}]*\}|[%$]\S*|(\w+)", lambda found: found[0].upper() if found[1] else found[0], text)


def skeleton(data, format):
    """What no translation may change. The order of a sentence's own markup is free."""
    text = "" if format == "docx" else data.decode()
    if format in ("html", "markdown"):
        page = text if format == "html" else MarkdownIt().enable("table").use(footnote.footnote_plugin).render(text)
        elements = lxml.html.document_fromstring(page + "<hr>").iter("*")
        return sorted((one.tag, sorted(one.keys()), one.get("href", ""), one.get("src", "")) for one in elements)
    if format == "po":
        return [(one.msgctxt, one.msgid, one.flags, len(one.msgstr_plural)) for one in polib.pofile(text)]
    if format == "xliff":
        return sorted((one.tag, one.items()) for one in lxml.etree.fromstring(data).iter())
    if format in ("srt", "vtt"):
        cues = srt.parse(text) if format == "srt" else webvtt.from_string(text, strict=True)
        return [(one.start, one.end) for one in cues], set(re.findall(r"<[a-z/][^<>\n]*>|\{\\", text))
    if format == "json":
        value = json.loads(text)
        return list(value), value["price"], sorted(re.findall("[{}#]", value["n"] + value["Hund"]))
    if format == "docx":
        body = docx.Document(io.BytesIO(data)).element
        return sorted(one.tag for one in body.iter() if one.tag.rpartition("}")[2] not in ("r", "t", "rPr", "b"))
    dialect = {"delimiter": ";"} if format == "csv" else {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
    rows = list(csv.reader(io.StringIO(text, newline=""), **dialect))
    formula = re.compile(r'"?\s*[-=+@]' if format == "tsv" else r"\s*[-=+@]")
    return [(row[:1], row[2:], bool(row and formula.match(row[1]))) for row in rows]
