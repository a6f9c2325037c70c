"""The judging and tuning of the scarce-data benchmark, and the unpacking of its corpora."""

import hashlib
import math
import shutil
import sys

import pytest
from support.commands import ROOT
from support.recipes import library

sys.path.append(str(ROOT))
from benchmarks.quality import scarce
from benchmarks.quality.faithfulness import kept_shares
from benchmarks.store import Store, tables_in


def test_only_names_and_numbers_that_the_reference_keeps_are_counted():
    sources = ["Yesterday Ana met Bo in London. Then 1,200 left.", "Ask Ana, Ana knows all 3 or 7."]
    references = ["Yesterday: Ana i Bo a Londres. Then 1.200.", "Ana, Ana, tres o 7."]
    results = ["Ana i Bob a London. 1200.", "Ana, 3 o 8."]
    assert kept_shares(sources, references, results) == {"names": 50, "numbers": 50}
    assert kept_shares(["no name"], ["cap nom"], ["res"]) == {"names": None, "numbers": None}


@pytest.mark.parametrize(
    ("peak", "found"), [((1e-3, 4096), (1e-3, 4096)), ((4e-3, 2048), (4e-3, 2048)), ((1, 64), (3.2e-2, 512))]
)
def test_a_peer_s_tuning_finds_the_peak_within_its_bounds(peak, found):
    assert scarce.climb(lambda rate, batch: -abs(math.log(rate / peak[0])) - abs(math.log(batch / peak[1]))) == found


def test_the_table_has_a_row_for_each_stored_run_and_none_for_a_trial(tmp_path):
    store = Store(tmp_path / "scarce.json", scarce.TABLES, "a command")
    run = {"corpus": "sorbian", "minutes": 2, "seconds": 117, "BLEU": 1, "chrF": 2}
    run["alone"] = {"names": 60.2, "numbers": None}
    store.put("run: sockeye", run | {"system": "sockeye", "tuned": "0.004, 512 (1)"}, "a CPU")
    store.put("trial: sockeye", {"validation chrF": 3}, "a CPU")
    store.put("run: gtrans", run | {"system": "gtrans", "delivered": {"names": 80, "numbers": None}}, "a CPU")
    scarce.record_table(store)
    assert [row[1:] for row in tables_in(store.path)["scarce"].rows] == [
        ["`gtrans train`", "1.9", "1.00", "2.00", "60 / 80", "", ""],
        ["Sockeye 3.1.34", "1.9", "1.00", "2.00", "60", "", "0.004, 512 (1)"],
    ]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_corpus_is_taken_out_of_its_archive(kind, tmp_path):
    (inner := tmp_path / "tree/inner").mkdir(parents=True)
    (inner / "about.txt").write_bytes(b"About\n")
    (inner / "pairs.txt").write_bytes(text := b"Go.\tVa !\n")
    url, digest = (
        f"file://{shutil.make_archive(tmp_path / 'all', kind, inner.parent)}",
        hashlib.sha256(text).hexdigest(),
    )
    assert (
        library(f"fetch_file any/pairs.txt {url} {digest} got/pairs.txt", cwd=tmp_path, GTRANS_DATA="").returncode == 0
    )
    assert (tmp_path / "got/pairs.txt").read_bytes() == text
    missing = library(f"fetch_file any/other.txt {url} {digest} got/other.txt", cwd=tmp_path, GTRANS_DATA="")
    assert missing.returncode and "no archive that holds other.txt" in missing.stderr
