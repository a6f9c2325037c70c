"""The fused loss makes the logits itself. This file says when it may not, and has what the loss needs then."""

from typing import Any

import torch
from fairseq.models import BaseFairseqModel
from torch import Tensor

from ..models.base import GroupDecoder
from ..models.transformer import Decoder
from ..nn.alterations import altered_methods
from ..nn.objectives import Losses, Objective


def can_fuse_loss(model: Any) -> bool:
    """Tells whether all that turns the model's features into its prediction is ours, and unaltered."""
    model = next(part for part in model.modules() if isinstance(part, BaseFairseqModel))  # within a rank's wrapper
    decoder = getattr(model, "decoder", None)
    if not isinstance(decoder, GroupDecoder):
        return False
    projection = decoder.output_projection
    if not isinstance(projection, torch.nn.Linear) or not (projection.bias is None or isinstance(decoder, Decoder)):
        return False
    return not any(map(altered_methods, (model, decoder, decoder.mixer, projection)))


def with_groups(losses: Losses, logits: Tensor, log_weights: Tensor, target: Tensor, objective: Objective) -> Losses:
    """Completes the losses of the model's own prediction by those of its groups' [passes, groups, tokens, vocabulary].

    The weighted loss is the mixture's loss and a gap. Only the gap is taken from the groups, so whatever the model
    does to its prediction is trained too, and a model that does nothing to it gets the weighted loss.
    """
    alone, gaps, group_nll = log_weights.new_zeros(1), [], []
    for groups in logits:
        mixed = objective.mixture(groups, log_weights, target)
        group_nll.append(mixed.group_nll)
        if objective.kind == "weighted":
            each = torch.stack([objective.mixture(group[None], alone, target).loss for group in groups])
            gaps.append((log_weights.exp() * each).sum() - mixed.loss)
    return Losses(losses.loss + sum(gaps) / len(logits), losses.nll, torch.stack(group_nll).mean(dim=0))
