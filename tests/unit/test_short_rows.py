"""The CPU's forms of attention's softmax and normalisation, against torch's."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gtrans_plugin.nn.attention import softmax
from gtrans_plugin.nn.heads import rms_norm


def with_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y, *torch.autograd.grad(y, x, torch.linspace(-1, 2, y.numel()).view(y.shape).to(y.dtype))


@pytest.mark.parametrize("length", [1, 2, 15, 16, 17])
def test_softmax_over_masked_scores(length):
    torch.manual_seed(1)
    scores = torch.randn(64, 4, 5, length)
    scores[::2, :, :, 1::2] = -torch.inf
    assert_close(with_gradient(softmax, scores), with_gradient(lambda x: x.softmax(dim=-1), scores))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4), (torch.bfloat16, 3e-2), (torch.half, 4e-3)]
)
def test_rms_norm_of_large_small_and_empty_rows(dtype, tolerance):
    torch.manual_seed(1)
    x = (torch.randn(4, 3, 2, 16) * torch.tensor([1, 300, 1e-3, 0]).view(4, 1, 1, 1)).to(dtype)[:, :, 1]
    found = with_gradient(lambda x: rms_norm(x, 1e-6), x)
    expected = with_gradient(lambda x: F.rms_norm(x, (16,), eps=1e-6), x.double())
    for ours, exact in zip(found, expected, strict=True):
        size = exact.abs().amax(dim=(1, 2), keepdim=True).clamp(min=1e-9)
        assert ours.dtype == dtype
        assert_close(ours.double() / size, exact / size, atol=tolerance, rtol=0)
