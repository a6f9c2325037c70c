"""`--counted-embeddings`, from a bare `fairseq-train`."""

import pytest
import torch
from support.commands import GTRANS, SCHEDULE, USER_DIR, last_weights, refused, train

pytestmark = pytest.mark.slow

FLAG, COUNTED = "--counted-embeddings", "word vectors that were counted"
UNTRAINED = "--lr 1e-12 --max-update 1 --disable-validation"


def test_a_model_learns_faster_and_a_resumed_run_counts_nothing(data, tmp_path):
    plain = train(data, tmp_path / "plain", GTRANS, "--max-update 60")
    counted = train(data, tmp_path / "counted", GTRANS, FLAG, "--max-update 60")
    losses = [float(one.logged("valid")[-1]["valid_nll_loss"]) for one in (plain, counted)]
    assert losses[1] < losses[0] - 0.3 and COUNTED in counted.out + counted.err
    resumed = train(data, tmp_path / "counted", GTRANS, FLAG, "--max-update 61")
    assert COUNTED not in resumed.out + resumed.err
    assert float(resumed.logged("valid")[-1]["valid_nll_loss"]) < losses[1] + 0.3


def test_half_precision_and_the_moving_average_start_there_too(data, tmp_path):
    train(data, tmp_path / "full", GTRANS, FLAG, UNTRAINED)
    train(data, tmp_path / "half", GTRANS, FLAG, UNTRAINED, "--bf16 --store-ema --ema-fp32")
    wanted = last_weights(tmp_path / "full")["encoder.embed_tokens.weight"]
    state = torch.load(tmp_path / "half/checkpoint_last.pt")
    for weights in (state["model"], state["extra_state"]["ema"]):
        torch.testing.assert_close(weights["encoder.embed_tokens.weight"].float(), wanted, atol=5e-3, rtol=0)
    assert not wanted[1].any() and wanted[4:].norm(dim=1).min() > 0.4  # the padding, and words that never occur


def test_each_side_may_have_a_table_and_a_width_of_its_own(data, tmp_path):
    model = "--arch admin_tiny --encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 16 --decoder-embed-dim 32"
    train(data, tmp_path, model, FLAG, UNTRAINED)
    weights = last_weights(tmp_path)
    is_counted = [
        (weights[f"{side}.embed_tokens.weight"].norm(dim=1) - 1).abs() < 1e-5 for side in ("encoder", "decoder")
    ]
    assert all((one & ~other).sum() > 30 for one, other in (is_counted, is_counted[::-1]))


def test_a_fine_tuning_refuses_it_and_does_not_inherit_it(data, tmp_path):
    train(data, tmp_path / "start", GTRANS, FLAG, UNTRAINED)
    tuning = ["--finetune-from-model", tmp_path / "start/checkpoint_last.pt", "--max-update", 1]
    assert "is for a new model" in refused(
        "fairseq-train", data, USER_DIR, SCHEDULE, tuning, FLAG, "--save-dir", tmp_path
    )
    train(data, tmp_path / "tuned", tuning)
