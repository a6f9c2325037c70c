"""Documents and memories through the commands, with a real model."""

import csv
import gzip
import re

import pytest
from support.commands import refused, run

from gtrans_plugin import InputError, Translator


@pytest.fixture(scope="module")
def translator(onnx_folder):
    return Translator(onnx_folder)


@pytest.fixture(scope="module")
def sources(text):
    return (text / "test.de").read_text("utf-8").splitlines()


def test_a_page_keeps_its_markup_and_doubtful_segments_are_listed(onnx_folder, translator, sources, tmp_path):
    page = "<h1>{}</h1>\r\n<script>Hund</script><p>{}</p>\r\n<p>{}</p>"
    texts = [*sources[:2], "Привет мир"]
    (tmp_path / "a.HTML").write_bytes(page.format(*texts).encode())
    files = ["--input", tmp_path / "a.HTML", "--output", tmp_path / "b.html", "--review", tmp_path / "review.tsv"]
    result = run("gtrans translate", onnx_folder, files)
    expected = page.format(*translator.translate(texts)).encode()
    assert (tmp_path / "b.html").read_bytes() == expected
    rows = list(csv.reader((tmp_path / "review.tsv").read_text("utf-8").splitlines(), csv.excel_tab))
    assert (rows[0][0], rows[-1][:2]) == ("place", ["line 3", texts[2]])
    assert result.err.startswith(f"{len(rows) - 1} of 3 segments need")

    segments = translator.translate_file(tmp_path / "a.HTML", tmp_path / "c.html.gz")
    assert gzip.decompress((tmp_path / "c.html.gz").read_bytes()) == expected
    assert [one.source for one in segments if one.reasons] == [row[1] for row in rows[1:]]


def test_standard_input_takes_a_format_and_a_column(onnx_folder, translator, sources):
    result = run("gtrans translate", onnx_folder, "--format tsv --column b", stdin=f"a\tb\nHund\t{sources[0]}".encode())
    assert result.out == f"a\tb\nHund\t{translator.translate(sources[0])}"


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a.json", "", "a.json, line 1: not JSON"),
        ("a.xml", "", "--format text"),
        ("a.md", "--scores", "--scores has no use with a document"),
        ("a.txt", "--column 1", "--column has no use"),
    ],
)
def test_a_refused_document_leaves_no_output(onnx_folder, tmp_path, name, flags, message):
    (tmp_path / name).write_text("Ein Hund\n")
    assert message in refused(
        "gtrans translate", onnx_folder, "--input", tmp_path / name, "--output", tmp_path / "b", flags
    )
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_document_is_neither_overwritten_nor_converted(translator, tmp_path):
    (tmp_path / "a.md").write_text("Ein Hund\n")
    for name, message in (("a.md", "is also an input"), ("a.html", "stays in that format")):
        with pytest.raises(InputError, match=message):
            translator.translate_file(tmp_path / "a.md", tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Ein Hund\n"]


def test_a_memory_gives_every_approved_translation_and_is_not_overwritten(onnx_folder, sources, tmp_path):
    approved = [f"Approved: {line}" for line in sources]
    (tmp_path / "memory.de").write_text("\n".join(sources), "utf-8")
    (tmp_path / "memory.en").write_text("\n".join(approved), "utf-8")
    command = ["gtrans", "translate", onnx_folder, "--memory", tmp_path / "memory"]
    assert run(command, "--input", tmp_path / "memory.de").out.splitlines() == approved
    assert "is also an input" in refused(command, "--input", tmp_path / "memory.de", "--output", tmp_path / "memory.en")


def test_a_run_without_checks_does_not_claim_that_all_is_well(onnx_folder, sources):
    result = run("gtrans translate", onnx_folder, "--no-checks", stdin=sources[0].encode())
    assert re.fullmatch(r"1 line translated without checks(, and at least 1 needs review .*)?\n", result.err)


def test_a_catalogue_is_a_corpus(text, tmp_path):
    pytest.importorskip("polib")
    sides = [(text / f"train.{language}").read_text("utf-8").splitlines()[:200] for language in ("en", "de")]
    entries = "".join(f'msgid "{english}"\nmsgstr "{german}"\n' for english, german in zip(*sides, strict=True))
    (tmp_path / "de.po").write_text(entries, "utf-8")
    result = run(
        "gtrans prepare -s de -t en --vocab-size 100 --trainpref", tmp_path / "de.po", "--destdir", tmp_path / "data"
    )
    assert f"from de: {sides[1][0]}" in result.out + result.err
    assert (tmp_path / "data/train.de-en.de.bin").exists()
