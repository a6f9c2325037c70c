"""ByteNet, the GRU encoder-decoder and the language models through the real commands."""

import math
import re

import pytest
from sacrebleu import corpus_bleu
from support.commands import BYTENET, BYTENET_LM, LANGUAGE_MODEL, USER_DIR, generate, run, train
from support.exporting import gtrans, refusal

from gtrans_plugin import Scorer, Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def bytenet_checkpoint(once, data):
    return (
        once(
            "bytenet",
            lambda folder: train(data, folder, BYTENET, "--max-epoch 4 --validate-interval 4 --save-interval 4"),
        )
        / "checkpoint_last.pt"
    )


@pytest.mark.parametrize("family", ["bytenet", "gru"])
def test_every_way_to_translate_agrees(family, data, text, request, capsys):
    checkpoint = request.getfixturevalue(f"{family}_checkpoint")
    fast, stock = (
        generate(data, checkpoint, "--remove-bpe sentencepiece", env={"GTRANS_STOCK_SEARCH": switch}).last_fields("D")
        for switch in "01"
    )
    gtrans("translate", data, "--path", checkpoint, "--no-checks --input", text / "test.de")
    ours = capsys.readouterr().out.splitlines()
    assert fast == stock == ours
    references = [list(read_lines(text / "test.en"))]
    quantised = Translator(data, checkpoint, int8=True).translate(read_lines(text / "test.de"))
    assert min(corpus_bleu(ours, references).score, corpus_bleu(quantised, references).score) > 10


def test_characters_are_the_tokens_and_outputs_pass_200(text, tmp_path):
    prefixes = ["--trainpref", text / "test", "--validpref", text / "test", "--testpref", text / "test"]
    report = run("gtrans prepare -s de -t en --characters --keep-overlap", prefixes, "--destdir", tmp_path).out
    source, target = (len((text / f"test.{language}").read_text("utf-8")) for language in ("de", "en"))
    assert f"{source:,} source and {target:,} target tokens" in report  # a line's end counts, as its newline does

    train(tmp_path, tmp_path / "run", BYTENET, "--max-update 1 --disable-validation")
    checkpoint = tmp_path / "run/checkpoint_last.pt"
    long = generate(tmp_path, checkpoint, "--beam 1 --min-len 205 --num-shards 20").last_fields("P")
    assert min(len(scores.split()) for scores in long) > 205
    assert Translator(tmp_path, checkpoint).engine.generator.max_len_a == 1.5  # derived from its training set
    assert Translator(tmp_path, checkpoint, max_len_b=300).engine.generator.max_len_a == 2


def test_prepare_prints_an_unfolding_that_fits(tmp_path):
    (tmp_path / "train.de").write_text(("a" * 19 + "\n") * 200)
    (tmp_path / "train.en").write_text(("b" * 28 + "\n") * 190 + ("b" * 33 + "\n") * 9 + "b" * 90 + "\n")
    report = run("gtrans prepare -s de -t en --characters --trainpref", tmp_path / "train", "--destdir", tmp_path).out
    assert "--unfold-a 1.5 --unfold-b 4 fit 99%" in report


def bits_per_token(data, checkpoint):
    result = run("fairseq-eval-lm", data, USER_DIR, "--path", checkpoint, "--sample-break-mode eos --num-workers 0")
    return float(re.search(r"Loss \(base 2\): ([\d.]+)", result.out + result.err)[1])


@pytest.fixture(scope="session")
def characters(once, text):
    prefixes = ["--trainpref", text / "train", "--validpref", text / "valid", "--testpref", text / "test"]
    return once(
        "english-characters", lambda folder: gtrans("prepare -s en --characters", prefixes, "--destdir", folder)
    )


@pytest.mark.parametrize("flags", [BYTENET_LM, f"{LANGUAGE_MODEL} --arch cslm_tiny"], ids=["bytenet_lm", "cslm"])
def test_a_character_language_model(flags, characters, text, tmp_path):
    train(characters, tmp_path, flags, "--max-update 60 --disable-validation")
    checkpoint, lines = tmp_path / "checkpoint_last.pt", list(read_lines(text / "test.en"))
    bits = bits_per_token(characters, checkpoint)
    assert bits < 3.2  # the characters' own frequencies give more than 4
    total = sum(Scorer(characters, checkpoint).log_probs(lines))
    assert -total / math.log(2) / sum(len(line) + 1 for line in lines) == pytest.approx(bits, abs=1e-3)
    assert "is a language model" in refusal("translate", characters, "--path", checkpoint)


def test_a_language_model_continues_a_prompt(english, cslm_checkpoint):
    bpe = ["--bpe", "sentencepiece", "--sentencepiece-model", english / "sentencepiece.bpe.model"]
    command = ["fairseq-interactive", english, USER_DIR, "--task language_modeling --path", cslm_checkpoint, bpe]
    (sentence,) = run(*command, stdin=b"The\n").last_fields("D")
    assert sentence.startswith("The ") and sentence.endswith((".", "?"))
