"""The papers' recipes on stand-in archives in the real layouts. Only the width and the length of training are cut."""

import gzip
import re
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT, run
from support.published import make_xlmr
from support.recipes import assert_score_is_true, assert_translated, lines, shell

from gtrans_plugin.store.checkpoint import read_checkpoint

pytestmark = pytest.mark.slow

PAPERS = ROOT / "examples/papers"
BRIEF = "--fp32 --max-update 1 --update-freq 1 --no-epoch-checkpoints --no-last-checkpoints"
NARROW = f"--encoder-embed-dim 16 --encoder-ffn-embed-dim 16 --max-target-positions 32 {BRIEF}"
WMT14_SEARCH = {
    "gtrans": {"beam": 8, "lenpen": 0, "no_repeat_ngram_size": 4},
    "admin": {"beam": 4, "lenpen": 0.6},
    "bytenet": {"beam": 12, "lenpen": 0, "max_len_a": 1.5, "max_len_b": 50},
}


@pytest.fixture
def stand_in(text, tmp_path):
    """Writes an archive whose files hold generated English if they are named so, and German if not."""

    def archive(name, files):
        tree = tmp_path / "trees" / name
        for file in files:
            language = "en" if re.search(r"\.en(\.\w+)?$", file) else "de"
            is_held_out = re.search("dev|tst|test", file)
            rows = lines(text / f"test.{language}")[:2] if is_held_out else lines(text / f"train.{language}")[:100]
            if file.endswith((".xml", ".sgm")):
                rows = ["<doc>", *(f'<seg id="{n}"> {row} </seg>' for n, row in enumerate(rows)), "</doc>"]
            elif "train.tags" in file:
                rows = ["<url>talk</url>", *rows]
            content = "".join(f"{row}\n" for row in rows).encode()
            (tree / file).parent.mkdir(parents=True, exist_ok=True)
            (tree / file).write_bytes(gzip.compress(content) if file.endswith(".gz") else content)
        kind = {"zip": "zip", "tar": "tar"}.get(name.rpartition(".")[2], "gztar")
        (tmp_path / "my runs/archives").mkdir(parents=True, exist_ok=True)
        shutil.move(shutil.make_archive(tmp_path / "made", kind, tree), tmp_path / "my runs/archives" / name)

    return archive


def sides(*patterns, languages=("de", "en")):
    return [pattern.format(language) for pattern in patterns for language in languages]


def recipe(name, *arguments, cwd, **env):
    result = shell(PAPERS / f"{name}.sh", *arguments, cwd=cwd, VOCAB_SIZE="300", **env)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


def settings(folder):
    return read_checkpoint(folder / "checkpoint_best.pt")["cfg"]


def test_iwslt14(stand_in, tmp_path):
    pytest.importorskip("sacremoses")
    sets = ["TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012"]
    stand_in("de-en.tgz", sides("de-en/train.tags.de-en.{}", *(f"de-en/IWSLT14.{one}.de-en.{{}}.xml" for one in sets)))
    result = recipe("iwslt14", "pre-ln", NARROW, cwd=tmp_path)
    folder = tmp_path / "my runs/iwslt14"
    files = ("pre-ln/test.en", "data", "pre-ln/checkpoint_best.pt", "text/test.de")
    assert_translated(*(folder / name for name in files), beam=8)
    assert_score_is_true(result, folder / "pre-ln/test.en", folder / "text/test.en", tokenize="none")
    assert len(lines(folder / "pre-ln/test.en")) == 10
    assert (folder / "text/valid.de").read_text().islower()
    assert (folder / "text/test.en").read_text().endswith(" .\n") and "|tok:none|" in result.stdout
    assert "fairseq's have 160239 7283 6750" in result.stderr
    assert settings(folder / "pre-ln")["model"].residual == "pre"


@pytest.mark.parametrize(
    ("language", "model", "flags", "expected"),
    [
        ("de", "gtrans", NARROW, {"encoder_layers": 60, "decoder_layers": 36, "decoder_group_type": "dense"}),
        ("fr", "admin", NARROW, {"admin_init": "profile", "warmup_updates": 8000, "attention_dropout": 0.1}),
        ("de", "bytenet", f"--inner-dim 4 {BRIEF}", {"encoder_layers": 30, "label_smoothing": 0}),
    ],
    ids=["gtrans", "admin", "bytenet"],
)
def test_wmt14(stand_in, tmp_path, language, model, flags, expected):
    archives = {
        "training-parallel-europarl-v7.tgz": f"training/europarl-v7.{language}-en.{{}}",
        "training-parallel-commoncrawl.tgz": f"commoncrawl.{language}-en.{{}}",
        "training-parallel-nc-v9.tgz": f"training/news-commentary-v9.{language}-en.{{}}",
        "training-parallel-un.tgz": "un/undoc.2000.fr-en.{}",
        "training-giga-fren.tar": "giga-fren.release2.fixed.{}.gz",
        "dev.tgz": "dev/newstest2013.{}",
    }
    for name, pattern in archives.items():
        stand_in(name, sides(pattern, languages=("en", language)))
    stand_in(
        "test-full.tgz", [f"test-full/newstest2014-{language}en-{end}.sgm" for end in ("src.en", f"ref.{language}")]
    )
    result = recipe("wmt14", language, model, flags, cwd=tmp_path)
    folder = tmp_path / f"my runs/wmt14-en-{language}"
    data = "characters" if model == "bytenet" else "data"
    files = (f"{model}/test.{language}", data, f"{model}/checkpoint_best.pt", "text/test.en")
    assert_translated(*(folder / name for name in files), **WMT14_SEARCH[model])
    assert_score_is_true(result, folder / files[0], folder / f"text/test.{language}")
    stored = vars(settings(folder / model)["model"])
    assert {name: stored[name] for name in expected} == expected


def assert_directions_scored(result, run, other, tokenizer):
    """Returns the BLEU into English, and out of it."""
    references = {side: next(run.parent.glob(f"data/test.*.{side}.txt")) for side in (other, "en")}
    return (
        assert_score_is_true(result, run / f"test.{other}-en", references["en"]),
        assert_score_is_true(result, run / f"test.en-{other}", references[other], tokenize=tokenizer),
    )


def means(result):
    return {
        label: float(mean) for label, mean in re.findall(r"^mean BLEU ?(.*) ([\d.]+)$", result.stdout, re.MULTILINE)
    }


def test_iwslt17(stand_in, tmp_path):
    names = ["train.tags.nl-en.{}", "IWSLT17.TED.dev2010.nl-en.{}.xml"]
    files = sides(*(f"DeEnItNlRo-DeEnItNlRo/{name}" for name in names), languages=("nl", "en"))
    stand_in("DeEnItNlRo-DeEnItNlRo.zip", files)
    assert "or set TEST_SET=tst2010" in shell(PAPERS / "iwslt17.sh", "gtrans", cwd=tmp_path).stderr

    for source, target in (("nl", "en"), ("en", "nl")):
        pair = f"{source}-{target}"
        stand_in(f"{pair}.tgz", [f"{pair}/IWSLT17.TED.tst2017.mltlng.{pair}.{source}.xml"])
        (inside := tmp_path / f"outer/2017-01-mted-test/texts/{source}/{target}").mkdir(parents=True)
        shutil.move(tmp_path / f"my runs/archives/{pair}.tgz", inside)
    outer = shutil.make_archive(tmp_path / "made", "gztar", tmp_path / "outer")
    shutil.move(outer, tmp_path / "my runs/archives/2017-01-mted-test.tgz")
    result = recipe("iwslt17", "gtrans", NARROW, cwd=tmp_path, LANGUAGES="nl")
    scores = assert_directions_scored(result, tmp_path / "my runs/iwslt17/gtrans", "nl", "13a")
    assert means(result) == {"": pytest.approx(sum(scores) / 2, abs=0.011)}
    other = shell(
        PAPERS / "iwslt17.sh", "admin", NARROW, cwd=tmp_path, LANGUAGES="nl it", TEST_SET="tst2010", VOCAB_SIZE="300"
    )
    assert other.returncode == 1 and "another LANGUAGES and TEST_SET;" in other.stderr


def test_opus100_takes_the_languages_that_have_a_test_set(stand_in, text, tmp_path):
    folder = "opus-100-corpus/v1.0/supervised"
    files = sides(
        *(f"{folder}/en-zh/opus.en-zh-{split}.{{}}" for split in ("train", "dev", "test")), languages=("en", "zh")
    )
    stand_in(
        "opus-100-corpus-v1.0.tar.gz", files + sides(f"{folder}/an-en/opus.an-en-train.{{}}", languages=("an", "en"))
    )
    make_xlmr(text, tmp_path / "original")
    run("gtrans import", tmp_path / "original", "--output", tmp_path / "xlmr")
    result = recipe("opus100", "gtrans xlmr", BRIEF, cwd=tmp_path)
    into, out_of = assert_directions_scored(result, tmp_path / "my runs/opus100/gtrans", "zh", "zh")
    assert means(result) == pytest.approx({"into English": into, "out of English": out_of}, abs=0.006)
    assert "|tok:zh|" in result.stdout
    assert settings(tmp_path / "my runs/opus100/gtrans")["model"].interleaved_decoder


def test_a_mean_takes_the_scores_whose_heading_matches(tmp_path):
    table = "{}\n  BLEU  chrF  system\n  {}  90.00  a file\n\n  0-9  words\n  55.00  a file\n\nBLEU|nrefs:1\n"
    scores = "".join(table.format(*one) for one in (("de-en", 10), ("en-de", 7), ("fr-en", 20)))
    command = ["bash", "-c", "source \"$0\"; with_mean '-en$' into | with_mean '^en-' from", PAPERS / "lib.sh"]
    printed = subprocess.run(command, input=scores, capture_output=True, text=True, check=True).stdout
    assert printed == f"{scores}into 15.00\nfrom 7.00\n"


def test_nist(text, tmp_path):
    names = {"train.zh": "train.de", "train.en": "train.en", "mt06.zh": "valid.de"}
    names |= {f"mt06.en{number}": "valid.en" for number in range(4)}
    names |= {"mt03.zh": "test.de"} | {f"mt03.en{number}": "test.en" for number in range(3)}
    for name, original in names.items():
        (tmp_path / name).write_text("\n".join(lines(text / original)[: 200 if "train" in name else 4]) + "\n", "utf-8")
    assert "no file ./mt03.en3" in shell(PAPERS / "nist.sh", "gtrans .", cwd=tmp_path).stderr
    shutil.copy(tmp_path / "mt03.en0", tmp_path / "mt03.en3")
    for side, name in (("zh", "mt03.zh"), ("en", "mt03.en0")):
        with (tmp_path / f"train.{side}").open("a", encoding="utf-8") as train:
            print(lines(tmp_path / name)[0], file=train)
    result, folder = recipe("nist", "gtrans .", NARROW, cwd=tmp_path), tmp_path / "my runs/nist"
    references = [tmp_path / f"mt03.en{number}" for number in range(4)]
    score = assert_score_is_true(result, folder / "gtrans/mt03.en", *references, lowercase=True)
    assert result.stdout.endswith(f"mean BLEU {score:.2f}\n") and "nrefs:4|case:lc" in result.stdout
    assert "train: 200 pairs" in result.stdout and lines(folder / "text/mt06.en") == lines(tmp_path / "mt06.en0")
    shutil.copy(tmp_path / "mt06.zh", tmp_path / "mt03.zh")
    assert "another FOLDER;" in shell(PAPERS / "nist.sh", "gtrans .", cwd=tmp_path, VOCAB_SIZE="300").stderr


def test_a_damaged_archive_is_named(tmp_path):
    (tmp_path / "de-en.tgz").write_text("half a download")
    result = shell(PAPERS / "iwslt14.sh", "gtrans", cwd=tmp_path, GTRANS_ARCHIVES=".")
    assert result.returncode == 1 and "cannot extract ./de-en.tgz" in result.stderr


def join(folder, files, *flags):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    command = [sys.executable, PAPERS / "corpus.py", "out", "de", "en", *files, *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_markup_goes_and_its_entities_become_text(tmp_path):
    talks = b'<doc docid="1">\n  <title>Titel</title>\n<3 Hund\n</doc>\n'
    segments = b'\xef\xbb\xbf<seg id="1"> A &amp; B </seg>\r\n<p>\r\n'
    join(tmp_path, {"train.tags.de": talks, "a.en.sgm": segments})
    assert [(tmp_path / f"out.{side}").read_text() for side in ("de", "en")] == ["<3 Hund\n", "A & B\n"]


def test_fairseqs_iwslt14_keeps_titles_and_measures_tokens(tmp_path):
    pytest.importorskip("sacremoses")
    german = b"<url>u</url>\n<talkid>1</talkid>\n<title>Der Titel</title>\nJa, ja, ja!\nSo ist es.\n"
    english = b"<url>u</url>\n<talkid>1</talkid>\n<title>The Title</title>\nYes yes yes\nThat's it.\n"
    join(tmp_path, {"train.tags.de": german, "train.tags.en": english}, "--like-fairseq", "--clean", "--lowercase")
    assert (tmp_path / "out.en").read_text() == "the title\nthat &apos;s it .\n"


def test_cleaning_keeps_the_pairs_aligned(tmp_path):
    german = b"eins\rEINS\nzw\xffei\n\nvier\nf\0nf\nsechs\nsieben\n"
    english = b"one ONE\ntwo\nthree\nfour words are many\nfive\nsix\nseven\n"
    join(tmp_path, {"a": german, "b": english}, "--clean", "--lowercase", "--hold-out", "2", "held")
    written = [(tmp_path / name).read_text() for name in ("out.de", "out.en", "held.de", "held.en")]
    assert written == ["eins eins\nsieben\n", "one one\nseven\n", "sechs\n", "six\n"]


def test_blank_lines_at_the_end_of_one_file_are_dropped(tmp_path):
    assert join(tmp_path, {"a": b"x\n\n \r\n", "b": b"y"}).returncode == 0
    assert [(tmp_path / f"out.{side}").read_text() for side in ("de", "en")] == ["x\n", "y\n"]


def test_uneven_files_are_named(tmp_path):
    assert (
        join(tmp_path, {"a": b"x\n", "b": b"x\ny\n"}).stderr == "error: a and b have different numbers of sentences\n"
    )
