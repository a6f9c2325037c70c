"""`--amp`, `--fp16` and `--bf16` against fp32. The CPU runs the same scaler and the same copies as a GPU."""

import copy
from functools import cache

import pytest
import torch
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from support.building import SIZE, TASK, make_batch, needs_gpu, parse
from support.commands import GTRANS, last_weights, train
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from gtrans_plugin.criterions import FusedProbabilityCriterion

pytestmark = pytest.mark.slow

# With so large an epsilon, Adam's step follows the gradient's size, as SGD's does.
OPTIMIZERS = ["sgd", "adam --adam-eps 1", "fused_adam --adam-eps 1", "radam", "muon --adam-eps 1"]


@pytest.fixture(params=["--cpu", pytest.param("", marks=needs_gpu, id="cuda")])
def device(request):
    return request.param


@cache
def config_of(flags):
    args = parse(flags)
    args.tpu = False  # `--bf16` sets it, and the repair for that is in the command
    return convert_namespace_to_omegaconf(args)


def make_trainer(flags):
    torch.manual_seed(1)
    common = f"--arch gtrans_tiny {SIZE} --encoder-layers 2 --decoder-layers 3 --lr 0.1 --distributed-world-size 1"
    args = parse(f"{common} {flags}")
    criterion = FusedProbabilityCriterion(TASK, 0.1)
    return Trainer(copy.deepcopy(config_of(f"{common} {flags}")), TASK, TASK.build_model(args), criterion)


def weights(model):
    return torch.cat([one.detach().float().flatten().cpu() for one in model.parameters()])


def movement(flags, updates=1, of=Trainer.get_model):
    """How far the weights move in so many updates, and the trainer."""
    trainer = make_trainer(flags)
    start, batch = weights(of(trainer)), make_batch(32)
    for _ in range(updates + 30):
        if trainer.get_num_updates() < updates:
            trainer.train_step([batch])
    assert trainer.get_num_updates() == updates
    return weights(of(trainer)) - start, trainer


def assert_near(found, wanted, share):
    assert (found - wanted).norm() < share * wanted.norm()


@pytest.mark.parametrize("clipping", ["", "--clip-norm 0.1"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_amp_takes_the_step_of_fp32(device, optimizer, clipping):
    flags = f"{device} --optimizer {optimizer} {clipping}"
    found, trainer = movement(f"{flags} --amp")
    assert trainer.optimizer.scaler.is_enabled() and trainer.optimizer.scaler.get_scale() > 1
    wanted = movement(flags)[0]
    assert_near(found, wanted, 0.5 if "muon" in optimizer else 0.15)  # Muon magnifies the gradient's faintest parts
    biases = torch.cat([torch.full((one.numel(),), one.dim() == 1) for one in trainer.get_model().parameters()])
    assert_near(found[biases], wanted[biases], 0.15)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_after_an_overflow_amp_takes_the_same_step_at_half_the_scale(device, optimizer):
    flags = f"{device} --optimizer {optimizer} --amp --amp-init-scale 8"
    trainer = make_trainer(flags)
    start, batch, overflows = weights(trainer.get_model()), make_batch(32), [torch.inf]
    trainer.get_model().decoder.layers[0].fc1.bias.register_hook(lambda grad: grad * (overflows or [1]).pop())
    trainer.train_step([batch])
    assert (trainer.get_num_updates(), trainer.optimizer.scaler.get_scale()) == (1, 4)
    assert_near(weights(trainer.get_model()) - start, movement(f"{flags} --amp-init-scale 4")[0], 1e-3)


@pytest.mark.parametrize(
    ("flags", "scale"),
    [("--amp-init-scale 4", 4), ("--amp-init-scale 4 --amp-scale-window 2", 16), ("--fp16-init-scale 2", 2)],
)
def test_the_scalers_flags_take_effect(device, flags, scale):
    assert movement(f"{device} --optimizer sgd --lr 0.01 --amp {flags}", 4)[1].optimizer.scaler.get_scale() == scale


@pytest.mark.parametrize(
    "precision", ["--bf16", "--fp16", "--fp16 --fp16-no-flatten-grads", "--fp16 --fp16-init-scale 65536"]
)
def test_half_precision_follows_fp32_through_overflows(device, precision):
    flags = f"{device} --optimizer sgd --lr 1 --clip-norm 0.5"
    found, trainer = movement(f"{flags} {precision}", 2)
    assert_near(found, movement(flags, 2)[0], 0.25 if precision == "--bf16" else 0.08)
    assert "65536" not in precision or trainer.optimizer.scaler.loss_scale < 65536


@pytest.mark.parametrize("precision", ["--bf16", "--fp16"])
def test_a_moving_average_in_half_precision_follows_the_fp32_runs(device, precision):
    flags = f"{device} --optimizer fused_adam --lr 0.003 --store-ema --ema-decay 0.999"
    found, wanted = (
        movement(f"{flags} {one}", 12, lambda trainer: trainer.ema.get_model())[0] for one in (precision, "")
    )
    assert_near(found, wanted, 0.2)
    assert found.norm() / wanted.norm() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("flags", ["", "--ema-fp32", "--bf16 --ema-fp32"])
def test_the_moving_average_steps_a_tied_table_once(flags):
    trainer = make_trainer(f"--cpu --optimizer sgd --share-all-embeddings --store-ema --ema-decay 0.9 {flags}")
    start = weights(trainer.ema.get_model())
    trainer.train_step([make_batch(32)])
    assert_close(weights(trainer.ema.get_model()), 0.9 * start + 0.1 * weights(trainer.get_model()))


@pytest.mark.parametrize("flags", ["--clip-norm 0.1", "--fp16", "--bf16 --clip-norm 0.1"])
def test_cpu_stays_on_the_cpu_beside_a_gpu(flags, monkeypatch):
    wanted = movement(f"--cpu --optimizer sgd {flags}")[0]
    trainer = make_trainer(f"--cpu --optimizer sgd {flags}")
    start, batch = weights(trainer.get_model()), make_batch(32)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(trainer, "_set_seed", lambda: None)  # it would ask the GPU for its generator's state
    monkeypatch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", id, raising=False)
    trainer.train_step([batch])
    assert_near(weights(trainer.get_model()) - start, wanted, 1e-3)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += not operator.is_view
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "flags", ["--bf16 --optimizer fused_adam", "--fp16 --optimizer fused_adam", "--bf16 --optimizer muon"]
)
def test_an_optimisers_calls_do_not_grow_with_the_depth(flags):
    def calls(layers):
        optimizer = movement(f"--cpu {flags} --encoder-layers {layers}")[1].optimizer
        for one in optimizer.fp16_params:
            one.grad = torch.ones_like(one)
        optimizer._needs_sync = True
        with Operators() as operators:
            optimizer.multiply_grads(0.5)
            optimizer.step()
            optimizer.zero_grad()
        return operators.count

    assert calls(2) == calls(6)


def test_cudnns_attention_is_left_out():
    assert not torch.backends.cuda.cudnn_sdp_enabled() and torch.backends.cuda.mem_efficient_sdp_enabled()


def test_a_half_precision_average_is_saved_and_resumed_in_fp32(device, data, tmp_path):
    flags = [GTRANS, device, "--bf16 --store-ema --ema-decay 0.9 --max-tokens 100 --disable-validation"]
    train(data, tmp_path, *flags, "--max-update 2")
    before = torch.load(tmp_path / "checkpoint_last.pt")["extra_state"]["ema"]
    train(data, tmp_path, *flags, "--max-update 3")
    after, name = torch.load(tmp_path / "checkpoint_last.pt")["extra_state"]["ema"], "decoder.layers.0.fc1.weight"
    assert_close(
        after[name], 0.9 * before[name] + 0.1 * last_weights(tmp_path)[name].bfloat16().float(), atol=1e-7, rtol=1e-6
    )
