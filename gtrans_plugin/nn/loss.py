"""This file computes the fused-probability loss a few tokens at a time.

The logits of all groups and tokens are never held together. Each chunk's gradient is taken as soon as its
logits exist, so nothing is kept for the backward pass and nothing is computed twice.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .objectives import AnyObjective, Losses, Objective


def fused_loss(
    features: Tensor,
    projection: Tensor,
    log_weights: Tensor,
    target: Tensor,
    objective: AnyObjective,
    chunk_tokens: int | None = None,
    new_rows: Tensor | None = None,
) -> Losses:
    """Computes the loss of `features` [groups, tokens, width] under `projection` [vocabulary, width].

    `log_weights` is `log psi` [groups], in the precision of the softmax. `target` [tokens] has no padding. A frozen
    projection costs no gradient, but for its last rows if they are given as `new_rows`.
    """
    device = features.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        with torch.autocast(device, enabled=False):
            features, projection = features.to(dtype), projection.to(dtype)
            return fused_loss(features, projection, log_weights, target, objective, chunk_tokens, new_rows)

    chunk_tokens = chunk_tokens or _chunk_tokens(
        len(features), len(projection), features.is_cpu, projection.requires_grad
    )
    if torch.is_grad_enabled():
        is_default = isinstance(objective, Objective) and objective.kind == "weighted"
        compute = _weighted_objective if is_default else _any_objective
        trained = projection if projection.requires_grad else projection[:0]
        if new_rows is not None:  # the projection may have more columns, for its bias
            trained = F.pad(new_rows, (0, projection.size(1) - new_rows.size(1)))
        arguments = (features, trained, log_weights, projection.detach(), target, objective, chunk_tokens)
        return Losses(*_ChunkedLoss.apply(compute, *arguments))
    chunks = zip(features.split(chunk_tokens, dim=1), target.split(chunk_tokens), strict=True)
    return _total([objective.value(part @ projection.T, log_weights, labels) for part, labels in chunks])


def _chunk_tokens(groups: int, vocabulary: int, on_cpu: bool, is_trained: bool = True) -> int:
    """Chooses a chunk's size: small enough for a CPU's cache, or as large as a GPU's memory allows."""
    rows = min(512, 2**25 // vocabulary) if on_cpu else 2**27 // vocabulary
    if on_cpu and not is_trained:  # no gradient is summed, so chunks may be small enough for glibc to reuse their 32 MB
        rows = min(rows, max(128, (2**23 - 1024) // vocabulary))
    return max(1, rows // groups)


def _total(chunks: list[Losses]) -> Losses:
    if len(chunks) == 1:
        return chunks[0]
    return Losses(*(torch.stack(parts).sum(dim=0) for parts in zip(*chunks, strict=True)))


class _ChunkedLoss(torch.autograd.Function):
    """Takes the gradients during the forward pass, so the backward pass only scales them."""

    @staticmethod
    def forward(ctx: Any, compute: Any, *arguments: Any) -> tuple[Tensor, ...]:
        total, *gradients = compute(*arguments)
        ctx.save_for_backward(*gradients)
        ctx.mark_non_differentiable(total.nll, total.group_nll)
        ctx.set_materialize_grads(False)
        return tuple(total)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, loss_grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(grad * loss_grad for grad in ctx.saved_tensors), None, None, None, None


def _any_objective(
    features: Tensor,
    trained: Tensor,
    log_weights: Tensor,
    projection: Tensor,
    target: Tensor,
    objective: AnyObjective,
    chunk_tokens: int,
) -> tuple[Losses, Tensor, Tensor, Tensor]:
    """Gives the losses, and the gradients of the first three arguments. `trained` are the projection's last rows."""
    features_grad = torch.empty_like(features)
    projection_grad = torch.zeros_like(trained, dtype=log_weights.dtype)
    log_weights_grad = torch.zeros_like(log_weights)
    chunks = []
    for tokens in _slices(len(target), chunk_tokens):
        rows = features[:, tokens].contiguous()
        losses, logits_grad, weights_grad = objective.value_and_gradients(
            rows @ projection.T, log_weights, target[tokens]
        )
        chunks.append(losses)
        log_weights_grad += weights_grad
        features_grad[:, tokens] = logits_grad @ projection
        _add_product(projection_grad, logits_grad, rows)
    return _total(chunks), features_grad, projection_grad, log_weights_grad


def _weighted_objective(
    features: Tensor,
    trained: Tensor,
    log_weights: Tensor,
    projection: Tensor,
    target: Tensor,
    objective: Objective,
    chunk_tokens: int,
) -> tuple[Losses, Tensor, Tensor, Tensor]:
    """Gives what `_any_objective` does for the default loss, in fewer passes over the logits.

    Whatever is linear in them (their sums, psi, the smoothing) is done on the features, which are far narrower.
    """
    dtype, per_word = log_weights.dtype, objective.smoothing_per_word(len(projection))
    weights = log_weights.exp().view(-1, 1, 1)
    all_words = (projection if per_word else projection[:0]).sum(dim=0, dtype=dtype)  # only smoothing needs it
    features_grad = torch.empty_like(features)
    on_every_word = -per_word * (weights.view(-1, 1) * features.sum(dim=1, dtype=dtype)).sum(dim=0)
    projection_grad = on_every_word.expand_as(trained).clone()
    log_weights_grad = torch.zeros_like(log_weights)
    chunks = []
    for tokens in _slices(len(target), chunk_tokens):
        rows = features[:, tokens].contiguous()
        errors, sums = rows @ projection.T, (rows * all_words).sum(dim=2, keepdim=True)
        losses, weights_grad = objective.weighted(errors, sums, log_weights, target[tokens])
        chunks.append(losses)
        log_weights_grad += weights_grad
        features_grad[:, tokens] = torch.addcmul(-per_word * weights * all_words, errors @ projection, weights)
        _add_product(projection_grad, errors, (rows * weights).to(rows.dtype))
    return _total(chunks), features_grad, projection_grad, log_weights_grad


def _slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def _add_product(total: Tensor, by_word: Tensor, rows: Tensor) -> None:
    """Adds to [last words, width] the product of [groups, tokens, vocabulary] and [groups, tokens, width]."""
    by_word = by_word[:, :, by_word.size(2) - len(total) :]
    if total.dtype == rows.dtype:
        total.addmm_(by_word.flatten(0, 1).T, rows.flatten(0, 1))
    else:  # half precision: the sum over the chunks stays in fp32
        total += by_word.flatten(0, 1).T @ rows.flatten(0, 1)
