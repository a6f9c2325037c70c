"""`gtrans prepare` on corpora in any format, and on several."""

import os

import pytest
from support.commands import run
from support.corpora import WRITERS, as_csv, as_tmx, contents, unit, write

from gtrans_plugin import InputError
from gtrans_plugin.corpus.sources import find_sources

PAIRS = [(f"Room {n} is free.", f"La chambre {n} est libre.") for n in range(30)]


def prefix(folder, name, pairs):
    for language, lines in zip(("en", "fr"), zip(*pairs, strict=True), strict=True):
        write(folder, f"{name}.{language}", "\n".join(lines))
    return folder / name


def test_several_corpora_give_the_folder_of_their_joined_text(tmp_path):
    whole = prefix(tmp_path, "whole", PAIRS)
    parts = [
        write(tmp_path, "a.csv", as_csv([("id", "one", "two"), *((1, *pair) for pair in PAIRS[:10])])),
        write(tmp_path, "b.tmx.gz", WRITERS["memory.tmx"](PAIRS[10:20])),
        prefix(tmp_path, "c", PAIRS[20:]),
    ]
    for name, corpora, flags in (("joined", [whole], ""), ("parts", parts, "--columns one,two")):
        splits = [f"--{split}pref={corpus}" for split in ("train", "valid", "test") for corpus in corpora]
        run("gtrans prepare -s en -t fr --vocab-size 50 --keep-overlap", splits, flags, "--destdir", tmp_path / name)
    assert contents(tmp_path / "parts") == contents(tmp_path / "joined")


def rows(corpora, name, columns=None):
    found = find_sources(corpora, {"train": str(name)}, columns)
    return [list(source.rows()) for splits in found.values() for source in splits["train"]]


def test_several_pairs_come_from_one_memory_or_a_table_each(tmp_path):
    pairs, expected = [("en", "fr"), ("en", "de")], [[("Yes", "Oui")], [("Yes", "Ja")]]
    write(tmp_path, "en-fr.tsv", "Yes\tOui\n")
    write(tmp_path, "de-en.tsv", "Ja\tYes\n")
    assert rows(pairs, tmp_path / "{pair}.tsv") == expected
    assert rows(pairs, write(tmp_path, "all.tmx", as_tmx(unit(de="Ja", en="Yes", fr="Oui")))) == expected
    with pytest.raises(InputError, match="cannot serve several --lang-pairs"):
        rows(pairs, tmp_path / "en-fr.tsv")


@pytest.mark.parametrize(
    ("languages", "name", "columns", "message"),
    [
        (("en", "fr"), "text", "1,2", "--columns has no use"),
        (("en",), "text", "1,2", "--columns has no use"),
        (("en",), "halves.tsv", None, "text in one language is given as the prefix"),
        (("en", "fr"), "halves.tsv", None, "halves.tsv: no line has text on both sides"),
        (("en", "fr"), "pipe.tsv", None, "pipe.tsv is a pipe"),
        (("en", "fr"), "lost.tsv", None, "no file .*lost.tsv$"),
    ],
)
def test_a_corpus_that_cannot_be_prepared_is_refused(tmp_path, languages, name, columns, message):
    prefix(tmp_path, "text", PAIRS)
    write(tmp_path, "halves.tsv", "a\t\n\tb\n")
    os.mkfifo(tmp_path / "pipe.tsv")
    with pytest.raises(InputError, match=message):
        rows([languages], tmp_path / name, columns)
