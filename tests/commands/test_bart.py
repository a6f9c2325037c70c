"""BART as a translator: the network, the two steps, and resuming around the switch."""

import shutil

import pytest
import torch
from fairseq import checkpoint_utils
from support.building import parse
from support.commands import SCHEDULE, USER_DIR, generate, refused, train, words
from support.exporting import gtrans, refusal
from torch.testing import assert_close

from gtrans_plugin import InputError, Translator
from gtrans_plugin.loading.models import load_model
from gtrans_plugin.text.lines import read_lines

FIRST_LAYER = {f"encoder.layers.0.self_attn.{x}_proj.{part}" for x in "qkv" for part in ("weight", "bias")}
POSITIONS = {"encoder.embed_positions.weight", "decoder.embed_positions.weight"}


def flags(bart):
    return words("--arch bart_translation_tiny --source-layers 1 --weight-decay 0.1 --pretrained-bart", bart)


def weights(path):
    return torch.load(path)["model"]


@pytest.fixture(scope="session")
def two_steps(once, data, bart):
    """Six updates with dropout, the last three in step 2, each with a checkpoint."""
    options = "--tune-after 3 --max-update 6 --save-interval-updates 1 --disable-validation"
    return once("two-steps", lambda folder: train(data, folder, flags(bart), options))


def changed(before, after):
    return {name for name in after if name in before and not torch.equal(before[name], after[name])}


def test_step_one_changes_the_papers_parameters_and_step_two_all(two_steps, bart):
    first, third, fourth = (weights(two_steps / f"checkpoint_1_{update}.pt") for update in (1, 3, 4))
    new_encoder = {name for name in first if name.startswith("encoder.embed_tokens.encoder.")}
    assert changed(weights(bart), third) - {"decoder.embed_tokens.weight", "decoder.output_projection.weight"} == (
        FIRST_LAYER | POSITIONS
    )  # the two tables differ from BART's by the mask's row
    assert changed(first, third) == new_encoder | FIRST_LAYER | POSITIONS
    assert changed(third, fourth) == set(fourth) - {"encoder.embed_tokens.scale"}


@pytest.mark.parametrize("update", [2, 3, 4])
@pytest.mark.slow
def test_it_resumes_on_either_side_of_the_switch(two_steps, data, bart, tmp_path, update):
    shutil.copy(two_steps / f"checkpoint_1_{update}.pt", tmp_path / "checkpoint_last.pt")
    train(data, tmp_path, flags(bart), "--tune-after 3 --max-update 6 --disable-validation")
    assert not changed(weights(tmp_path / "checkpoint_last.pt"), weights(two_steps / "checkpoint_last.pt"))


@pytest.mark.parametrize(
    "precision", ["--fp16 --fp16-init-scale 1 --fp16-no-flatten-grads", "--optimizer muon --store-ema"]
)
@pytest.mark.slow
def test_the_switch_works_under_other_optimisers(data, bart, tmp_path, precision):
    options = "--tune-after 1 --max-update 2 --save-interval-updates 1 --disable-validation --max-tokens 100"
    train(data, tmp_path, flags(bart), options, precision)
    moved = changed(*(weights(tmp_path / f"checkpoint_1_{update}.pt") for update in (1, 2)))
    assert "decoder.layers.1.fc1.weight" in moved


@torch.no_grad()
def test_it_is_fairseqs_bart_behind_the_new_encoder(two_steps, data, bart):
    ours = load_model(data, [two_steps / "checkpoint_1_3.pt"]).model
    stock = checkpoint_utils.load_model_ensemble([str(bart)])[0][0].eval()
    for name in FIRST_LAYER | POSITIONS:
        stock.get_parameter(name).copy_(ours.get_parameter(name)[: len(stock.get_parameter(name))])
    source, prefix = torch.tensor([[1, 7, 9, 2], [8, 20, 30, 2]]), torch.tensor([[2, 11, 12], [2, 40, 1]])
    embeddings = ours.eval().encoder.embed_tokens(source)
    opened = torch.cat([prefix[:, :1], torch.zeros_like(prefix[:, :1]), prefix[:, 1:]], dim=1)
    expected = stock(source, None, opened, token_embeddings=embeddings)[0][:, 1:, :-1]
    assert_close(ours(source, None, prefix)[0][prefix != 1], expected[prefix != 1], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_it_decodes_without_the_bart_file(text, english, bart, tmp_path):
    prefixes = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / split)]
    data, own_bart = tmp_path / "data", shutil.copy(bart, tmp_path / "bart.pt")
    gtrans("prepare -s de -t en --vocab-size 200 --target-vocab", english, prefixes, "--destdir", data)
    assert (data / "dict.en.txt").read_bytes() == (english / "dict.txt").read_bytes()
    assert len((data / "dict.de.txt").read_bytes().splitlines()) == 196
    train(data, tmp_path, flags(own_bart), "--max-update 20 --source-embed-dim 24 --disable-validation")
    own_bart.unlink()

    checkpoint = tmp_path / "checkpoint_last.pt"
    ours = Translator(data, checkpoint, checks=False).translate(read_lines(text / "test.de"))
    stock = generate(data, checkpoint, "--remove-bpe sentencepiece", env={"GTRANS_STOCK_SEARCH": "1"})
    assert ours == stock.last_fields("D")
    assert all(line.endswith(".") for line in ours)  # after 20 updates, only BART can know that
    assert "not a GTrans or an Admin" in refusal(
        "export", data, "--path", checkpoint, "--format fairseq --output", tmp_path / "x.pt"
    )


def test_what_does_not_fit_is_named(text, bart, checkpoint, tmp_path):
    for given, message in (
        ([*flags(bart), "--encoder-layers 5"], "--encoder-layers 5 does not fit .* which has 2"),
        (flags(checkpoint), "has --arch gtrans_tiny"),
        (flags(tmp_path), "no checkpoint file"),
    ):
        with pytest.raises(InputError, match=message):
            parse(" ".join(given))
    gtrans("prepare -s de -t en --vocab-size 450 --trainpref", text / "valid", "--destdir", tmp_path)
    assert "gtrans prepare --target-vocab" in refused("fairseq-train", tmp_path, USER_DIR, SCHEDULE, flags(bart))
