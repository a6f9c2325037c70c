"""This file runs the Transformer's layers through `torch.compile`, for `--compile`.

A layer's weights are inputs of its graph, and so are the batch's sizes. So all layers of a kind share one graph, which
serves every batch, and the time to compile grows with neither the depth nor the corpus.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from .alterations import is_wholly_unaltered
from .layers import Context

BACKEND = "inductor"
SEQUENCE_AXES, MASK_AXES = (0, 1), (0, 2, 3)  # those whose sizes follow the batch

_compiling = threading.Lock()  # threads that train parts of one batch would each compile the same graph
_known_kinds: set[tuple[type, bool, int]] = set()


def run_compiled(layer: nn.Module, x: Tensor, *arguments: Any) -> Tensor:
    """Gives `layer(x, *arguments)` for an encoder's or a decoder's layer.

    A batch with a size of 1 would need graphs of its own, and a shared graph would pass over an altered layer's hooks,
    so these two are not compiled.
    """
    attended, first_values = arguments[0], arguments[-1] or []
    if isinstance(attended, Context):
        streams, masks, rotation = [x, attended.memory], [attended.self_mask, attended.memory_mask], attended.rotation
    else:
        streams, masks, rotation = [x], [attended], arguments[1]
    if any(1 in stream.shape[:2] for stream in streams) or not is_wholly_unaltered(layer):
        return layer(x, *arguments)
    for tensors, axes in (([*streams, *first_values, rotation], SEQUENCE_AXES), (masks, MASK_AXES)):
        for tensor in tensors:
            if tensor is not None:
                torch._dynamo.maybe_mark_dynamic(tensor, list(axes))
    kind = (type(layer), bool(first_values), torch.get_num_threads())
    with nullcontext() if kind in _known_kinds else _compiling:
        output = _compiled(type(layer).forward)(layer, x, *arguments)
        _known_kinds.add(kind)
    return output


def try_compiler(device: torch.device) -> None:
    """Compiles a trifle, and so raises whatever keeps torch from compiling for this device."""
    torch.compile(lambda x: x + 1, backend=BACKEND)(torch.zeros(2, device=device))


@cache
def _compiled(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(forward, backend=BACKEND)
