"""`--encoder-layers-to-keep` and `--decoder-layers-to-keep`, through the commands."""

import pytest
import torch
from support.commands import USER_DIR, generate, refused, run, train

from gtrans_plugin import InputError, Translator

pytestmark = pytest.mark.slow

KEEP = {"encoder_layers_to_keep": "0", "decoder_layers_to_keep": "0"}


def test_a_model_is_pruned_to_decode_or_to_fine_tune(data, text, admin_checkpoint, tmp_path):
    sources = (text / "test.de").read_text("utf-8").splitlines()
    options = {"beam": 1, "max_len_a": 0, "max_len_b": 8, "checks": False}
    pruned = Translator(data, admin_checkpoint, model_overrides=KEEP, **options).translate(sources)
    assert pruned != Translator(data, admin_checkpoint, **options).translate(sources)
    flags = "--beam 1 --max-len-b 8 --remove-bpe sentencepiece --model-overrides"
    assert generate(data, admin_checkpoint, flags, [str(KEEP)]).last_fields("D") == pruned

    keep = "--encoder-layers-to-keep 0 --decoder-layers-to-keep 0 --lr 0 --store-ema --ema-fp32"
    for updates in (1, 2):  # the same command resumes
        train(data, tmp_path, keep, f"--max-update {updates} --finetune-from-model", admin_checkpoint)
    state = torch.load(tmp_path / "checkpoint_last.pt")
    assert state["optimizer_history"][-1]["num_updates"] == 2
    assert not any(".layers.1." in name for name in state["model"])
    run("gtrans export", data, "--path", tmp_path / "checkpoint_last.pt", "--output", tmp_path.with_name("pruned"))
    assert Translator(tmp_path.with_name("pruned"), **options).translate(sources) == pruned


def test_a_layer_that_the_checkpoint_lacks_is_refused(data, admin_checkpoint, tmp_path):
    message = "names layer 2, but the decoder has layers 0 to 1"
    with pytest.raises(InputError, match=message):
        Translator(data, admin_checkpoint, model_overrides={"decoder_layers_to_keep": "0,2"})
    flags = "--max-tokens 600 --optimizer adam --decoder-layers-to-keep 0,2 --finetune-from-model"
    assert message in refused("fairseq-train", data, USER_DIR, "--save-dir", tmp_path, flags, admin_checkpoint)
