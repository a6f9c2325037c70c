"""This file has the product of two batches of matrices, whose shapes change with every batch of sentences.

In bfloat16 a CPU compiles a kernel for each shape, and keeps a limited number. Once its store is full, making room for
another takes longer than the product, and a training runs at half its speed. fp32 needs no such kernels.
"""

import os

import torch
from torch import Tensor

from ..device import KERNELS, USUAL_KERNELS

KERNELS_PER_SHAPE = 6  # three with its gradients, and as many again are left for the linear layers

_compiled: set[tuple[torch.Size, torch.Size]] = set()


def batched_product(left: Tensor, right: Tensor) -> Tensor:
    """Gives `left @ right`, of [..., rows, inner] and [..., inner, columns]. Both ways sum in fp32."""
    if left.dtype != torch.bfloat16 or not left.is_cpu or torch.compiler.is_compiling():
        return left @ right
    shapes = left.shape, right.shape
    if torch.is_grad_enabled() and len(_compiled) < _most_shapes():  # a search's many shapes seldom come again
        _compiled.add(shapes)
    return left @ right if shapes in _compiled else (_in_fp32(left) @ _in_fp32(right)).bfloat16()


def _most_shapes() -> int:
    given = os.environ.get(KERNELS, "")
    return (int(given) if given.isdecimal() else USUAL_KERNELS) // KERNELS_PER_SHAPE


def _in_fp32(x: Tensor) -> Tensor:
    return x.to(torch.float32, memory_format=torch.contiguous_format)
