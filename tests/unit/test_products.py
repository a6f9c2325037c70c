"""Batched products in bfloat16, which ask a CPU for a limited number of kernels."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from gtrans_plugin import device
from gtrans_plugin.nn import products


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.bmm.default:
            self.dtypes.append(args[0].dtype)
        return operator(*args, **kwargs or {})


def test_only_a_training_s_first_shapes_get_kernels_and_the_others_the_same_result(monkeypatch):
    monkeypatch.setenv(device.KERNELS, "12")
    monkeypatch.setattr(products, "_compiled", set())
    torch.manual_seed(0)
    used = []
    for rows, is_training in ((9, False), (2, True), (3, True), (4, True), (2, True)):
        pair = [torch.randn(5, *shape).bfloat16().requires_grad_() for shape in ((rows, 8), (8, 6))]
        with Products() as seen, torch.set_grad_enabled(is_training):
            ours = products.batched_product(*pair)
        used += seen.dtypes
        assert_close(ours, expected := pair[0] @ pair[1])
        if is_training:
            assert_close(*(torch.autograd.grad(result.sum(), pair) for result in (ours, expected)))
    assert used == [torch.float32, torch.bfloat16, torch.bfloat16, torch.float32, torch.bfloat16]


@pytest.mark.parametrize(
    ("gigabytes", "jobs", "ranks", "expected"),
    [(64, 1, 1, 16_384), (5, 1, 1, 4096), (12, 2, 2, 2048), (8, 8, 1, 256), (None, 1, 1, 1024)],
)
def test_trainings_keep_no_more_kernels_than_the_memory_holds(gigabytes, jobs, ranks, expected, monkeypatch):
    monkeypatch.delenv(device.KERNELS, raising=False)
    monkeypatch.setattr(device, "free_bytes", lambda: gigabytes and gigabytes * 2**30)
    monkeypatch.setattr(device, "kernels_in_memory", device.kernels_in_memory.__wrapped__)
    assert device.Device(is_gpu=False, ranks=ranks).environment(jobs)[device.KERNELS] == str(expected)
