"""The papers' recipes on stand-in archives in the real layouts. Only the width and the length of training are cut."""

import gzip
import re
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT, run
from support.published import make_xlmr

from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.text.lines import read_lines
from recipes.test_recipes import assert_scored, shell

pytestmark = pytest.mark.slow

PAPERS = ROOT / "examples/papers"
BRIEF = "--max-update 1 --update-freq 1 --no-epoch-checkpoints --no-last-checkpoints"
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
            lines = list(read_lines(text / f"train.{language}"))[: 2 if re.search("dev|tst|test", file) else 100]
            if file.endswith((".xml", ".sgm")):
                lines = ["<doc>", *(f'<seg id="{n}"> {line} </seg>' for n, line in enumerate(lines)), "</doc>"]
            elif "train.tags" in file:
                lines = ["<url>talk</url>", *lines]
            content = "".join(f"{line}\n" for line in lines).encode()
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
    files = ("data", "pre-ln/checkpoint_best.pt", "text/test.de", "pre-ln/test.en", "text/test.en")
    assert_scored(result, *(folder / name for name in files), beam=8)
    assert len(list(read_lines(folder / "pre-ln/test.en"))) == 10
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
    files = (data, f"{model}/checkpoint_best.pt", "text/test.en", f"{model}/test.{language}", f"text/test.{language}")
    assert_scored(result, *(folder / name for name in files), **WMT14_SEARCH[model])
    stored = vars(settings(folder / model)["model"])
    assert {name: stored[name] for name in expected} == expected


def directions(result):
    return re.findall(r"^(\w+-\w+)\nBLEU\S+tok:(\w+)", result.stdout, re.MULTILINE)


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
    assert directions(result) == [("nl-en", "13a"), ("en-nl", "13a")] and "\nmean BLEU " in result.stdout
    other = shell(PAPERS / "iwslt17.sh", "admin", NARROW, cwd=tmp_path, LANGUAGES="nl it")
    assert other.returncode == 1 and "was prepared without it-en" in other.stderr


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
    assert directions(result) == [("zh-en", "13a"), ("en-zh", "zh")]
    assert re.findall("mean BLEU (.+) English", result.stdout) == ["into", "out of"]
    assert settings(tmp_path / "my runs/opus100/gtrans")["model"].interleaved_decoder


def test_a_mean_takes_the_scores_whose_heading_matches(tmp_path):
    scores = "de-en\nBLEU|x = 10.0 1/2\nchrF2|x = 90\nen-de\nBLEU|x = 7.0\nfr-en\nBLEU|x = 20.0\n"
    command = ["bash", "-c", "source \"$0\"; with_mean '-en$' into | with_mean '^en-' from", PAPERS / "lib.sh"]
    printed = subprocess.run(command, input=scores, capture_output=True, text=True, check=True).stdout
    assert printed == f"{scores}into 15.00\nfrom 7.00\n"


def test_nist(text, tmp_path):
    names = {"train.zh": "train.de", "train.en": "train.en", "mt06.zh": "valid.de"}
    names |= {f"mt06.en{number}": "valid.en" for number in range(4)}
    names |= {"mt03.zh": "test.de"} | {f"mt03.en{number}": "test.en" for number in range(3)}
    for name, original in names.items():
        shutil.copy(text / original, tmp_path / name)
    assert "no file ./mt03.en3" in shell(PAPERS / "nist.sh", "gtrans .", cwd=tmp_path).stderr
    shutil.copy(text / "test.en", tmp_path / "mt03.en3")
    printed = recipe("nist", "gtrans .", NARROW, cwd=tmp_path).stdout
    score = re.search(r"mt03\nBLEU\|nrefs:4\|case:lc\S+ = (\S+)", printed)[1]
    assert printed.endswith(f"mean BLEU {score}\n")
    assert (tmp_path / "my runs/nist/text/mt06.en").read_text() == (text / "valid.en").read_text()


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
