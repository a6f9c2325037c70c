"""The shell recipes, with the model and the training cut down."""

import gzip
import hashlib
import json
import math
import re
import shutil
import sys

import pytest
from support.commands import GRU, ROOT, SMALL
from support.recipes import (
    EXAMPLES,
    assert_score_is_true,
    assert_translated,
    library,
    lines,
    recipe,
    refusal,
    updates_of,
)

from gtrans_plugin import Scorer
from gtrans_plugin.store.checkpoint import TRAINING_TASK, model_flags, read_checkpoint
from gtrans_plugin.text.conll import read_conll

pytestmark = pytest.mark.slow

BRIEF = "--fp32 --max-update 1"
SHORT_OUTPUT = "--max-target-positions 40"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def architecture(save_dir):
    return model_flags(read_checkpoint(save_dir / "checkpoint_last.pt"))["arch"]


def test_the_quickstart_in_real_interpreters(tmp_path):
    flags = [SMALL, "--fp32 --lr 1e-2 --max-update 200"]
    result = recipe("quickstart", "demo", *flags, cwd=tmp_path, GTRANS_VENV=sys.prefix)
    run = tmp_path / "my runs/demo"
    # It could not score this much with the lines out of order.
    assert assert_score_is_true(result, run / "test.en", run / "text/test.en") > 15
    assert "generated" in result.stdout and result.stdout.count("translation: ") == 3
    assert architecture(run / "checkpoints") == "gtrans_v2_tiny"
    assert re.search("^fairseq-train .* --arch gtrans_v2_tiny .*^fairseq-generate ", result.stderr, re.M | re.S)


def test_no_recipe_imports_the_package():
    for path in EXAMPLES.rglob("*"):
        if path.suffix in (".sh", ".py") and path.name != "__init__.py":  # that is a plugin, and no recipe
            assert not re.search(r"(import|from) gtrans_", path.read_text("utf-8")), path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("--lr 1 --save-dir my-group", "gtrans_v2_tiny"), ("--lr 1 --group-loss mixture", "gtrans_tiny")],
)
def test_only_a_flag_of_the_papers_form_chooses_that_form(tmp_path, flags, expected):
    assert library('tiny_gtrans "$@"', flags, cwd=tmp_path).stdout == f"{expected}\n"


@pytest.fixture
def corpus(text, tmp_path):
    """A small corpus in the test's folder, as the arguments of own_data.sh."""
    for split, count in (("train", 300), ("valid", 10), ("test", 8)):
        for side in ("de", "en"):
            (tmp_path / f"{split}.{side}").write_text(
                "\n".join(lines(text / f"{split}.{side}")[:count]) + "\n", "utf-8"
            )
    return "de en train valid test"


def test_own_data_trains_v2_and_resumes_only_with_the_same_text(corpus, tmp_path):
    out, options = tmp_path / "out put", {"cwd": tmp_path, "VOCAB_SIZE": "400"}
    failed = refusal("own_data", corpus, [out.name], "--encoder-layers 0", cwd=tmp_path, VOCAB_SIZE="390")
    assert "--encoder-layers" in failed.splitlines()[-2]  # nothing has trained, so the inputs may still change
    result = recipe("own_data", corpus, [out.name], SMALL, SHORT_OUTPUT, BRIEF, **options)
    assert architecture(out / "checkpoints") == "gtrans_v2_tiny"
    assert_translated(out / "test.en", out / "data", out / "checkpoints/checkpoint_best.pt", tmp_path / "test.de")
    assert_score_is_true(result, out / "test.en", tmp_path / "test.en")

    before, english = contents(out), (tmp_path / "train.en").read_bytes()
    assert "another --validpref;" in refusal("own_data", "de en train test test", [out.name], **options)
    assert "another --vocab-size;" in refusal("own_data", corpus, [out.name], cwd=tmp_path)
    (tmp_path / "train.en").write_bytes(english.replace(b"dog", b"cat", 1))
    assert "another --trainpref;" in refusal("own_data", corpus, [out.name], **options)
    assert contents(out) == before

    (tmp_path / "train.de").rename(tmp_path / "moved.de")
    (tmp_path / "moved.en.gz").write_bytes(gzip.compress(english))
    recipe("own_data", "de en moved valid test", [out.name], "--max-update 2", **options)
    assert updates_of(out / "checkpoints") == [1, 2]


def test_a_run_with_other_settings_and_no_records_resumes_as_it_began(corpus, tmp_path):
    out, options = tmp_path / "out", {"cwd": tmp_path, "VOCAB_SIZE": "400"}
    recipe(
        "own_data", corpus, "out --arch gtrans_tiny --optimizer muon --lr 1e-4", SMALL, SHORT_OUTPUT, BRIEF, **options
    )
    for record in (".recipe", "data.inputs", "data.log"):
        (out / record).unlink()
    data = contents(out / "data")
    recipe("own_data", corpus, "out --max-update 2", **options)
    settings = read_checkpoint(out / "checkpoints/checkpoint_last.pt")["cfg"]
    assert (settings["model"].arch, settings["optimizer"]["_name"]) == ("gtrans_tiny", "muon")
    assert settings["optimization"]["lr"] == [1e-4] and updates_of(out / "checkpoints") == [1, 2]
    assert contents(out / "data") == data


@pytest.mark.parametrize(
    ("name", "arguments", "mine", "message"),
    [
        ("own_data", "de en train valid test .", "notes", "is also an input"),
        ("own_data", "de en train valid test out", "out/test.en", "would be overwritten"),
        ("own_data", "de en train valid test out", "out/data/train.de-en.de.idx", "would be overwritten"),
        ("own_data", "de en train valid test out", "out/checkpoints/checkpoint_best.pt", "would be overwritten"),
        ("own_data", "de en train valid test out", "out/run.json", "is a run of gtrans train"),
        ("deep", "admin de en train valid test out", "out/transformer.pt", "would be overwritten"),
        ("bart_pretrain", "en train valid out", "out/model/model.pt", "would be overwritten"),
        ("phrase_table", "train.de out", "out/text/train.source", "would be overwritten"),
        ("phrase_table", "out/scored.phrase-table.gz out", "out/scored.phrase-table.gz", "is also an input"),
        ("gru", "", "my runs/gru/text/train.de", "is not the published file"),
    ],
)
def test_a_users_file_is_never_overwritten(corpus, tmp_path, name, arguments, mine, message):
    (tmp_path / mine).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / mine).write_text("mine")
    before = contents(tmp_path)
    assert message in refusal(name, arguments, cwd=tmp_path, GTRANS_DATA=str(tmp_path))
    assert contents(tmp_path) == before


def test_own_data_tunes_with_the_models_vocabulary_and_scores_only_unseen_text(corpus, data, checkpoint, tmp_path):
    flags = [f"--finetune-from-model {checkpoint}", BRIEF]
    result = recipe("own_data", corpus, "tuned", *flags, cwd=tmp_path)
    assert assert_score_is_true(result, tmp_path / "tuned/test.en", tmp_path / "test.en") > 15
    assert lines(tmp_path / "tuned/data/dict.en.txt") == lines(data / "dict.en.txt")
    for side in ("de", "en"):
        (tmp_path / f"seen.{side}").write_text("\n".join(lines(tmp_path / f"train.{side}")[:4]), "utf-8")
    result = recipe("own_data", "de en train valid seen leaky", *flags, cwd=tmp_path)
    assert "BLEU" not in result.stdout and "was trained on sentences of the test set" in result.stderr


@pytest.mark.parametrize(("model", "optimizer"), [("admin", "radam"), ("gtrans", "fused_adam")])
def test_deep(corpus, tmp_path, model, optimizer):
    flags = [SMALL, BRIEF, SHORT_OUTPUT, "--decoder-layers 7 --update-freq 1"]
    result = recipe("deep", model, corpus, "out", *flags, cwd=tmp_path, VOCAB_SIZE="400")
    out = tmp_path / "out"
    checkpoint = out / "checkpoints/checkpoint_best.pt"
    assert_translated(out / "test.en", out / "data", checkpoint, tmp_path / "test.de")
    assert_score_is_true(result, out / "test.en", tmp_path / "test.en")
    assert architecture(out / "checkpoints") == f"{model}_deep"
    assert read_checkpoint(checkpoint)["cfg"]["optimizer"]["_name"] == optimizer
    assert (out / "transformer.pt").exists() == (model == "admin")


def fetch(folder, url):
    return library("fetch_multi30k text", cwd=folder, GTRANS_DATA="", MULTI30K_URL=url)


def test_multi30k_downloads(real_data, tmp_path):
    assert fetch(tmp_path, (real_data / "multi30k/raw").resolve().as_uri()).returncode == 0
    assert (tmp_path / "text/train.de").read_bytes().count(b"\n") == 29_000


def test_a_wrong_download_is_refused(tmp_path):
    (tmp_path / "train.de.gz").write_bytes(gzip.compress(b"something else\n"))
    assert "sha256 differs" in fetch(tmp_path, tmp_path.as_uri()).stderr
    assert not (tmp_path / "text/train.de").exists()


@pytest.fixture
def copy(tmp_path):
    """A copy of examples/, in which a test may list the checksums of a smaller corpus."""
    shutil.copytree(EXAMPLES, folder := tmp_path / "checkout/examples")
    (folder.parent / "gtrans_plugin").symlink_to(ROOT / "gtrans_plugin")
    return folder


@pytest.fixture
def on_small_multi30k(copy, text, tmp_path):
    """Runs a recipe of Multi30k on a generated corpus, with a vocabulary that fits it."""
    for path in copy.rglob("*.sh"):
        path.write_text(re.sub(r"--vocab-size \d+", "--vocab-size 200", path.read_text("utf-8")), "utf-8")
    splits = {"train": ("train", 100), "val": ("valid", 6), "test_2016_flickr": ("test", 6)}
    for folder, sums in (("raw", "multi30k.sha256"), ("tok", "multi30k-tok.sha256")):
        (corpus := tmp_path / "corpora/multi30k" / folder).mkdir(parents=True)
        listing = ""
        for name in (line.split()[1] for line in lines(copy / sums)):
            split, count = splits[name.partition(".")[0]]
            content = "\n".join(lines(text / f"{split}.{'en' if name.endswith('en') else 'de'}")[:count]) + "\n"
            (corpus / name).write_text(content, "utf-8")
            listing += f"{hashlib.sha256(content.encode()).hexdigest()}  {name}\n"
        (copy / sums).write_text(listing)

    def run(name, *arguments, **env):
        return recipe(copy / name, *arguments, cwd=tmp_path, GTRANS_DATA=str(tmp_path / "corpora"), **env)

    return run


def test_multilingual_trains_v2(on_small_multi30k, tmp_path):
    result = on_small_multi30k("multilingual", "gtrans", SMALL, SHORT_OUTPUT, BRIEF, LANG_PAIRS="de-en,en-de")
    run = tmp_path / "my runs/multilingual-gtrans"
    assert architecture(run / "checkpoints") == "gtrans_v2_tiny"
    for source, target in (("de", "en"), ("en", "de")):
        assert_score_is_true(result, run / f"test.{source}-{target}", run / f"text/test_2016_flickr.{target}")


def test_the_record_adds_r_drop_to_the_run_that_it_began(on_small_multi30k, tmp_path):
    flags = SMALL, SHORT_OUTPUT, "--fp32 --validate-interval 24 --save-interval 24 --max-tokens 9000"
    result = on_small_multi30k("record", *flags)
    run = tmp_path / "my runs/record"
    stages = [read_checkpoint(run / f"checkpoints/checkpoint{epoch}.pt") for epoch in (24, 48)]
    assert [one["cfg"]["criterion"]["rdrop_alpha"] for one in stages] == [0, 3]
    assert [one[TRAINING_TASK]["both_directions"] for one in stages] == [0.9, 0]
    assert stages[1]["cfg"]["optimizer"]["_name"] == "muon"
    assert_score_is_true(result, run / "test.de", run / "text/test_2016_flickr.lc.norm.tok.de", tokenize="none")
    for kept in run.glob("checkpoints/checkpoint[0-9]*.pt"):
        kept.unlink()
    assert on_small_multi30k("record", *flags).stderr.count("Training on") == 1


def test_the_character_translator_may_be_recurrent(on_small_multi30k, tmp_path):
    result = on_small_multi30k("bytenet", "characters --recurrent both --inner-dim 4 --embed-ngrams 2", BRIEF)
    run = tmp_path / "my runs/bytenet-characters"
    assert_score_is_true(result, run / "test.en", run / "text/test_2016_flickr.en")


def test_a_language_models_printed_bits_are_its_own(on_small_multi30k, tmp_path):
    result = on_small_multi30k("language_model", "bytenet --inner-dim 4 --decoder-layers 1 --embed-ngrams 2", BRIEF)
    run = tmp_path / "my runs/lm-bytenet"
    test = lines(run / "text/test_2016_flickr.en")
    log_prob = sum(Scorer(run / "data", run / "checkpoints/checkpoint_best.pt").log_probs(test))
    bits = -log_prob / math.log(2) / sum(len(line) + 1 for line in test)
    assert float(re.search(r"Loss \(base 2\): ([\d.]+)", result.stdout)[1]) == pytest.approx(bits, abs=0.02)


def test_phrase_table(real_data, tmp_path):
    entries = lines(real_data / "phrase-table/fr-en.phrase-table.gz")[::20]
    (table := tmp_path / "table.gz").write_bytes(gzip.compress("\n".join(entries).encode()))
    out, options = tmp_path / "out put", {"cwd": tmp_path, "VOCAB_SIZE": "300"}
    recipe("phrase_table", table, [out.name], GRU, BRIEF, **options)
    assert [line.rsplit(" ", 2)[0] for line in lines(out / "scored.phrase-table.gz")] == entries
    train, test = (set(lines(out / f"text/{split}.source")) for split in ("train", "test"))
    assert test and not train & test
    before = contents(out)
    table.write_bytes(gzip.compress("\n".join(entries[1:]).encode()))
    assert "another TABLE;" in refusal("phrase_table", table, [out.name], **options) and contents(out) == before


def test_a_bad_phrase_table_is_named_with_its_line(tmp_path):
    (tmp_path / "table").write_text("a ||| b ||| 1\n\nc ||| d\n")
    assert "table, line 3: " in refusal("phrase_table", "table out", cwd=tmp_path)


@pytest.fixture(scope="session")
def pretrained(once, text):
    """The model folder of a BART from bart_pretrain.sh."""

    def build(folder):
        folder.mkdir(exist_ok=True)
        recipe("bart_pretrain", "en", text / "valid", text / "test", "bart", SMALL, BRIEF, cwd=folder, VOCAB_SIZE="200")

    return once("bart from the recipe", build) / "bart/model"


@pytest.fixture
def with_bart(copy, real_data, pretrained, tmp_path):
    """Runs a recipe that fine-tunes BART, on the first lines of its real training and held-out files."""

    def run(name, corpus, counts, *flags, **env):
        (folder := tmp_path / "corpora" / corpus).mkdir(parents=True)
        listing = ""
        for published, file in map(str.split, lines(copy / f"{corpus}.sha256")):
            (path,) = (real_data / corpus).glob(f"{file}*")
            whole = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            assert hashlib.sha256(whole).hexdigest() == published
            limit = counts[0] if "train" in file else counts[1]
            (folder / file).write_bytes(start := b"".join(whole.splitlines(keepends=True)[:limit]))
            listing += f"{hashlib.sha256(start).hexdigest()}  {file}\n"
        (copy / f"{corpus}.sha256").write_text(listing)
        arguments = [pretrained, "--arch bart_tiny", SMALL, BRIEF, *flags]
        return recipe(copy / name, *arguments, cwd=tmp_path, GTRANS_DATA=str(folder.parent), **env).stdout

    return run


def printed_scores(output, system):
    return [
        float(value)
        for line in re.findall(f"^{system}: (.*)", output, re.M)
        for value in re.findall(r" (-?[\d.]+)", line)
    ]


def test_bart_classifies(with_bart, tmp_path):
    metrics = pytest.importorskip("sklearn.metrics")
    output, run = with_bart("bart_classify", "cola", (200, 100)), tmp_path / "my runs/cola"
    truth = [line.split()[1] for line in lines(run / "corpus/in_domain_dev.tsv")]
    for system, labels in (("BART", lines(run / "test.labels")), ("the commonest label", ["1"] * len(truth))):
        expected = [metrics.matthews_corrcoef(truth, labels), 100 * metrics.accuracy_score(truth, labels)]
        assert printed_scores(output, system) == pytest.approx(expected, abs=0.006)
    train, valid, test = (set(lines(run / f"text/{split}.source")) for split in ("train", "valid", "test"))
    assert not train & (valid | test)


def test_bart_tags(with_bart, tmp_path):
    metrics = pytest.importorskip("seqeval.metrics")
    output, run, expected = (
        with_bart("bart_tag", "wnut17", (6000, 400), "--max-tokens 1024"),
        tmp_path / "my runs/wnut17",
        [],
    )
    for split in ("valid", "test"):
        truth, found = ([one.labels for one in read_conll(folder / f"{split}.conll")] for folder in (run / "data", run))
        scorers = (metrics.f1_score, metrics.precision_score, metrics.recall_score)
        expected += [100 * score(truth, found, zero_division=0) for score in scorers]
    assert printed_scores(output, "BART") == pytest.approx(expected, abs=0.006)


def test_bart_summarises(with_bart, tmp_path):
    rouge = pytest.importorskip("rouge_score.rouge_scorer")
    output, run = with_bart("bart_summarise", "scitldr", (40, 4), SUMMARIES="2"), tmp_path / "my runs/scitldr"
    search = {"beam": 4, "max_len_b": 60, "no_repeat_ngram_size": 3, "copy_spans": False, "split_sentences": False}
    assert_translated(
        run / "summaries", run / "data", run / "checkpoints/checkpoint_best.pt", run / "test.source", **search
    )
    scorer = rouge.RougeScorer(kinds := ["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    papers = [json.loads(line) for line in lines(run / "corpus/dev.jsonl")[:2]]
    for system, found in (
        ("BART", lines(run / "summaries")),
        ("the first sentence", [one["source"][0] for one in papers]),
    ):
        each = [scorer.score(paper["target"][0], line) for paper, line in zip(papers, found, strict=True)]
        expected = [50 * sum(one[kind].fmeasure for one in each) for kind in kinds]
        assert printed_scores(output, system) == pytest.approx(expected, abs=0.006)


def test_bart_translates(on_small_multi30k, pretrained, tmp_path):
    result = on_small_multi30k(
        "bart_translation", "tuned", pretrained, SMALL.replace("--share-all-embeddings", ""), BRIEF
    )
    run = tmp_path / "my runs/bart-tuned"
    assert_score_is_true(result, run / "test.en", run / "text/test_2016_flickr.en")


def test_the_real_barts_peer_from_scratch_trains_for_as_long(on_small_multi30k, pretrained, tmp_path):
    narrow = "--source-layers 1 --source-embed-dim 16 --source-ffn-embed-dim 16 --fp32"
    narrow += " --encoder-attention-heads 4 --decoder-attention-heads 4"
    on_small_multi30k(
        "bart_base_translation", pretrained, narrow, SMALL.replace("--share-all-embeddings", ""), UPDATES="2"
    )
    run = tmp_path / "my runs/bart-base-translation"
    first, second = (read_checkpoint(run / start / "checkpoint_last.pt") for start in ("pretrained", "scratch"))
    seconds = first["extra_state"]["previous_training_time"]
    assert 3600 * second["cfg"]["optimization"]["stop_time_hours"] == pytest.approx(seconds, abs=max(2, seconds))
