"""Our models through fairseq's own commands."""

import math
import os
import shutil
from itertools import pairwise

import pytest
import sacrebleu
import torch
from support.building import needs_gpu
from support.commands import GTRANS, SMALL, USER_DIR, generate, refused, run, train
from torch.testing import assert_close

from gtrans_plugin import GTransModel, Translator
from gtrans_plugin.store.checkpoint import read_checkpoint

pytestmark = pytest.mark.slow

DETOKENISE = "--remove-bpe sentencepiece"


def weights(folder):
    return read_checkpoint(folder / "checkpoint_last.pt")["model"]


def scores(result):
    return [float(fields[0]) for _, fields in result.rows("H")]


@pytest.fixture(scope="module")
def plain(data, checkpoint):
    return generate(data, checkpoint, DETOKENISE)


@pytest.mark.environment
def test_the_model_translates_unseen_sentences(plain, text):
    references = (text / "test.en").read_text().splitlines()
    assert sacrebleu.corpus_bleu(plain.last_fields("D"), [references]).score > 60


@pytest.mark.environment
def test_fairseqs_search_gives_the_same_output(data, checkpoint, plain):
    stock = generate(data, checkpoint, DETOKENISE, env={"GTRANS_STOCK_SEARCH": "1"})
    assert stock.last_fields("D") == plain.last_fields("D")
    assert scores(stock) == pytest.approx(scores(plain), abs=1e-4)


def test_the_mix_can_be_overridden(data, checkpoint, plain):
    logit = generate(data, checkpoint, ["--model-overrides", "{'group_mix': 'logit'}"])
    assert scores(logit) != pytest.approx(scores(plain), abs=1e-3)
    typo = ["--model-overrides", "{'group_mix': 'logits'}"]
    assert "--group-mix must be one of" in refused("fairseq-generate", data, USER_DIR, "--path", checkpoint, typo)


@pytest.mark.parametrize("optimizer", ["adam", "fused_adam", "radam", "muon"])
def test_a_resumed_run_equals_an_uninterrupted_one(data, tmp_path, optimizer):
    flags = f"{GTRANS} --residual admin --dropout 0.1 --optimizer {optimizer} --warmup-updates 2"
    train(data, tmp_path / "whole", flags, "--max-update 10 --save-interval-updates 6")
    (tmp_path / "parts").mkdir()
    shutil.copy(tmp_path / "whole/checkpoint_1_6.pt", tmp_path / "parts/checkpoint_last.pt")
    train(data, tmp_path / "parts", flags, "--max-update 10")
    assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=1e-6, rtol=0)


@pytest.mark.environment
def test_eval_bleu_scores_and_its_checkpoint_resumes(data, checkpoint, tmp_path):
    flags = [GTRANS, "--eval-bleu --eval-bleu-remove-bpe sentencepiece --best-checkpoint-metric bleu"]
    flags += ["--maximize-best-checkpoint-metric --finetune-from-model", checkpoint]
    assert float(train(data, tmp_path, *flags, "--max-update 1").logged("valid")[0]["valid_bleu"]) > 50
    resumed = train(data, tmp_path, *flags, "--max-update 2").logged("valid")
    assert [record["valid_num_updates"] for record in resumed] == ["2"]


def test_checkpoint_activations_changes_no_weight(data, tmp_path):
    flags = f"{GTRANS} --dropout 0.1 --max-update 3"
    train(data, tmp_path / "kept", flags)
    train(data, tmp_path / "recomputed", flags, "--checkpoint-activations")
    assert_close(weights(tmp_path / "recomputed"), weights(tmp_path / "kept"))


def test_an_ensemble_averages_probabilities(data, checkpoint, admin_checkpoint):
    def token_probabilities(path):
        rows = generate(data, path, "--score-reference").last_fields("P")
        return torch.tensor([2 ** float(bits) for row in rows for bits in row.split()])

    both = f"{checkpoint}{os.pathsep}{admin_checkpoint}"
    mean = (token_probabilities(checkpoint) + token_probabilities(admin_checkpoint)) / 2
    assert_close(token_probabilities(both), mean, atol=1e-3, rtol=0)
    searched = generate(data, both, DETOKENISE).last_fields("D")
    assert searched == Translator(data, [checkpoint, admin_checkpoint]).translate(sources_of(data))


def sources_of(data):
    return (data / "test.de-en.de.txt").read_text("utf-8").splitlines()


def test_sampling_varies_and_its_top_choice_is_greedy_search(data, checkpoint):
    samples = generate(data, checkpoint, "--sampling --beam 4 --nbest 4 --temperature 1.2 --max-len-b 30")
    assert len(set(samples.last_fields("H"))) > 80
    top = generate(data, checkpoint, "--sampling --sampling-topk 1 --beam 1")
    assert top.last_fields("H") == generate(data, checkpoint, "--beam 1").last_fields("H")


@pytest.mark.environment
def test_validation_nll_is_that_of_score_reference(data, checkpoint):
    rows = generate(data, checkpoint, "--score-reference --gen-subset valid").last_fields("P")
    bits = [-float(value) for row in rows for value in row.split()]
    result = run("fairseq-validate", data, USER_DIR, "--path", checkpoint, "--max-tokens 300 --log-format json")
    (record,) = result.logged("valid")
    assert float(record["valid_nll_loss"]) == pytest.approx(sum(bits) / len(bits), abs=2e-3)
    assert float(record["valid_group1_weight"]) + float(record["valid_group2_weight"]) == pytest.approx(1, abs=2e-3)
    assert 0 < float(record["valid_group2_loss"]) < math.log2(450) / 2


def test_print_alignment_points_at_source_words(data, checkpoint):
    result = generate(data, checkpoint, "--print-alignment")
    columns = [result.last_fields(letter) for letter in "SHA"]
    assert len(columns[2]) == 40
    for source, hypothesis, alignment in zip(*columns, strict=True):
        links = [tuple(map(int, link.split("-"))) for link in alignment.split()]
        assert [target for _, target in links] == list(range(len(hypothesis.split())))
        assert len({word for word, _ in links}) > 1 and max(links)[0] < len(source.split())


def test_prefix_size_forces_the_start(data, gtrans_run):
    result = generate(data, gtrans_run / "checkpoint1.pt", "--prefix-size 4 --max-len-b 30")
    starts = [[line.split()[:4] for line in result.last_fields(letter)] for letter in "HT"]
    assert len(starts[0]) == 40 and starts[0] == starts[1]


def test_no_repeat_ngram_size_really_blocks(data, checkpoint):
    def lines_with_repeats(*flags):
        lines = map(str.split, generate(data, checkpoint, "--min-len 25 --max-len-b 30", *flags).last_fields("H"))
        return sum(len(set(pairwise(words))) < len(words) - 1 for words in lines)

    assert lines_with_repeats() > 20
    assert lines_with_repeats("--no-repeat-ngram-size 2") == 0


def test_retain_dropout_makes_decoding_random(data, checkpoint, plain):
    dropout = ["--model-overrides", "{'dropout': 0.3}"]
    assert scores(generate(data, checkpoint, dropout)) == scores(plain)
    assert scores(generate(data, checkpoint, dropout, "--retain-dropout --max-len-b 30")) != scores(plain)


@pytest.mark.environment
def test_interactive_takes_raw_text(data, checkpoint, plain, text):
    subwords = ["--bpe", "sentencepiece", "--sentencepiece-model", data / "sentencepiece.bpe.model"]
    result = run(
        "fairseq-interactive", data, USER_DIR, "--path", checkpoint, subwords, stdin=(text / "test.de").read_bytes()
    )
    assert result.last_fields("D") == plain.last_fields("D")


@pytest.mark.environment
def test_from_pretrained(data, checkpoint, plain):
    hub = GTransModel.from_pretrained(str(data), str(checkpoint), bpe="sentencepiece")
    assert hub.translate(sources_of(data)) == plain.last_fields("D")


def test_another_dictionary_of_the_same_size_is_refused(data, checkpoint, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    for name in ("dict.de.txt", "dict.en.txt"):
        (other / name).write_bytes(b"".join(reversed((data / name).read_bytes().splitlines(keepends=True))))
    assert "dictionaries are not the ones" in refused("fairseq-generate", other, USER_DIR, "--path", checkpoint)


@pytest.mark.environment
def test_stock_models_train_and_decode_without_the_user_dir(data, tmp_path):
    flags = "--optimizer adam --lr 1e-3 --max-tokens 600 --max-update 2 --eval-bleu --distributed-world-size 1"
    short = ["--eval-bleu-args", '{"max_len_b": 3}']
    run("fairseq-train", data, "--arch transformer", SMALL, flags, short, "--save-dir", tmp_path)
    assert len(generate(data, tmp_path / "checkpoint_last.pt", "--max-len-b 3", user_dir=[]).rows("H")) == 40


def test_the_user_dir_is_found_by_its_name(data, checkpoint, plain):
    by_name = generate(data, checkpoint, DETOKENISE, user_dir="--user-dir gtrans_plugin")
    assert by_name.last_fields("D") == plain.last_fields("D")


@needs_gpu
@pytest.mark.parametrize("optimizer", ["fused_adam", "radam", "muon"])
@pytest.mark.parametrize("precision", ["--fp16", "--amp"])
def test_mixed_precision_on_a_gpu(data, tmp_path, precision, optimizer):
    result = train(data, tmp_path, GTRANS, "--residual admin --max-epoch 3 --optimizer", optimizer, precision)
    assert float(result.logged("valid")[-1]["valid_nll_loss"]) < 4
    assert len(generate(data, tmp_path / "checkpoint_last.pt", "--fp16").rows("H")) == 40
