"""R-Drop against the paper's loss, written with torch's own cross-entropy and KL divergence."""

import pytest
import torch
import torch.nn.functional as F
from support.building import SIZE, build, gradients, loss_of, make_batch, shake
from support.commands import GTRANS, train
from torch.testing import assert_close

SMOOTHING = 0.1 * 20 / 19  # fairseq's 0.1 over 20 words, as torch counts it


def naive(model, batch, alpha, weighted):
    twice = {name: torch.cat([value, value]) for name, value in batch["net_input"].items()}
    real, target = batch["target"] != 1, batch["target"][batch["target"] != 1]
    if weighted:
        features, extra = model(**twice, features_only=True)
        psi, logits = extra["log_weights"].exp(), features @ extra["projection"].T
        parts = [(weight, half[real]) for weight, group in zip(psi, logits, strict=True) for half in group.chunk(2)]
        output = model.decoder.output_layer(features)
    else:
        output = model(**twice)[0]
        parts = [(1, half[real]) for half in output.chunk(2)]
    both = sum(
        weight * F.cross_entropy(part, target, reduction="sum", label_smoothing=SMOOTHING) for weight, part in parts
    )
    p, q = (half[real].log_softmax(-1) for half in output.chunk(2))
    divergence = sum(F.kl_div(a, b, reduction="sum", log_target=True) for a, b in ((p, q), (q, p)))
    assert divergence > 0.1
    return (both + alpha / 2 * divergence) / 2


@pytest.mark.parametrize(
    ("flags", "group_loss"),
    [
        (f"--arch gtrans_tiny {SIZE}", "weighted"),
        (f"--arch gtrans_tiny {SIZE} --group-mix logit", "weighted"),
        (f"--arch gtrans_tiny {SIZE}", "mixture"),
        ("--arch gru_encdec_tiny --hidden-dim 8", "weighted"),
        (f"--arch transformer {SIZE}", "mixture"),
    ],
)
def test_loss_and_gradients(flags, group_loss):
    model, batch = shake(build(f"{flags} --dropout 0.3")).train(), make_batch()
    torch.manual_seed(3)
    ours = loss_of(model, batch, rdrop_alpha=5, group_loss=group_loss)
    torch.manual_seed(3)
    expected = naive(model, batch, 5, group_loss == "weighted")
    assert_close(ours, expected)
    assert_close(gradients(model, ours), gradients(model, expected), atol=2e-4, rtol=1e-3)
    assert loss_of(model.eval(), batch, rdrop_alpha=5) == loss_of(model, batch)


def test_it_trains_through_the_command(data, tmp_path):
    flags = "--dropout 0.3 --rdrop-alpha 50 --label-smoothing 0 --group-loss mixture --max-update 2 --log-interval 1"
    result = train(data, tmp_path, GTRANS, flags)
    step, valid = result.logged("train_inner")[0], result.logged("valid")[0]
    assert float(step["loss"]) > float(step["nll_loss"]) + 1 and valid["valid_loss"] == valid["valid_nll_loss"]
