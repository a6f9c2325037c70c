"""Reading users' files, and the generated corpus."""

import gzip
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gtrans_plugin import InputError
from gtrans_plugin.text import lines
from gtrans_plugin.text.demo import write_demo_corpus
from gtrans_plugin.text.lines import MAX_LINE_BYTES, read_aligned, read_lines, read_written_lines

CLEAN = "Ein Hund läuft.\n\nZwei Kühe stehen.\n"


def write(folder, content, name="text"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.rstrip(),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("\n", " \t\n"),
        *[CLEAN.replace(" ", space) for space in "\r\t\xa0\x0b\x0c\x1c\x85\u2028\u2029"],
    ],
    ids=ascii,
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    expected = ["Ein Hund läuft.", "", "Zwei Kühe stehen."]
    assert list(read_lines(write(tmp_path, saved))) == expected
    assert list(read_lines(write(tmp_path, gzip.compress(saved.encode()), "text.gz"))) == expected


@given(content=st.lists(st.text("abc", max_size=8), max_size=9), ending=st.sampled_from(["\n", "\r\n", "\r"]))
def test_lines_survive_the_edges_of_the_read_buffer(tmp_path_factory, content, ending):
    path = write(tmp_path_factory.getbasetemp(), "".join(line + ending for line in content), "edges")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "MAX_LINE_BYTES", 8)
        assert list(read_lines(path)) == content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text", CLEAN.encode("latin-1").replace(b"\xe4", b"a"), "text, line 3: not UTF-8"),
        ("text", CLEAN.encode("utf-16"), "text, line 1: not UTF-8"),
        ("text", "plain\n".encode("utf-16-le"), "text, line 1: holds NUL"),
        ("text", b"short\n" + b"x" * (MAX_LINE_BYTES + 1), "text, line 2: longer than 1,000,000 bytes"),
        ("text", b"a\n" + b"b\r" * 9 + b"c\n", "text, line 2: some lines seem to end in CR, and others in LF"),
        ("text", b"a\r" * 600_000 + b"b\nc\n", "line 600001: some lines seem to end in CR"),
        ("text", b"short\r" + b"x" * 3 * MAX_LINE_BYTES, "text, line 2: longer than"),
        ("text.gz", b"not compressed", "cannot read .*text.gz"),
        ("text.gz", gzip.compress(CLEAN.encode())[:-9], "cannot read .*text.gz"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(write(tmp_path, content, name)))


def test_written_lines_keep_their_indents_and_trailing_spaces(tmp_path):
    assert list(read_written_lines(write(tmp_path, "\ufeff\t- a \r\n\n  b\rc"))) == ["\t- a ", "", "  b c"]


def pairs(folder, source, target):
    return list(read_aligned(write(folder, source, "a.de"), write(folder, target, "a.en")))


def test_pairs_keep_inner_blank_lines_and_drop_the_last(tmp_path):
    assert pairs(tmp_path, "a\n\n\nb\n\n\n", "x\n\ny\nz") == [("a", "x"), ("", ""), ("", "y"), ("b", "z")]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a\nb\nc\n", "x\ny\n", "a.de has 3 lines but .*a.en has 2"),
        ("a\n", "x\n\ny\n\n", "a.de has 1 lines but .*a.en has 3"),
        ("a\nb\nc\n", "x\ny\n\n\n", "a.de has 3 lines but .*a.en has 2"),
        ("", "x\n", "a.de is empty"),
        ("a\n", "\n", "a.en is empty"),
    ],
)
def test_files_that_do_not_pair_up_are_refused(tmp_path, source, target, message):
    with pytest.raises(InputError, match=message):
        pairs(tmp_path, source, target)


def test_the_demo_corpus_repeats_no_sentence_and_is_always_the_same(tmp_path):
    for name in ("first", "second"):
        write_demo_corpus(tmp_path / name, train=3000, held_out=100)
    for language in ("de", "en"):
        first, second = (
            [line for path in sorted((tmp_path / name).glob(f"*.{language}")) for line in read_lines(path)]
            for name in ("first", "second")
        )
        assert first == second
        assert len(set(first)) == len(first) == 3200
