from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from fairseq import optim
from omegaconf import OmegaConf
from support.building import SIZE, build, loss_of, make_batch
from support.commands import GTRANS, train
from torch.testing import assert_close

from gtrans_plugin.optim import MuonOptimizer
from gtrans_plugin.optim.muon import BatchedMuon, fastest_dtype
from gtrans_plugin.store.checkpoint import read_checkpoint

ADAM = {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-4, "weight_decay": 0.1}


def torch_optimizers(name, model):
    if name == "fused_adam":
        return [torch.optim.AdamW(model.parameters(), **ADAM)]
    if name == "radam":
        return [torch.optim.RAdam(model.parameters(), decoupled_weight_decay=True, **ADAM)]
    hidden = {key: p for key, p in model.named_parameters() if ".layers." in key and p.dim() == 2}
    others = [p for key, p in model.named_parameters() if key not in hidden]
    muon = torch.optim.Muon(hidden.values(), 0.01, 0.1, momentum=0.7, adjust_lr_fn="match_rms_adamw")
    return [muon, torch.optim.AdamW(others, **ADAM)]


@pytest.mark.parametrize("name", ["fused_adam", "radam", "muon"])
@pytest.mark.environment
def test_updates_are_those_of_torchs_optimizers(name, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)  # keeps torch's Muon in fp32, like ours on a CPU
    ours, theirs = (build(f"--arch gtrans_tiny {SIZE}") for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    flags = {"_name": name, "lr": [0.01], "adam_betas": "(0.8, 0.9)", "adam_eps": 1e-4, "weight_decay": 0.1}
    if name == "muon":
        flags["muon_momentum"] = 0.7
        MuonOptimizer.inspect_model(ours, OmegaConf.create({"common": {}}))
    optimizer = optim.build_optimizer(OmegaConf.create(flags), list(ours.parameters()))
    references = torch_optimizers(name, theirs)

    for _ in range(8):  # RAdam changes its rule after five
        optimizer.zero_grad()
        loss_of(ours, make_batch()).backward()
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = mine.grad / 4
        optimizer.multiply_grads(0.25)
        assert_close(optimizer.clip_grad_norm(2.0), torch.nn.utils.clip_grad_norm_(theirs.parameters(), 2.0))
        for stepper in (optimizer, *references):
            stepper.step()
    assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "flags", ["--optimizer muon --fp16", "--optimizer radam --fp16 --fp16-no-flatten-grads", "--optimizer muon --amp"]
)
@pytest.mark.slow
def test_they_learn_and_resume_under_fairseqs_mixed_precision(data, tmp_path, flags):
    flags = f"{GTRANS} {flags} --fp16-init-scale 1 --warmup-updates 2 --lr 0.03 --max-tokens 200 --cpu"
    losses = [
        float(train(data, tmp_path, flags, "--max-update", updates).logged("valid")[-1]["valid_loss"])
        for updates in (3, 12)
    ]
    assert losses[1] < losses[0] - 0.2
    state = read_checkpoint(tmp_path / "checkpoint_last.pt")["last_optimizer_state"]
    assert {int(entry["step"]) for entry in state["state"].values() if "step" in entry} == {12}
    if "muon" in flags:
        assert len(state["param_groups"][0]["params"]) == 2 * 6 + 2 * 10  # the layers' matrices, no table


@pytest.mark.parametrize(("generation", "dtype"), [(7, torch.float32), (8, torch.bfloat16)])
def test_muon_takes_bfloat16_only_where_the_card_has_it(generation, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=generation))
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    assert fastest_dtype.__wrapped__(torch.device("cuda", 0)) == dtype


@pytest.mark.parametrize("shape", [(6, 6), (4, 9), (9, 4)])
def test_muon_maps_each_singular_value_by_its_polynomial(shape):
    matrices = [torch.nn.Parameter(torch.zeros(shape)) for _ in range(3)]
    for matrix, scale in zip(matrices, (1e-3, 1, 50), strict=True):
        matrix.grad = scale * torch.randn(shape)
    BatchedMuon(matrices, lr=1, weight_decay=0).step()
    for matrix in matrices:
        left, values, right = torch.linalg.svd(matrix.grad.double() / matrix.grad.norm(), full_matrices=False)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        assert_close(matrix.data, (-0.2 * max(shape) ** 0.5 * left * values @ right).float(), atol=1e-4, rtol=0)
