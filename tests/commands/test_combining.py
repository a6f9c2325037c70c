"""Resuming, fine-tuning, averaging, ensembles and shards take only what fits together."""

import shutil

import pytest
import torch
from support.commands import GTRANS, SCHEDULE, USER_DIR, last_weights, refused, run, train

from gtrans_plugin import InputError, Translator
from gtrans_plugin.export.average import average_checkpoints, last_checkpoints
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint

pytestmark = pytest.mark.slow

SHORT = "--train-subset test --max-tokens 200"


def edited(checkpoint, path, task=None, **flags):
    state = torch.load(checkpoint)
    vars(state["cfg"]["model"]).update(flags)
    state["cfg"]["task"].update(task or {})
    torch.save(state, path)
    return path


REVERSED = {"source_lang": "en", "target_lang": "de"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--encoder-attention-heads 2", "--encoder-attention-heads (4 and 2)"),
        ("--activation-fn gelu --qk-norm", "--activation-fn (relu and gelu), --qk-norm (False and True)"),
        ("-s en -t de", "the direction (de to en and en to de)"),
    ],
)
def test_resuming_names_what_differs(data, checkpoint, tmp_path, flags, message):
    shutil.copy(checkpoint, tmp_path)
    assert message in refused("fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, flags, "--save-dir", tmp_path)


def test_averaging_and_ensembles_name_what_differs(data, checkpoint, tmp_path):
    other, mean = tmp_path / "other.pt", tmp_path / "mean.pt"
    for changes, message in (({"decoder_attention_heads": 2}, "heads"), ({"no_scale_embedding": True}, "no-scale")):
        with pytest.raises(InputError, match=message):
            average_checkpoints([checkpoint, edited(checkpoint, other, **changes)], mean)
        assert Translator(data, [checkpoint, other]).translate("Der Hund schläft.")
    average_checkpoints([checkpoint, edited(checkpoint, other, dropout=0.3, encoder_layerdrop=0.1)], mean)

    edited(checkpoint, other, REVERSED)
    for combine in (lambda paths: average_checkpoints(paths, mean), lambda paths: Translator(data, paths)):
        with pytest.raises(InputError, match="de to en and en to de"):
            combine([checkpoint, other])
    generate = ["fairseq-generate", data, USER_DIR, "--path"]
    assert "cannot be an ensemble" in refused(*generate, f"{checkpoint}:{other}")
    assert "give --source-lang en --target-lang de" in refused(*generate, other, "-s de -t en")


def test_fine_tuning_takes_the_checkpoints_settings_over_a_restart(data, checkpoint, tmp_path):
    tune = [SHORT, "--dropout 0.2 --finetune-from-model", checkpoint]
    train(data, tmp_path, *tune, "--arch gtrans_tiny --max-update 1")
    train(data, tmp_path, *tune, "--max-update 2")
    flags, weights = model_flags(read_checkpoint(tmp_path / "checkpoint_last.pt")), last_weights(tmp_path)
    assert (flags["encoder_embed_dim"], flags["decoder_group_layers"], flags["dropout"]) == (32, 1, 0.2)
    assert torch.equal(weights["encoder.embed_tokens.weight"], weights["decoder.output_projection.weight"])
    command = ["fairseq-train", data, USER_DIR, SCHEDULE, *tune, "--save-dir", tmp_path / "other"]
    assert "--decoder-attention-heads (4 and 8)" in refused(*command, "--decoder-attention-heads 8")
    turned = run(*command, "-s en -t de --max-update 1")
    assert "this fine-tuning differ in the direction" in turned.out + turned.err


def test_shards_and_fine_tuning_need_one_vocabulary(data, checkpoint, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    command = [USER_DIR, SCHEDULE, GTRANS, SHORT, "--max-epoch 2 --save-dir"]
    run("fairseq-train", f"{data}:{other}", *command, tmp_path / "fine", "--max-tokens 4000")
    for path in other.glob("dict.*"):
        path.write_text("".join(reversed(path.read_text().splitlines(keepends=True))))
    assert "differ in their dictionaries" in refused("fairseq-train", f"{data}:{other}", *command, tmp_path / "a")
    assert "other dictionaries" in refused(
        "fairseq-train", other, *command, tmp_path / "b", "--finetune-from-model", checkpoint
    )
    assert "has no test set" in refused("fairseq-train", f"{data}:{tmp_path}", *command, tmp_path / "c")


def test_the_last_checkpoints_of_a_rewound_run_are_the_live_ones(data, tmp_path):
    flags = [GTRANS, "--max-tokens 200 --disable-validation"]
    train(data, tmp_path, *flags, "--save-interval-updates 2 --max-update 12")
    train(
        data,
        tmp_path,
        *flags,
        "--save-interval-updates 5 --max-update 7 --restore-file",
        tmp_path / "checkpoint_1_4.pt",
    )
    names = [path.stem for path in last_checkpoints(tmp_path, 4)]
    assert names == ["checkpoint_1_2", "checkpoint_1_4", "checkpoint_1_5", "checkpoint_last"]
