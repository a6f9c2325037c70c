"""Zeroes whole token embeddings in the second half of a batch, for SimCut, in a model of any class."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError

# Threads that train on parts of a batch share the model, so its hooks stay, and each thread has a rate of its own.
_rate: ContextVar[float] = ContextVar("cutoff_rate", default=0.0)
_hooking = threading.Lock()


@contextmanager
def cutting_second_half(model: nn.Module, rate: float) -> Iterator[None]:
    """Within it, each token in the later half of a batch's rows loses its embedding with the chance `rate`."""
    stacks = (getattr(model, side, None) for side in ("encoder", "decoder"))
    tables = [_table_of(stack) for stack in stacks if hasattr(stack, "embed_tokens")]
    if not tables:
        raise InputError("--simcut-alpha needs a model whose encoder or decoder has `embed_tokens`")
    with _hooking:
        for table in tables:
            if _cut not in table._forward_hooks.values():
                table.register_forward_hook(_cut)
    before = _rate.set(rate)
    try:
        yield
    finally:
        _rate.reset(before)


def _table_of(module: Any) -> nn.Module:
    """In BART's translation model, a whole encoder stands in the place of the table, and has one of its own."""
    return _table_of(module.embed_tokens) if hasattr(module, "embed_tokens") else module


def _cut(table: nn.Module, inputs: Any, words: Tensor) -> Tensor:
    """Takes and gives `words` [2 * batch, length, width]."""
    if not (rate := _rate.get()):
        return words
    is_kept = torch.rand(words.shape[:-1], device=words.device) >= rate
    is_kept[: len(words) // 2] = True
    return words * is_kept.unsqueeze(-1)
