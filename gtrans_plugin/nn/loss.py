"""The fused-probability loss, a few tokens at a time.

The logits of all groups and tokens are never held together. Each chunk's gradient is taken as soon as its
logits exist, so nothing is kept for the backward pass and nothing is computed twice.
"""

from typing import Any

import torch
from torch import Tensor

from .objectives import Losses, Objective
from .rdrop import RDrop


def fused_loss(
    features: Tensor,
    projection: Tensor,
    log_weights: Tensor,
    target: Tensor,
    objective: Objective | RDrop,
    chunk_tokens: int | None = None,
) -> Losses:
    """The loss of `features` [groups, tokens, width] under `projection` [vocabulary, width].

    `log_weights` is `log psi` [groups], in the precision of the softmax. `target` [tokens] has no padding.
    """
    device = features.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        with torch.autocast(device, enabled=False):
            features, projection = features.to(dtype), projection.to(dtype)
            return fused_loss(features, projection, log_weights, target, objective, chunk_tokens)

    chunk_tokens = chunk_tokens or _chunk_tokens(len(features), len(projection), features.is_cpu)
    if torch.is_grad_enabled():
        return Losses(*_ChunkedLoss.apply(features, projection, log_weights, target, objective, chunk_tokens))
    chunks = zip(features.split(chunk_tokens, dim=1), target.split(chunk_tokens), strict=True)
    return _total([objective.value(part @ projection.T, log_weights, labels) for part, labels in chunks])


def _chunk_tokens(groups: int, vocabulary: int, on_cpu: bool) -> int:
    """A CPU wants few enough rows to stay in its cache; a GPU wants as many as memory allows."""
    rows = min(512, 2**25 // vocabulary) if on_cpu else 2**26 // vocabulary
    return max(1, rows // groups)


def _total(chunks: list[Losses]) -> Losses:
    return Losses(*(torch.stack(parts).sum(dim=0) for parts in zip(*chunks, strict=True)))


class _ChunkedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        projection: Tensor,
        log_weights: Tensor,
        target: Tensor,
        objective: Objective | RDrop,
        chunk_tokens: int,
    ) -> tuple[Tensor, ...]:
        features_grad = torch.empty_like(features)
        projection_grad = torch.zeros_like(projection, dtype=log_weights.dtype)
        log_weights_grad = torch.zeros_like(log_weights)

        chunks = []
        for start in range(0, len(target), chunk_tokens):
            tokens = slice(start, start + chunk_tokens)
            rows = features[:, tokens].flatten(0, 1)
            logits = (rows @ projection.T).unflatten(0, (len(features), -1))
            losses, logits_grad, weights_grad = objective.value_and_gradients(logits, log_weights, target[tokens])
            chunks.append(losses)

            log_weights_grad += weights_grad
            features_grad[:, tokens] = logits_grad @ projection
            if projection_grad.dtype == rows.dtype:
                projection_grad.addmm_(logits_grad.flatten(0, 1).T, rows)
            else:  # half precision: the sum over the chunks stays in fp32
                projection_grad += logits_grad.flatten(0, 1).T @ rows

        ctx.save_for_backward(features_grad, projection_grad, log_weights_grad)
        total = _total(chunks)
        ctx.mark_non_differentiable(total.nll, total.group_nll)
        return tuple(total)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, loss_grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * loss_grad for grad in ctx.saved_tensors), None, None, None
