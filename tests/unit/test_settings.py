"""Presets, and settings that cannot work."""

import pytest
from support.building import build, make_task, parse
from support.commands import SCHEDULE, USER_DIR, refused

from gtrans_plugin import InputError


@pytest.mark.parametrize(
    ("architecture", "layers", "widths", "heads", "groups"),
    [
        ("gtrans_tiny", (4, 4), (128, 256), 4, (2, 2)),
        ("gtrans_iwslt_de_en", (6, 6), (512, 1024), 4, (3, 2)),
        ("gtrans_base", (6, 6), (512, 2048), 8, (3, 2)),
        ("gtrans_big", (6, 6), (1024, 4096), 16, (3, 2)),
        ("gtrans_deep", (60, 36), (512, 2048), 8, (6, 6)),
        ("gtrans_v2_tiny", (4, 4), (128, 256), 4, (1, 1)),
        ("gtrans_v2_iwslt_de_en", (6, 6), (512, 1024), 4, (1, 1)),
        ("gtrans_v2_base", (6, 6), (512, 2048), 8, (1, 1)),
        ("gtrans_v2_big", (6, 6), (1024, 4096), 16, (1, 1)),
        ("gtrans_v2_quick", (4, 2), (128, 256), 4, (1, 1)),
        ("gtrans_v2_deep", (60, 36), (512, 2048), 8, (1, 1)),
        ("admin_tiny", (4, 4), (128, 256), 4, (None, None)),
        ("admin_iwslt_de_en", (6, 6), (512, 1024), 4, (None, None)),
        ("admin_base", (6, 6), (512, 2048), 8, (None, None)),
        ("admin_deep", (60, 12), (512, 2048), 8, (None, None)),
    ],
)
def test_presets(architecture, layers, widths, heads, groups):
    args = vars(parse(f"--arch {architecture}"))
    for index, side in enumerate(("encoder", "decoder")):
        assert args[f"{side}_layers"] == layers[index]
        assert (args[f"{side}_embed_dim"], args[f"{side}_ffn_embed_dim"]) == widths
        assert args[f"{side}_attention_heads"] == heads
        assert args.get(f"{side}_group_layers") == groups[index]


def test_the_chosen_preset_is_the_variant_that_was_measured():
    chosen, measured = (
        vars(parse(f"--arch {one}")) for one in ("gtrans_encoder_tiny", "gtrans_tiny --decoder-group-type none")
    )
    assert {name for name in chosen | measured if chosen[name] != measured[name]} == {"arch"}


@pytest.mark.parametrize(
    "flags",
    [
        "--encoder-group-layers 0",
        "--decoder-group-layers -1",
        "--encoder-attention-heads 3",
        "--decoder-attention-heads 0",
        "--decoder-layers 0",
        "--encoder-embed-dim 0",
        "--dropout 1",
        "--attention-dropout -0.1",
        "--softmax-temperature 0",
        "--softmax-temperature nan",
        "--share-all-embeddings --decoder-embed-dim 64",
    ],
)
def test_an_impossible_setting_names_its_flag(flags):
    with pytest.raises(InputError, match=flags.split()[0]):
        parse(f"--arch gtrans_tiny {flags}")


@pytest.mark.parametrize(
    "flags", ["--decoder-group-layers 0", "--encoder-attention-heads 3", "--label-smoothing 1.5", "--adam-betas 0.9"]
)
def test_fairseq_train_says_so_in_one_line(data, flags):
    message = refused("fairseq-train", data, USER_DIR, SCHEDULE, "--arch gtrans_tiny", flags)
    assert message.startswith(f"error: {flags.split()[0]}")


def test_shared_embeddings_need_one_dictionary():
    task = make_task()
    task.tgt_dict = make_task(9).tgt_dict
    with pytest.raises(InputError, match="--share-all-embeddings"):
        build("--arch gtrans_tiny --share-all-embeddings", task)
