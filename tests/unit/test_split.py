"""Cleaning a corpus and splitting it."""

import csv
import re
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtrans_plugin import InputError
from gtrans_plugin.corpus.seen import Seen
from gtrans_plugin.corpus.split import SPLITS, write_splits
from gtrans_plugin.text.lines import read_lines

EN_FR = ("en", "fr")


def corpus(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return str(path)


def numbered(count, start=0):
    return [(f"Room {n} is free.", f"La chambre {n} est libre.") for n in range(start, start + count)]


def written(folder, split):
    return list(zip(*(read_lines(folder / f"{split}.{language}") for language in EN_FR), strict=True))


def dropped(folder):
    with (folder / "dropped.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, csv.excel_tab))[1:]


def assert_no_leak(folder):
    train, valid, test = (
        {"".join(filter(str.isalnum, side.lower())) for pair in written(folder, split) for side in pair}
        for split in SPLITS
    )
    assert valid and test and not (train & valid or train & test or valid & test)


def test_each_dropped_pair_is_counted_and_listed_with_its_origin(tmp_path):
    long = "Cette phrase est bien trop longue pour être la traduction de deux mots."
    bad = [numbered(1)[0], ("Tom is not here!", "tom is not here !"), ('"Alone', ""), ("=1+1", long)]
    first, second = corpus(tmp_path / "a.tsv", numbered(100)), corpus(tmp_path / "b.tsv", bad)
    report = write_splits([first, second], EN_FR, tmp_path / "out")
    assert dropped(tmp_path / "out") == [
        ["duplicate", second, "1", *bad[0]],
        ["untranslated", second, "2", *bad[1]],
        ["empty", second, "3", *bad[2]],
        ["length ratio", second, "4", "'=1+1", long],
    ]
    assert report.lines() == [
        "pairs: 92 train, 4 valid, 4 test",
        "dropped: 1 empty, 1 untranslated, 1 duplicate, 1 length ratio (listed in dropped.tsv)",
    ]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(20, 50), st.sampled_from(["", ".", " !", "…"])), max_size=80))
def test_nothing_is_lost_and_nothing_leaks(tmp_path_factory, rows):
    folder = tmp_path_factory.getbasetemp() / "leaks"
    pairs = numbered(6) + [(f"Line {source}{end}", f"line {target}") for source, target, end in rows]
    report = write_splits([corpus(folder.with_suffix(".tsv"), pairs)], EN_FR, folder)
    kept = {split: written(folder, split) for split in SPLITS}
    assert Counter(sum(kept.values(), [tuple(row[3:]) for row in dropped(folder)])) == Counter(pairs)
    assert report.pairs == {split: len(kept[split]) for split in SPLITS}
    assert +Counter(report.dropped) == Counter(row[0] for row in dropped(folder))
    assert_no_leak(folder)


def test_the_held_out_pairs_depend_on_the_text_alone(tmp_path):
    write_splits([corpus(tmp_path / "a.tsv", numbered(50))], EN_FR, tmp_path / "a")
    write_splits([corpus(tmp_path / "b.tsv", numbered(50)[::-1])], EN_FR, tmp_path / "b")
    assert (
        written(tmp_path / "a", "test") == written(tmp_path / "b", "test")[::-1] == [numbered(50)[n] for n in (17, 19)]
    )


def test_a_given_set_is_kept_and_its_sentences_leave_training(tmp_path):
    own = [("ROOM 1 IS FREE", "Autre."), ("Other.", "La chambre 2 est libre."), ("Tom", "Tom"), ("Tom", "Tom")]
    train, test = corpus(tmp_path / "a.tsv", numbered(50)), corpus(tmp_path / "b.tsv", [*own, ("Alone.", "")])
    report = write_splits([train], EN_FR, tmp_path / "out", test=test)
    assert written(tmp_path / "out", "test") == own
    assert dropped(tmp_path / "out") == [
        ["shares held-out sentence", train, "2", *numbered(3)[1]],
        ["shares held-out sentence", train, "3", *numbered(3)[2]],
        ["empty", test, "5", "Alone.", ""],
    ]
    assert_no_leak(tmp_path / "out")
    assert report.pairs == {"train": 46, "valid": 2, "test": 4} and report.overlap == {"test": 2}
    assert report.lines()[-1].startswith("test: 2 of 4 pairs shared a sentence with the corpus")
    both = write_splits([train], EN_FR, tmp_path / "out", valid=corpus(tmp_path / "c.tsv", numbered(3, 50)), test=test)
    assert both.pairs["train"] == 48 and both.overlap == {"valid": 0, "test": 2}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (numbered(2), "too few different sentences"),
        ([("Yes.", f"Oui {n}.") for n in range(50)], "too few different sentences"),
        ([("It is the same", "It is the same"), ("a", "")], "no pair is left to train on.*1 empty, 1 untranslated"),
        ([*numbered(50), ("a\tb", "c")], "a.tsv, line 51"),
    ],
)
def test_a_refused_corpus_leaves_no_folder(tmp_path, pairs, message):
    with pytest.raises(InputError, match=message):
        write_splits([corpus(tmp_path / "a.tsv", pairs)], EN_FR, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_input_is_not_overwritten_and_columns_are_not_ignored(tmp_path):
    write_splits([corpus(tmp_path / "a.tsv", numbered(50))], EN_FR, tmp_path)
    with pytest.raises(InputError, match=r"train\.en is an input"):
        write_splits([str(tmp_path / "train")], EN_FR, tmp_path)
    with pytest.raises(InputError, match="--columns has no use"):
        write_splits([str(tmp_path / "train")], EN_FR, tmp_path / "out", columns="1,2")


def test_a_users_own_file_is_never_replaced(tmp_path):
    (tmp_path / "train.en").write_text("My own text.\n")
    with pytest.raises(InputError, match=r"already holds train\.en"):
        write_splits([corpus(tmp_path / "a.tsv", numbered(50))], EN_FR, tmp_path)
    assert (tmp_path / "train.en").read_text() == "My own text.\n"


def test_only_pairs_that_the_starting_model_has_not_seen_are_held_out(tmp_path):
    old, new = numbered(400), numbered(50, 400)
    seen, mixed = Seen().with_sentences(source.upper() for source, _ in old), corpus(tmp_path / "a.tsv", old + new)
    report = write_splits([mixed], EN_FR, tmp_path / "out", seen=seen)
    assert report.pairs == {"train": 446, "valid": 2, "test": 2}
    assert set(written(tmp_path / "out", "valid") + written(tmp_path / "out", "test")) < set(new)

    test = corpus(tmp_path / "b.tsv", old[:3] + new[:2])
    report = write_splits([mixed], EN_FR, tmp_path / "out", test=test, seen=seen)
    assert written(tmp_path / "out", "test") == new[:2] and report.dropped["seen by starting model"] == 3
    with pytest.raises(InputError, match=r"was trained on all of .*c\.tsv"):
        write_splits([mixed], EN_FR, tmp_path / "out", test=corpus(tmp_path / "c.tsv", old[:3]), seen=seen)
    with pytest.raises(InputError, match="0 clean pairs that the starting model has not seen"):
        write_splits([corpus(tmp_path / "d.tsv", old)], EN_FR, tmp_path / "out", seen=seen)


@pytest.mark.slow
def test_tatoeba_is_split_without_a_leak(real_data, tmp_path):
    report = write_splits([str(real_data / "tatoeba-en-fr/fra.txt.gz")], EN_FR, tmp_path)
    assert report.pairs["valid"] == report.pairs["test"] == 1000 and report.pairs["train"] > 139_000
    assert_no_leak(tmp_path)


@pytest.mark.parametrize("languages", [("en", "zh"), ("zh", "en")])
def test_chinese_is_not_too_short(real_data, tmp_path, languages):
    shutil.copy(real_data / "ntrex/newstest2019-src.eng.txt.gz", tmp_path / "news.en.gz")
    shutil.copy(real_data / "ntrex/newstest2019-ref.zho-CN.txt.gz", tmp_path / "news.zh.gz")
    assert write_splits([str(tmp_path / "news")], languages, tmp_path).dropped["length ratio"] == 0


def test_no_held_out_sentence_stays_within_a_training_pair(tmp_path):
    single = [(f"The room {n} is free tonight.", f"La chambre {n} est libre ce soir.") for n in range(100)]
    joined = [tuple(map(" ".join, zip(*single[n : n + 2], strict=True))) for n in range(0, 100, 2)]
    marked = [(f"<p>{source}</p>", f"<p>{target}</p>") for source, target in single]
    train = corpus(tmp_path / "a.tsv", single + joined + marked)
    write_splits([train], EN_FR, tmp_path / "out", trust_corpus=True)
    numbers = [set(re.findall(r"\d+", str(written(tmp_path / "out", split)))) for split in SPLITS]
    assert all(numbers) and sum(map(len, numbers)) == len(set().union(*numbers)) == 100

    test = corpus(tmp_path / "b.tsv", [single[0], joined[1], ("Yes.", "Oui.")])
    report = write_splits([train], EN_FR, tmp_path / "out", valid=test, test=test, trust_corpus=True)
    assert report.dropped["shares held-out sentence"] == 3 + 5 and report.overlap["test"] == 2


def test_a_headline_that_runs_on_into_its_text_is_found(tmp_path):
    headline, text = "Minister resigns after the vote", "She had held the office for a year."
    others = [(f"{headline} was lost.", "Un."), ("A storm closes the harbour", "Deux.")]
    train = corpus(tmp_path / "a.tsv", [*numbered(30), *others, (f"{headline} {text}", "Trois, et encore bien plus.")])
    for source in (headline, text):
        test = corpus(tmp_path / "b.tsv", [(source, "Quatre."), (f"{others[1][0]} No ship can leave.", "Cinq.")])
        write_splits([train], EN_FR, tmp_path / "out", valid=test, test=test, trust_corpus=True)
        assert [row[4] for row in dropped(tmp_path / "out") if "held-out" in row[0]] == [
            "Deux.",
            "Trois, et encore bien plus.",
        ]
