"""This file clips gradients in a few calls for all tensors, on their own device."""

from collections.abc import Callable

import torch
from torch import Tensor


def clip_gradients(gradients: list[Tensor], max_norm: float, aggregate: Callable[[Tensor], Tensor] | None) -> Tensor:
    """Gives the gradients' norm, and scales it down to `max_norm` unless that is 0.

    `aggregate` joins the norms of several ranks.
    """
    norm = torch.nn.utils.get_total_norm([one.float() for one in gradients])
    if aggregate is not None:
        norm = aggregate(norm)
    if max_norm > 0 and gradients:
        torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp(max=1))
    return norm
