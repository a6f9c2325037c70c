"""The shell recipes, with the model and the training cut down."""

import gzip
import os
import re
import subprocess
import sys

import pytest
import sacrebleu
import torch
from support.commands import GRU, GTRANS, ROOT, SMALL, words

from gtrans_plugin import Translator
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow


def shell(*parts, cwd, **env):
    settings = {"GTRANS_VENV": sys.prefix, "GTRANS_RUNS": str(cwd / "my runs"), **env}
    return subprocess.run(words("bash", *parts), cwd=cwd, env=os.environ | settings, capture_output=True, text=True)


def bleu(result):
    assert result.returncode == 0, result.stderr[-3000:]
    return float(re.search(r"^BLEU\|nrefs:1\|\S+ = ([\d.]+)", result.stdout, re.MULTILINE)[1])


def assert_scored(result, data, checkpoint, sources, translations, references, **search):
    """A barely trained model's BLEU is near 0 whatever goes wrong, so its translations and its chrF are checked."""
    assert result.returncode == 0, result.stderr[-3000:]
    sources, translations, references = (list(read_lines(path)) for path in (sources, translations, references))
    assert translations == Translator(data, checkpoint, fp16=torch.cuda.is_available(), **search).translate(sources)
    printed = re.search(r"^chrF2\S+ = ([\d.]+)", result.stdout, re.MULTILINE)[1]
    assert printed == f"{sacrebleu.corpus_chrf(translations, [references]).score:.2f}"


def test_quickstart(tmp_path):
    result = shell(ROOT / "examples/quickstart.sh", "demo", SMALL, "--lr 8e-3", cwd=tmp_path)
    assert bleu(result) > 40  # which it could not be with the lines out of order
    assert "generated" in result.stdout and result.stdout.count("translation: ") == 3
    assert quickstart_architecture(tmp_path) == "gtrans_v2_tiny"


def quickstart_architecture(folder):
    return model_flags(read_checkpoint(folder / "my runs/demo/checkpoints/checkpoint_last.pt"))["arch"]


def test_the_quickstart_keeps_the_papers_form_for_its_flags_and_its_runs(tmp_path):
    short = [SMALL, "--max-target-positions 40 --max-update"]
    for flags in ([*short, "1 --group-loss weighted"], [*short, "2"]):
        result = shell(ROOT / "examples/quickstart.sh", "demo", *flags, cwd=tmp_path)
        assert result.returncode == 0, result.stderr[-3000:]
        assert quickstart_architecture(tmp_path) == "gtrans_tiny"


def test_own_data(text, tmp_path):
    prefixes = [text / split for split in ("train", "valid", "test")]
    flags = [GTRANS, "--max-epoch 2 --max-tokens 400 --lr 8e-3 --warmup-updates 30"]
    result = shell(
        ROOT / "examples/own_data.sh", "de en", prefixes, ["out put"], *flags, cwd=tmp_path, VOCAB_SIZE="450"
    )
    assert bleu(result) > 15
    assert len((tmp_path / "out put/test.en").read_text().splitlines()) == 40


@pytest.mark.parametrize("model", ["admin", "gtrans"])
def test_deep(text, tmp_path, model):
    prefixes = [text / split for split in ("train", "valid", "test")]
    flags = [SMALL, "--decoder-layers 7 --max-update 1 --update-freq 1 --max-target-positions 32"]
    result = shell(ROOT / "examples/deep.sh", model, "de en", prefixes, "out", *flags, cwd=tmp_path, VOCAB_SIZE="450")
    out = tmp_path / "out"
    checkpoint = out / "checkpoints/checkpoint_best.pt"
    assert_scored(result, out / "data", checkpoint, text / "test.de", out / "test.en", text / "test.en")
    assert model_flags(read_checkpoint(checkpoint))["arch"] == f"{model}_deep"
    assert (tmp_path / "out/transformer.pt").exists() == (model == "admin")


def test_a_failed_training_stops_the_recipe_with_its_message(tmp_path):
    result = shell(ROOT / "examples/quickstart.sh", "demo --encoder-group-layers 0", cwd=tmp_path)
    assert result.returncode == 1 and "--encoder-group-layers must be" in result.stderr


def fetch(folder, url):
    script = ["-c", 'source "$0"; use_venv; fetch_multi30k text', ROOT / "examples/lib.sh"]
    return shell(script, cwd=folder, GTRANS_DATA="", MULTI30K_URL=url)


def test_multi30k_downloads(real_data, tmp_path):
    assert fetch(tmp_path, (real_data / "multi30k/raw").resolve().as_uri()).returncode == 0
    assert (tmp_path / "text/train.de").read_bytes().count(b"\n") == 29_000


def test_a_wrong_download_is_refused(tmp_path):
    (tmp_path / "train.de.gz").write_bytes(gzip.compress(b"something else\n"))
    assert "sha256 differs" in fetch(tmp_path, tmp_path.as_uri()).stderr
    assert not (tmp_path / "text/train.de").exists()


def test_phrase_table(real_data, tmp_path):
    table = real_data / "phrase-table/fr-en.phrase-table.gz"
    result = shell(ROOT / "examples/phrase_table.sh", table, ["out put"], GRU, "--max-update 2", cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
    scored = read_lines(tmp_path / "out put/scored.phrase-table.gz")
    assert [line.rsplit(" ", 2)[0] for line in scored] == list(read_lines(table))
    train, test = (set(read_lines(tmp_path / f"out put/text/{split}.source")) for split in ("train", "test"))
    assert test and not train & test


def test_bart_is_pretrained_and_then_classifies_tags_and_summarises(real_data, text, tmp_path):
    flags = ["--arch bart_tiny --max-update 1", SMALL]
    result = shell(
        ROOT / "examples/bart_pretrain.sh",
        "en",
        text / "train",
        text / "valid",
        "bart",
        *flags,
        cwd=tmp_path,
        VOCAB_SIZE="200",
    )
    assert result.returncode == 0, result.stderr[-3000:]
    result = shell(ROOT / "examples/bart_classify.sh", "bart/model", *flags, cwd=tmp_path)
    assert "the commonest label: Matthews 0.000, accuracy 69.26" in result.stdout, result.stderr[-3000:]
    result = shell(ROOT / "examples/bart_tag.sh", "bart/model", *flags, "--max-tokens 1024", cwd=tmp_path)
    assert len(re.findall(r"^BART: F1 \d", result.stdout, re.MULTILINE)) == 2, result.stderr[-3000:]
    short = "--max-tokens-valid 400"
    result = shell(ROOT / "examples/bart_summarise.sh", "bart/model", *flags, short, cwd=tmp_path, SUMMARIES="2")
    assert re.search(r"^BART: ROUGE-1 \d", result.stdout, re.MULTILINE), result.stderr[-3000:]
    run = tmp_path / "my runs/scitldr"
    search = {"beam": 4, "max_len_b": 60, "no_repeat_ngram_size": 3, "copy_spans": False, "split_sentences": False}
    model = Translator(run / "data", run / "checkpoints/checkpoint_best.pt", fp16=torch.cuda.is_available(), **search)
    assert list(read_lines(run / "summaries")) == model.translate(list(read_lines(run / "test.source")))


def test_a_run_from_a_recipes_earlier_settings_keeps_them(real_data, tmp_path):
    def updates(flags):
        recipe = [ROOT / "examples/language_model.sh", "bytenet --inner-dim 4 --decoder-layers 1", flags]
        result = shell(*recipe, cwd=tmp_path)
        assert "Loss (base 2)" in result.stdout, result.stderr[-3000:]
        return read_checkpoint(folder / "checkpoint_last.pt")["optimizer_history"][-1]["num_updates"]

    folder = tmp_path / "my runs/lm-bytenet/checkpoints"
    assert updates("--optimizer fused_adam --embed-ngrams 1 --max-update 1") == 1
    (folder / "settings-2").unlink()
    assert updates("--max-update 2") == 2
