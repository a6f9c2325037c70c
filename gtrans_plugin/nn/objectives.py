"""The two losses over a decoder's groups, for logits that fit in memory.

Both take `logits` [groups, tokens, vocabulary], `log psi` [groups] and `target` [tokens]. They compute in the
precision of `log psi`, and smooth labels as fairseq does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .fusion import mix_log_probs


class Losses(NamedTuple):
    """Sums over the tokens, in nats. Only `loss` has a gradient."""

    loss: Tensor
    nll: Tensor  # of the fused prediction, not smoothed
    group_nll: Tensor  # [groups]


@dataclass(frozen=True)
class Objective:
    """`weighted` is `sum_k psi_k CE(P_k)`; `mixture` is `CE(P)`, for the prediction P that `mix` gives."""

    kind: str = "weighted"
    mix: str = "probability"
    smoothing: float = 0.0

    def value(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        """The losses alone. May overwrite `logits`."""
        if self.kind == "mixture":
            return self.mixture(logits, log_weights, target)
        return self._weighted(logits, log_weights, target)[0]

    def value_and_gradients(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        """The losses, and the gradients of `logits` and `log_weights`. May overwrite `logits`."""
        if self.kind == "weighted":
            return self._weighted(logits, log_weights, target)
        inputs = (logits.detach().requires_grad_(), log_weights.detach().requires_grad_())
        with torch.enable_grad():
            losses = self.mixture(*inputs, target)
        logits_grad, log_weights_grad = torch.autograd.grad(losses.loss, inputs)
        return losses._replace(loss=losses.loss.detach()), logits_grad, log_weights_grad

    def mixture(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        """Differentiable. With one group it is plain label-smoothed cross-entropy."""
        on_target, on_each = self._label_shares(logits.size(2))
        log_probs = logits.log_softmax(-1, log_weights.dtype)
        mixed = mix_log_probs(log_probs, log_weights, self.mix)
        nll = -_at(mixed, target).sum()
        loss = on_target * nll - on_each * mixed.sum() if on_each else nll
        return Losses(loss, nll.detach(), -_at(log_probs.detach(), target).sum(dim=(1, 2)))

    def _weighted(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        """The default loss, with its gradient written over the logits: one `exp` and no other large tensor."""
        on_target, on_each = self._label_shares(logits.size(2))
        scores = logits.to(log_weights.dtype)
        logit_mix = mix_log_probs(scores, log_weights, "logit") if self.mix == "logit" and len(scores) > 1 else None

        scores -= scores.amax(dim=2, keepdim=True)
        of_target, of_all = _at(scores, target), scores.sum(dim=2, keepdim=True)
        mass = scores.exp_().sum(dim=2, keepdim=True)
        log_mass = mass.log()
        target_log_probs = of_target - log_mass

        weights = log_weights.exp().view(-1, 1, 1)
        shares = (weights * (log_mass - on_target * of_target - on_each * of_all)).sum(dim=(1, 2))
        if logit_mix is None:
            nll = -mix_log_probs(target_log_probs, log_weights, "probability").sum()
        else:
            nll = -_at(logit_mix, target).sum()

        gradient = scores.mul_(weights / mass).sub_(weights * on_each)
        index = target.expand(len(scores), -1).unsqueeze(2)
        gradient.scatter_add_(2, index, (-on_target * weights).expand_as(index))
        # A share is psi_k times a loss, so it is its own derivative by log psi_k.
        return Losses(shares.sum(), nll, -target_log_probs.sum(dim=(1, 2))), gradient.to(logits.dtype), shares

    def _label_shares(self, vocabulary: int) -> tuple[float, float]:
        """A smoothed label gives the second share to every word, and the first to the target as well."""
        on_each = self.smoothing / (vocabulary - 1)
        return 1 - self.smoothing - on_each, on_each


def _at(values: Tensor, target: Tensor) -> Tensor:
    """[..., tokens, vocabulary] -> the targets' entries [..., tokens, 1]"""
    return values.gather(-1, target.expand(values.shape[:-1]).unsqueeze(-1))
